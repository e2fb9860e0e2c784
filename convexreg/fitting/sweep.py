"""Many kernel problems that differ only in their box, handed to the solver with no Fit made of each.

A grid search and leave-one-out make hundreds of such fits. Whichever is not certified here is left to
``Refitter.fit``, which has further routes and the words for a failure.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .. import thresholds
from ..arrays import Array
from ..certificates.fenchel import Solution, judge_each
from ..design import KernelDesign
from ..features import Function
from ..limits import require_memory
from ..linalg.gram import Gram, IndexedGram, StoredGram
from ..model import Model
from ..problem import Point, Problem
from ..solvers.driver import first_point, solve
from ..solvers.polish import polish, with_central_intercepts
from ..solvers.trace import Options, Trace
from ..solvers.workspace import Workspace
from .lowering import lower

if TYPE_CHECKING:
    from ..solvers.stored import StoredWorkspace

MAX_STARTS = 30  # earlier solutions that are weighed as a start
EXACT_GAP = 2e-11  # a start this good has every row on its right side
BESIDE = 1e-9  # of the targets' scale: a shift of the intercept that the polish sees, and no other row does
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
    """The problems of one set of rows, for models that are ``is_plain_box`` and have one ``shift``."""

    def __init__(self, model: Model, design: KernelDesign, options: Options) -> None:
        self.design, self.options, self.weight = design, options, design.data.weight
        self.problem, self.layout = lower(model, design)
        self.stored = None
        few, room = design.n_rows <= thresholds.FEW_ROWS, 12 * design.n_rows**2 <= 1e6 * options.cache_size
        if few or room and design.n_rows <= thresholds.STORED_ROWS and not _mostly_repeats(design.gram):
            self.problem = replace(self.problem, gram=StoredGram(design.gram.matrix()))
            self.stored = None if few else _compiled(self.problem)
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
        problem = self.problem.with_box(lo * self.weight, hi * self.weight, np.full(len(self.weight), loss.epsilon))
        for known in self.known:  # no bound held it back, and the new bounds do not either
            if known.epsilon == loss.epsilon and max(known.lo, lo) < known.least and known.most < min(known.hi, hi):
                return problem, known.point
        work = Workspace(problem, Trace(self.options))
        work.stored = self.stored
        self._warm_up(work, lo, hi, loss.epsilon)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            point, product = first_point(work)
        beta, y = point.beta, problem.y
        unit = beta / self.weight * (1 + ROUNDING)
        sums = float(beta.dot(product)), float(beta.dot(y)), float(np.abs(beta).sum())
        self.known.append(_Known(point, lo, hi, loss.epsilon, unit.min(), unit.max(), product, *sums))
        return problem, point

    def _warm_up(self, work: Workspace, lo: float, hi: float, epsilon: float) -> None:
        """Start from a solution as it is, or stretched to the new bounds: the one of least dual objective."""
        lowest, chosen, factor = 0.0, None, 0.0
        for known in self.known:
            ratio = min(lo / known.lo, hi / known.hi)
            for scale in (ratio, min(ratio, 1.0)):
                value = scale * (0.5 * scale * known.square - known.gain + epsilon * known.size)
                if value < lowest:
                    lowest, chosen, factor = value, known, scale
        if chosen is None:
            return
        point, problem = chosen.point, work.problem
        beta = factor * point.beta
        if factor != 1:
            stretched = (1 + ROUNDING) * beta
            beta = np.where(stretched >= problem.hi, problem.hi, np.where(stretched <= problem.lo, problem.lo, beta))
        work.warm = Point(beta, point.theta)
        work.remember(beta, factor * chosen.product, np.ones(len(beta), bool) if work.gram.on_demand else None)


class LeavingOut:
    """Fits without one row each. A row leaves by having no room for a multiplier.

    Few other rows change sides when it does, so the polish gets there in a few rounds. It works on the rows nearest
    to an edge, with their matrix in memory and the rest held. That is nearly always the optimum already, and the
    whole problem then proves it.
    """

    def __init__(self, sweep: Sweep, whole: Point) -> None:
        problem, n = sweep.problem, len(whole.beta)
        assert problem.gram is not None
        self.sweep, self.whole = sweep, whole
        self.near = near = nearest_rows(problem, whole, thresholds.NEAR_ROWS)
        require_memory(32 * n * len(near), "The kernel values of the support vectors", "Use fewer rows.")
        self.problem = self.part = problem
        if len(near) < n or not isinstance(problem.gram, StoredGram):
            self.columns = problem.gram.block(np.arange(n), near)
            self.part = replace(problem.restricted(near, whole.beta), gram=StoredGram(self.columns[near]))
        self.factored, self.gains_by_threads = None, len(near) > thresholds.THREAD_ROWS
        if n > thresholds.FEW_ROWS:
            self.factored = _compiled(self.part)  # one round from just beside the optimum leaves its factor
            self.factored.polished(self.part, Point(whole.beta[near], whole.theta + BESIDE * problem.y_scale))

    def without_each(self, rows: list[int]) -> Iterator[Solution | None]:
        """The optimum without each of these rows in turn, if it is certified."""
        work = self.factored and _compiled(self.part)
        problems, points = [], []
        for row in rows:
            problem, beta = closed(self.problem, row), self.whole.beta.copy()
            part, beta[row] = problem if self.part is self.problem else self._part_without(row), 0.0
            start = Point(beta[self.near], self.whole.theta)
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                found = work.polished(part, start, self.factored) if work else polish(Workspace(part, Trace()), start)
            beta[self.near] = found.beta
            problems.append(problem)
            points.append(found if part is problem else with_central_intercepts(problem, Point(beta, found.theta)))
        return self.sweep.certified(problems, points)

    def _part_without(self, row: int) -> Problem:
        part, held = self.part, self.whole.beta[row]
        if len(place := (self.near == row).nonzero()[0]):
            return closed(part, place[0])
        return replace(part, y=part.y + held * self.columns[row], cost=part.cost + held)


def nearest_rows(problem: Problem, point: Point, count: int) -> Array:
    """The free rows and so many others, which are nearest to an edge of the tube, in order."""
    (below, above), residual = problem.edges(point.beta), problem.residual(point)
    return np.sort(np.minimum(residual - below, above - residual).argsort()[: np.count_nonzero(below == above) + count])


def _mostly_repeats(gram: Gram) -> bool:
    return isinstance(gram, IndexedGram) and 2 * len(gram.base.diagonal) < len(gram.index)


def _compiled(problem: Problem) -> "StoredWorkspace":
    from ..solvers.stored import StoredWorkspace  # imports Numba

    return StoredWorkspace(problem)


def closed(problem: Problem, row: int) -> Problem:
    """The problem with no room for this row's multiplier."""
    lo, hi = problem.lo.copy(), problem.hi.copy()
    lo[row] = hi[row] = 0.0
    return problem.with_box(lo, hi, problem.epsilon)
