"""Each row's left-out residual and its influence on the predictions, by the cheapest exact method."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, lapack, null_space

from ..arrays import Array, dense, squared_norms
from ..design import FeatureDesign, KernelDesign
from ..fitting.fitted import Fitted
from ..fitting.records import Fit, Training
from ..fitting.restore import restored
from ..limits import require_memory
from ..linalg.inverse import invert
from ..threads import blas_threads
from .refits import restricted

Refit = Callable[[Training, Fit | None], Fit]  # (rows, start) -> the model's fit to them

FULL_LEVERAGE = 1 - 1e-5  # above this, dividing by 1 − leverage loses too many digits, so the row is refitted


@dataclass(frozen=True)
class _LeftOut:
    """The results so far, for the rows of positive weight. Arrays have a column for each curve."""

    weight: Array
    fitted_residual: Array
    residual: Array
    shift: Array  # Σ weight·(change of the prediction)²
    pending: Array

    def record(self, rows: Array, residuals: Array) -> None:
        """Take, for each of ``rows``, the residuals on all rows of the fit without it."""
        residuals = residuals.reshape(len(rows), *self.residual.shape)
        self.residual[rows] = residuals[np.arange(len(rows)), rows]
        self.shift[rows] = self.weight @ (residuals - self.fitted_residual) ** 2
        self.pending[rows] = False


def leave_one_out(fitted: Fitted, refit: Refit, standard: bool) -> pd.DataFrame:
    """The table of ``leave_one_out()``. ``standard`` says that the fit's objective is the model's whole loss."""
    training, fit = restored(fitted), fitted.fit
    weight, n = training.data.weight, training.n_rows
    if n < 2:
        raise ValueError("Leaving one row out needs at least 2 training rows of positive weight.")
    residual = fitted.residual[fitted.data.weight > 0].reshape(n, -1)
    left = _LeftOut(weight, residual, residual.copy(), np.zeros(residual.shape), np.ones(n, bool))
    leverage = None
    if standard and np.isinf(fit.objective.loss.hi):
        leverage = _closed_form(training, fit, left)
    elif standard and not fit.rules and not _is_repaired(training):
        _support_vectors(training, fit, left)
    for row in left.pending.nonzero()[0]:
        without = _fit_without(row, fitted, training, refit)
        left.record(row[None], training.data.y[:, None] - without.predictor(training.data.X).reshape(n, -1))
    return _table(fitted, left, leverage)


def _is_repaired(training: Training) -> bool:
    return isinstance(training.design, KernelDesign) and training.design.repair is not None


def _fit_without(row: int, fitted: Fitted, training: Training, refit: Refit) -> Fit:
    others = np.delete(np.arange(training.n_rows), row)
    if not _is_repaired(training) and not _on_kernel_factor(fitted.fit):
        return refit(training.take(others), restricted(fitted.fit, others))
    weight = training.data.weight.copy()  # a repair or a factor of the kernel belongs to all of its rows
    weight[row] = 0.0
    data = replace(fitted.data, weight=fitted.data.spread_out(weight))
    kernel = fitted.fit.kernel or getattr(fitted.fit.features, "kernel", None)
    return refit(
        restored(replace(fitted, data=data, fit=replace(fitted.fit, features=None, kernel=kernel))), None
    )


def _on_kernel_factor(fit: Fit) -> bool:
    return getattr(fit.features, "mix", None) is not None


def _support_vectors(training: Training, fit: Fit, left: _LeftOut) -> None:
    """A row inside the tube changes nothing by leaving, as long as a free support vector fixes the intercept."""
    objective = fit.objective
    if objective.loss.epsilon and fit.beta is not None:
        size = np.abs(fit.beta)
        if ((size > 0) & (size < objective.C * left.weight)).any():
            left.pending[size == 0] = False


def _closed_form(training: Training, fit: Fit, left: _LeftOut) -> Array:
    """Settle the rows whose left-out residual is r / (1 − leverage), and return every row's leverage."""
    weight, linear = left.weight, not fit.rules and not fit.objective.l1
    if isinstance(training.design, KernelDesign):
        remainder, reach = _kernel_hat(training.design, fit.objective.unit / fit.objective.C, weight)
    elif fit.through_cvxpy:
        return np.full(len(weight), np.nan)
    else:
        root = _hat_root(training, fit)
        remainder = 1 - weight * squared_norms(root, axis=1)
        reach = weight**2 * np.einsum("ij,ij->i", root @ (root.T @ (root * weight[:, None])), root)
    if linear and not _is_repaired(training):
        exact = (remainder > 1 - FULL_LEVERAGE).nonzero()[0]
        left.residual[exact, 0] /= remainder[exact]
        left.shift[exact, 0] = reach[exact] * left.residual[exact, 0] ** 2
        left.pending[exact] = False
    return 1 - remainder


