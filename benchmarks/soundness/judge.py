"""Judge a fitted model or a solved formulation. Each function returns, or raises ``Wrong`` or ``NoOracle``."""

from dataclasses import replace
from typing import Any

import numpy as np

from . import features as maps
from .claims import RELATIVE, ROUNDING, ZERO, Bracket, NoOracle, Wrong, check_certificate, check_value, confirm
from .objective import Array, Task
from .oracle import bracket_at, optimum
from .regression import Regression

MANY_KERNEL_ROWS = 120  # above this, Clarabel on a dense factor costs many times the fit
SHAPE_GAIN = 1e-4  # of the optimum: what a fit may gain from the tolerance to which a shape is held


def judge(case: Regression, answer: Any) -> None:
    if case.route == "fit":
        _judge_fit(case, answer)
    elif case.route == "primal" and case.kernel == "linear":
        task = case.task()
        theta = _point(task, answer.variables["w"], answer.variables.get("b", 0.0))
        penalty = task.objective.penalty(theta[:-1])
        _compare(case, task, theta[:-1], task.fitted(theta), penalty, answer.certificate, answer.value)
    else:
        _judge_value(case, answer)


def _point(task: Task, w: Array, b: Array) -> Array:
    levels = len(task.objective.levels)
    return np.vstack([np.reshape(w, (-1, levels)), np.ravel(b) + np.zeros(levels)]).astype(np.longdouble)


def _judge_fit(case: Regression, model: Any) -> None:
    fitted = np.reshape(model.predict(case.X), (len(case.y), -1))
    if not np.isfinite(fitted).all():
        raise Wrong("the predictions are not finite")
    if _proved_by_duality(case, model, fitted):
        return
    task = case.task(getattr(model, "delta_", None))
    if case.kernel == "linear":
        theta = _point(task, np.transpose(model.coef_), model.intercept_)
        w, exact = theta[:-1], task.fitted(theta)
        near = task if case.near is None else replace(task, y=case.near)
        if not (np.abs(fitted - exact) <= near.error(theta) + RELATIVE * near.spread).all():
            raise Wrong(f"predict() is {np.abs(fitted - exact).max():.3g} away from coef_ and intercept_")
        _compare(case, task, w, exact, task.objective.penalty(w), model.certificate_)
    else:  # the least norm of any function with these predictions stands in for the model's own
        error = ROUNDING * np.abs(fitted) + 1e-10 * np.abs(fitted - model.intercept_).max()
        norm = maps.least_norm(task.features, fitted - model.intercept_, error)
        _compare(case, task, np.zeros((0, 1)), fitted, task.objective.l2 * norm / 2, model.certificate_)


def _compare(
    case: Regression, task: Task, w: Array, fitted: Array, penalty: float, certificate: Any, *reported: float
) -> None:
    """Hold a function, given by its predictions and its penalty, against the oracle's."""
    twin = task if case.near is None else replace(task, y=case.near)
    theta, known = optimum(twin)
    if case.near is not None and not _stays_clear(task, twin, twin.fitted(theta)):
        twin, (theta, known) = task, optimum(task)
    if broken := twin.broken(w, fitted, twin.error(theta)):
        raise Wrong(broken)
    value = task.objective.misfit(task.y[:, None] - fitted, task.weight) + penalty
    whole = known if twin is task else replace(bracket_at(task, theta, -np.inf), zero=0.0)
    check_value(value, whole)
    for claimed in (certificate.primal_objective, *reported):
        check_certificate(claimed, certificate.dual_objective, certificate.gap, value, whole)
    if twin is not task:
        # Beyond both functions an outlier's loss is linear, so moving it changes both objectives alike.
        far, side = task.y != twin.y, np.sign(task.y - twin.y)
        beyond = np.maximum((side[:, None] * (fitted - twin.y[:, None])).max(axis=1) + task.objective.shape, 0)
        moved = replace(task, y=twin.y + side * np.minimum(beyond, np.abs(task.y - twin.y)) * far)
        value = task.objective.misfit(moved.y[:, None] - fitted, task.weight) + penalty
        value -= moved.value(theta) - twin.value(theta)
        check_value(value, known, "with the outliers drawn in, the objective")
    shaped = any(rule.differences is not None for rule in task.rules)
    if shaped and known.is_tight and value < (1 - SHAPE_GAIN) * known.lower - known.slack:
        raise Wrong(f"the objective is {value:.9g}, and no function of this shape is below {known.lower:.9g}")
    confirm(value, known)
    if len(w) and not task.rules and fitted.shape[1] == 1 and value < known.lower - 2 * known.slack:
        raise NoOracle(f"the objective is {value:.9g}, below the oracle's bound of {known.lower:.9g}")


