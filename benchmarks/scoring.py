"""Objectives written from the textbook with NumPy and scikit-learn, which score every library's answer alike.

Each takes a fitted model and its data, and returns its primal objective. The gap of an answer is its distance
above a lower bound that weak duality gives for convexreg's multipliers, which are checked to be feasible.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from convexreg.arrays import Array


def _plane(model: Any) -> tuple[Array, float]:
    return np.ravel(model.coef_).astype(float), float(np.ravel(model.intercept_)[0])


def _balanced(beta: Array, lo: Any, hi: Any) -> Array:
    if (beta < lo).any() or (beta > hi).any() or abs(beta.sum()) > 1e-11 * np.abs(beta).sum():
        raise AssertionError("The multipliers are not dual feasible.")
    return beta


@dataclass(frozen=True)
class TubeLoss:
    """ε-SVR, or ν-SVR with the best ε for the model's residuals."""

    C: float
    epsilon: float = 0.1
    kernel: str = "linear"
    gamma: float = 1.0
    coef0: float = 0.0
    nu: float | None = None

    def _expansion(self, model: Any, X: Array) -> tuple[Array, float]:
        """Kβ and βᵀKβ."""
        beta, support = np.ravel(model.dual_coef_), model.support_
        if self.kernel == "linear":
            w = beta @ X[support]
            return X @ w, w @ w
        if self.kernel == "precomputed":
            fitted = X[:, support] @ beta
        else:
            settings = {"metric": self.kernel, "gamma": self.gamma, "coef0": self.coef0, "degree": 3}
            chunks = np.array_split(X, 1 + len(X) // 300)
            centres = X[support]
            fitted = np.concatenate(
                [pairwise_kernels(c, centres, filter_params=True, **settings) @ beta for c in chunks]
            )
        return fitted, beta @ fitted[support]

    def primal(self, model: Any, X: Array, y: Array) -> float:
        if self.kernel == "linear":
            w = _plane(model)[0]
            fitted, squared_norm = X @ w, w @ w
        else:
            fitted, squared_norm = self._expansion(model, X)
        size, epsilon, rent = np.abs(y - fitted - np.ravel(model.intercept_)[0]), self.epsilon, 0.0
        if self.nu is not None:
            epsilon, rent = np.quantile(size, 1 - self.nu, method="inverted_cdf"), self.nu * len(y)
        return squared_norm / 2 + self.C * (np.maximum(size - epsilon, 0).sum() + rent * epsilon)

    def bound(self, model: Any, X: Array, y: Array) -> float:
        beta = _balanced(np.ravel(model.dual_coef_), -self.C, self.C)
        tube = self.epsilon * np.abs(beta).sum() if self.nu is None else 0.0
        return y[model.support_] @ beta - tube - self._expansion(model, X)[1] / 2


@dataclass(frozen=True)
class Pinball:
    """Unpenalised linear quantile regression."""

    level: float

    def primal(self, model: Any, X: Array, y: Array) -> float:
        w, b = _plane(model)
        residual = y - X @ w - b
        return np.maximum(self.level * residual, (self.level - 1) * residual).sum()

    def bound(self, model: Any, X: Array, y: Array) -> float:
        beta = _balanced(model.multipliers_, self.level - 1, self.level)
        return y @ beta - np.abs(beta @ X) @ np.abs(model.coef_)


@dataclass(frozen=True)
class Penalised:
    """scale·Σ huber(r) + l2·‖w‖² + l1·‖w‖₁. It has no bound here: gaps are to the best answer of any library."""

    scale: float = 2.0
    delta: float = np.inf
    l2: float = 0.0
    l1: float = 0.0

    def primal(self, model: Any, X: Array, y: Array) -> float:
        w, b = _plane(model)
        size = np.abs(y - X @ w - b)
        inner = np.minimum(size, self.delta)
        return self.scale * inner @ (size - inner / 2) + self.l2 * w @ w + self.l1 * np.abs(w).sum()


@dataclass(frozen=True)
class Limited:
    """Another objective under G·w ≤ h, which is infinite for an answer that breaks a limit by more than 0.1%."""

    objective: Any
    G: Array
    h: Array

    def primal(self, model: Any, X: Array, y: Array) -> float:
        feasible = (self.G @ _plane(model)[0] <= self.h + 1e-3 * np.abs(self.h)).all()
        return self.objective.primal(model, X, y) if feasible else np.inf


@dataclass(frozen=True)
class KernelSquares:
    """RBF kernel ridge regression."""

    alpha: float
    gamma: float

    def primal(self, model: Any, X: Array, y: Array) -> float:
        fitted = pairwise_kernels(X, metric="rbf", gamma=self.gamma) @ model.dual_coef_
        return ((y - fitted) ** 2).sum() + self.alpha * model.dual_coef_ @ fitted
