"""Huber and quantile regression."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score

from .. import targets
from ..arrays import Array
from ..data import Data, common_labels
from ..design import Design, basis_design
from ..fitting.fit import fit
from ..fitting.fitted import Fitted
from ..fitting.result import Fit, Training
from ..kernels import Linear, is_built_in
from ..losses import Objective, huber_objective, quantile_objective
from ..parameters import POSITIVE, require
from ..solvers.trace import Run
from .regressor import Regressor

EFFICIENT = 1.345  # standard deviations: the threshold with 95% of least squares' efficiency on normal errors
NORMAL_MAD = 0.6744897501960817  # the median of |z| for a standard normal z


def _weighted_median(values: Array, weight: Array) -> float:
    """The median of the values, each repeated by its weight."""
    if weight.min() == weight.max():
        return float(np.median(values))
    order = np.argsort(values)
    below = np.cumsum(weight[order]) / weight.sum()
    return float(values[order[np.searchsorted(below, [0.5 - 1e-12, 0.5 + 1e-12])]].mean())


class Huber(Regressor):
    """Huber regression: minimise Σ weight·h(r) + α‖w‖²/2, with h(r) = r²/2 up to |r| = δ and δ|r| − δ²/2 beyond.

    Parameters
    ----------
    delta : float, optional
        The threshold, in the units of y. By default 1.345 robust standard deviations of the errors: the median
        absolute residual of the median regression, over 0.6745.
    alpha : float
    basis, fit_intercept, constraints, solver, tol, max_iter, verbose
        As in :class:`LeastSquares`.

    Attributes
    ----------
    delta_ : float
        The threshold that was used.

    Examples
    --------
    >>> Huber().fit([[0], [1], [2], [3], [4]], [0, 1, 50, 3, 4]).coef_.round(6)
    array([1.])
    """

    _automatic = ("delta",)

    def __init__(
        self,
        delta: float | None = None,
        *,
        alpha: float = 0.0,
        basis: Any = None,
        fit_intercept: bool = True,
        constraints: Any = None,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int = -1,
        verbose: bool = False,
    ) -> None:
        self.delta, self.alpha = delta, alpha
        self.basis, self.fit_intercept, self.constraints = basis, fit_intercept, constraints
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose

    def _penalises_coefficients(self) -> bool:
        return self.alpha > 0

    def _solve(self, training: Training, warm: Fit | None = None, run: Run | None = None) -> Fit:
        if self.delta is not None:
            return super()._solve(training, warm, run)
        median = fit(training, quantile_objective(0.5, 0.0), Run("structured", tol=1e-3))
        assert median.residual is not None
        y, weight = training.data.y, training.data.weight
        middle = _weighted_median(y, weight)
        deviation = np.abs(y - middle)
        near = (deviation > 0) & (deviation <= targets.FAR_TARGET * (size := targets.scale(y - middle, middle) or 1.0))
        least = 1e-6 * (weight[near] @ deviation[near] / weight.sum() or size)
        on_fit = np.abs(np.asarray(median.beta)) < weight / 2  # what is left of their residuals is rounding
        on_fit |= np.abs(median.residual) <= median.certificate.floor * median.certificate.scale / weight.sum()
        scale = _weighted_median(np.where(on_fit, 0.0, np.abs(median.residual)), weight)
        delta = EFFICIENT * scale / NORMAL_MAD if scale > 1e-6 * least else least  # most rows may fit exactly
        start = warm or (median if training.n_rows > 200 else None)
        return self._minimise(training, huber_objective(delta, self.alpha), run, start)

    def _objective(self, training: Training) -> Objective:
        assert self.delta is not None
        return huber_objective(self.delta, self.alpha)

    def _formulation(self, objective: Objective) -> tuple[str, dict[str, Any]]:
        return "huber", {"delta": objective.loss.hi, "alpha": self.alpha, "fit_intercept": self.fit_intercept}

    def _derivatives(self, result: Fit, total_loss: float, squared_norm: float) -> dict[str, float]:
        beyond = np.maximum(np.abs(self._rows.residual) - result.objective.loss.hi, 0.0)
        return {"delta": float(self._rows.data.weight @ beyond), "alpha": squared_norm / 2}

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        return super()._attributes(fitted) | {"delta_": fitted.fit.objective.loss.hi}


class Quantile(Regressor):
    """Quantile regression: minimise Σ weight·ρ(r) + α‖w‖²/2, with ρ(r) = τ·r above zero and (τ − 1)·r below.

    Parameters
    ----------
    quantile : float or list of floats in (0, 1)
        Several levels are fitted jointly, and ``predict`` returns a column for each, in the order given. They do
        not cross on the training rows nor, for a linear model, anywhere between them.
    alpha : float, optional
        By default 0 for a linear or basis model, and 1 with a kernel.
    kernel, gamma, degree, coef0
        As in :class:`SVR`.
    basis, fit_intercept, constraints, solver, tol, max_iter, verbose
        As in :class:`LeastSquares`. Constraints hold for each level.

    Examples
    --------
    >>> model = Quantile([0.1, 0.9]).fit([[0], [0], [1], [1]], [0, 2, 1, 5])
    >>> model.predict([[0.5]]).round(9)
    array([[0.5, 3.5]])
    """

    _automatic = ("alpha",)

    def __init__(
        self,
        quantile: Any = 0.5,
        *,
        alpha: float | None = None,
        kernel: Any = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        basis: Any = None,
        fit_intercept: bool = True,
        constraints: Any = None,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int = -1,
        verbose: bool = False,
    ) -> None:
        self.quantile, self.alpha = quantile, alpha
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.basis, self.fit_intercept, self.constraints = basis, fit_intercept, constraints
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose

    def predict(self, X: Any) -> Array:
        """The fitted quantile at the rows of X, or a column for each level of a list."""
        return self._as_given(super().predict(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² for one level. For a list, the mean over the levels of ``sklearn.metrics.d2_pinball_score``."""
        if np.ndim(levels := self._fitted_parameters["quantile"]) == 0:
            return float(super().score(X, y, sample_weight))
        common_labels({"X": X, "y": y, "sample_weight": sample_weight})
        pairs = zip(levels, self.predict(X).T, strict=True)
        return float(np.mean([d2_pinball_score(y, p, sample_weight=sample_weight, alpha=level) for level, p in pairs]))

    def _as_given(self, values: Any, levels: Any = None) -> Array:
        """Values with a last axis over the levels from the lowest up, in the order of the user's list."""
        levels = self._fitted_with["quantile"] if levels is None else levels
        if np.ndim(levels) == 0:
            return values
        return np.asarray(values)[..., None] if len(levels) == 1 else values[..., np.argsort(np.argsort(levels))]

    @property
    def _is_linear(self) -> bool:
        if isinstance(self.kernel, Linear):
            return is_built_in(self.kernel)
        return isinstance(self.kernel, str) and self.kernel == "linear"

    @property
    def _alpha(self) -> float:
        return float(not self._is_linear) if self.alpha is None else self.alpha

    def _penalises_coefficients(self) -> bool:
        return self._alpha > 0

    def _design(self, data: Data, kept: Array | None) -> Design:
        if self._is_linear and (self.basis is not None or not self._alpha):
            return basis_design(data, self.basis, centred=self.fit_intercept and not self._alpha)
        if self.basis is not None:
            raise ValueError("Give Quantile either a basis or a nonlinear kernel, not both.")
        return super()._design(data, kept)

    def _objective(self, training: Training) -> Objective:
        if not self._is_linear:
            require("With a kernel, alpha", self._alpha, POSITIVE)
        return quantile_objective(self.quantile, self._alpha)

    def _formulation(self, objective: Objective) -> tuple[str, dict[str, Any]]:
        return "quantile", {"quantile": self.quantile, "alpha": self._alpha, "fit_intercept": self.fit_intercept}

    def _derivatives(self, result: Fit, total_loss: float, squared_norm: float) -> dict[str, float]:
        tilts = np.atleast_1d(self._rows.data.weight @ self._rows.residual)
        names = ["quantile"] if len(tilts) == 1 else [f"quantile {loss.hi:g}" for loss in result.objective.losses]
        return dict(zip(names, tilts, strict=True)) | {"alpha": squared_norm / 2}

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        result = fitted.fit
        coef = None if result.coef is None else self._as_given(result.coef, self.quantile)
        ordered = replace(result, coef=coef, intercept=self._as_given(result.intercept, self.quantile))
        return super()._attributes(replace(fitted, fit=ordered))
