"""The optimum of a linear model as one multiplier goes to zero. Importing this module imports Numba.

Taking β from a row with features a leaves the force f = −β·a on θ. As that force is applied, θ and the free multipliers
move along straight lines, which bend where a row reaches an edge of the tube or a multiplier a bound (Cauwenberghs and
Poggio, 2001). Without a penalty this is the parametric simplex method. The loss has kinks and no curved part.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, dense
from ..linalg.cholesky import dot, subtract
from ..linalg.jit import compiled, helper
from ..problem import Point, Problem

SLACK = 1e-13  # relative: what a row may overstep, so that of tied rows the one that moves most is taken (Harris, 1973)
NUDGE = 1e-9  # of the multipliers: a force that brings the free rows into the basis, and moves no other
CLEARLY_FREE = 1e-7  # of its range: a multiplier with less room to a bound does not fix θ
BENDS = 50  # for each coefficient, after which a path is given up
ARTIFICIAL = -1  # in the basis: no row, but a coefficient without a penalty that is held until a row fixes it


class _Rows(NamedTuple):
    """What no path changes. ``columns`` is Aᵀ."""

    columns: Array
    ridge: Array
    lo: Array
    hi: Array
    epsilon: Array
    y_scale: float
    box_scale: float


class _State(NamedTuple):
    """A point, and its response to a force f: θ moves by G·f, and the multipliers of the ``basis`` rows by −T·f.

    The basis has ``size[0]`` rows, which are independent and on an edge. Every other residual is between its
    ``lower`` and ``upper`` edge. For a row of the basis those are infinite, and its multiplier is between its
    ``floor`` and ``ceiling``.
    """

    beta: Array
    theta: Array
    residual: Array
    lower: Array
    upper: Array
    G: Array
    T: Array
    basis: Array
    floor: Array
    ceiling: Array
    size: Array


class Homotopy:
    """Paths from the optimum ``whole``, on which only the rows ``near`` may change sides."""

    def __init__(self, problem: Problem, whole: Point, near: Array) -> None:
        self.problem, self.whole, self.near, part = problem, whole, near, problem.take(near)
        columns, d, held = np.ascontiguousarray(dense(part.A).T), len(whole.theta), problem.unpenalised
        self.rows = _Rows(columns, problem.ridge, part.lo, part.hi, part.epsilon, problem.y_scale, problem.box_scale)
        G = np.diag(np.divide(1, problem.ridge, out=np.zeros(d), where=problem.ridge > 0))
        T, beta = np.eye(d)[np.resize(held, d)] if len(held) else np.zeros((d, d)), whole.beta[near]
        basis = np.full(d, ARTIFICIAL), np.zeros(d), np.zeros(d), np.array([len(held)])
        self.start = _State(beta, whole.theta.copy(), part.residual(whole), *part.edges(beta), G, T, *basis)
        nudge = columns @ np.random.default_rng(0).normal(size=len(near)) * NUDGE * problem.multiplier_scale(beta)
        _follow(self.rows, self.start, nudge / len(near) ** 0.5, ARTIFICIAL)
        self.force = -problem.imbalance(self._point(self.start))  # takes the nudge back

    def without(self, row: int) -> Point | None:
        """The end of the path, if it has one and the rows of the basis fix θ there."""
        state, place = _State(*(values.copy() for values in self.start)), int(self.near.searchsorted(row))
        is_near = place < len(self.near) and self.near[place] == row
        multiplier = state.beta[place] if is_near else self.whole.beta[row]
        force = self.force - multiplier * dense(self.problem.A[row : row + 1])[0]
        if not _follow(self.rows, state, force, place if is_near else ARTIFICIAL):
            return None
        point = self._point(state)
        point.beta[row] = 0.0
        return point

    def _point(self, state: _State) -> Point:
        beta = self.whole.beta.copy()
        beta[self.near] = state.beta
        return Point(beta, state.theta)


@helper
def _times(matrix: Array, count: int, vector: Array, out: Array) -> None:
    for k in range(count):
        out[k] = dot(matrix[k], vector)


@helper
def _blocking_row(rows: _Rows, state: _State, direction: Array, rate: Array) -> tuple[int, float]:
    """The first residual to reach an edge as θ moves along ``direction``, and when. ``rate`` gets their speeds."""
    rate[:] = 0.0
    for j in range(len(direction)):
        subtract(rate, direction[j], rows.columns[j])
    first, room, speed, slack = ARTIFICIAL, 1.0, 0.0, SLACK * rows.y_scale
    residual, lower, upper = state.residual, state.lower, state.upper
    for i in range(len(rate)):
        own = max(upper[i] - residual[i] if rate[i] > 0 else residual[i] - lower[i], 0.0) + slack
        if own < 1e300 and own * speed < room * abs(rate[i]):
            first, room, speed = i, own, abs(rate[i])
    return first, (room - slack) / speed if speed else np.inf


@helper
def _blocking_multiplier(rows: _Rows, state: _State, fall: Array) -> tuple[int, float]:
    """The place in the basis of the first multiplier to reach an end of its range, and when."""
    first, room, speed, slack = ARTIFICIAL, 1.0, 0.0, SLACK * rows.box_scale
    for k in range(state.size[0]):
        beta = 0.0 if state.basis[k] == ARTIFICIAL else state.beta[state.basis[k]]
        own = max(beta - state.floor[k] if fall[k] > 0 else state.ceiling[k] - beta, 0.0) + slack
        if own * speed < room * abs(fall[k]):
            first, room, speed = k, own, abs(fall[k])
    return first, (room - slack) / speed if speed else np.inf


@helper
def _enter(rows: _Rows, state: _State, row: int, rising: bool, direction: Array) -> None:
    """Put a row in the basis. ``direction`` is a move of θ that changes its residual, and none of the basis's."""
    G, T, m, beta = state.G, state.T, state.size[0], state.beta[row]
    a, g = rows.columns[:, row].copy(), np.empty(len(direction))
    t = direction / dot(a, direction)
    _times(G, len(g), a, g)
    subtract(g, dot(a, g) / 2, t)
    for j in range(len(g)):  # G becomes (I − taᵀ)·G·(I − atᵀ), which is zero once the basis is full
        for i in range(len(g)):
            G[j, i] = G[j, i] - t[j] * g[i] - g[j] * t[i] if m + 1 < len(g) else 0.0
        T[m, j] = t[j]
    for k in range(m):
        subtract(T[k], dot(T[k], a), t)
    tube, positive = rows.epsilon[row] > 0, beta > 0 or beta == 0 and rising
    state.floor[m] = 0.0 if tube and positive else rows.lo[row]
    state.ceiling[m] = 0.0 if tube and not positive else rows.hi[row]
    state.basis[m], state.size[0], state.lower[row], state.upper[row] = row, m + 1, -np.inf, np.inf


