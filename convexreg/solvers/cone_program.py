"""A problem as CVXPY hands it to a solver: minimise ½xᵀPx + qᵀx + constant, with b − Ax in a cone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..arrays import EPS, TINY, Array, Matrix
from ..certificates.certificate import SAFETY, Certificate, from_gap

EQUILIBRATION_ROUNDS = 12
OUTSIZED = 30  # times most of the others
POLISH_ROUNDS = 12
POLISH_PROXIMAL = 1e-12
CONE_FLOOR = 1e-7  # an interior point method's answer on a curved cone cannot be polished further
KKT_NOTE = "This rests on the KKT residuals of the solver's answer to the compiled problem."


@dataclass(frozen=True)
class Units:
    """What a rescaled program's variables, multipliers and objective must be multiplied by."""

    x: Array
    z: Array
    objective: float
    origin: Array | float = 0.0  # added to the variables afterwards


@dataclass(frozen=True)
class ConeProgram:
    """The first ``n_equal`` rows are equations, and those up to ``n_linear`` inequalities.

    The rest belong to ``curved`` cones, which are Clarabel's objects, of ``curved_sizes`` rows each.
    """

    P: Matrix
    q: Array
    constant: float
    A: Matrix
    b: Array
    n_equal: int
    n_linear: int
    curved: list[Any]
    curved_sizes: list[int]

    def _per_cone(self, values: Array) -> Array:
        """The values, with the largest of each curved cone on all its rows, since a cone scales as a whole."""
        if not self.curved:
            return values
        starts = np.cumsum([0, *self.curved_sizes[:-1]])
        largest = np.maximum.reduceat(values[self.n_linear :], starts)
        return np.concatenate([values[: self.n_linear], np.repeat(largest, self.curved_sizes)])

    def equilibrated(self) -> tuple["ConeProgram", Units]:
        """The program with entries near 1, by Ruiz's method."""
        P, A = sparse.coo_array(self.P), sparse.coo_array(self.A)
        columns, rows = np.ones(len(self.q)), np.ones(len(self.b))
        for _ in range(EQUILIBRATION_ROUNDS):
            entries = np.abs(A.data) * rows[A.row] * columns[A.col]
            by_column, by_row = np.zeros(len(columns)), np.zeros(len(rows))
            np.maximum.at(by_column, A.col, entries)
            np.maximum.at(by_column, P.col, np.abs(P.data) * columns[P.row] * columns[P.col])
            np.maximum.at(by_row, A.row, entries)
            columns /= np.sqrt(_nonzero(by_column))
            rows /= np.sqrt(_nonzero(self._per_cone(by_row)))
        length = _middle(rows * self.b) or _middle(columns * self.q) or 1.0
        return self._scaled(columns * length, rows / length)

    def recentred(self, x: Array) -> tuple["ConeProgram", Units]:
        """The program with the outsized entries of the rough answer ``x``, such as an intercept, moved to zero."""
        sizes = np.abs(x / self.equilibrated()[1].x)
        origin = np.where(sizes > OUTSIZED * np.quantile(sizes, 0.8), x, 0.0)
        curvature = self.P @ origin
        constant = self.constant + origin @ (self.q + curvature / 2)
        moved = replace(self, q=self.q + curvature, constant=constant, b=self.b - self.A @ origin)
        program, units = moved.equilibrated()
        return program, replace(units, origin=origin)

    def around(self, x: Array) -> tuple["ConeProgram", Units]:
        """The program in units in which the terms of each row are near 1 at the rough answer ``x``."""
        terms = self._per_cone(abs(self.A) @ np.abs(x) + np.abs(self.b))
        standard = self.equilibrated()[1]
        usual = standard.objective / standard.z
        telling = (self.b != 0) | (np.arange(len(terms)) >= self.n_linear)
        rows = 1 / np.where(telling & (terms > 0), np.maximum(terms, 1e-12 * usual), np.maximum(terms, usual))
        largest = abs(sparse.diags_array(rows) @ self.A).max(axis=0).toarray().ravel()
        return self._scaled(np.where(largest > 0, 1 / _nonzero(largest), standard.x), rows)

    def _scaled(self, columns: Array, rows: Array) -> tuple["ConeProgram", Units]:
        D = sparse.diags_array(columns)
        P, q = sparse.csc_array(D @ self.P @ D), columns * self.q
        slope, curvature = _middle(q), np.abs(P.data).max(initial=0.0)
        unit = slope**0.5 * curvature**0.5 or slope or curvature or 1.0
        A = sparse.csc_array(sparse.diags_array(rows) @ self.A @ D)
        scaled = replace(self, P=P / unit, q=q / unit, constant=self.constant / unit, A=A, b=rows * self.b)
        return scaled, Units(columns, rows * unit, unit)

    def certify(self, x: Array, z: Array, tol: float) -> Certificate:
        """Judge a point by its KKT residuals, each relative to the terms that it is the sum of."""
        slack, curvature = self.b - self.A @ x, self.P @ x
        linear, inequality = slice(self.n_linear), slice(self.n_equal, self.n_linear)
        # A row whose terms are all negligible, such as ξ ≥ 0 at ξ = 0, is measured against the others.
        negligible = 1.0 if self.curved else 1e-4
        row_terms = abs(self.A) @ np.abs(x) + np.abs(self.b) + negligible * max(np.abs(x).max(), 1e-6)
        column_terms = abs(self.P) @ np.abs(x) + np.abs(self.q) + abs(self.A).T @ np.abs(z)
        column_terms += negligible * max(column_terms.max(), 1e-6)

        broken = np.abs(slack[linear])
        broken[inequality] = np.maximum(-slack[inequality], 0.0)
        stationarity = np.abs(curvature + self.q + self.A.T @ z)
        wrong_sign = -z[inequality].min(initial=0.0) / np.abs(z).max(initial=1e-6)
        products = z * slack
        mismatch = np.abs(products[linear]).sum() + abs(products[self.n_linear :].sum())
        primal = self.constant + x @ (0.5 * curvature + self.q)
        floor = SAFETY * EPS * (np.abs(z) @ row_terms + np.abs(x) @ column_terms + 1e-12)
        return from_gap(
            primal,
            mismatch + stationarity @ np.abs(x),
            max(floor, CONE_FLOOR * abs(primal), 1e-11) if self.curved else floor,
            tol,
            unfitted=float(max(1.0, abs(self.constant), np.abs(self.q).sum(), np.abs(self.q) @ np.abs(x))),
            resolution=1e-9,
            complementarity=mismatch,
            primal_residual=(broken / row_terms[linear]).max(initial=0.0),
            dual_residual=max((stationarity / column_terms).max(), wrong_sign),
            note=KKT_NOTE,
        )

    def polished(self, x: Array, z: Array, tol: float) -> tuple[Array, Array, Certificate]:
        """Solve the KKT equations on the constraints that seem active, and correct that set a few times."""
        unpolished = x, z, self.certify(x, z, tol)
        if self.curved:
            return unpolished
        rows, equation = sparse.csr_array(self.A), np.arange(len(z)) < self.n_equal
        slack = self.b - self.A @ x
        active = equation | (z * np.abs(x).max(initial=TINY) > slack * np.abs(z).max(initial=TINY))
        for _ in range(POLISH_ROUNDS):
            try:
                x, z = self._on_active_set(rows[active], active, x, z)
            except RuntimeError:  # SuperLU met an exactly singular matrix
                break
            certificate = self.certify(x, z, tol)
            if certificate.ok:
                return x, z, certificate
            still_pushing = z >= -1e-13 * np.abs(z).max(initial=0.0)
            broken = self.b - self.A @ x < -1e-14 * np.abs(x).max()
            corrected = equation | np.where(active, still_pushing, broken)
            if not 0 < np.count_nonzero(corrected != active) <= 10 + len(z) / 10:
                break
            active = corrected
        return unpolished

    def _on_active_set(self, A: Matrix, active: Array, x: Array, z: Array) -> tuple[Array, Array]:
        """Proximal steps, which stay near the given point where the equations leave it free."""
        n = len(x)
        exact = sparse.csc_array(sparse.block_array([[self.P, A.T], [A, None]]) if A.shape[0] else self.P)
        proximal = sparse.diags_array(POLISH_PROXIMAL * np.where(np.arange(exact.shape[0]) < n, 1.0, -1.0))
        factor = splu(sparse.csc_array(exact + proximal), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01)
        point = np.concatenate([x, z[active]])
        rhs = np.concatenate([-self.q, self.b[active]])
        error, last = rhs - exact @ point, np.inf
        while (size := float(np.linalg.norm(error))) < 0.9 * last:
            point += factor.solve(error)
            error, last = rhs - exact @ point, size
        z = np.zeros(len(z))
        z[active] = point[n:]
        return point[:n], z


def _nonzero(sizes: Array) -> Array:
    return np.where(sizes > 0, sizes, 1.0)


def _middle(values: Array) -> float:
    """The median size of the entries that are finite and not zero."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if len(sizes) else 0.0
