"""Other forms of a problem, on the same variables, which are easier to solve. ``FORMS`` lists them in order.

A form only finds a point. The driver certifies that point on the problem as it was given.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from ..arrays import EPS
from ..certificates.certificate import SAFETY
from ..certificates.fenchel import Solution, judge
from ..problem import Point, Problem
from ..targets import FAR_TARGET

MISLEADING = 10  # times the scale that the answer has
MAX_RESTRICTIONS = 20  # rounds of adding the constraints that an answer breaks
ROOM = 1e4  # the box that is tried for a hard margin, as a multiple of the multipliers' least size
MAX_BOXES = 8
NARROWING = 1e-6  # of ε, at most


class Solve(Protocol):
    """Solves one form. ``osqp`` stands in for OSQP's answer, where the form has other rows than its formulation."""

    def __call__(self, form: Problem, osqp: Point | None = None) -> Solution: ...


# From the problem, the best answer so far and a way to solve, to further answers.
Form = Callable[[Problem, Solution | None, Solve], Iterator[Solution]]


def nearer_targets(problem: Problem, best: Solution | None, solve: Solve) -> Iterator[Solution]:
    """Far targets pulled in, then less so. A row whose multiplier is on a bound has the same say at any distance."""
    limit, y_scale = FAR_TARGET * problem.y_scale, 0.0
    if np.abs(problem.y).max() <= limit:
        return
    reach = np.where(np.isfinite(problem.hi - problem.lo), np.abs(problem.y) - problem.epsilon, 0.0)
    while (far := reach > limit).any():
        nearer = np.where(far, np.copysign(limit + problem.epsilon, problem.y), problem.y)
        yield solve(replace(problem, y=nearer, least_y_scale=y_scale))
        y_scale = reach[far].min() / FAR_TARGET**0.5  # the fit follows these targets, so they set its scale
        limit = FAR_TARGET * y_scale
    if y_scale:
        yield solve(replace(problem, least_y_scale=y_scale))


def as_given(problem: Problem, best: Solution | None, solve: Solve) -> Iterator[Solution]:
    """The problem itself."""
    yield solve(problem)


def binding_constraints(problem: Problem, best: Solution | None, solve: Solve) -> Iterator[Solution]:
    """Only the constraints that bind, and then those that the answer breaks.

    A constraint that holds nothing back still looks like data to the conditioning, and hides weak directions.
    """
    if best is None or not best.start or problem.gram is not None:
        return
    kept = always = ~problem.is_constraint | np.isinf(problem.lo) & np.isinf(problem.hi)
    tried = set()  # constraints that conflict take turns to be idle and broken
    for _ in range(MAX_RESTRICTIONS):
        if kept.all() or kept.tobytes() in tried:
            return
        tried.add(kept.tobytes())
        rows, beta = kept.nonzero()[0], np.zeros(len(kept))
        start = Point(best.point.beta[rows], best.point.theta) if best.start == "osqp" else None
        found = solve(problem.take(rows), start)
        beta[rows] = found.point.beta
        yield (best := replace(found, point=Point(beta, found.point.theta)))
        broken = ~kept & (problem.residual(best.point) < 0)
        idle = kept & ~always & (beta == 0) & (not found.certificate.ok)
        if not (broken | idle).any():
            return
        kept = kept & ~idle | broken


def narrower_box(problem: Problem, best: Solution | None, solve: Solve) -> Iterator[Solution]:
    """A huge weight makes a box far wider than its multiplier needs."""
    width = problem.hi - problem.lo
    if (boxed := np.isfinite(width) & (width > 0)).any() and not problem.cost.any():
        widest = MISLEADING * len(width) * np.median(width[boxed])
        if (wide := boxed & (width > widest)).any():
            share = np.where(wide, widest / width, 1.0)
            yield solve(replace(problem, lo=share * problem.lo, hi=share * problem.hi))


def residual_scale(problem: Problem, best: Solution | None, solve: Solve) -> Iterator[Solution]:
    """A constraint can make every residual far larger than the scale of the targets."""
    width = problem.hi - problem.lo
    if best is not None and (boxed := np.isfinite(width) & (width > 0)).any():
        size = float(np.median(np.abs(best.residual[boxed])))
        if size > MISLEADING * problem.y_scale:
            yield solve(replace(problem, least_y_scale=size))


FORMS: list[Form] = [nearer_targets, as_given, binding_constraints, narrower_box, residual_scale]


def inside_the_tube(problem: Problem, best: Solution, solve: Callable[[Problem], Solution]) -> Solution:
    """A better answer if every row fits inside the tube, at a cost far below what one stray row would cost.

    Timestamps as a column do that, and so does a huge C. The box then has no say in the answer, but C times one
    rounding error can outweigh the whole objective. So the box is made just large enough, and the tube narrower
    by rounding.
    """
    certificate, unit = best.certificate, problem.box_scale * problem.y_scale
    resolved = certificate.ok and certificate.floor <= certificate.tol and certificate.primal_objective > 1e-6 * unit
    if resolved or not problem.epsilon.all() or not np.isfinite(problem.hi - problem.lo).all():
        return best

    def needed(solution: Solution) -> float:
        return ROOM * (problem.ridge @ solution.point.theta**2 + solution.kernel_norm) / 2 / unit

    share, terms = needed(best), problem.terms(best.point, np.arange(len(problem.y)))
    offsets = abs(problem.target_offset) + np.sum(problem.column_offset * np.abs(best.point.theta))  # predict adds them
    margin = np.minimum(EPS * (2 * SAFETY * terms + 3 * offsets), NARROWING * problem.epsilon)
    epsilon = problem.epsilon - margin
    for _ in range(MAX_BOXES):
        if not 0 < share < 1:
            break
        found = solve(tight := replace(problem, lo=share * problem.lo, hi=share * problem.hi, epsilon=epsilon))
        if ((found.point.beta <= tight.lo) | (found.point.beta >= tight.hi)).any():
            share *= ROOM
            continue
        found = judge(problem, found.point, certificate.tol, found.start)
        found = replace(found, certificate=found.certificate.widened(0.0, 0.0, 2 * margin @ np.abs(found.point.beta)))
        if found.certificate.ok and needed(found) > share / ROOM:
            return found
        share = min(needed(found), share / ROOM)
    return best
