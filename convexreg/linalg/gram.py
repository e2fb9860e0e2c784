"""The kernel matrix K as an operator: stored, computed on demand, or shared between equal rows."""

import numpy as np

from .. import thresholds
from ..arrays import Array, Matrix, dense, squared_norms, tiles, typical
from ..kernels import Kernel, Linear
from ..threads import map_threads
from .kernel_values import (
    Tiled,
    base_two_rate,
    is_narrow_rbf,
    kernel_matrix,
    padded,
    rbf_sum,
    rbf_symmetric_sum,
    spans,
)

WORTH_SHARING = 0.03  # the share of the rows that must be repeats
FEW_POINTS = 200  # fewer than fill one tile of the compiled loops


class Gram:
    """A positive semidefinite matrix. With ``float32=True`` a method may work in float32, and may use Numba.

    ``rows`` and ``columns`` are integer arrays in any order. Either may be empty, or name a position twice.
    """

    diagonal: Array
    nanoseconds = 0.2  # for one entry of a float32 product; the solvers weigh their options by it
    stored = False  # whether its values lie in memory
    on_demand = False  # whether a product computes the values, and so is far quicker in float32
    repeats = False  # whether some rows are known to be equal

    def block(self, rows: Array, columns: Array, float32: bool = False) -> Array:
        """K[rows][:, columns], as a new array."""
        raise NotImplementedError

    def product(self, columns: Array, weights: Array, rows: Array | None = None, float32: bool = False) -> Array:
        """K[rows][:, columns] @ weights, by default on all rows."""
        raise NotImplementedError

    def times(self, beta: Array) -> Array:
        """K @ beta."""
        support = (beta != 0).nonzero()[0]
        return self.product(support, beta[support]) if len(support) else np.zeros(len(beta))

    def times_each(self, betas: Array) -> Array:
        """K @ beta for each row of ``betas``, in one pass over K."""
        support, n = np.flatnonzero(betas.any(axis=0)), len(self.diagonal)
        used, everything = betas[:, support], np.arange(n)

        def part(columns: slice) -> Array:
            return used @ self.block(support, everything[columns])

        return np.hstack(map_threads(part, tiles(n, len(support), at_least=256), used.size * 2 * n))

    def matrix(self) -> Array:
        """All of K."""
        everything = np.arange(len(self.diagonal))
        return self.block(everything, everything)


class StoredGram(Gram):
    """K held in memory."""

    nanoseconds = 0.3
    stored = True

    def __init__(self, values: Array) -> None:
        self.values, self.diagonal = values, values.diagonal().copy()

    def block(self, rows: Array, columns: Array, float32: bool = False) -> Array:
        if not float32:
            if len(rows) * len(self.values) <= 8 * thresholds.SMALL_KERNEL:
                return self.values.take(rows, axis=0).take(columns, axis=1)
            out = np.empty((len(rows), len(columns)))
            parts = tiles(len(rows), len(self.values), at_least=8)
            map_threads(lambda s: self.values[rows[s]].take(columns, 1, out[s], "clip"), parts, 50 * out.size)
            return out
        from .loops import gather_block

        if rows is columns and len(rows) == len(self.values) and (rows[1:] > rows[:-1]).all():
            return self.values.astype(np.float32)
        out = np.empty((len(rows), len(columns)), np.float32)
        parts = tiles(len(rows), len(columns), at_least=256)
        map_threads(lambda s: gather_block(self.values, rows[s], columns, out[s]), parts, 150 * out.size)
        return out

    def product(self, columns: Array, weights: Array, rows: Array | None = None, float32: bool = False) -> Array:
        n = len(self.values)
        if float32:
            total = sum_rows(self.values, columns, weights)
        elif 4 * len(columns) < n:
            total = weights @ self.values[columns]
        else:
            vector = np.bincount(columns, weights, n)
            total = np.concatenate(map_threads(lambda s: self.values[s].dot(vector), spans(n), 20 * n * n))
        return total if rows is None else total[rows]

    def times(self, beta: Array) -> Array:
        return self.values.dot(beta) if self.values.size <= 8 * thresholds.SMALL_KERNEL else super().times(beta)

    def times_each(self, betas: Array) -> Array:
        return betas @ self.values


