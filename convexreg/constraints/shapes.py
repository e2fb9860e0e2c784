"""Constraints on the shape of the predictions.

For a linear model, and for a basis or kernel model of one input, a shape holds over the data's whole range,
or over ``over=(low, high)``, to 1e-6 of the spread of y. A nonlinear model of several inputs needs
``at=``, the points at which it must hold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array, dense
from ..data import as_points, column_names, column_position
from ..domain import Domain
from ..parameters import FINITE, require
from .cuts import BoundCuts, BoxCuts, CutGenerator, LineBoundCuts, LineSlopeCuts, PointCuts
from .line_search import Line
from .variables import Constraint, Variables

MAX_CORNER_INPUTS = 12  # with more, cutting off a box's corners one by one takes too many rounds
Stated = CutGenerator | Callable[[Variables], cp.Constraint]


class Shape(Constraint):
    """Base class of the shapes."""

    over: Any
    at: Any

    def generators(self, domain: Domain, linear: bool) -> dict[str, Stated]:
        """By name: a CutGenerator, or a function of the variables where one constraint states the shape exactly."""
        raise NotImplementedError

    def breach(self, X: Array, predictions: Array, domain: Domain) -> float:
        """The most by which the predictions at the rows X of one input break the shape over its range."""
        low, high = self._box(domain)
        inside = ((low <= X) & (high >= X)).all(axis=1) & (self.at is None)
        return self._breach(X[inside], predictions[inside]) if inside.any() else 0.0

    def _breach(self, X: Array, f: Array) -> float:
        raise NotImplementedError

    def _box(self, domain: Domain) -> tuple[Array, Array]:
        """The data's range, with ``over`` in its place where given."""
        low, high, n_inputs = domain.low.copy(), domain.high.copy(), len(domain.low)
        if isinstance(self.over, dict):
            for column, ends in self.over.items():
                j = column_position(column, domain.columns, n_inputs)
                low[j], high[j] = ends
        elif self.over is not None:
            if len(self.over) != 2:
                raise ValueError(f"over must be (low, high), or a dict of such pairs by column; got {self.over!r}.")
            low[:], high[:] = self.over
        if not (np.isfinite(high - low).all() and (low <= high).all()):
            raise ValueError(f"over must give finite ends with low <= high; got {self.over!r}.")
        return low, high

    def _generator(self, domain: Domain, linear: bool, sign: float, bound: float, order: int, column: int) -> Stated:
        low, high = self._box(domain)
        if self.at is not None:
            if self.over is not None:
                raise ValueError(f"Give {type(self).__name__} either over= or at=, not both.")
            points = dense(as_points(self.at, domain.columns, len(low), "at"))
            return PointCuts(sign, order, column, points, domain) if order else BoundCuts(sign, bound, points)
        if linear and len(low) > MAX_CORNER_INPUTS:
            return _WholeBox(sign, bound, low, high)
        if linear:
            return BoxCuts(sign, bound, np.array([low, high]))
        if len(low) > 1:
            raise ValueError(
                f"{type(self).__name__} needs at= for a nonlinear model of {len(low)} inputs: no finite search can "
                "prove a shape over a whole region of several dimensions. Name the points at which it must hold, "
                "such as at=X."
            )
        if low[0] == high[0]:
            return PointCuts(sign, order, column, low[None], domain) if order else BoundCuts(sign, bound, low[None])
        line = Line.between(low[0], high[0], domain.knots)
        return LineSlopeCuts(sign, order, line, domain) if order else LineBoundCuts(sign, bound, line, domain)


