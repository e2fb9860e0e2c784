"""Least squares and its penalised forms. Parameters are scaled as in scikit-learn."""

from functools import partial
from typing import Any

import cvxpy as cp

from .. import model
from .formulation import Formulation
from .inputs import Inputs, constant, linear_model


def least_squares(X: Any, y: Any, *, fit_intercept: bool = True, sample_weight: Any = None) -> Formulation:
    """Minimise ‖y − Xw − b‖², with no constraints.

    Examples
    --------
    >>> import convexreg as cr
    >>> f = least_squares([-2, 1, 4], [1, 5, 6])
    >>> cr.solve(f).variables["w"].round(4)
    array([0.8333])
    """
    data = Inputs(X, y, sample_weight, fit_intercept=fit_intercept)
    _, prediction = linear_model(data.features(), fit_intercept)

    objective = cp.Minimize(data.sum_squares(data.y - prediction))
    return Formulation(objective, {}, data.source(partial(model.ridge, 0.0, fit_intercept)))


def ridge(
    X: Any, y: Any, *, alpha: Any = 1.0, fit_intercept: bool = True, kernel: Any = "linear", sample_weight: Any = None
) -> Formulation:
    """Minimise ‖y − Xw − b‖² + α‖w‖².

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.solve(ridge([-2, 1, 4], [1, 5, 6], alpha=2)).variables["w"].round(4)
    array([0.75])
    """
    data = Inputs(X, y, sample_weight, kernel, alpha=alpha, fit_intercept=fit_intercept)
    w, prediction = linear_model(data.features(), fit_intercept)

    objective = cp.Minimize(data.sum_squares(data.y - prediction) + constant(alpha, "lambda") * cp.sum_squares(w))
    return Formulation(objective, {}, data.source(partial(model.ridge, alpha, fit_intercept)))


def kernel_ridge(X: Any, y: Any, *, alpha: Any = 1.0, kernel: Any = "linear", sample_weight: Any = None) -> Formulation:
    """Minimise ‖y − Φw‖² + α‖w‖², where ΦΦᵀ = K. As in scikit-learn, there is no intercept.

    Examples
    --------
    >>> list(kernel_ridge([-2, 1, 4], [1, 5, 6], kernel="rbf").variables)
    ['w']
    """
    return ridge(X, y, alpha=alpha, fit_intercept=False, kernel=kernel, sample_weight=sample_weight)


def lasso(X: Any, y: Any, *, alpha: Any = 1.0, fit_intercept: bool = True, sample_weight: Any = None) -> Formulation:
    """Minimise ‖y − Xw − b‖²/2n + α‖w‖₁.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.solve(lasso([-2, 1, 4], [1, 5, 6], alpha=5)).variables["w"].round(9)
    array([0.])
    """
    return elastic_net(X, y, alpha=alpha, l1_ratio=1.0, fit_intercept=fit_intercept, sample_weight=sample_weight)


def elastic_net(
    X: Any, y: Any, *, alpha: Any = 1.0, l1_ratio: float = 0.5, fit_intercept: bool = True, sample_weight: Any = None
) -> Formulation:
    """Minimise ‖y − Xw − b‖²/2n + α·(ρ‖w‖₁ + (1 − ρ)‖w‖²/2), where ρ is ``l1_ratio``.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.solve(elastic_net([-2, 1, 4], [1, 5, 6], alpha=2)).variables["w"].round(4)
    array([0.5714])
    """
    data = Inputs(X, y, sample_weight, alpha=alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    w, prediction = linear_model(data.features(), fit_intercept)
    source = data.source(partial(model.elastic_net, alpha, l1_ratio, fit_intercept))
    rho, rest = constant(l1_ratio, "rho"), constant(1 - l1_ratio, "(1 - rho)")

    penalty = cp.norm1(w) if l1_ratio == 1 else rho * cp.norm1(w) + rest * cp.sum_squares(w) / 2
    loss = data.sum_squares(data.y - prediction) / (2 * data.count)
    return Formulation(cp.Minimize(loss + constant(alpha, "lambda") * penalty), {}, source)
