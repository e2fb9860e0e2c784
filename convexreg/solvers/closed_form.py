"""Least squares and ridge regression from a factor, refined against the rows and certified by them."""

from dataclasses import dataclass

import numpy as np

from ..arrays import EPS, Array, squared_norms
from ..certificates.certificate import SAFETY, Certificate, from_gap
from ..linalg.exact import exact_dot, two_product, two_sum
from ..linalg.factor import Factor, Rows
from ..linalg.inverse import Inverse, invert

ALWAYS_EXACT = 4_000  # entries up to which refinement in extra precision costs next to nothing
EXACT_IF_NEEDED = 2_000_000  # and up to which it is worth its cost on ill-conditioned columns
MAX_REFINEMENTS = 8


@dataclass(frozen=True)
class Squares:
    """Σ weightᵢ·(yᵢ − w·xᵢ − b)², through its factor and, if they are at hand, its rows.

    Coefficients are passed as v = (c, w), where c is the fit at the factor's origin. Without an intercept
    the origin is zero and c stays zero.
    """

    factor: Factor
    rows: Rows | None
    intercept: bool

    @property
    def reduced(self) -> Array:
        """A few rows (x, y) on which a model without an intercept has the same sum of squares."""
        return self.factor.R[int(self.intercept) :, 1:]

    @property
    def magnitude(self) -> Array:
        """The norm of each column of X, not centred."""
        return np.sqrt(squared_norms(self.factor.moved(np.zeros(len(self.factor.origin))).R[:, 1:-1], axis=0))

    def with_intercept(self, w: Array) -> Array:
        """v for these coefficients and their best intercept."""
        offset = self.factor.offset
        return np.append(offset[-1] - offset[:-1] @ w if self.intercept else 0.0, w)

    def measure(self, v: Array, low: Array | None = None) -> tuple[float, Array, float]:
        """Σ weight·r, the centred columns' products with the residuals, and the sum of squares.

        With ``low``, the rest of v, all is computed in extra precision.
        """
        signed = np.append(-v, 1.0)
        if self.rows is None:
            residual = self.factor.R @ signed
            sums = np.append(residual @ self.factor.R, residual @ residual)
        elif low is None:
            sums = self.rows.images(signed[:, None])[:, 0]
        else:
            Z = Rows(self.rows.X, self.rows.y, None, self.rows.origin).whole()
            residual, rest = weighted = exact_dot(Z, signed, np.append(-low, 0.0))
            if self.rows.weight is not None:
                product, error = two_product(self.rows.weight, residual)
                weighted = product, error + self.rows.weight * rest
            sums = np.append(exact_dot(Z.T, *weighted)[0], residual @ weighted[0])
        total = sums[0] if self.intercept else 0.0
        return total, sums[1:-2] - total * self.factor.offset[:-1], sums[-1]

    def scales(self, v: Array) -> tuple[Array, float, float]:
        """The columns' norms, the size of the terms in the residuals, and the sum of squares of no fit."""
        norms = np.sqrt(squared_norms(self.factor.R, axis=0))
        return norms[1:-1], float(norms @ np.abs(np.append(v, 1.0))), float(norms[-1] ** 2)


