"""Many kernel problems that differ only in their box, handed to the solver with no estimator in between.

A grid search and leave-one-out make hundreds of such fits. Whichever is not certified here is left to the
estimator, which has further routes and the words for a failure.
"""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..design import KernelDesign
from ..features import Predictor
from ..fitting.assemble import assemble
from ..fitting.records import Training
from ..linalg.gram import StoredGram
from ..losses import Objective
from ..problem import FEW_ROWS, Problem, Solution
from ..solvers.choice import Solved, solve
from ..solvers.run import Run

MAX_STARTS = 30  # earlier solutions that are weighed as a start
ROUNDING = 1e-13  # relative: a stretched multiplier this near to its new bound is on it


@dataclass(frozen=True)
class _Known:
    """A solution, with its bounds for a unit weight and the sums that give the dual objective of any multiple."""

    solved: Solved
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
        self.run = run
        self.frame, self.problem = assemble(training, objective)
        if training.n_rows <= FEW_ROWS:  # a fold's own copy is quicker than a view of the shared matrix
            self.problem = replace(self.problem, gram=StoredGram(self.design.gram.matrix()))
        self.known: deque[_Known] = deque(maxlen=MAX_STARTS)

    def predictor(self, fits: list[Solved]) -> Predictor:
        """The fitted functions, with a column for each."""
        beta = np.array([solved.point.beta for solved in fits]).T
        intercepts = np.array([solved.point.theta[0] for solved in fits]) + self.frame.offset
        return replace(self.design, compiled=False).predictor(beta, intercepts)

    def fit(self, objective: Objective) -> Solved | None:
        """The optimum, if it is certified, from the best start that the earlier fits offer."""
        C, loss = objective.C / objective.unit, objective.loss
        lo, hi = C * loss.lo, C * loss.hi
        for known in self.known:  # no bound held it back, and the new bounds do not either
            if known.epsilon == loss.epsilon and max(known.lo, lo) < known.least and known.most < min(known.hi, hi):
                return known.solved
        problem = self.problem.with_box(lo * self.weight, hi * self.weight, loss.epsilon)
        solved = self._solve(problem, self._start(problem, lo, hi, loss.epsilon))
        if solved is not None:
            self._remember(solved, lo, hi, loss.epsilon)
        return solved

    def without(self, row: int, whole: Solution, product: Array) -> Solved | None:
        """The optimum when one row has no room for a multiplier, from the one on all rows and its Kβ."""
        lo, hi = self.problem.lo.copy(), self.problem.hi.copy()
        lo[row] = hi[row] = 0.0
        problem = self.problem.with_box(lo, hi, self.problem.epsilon[0])
        problem.remember(whole.beta, product)
        if __import__("os").environ.get("FF"):
            from ..certificate import certify
            from ..solvers.finish import finish

            pt = finish(problem, Solution(np.clip(whole.beta, lo, hi), whole.theta))
            return Solved(pt, certify(problem, pt, 1e-9), "", problem.residual(pt))
        return self._solve(problem, whole)

    def _solve(self, problem: Problem, start: Solution | None) -> Solved | None:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            solved = solve(problem, replace(self.run), False, start)
        return solved if solved.certificate.ok else None

    def _remember(self, solved: Solved, lo: float, hi: float, epsilon: float) -> None:
        beta, y = solved.point.beta, self.problem.y
        product = y - solved.point.theta[0] - solved.residual
        unit = beta / self.weight * (1 + ROUNDING)
        sums = float(beta.dot(product)), float(beta.dot(y)), float(np.abs(beta).sum())
        self.known.append(_Known(solved, lo, hi, epsilon, unit.min(), unit.max(), product, *sums))

    def _start(self, problem: Problem, lo: float, hi: float, epsilon: float) -> Solution | None:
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
        point = chosen.solved.point
        beta = factor * point.beta
        if factor != 1:
            stretched = (1 + ROUNDING) * beta
            beta = np.where(stretched >= problem.hi, problem.hi, np.where(stretched <= problem.lo, problem.lo, beta))
        problem.remember(beta, factor * chosen.product)
        return Solution(beta, point.theta)
