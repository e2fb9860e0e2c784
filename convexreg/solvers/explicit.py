"""Any CVXPY problem, solved and checked.

CVXPY compiles the problem and maps the answer back. In between, the matrices are rescaled and the answer is
judged by its own residuals, because a solver's status proves nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from ..certificates.certificate import Certificate
from ..errors import ConvergenceError
from ..formulations.convexity import require_convex
from ..threads import own_threads
from .backends import Compiled, Iterate, call_clarabel, call_osqp
from .cone_program import ConeProgram, Units
from .conflict import refuse_conflict
from .run import Run

OSQP_WORK = 3e8  # nonzeros times iterations, after which Clarabel is the quicker way to a start
CLARABEL_ACCURACIES = (1e-13, 1e-10)  # past what it can reach, Clarabel may end worse than it was
COMPARISON = cp.constraints.Inequality | cp.constraints.Equality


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
    if not problem.objective.is_dcp():
        raise ValueError("The objective is not convex by CVXPY's rules.")
    with own_threads:
        answer = solve_checked(problem, run)
    if answer is not None and answer.certificate.ok:
        return answer.certificate, answer.solver
    problem.unpack(Solution(cp.settings.INFEASIBLE_OR_UNBOUNDED, None, {}, {}, {}))  # leaves no unchecked values
    refuse_conflict(constraints)
    if answer is None or answer.certificate.dual_residual > 1e-2:
        raise ConvergenceError("OSQP and Clarabel found no optimum. The problem may be unbounded.")
    raise ConvergenceError(f"{answer.certificate.failure} If the data are far from unit size, standardise them.")


def solve_checked(problem: cp.Problem, run: Run) -> Checked | None:
    """Solve a convex problem, and load the best answer into it. None means that no solver gave any."""
    compiled = Compiled(problem, quadratic=_is_quadratic(problem))
    answers: list[Checked] = []

    def rescalings() -> Iterator[tuple[ConeProgram, Units]]:
        yield compiled.program.equilibrated()
        if not len(compiled.program.b):
            return
        if answers:
            yield compiled.program.recentred(_best(answers).point.x)
        yield compiled.program.around(_best(answers).point.x if answers else np.zeros(len(compiled.program.q)))

    for program, units in rescalings():
        for answer in _answers(program, units, run):
            compiled.load(answer.point)
            answers.append(_in_users_terms(answer, problem))
            if answers[-1].certificate.ok or run.exhausted:
                return answers[-1]
    if not answers:
        return None
    compiled.load(_best(answers).point)
    return _best(answers)


def _best(answers: list[Checked]) -> Checked:
    return min(answers, key=lambda answer: answer.certificate.badness)


def _is_quadratic(problem: cp.Problem) -> bool:
    """Whether CVXPY can state the problem as a QP."""
    polyhedral = all(isinstance(c, COMPARISON) and c.expr.is_pwl() for c in problem.constraints)
    matrices = any(v.is_psd() or v.is_nsd() for v in problem.variables() if v.ndim == 2)
    return bool(problem.objective.expr.is_qpwa()) and polyhedral and not matrices


def _answers(program: ConeProgram, units: Units, run: Run) -> Iterator[Checked]:
    osqp_iterations = int(np.clip(OSQP_WORK / (program.P.nnz + program.A.nnz + 1), 200, 10_000))
    attempts = [] if program.curved else [("osqp", call_osqp, 1e-7, osqp_iterations)]
    attempts += [("clarabel", call_clarabel, accuracy, 200) for accuracy in CLARABEL_ACCURACIES]
    for solver, call, accuracy, iterations in attempts:
        if (point := call(program, accuracy, run.allowance(iterations))) is None:
            continue
        run.n_iter += point.iterations
        x, z = point.x, point.z
        if run.exhausted:
            certificate = program.certify(x, z, run.tol)
        else:
            x, z, certificate = program.polished(x, z, run.tol)
        point = Iterate(x * units.x + units.origin, z * units.z, run.n_iter)
        yield Checked(point, certificate.rescaled(units.objective), solver)


def _in_users_terms(answer: Checked, problem: cp.Problem) -> Checked:
    """Also measure each nonlinear constraint as it was written, against the size of its own constant."""
    worst = answer.certificate.primal_residual
    for constraint in problem.constraints:
        if isinstance(constraint, COMPARISON) and not constraint.expr.is_affine():
            limits = [np.abs(side.value).max() for side in constraint.args if side.is_constant()]
            if any(limits):
                with np.errstate(all="ignore"):
                    worst = max(worst, np.nan_to_num(np.max(constraint.violation()) / max(limits), nan=np.inf))
    sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
    return replace(answer, certificate=replace(answer.certificate, primal_residual=float(worst)).rescaled(sign))
