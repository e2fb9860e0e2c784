"""The proofs for a squared loss without constraints, from the residuals on the rows and the factor of the columns."""

from dataclasses import dataclass

import numpy as np

from ..arrays import EPS, Array, squared_norms
from ..linalg.columns import Columns
from ..linalg.inverse import Inverse, invert
from ..linalg.sum_of_squares import Measured, Squares
from .certificate import COARSEST_FLOOR, SAFETY, Certificate, from_gap

ALWAYS_EXACT = 4_000  # entries up to which sums in extra precision cost next to nothing
EXACT_IF_NEEDED = 2_000_000  # and up to which they are worth their cost on ill-conditioned columns


@dataclass(frozen=True)
class Slope:
    """The sum of squares plus ridge·‖w‖² at one point: its ``value``, and half of minus its gradient.

    ``total`` is that gradient's entry for the intercept. If ``exact``, they were summed in extra precision.
    """

    value: float
    gradient: Array
    total: float
    exact: bool

    @classmethod
    def at(cls, squares: Squares, inverse: Inverse, ridge: float, v: Array, low: Array) -> "Slope":
        """Measured on the rows, at v + low."""
        entries = np.inf if squares.rows is None else np.prod(squares.rows.X.shape)
        exact = bool(entries <= (EXACT_IF_NEEDED if inverse.ill_conditioned else ALWAYS_EXACT))
        total, products, sum_squares = squares.measure(v, low if exact else None)
        return cls(float(sum_squares + ridge * v[1:] @ v[1:]), products - ridge * v[1:], float(total), exact)


def certify_ridge(squares: Squares, inverse: Inverse, ridge: float, v: Array, slope: Slope, tol: float) -> Certificate:
    """A quadratic with gradient 2g and Hessian 2H lies exactly gᵀH⁺g above its minimum."""
    half = slope.gradient @ inverse.root
    gap = half @ half + slope.total**2 / squares.factor.weight
    norms, size = squares.scales(v)
    if ridge and inverse.rank < len(norms):  # in the directions that the inverse leaves out, H is the penalty alone
        M, step = squares.reduced[:, :-1], inverse.root @ half
        left = slope.gradient - (M @ step) @ M - ridge * step
        gap = (gap**0.5 + np.linalg.norm(left) / ridge**0.5) ** 2
    rounding = 1e-6 * squares.magnitude  # a column that is constant but for its last digits explains nothing
    unexplained = np.abs(slope.gradient) / np.maximum((norms + ridge**0.5 + rounding) * size, 1e-300)
    floor = ((2 if slope.exact else SAFETY**2) * EPS * size) ** 2  # extra precision leaves only that of v itself
    value = slope.value
    if floor > min(tol, COARSEST_FLOOR) * value and slope.exact and not squares.intercept:
        # With no intercept still to be rounded, v is what is returned, so the cost of its rounding can be measured.
        value = Slope.at(squares, inverse, ridge, v, 0 * v).value
        gap = 2 * gap + max(value - slope.value, 0.0)  # the factor may know the weakest direction to one digit only
        if gap <= max(tol, COARSEST_FLOOR) * value:
            floor = min(floor, COARSEST_FLOOR * value)
    unfitted = squares.unfitted if floor > COARSEST_FLOOR * value else 0.0
    return from_gap(value, min(gap, value), floor, tol, unfitted=unfitted, dual_residual=unexplained.max())


class _Lasso:
    """The parts of the gap of (sum of squares + ridge·‖w‖²)/2 + l1·‖w‖₁, at one v or at each row of several.

    ``noise`` is the rounding of each column's product with the residuals. Any vector can serve as the dual point, so
    the residuals' own errors do not count in that.
    """

    def __init__(self, squares: Squares | Columns, v: Array, measured: Measured, l1: Array, ridge: Array) -> None:
        (total, products, sum_squares), (norms, size) = measured, squares.scales(v)
        self.w, self.l1 = v[..., 1:], l1
        self.gradient = products - ridge[..., None] * self.w
        self.smooth = (sum_squares + ridge * (self.w**2).sum(axis=-1)) / 2
        self.primal = self.smooth + l1 * np.abs(self.w).sum(axis=-1)
        self.distance = total**2 / squares.weight / 2  # from the best intercept
        length = SAFETY * EPS * (sum_squares**0.5 + SAFETY * EPS * size)
        self.noise = np.multiply.outer(length, norms + squares.weight**0.5 * np.abs(squares.offset[:-1]))
        self.floor = (self.noise * np.abs(self.w)).sum(axis=-1) + (SAFETY * EPS * size) ** 2

    def bound(self, gradient: Array) -> tuple[Array, Array]:
        """The two parts of the gap, when residuals with this gradient are scaled to be dual feasible."""
        shrink = self.l1 / np.maximum(self.l1, (np.abs(gradient) - self.noise).max(axis=-1))
        mismatch = self.l1[..., None] * np.abs(self.w) - shrink[..., None] * gradient * self.w
        return np.abs(mismatch).sum(axis=-1), (1 - shrink) ** 2 * self.smooth

    @property
    def doubt(self) -> Array:
        """The noise of the columns whose gradient may be as steep as the penalty."""
        return self.noise * (np.abs(self.gradient) + self.noise > self.l1[..., None])


