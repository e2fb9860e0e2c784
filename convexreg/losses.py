"""Losses and objectives as plain numbers.

Every loss is ℓ(r) = max over lo ≤ u ≤ hi of (u·r − ε|u| − q·u²/2), so the solvers, the polish and the
certificate are written once, against these four numbers.
"""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from .arrays import Array
from .parameters import POSITIVE, require

NO_CURVATURE = 1e-150  # stands in for q = 0: any residual over it is beyond every bound, and none overflows


def best_multiplier(residual: Array, lo: Any, hi: Any, epsilon: Any, q: Any) -> Array:
    """The u that attains the maximum in the loss: its slope at the residual."""
    beyond_tube = residual - np.minimum(np.maximum(residual, -epsilon), epsilon)
    return np.minimum(np.maximum(beyond_tube / np.maximum(q, NO_CURVATURE), lo), hi)


def conjugate(multiplier: Array, epsilon: Any, q: Any) -> Array:
    """ε|u| + q·u²/2, which is what a multiplier costs in the dual."""
    size = np.abs(multiplier)
    return size * (epsilon + 0.5 * q * size)


@dataclass(frozen=True)
class Loss:
    """The four numbers of a loss. Calling it gives ℓ(r).

    Examples
    --------
    >>> epsilon_insensitive(0.5)([-2.0, 0.25, 1.0])
    array([1.5, 0. , 0.5])
    """

    lo: float
    hi: float
    epsilon: float = 0.0
    q: float = 0.0

    @property
    def is_squared(self) -> bool:
        """Whether this is r²/2."""
        return (self.lo, self.hi, self.epsilon, self.q) == (-inf, inf, 0.0, 1.0)

    def __call__(self, residual: Any) -> Array:
        residual = np.asarray(residual, dtype=float)
        slope = best_multiplier(residual, self.lo, self.hi, self.epsilon, self.q)
        return slope * residual - conjugate(slope, self.epsilon, self.q)


def squared() -> Loss:
    """ℓ(r) = r²/2."""
    return Loss(-inf, inf, q=1.0)


def epsilon_insensitive(epsilon: float) -> Loss:
    """ℓ(r) = max(|r| − ε, 0)."""
    return Loss(-1.0, 1.0, epsilon=float(epsilon))


def huber(delta: float) -> Loss:
    """ℓ(r) = r²/2 up to |r| = δ, and δ|r| − δ²/2 beyond."""
    return Loss(-float(delta), float(delta), q=1.0)


def pinball(level: float) -> Loss:
    """ℓ(r) = τ·r above zero, and (τ − 1)·r below."""
    return Loss(float(level) - 1, float(level))


@dataclass(frozen=True)
class Objective:
    """C·Σ weightᵢ·ℓ(rᵢ) + l2·‖w‖²/2 + l1·‖w‖₁, summed over one curve for each loss.

    Several curves may not cross, and are listed from the lowest up. With ``nu``, the tube's half-width ε is
    a variable that costs ν·C·Σ weightᵢ for each unit.
    """

    losses: tuple[Loss, ...]
    C: float = 1.0
    l2: float = 0.0
    l1: float = 0.0
    nu: float | None = None

    @property
    def loss(self) -> Loss:
        """The loss of the first curve, which is usually the only one."""
        return self.losses[0]

    @property
    def is_fittable(self) -> bool:
        """Whether the library's own solvers take every part of this. Any other objective is for CVXPY alone."""
        if self.loss.is_squared:
            return len(self.losses) == 1 and self.nu is None
        shape = self.loss.epsilon, self.loss.q
        return not self.l1 and all(-inf < k.lo < 0 < k.hi < inf and (k.epsilon, k.q) == shape for k in self.losses)

    @property
    def unit(self) -> float:
        """Solvers divide the objective by this, so that w = Σβᵢφ(xᵢ) whenever ‖w‖² is penalised."""
        return self.l2 or 1.0


def svr_objective(C: float, epsilon: float) -> Objective:
    """‖w‖²/2 + C·Σ max(|r| − ε, 0)."""
    return Objective((epsilon_insensitive(epsilon),), C=float(C), l2=1.0)


def nu_svr_objective(C: float, nu: float) -> Objective:
    """‖w‖²/2 + C·(ν·n·ε + Σ max(|r| − ε, 0))."""
    require("With a tube whose width is a variable, C", C, POSITIVE)
    return Objective((epsilon_insensitive(0),), C=float(C), l2=1.0, nu=float(nu))


def ridge_objective(alpha: float) -> Objective:
    """Σ r² + α‖w‖²."""
    return Objective((squared(),), C=2.0, l2=2.0 * alpha)


def elastic_net_objective(alpha: float, l1_ratio: float, total_weight: float) -> Objective:
    """Σ r²/2n + α·ρ·‖w‖₁ + α·(1 − ρ)·‖w‖²/2."""
    return Objective((squared(),), C=1 / total_weight, l2=float(alpha * (1 - l1_ratio)), l1=float(alpha * l1_ratio))


def huber_objective(delta: float, alpha: float) -> Objective:
    """Σ huber(r) + α‖w‖²/2."""
    return Objective((huber(delta),), l2=float(alpha))


def quantile_objective(levels: Any, alpha: float) -> Objective:
    """Σ pinball(r) + α‖w‖²/2, for each level."""
    return Objective(tuple(pinball(level) for level in np.sort(np.atleast_1d(levels))), l2=float(alpha))
