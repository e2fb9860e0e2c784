"""The model as a constraint sees it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from ..arrays import Array, Matrix
from ..data import as_points, column_position
from ..domain import Domain
from ..features import Derivative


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
        self._read: list[Matrix] = []  # the rows that were given to ``predict``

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
        self._read.append(as_points(X, self._domain.columns, len(self._domain.low), "The X of v.predict"))
        return self._predict(self._read[-1])

    def _derivatives(self, points: Array, weights: Array, column: int, order: int, extent: float) -> Any:
        """Σⱼ weights[i, j]·(a derivative at points[i, j]), along a column whose range is ``extent``.

        A prediction is φ·w plus a constant, so the constant goes by subtracting a prediction with φ scaled to
        zero. The derivatives are scaled to about the size of φ, or that subtraction would round them away.
        """
        scale, points = np.ldexp(1.0, order * np.frexp(extent)[1]), points.reshape(weights.size, -1)
        values = self._predict(Derivative(points, column, order, scale))
        constant = self._predict(Derivative(points[:1], column, order, 0.0))
        starts = weights.shape[1] * np.arange(len(weights) + 1)
        return sparse.csr_array((weights.ravel() / scale, np.arange(weights.size), starts)) @ (values - constant)

    def labels(self, constraint: Any) -> list[str] | None:
        """The coefficients' names, if one side of the constraint is just those coefficients."""
        return next((names for part, names in self._labels if any(part is side for side in constraint.args)), None)


class Constraint(BaseEstimator):
    """Base class of the ready-made constraints, which can be cloned, and tuned as ``constraints__name``."""

    name: str | None

    def _named(self, default: str, suffix: str = "") -> str:
        return (self.name or default) + suffix
