"""The one entry to fitting: settle the model, take the routes that suit it, and accept only a certified answer."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .. import thresholds
from ..arrays import dense
from ..design import FeatureDesign, KernelDesign
from ..errors import ConvergenceError, ConvergenceWarning, warn
from ..kernels import Polynomial, Precomputed
from ..losses import EpsilonInsensitive
from ..threads import own_threads
from .by_columns import fit_by_columns, fit_sparse_ridge
from .by_dual import fit_dual
from .by_factor import fit_lasso, fit_ridge
from .by_rows import fit_by_rows, suits_rows
from .faint import refuse_faint
from .hard_margin import fit_hard_margin
from .huber_delta import with_delta
from .result import Fit
from .task import NO_START, Task

UNIT_SIZE = 30  # a column larger than this is worth naming as one to rescale


def fit(task: Task) -> Fit:
    """Minimise the model's objective on the design's rows, or raise."""
    stated, trace = task.model, task.trace
    try:
        with own_threads, np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if stated.mean_loss:
                task = replace(task, model=stated.summed(task.design.total_weight))
            if stated.estimates_delta:
                task = with_delta(task, _by_each_route, _refuse)
            result = fit_hard_margin(task, _by_each_route) if np.isinf(stated.C) else _by_each_route(task)
            refuse_faint(task.design, result)
    finally:
        trace.close()
    if not result.certificate.ok:
        if not trace.exhausted or not result.solver:
            _refuse(result)
        warn(
            f"Stopped at max_iter={trace.options.max_iter} with a relative gap of {result.certificate.gap:.1e}, so the "
            "model is not optimal. Raise max_iter, or set it to -1 for no limit.",
            ConvergenceWarning,
        )
    return result if result.stated is stated else replace(result, stated=stated)


def _by_each_route(task: Task) -> Fit:
    """The first certified fit, or else the best."""
    best = None
    for route in ROUTES:
        if route.accepts(task):
            task.trace.record("route", route.name)
            if (found := route.run(task)) is None:
                continue
            if best is None or found.certificate.ok or found.certificate.badness < best.certificate.badness:
                best = found
            if best.certificate.ok or task.trace.exhausted:
                break
    assert best is not None
    return best


def _on_factor(task: Task) -> bool:
    model = task.model
    plain = model.loss.is_squared and model.is_elastic_net and not model.constraints
    return plain and isinstance(task.design, FeatureDesign)


def _suits_columns(task: Task) -> bool:
    """Whether a lasso is quicker on a working set of its columns than on a factor of them all."""
    if not _on_factor(task) or not task.model.l1 or task.by_osqp or not task.trace.options.unlimited:
        return False
    n, d = task.design.explicit().matrix.shape
    return n > 0 and d > thresholds.MANY_COLUMNS


def _is_sparse_ridge(task: Task) -> bool:
    model, design = task.model, task.design
    if not model.loss.is_squared or not model.l2 or model.row_penalties or model.constraints or task.by_osqp:
        return False
    X = design.points if isinstance(design, KernelDesign) else design.explicit().matrix
    large = sparse.issparse(X) and min(X.shape) > thresholds.MANY_SPARSE_COLUMNS
    return large and design.is_linear and task.trace.options.unlimited


def _has_dual(task: Task) -> bool:
    """A lasso comes here only when XᵀX has lost too many digits, to have its penalty stated as rows."""
    if not _on_factor(task):
        return True
    return bool(task.model.l1) and task.design.explicit().matrix.shape[1] <= thresholds.MAX_LASSO_ROWS


def _has_features(task: Task) -> bool:
    held_to_osqp = task.formulation is not None and task.trace.options.solver == "osqp"
    return isinstance(task.design, KernelDesign) and not task.model.constraints and not held_to_osqp


def _fit_features(task: Task) -> Fit | None:
    assert isinstance(task.design, KernelDesign)
    explicit = task.design.last_resort()
    return None if explicit is None else _by_each_route(Task(task.model, explicit, task.trace))


class Route(NamedTuple):
    """One way from a task to a fit."""

    name: str
    accepts: Callable[[Task], bool]
    run: Callable[[Task], Fit | None]


ROUTES = [
    Route("sparse ridge", _is_sparse_ridge, fit_sparse_ridge),
    Route("sparse dual", suits_rows, fit_by_rows),
    Route("lasso by columns", _suits_columns, fit_by_columns),
    Route("closed form", lambda task: _on_factor(task) and not task.model.l1, fit_ridge),
    Route("lasso", lambda task: _on_factor(task) and bool(task.model.l1), fit_lasso),
    Route("dual", _has_dual, fit_dual),
    Route("kernel as features", _has_features, _fit_features),
]


def _refuse(result: Fit) -> None:
    """Say why nothing passed, and what to change."""
    if not result.solver:
        raise ConvergenceError(NO_START)
    certificate, data, model, kernel = result.certificate, result.data, result.model, result.require_evidence().features
    sentences = [certificate.failure]
    if result.as_written and certificate.gap > 1e-2:
        sentences.append("The objective may be unbounded below.")
    remedies = ["use solver='auto'"] if result.trace.options.solver == "osqp" else []
    if len(data.y) and not isinstance(kernel, Precomputed):
        sizes = dense(abs(data.X).max(axis=0)).ravel()
        if sizes.max() > UNIT_SIZE or isinstance(kernel, Polynomial):
            remedies.append(f"standardise X, whose column {data.names[sizes.argmax()]!r} reaches {sizes.max():.3g}")
    if not certificate.resolved and not (model.term.penalties or result.as_written):
        remedies.append("drop one of any columns that are nearly dependent")
    if any(curve.generators for curve in result.constraints):
        remedies.append("use a smoother kernel or basis, or give the shape at=")
    if model.l2 == 1 and isinstance(model.loss, EpsilonInsensitive):
        remedies.append(f"lower C from {model.C:g}")
    elif model.l2 or model.row_penalties:
        remedies.append("raise alpha")
    if not certificate.resolved and max(certificate.gap, certificate.infeasibility) <= certificate.floor < 1:
        remedies.append(f"accept tol={10 ** np.ceil(np.log10(certificate.floor)):g}")
    raise ConvergenceError(" ".join([*sentences, f"To mend it, {', or '.join(remedies or ['rescale X and y'])}."]))
