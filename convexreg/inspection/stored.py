"""Many fits of a piecewise linear loss to one stored kernel matrix, with next to no work outside compiled loops.

A grid search and leave-one-out need hundreds of fits that differ a little. They are made here and certified
together, and whichever does not pass is left to the general solvers. Importing this module imports Numba.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import EPS, Array, dense, typical
from ..certificate import FEASIBILITY, SAFETY
from ..design import KernelDesign
from ..features import Predictor
from ..fitting.records import Training
from ..linalg.loops import gather_block
from ..losses import Objective
from ..solvers.smo import solve_block
from .pivoting import DUST, JITTER, intercept_range, pivot, subtract_rows

PRECISION = 1e-12  # of the targets' spread: rows that agree on the intercept to within this end a fit
TRUSTED = 1e-9  # and a fit that rounding keeps from this is left to solvers that condition the problem
PIVOT_ROWS = 150  # up to here, pivoting alone is quicker than SMO first
HANDOVER = 5e-3  # of the targets' spread: the violation at which SMO hands over
GAIN = 0.1  # a round of SMO brings the violation down to this share
MARGIN = 0.3  # of the violation: rows further than this from moving sit out the round
STEPS_PER_ROW = 10
MAX_STARTS = 30  # earlier solutions that are weighed as a start


@dataclass(frozen=True)
class Box:
    """An objective in the dual's terms: the bounds on the multiplier of a row of unit weight, and the tube."""

    lo: float
    hi: float
    epsilon: float

    @classmethod
    def of(cls, objective: Objective) -> "Box":
        """The box of an objective with one loss and an L2 penalty."""
        C, loss = objective.C / objective.unit, objective.loss
        return cls(C * loss.lo, C * loss.hi, loss.epsilon)


@dataclass(frozen=True)
class Point:
    """Multipliers with y − Kβ, and the range of intercepts that they leave, which is empty if not optimal."""

    box: Box
    beta: Array
    residual: Array
    top: float
    bottom: float


@dataclass(frozen=True)
class Batch:
    """Fits with a row each. ``residual`` is y − f(x), computed afresh, and ``ok`` is the certificate's verdict."""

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

    def predictor(self, batch: Batch) -> Predictor:
        """The fitted functions, with a column for each."""
        if isinstance(self.design, KernelDesign):
            return self.design.predictor(batch.beta.T, batch.intercept)
        A, centre = self.design.centred
        w = A[:, :-1].T @ batch.beta.T
        return self.design.features.predictor(w, batch.intercept - centre @ w)

    def sweep(self, objectives: Sequence[Objective]) -> Batch:
        """Fit each objective in turn, from the best start that the earlier ones offer."""
        points: list[Point] = []
        starts = _Starts(self.y, self.weight)
        R = np.empty(self.K.shape)
        boxes = [Box.of(objective) for objective in objectives]
        for box in boxes:
            point = starts.answer(box)
            if point is None:
                point = self._solve(box, *starts.best(box), R)
                starts.add(point)
            points.append(point)
        lo, hi, epsilon = np.array([(box.lo, box.hi, box.epsilon) for box in boxes]).T[:, :, None]
        return self._certified(points, lo * self.weight, hi * self.weight, epsilon)

    def _solve(self, box: Box, beta: Array, residual: Array, R: Array) -> Point:
        lo, hi = box.lo * self.weight, box.hi * self.weight
        if len(beta) > PIVOT_ROWS:
            before = beta.copy()
            self._approach(beta, residual.copy(), lo, hi, box.epsilon)
            moved = (beta != before).nonzero()[0]
            subtract_rows(self.K, moved, beta[moved] - before[moved], residual)
        free = self._free_rows(beta, lo, hi)
        return self._pivot(box, beta, residual, lo, hi, free, self._factor(free), R)

    def without_each(self, rows: Array, objective: Objective, beta: Array) -> Batch:
        """The fit without each of ``rows``, from the optimal ``beta`` on all rows and the factor that goes with it."""
        box, n = Box.of(objective), len(beta)
        lo, hi = np.tile(box.lo * self.weight, (len(rows), 1)), np.tile(box.hi * self.weight, (len(rows), 1))
        free = self._free_rows(beta, lo[0], hi[0])
        factor, residual, R = self._factor(free), self.y - self.K @ beta, np.empty((n, n))
        points = []
        for k, row in enumerate(rows):
            lo[k, row] = hi[k, row] = 0.0  # a working row with no room leaves at the first step
            start = beta.copy()
            start[row] = 0.0
            shifted = residual + beta[row] * self.K[row]
            points.append(self._pivot(box, start, shifted, lo[k], hi[k], free, factor, R))
        return self._certified(points, lo, hi, np.array(box.epsilon))

    @cached_property
    def _single(self) -> Array:
        """K in float32, with entries of about 1."""
        return np.multiply(self.K, 1 / self.size, out=np.empty(self.K.shape, np.float32), casting="same_kind")

    def _approach(self, beta: Array, residual: Array, lo: Array, hi: Array, epsilon: float) -> None:
        """SMO on the rows that are near to moving, until it has cost about what pivoting would from here."""
        n, work = len(beta), 0.0
        least, most = np.empty(n), np.empty(n)
        while True:
            top, bottom = intercept_range(residual, beta, lo, hi, epsilon, least, most)
            violation, level, n_free = top - bottom, (top + bottom) / 2, np.count_nonzero(least == most)
            if not violation > HANDOVER * self.spread or work > _pivoting_cost(n, n_free):
                return
            rows = (np.maximum(least - level, level - most) > -MARGIN * violation).nonzero()[0]
            if len(rows) > 0.7 * n:
                rows, block = np.arange(n), self._single
            else:
                block = np.empty((len(rows), len(rows)), np.float32)
                gather_block(self._single, rows, rows, block)
            after, m = beta[rows], len(rows)
            steps = solve_block(
                block, (residual[rows] - level) / violation, after, lo[rows], hi[rows],
                np.full(m, epsilon / violation), np.array([0, m]), violation / self.size,
                max(GAIN, 0.9 * HANDOVER * self.spread / violation), STEPS_PER_ROW * max(m, 100),
            )  # fmt: skip
            change = (after - beta[rows]) * (self.size / violation)
            moved, total = change.nonzero()[0], np.zeros(n, np.float32)
            subtract_rows(self._single, rows[moved], change[moved].astype(np.float32), total)
            residual += np.float64(violation) * total
            beta[rows] = after
            work += 3e4 + steps * (40 + 0.2 * m) + 0.4 * m * m

    @staticmethod
    def _free_rows(beta: Array, lo: Array, hi: Array) -> Array:
        """Those nearest to a bound come last, where they are cheapest to take out of the factor."""
        room = np.minimum(np.abs(beta), np.minimum(beta - lo, hi - beta))
        free = room.nonzero()[0]
        return free[np.argsort(-room[free])]

    def _factor(self, rows: Array) -> Array:
        """The factor that ``pivot`` starts from. A coarser jitter only slows the steps that it resolves."""
        block = np.empty((len(rows), len(rows)))
        gather_block(self.K, rows, rows, block)
        block += self.size
        jitter = JITTER
        while True:
            block.flat[:: len(rows) + 1] *= 1 + jitter
            try:
                return np.linalg.cholesky(block.T, upper=True)
            except np.linalg.LinAlgError:
                jitter *= 30

    def _pivot(
        self,
        box: Box,
        beta: Array,
        residual: Array,
        lo: Array,
        hi: Array,
        free: Array,
        factor: Array,
        R: Array,
    ) -> Point:
        m, rows = len(free), np.empty(len(beta), np.int64)
        rows[:m], R[:m, :m] = free, factor
        tolerance = PRECISION * self.spread + SAFETY * EPS * self.size * beta.dot(beta) ** 0.5
        top, bottom = pivot(self.K, self.size, R, rows, m, residual, beta, lo, hi, box.epsilon, tolerance)
        return Point(box, beta, residual, top, bottom)

    def _certified(self, points: list[Point], lo: Array, hi: Array, epsilon: Array) -> Batch:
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
        if not isinstance(self.design, KernelDesign):  # which chooses its own intercept from a range
            ok &= bottom - top <= TRUSTED * self.spread
        return Batch(np.where(ok[:, None], beta, 0.0), np.where(ok, level + self.offset, 0.0), residual, ok)