class _Derivative(Shape):
    """The sign of a derivative along ``column``, or by default along each column."""

    _sign: float
    _order: int

    def __init__(self, column: Any = None, *, over: Any = None, at: Any = None, name: str | None = None) -> None:
        self.column, self.over, self.at, self.name = column, over, at, name

    def generators(self, domain: Domain, linear: bool) -> dict[str, Stated]:
        n_inputs = len(domain.low)
        names = column_names(domain.columns, n_inputs)
        named: dict[str, Stated] = {}
        places = range(n_inputs) if self.column is None else [column_position(self.column, domain.columns, n_inputs)]
        for j in places:
            several = len(places) > 1 or self.column is not None and self.name is None
            name = self._named(type(self).__name__, f"({names[j]})" * several)
            if linear:
                named[name] = _Slope(j, self._sign, self._order)
            else:
                named[name] = self._generator(domain, False, self._sign, 0.0, self._order, j)
        return named

    def _breach(self, X: Array, f: Array) -> float:
        x, first = np.unique(X[:, 0], return_index=True)
        f = self._sign * f[first]
        if self._order == 1:
            return float(np.max(np.maximum.accumulate(f) - f))
        worst = 0.0
        for k in 2 ** np.arange(((len(x) - 1) // 2).bit_length()):  # the height above chords of each length
            share = (x[k:-k] - x[: -2 * k]) / (x[2 * k :] - x[: -2 * k])
            worst = max(worst, float(np.max(f[k:-k] - f[: -2 * k] - share * (f[2 * k :] - f[: -2 * k]))))
        return worst


@dataclass(frozen=True)
class _WholeBox:
    """A linear model's bound at the worst corner of a box, as one constraint."""

    sign: float
    bound: float
    low: Array
    high: Array

    def __call__(self, v: Variables) -> Any:
        middle, swing = v.predict((self.low + self.high) / 2), (self.high - self.low) / 2 @ cp.abs(v.coef)
        return middle - swing >= self.bound if self.sign > 0 else middle + swing <= self.bound


@dataclass(frozen=True)
class _Slope:
    """A linear model's slope is its coefficient, and its curvature is zero."""

    column: int
    sign: float
    order: int

    def __call__(self, v: Variables) -> Any:
        value = v.coef[self.column] * (self.order == 1)
        return value >= 0 if self.sign > 0 else value <= 0


class Increasing(_Derivative):
    """The prediction never falls as ``column`` rises. Its price is for a unit rise of the least slope.

    Parameters
    ----------
    column : name or position, optional
        By default every column.
    over : (low, high) or dict of them by column, optional
    at : array-like of points, optional
    name : str, optional

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> x = np.linspace(0, 3, 20)[:, None]
    >>> model = cr.SVR(constraints=[Increasing()]).fit(x, np.sin(x[:, 0]))
    >>> bool(np.diff(model.predict(np.linspace(0, 3, 500)[:, None])).min() > -1e-7)
    True
    """

    _sign, _order = 1.0, 1


class Decreasing(_Derivative):
    """The prediction never rises with ``column``. The parameters are those of :class:`Increasing`."""

    _sign, _order = -1.0, 1


class Convex(_Derivative):
    """The prediction curves upward along ``column``. The parameters are those of :class:`Increasing`."""

    _sign, _order = 1.0, 2


class Concave(_Derivative):
    """The prediction curves downward along ``column``. The parameters are those of :class:`Increasing`."""

    _sign, _order = -1.0, 2


class Bounded(Shape):
    """lower ≤ prediction ≤ upper. For a linear model of several inputs, the range is the box around the data.

    Examples
    --------
    >>> import convexreg as cr
    >>> model = cr.LeastSquares(constraints=[Bounded(lower=0, over=(-5, 5))]).fit([[0], [1], [2]], [1, 2, 3])
    >>> model.predict([[-5]]).round(9) + 0
    array([0.])
    """

    def __init__(
        self,
        lower: float | None = None,
        upper: float | None = None,
        *,
        over: Any = None,
        at: Any = None,
        name: str | None = None,
    ) -> None:
        self.lower, self.upper, self.over, self.at, self.name = lower, upper, over, at, name

    def generators(self, domain: Domain, linear: bool) -> dict[str, Stated]:
        named = {}
        for side, sign, bound in (("lower", 1.0, self.lower), ("upper", -1.0, self.upper)):
            if bound is not None and bound != -sign * np.inf:
                require(side, bound, FINITE)
                named[self._named("Bounded", f" {side}")] = self._generator(domain, linear, sign, float(bound), 0, 0)
        if not named:
            raise ValueError("Bounded needs a finite lower=, upper= or both.")
        return named

    def _breach(self, X: Array, f: Array) -> float:
        below = 0.0 if self.lower is None else self.lower - f.min()
        return float(max(below, 0.0 if self.upper is None else f.max() - self.upper, 0.0))
