"""Other libraries at their default tolerances, each behind scikit-learn's ``fit``."""

from importlib import import_module
from typing import Any, Self

import numpy as np
from scipy import sparse

from convexreg.arrays import Array


def imported(path: str, **parameters: Any) -> Any:
    """An estimator by its dotted name, so that a missing library is noticed only when it is timed."""
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)(**parameters)


class Lstsq:
    """``numpy.linalg.lstsq`` with a column of ones."""

    def fit(self, X: Array, y: Array) -> Self:
        solution = np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0]
        self.coef_, self.intercept_ = solution[:-1], solution[-1]
        return self


class ReHLine:
    """ReHLine's linear SVR."""

    def __init__(self, C: float) -> None:
        self.model = imported("rehline.plqERM_Ridge", loss={"name": "svr", "epsilon": 0.1}, C=C)

    def fit(self, X: Array, y: Array) -> Self:
        self.model.fit(np.column_stack([X, np.ones(len(y))]), y)
        self.coef_, self.intercept_ = self.model.coef_[:-1], self.model.coef_[-1]
        return self


class QuantReg:
    """statsmodels' quantile regression."""

    def __init__(self, level: float) -> None:
        self.level, self.api = level, import_module("statsmodels.api")

    def fit(self, X: Array, y: Array) -> Self:
        solution = self.api.QuantReg(np.asarray(y), np.column_stack([X, np.ones(len(y))])).fit(self.level).params
        self.coef_, self.intercept_ = solution[:-1], solution[-1]
        return self


class KernelDualByHand:
    """The RBF SVR dual, written in CVXPY and solved by OSQP."""

    def __init__(self, C: float, gamma: float) -> None:
        self.C, self.gamma, self.cp = C, gamma, import_module("cvxpy")

    def fit(self, X: Array, y: Array) -> Self:
        cp, squares = self.cp, (X**2).sum(axis=1)
        K = np.exp(-self.gamma * (squares[:, None] + squares - 2 * X @ X.T))
        alpha, alpha_star = cp.Variable(len(y)), cp.Variable(len(y))
        beta = alpha - alpha_star
        cost = cp.quad_form(beta, cp.psd_wrap(K)) / 2 + 0.1 * cp.sum(alpha + alpha_star) - y @ beta
        balance = cp.sum(beta) == 0
        box = [alpha >= 0, alpha <= self.C, alpha_star >= 0, alpha_star <= self.C]
        cp.Problem(cp.Minimize(cost), [balance, *box]).solve(solver="OSQP")
        self.dual_coef_, self.support_, self.intercept_ = beta.value, np.arange(len(y)), balance.dual_value
        return self


class PrimalByHand:
    """A linear model with optional constraints G·w ≤ h, written in CVXPY and solved by OSQP."""

    def __init__(self, loss: str, C: float = 1.0, G: Array | None = None, h: Array | None = None) -> None:
        self.loss, self.C, self.G, self.h, self.cp = loss, C, G, h, import_module("cvxpy")

    def fit(self, X: Array, y: Array) -> Self:
        cp, X, y = self.cp, X if sparse.issparse(X) else np.asarray(X), np.asarray(y)
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        residual, constraints = y - X @ w - b, [] if self.G is None else [self.G @ w <= self.h]
        if self.loss == "squared":
            cost = cp.sum_squares(residual)
        elif self.loss == "median":
            cost = cp.norm1(residual) / 2
        else:
            xi_plus, xi_minus = cp.Variable(len(y)), cp.Variable(len(y))
            cost = cp.sum_squares(w) / 2 + self.C * cp.sum(xi_plus + xi_minus)
            constraints += [residual <= 0.1 + xi_plus, -residual <= 0.1 + xi_minus, xi_plus >= 0, xi_minus >= 0]
        cp.Problem(cp.Minimize(cost), constraints).solve(solver="OSQP")
        self.coef_, self.intercept_ = w.value, b.value
        return self
