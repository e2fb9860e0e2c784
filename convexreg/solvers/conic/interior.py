"""From a point that is just outside the cones to one just inside, along the line to a point that is well inside.

The cones are convex, so a share of the way that is in proportion to the miss is enough, however degenerate the
optimum is. The program must be rescaled, so that one depth suits all its rows.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ...arrays import EPS, Array
from ...cones import ConeProgram, Exponential, Power
from .equations import saddle_point

PROXIMAL = 1e-12
DEPTH = 1e-4  # far beyond a solver's error, and yet so small that the objective grows in proportion
SHARES = 4.0 ** np.arange(-20, 1)


def tightened(program: ConeProgram) -> ConeProgram:
    """The program whose feasible points are ``DEPTH`` inside this one's cones."""
    return replace(program, b=program.b - DEPTH * _axis(program))


def pulled_inside(program: ConeProgram, x: Array, anchor: Array) -> Array | None:
    """The first point on the way to the ``anchor`` with enough room for the equations to be corrected."""
    slack, target = program.slack(x)[0], program.slack(anchor)[0]
    room = _axis(program) * max(np.abs(slack[: program.n_equal]).max(initial=0.0), 64 * EPS)
    for share in SHARES:
        v = slack + share * (target - slack) - room
        linear = v[program.n_equal : program.n_linear]
        if (linear >= 0).all() and all((cone.margin(v[cone.rows]) >= 0).all() for cone in program.curved):
            return _on_equations(program, x + min(2 * share, 1.0) * (anchor - x))
    return None


def _on_equations(program: ConeProgram, x: Array) -> Array:
    """The nearest point that meets the equations."""
    n, m = len(x), program.n_equal
    if not m:
        return x
    rhs = np.concatenate([np.zeros(n), program.slack(x)[0][:m]])
    step = saddle_point(sparse.eye_array(n), sparse.csr_array(program.A)[:m], np.zeros(m), rhs, 0 * rhs, PROXIMAL)
    return x if step is None else x + step[:n]


def _axis(program: ConeProgram) -> Array:
    """A direction into the middle of every cone."""
    axis = np.zeros(len(program.b))
    axis[program.n_equal : program.n_linear] = 1.0
    for cone in program.curved:
        if isinstance(cone, Power):
            axis[cone.rows[:, : cone.n_heads]] = 1.0
        elif isinstance(cone, Exponential):
            axis[cone.rows] = -1.0, 1.0, 1.0
        else:
            axis[cone.rows] = cone.vectors(np.eye(cone.order))
    return axis
