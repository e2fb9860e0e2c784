"""A fit together with its training rows: the values for each row, in the user's order."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..data import Data
from ..lazy import cached_property
from ..targets import FAR_TARGET, origin, scale
from .result import Fit

ON_EDGE = 1e-9  # of the targets' spread


@dataclass(frozen=True)
class Fitted:
    """``data`` holds every row that the user passed, those of zero weight too. Those get no multiplier."""

    data: Data
    fit: Fit
    intercept: bool

    def by_row(self, values: Array) -> Array:
        """Values of the rows, shaped to broadcast against several curves."""
        return values[:, None] if len(self.fit.objective.losses) > 1 else values

    @cached_property
    def residual(self) -> Array:
        """r = y − f(x)."""
        if self.fit.residual is not None and self.data.kept is None:
            return self.fit.residual
        residual = self.by_row(self.data.y) - self.fit.predictor(self.data.X)
        if self.fit.residual is not None:
            residual[self.data.kept] = self.fit.residual
        return residual

    @cached_property
    def prediction(self) -> Array:
        """f(x). The residual of a far outlier has lost its digits, so there it is computed again."""
        prediction = self.by_row(self.data.y) - self.residual
        far = np.unique((np.abs(self.residual) > FAR_TARGET * self.y_scale).nonzero()[0])
        if len(far):
            prediction[far] = self.fit.predictor(self.data.X[far])
        return prediction

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The least and the greatest multiplier of each row."""
        objective = self.fit.objective
        C = self.by_row(objective.C / objective.unit * self.data.weight)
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
        on_edge = np.abs(excess) <= ON_EDGE * self.y_scale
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
    def y_scale(self) -> float:
        """The size of the targets' deviations, little moved by outliers."""
        if self.fit.y_scale is not None:
            return 2 * self.fit.y_scale
        y = self.data.y if self.data.kept is None else self.data.y[self.data.kept]
        middle = origin(y)
        return 2 * scale(y - middle, middle, self.fit.epsilon) or abs(middle) or 1.0
