"""Multipliers that satisfy the dual's equations, from multipliers that nearly do.

The dual asks for Aᵀβ = Pθ + c. On a penalised column an imbalance h costs exactly h²/2P. On an unpenalised one it
costs h times the distance to the optimal coefficient, which is not known and may be huge. So β is moved by a δ
with Aᵀδ = h, and the certificate pays for that move. docs/solvers.md has the derivation.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import EPS, TINY, Array, dense, scale_rows, squared_norms
from ..linalg.factor import Rows, factor
from ..linalg.inverse import invert
from ..linalg.products import times, transposed_times
from ..problem import Problem
from .certificate import COARSEST_FLOOR, SAFETY

MAX_PINNINGS = 8  # times that multipliers which the move would take out of their range are pinned instead
WIDE = 1000  # columns from which a least move, which costs their cube, takes longer than a better point does


class DualPoint(NamedTuple):
    """Multipliers ``beta`` within their box, and what the move to them adds to the gap.

    ``cost`` is absolute. ``widening`` is the share by which the boxes of the other rows would have to grow to take
    their part of the move. Each has a ``floor``, which the rounding error of the imbalance could add to it.
    """

    beta: Array
    cost: float
    cost_floor: float
    widening: float = 0.0
    widening_floor: float = 0.0


def dual_points(
    problem: Problem, beta: Array, imbalance: Array, residual: Array, edges: tuple[Array, Array]
) -> Iterator[DualPoint]:
    """Ways to take out the imbalance, the cheapest to compute first. Each gives a valid bound."""
    if problem.groups or problem.ridge.all():
        if (point := _by_one_row_each(problem, beta, imbalance, residual, edges)) is not None:
            yield point
        if not len(imbalance) or len(imbalance) > max(len(beta), WIDE) and not problem.has_constraints:
            return
    free = edges[0] == edges[1]
    if point := _by_least_squares(problem, beta, imbalance, _some_of(free, problem), elastic=False):
        yield point
    if point := _by_least_squares(problem, beta, imbalance, free, elastic=True):
        yield point


def _noise(problem: Problem, beta: Array) -> Array:
    """A bound on the rounding error of each column's imbalance."""
    return SAFETY * EPS * (problem.column_size * beta.dot(beta) ** 0.5 + np.abs(problem.cost))


def _penalty_cost(problem: Problem, imbalance: Array) -> float:
    """Σ h²/2P over the penalised columns."""
    penalised = problem.ridge > 0
    return float(0.5 * (imbalance[penalised] ** 2 / problem.ridge[penalised]).sum())


def _by_one_row_each(
    problem: Problem, beta: Array, imbalance: Array, residual: Array, edges: tuple[Array, Array]
) -> DualPoint | None:
    """Each intercept's imbalance goes to the row that has room for it and is nearest to an edge of the tube."""
    beta, kernel_norm = beta.copy(), 0.0
    for group, column in zip(problem.groups, problem.unpenalised.tolist(), strict=True):
        if not (h := float(imbalance[column])):
            continue
        edge, bound = (edges[1], problem.hi) if h > 0 else (edges[0], problem.lo)
        distance = np.abs(edge[group] - residual[group])
        distance[np.abs(bound[group] - beta[group]) < abs(h)] = np.inf
        if not distance[nearest := distance.argmin()] < np.inf:
            return None
        row = group.start + nearest
        beta[row] += h
        if problem.gram is None:
            imbalance = imbalance - h * dense(problem.A[row : row + 1])[0]
        else:
            kernel_norm += abs(h) * abs(problem.gram.diagonal[row]) ** 0.5
    if problem.gram is not None:
        return DualPoint(beta, 0.5 * kernel_norm**2, 0.0)
    return DualPoint(beta, _penalty_cost(problem, imbalance), _penalty_cost(problem, _noise(problem, beta)))


