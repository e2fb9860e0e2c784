"""Regression with any convex loss and penalty."""

from typing import Any

from ..fitting.result import Training
from ..losses import Objective, ridge_objective
from .regressor import Regressor


class ConvexRegressor(Regressor):
    """Minimise loss(y − w·φ(x) − b) + penalty(w), for any convex CVXPY expressions.

    A QP goes to OSQP and anything else to Clarabel, as ``solver_`` says. The certificate holds your own loss and
    penalty against a lower bound from the dual of the compiled problem.

    Parameters
    ----------
    loss : function of the residuals, optional
        By default ``cvxpy.square``. If it returns a value for each row, those are summed with the sample weights.
    penalty : function of the coefficients, optional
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

    def _penalises_coefficients(self) -> bool:
        return False  # the penalty is written on the user's coefficients, whichever basis the solver works in

    def _custom(self) -> Any:
        from ..fitting.through_cvxpy import Custom  # imports CVXPY

        return Custom(self.loss, self.penalty)

    def _objective(self, training: Training) -> Objective:
        return ridge_objective(0.0)  # only lays out the residuals

    def _formulation(self, objective: Objective) -> tuple[str, dict[str, Any]]:
        return "convex_regression", {"loss": self.loss, "penalty": self.penalty, "fit_intercept": self.fit_intercept}
