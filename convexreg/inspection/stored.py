"""Many fits of a piecewise linear loss to one stored kernel matrix, with little work outside compiled loops.

A grid search and leave-one-out need hundreds of fits that differ a little. They are made here and certified
together, and whichever does not pass is left to the general solvers. Importing this module imports Numba.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import EPS, Array, dense, typical
from ..certificate import FEASIBILITY, SAFETY
from ..design import KernelDesign
from ..features import Predictor
from ..fitting.records import Training
from ..lazy import cached_property
from ..linalg.loops import gather_block
from ..losses import Objective
from ..problem import Solution
from ..solvers.smo import solve_block
from .pivoting import DUST, JITTER, copy_triangle, factor_block, intercept_range, pivot, subtract_rows

PRECISION = 1e-12  # of the targets' spread: rows that agree on the intercept to within this end a fit
TRUSTED = 1e-9  # and a fit that rounding keeps from this is left to solvers that condition the problem
PIVOT_ROWS = 150  # up to here, pivoting alone is quicker than SMO first
HANDOVER = 5e-3  # of the targets' spread: the violation at which SMO hands over
GAIN = 0.1  # a round of SMO brings the violation down to this share
MARGIN = 0.3  # of the violation: rows further than this from moving sit out the round
MOST_ROWS = 0.7
STEPS_PER_ROW = 10  # in one round, after which the rows are chosen again
MAX_STARTS = 30  # earlier solutions that are weighed as a start


@dataclass(frozen=True)
class Box:
    """An objective in the dual's terms: the bounds on a multiplier of unit weight, and the tube."""

    lo: float
    hi: float
    epsilon: float

    @classmethod
    def of(cls, objective: Objective) -> "Box":
        """The box of an objective with one loss and an L2 penalty."""
        C, loss = objective.C / objective.unit, objective.loss
        return cls(C * loss.lo, C * loss.hi, loss.epsilon)


@dataclass
class Point:
    """Multipliers within their bounds, with y − Kβ. They are optimal once ``top`` is not above ``bottom``."""

    beta: Array
    residual: Array
    lo: Array
    hi: Array
    epsilon: float
    top: float = np.inf  # the least intercept that suits every row
    bottom: float = -np.inf  # and the greatest


@dataclass(frozen=True)
class Batch:
    """Fits with a row each. ``residual`` is y − f(x), and ``ok`` is the certificate's verdict."""

    beta: Array
    intercept: Array
    residual: Array
    ok: Array


