"""A fit together with its training rows: the values for each row, in the user's order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..data import Data
from ..lazy import cached_property
from .records import Fit

ON_EDGE = 1e-9  # of the targets' spread


@dataclass(frozen=True)
class Fitted:
    """``data`` holds every row that the user passed, those of zero weight too. Those get no multiplier."""

    data: Data
    fit: Fit
    intercept: bool

    def _by_row(self, values: Array) -> Array:
        return values[:, None] if len(self.fit.objective.losses) > 1 else values

    @cached_property
    def residual(self) -> Array:
        """r = y − f(x)."""
        if self.fit.residual is not None and self.data.kept is None:
            return self.fit.residual
        residual = self._by_row(self.data.y) - self.fit.predictor(self.data.X)
        if self.fit.residual is not None:
            residual[self.data.kept] = self.fit.residual
        return residual

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The least and the greatest multiplier of each row."""
        objective = self.fit.objective
        C = self._by_row(objective.C / objective.unit * self.data.weight)
        lo, hi = np.array([(loss.lo, loss.hi) for loss in objective.losses]).T
        return (C * lo, C * hi) if np.isfinite(hi).all() else (C - np.inf, C + np.inf)

    @cached_property
    def beta(self) -> Array:
        """The multipliers."""
        if self.fit.beta is not None:
            return self.data.spread_out(self.fit.beta)
        objective = self.fit.objective
        return objective.C / objective.unit * self.data.weight * self.residual  # a squared loss

    @cached_property
    def excess(self) -> Array:
        """How far each residual is beyond the tube: exactly zero on its edge, and negative inside."""
        excess = np.abs(self.residual) - self.fit.epsilon
        on_edge = np.abs(excess) <= ON_EDGE * self.spread
        if self.fit.certificate.ok and self.fit.beta is not None and not self.fit.objective.loss.q:
            on_edge |= (self.beta > self.box[0]) & (self.beta < self.box[1]) & (self.beta != 0)
        excess[on_edge] = 0.0
        return excess

    @cached_property
    def slacks(self) -> tuple[Array, Array]:
        """ξ⁺ and ξ⁻."""
        outside = np.maximum(self.excess, 0.0)
        above = outside * (self.residual > 0)
        return above, outside - above

    @cached_property
    def spread(self) -> float:
        """The size of the targets' deviations, little moved by outliers."""
        y = self.data.y if self.data.kept is None else self.data.y[self.data.kept]
        sample = np.sort(y[:: 1 + len(y) // 1000])
        return float(sample[3 * len(sample) // 4] - sample[len(sample) // 4] or np.ptp(y) or abs(y[0]) or 1.0)

    def named_values(self, w: Any) -> dict[str, Any]:
        """The value of every variable, and the multiplier of every constraint, that a formulation may name."""
        fit, unit, residual = self.fit, self.fit.objective.unit, self.residual
        beta, (lo, hi), (xi_plus, xi_minus) = self.beta, self.box, self.slacks
        alpha, alpha_star = np.maximum(beta, 0.0), np.maximum(-beta, 0.0)
        if fit.objective.nu is not None and fit.point is not None:  # at ε = 0 a row may need both
            alpha, alpha_star = map(
                self.data.spread_out, np.abs(fit.point.beta[: 2 * len(fit.beta)]).reshape(2, -1)
            )  # type: ignore[arg-type]
        pressure = residual - fit.objective.loss.q * unit / fit.objective.C * beta / self._by_row(
            np.where(self.data.weight > 0, self.data.weight, 1.0)
        )
        values = {
            "w": w, "b": fit.intercept, "epsilon": fit.epsilon, "xi_plus": xi_plus, "xi_minus": xi_minus,
            "alpha": alpha, "alpha_star": alpha_star, "beta": beta,
            "upper_tube": unit * alpha, "lower_tube": unit * alpha_star,
            "xi_plus_nonneg": unit * (hi - alpha), "xi_minus_nonneg": unit * (-lo - alpha_star),
            "balance": unit * fit.intercept, "budget": fit.epsilon,
            "alpha_box": xi_plus, "alpha_nonneg": np.maximum(fit.epsilon - residual, 0.0) * (alpha == 0),
            "alpha_star_box": xi_minus, "alpha_star_nonneg": np.maximum(fit.epsilon + residual, 0.0) * (alpha_star == 0),
            "beta_upper": unit * np.maximum(pressure - fit.epsilon, 0.0) * (beta >= hi),
            "beta_lower": unit * np.maximum(-pressure - fit.epsilon, 0.0) * (beta <= lo),
            "dropped": unit * residual[self.data.weight == 0],
        }  # fmt: skip
        if w is not None:
            values |= {
                "orthogonal": w,
                "correlation_upper": np.maximum(w, 0.0),
                "correlation_lower": np.maximum(-w, 0.0),
            }
        if residual.ndim == 2 and fit.point is not None and fit.beta is not None:
            values["non_crossing"] = apart = np.zeros((len(fit.beta), residual.shape[1] - 1))
            if fit.crossings is not None:
                apart[tuple(fit.crossings.T)] = -unit * fit.point.beta[fit.beta.size :][: len(fit.crossings)]
        return values
