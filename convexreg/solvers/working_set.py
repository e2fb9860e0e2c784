"""The kernel dual by blocks: choose the worst violators, run SMO on them, and update the other residuals.

The method counts its work in nominal nanoseconds and never reads a clock, so it takes the same decisions on
every run. It hands over to the finish when one more digit would cost more than the finish does.
"""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..problem import Problem, Solution
from .finish import PRECISION
from .run import Run
from .smo import solve_block

BLOCK = 512  # rows; its float32 matrix fits a core's own cache
WHOLE = 1024  # active rows up to which the block is all of them
BLOCK_GAIN = 0.15  # a block is solved to this share of the present violation
HANDOVER = 2e-3  # of the targets' spread: from here on the finish needs only a few rounds
SINGLE_DIGITS = 1e-5  # the gain after which residuals updated in float32 are computed again
MAX_FREE = 9000  # free rows beyond which the finish's factor would take too much memory
ROUND_NS, STEP_NS, STEP_ROW_NS = 40e3, 40, 0.2  # nominal costs of a round, an SMO step, and a row within it


def finish_cost(n_free: int, n_rows: int) -> float:
    """Nominal nanoseconds of the finish."""
    return 2e5 + 100 * n_rows + 10 * n_free**2 + n_free**3 / 130


def rebalanced(problem: Problem, beta: Array) -> Array:
    """``beta`` within its box, with each group's sum put right by the rows that gain most from moving."""
    beta = np.minimum(np.maximum(beta, problem.lo), problem.hi)
    for group, total in zip(problem.groups, problem.cost, strict=True):
        part = beta[group]
        missing = total - part.sum()
        if abs(missing) > 1e-14 * np.abs(part).sum():
            side = np.sign(missing)
            room = np.minimum(side * ((problem.hi if side > 0 else problem.lo)[group] - part), abs(missing))
            order = np.argsort(side * (problem.y - problem.kernel_part(beta))[group])[::-1]
            part[order] += side * np.clip(
                abs(missing) - (np.cumsum(room[order]) - room[order]), 0, room[order]
            )
    return np.minimum(np.maximum(beta, problem.lo), problem.hi)


