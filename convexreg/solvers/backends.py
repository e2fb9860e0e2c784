"""The calls to CVXPY's compiler, OSQP and Clarabel. No other module makes them, and none of them is trusted."""

import signal
import threading
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import osqp
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from scipy import sparse

from ..arrays import Array
from ..formulations.formulation import CVXPY_LOCK
from .cone_program import ConeProgram

# OSQP swaps the process's SIGINT handler while it runs, and two overlapping solves never swap it back.
_ONE_OSQP = threading.Lock()


@dataclass(frozen=True)
class Iterate:
    """A solver's last point: variables, multipliers, and how many iterations it took."""

    x: Array
    z: Array
    iterations: int


class Compiled:
    """A CVXPY problem in standard form, and the way back."""

    def __init__(self, problem: cp.Problem, quadratic: bool) -> None:
        solver = "OSQP" if quadratic else "CLARABEL"
        with CVXPY_LOCK:
            data, self.chain, self.inverse = problem.get_problem_data(solver, ignore_dpp=True, solver_opts={})
        self.problem = problem
        dims, A, b, q = data["dims"], data["A"], data["b"], data["q" if quadratic else "c"]
        if quadratic:
            A, b = sparse.vstack([A, data["F"]], format="csc"), np.concatenate([b, data["G"]])
        P = data["P"] if "P" in data else sparse.csc_array((len(q), len(q)))
        n_linear = dims.zero + dims.nonneg
        self.real = np.isfinite(b) | (np.arange(len(b)) >= n_linear)  # an infinite bound is no constraint
        if not self.real.all():
            A, b = sparse.csr_array(A)[self.real].tocsc(), b[self.real]
            n_linear -= np.count_nonzero(~self.real)
        curved = dims_to_solver_cones(dims)[bool(dims.zero) + bool(dims.nonneg) :]
        sizes = [*dims.soc, *(k * (k + 1) // 2 for k in dims.psd), *[3] * (dims.exp + len(dims.p3d))]
        sizes += [rest] if (rest := len(b) - n_linear - sum(sizes)) else []
        offset = float(self.inverse[-1]["offset"])
        self.program = ConeProgram(P, q, offset, A, b, dims.zero, n_linear, curved, sizes)

    def load(self, point: Iterate) -> None:
        """Put a point into the problem's variables and constraints."""
        x, z = point.x, np.zeros(len(self.real))
        z[self.real] = point.z
        value = x @ (0.5 * (self.program.P @ x) + self.program.q)
        as_osqp = {"y": z, "info": SimpleNamespace(status_val=1, obj_val=value, iter=point.iterations, run_time=None)}
        as_clarabel = {"z": z, "status": "Solved", "obj_val": value, "iterations": point.iterations}
        result = SimpleNamespace(x=x, solve_time=None, **as_osqp, **as_clarabel)
        self.problem.unpack_results(result, self.chain, self.inverse)


def call_osqp(program: ConeProgram, accuracy: float, iterations: int) -> Iterate | None:
    """OSQP's last point, if it has one. Its own polishing is off: that prints, and fails without a word."""
    lower = np.where(np.arange(len(program.b)) < program.n_equal, program.b, -np.inf)
    matrices = _old_style(sparse.triu(program.P)), program.q, _old_style(program.A), lower, program.b
    accuracies = {"eps_abs": accuracy, "eps_rel": accuracy, "eps_prim_inf": 1e-12, "eps_dual_inf": 1e-12}
    with _ONE_OSQP:
        solver = osqp.OSQP(algebra="builtin")
        solver.setup(*matrices, **accuracies, max_iter=max(iterations, 1), polishing=False, verbose=False)
        result = solver.solve(raise_error=False)
    if result.info.status == "interrupted":
        signal.raise_signal(signal.SIGINT)  # OSQP swallowed the Ctrl-C, so hand it to Python's handler
        raise KeyboardInterrupt
    return _usable(result.x, result.y, result.info.iter, result.info.status)


def call_clarabel(program: ConeProgram, accuracy: float, iterations: int) -> Iterate | None:
    """Clarabel's last point, if it has one."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_iter = max(iterations, 1)
    settings.max_threads = 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = accuracy
    settings.tol_infeas_abs = settings.tol_infeas_rel = 1e-14
    settings.static_regularization_constant = 1e-11
    linear = [clarabel.ZeroConeT(program.n_equal), clarabel.NonnegativeConeT(program.n_linear - program.n_equal)]
    P, A = _old_style(sparse.triu(program.P)), _old_style(program.A)
    result = clarabel.DefaultSolver(P, program.q, A, program.b, linear + program.curved, settings).solve()
    return _usable(result.x, result.z, result.iterations, str(result.status))


def _usable(x: Any, z: Any, iterations: int, status: str) -> Iterate | None:
    point = Iterate(np.array(x, float), np.array(z, float), iterations)
    finite = np.isfinite(point.x).all() and np.isfinite(point.z).all()
    return point if finite and "infeasible" not in status.lower() else None


def _old_style(matrix: Any) -> Any:
    """The sparse class and index type that OSQP and Clarabel expect."""
    matrix = sparse.csc_matrix(matrix)
    matrix.sort_indices()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix
