"""Kernels and bases as explicit features, computed without the library."""

from itertools import combinations_with_replacement
from math import factorial

import numpy as np
from scipy.linalg import eigh, qr, svd
from scipy.spatial.distance import cdist
from sklearn.preprocessing import SplineTransformer

from .objective import Array

EIGENVALUE_ERROR = 2e-15  # relative to the largest


def scale_gamma(X: Array, weight: Array) -> float:
    """What gamma="scale" stands for."""
    mean = np.average(X.mean(axis=1), weights=weight)
    variance = np.average(((X - mean) ** 2).mean(axis=1), weights=weight)
    return float(1 / (X.shape[1] * variance)) if variance else 1.0


def rbf(X: Array, gamma: float) -> Array:
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


def factor(K: Array) -> Array:
    """Φ with ΦΦᵀ = K, less the eigenvalues that are rounding."""
    values, vectors = eigh(K)
    kept = values > EIGENVALUE_ERROR / 2 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def monomials(X: Array, degree: int, gamma: float, coef0: float) -> Array:
    """Φ with ΦΦᵀ = (γ·XXᵀ + coef0)^degree. It keeps the digits that the matrix itself would lose."""
    Z = np.c_[np.sqrt(gamma) * X, np.full((len(X), int(coef0 > 0)), np.sqrt(coef0))]
    powers = np.array(list(combinations_with_replacement(range(Z.shape[1]), degree)))
    repeats = np.prod([(powers[:, : j + 1] == powers[:, [j]]).sum(axis=1) for j in range(degree)], axis=0)
    features = Z[:, powers].prod(axis=2) * np.sqrt(factorial(degree) / repeats)
    return narrowed(features)


def narrowed(features: Array) -> Array:
    """Features of the same kernel, with no more columns than rows.

    With its rows sorted by size and its columns pivoted, QR is accurate row by row (Cox and Higham, 1998).
    """
    if features.shape[1] <= len(features):
        return features
    R, order = qr(features.T[np.argsort(-np.abs(features).max(axis=0))], mode="r", pivoting=True)
    return R[: len(features)].T[np.argsort(order)]


def least_norm(features: Array, values: Array, error: Array) -> float:
    """A lower bound on ‖w‖² for any w whose ``features @ w`` is within ``error`` of the values."""
    U, singular, _ = svd(features, full_matrices=False, lapack_driver="gesvd")
    parts = np.maximum(np.abs(U.T @ values.astype(float)) - np.linalg.norm(error, axis=0), 0)
    return float((parts**2 / (singular[:, None] ** 2 + 1e-12 * singular[0] ** 2 + 1e-300)).sum())


def spline() -> SplineTransformer:
    return SplineTransformer(n_knots=4, include_bias=False)


def period(x: Array) -> float:
    """A period that no grid of x divides."""
    return float(np.ptp(x) / np.e) or np.e


def basis_features(basis: str, X: Array) -> Array:
    """The terms of "powers 3", "waves" or "spline", of one input."""
    if basis == "spline":
        return spline().fit_transform(X)
    if basis == "waves":
        angle = 2 * np.pi * X / period(X)
        return np.c_[X, np.sin(angle), np.cos(angle)]
    return X ** np.arange(1, int(basis.removeprefix("powers ")) + 1)
