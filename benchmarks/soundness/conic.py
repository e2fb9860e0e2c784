"""A cone program built block by block, and solved by HiGHS or Clarabel with no modelling layer between."""

from dataclasses import dataclass

import clarabel
import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from .objective import Array

Term = tuple[Array, Array | float]  # variables, with a matrix or with one factor each


@dataclass(frozen=True)
class Result:
    """A point, the multipliers of the rows, and the dual objective, which is −∞ unless the solver converged."""

    x: Array
    multipliers: Array
    bound: float


def _entries(rows: Array, term: Term) -> tuple[Array, Array, Array]:
    variables, factor = term
    if np.ndim(factor) == 2:
        i, j = np.nonzero(factor)
        return rows[i], variables[j], factor[i, j]
    return rows, np.broadcast_to(variables, rows.shape), np.broadcast_to(factor, rows.shape)


def _matrix(entries: list[tuple[Array, Array, Array]], shape: tuple[int, int]) -> sparse.csc_matrix:
    if not entries:
        return sparse.csc_matrix(shape)
    i, j, values = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csc_matrix((values.astype(float), (i, j)), shape)


class ConeProgram:
    """Minimise ½xᵀPx + qᵀx + constant, where each block of b − Ax lies in its cone."""

    def __init__(self) -> None:
        self.q, self.b, self.constant = np.zeros(0), np.zeros(0), 0.0
        self.P, self.A, self.cones, self.kinds = [], [], [], []

    def variables(self, count: int, cost: Array | float = 0.0) -> Array:
        self.q = np.append(self.q, np.broadcast_to(cost, count))
        return np.arange(len(self.q) - count, len(self.q))

    def quadratic(self, variables: Array, matrix: Array) -> None:
        """Add a block to P: a matrix, or its diagonal."""
        self.P.append(_entries(variables, (variables, np.triu(matrix) if matrix.ndim == 2 else matrix)))

    def rows(self, kind: str, b: Array, *terms: Term, power: float = 0.0) -> Array:
        """Σ terms == b, Σ terms <= b, or b − Σ terms in a "ball" or, three rows each, in "balls" or "power" cones."""
        rows = len(self.b) + np.arange(len(b))
        self.b = np.append(self.b, np.asarray(b, float))
        self.A += [_entries(rows, term) for term in terms]
        self.kinds += [kind] * len(b)
        if kind in ("balls", "power"):
            self.cones += [clarabel.PowerConeT(power) if power else clarabel.SecondOrderConeT(3)] * (len(b) // 3)
        else:
            cone = {"==": clarabel.ZeroConeT, "<=": clarabel.NonnegativeConeT, "ball": clarabel.SecondOrderConeT}
            self.cones.append(cone[kind](len(b)))
        return rows

    @property
    def is_linear(self) -> bool:
        return not self.P and set(self.kinds) <= {"==", "<="}

    def by_clarabel(self) -> Result | None:
        settings, n = clarabel.DefaultSettings(), len(self.q)
        settings.verbose, settings.max_threads, settings.max_iter = False, 1, 100
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
        P, A = _matrix(self.P, (n, n)), _matrix(self.A, (len(self.b), n))
        found = clarabel.DefaultSolver(P, self.q, A, self.b, self.cones, settings).solve()
        if not np.isfinite(found.x).all() or "Infeasible" in str(found.status):
            return None
        bound = found.obj_val_dual + self.constant if found.r_dual < 1e-8 else -np.inf
        return Result(np.array(found.x), np.abs(found.z), bound)

    def by_highs(self) -> Result | None:
        A, equal = _matrix(self.A, (len(self.b), len(self.q))).tocsr(), np.array(self.kinds) == "=="
        options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "time_limit": 5}
        found = linprog(self.q, A[~equal], self.b[~equal], A[equal], self.b[equal], (None, None), options=options)
        if found.status:
            return None
        multipliers = np.zeros(len(self.b))
        multipliers[equal], multipliers[~equal] = found.eqlin.marginals, found.ineqlin.marginals
        return Result(found.x, np.abs(multipliers), found.fun + self.constant)
