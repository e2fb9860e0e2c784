"""The one problem that every solver and the certificate work on, and its solution.

With fitted values f = Kβ + Aθ and residuals r = y − f::

    primal   minimise  ½βᵀKβ + ½θᵀPθ + cᵀθ + Σ ℓᵢ(rᵢ)
    dual     minimise  ½βᵀKβ + ½θᵀPθ − yᵀβ + Σ (εᵢ|βᵢ| + ½qᵢβᵢ²)   with  lo ≤ β ≤ hi,  Aᵀβ = Pθ + c

A kernel model has A = 1 and θ = b. A linear model has no K, and θ = (w, b). A linear constraint is one more
row, whose box is infinite: (−∞, 0] asks for rᵢ ≥ 0, and the whole line for rᵢ = 0.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import EPS, Array, Matrix, squared_norms, stack_rows
from .linalg.gram import Gram, IndexedGram
from .losses import best_multiplier

ROW_FIELDS = ("y", "lo", "hi", "epsilon", "q")


@dataclass(frozen=True)
class Solution:
    """A primal–dual point: a multiplier β for each row, and the coefficients θ of the columns of A."""

    beta: Array
    theta: Array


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
    _last_product: list[Array] = field(default_factory=list, init=False, repr=False, compare=False)

    def take(self, rows: Array) -> "Problem":
        """The problem on some of the rows alone."""
        gram = self.gram and IndexedGram(self.gram, rows)
        return replace(
            self, gram=gram, A=self.A[rows], **{name: getattr(self, name)[rows] for name in ROW_FIELDS}
        )

    def holding(self, rows: Array, beta: Array) -> "Problem":
        """The problem on ``rows``, when every other multiplier is held at its value in ``beta``."""
        held = beta.copy()
        held[rows] = 0.0
        part = self.take(rows)
        y = part.y if self.gram is None else part.y - self.gram.times(held)[rows]
        return replace(part, y=y, cost=self.cost - self.A.T.dot(held))

    def with_rows(self, A: Matrix, y: Array, lo: Array, hi: Array) -> "Problem":
        """The problem with further rows that have no tube and no square, such as constraints."""
        added = {"y": y, "lo": lo, "hi": hi, "epsilon": np.zeros(len(y)), "q": np.zeros(len(y))}
        numbers = {name: np.concatenate([getattr(self, name), added[name]]) for name in ROW_FIELDS}
        return replace(self, A=stack_rows([self.A, A]), **numbers)

    def zero(self) -> Solution:
        """The point at which every variable is zero."""
        return Solution(np.zeros(len(self.y)), np.zeros(len(self.ridge)))

    def kernel_part(self, beta: Array, afresh: bool = False) -> Any:
        """Kβ in float64. When few multipliers changed since the last call, only their columns are computed."""
        if self.gram is None:
            return 0.0
        if self._last_product and not afresh:
            last_beta, product = self._last_product
            change = beta - last_beta
            n_changed = np.count_nonzero(change)
            if not n_changed:
                return product
            afresh = 1.5 * n_changed > np.count_nonzero(beta)
        product = (
            product + self.gram.times(change) if self._last_product and not afresh else self.gram.times(beta)
        )
        self._last_product[:] = beta.copy(), product
        return product

    def residual(self, point: Solution) -> Array:
        """r = y − Kβ − Aθ."""
        residual = self.y - self.A.dot(point.theta)
        if self.gram is not None:
            residual -= self.kernel_part(point.beta)
        return residual

    def imbalance(self, point: Solution) -> Array:
        """Pθ + c − Aᵀβ, which is zero at the optimum."""
        return self.ridge * point.theta + self.cost - self.A.T.dot(point.beta)

    def edges(self, beta: Array, rows: Any = slice(None)) -> tuple[Array, Array]:
        """The interval in which the residual must lie for these multipliers of ``rows`` to be optimal.

        Below it the multiplier should fall, and above it rise. A free multiplier's interval is one point.
        """
        epsilon, slope = self.epsilon[rows], self.q[rows] * beta
        lower = np.where(beta > 0, epsilon, -epsilon) + slope
        upper = np.where(beta < 0, -epsilon, epsilon) + slope
        lower[beta <= self.lo[rows]] = -np.inf
        upper[beta >= self.hi[rows]] = np.inf
        return lower, upper

    def snapped(self, point: Solution) -> Solution:
        """An approximate point with each multiplier put exactly on the bound that its residual points to."""
        stiffness = self.spread / self.multiplier_scale(point.beta)
        shifted = self.residual(point) + stiffness * point.beta
        return Solution(
            best_multiplier(shifted, self.lo, self.hi, self.epsilon, self.q + stiffness), point.theta
        )

    def multiplier_scale(self, beta: Array) -> float:
        """The size of the multipliers, or of their bounds while they are all zero."""
        size = np.abs(beta).max(initial=0.0)
        if size > 0:
            return float(size)
        with np.errstate(divide="ignore"):
            reach = np.minimum(np.maximum(self.hi, -self.lo), self.spread / self.q)
        reach = reach[np.isfinite(reach)]
        return float(reach.mean()) if len(reach) else self.spread

    def rounding(self, point: Solution) -> float:
        """The typical error of a residual that is computed in float64."""
        size = self.spread + self.column_size.dot(np.abs(point.theta))
        if self.gram is not None:
            size += (self.mean_diagonal * self.gram.diagonal.dot(point.beta**2)) ** 0.5
        return float(EPS * size)

    @cached_property
    def spread(self) -> float:
        """The median size of the targets, which the caller has centred. Outliers and slack bounds do not count."""
        sizes = np.abs(self.y if self.is_constraint.all() else self.y[~self.is_constraint])
        sizes = sizes[sizes > 0]
        sample = np.sort(sizes[:: 1 + len(sizes) // 256])
        return float(sample[len(sample) // 2] if len(sample) else self.epsilon.max() or 1.0)

    @cached_property
    def column_size(self) -> Array:
        """The root mean square of each column of A, with 1 for a column of zeros."""
        size = np.sqrt(squared_norms(self.A, axis=0) / len(self.y))
        size[size == 0] = 1.0
        return size

    @cached_property
    def mean_diagonal(self) -> float:
        """The size of the entries of K."""
        return float(self.gram.diagonal.sum() / len(self.y)) if self.gram is not None else 0.0

    @cached_property
    def is_constraint(self) -> Array:
        """Which rows are hard constraints."""
        return np.isinf(self.hi - self.lo) & (self.q == 0)

    @cached_property
    def groups(self) -> list[slice]:
        """The runs of rows whose multipliers have a fixed sum, if the columns of A are just such indicators."""
        if self.gram is None or not isinstance(self.A, np.ndarray) or self.ridge.any() or not self.A.size:
            return []
        n, n_groups = self.A.shape
        runs = [slice(k * n // n_groups, (k + 1) * n // n_groups) for k in range(n_groups)]
        indicators = all((self.A[run, k] == 1).all() for k, run in enumerate(runs))
        return runs if indicators and np.count_nonzero(self.A) == n else []
