"""The kernel dual by blocks: choose the worst violators, run SMO on them, and update the other residuals.

The method counts its work in nominal nanoseconds and never reads a clock, so it takes the same decisions on
every run. It hands over to the polish when going on would cost more than the polish does.

Blocks and shrinking follow Joachims (1999).
"""

from collections.abc import Callable
from itertools import pairwise
from math import inf, log10

import numpy as np

from .. import thresholds
from ..arrays import Array
from ..linalg.gram import sum_rows
from ..linalg.jit import compiled
from ..problem import Point, edges
from .polish import PRECISION
from .smo import solve_block
from .workspace import Workspace

BLOCK_GAIN = 0.15  # a block is solved to this share of the present violation
EARLY, USUAL = 3e-2, 2e-3  # violations, of the targets' scale, from which the polish takes a few rounds
FOR_COMPILED = 5e-2  # the same for the compiled polish, whose rounds cost little
SINGLE_DIGITS = 1e-5  # the gain after which residuals updated in float32 are computed again
MAX_FREE = 9000  # free rows beyond which the polish's factor would take too much memory
MAX_SETBACKS = 5  # times that the violation on all rows may fail to halve
STALLED_NS = 2e10  # work without a further digit, beyond twenty times all the work before
ROUND_NS, STEP_NS, STEP_ROW_NS, ACTIVE_ROW_NS = 40e3, 40, 0.2, 8


def polish_cost(n_free: int, n_rows: int) -> float:
    """Nominal nanoseconds of the polish."""
    return 1.5e5 + 100 * n_rows + 12 * n_free**2 + n_free**3 / 250 if n_free <= MAX_FREE else inf


def _rebalanced(work: Workspace) -> Array:
    """The warm β within its box, with each group's sum put right by the rows that gain most from moving."""
    problem = work.problem
    beta = np.minimum(np.maximum((work.warm or problem.zero()).beta, problem.lo), problem.hi)
    for group, total in zip(problem.groups, problem.cost, strict=True):
        part = beta[group]
        missing = total - part.sum()
        if missing and abs(missing) > 1e-14 * np.abs(part).sum():
            side, bound = (1, problem.hi[group]) if missing > 0 else (-1, problem.lo[group])
            order = np.argsort(-side * (problem.y - work.product(beta))[group])
            room = np.abs(bound - part)[order]
            left = abs(missing) - (np.cumsum(room) - room)
            part[order] = np.where(left >= room, bound[order], part[order] + side * np.maximum(left, 0))
    return beta


@compiled
def _disagreement(above: Array, below: Array, starts: Array, levels: Array) -> float:
    """Put each group's level midway between what its rows ask for, and return the widest such spread."""
    violation = 0.0
    for g in range(len(levels)):
        least, most = -inf, inf
        for i in range(starts[g], starts[g + 1]):
            least, most = max(least, above[i]), min(most, below[i])
        violation = max(violation, least - most)
        if least > -inf or most < inf:
            levels[g] = most if least == -inf else least if most == inf else (least + most) / 2
    return violation


