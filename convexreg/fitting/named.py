"""A fit under the names that the formulations give their variables and constraints."""

from typing import Any

import numpy as np

from ..arrays import Array
from .fitted import Fitted
from .result import Fit


def named_values(fitted: Fitted, w: Array | None) -> dict[str, Any]:
    """The value of every variable, and the multiplier of every constraint, that a formulation may name."""
    fit, unit, residual = fitted.fit, fitted.fit.objective.unit, fitted.residual
    (lo, hi), (xi_plus, xi_minus), (alpha, alpha_star) = fitted.box, fitted.slacks, _alphas(fitted)
    # The tables take a slack of next to nothing for none, but the formulation's objective must count it.
    xi_plus = np.where(fitted.beta >= hi, np.maximum(residual - fit.epsilon, 0.0), xi_plus)
    xi_minus = np.where(fitted.beta <= lo, np.maximum(-residual - fit.epsilon, 0.0), xi_minus)
    weight = fitted.by_row(np.where(fitted.data.weight > 0, fitted.data.weight, 1.0))
    unpaid = residual - fit.objective.loss.q * unit / fit.objective.C * fitted.beta / weight
    variables = {
        "w": w,
        "b": fit.intercept,
        "epsilon": fit.epsilon,
        "xi_plus": xi_plus,
        "xi_minus": xi_minus,
        "alpha": alpha,
        "alpha_star": alpha_star,
        "beta": fitted.beta,
    }
    of_primal = {
        "upper_tube": unit * alpha,
        "lower_tube": unit * alpha_star,
        "xi_plus_nonneg": unit * (hi - alpha),
        "xi_minus_nonneg": unit * (-lo - alpha_star),
    }
    of_dual = {
        "balance": unit * fit.intercept,
        "budget": fit.epsilon,
        "alpha_box": xi_plus,
        "alpha_star_box": xi_minus,
        "alpha_nonneg": np.maximum(fit.epsilon - residual, 0.0) * (alpha == 0),
        "alpha_star_nonneg": np.maximum(fit.epsilon + residual, 0.0) * (alpha_star == 0),
        "beta_upper": unit * np.maximum(unpaid - fit.epsilon, 0.0) * (fitted.beta >= hi),
        "beta_lower": unit * np.maximum(-unpaid - fit.epsilon, 0.0) * (fitted.beta <= lo),
        "dropped": unit * residual[fitted.data.weight == 0],
    }
    if w is not None:
        of_dual |= {"orthogonal": w, "correlation_upper": np.maximum(w, 0.0), "correlation_lower": np.maximum(-w, 0.0)}
    if residual.ndim == 2:
        of_primal["non_crossing"] = unit * non_crossing(fit)
    return variables | of_primal | of_dual


def kernel_weights(fit: Fit) -> Array:
    """Each row's weight in w = Σβᵢφ(xᵢ). A pair that is kept apart pushes the lower curve down and the upper one up."""
    assert fit.beta is not None
    return fit.beta if fit.beta.ndim == 1 else fit.beta - np.diff(np.pad(non_crossing(fit), [(0, 0), (1, 1)]), axis=1)


def non_crossing(fit: Fit) -> Array:
    """For each row of positive weight and each pair of neighbouring curves, the multiplier that keeps them apart."""
    assert fit.beta is not None and fit.point is not None
    apart = np.zeros((len(fit.beta), fit.beta.shape[1] - 1))
    if fit.crossings is not None:
        apart[tuple(fit.crossings.T)] = -fit.point.beta[fit.beta.size :][: len(fit.crossings)]
    return apart


def _alphas(fitted: Fitted) -> tuple[Array, Array]:
    """α and α*. When ε is a variable and comes out as zero, a row may need both to fill the budget."""
    fit, spread_out = fitted.fit, fitted.data.spread_out
    if fit.objective.nu is None or fit.point is None or fit.beta is None:
        return np.maximum(fitted.beta, 0.0), np.maximum(-fitted.beta, 0.0)
    n = len(fit.beta)
    return spread_out(fit.point.beta[:n]), spread_out(-fit.point.beta[n : 2 * n])
