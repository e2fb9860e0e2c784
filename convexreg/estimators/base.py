"""What every estimator shares: validation, the fit, prediction, and state."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Array, Matrix
from ..data import Data, as_matrix, common_labels, in_pandas, shortlist, training_data
from ..fitting.binding import bind
from ..fitting.fit import fit
from ..fitting.result import Fit
from ..fitting.task import Task
from ..inspection.remarks import warn_if_unusual
from ..kernels import KernelChoice
from ..model import Model
from ..parameters import check_parameters
from ..solvers.trace import Options, Trace
from ..threads import own_threads

OF_ROWS = ("_statistics", "_held_out")  # what a fitted estimator may have worked out from its rows


class BaseRegressor(RegressorMixin, BaseEstimator):
    """An estimator states its model in ``to_model``, and may name further results in ``results``.

    A parameter that it does not have keeps the value below.
    """

    basis: Any = None
    kernel: Any = None
    constraints: Any = None
    fit_intercept: bool = True
    solver: str = "auto"
    tol: float = 1e-9
    max_iter: int = -1
    verbose: bool = False
    cache_size: float = 200
    shrinking: bool = True

    result_: Fit
    _fitted_with: dict[str, Any]  # the parameters at the last fit

    _automatic: ClassVar[tuple[str, ...]] = ()  # parameters that may be None
    _row_attributes: ClassVar[tuple[str, ...]] = ()  # what remove_data() deletes

    def to_model(self) -> Model:
        """What ``fit`` minimises, as a value."""
        raise NotImplementedError

    def results(self, result: Fit) -> dict[str, object]:
        """The fitted attributes by name."""
        if result.coef is None:
            return {"intercept_": result.intercept}
        return {"intercept_": result.intercept, "coef_": result.coef.T.copy(), "term_names_": result.term_names}

    def to_options(self) -> Options:
        """The settings of the solve."""
        return Options(self.solver, self.tol, self.max_iter, self.verbose, self.cache_size, self.shrinking)

    def with_params(self, **parameters: Any) -> Self:
        """An unfitted copy with these parameters changed, and all of them checked."""
        twin = copy(self)
        twin._forget()
        twin.__dict__.update(parameters)
        twin._check_parameters()
        return twin

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model and certify it.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_columns)
            With a ``basis``, one input may be given flat.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            Multiplies each row's loss. A row of weight zero is as if dropped.

        Raises
        ------
        ConvergenceError
            If no answer passes the certificate. The estimator is then as it was before the call.
        """
        with self._all_or_nothing(), own_threads:
            self._check_parameters()
            model, options = self.to_model(), self.to_options()
            data = training_data(X, y, sample_weight, allow_1d=self.basis is not None)
            result = fit(Task(model, bind(model, data, options), Trace(options))).on(data)
            warn_if_unusual(result)
            return self.adopt(result)

    def adopt(self, result: Fit) -> Self:
        """Become fitted, with a fit of ``to_model()`` that was made elsewhere."""
        self._forget()
        self._note_columns(result.data)
        self.__dict__.update(self.results(result), result_=result, _fitted_with=self._parameters())
        self.certificate_, self.solver_, self.trace_ = result.certificate, result.solver, result.trace
        self.n_iter_ = max(1, result.trace.n_iter)
        return self

    def predict(self, X: Any) -> Array:
        """The fitted function at the rows of X."""
        return self._result.function(self._new_rows(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions. As in ``fit``, the same labels in a different order are refused."""
        common_labels({"X": X, "y": y, "sample_weight": sample_weight})
        return float(super().score(X, y, sample_weight))

    def remove_data(self) -> Self:
        """Drop the training rows and all else that ``predict`` does not need."""
        self.result_ = self._result.without_rows()
        for name in (*OF_ROWS, *self._row_attributes):
            self.__dict__.pop(name, None)
        return self

    def _parameters(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_" and name[-1] != "_"}

    def _check_parameters(self) -> None:
        check_parameters(**{k: v for k, v in self._parameters().items() if v is not None or k not in self._automatic})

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
        one_input = self.basis is not None and self.n_features_in_ == 1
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
    def _result(self) -> Fit:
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
        tags.input_tags.pairwise = KernelChoice(self.kernel).is_precomputed
        return tags