def refine(
    squares: Squares, inverse: Inverse, ridge: float, w: Array, tol: float, steps: int = MAX_REFINEMENTS
) -> tuple[Array, Array, Certificate]:
    """Newton steps from ``w`` to the minimum of the sum of squares plus ridge·‖w‖², as v and its rest.

    The gap is exact: for a quadratic with gradient 2g and Hessian 2H it is gᵀH⁺g.
    """
    M, target = squares.reduced[:, :-1], squares.reduced[:, -1]
    if steps:
        if inverse.rank < len(w):  # drop the part of w that the data do not determine
            w = inverse.times((M @ w) @ M + ridge * w)
        w = w + inverse.times((target - M @ w) @ M - ridge * w)
    v = squares.with_intercept(w)
    entries = np.inf if squares.rows is None else np.prod(squares.rows.X.shape)
    exact = entries <= (EXACT_IF_NEEDED if inverse.ill_conditioned else ALWAYS_EXACT)
    low, last, offset = np.zeros(len(v)), np.inf, squares.factor.offset[:-1]
    for remaining in range(steps, -1, -1):
        total, products, sum_squares = squares.measure(v, low if exact else None)
        gradient = products - ridge * v[1:]
        half = gradient @ inverse.root
        gap = half @ half + total**2 / squares.factor.weight
        norms, size, unfitted = squares.scales(v)
        step = inverse.root @ half
        step = np.append((total / squares.factor.weight - offset @ step) * squares.intercept, step)
        moved = np.abs(step[1:]) @ norms + abs(total) / squares.factor.weight**0.5
        if not remaining or not moved < 0.5 * last or moved <= (1e-6 if exact else 200) * EPS * size:
            break
        (v, low), last = two_sum(v, low + step), moved
        if exact and moved <= 1e3 * EPS * size and gap <= 1e-6 * tol * sum_squares:
            break  # the step only lowered the objective, so the gap just measured still bounds it
    v[1:] *= M.any(axis=0)  # a column of zeros gets exactly zero
    certificate = from_gap(
        float(sum_squares + ridge * v[1:] @ v[1:]),
        float(gap),
        (SAFETY**2 * EPS * size) ** 2,
        tol,
        unfitted=unfitted,
        dual_residual=_unexplained(gradient, norms + ridge**0.5, size, squares),
    )
    return v, low, certificate


def _unexplained(gradient: Array, norms: Array, size: float, squares: Squares) -> float:
    """The gradient relative to its terms. It also covers the directions that the rank left out."""
    rounding = 1e-6 * squares.magnitude  # a column that is constant but for its last digits explains nothing
    return float((np.abs(gradient) / np.maximum((norms + rounding) * size, 1e-300)).max())


def certify_lasso(squares: Squares, v: Array, l1: float, ridge: float, tol: float) -> Certificate:
    """The gap of (sum of squares + ridge·‖w‖²)/2 + l1·‖w‖₁, with the residuals scaled to be dual feasible."""
    total, products, sum_squares = squares.measure(v)
    w, (norms, size, unfitted) = v[1:], squares.scales(v)
    gradient, smooth = products - ridge * w, 0.5 * (sum_squares + ridge * w @ w)
    noise = SAFETY * EPS * size * (norms + squares.factor.weight**0.5 * np.abs(squares.factor.offset[:-1]))
    primal, distance = smooth + l1 * np.abs(w).sum(), 0.5 * total**2 / squares.factor.weight

    def bound(gradient: Array) -> tuple[float, float]:
        shrink = l1 / max(l1, (np.abs(gradient) - noise).max())
        return float(np.abs(l1 * np.abs(w) - shrink * gradient * w).sum()), float((1 - shrink) ** 2 * smooth)

    mismatch, lost = bound(gradient)
    if mismatch + lost > tol / 100 * primal and (moved := _dual_on_support(squares, w, gradient, l1, ridge)):
        other_mismatch, other_lost = bound(moved[0])
        mismatch, lost = min((mismatch, lost), (other_mismatch, 2 * other_lost + moved[1]), key=sum)
    floor = noise @ np.abs(w) + (SAFETY * EPS * size) ** 2
    return from_gap(primal, mismatch + lost + distance, floor, tol, unfitted=unfitted, complementarity=mismatch)


def _dual_on_support(
    squares: Squares, w: Array, gradient: Array, l1: float, ridge: float
) -> tuple[Array, float] | None:
    """A better dual point: the residuals after a Newton step on the support, which rounding in w does not spoil.

    Returns their gradient, and their squared distance from the present residuals.
    """
    M, support = squares.reduced[:, :-1], w.nonzero()[0]
    if not len(support):
        return None
    error = gradient[support] - l1 * np.sign(w[support])
    inverse = invert(M[:, support], np.full(len(support), ridge), np.zeros(len(support)))
    if inverse.rank < len(support):
        return None
    step = inverse.times(error)
    moved = gradient - (M[:, support] @ step) @ M
    moved[support] = l1 * np.sign(w[support])
    return moved, float(error @ step)