def certify_lasso(squares: Squares, v: Array, l1: float, ridge: float, tol: float) -> Certificate:
    """The lasso's gap, with a better dual point and a sharper floor from the factor where those are needed."""
    parts = _Lasso(squares, v, squares.measure(v), np.array(l1), np.array(ridge))
    primal, (mismatch, lost) = float(parts.primal), map(float, parts.bound(parts.gradient))
    if mismatch + lost > tol / 100 * primal and (moved := _dual_on_support(squares, v[1:], parts.gradient, l1, ridge)):
        other_mismatch, other_lost = map(float, parts.bound(moved[0]))
        mismatch, lost = min((mismatch, lost), (other_mismatch, 2 * other_lost + moved[1]), key=sum)
    floor = float(parts.floor) + _unseen(squares, parts.doubt, primal / l1, ridge, tol * primal / 10)
    unfitted = squares.unfitted if floor > COARSEST_FLOOR * primal else 0.0
    gap = min(mismatch + lost + float(parts.distance), primal)
    return from_gap(primal, gap, floor, tol, unfitted=unfitted, complementarity=mismatch)


def certify_each(columns: Columns, V: Array, l1: Array, ridge: Array, tol: float) -> tuple[list[Certificate], Measured]:
    """The gap at each row of V, from one pass over the columns. With no factor, it makes no decision on rank.

    Either all have an L1 penalty or none has. Without one, the Hessian is at least ridge·I, so a gradient g leaves at
    most ‖g‖²/2·ridge.
    """
    parts = _Lasso(columns, V, measured := columns.measure(V), l1, ridge)
    if l1.all():
        (mismatch, lost), floor = parts.bound(parts.gradient), parts.floor + parts.doubt.max(axis=1) * parts.primal / l1
    else:
        steepest = squared_norms(parts.gradient, axis=1) ** 0.5 + squared_norms(parts.noise, axis=1) ** 0.5
        mismatch, lost, floor = 0 * l1, steepest**2 / ridge / 2, parts.floor
    rows = np.transpose([parts.primal, np.minimum(mismatch + lost + parts.distance, parts.primal), floor, mismatch])
    return [
        from_gap(primal, gap, floor, tol, complementarity=own) for primal, gap, floor, own in rows.tolist()
    ], measured


def _unseen(squares: Squares, noise: Array, reach: float, ridge: float, harmless: float) -> float:
    """What an error of ``noise`` in the gradient can hide, when the optimal w is not known.

    Its L1 norm is at most ``reach``. If that is too coarse a bound, the curvature of the squares gives another.
    """
    by_penalty, doubtful = float(noise.max() * reach), noise.nonzero()[0]
    if by_penalty <= harmless:
        return by_penalty
    root = invert(squares.reduced[:, doubtful], np.full(len(doubtful), ridge), squares.magnitude[doubtful]).root
    return min(by_penalty, float(noise[doubtful] ** 2 @ squared_norms(root, axis=1)))


def _dual_on_support(
    squares: Squares, w: Array, gradient: Array, l1: float, ridge: float
) -> tuple[Array, float] | None:
    """A better dual point: the residuals after a Newton step on the support, which rounding in w does not spoil.

    Returns their gradient, and their squared distance from the present residuals.
    """
    M, support = squares.reduced[:, :-1], w.nonzero()[0]
    if not len(support):
        return None
    used, wanted = M[:, support], l1 * np.sign(w[support])
    inverse = invert(used, np.full(len(support), ridge), np.zeros(len(support)))
    moved, step = gradient.copy(), np.zeros(len(support))
    for _ in range(3):
        change = inverse.times(moved[support] - wanted)
        moved -= (used @ change) @ M
        moved[support] -= ridge * change
        step += change
    return moved, float(np.sum((used @ step) ** 2) + ridge * step @ step)