def _pivoting_cost(n_rows: int, n_free: int) -> float:
    """Nominal nanoseconds."""
    return 2e5 + n_rows**2 / 2 + 30 * n_free**2 + n_free**3 / 50


class _Starts:
    """Earlier solutions. Any multiple of one that fits the new box is feasible, and its dual value is at hand."""

    def __init__(self, y: Array, weight: Array) -> None:
        self.y, self.weight = y, weight
        self.known: list[tuple[Point, float, float, float, float, float]] = []

    def add(self, point: Point) -> None:
        beta, unit = point.beta, point.beta / self.weight
        if np.isfinite(point.top + point.bottom) and abs(beta.sum()) <= DUST * (size := np.abs(beta).sum()):
            gain = beta.dot(self.y)
            entry = point, unit.min(), unit.max(), gain - beta.dot(point.residual), gain, size
            self.known = [*self.known[-MAX_STARTS:], entry]

    def answer(self, box: Box) -> Point | None:
        """A solution that no bound held back, and that the new bounds do not hold back either."""
        for point, least, most, *_ in reversed(self.known):
            lo, hi = max(point.box.lo, box.lo), min(point.box.hi, box.hi)
            if point.box.epsilon == box.epsilon and (1 - DUST) * lo < least and most < (1 - DUST) * hi:
                return point
        return None

    def best(self, box: Box) -> tuple[Array, Array]:
        """The multipliers of least dual objective, and their y − Kβ."""
        lowest, chosen, factor = 0.0, None, 0.0
        for point, _, _, square, gain, size in self.known:
            ratio = min(box.lo / point.box.lo, box.hi / point.box.hi)
            for scale in (ratio, min(ratio, 1.0)):
                if (value := scale * (0.5 * scale * square - gain + box.epsilon * size)) < lowest:
                    lowest, chosen, factor = value, point, scale
        if chosen is None:
            return np.zeros(len(self.y)), self.y.copy()
        beta, lo, hi = factor * chosen.beta, box.lo * self.weight, box.hi * self.weight
        beta = np.where(beta >= (1 - DUST) * hi, hi, np.where(beta <= (1 - DUST) * lo, lo, beta))
        return beta, self.y - factor * (self.y - chosen.residual)
