"""The exact polish: an active-set method on the dual, in float64, that every route ends with.

Each round frees the multipliers that are strictly inside their range or want to move, solves the KKT
equations on them, and walks toward that solution. A multiplier that meets a bound on the way is pinned there,
exactly, and the walk bends. The dual objective never rises, so no set of free rows can come back.

It is the gradient projection method with subspace minimisation (Nocedal and Wright, 2006, section 16.7), with the
proximal terms of Rockafellar (1976) where the system is singular.
"""

from collections.abc import Callable

import numpy as np

from ..arrays import EPS, Array
from ..problem import Point, Problem
from .kkt import KernelFactor, Solve, feature_system
from .workspace import Workspace

PRECISION = 1e-12  # of the targets' spread: residuals this close to their edges end the polish
OVERSHOOT = 1e7  # the proximal term keeps steps within this many multiplier sizes, so bends keep nine digits
DRIFT = 1e-8  # the relative imbalance that one round may add; the next round takes it out
FIRST_DAMPING = 1e-10  # the relative proximal term with which a round that added more is tried again
PATIENCE = 6  # rounds without progress after which the steps are taken to be all rounding
LONG_PATIENCE = 40  # rounds that gain a little, without halving the violation
MAX_ROUNDS = 200
MANY_PINS = 100
MIN_NEWCOMERS = 24  # rows that may join in one round, or as many as are already free
SNAP = 1e-12  # of the multipliers' size: nearer to a bound than this is on it, and the rest is rounding


class _State:
    """A point, and how far it is from the KKT conditions. A ``violation`` of 1 is as good as none."""

    def __init__(self, work: Workspace, point: Point, precision: float) -> None:
        problem = work.problem
        lower, upper = problem.edges(point.beta)
        self.free = lower == upper
        if not all(self.free[group].any() for group in problem.groups):
            point = with_central_intercepts(problem, point, work.residual)
        self.point = point
        residual = work.residual(point)
        if work.sharpen(point, lambda: np.minimum(residual - lower, upper - residual)):
            residual = work.residual(point)
        self.kkt_violation = residual - np.minimum(np.maximum(residual, lower), upper)
        self.worst = np.abs(self.kkt_violation).max()
        self.imbalance = problem.imbalance(point)
        self.scale = problem.multiplier_scale(point.beta)
        self.noise = max(precision * problem.y_scale, problem.rounding(point))
        total = max(np.abs(point.beta).sum(), self.scale)
        self.unbalanced = np.abs(self.imbalance / problem.column_size).max(initial=0.0) / total
        self.violation = max(self.worst / self.noise, self.unbalanced / max(precision / 100, 4 * EPS))


def polish(
    work: Workspace,
    start: Point,
    precision: float = PRECISION,
    rounds: int = MAX_ROUNDS,
    counted: bool = False,
    factor: KernelFactor | None = None,
) -> Point:
    """Make a nearly optimal point exact.

    If ``counted``, the rounds count as iterations. ``factor`` is one for the same K and much the same free rows.
    """
    problem = work.problem
    state = best = _State(work, _snapped(problem, start), precision)
    systems = _Systems(problem, factor)
    stalled, damping, slow = 0, 0.0, False
    milestone, since_milestone = state.violation, 0
    for _ in range(work.trace.allowance(rounds) if counted else rounds):
        if not state.violation > 1:
            return state.point
        if stalled >= PATIENCE or since_milestone >= LONG_PATIENCE:
            return best.point
        work.trace.n_iter += counted
        point, gained = _round(problem, state, systems, damping, afresh=slow)
        after = _State(work, point, precision)
        if not (
            after.unbalanced <= max(state.unbalanced, DRIFT) and after.noise < 1e-3 * problem.y_scale + state.noise
        ):
            damping, slow, stalled = max(100 * damping, FIRST_DAMPING), True, stalled + 1
            continue  # the solves were too coarse for so long a walk
        slow = after.violation > 0.1 * state.violation and np.array_equal(after.free, state.free)
        stalled = 0 if gained or after.violation < 0.5 * best.violation else stalled + 1
        state, damping, since_milestone = after, damping / 10, since_milestone + 1
        best = min(best, state, key=lambda candidate: candidate.violation)
        if state.violation < 0.5 * milestone:
            milestone, since_milestone = state.violation, 0
    return state.point


