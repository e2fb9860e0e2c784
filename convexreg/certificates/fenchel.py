"""The Fenchel gap."""

from dataclasses import replace

import numpy as np

from ..arrays import EPS, TINY, Array
from ..losses import best_multiplier, conjugate
from ..problem import Problem, Solution
from .certificate import FEASIBILITY, SAFETY, Certificate, from_gap


def certify(problem: Problem, point: Solution, tol: float) -> Certificate:
    """Bound the distance of a point's objective from the optimum.

    The gap is summed as terms that are each nonnegative, so it does not cancel:
    Σ [ℓᵢ(rᵢ) + εᵢ|βᵢ| + ½qᵢβᵢ² − βᵢrᵢ] + ½‖Pθ + c − Aᵀβ‖²/P.
    """
    certificate = _certify(problem, point, tol)
    if problem.gram is not None and certificate.floor > tol:
        # An updated Kβ repeats the rounding errors that the finish has adapted to. A fresh one does not.
        problem.kernel_part(point.beta, afresh=True)
        return _certify(problem, replace(point), tol)
    return certificate


def _certify(problem: Problem, point: Solution, tol: float) -> Certificate:
    beta, theta, residual = point.beta, point.theta, problem.residual(point)
    lo, hi, epsilon, q, hard = problem.lo, problem.hi, problem.epsilon, problem.q, problem.is_constraint
    noise = SAFETY * problem.rounding(point)

    slope = best_multiplier(residual, lo, hi, epsilon, q)
    broken = 0.0
    if problem.has_constraints:
        broken = (np.abs(residual) - epsilon)[hard & (slope != 0)].max(initial=0.0) / (problem.spread + noise / EPS)
        slope[hard] = 0.0
    loss = slope * residual - conjugate(slope, epsilon, q)
    mismatch = np.abs(loss + conjugate(beta, epsilon, q) - beta * residual).sum()
    size = np.abs(beta)

    penalty = 0.5 * (problem.ridge.dot(theta**2) + (beta.dot(problem.kernel_part(beta)) if problem.gram else 0.0))
    total_loss = loss.sum()
    primal = penalty + problem.cost.dot(theta) + total_loss

    # Rounding moves a row's term only if the row lies on a kink of its loss.
    on_kink = (np.abs(np.abs(residual) - epsilon) <= noise).nonzero()[0]
    widths = hi[on_kink] - lo[on_kink]
    if problem.has_squares or problem.has_constraints:
        widths = widths[np.isfinite(widths) & (q[on_kink] == 0)]
    width, total_beta, scale = widths.sum(), size.sum(), problem.multiplier_scale(beta)
    floor = noise * (width + size[on_kink].sum()) + SAFETY * EPS * total_loss
    natural_size = max(scale * len(beta), width) * problem.spread
    if problem.has_squares:
        floor += noise**2 * (1 / q[q > 0]).sum()
        natural_size = max(natural_size, problem.spread**2 * (1 / q[q > 0]).sum())

    stationarity, unbalanced = _stationarity(problem, point, max(total_beta, scale) + SAFETY * floor / problem.spread)
    outside = np.maximum(beta - hi, lo - beta).max(initial=0.0) / scale
    return from_gap(
        primal,
        mismatch + stationarity,
        floor,
        natural_size,
        tol,
        complementarity=mismatch,
        primal_residual=broken,
        dual_residual=max(outside, unbalanced),
        penalised=penalty > SAFETY * floor,
    )


def _stationarity(problem: Problem, point: Solution, total_beta: float) -> tuple[float, float]:
    """The gap that Aᵀβ ≠ Pθ + c leaves, and the dual infeasibility that it is where P = 0.

    A column so large that its sum cannot be resolved beside its penalty counts as unpenalised.
    """
    imbalance, ridge = np.abs(problem.imbalance(point)), problem.ridge
    terms = problem.column_size * total_beta
    if problem.has_squares:  # such a multiplier is a residual over q, and inherits the residual's rounding
        terms = terms + problem.column_size * problem.rounding(point) / FEASIBILITY * SAFETY / problem.q.max()
    relative = imbalance / np.maximum(terms, TINY)
    first_order: Array = imbalance * np.abs(point.theta)
    if len(ridge) == 1 and not ridge[0]:  # a kernel model's one intercept
        return float(first_order[0]), float(relative[0])
    exact = 0.5 * imbalance**2 / np.where(ridge > 0, ridge, 1.0)
    equality = (ridge == 0) | ((relative <= SAFETY**2 * EPS) & (first_order < exact))
    return float(np.where(equality, first_order, exact).sum()), float(relative[equality].max(initial=0.0))
