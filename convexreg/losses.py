"""Losses: what a row costs, given its target y and its prediction f.

The solvers take a loss as four numbers. With r = y − f, it is the highest of a family of lines::

    ℓ(r) = max over lo ≤ u ≤ hi of (u·r − ε|u| − q·u²/2)

Each built-in loss also states its textbook formula, and every fit holds the two against each other.
"""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Numbers

if TYPE_CHECKING:
    import cvxpy as cp

NO_CURVATURE = 1e-150  # stands in for q = 0: any residual over it is beyond every bound, and none overflows


def best_multiplier(residual: Array, lo: Numbers, hi: Numbers, epsilon: Numbers, q: Numbers) -> Array:
    """The u that attains the maximum in the loss: its slope at the residual."""
    beyond_tube = residual - np.minimum(np.maximum(residual, -epsilon), epsilon)
    return np.minimum(np.maximum(beyond_tube / np.maximum(q, NO_CURVATURE), lo), hi)


def conjugate(multiplier: Array, epsilon: Numbers, q: Numbers) -> Array:
    """ε|u| + q·u²/2, which is what a multiplier costs in the dual."""
    size = np.abs(multiplier)
    return size * (epsilon + 0.5 * q * size)


@dataclass(frozen=True)
class Loss:
    """A loss of the four numbers. Calling it on residuals gives ℓ(r).

    Examples
    --------
    >>> epsilon_insensitive(0.5)([-2.0, 0.25, 1.0])
    array([1.5, 0. , 0.5])
    """

    lo: float
    hi: float
    epsilon: float = 0.0
    q: float = 0.0

    def __post_init__(self) -> None:
        if not (
            self.lo < 0 < self.hi and 0 <= self.epsilon < inf and 0 <= self.q < inf and (self.q or self.is_bounded)
        ):
            raise ValueError(f"A loss needs lo < 0 < hi, epsilon >= 0 and q >= 0, and finite slopes if q is 0: {self}.")

    def __call__(self, residual: ArrayLike) -> Array:
        return self.value(np.asarray(residual, dtype=float), 0.0)

    def value(self, y: Array, f: Array | float) -> Array:
        """The loss of each row."""
        slope = best_multiplier(y - f, self.lo, self.hi, self.epsilon, self.q)
        return slope * (y - f) - conjugate(slope, self.epsilon, self.q)

    def expression(self, residual: "cp.Expression") -> "cp.Expression":
        """The same in CVXPY, of r = y − f."""
        import cvxpy as cp

        def side(r: cp.Expression, slope: float) -> cp.Expression:
            beyond = cp.pos(r - self.epsilon)
            if not self.q:
                return slope * beyond
            return (cp.square(beyond) if slope == inf else cp.huber(beyond, self.q * slope)) / (2 * self.q)

        if self.q == 1 and not self.epsilon and self.lo == -self.hi:  # as a textbook writes these two
            return (cp.huber(residual, self.hi) if self.is_bounded else cp.square(residual)) / 2
        return side(residual, self.hi) + side(-residual, -self.lo)

    @property
    def is_squared(self) -> bool:
        """Whether this is r²/2, which a factor of the rows is enough for. Another ``value`` needs each row."""
        return (self.lo, self.hi, self.epsilon, self.q) == (-inf, inf, 0.0, 1.0) and type(self) in (Loss, Squared)

    @property
    def has_regions(self) -> bool:
        """Whether it treats near rows and far ones differently."""
        return bool(self.epsilon) or self.is_bounded

    @property
    def is_bounded(self) -> bool:
        """Whether its slopes are, so that a far row has no more say than a near one."""
        return self.hi - self.lo < inf


class Squared(Loss):
    def value(self, y: Array, f: Array | float) -> Array:
        return (y - f) ** 2 / 2


class EpsilonInsensitive(Loss):
    def value(self, y: Array, f: Array | float) -> Array:
        return np.maximum(np.abs(y - f) - self.epsilon, 0.0)


class Huber(Loss):
    def value(self, y: Array, f: Array | float) -> Array:
        inner = np.minimum(np.abs(y - f), self.hi)
        return inner * (np.abs(y - f) - inner / 2)


class Pinball(Loss):
    def value(self, y: Array, f: Array | float) -> Array:
        return np.maximum(self.hi * (y - f), (self.hi - 1) * (y - f))


def squared() -> Loss:
    """ℓ(r) = r²/2."""
    return Squared(-inf, inf, q=1.0)


def epsilon_insensitive(epsilon: float) -> Loss:
    """ℓ(r) = max(|r| − ε, 0)."""
    return EpsilonInsensitive(-1.0, 1.0, epsilon=float(epsilon))


def huber(delta: float) -> Loss:
    """ℓ(r) = r²/2 up to |r| = δ, and δ|r| − δ²/2 beyond."""
    return Huber(-float(delta), float(delta), q=1.0)


def pinball(level: float) -> Loss:
    """ℓ(r) = τ·r above zero, and (τ − 1)·r below."""
    return Pinball(float(level) - 1, float(level))


@dataclass(frozen=True)
class CvxpyLoss(Loss):
    """A user's function of the residuals, which only CVXPY can state. The four numbers just set the solver's units."""

    lo: float = -inf
    hi: float = inf
    q: float = 1.0
    function: Any = None

    def expression(self, residual: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return convex_expression("loss", cp.square if self.function is None else self.function, residual)


def convex_expression(name: str, function: Any, argument: "cp.Expression") -> "cp.Expression":
    """What a user's loss or penalty makes of its argument, checked to be convex."""
    import cvxpy as cp

    value = function(argument) if callable(function) else None
    if not isinstance(value, cp.Expression):
        raise TypeError(f"{name} must be a function that returns a CVXPY expression; got {function!r}.")
    if not value.is_convex():
        raise ValueError(f"{name} is not convex by CVXPY's rules: its curvature is {value.curvature.lower()}.")
    return value


@dataclass(frozen=True)
class Objective:
    """What ``loss_dual`` takes: C·Σ weightᵢ·ℓ(rᵢ) + l2·‖w‖²/2 + l1·‖w‖₁."""

    losses: tuple[Loss, ...]
    C: float = 1.0
    l2: float = 0.0
    l1: float = 0.0


def svr_objective(C: float, epsilon: float) -> Objective:
    """‖w‖²/2 + C·Σ max(|r| − ε, 0)."""
    return Objective((epsilon_insensitive(epsilon),), C=float(C), l2=1.0)


def ridge_objective(alpha: float) -> Objective:
    """Σ r² + α‖w‖²."""
    return Objective((squared(),), C=2.0, l2=2.0 * alpha)


def elastic_net_objective(alpha: float, l1_ratio: float, total_weight: float) -> Objective:
    """Σ r²/2n + α·ρ·‖w‖₁ + α·(1 − ρ)·‖w‖²/2."""
    return Objective((squared(),), C=1 / total_weight, l2=float(alpha * (1 - l1_ratio)), l1=float(alpha * l1_ratio))


def huber_objective(delta: float, alpha: float) -> Objective:
    """Σ huber(r) + α‖w‖²/2."""
    return Objective((huber(delta),), l2=float(alpha))


def quantile_objective(levels: ArrayLike, alpha: float) -> Objective:
    """Σ pinball(r) + α‖w‖²/2."""
    return Objective(tuple(pinball(level) for level in np.ravel(levels)), l2=float(alpha))
