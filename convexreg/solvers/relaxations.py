"""Problems whose rows all fit inside the tube, at a cost far below what one stray row would cost.

Timestamps as a column do that, and so does a huge C. The box then has no say in the answer, but it sets the
solvers' scale, and C times one rounding error can outweigh the whole objective. So such a problem is solved
with a box just large enough and a tube narrower by rounding, and that point is certified for the problem itself.
"""

from dataclasses import replace

import numpy as np

from ..arrays import EPS
from ..certificates.certificate import SAFETY
from ..certificates.fenchel import certify
from ..problem import Point, Problem
from .driver import Solution, Start, solve
from .trace import Run

ROOM = 1e4  # the box that is tried, as a multiple of penalty / spread, which is the multipliers' least size
MAX_ATTEMPTS = 8


def with_hard_margin(problem: Problem, solved: Solution, run: Run, osqp: Start | None) -> Solution:
    """A better answer if the problem is of that kind, and otherwise the one that was given."""
    certificate, unit = solved.certificate, problem.box_scale * problem.y_scale
    resolved = certificate.ok and certificate.floor <= run.tol and certificate.primal_objective > 1e-6 * unit
    if resolved or run.exhausted or not problem.epsilon.all() or problem.has_constraints:
        return solved
    share = ROOM * _penalty(problem, solved.point) / unit
    margin = np.minimum(
        2 * SAFETY * EPS * problem.terms(solved.point, np.arange(len(problem.y))), 1e-6 * problem.epsilon
    )
    for _ in range(MAX_ATTEMPTS):
        if not 0 < share < 1:
            break
        tight = replace(problem, lo=share * problem.lo, hi=share * problem.hi, epsilon=problem.epsilon - margin)
        found = solve(tight, run, osqp)
        point = found.point
        needed = ROOM * _penalty(problem, point) / unit
        if ((point.beta <= tight.lo) | (point.beta >= tight.hi)).any():
            share *= ROOM
        elif (certificate := certify(problem, point, run.tol)).ok and needed > share / ROOM:
            return Solution(point, certificate, found.solver, problem.residual(point))
        else:
            share = min(needed, share / ROOM)
    return solved


def _penalty(problem: Problem, point: Point) -> float:
    return float(problem.ridge @ point.theta**2 + np.sum(point.beta * problem.kernel_part(point.beta))) / 2
