"""Starting points that use the problem's structure, the likeliest to be quick first."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..arrays import dense
from ..lazy import cached_property
from ..limits import fits_in_memory
from ..linalg.gram import IndexedGram
from ..linalg.low_rank import pivoted_cholesky
from ..problem import Point, Problem
from .conditioning import conditioned
from .interior_point import interior_point
from .newton import newton
from .polish import polish
from .screening import screened
from .trace import Run

ITERATIONS = 20  # of the interior point method, for weighing its cost
FLOPS_PER_NS = 40
MAX_DENSE_ROWS = 8000  # the interior point method on all of K takes a minute here
FINEST = 1e-14  # of the diagonal of K: what is left below this is rounding
FEW_ROWS = 200
MAX_RANK = 700
FIRST_PROBE_NS = 4e6  # SMO's work before it pays to ask whether the kernel has low rank


def structured_starts(problem: Problem, run: Run, warm: Point | None) -> Iterator[Point]:
    """Points to polish, each computed only if the one before it failed."""
    if problem.gram is not None:
        yield from _kernel_starts(problem, run, warm)
        return
    guess = None if warm is None else warm.theta
    if problem.q.all() and (point := newton(problem, run, guess)):
        yield point
    yield screened(problem, run, guess)
    yield problem.snapped(interior_point(problem, run, accuracy=1e-14))


def _kernel_starts(problem: Problem, run: Run, warm: Point | None) -> Iterator[Point]:
    if (
        problem.hi[0] == np.inf and problem.hi.min() == np.inf
    ):  # kernel ridge is one round of the polish, and a lasso a few
        yield polish(problem, warm or problem.zero(), run=run)
        if problem.q.all():
            return
    others, unfinished = _InteriorPoints(problem), None
    if problem.groups and not problem.has_constraints:
        from .working_set import rebalanced, working_set  # imports Numba

        beta = rebalanced(problem, (warm or problem.zero()).beta)
        point, ready = working_set(problem, beta, run, others.are_quicker)
        if ready or run.exhausted:
            yield point
        else:
            unfinished = point
    if (approximate := others.low_rank(run)) is not None:
        yield approximate
        if others.n > FEW_ROWS:  # all of K adds little to its factor, and the caller has a quicker last resort
            return
    if others.dense_cost < np.inf:
        yield problem.snapped(interior_point(problem, run))
    if unfinished:
        yield unfinished


class _InteriorPoints:
    """The interior point method on a kernel problem: on a low-rank factor of K, or on all of it."""

    def __init__(self, problem: Problem) -> None:
        assert problem.gram is not None
        self.problem, self.gram, self.n = problem, problem.gram, len(problem.y)

    @cached_property
    def tolerance(self) -> float:
        """What the factor may leave of K's diagonal. Times a multiplier, that is the error in a residual."""
        harmless, largest = 1e-5 * self.problem.y_scale / self.problem.box_scale, self.gram.diagonal.max()
        return float(np.clip(harmless, FINEST * largest, 1e-6 * largest))

    def are_quicker(self, work: float) -> bool:
        """Whether SMO has by now cost more than either would. Switching then at most doubles the time."""
        return work > FIRST_PROBE_NS and (
            work > self.dense_cost or work > self._low_rank_cost(30) and work > self._low_rank_cost(self._rank)
        )

    @cached_property
    def dense_cost(self) -> float:
        if self.n > MAX_DENSE_ROWS or not fits_in_memory(16 * self.n**2):
            return np.inf
        return ITERATIONS * (2e5 + 2 * self.n**2 + self.n**3 / 3 / FLOPS_PER_NS)

    def _low_rank_cost(self, rank: float) -> float:
        return ITERATIONS * (2e5 + self.n * (100 + 2 * rank + rank**2 / FLOPS_PER_NS))

    @cached_property
    def _rank(self) -> float:
        """An estimate from a sample of the rows."""
        rows = np.arange(0, self.n, 1 + self.n // 400)
        sample = pivoted_cholesky(IndexedGram(self.gram, rows), self.tolerance, int(0.7 * len(rows)))
        return np.inf if sample is None else 1.3 * len(sample[1])

    def low_rank(self, run: Run) -> Point | None:
        """The optimum for a factor of K, if there is a short one."""
        factor = pivoted_cholesky(self.gram, self.tolerance, min(MAX_RANK, self.n // 2))
        if factor is None:
            return None
        problem, rank = self.problem, len(factor[1])
        linear = replace(
            problem,
            gram=None,
            A=np.hstack([factor[0], dense(problem.A)]),
            ridge=np.concatenate([np.ones(rank), problem.ridge]),
            cost=np.concatenate([np.zeros(rank), problem.cost]),
            column_offset=0.0,
        )
        reduction = conditioned(linear)
        point = screened(reduction.problem, run)
        point = reduction.outward(point if run.exhausted else polish(reduction.problem, point))
        return Point(point.beta, point.theta[rank:])
