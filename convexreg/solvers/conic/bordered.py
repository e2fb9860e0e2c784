"""The Newton equations of a regression, solved in time that is linear in its rows.

A few variables, the coefficients, appear in many rows. Each of the others, such as a slack, appears in a few. So
P + AᵀWA is a narrow band with a dense border. The band is eliminated first, which leaves a small dense matrix.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ... import thresholds
from ...arrays import EPS, Array, Matrix, Numbers

# Each step is proximal: the first constant is added to P's diagonal, and the second is how far an equation gives way
# for each unit that its multiplier moves. Smaller ones converge faster, as a long chain of differences needs.
PROXIMAL, COMPLIANCE = 1e-10, 1e-10
# Coefficients may have a flat direction, along which rounding grows unless the product of the two is well above it.
BORDER_PROXIMAL, BORDER_COMPLIANCE = 1e-6, 1e-8
REFINEMENTS = 12
NOISE = 1e-14  # in a rescaled program, a variable or a multiplier that is this small is rounding

Step = Callable[[Array, Array], tuple[Array, Array]]


class Solved(NamedTuple):
    """A point, its slack b − Ax, and the largest ``error`` in the equations that is not rounding."""

    x: Array
    z: Array
    slack: Array
    error: float


class Bordered:
    """P and A, with the ``long`` columns apart from the others, which are in the order of their ``band``.

    The rows that stand ``apart`` would fill the band.
    """

    def __init__(
        self, P: Matrix, A: Matrix, long: Array, band: Array, pairs: tuple[Array, ...], width: int, apart: Array
    ) -> None:
        self.P, self.A, self.long, self.band, self.width, self.apart = P, A, long, band, width, apart
        self.compliance = BORDER_COMPLIANCE if len(long) else COMPLIANCE
        self.transposed, self._sizes = A.T, abs(A)
        self._places, self._products, self._rows = pairs
        self._of_band = _columns(A, band)
        self._of_band_transposed = self._of_band.T
        self._of_long_transposed = _dense_columns(A, long)
        self._of_long = np.ascontiguousarray(self._of_long_transposed.T)
        self._curved_border = _dense_columns(P, long).T[band]

    def factored(self, weights: Array) -> Step | None:
        """The function from (f, g) to the (x, z) with Px + Aᵀz = f and z = W(Ax − g), unless that is singular."""
        if not len(apart := self.apart):
            return self._without_long_rows(weights)
        others, units = weights.copy(), np.zeros((len(weights), len(apart)))
        others[apart], units[apart, np.arange(len(apart))] = 0.0, 1.0
        if (without := self._without_long_rows(others)) is None:
            return None
        rows = (self.transposed @ units).T
        of_x, of_z = map(np.array, zip(*(without(row, 0 * weights) for row in rows), strict=True))
        factor, failed = lapack.dpotrf(rows @ of_x.T + np.diag(1 / weights[apart]))

        def step(f: Array, g: Array) -> tuple[Array, Array]:
            x, z = without(f, g)
            multipliers = lapack.dpotrs(factor, rows @ x - g[apart])[0]
            return x - multipliers @ of_x, z + multipliers @ (units.T - of_z)

        return None if failed else step

    def _without_long_rows(self, weights: Array) -> Step | None:
        long, band = self.long, self.band
        entries = self._products * np.append(weights, 1.0)[self._rows]
        if (inverse := _band_inverse(self._places, entries, len(band), self.width)) is None:
            return None
        factor = following = np.zeros((len(band), 0))
        if len(long):
            following = inverse(self._curved_border + self._of_band_transposed @ (weights[:, None] * self._of_long))
            # The Schur complement is formed as a sum of squares. As a difference it would lose the small weights.
            left = self._of_long - self._of_band @ following
            left *= np.sqrt(weights)[:, None]
            moves = np.zeros((len(long) + len(band), len(long)))
            moves[band], moves[long, np.arange(len(long))] = -following, 1.0
            schur = left.T @ left + moves.T @ (self.P @ moves)
            schur.flat[:: len(long) + 1] += BORDER_PROXIMAL + 10 * EPS * schur.diagonal()
            factor, failed = lapack.dpotrf(schur)
            if failed:
                return None

        def step(f: Array, g: Array) -> tuple[Array, Array]:
            x = f + self.transposed @ (weights * g)
            own = x[band]
            if len(long):
                x[long] = border = lapack.dpotrs(factor, x[long] - own @ following)[0]
            x[band] = inverse(own[:, None])[:, 0] - (following @ border if len(long) else 0.0)
            return x, weights * (self.A @ x - g)

        return step

    def solutions(
        self, q: Array, b: Array, compliance: Array, x: Array, z: Array, least: Numbers = NOISE
    ) -> Iterator[Solved]:
        """Ever better solutions of Px + q + Aᵀz = 0 and Ax − b = compliance·z, by proximal steps from (x, z).

        A row of infinite compliance is left out. An error within the rounding of its own terms is not corrected,
        since the large weights would spread it. A variable below its ``least`` is set to zero, and so is a
        multiplier below all of those.
        """
        if (step := self.factored(1 / (compliance + self.compliance))) is None:
            return
        held, noise = np.isfinite(compliance), np.min(least) * (compliance == 0)
        compliance, z, last = np.where(held, compliance, 0.0), z * held, np.inf
        f, g = -(self.P @ x + q + self.transposed @ z), b - self.A @ x + compliance * z
        for count in range(REFINEMENTS):
            dx, dz = step(f, g)
            x, z = x + dx, z + dz
            x[np.abs(x) < least], z[np.abs(z) < noise] = 0.0, 0.0
            products, slack = self.transposed @ z, b - self.A @ x
            products[self.long] = (self._of_long_transposed * z).sum(axis=1)  # summed in pairs, for the last digit
            f, g = -(self.P @ x + q + products), (slack + compliance * z) * held
            if not count:
                of_f = 2 * EPS * (np.abs(self.P @ x) + np.abs(q) + self._sizes.T @ np.abs(z))
                of_g = 2 * EPS * (np.abs(b) + self._sizes @ np.abs(x))
            f[np.abs(f) <= of_f], g[np.abs(g) <= of_g] = 0.0, 0.0
            error = max(np.abs(f).max(), np.abs(g).max(initial=0.0))
            yield Solved(x, z, slack, error)
            if not error or count > 2 and not error < last / 2:
                return
            last = error


def bordered(P: Matrix, A: Matrix, long_rows: int = 0) -> Bordered | None:
    """The equations of these two matrices in compressed columns, if but for some ``long_rows`` they have that shape."""
    (m, n), widest = A.shape, thresholds.WIDEST_BAND
    is_long = (np.diff(A.indptr) + np.diff(P.indptr) > widest) | (n <= widest)
    long, band = is_long.nonzero()[0], (~is_long).nonzero()[0]
    if (m + n) * len(long) > thresholds.BORDER_FILL * (A.nnz + P.nnz + thresholds.FEW_NONZEROS):
        return None
    column, at = _entries(A, band)
    order = np.argsort(A.indices[at], kind="stable")
    row, column, value = A.indices[at][order], column[order], A.data[at][order]
    if len(apart := np.unique(row[widest:][row[widest:] == row[:-widest]])) > long_rows:
        return None
    if len(apart):
        short = ~np.isin(row, apart)
        row, column, value = row[short], column[short], value[short]
    parts = [(column, column, value**2, row)]
    for k in range(1, widest):  # the products of entries that are k apart in one row
        if not len(same := (row[k:] == row[:-k]).nonzero()[0]):
            break
        parts.append((column[same + k], column[same], value[same + k] * value[same], row[same]))
    column, at = _entries(P, band)
    row = np.where(is_long, -1, np.cumsum(~is_long) - 1)[P.indices[at]]
    lower = row >= column
    parts.append((row[lower], column[lower], P.data[at][lower], np.full(np.count_nonzero(lower), m)))
    i, j, products, rows = map(np.concatenate, zip(*parts, strict=True))
    if (differ := i != j).any():
        i_apart, j_apart = i[differ], j[differ]
        places = np.append(i_apart, j_apart), np.append(j_apart, i_apart)
        order = reverse_cuthill_mckee(sparse.csr_array((np.ones(len(places[0])), places), (len(band),) * 2), True)
        place = np.argsort(order)
        band, i, j = band[order], place[i], place[j]
    if (width := int(np.abs(i - j).max(initial=0))) > widest:
        return None
    return Bordered(P, A, long, band, (np.abs(i - j) + (width + 1) * np.minimum(i, j), products, rows), width, apart)


def _entries(matrix: Matrix, columns: Array) -> tuple[Array, Array]:
    """For each entry of these columns, which of them it is in, and where it is in the matrix's data."""
    first = matrix.indptr[columns]
    counts = matrix.indptr[columns + 1] - first
    which = np.repeat(np.arange(len(columns)), counts)
    return which, np.arange(len(which)) + (first + counts - np.cumsum(counts))[which]


