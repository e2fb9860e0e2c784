"""Constants so far beyond the others that no one unit suits both, as an outlier's target is.

Under a loss with bounded slopes, how far out such a constant lies changes only the few variables that carry it, and
no multiplier. So the program is solved with the constant pulled in, and those variables then take up the rest.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...certificates.cone import ConePoint
from ...cones import ConeProgram
from ...targets import FAR_TARGET, scale
from .equations import saddle_point
from .restoring import PROXIMAL, dual_feasible, primal_feasible

DISTANCES = (1e3, 1e6, 1e9)  # times the other constants. The first is beyond most fits, and costs three digits
CARRIED = 0.1  # of a constant that was pulled in: a term or a slack this large is there because of it


def pulled_in(program: ConeProgram) -> Iterator[ConeProgram]:
    """The program with the far ones among the constants that x = 0 breaks made nearer, and then less so."""
    rows = np.arange(len(program.b))
    forcing = (rows < program.n_equal) | (rows < program.n_linear) & (program.b < 0)
    size = scale(program.b[forcing], 0.0)
    if 4 * np.count_nonzero(program.b[forcing]) < program.n_equal:  # targets that are nearly all zero set no size
        size = min(size, 1.0)
    for distance in DISTANCES:
        if (far := forcing & (np.abs(program.b) > size * max(distance / CARRIED, FAR_TARGET))).any():
            yield replace(program, b=np.where(far, np.copysign(distance * size, program.b), program.b))


def pushed_out(program: ConeProgram, near: ConeProgram, point: ConePoint) -> ConePoint:
    """From the optimum of the ``near`` program to a point of this one, with the same rows active."""
    A, change = program.entries[1], program.b - near.b
    large = CARRIED * np.abs(near.b[change != 0]).max()
    heavy = np.abs(A.data * point.x[A.col]) > large
    links = sparse.coo_array((np.ones(heavy.sum()), (A.row[heavy], len(change) + A.col[heavy])), (sum(A.shape),) * 2)
    part = connected_components(links, directed=False)[1]  # of the rows and then the columns
    carriers = np.flatnonzero(np.isin(part[len(change) :], part[change.nonzero()]))
    touched = np.unique(A.row[np.isin(A.col, carriers)])
    idle = np.abs(near.slack(point.x)[0][touched]) > large
    x, z, held = point.x.copy(), point.z.copy(), touched[~idle]
    z[touched[idle]] = 0.0
    if n := len(carriers):
        G, rhs = sparse.csr_array(program.A)[held][:, carriers], np.append(np.zeros(n), change[held])
        if (step := saddle_point(sparse.eye_array(n), G, np.zeros(len(held)), rhs, 0 * rhs, PROXIMAL)) is not None:
            x[carriers] += step[:n]
    shadow, z = dual_feasible(program, point.shadow, z)
    return ConePoint(primal_feasible(program, x), z, shadow)
