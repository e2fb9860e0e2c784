"""An active-set method for many similar duals on one stored kernel matrix, compiled from end to end.

    minimise ½βᵀKβ − yᵀβ + ε‖β‖₁  with  lo ≤ β ≤ hi  and  Σβ = 0

It keeps the upper Cholesky factor R of K + shift·11ᵀ on the first m of ``rows``, and updates it as rows join
and leave. The shift changes nothing where Σβ = 0, and makes the matrix definite. ``residual`` is y − Kβ.
Plain loops stand where NumPy calls would, because those take Numba seconds to compile.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from ..arrays import EPS, Array
from ..linalg.jit import compiled, helper

JITTER = 200 * EPS  # relative, on the diagonal: equal rows stay solvable, and the optimum does not move
DUST = 1e-13  # of the multipliers' total size: nearer to a bound than this is on it
PATIENCE = 5  # rounds in which no row joins or leaves, after which rounding has the last word
MIN_NEWCOMERS = 8  # rows that may join in one round, besides a quarter of those already there

# SciPy's own wrapper holds the GIL, and neither it nor NumPy's can work in place on the corner of a matrix.
_DPOTRF = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
)


def factor_block(K: Array, shift: float, rows: Array, jitter: float, R: Array) -> bool:
    """Put the factor for ``rows`` in the corner of R, which is laid out like K. Say whether there is one."""
    _gather_triangle(K, shift, rows, jitter, R)
    size, stride, failed = ctypes.c_int(len(rows)), ctypes.c_int(len(R)), ctypes.c_int()
    _DPOTRF(b"L", ctypes.byref(size), R.ctypes.data, ctypes.byref(stride), ctypes.byref(failed))
    return not failed.value


@compiled
def _gather_triangle(K: Array, shift: float, rows: Array, jitter: float, R: Array) -> None:
    for i in range(len(rows)):
        source, columns, out = K[rows[i]], rows[i:], R[i, i:]
        for j in range(len(columns)):
            out[j] = source[np.uint64(columns[j])] + shift
        out[0] *= 1 + jitter


@compiled
def copy_triangle(R: Array, m: int, out: Array) -> None:
    """Copy the factor of m rows."""
    for i in range(m):
        _copy(R[i, i:m], out[i, i:m])


@helper
def _subtract(target: Array, factor: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] -= factor * source[i]


@helper
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@helper
def _place_of_greatest(values: Array, sign: float) -> int:
    best = 0
    for i in range(len(values)):
        if sign * values[i] > sign * values[best]:
            best = i
    return best


@compiled
def subtract_rows(K: Array, rows: Array, weights: Array, residual: Array) -> None:
    """residual −= weights @ K[rows], four rows to a pass over the residual."""
    whole = len(rows) - len(rows) % 4
    for k in range(0, whole, 4):
        a, b, c, d = K[rows[k]], K[rows[k + 1]], K[rows[k + 2]], K[rows[k + 3]]
        wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(len(residual)):
            residual[i] -= wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for k in range(whole, len(rows)):
        _subtract(residual, weights[k], K[rows[k]])


@compiled
def intercept_range(
    residual: Array, beta: Array, lo: Array, hi: Array, epsilon: float, least: Array, most: Array
) -> tuple[float, float]:
    """Fill in the least and the greatest intercept that suits each row, and return the tightest of each.

    β is optimal when the first result is not above the second.
    """
    top, bottom = -np.inf, np.inf
    for i in range(len(beta)):
        least[i] = -np.inf if beta[i] >= hi[i] else residual[i] - (epsilon if beta[i] >= 0 else -epsilon)
        most[i] = np.inf if beta[i] <= lo[i] else residual[i] - (epsilon if beta[i] > 0 else -epsilon)
        top, bottom = max(top, least[i]), min(bottom, most[i])
    return top, bottom


@helper
def _forward(R: Array, m: int, vectors: Array) -> None:
    """Overwrite the first m entries of each of ``vectors`` with R⁻ᵀ times them, in one pass over R."""
    for i in range(m):
        for k in range(len(vectors)):
            vectors[k, i] /= R[i, i]
            _subtract(vectors[k, i + 1 : m], vectors[k, i], R[i, i + 1 : m])


@helper
def _append(K: Array, shift: float, R: Array, rows: Array, m: int, count: int) -> None:
    """Extend the factor of the first m of ``rows`` by the next ``count``."""
    columns = np.empty((count, m + count))
    for k in range(count):
        for j in range(m + k + 1):
            columns[k, j] = K[rows[m + k], rows[j]] + shift
    _forward(R, m, columns)
    for k in range(count):
        column, own = columns[k], columns[k, m + k]
        for j in range(m, m + k):
            column[j] = (column[j] - _dot(column[:j], columns[j - m, :j])) / R[j, j]
        for j in range(m + k):
            R[j, m + k] = column[j]
        R[m + k, m + k] = np.sqrt(max(own - _dot(column[: m + k], column[: m + k]), 0.0) + JITTER * own)


@helper
def _remove(R: Array, rows: Array, m: int, place: int, halves: Array, spare: Array) -> None:
    """Take one row out of the working set, and rotate R, with each of ``halves``, back to a triangle."""
    for i in range(place + 1):
        _copy(R[i, place + 1 : m], spare[place:])
        _copy(spare[place : m - 1], R[i, place:])
    for i in range(place, m - 1):
        rows[i] = rows[i + 1]
        carried, below, out = spare[i : m - 1], R[i + 1, i + 1 : m], R[i, i : m - 1]
        length = np.sqrt(carried[0] * carried[0] + below[0] * below[0])
        cosine, sine = carried[0] / length, below[0] / length
        for j in range(len(out)):
            out[j], carried[j] = cosine * carried[j] + sine * below[j], cosine * below[j] - sine * carried[j]
        for k in range(len(halves)):
            first, second = halves[k, i], halves[k, i + 1]
            halves[k, i], halves[k, i + 1] = cosine * first + sine * second, cosine * second - sine * first


@helper
def _walk(
    R: Array, rows: Array, m: int, halves: Array, beta: Array, floor: Array, ceiling: Array, missing: float
) -> int:
    """Move the working multipliers to their minimum, dropping each that meets a bound. Return how many stay.

    Invariant: ``halves`` holds R⁻ᵀ·1 and R⁻ᵀ·(the slope that is left), and Σβ + missing = 0.
    """
    step = np.empty(m)
    while m:
        ones, slope = halves[0, :m], halves[1, :m]
        _subtract(slope, (_dot(ones, slope) - missing) / _dot(ones, ones), ones)
        fraction, blocked = 1.0, -1
        for k in range(m - 1, -1, -1):
            step[k] = (slope[k] - _dot(R[k, k + 1 : m], step[k + 1 : m])) / R[k, k]
            room = (ceiling[rows[k]] if step[k] > 0 else floor[rows[k]]) - beta[rows[k]]
            if abs(room) < fraction * abs(step[k]):
                fraction, blocked = abs(room / step[k]), k
        for k in range(m):
            beta[rows[k]] = min(max(beta[rows[k]] + fraction * step[k], floor[rows[k]]), ceiling[rows[k]])
            slope[k] *= 1 - fraction
        if blocked < 0:
            break
        beta[rows[blocked]] = ceiling[rows[blocked]] if step[blocked] > 0 else floor[rows[blocked]]
        missing *= 1 - fraction
        _remove(R, rows, m, blocked, halves, step)
        m -= 1
    return m


@helper
def _newcomers(least: Array, most: Array, level: float, tolerance: float, chosen: Array) -> int:
    """Fill ``chosen`` with the rows that the intercept suits worst, the worst first, and return how many."""
    found, pull, count = np.empty(len(least), np.int64), np.empty(len(least)), 0
    for i in range(len(least)):
        found[count], pull[count] = i, max(least[i] - level, level - most[i])
        count += pull[count] > tolerance
    for k in range(min(count, len(chosen))):
        best = k + _place_of_greatest(pull[k:count], 1.0)
        chosen[k] = found[best]
        found[best], pull[best] = found[k], pull[k]
    return min(count, len(chosen))


@helper
def _sums(beta: Array) -> tuple[float, float]:
    """Σβ and ‖β‖₁."""
    total, size = 0.0, 0.0
    for i in range(len(beta)):
        total += beta[i]
        size += abs(beta[i])
    return total, size


@helper
def _snapped(value: float, lo: float, hi: float, dust: float) -> float:
    """The multiplier, put on a bound or on zero if it is within ``dust`` of one."""
    if min(value - lo, hi - value) <= min(dust, abs(value)):
        return lo if value - lo < hi - value else hi
    return 0.0 if abs(value) <= dust else value


@compiled
def pivot(
    K: Array, shift: float, R: Array, rows: Array, m: int,
    residual: Array, beta: Array, lo: Array, hi: Array, epsilon: float, tolerance: float,
) -> tuple[float, float]:  # fmt: skip
    """Improve ``beta`` in place until it is optimal or progress ends, and return its ``intercept_range``.

    On entry β is within its box, and the working rows are its free ones. Σβ need not be zero.
    """
    n, stalled = len(beta), 0
    least, most, floor, ceiling = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    edge, before, moved, halves = np.empty(n), np.empty(n), np.empty(n, np.int64), np.empty((2, n))
    for turn in range(50 + 2 * n):
        top, bottom = intercept_range(residual, beta, lo, hi, epsilon, least, most)
        total, size = _sums(beta)
        balanced = abs(total) <= DUST * size
        if balanced and top - bottom <= tolerance or stalled >= PATIENCE:
            break

        count, first = 0, m if turn else 0
        if not m:  # one row sets the intercept: the one that is readiest to restore the balance
            rises = balanced or total < 0
            rows[0] = _place_of_greatest(least, 1.0) if rises else _place_of_greatest(most, -1.0)
            level, count = -np.inf if rises else np.inf, 1
        elif turn:
            level = residual[rows[0]] - edge[rows[0]]
            for k in range(m):
                least[rows[k]], most[rows[k]] = -np.inf, np.inf
            count = _newcomers(least, most, level, tolerance / 2, rows[m : m + MIN_NEWCOMERS + m // 4])
        else:
            level = top
        _append(K, shift, R, rows, m, count)
        m += count
        for k in range(first, m):  # with a tube, a multiplier keeps to the side of zero that it joins on
            row = rows[k]
            above = beta[row] > 0 or beta[row] == 0 and least[row] > level
            edge[row] = epsilon if above else -epsilon
            floor[row] = 0.0 if edge[row] > 0 else lo[row]
            ceiling[row] = 0.0 if edge[row] < 0 else hi[row]

        level, n_moved = residual[rows[0]] - edge[rows[0]], m
        for k in range(m):
            moved[k], before[k] = rows[k], beta[rows[k]]
            halves[0, k], halves[1, k] = 1.0, residual[rows[k]] - edge[rows[k]] - level
        _forward(R, m, halves)
        m = _walk(R, rows, m, halves, beta, floor, ceiling, 0.0 if balanced else -total)
        for k in range(n_moved):
            row = moved[k]
            beta[row] = _snapped(beta[row], lo[row], hi[row], DUST * size / n)
            before[k] = beta[row] - before[k]
        subtract_rows(K, moved[:n_moved], before, residual)
        stalled = stalled + 1 if m == n_moved and not count else 0
    for i in range(n):  # a multiplier that only rounding keeps off its bound must not fix the intercept
        before[i] = _snapped(beta[i], lo[i], hi[i], 10 * DUST * size)
    return intercept_range(residual, before, lo, hi, epsilon, least, most)
