"""Any CVXPY problem, solved and checked.

CVXPY compiles the problem and maps the answer back. The lower bound comes from the compiled program, and the
objective and the constraints are evaluated as the user wrote them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from ..arrays import TINY, Array
from ..certificates.certificate import Certificate, from_gap
from ..certificates.cone import ROUNDING, is_convex, rounded_zeros, underflows
from ..errors import ConvergenceError, UnboundedError
from ..formulations.convexity import require_convex, require_convex_objective
from ..threads import own_threads
from .backends import Compiled, Iterate
from .conflict import refuse_conflict
from .conic.search import Candidate, Search, is_unbounded
from .run import Run

COMPARISON = cp.constraints.Inequality | cp.constraints.Equality
NOTE = "The bound is from the problem as CVXPY compiled it, with residuals that are zero to rounding."
SETTLED = 1e-7  # of the objective without its outliers: a gap above this is worth another solve, though it passes
UNSETTLED = 1e-4  # and one above this is not let through for being small beside an outlier
NUDGE = 1e-8  # a relative change of the variables that shows how large the terms of an expression are


@dataclass(frozen=True)
class Checked:
    """An answer in the problem's own units. Only its certificate says whether it is the optimum."""

    point: Iterate
    certificate: Certificate
    solver: str


def solve_as_written(problem: cp.Problem, constraints: dict[str, Any], run: Run) -> tuple[Certificate, str]:
    """Load a certified answer into the problem, or raise."""
    for name, constraint in constraints.items():
        require_convex(name, constraint)
    require_convex_objective(problem.objective)
    if not problem.variables():
        raise ValueError("The problem has no variables to solve for.")
    try:
        with own_threads:
            answer = solve_checked(problem, run)
            if answer is None or not answer.certificate.ok:
                refuse_conflict(constraints)
                refuse_unbounded(problem)
                raise ConvergenceError(_failure(answer, run))
    except BaseException:
        problem.unpack(Solution(cp.settings.INFEASIBLE_OR_UNBOUNDED, None, {}, {}, {}))  # leaves no unchecked values
        raise
    return answer.certificate, answer.solver


def _failure(answer: Checked | None, run: Run) -> str:
    remedy = "use solver='auto'" if run.solver == "osqp" else "standardise the data"
    if answer is not None and np.isfinite(answer.certificate.gap):
        return f"{answer.certificate.failure} To mend it, {remedy}."
    return (
        "No optimum could be proved, nor that there is none. The objective may be unbounded, never reach its best "
        f"value, or have no feasible point in its domain. If not, {remedy}."
    )


def refuse_unbounded(problem: cp.Problem) -> None:
    """Raise UnboundedError on a checked ray and a checked feasible point."""
    with np.errstate(all="ignore"):
        if is_unbounded(Compiled(problem, quadratic=False).program):
            raise UnboundedError(
                "The problem is unbounded: from a feasible point, the objective improves without limit along a "
                "line. Add a constraint or a penalty, or check the objective's sign."
            )


def solve_checked(
    problem: cp.Problem, run: Run, centred: bool = False, rounding: Callable[[], float] = float
) -> Checked | None:
    """Solve a convex problem, and load the best answer into it. None means that no solver gave any.

    If the data are ``centred``, their size is that of no fit, beside which a nearly exact fit counts as exact.
    ``rounding`` gives what the caller's change of variables adds to the floor, at the loaded point.
    """
    with np.errstate(all="ignore"):
        compiled = Compiled(problem, quadratic=False)
        if run.solver == "osqp" and compiled.program.curved:
            raise ValueError("solver='osqp' takes only a QP, and this problem is none. Use solver='auto'.")
        if not compiled.program.is_finite:
            raise ValueError("The problem has an infinite coefficient, or one that overflows. Rescale the data.")
        if not is_convex(compiled.program):
            raise ValueError("The objective is not convex: the matrix of a quadratic form has a negative eigenvalue.")
        objective = problem.objective.expr
        nonnegative = objective.is_nonpos() if isinstance(problem.objective, cp.Maximize) else objective.is_nonneg()
        search = Search(compiled.program, run, nonnegative or objective.is_constant())
        best, least = None, (True, np.inf, np.inf)
        for candidate in _candidates(search):
            try:
                answer = _judged(compiled, candidate, search, centred, rounding)
            except np.linalg.LinAlgError:  # CVXPY cannot evaluate an atom there, as an inverse at a singular matrix
                continue
            certificate = answer.certificate
            if certificate.ok and candidate.bound.unsettled <= SETTLED:
                return answer
            doubt = candidate.bound.unsettled if certificate.ok else certificate.badness[1]
            if best is None or (not certificate.ok, doubt, certificate.infeasibility) < least:
                best, least = answer, (not certificate.ok, doubt, certificate.infeasibility)
        if best is not None:
            compiled.load(best.point)
        return best


