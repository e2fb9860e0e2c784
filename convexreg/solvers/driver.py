"""From a problem to a certified solution: for each form, a reduction, a start, the polish and the certificate."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .. import thresholds
from ..arrays import Array
from ..certificates.certificate import from_gap
from ..certificates.fenchel import Solution, judge
from ..problem import Point, Problem
from .conditioning import Conditioned, conditioned
from .forms import FORMS, as_given, inside_the_tube
from .merging import Merged, merged
from .polish import PRECISION, polish, with_central_intercepts, without_near_misses
from .starts import STARTS
from .trace import Trace
from .workspace import Workspace

OsqpPoints = Callable[[Problem, Trace], Iterator[Point]]  # OSQP's points for a problem, each better than the last
Reduction = Merged | Conditioned
CLEARLY_FREE = 1e-3  # of the largest multiplier: more room to its bounds than SMO's error


def solve(problem: Problem, trace: Trace, osqp: OsqpPoints | None = None, warm: Point | None = None) -> Solution:
    """The best point that was found. Only its certificate says whether it is the optimum."""
    best = _in_each_form(problem, trace, osqp, warm)
    if trace.exhausted:
        return best

    def with_tight_box(form: Problem) -> Solution:
        trace.record("form", "inside the tube")
        return _in_each_form(form, trace, osqp if trace.options.solver == "osqp" else None, None)

    return inside_the_tube(problem, best, with_tight_box)


def _in_each_form(problem: Problem, trace: Trace, textbook: OsqpPoints | None, warm: Point | None) -> Solution:
    def solve_form(form: Problem, osqp: Point | None = None) -> Solution:
        if form is not problem:
            trace.record("form", each.__name__.replace("_", " "))
        if len(form.y) == len(problem.y):
            return _from_each_start(form, trace, textbook, warm)
        return _from_each_start(form, trace, None if osqp is None else lambda *_: iter([osqp]), None)

    best = None
    for each in FORMS:
        for found in each(problem, best, solve_form):
            if each is not as_given and found.start:
                found = judge(problem, found.point, trace.options.tol, found.start)
            best = _better(best, found)
            if best.certificate.ok or trace.exhausted:
                return best
    assert best is not None
    return best


def _from_each_start(problem: Problem, trace: Trace, osqp: OsqpPoints | None, warm: Point | None) -> Solution:
    """Try each start in turn, until the polish takes one to a point that passes the certificate."""
    (reduction, work), best, tol = reduced(problem, trace, warm), None, trace.options.tol
    if osqp is not None:
        work.osqp = lambda: map(reduction.inward, osqp(problem, trace))
    for start, point in starts(work):
        if trace.exhausted:
            found = judge(problem, outward(reduction, work.problem.clipped(point)), tol, start)
        else:
            point = polish(work, point, PRECISION / 100 if problem.has_constraints else PRECISION)
            found = judge(problem, outward(reduction, point), tol, start)
            if not found.certificate.ok or found.certificate.gap > tol / 20:  # go on to the last digit
                work.forget()
                found = _better(found, judge(problem, outward(reduction, polish(work, point, 0.0)), tol, start))
        trace.record("start", start, found.certificate)
        best = _better(best, found)
        if best.certificate.ok or trace.exhausted:
            return best
    return best or replace(judge(problem, problem.zero(), tol), certificate=from_gap(0, np.inf, 0, tol))


def first_point(work: Workspace) -> tuple[Point, Array]:
    """A kernel problem's first point and its Kβ, for a caller that certifies many at once."""
    reduction = merged(work.problem)
    if reduction is not None:
        warm, work = work.warm, Workspace(reduction.problem, work.trace)
        work.warm = warm and reduction.inward(warm)
    point = next(starts(work))[1]
    if work.stored is not None:
        point = work.stored.polished(work.problem, without_near_misses(work.problem, point))
        return point, work.stored.product(point)
    # On few rows SMO nearly always ends exact. But unless a multiplier is clearly free, b may be any of an interval,
    # and the polish must choose the one that every other route does.
    if len(point.beta) > thresholds.FEW_ROWS or not _has_clearly_free(work.problem, point.beta):
        point = polish(work, point)
    product = work.product(point.beta)
    return (point, product) if reduction is None else (outward(reduction, point), product[reduction.place])


def _has_clearly_free(problem: Problem, beta: Array) -> bool:
    size = np.abs(beta)
    room = np.minimum(size, np.minimum(beta - problem.lo, problem.hi - beta))
    return bool(room.max() > CLEARLY_FREE * size.max())


def reduced(problem: Problem, trace: Trace, warm: Point | None) -> tuple[Reduction, Workspace]:
    """The problem with its equal rows merged, or else with well-conditioned columns, and a workspace for that."""
    reduction = merged(problem) or conditioned(problem)
    if reduction.problem is not problem:
        trace.record("reduction", reduction.name)
    work = Workspace(reduction.problem, trace)
    work.warm = warm and reduction.inward(warm)
    return reduction, work


def starts(work: Workspace) -> Iterator[tuple[str, Point]]:
    """Each start's name and points. With ``solver="osqp"`` no other start may stand in for OSQP, only go on from it."""
    for start in STARTS:
        if start.accepts(work):
            found = False
            for point in start.points(work):
                found = True
                yield start.name, point
            if start.name == work.trace.options.solver and not found:
                return


def outward(reduction: Reduction, point: Point) -> Point:
    """The point in the problem itself. With no multiplier at all, w = Σβᵢφ(xᵢ) is zero, and not just tiny."""
    problem, point = reduction.original, reduction.outward(point)
    if np.count_nonzero(point.beta) or problem.cost.any():
        return point
    flat = with_central_intercepts(problem, Point(point.beta, point.theta * (problem.ridge == 0) + 0.0))
    (lower, upper), residual = problem.edges(flat.beta), problem.residual(flat)
    return flat if np.maximum(lower - residual, residual - upper).max() <= PRECISION * problem.y_scale else point


def _better(first: Solution | None, second: Solution) -> Solution:
    return second if first is None or second.certificate.badness < first.certificate.badness else first
