"""Many kernel problems that differ only in their box, handed to the solver with no estimator in between.

A grid search and leave-one-out make hundreds of such fits. Whichever is not certified here is left to the
estimator, which has further routes and the words for a failure.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..certificates.fenchel import certify_each
from ..design import KernelDesign
from ..features import Predictor
from ..fitting.lowering import assemble
from ..fitting.result import Training
from ..limits import require_memory
from ..linalg.gram import StoredGram
from ..losses import Objective
from ..problem import FEW_ROWS, Point, Problem
from ..solvers.driver import Solution, first_point, solve
from ..solvers.kkt import KernelFactor
from ..solvers.polish import polish, with_central_intercepts
from ..solvers.starts import structured_starts
from ..solvers.trace import Run

MAX_STARTS = 30  # earlier solutions that are weighed as a start
NEAR_ROWS = 220  # solved first, besides the free ones
EXACT_GAP = 2e-11  # a start this good has every row on its right side
ROUNDING = 1e-13  # relative: a stretched multiplier this near to its new bound is on it


@dataclass(frozen=True)
class _Known:
    """A solution, with its bounds for a unit weight and the sums that give the dual objective of any multiple."""

    point: Point
    lo: float
    hi: float
    epsilon: float
    least: float  # multiplier, over its row's weight
    most: float
    product: Array  # Kβ
    square: float  # βᵀKβ
    gain: float  # yᵀβ
    size: float  # ‖β‖₁


class Sweep:
    """The problems of one set of rows, for objectives that are ``refits.is_plain_box``."""

    def __init__(self, training: Training, objective: Objective, run: Run) -> None:
        assert isinstance(training.design, KernelDesign)
        self.design = training.design
        self.weight = training.data.weight
        self.run = Run("structured", run.tol, shrinking=run.shrinking)
        self.layout, self.problem = assemble(training, objective)
        if training.n_rows <= FEW_ROWS:  # a fold's own copy is quicker than a view of the shared matrix
            self.problem = replace(self.problem, gram=StoredGram(self.design.gram.matrix()))
        self.known: deque[_Known] = deque(maxlen=MAX_STARTS)

    def predictor(self, fits: list[Solution]) -> Predictor:
        """The fitted functions, with a column for each."""
        beta = np.array([solved.point.beta for solved in fits]).T
        intercepts = np.array([solved.point.theta[0] for solved in fits]) + self.layout.offset
        return replace(self.design, compiled=False).predictor(beta, intercepts)

    def certified(self, problems: Sequence[Problem], points: Sequence[Point]) -> Iterator[Solution | None]:
        """The points that are exact, and otherwise the solver's answer from there, if that is certified.

        A point that comes again is held back by neither problem's bounds, so one proof serves both.
        """
        first = {id(point): (problem, point) for problem, point in zip(problems[::-1], points[::-1], strict=True)}
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            verdicts = dict(zip(first, certify_each(list(first.values()), self.run.tol), strict=True))
        for problem, point in zip(problems, points, strict=True):
            certificate, residual = verdicts[id(point)]
            solved = Solution(point, certificate, "structured", residual)
            if not (certificate.ok and certificate.gap <= EXACT_GAP):
                problem.remember(point.beta, problem.y - point.theta[0] - residual)
                with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                    solved = solve(problem, replace(self.run), None, point)
            yield solved if solved.certificate.ok else None

    def point_for(self, objective: Objective) -> tuple[Problem, Point]:
        """The objective's problem, and a point yet to be certified, from the best start that the earlier ones offer."""
        C, loss = objective.C / objective.unit, objective.loss
        lo, hi = C * loss.lo, C * loss.hi
        problem = self.problem.with_box(lo * self.weight, hi * self.weight, loss.epsilon)
        for known in self.known:  # no bound held it back, and the new bounds do not either
            if known.epsilon == loss.epsilon and max(known.lo, lo) < known.least and known.most < min(known.hi, hi):
                return problem, known.point
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            point, product = first_point(
                problem,
                Run("structured", self.run.tol, shrinking=self.run.shrinking),
                self._start(problem, lo, hi, loss.epsilon),
            )
        beta, y = point.beta, problem.y
        unit = beta / self.weight * (1 + ROUNDING)
        sums = float(beta.dot(product)), float(beta.dot(y)), float(np.abs(beta).sum())
        self.known.append(_Known(point, lo, hi, loss.epsilon, unit.min(), unit.max(), np.asarray(product), *sums))
        return problem, point

    def _start(self, problem: Problem, lo: float, hi: float, epsilon: float) -> Point | None:
        """Of the solutions as they are and stretched to the new bounds, the one of least dual objective."""
        lowest, chosen, factor = 0.0, None, 0.0
        for known in self.known:
            ratio = min(lo / known.lo, hi / known.hi)
            for scale in (ratio, min(ratio, 1.0)):
                value = scale * (0.5 * scale * known.square - known.gain + epsilon * known.size)
                if value < lowest:
                    lowest, chosen, factor = value, known, scale
        if chosen is None:
            return None
        point = chosen.point
        beta = factor * point.beta
        if factor != 1:
            stretched = (1 + ROUNDING) * beta
            beta = np.where(stretched >= problem.hi, problem.hi, np.where(stretched <= problem.lo, problem.lo, beta))
        problem.remember(
            beta, factor * chosen.product, np.ones(len(beta), bool) if self.design.gram.on_demand else None
        )
        return Point(beta, point.theta)