def _columns(matrix: Matrix, columns: Array) -> Matrix:
    which, at = _entries(matrix, columns)
    starts = which.searchsorted(np.arange(len(columns) + 1)).astype(matrix.indices.dtype)
    return sparse.csc_array((matrix.data[at], matrix.indices[at], starts), (matrix.shape[0], len(columns)))


def _dense_columns(matrix: Matrix, columns: Array) -> Array:
    full = np.zeros((len(columns), matrix.shape[0]))
    for line, start, end in zip(full, matrix.indptr[columns], matrix.indptr[columns + 1], strict=True):
        line[matrix.indices[start:end]] = matrix.data[start:end]
    return full


def _band_inverse(places: Array, entries: Array, size: int, width: int) -> Callable[[Array], Array] | None:
    """The inverse of a band matrix as a function of columns, from its entries at their places in LAPACK's layout."""
    lower = np.bincount(places, entries, size * (width + 1)).reshape(size, width + 1).T.astype(float, copy=False)
    lower[0] += PROXIMAL + 10 * EPS * lower[0]
    if not width:
        return lambda columns: columns / lower.T
    factor, failed = lapack.dpbtrf(lower, lower=1, overwrite_ab=1)
    return None if failed else lambda columns: lapack.dpbtrs(factor, columns, lower=1)[0]
