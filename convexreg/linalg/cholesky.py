"""A Cholesky factor that is updated as rows join and leave (Gill, Golub, Murray and Saunders, 1974), compiled.

R is upper triangular, and RᵀR is K plus a diagonal, on the first m rows of ``order``. It fills a corner of its array.
"""

import numpy as np

from ..arrays import EPS, Array
from .jit import inner

JITTER = 200 * EPS  # relative, on the diagonal: equal rows stay solvable


@inner
def subtract(target: Array, factor: float, source: Array) -> None:
    """target −= factor·source."""
    for i in range(len(target)):
        target[i] -= factor * source[i]


@inner
def copy(source: Array, target: Array) -> None:
    """Write the source over the start of the target."""
    for i in range(len(source)):
        target[i] = source[i]


@inner
def dot(a: Array, b: Array) -> float:
    """a·b."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def forward(R: Array, m: int, vectors: Array) -> None:
    """Overwrite the first m entries of each of ``vectors`` with R⁻ᵀ times them, in one pass over R."""
    for i in range(m):
        for k in range(len(vectors)):
            if vectors[k, i]:
                vectors[k, i] /= R[i, i]
                subtract(vectors[k, i + 1 : m], vectors[k, i], R[i, i + 1 : m])


@inner
def backward(R: Array, m: int, vector: Array) -> None:
    """Overwrite the vector with R⁻¹ times it."""
    for i in range(m - 1, -1, -1):
        vector[i] = (vector[i] - dot(R[i, i + 1 : m], vector[i + 1 : m])) / R[i, i]


@inner
def extend(R: Array, order: Array, m: int, count: int, K: Array, diagonal: float) -> None:
    """Take in the ``count`` rows of ``order`` after the first m."""
    columns = np.empty((count, m + count))
    for k in range(count):
        source = K[order[m + k]]
        for j in range(m + k + 1):
            columns[k, j] = source[order[j]]
    forward(R, m, columns)
    for k in range(count):
        column, own = columns[k], columns[k, m + k]
        for j in range(m, m + k):
            column[j] = (column[j] - dot(column[:j], columns[j - m, :j])) / R[j, j]
        for j in range(m + k):
            R[j, m + k] = column[j]
        R[m + k, m + k] = np.sqrt(max(own - dot(column[: m + k], column[: m + k]), 0.0) + JITTER * own + diagonal)


@inner
def remove(R: Array, order: Array, m: int, place: int) -> None:
    """Take out the row at this place in the order. Givens rotations make R a triangle again."""
    carried = np.empty(m)
    for i in range(place + 1):
        copy(R[i, place + 1 : m], carried[place:])
        copy(carried[place : m - 1], R[i, place:])
    for i in range(place, m - 1):
        order[i] = order[i + 1]
        kept, source, out = carried[i : m - 1], R[i + 1, i + 1 : m], R[i, i : m - 1]
        length = np.sqrt(kept[0] * kept[0] + source[0] * source[0])
        cosine, sine = kept[0] / length, source[0] / length
        for j in range(len(out)):
            out[j], kept[j] = cosine * kept[j] + sine * source[j], cosine * source[j] - sine * kept[j]
