"""Newton's method on the KKT equations of the constraints that seem active, in a rescaled program.

On a QP one step is exact. The boundary of a curved cone is head = v·f(w/v), whose second-order model at a point is
one equation along the normal and a square for each tangent: sequential quadratic programming.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...arrays import TINY, Array, Matrix
from ...cones import Cone, ConeProgram, Exponential, Power
from .bordered import COMPLIANCE, bordered
from .equations import PIVOTING, saddle_point

LONG_ROWS = 4  # that may stand beside a band: the norm of all the residuals has one, the normal of its cone
ROUNDS = 12
PROXIMAL = 1e-12
NOISE = 1e-13  # a slack or a multiplier of the rescaled program that is this far below zero is rounding
CONVERGED = 1e-8  # after a step this short, Newton's error is its square
OFF, BOUNDARY, APEX = 0, 1, 2  # z = 0; slack and z on their boundaries; slack = 0


@dataclass(frozen=True)
class _Surface:
    """Some cones' boundaries near a point: the rows of head, v and w, and the derivatives of v·f(w/v)."""

    head: Array
    v: Array
    w: Array
    by_v: Array
    by_w: Array
    ratio: Array  # w/v
    curvature: Array  # the second-order term is ½·curvature·‖Δw − ratio·Δv‖²


def polished(program: ConeProgram, x: Array, z: Array, quickly: bool = False) -> Iterator[tuple[Array, Array]]:
    """Points that solve the KKT equations on an active set, which is corrected after each.

    ``quickly`` solves them without pivoting, which resolves less, and as a bordered band if they are one.
    """
    if not can_polish(program):
        return
    A, linear = sparse.csr_array(program.A), slice(program.n_linear)
    slack, equation = program.b - A @ x, np.arange(program.n_linear) < program.n_equal
    active = equation | (z[linear] > slack[linear])
    states = _states(program, slack, z)
    for _ in range(ROUNDS):
        model, compliance, start = _model(program, active, states, slack, z)
        G, h = model @ A, model @ program.b
        least = np.full(len(x), NOISE / 10)  # but on a curved boundary a tiny value may be exact, as is r⁴ of a small r
        for cone, state in zip(program.curved, states, strict=True):
            least[A[cone.rows[state == BOUNDARY, : getattr(cone, "n_heads", 3)].ravel()].indices] = 0.0
        if quickly and (system := bordered(program.P, G.tocsc(), LONG_ROWS * bool(program.curved))) is not None:
            last = deque(system.solutions(program.q, h, compliance, x, start, least), maxlen=1)
            solution = np.append(last[0].x, last[0].z) if last and np.isfinite(last[0].error) else None
        else:
            rhs, start = np.append(-program.q, h), np.append(x, start)
            how = (COMPLIANCE, False, 0.0) if quickly else (PROXIMAL, bool(program.curved), PIVOTING)
            solution = saddle_point(program.P, G, compliance, rhs, start, *how)
        if solution is None:
            return
        x, multipliers = solution[: len(x)], solution[len(x) :]
        z, before, slack = model.T @ multipliers, slack, program.b - A @ x
        corrected = equation | np.where(active, z[linear] >= -NOISE, slack[linear] < -NOISE)
        revised = _revised(program, states, slack, z)
        changes = np.count_nonzero(corrected != active) + sum(
            np.count_nonzero(new != old) for new, old in zip(revised, states, strict=True)
        )
        if changes > 10 + len(z) / 10:
            return
        step = 0.0
        for cone, state in zip(program.curved, states, strict=True):
            rows = cone.rows[state == BOUNDARY]
            lengths = np.abs(slack[rows] - before[rows]).max(axis=1) / (np.abs(slack[rows]).max(axis=1) + TINY)
            step = max(step, lengths.max(initial=0.0))
        if not changes and step <= CONVERGED:
            yield x * (np.abs(x) > least) if quickly else x, z
            return
        active, states = corrected, revised


def can_polish(program: ConeProgram) -> bool:
    """Whether the boundary of each curved cone has the form that the model needs."""
    return all(isinstance(c, Exponential) or isinstance(c, Power) and c.n_heads <= 2 for c in program.curved)


def _depth(cone: Cone, v: Array) -> Array:
    """About the distance from the boundary, and negative outside."""
    if isinstance(cone, Power):
        return np.minimum(cone.margin(v), v[:, : cone.n_heads].min(axis=1))
    return np.minimum(cone.margin(v), v[:, 1:].min(axis=1))