@helper
def _leave(rows: _Rows, state: _State, k: int, n_unpenalised: int) -> Array:
    """Take out the row at place k, and return the move of θ that it alone had prevented."""
    G, T, m, t = state.G, state.T, state.size[0] - 1, state.T[k].copy()
    for j in range(len(t)):
        T[k, j] = T[m, j]
    state.basis[k], state.floor[k], state.ceiling[k] = state.basis[m], state.floor[m], state.ceiling[m]
    state.size[0] = m
    if m >= n_unpenalised:  # or else the move costs nothing, and another row must stop it
        bent = rows.ridge * t
        curvature = dot(bent, t)
        for j in range(len(t)):
            subtract(G[j], -t[j] / curvature, t)
        for j in range(m):
            subtract(T[j], dot(T[j], bent) / curvature, t)
    return t


@helper
def _pin(rows: _Rows, state: _State, row: int, beta: float) -> None:
    """``problem.edges`` for one row whose multiplier has reached an end of its range."""
    epsilon, state.beta[row] = rows.epsilon[row], beta
    state.lower[row] = -np.inf if beta <= rows.lo[row] else epsilon if beta > 0 else -epsilon
    state.upper[row] = np.inf if beta >= rows.hi[row] else -epsilon if beta < 0 else epsilon


@compiled
def _follow(rows: _Rows, state: _State, force: Array, closed: int) -> bool:
    """Apply the force to the state, in place. The row ``closed`` takes no part, unless that is ``ARTIFICIAL``."""
    d, left, n_unpenalised = len(force), 1.0, 0
    direction, fall, rate = np.empty(d), np.empty(d), np.empty(len(state.beta))
    for j in range(d):
        n_unpenalised += rows.ridge[j] == 0
    if closed != ARTIFICIAL:
        state.lower[closed], state.upper[closed] = -np.inf, np.inf
        for k in range(state.size[0]):
            if state.basis[k] == closed:
                state.basis[k], state.floor[k], state.ceiling[k] = ARTIFICIAL, 0.0, 0.0
    for _ in range(BENDS * (d + 10)):
        loose = state.size[0] < n_unpenalised  # θ then slides along the direction that was freed, at no cost
        if not loose:
            _times(state.G, d, force, direction)
        row, length = _blocking_row(rows, state, direction, rate) if dot(direction, direction) else (ARTIFICIAL, np.inf)
        k, step = ARTIFICIAL, length
        if not loose:
            _times(state.T, state.size[0], force, fall)
            k, until = _blocking_multiplier(rows, state, fall)
            step = min(length, until, left)
            for j in range(state.size[0]):
                if state.basis[j] != ARTIFICIAL:
                    state.beta[state.basis[j]] -= step * fall[j]
        elif row == ARTIFICIAL:
            return False
        if row != ARTIFICIAL:
            subtract(state.residual, -step, rate)
        subtract(state.theta, -step, direction)
        if not loose and step == left:
            return _is_fixed(state, n_unpenalised)
        left -= 0.0 if loose else step
        if step == length:
            _enter(rows, state, row, rate[row] > 0, direction)
        else:
            if state.basis[k] != ARTIFICIAL:
                _pin(rows, state, state.basis[k], state.floor[k] if fall[k] > 0 else state.ceiling[k])
            direction = _leave(rows, state, k, n_unpenalised) * np.sign(fall[k])
    return False


@helper
def _is_fixed(state: _State, n_unpenalised: int) -> bool:
    """Whether enough multipliers are clearly inside their range. If not, the optimum may be a range of θ."""
    count = 0
    for k in range(state.size[0]):
        if state.basis[k] != ARTIFICIAL:
            beta, floor, ceiling = state.beta[state.basis[k]], state.floor[k], state.ceiling[k]
            count += min(beta - floor, ceiling - beta) > CLEARLY_FREE * (ceiling - floor)
    return count >= n_unpenalised
