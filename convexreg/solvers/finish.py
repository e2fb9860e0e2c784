"""The exact finish: an active-set method on the dual, in float64, that every route ends with.

Each round frees the multipliers that are strictly inside their range or want to move, solves the KKT
equations on them, and walks toward that solution. A multiplier that meets a bound on the way is pinned there,
exactly, and the walk bends. The dual objective never rises, so no set of free rows can come back.
"""

import numpy as np

from ..arrays import EPS, Array
from ..problem import Problem, Solution
from .kkt import KernelFactor, Solve, feature_system
from .run import Run

PRECISION = 1e-12  # of the targets' spread: residuals this close to their edges end the finish
OVERSHOOT = 1e7  # the proximal term keeps steps within this many multiplier sizes, so bends keep nine digits
PATIENCE = 4  # rounds without progress after which rounding is taken to have the last word
MAX_ROUNDS = 200
MIN_NEWCOMERS = 24  # rows that may join in one round, or as many as are already free
DUST = 1e-12  # of the multipliers' size: nearer to a bound than this is on it, and the rest is rounding


def finish(
    problem: Problem, start: Solution, precision: float = PRECISION, run: Run | None = None
) -> Solution:
    """Make a nearly optimal point exact. With ``run``, the rounds count as its iterations."""
    point = Solution(start.beta.copy(), start.theta.copy())
    systems = _Systems(problem)
    least_violation, stalled, last_rows, last_violation = np.inf, 0, np.empty(0, int), np.inf
    for _ in range(run.allowance(MAX_ROUNDS) if run else MAX_ROUNDS):
        residual, imbalance = problem.residual(point), problem.imbalance(point)
        lower, upper = problem.edges(point.beta)
        free = lower == upper
        if not free.any():
            point = with_central_intercepts(problem, point)
            residual = problem.residual(point)
        pull = residual - np.minimum(np.maximum(residual, lower), upper)
        size, scale = np.abs(pull), problem.multiplier_scale(point.beta)
        noise = max(precision * problem.spread, problem.rounding(point))
        unbalanced = np.abs(imbalance / problem.column_size).max(initial=0.0) / (
            np.abs(point.beta).sum() or scale
        )
        violation = max(size.max() / noise, unbalanced / max(precision / 100, 4 * EPS))
        if not violation > 1:
            break

        rows = _working_rows(free, size, noise, len(free) if problem.gram else 2 * len(imbalance))
        slow = len(rows) == len(last_rows) and violation > 0.1 * last_violation and (rows == last_rows).all()
        proximal = max(size.max(), noise) / (OVERSHOOT * scale)
        solve = systems.on(rows, proximal, problem.spread / scale, afresh=slow)
        before = point.beta[rows]
        floor, ceiling = _segment(problem, rows, before, pull[rows])
        after, d_theta = _walk(solve, before, floor, ceiling, pull[rows], imbalance)
        if not np.isfinite(after.sum() + d_theta.sum()):
            break
        after = np.where(after - floor <= DUST * np.minimum(scale, ceiling - floor), floor, after)
        after = np.where(ceiling - after <= DUST * np.minimum(scale, ceiling - floor), ceiling, after)
        point.beta[rows] = after
        point.theta[:] += d_theta

        gained = (
            pull[rows].dot(after - before) > 100 * noise * np.abs(after - before).sum() + noise * scale / 1e3
        )
        stalled = 0 if gained or violation < 0.5 * least_violation else stalled + 1
        least_violation, last_rows, last_violation = min(least_violation, violation), rows, violation
        if run:
            run.n_iter += 1
        if stalled >= PATIENCE:
            break
    return point


def with_central_intercepts(problem: Problem, point: Solution) -> Solution:
    """An intercept that no free multiplier fixes can lie anywhere in an interval. Take its middle, as LIBSVM does."""
    lower, upper = problem.edges(point.beta)
    if (lower == upper).any() or not problem.groups:
        return point
    residual, theta = problem.residual(point), point.theta.copy()
    for run, column in zip(problem.groups, (problem.ridge == 0).nonzero()[0], strict=True):
        ends = [(residual[run] - upper[run]).max(), (residual[run] - lower[run]).min()]
        theta[column] += np.mean([end for end in ends if np.isfinite(end)])
    return Solution(point.beta, theta)


def _working_rows(free: Array, pull: Array, noise: float, rank: int) -> Array:
    """The free rows and the worst violators, in order. Many more than the system's ``rank`` would not stay."""
    newcomers = ((pull > noise) & ~free).nonzero()[0]
    limit = max(MIN_NEWCOMERS, min(np.count_nonzero(free), rank))
    if len(newcomers) > limit:
        newcomers = newcomers[np.argpartition(pull[newcomers], -limit)[-limit:]]
    chosen = free.copy()
    chosen[newcomers] = True
    return chosen.nonzero()[0]


def _segment(problem: Problem, rows: Array, beta: Array, pull: Array) -> tuple[Array, Array]:
    """The range on which each multiplier's cost is smooth: with a tube, it may not pass through zero."""
    side = np.where(beta == 0, pull, beta) * (problem.epsilon[rows] > 0)
    return np.where(side > 0, 0.0, problem.lo[rows]), np.where(side < 0, 0.0, problem.hi[rows])


class _Systems:
    """Builds each round's KKT system, from the last Cholesky factor where that is quicker."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.factor: KernelFactor | None = None

    def on(self, rows: Array, proximal: float, stiffness: float, afresh: bool) -> Solve:
        q = self.problem.q[rows]
        diagonal = np.where(q > 0, q, proximal)
        if self.problem.gram is None:
            return feature_system(self.problem, self.problem.A[rows], diagonal, q == 0, stiffness)
        if self.factor and not afresh and (solve := self.factor.nearby_system(rows, diagonal)):
            return solve
        self.factor = None  # free the old factor's memory first
        self.factor = KernelFactor(self.problem, rows, diagonal, stiffness)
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
        reach = (bounds - beta[blocked]) / d_beta[blocked]
        first = reach.argmin()
        row, fraction = int(blocked[first]), max(reach[first], 0.0)
        if row not in columns:
            wanted = [i for i in blocked[reach.argsort()].tolist() if i not in columns][: 32 + 2 * n_pins]
            wanted = wanted if row in wanted else [row, *wanted]
            units = np.zeros((m, len(wanted)), order="F")
            units[wanted, range(len(wanted))] = 1.0
            columns.update(
                zip(wanted, np.vstack(solve(units, np.zeros((len(h), len(wanted))))).T, strict=True)
            )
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
