"""Huber and quantile regression."""

from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score

from .. import model
from ..arrays import Array, Numbers
from ..data import common_labels
from ..fitting.result import Fit
from ..kernels import KernelChoice
from ..parameters import POSITIVE, require
from .regressor import Regressor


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

    def to_model(self) -> model.Model:
        return model.huber(self.delta, self.alpha, self.fit_intercept).on(self.basis, None, self.constraints)

    def results(self, result: Fit) -> dict[str, object]:
        return super().results(result) | {"delta_": result.model.loss.hi}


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
        return np.asarray(_as_given(super().predict(X), self.result_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² for one level. For a list, the mean over the levels of ``sklearn.metrics.d2_pinball_score``."""
        if np.ndim(levels := _levels(self._result)) == 0:
            return float(super().score(X, y, sample_weight))
        common_labels({"X": X, "y": y, "sample_weight": sample_weight})
        pairs = zip(levels, self.predict(X).T, strict=True)
        return float(np.mean([d2_pinball_score(y, p, sample_weight=sample_weight, alpha=level) for level, p in pairs]))

    def to_model(self) -> model.Model:
        kernel = KernelChoice(self.kernel, self.gamma, self.degree, self.coef0)
        alpha = float(not kernel.is_linear) if self.alpha is None else self.alpha
        if not kernel.is_linear:
            if self.basis is not None:
                raise ValueError("Give Quantile either a basis or a nonlinear kernel, not both.")
            require("With a kernel, alpha", alpha, POSITIVE)
        by_kernel = kernel if alpha and self.basis is None else None
        return model.quantile(self.quantile, alpha, self.fit_intercept).on(self.basis, by_kernel, self.constraints)

    def results(self, result: Fit) -> dict[str, object]:
        named = super().results(result) | {"intercept_": _as_given(result.intercept, result)}
        return named if result.coef is None else named | {"coef_": np.transpose(_as_given(result.coef, result)).copy()}


def _levels(result: Fit) -> Any:
    """``quantile`` as the user gave it for this fit."""
    assert result.stated.textbook is not None
    return result.stated.textbook.parameters["quantile"]


def _as_given(values: Numbers, result: Fit) -> Numbers:
    """Values with a last axis over the levels from the lowest up, in the order of the user's list."""
    if np.ndim(levels := _levels(result)) == 0:
        return values
    return np.asarray(values)[..., None if len(levels) == 1 else np.argsort(np.argsort(levels))]
