"""The dual of a linear model on large sparse rows, one multiplier at a time. Importing this module imports Numba.

It is dual coordinate descent in a random order (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008). Alone that takes
thousands of sweeps to the last digits, so the sweeps are extrapolated with Nesterov's momentum, which is restarted when
it overshoots (O'Donoghue and Candès, 2015). The intercept is the multiplier of Σβ = 0 in an augmented Lagrangian.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..arrays import Array, Matrix, clamped, largest, replaced
from ..linalg.jit import compiled, helper
from ..problem import Point, Problem
from .polish import with_central_intercepts
from .trace import Trace

NAME = "coordinate descent"
SWEEPS = 3  # between extrapolations; with fewer, momentum amplifies the noise of the random order
STIFFNESS = 0.01  # of a row's squared norm: the weight of (Σβ)²/2, which shortens every step by that share
PRECISION = 1e-9  # of the targets' scale: the violation at which a point is first offered
INSIDE = 1e-12  # of that scale: free rows are aimed this far into the tube, where a huge C cannot magnify their error
SHIFT = 1e6  # times PRECISION: the most that Σβ may change a fit, if one row takes it all
NEAR = 2  # times the typical violation: a row this close to its edge takes part in the next round
LONGEST_ROUND = 50  # extrapolations between two looks at all the rows
PATIENCE = 10_000  # sweeps in which the violation must halve
ON_BOUND = 1e-7  # of the largest multiplier: if none has more room, they are all taken to be on their bounds


class Descent:
    """For a problem of one curve whose rows are X, with the penalty ½‖w‖² and at most an intercept beside it.

    With an intercept the rows are taken about their ``mean``. That changes nothing where Σβ = 0, and takes out the
    direction that they all share. The centred matrix is never formed.
    """

    def __init__(self, problem: Problem, X: Matrix, warm: Point | None, trace: Trace) -> None:
        n, intercept = X.shape[0], len(problem.unpenalised)
        epsilon = np.maximum(problem.epsilon - INSIDE * problem.y_scale, problem.epsilon / 2)
        self.problem = replace(problem, epsilon=epsilon)
        self.X, self.transposed, self.trace, self.random = X, X.T, trace, np.random.default_rng(0)
        self.mean = np.full(n, intercept / n) @ X
        self.overlap, norms = X @ self.mean, _squared_norms(X.indptr, X.data)
        curvature = np.maximum(norms - 2 * self.overlap + self.mean @ self.mean, 0.0)
        # With a tiny box Σβ is tiny too, and must still move the intercept across the targets.
        self.stiffness = intercept * (STIFFNESS * curvature.mean() + problem.y_scale / (n * problem.box_scale))
        self.curvature = np.maximum(curvature + self.stiffness, 1e-12 * (norms.mean() or 1.0))  # a row may be empty
        self.beta = self.before = np.zeros(n) if warm is None else problem.clipped(warm).beta
        self.level = warm.theta[-1] + self.overlap @ self.beta if warm and intercept else 0.0  # the fit at the mean
        self.age, self.shortest, self.work, self.longest = 0, np.inf, 0, norms.max() or 1.0

    def points(self, budget: float) -> Iterator[Point]:
        """Ever more exact points, until rounding or a stall ends them, or the sweeps have met ``budget`` entries.

        No rough point is offered, since the certificate would try to mend it with a dense factor.
        """
        problem, wanted, milestone, since, count = self.problem, PRECISION, np.inf, 0, 0
        while since < (PATIENCE if wanted == PRECISION else PATIENCE / 10) and self.work < budget:
            w, total = self.transposed @ self.beta, self.beta.sum()
            intercept = self.level - self.mean @ w
            residual, (lower, upper) = problem.y - intercept - self.X @ w, problem.edges(self.beta)
            violation = residual - clamped(residual, lower, upper)
            # The certificate gives Σβ to one row, which must move the fit little even where β is huge.
            size = min(np.abs(self.beta).sum() or 1.0, SHIFT * problem.y_scale / self.longest)
            unbalanced = abs(total) / size * bool(self.stiffness)
            error = max(largest(violation) / problem.y_scale, unbalanced)
            if problem.gram is not None:  # or else a rough point's certificate needs that factor
                self.trace.report(NAME, problem, Point(self.beta, np.full(len(problem.ridge), intercept)))
            if error <= wanted:
                yield self._point(w, intercept)
                wanted = error / 10
            if not 0 < error < np.inf:
                return
            if error < milestone / 2:
                milestone, since = error, 0
            reach = NEAR * np.sqrt(violation @ violation / max(np.count_nonzero(violation), 1))
            near = np.minimum(residual - lower, upper - residual) <= reach + abs(self.stiffness * total)
            rows = (near | (self.beta != self.before) | (not near.any())).nonzero()[0]
            count = min(count + 1 + count // 2, LONGEST_ROUND)
            done = SWEEPS * self._round(rows, w, count, wanted / error / 3)
            since, self.trace.n_iter = since + done, self.trace.n_iter + done
            self.work += done * (self.X.nnz * len(rows) // len(near) + 10 * len(rows) + len(w) // SWEEPS + 5000)

    def _round(self, rows: Array, w: Array, count: int, share: float) -> int:
        """Extrapolate and sweep on these rows, ``count`` times or until the steps are this ``share`` of the first.

        Returns how often. The rows are copied, so that they stay in the cache.
        """
        problem, X, m = self.problem, self.X if len(rows) == len(self.beta) else self.X[rows], len(rows)
        numbers = problem.y, problem.lo, problem.hi, problem.epsilon, problem.q, self.curvature, self.overlap
        table, order = np.column_stack([values[rows] for values in numbers]), np.arange(m, dtype=np.uint32)
        matrix = X.indptr.astype(np.uint64), X.indices.astype(np.uint32), X.data  # unsigned, so Numba checks no sign
        back = (self.before - self.beta)[rows]
        now = np.concatenate([self.beta[rows], w, [self.beta.sum(), self.mean @ w]])
        last = now + np.concatenate([back, back @ X, [back.sum(), back @ self.overlap[rows]]])
        lengths: list[float] = []
        for seed in self.random.integers(2**63, size=count, dtype=np.uint64):
            last = now + self.age / (self.age + 3) * (now - last)
            start, now, last = last[:m].copy(), last, now
            self.level = _sweeps(*matrix, table, order, now, self.level, self.mean @ self.mean, self.stiffness, seed)
            step = now[:m] - start
            lengths.append(length := step @ step)
            steady = step @ (now[:m] - last[:m]) > 0 and length < 10 * self.shortest
            self.age, self.shortest = (self.age + 1, min(length, self.shortest)) if steady else (0, np.inf)
            if length < share**2 * lengths[0]:
                break
        self.beta, self.before = replaced(self.beta, rows, now[:m]), replaced(self.beta, rows, last[:m])
        return len(lengths)

    def _point(self, w: Array, intercept: float) -> Point:
        problem, beta = self.problem, self.beta
        ends = np.where(beta > problem.hi / 2, problem.hi, np.where(beta < problem.lo / 2, problem.lo, 0.0))
        if largest(beta - ends) <= ON_BOUND * largest(beta):
            beta, w = ends, ends @ self.X
        theta = np.append(w if problem.gram is None else [], [intercept] * len(problem.unpenalised))
        return with_central_intercepts(problem, Point(beta, theta))


@compiled
def _squared_norms(starts: Array, values: Array) -> Array:
    norms = np.zeros(len(starts) - 1)
    for i in range(len(norms)):
        for value in values[starts[i] : starts[i + 1]]:
            norms[i] += value * value
    return norms


@helper
def _shuffle(order: Array, seed: np.uint64) -> np.uint64:
    """Fisher and Yates's shuffle, with Knuth's linear congruential generator. Returns its next state."""
    for j in range(len(order) - 1, 0, -1):
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        k = ((seed >> np.uint64(32)) * np.uint64(j + 1)) >> np.uint64(32)
        order[j], order[k] = order[k], order[j]
    return seed


@compiled
def _sweeps(
    starts: Array, columns: Array, values: Array, table: Array, order: Array, state: Array, level: float,
    mean_square: float, stiffness: float, seed: np.uint64,
) -> float:  # fmt: skip
    """Minimise over each multiplier in turn, in place, and return the new fit at the mean row.

    Invariant: ``state`` is these rows' β, then w = Xᵀβ, Σβ and mean·w, each summed over all the problem's rows.
    """
    beta, w, total, at_mean = state[: len(order)], state[len(order) : -2], state[-2], state[-1]
    for _ in range(SWEEPS):
        seed = _shuffle(order, seed)
        for i in order:
            y, lo, hi, epsilon, q = table[i, 0], table[i, 1], table[i, 2], table[i, 3], table[i, 4]
            curvature, overlap = table[i, 5], table[i, 6]  # unpacking table[i] makes the sweep slower
            fitted, first, end = 0.0, starts[i], starts[np.uint64(i + 1)]
            for k in range(first, end):
                fitted += values[k] * w[columns[k]]
            pull = y - level - fitted + at_mean - total * (stiffness + mean_square - overlap) + curvature * beta[i]
            new = min(max(np.copysign(max(abs(pull) - epsilon, 0.0), pull) / (curvature + q), lo), hi)
            change = new - beta[i]
            if change != 0:
                for k in range(first, end):
                    w[columns[k]] += change * values[k]
                beta[i], total, at_mean = new, total + change, at_mean + change * overlap
        level += stiffness * total
    state[-2], state[-1] = total, at_mean
    return level
