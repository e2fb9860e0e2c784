"""The saddle-point equations that the polish and the restoration solve."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from ...arrays import EPS, TINY, Array, Matrix

EQUILIBRATION_ROUNDS = 4
REFINEMENTS = 25
LONG_COLUMN = 900  # entries, past which SuperLU's minimum degree ordering takes longer than it saves
SHORT_COLUMN = 16
PIVOTING = 1e-3
LAST_RESORT = 2.0**-30  # the weight of a long row, since an early pivot in one fills the factors


def saddle_point(
    H: Matrix,
    G: Matrix,
    compliance: Array,
    rhs: Array,
    start: Array,
    proximal: float,
    curved: bool = False,
    pivoting: float = PIVOTING,
) -> Array | None:
    """The solution of [[H, Gᵀ], [G, −diag(compliance)]]·v = rhs, or None if the matrix could not be factored.

    It is reached by proximal steps, which stay near ``start`` where the equations leave v free. With ``curved``
    cones the short rows have pivots of their own, so the long ones are kept for last. With no ``pivoting`` the factors
    stay sparse, but may be inaccurate.
    """
    H, G, n, size = sparse.coo_array(H), sparse.coo_array(G), H.shape[0], len(rhs)
    every = np.arange(size)
    row = np.concatenate([H.row, G.row + n, G.col, every[n:]])
    column = np.concatenate([H.col, G.col, G.row + n, every[n:]])
    data = np.concatenate([H.data, G.data, G.data, -compliance])
    if not np.isfinite(data).all():
        return None
    scale = np.ones(size)
    for _ in range(EQUILIBRATION_ROUNDS):
        largest = np.zeros(size)
        np.maximum.at(largest, row, np.abs(data))
        step = np.ldexp(1.0, -(np.frexp(largest)[1] // 2))
        data, scale = data * step[row] * step[column], scale * step
    exact = sparse.csc_array((data, (row, column)), shape=(size, size))
    shifted = sparse.csc_array(exact + sparse.diags_array(np.where(every < n, proximal, -proximal)))
    weight = np.where(curved & (np.diff(shifted.indptr) > LONG_COLUMN), LAST_RESORT, 1.0)
    shifted.data *= weight[shifted.indices]
    try:
        solve = factored(shifted, pivoting)
    except RuntimeError:  # SuperLU met an exactly singular matrix
        return None

    v, rhs, sizes, last = start / scale, rhs * scale, abs(exact), np.inf
    for _ in range(REFINEMENTS):
        error = rhs - exact @ v
        error[np.abs(error) <= EPS * (sizes @ np.abs(v) + np.abs(rhs))] = 0.0
        if not TINY < (remaining := float(np.abs(error).max())) < 0.9 * last:
            break
        v, last = v + solve(weight * error), remaining
    return v * scale if np.isfinite(v).all() else None


def factored(matrix: Matrix, pivoting: float) -> Callable[[Array], Array]:
    """The inverse of a symmetric matrix, as a function. A pivot may be ``pivoting`` times its column's largest."""
    counts = np.diff(matrix.indptr)
    if counts.max() <= LONG_COLUMN or pivoting:
        order = "COLAMD" if counts.max() > LONG_COLUMN else "MMD_AT_PLUS_A"
        return _superlu(matrix, order, pivoting).solve
    # Without pivoting any order will do. Minimum degree suits the short columns, and the others follow by length.
    short, places = (counts <= SHORT_COLUMN).nonzero()[0], np.argsort(counts, kind="stable")
    if len(short):
        places[: len(short)] = short[np.argsort(_superlu(matrix[short][:, short], "MMD_AT_PLUS_A", 0.0).perm_c)]
    factors, back = _superlu(matrix[places][:, places], "NATURAL", 0.0), np.argsort(places)
    return lambda rhs: factors.solve(rhs[places])[back]


def _superlu(matrix: Matrix, order: str, pivoting: float) -> SuperLU:
    return splu(matrix, order, pivoting, relax=1, panel_size=2, options={"SymmetricMode": True})
