"""The exact polish: an active-set method on the dual, in float64, that every route ends with.

Each round frees the multipliers that are strictly inside their range or want to move, solves the KKT
equations on them, and walks toward that solution. A multiplier that meets a bound on the way is pinned there,
exactly, and the walk bends. The dual objective never rises, so no set of free rows can come back.

It is the gradient projection method with subspace minimisation (Nocedal and Wright, 2006, section 16.7), with the
proximal terms of Rockafellar (1976) where the system is singular.

The functions here work on arrays alone, and ask a workspace for all products and solves. So Numba can compile this
very source for a kernel matrix in memory, which ``stored.py`` does.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import (
    EPS,
    Array,
    appended,
    clamped,
    either,
    inner_product,
    kth_highest,
    largest,
    lowest_place,
    places,
    replaced,
    taken,
    total_size,
    walls,
)
from ..linalg.products import transposed_times
from ..problem import Point, Problem
from .kkt import System
from .workspace import Workspace

PRECISION = 1e-12  # of the targets' scale: residuals this close to their edges end the polish
OVERSHOOT = 1e7  # the proximal term keeps steps within this many multiplier sizes, so bends keep nine digits
DRIFT = 1e-8  # the relative imbalance that one round may add; the next round takes it out
FIRST_DAMPING = 1e-10  # the relative proximal term with which a round that added more is tried again
PATIENCE = 6  # rounds without progress after which the steps are taken to be all rounding
LONG_PATIENCE = 40  # rounds that gain a little, without halving the violation
MAX_ROUNDS = 200
MANY_PINS = 100
MIN_NEWCOMERS = 24  # rows that may join in one round, or as many as are already free
SNAP = 1e-12  # of the multipliers' size: nearer to a bound than this is on it, and the rest is rounding


class _State(NamedTuple):
    """A point, and how far it is from the KKT conditions. An ``error`` of 1 is as good as none."""

    point: Point
    free: Array
    violation: Array  # of each row: its residual's distance from where its multiplier wants it
    worst: float
    imbalance: Array
    unbalanced: float
    scale: float  # of the multipliers
    noise: float  # of the residuals
    error: float


def polish(
    work: Workspace, start: Point, precision: float = PRECISION, rounds: int = MAX_ROUNDS, counted: bool = False
) -> Point:
    """Make a nearly optimal point exact. If ``counted``, the rounds count as iterations."""
    rounds = work.trace.allowance(rounds) if counted else rounds
    point, n_rounds = active_set(work, without_near_misses(work.problem, start), precision, rounds)
    work.trace.n_iter += counted * n_rounds
    work.factor = None
    return point


def active_set(work: Workspace, start: Point, precision: float, rounds: int) -> tuple[Point, int]:
    """The best point that these rounds reach, and how many it took."""
    problem = work.problem
    state = best = _measured(work, start, precision)
    stalled, damping, slow = 0, 0.0, False
    milestone, since_milestone = state.error, 0
    for done in range(rounds):
        if not state.error > 1:
            return state.point, done
        if stalled >= PATIENCE or since_milestone >= LONG_PATIENCE:
            return best.point, done
        point, gained = _round(work, state, damping, slow)
        after = _measured(work, point, precision)
        steady = after.unbalanced <= max(state.unbalanced, DRIFT)
        if not (steady and after.noise < 1e-3 * problem.y_scale + state.noise):
            damping, slow, stalled = max(100 * damping, FIRST_DAMPING), True, stalled + 1
            continue  # the solves were too coarse for so long a walk
        slow = after.error > 0.1 * state.error and not len(places(after.free != state.free))
        stalled = 0 if gained or after.error < 0.5 * best.error else stalled + 1
        state, damping, since_milestone = after, damping / 10, since_milestone + 1
        best = state if state.error < best.error else best
        if state.error < 0.5 * milestone:
            milestone, since_milestone = state.error, 0
    return state.point, rounds


def _measured(work: Workspace, point: Point, precision: float) -> _State:
    problem = work.problem
    lower, upper = problem.edges(point.beta)
    free = lower == upper
    if _has_loose_intercept(problem, free):
        point = _central(problem, point, work.residual(point), lower, upper)
    residual = work.residual_near(point, lower, upper)
    violation = residual - clamped(residual, lower, upper)
    worst, imbalance, scale = largest(violation), problem.imbalance(point), problem.multiplier_scale(point.beta)
    noise = max(precision * problem.y_scale, problem.rounding(point))
    unbalanced = largest(imbalance / problem.column_size) / max(total_size(point.beta), scale)
    error = max(worst / noise, unbalanced / max(precision / 100, 4 * EPS))
    return _State(point, free, violation, worst, imbalance, unbalanced, scale, noise, error)


def _round(work: Workspace, state: _State, damping: float, afresh: bool) -> tuple[Point, bool]:
    """The next point, and whether the way there gained more than rounding could explain."""
    problem = work.problem
    rank = 2 * len(state.imbalance) if problem.gram is None else len(state.free)
    rows = _working_rows(state.free, np.abs(state.violation), state.noise, rank)
    before, violation = taken(state.point.beta, rows), taken(state.violation, rows)
    proximal_weight = problem.y_scale / state.scale
    proximal = max(max(state.worst, state.noise) / (OVERSHOOT * state.scale), damping * proximal_weight)
    floor, ceiling = _segment(problem, rows, before, violation)
    system = work.system(rows, proximal, proximal_weight, afresh)
    after, d_theta = _walk(system, before, floor, ceiling, system.step(violation, state.imbalance))
    change = after - before
    gained = inner_product(violation, change) > state.noise * (total_size(change) + state.scale / 1e3)
    beta = _put_on_ends(state.point.beta, rows, after, floor, ceiling, state.scale)
    return Point(beta, state.point.theta + d_theta), gained


def _put_on_ends(beta: Array, rows: Array, values: Array, floor: Array, ceiling: Array, scale: float) -> Array:
    """β with new values on ``rows``. One that only rounding keeps from an end of its segment is put on it."""
    tolerance = SNAP * np.minimum(scale, ceiling - floor)
    values = either(values - floor <= tolerance, floor, either(ceiling - values <= tolerance, ceiling, values))
    return replaced(beta, rows, values)


def without_near_misses(problem: Problem, point: Point) -> Point:
    """The point without multipliers that only rounding keeps off a bound or zero."""
    beta, scale = point.beta, problem.multiplier_scale(point.beta)
    room = np.minimum(np.abs(beta), np.minimum(beta - problem.lo, problem.hi - beta))
    rows = places((room > 0) & (room <= SNAP * scale))
    if not len(rows):
        return point
    values = taken(beta, rows)
    floor, ceiling = _segment(problem, rows, values, values)
    return Point(_put_on_ends(beta, rows, values, floor, ceiling, scale), point.theta)


def with_central_intercepts(problem: Problem, point: Point) -> Point:
    """An intercept that no free multiplier fixes can lie anywhere in an interval. Take its middle, as LIBSVM does."""
    lower, upper = problem.edges(point.beta)
    if not _has_loose_intercept(problem, lower == upper):
        return point
    return _central(problem, point, problem.residual(point), lower, upper)


def _has_loose_intercept(problem: Problem, free: Array) -> bool:
    loose = False
    for k in range(len(problem.ends) - 1):
        loose |= not len(places(free[problem.ends[k] : problem.ends[k + 1]]))
    return loose


def _central(problem: Problem, point: Point, residual: Array, lower: Array, upper: Array) -> Point:
    theta, above, below, free = point.theta + 0.0, upper - residual, residual - lower, lower == upper
    for k in range(len(problem.ends) - 1):
        a, z = problem.ends[k], problem.ends[k + 1]
        least, most = -above[a + lowest_place(above[a:z])], below[a + lowest_place(below[a:z])]
        if not len(places(free[a:z])) and (least > -np.inf or most < np.inf):
            theta[problem.unpenalised[k]] += (
                most if least == -np.inf else least if most == np.inf else (least + most) / 2
            )
    return Point(point.beta, theta)


def _working_rows(free: Array, violation: Array, noise: float, rank: int) -> Array:
    """The free rows and the worst violators, in order. Many more than the system's ``rank`` would not stay.

    A row that violates less than the free ones do may be put right by their move, so it waits (Dostál, 1997).
    """
    own = places(free)
    bar = max(noise, largest(taken(violation, own)))
    newcomers, limit = places(violation > bar), max(MIN_NEWCOMERS, min(len(own), rank))
    if len(newcomers) > limit:
        bar = kth_highest(taken(violation, newcomers), limit) * (1 - EPS)
    return places(free | (violation > bar))


def _segment(problem: Problem, rows: Array, beta: Array, violation: Array) -> tuple[Array, Array]:
    """The range on which each multiplier's cost is smooth: with a tube, it may not pass through zero."""
    side = (beta + violation * (beta == 0)) * (taken(problem.epsilon, rows) > 0)
    lo, hi = taken(problem.lo, rows), taken(problem.hi, rows)
    return np.maximum(lo, 0.0 - walls(side <= 0)), np.minimum(hi, walls(side >= 0))


