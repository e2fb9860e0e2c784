"""The kernel matrix K as an operator: stored, computed on demand, or shared between equal rows."""

from math import log
from typing import Any

import numpy as np

from ..arrays import Array, Matrix, dense, squared_norms, tiles, typical
from ..kernels import FEW_COLUMNS, RBF, Kernel, Linear
from ..threads import map_threads

EXP_FLOPS = 40  # what one kernel value costs beside its inner product
SMALL = 40_000  # entries of K up to which NumPy alone is as quick as anything
PRODUCT_TILE = 512  # rows and columns of one matrix product: enough for BLAS to reach full speed
SUM_CHUNK = 512  # terms summed in float32 before the total moves on in float64


def kernel_matrix(kernel: Kernel, X: Matrix, Z: Matrix) -> Array:
    """kernel.matrix(X, Z), in tiles on threads, and only one triangle of it if Z is X."""
    n, m = X.shape[0], Z.shape[0]
    if n * m <= SMALL:
        return kernel.matrix(X, Z)
    out = np.empty((n, m))

    def fill(pair: tuple[slice, slice]) -> None:
        rows, columns = pair
        out[rows, columns] = values = kernel.matrix(X[rows], Z[columns])
        if Z is X:
            out[columns, rows] = values.T

    pairs = [(rows, columns) for rows in _spans(n) for columns in _spans(m)]
    needed = [(rows, columns) for rows, columns in pairs if Z is not X or rows.start >= columns.start]
    map_threads(fill, needed, n * m * (2 * X.shape[1] + EXP_FLOPS))
    return out


def kernel_sum(kernel: Kernel, X: Matrix, Z: Matrix, weights: Array, compiled: bool) -> Array:
    """kernel.matrix(X, Z) @ weights, never holding more than a tile of the matrix."""
    n, m = X.shape[0], Z.shape[0]
    if n * m <= SMALL or n == 1:
        return kernel.matrix(X, Z) @ weights
    if compiled and weights.ndim == 1 and _is_narrow_rbf(kernel, X) and isinstance(Z, np.ndarray):
        return _rbf_sum(_padded(X), _padded(Z), _base_two_rate(kernel), weights)
    parts = [(Z[columns], weights[columns]) for columns in _spans(m)]

    def total(rows: slice) -> Any:
        return sum(kernel.matrix(X[rows], centres) @ part for centres, part in parts)

    return np.concatenate(map_threads(total, _spans(n), n * m * (2 * X.shape[1] + EXP_FLOPS)))


def _spans(n: int) -> list[slice]:
    return tiles(n, PRODUCT_TILE, at_least=PRODUCT_TILE)


def _is_narrow_rbf(kernel: Kernel, X: Matrix) -> bool:
    return isinstance(kernel, RBF) and isinstance(X, np.ndarray) and X.shape[1] <= FEW_COLUMNS


def _base_two_rate(kernel: Any) -> float:
    return -kernel.rate / log(2)


