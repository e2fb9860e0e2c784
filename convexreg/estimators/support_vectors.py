"""Support vector regression."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..fitting.result import Fit
from ..kernels import KernelChoice
from ..model import Model, nu_svr, svr
from .regressor import Regressor


class _SupportVectors(Regressor):
    """The results of both SVRs, under scikit-learn's names and in its shapes."""

    _row_attributes = ("alpha_", "alpha_star_", "xi_plus_", "xi_minus_", "support_", "support_vectors_", "dual_coef_")

    def results(self, result: Fit) -> dict[str, object]:
        data, kernel = result.data, result.model.term.kernel
        attributes: dict[str, object] = {"intercept_": np.array([result.intercept]), "shape_fit_": data.X.shape}
        attributes["xi_plus_"], attributes["xi_minus_"] = (slack.copy() for slack in result.slacks)
        attributes["fit_status_"] = int(not result.certificate.ok)
        if result.coef is not None:
            attributes["coef_"] = result.coef[None].copy()
        beta = result.beta
        support = beta.nonzero()[0]
        alpha: Array = np.maximum(beta, 0.0)
        rows = np.empty((0, 0)) if kernel and kernel.is_precomputed else data.X[support]
        return attributes | {
            "alpha_": alpha,
            "alpha_star_": alpha - beta,
            "support_": support.astype(np.int32),
            "support_vectors_": rows,
            "n_support_": np.array([len(support)], np.int32),
            "dual_coef_": beta[support][None],
        }


class SVR(_SupportVectors):
    """ε-support vector regression: minimise ½‖w‖² + C·Σ max(|y − w·φ(x) − b| − ε, 0).

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"}, kernel object or function
        An indefinite kernel is replaced by the nearest positive semidefinite one, with a warning.
    degree, gamma, coef0, C, shrinking, cache_size
        As in ``sklearn.svm.SVR``.
    epsilon : float or tuple (above, below)
        How far a row may lie from the fit at no cost. A tuple gives the distance above the fit, beyond which a row
        has ξ⁺ and α, and then the distance below it.
    tol : float
        The relative duality gap that the certificate asks for.
    verbose : bool
        Show a progress bar with the present gap.
    max_iter : int
        If it is reached, the model is the best point so far, with a warning and ``certificate_.ok`` False.
    solver : {"auto", "osqp", "structured"}
    constraints : function, object of ``cr.constraints``, or list of them, optional

    Attributes
    ----------
    support_, support_vectors_, dual_coef_, intercept_, coef_
        As in ``sklearn.svm.SVR``. The support vectors are exactly the rows whose multiplier is not zero.
    alpha_, alpha_star_, xi_plus_, xi_minus_ : ndarray of shape (n_rows,)
        Multipliers and slacks: α and ξ⁺ above the tube, α* and ξ⁻ below it.
    certificate_ : Certificate
    solver_ : str

    Examples
    --------
    >>> model = SVR(kernel="linear", C=10, epsilon=0.1).fit([[0], [1], [2]], [0, 1, 2])
    >>> model.coef_.round(9), model.support_.tolist(), model.certificate_.ok
    (array([[0.9]]), [0, 2], True)
    >>> SVR(kernel="linear", C=10, epsilon=(0, 0.2)).fit([[0], [1], [2]], [0, 1, 2]).predict([[0], [2]]).round(9)
    array([0.2, 2. ])
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-9,
        C: float = 1.0,
        epsilon: float | tuple[float, float] = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        solver: str = "auto",
        constraints: Any = None,
    ) -> None:
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.C, self.epsilon, self.constraints = C, epsilon, constraints
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose
        self.shrinking, self.cache_size = shrinking, cache_size

    def to_model(self) -> Model:
        kernel = KernelChoice(self.kernel, self.gamma, self.degree, self.coef0)
        return svr(self.C, self.epsilon).on(None, kernel, self.constraints)


class NuSVR(_SupportVectors):
    """ν-support vector regression: :class:`SVR` with ε as a variable that costs C·ν·n for each unit.

    At most a share ν of the rows lies outside the tube, and at least that share are support vectors.

    Parameters
    ----------
    nu : float in (0, 1]
        The other parameters are those of :class:`SVR`.

    Attributes
    ----------
    epsilon_ : float
        The half-width of the tube that was found. The others are those of :class:`SVR`.

    Examples
    --------
    >>> model = NuSVR(kernel="linear", nu=0.2, C=100).fit([[0], [0], [1], [1]], [0, 1, 1, 2])
    >>> round(model.epsilon_, 9)
    0.5
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-9,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        solver: str = "auto",
        constraints: Any = None,
    ) -> None:
        self.nu, self.C, self.constraints = nu, C, constraints
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.shrinking, self.cache_size = shrinking, cache_size
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose

    def to_model(self) -> Model:
        kernel = KernelChoice(self.kernel, self.gamma, self.degree, self.coef0)
        return nu_svr(self.C, self.nu).on(None, kernel, self.constraints)

    def results(self, result: Fit) -> dict[str, object]:
        return super().results(result) | {"epsilon_": result.epsilon}