class _Blocks:
    """The state of the method. ``residual`` leaves out the intercepts, and covers the ``active`` rows only."""

    def __init__(self, problem: Problem, beta: Array, run: Run) -> None:
        assert problem.gram is not None
        self.problem, self.gram, self.beta, self.run = problem, problem.gram, beta, run
        self.work, self.has_q = 0.0, problem.q.any()
        self.size = problem.mean_diagonal + problem.q.max() or 1.0
        self.ends = np.array([0, *(group.stop for group in problem.groups)])
        self.refresh()

    def refresh(self) -> None:
        """Make every row active, with its residual computed in float64."""
        self.active, self.starts = np.arange(len(self.beta)), self.ends
        self.residual = self.problem.y - (self.problem.kernel_part(self.beta) if self.beta.any() else 0.0)
        self.lower, self.upper = self.problem.edges(self.beta)
        self.block, self.matrix = np.empty(0, int), None
        self.measure()

    def measure(self) -> None:
        """Find each group's intercept and the violation: how far its rows disagree on that intercept."""
        self.above, self.below = self.residual - self.upper, self.residual - self.lower
        self.levels, self.violation = np.zeros(len(self.starts) - 1), 0.0
        for g, (a, z) in enumerate(zip(self.starts[:-1], self.starts[1:], strict=True)):
            least, most = self.above[a:z].max(initial=-np.inf), self.below[a:z].min(initial=np.inf)
            ends = [end for end in (least, most) if abs(end) < np.inf] or [0.0]
            self.levels[g], self.violation = sum(ends) / len(ends), max(self.violation, least - most)

    def shrink(self) -> None:
        """Set aside the rows that are further from moving than the violation is wide."""
        level = np.repeat(self.levels, np.diff(self.starts))
        keep = np.maximum(self.above - level, level - self.below) > -self.violation
        if np.count_nonzero(keep) < 0.8 * len(keep):
            self.block = (np.cumsum(keep) - 1)[self.block[keep[self.block]]]
            self.active, self.residual = self.active[keep], self.residual[keep]
            self.lower, self.upper, self.matrix = self.lower[keep], self.upper[keep], None
            self.starts = np.searchsorted(self.active, self.ends)
            self.measure()

    def choose(self) -> Array:
        """Places among the active rows: the free ones of the last block, and the worst violators."""
        if len(self.active) <= WHOLE:
            return np.arange(len(self.active))
        chosen = np.zeros(len(self.active), bool)
        kept = self.block[self.lower[self.block] == self.upper[self.block]]
        if len(kept) > BLOCK // 2:
            kept = kept[np.argsort(self.age[kept], kind="stable")[: BLOCK // 2]]
        chosen[kept] = True
        self.above[kept], self.below[kept] = -np.inf, np.inf
        each = (BLOCK - len(kept)) // (2 * len(self.levels))
        for a, z in zip(self.starts[:-1], self.starts[1:], strict=True):
            if z - a <= each:
                chosen[a:z] = True
            else:
                chosen[a + np.argpartition(self.above[a:z], -each)[-each:]] = True
                chosen[a + np.argpartition(self.below[a:z], each)[:each]] = True
        age = np.zeros(len(self.active), np.int32)
        if len(kept):
            age[kept] = self.age[kept] + 1 if len(self.age) == len(age) else 1
        self.age = age
        return chosen.nonzero()[0]

    def improve(self, target: float) -> int:
        """Solve one block, and return the number of steps."""
        problem, whole = self.problem, len(self.active) <= WHOLE
        if len(getattr(self, "age", ())) != len(self.active):
            self.age = np.zeros(len(self.active), np.int32)
        self.block = block = self.choose()
        rows = self.active[block]
        if self.matrix is None or not whole:
            self.matrix = self.gram.block(rows, rows, rough=True)
            if self.has_q:
                self.matrix.flat[:: len(rows) + 1] += problem.q[rows]
            if self.size != 1:
                self.matrix /= self.size
            self.work += 0.4 * len(rows) ** 2
        before, starts = self.beta[rows], np.searchsorted(block, self.starts)
        after, unit = before.copy(), self.violation
        residual = (
            self.residual[block] - problem.q[rows] * before - np.repeat(self.levels, starts[1:] - starts[:-1])
        ) / unit
        goal = max(BLOCK_GAIN if not whole or len(rows) > 200 else 0.0, 0.9 * target / unit)
        wanted = (20 if whole else 4) * max(len(rows), 200)
        wanted = wanted if self.run.history is None else min(wanted, 1 + self.run.n_iter // 4)
        steps = solve_block(
            self.matrix, residual, after, problem.lo[rows], problem.hi[rows], problem.epsilon[rows] / unit,
            starts, unit / self.size, goal, self.run.allowance(wanted),
        )  # fmt: skip
        moved = (after != before).nonzero()[0]
        if len(moved):
            self.beta[rows] = after
            everything = len(self.active) == len(self.beta)
            change = after[moved] - before[moved]
            self.residual -= self.gram.product(
                rows[moved], change, None if everything else self.active, rough=True
            )
            self.lower[block], self.upper[block] = problem.edges(after, rows)
        self.work += ROUND_NS + steps * (STEP_NS + STEP_ROW_NS * len(rows))
        self.work += len(self.active) * (6 + len(moved) * self.gram.nanoseconds)
        self.run.n_iter += steps
        self.measure()
        return steps

    def n_free(self) -> int:
        return int(np.count_nonzero(self.lower == self.upper))

    def point(self) -> Solution:
        return Solution(self.beta, self.levels)


def working_set(
    problem: Problem, beta: Array, run: Run, give_up: Callable[[float], bool]
) -> tuple[Solution, bool]:
    """A point near the optimum from feasible multipliers, and whether it is near enough for the finish.

    ``give_up`` is told the work so far, and says whether another method would now be quicker.
    """
    state = _Blocks(problem, beta, run)
    final = 0.5 * PRECISION * problem.spread
    target, exact_at, rounds = HANDOVER * problem.spread, state.violation, 0
    while True:
        digit_began = state.work
        while state.violation > target:
            if run.exhausted or give_up(state.work):
                state.refresh()
                return state.point(), False
            if state.violation > 10 * target:
                digit_began = state.work
            if not state.improve(target):
                break
            rounds += 1
            if run.shrinking and len(state.active) > 200 and (rounds % 4 == 0 or len(state.active) <= WHOLE):
                state.shrink()
            if run.history is not None or run.verbose and (rounds & (rounds - 1) == 0 or rounds % 256 == 0):
                run.report(problem, state.point())

        digit_cost, n_free = state.work - digit_began, state.n_free()
        digits_left = np.log10(max(state.violation, final) / final)
        budget = finish_cost(n_free, len(beta)) if n_free <= MAX_FREE else np.inf
        worth_more = digits_left * digit_cost < budget or digit_cost < 0.15 * budget and digits_left > 7
        if worth_more and target > final and state.violation > SINGLE_DIGITS * exact_at:
            target = max(min(target, state.violation) / 10, final)
            continue
        state.refresh()
        floor = max(final, 2 * problem.rounding(state.point()))
        if state.violation > 0.5 * exact_at and rounds > 1 and state.violation > 10 * target:
            return state.point(), False  # float32 resolves no more
        exact_at = state.violation
        if state.violation <= floor or not worth_more and state.violation <= 3 * target:
            return state.point(), True
        target = max(min(target, state.violation / 10) if worth_more else target, floor)