def _candidates(search: Search) -> Iterator[Candidate]:
    """Those of the program, and then of the one without its rounded zeros, which may leave no feasible point."""
    yield from search.candidates()
    program = search.original
    if search.run.exhausted or not (zeros := rounded_zeros(program, search.sizes)).any():
        return
    for candidate in Search(replace(program, b=program.b - zeros), search.run, search.nonnegative).candidates():
        point, proved = candidate.point, candidate.bound
        if np.array_equal(zeros, rounded_zeros(program, np.minimum(search.sizes, np.abs(point.x).max()))):
            yield replace(candidate, bound=replace(proved, gap=proved.gap + float(np.abs(point.z) @ np.abs(zeros))))


def _judged(
    compiled: Compiled, candidate: Candidate, search: Search, centred: bool, rounding: Callable[[], float]
) -> Checked:
    """Load a candidate, and hold the user's own objective there against the program's lower bound."""
    problem, program, proved, tol = compiled.problem, compiled.program, candidate.bound, search.run.tol
    point = Iterate(candidate.point.x, candidate.point.z, search.run.n_iter)
    compiled.load(point)
    sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
    value, dual_residual = sign * float(problem.value), proved.dual_residual
    gap = abs(proved.gap + (value - proved.value)) if proved.holds else np.inf
    if search.nonnegative and not point.z.any() and proved.primal_residual <= ROUNDING:
        gap, dual_residual = 0.0 if problem.objective.expr.is_constant() else min(gap, abs(value)), 0.0
    if abs(value) <= TINY and not problem.objective.expr.is_constant() and underflows(program, point.x):
        gap = np.inf
    violation = max(proved.primal_residual, _violation(problem)) if np.isfinite(value) else np.inf
    floor, unfitted = proved.floor + rounding(), 0.0
    if np.isfinite(gap) and max(gap, floor) > tol * abs(value):
        floor += float(_movement(problem, [problem.objective.expr], ROUNDING)[0].max())
        squares = float(program.P.diagonal() @ search.sizes**2 / 2)
        floor += centred * ROUNDING**2 * squares  # residuals that are all rounding
        if centred or abs(value) <= floor:
            unfitted = float(np.abs(program.q) @ search.sizes) + squares
    certificate = from_gap(
        value,
        gap if np.isfinite(gap) else np.inf,
        floor,
        tol,
        size=proved.gap / proved.unsettled if proved.unsettled > UNSETTLED and not unfitted else None,
        unfitted=unfitted,
        complementarity=min(proved.complementarity, gap),
        primal_residual=violation,
        dual_residual=dual_residual,
        note=NOTE,
    )
    return Checked(point, certificate.rescaled(sign), candidate.solver)


def _violation(problem: cp.Problem) -> float:
    """The most by which a nonlinear comparison is broken, relative to its own terms.

    Any other constraint is rows of the compiled program just as it was written, and was judged there.
    """
    worst = 0.0
    for constraint in problem.constraints:
        if (
            isinstance(constraint, cp.constraints.Inequality | cp.constraints.NonNeg)
            and not constraint.expr.is_affine()
        ):
            sides = [np.asarray(side.value, float) for side in constraint.args]
            excess = np.maximum(sides[0] - sides[1] if len(sides) == 2 else -sides[0], 0.0)
            terms = sum(np.abs(side) for side in sides) + TINY
            if (excess > ROUNDING * terms).any():
                terms = terms + _movement(problem, [constraint.expr], NUDGE)[0] / NUDGE
            worst = max(worst, float(np.nan_to_num(np.max(excess / terms, initial=0.0), nan=np.inf)))
    return worst


def _movement(problem: cp.Problem, expressions: list[Any], share: float) -> list[Array]:
    """How far each expression moves when the variables change by up to this share of themselves."""
    variables, before = problem.variables(), [expression.value for expression in expressions]
    values, moves = [variable.value for variable in variables], [np.zeros(np.shape(value)) for value in before]
    for pattern in (1.0, -2.0):
        for k, (variable, value) in enumerate(zip(variables, values, strict=True)):
            phases = pattern * (k + 1 + np.arange(variable.size)).reshape(variable.shape)
            variable.save_value(value * (1 + share * np.sin(phases)))
        changes = [np.abs(expression.value - value) for expression, value in zip(expressions, before, strict=True)]
        moves = [
            np.maximum(move, np.nan_to_num(change, posinf=0.0)) for move, change in zip(moves, changes, strict=True)
        ]
    for variable, value in zip(variables, values, strict=True):
        variable.save_value(value)
    return moves
