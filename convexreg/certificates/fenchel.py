"""The Fenchel gap: a bound on a point's distance from the optimum, from the problem's data and the point alone.

With feasible multipliers β, the gap is a sum of terms that are each nonnegative, so it does not cancel::

    Σ [ℓᵢ(rᵢ) + εᵢ|βᵢ| + ½qᵢβᵢ² − βᵢrᵢ]  +  ½‖Pθ + c − Aᵀβ‖²/P
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isfinite

import numpy as np

from ..arrays import EPS, TINY, Array
from ..linalg.products import times
from ..losses import best_multiplier, conjugate
from ..problem import Point, Problem
from ..targets import scale, scale_beyond_ties
from .certificate import FEASIBILITY, SAFETY, Certificate, from_gap
from .dual_point import DualPoint, dual_points

OUTLIER = 1e3  # times the targets' scale: beyond this a row's loss adds nothing to the size that the gap is held to


@dataclass(frozen=True)
class Solution:
    """A point with its certificate, its residuals and βᵀKβ. ``start`` names where it came from, if anywhere."""

    point: Point
    certificate: Certificate
    residual: Array
    kernel_norm: float
    start: str = ""


def certify(problem: Problem, point: Point, tol: float) -> Certificate:
    """Bound the distance of a point's objective from the optimum."""
    return judge(problem, point, tol).certificate


def judge(problem: Problem, point: Point, tol: float, start: str = "") -> Solution:
    """The point with its certificate."""
    return _judged(problem, point, None if problem.gram is None else problem.gram.times(point.beta), tol, start)


def judge_each(pairs: Sequence[tuple[Problem, Point]], tol: float, start: str) -> Iterator[Solution]:
    """The same for problems that share a kernel, in one pass over it."""
    gram = pairs[0][0].gram
    assert gram is not None and all(problem.gram is gram for problem, _ in pairs)
    for (problem, point), product in zip(pairs, gram.times_each(np.array([p.beta for _, p in pairs])), strict=True):
        yield _judged(problem, point, product, tol, start)


def _judged(problem: Problem, point: Point, product: Array | None, tol: float, start: str) -> Solution:
    residual, kernel_norm = problem.y - times(problem.A, point.theta), 0.0
    if product is not None:
        residual, kernel_norm = residual - product, float(point.beta.dot(product))
    return Solution(point, _certify(problem, point, residual, kernel_norm, tol), residual, kernel_norm, start)


def _certify(problem: Problem, point: Point, residual: Array, kernel_norm: float, tol: float) -> Certificate:
    beta, theta = point.beta, point.theta
    lo, hi, epsilon, q = problem.lo, problem.hi, problem.epsilon, problem.q

    slope, broken = best_multiplier(residual, lo, hi, epsilon, q), 0.0
    if problem.has_constraints:
        rows = (problem.is_constraint & (slope != 0)).nonzero()[0]
        # Huge terms that cancel, as on nearly equal columns, excuse their own rounding and no more.
        breach = np.abs(residual[rows]) - epsilon[rows] - SAFETY * EPS * problem.terms(point, rows)
        broken = (breach / (problem.y_scale + np.abs(problem.y[rows]))).max(initial=0.0)
        slope[rows] = 0.0
    of_slope = conjugate(slope, epsilon, q)
    loss = slope * residual - of_slope
    penalty = 0.5 * (problem.ridge.dot(theta**2) + kernel_norm)
    regular = penalty + problem.cost.dot(theta)
    primal, rounding = float(regular + loss.sum()), problem.rounding(point)
    if not isfinite(primal + rounding):
        return from_gap(np.nan, np.inf, 0.0, tol)
    size = abs(primal)
    if residual.dot(residual) > (far := OUTLIER * rounding / EPS) ** 2:
        size = abs(regular + np.minimum(loss, far * np.abs(slope)).sum())

    inside, outside = point, 0.0
    if np.count_nonzero((clipped := np.minimum(np.maximum(beta, lo), hi)) != beta):
        inside, outside = Point(clipped, theta), np.abs(beta - clipped).max() / problem.multiplier_scale(beta)
    imbalance, edges = problem.imbalance(inside), problem.edges(inside.beta)
    floor = _floor(problem, point, residual, slope, rounding, tol * size) + SAFETY * EPS * size

    def excess(dual: DualPoint) -> float:
        return dual.cost + dual.cost_floor + 2 * size * (dual.widening + dual.widening_floor)

    best = DualPoint(clipped, np.inf, 0.0)
    for dual in dual_points(problem, clipped, imbalance, residual, edges):
        if excess(dual) <= max(tol / 100 * size, floor / SAFETY):
            best = dual
            break
        best = min(best, dual, key=excess)
    # Written with differences, a row whose multiplier is its slope adds exactly zero, however far out it is.
    mismatch = np.abs((slope - best.beta) * residual + (conjugate(best.beta, epsilon, q) - of_slope))
    complementarity = float(mismatch.sum())
    gap = complementarity + best.cost
    if (
        rounding / EPS > OUTLIER * problem.y_scale
        and (own := _in_own_terms(problem, point, mismatch, slope, loss, regular)) > tol
    ):
        size = min(size, complementarity / own)
    if outside and problem.gram is not None:
        gap = (gap**0.5 + np.abs(beta - clipped) @ np.abs(problem.gram.diagonal) ** 0.5) ** 2
    if gap > primal and not problem.cost.any():  # β = 0 is feasible too, and its dual objective is zero
        gap, complementarity = min(gap, abs(primal)), min(complementarity, abs(primal))
    floor += best.cost_floor + 2 * size * best.widening_floor

    # Beside a kink, C times one rounding error can outweigh a penalty that still has to be minimised.
    may_be_zero = floor > 1e-7 * size and (problem.has_squares or penalty <= FEASIBILITY * floor)
    unfitted = _unfitted(problem) if may_be_zero else 0.0
    if problem.has_squares and problem.gram is not None and penalty > 0:
        unfitted = 0.0  # a kernel's rounding grows with the multipliers, and does not make their penalty zero
    return from_gap(
        primal,
        gap,
        floor,
        tol,
        size=size,
        unfitted=unfitted,
        widening=2 * best.widening,
        complementarity=complementarity,
        primal_residual=broken,
        dual_residual=max(outside, _unbalanced(problem, point, imbalance, floor)),
    )