class LeavingOut:
    """Fits without one row each. A row leaves by having no room for a multiplier.

    Few other rows change sides when it does. So the rows nearest to an edge are solved first, on a small stored
    matrix, with the rest held. That is nearly always the optimum already, and the whole problem then proves it.
    """

    def __init__(self, sweep: Sweep, whole: Point) -> None:
        problem = sweep.problem
        assert problem.gram is not None
        self.sweep = sweep
        self.whole = whole
        lower, upper = problem.edges(whole.beta)
        residual = problem.residual(whole)
        n_free = int(np.count_nonzero(lower == upper))
        n_near = FEW_ROWS if n_free <= 0.6 * FEW_ROWS else n_free + NEAR_ROWS  # so few rows are solved most quickly
        self.near = np.sort(np.minimum(residual - lower, upper - residual).argsort()[:n_near])
        require_memory(
            16 * len(residual) * len(self.near), "The kernel values of the support vectors", "Use fewer rows."
        )
        self.columns = problem.gram.block(np.arange(len(residual)), self.near)
        self.part = replace(problem.restricted(self.near, whole.beta), gram=StoredGram(self.columns[self.near]))
        self.part_product = self.part.kernel_part(whole.beta[self.near])
        self.factor = None  # of the free rows: each polish then only borders it
        if len(free := (lower == upper)[self.near].nonzero()[0]):
            proximal_weight = problem.y_scale / problem.multiplier_scale(whole.beta)
            self.factor = KernelFactor(self.part, free, np.zeros(len(free)), proximal_weight)
            self.factor.prepare(np.arange(len(self.near)))

    def without_each(self, rows: list[int]) -> Iterator[Solution | None]:
        """The optimum without each of these rows in turn, if it is certified."""
        everything = np.arange(len(self.whole.beta))
        problems = [_closed(self.sweep.problem, everything == row) for row in rows]
        starts = [self._start(row) for row in rows]
        starts = [with_central_intercepts(*pair) for pair in zip(problems, starts, strict=True)]  # over all rows
        return self.sweep.certified(problems, starts)

    def _start(self, row: int) -> Point:
        part, beta = _closed(self.part, self.near == row), self.whole.beta.copy()
        if row not in self.near:  # it was among the held rows
            part = replace(part, y=part.y + beta[row] * self.columns[row], cost=part.cost + beta[row])
        part.remember(beta[self.near], self.part_product)
        beta[row] = 0.0
        run = replace(self.sweep.run)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            start = next(structured_starts(part, run, Point(beta[self.near], self.whole.theta)))
            point = polish(part, start, factor=self.factor)
        beta[self.near] = point.beta
        return Point(beta, point.theta)


def _closed(problem: Problem, rows: Array) -> Problem:
    """The problem with no room for the multipliers of the marked rows."""
    return problem.with_box(np.where(rows, 0.0, problem.lo), np.where(rows, 0.0, problem.hi), problem.epsilon[0])