class LinearGram(Gram):
    """K = X·Xᵀ, applied through X."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.diagonal = X, squared_norms(X, axis=1)

    def block(self, rows: Array, columns: Array, float32: bool = False) -> Array:
        left = self.X[rows]
        values = dense(left @ (left if columns is rows else self.X[columns]).T)
        return values.astype(np.float32) if float32 else values

    def product(self, columns: Array, weights: Array, rows: Array | None = None, float32: bool = False) -> Array:
        total = self.X @ (weights @ self.X[columns])
        return total if rows is None else total[rows]


class ComputedGram(Gram):
    """K computed on demand by matrix products. Float32 rows are kept in a cache."""

    on_demand = True

    def __init__(self, kernel: Kernel, X: Matrix, cache_bytes: float) -> None:
        n = X.shape[0]
        self.diagonal = kernel.diagonal(X)
        self.exact = Tiled.of(kernel, X, X)
        self.single = self.exact.in_float32()
        self.cache = np.empty((min(n, int(cache_bytes / (4 * n))), n), np.float32)
        self.slot = np.full(n, -1)
        self.clock = 0  # rows asked for so far
        self.last_use = np.full(len(self.cache), -np.inf)
        self.nanoseconds = 0.15 + (0.3 + X.size / n / 100) * (1 - len(self.cache) / n)

    def block(self, rows: Array, columns: Array, float32: bool = False) -> Array:
        if not float32:
            return self.exact.take(rows, columns).matrix()
        from .loops import gather_block

        if len(rows) * self.exact.flops_per_entry < 30 * len(self.slot) or (self.slot[rows] < 0).any():
            return self.single.take(rows, columns).matrix()
        out = np.empty((len(rows), len(columns)), np.float32)
        gather_block(self.cache, self.slot[rows], columns, out)
        return out

    def product(self, columns: Array, weights: Array, rows: Array | None = None, float32: bool = False) -> Array:
        if not float32:
            if rows is None and 2 * len(columns) > len(self.slot):
                return self.exact.times(np.bincount(columns, weights, len(self.slot)))
            return self.exact.take(rows, columns).times(weights)
        self._admit(columns)
        held = self.slot[columns] >= 0
        total = sum_rows(self.cache, self.slot[columns[held]], weights[held])
        total = total if rows is None else total[rows]
        if held.all():
            return total
        size = np.abs(weights).max() or 1.0  # keeps the weights in float32's range
        some = rows if rows is not None and 2 * len(rows) < len(self.slot) else None  # gathering costs too
        rest = self.single.take(some, columns[~held]).times((weights[~held] / size).astype(np.float32))
        return total + size * (rest if some is rows else rest[rows])

    def _admit(self, rows: Array) -> None:
        """Store rows in slots that are empty or long unused. Evicting more eagerly would miss on every sweep."""
        self.clock += len(rows)
        slots = self.slot[rows]
        self.last_use[slots[slots >= 0]] = self.clock
        stale = (self.last_use < self.clock - 1.5 * len(self.slot)).nonzero()[0]
        new = rows[slots < 0][: len(stale)]
        if len(new):
            stale = stale[: len(new)]
            self.cache[stale] = self.single.take(new, None).matrix()
            self.slot[np.isin(self.slot, stale)] = -1
            self.slot[new], self.last_use[stale] = stale, self.clock


def sum_rows(matrix: Array, rows: Array, weights: Array) -> Array:
    """weights @ matrix[rows], without a copy of those rows."""
    from . import loops

    work, half = 60 * len(rows) * matrix.shape[1], len(rows) // 2
    if work < thresholds.WORTH_THREADS:
        return loops.sum_rows(matrix, rows, weights)
    parts = map_threads(lambda s: loops.sum_rows(matrix, rows[s], weights[s]), [slice(half), slice(half, None)], work)
    return parts[0] + parts[1]


class NarrowRBFGram(Gram):
    """An RBF kernel on few columns, whose values are quicker to compute again than to fetch from memory."""

    on_demand = True

    def __init__(self, kernel: Kernel, X: Array) -> None:
        rate = base_two_rate(kernel)
        self.diagonal = np.ones(len(X))
        self.exact = padded(X), rate
        self.single = padded((X - typical(X)) * np.sqrt(-rate), np.float32), np.float32(-1)
        self.nanoseconds = 0.05 + 0.008 * X.shape[1]

    def block(self, rows: Array, columns: Array, float32: bool = False) -> Array:
        from .loops import rbf_block

        X, rate = self.single if float32 else self.exact
        points, centres = X.take(columns, axis=0), X.take(rows, axis=0)
        out = np.empty((len(rows), len(columns)), X.dtype)
        parts = tiles(len(rows), len(columns), at_least=256)
        map_threads(lambda s: rbf_block(points, centres[s], rate, out[s]), parts, 12 * out.nbytes)
        return out

    def product(self, columns: Array, weights: Array, rows: Array | None = None, float32: bool = False) -> Array:
        if rows is not None and not float32 and len(rows) < min(FEW_POINTS, len(columns)):
            return self.block(rows, columns) @ weights  # the loops run along the points, and want many of them
        X, rate = self.single if float32 else self.exact
        points = X if rows is None else X.take(rows, axis=0)
        size = (np.abs(weights).max(initial=0.0) or 1.0) if float32 else 1.0  # keeps the weights in float32's range
        return np.float64(size) * rbf_sum(points, X.take(columns, axis=0), rate, (weights / size).astype(X.dtype))

    def times(self, beta: Array) -> Array:
        (X, rate), support, others = self.exact, (beta != 0).nonzero()[0], (beta == 0).nonzero()[0]
        if len(support) < thresholds.SYMMETRIC_FROM:
            return super().times(beta)
        total = np.empty(len(beta))
        total[support] = rbf_symmetric_sum(X.take(support, axis=0), rate, beta[support])
        total[others] = self.product(support, beta[support], others)
        return total


class IndexedGram(Gram):
    """K[index][:, index] of another operator: repeated rows, or the rows of one fold."""

    base: Gram
    index: Array

    def __init__(self, base: Gram, index: Array, repeats: bool = False) -> None:
        self.repeats = repeats or base.repeats
        self.base = base.base if isinstance(base, IndexedGram) else base
        self.index = base.index[index] if isinstance(base, IndexedGram) else index
        base, index = self.base, self.index
        self.diagonal, self.on_demand = base.diagonal[index], base.on_demand
        self.nanoseconds = base.nanoseconds * min(1.0, len(base.diagonal) / max(len(index), 1))
        self.stored = base.stored and len(index) < 1.5 * len(base.diagonal)

    def block(self, rows: Array, columns: Array, float32: bool = False) -> Array:
        mapped = self.index[rows]
        return self.base.block(mapped, mapped if columns is rows else self.index[columns], float32)

    def product(self, columns: Array, weights: Array, rows: Array | None = None, float32: bool = False) -> Array:
        merged = np.bincount(self.index[columns], weights, len(self.base.diagonal))
        distinct = (merged != 0).nonzero()[0]
        wanted = self.index if rows is None else self.index[rows]
        if len(wanted) < len(merged):
            return self.base.product(distinct, merged[distinct], wanted, float32)
        return self.base.product(distinct, merged[distinct], None, float32)[wanted]

    def times(self, beta: Array) -> Array:
        if isinstance(self.base, StoredGram) or len(self.index) > 0.75 * len(self.base.diagonal):
            return self.base.times(np.bincount(self.index, beta, len(self.base.diagonal)))[self.index]
        return super().times(beta)


class CurvesGram(Gram):
    """The kernel of several curves at once. Row i is Σₖ mix[i, k]·(curve k at the point index[i])."""

    def __init__(self, base: Gram, index: Array, mix: Array) -> None:
        self.points, self.mix = IndexedGram(base, index), mix
        self.diagonal = self.points.diagonal * squared_norms(mix, axis=1)
        self.nanoseconds, self.on_demand = self.points.nanoseconds, self.points.on_demand

    def block(self, rows: Array, columns: Array, float32: bool = False) -> Array:
        values = self.points.block(rows, columns, float32)
        values *= self.mix[rows] @ self.mix[columns].T
        return values

    def product(self, columns: Array, weights: Array, rows: Array | None = None, float32: bool = False) -> Array:
        mix = self.mix if rows is None else self.mix[rows]
        shares = self.mix[columns] * weights[:, None]
        curves = [self.points.product(columns, share, rows, float32) for share in shares.T]
        return np.einsum("ik,ki->i", mix, curves)


def _distinct_rows(X: Array) -> tuple[Array, Array] | None:
    """One copy of each row and every row's place among them, if enough of the rows are repeats."""
    keys = np.einsum("ij,j->i", X, np.cos(np.arange(1.0, X.shape[1] + 1)))
    if np.count_nonzero(np.diff(np.sort(keys))) >= (1 - WORTH_SHARING) * len(X):
        return None
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return (X[first], index) if np.array_equal(X[first][index], X) else None


def make_gram(kernel: Kernel, X: Matrix, cache_bytes: float, compiled: bool) -> Gram:
    """The quickest operator for a semidefinite kernel that stores at most ``cache_bytes``."""
    n = X.shape[0]
    if n * n <= thresholds.SMALL_KERNEL:
        return StoredGram(kernel.matrix(X, X))
    if isinstance(X, np.ndarray) and (repeats := _distinct_rows(X)):
        return IndexedGram(make_gram(kernel, repeats[0], cache_bytes, compiled), repeats[1], repeats=True)
    if compiled and is_narrow_rbf(kernel, X):
        return NarrowRBFGram(kernel, X)
    if 8 * n * n <= cache_bytes:
        return StoredGram(kernel_matrix(kernel, X, X))
    return LinearGram(X) if isinstance(kernel, Linear) else ComputedGram(kernel, X, cache_bytes)
