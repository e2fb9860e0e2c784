"""The calls to CVXPY's compiler, OSQP and Clarabel. No other module makes them, and none of them is trusted."""

import os
import signal
import sys
import threading
from collections.abc import Generator
from contextlib import redirect_stdout
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import osqp
from scipy import sparse

from ..arrays import EPS, TINY, Array, Matrix
from ..cones import Cone, ConeProgram, Exponential, Power, Semidefinite
from ..threads import held_at_fork
from .conic.restating import restated
from .history import Watch

CVXPY_LOCK = held_at_fork(threading.RLock())  # CVXPY keeps global state while it compiles
OSQP_SETTINGS = {"polishing": False, "verbose": False, "check_termination": 25, "adaptive_rho_interval": 50}
NEARLY_FARKAS = 1e-8  # of −bᵀz: with Aᵀz below this, z is worth checking as the proof of a conflict

# OSQP swaps the process's SIGINT handler while it runs, and two overlapping solves never swap it back.
_ONE_OSQP = threading.Lock()


def _release_in_child() -> None:
    """A fork does not wait for a solve, which may take minutes. The thread that holds the lock is not in the child."""
    global _ONE_OSQP
    _ONE_OSQP = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


class _Muted:
    """Standard output without what the present thread writes. Other threads' output passes."""

    def __init__(self) -> None:
        self.stream, self.thread = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.thread else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@dataclass(frozen=True)
class Iterate:
    """A solver's last point: variables, multipliers, and how many iterations it took.

    If the solver ``suspects`` a "conflict" or a "ray", then z or x is its evidence, and no answer. If it ``stalled``,
    it stopped short of the accuracy that was asked for.
    """

    x: Array
    z: Array
    iterations: int
    suspects: str = ""
    stalled: bool = False


class Compiled:
    """A CVXPY problem in standard form, and the way back.

    A problem that follows CVXPY's DPP rules can ``keep`` the compiler's work for the next values of its parameters.
    """

    def __init__(self, problem: cp.Problem, quadratic: bool, keep: bool = False) -> None:
        solver = "OSQP" if quadratic else "CLARABEL"
        try:
            with CVXPY_LOCK:
                stated = problem if quadratic else restated(problem)
                afresh = not keep or stated is not problem
                data, self.chain, self.inverse = stated.get_problem_data(solver, ignore_dpp=afresh, solver_opts={})
        except cp.SolverError as error:
            raise ValueError(f"CVXPY cannot state this problem as a continuous cone program: {error}") from None
        self.problem = problem
        dims, A, b, q = data["dims"], data["A"], data["b"], data["q" if quadratic else "c"]
        if quadratic and len(data["G"]):
            A = sparse.vstack([A, data["F"]], format="csc") if len(b) else data["F"]
            b = np.concatenate([b, data["G"]])
        P = data["P"] if "P" in data else sparse.csc_array((len(q), len(q)))
        n_linear = dims.zero + dims.nonneg
        self.real = b != np.inf  # an upper bound of +∞ is no constraint
        self.real[: dims.zero] = self.real[n_linear:] = True
        if not self.real.all():
            A, b = sparse.csr_array(A)[self.real].tocsc(), b[self.real]
            n_linear -= np.count_nonzero(~self.real)
        curved = _cones(dims, A, n_linear) if len(b) > n_linear else ()
        self.turn = _turn(curved, len(b), 0.5, 0.5)
        if self.turn is not None:
            A, b = sparse.csc_array(self.turn @ A), self.turn @ b
        self.program = ConeProgram(P, q, float(self.inverse[-1]["offset"]), A, b, dims.zero, n_linear, curved)

    @property
    def variables(self) -> list[Any]:
        """CVXPY's variables, in the order in which they make up x."""
        last = next(step for step in reversed(self.inverse) if hasattr(step, "var_offsets"))
        return [last.id2var[each] for each in sorted(last.var_offsets, key=last.var_offsets.get)]

    @property
    def constraints(self) -> list[Any]:
        """CVXPY's constraints, in the order of their rows. Those that the user wrote keep their ids."""
        return [*self.inverse[-1]["eq_constr"], *self.inverse[-1]["other_constr"]]

    def load(self, point: Iterate) -> None:
        """Put a point into the problem's variables and constraints."""
        x, z = point.x, np.zeros(len(self.real))
        z[self.real] = point.z if self.turn is None else self.turn @ point.z
        value = x @ (0.5 * (self.program.P @ x) + self.program.q)
        as_osqp = {"y": z, "info": SimpleNamespace(status_val=1, obj_val=value, iter=point.iterations, run_time=None)}
        as_clarabel = {"z": z, "status": "Solved", "obj_val": value, "iterations": point.iterations}
        result = SimpleNamespace(x=x, solve_time=None, **as_osqp, **as_clarabel)
        self.problem.unpack_results(result, self.chain, self.inverse)