def _states(program: ConeProgram, slack: Array, z: Array) -> list[Array]:
    states, dual = [], program.from_dual(z)
    for cone in program.curved:
        s, v = slack[cone.rows], dual[cone.rows]
        off, apex = np.abs(v).max(axis=1) < _depth(cone, s), np.abs(s).max(axis=1) < _depth(cone, v)
        states.append(np.where(off, OFF, np.where(apex, APEX, BOUNDARY)))
    return states


def _revised(program: ConeProgram, states: list[Array], slack: Array, z: Array) -> list[Array]:
    revised, dual = [], program.from_dual(z)
    for cone, state in zip(program.curved, states, strict=True):
        s, v = slack[cone.rows], dual[cone.rows]
        heads = slice(cone.n_heads) if isinstance(cone, Power) else slice(1, 3)
        new = state.copy()
        new[(state == OFF) & (_depth(cone, s) < -NOISE) | (state == APEX) & (_depth(cone, v) < -NOISE)] = BOUNDARY
        new[(state == BOUNDARY) & (v[:, heads].sum(axis=1) < 0)] = OFF
        new[(state == BOUNDARY) & (s[:, heads].sum(axis=1) < NOISE)] = APEX
        revised.append(new)
    return revised


def _surface(cone: Cone, chosen: Array, slack: Array, z: Array) -> _Surface:
    rows = cone.rows[chosen]
    if not isinstance(cone, Power):
        w, v, head = rows[:, :1], rows[:, 1], rows[:, 2]
        ratio = slack[w] / slack[v, None]
        value = np.exp(ratio[:, 0])
        return _Surface(head, v, w, value * (1 - ratio[:, 0]), value[:, None], ratio, value / slack[v])
    w, norm = rows[:, cone.n_heads :], cone.norm(slack[rows])
    if cone.n_heads == 1:
        direction = slack[w] / norm[:, None]
        return _Surface(rows[:, 0], rows[:, 0], w, 0 * norm, direction, direction, 1 / norm)
    first = slack[rows[:, 0]] < slack[rows[:, 1]]  # the boundary is smooth as a function for the smaller one
    head, v = np.where(first, rows[:, 0], rows[:, 1]), np.where(first, rows[:, 1], rows[:, 0])
    power = 1 / np.where(first, cone.alpha[chosen, 0], cone.alpha[chosen, 1])
    ratio, length = slack[w] / slack[v, None], np.maximum(norm / slack[v], NOISE**2)
    slope = power * length ** (power - 2)
    return _Surface(
        head, v, w, (1 - power) * length**power, slope[:, None] * ratio, ratio, (power - 1) * slope / slack[v]
    )


def _model(
    program: ConeProgram, active: Array, states: list[Array], slack: Array, z: Array
) -> tuple[Matrix, Array, Array]:
    """The combinations of rows that are held at zero, or paid for by their squares, and their multipliers now."""
    apexes = [cone.rows[state == APEX].ravel() for cone, state in zip(program.curved, states, strict=True)]
    held = np.concatenate([active.nonzero()[0], *apexes])
    count, compliance, start = len(held), [np.zeros(len(held))], [z[held]]
    entries: list[tuple[Array, ...]] = [(np.arange(count), held, np.ones(count))]
    for cone, state in zip(program.curved, states, strict=True):
        at = _surface(cone, state == BOUNDARY, slack, z)
        normal = count + np.arange(len(at.head))
        tangent = count + len(normal) + np.arange(at.w.size).reshape(at.w.shape)
        count += len(normal) + at.w.size
        root = np.sqrt(np.abs(z[at.head] * at.curvature))[:, None]
        entries += [
            np.broadcast_arrays(*entry)
            for entry in (
                (normal, at.head, 1.0),
                (normal, at.v, -at.by_v),
                (normal[:, None], at.w, -at.by_w),
                (tangent, at.w, root),
                (tangent, at.v[:, None], -root * at.ratio),
            )
        ]
        compliance += [np.zeros(len(normal)), np.ones(at.w.size)]
        start += [z[at.head], np.zeros(at.w.size)]
    line, row, value = (np.concatenate([entry[k].ravel() for entry in entries]) for k in range(3))
    model = sparse.csr_array((value, (line, row)), shape=(count, len(z)))
    return model, np.concatenate(compliance), np.concatenate(start)
