"""Array types, and the few operations that must read the same for dense and sparse matrices."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a dense array or a SciPy sparse one, for which SciPy gives no types
Real: TypeAlias = float | np.floating  # in float32 or in float64
Numbers: TypeAlias = Array | float  # one for each row or curve, or one for all

EPS = float(np.finfo(float).eps)
TINY = 1e-290  # stands in for zero as a divisor
TILE_ENTRIES = 65_536  # 512 kB of float64, which stays in a core's own cache
_WALL = np.array([0.0, np.inf])


def dense(matrix: Matrix) -> Array:
    """The matrix as a NumPy array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def squared_norms(matrix: Matrix, axis: int) -> Array:
    """Sum of squares down the columns (axis 0) or along the rows (axis 1)."""
    if isinstance(matrix, np.ndarray):
        return np.einsum("ij,ij->j" if axis == 0 else "ij,ij->i", matrix, matrix)
    return np.asarray(matrix.multiply(matrix).sum(axis=axis)).ravel()


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    """diag(factors) @ matrix."""
    if isinstance(matrix, np.ndarray):
        return matrix * factors[:, None]
    return sparse.diags_array(factors) @ matrix


def stack_rows(blocks: list[Matrix]) -> Matrix:
    """The blocks one above another: sparse if the first one is."""
    if isinstance(blocks[0], np.ndarray):
        return np.vstack([dense(block) for block in blocks])
    return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")


def tiles(n_rows: int, n_columns: int, at_least: int = 64) -> list[slice]:
    """Row ranges that cut a matrix into cache-sized pieces."""
    step = max(at_least, TILE_ENTRIES // max(n_columns, 1))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def typical(values: Array) -> Array:
    """A middle entry of each column, from an even sample of the rows.

    It is one of the column's own values, so subtracting it turns a constant column into exact zeros.
    """
    sample = values[:: max(1, len(values) // 31)]
    return np.sort(sample, axis=0)[len(sample) // 2]


# NumPy calls under names of their own, so that compiled code can have a loop in their place: see linalg/in_numba.py.


def largest(values: Array) -> float:
    """The largest size of an entry, or zero if there is none."""
    return np.abs(values).max(initial=0.0)


def total_size(values: Array) -> float:
    """‖values‖₁."""
    return np.abs(values).sum()


def inner_product(a: Array, b: Array) -> float:
    """a·b."""
    return a.dot(b)


def places(mask: Array) -> Array:
    """Where the mask is true."""
    return mask.nonzero()[0]


def lowest_place(values: Array) -> int:
    """Where the values are lowest."""
    return int(values.argmin())


def kth_highest(values: Array, k: int) -> float:
    """The value that k of them reach."""
    return float(np.partition(values, -k)[-k])


def taken(values: Array, rows: Array) -> Array:
    """values[rows]."""
    return values[rows]


def replaced(values: Array, rows: Array, new: Array) -> Array:
    """A copy with ``new`` values on these rows."""
    values = values.copy()
    values[rows] = new
    return values


def either(mask: Array, a: Array, b: Array) -> Array:
    """a where the mask is true, and b elsewhere."""
    return np.where(mask, a, b)


def clamped(values: Array, lo: Array, hi: Array) -> Array:
    """The values, brought between lo and hi. On short arrays it is several times quicker than np.clip."""
    return np.minimum(np.maximum(values, lo), hi)


def walls(mask: Array) -> Array:
    """Infinity where the mask is true, and zero elsewhere. It is several times quicker than np.where."""
    return _WALL.take(mask)


def appended(rows: Array, count: int, row: Array) -> Array:
    """A matrix with ``row`` after the first ``count`` of ``rows``. It is the same one, unless that was full."""
    rows = rows if count < len(rows) else np.concatenate([rows, np.empty_like(rows)])
    rows[count] = row
    return rows
