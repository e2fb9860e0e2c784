"""The hard margin, C = ∞: every row must lie in the tube.

A finite C whose box holds no multiplier back has the same optimum, so C is raised until none does.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import EPS, Array, dense, squared_norms
from ..certificates.certificate import SAFETY
from ..design import FeatureDesign
from ..errors import ConvergenceError, InfeasibleError
from ..losses import Objective
from .result import Fit, Training

GROWTH = 1e3
MAX_RAISES = 8
WITNESSES = 1000  # rows that are searched for a proof that no tube holds them


def fit_hard_margin(
    training: Training, objective: Objective, attempt: Callable[[Training, Objective, Fit | None], Fit]
) -> Fit:
    """The fit at the first C that is as good as infinite. Its objective names that C."""
    design, y, weight = training.design, training.data.y, training.data.weight
    _refuse_repeats(training, objective.loss.epsilon)
    diagonal = (
        squared_norms(design.centred[0][:, :-1], axis=1) if isinstance(design, FeatureDesign) else design.gram.diagonal
    )
    C = GROWTH * (np.ptp(y) or 1.0) / (diagonal.mean() or 1.0)
    even = replace(training, data=replace(training.data, weight=np.ones(len(y))))  # weights have no say
    for _ in range(MAX_RAISES):
        result = attempt(even, replace(objective, C=float(C)), None)
        assert result.beta is not None and result.residual is not None
        if (np.abs(result.beta) < C).all():
            outside = max(np.abs(result.residual).max() - objective.loss.epsilon, 0.0) / (np.ptp(y) or 1.0)
            worst = max(result.certificate.primal_residual, float(outside))
            return replace(
                result,
                objective=replace(objective, C=float(C / weight.min())),
                certificate=replace(result.certificate, primal_residual=worst),
            )
        if isinstance(design, FeatureDesign) and design.gram is None:
            _refuse_conflict(design, y, objective.loss.epsilon, result.beta, result.residual)
        if not result.certificate.ok:
            break
        C *= GROWTH
    raise ConvergenceError(
        f"With C=inf every row must lie within epsilon={objective.loss.epsilon:g} of the fit, and no such fit was "
        "found. Raise epsilon, or use a finite C."
    )


def _infeasible(epsilon: float, why: str) -> InfeasibleError:
    message = (
        f"With C=inf every row must lie within epsilon={epsilon:g} of the fit, {why}. Raise epsilon, or use a finite C."
    )
    return InfeasibleError(message, ("upper_tube", "lower_tube"))


def _refuse_repeats(training: Training, epsilon: float) -> None:
    """No function of any kernel passes near two targets that are far apart at one point."""
    X, y = training.data.X, training.data.y
    if not isinstance(X, np.ndarray):
        return
    point = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    highest = np.full(len(y), -np.inf)
    np.maximum.at(highest, point, y)
    if (highest[point] - y > 2 * epsilon + SAFETY * EPS * np.abs(y)).any():
        raise _infeasible(epsilon, "and some equal rows of X have targets more than twice that apart")


def _refuse_conflict(design: FeatureDesign, y: Array, epsilon: float, beta: Array, residual: Array) -> None:
    """If the support vectors alone cannot all be held, neither can all the rows."""
    import cvxpy as cp

    from ..solvers.conflict import refuse_conflict

    rows = np.argsort(-np.abs(residual) * (beta != 0))[: min(WITNESSES, np.count_nonzero(beta))]
    A = dense(design.centred[0][rows])
    error = y[rows] - np.median(y) - A @ cp.Variable(A.shape[1])
    try:
        refuse_conflict({"upper_tube": error <= epsilon, "lower_tube": -error <= epsilon})
    except InfeasibleError:
        raise _infeasible(epsilon, "and no fit is that near to them all") from None
