"""Compiled loops that evaluate, gather and sum kernel values without temporary matrices."""

from collections.abc import Callable
from math import factorial, log

import numpy as np
from numba import types
from numba.extending import overload

from ..arrays import Array, Real
from .jit import compiled, helper

TILE = 256  # points at a time: their coordinates and distances stay in the first-level cache
STRIDE = TILE + 16  # a power of two would put every line of the tile on the same cache sets
UNROLL = 4  # coordinates at a time; callers pad the points with zero columns to a multiple of this


def _series(degree: int, kind: type[np.floating]) -> tuple[np.floating, ...]:
    """Coefficients, highest first, of a near-best polynomial for 2^x on [−½, ½] that is exactly 1 at 0."""
    slope = np.polynomial.Polynomial([log(2) ** (k + 1) / factorial(k + 1) for k in range(20)])
    economised = slope.convert(domain=[-0.5, 0.5], kind=np.polynomial.Chebyshev).truncate(degree)
    return tuple(kind(c) for c in [*economised.convert(kind=np.polynomial.Polynomial).coef[::-1], 1.0])


def exp2(x: Real) -> Real:
    """2^x for x ≤ 0, in the precision of x. Unlike the C library's, its compiled form vectorises."""
    raise NotImplementedError("Only compiled code calls this.")


@overload(exp2, strict=False, jit_options={"fastmath": {"contract", "nnan", "nsz"}, "forceinline": True})
def _exp2(x: types.Float) -> Callable[[Real], Real]:
    single = x == types.float32
    real: type = np.float32 if single else np.float64
    integer: type = np.int32 if single else np.int64
    bits, bias, series = (23, 127, _series(5, real)) if single else (52, 1023, _series(11, real))
    lowest = real(-60 if single else -500)  # as good as zero, and far from the slow subnormal numbers
    rounder = real(1.5 * 2.0**bits + bias)  # adding it leaves the nearest integer, biased, in the low bits

    def implementation(x: Real) -> Real:
        x = max(x, lowest)
        rounded = real(x + rounder)
        fraction = x - (rounded - rounder)
        value = series[0]
        for coefficient in series[1:]:
            value = value * fraction + coefficient
        return value * integer(rounded.view(integer) << bits).view(real)

    return implementation


@helper
def _lines(count: int, like: Array) -> Array:
    """Zeroed room for ``count`` lines of a tile, starting on a cache line so that no vector straddles two."""
    room = np.zeros(count * STRIDE + 16, like.dtype)
    return room[np.int64((-room.ctypes.data % 64) // room.itemsize) :]


@helper
def _load_tile(points: Array, start: int, tile: Array) -> int:
    """Copy points into the tile, a line for each coordinate, and return how many."""
    count = min(TILE, len(points) - start)
    for i in range(count):
        for k in range(points.shape[1]):
            tile[k * STRIDE + i] = points[start + i, k]
    return count


@helper
def _add_distances(tile: Array, centre: Array, out: Array) -> None:
    """Add the squared distances from the centre to the tile's points. Differences come first, so none cancels."""
    for k in range(0, len(centre), UNROLL):
        x = tile[k * STRIDE :]
        z0, z1, z2, z3 = centre[k], centre[k + 1], centre[k + 2], centre[k + 3]
        for i in range(TILE):
            a, b, c, d = x[i] - z0, x[STRIDE + i] - z1, x[2 * STRIDE + i] - z2, x[3 * STRIDE + i] - z3
            out[i] += a * a + b * b + c * c + d * d


@compiled
def rbf_block(points: Array, centres: Array, rate: Real, out: Array) -> None:
    """out[j, i] = 2^(rate·‖points[i] − centres[j]‖²)."""
    tile, distance = _lines(points.shape[1], out), _lines(1, out)
    for start in range(0, len(points), TILE):
        count = _load_tile(points, start, tile)
        for j in range(len(centres)):
            _add_distances(tile, centres[j], distance)
            row = out[j, start:]
            for i in range(count):
                row[i] = exp2(rate * distance[i])
            for i in range(TILE):
                distance[i] = 0


@compiled
def rbf_sum(points: Array, centres: Array, rate: Real, weights: Array, out: Array) -> None:
    """out[i] = Σⱼ weights[j]·2^(rate·‖points[i] − centres[j]‖²)."""
    tile, work = _lines(points.shape[1], out), _lines(2, out)  # a line of distances, and a line of sums
    for start in range(0, len(points), TILE):
        count = _load_tile(points, start, tile)
        for j in range(len(centres)):
            _add_distances(tile, centres[j], work)
            weight = weights[j]
            for i in range(TILE):
                work[STRIDE + i] += weight * exp2(rate * work[i])
                work[i] = 0
        for i in range(count):
            out[start + i] = work[STRIDE + i]
            work[STRIDE + i] = 0


@compiled
def rbf_symmetric_sum(points: Array, rate: Real, weights: Array, skip: int, start: int, stop: int, out: Array) -> None:
    """Add the part of K @ weights that the rows start:stop have with themselves and the rows before them.

    Each value below the diagonal serves twice. The rows are whole tiles, after ``skip`` rows of padding.
    """
    tile, work = _lines(points.shape[1], out), _lines(3, out)  # lines of distances, of sums and of weights
    for first in range(start, stop, TILE):
        _load_tile(points, first, tile)
        for i in range(TILE):
            work[2 * STRIDE + i] = weights[first + i]
        for j in range(skip, first + TILE):
            _add_distances(tile, points[j], work)
            weight, mirrored = weights[j], 0.0
            for i in range(TILE):
                value = exp2(rate * work[i])
                work[STRIDE + i] += weight * value
                mirrored += work[2 * STRIDE + i] * value
                work[i] = 0
            if j < first:
                out[j] += mirrored
        for i in range(TILE):
            out[first + i] += work[STRIDE + i]
            work[STRIDE + i] = 0


@compiled
def gather_block(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    """out = matrix[rows][:, columns]."""
    for i in range(len(rows)):
        source = matrix[rows[i]]
        for j in range(len(columns)):
            out[i, j] = source[np.uint64(columns[j])]


@compiled
def sum_rows(matrix: Array, rows: Array, weights: Array) -> Array:
    """weights @ matrix[rows]."""
    total = np.zeros(matrix.shape[1])
    for i in range(len(rows)):
        source, weight = matrix[rows[i]], weights[i]
        for j in range(len(total)):
            total[j] += weight * source[j]
    return total


@compiled
def sparse_gram(starts: Array, columns: Array, values: Array, weights: Array, n_columns: int) -> Array:
    """Aᵀ·diag(weights)·A for a matrix A in CSR form."""
    gram = np.zeros((n_columns, n_columns))
    for row in range(len(weights)):
        for a in range(starts[row], starts[row + 1]):
            line, scaled = gram[columns[a]], weights[row] * values[a]
            for b in range(starts[row], starts[row + 1]):
                line[np.uint64(columns[b])] += scaled * values[b]
    return gram
