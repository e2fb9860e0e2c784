"""A small factor of weighted data, which is all that a squared loss needs. Factors merge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .. import targets, thresholds
from ..arrays import EPS, Array, Matrix, dense, scale_rows, tiles, typical
from ..limits import require_memory
from ..threads import blas_threads, map_threads
from .products import weighted_gram

RESOLVED = 1e-6  # eigenvalues of a scaled Gram matrix above this keep ten digits
MAX_PARTS = 16  # partial sums of a pass, so that their memory does not grow with the rows


@dataclass(frozen=True)
class Rows:
    """The weighted rows √w·(1, x − origin, y − origin), read a tile at a time and never held whole."""

    X: Matrix
    y: Array
    weight: Array | None
    origin: Array

    def tile(self, rows: slice) -> tuple[Matrix, Array]:
        """The columns of X, and the two columns for the constant and the target."""
        ends = np.ones((rows.stop - rows.start, 2), order="F")
        X = self.X if len(ends) == len(self.y) else self.X[rows]  # a slice of a sparse matrix is a copy
        np.subtract(self.y[rows], self.origin[-1], out=ends[:, 1])
        if self.origin[:-1].any():
            X = X - self.origin[:-1]
        if self.weight is None:
            return X, ends
        roots = np.sqrt(self.weight[rows])
        return scale_rows(X, roots), ends * roots[:, None]

    def whole(self) -> Array:
        """All rows, dense."""
        X, ends = self.tile(slice(0, len(self.y)))
        return np.column_stack([ends[:, 0], dense(X), ends[:, 1]])

    def total(self, function: Callable[[Matrix, Array], Array], flops_per_entry: float) -> Array:
        """The sum of ``function`` over the tiles."""
        n, d = self.X.shape
        spans = tiles(n, self.X.size // (2 * n), at_least=min(4 * d, 2048) if isinstance(self.X, np.ndarray) else n)
        n_parts = min(len(spans), MAX_PARTS if d < 200 else 4)

        def part(k: int) -> Any:
            mine = spans[k * len(spans) // n_parts : (k + 1) * len(spans) // n_parts]
            return sum(function(*self.tile(rows)) for rows in mine)

        return np.asarray(sum(map_threads(part, range(n_parts), self.X.size * flops_per_entry)))

    def gram(self) -> Array:
        """ZᵀZ, where Z is all the rows."""

        def part(X: Matrix, ends: Array) -> Array:
            gram = np.empty((X.shape[1] + 2,) * 2)
            gram[1:-1, 1:-1] = X.T @ X if isinstance(X, np.ndarray) else weighted_gram(X, np.ones(X.shape[0]))
            gram[:, 0], gram[:, -1] = gram[0], gram[-1] = _transposed_times(X, ends, ends).T
            return gram

        return self.total(part, self.X.shape[1] + 50)

    def images(self, V: Array) -> Array:
        """Zᵀ(ZV) above (ZV)ᵀ(ZV). Forming ZV first keeps the digits that ZᵀZ loses."""

        def part(X: Matrix, ends: Array) -> Array:
            image = X @ V[1:-1] + ends @ V[[0, -1]]
            return np.vstack([_transposed_times(X, ends, image), image.T @ image])

        return self.total(part, 4 * V.shape[1] + 50)


def _transposed_times(X: Matrix, ends: Array, B: Array) -> Array:
    outer = ends.T @ B
    if isinstance(X, np.ndarray) and B.shape[1] <= 2:  # BLAS is slow at products this thin
        return np.vstack([outer[0], np.transpose([column @ X for column in B.T]), outer[1]])
    return np.vstack([outer[0], X.T @ B, outer[1]])


@dataclass(frozen=True)
class Factor:
    """A matrix R with RᵀR = ZᵀZ for the rows Z = √w·(1, x − origin, y − origin).

    Only the first row of R has an entry in the first column. So that row holds the total weight and the
    means, and the other rows are a factor of the centred data.
    """

    R: Array
    origin: Array
    n_rows: int

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return float(self.R[0, 0] ** 2)

    @property
    def offset(self) -> Array:
        """The means of x and y, less the origin."""
        return self.R[0, 1:] / self.R[0, 0]

    def moved(self, origin: Array) -> "Factor":
        """The factor of the same data about another origin."""
        R = self.R.copy()
        R[0, 1:] += R[0, 0] * (self.origin - origin)
        return Factor(R, origin, self.n_rows)

    def merged(self, other: "Factor") -> "Factor":
        """The factor of both sets of rows."""
        rows = np.vstack([self.R, other.moved(self.origin).R])
        return Factor(_reduced(rows), self.origin, self.n_rows + other.n_rows)


def origin_of(X: Matrix, y: Array) -> Array:
    """A point near the data. It is zero in X if no column is far from zero, which saves a subtraction."""
    origin = np.zeros(X.shape[1])
    if isinstance(X, np.ndarray):
        middle = typical(X)
        if (np.abs(middle) > 4 * np.abs(X[:: max(1, len(X) // 31)] - middle).mean(axis=0)).any():
            origin = middle
    return np.append(origin, targets.origin(y))


def factor(rows: Rows) -> Factor:
    """Reduce the rows to their factor, as accurately as a QR factorisation would."""
    n, d = rows.X.shape
    require_memory(
        8 * 6 * min(n, d + 2) * (d + 2),
        f"The factor of {n:,} rows and {d:,} columns",
        "Use fewer columns, or KernelRidge(kernel='linear'), whose memory grows with the rows alone.",
    )
    if n * d <= thresholds.SMALL_QR or n < d + 2:
        return Factor(_reduced(rows.whole()), rows.origin, n)
    gram = rows.gram()
    size = np.sqrt(gram.diagonal())
    empty, size = size == 0, np.where(size > 0, size, 1.0)
    gram /= np.outer(size, size)
    gram[empty, empty] = 1.0
    with blas_threads(d**3):
        R = well_conditioned_cholesky(gram, RESOLVED)
        R = _remeasured(rows, gram, size, empty) if R is None else R
    return Factor(R * np.where(empty, 0.0, size), rows.origin, n)


def well_conditioned_cholesky(gram: Array, least: float) -> Array | None:
    """The upper Cholesky factor, if the smallest eigenvalue is estimated to be above ``least``."""
    R, failed = lapack.dpotrf(gram)
    return R if not failed and lapack.dpocon(R, 1.0)[0] > least else None


def _remeasured(rows: Rows, gram: Array, size: Array, empty: Array) -> Array:
    """The factor of scaled columns whose Gram matrix has lost its weak directions to rounding.

    Each pass turns to the eigenvectors of what is unresolved and measures the weakest of them in the data
    again, which resolves about six more digits of the eigenvalues.
    """
    p = len(gram)
    basis, weak = np.eye(p), (~empty).nonzero()[0]
    while True:
        values, turn = np.linalg.eigh(gram[np.ix_(weak, weak)])
        basis[:, weak] = basis[:, weak] @ turn
        gram[:, weak] = gram[:, weak] @ turn
        gram[weak] = turn.T @ gram[weak]
        weak = weak[values < RESOLVED * values[-1]]
        if not len(weak) or values[-1] < 100 * p * EPS**2:
            break
        images = rows.images(basis[:, weak] / size[:, None])
        gram[:, weak] = basis.T @ (images[:p] / size[:, None])
        gram[weak] = gram[:, weak].T
        gram[np.ix_(weak, weak)] = images[p:]
    R, order, rank, _ = lapack.dpstrf(gram, tol=EPS**2)  # largest first, so rounding never pivots before signal
    root = np.zeros((p, p))
    root[:rank, order - 1] = np.triu(R[:rank])
    return _reduced(root @ basis.T)


def _reduced(Z: Array) -> Array:
    """R by QR, or, for fewer rows than columns, by the one reflection that clears the first column."""
    if len(Z) >= Z.shape[1]:
        return np.triu(lapack.dgeqrf(Z, lwork=32 * Z.shape[1])[0][: Z.shape[1]])
    mirror, length = Z[:, 0].copy(), np.copysign(np.linalg.norm(Z[:, 0]), Z[0, 0])
    mirror[0] += length
    Z -= np.outer(mirror / (length * mirror[0]), mirror @ Z)
    Z[1:, 0] = 0.0
    return Z
