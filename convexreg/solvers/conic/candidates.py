"""The order in which units, solvers and corrections are tried. Nothing here is proof."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ...arrays import TINY, Array
from ...certificates.cone import (
    ROUNDING,
    Bound,
    ConePoint,
    bound,
    constraints_of,
    primal_residual,
    proves_conflict,
    proves_unbounded,
    rays_of,
    violations,
)
from ...cones import ConeProgram, Semidefinite
from ...lazy import cached_property
from ..backends import Iterate, call_clarabel, call_osqp
from ..trace import Options, Trace
from .active_set import can_polish, polished
from .interior import pulled_inside, tightened
from .outliers import pulled_in, pushed_out
from .pairs import Paired
from .quick import optima
from .restoring import dual_feasible, primal_feasible
from .scaling import Scaled, affordable, moved, offset_in_costs, plain_sizes, scaled, shortfall, sizes

OSQP_WORK = 3e8  # nonzeros times iterations: about a second. Where Clarabel may follow, OSQP gets a tenth
OSQP_PATIENCE = 300  # and no more iterations than cost as much as Clarabel's whole solve
OSQP_ACCURACY = 1e-7
CLARABEL_ACCURACIES = (1e-13, 1e-10)  # past what it can reach, Clarabel may end worse than it was
ANCHOR_ACCURACY = 1e-8
CLARABEL_ITERATIONS = 200
ZOOM = 1e-5  # the most by which the scale is refined at once, since the last answer may be no better
NOISE = 1e-11  # an entry of a rescaled answer that is smaller than this may stand for zero
SIGNIFICANT = 1e-7  # and one that is larger than this does not
NEARLY_FEASIBLE = 1e-2  # further off, the units were wrong, and restoring the point costs more than a new solve
VANISHING = 1e-7  # a rescaled objective that is this small may stand for zero


@dataclass(frozen=True)
class Candidate:
    """A point in the program's own units, what it proves, and the solver that it came from."""

    point: ConePoint
    bound: Bound
    solver: str


