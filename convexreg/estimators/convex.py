"""Regression with any convex loss and penalty."""

from typing import Any

from ..model import Model, general
from .regressor import Regressor


class ConvexRegressor(Regressor):
    """Minimise loss(y − w·φ(x) − b) + penalty(w), for any convex CVXPY expressions.

    Objects of ``cr.losses`` and ``cr.penalties`` take the structured route. With a function of your own, a QP goes
    to OSQP and anything else to Clarabel, as ``solver_`` says, and the certificate holds your loss and penalty
    against a lower bound from the dual of the compiled problem.

    Parameters
    ----------
    loss : object of ``cr.losses`` or function of the residuals, optional
        By default ``cvxpy.square``. If it returns a value for each row, those are summed with the sample weights.
    penalty : object of ``cr.penalties``, function of the coefficients, or list of them, optional
    constraints, basis, fit_intercept, tol, max_iter
        As in :class:`LeastSquares`.

    Examples
    --------
    >>> import cvxpy as cp
    >>> minimax = ConvexRegressor(loss=cp.norm_inf).fit([[0], [1], [2]], [0, 2, 0])
    >>> round(minimax.intercept_, 6)
    1.0
    """

    def __init__(
        self,
        loss: Any = None,
        penalty: Any = None,
        constraints: Any = None,
        *,
        basis: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-9,
        max_iter: int = -1,
    ) -> None:
        self.loss, self.penalty, self.constraints = loss, penalty, constraints
        self.basis, self.fit_intercept, self.tol, self.max_iter = basis, fit_intercept, tol, max_iter

    def to_model(self) -> Model:
        return general(self.loss, self.penalty, self.fit_intercept).on(self.basis, None, self.constraints)
