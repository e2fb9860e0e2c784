"""Linear models with a squared loss. Parameters are scaled as in scikit-learn."""

from typing import Any

import numpy as np
import pandas as pd

from ..fitting.result import ClosedForm, DualOfFactor, Fit
from ..inspection.summary import Summary, summary
from ..limits import require_memory
from ..linalg.inverse import invert
from ..model import Model, Textbook, elastic_net, ridge
from ..parameters import check_parameters
from .streaming import LinearSquares


class LeastSquares(LinearSquares):
    """Ordinary and weighted least squares: minimise Σ weight·(y − w·φ(x) − b)².

    Parameters
    ----------
    basis : list of terms, optional
        ``cr.basis.Polynomial``, ``cr.basis.Fourier``, functions of X and scikit-learn transformers, each alone or
        as a (name, term) pair. By default φ(x) = x.
    fit_intercept : bool
    constraints : function, object of ``cr.constraints``, or list of them, optional
    solver, tol, max_iter, verbose
        As in :class:`SVR`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        Of least norm, if the terms are dependent.
    intercept_ : float
    term_names_ : list of str
    rank_ : int
        The rank of the terms, after centring if there is an intercept.
    certificate_ : Certificate

    Examples
    --------
    >>> model = LeastSquares().fit([[-2], [1], [4]], [1, 5, 6])
    >>> round(model.intercept_, 4), model.coef_.round(4)
    (3.1667, array([0.8333]))
    """

    def __init__(
        self,
        basis: Any = None,
        *,
        fit_intercept: bool = True,
        constraints: Any = None,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int = -1,
        verbose: bool = False,
    ) -> None:
        self.basis, self.fit_intercept, self.constraints = basis, fit_intercept, constraints
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose

    def to_model(self) -> Model:
        textbook = Textbook("least_squares", {"fit_intercept": self.fit_intercept})
        return ridge(0.0, self.fit_intercept, textbook).on(self.basis, None, self.constraints)

    def results(self, result: Fit) -> dict[str, object]:
        if isinstance(evidence := result.evidence, DualOfFactor):
            M = evidence.factor.R[int(result.model.intercept) :, 1:-1]
            return super().results(result) | {"rank_": invert(M, np.zeros(M.shape[1]), np.zeros(M.shape[1])).rank}
        assert isinstance(evidence, ClosedForm)
        return super().results(result) | {"rank_": evidence.inverse.rank}

    def normal_equations(self) -> tuple[pd.DataFrame, pd.Series]:
        """ΦᵀWΦ and ΦᵀWy for the design matrix Φ. They are for reading: the fit never solves them as they stand."""
        design, data = self.design_matrix(), self.result_.data
        require_memory(16 * design.shape[1] ** 2, "The matrix of the normal equations", "Use fewer terms.")
        weighted = design.to_numpy().T * data.weight
        names = design.columns
        matrix = pd.DataFrame(weighted @ design.to_numpy(), names, names)
        return matrix, pd.Series(weighted @ data.y, names, name=data.target)

    def summary(self, level: float = 0.95) -> Summary:
        """Standard errors, t, p, confidence intervals at ``level``, and R². Weights count as precisions."""
        check_parameters(level=level)
        if not isinstance(solved := self._result.evidence, ClosedForm):
            reason = "the model has constraints" if self._result.prices else "remove_data() dropped what they need"
            raise ValueError(f"The classical standard errors are not available: {reason}.")
        return summary(self.result_, solved, level)


class Ridge(LinearSquares):
    """Ridge regression: minimise Σ weight·(y − w·φ(x) − b)² + α‖w‖².

    ``alpha`` is as in scikit-learn. The other parameters and the attributes are those of :class:`LeastSquares`.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[-2], [1], [4]], [1, 5, 6]).coef_.round(9)
    array([0.75])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        basis: Any = None,
        fit_intercept: bool = True,
        constraints: Any = None,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int = -1,
        verbose: bool = False,
    ) -> None:
        self.alpha, self.basis, self.fit_intercept, self.constraints = alpha, basis, fit_intercept, constraints
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose

    def to_model(self) -> Model:
        textbook = Textbook("ridge", {"alpha": self.alpha, "fit_intercept": self.fit_intercept})
        return ridge(self.alpha, self.fit_intercept, textbook).on(self.basis, None, self.constraints)


class Lasso(LinearSquares):
    """The lasso: minimise Σ weight·(y − w·φ(x) − b)²/2n + α‖w‖₁, where n is the sum of the weights.

    Coefficients that the penalty removes are exactly zero. The parameters are those of :class:`Ridge`.

    Examples
    --------
    >>> Lasso(alpha=1).fit([[-2, 1], [1, 0], [4, 1]], [1, 5, 6]).coef_.round(4)
    array([0.6667, 0.    ])
    """

    alpha: float
    l1_ratio = 1.0
    __init__ = Ridge.__init__

    def to_model(self) -> Model:
        return elastic_net(self.alpha, self.l1_ratio, self.fit_intercept).on(self.basis, None, self.constraints)


class ElasticNet(LinearSquares):
    """The elastic net: :class:`Lasso` with the penalty α·(ρ‖w‖₁ + (1 − ρ)‖w‖²/2), where ρ is ``l1_ratio``.

    Examples
    --------
    >>> ElasticNet(alpha=2).fit([[-2], [1], [4]], [1, 5, 6]).coef_.round(4)
    array([0.5714])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        basis: Any = None,
        fit_intercept: bool = True,
        constraints: Any = None,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int = -1,
        verbose: bool = False,
    ) -> None:
        self.alpha, self.l1_ratio = alpha, l1_ratio
        self.basis, self.fit_intercept, self.constraints = basis, fit_intercept, constraints
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose

    def to_model(self) -> Model:
        return elastic_net(self.alpha, self.l1_ratio, self.fit_intercept).on(self.basis, None, self.constraints)