class Stored:
    """The training rows' kernel matrix, with the targets less a typical one."""

    def __init__(self, training: Training, tol: float) -> None:
        self.design, self.weight, self.tol = training.design, training.data.weight, tol
        self.offset = float(typical(training.data.y))
        self.y = training.data.y - self.offset
        self.spread = float(np.abs(self.y).mean()) or 1.0
        if isinstance(self.design, KernelDesign):
            self.K = np.ascontiguousarray(self.design.gram.matrix())
        else:
            features = self.design.centred[0][:, :-1]
            self.K = np.ascontiguousarray(dense(features @ features.T))
        self.size = float(self.K.trace() / len(self.y)) or 1.0

    def resolves(self, objective: Objective) -> bool:
        """Whether K keeps enough digits to be tried. Explicit features, if there are any, keep more."""
        largest = objective.C / objective.unit * self.weight.max()
        return (
            isinstance(self.design, KernelDesign) or EPS * self.size * largest <= 10 * PRECISION * self.spread
        )

    def predictor(self, batch: Batch) -> Predictor:
        """The fitted functions, with a column for each."""
        if isinstance(self.design, KernelDesign):
            return replace(self.design, compiled=False).predictor(batch.beta.T, batch.intercept)
        A, centre = self.design.centred
        w = A[:, :-1].T @ batch.beta.T
        return self.design.features.predictor(w, batch.intercept - centre @ w)

    def solution(self, batch: Batch, k: int) -> Solution:
        """One fit of the batch in the general solvers' terms."""
        beta, level = batch.beta[k], batch.intercept[k] - self.offset
        w = [] if isinstance(self.design, KernelDesign) else self.design.centred[0][:, :-1].T @ beta
        return Solution(beta, np.append(w, level))

    def sweep(self, objectives: Sequence[Objective]) -> Batch:
        """Fit each objective in turn, from the best start that the earlier ones offer."""
        points: list[Point] = []
        starts, R = _Starts(self.y, self.weight), np.empty(self.K.shape)
        boxes = [Box.of(objective) for objective in objectives]
        for box in boxes:
            point = starts.answer(box)
            if point is None:
                point = starts.best(box)
                if len(self.y) > PIVOT_ROWS:
                    self._approach(point)
                self.finish(point, self.factor(point, R), R)
                starts.add(box, point)
            points.append(point)
        lo, hi, epsilon = np.array([(box.lo, box.hi, box.epsilon) for box in boxes]).T[:, :, None]
        return self.certified(points, lo * self.weight, hi * self.weight, epsilon)

    @cached_property
    def _single(self) -> Array:
        """K in float32, with entries of about 1."""
        return (self.K if self.size == 1 else self.K / self.size).astype(np.float32)

    def _approach(self, point: Point) -> None:
        """SMO on the rows that are near to moving, until it has cost about what pivoting would from here."""
        beta, residual, n, work = point.beta.copy(), point.residual.copy(), len(self.y), 0.0
        least, most, target = np.empty(n), np.empty(n), HANDOVER * self.spread
        while True:
            top, bottom = intercept_range(residual, beta, point.lo, point.hi, point.epsilon, least, most)
            violation, level = top - bottom, (top + bottom) / 2
            if not violation > target or work > _pivoting_cost(n, int(np.count_nonzero(least == most))):
                break
            rows, block = self._block(np.maximum(least - level, level - most) > -MARGIN * violation)
            after, m = beta[rows], len(rows)
            steps = solve_block(
                block, (residual[rows] - level) / violation, after, point.lo[rows], point.hi[rows],
                np.full(m, point.epsilon / violation), np.array([0, m]), violation / self.size,
                max(GAIN, 0.9 * target / violation), STEPS_PER_ROW * max(m, 100),
            )  # fmt: skip
            change = (after - beta[rows]) * (self.size / violation)
            moved, total = change.nonzero()[0], np.zeros(n, np.float32)
            subtract_rows(self._single, rows[moved], change[moved].astype(np.float32), total)
            residual += np.float64(violation) * total
            beta[rows] = after
            work += _round_cost(m, steps)
        moved = (beta != point.beta).nonzero()[0]
        subtract_rows(self.K, moved, beta[moved] - point.beta[moved], point.residual)
        point.beta = beta

    def _block(self, wanted: Array) -> tuple[Array, Array]:
        """The wanted rows and their float32 matrix, or all rows if a copy would save too little."""
        rows = wanted.nonzero()[0]
        if len(rows) > MOST_ROWS * len(wanted):
            return np.arange(len(wanted)), self._single
        block = np.empty((len(rows), len(rows)), np.float32)
        gather_block(self._single, rows, rows, block)
        return rows, block

    def factor(self, point: Point, R: Array) -> Array:
        """Factor the free rows into the corner of ``R``, and return them.

        Those nearest to a bound come last, where they are cheapest to take out again.
        """
        room = np.minimum(np.abs(point.beta), np.minimum(point.beta - point.lo, point.hi - point.beta))
        free = room.nonzero()[0]
        free = free[(-room[free]).argsort()]
        jitter = JITTER
        while not factor_block(self.K, self.size, free, jitter, R) and jitter < 1:
            jitter *= 30  # this shortens the steps, and does not move the optimum
        return free

    def finish(self, point: Point, free: Array, R: Array) -> None:
        """Make the point optimal in place, from the factor of its free rows."""
        m, rows = len(free), np.empty(len(self.y), np.int64)
        rows[:m] = free
        tolerance = PRECISION * self.spread + SAFETY * EPS * self.size * point.beta.dot(point.beta) ** 0.5
        point.top, point.bottom = pivot(
            self.K,
            self.size,
            R,
            rows,
            m,
            point.residual,
            point.beta,
            point.lo,
            point.hi,
            point.epsilon,
            tolerance,
        )

    def certified(self, points: list[Point], lo: Array, hi: Array, epsilon: Array | float) -> Batch:
        """The duality gap and feasibility of every point, from one fresh product with K.

        This is ``certify`` for a single intercept and no squares, without its allowance for rounding.
        """
        beta = np.array([point.beta for point in points])
        top, bottom = np.array([(point.top, point.bottom) for point in points]).T
        with np.errstate(invalid="ignore", over="ignore"):
            level, fitted, size = (top + bottom) / 2, beta @ self.K, np.abs(beta)
            residual = self.y - fitted - level[:, None]
            loss = np.maximum(np.maximum(hi * (residual - epsilon), lo * (residual + epsilon)), 0.0)
            imbalance = np.abs(beta.sum(axis=1))
            gap = np.abs(loss + epsilon * size - beta * residual).sum(axis=1) + imbalance * np.abs(level)
            primal = (0.5 * beta * fitted + loss).sum(axis=1)
            feasible = ((lo <= beta) & (beta <= hi)).all(axis=1) & (
                imbalance <= FEASIBILITY * size.sum(axis=1)
            )
            ok = feasible & (gap <= self.tol * primal) & (top - bottom <= TRUSTED * self.spread)
        ok &= beta.any(axis=1)  # the estimator has a warning for a constant model
        return Batch(np.where(ok[:, None], beta, 0.0), np.where(ok, level + self.offset, 0.0), residual, ok)


