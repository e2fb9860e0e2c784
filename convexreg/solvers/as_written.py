"""Any CVXPY problem, solved and checked.

CVXPY compiles the problem and maps the answer back. The lower bound comes from the compiled program, and the
objective and the constraints are evaluated as the user wrote them.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from .. import thresholds
from ..arrays import EPS, TINY, Array
from ..certificates.certificate import COARSEST_FLOOR, FEASIBILITY, SAFETY, ZERO, Certificate, from_gap
from ..certificates.cone import (
    OUTLYING,
    ROUNDING,
    Bound,
    is_at_infinity,
    is_convex,
    prices_a_positive_term,
    rounded_zeros,
    underflows,
)
from ..cones import ConeProgram
from ..convexity import require_convex, require_convex_objective
from ..errors import ConvergenceError, UnboundedError
from ..rounded_rows import without_rounding
from ..threads import own_threads
from .backends import Compiled, Iterate
from .conflict import refuse_conflict
from .conic.candidates import Candidate, Search, endless_descent
from .history import POLISH
from .trace import Trace

COMPARISON = cp.constraints.Inequality | cp.constraints.Equality
NOTE = "The bound is from the problem as CVXPY compiled it, with residuals that are zero to rounding."
CURVED_FLOOR = 1e-7  # the gap that an interior point method can be relied on to resolve on curved cones
CURVED_NOTE = f"On curved cones, an interior point method may resolve no gap below {CURVED_FLOOR:g}."
PATIENCE = 6  # further candidates, enough to reach the next units, once one has passed by that floor alone
CHEAP_ROWS = 200  # in a larger program they cost more than the digit or two that they gain
FAR = 1e12  # times the feasible point: where a ray is held against the user's own expressions
NUDGE = 1e-8  # a relative change of the variables that shows how large the terms of an expression are


@dataclass(frozen=True)
class Checked:
    """An answer in the problem's own units. Only its certificate says whether it is the optimum."""

    point: Iterate
    certificate: Certificate
    solver: str
    coarse: bool = False  # it passes only by the floor of curved cones


@dataclass
class Series:
    """What lasts between solves of one problem: a quicker way to have it ``compiled``, and its ``last`` optimum."""

    compiled: Callable[[], Compiled] | None = None
    last: Iterate | None = None


def solve_as_written(problem: cp.Problem, constraints: Mapping[str, Any], trace: Trace) -> tuple[Certificate, str]:
    """Load a certified answer into the problem, or raise."""
    require_solvable(problem, constraints)
    unload(problem)  # CVXPY carries values into the variables that it adds, and can get their shapes wrong
    with own_threads:
        answer = solve_or_refuse(problem, constraints, trace, Series())
    return answer.certificate, answer.solver


def require_solvable(problem: cp.Problem, constraints: Mapping[str, Any]) -> None:
    """Refuse a problem that is not convex, lacks a number or has no variables."""
    for name, constraint in constraints.items():
        require_convex(name, constraint)
    require_convex_objective(problem.objective)
    if not problem.variables():
        raise ValueError("The problem has no variables to solve for.")


def solve_or_refuse(problem: cp.Problem, constraints: Mapping[str, Any], trace: Trace, series: Series) -> Checked:
    """Load the next certified answer of a series, or say why there is none."""
    try:
        answer = solve_checked(problem, trace, series=series)
        if answer is None or not answer.certificate.ok:
            refuse_conflict(dict(constraints))
            refuse_unbounded(problem)
            raise ConvergenceError(_failure(answer, trace))
    except BaseException:
        unload(problem)
        raise
    series.last = answer.point
    return answer


def _failure(answer: Checked | None, trace: Trace) -> str:
    remedy = "use solver='auto'" if trace.options.solver == "osqp" else "standardise the data"
    if answer is not None and np.isfinite(answer.certificate.gap):
        return f"{answer.certificate.failure} To mend it, {remedy}."
    return (
        "No optimum could be proved, nor that there is none. The objective may be unbounded, never reach its best "
        f"value, or have no feasible point in its domain. If not, {remedy}."
    )


def refuse_unbounded(problem: cp.Problem) -> None:
    """Raise UnboundedError on a checked ray and a checked feasible point."""
    with np.errstate(all="ignore"):
        compiled = Compiled(problem, quadratic=False)
        if (found := endless_descent(compiled.program)) is not None and _descends_as_written(compiled, *found):
            raise UnboundedError(
                "The problem is unbounded: from a feasible point, the objective improves without limit along a "
                "line. Add a constraint or a penalty, or check the objective's sign."
            )


