"""The way from a problem to a certified solution: a start, the finish, and the certificate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..certificates.certificate import Certificate
from ..certificates.fenchel import certify
from ..problem import Problem, Solution
from .conditioning import conditioned
from .finish import PRECISION, finish, with_central_intercepts
from .merging import merged
from .run import Run
from .structured import structured_starts

WARM_COLUMNS, WARM_ROWS = 60, 20_000  # beyond these, the finish pivots too often or too slowly
WARM_ROUNDS = 8  # of the finish from a warm start, before it is taken to be too far away


@dataclass(frozen=True)
class Solved:
    """The best point that was found. Only its certificate says whether it is the optimum."""

    point: Solution
    certificate: Certificate
    solver: str
    residual: Array | None = None


def solve(problem: Problem, run: Run, use_osqp: bool, warm: Solution | None = None) -> Solved:
    """Try each start in turn, until one finishes at a point that passes the certificate."""
    if (smaller := merged(problem)) is not None:
        warm = warm and Solution(smaller.gathered(warm.beta), warm.theta)
        solved = solve(smaller.problem, run, use_osqp, warm)
        assert solved.residual is not None
        point = Solution(smaller.shared(solved.point.beta), solved.point.theta)
        return replace(solved, point=point, residual=solved.residual[smaller.place])
    working, basis = conditioned(problem)
    if warm is not None and basis is not None:
        warm = Solution(warm.beta, np.linalg.lstsq(basis, warm.theta)[0])

    def judged(point: Solution, solver: str) -> Solved:
        if basis is not None:
            point = with_central_intercepts(problem, Solution(point.beta, basis @ point.theta))
        return Solved(point, certify(problem, point, run.tol), solver, problem.residual(point))

    attempts = []
    for solver, point in _starts(working, run, use_osqp, warm):
        if run.exhausted:
            return judged(replace(point, beta=np.clip(point.beta, problem.lo, problem.hi)), solver)
        point = finish(working, point, PRECISION / 100 if problem.has_constraints else PRECISION)
        solved = judged(point, solver)
        if not solved.certificate.ok or solved.certificate.gap > run.tol / 20:
            solved = min(solved, judged(finish(working, point, precision=0.0), solver), key=_badness)
        run.show(solved.certificate.gap)
        if solved.certificate.ok:
            return solved
        attempts.append(solved)
    return min(attempts, key=_badness)


def _badness(solved: Solved) -> tuple[bool, float]:
    return solved.certificate.badness


def _starts(problem: Problem, run: Run, use_osqp: bool, warm: Solution | None) -> Iterator[tuple[str, Solution]]:
    route = "osqp" if use_osqp else "structured"
    if warm is None and not problem.cost.any() and problem.epsilon.all() and (flat := _inside_tube(problem)):
        yield route, flat
    if warm is not None and _finish_suits_warm_start(problem, use_osqp):
        inside = Solution(np.clip(warm.beta, problem.lo, problem.hi), warm.theta)
        trial = finish(problem, inside, run=Run(max_iter=WARM_ROUNDS * (1 if problem.gram is None else 10)))
        if certify(problem, trial, run.tol).ok:
            yield route, trial
    if use_osqp:
        from .osqp_start import osqp_starts  # imports CVXPY

        yield from (("osqp", point) for point in osqp_starts(problem, run))
    if run.solver != "osqp":
        yield from (("structured", point) for point in structured_starts(problem, run, warm))


def _finish_suits_warm_start(problem: Problem, use_osqp: bool) -> bool:
    """Otherwise SMO, Newton's method or screening make better use of it."""
    if problem.gram is not None:
        return (use_osqp or not problem.groups) and not problem.q.all()
    return problem.A.shape[1] <= WARM_COLUMNS and len(problem.y) < WARM_ROWS and not problem.q.all()


def _inside_tube(problem: Problem) -> Solution | None:
    """The point with no multipliers, if a constant keeps every row inside the tube."""
    if (problem.y - problem.epsilon).max() > (problem.y + problem.epsilon).min():
        return None
    return problem.zero()