class Search:
    """Candidates for the optimum of a program, and what was learnt on the way."""

    def __init__(self, program: ConeProgram, trace: Trace, nonnegative: bool = False) -> None:
        self.original, self.pairs, self.trace, self.nonnegative = program, Paired(program), trace, nonnegative
        self.program = self.pairs.program
        self.conflict = False  # proved
        self._primal: Candidate | None = None
        self._dual: Candidate | None = None
        self._anchor: tuple[ConeProgram, Iterate | None] | None = None

    @cached_property
    def sizes(self) -> Array:
        """How large each variable is likely to be."""
        return affordable(self.program, sizes(self.program))

    def quick_candidates(self, by_osqp: bool, warm: Iterate | None) -> Iterator[Candidate]:
        """Those of the first attempt, from OSQP's point, from the ``warm`` optimum of a similar program, or neither."""
        program = self.program
        if not can_polish(program):
            return
        units = scaled(program, plain_sizes(program), np.zeros(len(program.q)))
        if warm is not None:
            fits = program is self.original and (warm.x.shape, warm.z.shape) == (program.q.shape, program.b.shape)
            warm = Iterate(*units.inward(warm.x, warm.z), 0) if fits else None
        if units.program.is_finite:
            for x, z, solver in optima(units, self.trace, by_osqp, warm):
                yield self._as_given(self._restored(units, x, z, solver, reach=NEARLY_FEASIBLE))

    def candidates(self) -> Iterator[Candidate]:
        """Solve in the units that the data suggest, and failing that in the user's own."""
        for candidate in self._with_nearer_constants():
            yield self._as_given(candidate)
            if self.trace.exhausted:
                return
        for columns, first in ((self.sizes, True), (np.ones(len(self.sizes)), False)):
            for candidate in self._from(columns, first):
                yield self._as_given(candidate)
                yield from map(self._as_given, self._combined(candidate))
            if self.conflict or self.trace.exhausted:
                return

    def _with_nearer_constants(self) -> Iterator[Candidate]:
        """The optima with the outliers pulled in, as points of the program itself."""
        for near in pulled_in(self.program) if self.program.q.any() else ():
            search, point = Search(near, self.trace), None
            for found in map(search._as_given, search._from(search.sizes, True)):
                if self.trace.exhausted or found.bound.holds and found.bound.unsettled <= VANISHING:
                    point = pushed_out(self.program, near, found.point)
                    yield Candidate(point, bound(self.program, point), found.solver)
                    if found.bound.unsettled <= self.trace.options.tol:
                        break
            if point is None or self.trace.exhausted:  # with the outliers further out it would be no easier
                return

    def _as_given(self, candidate: Candidate) -> Candidate:
        if self.program is self.original:
            return candidate
        point = replace(candidate.point, z=self.pairs.multipliers(candidate.point.z))
        return Candidate(point, bound(self.original, point), candidate.solver)

    def _combined(self, new: Candidate) -> Iterator[Candidate]:
        """The best primal point with the best dual one, since any two feasible points enclose the optimum."""
        primal, dual = self._primal, self._dual
        if new.bound.primal_residual <= ROUNDING and (primal is None or new.bound.value < primal.bound.value):
            primal = new
        if new.bound.dual_residual <= ROUNDING and (dual is None or self._lower(new) > self._lower(dual)):
            dual = new
        self._primal, self._dual = primal, dual
        if primal is not None and dual is not None and (primal is new) != (dual is new):
            point = replace(dual.point, x=primal.point.x)
            yield Candidate(point, bound(self.program, point), primal.solver)

    def _lower(self, candidate: Candidate) -> float:
        shadow = candidate.point.shadow
        return float(-shadow @ (self.program.P @ shadow) / 2 - self.program.b @ candidate.point.z)

    def _from(self, columns: Array, first: bool) -> Iterator[Candidate]:
        """Solve, and then again in the units of the last answer, or on a finer scale around it."""
        local, prepaid, refine = self.program, np.zeros(len(self.program.b)), False
        units = scaled(local, columns, np.zeros(len(columns)))
        for attempt in range(self.trace.options.rescalings if first else (self.trace.options.rescalings + 1) // 3):
            last, units = None, replace(units, constant=units.constant - float(prepaid @ self.program.b))
            for solver, point in self._starts(units, first and not attempt):
                if point.suspects == "conflict" and self._is_conflict(units, point.z):
                    self.conflict = True
                    return
                if (last := point).suspects:
                    if point.stalled and not self.trace.exhausted:
                        continue
                    break
                yield from self._corrected(replace(units, prepaid=prepaid), point, solver)
                if self.trace.exhausted:
                    return
            if last is None:
                return
            step, origin, value = units.columns * last.x, units.origin, np.inf
            if last.suspects == "conflict":  # unproved, so the feasible points may lie beyond these units
                size, refine = units.columns * max(1 / ZOOM, shortfall(units.program)), True
            elif last.suspects == "ray":
                reached = _first_obstacle(local, step, last.x)
                size = units.columns / ZOOM if reached is None else sizes(local, reached)
            elif (offset := offset_in_costs(local, units.z(last.z))).any() and not attempt:
                local, prepaid = replace(local, q=local.q + local.A.T @ offset), offset
                size = sizes(local)
            elif refine and (attempt > 3 or np.abs(last.x).max() < 1 / ZOOM):
                step *= np.abs(last.x) > NOISE * 100 * np.abs(last.x).max()  # or noise would round the constants away
                local, origin, columns = moved(local, step), origin + step, ZOOM * np.minimum(columns, units.columns)
                size = np.maximum(sizes(local), columns)
            else:
                size, refine = sizes(local, step * (np.abs(last.x) > SIGNIFICANT * np.abs(last.x).max())), True
                value = abs(local.objective(step) - local.constant)
            units = scaled(local, size, origin, value)

    def _starts(self, units: Scaled, first: bool) -> Iterator[tuple[str, Iterate]]:
        if not (program := units.program).is_finite:
            return
        only_osqp, attempts = self.trace.options.solver == "osqp", []
        if not program.curved and (only_osqp or first and self.trace.options.solver != "clarabel"):
            iterations = int(np.clip(OSQP_WORK / (program.P.nnz + program.A.nnz + 1), 200, 10_000))
            iterations = iterations * (1 if first else 10) if only_osqp else min(iterations // 10, OSQP_PATIENCE)
            attempts.append(("osqp", call_osqp, OSQP_ACCURACY, iterations))
        if not only_osqp:
            attempts += [("clarabel", call_clarabel, accuracy, CLARABEL_ITERATIONS) for accuracy in CLARABEL_ACCURACIES]
        before = point = None
        for solver, call, accuracy, iterations in attempts:
            watch = self.trace.watch(solver, units.value)
            if (point := call(program, accuracy, self.trace.allowance(iterations), watch)) is not None:
                self.trace.n_iter += point.iterations
                if before is None or not np.array_equal(point.x, before.x):
                    yield solver, point
                before = point
        if not only_osqp and (point is None or point.stalled):
            iterations, watch = self.trace.allowance(CLARABEL_ITERATIONS), self.trace.watch("clarabel", units.value)
            if (point := call_clarabel(program, CLARABEL_ACCURACIES[-1], iterations, watch, steady=True)) is not None:
                self.trace.n_iter += point.iterations
                yield "clarabel", point

    def _corrected(self, units: Scaled, start: Iterate, solver: str) -> Iterator[Candidate]:
        program = self.program
        if self.trace.exhausted:
            point = ConePoint(units.x(start.x), units.z(start.z), units.x(start.x))
            yield Candidate(point, bound(program, point), solver)
            return
        if self.nonnegative and abs(program.objective(units.x(start.x))) <= VANISHING * units.unit:
            costless = (program.q == 0) & (program.P.diagonal() == 0)
            x = primal_feasible(program, units.x(start.x) * costless)
            point = ConePoint(x, np.zeros(len(program.b)), x)
            if primal_residual(program, x) <= ROUNDING:
                yield Candidate(point, bound(program, point), solver)
        for x, z in polished(units.program, start.x, start.z):
            yield self._restored(units, x, z, solver)
        if solver != "osqp" or self.trace.options.solver == "osqp":  # its point is too rough to pass as it is
            if not program.curved:
                yield self._on_face(units, start, solver)
            elif (inside := self._inside(units, start.x)) is not None:
                yield self._restored(units, inside, start.z, solver)
            yield self._restored(units, start.x, start.z, solver)

    def _inside(self, units: Scaled, x: Array) -> Array | None:
        """A point near an infeasible x that is inside the cones, if they have an interior."""
        if primal_residual(self.program, units.x(x)) <= ROUNDING:
            return None
        if self._anchor is None or self._anchor[0] is not units.program:
            point = call_clarabel(tightened(units.program), ANCHOR_ACCURACY, self.trace.allowance(CLARABEL_ITERATIONS))
            self.trace.n_iter += 0 if point is None else point.iterations
            self._anchor = units.program, point
        anchor = self._anchor[1]
        return None if anchor is None or anchor.suspects else pulled_inside(units.program, x, anchor.x)

    def _on_face(self, units: Scaled, start: Iterate, solver: str) -> Candidate:
        """Project an interior point on the optimal face (Ye, 1992), which works however degenerate that is."""
        program, x, z = self.program, units.x(start.x), start.z
        active = z > units.program.b - units.program.A @ start.x
        active[: program.n_equal] = True
        x = primal_feasible(program, np.where(np.abs(x) < 10 * NOISE * units.columns, 0.0, x), active)
        shadow, z = dual_feasible(program, x, units.z(np.where(active & (np.abs(z) > 10 * NOISE), z, 0.0)))
        return Candidate(ConePoint(x, z, shadow), bound(program, ConePoint(x, z, shadow)), solver)

    def _restored(self, units: Scaled, x: Array, z: Array, solver: str, reach: float = np.inf) -> Candidate:
        """The point made feasible, unless it breaks a row by more than ``reach`` of that row's terms."""
        program, x, small, z = self.program, units.x(x), np.abs(z) < NOISE, units.z(z)
        point = ConePoint(x, z, x)
        if not (proved := bound(program, point)).holds:
            x = _primal_zeros(program, x, np.abs(x) < NOISE * units.columns)
            if primal_residual(program, x) > reach:
                return Candidate(point, proved, solver)
            x = primal_feasible(program, x)
            shadow, z = dual_feasible(program, *_dual_zeros(program, x, z, np.abs(x) < NOISE * units.columns, small))
            point = ConePoint(x, z, shadow)
            proved = bound(program, point)
        return Candidate(point, proved, solver)

    def _is_conflict(self, units: Scaled, z: Array) -> bool:
        flat, zero = constraints_of(self.program), np.zeros(len(self.program.q))
        for least in (SIGNIFICANT, 0.0):
            evidence = dual_feasible(flat, zero, units.z(np.where(np.abs(z) > least * np.abs(z).max(), z, 0.0)))[1]
            if proves_conflict(
                self.original, evidence if self.program is self.original else self.pairs.multipliers(evidence)
            ):
                return True
        return False


def _primal_zeros(program: ConeProgram, x: Array, small: Array) -> Array:
    """x without those of its ``small`` entries that break a row, as −1e-17 does x ≥ 0."""
    A, x = program.entries[1], x.copy()
    only_noise = (np.bincount(A.row, ~small[A.col], len(program.b)) == 0) & (program.b == 0)
    only_noise[program.n_linear :] = False
    while True:
        broken = violations(program, *program.slack(x)) > np.where(only_noise, ROUNDING, SIGNIFICANT)
        columns = A.col[broken[A.row] & small[A.col] & (x[A.col] != 0)]
        if not len(columns):
            return x
        x[columns] = 0.0


def _dual_zeros(program: ConeProgram, x: Array, z: Array, small_x: Array, small_z: Array) -> tuple[Array, Array]:
    """The same for the shadow of x and the multipliers, in columns that hold nothing else."""
    (P, A), x, z = program.entries, x.copy(), z.copy()
    small_z = small_z.copy()
    for cone in program.curved:  # along a chain of power cones, a tiny multiplier may be exact
        small_z[cone.rows] &= isinstance(cone, Semidefinite)
    inequality = slice(program.n_equal, program.n_linear)
    z[inequality] = np.maximum(z[inequality], 0.0)
    while True:
        imbalance, terms = program.imbalance(x, z)
        broken = np.abs(imbalance) > 1e-3 * terms
        rows = A.row[broken[A.col] & small_z[A.row] & (z[A.row] != 0)]
        columns = P.col[broken[P.row] & small_x[P.col] & (x[P.col] != 0)]
        if not len(rows) + len(columns):
            return x, z
        z[rows], x[columns] = 0.0, 0.0


def _first_obstacle(program: ConeProgram, ray: Array, rescaled: Array) -> Array | None:
    """Where a supposed ray meets a constraint that was too far away for the solver to see, if it does."""
    ray = np.where(np.abs(rescaled) > SIGNIFICANT * np.abs(rescaled).max(), ray, 0.0)
    change, terms = replace(program, b=0 * program.b).slack(ray)
    room = np.maximum(program.b, 0.0)
    for cone in program.curved:
        room[cone.rows] = np.abs(program.b[cone.rows]).max(axis=1, keepdims=True)
    blocking = (violations(program, change, terms) > 1e-3) & (room > 0) & (change != 0)
    return ray * (room[blocking] / np.maximum(np.abs(change[blocking]), TINY)).min() if blocking.any() else None


def feasibility(program: ConeProgram) -> Array | bool:
    """A point that meets the constraints, or else whether they were proved to conflict."""
    flat = constraints_of(program)
    if primal_residual(flat, origin := np.zeros(len(flat.q))) <= ROUNDING:
        return origin
    search = Search(flat, Trace(Options("clarabel")), nonnegative=True)
    feasible = (each.point.x for each in search.candidates() if each.bound.primal_residual <= ROUNDING)
    found = next(feasible, None)
    return search.conflict if found is None else found


def endless_descent(program: ConeProgram) -> tuple[Array, Array] | None:
    """A feasible point and a ray, if they can be found and checked."""
    rays = rays_of(program)
    curved = tuple(replace(cone, rows=cone.rows + 1) for cone in rays.curved)
    A, b = sparse.vstack([sparse.csr_array(program.q[None]), rays.A], format="csc"), np.append(-1.0, rays.b)
    ray = feasibility(replace(rays, A=A, b=b, n_equal=rays.n_equal + 1, n_linear=rays.n_linear + 1, curved=curved))
    if isinstance(ray, bool) or isinstance(x := feasibility(program), bool):
        return None
    return (x, ray) if proves_unbounded(program, x, ray) else None
