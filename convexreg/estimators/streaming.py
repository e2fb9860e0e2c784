"""Squared-loss linear models on rows that are never all in memory: in parts, or as Dask collections."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..data import Data, training_data
from ..design import FeatureDesign
from ..domain import Domain
from ..features import BasisFeatures, Features
from ..fitting.records import Digest, Training
from ..threads import own_threads
from . import dask_input
from .regressor import Regressor


def digest_of(data: Data, features: Features, intercept: bool) -> Digest | None:
    """All that a squared loss needs of these rows, or None if none has weight."""
    active = data if data.kept is None else data.take(data.kept)
    if not len(active.y):
        return None
    training = Training(active, FeatureDesign(features, features(active.X)), intercept)
    return Digest(training.squares.factor, Domain.of(active))


def merge(first: Digest | None, second: Digest | None) -> Digest | None:
    """The digest of both sets of rows."""
    return first.merged(second) if first and second else first or second


def _digest_of_part(features: Features, intercept: bool, X: Any, y: Any, weight: Any) -> Digest | None:
    with own_threads:
        return (
            digest_of(training_data(X, y, weight, allow_1d=True, allow_no_weight=True), features, intercept)
            if len(y)
            else None
        )


class Streaming(Regressor):
    """A model whose rows reduce to a d × d factor. Factors merge, so the rows can come in any number of parts."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if not dask_input.is_dask(X):
            return super().fit(X, y, sample_weight)
        with self._all_or_nothing():
            self._check_parameters()
            self._forget()
            template = dask_input.template(X)
            data = replace(
                training_data(template, np.zeros(len(template)), allow_1d=self.basis is not None),
                target=str(getattr(y, "name", None) or "y") if data_is_series(y) else "y",
            )
            self._note_columns(template, data)
            features = self._fixed_features(data)
            digest = dask_input.reduce_parts(
                partial(_digest_of_part, features, self.fit_intercept), merge, X, y, sample_weight
            )
            self._fit_digest(data, features, digest)
        return self

    fit.__doc__ = Regressor.fit.__doc__

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model then equals one fit on all the rows so far, and holds none of them.

        A basis must be fixed: a transformer that learns from the data is refused unless it is frozen.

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
                self._new_rows(X if not hasattr(X, "head") else X.head(1))
            data = training_data(
                X, y, sample_weight, allow_1d=self.basis is not None, allow_no_weight=started
            )
            if started:
                features, digest = self._so_far()
            else:
                features, digest = self._fixed_features(data), None
                self._note_columns(X, data)
            self._fit_digest(data, features, merge(digest, digest_of(data, features, self.fit_intercept)))
        return self

    def predict(self, X: Any) -> Array:
        """The fitted function at the rows of X. Dask input gives a lazy Dask result."""
        if not dask_input.is_dask(X):
            return super().predict(X)
        self._result.predictor(
            self._new_rows(dask_input.template(X))
        ) if self.basis is None else self._new_rows(dask_input.template(X))
        light = object.__new__(type(self))
        vars(light).update(vars(self))
        return dask_input.map_parts(light.remove_data().predict, X)

    def _so_far(self) -> tuple[Features, Digest | None]:
        """The features and the digest of the rows that the model has seen."""
        features, before = self._result.features or Features(), self._fitted_with
        _require_fixed(features)
        centred = getattr(features, "centred", False)
        if (
            before["fit_intercept"] != self.fit_intercept
            or before["basis"] is not self.basis
            and repr(before["basis"]) != repr(self.basis)
            or centred
            and self._penalises_coefficients()
        ):
            raise ValueError(
                "basis, fit_intercept or a zero penalty changed since the last part. Start again with a new model."
            )
        if "_digest" in vars(self):
            return features, self._digest
        return features, digest_of(self._fitted.data, features, self.fit_intercept)

    def _fixed_features(self, data: Data) -> Features:
        features = Features() if self.basis is None else self._training(data).design.explicit().features
        _require_fixed(features)
        return features

    def _fit_digest(self, data: Data, features: Features, digest: Digest | None) -> None:
        if digest is None:
            raise ValueError("Every sample_weight is zero. At least one weight must be positive.")
        names = replace(data.take(np.zeros(0, int)), labels=None)
        result = self._solve(Training(names, FeatureDesign(features, names.X), self.fit_intercept, digest))
        note = "This rests on the merged factor of the rows, which are no longer at hand."
        vars(self).pop("_rows", None)
        self._adopt(
            names, replace(result, certificate=replace(result.certificate, note=note)), with_rows=False
        )
        self._digest = digest


def data_is_series(y: Any) -> bool:
    return hasattr(y, "map_partitions")


def _require_fixed(features: Features) -> None:
    if isinstance(features, BasisFeatures):
        for label, term in zip(features.basis.labels, features.basis.terms, strict=True):
            if term.learns_from_data:
                raise ValueError(
                    f"The basis term {label!r} learns from the data, so it cannot be fitted in parts. Fit it first and "
                    "wrap it in sklearn.frozen.FrozenEstimator, or give a SplineTransformer its knots."
                )
