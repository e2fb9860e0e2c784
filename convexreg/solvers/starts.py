"""The ways to a point that is near enough to the optimum for the polish. ``STARTS`` lists them in order."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import thresholds
from ..arrays import Array, dense
from ..certificates.fenchel import certify
from ..lazy import cached_property
from ..limits import fits_in_memory
from ..linalg.gram import Gram, IndexedGram
from ..linalg.low_rank import pivoted_cholesky
from ..problem import Point, Problem
from .conditioning import conditioned
from .interior_point import interior_point
from .kkt import distinct
from .newton import newton
from .polish import polish
from .screening import screened
from .workspace import Workspace

WARM_ROUNDS = 8  # of the polish from a warm start, before it is taken to be too far away
ITERATIONS = 20  # of the interior point method, for weighing its cost
FLOPS_PER_NS = 40
FINEST = 1e-14  # of the diagonal of K: what is left below this is rounding
FIRST_PROBE_NS = 4e6  # SMO's work before it pays to ask whether the kernel has low rank


class Start:
    """One way to a point. The driver polishes and certifies each that it yields, and stops at the first to pass."""

    name: str

    def accepts(self, work: Workspace) -> bool:
        """Whether this start suits the problem."""
        raise NotImplementedError

    def points(self, work: Workspace) -> Iterator[Point]:
        """Points of ``work.problem``, each better than the last. There may be none."""
        raise NotImplementedError


class Warm(Start):
    """A few rounds of the polish from the answer to a similar problem, where no other start makes better use of it."""

    name = "warm"

    def accepts(self, work: Workspace) -> bool:
        problem = work.problem
        if work.warm is None or problem.q.all():
            return False
        if problem.gram is not None:
            return work.osqp is not None or not problem.groups
        return problem.A.shape[1] <= thresholds.WARM_COLUMNS and len(problem.y) < thresholds.WARM_ROWS

    def points(self, work: Workspace) -> Iterator[Point]:
        problem, rounds = work.problem, WARM_ROUNDS * (1 if work.problem.gram is None else 10)
        point = polish(work, problem.clipped(work.warm or problem.zero()), rounds=rounds)
        if certify(problem, point, work.trace.options.tol).ok:
            yield point


class Osqp(Start):
    """OSQP (Stellato et al., 2020) on the model's textbook formulation."""

    name = "osqp"

    def accepts(self, work: Workspace) -> bool:
        return work.osqp is not None

    def points(self, work: Workspace) -> Iterator[Point]:
        assert work.osqp is not None
        for point in work.osqp():
            yield point
            if work.trace.options.solver == "osqp":  # if the polish cannot use it, the next start goes on from it
                work.warm = point


class Constant(Start):
    """No multipliers at all, when a constant keeps every row inside the tube."""

    name = "constant"

    def accepts(self, work: Workspace) -> bool:
        problem = work.problem
        if work.warm is not None or problem.cost.any() or not problem.epsilon.all():
            return False
        return bool((problem.y - problem.epsilon).max() <= (problem.y + problem.epsilon).min())

    def points(self, work: Workspace) -> Iterator[Point]:
        yield work.problem.zero()


class Newton(Start):
    """Newton's method on the primal, for features and a loss with a continuous slope."""

    name = "newton"

    def accepts(self, work: Workspace) -> bool:
        return work.problem.gram is None and bool(work.problem.q.all())

    def points(self, work: Workspace) -> Iterator[Point]:
        if point := newton(work.problem, work.trace, None if work.warm is None else work.warm.theta):
            yield point


class InteriorPoint(Start):
    """The interior point method on features: with screening, and then on all rows to its last digits."""

    name = "interior point"

    def accepts(self, work: Workspace) -> bool:
        return work.problem.gram is None

    def points(self, work: Workspace) -> Iterator[Point]:
        yield screened(work.problem, work.trace, None if work.warm is None else work.warm.theta)
        yield work.problem.snapped(interior_point(work.problem, work.trace, accuracy=1e-14))


class ActiveSet(Start):
    """The polish itself, for a kernel problem with no box. Kernel ridge is one round of it, and a lasso a few."""

    name = "active set"

    def accepts(self, work: Workspace) -> bool:
        problem = work.problem
        return problem.gram is not None and problem.hi[0] == np.inf and problem.hi.min() == np.inf

    def points(self, work: Workspace) -> Iterator[Point]:
        yield polish(work, work.warm or work.problem.zero(), counted=True)


class Smo(Start):
    """Sequential minimal optimisation, for a kernel with intercepts. It gives up once an interior point is quicker."""

    name = "smo"

    def accepts(self, work: Workspace) -> bool:
        return _has_boxed_kernel(work.problem) and bool(work.problem.groups) and not work.problem.has_constraints

    def points(self, work: Workspace) -> Iterator[Point]:
        from .working_set import working_set  # imports Numba

        point, ready = working_set(work, _InteriorCosts(work.problem).are_below)
        if ready or work.trace.exhausted:
            yield point
        else:
            work.stalled = point


