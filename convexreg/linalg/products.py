"""Products with a tall matrix, on threads when it is large."""

import numpy as np

from .. import thresholds
from ..arrays import Array, Matrix, dense, scale_rows, tiles
from ..threads import map_threads

N_PARTS = 8


def _parts(A: Array) -> list[slice]:
    return tiles(len(A), A.shape[1], at_least=len(A) // N_PARTS + 1)


def times(A: Matrix, vector: Array) -> Array:
    """A @ vector."""
    if A.size < thresholds.LARGE_MATRIX or not isinstance(A, np.ndarray):
        return A.dot(vector)
    return np.concatenate(map_threads(lambda rows: A[rows] @ vector, _parts(A), 100 * A.size))


def transposed_times(A: Matrix, vector: Array) -> Array:
    """Aᵀ @ vector."""
    if A.size < thresholds.LARGE_MATRIX or not isinstance(A, np.ndarray):
        return A.T.dot(vector)
    return np.sum(map_threads(lambda rows: vector[rows] @ A[rows], _parts(A), 100 * A.size), axis=0)


def weighted_gram(A: Matrix, weights: Array) -> Array:
    """Aᵀ·diag(weights)·A for nonnegative weights."""
    if not isinstance(A, np.ndarray) and A.nnz > thresholds.FEW_NONZEROS:
        from .loops import (
            sparse_gram,  # imports Numba; SciPy's product builds a sparse result, ten times slower
        )

        A = A.tocsr()
        return sparse_gram(A.indptr.astype(np.int64), A.indices.astype(np.int64), A.data, weights, A.shape[1])
    roots, (n, d) = np.sqrt(weights), A.shape

    def product(part: Matrix, scales: Array) -> Array:
        scaled = scale_rows(part, scales)
        return dense(scaled.T @ scaled)

    flops = A.size * (d + 50)
    if flops < thresholds.WORTH_THREADS or not isinstance(A, np.ndarray):
        return product(A, roots)
    parts = tiles(n, d, at_least=max(min(4 * d, n // 2 + 1), n // 64))
    return sum(map_threads(lambda rows: product(A[rows], roots[rows]), parts, flops), np.zeros((d, d)))