def _cones(dims: Any, A: Matrix, start: int) -> tuple[Cone, ...]:
    """CVXPY's curved cones, gathered by shape.

    CVXPY writes uv ≥ ‖w‖² as ‖(u − v, 2w)‖ ≤ u + v, in which the smaller of u and v is lost to rounding. Such
    a cone shows in its first two rows, whose entries differ only in sign, and is given back its own form.
    """
    sizes = [dims.soc, [k * (k + 1) // 2 for k in dims.psd], [3] * dims.exp, [3] * len(dims.p3d)]
    sizes = [np.array(group, int) for group in [*sizes, [len(alpha) + 1 for alpha in dims.pnd]]]
    starts = start + np.cumsum(np.concatenate([[0], *sizes]))[:-1]
    soc, psd, exp, p3d, pnd = np.split(starts, np.cumsum([len(group) for group in sizes])[:-1])

    def lines(firsts: Array, size: int) -> Array:
        return firsts[:, None] + np.arange(size)

    cones: list[Cone] = []
    entries = abs(sparse.csr_array(A))
    for size in np.unique(sizes[0]):
        firsts = soc[sizes[0] == size]
        rotated = np.zeros(len(firsts), bool)
        if size > 2:
            head = entries[firsts]
            rotated = (abs(head - entries[firsts + 1]).sum(axis=1) == 0) & (head.sum(axis=1) > 0)
        for k, chosen in ((1, firsts[~rotated]), (2, firsts[rotated])):
            cones.append(Power(lines(chosen, size), np.full((len(chosen), k), 1 / k)))
    cones += [Semidefinite(lines(psd[sizes[1] == size], size)) for size in np.unique(sizes[1])]
    alpha = np.array(dims.p3d, float)
    cones += [Exponential(lines(exp, 3)), Power(lines(p3d, 3), np.column_stack([alpha, 1 - alpha]), native=True)]
    for size in np.unique(sizes[4]):
        alpha = np.array([each for each in dims.pnd if len(each) + 1 == size])
        cones.append(Power(lines(pnd[sizes[4] == size], size), alpha, native=True))
    return tuple(cone for cone in cones if len(cone.rows))


def _turn(cones: tuple[Cone, ...], n_rows: int, head: float, tail: float) -> Matrix | None:
    """The symmetric matrix that takes each rotated cone's (u, v, w) to (head·(u + v), head·(u − v), tail·w)."""
    rotated = [cone.rows for cone in cones if isinstance(cone, Power) and cone.n_heads == 2 and not cone.native]
    if not rotated:
        return None
    u, v = np.concatenate([rows[:, :2] for rows in rotated]).T
    diagonal, every = np.ones(n_rows), np.arange(n_rows)
    diagonal[np.concatenate([rows[:, 2:].ravel() for rows in rotated])] = tail
    diagonal[u], diagonal[v] = head, -head
    places = np.concatenate([every, u, v]), np.concatenate([every, v, u])
    return sparse.csr_array((np.append(diagonal, np.full(2 * len(u), head)), places), shape=(n_rows, n_rows))


def osqp_matrices(program: ConeProgram) -> tuple[Matrix, Array, Matrix, Array, Array]:
    """P's upper triangle, q, A, l and u."""
    lower = np.where(np.arange(len(program.b)) < program.n_equal, program.b, -np.inf)
    return _old_style(program.P, upper=True), program.q, _old_style(program.A), lower, program.b


def call_osqp(program: ConeProgram, accuracy: float, iterations: int, watch: Watch | None = None) -> Iterate | None:
    """OSQP's last point, if it has one. Its own polishing is off: that prints, and fails without a word."""
    matrices, iterations = osqp_matrices(program), max(iterations, 1)
    accuracies = {"eps_abs": accuracy, "eps_rel": accuracy, "eps_prim_inf": 1e-12, "eps_dual_inf": 1e-12}
    with _ONE_OSQP:
        solver = osqp.OSQP(algebra="builtin")
        try:
            with redirect_stdout(_Muted()):  # it prints why it refuses bounds past 1e30, or a factorisation
                solver.setup(*matrices, **accuracies, **OSQP_SETTINGS, max_iter=iterations)
        except osqp.OSQPException:
            return None
        result = solver.solve(raise_error=False) if watch is None else _step_by_step(solver, iterations, watch)
    if result.info.status == "interrupted":
        signal.raise_signal(signal.SIGINT)  # OSQP swallowed the Ctrl-C, so hand it to Python's handler
        raise KeyboardInterrupt
    if "infeasible" in result.info.status or "convex" in result.info.status:
        return None
    x, z = np.array(result.x, float), np.array(result.y, float)
    return _if_finite(Iterate(x, z, result.info.iter, stalled=result.info.status != "solved"))


def _step_by_step(solver: Any, iterations: int, watch: Watch) -> Any:
    """The same run, stopped after each iteration, since OSQP has no callback.

    ADMM's state lasts from one call to the next. Only the count starts again, so what OSQP does at set counts is done
    here: it tests for the end, and it adapts the step size ρ.
    """
    settings, rho = solver.settings, solver.settings.rho
    accuracy = settings.eps_abs
    for count in range(1, iterations + 1):
        wanted = accuracy if count == iterations or not count % settings.check_termination else TINY
        solver.update_settings(max_iter=1, eps_abs=wanted, eps_rel=wanted)
        result = solver.solve(raise_error=False)
        info = result.info
        info.iter = count
        if info.status == "interrupted" or "infeasible" in info.status or "convex" in info.status:
            break
        watch(count, info.obj_val, info.prim_res, info.dual_res, (result.x, result.y))
        if info.status == "solved" and wanted == accuracy:
            break
        change = max(info.rho_estimate / rho, rho / info.rho_estimate)
        if not count % settings.adaptive_rho_interval and change > settings.adaptive_rho_tolerance:
            solver.update_settings(rho=(rho := info.rho_estimate))
    return result


def call_clarabel(
    program: ConeProgram, accuracy: float, iterations: int, watch: Watch | None = None, steady: bool = False
) -> Iterate | None:
    """Clarabel's last point, if it has one.

    Its Newton systems are regularised next to nothing, which gains digits. Dependent rows or columns make them
    singular, and so does the approach to a conflict. A ``steady`` solve regularises by √ε·‖A‖, with which they can be
    factored stably in any order.
    """
    settings = _clarabel_settings(accuracy, iterations)
    settings.tol_infeas_abs = settings.tol_infeas_rel = 1e-14
    if any(isinstance(cone, Semidefinite) for cone in program.curved):
        settings.dynamic_regularization_enable = False  # it takes their tiny pivots for errors, and stalls near 1e-8
    else:
        settings.static_regularization_constant = 1e-11
    if steady:  # Clarabel scales the entries to 1, so the longest column gives the norm
        settings.static_regularization_constant = (EPS * np.bincount(program.entries[1].col).max(initial=1)) ** 0.5
    return _run_clarabel(program, settings, watch)


def rough_clarabel(program: ConeProgram, accuracy: float, iterations: int, watch: Watch | None) -> Iterate | None:
    """The same for a start that will be polished. Refining each Newton step would double its time."""
    settings = _clarabel_settings(accuracy, iterations)
    settings.iterative_refinement_enable = False
    return _run_clarabel(program, settings, watch)


def _clarabel_settings(accuracy: float, iterations: int) -> Any:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_iter = max(iterations, 1)
    settings.max_threads = 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = accuracy
    settings.chordal_decomposition_enable = False  # it would leave z to a completion of lower accuracy
    return settings


def _run_clarabel(program: ConeProgram, settings: Any, watch: Watch | None) -> Iterate | None:
    raised: list[BaseException] = []
    listener = _listener(watch, raised)
    next(listener)
    A, b, turn = program.A, program.b, _turn(program.curved, len(program.b), 1.0, 2.0)
    if turn is not None:
        A, b = turn @ A, turn @ b
    cones = [clarabel.ZeroConeT(program.n_equal), clarabel.NonnegativeConeT(program.n_linear - program.n_equal)]
    placed = [pair for cone in program.curved for pair in zip(cone.rows[:, 0], _for_clarabel(cone), strict=True)]
    cones += [cone for _, cone in sorted(placed, key=lambda pair: pair[0])]
    P = _old_style(program.P, upper=True)
    try:
        solver = clarabel.DefaultSolver(P, program.q, _old_style(A), b, cones, settings)
        solver.set_termination_callback(listener.send)
        result = solver.solve()
    except BaseException as error:  # a Rust panic is no Exception, and its class cannot be imported
        if type(error).__name__ != "PanicException":
            raise
        return None
    if raised:
        raise raised[0]
    status, z = str(result.status), np.array(result.z, float)
    suspects = "conflict" if "PrimalInfeasible" in status else "ray" if "DualInfeasible" in status else ""
    stalled = status not in ("Solved", "PrimalInfeasible", "DualInfeasible")
    if stalled and np.abs(A.T @ z).max(initial=0.0) < -NEARLY_FARKAS * (b @ z):
        suspects = "conflict"
    z = z if turn is None else turn @ z
    return _if_finite(Iterate(np.array(result.x, float), z, result.iterations, suspects, stalled))


def _listener(watch: Watch | None, raised: list[BaseException]) -> Generator[bool, Any, None]:
    """Is sent each of Clarabel's iterations, and answers whether to stop.

    Python handles Ctrl-C on entering a callback, and Clarabel would print the exception and go on. Unlike a function,
    a generator is inside its ``try`` by then.
    """
    try:
        while True:
            info = yield False
            if watch is not None and info.iterations:
                watch(info.iterations, info.cost_primal, info.res_primal, info.res_dual, None)
    except GeneratorExit:
        return
    except BaseException as error:
        raised.append(error)
    yield True


def _for_clarabel(cone: Cone) -> list[Any]:
    count, size = cone.rows.shape
    if isinstance(cone, Exponential):
        return [clarabel.ExponentialConeT()] * count
    if isinstance(cone, Semidefinite):
        return [clarabel.PSDTriangleConeT(cone.order)] * count
    if not cone.native:
        return [clarabel.SecondOrderConeT(size)] * count
    if cone.n_heads == 2:
        return [clarabel.PowerConeT(alpha) for alpha in cone.alpha[:, 0]]
    return [clarabel.GenPowerConeT(alpha.tolist(), 1) for alpha in cone.alpha]


def _if_finite(point: Iterate) -> Iterate | None:
    return point if np.isfinite(point.x).all() and np.isfinite(point.z).all() else None


def _old_style(matrix: Matrix, upper: bool = False) -> Any:
    """The matrix or its ``upper`` triangle, in the sparse class and index type that OSQP and Clarabel expect."""
    matrix = matrix.tocsc()
    matrix.sort_indices()
    values, rows, starts = matrix.data, matrix.indices, matrix.indptr
    if upper:
        kept = rows <= np.repeat(np.arange(matrix.shape[1]), np.diff(starts))
        values, rows, starts = values[kept], rows[kept], np.append(0, np.cumsum(kept))[starts]
    return sparse.csc_matrix((values, rows.astype(np.int32), starts.astype(np.int32)), shape=matrix.shape)
