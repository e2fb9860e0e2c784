"""The linear system behind every Newton step, on a set F of rows::

    (K_FF + D)·Δβ + A_F·Δθ = g
         A_Fᵀ·Δβ −   P·Δθ = h

D is diagonal. A proximal term on each diagonal keeps the system solvable when rows repeat or columns are
undetermined. It shortens a step but does not move the point at which steps vanish.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, qr

from .. import thresholds
from ..arrays import EPS, Array, Matrix, dense
from ..limits import require_memory
from ..linalg.gram import Gram, IndexedGram
from ..linalg.products import weighted_gram
from ..problem import Problem
from ..threads import blas_threads

Solve: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]  # (g, h) -> (Δβ, Δθ), a column a system

THETA_PROXIMAL = 1e-11  # relative; rounding moves an undetermined coefficient by EPS over this
VERTEX_DAMPING = 1e4  # times that where only hard rows hold θ, as they often leave whole directions free
HARD_PROXIMAL = 1e-13  # relative; with less, rounding makes the system of dependent rows indefinite


class System:
    """One such system, as the polish asks of it. Each answer is Δβ above Δθ."""

    def __init__(self, solve: Solve, n_rows: int, n_columns: int) -> None:
        self.solve, self.n_rows, self.n_columns = solve, n_rows, n_columns
        self.columns: dict[int, Array] = {}

    def step(self, g: Array, h: Array) -> Array:
        """The solution."""
        return np.concatenate(self.solve(g[:, None], h[:, None]))[:, 0]

    def column(self, row: int, others: Array, reach: Array) -> Array:
        """One column of the inverse. Those of the ``others`` with least ``reach`` come next, and are solved too."""
        if row not in self.columns:
            later = [i for i in others[reach.argsort()].tolist() if i not in self.columns and i != row]
            wanted = [int(row), *later[: 31 + len(self.columns)]]
            units = np.zeros((self.n_rows, len(wanted)), order="F")
            units[wanted, range(len(wanted))] = 1.0
            solved = np.vstack(self.solve(units, np.zeros((self.n_columns, len(wanted)))))
            self.columns.update(zip(wanted, solved.T, strict=True))
        return self.columns[row]


def lu_solver(matrix: Array) -> Callable[[Array], Array]:
    """Factor a small square matrix, and return the function that solves with it."""
    if not matrix.size:
        return lambda rhs: rhs
    with blas_threads(len(matrix) ** 3):
        lu, pivots, _ = lapack.dgetrf(matrix)
    return lambda rhs: lapack.dgetrs(lu, pivots, rhs)[0]


def theta_diagonal(problem: Problem, proximal_weight: float) -> Array:
    return np.maximum(problem.ridge, THETA_PROXIMAL / proximal_weight * problem.column_size**2)


def feature_system(problem: Problem, A: Matrix, diagonal: Array, hard: Array, proximal_weight: float) -> Solve:
    """The system without K, in the space of the d columns. ``A`` holds the rows of F.

    Soft rows are eliminated into normal equations. ``hard`` rows, whose equal diagonal entries are near zero,
    would swamp those, so they stay as equations: at most d of them, after a rotation. ``proximal_weight`` is the
    ratio of residuals to multipliers.
    """
    d, size, n_hard = A.shape[1], problem.column_size, np.count_nonzero(hard)
    inverse = np.where(hard, 0.0, 1 / diagonal) if n_hard else 1 / diagonal
    normal = weighted_gram(A, inverse) if n_hard < len(hard) else np.zeros((d, d))
    normal.flat[:: d + 1] *= 1 + 8 * EPS
    normal.flat[:: d + 1] += theta_diagonal(problem, proximal_weight / (VERTEX_DAMPING if hard.all() else 1))
    normal *= np.outer(proximal_weight / size, 1 / size)
    rotation, system, proximal = None, normal, 0.0
    if n_hard:
        equations, proximal = dense(A[hard]) / size, max(diagonal[hard][0], HARD_PROXIMAL * proximal_weight)
        if n_hard > d:
            rotation, equations = qr(equations, mode="economic", check_finite=False)
        system = np.zeros((d + len(equations),) * 2)
        system[:d, :d], system[:d, d:], system[d:, :d] = normal, -equations.T, equations
        system[d:, d:].flat[:: len(equations) + 1] = proximal / proximal_weight
    solve_scaled, inverse, size = lu_solver(system), inverse[:, None], size[:, None]

    def solve(g: Array, h: Array) -> tuple[Array, Array]:
        rhs = (A.T.dot(inverse * g) - h) * (proximal_weight / size)
        if n_hard:
            g_hard = g[hard] if rotation is None else rotation.T @ g[hard]
            rhs = np.concatenate([rhs, g_hard])
        scaled = solve_scaled(rhs)
        d_theta = scaled[:d] / size
        d_beta = inverse * (g - A.dot(d_theta))
        if rotation is not None:
            unreachable = g[hard] - rotation @ g_hard
            unreachable -= rotation @ (rotation.T @ unreachable)  # twice, or dividing magnifies what is left
            d_beta[hard] = rotation @ scaled[d:] / proximal_weight + unreachable / proximal
        elif n_hard:
            d_beta[hard] = scaled[d:] / proximal_weight
        return d_beta, d_theta

    return solve


def distinct(gram: Gram) -> tuple[Array, Array]:
    """The first row of each point of a kernel matrix, and for each row which of those it repeats."""
    index = gram.index if isinstance(gram, IndexedGram) else np.arange(len(gram.diagonal))
    return np.unique(index, return_index=True, return_inverse=True)[1:]


def kernel_system(problem: Problem, diagonal: Array, proximal_weight: float) -> Solve:
    """The system on all rows, from a factor that has each point once. A free tube has each twice, for its two edges.

    The rows of a point act on K only through their sum, as one row with 1/D = Σ1/Dᵢ and the mean of their g, weighted
    by 1/Dᵢ. What each gᵢ has beyond that mean meets only its own Dᵢ.
    """
    assert problem.gram is not None
    (first, place), n = distinct(problem.gram), len(diagonal)
    if len(first) == n:
        return KernelFactor(problem, np.arange(n), diagonal, proximal_weight).system()
    joint = 1 / np.bincount(place, 1 / diagonal)
    mean = sparse.csr_array((joint[place] / diagonal, (place, np.arange(n))))
    factor = KernelFactor(problem, first, joint, proximal_weight)

    def beyond(values: Array) -> Array:
        values = values - (mean @ values)[place]
        return values - (mean @ values)[place]  # twice, or a tiny Dᵢ magnifies the rounding

    A = dense(problem.A)
    apart = beyond(A) / diagonal[:, None]
    solve_joint = factor.bordered(factor.half(mean @ A), -np.diag(factor.theta_diagonal) - beyond(A).T @ apart)

    def solve(g: Array, h: Array) -> tuple[Array, Array]:
        total, d_theta = solve_joint(mean @ g, h - apart.T @ beyond(g))
        return mean.T @ total + beyond(g - A @ d_theta) / diagonal[:, None], d_theta

    return solve


class KernelFactor:
    """The Cholesky factor of K + D on a base set of rows, which also serves sets that differ a little."""

    def __init__(self, problem: Problem, rows: Array, diagonal: Array, proximal_weight: float) -> None:
        assert problem.gram is not None
        self.problem, self.gram, self.rows = problem, problem.gram, rows
        self.theta_diagonal = theta_diagonal(problem, proximal_weight + problem.mean_diagonal)
        m = len(rows)
        require_memory(
            8 * m * m,
            f"The kernel matrix of {m:,} free support vectors",
            "Use fewer rows, or scikit-learn's Nystroem features before a linear model.",
        )
        self.jitter = 2 * EPS * (m + 1) ** 0.5  # relative; rounding in K can push eigenvalues this far down
        while True:
            block = self.gram.block(rows, rows)
            block.flat[:: m + 1] += diagonal + self.jitter * self.gram.diagonal[rows]
            with blas_threads(m**3 / 3):
                self.lower, failed = lapack.dpotrf(block.T, lower=True, overwrite_a=True, clean=False)
            if not failed or self.jitter > 1:
                break
            self.jitter *= 30
        self.half_A = self.half(dense(problem.A[rows]))
        self.half_columns: dict[int, Array] = {}

    def half(self, rhs: Array, transpose: bool = False) -> Array:
        """L⁻¹·rhs, or L⁻ᵀ·rhs."""
        if not rhs.size:
            return rhs
        if rhs.shape[1] * len(rhs) ** 2 < 1e8:
            return lapack.dtrtrs(self.lower, rhs, lower=True, trans=transpose)[0]
        with blas_threads(rhs.shape[1] * len(rhs) ** 2):
            return lapack.dtrtrs(self.lower, rhs, lower=True, trans=transpose)[0]

    def system(self) -> Solve:
        """The system on the base set."""
        return self.bordered(self.half_A, -np.diag(self.theta_diagonal))

    def bordered(self, half_border: Array, corner: Array) -> Solve:
        """The system with further unknowns: L⁻¹ times their columns, and their own block."""
        solve_corner = lu_solver(corner - half_border.T @ half_border)

        def solve(g: Array, h: Array) -> tuple[Array, Array]:
            half = self.half(g)
            border = solve_corner(h - half_border.T @ half)
            return self.half(half - half_border @ border, transpose=True), border

        return solve

    def prepare(self, rows: Array) -> None:
        """Work out the border for each of these rows, for when it joins or leaves."""
        if len(rows):
            columns = self.gram.block(rows, self.rows).T
            leaving = np.isin(rows, self.rows)
            columns[:, leaving] = self.rows[:, None] == rows[leaving]
            self.half_columns.update(zip(rows.tolist(), self.half(columns).T, strict=True))

    def nearby_system(self, rows: Array, diagonal: Array) -> Solve | None:
        """The system on other sorted ``rows``, or None if factoring again is quicker.

        Rows that joined border the factor as further unknowns, and rows that left as equations Δβᵢ = 0.
        """
        if len(self.rows) < thresholds.FEW_ROWS:
            return None
        places = np.minimum(self.rows.searchsorted(rows), len(self.rows) - 1)
        kept = self.rows[places] == rows
        places = places[kept]
        joined, left = rows[~kept], np.delete(self.rows, places)
        changed = np.concatenate([joined, left]).tolist()
        missing = np.array([row for row in changed if row not in self.half_columns], dtype=int)
        if len(missing) > len(rows) / 5 or len(changed) > len(rows) / 3:
            return None
        self.prepare(missing)

        k, first_theta = len(joined), len(changed)
        corner = np.zeros((first_theta + len(self.theta_diagonal),) * 2)
        own = diagonal[~kept] + self.jitter * self.gram.diagonal[joined]
        corner[:k, :k] = self.gram.block(joined, joined) + np.diag(own)
        corner[:k, first_theta:] = dense(self.problem.A[joined])
        corner[first_theta:, :k] = corner[:k, first_theta:].T
        corner[first_theta:, first_theta:] = -np.diag(self.theta_diagonal)
        half_border = np.vstack([*(self.half_columns[row] for row in changed), self.half_A.T]).T
        solve_bordered = self.bordered(half_border, corner)

        def solve(g: Array, h: Array) -> tuple[Array, Array]:
            g_base, d_beta = np.zeros((len(self.rows), g.shape[1]), order="F"), np.empty_like(g)
            g_base[places] = g[kept]
            base, border = solve_bordered(g_base, np.vstack([g[~kept], np.zeros((len(left), g.shape[1])), h]))
            d_beta[kept], d_beta[~kept] = base[places], border[:k]
            return d_beta, border[first_theta:]

        return solve
