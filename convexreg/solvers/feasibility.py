"""A certified point put on its constraints, each to the rounding of its own terms.

The polish holds a constraint to the rounding of the targets. That is too coarse for one that is far smaller than
the coefficients that the data ask for, such as Σw = 1 beside targets of 1e12.
"""

from dataclasses import replace

import numpy as np

from ..arrays import EPS, Array, dense
from ..certificates.certificate import SAFETY
from ..certificates.fenchel import Solution, judge
from ..problem import Point, Problem
from .polish import PRECISION

MAX_PROJECTIONS = 8
CANCELLED = 1e-6  # the share of a constraint's terms that counts beside its constant: they may cancel to it
HELD = 1e-12  # a constraint broken by less needs no projection


def on_constraints(problem: Problem, solved: Solution, first_row: int, constants: Array, tol: float) -> Solution:
    """The point with each coefficient that rests on a bound, or on an L1 penalty's zero, exactly there.

    The rows from ``first_row`` on are not data. The last ones have ``constants``, the size of the numbers that
    the user wrote in each. Those that are not NaN are judged by their own terms.
    """
    if problem.gram is not None:
        return solved
    rows = first_row + (problem.q[first_row:] == 0).nonzero()[0]
    A, y, hard = dense(problem.A[rows]), problem.y[rows], problem.is_constraint[rows]
    constants = np.append(np.full(len(rows) - len(constants), np.nan), constants)
    equation = hard & np.isinf(problem.hi[rows])
    active = hard & (equation | (solved.point.beta[rows] != 0))
    single = np.count_nonzero(A, axis=1) == 1
    noise = PRECISION * problem.y_scale + SAFETY * problem.rounding(solved.point)

    def breaches(theta: Array) -> Array:
        residual = y - A @ theta
        terms = np.abs(y) + np.abs(A) @ np.abs(theta) + EPS * problem.y_scale
        broken = np.where(equation, np.abs(residual), -residual) - SAFETY * EPS * terms
        return np.nan_to_num(np.maximum(broken, 0.0) / (constants + CANCELLED * terms))

    def on_bounds(theta: Array, resting: Array) -> tuple[Array, Array]:
        order = np.argsort(active[resting], kind="stable")  # of two bounds this near, the binding one is written last
        chosen = resting.nonzero()[0][order]
        columns, theta = np.abs(A[chosen]).argmax(axis=1), theta.copy()
        theta[columns] = y[chosen] / A[chosen, columns] + 0.0
        return theta, columns

    def verdict(theta: Array) -> Solution:
        found = solved
        if not np.array_equal(theta, solved.point.theta):
            found = judge(problem, Point(solved.point.beta, theta), tol, solved.start)
        worst = max(found.certificate.primal_residual, breaches(theta).max(initial=0.0))
        return replace(found, certificate=replace(found.certificate, primal_residual=float(worst)))

    distance = np.abs(y - A @ solved.point.theta)
    touching = distance <= np.where(hard & ~active, SAFETY * problem.rounding(solved.point), noise)
    candidates = []
    for resting in (single & touching, single & active):
        theta = on_bounds(solved.point.theta, resting)[0]
        held = active.copy()
        for _ in range(MAX_PROJECTIONS):
            if not (broken := breaches(theta) > HELD).any():
                break
            held |= broken
            theta, pinned = on_bounds(theta, single & held)
            theta = _projected(A[held & ~single], y[held & ~single], theta, problem.theta_reach, pinned)
        candidates.append(verdict(theta))
        if candidates[-1].certificate.ok:
            return candidates[-1]
    return min([*candidates, verdict(solved.point.theta)], key=lambda candidate: candidate.certificate.badness)


def _projected(A: Array, y: Array, theta: Array, reach: Array, pinned: Array) -> Array:
    """The nearest θ with Aθ = y, in units of ``reach``, that leaves the ``pinned`` entries alone."""
    reach = reach.copy()
    reach[pinned] = 0.0
    return theta + reach * np.linalg.lstsq(A * reach, y - A @ theta)[0] if len(y) else theta
