"""A linear SVR, or another box loss with an L2 penalty, on large sparse rows. Memory follows the nonzeros."""

from scipy import sparse

from .. import thresholds
from ..arrays import Matrix
from ..certificates.fenchel import judge
from ..design import Design, KernelDesign
from .by_dual import read_dual
from .lowering import lower
from .result import Fit
from .task import Task
from .with_cuts import Outcome

LEAST_BUDGET = 2e8  # entries that the sweeps may always meet, which takes under a second


def suits_rows(task: Task) -> bool:
    """Whether the rows are sparse and too many in both directions to factor, and the dual is a box."""
    model, design = task.model, task.design
    box = len(model.losses) == 1 and model.nu is None and not model.row_penalties and not model.constraints
    if not (box and model.l2 and design.is_linear and task.trace.options.unlimited) or model.loss.is_squared:
        return False
    X = _rows(design)
    return sparse.issparse(X) and min(X.shape) > thresholds.MANY_SPARSE_COLUMNS and not task.by_osqp


def fit_by_rows(task: Task) -> Fit | None:
    """The fit by dual coordinate descent, if it is certified in about the time that a factor would take."""
    from ..solvers.sparse_dual import NAME, Descent  # imports Numba

    (problem, layout), X, trace, warm = lower(task.model, task.design), _rows(task.design), task.trace, task.warm
    if warm is not None and (len(warm.beta), len(warm.theta)) != (len(problem.y), len(problem.ridge)):
        warm = None
    for point in Descent(problem, X, warm, trace).points(LEAST_BUDGET + min(X.shape) ** 3 / 6):
        solution = judge(problem, point, trace.options.tol, NAME)
        trace.record("start", NAME, solution.certificate)
        if solution.certificate.ok:
            return read_dual(task, Outcome(solution, problem, layout, NAME), problem)
    return None


def _rows(design: Design) -> Matrix:
    return design.points if isinstance(design, KernelDesign) else design.explicit().matrix
