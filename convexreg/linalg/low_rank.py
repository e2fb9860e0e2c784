"""Factors of a kernel matrix: a pivoted Cholesky factor, and the nearest semidefinite matrix (Higham, 1988)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..arrays import EPS, Array, squared_norms
from ..limits import require_memory, require_repair
from ..threads import blas_threads
from .gram import Gram

CANDIDATES = 128  # rows looked at for each batch of pivots
PIVOT_RANGE = 1e-2  # a pivot is at least this share of the largest one left, which keeps the factor stable


def pivoted_cholesky(gram: Gram, tolerance: float, max_rank: float) -> tuple[Array, Array] | None:
    """Features F with K = F·Fᵀ to within ``tolerance`` on the diagonal, and the pivot rows.

    F[pivots] is lower triangular. Returns None if the rank is above ``max_rank``.
    """
    n = len(gram.diagonal)
    left, everything = gram.diagonal.copy(), np.arange(n)
    columns, pivots = np.empty((0, n)), np.empty(0, int)
    while (largest := left.max()) > tolerance:
        least = max(tolerance, PIVOT_RANGE * largest)
        eligible = (left > least).nonzero()[0]
        rows = np.union1d(eligible[:: 1 + len(eligible) // CANDIDATES], [left.argmax()])
        remainder = gram.block(rows, rows) - columns[:, rows].T @ columns[:, rows]
        L, order, rank, _ = lapack.dpstrf(remainder, tol=least, lower=True)
        left[rows] = np.minimum(left[rows], remainder.diagonal())
        if not remainder.diagonal().max() > least:
            continue
        if len(pivots) + rank > max_rank:
            return None
        require_memory(
            16 * n * (len(pivots) + rank),
            f"A factor of the kernel matrix on {n:,} rows",
            "Use fewer rows, or scikit-learn's Nystroem features before a linear model.",
        )
        new = rows[order[:rank] - 1]
        rest = gram.block(new, everything) - columns[:, new].T @ columns
        added = solve_triangular(L[:rank, :rank], rest, lower=True, check_finite=False)
        columns, pivots = np.vstack([columns, added]), np.concatenate([pivots, new])
        left -= squared_norms(added, axis=0)
        left[pivots] = 0.0
    return columns.T, pivots


@dataclass(frozen=True)
class Repair:
    """The nearest positive semidefinite matrix to K, which is K with its negative eigenvalues set to zero."""

    values: Array
    vectors: Array

    @property
    def change(self) -> float:
        """The Frobenius norm of the change, relative to that of K."""
        return float(np.linalg.norm(np.minimum(self.values, 0)) / np.linalg.norm(self.values))

    @property
    def rounding(self) -> float:
        """The size below which an eigenvalue cannot be told from zero."""
        return float(8 * EPS * np.abs(self.values).max())

    def matrix(self) -> Array:
        """The repaired matrix."""
        features = self.vectors * np.sqrt(np.maximum(self.values, 0))
        return features @ features.T

    def project(self, beta: Array) -> Array:
        """Weights for which the original kernel predicts what ``beta`` does with the repaired one."""
        negative = self.vectors[:, self.values < -self.rounding]
        return beta - negative @ (negative.T @ beta)


def repair_if_indefinite(K: Array) -> Repair | None:
    """None if the symmetric matrix K is positive semidefinite to rounding, which a Cholesky factor proves."""
    n = len(K)
    shift = 8 * n * EPS * np.abs(K.diagonal()).max() + 1e-300
    packed = lapack.dtrttf(K.T, uplo="L")[0]  # half the memory of a copy
    packed[_packed_diagonal(n)] += shift
    with blas_threads(n**3 / 3):
        if not lapack.dpftrf(n, packed, uplo="L", overwrite_a=True)[1]:
            return None
        del packed
        require_repair(n)
        return Repair(*np.linalg.eigh(K))


def _packed_diagonal(n: int) -> Array:
    """Where LAPACK's rectangular full packed form of a lower triangle keeps the diagonal."""
    even = n % 2 == 0
    step = n + even + 1
    return np.concatenate([even + step * np.arange((n + 1) // 2), n * (not even) + step * np.arange(n // 2)])