class LowRank(Start):
    """The interior point method on a short factor of K (Fine and Scheinberg, 2001)."""

    name = "low rank"

    def accepts(self, work: Workspace) -> bool:
        return _has_boxed_kernel(work.problem)

    def points(self, work: Workspace) -> Iterator[Point]:
        problem = work.problem
        if (factor := _InteriorCosts(problem).factor) is None:
            return
        rank = len(factor[1])
        ridge, cost = np.append(np.ones(rank), problem.ridge), np.append(np.zeros(rank), problem.cost)
        A = np.hstack([factor[0], dense(problem.A)])
        reduction = conditioned(replace(problem, gram=None, A=A, ridge=ridge, cost=cost, column_offset=0.0))
        point = screened(reduction.problem, work.trace)
        if not work.trace.exhausted:
            point = polish(Workspace(reduction.problem, work.trace), point)
        point = reduction.outward(point)
        yield Point(point.beta, point.theta[rank:])


class DenseInteriorPoint(Start):
    """The interior point method on all of K. On many rows that adds too little to a factor that has just failed."""

    name = "dense interior point"

    def accepts(self, work: Workspace) -> bool:
        if len(work.problem.y) > thresholds.FEW_ROWS and work.trace.names[-1:] == [LowRank.name]:
            return False
        return _has_boxed_kernel(work.problem) and _InteriorCosts(work.problem).dense < np.inf

    def points(self, work: Workspace) -> Iterator[Point]:
        yield work.problem.snapped(interior_point(work.problem, work.trace))


class StalledSmo(Start):
    """Where SMO stopped short, for a kernel that is too large for the interior point method and of high rank."""

    name = "stalled smo"

    def accepts(self, work: Workspace) -> bool:
        return work.stalled is not None and work.trace.names[-1:] not in ([LowRank.name], [DenseInteriorPoint.name])

    def points(self, work: Workspace) -> Iterator[Point]:
        yield work.stalled or work.problem.zero()


STARTS: list[Start] = [
    *(Warm(), Osqp(), Constant()),
    *(Newton(), InteriorPoint()),  # on features
    *(ActiveSet(), Smo(), LowRank(), DenseInteriorPoint(), StalledSmo()),  # on a kernel matrix
]


def _has_boxed_kernel(problem: Problem) -> bool:
    """Whether it is a kernel problem that is more than one linear system."""
    return problem.gram is not None and not (problem.has_squares and problem.q.all() and problem.hi.min() == np.inf)


class _InteriorCosts:
    """Nominal nanoseconds of the interior point method on a kernel problem: on a factor of K, or on all of it."""

    def __init__(self, problem: Problem) -> None:
        assert problem.gram is not None
        self.problem, self.n = problem, len(problem.y)
        self.gram: Gram = problem.gram

    @cached_property
    def tolerance(self) -> float:
        """What the factor may leave of K's diagonal. Times a multiplier, that is the error in a residual."""
        harmless, largest = 1e-5 * self.problem.y_scale / self.problem.box_scale, self.gram.diagonal.max()
        return float(np.clip(harmless, FINEST * largest, 1e-6 * largest))

    def are_below(self, spent: float) -> bool:
        """Whether SMO has by now cost more than either would. Switching then at most doubles the time."""
        if spent <= max(FIRST_PROBE_NS, min(self.dense, self._of_rank(30))):
            return False
        if spent > min(self.dense, self._of_rank(self._rank)):
            return True
        return spent > self._of_rank(thresholds.MAX_RANK) and self.factor is not None  # longer than a sample shows

    @cached_property
    def factor(self) -> tuple[Array, Array] | None:
        """A factor of K and its pivots, if it is short."""
        return pivoted_cholesky(self.gram, self.tolerance, min(thresholds.MAX_RANK, self.n // 2))

    @cached_property
    def dense(self) -> float:
        n = len(distinct(self.gram)[0])
        if n > thresholds.MAX_DENSE_ROWS or not fits_in_memory(16 * n**2):
            return np.inf
        return ITERATIONS * (2e5 + 2 * n**2 + n**3 / 3 / FLOPS_PER_NS)

    def _of_rank(self, rank: float) -> float:
        return ITERATIONS * (2e5 + self.n * (100 + 2 * rank + rank**2 / FLOPS_PER_NS))

    @cached_property
    def _rank(self) -> float:
        """An estimate from a sample of the rows."""
        rows = np.arange(0, self.n, 1 + self.n // 400)
        sample = pivoted_cholesky(IndexedGram(self.gram, rows), self.tolerance, int(0.7 * len(rows)))
        return np.inf if sample is None else 1.3 * len(sample[1])
