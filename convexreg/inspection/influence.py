"""Each row's left-out residual and its influence on the predictions, by the cheapest exact method."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Array
from ..design import Design, KernelDesign, kernel_design
from ..features import KernelFeatures
from ..fitting.binding import restored
from ..fitting.leaving import LeavingFeatures
from ..fitting.refitter import Refitter
from ..fitting.result import Fit
from ..fitting.sweep import LeavingOut
from ..kernels import Kernel
from ..solvers.trace import Options
from ..threads import map_threads, own_threads
from .leverage import closed_form

BATCH = 48  # left-out fits whose certificates share one pass over the kernel


class _LeftOut:
    """The results so far, for the rows of positive weight. Arrays have a column for each curve."""

    def __init__(self, fit: Fit) -> None:
        active = fit.data.weight > 0
        self.weight = fit.data.weight[active]
        self.fitted_residual = fit.residual[active].reshape(len(self.weight), -1)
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


def leave_one_out(fit: Fit) -> pd.DataFrame:
    """The table of ``leave_one_out()``."""
    design, model = restored(fit), fit.stated
    if design.n_rows < 2:
        raise ValueError("Leaving one row out needs at least 2 training rows of positive weight.")
    refitter, left, leverage, repaired = (
        Refitter(design, fit.trace.options),
        _LeftOut(fit),
        None,
        _repaired(design, fit),
    )
    if model.loss.is_squared and model.lowerable:
        leverage, settled = closed_form(design, fit, left.fitted_residual[:, 0])
        if settled is not None:
            left.settle(settled.rows, settled.residual, settled.shift)
    elif repaired is None:
        if model.is_plain_box:
            _skip_rows_inside_tube(fit, left)
        if leaving := _leaving(refitter, fit):
            _refit_together(leaving, fit, left)
    for row in left.pending.nonzero()[0].tolist():
        if repaired is None:
            others = np.delete(np.arange(design.n_rows), row)
            without = refitter.take(others).fit(model, fit, others)
        else:  # a repair depends on every row, so it is made again
            weight = fit.data.spread_out(left.weight * (np.arange(design.n_rows) != row))
            own = kernel_design(repaired, replace(fit.data, weight=weight), model.intercept, 0.0, quiet=True)
            without = replace(refitter, design=own).fit(model)
        left.record(row, design.data.y[:, None] - without.function(design.data.X).reshape(design.n_rows, -1))
    return _table(fit, left, leverage)


def _repaired(design: Design, fit: Fit) -> Kernel | None:
    """The kernel if it was repaired, as a matrix or as the features that constraints need."""
    if isinstance(design, KernelDesign):
        return None if design.repair is None else design.kernel
    features = fit.require_evidence().features
    return features.kernel if isinstance(features, KernelFeatures) and features.mix is not None else None


def _skip_rows_inside_tube(fit: Fit, left: _LeftOut) -> None:
    """Such a row changes nothing by leaving, as long as a free support vector fixes the intercept."""
    if fit.epsilon and ((fit.beta != 0) & (fit.beta > fit.box[0]) & (fit.beta < fit.box[1])).any():
        left.pending[fit.beta[fit.data.weight > 0] == 0] = False


def _leaving(refitter: Refitter, fit: Fit) -> LeavingOut | LeavingFeatures | None:
    """What solves the left-out fits as changes of one problem, if anything does."""
    model, design, point, tol = fit.model, refitter.design, fit.require_evidence().point, fit.certificate.tol
    if point is None:
        return None
    if LeavingFeatures.suits(model, design):
        return LeavingFeatures(model, design, point, tol)
    sweep = replace(refitter, options=Options(tol=tol)).sweep([model])
    return None if sweep is None else LeavingOut(sweep, point)


def _refit_together(leaving: LeavingOut | LeavingFeatures, fit: Fit, left: _LeftOut) -> None:
    """Refit the pending rows. Those that are not certified stay pending."""

    def refit(rows: list[int]) -> None:
        with own_threads:  # counts this thread in, so that the products inside take no threads of their own
            for row, solved in zip(rows, leaving.without_each(rows), strict=True):
                if solved is not None:
                    left.record(row, solved.residual + fit.model.shift)

    pending = left.pending.nonzero()[0].tolist()
    batches = [pending[start : start + BATCH] for start in range(0, len(pending), BATCH)]
    # Small problems spend their time in Python, where a second thread only waits.
    map_threads(refit, batches, np.inf if leaving.gains_by_threads else 0)


def _table(fit: Fit, left: _LeftOut, leverage: Array | None) -> pd.DataFrame:
    """Rows of zero weight were never in the fit: they keep their residual, and have no influence."""
    data, losses = fit.data, fit.model.losses
    residual = fit.residual.reshape(len(data.y), -1).copy()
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
