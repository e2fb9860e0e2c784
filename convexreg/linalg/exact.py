"""Matrix–vector products in about twice the precision of float64, the same on every platform.

A number is carried as an unevaluated sum (high, low). Products are split as by Dekker (1971), and sums as by Ogita,
Rump and Oishi (2005).
"""

import numpy as np

from ..arrays import Array

_SPLITTER = 2.0**27 + 1  # splits a float64 into two halves whose products are exact


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its exact error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Array) -> tuple[Array, Array]:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded product and its exact error."""
    (a1, a2), (b1, b2), product = _halves(a), _halves(b), a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def exact_dot(matrix: Array, high: Array, low: Array) -> tuple[Array, Array]:
    """matrix @ (high + low).

    Adding and subtracting a large power of two rounds a row's products to one grid, on which they sum exactly.
    """
    products, errors = two_product(matrix, high)
    grid = np.ldexp(4.0, np.frexp(np.abs(products).sum(axis=1))[1])[:, None]
    leading = (products + grid) - grid
    return two_sum(leading.sum(axis=1), ((products - leading) + errors).sum(axis=1) + matrix @ low)


def exact_product(matrix: Array, columns: Array) -> Array:
    """matrix @ columns, with each entry rounded once, however much its terms cancel."""
    return np.column_stack([exact_dot(matrix, column, 0 * column)[0] for column in columns.T])
