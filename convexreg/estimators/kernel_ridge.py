"""Kernel ridge regression."""

from typing import Any

from ..fitting.result import Fit
from ..kernels import KernelChoice
from ..model import Model, Textbook, ridge
from ..parameters import POSITIVE, require
from .regressor import Regressor


class KernelRidge(Regressor):
    """Kernel ridge regression: minimise Σ weight·(y − w·φ(x))² + α‖w‖². There is no intercept.

    Parameters
    ----------
    alpha, kernel, gamma, degree, coef0
        As in ``sklearn.kernel_ridge.KernelRidge``; ``gamma=None`` is 1/n_columns. Kernels are those of :class:`SVR`.
    constraints, solver, tol, max_iter, verbose
        As in :class:`SVR`.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_rows,)
        The solution of (K + α·I)·β = y, for unit weights and no constraints.

    Examples
    --------
    >>> KernelRidge(alpha=1).fit([[1], [2]], [1, 2]).predict([[6]]).round(9)
    array([5.])
    """

    fit_intercept = False
    _automatic = ("gamma",)
    _row_attributes = ("dual_coef_",)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        constraints: Any = None,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int = -1,
        verbose: bool = False,
    ) -> None:
        self.alpha, self.constraints = alpha, constraints
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose

    def to_model(self) -> Model:
        require("alpha", self.alpha, POSITIVE)
        kernel = KernelChoice(self.kernel, "auto" if self.gamma is None else self.gamma, self.degree, self.coef0)
        return ridge(self.alpha, False, Textbook("kernel_ridge", {"alpha": self.alpha})).on(
            None, kernel, self.constraints
        )

    def results(self, result: Fit) -> dict[str, object]:
        return super().results(result) | {"dual_coef_": result.beta.copy()}
