"""Huber and quantile regression."""

from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from .. import model
from .formulation import Formulation
from .inputs import Inputs, constant, linear_model


def huber(
    X: Any, y: Any, *, delta: float = 1.0, alpha: float = 0.0, fit_intercept: bool = True, sample_weight: Any = None
) -> Formulation:
    """Minimise Σ h(y − Xw − b) + α‖w‖²/2, where h(r) is r²/2 up to |r| = δ and δ|r| − δ²/2 beyond.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.solve(huber([0, 1, 2, 3, 4], [0, 1, 50, 3, 4], delta=1)).variables["w"].round(6)
    array([1.])
    """
    data = Inputs(X, y, sample_weight, delta=delta, alpha=alpha, fit_intercept=fit_intercept)
    w, prediction = linear_model(data.features(), fit_intercept)

    objective = data.total(cp.huber(data.y - prediction, constant(delta, "delta"))) / 2
    if alpha:
        objective += constant(alpha, "lambda") * cp.sum_squares(w) / 2
    return Formulation(cp.Minimize(objective), {}, data.source(partial(model.huber, delta, alpha, fit_intercept)))


def quantile(
    X: Any,
    y: Any,
    *,
    quantile: Any = 0.5,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    kernel: Any = "linear",
    sample_weight: Any = None,
) -> Formulation:
    """Minimise Σ(τ·ξ⁺ + (1 − τ)·ξ⁻) + α‖w‖²/2, where the slacks are the residual's two parts.

    For a list of levels, each variable has a column a level, from the lowest up, and the constraint
    ``non_crossing`` keeps the fits in order on every row.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.solve(quantile([0, 1, 2, 3, 4], [0, 1, 50, 3, 4])).variables["w"].round(6)
    array([1.])
    """
    data = Inputs(X, y, sample_weight, kernel, quantile=quantile, alpha=alpha, fit_intercept=fit_intercept)
    X, levels = data.features(), np.shape(quantile) if np.size(quantile) > 1 else ()
    y = constant(np.multiply.outer(data.data.y, np.ones(levels)), "y")
    tau = constant(np.sort(quantile) if levels else float(np.ravel(quantile)[0]), "tau")

    w = cp.Variable((X.shape[1], *levels), name="w")
    xi_plus, xi_minus = cp.Variable(y.shape, name="xi_plus"), cp.Variable(y.shape, name="xi_minus")
    prediction = X @ w
    if fit_intercept:
        b = cp.Variable((1, *levels) if levels else (), name="b")
        prediction = prediction + (constant(np.ones((data.n, 1)), "1") @ b if levels else b)

    objective = data.total(xi_plus @ tau + xi_minus @ (1 - tau) if levels else tau * xi_plus + (1 - tau) * xi_minus)
    if alpha:
        objective += constant(alpha, "lambda") * cp.sum_squares(w) / 2
    constraints = {
        "upper_tube": y - prediction <= xi_plus,
        "lower_tube": prediction - y <= xi_minus,
        "xi_plus_nonneg": xi_plus >= 0,
        "xi_minus_nonneg": xi_minus >= 0,
    }
    if levels:
        counted = slice(None) if data.data.kept is None else data.data.kept
        constraints["non_crossing"] = prediction[counted, :-1] <= prediction[counted, 1:]
    source = data.source(partial(model.quantile, quantile, alpha, fit_intercept))
    return Formulation(cp.Minimize(objective), constraints, source)