def _descends_as_written(compiled: Compiled, x: Array, ray: Array) -> bool:
    """Whether, far along the ray, the user's own constraints still hold and their own objective has fallen."""
    problem, program = compiled.problem, compiled.program
    if not program.curved:  # a QP is compiled just as it was written
        return True
    sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
    step = ray * FAR * max(np.abs(x).max(), 1.0) / np.abs(ray).max()
    try:
        compiled.load(Iterate(x + step, np.zeros(len(program.b)), 0))
        least = sign * problem.value - _movement(problem, [problem.objective.expr], NUDGE)[0].max()
        return bool(least <= program.objective(x) + program.q @ step / 2) and _violation(problem) <= 100 * NUDGE
    except np.linalg.LinAlgError:
        return False
    finally:
        unload(problem)


def unload(problem: cp.Problem) -> None:
    """Leave no unchecked values."""
    problem.unpack(Solution(cp.settings.INFEASIBLE_OR_UNBOUNDED, None, {}, {}, {}))


def solve_checked(
    problem: cp.Problem,
    trace: Trace,
    centred: bool = False,
    rounding: Callable[[], float] = float,
    series: Series | None = None,
) -> Checked | None:
    """Solve a convex problem, and load the best answer into it. None means that no solver gave any.

    If the data are ``centred``, their size is that of no fit, beside which a nearly exact fit counts as exact.
    ``rounding`` gives what the caller's change of variables adds to the floor, at the loaded point. A ``series``,
    which may be new, allows the quick attempt. Without one only OSQP and Clarabel run, as a second opinion should.
    """
    with np.errstate(all="ignore"):
        compiled = series.compiled() if series and series.compiled else Compiled(problem, quadratic=False)
        if trace.options.solver == "osqp" and compiled.program.curved:
            raise ValueError("solver='osqp' takes only a QP, and this problem is none. Use solver='auto'.")
        if not compiled.program.is_finite:
            raise ValueError("The problem has an infinite coefficient, or one that overflows. Rescale the data.")
        if not is_convex(compiled.program):
            raise ValueError("The objective is not convex: the matrix of a quadratic form has a negative eigenvalue.")
        objective = problem.objective.expr
        nonnegative = objective.is_nonpos() if isinstance(problem.objective, cp.Maximize) else objective.is_nonneg()
        search = Search(compiled.program, trace, nonnegative or objective.is_constant())
        if series and trace.options.solver == "auto" and trace.options.unlimited:
            by_osqp = series.last is None and _rows(problem) <= thresholds.TEXTBOOK_ROWS
            for candidate in search.quick_candidates(by_osqp, series.last):
                if _is_clear(candidate.bound, trace.options.tol):
                    answer = _judged(compiled, candidate, search, centred, rounding)
                    if answer.certificate.ok and answer.certificate.gap <= trace.options.tol:
                        return answer
        best, least, last = None, (True, np.inf, np.inf), np.inf
        for count, candidate in enumerate(_candidates(search)):
            try:
                answer = _judged(compiled, candidate, search, centred, rounding)
            except np.linalg.LinAlgError:  # CVXPY cannot evaluate an atom there, as an inverse at a singular matrix
                continue
            certificate = answer.certificate
            if certificate.ok:
                if not answer.coarse:
                    return answer
                last = min(last, count + PATIENCE * (len(compiled.program.b) <= CHEAP_ROWS))
            if best is None or (*certificate.badness, certificate.infeasibility) < least:
                best, least = answer, (*certificate.badness, certificate.infeasibility)
            if count >= last:
                break
        if best is not None:
            compiled.load(best.point)
        return best


def _rows(problem: cp.Problem) -> int:
    """How many rows of data the problem seems to have: the longest side of any of its constants."""
    return max((side for constant in problem.constants() for side in constant.shape), default=0)


def _is_clear(proved: Bound, tol: float) -> bool:
    """Whether a bound needs no allowance for rounding. Any other is left to the search in well-chosen units."""
    return proved.holds and proved.unsettled <= tol and max(proved.gap, proved.floor) <= tol * abs(proved.value)


