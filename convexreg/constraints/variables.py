"""The model as a constraint sees it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..arrays import Matrix
from ..data import as_points, column_position
from ..domain import Domain


class Variables:
    """A model's variables as CVXPY expressions in the user's units. A constraint function receives one.

    Attributes
    ----------
    coef : cvxpy.Expression
        The coefficients. ``v["name"]`` is one of them, and ``v[["a", "b"]]`` several.
    intercept : cvxpy.Expression

    Examples
    --------
    >>> import convexreg as cr
    >>> model = cr.LeastSquares(constraints=lambda v: {"anchor": v.predict([[0.0]]) == 2})
    >>> round(model.fit([[-2], [1], [4]], [1, 5, 6]).intercept_, 9)
    2.0
    """

    def __init__(
        self, coef: Any, intercept: Any, predict: Callable[[Matrix], Any], domain: Domain, terms: Sequence[Any] | None
    ) -> None:
        self.intercept = intercept
        self._coef = coef
        self._predict = predict
        self._domain = domain
        self._terms = terms
        self._labels: list[tuple[Any, list[str]]] = []

    @property
    def coef(self) -> Any:
        return self[:]

    def __getitem__(self, key: Any) -> Any:
        if self._coef is None:
            raise ValueError(
                "A model with a nonlinear kernel has no coefficients to constrain. Constrain its predictions "
                "with v.predict(X), or with a shape such as cr.constraints.Increasing."
            )
        size = self._coef.size
        if isinstance(key, slice):
            places = list(range(size))[key]
        elif np.ndim(key):
            places = [column_position(column, self._terms, size) for column in key]
        else:
            return self._coef[column_position(key, self._terms, size)]
        part = self._coef if places == list(range(size)) else self._coef[places]
        self._labels.append((part, [str(j if self._terms is None else self._terms[j]) for j in places]))
        return part

    def predict(self, X: Any) -> Any:
        """The predictions at the rows of X."""
        return self._predict(as_points(X, self._domain.columns, len(self._domain.low), "The X of v.predict"))

    def labels(self, constraint: Any) -> list[str] | None:
        """The coefficients' names, if one side of the constraint is just those coefficients."""
        return next((names for part, names in self._labels if any(part is side for side in constraint.args)), None)


class Constraint(BaseEstimator):
    """Base class of the ready-made constraints, which can be cloned, and tuned as ``constraints__name``."""

    name: str | None

    def _named(self, default: str, suffix: str = "") -> str:
        return (self.name or default) + suffix
