"""The optimum of a linear model as one multiplier goes to zero. Importing this module imports Numba.

Taking β from a row with features a leaves the force f = −β·a on θ. As that force is applied, θ and the free multipliers
move along straight lines, which bend where a row reaches an edge of the tube or a multiplier a bound (Cauwenberghs and
Poggio, 2001). Without a penalty this is the parametric simplex method. The loss has kinks and no curved part.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array, dense
from ..linalg.cholesky import dot, subtract
from ..linalg.jit import compiled, inner
from ..problem import Point, Problem
from .polish import SNAP

SLACK = 1e-13  # relative: what a row may overstep, so that of tied rows the one that moves most is taken (Harris, 1973)
NUDGE = 1e-9  # of the multipliers: a force that brings the free rows into the basis, and moves no other
CLEARLY_FREE = 1e-7  # of its range: a multiplier with less room to a bound does not fix θ
BENDS = 50  # for each coefficient, after which a path is given up
FAR = 1e100  # a slide that no row stops before this has no end
NO_ROW = -1  # in the basis, it stands for a coefficient without a penalty that is held until a row fixes it


class _Rows(NamedTuple):
    """What no path changes. ``columns`` is Aᵀ."""

    A: Array
    columns: Array
    ridge: Array
    lo: Array
    hi: Array
    epsilon: Array
    y_scale: float
    scale: float  # of the multipliers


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
        A, d, held = np.ascontiguousarray(dense(part.A)), len(whole.theta), problem.unpenalised
        scale = problem.multiplier_scale(whole.beta)
        self.rows = _Rows(A, A.T.copy(), part.ridge, part.lo, part.hi, part.epsilon, problem.y_scale, scale)
        G = np.diag(np.divide(1, problem.ridge, out=np.zeros(d), where=problem.ridge > 0))
        T, beta = np.zeros((d, d)), whole.beta[near]
        T[np.arange(len(held)), held] = 1.0
        basis = np.full(d, NO_ROW), np.zeros(d), np.zeros(d), np.array([len(held)])
        self.start = _State(beta, whole.theta.copy(), part.residual(whole), *part.edges(beta), G, T, *basis)
        nudge = np.random.default_rng(0).normal(size=len(near)) @ A * NUDGE * scale
        _follow(self.rows, self.start, nudge / len(near) ** 0.5, NO_ROW)
        self.force = -problem.imbalance(self._point(self.start))  # takes the nudge back

    def without(self, row: int) -> tuple[Point, bool]:
        """Where the path ends, and whether the rows of the basis fix θ there."""
        state, place = _State(*(values.copy() for values in self.start)), int(self.near.searchsorted(row))
        is_near = place < len(self.near) and self.near[place] == row
        multiplier = state.beta[place] if is_near else self.whole.beta[row]
        force = self.force - multiplier * dense(self.problem.A[row : row + 1])[0]
        fixed = _follow(self.rows, state, force, place if is_near else NO_ROW)
        point = self._point(state)
        point.beta[row] = 0.0
        return point, fixed

    def _point(self, state: _State) -> Point:
        beta = self.whole.beta.copy()
        beta[self.near] = state.beta
        return Point(beta, state.theta)


@inner
def _times(matrix: Array, count: int, vector: Array, out: Array) -> None:
    for k in range(count):
        out[k] = dot(matrix[k], vector)


@inner
def _response(rows: _Rows, state: _State, force: Array, out: Array) -> None:
    """G·force, less what rounding in G would add to the residuals of the basis. Under a large C that is much."""
    _times(state.G, len(force), force, out)
    for k in range(state.size[0] if dot(out, out) else 0):
        if state.basis[k] != NO_ROW:
            subtract(out, dot(rows.A[state.basis[k]], out), state.T[k])


@inner
def _blocking_row(rows: _Rows, state: _State, direction: Array, rate: Array, limit: float) -> tuple[int, float]:
    """The first residual to reach an edge as θ moves along ``direction``, and when, if that is before ``limit``.

    ``rate`` gets the speed of every residual.
    """
    rate[:] = 0.0
    if not dot(direction, direction):
        return NO_ROW, limit
    for j in range(len(direction)):
        subtract(rate, direction[j], rows.columns[j])
    first, slack, residual, lower, upper = NO_ROW, SLACK * rows.y_scale, state.residual, state.lower, state.upper
    for i in range(len(rate)):
        moved = residual[i] + limit * rate[i]
        if (moved > upper[i] + slack) | (moved < lower[i] - slack) and rate[i]:
            room = max(upper[i] - residual[i] if rate[i] > 0 else residual[i] - lower[i], 0.0) + slack
            if room < limit * abs(rate[i]):
                first, limit = i, room / abs(rate[i])
    return first, limit if first == NO_ROW else max(limit - slack / abs(rate[first]), 0.0)


@inner
def _blocking_multiplier(rows: _Rows, state: _State, fall: Array, limit: float) -> tuple[int, float]:
    """The same for the multipliers of the basis, which fall at these speeds. It gives a place in the basis."""
    first, slack = NO_ROW, SLACK * rows.scale
    for k in range(state.size[0]):
        beta = 0.0 if state.basis[k] == NO_ROW else state.beta[state.basis[k]]
        room = max(beta - state.floor[k] if fall[k] > 0 else state.ceiling[k] - beta, 0.0) + slack
        if room < limit * abs(fall[k]):
            first, limit = k, room / abs(fall[k])
    return first, limit if first == NO_ROW else max(limit - slack / abs(fall[first]), 0.0)


@inner
def _enter(rows: _Rows, state: _State, row: int, rising: bool, slide: Array, loose: bool) -> None:
    """Put a row in the basis. If θ was ``loose``, this row has stopped its ``slide``."""
    G, T, m, beta = state.G, state.T, state.size[0], state.beta[row]
    a, g = rows.A[row], np.empty(len(slide))
    _times(G, len(g), a, g)
    t, own = T[m], dot(a, slide if loose else g)  # t moves this row's fit by one, and no other of the basis
    for j in range(len(g)):
        t[j] = (slide[j] if loose else g[j]) / own
    subtract(g, dot(a, g) / 2, t)
    for j in range(len(g)):  # G becomes (I − taᵀ)·G·(I − atᵀ)
        subtract(G[j], t[j], g)
        subtract(G[j], g[j], t)
    if m + 1 == len(g):  # a full basis leaves θ no freedom
        G[:] = 0.0
    for k in range(m):
        subtract(T[k], dot(T[k], a), t)
    tube, positive = rows.epsilon[row] > 0, beta > 0 or beta == 0 and rising
    state.floor[m] = 0.0 if tube and positive else rows.lo[row]
    state.ceiling[m] = 0.0 if tube and not positive else rows.hi[row]
    state.basis[m], state.size[0], state.lower[row], state.upper[row] = row, m + 1, -np.inf, np.inf


@inner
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


@inner
def _pin(rows: _Rows, state: _State, row: int, beta: float) -> None:
    """``problem.edges`` for one row whose multiplier has reached an end of its range."""
    epsilon, state.beta[row] = rows.epsilon[row], beta
    state.lower[row] = -np.inf if beta <= rows.lo[row] else epsilon if beta > 0 else -epsilon
    state.upper[row] = np.inf if beta >= rows.hi[row] else -epsilon if beta < 0 else epsilon


@partial(compiled, exact=True)
def _follow(rows: _Rows, state: _State, force: Array, closed: int) -> bool:
    """Apply the force to the state in place, with no part for the row ``closed``. Say if θ ends up fixed."""
    d, left, n_unpenalised = len(force), 1.0, 0
    direction, fall, rate = np.empty(d), np.empty(d), np.empty(len(state.beta))
    for j in range(d):
        n_unpenalised += rows.ridge[j] == 0
    if closed != NO_ROW:
        state.lower[closed], state.upper[closed] = -np.inf, np.inf
        for k in range(state.size[0]):
            if state.basis[k] == closed:
                state.basis[k], state.floor[k], state.ceiling[k] = NO_ROW, 0.0, 0.0
    for _ in range(BENDS * (d + 10)):
        k, step, loose = NO_ROW, FAR, state.size[0] < n_unpenalised
        if not loose:  # or else θ slides along the direction that was freed, at no cost and with no force
            _response(rows, state, force, direction)
            _times(state.T, state.size[0], force, fall)
            k, step = _blocking_multiplier(rows, state, fall, left)
        row, step = _blocking_row(rows, state, direction, rate, step)
        if loose and row == NO_ROW:
            break
        subtract(state.residual, -step, rate)
        subtract(state.theta, -step, direction)
        if not loose:
            left -= step
            for j in range(state.size[0]):
                if state.basis[j] != NO_ROW:
                    state.beta[state.basis[j]] -= step * fall[j]
        if row != NO_ROW:
            _enter(rows, state, row, rate[row] > 0, direction, loose)
        elif k != NO_ROW:
            if state.basis[k] != NO_ROW:
                _pin(rows, state, state.basis[k], state.floor[k] if fall[k] > 0 else state.ceiling[k])
            direction = _leave(rows, state, k, n_unpenalised) * np.sign(fall[k])
        else:
            return _count_free(rows, state) >= n_unpenalised
    return False


@inner
def _count_free(rows: _Rows, state: _State) -> int:
    """How many multipliers are clearly inside their range. One that only rounding keeps from an end is put on it."""
    count = 0
    for k in range(state.size[0]):
        row = state.basis[k]
        if row != NO_ROW:
            beta, floor, ceiling = state.beta[row], state.floor[k], state.ceiling[k]
            room = min(beta - floor, ceiling - beta)
            count += room > CLEARLY_FREE * (ceiling - floor)
            if room <= SNAP * min(rows.scale, ceiling - floor):
                state.beta[row] = floor if beta - floor == room else ceiling
    return count
