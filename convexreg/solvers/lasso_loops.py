"""The lasso's inner loops, compiled. Importing this module imports Numba.

They minimise ½xᵀGx − cᵀx + Σ thresholdⱼ·|xⱼ|. At the optimum the gradient g = c − Gx equals thresholdⱼ·sign(xⱼ) where
xⱼ is not zero, and is at most that in size elsewhere.
"""

import numpy as np

from ..arrays import Array
from ..linalg import cholesky
from ..linalg.jit import compiled, inner

SLACK = 1e-12  # of its threshold: a gradient that is over by less is over by rounding
MAX_ROUNDS = 200


@inner
def _newton(R: Array, order: Array, m: int, x: Array, gradient: Array, threshold: Array) -> int:
    """Minimise over the support with its signs held. A coefficient that reaches zero on the way leaves it."""
    miss, step = np.empty(m), np.empty((1, m))
    for k in range(m):
        miss[k] = gradient[order[k]] - np.copysign(threshold[order[k]], x[order[k]])
    while m:
        cholesky.copy(miss[:m], step[0])
        cholesky.forward(R, m, step)
        cholesky.backward(R, m, step[0])
        length, blocker = 1.0, -1
        for k in range(m):
            if step[0, k] * x[order[k]] < 0 and abs(x[order[k]]) <= length * abs(step[0, k]):
                length, blocker = abs(x[order[k]] / step[0, k]), k
        for k in range(m):
            moved = x[order[k]] + length * step[0, k]
            x[order[k]] = moved if moved * x[order[k]] > 0 and k != blocker else 0.0
            miss[k] *= 1 - length
        for k in range(m - 1, -1, -1):
            if not x[order[k]]:
                cholesky.remove(R, order, m, k)
                m -= 1
                for j in range(k, m):
                    miss[j] = miss[j + 1]
        if blocker < 0:
            break
    return m


@inner
def _admit(G: Array, order: Array, m: int, x: Array, gradient: Array, threshold: Array) -> int:
    """Coordinate descent on the zeros, the worst first, so that of two near copies only one enters."""
    waiting, count = np.empty(len(x), np.int64), 0
    for j in range(len(x)):
        waiting[count] = j
        count += (x[j] == 0) & (abs(gradient[j]) > threshold[j] * (1 + SLACK))
    joined = 0
    while joined < 10 + m // 2:
        best, most = -1, 0.0
        for j in waiting[:count]:
            excess = abs(gradient[j]) - threshold[j] * (1 + SLACK)
            if excess > most and not x[j]:
                best, most = j, excess
        if best < 0:
            break
        x[best], order[m + joined] = np.copysign(most, gradient[best]) / G[best, best], best
        cholesky.subtract(gradient, x[best], G[best])
        joined += 1
    return joined


@compiled
def active_set(
    G: Array, R: Array, order: Array, m: int, c: Array, x: Array, gradient: Array, threshold: Array
) -> tuple[int, int]:
    """Take x to the optimum in place (Osborne, Presnell and Turlach, 2000). Each round lowers the objective.

    R is the Cholesky factor of G on the support of x, which is the first m entries of ``order``. Returns the new m and
    the number of rounds.
    """
    rounds = 0
    while rounds < MAX_ROUNDS:
        rounds += 1
        m = _newton(R, order, m, x, gradient, threshold)
        cholesky.copy(c, gradient)
        for j in order[:m]:
            cholesky.subtract(gradient, x[j], G[j])
        joined = _admit(G, order, m, x, gradient, threshold)
        if joined == 0:
            break
        cholesky.extend(R, order, m, joined, G, 0.0)
        m += joined
    return m, rounds


@compiled
def sparse_sweeps(
    starts: Array, rows: Array, values: Array, chosen: Array, sums: Array, curvature: Array, w: Array, residual: Array,
    weight: float, l1: float, ridge: float, count: int,
) -> None:  # fmt: skip
    """Coordinate descent on some sparse columns (Friedman, Hastie and Tibshirani, 2010), in place.

    A column's mean is never subtracted. What that adds to the ``residual`` is a ``shift`` times the roots of the
    weights, whose products with the columns are ``sums``.
    """
    shift = 0.0
    for _ in range(count):
        for j in chosen:
            slope = shift * sums[j] + curvature[j] * w[j]
            for k in range(starts[j], starts[j + 1]):
                slope += values[k] * residual[rows[k]]
            new = np.copysign(max(abs(slope) - l1, 0.0), slope) / (curvature[j] + ridge)
            change = new - w[j]
            if change != 0:
                for k in range(starts[j], starts[j + 1]):
                    residual[rows[k]] -= change * values[k]
                shift, w[j] = shift + change * sums[j] / weight, new
