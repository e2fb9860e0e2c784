"""The way from a problem to a certified solution: a start, the polish, and the certificate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ..arrays import Array
from ..certificates.certificate import Certificate, from_gap
from ..certificates.fenchel import certify
from ..problem import FEW_ROWS, Point, Problem
from ..targets import FAR_TARGET
from .conditioning import Conditioned, conditioned
from .merging import Merged, merged
from .polish import PRECISION, polish, with_central_intercepts
from .starts import structured_starts
from .trace import Run

WARM_COLUMNS, WARM_ROWS = 60, 20_000  # beyond these, the polish pivots too often or too slowly
WARM_ROUNDS = 8  # of the polish from a warm start, before it is taken to be too far away
MISLEADING = 10  # times the scale that the answer has
MAX_RESTRICTIONS = 20  # rounds of adding the constraints that an answer breaks

Start = Callable[[Problem, Run], Iterator[Point]]  # OSQP's points for a problem, each better than the last


@dataclass(frozen=True)
class Solution:
    """The best point that was found. Only its certificate says whether it is the optimum.

    ``solver`` is the one whose point was finished. If that point was ``warm``, it came from an earlier solve.
    """

    point: Point
    certificate: Certificate
    solver: str
    residual: Array | None = None
    warm: bool = False


def solve(problem: Problem, run: Run, osqp: Start | None = None, warm: Point | None = None) -> Solution:
    """The optimum, from OSQP's start if there is one. Each form of the problem only finds a point for it."""
    attempts: list[Solution] = []
    for form in chain(_with_nearer_targets(problem), _rescaled(problem, attempts)):
        solved = _from_each_start(form, run, osqp, warm)
        if form.has_constraints and form.gram is None and not solved.certificate.ok and not run.exhausted:
            solved = _on_binding_constraints(form, solved, run)
        if form is not problem:
            solved = judged(problem, solved, solved.point, run.tol)
        if solved.certificate.ok or run.exhausted:
            return solved
        attempts.append(solved)
    return min(attempts, key=_badness)


def judged(problem: Problem, solved: Solution, point: Point, tol: float) -> Solution:
    """The same solve, with its point as it stands in another problem, certified there."""
    return Solution(point, certify(problem, point, tol), solved.solver, problem.residual(point), solved.warm)


def _with_nearer_targets(problem: Problem) -> Iterator[Problem]:
    """The problem with its far targets pulled in, then less so, and then as it is.

    A row whose multiplier ends on a bound has the same say in the optimum however far out it lies.
    """
    limit, y_scale = FAR_TARGET * problem.y_scale, 0.0
    if np.abs(problem.y).max() > limit:
        reach = np.where(np.isfinite(problem.hi - problem.lo), np.abs(problem.y) - problem.epsilon, 0.0)
        while (far := reach > limit).any():
            nearer = np.where(far, np.copysign(limit + problem.epsilon, problem.y), problem.y)
            yield replace(problem, y=nearer, least_y_scale=y_scale)
            y_scale = reach[far].min() / FAR_TARGET**0.5  # the fit follows these targets, so they set its scale
            limit = FAR_TARGET * y_scale
    if y_scale:
        yield replace(problem, least_y_scale=y_scale)
    yield problem


def _rescaled(problem: Problem, failures: list[Solution]) -> Iterator[Problem]:
    """The problem on the scales of its answer, where those of its data have misled the solvers.

    A huge weight makes a box far wider than its multiplier needs, and a constraint can make every residual far
    larger than the targets' spread.
    """
    width = problem.hi - problem.lo
    if not (boxed := np.isfinite(width) & (width > 0)).any():
        return
    widest = MISLEADING * len(width) * np.median(width[boxed])
    if (wide := boxed & (width > widest)).any() and not problem.cost.any():
        share = np.where(wide, widest / width, 1.0)
        yield replace(problem, lo=share * problem.lo, hi=share * problem.hi)
    residual = min(failures, key=_badness).residual
    if residual is not None and (size := float(np.median(np.abs(residual[boxed])))) > MISLEADING * problem.y_scale:
        yield replace(problem, least_y_scale=size)


def _from_each_start(problem: Problem, run: Run, osqp: Start | None, warm: Point | None) -> Solution:
    """Try each start in turn, until one finishes at a point that passes the certificate."""
    reduction = merged(problem) or conditioned(problem)

    def outcome(point: Point, source: str) -> Solution:
        point, solver = _outward(problem, reduction, point), "structured" if source == "warm" else source
        return Solution(point, certify(problem, point, run.tol), solver, problem.residual(point), source == "warm")

    attempts, working = [], reduction.problem
    for source, point in _starts(problem, reduction, run, osqp, warm):
        if run.exhausted:
            return outcome(replace(point, beta=np.clip(point.beta, working.lo, working.hi)), source)
        point = polish(working, point, PRECISION / 100 if problem.has_constraints else PRECISION)
        solved = outcome(point, source)
        if not solved.certificate.ok or solved.certificate.gap > run.tol / 20:
            if working is not problem and working.gram is not None:
                working.from_data(point)  # as the certificate has done for the problem itself
            solved = min(solved, outcome(polish(working, replace(point), precision=0.0), source), key=_badness)
        run.show(solved.certificate.gap)
        if solved.certificate.ok:
            return solved
        attempts.append(solved)
    return (
        min(attempts, key=_badness) if attempts else Solution(problem.zero(), from_gap(0, np.inf, 0, run.tol), "none")
    )


