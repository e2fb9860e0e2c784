"""Compiled loops that evaluate, gather and sum kernel values without temporary matrices."""

from math import factorial, log
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..arrays import Array
from .jit import compiled, helper

TILE = 256  # points at a time: their coordinates and distances stay in the first-level cache
UNROLL = 4  # coordinates at a time; callers pad the points with zero columns to a multiple of this


def _series(degree: int, kind: Any) -> tuple[Any, ...]:
    """Coefficients, highest first, of a near-best polynomial for 2^x on [−½, ½] that is exactly 1 at 0."""
    slope = np.polynomial.Polynomial([log(2) ** (k + 1) / factorial(k + 1) for k in range(20)])
    economised = slope.convert(domain=[-0.5, 0.5], kind=np.polynomial.Chebyshev).truncate(degree)
    return tuple(kind(c) for c in [*economised.convert(kind=np.polynomial.Polynomial).coef[::-1], 1.0])


def exp2(x: Any) -> Any:
    """2^x for x ≤ 0, in the precision of x. Unlike the C library's, its compiled form vectorises."""
    raise NotImplementedError("Only compiled code calls this.")


@overload(exp2, jit_options={"fastmath": {"contract", "nnan", "nsz"}, "forceinline": True})
def _exp2(x: Any) -> Any:
    single = x == types.float32
    real, integer = (np.float32, np.int32) if single else (np.float64, np.int64)
    bits, bias, series = (23, 127, _series(5, real)) if single else (52, 1023, _series(11, real))
    lowest = real(-60 if single else -500)  # as good as zero, and far from the slow subnormal numbers
    rounder = real(1.5 * 2.0**bits + bias)  # adding it leaves the nearest integer, biased, in the low bits

    def implementation(x: Any) -> Any:
        x = max(x, lowest)
        rounded = real(x + rounder)
        fraction = x - (rounded - rounder)
        value = series[0]
        for coefficient in series[1:]:
            value = value * fraction + coefficient
        return value * integer(rounded.view(integer) << bits).view(real)

    return implementation


@helper
def _load_tile(points: Array, start: int, tile: Array) -> int:
    """Copy points into the columns of the tile, and return how many."""
    count = min(TILE, len(points) - start)
    for i in range(count):
        for k in range(points.shape[1]):
            tile[k, i] = points[start + i, k]
    return count


@helper
def _distances(tile: Array, count: int, centres: Array, j: int, out: Array) -> None:
    """Squared distances from centre j to the tile's points, from differences so that nothing cancels."""
    for k in range(0, len(tile), UNROLL):
        z0, z1, z2, z3 = centres[j, k], centres[j, k + 1], centres[j, k + 2], centres[j, k + 3]
        for i in range(count):
            a, b, c, d = tile[k, i] - z0, tile[k + 1, i] - z1, tile[k + 2, i] - z2, tile[k + 3, i] - z3
            part = a * a + b * b + c * c + d * d
            out[i] = out[i] + part if k else part


@compiled
def rbf_block(points: Array, centres: Array, rate: Any, out: Array) -> None:
    """out[j, i] = 2^(rate·‖points[i] − centres[j]‖²)."""
    tile, distance = np.empty((points.shape[1], TILE), out.dtype), np.empty(TILE, out.dtype)
    for start in range(0, len(points), TILE):
        count = _load_tile(points, start, tile)
        for j in range(len(centres)):
            _distances(tile, count, centres, j, distance)
            row = out[j, start:]
            for i in range(count):
                row[i] = exp2(rate * distance[i])


@compiled
def rbf_sum(points: Array, centres: Array, rate: Any, weights: Array, out: Array) -> None:
    """out[i] += Σⱼ weights[j]·2^(rate·‖points[i] − centres[j]‖²)."""
    tile, distance = np.empty((points.shape[1], TILE), out.dtype), np.empty(TILE, out.dtype)
    for start in range(0, len(points), TILE):
        count = _load_tile(points, start, tile)
        total = out[start:]
        for j in range(len(centres)):
            _distances(tile, count, centres, j, distance)
            weight = weights[j]
            for i in range(count):
                total[i] += weight * exp2(rate * distance[i])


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
