"""The one entry to fitting: settle the model, take the routes that suit it, and accept only a certified answer."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import thresholds
from ..arrays import dense
from ..design import FeatureDesign, KernelDesign
from ..errors import ConvergenceError, ConvergenceWarning, warn
from ..kernels import Polynomial, Precomputed
from ..losses import EpsilonInsensitive
from ..threads import own_threads
from .by_dual import fit_dual
from .by_factor import fit_lasso, fit_ridge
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
                task = replace(task, model=replace(stated, C=stated.C / task.design.total_weight, mean_loss=False))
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
            found = route.run(task) or best
            assert found is not None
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
