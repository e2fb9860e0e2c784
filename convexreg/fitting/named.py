"""A fit under the names that the formulations give their variables and constraints."""

import numpy as np

from ..arrays import TINY, Array, Numbers
from .result import DualOfRows, Fit


def named_values(fit: Fit, w: Array | None) -> dict[str, Numbers | None]:
    """The value of every variable, and the multiplier of every constraint, that a formulation may name."""
    unit, residual = fit.model.unit, fit.from_middle
    (lo, hi), (xi_plus, xi_minus), (alpha, alpha_star) = fit.box, fit.slacks, _alphas(fit)
    # The tables take a slack of next to nothing for none, but the formulation's objective must count it.
    xi_plus = np.where(fit.beta >= hi, np.maximum(residual - fit.epsilon, 0.0), xi_plus)
    xi_minus = np.where(fit.beta <= lo, np.maximum(-residual - fit.epsilon, 0.0), xi_minus)
    weight = fit.by_row(np.where(fit.data.weight > 0, fit.data.weight, 1.0))
    unpaid = residual - fit.model.loss.q * unit / fit.model.C * fit.beta / weight
    variables: dict[str, Numbers | None] = {
        "w": w,
        "b": fit.intercept,
        "epsilon": fit.epsilon,
        "xi_plus": xi_plus,
        "xi_minus": xi_minus,
        "alpha": alpha,
        "alpha_star": alpha_star,
        "beta": fit.beta,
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
        "beta_upper": unit * np.maximum(unpaid - fit.epsilon, 0.0) * (fit.beta >= hi),
        "beta_lower": unit * np.maximum(-unpaid - fit.epsilon, 0.0) * (fit.beta <= lo),
        "dropped": unit * residual[fit.data.weight == 0],
    }
    if w is not None:
        of_dual |= {"orthogonal": w, "correlation_upper": np.maximum(w, 0.0), "correlation_lower": np.maximum(-w, 0.0)}
    if residual.ndim == 2 and isinstance(fit.evidence, DualOfRows):
        of_primal["non_crossing"] = unit * _non_crossing(fit.evidence)
    return variables | of_primal | of_dual


def _non_crossing(evidence: DualOfRows) -> Array:
    """For each row of positive weight and each pair of neighbouring curves, the multiplier that keeps them apart."""
    apart = np.zeros((len(evidence.beta), evidence.beta.shape[1] - 1))
    if evidence.crossings is not None:
        apart[tuple(evidence.crossings.T)] = -evidence.point.beta[evidence.beta.size :][: len(evidence.crossings)]
    return apart


def _alphas(fit: Fit) -> tuple[Array, Array]:
    """α and α*. When ε is a variable and comes out as zero, a row may need both to fill the budget."""
    if fit.model.nu is None or not isinstance(evidence := fit.evidence, DualOfRows):
        return np.maximum(fit.beta, 0.0), np.maximum(-fit.beta, 0.0)
    if len(evidence.point.beta) == len(evidence.beta):  # it was solved as a closed tube, which leaves the budget slack
        C, size = fit.box[1], np.abs(fit.beta)
        both = (C - size) * (fit.model.nu * C.sum() - size.sum()) / max(2 * (C - size).sum(), TINY)
        return np.maximum(fit.beta, 0.0) + both, np.maximum(-fit.beta, 0.0) + both
    upper, lower = evidence.point.beta[: 2 * len(evidence.beta)].reshape(2, -1)
    return fit.data.spread_out(upper), fit.data.spread_out(-lower)