def _round(problem: Problem, state: _State, systems: "_Systems", damping: float, afresh: bool) -> tuple[Point, bool]:
    """The next point, and whether the way there gained more than rounding could explain."""
    rank = len(state.free) if problem.gram else 2 * len(state.imbalance)
    rows = _working_rows(state.free, np.abs(state.kkt_violation), state.noise, rank)
    before, kkt_violation = state.point.beta[rows], state.kkt_violation[rows]
    proximal_weight = problem.y_scale / state.scale
    proximal = max(max(state.worst, state.noise) / (OVERSHOOT * state.scale), damping * proximal_weight)
    floor, ceiling = _segment(problem, rows, before, kkt_violation)
    solve = systems.on(rows, proximal, proximal_weight, afresh)
    after, d_theta = _walk(solve, before, floor, ceiling, kkt_violation, state.imbalance)

    beta = state.point.beta.copy()
    beta[rows] = _on_ends(after, floor, ceiling, state.scale)
    change = after - before
    gained = kkt_violation.dot(change) > state.noise * (np.abs(change).sum() + state.scale / 1e3)
    return Point(beta, state.point.theta + d_theta), gained


def _on_ends(beta: Array, floor: Array, ceiling: Array, scale: float) -> Array:
    """Multipliers that only rounding keeps from an end of their segment, put on it."""
    tolerance = SNAP * np.minimum(scale, ceiling - floor)
    return np.where(beta - floor <= tolerance, floor, np.where(ceiling - beta <= tolerance, ceiling, beta))


def _snapped(problem: Problem, point: Point) -> Point:
    """The point without multipliers that only rounding keeps off a bound or zero."""
    beta, scale = point.beta, problem.multiplier_scale(point.beta)
    room = np.minimum(np.abs(beta), np.minimum(beta - problem.lo, problem.hi - beta))
    rows = ((room > 0) & (room <= SNAP * scale)).nonzero()[0]
    if not len(rows):
        return point
    beta = beta.copy()
    beta[rows] = _on_ends(beta[rows], *_segment(problem, rows, beta[rows], beta[rows]), scale)
    return Point(beta, point.theta)


def with_central_intercepts(
    problem: Problem, point: Point, residual_at: Callable[[Point], Array] | None = None
) -> Point:
    """An intercept that no free multiplier fixes can lie anywhere in an interval. Take its middle, as LIBSVM does."""
    lower, upper = problem.edges(point.beta)
    free = lower == upper
    if all(free[group].any() for group in problem.groups):
        return point
    residual, theta = (residual_at or problem.residual)(point), point.theta.copy()
    for group, column in zip(problem.groups, problem.unpenalised, strict=True):
        if not free[group].any():
            ends = [(residual[group] - upper[group]).max(), (residual[group] - lower[group]).min()]
            ends = [end for end in ends if abs(end) < np.inf]
            theta[column] += sum(ends) / max(len(ends), 1)
    return Point(point.beta, theta)


def _working_rows(free: Array, kkt_violation: Array, noise: float, rank: int) -> Array:
    """The free rows and the worst violators, in order. Many more than the system's ``rank`` would not stay."""
    newcomers = ((kkt_violation > noise) & ~free).nonzero()[0]
    limit = max(MIN_NEWCOMERS, min(int(np.count_nonzero(free)), rank))
    if len(newcomers) > limit:
        newcomers = newcomers[np.argpartition(kkt_violation[newcomers], -limit)[-limit:]]
    chosen = free.copy()
    chosen[newcomers] = True
    return chosen.nonzero()[0]