def _walk(system: System, start: Array, floor: Array, ceiling: Array, step: Array) -> tuple[Array, Array]:
    """Follow the Newton ``step`` in (β, θ) within the bounds, and return the multipliers and the change of θ.

    Invariant: ``step`` leads to the minimum over the multipliers that are not yet pinned. Pinning one takes
    its column of the inverse out of the step, made conjugate to the columns of the earlier pins.
    """
    m, n_pins = len(start), 0
    beta, d_theta, unpinned, pins = start, np.zeros(len(step) - m), np.ones(len(step)), np.empty((8, len(step)))
    while True:
        target = beta + step[:m]
        end = clamped(target, floor, ceiling)
        blocked = places((target < floor) | (target > ceiling))
        if not len(blocked):
            return target, d_theta + step[m:]
        if len(blocked) > MANY_PINS and total_size(target - end) <= DRIFT * total_size(beta):
            return end, d_theta + step[m:]  # tied rows, each a hair from its bound: the next round mends the rest
        reach = taken(end - beta, blocked) / taken(step, blocked)
        first = lowest_place(reach)
        row, fraction = blocked[first], max(reach[first], 0.0)
        beta, d_theta = clamped(beta + fraction * step[:m], floor, ceiling), d_theta + fraction * step[m:]
        beta[row], unpinned[row] = end[row], 0.0

        column = system.column(row, blocked, reach)
        conjugate = column - transposed_times(pins[:n_pins], pins[:n_pins, row] + 0.0)
        if not conjugate[row] > 1e3 * EPS * abs(column[row]):  # the equalities leave this row no freedom
            return beta, d_theta
        step = (step - conjugate * (step[row] / conjugate[row])) * (1 - fraction) * unpinned
        pins = appended(pins, n_pins, conjugate / conjugate[row] ** 0.5)
        n_pins += 1


# What active_set calls.
PARTS = _measured, _round, _put_on_ends, _has_loose_intercept, _central, _working_rows, _segment, _walk
