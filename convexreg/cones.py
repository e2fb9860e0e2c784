"""A problem as CVXPY compiles it: minimise ½xᵀPx + qᵀx + constant, with the slack b − Ax in a product of cones.

Each class of curved cone holds many cones of one shape. Its ``rows`` has a line for each, and so do the arrays
that its methods take.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from .arrays import TINY, Array, Matrix
from .lazy import cached_property


@dataclass(frozen=True)
class Power:
    """The points (u, w) with u ≥ 0 and Πuᵢ^αᵢ ≥ ‖w‖, where Σαᵢ = 1.

    With one u it is the second-order cone, and with α = (½, ½) the rotated one, u₁u₂ ≥ ‖w‖². A solver takes
    those two as second-order cones, and a ``native`` one as a power cone.
    """

    rows: Array
    alpha: Array
    native: bool = False

    @property
    def n_heads(self) -> int:
        """The length of u."""
        return int(self.alpha.shape[1])

    def mean(self, v: Array) -> Array:
        """Πuᵢ^αᵢ. It is taken about the largest uᵢ, so that the rounding of α does not grow with the units."""
        u = np.maximum(v[:, : self.n_heads], 0.0)
        top = u.max(axis=1)
        return top * np.prod((u / np.maximum(top, TINY)[:, None]) ** self.alpha, axis=1)

    def norm(self, v: Array) -> Array:
        """‖w‖, without overflow or underflow."""
        w = np.abs(v[:, self.n_heads :])
        top = w.max(axis=1, initial=0.0)
        return top * np.linalg.norm(w / np.maximum(top, TINY)[:, None], axis=1)

    def margin(self, v: Array) -> Array:
        """Nonnegative just in the cone."""
        least = v[:, : self.n_heads].min(axis=1)
        return np.where(least < 0, least, 0.0) + self.mean(v) - self.norm(v)

    def favoured(self, v: Array, leeway: Array) -> Array:
        """The point with each entry moved by up to its ``leeway`` towards the inside."""
        k = self.n_heads
        return np.hstack([v[:, :k] + leeway[:, :k], np.maximum(np.abs(v[:, k:]) - leeway[:, k:], 0.0)])


@dataclass(frozen=True)
class Exponential:
    """The points (a, b, c) with b·exp(a/b) ≤ c and b > 0, and their limits."""

    rows: Array

    def margin(self, v: Array) -> Array:
        """Nonnegative just in the cone."""
        a, b, c = v.T
        least = np.minimum(b, c)
        inner = -rel_entr(np.maximum(b, 0.0), np.maximum(c, TINY)) - a
        return np.where(least < 0, np.minimum(least, inner), inner)

    def favoured(self, v: Array, leeway: Array) -> Array:
        """The point with each entry moved by up to its ``leeway`` towards the inside."""
        c = v[:, 2] + leeway[:, 2]
        b = np.clip(c / np.e, v[:, 1] - leeway[:, 1], v[:, 1] + leeway[:, 1])  # b·log(c/b) peaks at c/e
        return np.column_stack([v[:, 0] - leeway[:, 0], b, c])


@dataclass(frozen=True)
class Semidefinite:
    """Positive semidefinite matrices, as their upper triangles by columns, times √2 off the diagonal."""

    rows: Array

    @property
    def order(self) -> int:
        """The number of rows of a matrix."""
        return int((2 * self.rows.shape[1]) ** 0.5)

    def matrices(self, v: Array) -> Array:
        """The matrices that the lines of ``v`` stand for."""
        i, j = np.tril_indices(self.order)
        full = np.zeros((len(v), self.order, self.order))
        full[:, i, j] = full[:, j, i] = v / np.where(i == j, 1.0, 2**0.5)
        return full

    def vectors(self, matrices: Array) -> Array:
        """The inverse of ``matrices``."""
        i, j = np.tril_indices(self.order)
        return matrices[..., i, j] * np.where(i == j, 1.0, 2**0.5)

    def margin(self, v: Array) -> Array:
        """Nonnegative just in the cone: the least eigenvalue, once the diagonal is scaled to ±1."""
        full = self.matrices(v)
        size = np.sqrt(np.maximum(np.abs(np.diagonal(full, axis1=1, axis2=2)), TINY))
        return np.linalg.eigvalsh(np.clip(full / size[:, :, None] / size[:, None, :], -2, 2))[:, 0]

    def favoured(self, v: Array, leeway: Array) -> Array:
        """The point with its diagonal raised by what the ``leeway`` of all entries amounts to."""
        return v + self.order * leeway * self.vectors(np.eye(self.order))


Cone: TypeAlias = Power | Exponential | Semidefinite


class Entries(NamedTuple):
    """The nonzeros of a matrix, column by column, with the row and the column of each."""

    data: Array
    row: Array
    col: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Matrix) -> "Entries":
        """Those of a sparse matrix, as copies: SciPy may sort a matrix's entries in place."""
        matrix = matrix.tocsc()
        data, row = matrix.data.copy(), matrix.indices.astype(np.intp)
        col = np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))
        kept = slice(None) if data.all() else data != 0
        return cls(data[kept], row[kept], col[kept], matrix.shape)

    @property
    def nnz(self) -> int:
        """How many there are."""
        return len(self.data)

    def like(self, data: Array) -> Matrix:
        """The matrix with other values in the same places."""
        starts = self.col.searchsorted(np.arange(self.shape[1] + 1))
        return sparse.csc_array((data, self.row.astype(np.int32), starts.astype(np.int32)), shape=self.shape)