def first_point(problem: Problem, run: Run, warm: Point | None) -> tuple[Point, Array | float]:
    """The structured route's first point and the solver's own Kβ, for a caller that certifies many at once."""
    reduction = merged(problem) or conditioned(problem)
    point = next(_starts(problem, reduction, run, None, warm))[1]
    working, beta = reduction.problem, point.beta
    # On few rows SMO nearly always ends exact. But unless a multiplier is clearly free, b may be any of an interval,
    # and the polish must choose the one that every other route does.
    if len(beta) > FEW_ROWS or not _has_clearly_free(working, beta):
        point = polish(working, point)
    product = working.product(point)
    if isinstance(reduction, Merged):
        product = np.asarray(product)[reduction.place]
    return _outward(problem, reduction, point), product


def _has_clearly_free(problem: Problem, beta: Array) -> bool:
    size = np.abs(beta)
    return bool(np.minimum(np.minimum(beta - problem.lo, problem.hi - beta), size).max() > 1e-3 * size.max())


def _starts(
    problem: Problem, reduction: Merged | Conditioned, run: Run, osqp: Start | None, warm: Point | None
) -> Iterator[tuple[str, Point]]:
    """Points of the reduced problem to polish, and where each came from."""
    working, near = reduction.problem, warm and reduction.inward(warm)
    if near is not None and _polish_suits_warm_start(working, osqp is not None):
        inside = Point(np.clip(near.beta, working.lo, working.hi), near.theta)
        trial = polish(working, inside, run=Run(max_iter=WARM_ROUNDS * (1 if working.gram is None else 10)))
        if certify(working, trial, run.tol).ok:
            yield "warm", trial
    if osqp is not None:
        last = None
        for point in osqp(problem, run):
            yield "osqp", (last := reduction.inward(point))
        if run.solver == "osqp" and last is not None:  # too rough for the polish, so the structured route goes on
            yield from (("structured", point) for point in structured_starts(working, run, last))
    if osqp is None or run.solver != "osqp":
        if near is None and not working.cost.any() and working.epsilon.all() and (flat := _inside_tube(working)):
            yield "structured", flat
        yield from (("structured", point) for point in structured_starts(working, run, near))


def _outward(problem: Problem, reduction: Merged | Conditioned, point: Point) -> Point:
    """The point in the problem itself. With no multiplier at all, w = Σβᵢφ(xᵢ) is zero, and not just tiny."""
    point = reduction.outward(point)
    if np.count_nonzero(point.beta) or problem.cost.any():
        return point
    flat = with_central_intercepts(problem, Point(point.beta, point.theta * (problem.ridge == 0) + 0.0))
    (lower, upper), residual = problem.edges_at(flat), problem.residual(flat)
    return flat if np.maximum(lower - residual, residual - upper).max() <= PRECISION * problem.y_scale else point


def _on_binding_constraints(problem: Problem, failed: Solution, run: Run) -> Solution:
    """Solve with only the constraints that bind, and add those that the answer breaks.

    A constraint that holds nothing back still looks like data to the conditioning, and hides weak directions.
    """
    always = ~problem.is_constraint | np.isinf(problem.lo) & np.isinf(problem.hi)
    kept, solved = always, failed
    for _ in range(MAX_RESTRICTIONS):
        if kept.all() or failed.solver == "none":
            break
        rows, beta = kept.nonzero()[0], np.zeros(len(kept))
        start = Point(solved.point.beta[rows], solved.point.theta)
        found = _from_each_start(problem.take(rows), run, _only(start) if solved.solver == "osqp" else None, None)
        beta[rows] = found.point.beta
        solved = judged(problem, found, Point(beta, found.point.theta), run.tol)
        broken = ~kept & (np.asarray(solved.residual) < 0)
        idle = kept & ~always & (beta == 0) & (not found.certificate.ok)
        if solved.certificate.ok or not (broken | idle).any():
            break
        kept = kept & ~idle | broken
    return min(failed, solved, key=_badness)


def _only(point: Point) -> Start:
    return lambda problem, run: iter([point])


def _badness(solved: Solution) -> tuple[bool, float]:
    return solved.certificate.badness


def _polish_suits_warm_start(problem: Problem, use_osqp: bool) -> bool:
    """Otherwise SMO, Newton's method or screening make better use of it."""
    if problem.gram is not None:
        return (use_osqp or not problem.groups) and not problem.q.all()
    return problem.A.shape[1] <= WARM_COLUMNS and len(problem.y) < WARM_ROWS and not problem.q.all()


def _inside_tube(problem: Problem) -> Point | None:
    """The point with no multipliers, if a constant keeps every row inside the tube."""
    if (problem.y - problem.epsilon).max() > (problem.y + problem.epsilon).min():
        return None
    return problem.zero()
