"""A change of variables that makes the columns of a linear model independent and well conditioned."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from ..arrays import EPS, Array, Matrix, dense
from ..limits import require_memory
from ..linalg.exact import exact_product
from ..linalg.factor import Rows, factor, well_conditioned_cholesky
from ..linalg.inverse import invert
from ..linalg.products import weighted_gram
from ..problem import Point, Problem
from ..threads import blas_threads
from .polish import with_central_intercepts

WELL_CONDITIONED = 1e-5  # the least eigenvalue of the scaled Gram matrix that the solvers take as it is
CANCELLING = 1e8  # times a new column: terms this large leave it under half its digits
EXACT_PRODUCTS = 20_000_000  # rows × columns² that extra precision sums in under a second
MAX_DENSE = 20_000_000  # entries up to which sparse rows may be made dense


@dataclass(frozen=True)
class Conditioned:
    """The ``original`` problem in the coefficients of ``basis``, or as it was if that is None."""

    problem: Problem
    original: Problem
    basis: Array | None = None
    exact: bool = False  # whether products with the basis need extra precision
    name = "orthogonal columns"

    def inward(self, point: Point) -> Point:
        """The point with the same fitted values and penalty. The new columns are orthogonal, so products give it."""
        if self.basis is None:
            return point
        original, n = self.original, len(point.beta)
        penalty = _scaled_ridge(original) * point.theta
        return Point(point.beta, (self.problem.A.T @ (original.A @ point.theta) + penalty @ self.basis) / n)

    def outward(self, point: Point) -> Point:
        """The point in the original coefficients."""
        if self.basis is None:
            return point
        theta = exact_product(self.basis, point.theta[:, None])[:, 0] if self.exact else self.basis @ point.theta
        return with_central_intercepts(self.original, Point(point.beta, theta))


def conditioned(problem: Problem) -> Conditioned:
    """An equivalent problem whose columns are well conditioned.

    Directions that change neither a residual nor the penalty are dropped, so θ is the one of least norm.
    """
    n, d = problem.A.shape
    if problem.gram is not None:
        return Conditioned(problem, problem)
    if np.count_nonzero(problem.ridge) > n and (isinstance(problem.A, np.ndarray) or n * d <= MAX_DENSE):
        return _in_row_space(problem)
    if d <= n or problem.ridge.any():
        require_coefficients(d)
        if is_well_conditioned(problem.A, _scaled_ridge(problem), _magnitude(problem)):
            return Conditioned(problem, problem)
    return _orthogonal(problem)


def _in_row_space(problem: Problem) -> Conditioned:
    """Penalised coefficients end as P⁻¹Aᵀβ, so however many there are, they need only one direction for each row."""
    (n, d), free = problem.A.shape, problem.unpenalised
    require_coefficients(n + len(free))
    # With its largest rows first and its columns pivoted, QR is accurate in each row (Cox and Higham, 1998).
    order = np.argsort(-problem.column_size)
    order = order[problem.ridge[order] > 0]
    root, span = np.sqrt(problem.ridge[order, None]), np.zeros((d, n + len(free)))
    with blas_threads(4 * d * n**2):
        span[order, :n] = qr(dense(problem.A[:, order]).T / root, mode="economic", pivoting=True)[0] / root
        span[free, n:] = np.eye(len(free))
        ridge, offset = np.append(np.ones(n), np.zeros(len(free))), (problem.column_offset + np.zeros(d)) @ abs(span)
        narrow = replace(problem, A=problem.A @ span, ridge=ridge, cost=problem.cost @ span, column_offset=offset)
        turned = _orthogonal(narrow)
        assert turned.basis is not None  # a penalty determines its direction
        return Conditioned(turned.problem, problem, span @ turned.basis)


def _orthogonal(problem: Problem) -> Conditioned:
    (n, d), ridge = problem.A.shape, _scaled_ridge(problem)
    M = factor(Rows(problem.A, np.zeros(n), None, np.zeros(d + 1))).R[:, 1:-1]
    inverse = invert(M, ridge, _magnitude(problem))
    if not inverse.rank or not isinstance(problem.A, np.ndarray) and n * d > MAX_DENSE:
        return Conditioned(problem, problem)
    basis, new_ridge = inverse.root * n**0.5, np.zeros(inverse.rank)
    if ridge.any():  # turn once more, so that the penalty is diagonal again
        _, roots, turn = np.linalg.svd(np.sqrt(problem.ridge)[:, None] * basis)
        basis, new_ridge[: len(roots)] = basis @ turn.T, roots**2
        new_ridge[np.count_nonzero(ridge) :] = 0.0
    cancels = (problem.column_size @ np.abs(basis)).max() > CANCELLING
    exact = cancels and isinstance(problem.A, np.ndarray) and n * d**2 <= EXACT_PRODUCTS and not ridge.any()
    A = exact_product(problem.A, basis) if exact else problem.A @ basis
    turned = replace(problem, A=A, ridge=new_ridge, cost=problem.cost @ basis, column_offset=0.0)
    return Conditioned(turned, problem, basis, exact)


def require_coefficients(count: int) -> None:
    """Refuse a problem whose Newton systems, with a row and a column for each coefficient, do not fit."""
    require_memory(
        8 * 8 * count**2,
        f"A problem with {count:,} coefficients",
        "Use fewer columns or levels, or a model that works on the rows, such as SVR(kernel='linear').",
    )


def _magnitude(problem: Problem) -> Array:
    """The norm of what centring took from each column."""
    return problem.column_offset * len(problem.y) ** 0.5 + np.zeros(len(problem.ridge))


def _scaled_ridge(problem: Problem) -> Array:
    """The penalty, on the scale of AᵀA."""
    return problem.ridge * problem.y_scale / problem.box_scale


def is_well_conditioned(A: Matrix, ridge: Array, magnitude: Array) -> bool:
    """If a sample of the rows is well conditioned, so are they all. A sample of sparse rows would miss columns."""
    n, d = A.shape
    step = max(1, n // (20 * d + 500)) if isinstance(A, np.ndarray) else 1
    sample = A[::step] if step > 1 else A
    gram = weighted_gram(sample, np.full(sample.shape[0], float(step))) + np.diag(ridge)
    size = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    least = WELL_CONDITIONED + 1e2 * np.max(EPS * magnitude / size * (ridge == 0)) ** 2  # rounding is not data
    return well_conditioned_cholesky(gram / np.outer(size, size), least) is not None
