"""A ν-SVR whose tube closes to ε = 0, as it does when C is large enough to follow most rows.

The dual of the ν-SVR is that of the SVR with ε = 0, with the further constraint Σ|β| ≤ ν·ΣC. If the SVR's answer meets
it, then that answer and its proof are the ν-SVR's. Solved with two edges, the slack would be stored as multipliers
of size C that cancel in each row, which makes the equations singular and costs them their digits.
"""

from dataclasses import replace

import numpy as np

from .. import thresholds
from ..design import KernelDesign
from ..linalg.gram import make_gram
from ..problem import Point, Problem
from ..solvers.driver import solve
from ..solvers.trace import Options, Trace
from .lowering import lower
from .task import Task
from .with_cuts import Outcome

LARGE_C = 30  # times the multiplier with which a row on its own would reach a typical target
GROWTH = 4  # of the rows from one sample to the next. The multipliers of noisy rows grow at least as fast


def with_closed_tube(task: Task, two_edges: Problem) -> Outcome | None:
    """The certified optimum of a kernel problem with a free tube, if that tube is found to have no width."""
    nu, design, trace = task.model.nu, task.design, task.trace
    if nu is None or not isinstance(design, KernelDesign) or task.by_osqp or not trace.options.unlimited:
        return None
    if two_edges.y.any() and two_edges.box_scale * two_edges.mean_diagonal < LARGE_C * two_edges.y_scale:
        return None
    problem, layout = lower(replace(task.model, nu=None), design)
    if not _may_close(problem, nu):
        return None
    trace.record("form", "closed tube")
    found = solve(problem, trace)
    if not found.certificate.ok or _share(problem, found.point) > nu:
        return None
    if design.kernel.semidefinite:  # the fit will hold the problem, and need not hold all of K
        problem = replace(problem, gram=make_gram(design.kernel, design.points, 0, design.compiled))
    return Outcome(found, problem, layout, found.start)


def _may_close(problem: Problem, nu: float) -> bool:
    """Whether ever larger samples of the rows leave room under ν. The first that does not ends the search."""
    if len(problem.y) <= thresholds.FEW_ROWS:
        return True
    sample = problem.take(np.arange(0, len(problem.y), GROWTH))
    if not _may_close(sample, nu):
        return False
    return _share(sample, solve(sample, Trace(Options("structured", tol=1e-3))).point) <= nu / GROWTH


def _share(problem: Problem, point: Point) -> float:
    """Σ|β| as a share of ΣC."""
    return float(np.abs(point.beta).sum() / problem.hi.sum())
