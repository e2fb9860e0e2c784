"""A problem as CVXPY hands it to a solver: minimise ½xᵀPx + qᵀx with b − Ax in a cone."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..arrays import EPS, TINY, Array, Matrix
from ..certificate import SAFETY, Certificate, from_gap

EQUILIBRATION_ROUNDS = 12
POLISH_ROUNDS = 12
CONE_FLOOR = 1e-7  # an interior point method's answer on a curved cone cannot be polished further
KKT_NOTE = (
    "This rests on the KKT residuals of the problem's standard form, recomputed from the solver's answer."
)


@dataclass(frozen=True)
class ConeProgram:
    """The first ``n_equal`` rows are equations, those up to ``n_linear`` inequalities, and the rest curved."""

    P: Matrix
    q: Array
    A: Matrix
    b: Array
    n_equal: int
    n_linear: int

    @property
    def is_quadratic(self) -> bool:
        """Whether it is a QP."""
        return self.n_linear == len(self.b)

    def equilibrated(self) -> tuple["ConeProgram", Array, Array, float]:
        """The program with entries near 1, and the units of its x, its multipliers and its objective."""
        P, A = sparse.coo_array(self.P), sparse.coo_array(self.A)
        columns, rows = np.ones(len(self.q)), np.ones(len(self.b))
        for _ in range(EQUILIBRATION_ROUNDS):
            entries = np.abs(A.data) * rows[A.row] * columns[A.col]
            by_column, by_row = np.zeros(len(columns)), np.zeros(len(rows))
            np.maximum.at(by_column, A.col, entries)
            np.maximum.at(by_column, P.col, np.abs(P.data) * columns[P.row] * columns[P.col])
            np.maximum.at(by_row, A.row, entries)
            by_row[self.n_linear :] = by_row[self.n_linear :].max(initial=0.0)  # a cone scales as a whole
            columns /= np.sqrt(np.where(by_column > 0, by_column, 1.0))
            rows /= np.sqrt(np.where(by_row > 0, by_row, 1.0))
        b, q = rows * self.b, columns * self.q
        length = _middle(b) or _middle(q) or 1.0
        curvature = np.abs(P.data * columns[P.row] * columns[P.col]).max(initial=0.0)
        unit = (
            (length * _middle(q) * length**2 * curvature) ** 0.5
            or length * _middle(q)
            or length**2 * curvature
            or 1.0
        )
        D, E = sparse.diags_array(columns), sparse.diags_array(rows)
        P, A = sparse.csc_array(D @ self.P @ D * (length**2 / unit)), sparse.csc_array(E @ self.A @ D)
        return (
            replace(self, P=P, q=q * length / unit, A=A, b=b / length),
            columns * length,
            rows * unit / length,
            unit,
        )

    def certify(self, x: Array, z: Array, constant: float, tol: float) -> Certificate:
        """Judge a point by its KKT residuals, each relative to the terms that it is the sum of."""
        slack, curvature = self.b - self.A @ x, self.P @ x
        linear, inequality = slice(self.n_linear), slice(self.n_equal, self.n_linear)
        # A row whose terms are all negligible, such as ξ ≥ 0 at ξ = 0, is measured against the others.
        negligible = 1e-4 if self.is_quadratic else 1.0
        row_terms = abs(self.A) @ np.abs(x) + np.abs(self.b) + negligible * max(np.abs(x).max(), 1e-6)
        column_terms = abs(self.P) @ np.abs(x) + np.abs(self.q) + abs(self.A).T @ np.abs(z)
        column_terms += negligible * max(column_terms.max(), 1e-6)
        broken = np.abs(slack[linear])
        broken[inequality] = np.maximum(-slack[inequality], 0.0)
        stationarity = np.abs(curvature + self.q + self.A.T @ z)
        negative = np.maximum(-z[inequality], 0.0).max(initial=0.0) / max(np.abs(z).max(initial=0.0), 1e-6)
        mismatch = np.abs(z[linear] * slack[linear]).sum() + abs(z[self.n_linear :] @ slack[self.n_linear :])
        primal = constant + x @ (0.5 * curvature + self.q)
        floor = SAFETY * EPS * (np.abs(z) @ row_terms + np.abs(x) @ column_terms) + 1e-12 * EPS
        if not self.is_quadratic:
            floor = max(floor, CONE_FLOOR * abs(primal), 1e-11)
        return from_gap(
            primal,
            mismatch + stationarity @ np.abs(x),
            floor,
            max(1.0, abs(constant), TINY),
            tol,
            complementarity=mismatch,
            primal_residual=(broken / row_terms[linear]).max(initial=0.0),
            dual_residual=max((stationarity / column_terms).max(), negative),
            note=KKT_NOTE,
        )

    def polished(self, x: Array, z: Array, constant: float, tol: float) -> tuple[Array, Array, Certificate]:
        """Solve the KKT equations on the constraints that seem active, and correct that set a few times."""
        best = x, z, self.certify(x, z, constant, tol)
        if not self.is_quadratic:
            return best
        rows = sparse.csr_array(self.A)
        active = z / np.abs(z).max(initial=TINY) > (self.b - self.A @ x) / np.abs(x).max(initial=TINY)
        for _ in range(POLISH_ROUNDS):
            active[: self.n_equal] = True
            x, z = self._on_active_set(rows[active], active, x, z)
            certificate = self.certify(x, z, constant, tol)
            if certificate.ok:
                return x, z, certificate
            changed = np.where(
                active,
                z >= -1e-13 * np.abs(z).max(initial=0.0),
                self.b - self.A @ x < -1e-14 * np.abs(x).max(),
            )
            changed[: self.n_equal] = True
            if np.array_equal(changed, active) or np.count_nonzero(changed != active) > 10 + len(z) / 10:
                break
            active = changed
        return best

    def _on_active_set(self, A: Matrix, active: Array, x: Array, z: Array) -> tuple[Array, Array]:
        """Proximal steps, which stay near the given point where the equations leave it free."""
        n = len(x)
        exact = (
            sparse.block_array([[self.P, A.T], [A, None]], format="csc")
            if A.shape[0]
            else sparse.csc_array(self.P)
        )
        proximal = sparse.diags_array(np.where(np.arange(exact.shape[0]) < n, 1e-12, -1e-12))
        factor = splu(sparse.csc_array(exact + proximal), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01)
        point, rhs, last = np.concatenate([x, z[active]]), np.concatenate([-self.q, self.b[active]]), np.inf
        for _ in range(30):
            error = rhs - exact @ point
            if not np.linalg.norm(error) < 0.9 * last:
                break
            point, last = point + factor.solve(error), float(np.linalg.norm(error))
        z = np.zeros(len(z))
        z[active] = point[n:]
        return point[:n], z


def _middle(values: Array) -> float:
    """The median size of the entries that are not zero."""
    return float(np.median(np.abs(values[values != 0]))) if values.any() else 0.0