def _stays_clear(task: Task, twin: Task, fitted: Array) -> bool:
    """Whether the outliers that were drawn in are still where their loss is linear, so that the optimum is the same."""
    far = task.y != twin.y
    distance = np.sign(task.y - twin.y)[:, None] * (twin.y[:, None] - fitted)
    return bool((distance[far] > task.objective.shape + 1e-3 * twin.spread).all())


def _dual_value(case: Regression, beta: Array, norm: float, tol: float) -> float:
    """The SVR dual at β, where ``norm`` is βᵀKβ. It is −∞ if β is not feasible."""
    objective, size = case.objective(), np.abs(beta)
    box, is_nu = objective.C * case.weights, objective.loss == "nu"
    floor = 1e-6 * tol * box.sum()  # β = 0 has no terms of its own
    balanced = abs(beta.sum()) <= tol * size.sum() + floor
    in_budget = not is_nu or size.sum() <= objective.shape * box.sum() * (1 + tol)
    if not (balanced and in_budget and (size <= box * (1 + tol) + floor).all()):
        return -np.inf
    return float((case.y - np.median(case.y)) @ beta - norm / 2 - (not is_nu) * objective.shape * size.sum())


def _proved_by_duality(case: Regression, model: Any, fitted: Array) -> bool:
    """For a large SVR: whether its own β, checked against a kernel matrix computed here, closes the gap."""
    plain = case.name in ("SVR", "NuSVR") and not case.rules and case.near is None
    if not plain or case.kernel not in ("rbf", "precomputed") or len(case.y) <= MANY_KERNEL_ROWS:
        return False
    beta, objective = np.zeros(len(case.y)), case.objective()
    beta[model.support_] = np.ravel(model.dual_coef_)
    product = maps.rbf(case.inputs, case.gamma) @ beta
    upper, value = (
        objective.misfit(case.y[:, None] - f, case.weights) + beta @ product / 2
        for f in (product[:, None] + model.intercept_, fitted)
    )
    known = Bracket(_dual_value(case, beta, beta @ product, 1e-11), upper, 0.0)
    if not known.is_tight or abs(value - upper) > known.slack / 4:
        return False
    certificate = model.certificate_
    check_certificate(certificate.primal_objective, certificate.dual_objective, certificate.gap, value, known)
    return True


def _left_out(task: Task, theta: Array) -> float:
    """How much lower the optimum could be with the eigenvalues that the oracle's factor drops."""
    if not task.blur:
        return 0.0
    objective, r = task.objective, task.y[:, None] - task.fitted(theta)
    slopes = objective.C * task.weight[:, None] * (2 * r if objective.loss == "squared" else np.ones(r.shape))
    return float(task.blur * (slopes**2).sum() / objective.l2)


def _judge_value(case: Regression, answer: Any) -> None:
    """A dual, or a primal in the library's own factor of the kernel: its value must be the optimum."""
    task, certificate = case.task(), answer.certificate
    theta, known = optimum(task)
    values = [-answer.value if case.route == "dual" else answer.value]
    primal, dual = certificate.primal_objective, certificate.dual_objective
    if case.route == "dual":
        beta = answer.variables["alpha"] - answer.variables["alpha_star"]
        features = task.centred[0].astype(np.longdouble)
        values.append(_dual_value(case, beta, ((beta @ features) ** 2).sum(), RELATIVE))
        if not np.isfinite(values[-1]):
            raise Wrong("the dual's constraints are broken")
        if primal + dual < 0:  # the certificate is of the minimisation as written
            primal, dual = -dual, -primal
        # The dual's terms cancel, and each is rounded.
        terms = np.abs(task.y) @ np.abs(beta) + ROUNDING * ((np.abs(beta) @ np.abs(task.features)) ** 2).sum()
        known = replace(known, rounding=known.rounding + ROUNDING * terms + ZERO * task.null * (known.upper == 0))
    check_value(values[0], known)
    check_certificate(primal, dual, certificate.gap, values[0], known)
    if not known.is_tight:
        raise NoOracle(f"the oracle has {known.lower:.9g} to {known.upper:.9g}")
    if min(values) < known.lower - 2 * known.slack - _left_out(task, theta):
        raise Wrong(f"the objective is {min(values):.9g}, and the optimum is {known.upper:.9g}")
