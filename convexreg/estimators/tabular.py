"""What any estimator does with its input and its state: check the columns, and fit all or nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Matrix
from ..data import Data, as_matrix, common_labels, in_pandas, shortlist

OF_ROWS = ("_statistics", "_held_out")  # what a fitted estimator may have worked out from its rows


class HasData(Protocol):
    @property
    def data(self) -> Data: ...


Result = TypeVar("Result", bound=HasData)


class Tabular(RegressorMixin, BaseEstimator, Generic[Result]):
    """A regressor that is fitted once it has a ``result_``."""

    result_: Result

    @property
    def _takes_flat_input(self) -> bool:
        """Whether a single input may be given as a flat array."""
        return False

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions. As in ``fit``, the same labels in a different order are refused."""
        common_labels({"X": X, "y": y, "sample_weight": sample_weight})
        return float(super().score(X, y, sample_weight))

    def _note_columns(self, data: Data) -> None:
        if data.framed and data.columns is not None:
            validate_data(
                self, pd.DataFrame(np.empty((0, len(data.columns))), columns=list(data.columns)), skip_check_array=True
            )
        self.n_features_in_ = data.X.shape[1]

    def _new_rows(self, X: Any) -> Matrix:
        """X as the fitted function takes it, after a check of its columns."""
        plain = type(X) is np.ndarray and X.shape[1:] == (self.n_features_in_,)
        if plain and not hasattr(self, "feature_names_in_"):
            return as_matrix(X)
        X = in_pandas(X)
        if hasattr(X, "columns"):
            self._refuse_reordered(X)
            validate_data(self, X, reset=False, skip_check_array=True)
            return as_matrix(X)
        one_input = self._takes_flat_input and self.n_features_in_ == 1
        matrix = as_matrix(X, allow_1d=one_input)
        if not (one_input and np.ndim(X) == 1):
            validate_data(self, matrix, reset=False, skip_check_array=True)
        return matrix

    def _refuse_reordered(self, X: Any) -> None:
        """scikit-learn compares only names that are text. Labels such as years can be out of order too."""
        fitted, given = self.result_.data.columns or (), tuple(X.columns)
        if not hasattr(self, "feature_names_in_") and given != fitted and set(given) == set(fitted):
            order = shortlist([str(name) for name in fitted])
            raise ValueError(f"The columns of X must be in the same order as they were in fit: {order}.")

    @property
    def _result(self) -> Result:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.result_

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name[-1] == "_" or name in OF_ROWS]:
            delattr(self, name)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def __sklearn_is_fitted__(self) -> bool:
        return "result_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
