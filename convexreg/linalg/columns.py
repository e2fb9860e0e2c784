"""A weighted sum of squares on many columns, which are only multiplied and never all factored."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .. import thresholds
from ..arrays import Array, Matrix, squared_norms, tiles
from ..lazy import cached_property
from ..threads import map_threads
from .factor import Rows
from .products import N_PARTS
from .sum_of_squares import Measured

CONSTANT = 1e-13  # of a column's squared norm: what centring leaves of a constant one


@dataclass(frozen=True)
class Columns:
    """‖y − c·roots − Xw‖², on rows that are taken about ``origin`` and multiplied by the ``roots`` of their weights.

    As in ``Squares``, coefficients are passed as v = (c, w). With an intercept, X less roots·offsetᵀ has centred
    columns. That matrix is never formed, so a sparse X stays sparse.
    """

    X: Matrix
    y: Array
    roots: Array
    origin: Array
    intercept: bool

    @classmethod
    def of(cls, rows: Rows, intercept: bool) -> "Columns":
        """The columns of these rows. X is copied only to weigh or to shift it."""
        X, ends = rows.tile(slice(0, len(rows.y)))
        roots, y = ends.T.copy()
        return cls(X, y, roots, rows.origin, intercept)

    @cached_property
    def weight(self) -> float:
        """The sum of the weights."""
        return float(self.roots @ self.roots)

    @cached_property
    def _sums(self) -> Array:
        """Each column's products with the roots, with the centred targets and with itself, in one pass."""
        ends = np.array([self.roots, self.target])
        if not isinstance(self.X, np.ndarray):
            squares = sparse.csr_array((self.X.data**2, self.X.indices, self.X.indptr), self.X.shape)
            return np.vstack([self.products(ends), np.ones(len(self.y)) @ squares])
        spans = tiles(len(self.X), self.X.shape[1], at_least=8)

        def part(k: int) -> Array:
            total = np.zeros((3, self.X.shape[1]))
            for rows in spans[k::N_PARTS]:
                total[:2] += ends[:, rows] @ self.X[rows]
                total[2] += squared_norms(self.X[rows], axis=0)
            return total

        return np.sum(map_threads(part, range(N_PARTS), 100 * self.X.size), axis=0)

    @cached_property
    def offset(self) -> Array:
        """The means of x and y less the origin, or zeros without an intercept."""
        return np.append(self._sums[0], self.roots @ self.y) / self.weight * self.intercept

    @cached_property
    def target(self) -> Array:
        """y, centred if there is an intercept."""
        return self.y - self.roots * (self.roots @ self.y / self.weight * self.intercept)

    @cached_property
    def correlation(self) -> Array:
        """The centred columns' products with the target."""
        return self._sums[1] - self.offset[:-1] * (self.roots @ self.target)

    @cached_property
    def norms(self) -> Array:
        """The norm of each column of X."""
        return np.sqrt(self._sums[2])

    @cached_property
    def centred_norms(self) -> Array:
        """The norm of each centred column, and zero where centring leaves only rounding."""
        squares = self._sums[2] - self.weight * self.offset[:-1] ** 2
        return np.sqrt(np.where(squares > CONSTANT * self._sums[2], squares, 0.0))

    @cached_property
    def by_column(self) -> Matrix:
        """A sparse X, held so that its columns are quick to take."""
        return sparse.csc_array(self.X)

    def taken(self, columns: Array) -> Matrix:
        """Some columns of X."""
        if not isinstance(self.X, np.ndarray):
            return self.by_column[:, columns]
        n, block = len(self.y), np.empty((len(self.y), len(columns)))

        def fill(rows: slice) -> None:
            self.X[rows].take(columns, axis=1, out=block[rows], mode="clip")

        map_threads(fill, tiles(n, len(columns), at_least=n // 4 + 1), 200 * block.size)
        return block

    def products(self, vectors: Array) -> Array:
        """vectors @ X."""
        if not isinstance(self.X, np.ndarray):
            return (self.X.T @ vectors.T).T
        n, d = self.X.shape
        if n * d * len(vectors) < thresholds.WORTH_THREADS / 10:
            return vectors @ self.X
        if len(vectors) == 1 or n > d:
            spans = tiles(n, d, at_least=n // 4 + 1)
            return np.sum(map_threads(lambda rows: vectors[:, rows] @ self.X[rows], spans, 100 * n * d), axis=0)
        return np.hstack(map_threads(lambda some: vectors @ self.X[:, some], tiles(d, n, d // 4 + 1), 100 * n * d))

    def with_intercept(self, w: Array) -> Array:
        """For each row of coefficients, v with their best intercept."""
        return np.column_stack([self.offset[-1] - w @ self.offset[:-1], w])

    def measure(self, V: Array) -> Measured:
        """The sums of the residuals for each row v of V, from two products with X."""
        used = np.flatnonzero(V[:, 1:].any(axis=0))
        few = isinstance(self.X, np.ndarray) and 4 * len(used) < V.shape[1]
        X, W = (self.taken(used), V[:, 1 + used]) if few else (self.X, V[:, 1:])
        residuals = W @ X.T if isinstance(X, np.ndarray) else np.ascontiguousarray((X @ W.T).T)
        np.subtract(self.y, residuals, out=residuals)
        residuals -= V[:, :1] * self.roots
        totals = residuals @ self.roots * self.intercept
        products = self.products(residuals) - np.outer(totals, self.offset[:-1])
        return Measured(totals, products, squared_norms(residuals, axis=1))

    def scales(self, V: Array) -> tuple[Array, Array]:
        """The columns' norms, and for each row of V the size of the terms in the residuals."""
        return self.norms, np.abs(V) @ np.append(self.weight**0.5, self.norms) + np.linalg.norm(self.y)
