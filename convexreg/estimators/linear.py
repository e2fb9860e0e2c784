"""Linear models with a squared loss. Parameters are scaled as in scikit-learn."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, dense
from ..data import Data, shortlist
from ..design import Design, kernel_design
from ..errors import RankWarning, TooLargeError, warn
from ..features import BasisFeatures
from ..fitting.fitted import Fitted
from ..fitting.result import Fit, Training, term_names
from ..inspection.summary import Summary, summary
from ..kernels import Linear
from ..limits import require_memory
from ..linalg.inverse import invert
from ..losses import Objective, elastic_net_objective, ridge_objective
from ..parameters import check_parameters
from .streaming import Streaming

MAX_WIDE_SPARSE = 5_000_000  # entries up to which sparse rows, fewer than their columns, are made dense


class _Squares(Streaming):
    alpha: float = 0.0

    def _penalises_coefficients(self) -> bool:
        return self.alpha > 0

    def _design(self, data: Data, kept: Array | None) -> Design:
        n, d = data.X.shape
        if self.basis is not None or isinstance(data.X, np.ndarray) or d <= n or n * d <= MAX_WIDE_SPARSE:
            return super()._design(data, kept)
        objective = self._objective(Training(data, super()._design(data, kept), self.fit_intercept))
        if not (objective.l1 or objective.l2) or self.constraints:
            raise TooLargeError(
                f"A sparse matrix with more columns ({d:,}) than rows ({n:,}) would have to be made dense, as "
                f"{8 * n * d / 1e9:,.2f} GB. Use Ridge or Lasso without constraints, which keep it sparse."
            )
        if objective.l1:
            return super()._design(data, kept)
        return kernel_design(Linear(), data.X, 1e6 * self.cache_size, compiled=False)

    def _warn(self, training: Training, result: Fit) -> None:
        if result.inverse is None or not result.inverse.dependent.any():
            return
        if training.statistics is None or training.n_rows > len(result.inverse.dependent):  # a first part may be short
            names = np.array(term_names(result.features, training.data))[result.inverse.dependent].tolist()
            warn(
                f"The columns {shortlist(names)} are linearly dependent{' or constant' * self.fit_intercept} "
                f"(rank {result.inverse.rank} of {len(result.inverse.dependent)}). The fit is optimal, and of all "
                "its coefficient vectors this is the one of least norm.",
                RankWarning,
            )

    def design_matrix(self, X: Any = None) -> pd.DataFrame:
        """The model's terms, with a column of ones for the intercept, at the training rows or at X."""
        features, intercept = self._result.features, self._fitted_with["fit_intercept"]
        rows = self._fitted.data.X if X is None else self._new_rows(X)
        index = self._fitted.data.index if X is None else getattr(X, "index", None)
        require_memory(16 * rows.shape[0] * len(self.term_names_), "The design matrix", "Pass some of the rows as X.")
        values = features.basis.values(rows) if isinstance(features, BasisFeatures) else dense(rows)
        table = pd.DataFrame(values, index if isinstance(index, pd.Index) else None, self.term_names_, copy=True)
        if intercept:
            table.insert(0, "intercept", 1.0, allow_duplicates=True)
        return table


class LeastSquares(_Squares):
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

    def _objective(self, training: Training) -> Objective:
        return ridge_objective(0.0)

    def _formulation(self, objective: Objective) -> tuple[str, dict[str, Any]]:
        return "least_squares", {"fit_intercept": self.fit_intercept}

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        inverse, factor = fitted.fit.inverse, fitted.fit.factor
        assert factor is not None
        if inverse is None:
            M = factor.R[int(fitted.intercept) :, 1:-1]
            inverse = invert(M, np.zeros(M.shape[1]), np.zeros(M.shape[1]))
        return super()._attributes(fitted) | {"rank_": inverse.rank}

    def normal_equations(self) -> tuple[pd.DataFrame, pd.Series]:
        """ΦᵀWΦ and ΦᵀWy for the design matrix Φ. They are for reading: the fit never solves them as they stand."""
        design, data = self.design_matrix(), self._fitted.data
        require_memory(16 * design.shape[1] ** 2, "The matrix of the normal equations", "Use fewer terms.")
        weighted = design.to_numpy().T * data.weight
        names = design.columns
        matrix = pd.DataFrame(weighted @ design.to_numpy(), names, names)
        return matrix, pd.Series(weighted @ data.y, names, name=data.target)

    def summary(self, level: float = 0.95) -> Summary:
        """Standard errors, t, p, confidence intervals at ``level``, and R². Weights count as precisions."""
        check_parameters(level=level)
        if self._result.inverse is None:
            reason = "the model has constraints" if self._result.prices else "remove_data() dropped what they need"
            raise ValueError(f"The classical standard errors are not available: {reason}.")
        return summary(self._result, self._fitted_with["fit_intercept"], self.term_names_, self._target, level)


class Ridge(_Squares):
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

    def _objective(self, training: Training) -> Objective:
        return ridge_objective(self.alpha)

    def _formulation(self, objective: Objective) -> tuple[str, dict[str, Any]]:
        return "ridge", {"alpha": self.alpha, "fit_intercept": self.fit_intercept}

    def _derivatives(self, result: Fit, total_loss: float, squared_norm: float) -> dict[str, float]:
        return {"alpha": squared_norm}


class _L1(_Squares):
    l1_ratio: float = 1.0

    def _objective(self, training: Training) -> Objective:
        return elastic_net_objective(self.alpha, self.l1_ratio, training.total_weight)

    def _formulation(self, objective: Objective) -> tuple[str, dict[str, Any]]:
        return "elastic_net", {"alpha": self.alpha, "l1_ratio": self.l1_ratio, "fit_intercept": self.fit_intercept}

    def _derivatives(self, result: Fit, total_loss: float, squared_norm: float) -> dict[str, float]:
        assert result.coef is not None
        l1_norm, half = np.abs(result.coef).sum(), squared_norm / 2
        both = {"alpha": half + self.l1_ratio * (l1_norm - half), "l1_ratio": self.alpha * (l1_norm - half)}
        return {name: value for name, value in both.items() if name in vars(self)}


class Lasso(_L1):
    """The lasso: minimise Σ weight·(y − w·φ(x) − b)²/2n + α‖w‖₁, where n is the sum of the weights.

    Coefficients that the penalty removes are exactly zero. The parameters are those of :class:`Ridge`.

    Examples
    --------
    >>> Lasso(alpha=1).fit([[-2, 1], [1, 0], [4, 1]], [1, 5, 6]).coef_.round(4)
    array([0.6667, 0.    ])
    """

    __init__ = Ridge.__init__


class ElasticNet(_L1):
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
