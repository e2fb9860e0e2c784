"""Any CVXPY problem, solved and checked. This is the only module that calls OSQP and Clarabel.

CVXPY compiles the problem and maps the answer back. In between, the matrices are rescaled and the answer is
judged by its own residuals, because a solver's status proves nothing.
"""

import signal
import threading
from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import osqp
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from scipy import sparse

from ..arrays import Array
from ..certificate import Certificate
from ..errors import InfeasibleError
from ..formulations.formulation import CVXPY_LOCK
from .cone_program import ConeProgram
from .run import Run

OSQP_WORK = 3e8  # nonzeros times iterations, after which Clarabel is the quicker way to a start
CONFLICT = 1e-8  # the relative loosening that constraints must need, to count as in conflict
# OSQP swaps the process's SIGINT handler while it runs, and two overlapping solves never swap it back.
_ONE_OSQP = threading.Lock()


class _Compiled:
    """A CVXPY problem in standard form, and the way back."""

    def __init__(self, problem: cp.Problem, quadratic: bool) -> None:
        with CVXPY_LOCK:
            data, self.chain, self.inverse = problem.get_problem_data(
                "OSQP" if quadratic else "CLARABEL", ignore_dpp=True, solver_opts={}
            )
        self.problem, self.dims = problem, data["dims"]
        if quadratic:
            A, b, q = (
                sparse.vstack([data["A"], data["F"]], format="csc"),
                np.concatenate([data["b"], data["G"]]),
                data["q"],
            )
        else:
            A, b, q = data["A"], data["b"], data["c"]
        P = data.get("P", sparse.csc_array((len(q), len(q))))
        self.program = ConeProgram(P, q, A, b, self.dims.zero, self.dims.zero + self.dims.nonneg)
        self.constant = float(self.inverse[-1]["offset"])

    def load(self, x: Array, z: Array, iterations: int) -> None:
        """Put a point into the problem's variables and constraints."""
        value = x @ (0.5 * (self.program.P @ x) + self.program.q)
        info = SimpleNamespace(status_val=1, obj_val=value, iter=iterations, run_time=None)
        result = SimpleNamespace(
            x=x, y=z, z=z, info=info, status="Solved", obj_val=value, iterations=iterations, solve_time=None
        )
        self.problem.unpack_results(result, self.chain, self.inverse)


def _osqp(program: ConeProgram, accuracy: float, iterations: int) -> tuple[Array, Array, int] | None:
    lower = np.where(np.arange(len(program.b)) < program.n_equal, program.b, -np.inf)
    P, A = (_old_style(matrix) for matrix in (sparse.triu(program.P), program.A))
    with _ONE_OSQP:
        solver = osqp.OSQP()
        solver.setup(
            P, program.q, A, lower, program.b, eps_abs=accuracy, eps_rel=accuracy, max_iter=max(iterations, 1),
            eps_prim_inf=1e-12, eps_dual_inf=1e-12, polishing=False, verbose=False,
        )  # fmt: skip
        result = solver.solve(raise_error=False)
    if result.info.status == "interrupted":
        signal.raise_signal(signal.SIGINT)  # OSQP swallowed the Ctrl-C, so hand it to Python's handler
        raise KeyboardInterrupt
    usable = (
        "infeasible" not in result.info.status and np.isfinite(result.x).all() and np.isfinite(result.y).all()
    )
    return (np.array(result.x), np.array(result.y), result.info.iter) if usable else None