@dataclass(frozen=True)
class ConeProgram:
    """The first ``n_equal`` rows are equations, those up to ``n_linear`` inequalities, and the rest ``curved``."""

    P: Matrix
    q: Array
    constant: float
    A: Matrix
    b: Array
    n_equal: int
    n_linear: int
    curved: tuple[Cone, ...] = ()

    @cached_property
    def entries(self) -> tuple[Entries, Entries]:
        """The nonzeros of P and of A, with their rows and columns."""
        return Entries.of(self.P), Entries.of(self.A)

    @property
    def is_finite(self) -> bool:
        """Whether every entry is a number."""
        return all(np.isfinite(part).all() for part in (self.P.data, self.q, self.constant, self.A.data, self.b))

    def objective(self, x: Array) -> float:
        """½xᵀPx + qᵀx + constant."""
        return float(self.constant + x @ (self.P @ x / 2 + self.q))

    def slack(self, x: Array) -> tuple[Array, Array]:
        """b − Ax, and the sum of the sizes of each row's terms."""
        A = self.entries[1]
        return _sums(self.b, A.row, -A.data * x[A.col])

    def imbalance(self, x: Array, z: Array) -> tuple[Array, Array]:
        """Px + q + Aᵀz, and the sum of the sizes of each column's terms."""
        P, A = self.entries
        return _sums(self.q, np.concatenate([P.row, A.col]), np.concatenate([P.data * x[P.col], A.data * z[A.row]]))

    def from_dual(self, z: Array) -> Array:
        """A linear image of z whose curved part is in the cones just when that of z is in their duals."""
        v = z.copy()
        for cone in self.curved:
            if isinstance(cone, Power):
                v[cone.rows[:, : cone.n_heads]] /= cone.alpha
            elif isinstance(cone, Exponential):
                a, b, _ = cone.rows.T
                v[a], v[b] = z[a] - z[b], -z[a]
        return v

    @cached_property
    def to_dual(self) -> Matrix:
        """The inverse of ``from_dual``, as a matrix."""
        diagonal, rows, columns, values = np.ones(len(self.b)), [], [], []
        for cone in self.curved:
            if isinstance(cone, Power):
                diagonal[cone.rows[:, : cone.n_heads]] = cone.alpha
            elif isinstance(cone, Exponential):
                a, b, _ = cone.rows.T
                diagonal[a], diagonal[b] = 0.0, -1.0
                rows, columns, values = [a, b], [b, a], [-np.ones(2 * len(a))]
        every = np.arange(len(diagonal))
        places = np.concatenate([every, *rows]), np.concatenate([every, *columns])
        return sparse.csr_array((np.concatenate([diagonal, *values]), places), shape=(len(every),) * 2)


def _sums(first: Array, group: Array, terms: Array) -> tuple[Array, Array]:
    """``first`` plus the terms of each group, with an error that does not grow with their number, and their sizes.

    Adding and subtracting a large power of two rounds a group's terms to one grid, on which they sum exactly.
    """
    n = len(first)
    sizes = np.abs(first) + np.bincount(group, np.abs(terms), n)
    grid = np.ldexp(4.0, np.frexp(sizes)[1])[group]
    leading = (terms + grid) - grid
    return (first + np.bincount(group, leading, n)) + np.bincount(group, terms - leading, n), sizes
