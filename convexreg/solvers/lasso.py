"""The lasso on a working set of columns, whose Gram matrix and Cholesky factor last from one penalty to the next."""

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array, Matrix, dense
from ..limits import require_memory
from ..linalg.columns import Columns
from ..threads import blas_threads, map_threads


class DenseLasso:
    """Minimises ½‖y − Xw‖² + ½·ridge·‖w‖² + l1·‖w‖₁ over the ``members``, in coefficients x of columns of unit norm."""

    name = "active set"

    def __init__(self, columns: Columns) -> None:
        self.columns, self.members, self.iterations = columns, np.zeros(0, int), 0
        self.x, self.gradient, self.ridge, self.m = np.zeros(0), np.zeros(0), 0.0, 0
        self.blocks: list[Matrix] = []  # the members' columns, as they were added
        self.G, self.R = np.empty((0, 0)), np.empty((0, 0))
        self.order = np.empty(0, np.int64)

    def add(self, new: Array) -> None:
        """Take further columns into the working set."""
        k, end, size = len(self.members), len(self.members) + len(new), self.columns.centred_norms[new]
        if end > len(self.G):
            self._grow(min(max(3 * end, 64), self.columns.X.shape[1]))
        columns, G, every = self.columns, self.G, np.append(self.members, new)
        require_memory(
            8 * columns.X.size * len(new) / columns.X.shape[1], f"A lasso on {end:,} columns", "Raise alpha."
        )
        self.blocks.append(block := columns.taken(new))
        products = np.hstack(
            map_threads(lambda other: dense(block.T @ other), self.blocks[::-1], 2 * block.size * end)[::-1]
        )
        products -= np.outer(columns.weight * columns.offset[new], columns.offset[every])
        G[k:end, :end] = products / size[:, None] / columns.centred_norms[every]
        G[:k, k:end] = G[k:end, :k].T
        G[range(k, end), range(k, end)] += self.ridge / size**2
        self.gradient = np.append(self.gradient, self.columns.correlation[new] / size - G[k:end, :k] @ self.x)
        self.members, self.x = every, np.append(self.x, np.zeros(len(new)))

    def _grow(self, room: int) -> None:
        k, m = len(self.members), self.m
        require_memory(16 * room**2, f"A lasso on {room:,} columns", "Raise alpha.")
        G, R, order = np.empty((room, room)), np.empty((room, room)), np.empty(room, np.int64)
        G[:k, :k], R[:m, :m], order[:m] = self.G[:k, :k], self.R[:m, :m], self.order[:m]
        self.G, self.R, self.order = G, R, order

    @property
    def appetite(self) -> int:
        """How many columns are worth adding at once, given that each costs a row of the Gram matrix."""
        return self.m

    def solve(self, l1: Array, ridge: Array, exactly: bool) -> Array:
        """A row with the optimal w on the working set for each penalty in turn. This method is always exact."""
        from .lasso_loops import active_set  # imports Numba

        size, points = self.columns.centred_norms[self.members], np.empty((len(l1), len(self.members)))
        c, W = self.columns.correlation[self.members] / size, np.zeros((len(l1), self.columns.X.shape[1]))
        for k, threshold in enumerate(np.outer(l1, 1 / size)):
            if ridge[k] != self.ridge:
                self._change_ridge((ridge[k] - self.ridge) / size**2)
                self.ridge = ridge[k]
            self.m, rounds = active_set(self.G, self.R, self.order, self.m, c, self.x, self.gradient, threshold)
            points[k], self.iterations = self.x, self.iterations + rounds
        W[:, self.members] = points / size
        return W

    def _change_ridge(self, change: Array) -> None:
        """A change of the whole diagonal needs a new factor. If that fails, the solve starts from zero."""
        every, support = range(len(change)), self.order[: self.m]
        self.G[every, every] += change
        self.gradient -= change * self.x
        with blas_threads(self.m**3):
            lower, failed = lapack.dpotrf(self.G[np.ix_(support, support)].T, lower=True, overwrite_a=True, clean=False)
        self.R[: self.m, : self.m] = lower.T
        if failed:
            self.x[:], self.m = 0.0, 0
