"""Squared losses on large sparse matrices, by products alone, so that memory follows the nonzeros."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from ..arrays import EPS, Array, Matrix, squared_norms
from ..linalg.columns import Columns
from ..threads import map_threads

MAX_ITERATIONS = 5000  # of conjugate gradients; a problem that needs more is left to a factor
PER_PENALTY = 200  # further iterations that a lasso may take for each solve, after which it too is left to a factor
MAX_ROUNDS = 300
SWEEPS = 3  # of coordinate descent in a round, which find the signs
SETTLED = 0.02  # the share of the signs that may still change in a round when conjugate gradients start
SHARP, ROUGH = 1e-12, 1e-2  # of the L1 penalty: the error in the gradient of a final stage, and of one on the way


def conjugate_gradients(
    times: Callable[[Array], Array], target: Array, diagonal: Array, enough: Callable[[Array, Array], bool]
) -> tuple[Array, int]:
    """An x with times(x) near the target, once x and its residual are ``enough`` (Hestenes and Stiefel, 1952).

    The diagonal is the preconditioner. Returns x and the number of iterations.
    """
    x, residual, direction, last = np.zeros(len(target)), target.copy(), np.zeros(len(target)), np.inf
    for count in range(MAX_ITERATIONS):
        if enough(x, residual):
            return x, count
        scaled = residual / diagonal
        direction, last = scaled + (now := float(scaled @ residual)) / last * direction, now
        if not (curvature := direction @ (image := times(direction))) > 0:
            return x, count
        x += now / curvature * direction
        residual -= now / curvature * image
    return x, MAX_ITERATIONS


class _Halves:
    """Products with a sparse matrix that is held by rows. Each of two threads takes half of its entries."""

    def __init__(self, X: Matrix) -> None:
        self.cut, self.work = int(np.searchsorted(X.indptr, X.nnz // 2)), 50 * X.nnz
        self.parts = [self._rows(X, 0, self.cut), self._rows(X, self.cut, X.shape[0])]
        self.transposed = [part.T for part in self.parts]

    @staticmethod
    def _rows(X: Matrix, start: int, stop: int) -> Matrix:
        entries, starts = slice(X.indptr[start], X.indptr[stop]), X.indptr[start : stop + 1] - X.indptr[start]
        return sparse.csr_array((X.data[entries], X.indices[entries], starts), (stop - start, X.shape[1]))

    def inner(self, v: Array) -> Array:
        """XᵀX·v."""
        return np.add(*map_threads(lambda k: self.transposed[k] @ (self.parts[k] @ v), (0, 1), 2 * self.work))

    def outer(self, v: Array) -> Array:
        """XXᵀ·v."""
        halves = np.split(v, [self.cut])
        w = np.add(*map_threads(lambda k: self.transposed[k] @ halves[k], (0, 1), self.work))
        return np.concatenate(map_threads(lambda part: part @ w, self.parts, self.work))


def _centred_gram(
    product: Callable[[Array], Array], offset: Array, weight: float, ridge: float
) -> Callable[[Array], Array]:
    """The map of ZᵀZ + ridge·I for centred columns Z, from that of the columns as they are."""
    return lambda v: product(v) + ridge * v - weight * (offset @ v) * offset


def tall_ridge(columns: Columns, ridge: float, gap: float) -> tuple[Array, int]:
    """The w that minimises ‖y − Zw‖² + ridge·‖w‖² to within this relative gap, and the iterations."""
    c, unfitted = columns.correlation, columns.target @ columns.target

    def enough(w: Array, gradient: Array) -> bool:
        return bool(gradient @ gradient <= ridge * gap * max(unfitted - w @ (c + gradient), EPS * unfitted))

    times = _centred_gram(_Halves(columns.X).inner, columns.offset[:-1], columns.weight, ridge)
    return conjugate_gradients(times, c, columns.centred_norms**2 + ridge, enough)


def wide_ridge(X: Matrix, y: Array, q: Array, intercept: bool, gap: float) -> tuple[Array, int]:
    """The β with (XXᵀ + diag q)·β + b = y, where Σβ = 0 if there is an intercept b, and the iterations."""
    product = _Halves(X).outer

    def centred(v: Array) -> Array:
        return v - v.mean() if intercept else v

    def times(v: Array) -> Array:
        return centred(product(v := centred(v)) + q * v)

    def enough(beta: Array, miss: Array) -> bool:
        return bool(miss @ (miss / q) <= gap * (beta @ centred(y)))

    beta, count = conjugate_gradients(times, centred(y), squared_norms(X, axis=1) + q, enough)
    return centred(beta), count


def _is_within(limit: float, step: Array, miss: Array) -> bool:
    return bool(np.abs(miss).max(initial=0.0) <= limit)


class SparseLasso:
    """``DenseLasso`` for sparse columns: coordinate descent finds the signs, and conjugate gradients the values."""

    name = "coordinate descent"

    def __init__(self, columns: Columns) -> None:
        self.columns, self.members, self.iterations = columns, np.zeros(0, int), 0
        self.w, self.budget = np.zeros(columns.X.shape[1]), MAX_ITERATIONS

    @property
    def appetite(self) -> int:
        """How many columns are worth adding at once."""
        return 1000 + 2 * int(np.count_nonzero(self.w))

    def add(self, new: Array) -> None:
        """Take further columns into the working set."""
        self.members = np.union1d(self.members, new)

    def solve(self, l1: Array, ridge: Array, exactly: bool) -> Array:
        """A row with the optimal w on the working set for each penalty in turn."""
        self.budget += PER_PENALTY * len(l1)
        return np.array([self._solve(*penalties, exactly) for penalties in zip(l1, ridge, strict=True)])

    def _solve(self, l1: float, ridge: float, exactly: bool) -> Array:
        from .lasso_loops import sparse_sweeps  # imports Numba

        columns, members = self.columns, self.members
        X, offset, curvature = columns.taken(members), columns.offset[members], columns.centred_norms[members] ** 2
        w, wanted = self.w[members], l1 * (SHARP if exactly else ROUGH)

        def residual_at(w: Array) -> Array:
            return columns.target - X @ w + (offset @ w) * columns.roots

        def objective(w: Array, residual: Array) -> float:
            return float((residual @ residual + ridge * w @ w) / 2 + l1 * np.abs(w).sum())

        residual, best, patience = residual_at(w), np.inf, 0
        for _ in range(MAX_ROUNDS):
            gradient = X.T @ residual - ridge * w
            miss = np.where(w != 0, np.abs(gradient - np.copysign(l1, w)), np.abs(gradient) - l1)
            best, patience = (worst, 0) if (worst := miss.max(initial=0.0)) < best else (best, patience + 1)
            if worst <= wanted or patience > 10 or self.iterations > self.budget:
                break
            signs, moving = np.sign(w), ((w != 0) | (miss > wanted)).nonzero()[0]
            arrays = X.indptr, X.indices, X.data, moving, offset * columns.weight, curvature, w, residual
            sparse_sweeps(*arrays, columns.weight, l1, ridge, SWEEPS)
            residual, support, self.iterations = residual_at(w), w.nonzero()[0], self.iterations + SWEEPS
            changed = np.count_nonzero(signs != np.sign(w))
            if changed > SETTLED * len(support) or not exactly:
                continue
            miss = (X.T @ residual - ridge * w - np.copysign(l1, w))[support]
            limit = max(wanted / 2, np.abs(miss).max(initial=0.0) * (1e-2 if changed else 1e-6))
            step, count = conjugate_gradients(
                _centred_gram(_Halves(X[:, support].T).outer, offset[support], columns.weight, ridge),
                miss,
                curvature[support] + ridge,
                partial(_is_within, limit),
            )
            self.iterations += count
            for length in 0.5 ** np.arange(12):  # a coefficient that would change its sign stops at zero
                trial = w.copy()
                trial[support] += length * step
                trial[trial * w < 0] = 0.0
                if objective(trial, moved := residual_at(trial)) <= objective(w, residual) * (1 + 8 * EPS):
                    w, residual = trial, moved
                    break
        self.w[members] = w
        return self.w.copy()