def _kernel_hat(design: KernelDesign, ridge: float, weight: Array) -> tuple[Array, Array]:
    """1 − Hᵢᵢ and Σⱼ weightⱼ·Hⱼᵢ², for the matrix H that takes targets to kernel ridge predictions."""
    n = len(weight)
    require_memory(24 * n**2, f"The inverse of the kernel matrix on {n:,} rows", "Use fewer rows.")
    system = design.gram.matrix()
    system.flat[:: n + 1] += ridge / weight
    with blas_threads(n**3):
        inverse = np.triu(lapack.dpotri(cho_factor(system.T, overwrite_a=True)[0], overwrite_c=True)[0])
    remainder = ridge / weight * inverse.diagonal()
    inverse.flat[:: n + 1] = 0.0
    inverse *= inverse
    others = ridge**2 * (inverse @ (1 / weight) + (1 / weight) @ inverse)
    return remainder, others + weight * (1 - remainder) ** 2


def _hat_root(training: Training, fit: Fit) -> Array:
    """Z with H = Z·Zᵀ·diag(weight), where H takes targets to predictions while the same constraints bind."""
    assert isinstance(training.design, FeatureDesign)
    factor, matrix = fit.factor or training.squares.factor, training.design.matrix
    n, d = matrix.shape
    if fit.objective.l1 and not fit.rules:
        used = np.flatnonzero(np.asarray(fit.w))
        part = Training(
            training.data, FeatureDesign(training.design.features, matrix[:, used]), training.intercept
        )
        if not len(used):
            return np.full((n, int(training.intercept)), training.total_weight**-0.5)
        factor, matrix, d = part.squares.factor, matrix[:, used], len(used)
    require_memory(32 * n * d, f"The leverage of {n:,} rows on {d:,} terms", "Use fewer rows or terms.")
    rows = dense(matrix)
    if training.intercept:
        rows = np.column_stack([rows - factor.origin[:-1] - factor.offset[:-1], np.ones(n)])
    if fit.inverse is not None:
        root = rows[:, :d] @ fit.inverse.root
        return np.column_stack([root, rows[:, d:] / factor.weight**0.5])
    penalty = np.sqrt(fit.objective.l2 / fit.objective.C) * np.eye(d, rows.shape[1])
    stacked = np.vstack([rows * np.sqrt(training.data.weight)[:, None], penalty])
    if fit.rules:
        free = _free_directions(fit)
        rows, stacked = rows @ free, stacked @ free
    none = np.zeros(rows.shape[1])
    return rows @ invert(stacked, none, none).root if len(none) else rows


def _free_directions(fit: Fit) -> Array:
    """A basis of the changes of the coefficients that keep every binding constraint binding."""
    assert fit.problem is not None and fit.point is not None
    lower, upper = fit.problem.edges(fit.point.beta)
    binding = dense(fit.problem.A[(lower == upper) & (fit.problem.q == 0)])
    size = fit.problem.column_size
    return (null_space(binding / size) if len(binding) else np.eye(len(size))) / size[:, None]


def _table(fitted: Fitted, left: _LeftOut, leverage: Array | None) -> pd.DataFrame:
    """Rows of zero weight were never in the fit: they keep their residual, and have no influence."""
    data, losses = fitted.data, fitted.fit.objective.losses
    residual = fitted.residual.reshape(len(data.y), -1).copy()
    residual[data.weight > 0] = left.residual
    influence = data.spread_out(np.sqrt(left.shift / left.weight.sum()))
    tables = {
        loss.hi: pd.DataFrame({"residual": residual[:, k], "influence": influence[:, k]}, data.index)
        for k, loss in enumerate(losses)
    }
    if len(losses) > 1:
        return pd.concat(tables, axis=1, names=["quantile", None])
    table = tables[losses[0].hi]
    if leverage is not None:
        n_parameters = leverage.sum()
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = left.weight @ left.fitted_residual[:, 0] ** 2 / (len(leverage) - n_parameters)
            cooks_distance = left.shift[:, 0] / (n_parameters * variance)
        table["leverage"] = data.spread_out(leverage)
        table["cooks_distance"] = data.spread_out(cooks_distance)
    return table
