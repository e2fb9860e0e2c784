"""Ridge regression for many penalties, from one eigendecomposition."""

import numpy as np

from ..arrays import Array, dense
from ..linalg.columns import Columns
from ..linalg.products import weighted_gram
from ..threads import blas_threads


def ridge_path(columns: Columns, ridge: Array) -> Array:
    """A row w = (ZᵀZ + ridge·I)⁻¹Zᵀy for each penalty, where Z is centred. With few rows, Zᵀ(ZZᵀ + ridge·I)⁻¹y."""
    X, offset, (n, d) = columns.X, columns.offset[:-1], columns.X.shape
    with blas_threads(10 * min(n, d) ** 2 * max(n, d)):
        if d > n:
            Z = dense(X) - np.outer(columns.roots, offset)
            values, vectors = np.linalg.eigh(Z @ Z.T)
            return (columns.target @ vectors / np.add.outer(ridge, values.clip(min=0))) @ vectors.T @ Z
        gram = X.T @ X if isinstance(X, np.ndarray) else weighted_gram(X, np.ones(n))
        values, vectors = np.linalg.eigh(gram - columns.weight * np.outer(offset, offset))
        return (columns.correlation @ vectors / np.add.outer(ridge, values.clip(min=0))) @ vectors.T
