"""Kernel values in bulk: in cache-sized tiles, on threads, by the quickest formula that keeps its digits."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import log

import numpy as np

from .. import thresholds
from ..arrays import Array, Matrix, Real, squared_norms, tiles
from ..kernels import RBF, SAFE_EXPONENT, Kernel, OfProducts
from ..threads import Result, map_threads

EXP_FLOPS = 40  # what one kernel value costs beside its inner product
PRODUCT_TILE = 384  # rows and columns of one matrix product: enough for BLAS to reach full speed
SYMMETRIC_PIECES = 64  # of equal work; each holds a sum for every row


def kernel_matrix(kernel: Kernel, X: Matrix, Z: Matrix) -> Array:
    """kernel.matrix(X, Z)."""
    return (
        kernel.matrix(X, Z) if X.shape[0] * Z.shape[0] <= thresholds.SMALL_KERNEL else Tiled.of(kernel, X, Z).matrix()
    )


def kernel_sum(kernel: Kernel, X: Matrix, Z: Matrix, weights: Array, compiled: bool) -> Array:
    """kernel.matrix(X, Z) @ weights, never holding more than a tile of the matrix."""
    if X.shape[0] * Z.shape[0] <= thresholds.SMALL_KERNEL or X.shape[0] == 1:
        return kernel.matrix(X, Z) @ weights
    few_sums = weights.size <= 4 * len(weights)  # the compiled loop computes the values again for each
    if not (compiled and few_sums and X.shape[0] > 32 and is_narrow_rbf(kernel, X) and isinstance(Z, np.ndarray)):
        return Tiled.of(kernel, X, Z).times(weights)
    points, centres, rate = padded(X), padded(Z), base_two_rate(kernel)
    if weights.ndim == 1:
        return rbf_sum(points, centres, rate, weights)
    return np.column_stack([rbf_sum(points, centres, rate, column.copy()) for column in weights.T])


def spans(n: int) -> list[slice]:
    """Ranges that cut n rows or columns into tiles."""
    return tiles(n, PRODUCT_TILE, at_least=PRODUCT_TILE)


class _Exponential(OfProducts):
    """k(x, z) = exp(x·z)."""

    def _of_products(self, products: Array) -> Array:
        return np.exp(products, out=products)


@dataclass(frozen=True)
class Tiled:
    """The matrix kernel(left, right). If it is ``symmetric``, only one triangle of its tiles is computed."""

    kernel: Kernel
    left: Matrix
    right: Matrix
    symmetric: bool

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, Z: Matrix) -> "Tiled":
        """An RBF's exponent is one matrix product, of centred rows that are extended by their norms."""
        if isinstance(kernel, RBF) and isinstance(X, np.ndarray) and isinstance(Z, np.ndarray):
            centre, root = Z[:: 1 + len(Z) // 64].mean(axis=0), (2 * kernel.rate) ** 0.5
            left, right = _extended(X, centre, root, -1), _extended(Z, centre, root, -2)
            if -right[:, -2].min() < SAFE_EXPONENT and X.shape[1] > 4:
                return cls(_Exponential(), left, right, Z is X)
        return cls(kernel, X, Z, Z is X)

    @property
    def flops_per_entry(self) -> float:
        return float(2 * self.left.size / max(self.left.shape[0], 1) + EXP_FLOPS)

    def in_float32(self) -> "Tiled":
        """The same matrix at half the precision and twice the speed."""
        return Tiled(self.kernel, self.left.astype(np.float32), self.right.astype(np.float32), self.symmetric)

    def take(self, rows: Array | None, columns: Array | None) -> "Tiled":
        """A block of the matrix, where None stands for all."""
        left = self.left if rows is None else self.left[rows]
        right = self.right if columns is None else self.right[columns]
        return Tiled(self.kernel, left, right, self.symmetric and rows is columns)

    def _each(self, use: Callable[[slice, slice, Array], Result]) -> list[Result]:
        """``use(rows, columns, values)`` on each tile that is needed."""
        n, m = self.left.shape[0], self.right.shape[0]
        rights = [(columns, self.right[columns]) for columns in tiles(m, n, at_least=PRODUCT_TILE)]
        lefts = [(rows, self.left[rows]) for rows in tiles(n, m, at_least=PRODUCT_TILE)]
        pairs = [(a, b) for a in lefts for b in rights if not self.symmetric or a[0].start >= b[0].start]

        def one(pair: tuple[tuple[slice, Matrix], tuple[slice, Matrix]]) -> Result:
            (rows, left), (columns, right) = pair
            return use(rows, columns, self.kernel.matrix(left, right))

        return map_threads(one, pairs, n * m * self.flops_per_entry)

    def matrix(self) -> Array:
        """All the values."""
        matrix = np.empty((self.left.shape[0], self.right.shape[0]), self.left.dtype)

        def fill(rows: slice, columns: slice, values: Array) -> None:
            matrix[rows, columns] = values
            if self.symmetric and rows != columns:
                matrix[columns, rows] = values.T

        self._each(fill)
        return matrix

    def times(self, weights: Array) -> Array:
        """The matrix @ weights."""

        def parts(rows: slice, columns: slice, values: Array) -> list[tuple[slice, Array]]:
            mirrored = [(columns, values.T @ weights[rows])] if self.symmetric and rows != columns else []
            return [(rows, values @ weights[columns]), *mirrored]

        total = np.zeros((self.left.shape[0], *weights.shape[1:]))
        for found in self._each(parts):
            for rows, part in found:
                total[rows] += part
        return total


def _extended(X: Array, centre: Array, root: float, place: int) -> Array:
    """u = root·(x − centre), then two columns: −‖u‖²/2 at ``place``, and 1."""
    out = np.ones((len(X), X.shape[1] + 2))
    scaled = np.subtract(X, centre, out=out[:, :-2])
    scaled *= root
    out[:, place] = -0.5 * squared_norms(scaled, axis=1)
    return out


def is_narrow_rbf(kernel: Kernel, X: Matrix) -> bool:
    """Whether the compiled loops are the quickest way to these kernel values."""
    return isinstance(kernel, RBF) and isinstance(X, np.ndarray) and X.shape[1] <= thresholds.FEW_COLUMNS


def base_two_rate(kernel: Kernel) -> float:
    """The factor of the squared distance when the RBF kernel is written as a power of two."""
    assert isinstance(kernel, RBF)
    return float(-kernel.rate / log(2))


def padded(X: Array, dtype: type[np.floating] = np.float64) -> Array:
    """X with the zero columns that the compiled loops want."""
    from .loops import UNROLL

    out = np.zeros((len(X), -(-X.shape[1] // UNROLL) * UNROLL), dtype)
    out[:, : X.shape[1]] = X
    return out


def rbf_sum(points: Array, centres: Array, rate: Real, weights: Array) -> Array:
    """The compiled sum of RBF values, cut into pieces of about a millisecond for the threads."""
    from . import loops

    out = np.empty(len(points), points.dtype)
    n_tiles = -(-len(points) // loops.TILE)
    step = loops.TILE * max(1, min((n_tiles + 1) // 2, 20_000 // (len(centres) + 1)))
    flops = len(points) * len(centres) * points.itemsize * (points.shape[1] + 6)
    if flops < thresholds.WORTH_THREADS:
        step = max(1, len(points))

    def add(start: int) -> None:
        loops.rbf_sum(points[start : start + step], centres, rate, weights, out[start : start + step])

    map_threads(add, range(0, len(points), step), flops)
    return out


def rbf_symmetric_sum(points: Array, rate: float, weights: Array) -> Array:
    """The same for points that are their own centres, at half the cost."""
    from . import loops

    skip = -len(points) % loops.TILE  # the short tile comes first, where it meets the fewest centres
    points, weights = np.vstack([np.zeros((skip, points.shape[1])), points]), np.append(np.zeros(skip), weights)
    n, flops = len(points), len(points) ** 2 * points.itemsize * (points.shape[1] + 6) / 2
    n_pieces = 1 if flops < thresholds.WORTH_THREADS else min(SYMMETRIC_PIECES, 2 + n**2 // 4_000_000)
    cuts = np.unique(np.minimum(np.ceil(n * np.linspace(0, 1, n_pieces + 1) ** 0.5 / loops.TILE) * loops.TILE, n))

    def part(span: tuple[int, int]) -> Array:
        out = np.zeros(n)
        loops.rbf_symmetric_sum(points, rate, weights, skip, *span, out)
        return out

    return np.sum(map_threads(part, list(pairwise(cuts.astype(int).tolist())), flops), axis=0)[skip:]
