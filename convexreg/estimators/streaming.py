"""Squared-loss linear models on rows that are never all in memory: in parts, or as Dask collections."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Array, dense
from ..data import Data, training_data
from ..design import FeatureDesign, StreamedDesign, SufficientStatistics
from ..features import BasisFeatures, Features, LinearFunction
from ..fitting.binding import bind, centres_basis
from ..fitting.fit import fit
from ..fitting.task import Task
from ..inspection.remarks import warn_if_unusual
from ..limits import require_memory
from ..solvers.trace import Trace
from ..threads import own_threads
from . import dask_input
from .regressor import Regressor

NOTE = "This rests on the merged factor of the rows, which are no longer at hand."
NO_WEIGHT = "Every sample_weight is zero. At least one weight must be positive."


def _statistics_of(data: Data, features: Features, intercept: bool) -> SufficientStatistics | None:
    """All that a squared loss needs of these rows, or None if none has weight."""
    if not data.weight.any():
        return None
    with own_threads:
        design = FeatureDesign(active := data.counted, intercept, features, features(active.X))
        return SufficientStatistics(design.squares.factor, design.domain)


def _merge(first: SufficientStatistics | None, second: SufficientStatistics | None) -> SufficientStatistics | None:
    return first.merged(second) if first and second else first or second


def _require_fixed(features: Features) -> None:
    if not isinstance(features, BasisFeatures):
        return
    for label, term in zip(features.basis.labels, features.basis.terms, strict=True):
        if term.learns_from_data:
            raise ValueError(
                f"The basis term {label!r} learns from the data, so it cannot be fitted in parts. Fit it "
                "first and wrap it in sklearn.frozen.FrozenEstimator, or give a SplineTransformer its knots."
            )


class LinearSquares(Regressor):
    """A model whose rows reduce to a d × d factor. Factors merge, so the rows can come in many parts."""

    _statistics: SufficientStatistics

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if not dask_input.is_dask(X, y, sample_weight):
            return super().fit(X, y, sample_weight)
        with self._all_or_nothing():
            self._check_parameters()
            self._forget()
            parts, twin = dask_input.Parts.of(X, y, sample_weight), copy(self)
            names, features = parts.first(twin._names_and_features)
            statistics = parts.merged(partial(twin._statistics_of_part, features), _merge)
            self._fit_statistics(names, features, statistics)
        return self

    fit.__doc__ = Regressor.fit.__doc__

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model then equals one fit on all the rows so far, and holds none of them.

        A basis must be fixed: a transformer that learns from the data is refused unless it is frozen. A part
        that is refused leaves the model as it was.

        Examples
        --------
        >>> import convexreg as cr
        >>> model = cr.Ridge(alpha=2).partial_fit([[-2], [1]], [1, 5]).partial_fit([[4]], [6])
        >>> model.coef_.round(9)
        array([0.75])
        """
        with self._all_or_nothing(), own_threads:
            self._check_parameters()
            started = self.__sklearn_is_fitted__()
            if started:
                self._new_rows(X)
            data = self._part(X, y, sample_weight)
            if started:
                features, statistics = self._so_far()
            else:
                features, statistics = self._fixed_features(data), None
            statistics = _merge(statistics, _statistics_of(data, features, self.fit_intercept))
            self._fit_statistics((self.result_.data if started else data).names_only(), features, statistics)
        return self

    def predict(self, X: Any) -> Array:
        """The fitted function at the rows of X. Dask input gives a lazy Dask result."""
        if not dask_input.is_dask(X):
            return super().predict(X)
        light = self._without_rows()
        light._new_rows(dask_input.template(X))
        return dask_input.map_rows(light.predict, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². On Dask input, only sums are collected."""
        if not dask_input.is_dask(X, y, sample_weight):
            return float(super().score(X, y, sample_weight))
        statistics = dask_input.Parts.of(X, y, sample_weight).merged(self._without_rows()._statistics_of_errors, _merge)
        if statistics is None:
            raise ValueError(NO_WEIGHT)
        unexplained = np.sum(statistics.factor.moved(np.zeros(2)).R[:, 1] ** 2)
        total = np.sum(statistics.factor.R[1:, 2] ** 2)
        return float(1 - unexplained / total) if total else float(not unexplained)

    def design_matrix(self, X: Any = None) -> pd.DataFrame:
        """The model's terms, with a column of ones for the intercept, at the training rows or at X."""
        features, intercept = self._features, self.result_.model.intercept
        rows = self.result_.with_rows().data.X if X is None else self._new_rows(X)
        index = self.result_.data.index if X is None else getattr(X, "index", None)
        require_memory(16 * rows.shape[0] * len(self.term_names_), "The design matrix", "Pass some of the rows as X.")
        values = features.basis.values(rows) if isinstance(features, BasisFeatures) else dense(rows)
        table = pd.DataFrame(values, index if isinstance(index, pd.Index) else None, self.term_names_, copy=True)
        if intercept:
            table.insert(0, "intercept", 1.0, allow_duplicates=True)
        return table

    @property
    def _features(self) -> Features:
        function = self._result.function
        assert isinstance(function, LinearFunction)
        return function.features

    def _without_rows(self) -> Self:
        """A copy that is small enough to send to every worker."""
        return copy(self).remove_data()

    def _part(self, X: Any, y: Any, weight: Any) -> Data:
        return training_data(X, y, weight, allow_1d=self.basis is not None, allow_no_weight=True)

    def _names_and_features(self, X: Any, y: Any, weight: Any) -> tuple[Data, Features]:
        data = self._part(X, y, weight)
        return data.names_only(), self._fixed_features(data)

    def _statistics_of_part(self, features: Features, X: Any, y: Any, weight: Any) -> SufficientStatistics | None:
        return _statistics_of(self._part(X, y, weight), features, self.fit_intercept)

    def _statistics_of_errors(self, X: Any, y: Any, weight: Any) -> SufficientStatistics | None:
        """The statistics of y beside one column, the residual."""
        data = self._part(X, y, weight)
        return _statistics_of(replace(data, X=(data.y - self.predict(X))[:, None]), Features(), True)

    def _fixed_features(self, data: Data) -> Features:
        """The basis, bound to the columns of a first part."""
        if self.basis is None:
            return Features()
        rows = data if data.weight.any() else replace(data, weight=np.ones(len(data.y)))
        features = bind(self.to_model(), rows, self.to_options()).explicit().features
        _require_fixed(features)
        return features

    def _so_far(self) -> tuple[Features, SufficientStatistics | None]:
        """The features and the statistics of the rows that the model has seen."""
        features, before = self._features, self.result_.stated
        _require_fixed(features)
        same_basis = before.term.basis is self.basis or repr(before.term.basis) == repr(self.basis)
        newly_penalised = (
            isinstance(features, BasisFeatures) and features.centred and not centres_basis(self.to_model())
        )
        if before.intercept != self.fit_intercept or not same_basis or newly_penalised:
            raise ValueError(
                "basis, fit_intercept or a penalty of zero has changed since the last part, so the parts "
                "cannot be merged. Start again with a new model."
            )
        if "_statistics" in vars(self):
            return features, self._statistics
        return features, _statistics_of(self.result_.with_rows().data, features, self.fit_intercept)

    def _fit_statistics(self, names: Data, features: Features, statistics: SufficientStatistics | None) -> None:
        if statistics is None:
            raise ValueError(NO_WEIGHT)
        design = StreamedDesign(names, self.fit_intercept, features, names.X, statistics=statistics)
        result = fit(Task(self.to_model(), design, Trace(self.to_options())))
        warn_if_unusual(result)
        self.adopt(replace(result, certificate=replace(result.certificate, note=NOTE)))
        self._statistics = statistics
