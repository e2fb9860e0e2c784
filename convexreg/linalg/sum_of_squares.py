"""A weighted sum of squares, held as its factor and measured on its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array, squared_norms
from ..targets import sample_of, scale, scale_beyond_ties
from .exact import exact_dot, two_product
from .factor import Factor, Rows


class Measured(NamedTuple):
    """Σ weight·r, the residuals' products with the centred columns, and their sum of squares, at each point."""

    total: Array
    products: Array
    sum_squares: Array


@dataclass(frozen=True)
class Squares:
    """Σ weightᵢ·(yᵢ − w·xᵢ − b)², through its factor and, if they are at hand, its rows.

    Coefficients are passed as v = (c, w), where c is the fit at the factor's origin. Without an intercept
    the origin is zero and c stays zero.
    """

    factor: Factor
    rows: Rows | None
    intercept: bool

    @property
    def weight(self) -> float:
        return self.factor.weight

    @property
    def origin(self) -> Array:
        return self.factor.origin

    @property
    def offset(self) -> Array:
        return self.factor.offset

    @property
    def reduced(self) -> Array:
        """A few rows (x, y) on which a model without an intercept has the same sum of squares."""
        return self.factor.R[int(self.intercept) :, 1:]

    @property
    def magnitude(self) -> Array:
        """The norm of each column of X, not centred."""
        return np.sqrt(squared_norms(self.factor.moved(np.zeros(len(self.factor.origin))).R[:, 1:-1], axis=0))

    def equivalent_rows(self) -> tuple[Array, Array, Array]:
        """X, y and weights of a few centred rows that have the same sum of squares and total weight as the data."""
        R, total = self.reduced if len(self.reduced) else 0 * self.factor.R[:, 1:], self.factor.weight
        rows = np.vstack([R, -R]) * (len(R) / total) ** 0.5
        return rows[:, :-1], rows[:, -1], np.full(len(rows), total / len(rows))

    def with_intercept(self, w: Array) -> Array:
        """v for these coefficients and their best intercept."""
        offset = self.factor.offset
        return np.append(offset[-1] - offset[:-1] @ w if self.intercept else 0.0, w)

    def measure(self, v: Array, low: Array | None = None) -> Measured:
        """The sums of the residuals. With ``low``, the rest of v, all is computed in extra precision."""
        signed = np.append(-v, 1.0)
        if self.rows is None:
            residual = self.factor.R @ signed
            sums = np.append(residual @ self.factor.R, residual @ residual)
        elif low is None:
            sums = self.rows.images(signed[:, None])[:, 0]
        else:
            Z = Rows(self.rows.X, self.rows.y, None, self.rows.origin).whole()
            residual, rest = weighted = exact_dot(Z, signed, np.append(-low, 0.0))
            if self.rows.weight is not None:
                product, error = two_product(self.rows.weight, residual)
                weighted = product, error + self.rows.weight * rest
            sums = np.append(exact_dot(Z.T, *weighted)[0], residual @ weighted[0])
        total = sums[0] if self.intercept else 0.0
        return Measured(np.asarray(total), sums[1:-2] - total * self.factor.offset[:-1], sums[-1])

    @property
    def unfitted(self) -> float:
        """The sum of squares of no fit, without what a few huge targets or weights add to it."""
        total = float(self.factor.R[:, -1] @ self.factor.R[:, -1])
        if self.rows is None:
            return total
        y, weight, offset = self.rows.y, self.rows.weight, self.rows.origin[-1]
        typical_weight = 1.0 if weight is None else np.median(sample_of(weight))
        size = scale_beyond_ties(y - offset, offset) or 10 * scale(y - offset, offset)
        return min(total, float(len(y) * typical_weight * size**2) or total)

    def scales(self, v: Array) -> tuple[Array, float]:
        """The columns' norms, and the size of the terms in the residuals."""
        norms = np.sqrt(squared_norms(self.factor.R, axis=0))
        return norms[1:-1], float(norms @ np.abs(np.append(v, 1.0)))
