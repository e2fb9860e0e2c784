"""From a rough point of a rescaled QP to its optimum, when its Newton equations are cheap.

The optimum solves the KKT equations of the constraints that are active there. If the rough point does not show which
those are, steps along the central path do (Mehrotra, 1992). Both kinds of step are proximal (Friedlander and Orban,
2012), so dependent rows and columns do no harm.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...cones import ConeProgram
from .bordered import NOISE, Bordered

ITERATIONS = 60
TO_BOUNDARY = 0.995
LAST_GAP = 1e-13  # the mean of slack times multiplier, below which further steps tell nothing new
ROUNDS = 8
NEARLY = 1e-10  # equations that are missed by more than this contradict each other
CLEARLY = 1e-4  # a sign that is wrong by this much is no error of the first solve
ADRIFT = 1e6  # so large a variable is held by no active row


class Interior(NamedTuple):
    """A point on the way, the rows that seem ``active`` there, and its two residuals."""

    x: Array
    z: Array
    active: Array
    gap: float
    primal_residual: float
    dual_residual: float


def path(program: ConeProgram, system: Bordered, x: Array, z: Array, gap: float) -> Iterator[Interior]:
    """The iterates from (x, z), with each slack and multiplier first moved inside until their product is ``gap``."""
    P, A, q, b, k = system.P, system.A, program.q, program.b, program.n_equal
    apart = (b - A @ x - z)[k:]
    larger = (np.abs(apart) + np.sqrt(apart**2 + 4 * gap)) / 2
    s, z = np.where(apart > 0, larger, gap / larger), np.append(z[:k], np.where(apart > 0, gap / larger, larger))
    if not len(s):
        return
    u, compliance = z[k:], np.full(len(b), system.compliance)  # u is a view, and follows z
    for _ in range(ITERATIONS):
        f, slack = -(P @ x + q + system.transposed @ z), b - A @ x
        ratio = s / u
        compliance[k:] = ratio + system.compliance
        if (step := system.factored(1 / compliance)) is None:
            return
        du = step(f, slack)[1][k:]
        ds = -s - ratio * du
        length = _length(s, ds, u, du)
        predicted = (s + length * ds) @ (u + length * du) / len(s)
        target = ((predicted / gap) ** 3 * gap - length * ds * du) / u
        slack[k:] -= target
        dx, dz = step(f, slack)
        ds = target - s - ratio * dz[k:]
        length = min(1.0, TO_BOUNDARY * _length(s, ds, u, dz[k:], 2.0))
        active = np.ones(len(b), bool)
        active[k:] = ds * u < dz[k:] * s  # the slack shrinks faster than the multiplier (Tapia's indicator)
        slack[k:] += target - s
        x, s = x + length * dx, s + length * ds
        z += length * dz
        gap = s @ u / len(s)
        yield Interior(x, z, active, gap, (1 - length) * np.abs(slack).max(), (1 - length) * np.abs(f).max())
        if not LAST_GAP < gap < 1 / LAST_GAP:
            return


def _length(s: Array, ds: Array, u: Array, du: Array, longest: float = 1.0) -> float:
    """How far the step can go before a slack or a multiplier reaches zero."""
    return float(-1 / min((ds / s).min(), (du / u).min(), -1 / longest))


def is_plausible(program: ConeProgram, active: Array) -> bool:
    """Whether so many rows can fix each variable that has no square, without contradicting each other."""
    squared = np.count_nonzero(np.diff(program.P.indptr))
    return bool(len(program.q) - squared <= np.count_nonzero(active) <= len(program.q))


def on_active_set(
    program: ConeProgram, system: Bordered, x: Array, z: Array, active: Array, pivots: bool = False
) -> tuple[Array, Array] | None:
    """The optimum, if these rows are active there, or if ever fewer corrections to them lead to the ones that are.

    One row too many can turn many signs. If correcting them all is not plausible, ``pivots`` corrects only the one
    that turns first on the way from (x, z), as the simplex method would.
    """
    most = 10 + len(z) / 10
    for _ in range(ROUNDS):
        found = None
        for count, found in enumerate(system.solutions(program.q, program.b, np.where(active, 0, np.inf), x, z)):
            room = np.where(active, found.z, found.slack)
            room[: program.n_equal] = 0.0
            if room.min(initial=0.0) < -(NOISE if count else CLEARLY):
                break
        if found is None or not np.abs(found.x).max() < ADRIFT:
            return None
        if not (wrong := room < -NOISE).any():
            return (found.x, found.z) if found.error <= NEARLY else None
        if wrong.sum() < most and is_plausible(program, active ^ wrong):
            x, z, active, most = found.x, found.z, active ^ wrong, wrong.sum()
        elif pivots:
            before = np.maximum(np.where(active, z, program.b - system.A @ x), 0.0)
            first = np.where(wrong, before / (before - room), np.inf).argmin()
            active = active ^ (np.arange(len(active)) == first)
        else:
            return None
    return None
