"""The hard margin, C = ∞: every row must lie in the tube.

A finite C whose box holds no multiplier back has the same optimum, so C is raised until none does.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import EPS, Array, dense, squared_norms
from ..certificates.certificate import SAFETY
from ..data import Data
from ..design import FeatureDesign, KernelDesign
from ..errors import ConvergenceError, InfeasibleError
from ..model import Model
from .result import Fit
from .task import Task

GROWTH = 1e3
MAX_RAISES = 8
WITNESSES = 1000  # rows that are searched for a proof that no tube holds them


def fit_hard_margin(task: Task, minimise: Callable[[Task], Fit]) -> Fit:
    """The fit at the first C that is as good as infinite. Its model names that C."""
    model, design, data, epsilon = task.model, task.design, task.design.data, task.model.loss.epsilon
    _refuse_repeats(data, model)
    if isinstance(design, KernelDesign):
        diagonal = design.gram.diagonal
    else:
        diagonal = squared_norms(design.explicit().centred[0][:, :-1], axis=1)
    C = GROWTH * (np.ptp(data.y) or 1.0) / (diagonal.mean() or 1.0)
    even = replace(design, data=replace(data, weight=np.ones(len(data.y))))  # weights have no say
    for _ in range(MAX_RAISES):
        result = minimise(replace(task, model=replace(model, C=float(C)), design=even, warm=None))
        if (np.abs(result.beta) < C).all():
            outside = max(np.abs(result.from_middle).max() - epsilon, 0.0) / (np.ptp(data.y) or 1.0)
            worst = max(result.certificate.primal_residual, float(outside))
            certificate = replace(result.certificate, primal_residual=worst)
            return replace(result, model=replace(model, C=C / data.weight.min()), certificate=certificate, data=data)
        if isinstance(design, FeatureDesign) and design.gram is None:
            _refuse_conflict(design, data.y, model, result.beta, result.from_middle)
        if not result.certificate.ok:
            break
        C *= GROWTH
    raise ConvergenceError(
        f"With C=inf every row must lie within {model.tube_text} of the fit, and no such fit was "
        "found. Raise epsilon, or use a finite C."
    )


def _infeasible(model: Model, why: str) -> InfeasibleError:
    message = (
        f"With C=inf every row must lie within {model.tube_text} of the fit, {why}. Raise epsilon, or use a finite C."
    )
    return InfeasibleError(message, ("upper_tube", "lower_tube"))


def _refuse_repeats(data: Data, model: Model) -> None:
    """No function of any kernel passes near two targets that are far apart at one point."""
    X, y, epsilon = data.X, data.y, model.loss.epsilon
    if not isinstance(X, np.ndarray):
        return
    point = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    highest = np.full(len(y), -np.inf)
    np.maximum.at(highest, point, y)
    if (highest[point] - y > 2 * epsilon + SAFETY * EPS * np.abs(y)).any():
        raise _infeasible(model, "and some equal rows of X have targets further apart than the tube is wide")


def _refuse_conflict(design: FeatureDesign, y: Array, model: Model, beta: Array, residual: Array) -> None:
    """If the support vectors alone cannot all be held, neither can all the rows."""
    import cvxpy as cp

    from ..solvers.conflict import refuse_conflict

    rows = np.argsort(-np.abs(residual) * (beta != 0))[: min(WITNESSES, np.count_nonzero(beta))]
    A = dense(design.centred[0][rows])
    error = y[rows] - np.median(y) - A @ cp.Variable(A.shape[1])
    try:
        refuse_conflict({"upper_tube": error <= model.loss.epsilon, "lower_tube": -error <= model.loss.epsilon})
    except InfeasibleError:
        raise _infeasible(model, "and no fit is that near to them all") from None
