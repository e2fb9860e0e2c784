"""Many kernel problems that differ only in their box, handed to the solver with no Fit made of each.

A grid search and leave-one-out make hundreds of such fits. Whichever is not certified here is left to
``Refitter.fit``, which has further routes and the words for a failure.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import thresholds
from ..arrays import Array
from ..certificates.fenchel import Solution, judge_each
from ..design import KernelDesign
from ..features import Function
from ..limits import require_memory
from ..linalg.gram import StoredGram
from ..model import Model
from ..problem import Point, Problem
from ..solvers.driver import first_point, solve, starts
from ..solvers.kkt import KernelFactor
from ..solvers.polish import polish, with_central_intercepts
from ..solvers.trace import Options, Trace
from ..solvers.workspace import Workspace
from .lowering import lower

MAX_STARTS = 30  # earlier solutions that are weighed as a start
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
    """The problems of one set of rows, for models that are ``is_plain_box``."""

    def __init__(self, model: Model, design: KernelDesign, options: Options) -> None:
        self.design, self.options, self.weight = design, options, design.data.weight
        self.problem, self.layout = lower(model, design)
        if design.n_rows <= thresholds.FEW_ROWS:  # a fold's own copy is quicker than a view of the shared matrix
            self.problem = replace(self.problem, gram=StoredGram(self.design.gram.matrix()))
        self.known: deque[_Known] = deque(maxlen=MAX_STARTS)

    def function(self, fits: list[Solution]) -> Function:
        """The fitted functions, with a column for each."""
        beta = np.array([solved.point.beta for solved in fits]).T
        intercepts = np.array([solved.point.theta[0] for solved in fits]) + self.layout.offset
        return replace(self.design, compiled=False).function(beta, intercepts)

    def certified(self, problems: Sequence[Problem], points: Sequence[Point]) -> Iterator[Solution | None]:
        """The points that are exact, and otherwise the solver's answer from there, if that is certified.

        A point that comes again is held back by neither problem's bounds, so one proof serves both.
        """
        first = {id(point): (problem, point) for problem, point in zip(problems[::-1], points[::-1], strict=True)}
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            verdicts = dict(zip(first, judge_each(list(first.values()), self.options.tol, "warm"), strict=True))
        for problem, point in zip(problems, points, strict=True):
            solved = verdicts[id(point)]
            if not (solved.certificate.ok and solved.certificate.gap <= EXACT_GAP):
                with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                    solved = solve(problem, Trace(self.options), None, point)
            yield solved if solved.certificate.ok else None

    def point_for(self, model: Model) -> tuple[Problem, Point]:
        """The model's problem, and a point yet to be certified, from the best start that the earlier ones offer."""
        C, loss = model.C / model.unit, model.loss
        lo, hi = C * loss.lo, C * loss.hi
        problem = self.problem.with_box(lo * self.weight, hi * self.weight, loss.epsilon)
        for known in self.known:  # no bound held it back, and the new bounds do not either
            if known.epsilon == loss.epsilon and max(known.lo, lo) < known.least and known.most < min(known.hi, hi):
                return problem, known.point
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            point, product = first_point(problem, Trace(self.options), *self._start(problem, lo, hi, loss.epsilon))
        beta, y = point.beta, problem.y
        unit = beta / self.weight * (1 + ROUNDING)
        sums = float(beta.dot(product)), float(beta.dot(y)), float(np.abs(beta).sum())
        self.known.append(_Known(point, lo, hi, loss.epsilon, unit.min(), unit.max(), product, *sums))
        return problem, point

    def _start(self, problem: Problem, lo: float, hi: float, epsilon: float) -> tuple[Point | None, Array | None]:
        """Of the solutions as they are and stretched to the new bounds, the one of least dual objective, and its Kβ."""
        lowest, chosen, factor = 0.0, None, 0.0
        for known in self.known:
            ratio = min(lo / known.lo, hi / known.hi)
            for scale in (ratio, min(ratio, 1.0)):
                value = scale * (0.5 * scale * known.square - known.gain + epsilon * known.size)
                if value < lowest:
                    lowest, chosen, factor = value, known, scale
        if chosen is None:
            return None, None
        point = chosen.point
        beta = factor * point.beta
        if factor != 1:
            stretched = (1 + ROUNDING) * beta
            beta = np.where(stretched >= problem.hi, problem.hi, np.where(stretched <= problem.lo, problem.lo, beta))
        return Point(beta, point.theta), factor * chosen.product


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
        below, above = problem.edges(whole.beta)
        residual = problem.residual(whole)
        n_free = int(np.count_nonzero(below == above))
        few = thresholds.FEW_ROWS  # so few rows are solved most quickly
        n_near = few if n_free <= 0.6 * few else n_free + thresholds.NEAR_ROWS
        self.near = np.sort(np.minimum(residual - below, above - residual).argsort()[:n_near])
        require_memory(
            16 * len(residual) * len(self.near), "The kernel values of the support vectors", "Use fewer rows."
        )
        self.columns = problem.gram.block(np.arange(len(residual)), self.near)
        self.part = replace(problem.restricted(self.near, whole.beta), gram=StoredGram(self.columns[self.near]))
        self.part_product = self.columns[self.near] @ whole.beta[self.near]
        self.factor = None  # of the free rows: each polish then only borders it
        if len(free := (below == above)[self.near].nonzero()[0]):
            proximal_weight = problem.y_scale / problem.multiplier_scale(whole.beta)
            self.factor = KernelFactor(self.part, free, np.zeros(len(free)), proximal_weight)
            self.factor.prepare(np.arange(len(self.near)))

    def without_each(self, rows: list[int]) -> Iterator[Solution | None]:
        """The optimum without each of these rows in turn, if it is certified."""
        everything = np.arange(len(self.whole.beta))
        problems = [_closed(self.sweep.problem, everything == row) for row in rows]
        points = [self._start(row) for row in rows]
        points = [with_central_intercepts(*pair) for pair in zip(problems, points, strict=True)]  # over all rows
        return self.sweep.certified(problems, points)

    def _start(self, row: int) -> Point:
        part, beta = _closed(self.part, self.near == row), self.whole.beta.copy()
        if row not in self.near:  # it was among the held rows
            part = replace(part, y=part.y + beta[row] * self.columns[row], cost=part.cost + beta[row])
        work = Workspace(part, Trace(self.sweep.options))
        work.remember(beta[self.near], self.part_product)
        beta[row] = 0.0
        work.warm = Point(beta[self.near], self.whole.theta)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            point = polish(work, next(starts(work))[1], factor=self.factor)
        beta[self.near] = point.beta
        return Point(beta, point.theta)


def _closed(problem: Problem, rows: Array) -> Problem:
    """The problem with no room for the multipliers of the marked rows."""
    return problem.with_box(np.where(rows, 0.0, problem.lo), np.where(rows, 0.0, problem.hi), problem.epsilon[0])
