"""Least squares and ridge regression from a factor, with iterative refinement against the rows (Björck, 1967)."""

import numpy as np

from ..arrays import EPS, Array
from ..certificates.certificate import Certificate
from ..certificates.least_squares import Slope, certify_ridge
from ..linalg.exact import two_sum
from ..linalg.inverse import Inverse
from ..linalg.sum_of_squares import Squares

MAX_REFINEMENTS = 8


def refine(squares: Squares, inverse: Inverse, ridge: float, w: Array, tol: float) -> tuple[Array, Array, Certificate]:
    """Newton steps from ``w`` to the minimum of the sum of squares plus ridge·‖w‖², as v and its rest."""
    M, target = squares.reduced[:, :-1], squares.reduced[:, -1]
    if inverse.rank < len(w):  # drop the part of w that the data do not determine
        w = inverse.times((M @ w) @ M + ridge * w)
    used = np.append(True, M.any(axis=0))  # a column of zeros gets exactly zero
    v = used * squares.with_intercept(w + inverse.times((target - M @ w) @ M - ridge * w))
    low, last, offset = np.zeros(len(v)), np.inf, squares.factor.offset[:-1]
    for remaining in range(MAX_REFINEMENTS, -1, -1):
        slope, (norms, size) = Slope.at(squares, inverse, ridge, v, low), squares.scales(v)
        step = inverse.times(slope.gradient)
        step = used * np.append((slope.total / squares.factor.weight - offset @ step) * squares.intercept, step)
        moved = np.abs(step[1:]) @ norms + abs(slope.total) / squares.factor.weight**0.5
        if not remaining or not moved < 0.5 * last or moved <= (1e-6 if slope.exact else 200) * EPS * size:
            break
        (v, low), last = two_sum(v, low + step), moved
        if slope.exact and moved <= 1e3 * EPS * size and slope.gradient @ step[1:] <= 1e-6 * tol * slope.value:
            break  # the step only lowered the objective, so the gap just measured still bounds it
    return v, low, certify_ridge(squares, inverse, ridge, v, slope, tol)