def _old_style(matrix: Any) -> Any:
    """The sparse class and index type that OSQP and Clarabel expect."""
    matrix = sparse.csc_matrix(matrix)
    matrix.sort_indices()
    return sparse.csc_matrix(
        (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape
    )


def _clarabel(program: ConeProgram, cones: list[Any], iterations: int, accuracy: float = 1e-13) -> Any:
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_iter, settings.max_threads = False, max(iterations, 1), 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = accuracy
    settings.tol_infeas_abs = settings.tol_infeas_rel = 1e-14
    settings.static_regularization_constant = 1e-11
    P, A = _old_style(sparse.triu(program.P)), _old_style(program.A)
    return clarabel.DefaultSolver(P, program.q, A, program.b, cones, settings).solve()


def run_osqp(problem: cp.Problem, run: Run, accuracy: float, iterations: int) -> bool:
    """Load OSQP's unchecked answer into a well-scaled QP, and say whether there was one."""
    compiled = _Compiled(problem, quadratic=True)
    answer = _osqp(compiled.program, accuracy, run.allowance(iterations))
    if answer is not None:
        compiled.load(*answer)
        run.n_iter += answer[2]
    return answer is not None


def solve_checked(problem: cp.Problem, run: Run, load_any: bool = False) -> tuple[Certificate | None, str]:
    """Solve a convex problem, and return the best certificate with the solver that led to it.

    The answer is loaded into the problem only if it passed, if the user's ``max_iter`` cut it short, or with
    ``load_any``.
    """
    compiled = _Compiled(problem, quadratic=problem.is_qp() or _is_polyhedral(problem))
    program, x_unit, z_unit, unit = compiled.program.equilibrated()
    constant, answers = compiled.constant / unit, []
    for solver, x, z in _answers(program, dims_to_solver_cones(compiled.dims), run):
        if run.exhausted:
            certificate = program.certify(x, z, constant, run.tol)
        else:
            x, z, certificate = program.polished(x, z, constant, run.tol)
        certificate = certificate.rescaled(-unit if isinstance(problem.objective, cp.Maximize) else unit)
        answers.append((certificate, solver, x, z))
        if certificate.ok or run.exhausted:
            break
    if not answers:
        return None, "clarabel"
    certificate, solver, x, z = min(answers, key=lambda answer: answer[0].badness)
    if certificate.ok or run.exhausted or load_any:
        compiled.load(x * x_unit, z * z_unit, run.n_iter)
    return certificate, solver


def _is_polyhedral(problem: cp.Problem) -> bool:
    return (
        bool(problem.objective.expr.is_qpwa())
        and all(
            isinstance(c, cp.constraints.Inequality | cp.constraints.Equality) and c.expr.is_pwl()
            for c in problem.constraints
        )
        and not any(v.is_psd() or v.is_nsd() for v in problem.variables() if v.ndim == 2)
    )


def _answers(program: ConeProgram, cones: list[Any], run: Run) -> Iterator[tuple[str, Array, Array]]:
    if program.is_quadratic:
        iterations = int(np.clip(OSQP_WORK / (program.P.nnz + program.A.nnz + 1), 200, 10_000))
        if answer := _osqp(program, 1e-7, run.allowance(iterations)):
            run.n_iter += answer[2]
            yield "osqp", answer[0], answer[1]
    for accuracy in (1e-13, 1e-10):  # past the accuracy that it can reach, Clarabel may end worse than it was
        result = _clarabel(program, cones, run.allowance(200), accuracy)
        run.n_iter += result.iterations
        x, z = np.array(result.x), np.array(result.z)
        if np.isfinite(x).all() and np.isfinite(z).all() and "Infeasible" not in str(result.status):
            yield "clarabel", x, z


def _in_conflict(constraints: list[Any]) -> bool:
    """Whether the constraints must be loosened to hold together. That problem always has an answer."""
    if any(not c.variables() and not c.value() for c in constraints):
        return True
    if not any(c.variables() for c in constraints):
        return False
    compiled = _Compiled(cp.Problem(cp.Minimize(0), constraints), quadratic=False)
    program = compiled.program.equilibrated()[0]
    A, b, n_equal = sparse.csr_array(program.A), program.b, program.n_equal
    give = np.abs(b) + np.abs(b[b != 0]).min(initial=1.0)
    give[program.n_linear :] = 0.0
    order = np.concatenate([np.arange(n_equal), np.arange(len(b))])  # an equation is two inequalities
    sign = np.where(np.arange(len(order)) < n_equal, -1.0, 1.0)
    loosened = sparse.block_array(
        [[None, -np.ones((1, 1))], [sparse.diags_array(sign) @ A[order], -give[order, None]]]
    )
    n = loosened.shape[1]
    relaxed = replace(
        program,
        P=sparse.csc_array((n, n)),
        q=np.eye(1, n, n - 1)[0],
        A=loosened,
        b=np.append(0.0, sign * b[order]),
    )
    curved = dims_to_solver_cones(compiled.dims)[bool(n_equal) + (program.n_linear > n_equal) :]
    result = _clarabel(
        relaxed, [clarabel.NonnegativeConeT(1 + n_equal + program.n_linear), *curved], 200, 1e-11
    )
    return "PrimalInfeasible" in str(result.status) or min(result.obj_val, result.obj_val_dual) > CONFLICT


def refuse_conflict(constraints: dict[str, list[Any]]) -> None:
    """Raise InfeasibleError if named constraints conflict, naming a set of which every one is needed."""

    def conflict(names: list[str]) -> bool:
        return _in_conflict([constraint for name in names for constraint in constraints[name]])

    names = list(constraints)
    if not conflict(names):
        return
    for name in list(names):
        if conflict(rest := [other for other in names if other != name]):
            names = rest
    listed = ", ".join(map(repr, names))
    problem = (
        f"The constraints {listed} conflict: no point satisfies them all"
        if names[1:]
        else f"The constraint {listed} cannot hold"
    )
    raise InfeasibleError(
        f"{problem}. Loosen or remove {'one of them' if names[1:] else 'it'}.", tuple(names)
    )
