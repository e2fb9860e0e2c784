"""The array helpers as loops, which Numba compiles far sooner than it does the NumPy calls that they stand for."""

import numpy as np

from .. import arrays
from ..arrays import Array
from . import products
from .jit import standing_for


@standing_for(arrays.largest)
def _largest(values: Array) -> float:
    most, bits = 0, values.view(np.int64)  # without its sign, a float is ordered as its bits are, with NaN highest
    for i in range(len(bits)):
        most = max(most, bits[i] & 0x7FFFFFFFFFFFFFFF)
    return np.int64(most).view(np.float64)


@standing_for(arrays.total_size)
def _total_size(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += abs(values[i])
    return total


@standing_for(arrays.inner_product)
def _inner_product(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@standing_for(arrays.places)
def _places(mask: Array) -> Array:
    found, count = np.empty(len(mask), np.int64), 0
    for i in range(len(mask)):
        found[count] = i
        count += mask[i]
    return found[:count]


@standing_for(arrays.lowest_place)
def _lowest_place(values: Array) -> int:
    best = 0
    for i in range(len(values)):
        best = i if values[i] < values[best] else best
    return best


@standing_for(arrays.kth_highest)
def _kth_highest(values: Array, k: int) -> float:
    low, high = 0.0, arrays.largest(values)  # of values that are not negative; bisection comes near enough
    for _ in range(30):
        middle, count = (low + high) / 2, 0
        for i in range(len(values)):
            count += values[i] >= middle
        low, high = (middle, high) if count >= k else (low, middle)
    return low


@standing_for(arrays.taken)
def _taken(values: Array, rows: Array) -> Array:
    out = np.empty(len(rows))
    for i in range(len(rows)):
        out[i] = values[rows[i]]
    return out


@standing_for(arrays.replaced)
def _replaced(values: Array, rows: Array, new: Array) -> Array:
    out = np.empty(len(values))
    for i in range(len(values)):
        out[i] = values[i]
    for i in range(len(rows)):
        out[rows[i]] = new[i]
    return out


@standing_for(arrays.either)
def _either(mask: Array, a: Array, b: Array) -> Array:
    out = np.empty(len(mask))
    for i in range(len(mask)):
        out[i] = a[i] if mask[i] else b[i]
    return out


@standing_for(arrays.clamped)
def _clamped(values: Array, lo: Array, hi: Array) -> Array:
    out = np.empty(len(values))
    for i in range(len(values)):
        value = lo[i] if values[i] < lo[i] else values[i]
        out[i] = hi[i] if value > hi[i] else value
    return out


@standing_for(arrays.walls)
def _walls(mask: Array) -> Array:
    out = np.empty(len(mask))
    for i in range(len(mask)):
        out[i] = np.inf if mask[i] else 0.0
    return out


@standing_for(products.transposed_times)
def _transposed_times(A: Array, vector: Array) -> Array:
    total = np.zeros(A.shape[1])
    for k in range(len(vector)):
        for i in range(len(total)):
            total[i] += vector[k] * A[k, i]
    return total


@standing_for(arrays.appended)
def _appended(rows: Array, count: int, row: Array) -> Array:
    grown = rows if count < len(rows) else np.empty((2 * count, len(row)))
    for k in range(count if count == len(rows) else 0):
        for i in range(len(row)):
            grown[k, i] = rows[k, i]
    for i in range(len(row)):
        grown[count, i] = row[i]
    return grown