class LeavingOut:
    """Fits without one row each, from the optimum on all rows and the factor that goes with it."""

    def __init__(self, stored: Stored, objective: Objective, beta: Array) -> None:
        box, self.stored = Box.of(objective), stored
        residual = stored.y - stored.K @ beta
        self.whole = Point(beta, residual, box.lo * stored.weight, box.hi * stored.weight, box.epsilon)
        self.factor = np.empty(stored.K.shape)
        self.free = stored.factor(self.whole, self.factor)

    def without_each(self, rows: Array) -> Batch:
        """A row leaves by having no room: its multiplier is zero, and the others restore the balance."""
        stored, whole, R = self.stored, self.whole, np.empty(self.stored.K.shape)
        beta, lo, hi = (np.tile(values, (len(rows), 1)) for values in (whole.beta, whole.lo, whole.hi))
        for values in (beta, lo, hi):
            values[np.arange(len(rows)), rows] = 0.0
        residual = whole.residual + whole.beta[rows, None] * stored.K[rows]
        points = [Point(beta[k], residual[k], lo[k], hi[k], whole.epsilon) for k in range(len(rows))]
        for point in points:
            copy_triangle(self.factor, len(self.free), R)
            stored.finish(point, self.free, R)
        return stored.certified(points, lo, hi, whole.epsilon)


def _round_cost(n_rows: int, n_steps: int) -> float:
    """Nominal nanoseconds of a round of SMO. No clock is read, so every run takes the same decisions."""
    return 3e4 + n_steps * (40 + 0.2 * n_rows) + 0.4 * n_rows**2


def _pivoting_cost(n_rows: int, n_free: int) -> float:
    """Nominal nanoseconds of pivoting from a rough start."""
    return 2e5 + n_rows**2 / 2 + 30 * n_free**2 + n_free**3 / 50


@dataclass(frozen=True)
class _Known:
    """A solution, with the sums that give the dual objective of any multiple of it."""

    box: Box
    point: Point
    least: float  # multiplier, over its row's weight
    most: float
    square: float  # βᵀKβ
    gain: float  # yᵀβ
    size: float  # ‖β‖₁


class _Starts:
    """Earlier solutions. Any multiple of one that fits a new box is feasible there."""

    def __init__(self, y: Array, weight: Array) -> None:
        self.y, self.weight = y, weight
        self.known: deque[_Known] = deque(maxlen=MAX_STARTS)

    def add(self, box: Box, point: Point) -> None:
        beta, unit = point.beta, point.beta / self.weight
        gain, size = float(beta.dot(self.y)), float(np.abs(beta).sum())
        if abs(beta.sum()) <= DUST * size:
            square = gain - float(beta.dot(point.residual))
            self.known.append(_Known(box, point, unit.min(), unit.max(), square, gain, size))

    def answer(self, box: Box) -> Point | None:
        """A solution that no bound held back, and that the new bounds do not hold back either."""
        for known in self.known:
            lo, hi = (1 - DUST) * max(known.box.lo, box.lo), (1 - DUST) * min(known.box.hi, box.hi)
            if known.box.epsilon == box.epsilon and lo < known.least and known.most < hi:
                return known.point
        return None

    def best(self, box: Box) -> Point:
        """Of the solutions as they are and stretched to the new bounds, the one of least dual objective."""
        lo, hi = box.lo * self.weight, box.hi * self.weight
        lowest, chosen, factor = 0.0, None, 0.0
        for known in self.known:
            ratio = min(box.lo / known.box.lo, box.hi / known.box.hi)
            for scale in (ratio, min(ratio, 1.0)):
                value = scale * (0.5 * scale * known.square - known.gain + box.epsilon * known.size)
                if value < lowest:
                    lowest, chosen, factor = value, known.point, scale
        if chosen is None:
            return Point(np.zeros(len(self.y)), self.y.copy(), lo, hi, box.epsilon)
        beta = factor * chosen.beta
        beta = np.where(beta >= (1 - DUST) * hi, hi, np.where(beta <= (1 - DUST) * lo, lo, beta))
        return Point(beta, self.y - factor * (self.y - chosen.residual), lo, hi, box.epsilon)
