"""Sequential minimal optimisation on one small block of the kernel matrix, compiled, in float32.

Raising βᵢ gains ``gradient[i] − rise_cost[i]`` for each unit, and lowering βⱼ gains ``fall_cost[j] − gradient[j]``.
A step moves one pair by equal and opposite amounts, so the sum of a group's multipliers never changes.
The method is Platt's (1998), and the pair is chosen by the second-order rule of Fan, Chen and Lin (2005).
"""

import numpy as np

from ..arrays import Array
from ..linalg.jit import compiled, helper

# The loops find a maximum and its place at once, as one integer maximum over a float's bits with the index
# in the lowest of them. That form vectorises, and it costs the value only digits that a choice does not need.
INDEX_MASK = 8191
BLOCKED = 1e15  # the cost of leaving the box: large, with a square that float32 still holds
FLAT = np.float32(1e-7)  # the least curvature, relative to the kernel's size; equal rows have none


@helper
def _tagged(value: np.float32, index: int) -> np.int32:
    """An integer that is ordered like ``value`` and carries ``index``."""
    bits = np.float32(value).view(np.int32)
    ordered = np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
    return np.int32((ordered & ~INDEX_MASK) | index)


@helper
def _best_riser(gradient: Array, rise_cost: Array, level: float) -> np.int32:
    """The row that gains most from a rise. Near ``level``, gains are told apart most finely."""
    best = np.int32(-(2**31))
    for i in range(len(gradient)):
        best = max(best, _tagged(gradient[i] - rise_cost[i] - level, i))
    return best & INDEX_MASK


@helper
def _best_partner(
    gradient: Array, fall_cost: Array, diagonal: Array, row: Array, top: float, own: float, least: np.float32
) -> tuple[np.int32, np.float32]:
    """The row whose fall gains most together with the rise (the second-order rule), and the steepest slope."""
    best, steepest = np.int32(0), np.int32(0)
    for j in range(len(gradient)):
        slope = np.float32(top - (gradient[j] - fall_cost[j]))
        slope = slope if slope > least else np.float32(0)  # rounding over no curvature would look like a gain
        curvature = max(own + diagonal[j] - (row[j] + row[j]), FLAT)
        gain = np.float32(slope * slope / curvature).view(np.int32)
        best = max(best, np.int32((gain & ~INDEX_MASK) | j))
        steepest = max(steepest, np.float32(slope).view(np.int32))
    return best & INDEX_MASK, np.int32(steepest).view(np.float32)


@helper
def _costs(beta: float, lo: float, hi: float, epsilon: float, anchor: float) -> tuple[float, float]:
    """The slopes of ε|β| to the right and to the left, less ``anchor``."""
    rise = BLOCKED if beta >= hi else (epsilon if beta >= 0 else -epsilon) - anchor
    fall = -BLOCKED if beta <= lo else (epsilon if beta > 0 else -epsilon) - anchor
    return rise, fall


@compiled
def solve_block(
    K: Array, residual: Array, beta: Array, lo: Array, hi: Array, epsilon: Array, starts: Array,
    unit: float, target: float, max_steps: int,
) -> int:  # fmt: skip
    """Improve ``beta`` in place until no pair within a group has a slope above ``target``; count the steps.

    ``K`` has entries of about 1, and a step of 1 in its terms is ``unit`` in those of β. Group g is the rows
    ``starts[g]:starts[g + 1]``. Each residual is held as its distance from the nearer edge of the tube, so
    float32 resolves it however small the slopes have become.
    """
    n = len(beta)
    gradient, diagonal = np.empty(n, np.float32), np.empty(n, np.float32)
    rise_cost, fall_cost, anchor = np.empty(n, np.float32), np.empty(n, np.float32), np.empty(n)
    for k in range(n):
        anchor[k] = epsilon[k] if residual[k] > 0 else -epsilon[k]
        gradient[k], diagonal[k] = residual[k] - anchor[k], K[k, k]
        rise_cost[k], fall_cost[k] = _costs(beta[k], lo[k], hi[k], epsilon[k], anchor[k])

    least = np.float32(target / 8)
    last_top = np.zeros(len(starts), np.float32)
    steps, settled, group = 0, 0, -1
    while steps < max_steps and settled < len(starts) - 1:
        group = group + 1 if group + 2 < len(starts) else 0
        a, z = starts[group], starts[group + 1]
        settled += 1
        if z - a < 2:
            continue
        i = a + _best_riser(gradient[a:z], rise_cost[a:z], last_top[group])
        top = gradient[i] - rise_cost[i]
        last_top[group] = top if rise_cost[i] < BLOCKED / 2 else 0
        j, steepest = _best_partner(gradient[a:z], fall_cost[a:z], diagonal[a:z], K[i, a:z], top, diagonal[i], least)
        if steepest <= target:
            continue
        j += a
        slope, curvature = top - (gradient[j] - fall_cost[j]), max(diagonal[i] + diagonal[j] - 2 * K[i, j], FLAT)
        ceiling = 0.0 if beta[i] < 0 and epsilon[i] > 0 else hi[i]
        floor = 0.0 if beta[j] > 0 and epsilon[j] > 0 else lo[j]
        step = min(unit * slope / curvature, ceiling - beta[i], beta[j] - floor)
        beta[i] = ceiling if step == ceiling - beta[i] else beta[i] + step
        beta[j] = floor if step == beta[j] - floor else beta[j] - step
        rise_cost[i], fall_cost[i] = _costs(beta[i], lo[i], hi[i], epsilon[i], anchor[i])
        rise_cost[j], fall_cost[j] = _costs(beta[j], lo[j], hi[j], epsilon[j], anchor[j])
        moved, risen, fallen = np.float32(step / unit), K[i], K[j]
        for k in range(n):
            gradient[k] -= moved * (risen[k] - fallen[k])
        steps, settled = steps + 1, 0
    return steps
