"""Rows so much larger than the others that, in a column's norm, float64 loses the others altogether.

Columns then look dependent though they are not, and every proof would be of a problem without those directions.
"""

import numpy as np

from ..arrays import Array, typical
from ..design import Design, FeatureDesign
from ..errors import ConvergenceError
from ..features import KernelFeatures
from ..linalg.factor import Rows, factor
from ..linalg.inverse import invert

SWAMPED = 1e9  # a column's root mean square over its typical entry, from which the rank is in doubt
STANDS_OUT = 1e3  # times the largest entry of a typical row
MARGIN = 100  # times the rounding of a column: a direction this weak counts as lost


def refuse_swamped(design: Design, sizes: Array | None = None) -> None:
    """Raise if the columns have a higher rank once all rows are of one size.

    ``sizes`` is each column's root mean square. By default it is that of the factor, in which the weights count.
    """
    data, weighted = design.data, sizes is None
    if not isinstance(design, FeatureDesign) or not isinstance(X := design.matrix, np.ndarray) or not len(X):
        return
    sizes = design.squares.magnitude / (len(X) * typical(data.weight)) ** 0.5 if sizes is None else sizes
    usual = typical(np.abs(X[:: max(1, len(X) // 31)]))
    if not np.count_nonzero((sizes > SWAMPED * usual) & (usual > 0)):
        return
    weight = data.weight if weighted else np.ones(len(X))
    largest = np.abs(X).max(axis=1) * np.sqrt(weight)
    if isinstance(design.features, KernelFeatures) or largest.max() <= STANDS_OUT * np.median(largest):
        return  # features such as bumps are tiny on most rows, and no row stands out
    X, usual = np.column_stack([X, data.y]), np.append(usual, typical(np.abs(data.y)))  # y may share the fill value
    most = np.abs(X).max(axis=0).clip(min=1e-200)
    X /= np.where(usual > 1e-100 * most, usual, most)
    length = np.maximum(np.abs(X).max(axis=1), 1.0)

    def rank(weight: Array) -> int:
        M = factor(Rows(X, np.zeros(len(X)), weight, np.zeros(X.shape[1] + 1))).R[:, 1 - design.intercept : -1]
        return invert(M, np.zeros(M.shape[1]), MARGIN * np.linalg.norm(M, axis=0)).rank

    if rank(weight) < rank(1 / length**2):
        row = data.index[int(np.argmax(length * np.sqrt(weight)))]
        raise ConvergenceError(
            f"Row {row!r} is so much larger than the others, in its values or its weight, that float64 cannot "
            "resolve them beside it. If it holds a fill value, drop it or impute it."
        )
