"""The pseudo-inverse of MᵀM + ridge, with a decision on rank that does not depend on the columns' units."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from ..arrays import EPS, Array, squared_norms
from ..threads import blas_threads
from .factor import well_conditioned_cholesky

RESOLVED = 1e-8  # eigenvalues of a scaled Gram matrix above this leave refinement eight digits a step
INVOLVED = 1e-8  # a column's share of the null space, below which it is rounding


@dataclass(frozen=True)
class Inverse:
    """(MᵀM + ridge)⁺ = root·rootᵀ. The columns of ``root`` span the coefficients of least norm."""

    root: Array
    dependent: Array  # whether each column takes part in a linear dependence
    ill_conditioned: bool

    @property
    def rank(self) -> int:
        """The number of directions that are determined."""
        return int(self.root.shape[1])

    def times(self, vector: Array) -> Array:
        """The pseudo-inverse applied to a vector."""
        return self.root @ (vector @ self.root)


def invert(M: Array, ridge: Array, magnitude: Array, to_user: Array | None = None) -> Inverse:
    """Invert MᵀM + diag(ridge).

    ``magnitude`` is each column's norm before it was centred: differences below its rounding are not data.
    Where coefficients w are not unique, the one with the least ‖to_user @ w‖ is chosen.
    """
    k, d = M.shape
    with blas_threads(4 * k * d * min(k, d)):
        if 0 < k < d and ridge.min() == ridge.max() and to_user is None and (wide := _wide(M, ridge[0])):
            return wide
        size = np.sqrt(squared_norms(M, axis=0) + ridge)
        size[size <= 2 * EPS * magnitude * (ridge == 0)] = np.inf  # constant, to rounding
        scaled = np.vstack([M, np.diag(np.sqrt(ridge))]) / size if ridge.any() else M / size
        noise = EPS * magnitude / size * (ridge == 0)
        least = RESOLVED + 1e2 * noise.max() ** 2
        if d <= len(scaled) and (R := well_conditioned_cholesky(scaled.T @ scaled, least)) is not None:
            return Inverse(lapack.dtrtri(R)[0] / size[:, None], np.zeros(d, bool), False)
        return _by_svd(scaled, size, noise, to_user)


def _wide(M: Array, ridge: float) -> Inverse | None:
    """More columns than rows: work in the row space, which holds the answer."""
    gram = M @ M.T
    if not ridge and (R := well_conditioned_cholesky(gram, RESOLVED * np.abs(gram).sum(axis=0).max())) is not None:
        half = lapack.dtrtri(R)[0]
        return Inverse(M.T @ (half @ half.T), np.ones(M.shape[1], bool), False)
    values, vectors = np.linalg.eigh(gram)
    ill_conditioned = not values[0] > RESOLVED * values[-1]
    if ill_conditioned and not ridge:
        return None
    if ill_conditioned:
        # With its largest rows first and its columns pivoted, QR is accurate in each row (Cox and Higham, 1998).
        order = np.argsort(-squared_norms(M, axis=0))
        Q, U, _ = qr(M.T[order], mode="economic", pivoting=True, check_finite=False)
        root = Q @ invert(U.T, np.full(len(U), ridge), np.zeros(len(U))).root
        return Inverse(root[np.argsort(order)], np.zeros(M.shape[1], bool), True)
    root = M.T @ (vectors / np.sqrt(values * (values + ridge)))
    return Inverse(root, np.full(M.shape[1], not ridge), False)


def _by_svd(scaled: Array, size: Array, noise: Array, to_user: Array | None) -> Inverse:
    k, d = scaled.shape
    nearly_square = d <= 2 * k + 100 or to_user is not None
    _, singular, directions = np.linalg.svd(scaled, full_matrices=nearly_square and k < d)
    floor = 4 * EPS * d**0.5 * singular.max(initial=1.0) + np.abs(directions[: len(singular)]) @ noise
    kept = (singular > floor).nonzero()[0]
    directions[:, np.isinf(size)] *= np.isin(np.arange(len(directions)), kept, invert=True)[:, None]
    size = np.where(np.isinf(size), 1.0, size)
    if not nearly_square:  # the null space is too large to hold, so project on the row space
        order = np.argsort(-size)  # with its largest rows first, QR is accurate in each row
        Q, U = np.linalg.qr((directions[kept] * size).T[order])
        root = np.empty_like(Q)
        root[order] = Q @ solve_triangular(U, np.diag(1 / singular[kept]), trans=1) if len(kept) else Q
        return Inverse(root, np.ones(d, bool), True)
    root, null = directions[kept].T / singular[kept] / size[:, None], np.delete(directions, kept, axis=0).T
    dependent = np.linalg.norm(null, axis=1) > INVOLVED
    if dependent.any():
        null = _separated(null) * (dependent / size)[:, None]
        seen, target = (null, root) if to_user is None else (to_user @ null, to_user @ root)
        lengths = np.maximum(np.linalg.norm(seen, axis=0), 1e-300)
        root = root - (null / lengths) @ np.linalg.lstsq(seen / lengths, target)[0]
        if len(kept):  # the null space is known only to rounding, so that move leaves M·root a little skew
            root = solve_triangular(np.linalg.qr(scaled @ (root * size[:, None]), mode="r"), root.T, trans=1).T
    return Inverse(root, dependent, True)


def _separated(null: Array) -> Array:
    """A basis of the null space in which unrelated dependences, whose units may differ, are not mixed."""
    pivots = lapack.dgeqp3(null.T)[1][: null.shape[1]] - 1
    basis = np.linalg.solve(null[pivots].T, null.T).T
    return np.where(np.abs(basis) > 1e3 * EPS, basis, 0.0)
