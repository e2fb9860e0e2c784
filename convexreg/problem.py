"""The one problem that every solver and the certificate work on, and a point in it.

With fitted values f = Kβ + Aθ and residuals r = y − f::

    primal   minimise  ½βᵀKβ + ½θᵀPθ + cᵀθ + Σ ℓᵢ(rᵢ)
    dual     minimise  ½βᵀKβ + ½θᵀPθ − yᵀβ + Σ (εᵢ|βᵢ| + ½qᵢβᵢ²)   with  lo ≤ β ≤ hi,  Aᵀβ = Pθ + c

A kernel model has A = 1 and θ = b. A linear model has no K, and θ = (w, b). A linear constraint is one more
row, whose box is infinite: (−∞, 0] asks for rᵢ ≥ 0, and the whole line for rᵢ = 0.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .arrays import EPS, TINY, Array, Matrix, dense, inner_product, largest, squared_norms, stack_rows, walls
from .lazy import cached_property
from .linalg.gram import Gram, IndexedGram
from .linalg.products import times, transposed_times
from .losses import best_multiplier
from .targets import scale

ROW_FIELDS = ("y", "lo", "hi", "epsilon", "q")
FREE_OF_BOX = "y_scale column_size mean_diagonal has_squares is_constraint has_constraints groups ends unpenalised"
WIDE_TUBE = 1e-3  # of ε: targets that differ by less set no scale


class Point(NamedTuple):
    """A primal–dual point: a multiplier β for each row, and the coefficients θ of the columns of A.

    Its arrays are not written to once it is made.
    """

    beta: Array
    theta: Array


def edges(beta: Array, lo: Array, hi: Array, epsilon: Array) -> tuple[Array, Array]:
    """The interval of r − qβ that suits each multiplier. Below it the multiplier should fall, and above it rise.

    A free multiplier's interval is one point.
    """
    return np.copysign(epsilon, beta - TINY) - walls(beta <= lo), np.copysign(epsilon, beta + TINY) + walls(beta >= hi)


@dataclass(frozen=True)
class Problem:
    """The arrays in the module's docstring. ``y``, ``lo``, ``hi``, ``epsilon`` and ``q`` have an entry a row."""

    gram: Gram | None
    A: Matrix
    ridge: Array  # the diagonal of P
    cost: Array  # c
    y: Array
    lo: Array
    hi: Array
    epsilon: Array
    q: Array
    column_offset: Array | float = 0.0  # the size of what centring took from each column, whose rounding stays in it
    target_offset: float = 0.0  # what centring took from the targets
    unfitted: float | None = None  # the objective of no fit, if these rows are only a factor of the data
    least_y_scale: float = 0.0  # for a fit that outliers do move

    def take(self, rows: Array) -> "Problem":
        """The problem on some of the rows alone."""
        gram = self.gram and IndexedGram(self.gram, rows)
        numbers = {name: getattr(self, name)[rows] for name in ROW_FIELDS}
        return replace(self, gram=gram, A=self.A[rows], **numbers)

    def restricted(self, rows: Array, beta: Array) -> "Problem":
        """The problem on ``rows``, when every other multiplier is held at its value in ``beta``."""
        held = beta.copy()
        held[rows] = 0.0
        part = self.take(rows)
        y = part.y if self.gram is None else part.y - self.gram.times(held)[rows]
        return replace(part, y=y, cost=self.cost - transposed_times(self.A, held))

    def with_rows(self, A: Matrix, y: Array, lo: Array, hi: Array) -> "Problem":
        """The problem with further rows that have no tube and no square, such as constraints."""
        added = {"y": y, "lo": lo, "hi": hi, "epsilon": np.zeros(len(y)), "q": np.zeros(len(y))}
        y, lo, hi, epsilon, q = (np.concatenate([getattr(self, name), added[name]]) for name in ROW_FIELDS)
        return replace(self, A=stack_rows([self.A, A]), y=y, lo=lo, hi=hi, epsilon=epsilon, q=q)

    def with_box(self, lo: Array, hi: Array, epsilon: Array) -> "Problem":
        """The problem with other finite bounds and another tube. What was worked out without them is kept."""
        other = object.__new__(Problem)
        vars(other).update(self._free_of_box, lo=lo, hi=hi, epsilon=epsilon)
        return other

    @cached_property
    def _free_of_box(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in (*self.__dataclass_fields__, *FREE_OF_BOX.split())}

    def zero(self) -> Point:
        """The point at which every variable is zero."""
        return Point(np.zeros(len(self.y)), np.zeros(len(self.ridge)))

    def clipped(self, point: Point) -> Point:
        """The point with its multipliers inside their box."""
        return Point(np.clip(point.beta, self.lo, self.hi), point.theta)

    def fitted(self, point: Point) -> Array:
        """f = Kβ + Aθ."""
        linear = times(self.A, point.theta)
        return linear if self.gram is None else linear + self.gram.times(point.beta)

    def residual(self, point: Point) -> Array:
        """r = y − Aθ − Kβ."""
        residual = self.y - times(self.A, point.theta)
        return residual if self.gram is None else residual - self.gram.times(point.beta)

    def terms(self, point: Point, rows: Array) -> Array:
        """The size of the terms that these rows' residuals are the sum of."""
        size = np.abs(self.y[rows]) + abs(self.A[rows]).dot(np.abs(point.theta))
        if self.gram is not None:
            size += np.abs(self.gram.diagonal[rows] * self.gram.diagonal.dot(point.beta**2)) ** 0.5
        return size + self.y_scale * ~self.is_constraint[rows]

    def imbalance(self, point: Point) -> Array:
        """Pθ + c − Aᵀβ, which is zero at the optimum."""
        return self.ridge * point.theta + self.cost - transposed_times(self.A, point.beta)

    def edges(self, beta: Array) -> tuple[Array, Array]:
        """The interval in which each residual must lie for these multipliers to be optimal."""
        lower, upper = edges(beta, self.lo, self.hi, self.epsilon)
        if self.has_squares:
            slope = self.q * beta
            return lower + slope, upper + slope
        return lower, upper

    def snapped(self, point: Point) -> Point:
        """An approximate point with each multiplier put exactly on the bound that its residual points to."""
        proximal_weight = self.y_scale / self.multiplier_scale(point.beta)
        shifted = self.residual(point) + proximal_weight * point.beta
        return Point(best_multiplier(shifted, self.lo, self.hi, self.epsilon, self.q + proximal_weight), point.theta)

    def multiplier_scale(self, beta: Array) -> float:
        """The size of the multipliers, or of their bounds while they are all zero."""
        size = largest(beta)
        if self.gram is None and not largest(self.ridge):  # nothing but the box sets a scale
            return max(size, self.box_scale)
        return size if size else self.box_scale

    @cached_property
    def box_scale(self) -> float:
        """The mean size that a multiplier can reach."""
        reach = np.maximum(self.hi, -self.lo)
        if self.has_squares:
            reach = np.minimum(reach, self.y_scale / np.maximum(self.q, TINY * self.y_scale))
        reach = reach[reach < 1e280]
        return float(reach.sum() / len(reach)) if len(reach) else self.y_scale

    def rounding(self, point: Point) -> float:
        """The typical error of a residual that is computed in float64."""
        size = self.y_scale + inner_product(self.column_size, np.abs(point.theta))
        if self.gram is not None:
            size += (self.mean_diagonal * inner_product(self.gram.diagonal, point.beta * point.beta)) ** 0.5
        return float(EPS * size)

    @cached_property
    def y_scale(self) -> float:
        """The size of the targets, which the caller has centred. Slack bounds do not count.

        It is their root mean square for a squared loss, and a robust scale for a loss that outliers do not move.
        """
        if self.has_squares and (squared := np.isinf(self.hi - self.lo) & (self.q > 0) & (self.epsilon == 0)).any():
            share = self.q[squared].min() / self.q[squared]
            if size := float(share @ self.y[squared] ** 2 / share.sum()) ** 0.5:
                return size
        of_data = self.y[~self.is_constraint] if self.has_constraints and not self.is_constraint.all() else self.y
        tube = float(self.epsilon.max())
        least = (
            self.least_y_scale if self.is_constraint[0] else max(self.least_y_scale, WIDE_TUBE * float(self.epsilon[0]))
        )
        of_constant = min(abs(self.target_offset), 1.0) or 1.0
        return max(scale(of_data, self.target_offset, tube) or tube or of_constant, least)

    @cached_property
    def column_size(self) -> Array:
        """The root mean square of each column of A, with 1 for a column of zeros."""
        size = np.sqrt(squared_norms(self.A, axis=0) / len(self.y))
        size[size == 0] = 1.0
        return size

    @cached_property
    def theta_reach(self) -> Array:
        """How large each entry of θ can get before its column, or its penalty, outweighs the data."""
        objective = len(self.y) * self.box_scale * self.y_scale
        return 1 / np.maximum(self.column_size / self.y_scale, np.sqrt(self.ridge / objective))

    @cached_property
    def mean_diagonal(self) -> float:
        """The size of the entries of K."""
        return float(self.gram.diagonal.sum() / len(self.y)) if self.gram is not None else 0.0

    @cached_property
    def unpenalised(self) -> Array:
        """The columns whose coefficients cost nothing."""
        return (self.ridge == 0).nonzero()[0]

    @cached_property
    def has_squares(self) -> bool:
        """Whether any row's loss has a curved part."""
        return bool(self.q.any())

    @cached_property
    def is_constraint(self) -> Array:
        """Which rows are hard constraints."""
        return np.isinf(self.hi - self.lo) & (self.q == 0)

    @cached_property
    def has_constraints(self) -> bool:
        """Whether any row is a hard constraint."""
        return bool(self.is_constraint.any())

    @cached_property
    def ends(self) -> Array:
        """Group k is the rows ``ends[k]:ends[k + 1]``."""
        return np.array([0, *(group.stop for group in self.groups)])

    @cached_property
    def groups(self) -> list[slice]:
        """The rows of each intercept, if the unpenalised columns of A just mark ranges of rows."""
        unpenalised = self.unpenalised
        if not len(unpenalised) or self.gram is None and len(unpenalised) > 2:
            return []
        U = dense(self.A[:, unpenalised])
        if U.shape[1] == 1:
            return [slice(0, len(U))] if (U == 1).all() else []
        if not np.isin(U, (0, 1)).all():
            return []
        ends = [0, *np.cumsum(U.sum(axis=0), dtype=int).tolist()]
        groups = [slice(*pair) for pair in pairwise(ends)]
        in_order = ends[-1] == len(U) and all(U[rows, k].all() and U[rows, k].any() for k, rows in enumerate(groups))
        return groups if in_order else []
