"""The first attempt at a program: plain units, a rough start, and the polish. Most programs need no other."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Array
from ..backends import Iterate, call_osqp, rough_clarabel
from ..trace import Trace
from .active_set import polished
from .bordered import Bordered, bordered
from .central_path import is_plausible, on_active_set, path
from .scaling import Scaled

OSQP_ACCURACY = 1e-3
OSQP_ITERATIONS = 25  # ADMM gains its first digit quickly, and on a piecewise linear loss the others very slowly
CURVED_ACCURACY = 1e-6  # near enough that each of thousands of cones is on its own side. Newton's method does the rest
FLAT_ACCURACY = 1e-9  # in a QP, Clarabel must come near enough to show which rows are active
CLARABEL_ITERATIONS = 50
COLD, ROUGH, WARM = 1.0, 1e-1, 1e-2  # where the central path is joined: from zero, OSQP's point and a similar optimum
SETTLED = 1e-3  # the gap on that path below which the active set may be the optimum's
CLOSE = 1e-9  # and below which only rows that are nearly degenerate are still in doubt
ATTEMPTS = 4

Found = tuple[Array, Array, str]


def optima(units: Scaled, trace: Trace, by_osqp: bool, warm: Iterate | None) -> Iterator[Found]:
    """Points of the rescaled program that solve its KKT equations, each with the solver that it came from."""
    program, start, solver, gap = units.program, warm, "structured", WARM
    system = None if program.curved else bordered(program.P, program.A)
    if warm is None and by_osqp and not program.curved:
        start = call_osqp(program, OSQP_ACCURACY, OSQP_ITERATIONS, trace.watch("osqp", units.value))
        trace.n_iter += 0 if start is None else start.iterations
        solver, gap = "structured" if start is None else "osqp", ROUGH
    if system is not None:
        if start is None:
            start, gap = Iterate(0 * program.q, 0 * program.b, 0), COLD
        yield from ((x, z, solver) for x, z in _structured(units, system, start, gap, trace))
        return
    if start is not None and not start.stalled:
        yield from ((x, z, solver) for x, z in polished(program, start.x, start.z, quickly=True))
    accuracy, watch = CURVED_ACCURACY if program.curved else FLAT_ACCURACY, trace.watch("clarabel", units.value)
    if (start := rough_clarabel(program, accuracy, CLARABEL_ITERATIONS, watch)) is not None:
        trace.n_iter += start.iterations
        if not start.suspects:
            yield from ((x, z, "clarabel") for x, z in polished(program, start.x, start.z, quickly=True))


def _structured(
    units: Scaled, system: Bordered, start: Iterate, gap: float, trace: Trace
) -> Iterator[tuple[Array, Array]]:
    """Try the rows that are active at the start, and then those on which two steps along the central path agree."""
    program, attempts = units.program, 0
    active = start.z > program.b - program.A @ start.x
    active[: program.n_equal] = True
    promising = program.n_equal == program.n_linear or gap < COLD and is_plausible(program, active)
    if promising and (found := on_active_set(program, system, start.x, start.z, active)):
        yield found
    watch = trace.watch("interior point", units.value)
    for count, point in enumerate(path(program, system, start.x, start.z, gap), 1):
        trace.n_iter += 1
        if watch:
            watch(count, program.objective(point.x), point.primal_residual, point.dual_residual, None)
        if point.gap < SETTLED and np.array_equal(point.active, active) or point.gap < CLOSE / 100:
            if found := on_active_set(program, system, point.x, point.z, point.active, pivots=point.gap < CLOSE):
                yield found
            if (attempts := attempts + 1) == ATTEMPTS:
                return
        active = point.active
