"""Huber's threshold δ from the data: 1.345 robust standard deviations of the median regression's residuals."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import targets, thresholds
from ..arrays import Array
from ..model import huber, quantile
from ..solvers.trace import Options, Trace
from .result import Fit
from .task import Task

EFFICIENT = 1.345  # standard deviations: the threshold with 95% of least squares' efficiency on normal errors
NORMAL_MAD = 0.6744897501960817  # the median of |z| for a standard normal z


def with_delta(task: Task, minimise: Callable[[Task], Fit], refuse: Callable[[Fit], None]) -> Task:
    """The task with its δ. The median regression only sets a parameter, so it need not be resolved to a proof."""
    model, y, weight = task.model, task.design.data.y, task.design.data.weight
    median = minimise(Task(quantile(0.5, 0.0, model.intercept), task.design, Trace(Options("structured", tol=1e-3))))
    certificate = median.certificate
    if not certificate.ok and certificate.resolved:
        refuse(median)
    middle = _weighted_median(y, weight)
    deviation = np.abs(y - middle)
    near = (deviation > 0) & (deviation <= targets.FAR_TARGET * (size := targets.scale(y - middle, middle) or 1.0))
    least = 1e-6 * (weight[near] @ deviation[near] / weight.sum() or size)
    on_fit = np.abs(median.beta) < weight / 2  # what is left of their residuals is rounding
    on_fit |= np.abs(median.residual) <= certificate.floor * certificate.scale / weight.sum()
    scale = _weighted_median(np.where(on_fit, 0.0, np.abs(median.residual)), weight)
    delta = EFFICIENT * scale / NORMAL_MAD if scale > 1e-6 * least else least  # most rows may fit exactly
    settled = huber(delta, model.l2, model.intercept).on(model.term.basis, None, model.constraints)
    start = median.require_evidence().point if len(y) > thresholds.FEW_ROWS else None
    return replace(task, model=settled, warm=task.warm or start)


def _weighted_median(values: Array, weight: Array) -> float:
    """The median of the values, each repeated by its weight."""
    if weight.min() == weight.max():
        return float(np.median(values))
    order = np.argsort(values)
    below = np.cumsum(weight[order]) / weight.sum()
    return float(values[order[np.searchsorted(below, [0.5 - 1e-12, 0.5 + 1e-12])]].mean())
