"""Leaving a row out of a squared loss, which changes the normal equations by a matrix of rank one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, lapack, null_space

from ..arrays import Array, dense, squared_norms, tiles
from ..design import Design, FeatureDesign, KernelDesign
from ..fitting.result import ClosedForm, Dual, Fit
from ..limits import fits_in_memory, require_memory
from ..linalg.inverse import invert
from ..threads import blas_threads

LEAST_REMAINDER = 1e-5  # of 1 − leverage: dividing by less loses too many digits, so such a row is refitted
RESOLVED = 1e-7  # the least eigenvalue of the lasso's active block, relative to the largest


@dataclass(frozen=True)
class Settled:
    """The rows that a formula covers: their left-out residuals, and Σ weight·(change of prediction)²."""

    rows: Array
    residual: Array
    shift: Array


def closed_form(design: Design, fit: Fit, residual: Array) -> tuple[Array, Settled | None]:
    """Every row's leverage, and the rows that need no refit."""
    weight = design.data.weight
    if fit.as_written:
        return np.full(len(weight), np.nan), None
    if isinstance(design, KernelDesign):
        remainder, reach = _kernel_hat(design, fit.model.unit / fit.model.C, weight)
    else:
        root = _hat_root(design.explicit(), fit)
        remainder = 1 - weight * squared_norms(root, axis=1)
        reach = weight**2 * np.einsum("ij,ij->i", root @ (root.T @ (root * weight[:, None])), root)
    if fit.constraints or not fit.model.is_elastic_net or isinstance(design, KernelDesign) and design.repair:
        return 1 - remainder, None
    if fit.model.l1:
        return 1 - remainder, _lasso_without_each(design.explicit(), fit, residual)
    rows = (remainder > LEAST_REMAINDER).nonzero()[0]
    left_out = residual[rows] / remainder[rows]
    return 1 - remainder, Settled(rows, left_out, reach[rows] * left_out**2)


def _kernel_hat(design: KernelDesign, ridge: float, weight: Array) -> tuple[Array, Array]:
    """1 − Hᵢᵢ and Σⱼ weightⱼ·Hⱼᵢ², for the matrix H that takes targets to kernel ridge predictions."""
    n = len(weight)
    require_memory(32 * n**2, f"The inverse of the kernel matrix on {n:,} rows", "Use fewer rows.")
    system = design.gram.matrix()
    system.flat[:: n + 1] += ridge / weight
    with blas_threads(n**3):
        inverse = np.triu(lapack.dpotri(cho_factor(system.T, overwrite_a=True)[0], overwrite_c=True)[0])
    if design.intercept:  # Σβ = 0 takes one direction out of the inverse
        sums = inverse.sum(axis=0) + inverse.sum(axis=1) - inverse.diagonal()
        inverse -= np.triu(np.outer(sums, sums / sums.sum()))
    remainder = ridge / weight * inverse.diagonal()
    inverse.flat[:: n + 1] = 0.0
    inverse *= inverse
    others = ridge**2 * (inverse @ (1 / weight) + (1 / weight) @ inverse)
    return remainder, others + weight * (1 - remainder) ** 2


def _centred(design: FeatureDesign) -> Array:
    """The features, dense, and less their weighted mean if there is an intercept."""
    n, d = design.matrix.shape
    require_memory(32 * n * d, f"The leverage of {n:,} rows on {d:,} terms", "Use fewer rows or terms.")
    rows = dense(design.matrix)
    if not design.intercept or not d:
        return rows
    rows = rows - rows[0]  # first, so that a large offset costs the mean no digits
    return rows - np.average(rows, axis=0, weights=design.data.weight)


def _hat_root(design: FeatureDesign, fit: Fit) -> Array:
    """Z with H = Z·Zᵀ·diag(weight), where H takes targets to predictions while the same constraints bind."""
    if fit.model.l1 and not fit.constraints:
        used = design.matrix[:, np.flatnonzero(np.asarray(fit.w))]
        design = replace(design, matrix=used)
    features, weight = _centred(design), design.data.weight
    constant = np.ones((len(weight), int(design.intercept)))
    if isinstance(fit.evidence, ClosedForm):
        return np.hstack([features @ fit.evidence.inverse.root, constant / weight.sum() ** 0.5])
    rows = np.hstack([features, constant])
    penalty = np.sqrt(fit.model.l2 / fit.model.C) * np.eye(features.shape[1], rows.shape[1])
    stacked = np.vstack([rows * np.sqrt(weight)[:, None], penalty])
    if fit.constraints or not fit.model.is_elastic_net:
        free = _free_directions(fit)
        rows = rows @ free
        stacked = stacked @ free
    none = np.zeros(rows.shape[1])
    return rows @ invert(stacked, none, none).root if len(none) else rows


def _free_directions(fit: Fit) -> Array:
    """A basis of the changes of the coefficients that keep every binding constraint binding."""
    assert isinstance(fit.evidence, Dual) and fit.evidence.problem is not None
    problem = fit.evidence.problem
    lower, upper = problem.edges(fit.evidence.point.beta)
    binding, size = dense(problem.A[(lower == upper) & (problem.q == 0)]), problem.column_size
    return (null_space(binding / size) if len(binding) else np.eye(len(size))) / size[:, None]


def _lasso_without_each(design: FeatureDesign, fit: Fit, residual: Array) -> Settled | None:
    """Solve for the same coefficients and signs without each row, and keep the rows where that is optimal.

    If the penalty is on the mean loss, then beside the summed loss it shrinks by the share of weight that leaves.
    """
    w = fit.require_evidence().w
    if not fits_in_memory(32 * len(residual) * len(w)):
        return None
    features, used, total = _centred(design), w.nonzero()[0], design.total_weight
    l1, l2 = fit.model.l1 / fit.model.C, fit.model.l2 / fit.model.C
    gram = (features[:, used].T * design.data.weight) @ features
    gradient = (design.data.weight * residual) @ features
    values, vectors = np.linalg.eigh(gram[:, used])
    if len(used) and values[0] + l2 < RESOLVED * values[-1]:
        return None

    def without(rows: slice) -> tuple[Array, Array, Array]:
        weight, x = design.data.weight[rows], features[rows]
        share = weight / total
        stretch = 1 / (1 - share) if design.intercept else 1.0  # the mean moves away from a row that leaves
        share = share * fit.stated.mean_loss
        leaving, turned = weight * stretch, x[:, used] @ vectors
        diagonal = values + l2 * (1 - share[:, None])
        along, released = turned / diagonal, np.outer(share, gradient[used] @ vectors) / diagonal
        remainder = 1 - leaving * (turned * along).sum(axis=1)
        error = (residual[rows] - (turned * released).sum(axis=1)) / np.maximum(remainder, LEAST_REMAINDER)
        step = released - along * (leaving * error)[:, None]
        change = step @ vectors.T
        slope = np.abs(gradient - change @ gram - x * (leaving * error)[:, None])
        slope[:, used] = 0.0
        same_signs = (np.sign(w[used] + change) == np.sign(w[used])).all(axis=1)
        optimal = same_signs & (slope.max(axis=1) <= l1 * (1 - share)) & (remainder > LEAST_REMAINDER)
        return optimal, stretch * error, step**2 @ values + design.intercept * (leaving * error) ** 2 / total

    optimal, left_out, shift = map(np.concatenate, zip(*map(without, tiles(*features.shape)), strict=True))
    return Settled(optimal.nonzero()[0], left_out[optimal], shift[optimal])