def _in_own_terms(problem: Problem, point: Point, mismatch: Array, slope: Array, loss: Array, rest: float) -> float:
    """The relative gap with each row counted by the size of its own fit.

    One curve of several may follow a far outlier, and its huge losses must not hide the gap of the others.
    """
    fit = np.maximum(problem.terms(point, np.arange(len(loss))) - np.abs(problem.y), problem.y_scale)
    size = np.minimum(loss / fit, OUTLIER * np.abs(slope)).sum() + abs(rest) / fit.max()
    return float((mismatch / fit).sum() / max(size, TINY))


def _floor(problem: Problem, point: Point, residual: Array, slope: Array, rounding: float, wanted: float) -> float:
    """What the rounding errors of the residuals can do to the gap and to the objective.

    An error changes the gap in the first order only on a kink of the loss, and in the second on a curved part.
    """
    distance, largest = np.abs(np.abs(residual) - problem.epsilon), SAFETY * rounding * len(residual) ** 0.5
    rows = (distance <= largest).nonzero()[0]
    width = problem.hi[rows] - problem.lo[rows]
    if problem.has_squares or problem.has_constraints:
        width = np.where(np.isfinite(width) & (problem.q[rows] == 0), width, 0.0)
    width += np.abs(point.beta[rows])
    floor = SAFETY * rounding * width.sum()
    if floor * len(residual) ** 0.5 > wanted:  # it may matter that some rows' terms are far from the typical size
        noise = SAFETY * EPS * problem.terms(point, rows)
        floor = (noise * (distance[rows] <= noise)).dot(width)
    floor += SAFETY * rounding * slope.dot(slope) ** 0.5
    if problem.has_squares:
        floor += (SAFETY * rounding) ** 2 * (1 / problem.q[problem.q > 0]).sum()
    return float(floor)


def _unfitted(problem: Problem) -> float:
    """The objective if each residual were as large as a typical target. No bound, outlier or huge weight sets it."""
    if problem.unfitted is not None:
        return problem.unfitted
    if not (rows := ~problem.is_constraint).any():
        return 0.0
    numbers = problem.lo[rows], problem.hi[rows], 0.0, problem.q[rows]
    y, offset = problem.y[rows], problem.target_offset
    size = scale_beyond_ties(y, offset) or min(problem.y_scale, 10 * scale(y, offset) or np.inf)
    typical = np.full(np.count_nonzero(rows), size)
    by_row = size * (best_multiplier(typical, *numbers) - best_multiplier(-typical, *numbers)) / 2
    return float(np.minimum(by_row, OUTLIER * np.median(by_row)).sum())


def _unbalanced(problem: Problem, point: Point, imbalance: Array, floor: float) -> float:
    """How far the multipliers as they are reported break Aᵀβ = c on the unpenalised columns, relative to its terms."""
    total = np.abs(point.beta).sum() + SAFETY * floor / problem.y_scale
    if problem.gram is None or not total:
        total = max(total, problem.multiplier_scale(point.beta))
    if problem.has_squares:  # such a multiplier is a residual over q, and inherits the residual's rounding
        total += problem.rounding(point) / FEASIBILITY * SAFETY / problem.q.max()
    sizes = (
        problem.column_size
        if problem.gram
        else problem.column_size + SAFETY * EPS / FEASIBILITY * problem.column_offset
    )
    return max(map(abs, (imbalance / sizes)[problem.unpenalised].tolist()), default=0.0) / max(float(total), TINY)