def _candidates(search: Search) -> Iterator[Candidate]:
    """Those of the program, and then of the one without its rounded zeros, which may leave no feasible point."""
    yield from search.candidates()
    program = search.original
    if search.trace.exhausted or not (zeros := rounded_zeros(program, search.sizes)).any():
        return
    for candidate in Search(replace(program, b=program.b - zeros), search.trace, search.nonnegative).candidates():
        point, proved = candidate.point, candidate.bound
        if np.array_equal(zeros, rounded_zeros(program, np.minimum(search.sizes, np.abs(point.x).max()))):
            yield replace(candidate, bound=replace(proved, gap=proved.gap + float(np.abs(point.z) @ np.abs(zeros))))


def _judged(
    compiled: Compiled, candidate: Candidate, search: Search, centred: bool, rounding: Callable[[], float]
) -> Checked:
    """Load a candidate, and hold the user's own objective there against the program's lower bound."""
    problem, program, proved, tol = compiled.problem, compiled.program, candidate.bound, search.trace.options.tol
    point = Iterate(candidate.point.x, candidate.point.z, search.trace.n_iter)
    compiled.load(point)
    sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
    value, dual_residual = sign * float(problem.value), proved.dual_residual
    gap = abs(proved.gap + (value - proved.value)) if proved.holds else np.inf
    if search.nonnegative and not point.z.any() and proved.primal_residual <= ROUNDING:
        gap, dual_residual = 0.0 if problem.objective.expr.is_constant() else min(gap, abs(value)), 0.0
    if abs(value) <= TINY and not problem.objective.expr.is_constant() and underflows(program, point.x):
        gap = np.inf
    violation = max(proved.primal_residual, _violation(problem)) if np.isfinite(value) else np.inf
    if is_at_infinity(program, candidate.point):
        gap = violation = np.inf
    floor, unfitted = proved.floor + rounding(), 0.0
    if np.isfinite(gap) and max(gap, floor) > tol * abs(value):
        own = float(_movement(problem, [problem.objective.expr], ROUNDING)[0].max())
        floor += own
        squares = float(program.P.diagonal() @ search.sizes**2 / 2)
        floor += centred * ROUNDING**2 * squares  # residuals that are all rounding
        # Poor multipliers raise the floor, and the bound of zero uses none. So the objective's own rounding counts.
        vanishes = abs(value) <= (SAFETY * own if search.nonnegative else floor)
        if (centred or vanishes) and not (search.nonnegative and prices_a_positive_term(program)):
            unfitted = _unfitted(program, search.sizes)
        if search.nonnegative and abs(value) <= floor and (centred or vanishes):
            gap = abs(value)  # zero is a lower bound, and none above it is resolved
        elif not centred and abs(value) <= min(floor, COARSEST_FLOOR * unfitted):
            unfitted = max(unfitted, abs(program.constant))  # which the other terms cancel, as in an expanded square
        if program.curved and not (centred or search.nonnegative) and abs(value) <= gap + floor:
            terms = min(_unfitted(program, search.sizes), proved.floor / (2 * EPS))
            if floor < gap <= ZERO * terms:  # zero is between the bounds, as near as such cones are resolved
                floor, unfitted = gap, terms
    size = None
    if proved.unsettled > tol:  # a gap must not pass for being small beside an outlier
        idle = not (program.q * point.x).any() and not (program.P @ point.x).any()  # no terms, so none is an outlier
        size = _unfitted(program, search.sizes) if idle else proved.gap / proved.unsettled
    certificate = from_gap(
        value,
        gap if np.isfinite(gap) else np.inf,
        floor,
        tol,
        size=size,
        unfitted=unfitted,
        complementarity=min(proved.complementarity, gap),
        primal_residual=violation,
        dual_residual=dual_residual,
        note=NOTE,
    )
    coarse = certificate.gap_limit < certificate.gap <= CURVED_FLOOR and certificate.infeasibility <= FEASIBILITY
    if coarse := coarse and bool(program.curved):
        certificate = replace(certificate, floor=CURVED_FLOOR, note=f"{certificate.note} {CURVED_NOTE}")
    if search.trace.history is not None:
        search.trace.history.add(POLISH, search.trace.n_iter, certificate)
    return Checked(point, certificate.rescaled(sign), candidate.solver, coarse)


def _unfitted(program: ConeProgram, sizes: Array) -> float:
    """The size of the objective's terms, without those so large that the others would count as zero beside them."""
    terms = np.abs(program.q) * sizes + program.P.diagonal() * sizes**2 / 2
    terms = np.sort(terms[terms > 0])
    return float(np.minimum(terms, OUTLYING * terms[(len(terms) - 1) // 2]).sum()) if len(terms) else 0.0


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
            constraint = without_rounding(constraint)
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