def _segment(problem: Problem, rows: Array, beta: Array, kkt_violation: Array) -> tuple[Array, Array]:
    """The range on which each multiplier's cost is smooth: with a tube, it may not pass through zero."""
    side = np.where(beta == 0, kkt_violation, beta) * (problem.epsilon[rows] > 0)
    return np.where(side > 0, 0.0, problem.lo[rows]), np.where(side < 0, 0.0, problem.hi[rows])


class _Systems:
    """Builds each round's KKT system, from the last Cholesky factor where that is quicker."""

    def __init__(self, problem: Problem, factor: KernelFactor | None) -> None:
        self.problem = problem
        self.factor = factor

    def on(self, rows: Array, proximal: float, proximal_weight: float, afresh: bool) -> Solve:
        q = self.problem.q[rows]
        diagonal = np.where(q > 0, q, proximal)
        if self.problem.gram is None:
            return feature_system(self.problem, self.problem.A[rows], diagonal, q == 0, proximal_weight)
        if self.factor and not afresh and (solve := self.factor.nearby_system(rows, diagonal)):
            return solve
        self.factor = None  # free the old factor's memory first
        self.factor = KernelFactor(self.problem, rows, diagonal, proximal_weight)
        return self.factor.system()


def _walk(solve: Solve, beta: Array, floor: Array, ceiling: Array, g: Array, h: Array) -> tuple[Array, Array]:
    """Follow the Newton step within the bounds, and return the multipliers and the change of θ.

    Invariant: ``step`` leads to the minimum over the multipliers that are not yet pinned. Pinning one takes
    its column of the inverse out of the step, made conjugate to the columns of the earlier pins.
    """
    m = len(beta)
    step = np.concatenate(solve(g[:, None], h[:, None]))[:, 0]
    position, d_beta = np.concatenate([beta, np.zeros(len(h))]), step[:m]
    beta, unpinned = position[:m], np.ones(m, bool)
    columns: dict[int, Array] = {}
    pins, n_pins = np.empty((8, len(step))), 0
    while True:
        target = beta + d_beta
        blocked = ((target < floor) | (target > ceiling)).nonzero()[0]
        if not len(blocked):
            return target, position[m:] + step[m:]
        bounds = np.where(d_beta[blocked] > 0, ceiling[blocked], floor[blocked])
        if len(blocked) > MANY_PINS and np.abs(target[blocked] - bounds).sum() <= DRIFT * np.abs(beta).sum():
            target[blocked] = bounds  # tied rows, each a hair from its bound: the next round mends what this leaves
            return target, position[m:] + step[m:]
        reach = (bounds - beta[blocked]) / d_beta[blocked]
        first = reach.argmin()
        row, fraction = int(blocked[first]), max(reach[first], 0.0)
        if row not in columns:
            wanted = [i for i in blocked[reach.argsort()].tolist() if i not in columns][: 32 + 2 * n_pins]
            wanted = wanted if row in wanted else [row, *wanted]
            units = np.zeros((m, len(wanted)), order="F")
            units[wanted, range(len(wanted))] = 1.0
            columns.update(zip(wanted, np.vstack(solve(units, np.zeros((len(h), len(wanted))))).T, strict=True))
        position += fraction * step
        np.minimum(np.maximum(beta, floor), ceiling, out=beta)
        beta[row], unpinned[row] = bounds[first], False

        column = columns.pop(row)
        conjugate = column - pins[:n_pins, row] @ pins[:n_pins]
        if not conjugate[row] > 1e3 * EPS * abs(column[row]):  # the equalities leave this row no freedom
            return beta, position[m:]
        step -= conjugate * (step[row] / conjugate[row])
        step *= 1 - fraction
        d_beta *= unpinned
        if n_pins == len(pins):
            pins = np.concatenate([pins, np.empty_like(pins)])
        pins[n_pins] = conjugate / conjugate[row] ** 0.5
        n_pins += 1