class _Blocks:
    """The state of the method. ``residual`` leaves out the intercepts, and covers the ``active`` rows only.

    ``age`` is for how many rounds an active row has been in the block, and zero if it is not in it.
    """

    def __init__(self, work: Workspace, beta: Array) -> None:
        problem = work.problem
        assert problem.gram is not None
        self.problem = problem
        self.gram = problem.gram
        self.beta = beta
        self.work, self.trace = work, work.trace
        self.spent = 0.0
        self.rounds = 0
        self.size = problem.mean_diagonal + (problem.q.max() if self.problem.has_squares else 0.0) or 1.0
        self.ends = problem.ends
        self.active, self.residual = np.empty(0, int), np.empty(0)
        self.refresh(sharply=False)

    def refresh(self, sharply: bool = True) -> None:
        """Make every row active, with its residual computed again: if ``sharply``, in float64 near the edges."""
        problem = self.problem
        if len(self.beta) > thresholds.FEW_ROWS:
            self.work.estimate(self.beta, self.active, problem.y[self.active] - self.residual)
        if len(self.active) < len(self.beta):
            self.active = np.arange(len(self.beta))
            self.age = np.zeros(len(self.beta), np.int32)
            self.starts = self.ends
            self.whole_matrix: Array | None = None
        self.residual = problem.y - self.work.product(self.beta)
        self.lower, self.upper = problem.edges(self.beta)
        self._measure()
        if (
            sharply
            and len(self.beta) > thresholds.FEW_ROWS
            and self.work.sharpen(Point(self.beta, self.levels), self._room)
        ):
            self.residual = problem.y - self.work.product(self.beta)
            self._measure()

    def _room(self) -> Array:
        """How far each active row is from wanting to move."""
        level = self._levels_by_row(self.starts)
        return np.minimum(level - self.above, self.below - level)

    def _measure(self) -> None:
        """Find each group's intercept, and the violation: how far a group's rows disagree on it."""
        self.above = self.residual - self.upper
        self.below = self.residual - self.lower
        self.levels = np.zeros(len(self.starts) - 1)
        self.violation = _disagreement(self.above, self.below, self.starts, self.levels)

    def _levels_by_row(self, starts: Array) -> Array:
        return self.levels if len(self.levels) == 1 else np.repeat(self.levels, np.diff(starts))

    def _shrink(self) -> None:
        """Set aside the rows that are further from moving than the violation is wide."""
        keep = (self._room() < self.violation).nonzero()[0]
        if len(keep) < (0.8 if self.whole_matrix is None else 0.5) * len(self.active):
            self.active, self.residual, self.age = self.active[keep], self.residual[keep], self.age[keep]
            self.lower, self.upper = self.lower[keep], self.upper[keep]
            self.starts = np.searchsorted(self.active, self.ends)
            self.whole_matrix = None
            self._measure()

    def _choose(self) -> Array:
        """Places among the active rows: the youngest free rows of the last block, and the worst violators."""
        last = (self.age > 0).nonzero()[0]
        kept = last[self.lower[last] == self.upper[last]]
        if len(kept) > thresholds.BLOCK // 2:
            kept = kept[self.age[kept].argsort(kind="stable")[: thresholds.BLOCK // 2]]
        age = np.zeros_like(self.age)
        self.above[kept], self.below[kept] = -inf, inf
        each = max(1, (thresholds.BLOCK - len(kept)) // (2 * len(self.levels)))
        for a, z in pairwise(self.starts.tolist()):
            age[a + _largest(self.above[a:z], each)] = 1
            age[a + _largest(-self.below[a:z], each)] = 1
        age[kept] = self.age[kept] + 1
        self.age = age
        return (age > 0).nonzero()[0]

    def _matrix(self, rows: Array) -> Array:
        matrix = self.gram.block(rows, rows, float32=True)
        if self.problem.has_squares:
            matrix.flat[:: len(rows) + 1] += self.problem.q[rows]
        if self.size != 1:
            matrix /= self.size
        self.spent += 1.5 * self.gram.nanoseconds * len(rows) ** 2
        return matrix

    def improve(self, target: float) -> bool:
        """Solve one block, and say whether anything moved."""
        problem, n_active = self.problem, len(self.active)
        goal = 0.9 * target / self.violation
        if n_active <= (thresholds.WHOLE_STORED if self.gram.stored else thresholds.WHOLE_COMPUTED):
            if self.whole_matrix is None:
                self.whole_matrix = self._matrix(self.active)
            block: Array | slice = slice(None)
            rows, starts, matrix = self.active, self.starts, self.whole_matrix
            max_steps = max(4000, min(20 * n_active, 20_000))
        else:
            block = self._choose()
            rows, starts = self.active[block], np.searchsorted(block, self.starts)
            matrix, max_steps = self._matrix(rows), 4 * thresholds.BLOCK
        if n_active > thresholds.FEW_ROWS:
            goal = max(goal, BLOCK_GAIN if matrix is not self.whole_matrix else BLOCK_GAIN / 2)
        elif self.rounds < 3:  # steps cost less than a round does, so take all that float32 can use
            goal, max_steps = max(SINGLE_DIGITS / 15, 0.9 * PRECISION * problem.y_scale / self.violation), 2000

        part = block if n_active == len(self.beta) else rows  # a slice, where it can be, spares the copies
        before, unit = self.beta[part].copy(), self.violation
        after = before.copy()
        residual = self.residual[block] - self._levels_by_row(starts)
        if self.problem.has_squares:
            residual -= problem.q[rows] * before
        box = problem.lo[part], problem.hi[part], problem.epsilon[part] / unit
        allowed = self.trace.allowance(max_steps)
        steps = solve_block(matrix, residual / unit, after, *box, starts, unit / self.size, goal, allowed)
        count = 1 + self.trace.n_iter // 4
        while self.trace.history is not None and count < steps:  # the same steps again, stopped early
            beta, early = self.beta.copy(), before.copy()
            solve_block(matrix, residual / unit, early, *box, starts, unit / self.size, goal, count)
            beta[part] = early
            self.trace.report("smo", problem, Point(beta, self.levels), count)
            count += 1 + (self.trace.n_iter + count) // 4

        self.trace.n_iter += steps
        self.rounds += 1
        self.spent += ROUND_NS + steps * (STEP_NS + STEP_ROW_NS * len(rows))
        if n_active == len(self.beta) <= thresholds.FEW_ROWS:
            self.beta = after
            self.refresh()
            return steps > 0
        moved = (after != before).nonzero()[0]
        if len(moved):
            self.beta[rows] = after
            change = (after - before)[moved]
            if matrix is self.whole_matrix and not problem.has_squares:  # it holds the kernel values already
                self.residual -= self.size * sum_rows(matrix, moved, change)
            else:
                on = None if n_active == len(self.beta) else self.active
                self.residual -= self.gram.product(rows[moved], change, on, float32=True)
            lower, upper = edges(after, problem.lo[rows], problem.hi[rows], problem.epsilon[rows])
            slope = problem.q[rows] * after if problem.has_squares else 0.0
            self.lower[block], self.upper[block] = lower + slope, upper + slope
        self.spent += n_active * (ACTIVE_ROW_NS + len(moved) * self.gram.nanoseconds)
        self._measure()
        if (
            self.trace.options.shrinking
            and n_active > thresholds.FEW_ROWS
            and (self.rounds % 4 == 0 or matrix is self.whole_matrix)
        ):
            self._shrink()
        return len(moved) > 0

    def report(self) -> None:
        """A report costs a pass over the kernel, so a progress bar gets them ever more rarely."""
        if self.trace.history is not None or self.trace.options.verbose and self.rounds.bit_count() <= 2:
            self.trace.report("smo", self.problem, self.point())

    def point(self) -> Point:
        return Point(self.beta.copy(), self.levels)


def _largest(values: Array, count: int) -> Array:
    """The places of about ``count`` of the largest values. A sample sets the bar, which most then miss."""
    if len(values) <= count:
        return np.arange(len(values))
    if len(values) > 16 * count:
        sample = values[::8]
        rank = len(sample) - count // 4 - 4
        places = (values > np.partition(sample, rank)[rank]).nonzero()[0]
        if len(places) >= count:
            return places[values[places].argpartition(-count)[-count:]]
    return values.argpartition(-count)[-count:]


def working_set(work: Workspace, give_up: Callable[[float], bool]) -> tuple[Point, bool]:
    """A point near the optimum, and whether it is near enough for the polish.

    ``give_up`` is told the work so far, and says whether another method would now be quicker.
    """
    problem, trace, beta = work.problem, work.trace, _rebalanced(work)
    state, y_scale = _Blocks(work, beta), problem.y_scale
    final = 0.95 * PRECISION * y_scale
    target = (FOR_COMPILED if work.stored else EARLY if len(beta) > 1000 else USUAL) * y_scale
    exact_at, last_digit, setbacks = state.violation, 0.0, 0
    while True:
        began_at, began = max(state.violation, target), state.spent
        while state.violation > target:
            if trace.exhausted or give_up(state.spent) or state.spent > 20 * last_digit + STALLED_NS:
                state.refresh()
                return state.point(), False
            if state.violation > 10 * target and state.violation <= began_at:
                began_at, began, last_digit = state.violation, state.spent, state.spent
            if not state.improve(target):
                break
            state.report()

        if work.stored or state.violation <= final and len(beta) <= thresholds.FEW_ROWS:
            return state.point(), True
        digit_cost = (state.spent - began) / max(log10(began_at / max(state.violation, final)), 0.3)
        n_free = int(np.count_nonzero(state.lower == state.upper))
        next_target = _next_target(state.violation, digit_cost, polish_cost(n_free, len(beta)), y_scale, final)
        if next_target and final < target and state.violation > SINGLE_DIGITS * exact_at:
            target = min(next_target, target / 2)
            continue
        if len(beta) > thresholds.FEW_ROWS:  # a small problem is refreshed after every round
            state.refresh()
        floor = max(final, 2 * problem.rounding(state.point())) if state.violation < 1e-9 * y_scale else final
        if state.violation <= floor or not next_target and state.violation <= 3 * target:
            return state.point(), True
        if state.violation > 0.5 * exact_at and state.spent > began and state.rounds > 50:
            setbacks += 1  # far from the optimum, rows that were set aside have come back
            if state.violation <= USUAL * y_scale or setbacks > MAX_SETBACKS:  # near it, float32 resolves no more
                return state.point(), state.violation <= EARLY * y_scale
        exact_at = state.violation
        target = max(min(next_target, state.violation / 10) if next_target else target, floor)


def _next_target(violation: float, digit_cost: float, polishing: float, y_scale: float, final: float) -> float:
    """The violation to aim at next, or zero to hand over. The earlier that is, the more the polish costs."""
    if violation <= final:
        return final
    if log10(violation / final) * digit_cost < polishing and violation <= USUAL * y_scale:
        return max(violation / (10 if polishing > 1e6 else 1000), final)
    if violation > USUAL * y_scale:
        return max(violation / 4, 0.99 * USUAL * y_scale) if digit_cost < 1.5 * polishing + 2e7 else 0.0
    return violation / 10 if digit_cost < 0.2 * polishing and violation > 1e-5 * y_scale else 0.0
