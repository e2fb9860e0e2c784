"""What the starts and the polish keep between their steps on one problem. The certificate sees none of it."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from .. import thresholds
from ..arrays import Array
from ..linalg.gram import Gram
from ..linalg.products import times
from ..problem import Point, Problem
from .kkt import KernelFactor, System, feature_system
from .trace import Trace

if TYPE_CHECKING:
    from .stored import StoredWorkspace

FLOAT32_ERROR = 1e10  # times the rounding of float64: some twenty times that of float32


class Workspace:
    """A problem, the points that are known for it, a running product Kβ and a factor."""

    warm: Point | None = None  # the answer to a similar problem
    osqp: Callable[[], Iterator[Point]] | None = None  # OSQP's answers to the textbook formulation
    stalled: Point | None = None  # where SMO stopped short
    factor: KernelFactor | None = None  # of the polish's last round
    stored: "StoredWorkspace | None" = None  # for the compiled polish, if many problems share a K in memory

    def __init__(self, problem: Problem, trace: Trace) -> None:
        self.problem, self.trace = problem, trace
        self._last: tuple[Array, Array, Array | None] | None = None  # β, Kβ, and which rows are only float32

    @property
    def gram(self) -> Gram:
        """K, of a problem that has one."""
        assert self.problem.gram is not None
        return self.problem.gram

    def remember(self, beta: Array, product: Array, float32: Array | None = None) -> None:
        """Take Kβ as known, for ``product`` to update. The marked rows have the precision of float32."""
        self._last = beta.copy(), product, float32

    def forget(self) -> None:
        """Drop the running product, with the rounding that it has gathered."""
        self._last = None

    def product(self, beta: Array) -> Array:
        """Kβ. When few multipliers changed since the last call, only their columns are computed."""
        gram = self.gram
        if len(beta) <= thresholds.FEW_ROWS:
            return gram.times(beta)
        if self._last is not None:
            before, product, float32 = self._last
            if not (n_changed := np.count_nonzero(beta != before)):
                return product
            if 1.5 * n_changed <= np.count_nonzero(beta):
                self.remember(beta, product := product + gram.times(beta - before), float32)
                return product
        self.remember(beta, product := gram.times(beta))
        return product

    def residual(self, point: Point) -> Array:
        """r = y − Kβ − Aθ, from the running product."""
        residual = self.problem.y - times(self.problem.A, point.theta)
        return residual if self.problem.gram is None else residual - self.product(point.beta)

    def residual_near(self, point: Point, lower: Array, upper: Array) -> Array:
        """The same, in float64 wherever it is near to leaving its interval."""
        residual = self.residual(point)
        in_doubt = self.sharpen(point, lambda: np.minimum(residual - lower, upper - residual))
        return self.residual(point) if in_doubt else residual

    def system(self, rows: Array, proximal: float, proximal_weight: float, afresh: bool) -> System:
        """The KKT system on these rows: from the last Cholesky factor where that is quicker, unless ``afresh``."""
        problem, q = self.problem, self.problem.q[rows]
        diagonal = np.where(q > 0, q, proximal)
        if problem.gram is None:
            solve = feature_system(problem, problem.A[rows], diagonal, q == 0, proximal_weight)
        elif self.factor and not afresh and (nearby := self.factor.nearby_system(rows, diagonal)):
            solve = nearby
        else:
            self.factor = None  # free the old factor's memory first
            self.factor = KernelFactor(problem, rows, diagonal, proximal_weight)
            solve = self.factor.system()
        return System(solve, len(rows), len(problem.ridge))

    def estimate(self, beta: Array, rows: Array, known: Array) -> None:
        """Update the product in float32, if that is quicker. On ``rows`` it is ``known`` to that precision.

        ``sharpen`` then mends the rows that matter.
        """
        gram = self.problem.gram
        if gram is None or not gram.on_demand or len(beta) <= thresholds.FEW_ROWS:
            return
        before, product, _ = self._last or (0 * beta, 0 * beta, None)
        if np.abs(beta - before).sum() > 0.1 * np.abs(beta).sum():  # or else few rows changed, and exactly is as quick
            changed, unknown = (beta != before).nonzero()[0], np.ones(len(beta), bool)
            unknown[rows] = False
            product, others = product.copy(), unknown.nonzero()[0]
            product[others] += gram.product(changed, (beta - before)[changed], others, float32=True)
            product[rows] = known
            self.remember(beta, product, np.ones(len(beta), bool))

    def sharpen(self, point: Point, room: Callable[[], Array]) -> bool:
        """Compute in float64 the rows of Kβ whose ``room`` to an edge is in doubt, and say if there were any."""
        problem = self.problem
        if self._last is None or self._last[2] is None or problem.gram is None or len(problem.y) <= thresholds.FEW_ROWS:
            return False
        product, float32 = self.product(point.beta).copy(), self._last[2]
        if float32 is None or not (doubtful := float32 & (room() <= FLOAT32_ERROR * problem.rounding(point))).any():
            return False
        support, rows = point.beta.nonzero()[0], doubtful.nonzero()[0]
        product[rows] = problem.gram.product(support, point.beta[support], rows)
        self.remember(point.beta, product, float32 & ~doubtful)
        return True