def _padded(X: Array, dtype: Any = np.float64) -> Array:
    from .loops import UNROLL

    padded = np.zeros((len(X), -(-X.shape[1] // UNROLL) * UNROLL), dtype)
    padded[:, : X.shape[1]] = X
    return padded


def _rbf_sum(points: Array, centres: Array, rate: Any, weights: Array) -> Array:
    from .loops import TILE, rbf_sum

    out = np.zeros(len(points), points.dtype)
    step = TILE * max(
        1, min(-(-len(points) // (2 * TILE)), 20_000 // (len(centres) + 1))
    )  # about a millisecond

    def add(start: int) -> None:
        rbf_sum(points[start : start + step], centres, rate, weights, out[start : start + step])

    map_threads(add, range(0, len(points), step), len(points) * len(centres) * points.itemsize * 12)
    return out


class Gram:
    """A positive semidefinite matrix. With ``rough=True`` a method may work in float32, and may use Numba."""

    diagonal: Array
    nanoseconds = 0.2  # for one entry of a rough product; the solvers weigh their options by it

    def block(self, rows: Array, columns: Array, rough: bool = False) -> Array:
        """K[rows][:, columns], as a new array."""
        raise NotImplementedError

    def product(
        self, columns: Array, weights: Array, rows: Array | None = None, rough: bool = False
    ) -> Array:
        """K[rows][:, columns] @ weights, by default on all rows."""
        raise NotImplementedError

    def times(self, beta: Array) -> Array:
        """K @ beta."""
        support = beta.nonzero()[0]
        return self.product(support, beta[support])

    def matrix(self) -> Array:
        """All of K."""
        everything = np.arange(len(self.diagonal))
        return self.block(everything, everything)


class StoredGram(Gram):
    """K held in memory."""

    nanoseconds = 0.3

    def __init__(self, values: Array) -> None:
        self.values, self.diagonal = values, values.diagonal().copy()

    def block(self, rows: Array, columns: Array, rough: bool = False) -> Array:
        if not rough:
            if len(rows) * len(self.values) <= 8 * SMALL:
                return self.values.take(rows, axis=0).take(columns, axis=1)
            out = np.empty((len(rows), len(columns)))
            spans = tiles(len(rows), len(self.values), at_least=8)
            map_threads(lambda s: self.values[rows[s]].take(columns, 1, out[s], "clip"), spans, 50 * out.size)
            return out
        from .loops import gather_block

        out = np.empty((len(rows), len(columns)), np.float32)
        gather_block(self.values, rows, columns, out)
        return out

    def product(
        self, columns: Array, weights: Array, rows: Array | None = None, rough: bool = False
    ) -> Array:
        n = len(self.values)
        if rough:
            from .loops import sum_rows

            half = len(columns) // 2
            parts = [slice(half), slice(half, None)]
            sums = map_threads(lambda s: sum_rows(self.values, columns[s], weights[s]), parts, 30 * n * half)
            total = sums[0] + sums[1]
        elif 4 * len(columns) < n:
            total = weights @ self.values[columns]
        else:
            vector = np.bincount(columns, weights, n)
            spans = tiles(n, n, at_least=PRODUCT_TILE)
            total = np.concatenate(map_threads(lambda s: self.values[s].dot(vector), spans, 20 * n * n))
        return total if rows is None else total[rows]

    def times(self, beta: Array) -> Array:
        return self.values.dot(beta) if self.values.size <= 8 * SMALL else super().times(beta)


class LinearGram(Gram):
    """K = X·Xᵀ, applied through X."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.diagonal = X, squared_norms(X, axis=1)

    def block(self, rows: Array, columns: Array, rough: bool = False) -> Array:
        left = self.X[rows]
        values = dense(left @ (left if columns is rows else self.X[columns]).T)
        return values.astype(np.float32) if rough else values

    def product(
        self, columns: Array, weights: Array, rows: Array | None = None, rough: bool = False
    ) -> Array:
        total = self.X @ (weights @ self.X[columns])
        return total if rows is None else total[rows]


class ComputedGram(Gram):
    """K computed on demand by matrix products. Rough rows are kept, first come first served, in a cache."""

    def __init__(self, kernel: Kernel, X: Matrix, cache_bytes: float) -> None:
        self.kernel, self.X, self.diagonal = kernel, X, kernel.diagonal(X)
        n = X.shape[0]
        self.single = X.astype(np.float32)
        self.cache = np.empty((min(n, int(cache_bytes / (4 * n))), n), np.float32)
        self.slot, self.n_cached = np.full(n, -1), 0
        self.nanoseconds = 0.3 + (0.5 + X.size / n / 100) * (1 - len(self.cache) / n)

    def block(self, rows: Array, columns: Array, rough: bool = False) -> Array:
        X = self.single if rough else self.X
        left = X[rows]
        values = kernel_matrix(self.kernel, left, left if columns is rows else X[columns])
        return values.astype(np.float32) if rough else values

    def product(
        self, columns: Array, weights: Array, rows: Array | None = None, rough: bool = False
    ) -> Array:
        X = self.single if rough else self.X
        total: Any = 0.0
        if rough:
            from .loops import sum_rows

            self._admit(columns[self.slot[columns] < 0][: len(self.cache) - self.n_cached])
            held = self.slot[columns] >= 0
            total = sum_rows(self.cache, self.slot[columns[held]], weights[held])
            total = total if rows is None else total[rows]
            columns, weights = columns[~held], weights[~held].astype(np.float32)
        return total + kernel_sum(self.kernel, X if rows is None else X[rows], X[columns], weights, False)

    def _admit(self, rows: Array) -> None:
        if len(rows):
            first, centres = self.n_cached, self.single[rows]

            def fill(span: slice) -> None:
                self.cache[first : first + len(rows), span] = self.kernel.matrix(centres, self.single[span])

            map_threads(fill, _spans(len(self.slot)), len(rows) * (self.X.size + EXP_FLOPS * len(self.slot)))
            self.slot[rows] = np.arange(first, first + len(rows))
            self.n_cached += len(rows)


class NarrowRBFGram(Gram):
    """An RBF kernel on few columns, whose values are quicker to compute again than to fetch from memory."""

    def __init__(self, kernel: Kernel, X: Array) -> None:
        rate = _base_two_rate(kernel)
        self.diagonal = np.ones(len(X))
        self.exact = _padded(X), rate
        self.single = _padded((X - typical(X)) * np.sqrt(-rate), np.float32), np.float32(-1)
        self.nanoseconds = 0.06 + 0.008 * X.shape[1]

    def block(self, rows: Array, columns: Array, rough: bool = False) -> Array:
        from .loops import rbf_block

        X, rate = self.single if rough else self.exact
        points, centres = X.take(columns, axis=0), X.take(rows, axis=0)
        out = np.empty((len(rows), len(columns)), X.dtype)
        spans = tiles(len(rows), len(columns), at_least=256)
        map_threads(lambda s: rbf_block(points, centres[s], rate, out[s]), spans, 12 * out.nbytes)
        return out

    def product(
        self, columns: Array, weights: Array, rows: Array | None = None, rough: bool = False
    ) -> Array:
        X, rate = self.single if rough else self.exact
        points = X if rows is None else X.take(rows, axis=0)
        size = (
            (np.abs(weights).max(initial=0.0) or 1.0) if rough else 1.0
        )  # keeps the weights in float32's range
        return np.float64(size) * _rbf_sum(
            points, X.take(columns, axis=0), rate, (weights / size).astype(X.dtype)
        )


class IndexedGram(Gram):
    """K[index][:, index] of another operator: repeated rows, or the rows of one fold."""

    def __init__(self, base: Gram, index: Array) -> None:
        if isinstance(base, IndexedGram):
            base, index = base.base, base.index[index]
        self.base: Gram = base
        self.index: Array = index
        self.diagonal = base.diagonal[index]
        self.nanoseconds = base.nanoseconds * min(1.0, len(base.diagonal) / len(index))

    def block(self, rows: Array, columns: Array, rough: bool = False) -> Array:
        mapped = self.index[rows]
        return self.base.block(mapped, mapped if columns is rows else self.index[columns], rough)

    def product(
        self, columns: Array, weights: Array, rows: Array | None = None, rough: bool = False
    ) -> Array:
        merged = np.bincount(self.index[columns], weights, len(self.base.diagonal))
        distinct = merged.nonzero()[0]
        wanted = self.index if rows is None else self.index[rows]
        if len(wanted) < len(merged):
            return self.base.product(distinct, merged[distinct], wanted, rough)
        return self.base.product(distinct, merged[distinct], None, rough)[wanted]


class CurvesGram(Gram):
    """The kernel of several curves at once. Row i is Σₖ mix[i, k]·(curve k at the point index[i])."""

    def __init__(self, base: Gram, index: Array, mix: Array) -> None:
        self.points, self.mix = IndexedGram(base, index), mix
        self.diagonal = self.points.diagonal * squared_norms(mix, axis=1)
        self.nanoseconds = self.points.nanoseconds

    def block(self, rows: Array, columns: Array, rough: bool = False) -> Array:
        values = self.points.block(rows, columns, rough)
        values *= self.mix[rows] @ self.mix[columns].T
        return values

    def product(
        self, columns: Array, weights: Array, rows: Array | None = None, rough: bool = False
    ) -> Array:
        mix = self.mix if rows is None else self.mix[rows]
        shares = self.mix[columns] * weights[:, None]
        curves = [self.points.product(columns, share, rows, rough) for share in shares.T]
        return np.einsum("ik,ki->i", mix, curves)


def _distinct_rows(X: Array) -> tuple[Array, Array] | None:
    """One copy of each row and every row's place among them, if at least a fifth of the rows are repeats."""
    keys = X @ np.cos(np.arange(1.0, X.shape[1] + 1))
    if np.count_nonzero(np.diff(np.sort(keys))) > 0.8 * len(X):
        return None
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return (X[first], index) if np.array_equal(X[first][index], X) else None


def make_gram(kernel: Kernel, X: Matrix, cache_bytes: float, compiled: bool) -> Gram:
    """The quickest operator for a semidefinite kernel that stores at most ``cache_bytes``."""
    n = X.shape[0]
    if n * n <= SMALL:
        return StoredGram(kernel.matrix(X, X))
    if isinstance(X, np.ndarray) and (repeats := _distinct_rows(X)):
        return IndexedGram(make_gram(kernel, repeats[0], cache_bytes, compiled), repeats[1])
    if compiled and _is_narrow_rbf(kernel, X):
        return NarrowRBFGram(kernel, X)
    if isinstance(kernel, RBF) and isinstance(X, np.ndarray):
        X = X - typical(X)  # distances do not change, and their expansion cancels less
    if 8 * n * n <= cache_bytes:
        return StoredGram(kernel_matrix(kernel, X, X))
    return LinearGram(X) if isinstance(kernel, Linear) else ComputedGram(kernel, X, cache_bytes)
