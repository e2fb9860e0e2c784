"""Each row's left-out residual and its influence on the predictions, by the cheapest exact method."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Array
from ..features import KernelFeatures
from ..fitting.fitted import Fitted
from ..fitting.restore import restored
from ..fitting.result import Fit, Training
from ..solvers.trace import Run
from ..threads import map_threads, own_threads
from .leverage import closed_form
from .refits import is_plain_box, restricted, suits_sweep
from .sweeps import LeavingOut, Sweep

THREAD_ROWS = 350
BATCH = 48  # left-out fits whose certificates share one pass over the kernel
Refit = Callable[[Training, Fit | None], Fit]  # (rows, start) -> the model's fit to them


class _LeftOut:
    """The results so far, for the rows of positive weight. Arrays have a column for each curve."""

    def __init__(self, fitted: Fitted) -> None:
        active = fitted.data.weight > 0
        self.weight = fitted.data.weight[active]
        self.fitted_residual = fitted.residual[active].reshape(len(self.weight), -1)
        self.residual = self.fitted_residual.copy()
        self.shift = np.zeros(self.residual.shape)  # Σ weight·(change of the prediction)²
        self.pending = np.ones(len(self.weight), bool)

    def settle(self, rows: Array, residual: Array, shift: Array) -> None:
        """Take the results for ``rows``."""
        self.residual[rows] = residual.reshape(len(rows), self.residual.shape[1])
        self.shift[rows] = shift.reshape(len(rows), self.residual.shape[1])
        self.pending[rows] = False

    def record(self, row: int, residuals: Array) -> None:
        """Take the residuals on all rows of the fit without ``row``."""
        residuals = residuals.reshape(self.residual.shape)
        self.settle(np.array([row]), residuals[row], self.weight @ (residuals - self.fitted_residual) ** 2)


def leave_one_out(fitted: Fitted, refit: Refit, own_loss: bool) -> pd.DataFrame:
    """The table of ``leave_one_out()``. With ``own_loss``, the user wrote the loss, and no shortcut holds."""
    training, fit = restored(fitted), fitted.fit
    if training.n_rows < 2:
        raise ValueError("Leaving one row out needs at least 2 training rows of positive weight.")
    left, leverage = _LeftOut(fitted), None
    if np.isinf(fit.objective.loss.hi) and not own_loss:
        leverage, settled = closed_form(training, fit, left.fitted_residual[:, 0])
        if settled is not None:
            left.settle(settled.rows, settled.residual, settled.shift)
    elif is_plain_box(fit.objective) and not fit.rules and not _is_repaired(training, fit):
        _skip_rows_inside_tube(fit, left)
        _by_sweep(training, fit, left)
    for row in left.pending.nonzero()[0].tolist():
        predicted = _fit_without(row, fitted, training, refit).predictor(training.data.X)
        left.record(row, training.data.y[:, None] - predicted.reshape(training.n_rows, -1))
    return _table(fitted, left, leverage)


def _is_repaired(training: Training, fit: Fit) -> bool:
    """Whether the kernel was repaired, as a matrix or as the features that constraints need."""
    return getattr(training.design, "repair", None) is not None or getattr(fit.features, "mix", None) is not None


def _fit_without(row: int, fitted: Fitted, training: Training, refit: Refit) -> Fit:
    fit = fitted.fit
    if not _is_repaired(training, fit):
        others = np.delete(np.arange(training.n_rows), row)
        return refit(training.take(others), restricted(fit, others))
    weight = training.data.weight.copy()  # a repair depends on every row, so it is made again
    weight[row] = 0.0
    data = replace(fitted.data, weight=fitted.data.spread_out(weight))
    kernel = fit.features.kernel if isinstance(fit.features, KernelFeatures) else fit.kernel
    on_kernel = replace(fit, features=None, kernel=kernel)
    return refit(restored(replace(fitted, data=data, fit=on_kernel)), None)


def _skip_rows_inside_tube(fit: Fit, left: _LeftOut) -> None:
    """Such a row changes nothing by leaving, as long as a free support vector fixes the intercept."""
    size = np.abs(np.asarray(fit.beta))
    if fit.objective.loss.epsilon and ((size > 0) & (size < fit.objective.C * left.weight)).any():
        left.pending[size == 0] = False


def _by_sweep(training: Training, fit: Fit, left: _LeftOut) -> None:
    """Refit the pending rows as changes of one problem. Those that are not certified stay pending."""
    if not suits_sweep(training) or fit.point is None:
        return
    leaving = LeavingOut(Sweep(training, fit.objective, Run("structured", fit.certificate.tol)), fit.point)

    def refit(rows: list[int]) -> None:
        with own_threads:  # counts this thread in, so that the products inside take no threads of their own
            for row, solved in zip(rows, leaving.without_each(rows), strict=True):
                if solved is not None:
                    left.record(row, np.asarray(solved.residual))

    pending = left.pending.nonzero()[0].tolist()
    batches = [pending[start : start + BATCH] for start in range(0, len(pending), BATCH)]
    # Small problems spend their time in Python, where a second thread only waits.
    map_threads(refit, batches, np.inf if len(leaving.near) > THREAD_ROWS else 0)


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
        table["leverage"] = data.spread_out(leverage)
        table["cooks_distance"] = data.spread_out(_cooks_distance(left, leverage.sum()))
    return table


def _cooks_distance(left: _LeftOut, n_parameters: float) -> Array:
    """Undefined, and so NaN or infinite, for a model that fits its rows exactly."""
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = left.weight @ left.fitted_residual[:, 0] ** 2 / (len(left.weight) - n_parameters)
        return left.shift[:, 0] / (n_parameters * variance)