def _some_of(free: Array, problem: Problem) -> Array:
    """Every free row on a kink, and enough of those on a curved part of their loss to span the columns."""
    curved = (free & (problem.q > 0)).nonzero()[0] if problem.has_squares else np.zeros(0, int)
    chosen = free.copy()
    chosen[curved] = False
    chosen[curved[:: 1 + len(curved) // (20 * len(problem.ridge) + 500)]] = True
    return chosen


def _slopes(problem: Problem) -> Array:
    """The least rate at which the objective rises with each row's distance from its tube."""
    slope = np.minimum(problem.hi, -problem.lo)
    if problem.cost.any():  # the tube's width is a variable, and on their other side the rows pay for it
        width = np.where(problem.is_constraint, 0.0, problem.hi - problem.lo)
        slope = np.where(slope > 0, slope, width * np.abs(problem.cost).max() / width.sum())
    return np.where(np.isfinite(slope), slope, 0.0)


def _by_least_squares(problem: Problem, beta: Array, imbalance: Array, free: Array, elastic: bool) -> DualPoint | None:
    """The least move of the ``free`` rows, which must span the columns.

    If ``elastic``, every row with a loss takes part, and directions that no row resolves count as dependent.
    """
    slope, noise = _slopes(problem) if elastic else None, _noise(problem, beta)
    beta, free, proximal_weight = beta.copy(), free.copy(), problem.y_scale / problem.box_scale
    for _ in range(MAX_PINNINGS):
        rows = (free if slope is None else free | (slope > 0)).nonzero()[0]
        q, before = problem.q[rows], beta[rows]
        weight = 1 / np.where(q > 0, q, proximal_weight)
        stretches = np.zeros(len(rows), bool) if slope is None else slope[rows] > 0
        if slope is not None:
            in_box = stretches & ~(free[rows] & (q > 0))
            weight[in_box] = (slope[rows][in_box] / problem.box_scale) ** 2 / proximal_weight
        A = problem.A if len(rows) == len(beta) else problem.A[rows]
        root = _inverse_root(problem, A, weight)
        if root.shape[1] < len(imbalance) and not elastic:
            return None
        move = weight * times(A, root @ (imbalance @ root))
        after = np.where(free[rows], np.clip(before + move, problem.lo[rows], problem.hi[rows]), before)
        blocked = (after != before + move) & ~stretches
        if not blocked.any():
            break
        beta[rows[blocked]], free[rows[blocked]] = after[blocked], False
        imbalance = imbalance - transposed_times(A, (after - before) * blocked)
    else:
        return None

    beta[rows], left = after, imbalance - transposed_times(A, move)
    rounding = SAFETY * (noise * len(beta) ** 0.5 + EPS * problem.column_offset * np.abs(beta).sum())
    if (np.abs(left) > rounding + 1e-3 * np.abs(imbalance))[problem.ridge == 0].any() and root.shape[1] < len(left):
        return None
    cost, doubt = _penalty_cost(problem, left), float(noise**2 @ squared_norms(root, axis=1))
    if problem.gram is not None:
        cost += 0.5 * float(np.abs(move) @ np.abs(problem.gram.diagonal[rows]) ** 0.5) ** 2
    if slope is None:
        spans = doubt / proximal_weight <= (COARSEST_FLOOR * problem.box_scale) ** 2
        return DualPoint(beta, cost, 0.5 * doubt) if spans else None

    spill = np.where(free[rows] & (after == before + move), 0.0, np.abs(move - (after - before)))
    rate = np.maximum(slope[rows], TINY)
    cost += 2 * float(spill @ (problem.epsilon[rows] + 0.5 * q * rate))
    widening_floor = (doubt / proximal_weight) ** 0.5 / problem.box_scale if in_box.any() else 0.0
    return DualPoint(beta, cost, 0.5 * doubt, float((spill / rate).max(initial=0.0)), widening_floor)


def _inverse_root(problem: Problem, A: Array, weight: Array) -> Array:
    """R with R·Rᵀ the pseudo-inverse of Aᵀ·diag(weight)·A + P. Its columns are orthonormal coordinates."""
    n, d = A.shape
    if n <= 20 * d + 1000:
        M = dense(scale_rows(A, np.sqrt(weight)))
    else:
        M = factor(Rows(A, np.zeros(n), weight, np.zeros(d + 1))).R[:, 1:-1]
    size = np.sqrt(squared_norms(M, axis=0) + problem.ridge)
    size[size == 0] = 1.0
    magnitude = problem.column_offset * weight.sum() ** 0.5 / size
    M = M if n else np.zeros((1, d))
    return invert(M / size, problem.ridge / size**2, magnitude).root / size[:, None]
