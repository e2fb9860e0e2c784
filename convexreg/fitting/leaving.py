"""Fits without one row each, for an SVR or a quantile on explicit features. ``sweep.py`` has those for a kernel."""

from collections.abc import Iterator

import numpy as np

from .. import thresholds
from ..certificates.fenchel import Solution, judge
from ..design import Design, FeatureDesign
from ..model import Model
from ..problem import Point
from ..solvers.conditioning import conditioned
from ..solvers.driver import outward
from ..solvers.polish import with_central_intercepts
from .lowering import lower
from .sweep import EXACT_GAP, closed, nearest_rows

NEAR = 30  # rows for each coefficient that are first allowed to change sides
THREAD_COLUMNS = 25  # with fewer, a fit is mostly Python, and a second thread only waits
MAX_ENTRIES = 20_000_000  # of sparse rows that are made dense


class LeavingFeatures:
    """Each fit follows a path from the whole optimum, and is then certified on all the other rows.

    Few rows change sides on the way, so a path first looks only at those nearest to an edge.
    """

    @staticmethod
    def suits(model: Model, design: Design) -> bool:
        """Whether the loss is one curve's kinks, the penalty L2 or none, and the rows enough to repay loading Numba."""
        if not isinstance(design, FeatureDesign) or design.gram is not None or not model.lowerable:
            return False
        kinked = len(model.losses) == 1 and not model.loss.q and model.nu is None and np.isfinite(model.C)
        (n, d), is_dense = design.matrix.shape, isinstance(design.matrix, np.ndarray)
        fits = n > max(thresholds.FEW_ROWS, d) and (is_dense or n * d <= MAX_ENTRIES)
        return bool(kinked and fits and not model.row_penalties and not model.constraints)

    def __init__(self, model: Model, design: Design, whole: Point, tol: float) -> None:
        from ..solvers.homotopy import Homotopy  # imports Numba

        self.problem, self.tol = lower(model, design)[0], tol
        n, d = self.problem.A.shape
        self.reduction = conditioned(self.problem)
        problem, whole = self.reduction.problem, self.reduction.inward(whole)
        counts = sorted({min(n, NEAR * (d + 5)), n})
        self.paths = [Homotopy(problem, whole, nearest_rows(problem, whole, count)) for count in counts]
        self.gains_by_threads, self.lone_intercept = d > THREAD_COLUMNS, bool(model.l2 and model.intercept)

    def without_each(self, rows: list[int]) -> Iterator[Solution | None]:
        """The optimum without each of these rows in turn, if it is unique and certified."""
        return map(self._without, rows)

    def _without(self, row: int) -> Solution | None:
        problem = closed(self.problem, row)
        for path in self.paths:
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                point, fixed = path.without(row)
                point = outward(self.reduction, point)
                if not fixed:
                    if not self.lone_intercept:  # of a range of optima, a path ends at one that has seen the row
                        continue
                    point = with_central_intercepts(problem, point)
                solved = judge(problem, point, self.tol, "homotopy")
            if solved.certificate.ok and solved.certificate.gap <= max(EXACT_GAP, solved.certificate.floor):
                return solved
        return None
