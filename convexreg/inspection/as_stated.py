"""Checks of ``predict`` and the coefficients against what the user stated, with no solver's arrays in between."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from ..arrays import EPS, TINY, Array, Matrix, dense, squared_norms
from ..certificates.cone import ROUNDED_ZERO
from ..constraints.constraint_set import ConstraintSet, Named
from ..features import Features, KernelFunction
from ..fitting.constrained import model_variables
from ..solvers.as_written import COMPARISON
from ..solvers.conic.restating import sizes_of_terms
from .comparing import VALUES, Comparer
from .verification import Check

BROKEN = 1e-6  # of its own terms
NUDGE = 1e-7  # the relative change of the model by which those terms are measured
KERNEL_ROWS = 200


def as_stated(judge: Comparer) -> Iterator[Check]:
    """The kernel, the objective and each constraint, evaluated at the fitted function."""
    fit = judge.fit
    if isinstance(fit.function, KernelFunction):
        yield _kernel(judge, fit.function)
    if fit.model.lowerable:
        yield _objective(judge)
    breaches = [breach for curve, stated in enumerate(fit.constraints) for breach in _breaches(judge, stated, curve)]
    if breaches:
        yield Check("your constraints at the fit", max(breaches), BROKEN)
    if judge.design.data.X.shape[1] == 1 and any(stated.shapes for stated in fit.constraints):
        yield _shapes(judge)


def _shapes(judge: Comparer) -> Check:
    """Each shape on the predictions at the training rows, which needs no derivative and no search."""
    X, curves = dense(judge.design.data.X), judge.predictions.reshape(len(judge.y), -1).T
    pairs = zip(judge.fit.constraints, curves, strict=False)
    worst = max(shape.breach(X, curve, stated.domain) for stated, curve in pairs for shape in stated.shapes)
    return judge.values("your shapes at the training rows", worst, 0.0, VALUES)


def _kernel(judge: Comparer, function: KernelFunction) -> Check:
    """The kernel's own ``matrix``, which no fast path stands in for."""
    rows = slice(None, None, 1 + len(judge.y) // KERNEL_ROWS)
    name, X = "predict() against the kernel's matrix", judge.design.data.X[rows]
    K = function.kernel.matrix(X, function.points) if len(function.weights) else np.zeros((X.shape[0], 0))
    rounding = 100 * EPS * np.max(np.abs(K) @ np.abs(function.weights))
    return judge.values(name, judge.predictions[rows], K @ function.weights + function.b, 1e-9, rounding)


def _objective(judge: Comparer) -> Check:
    fit, noise, slope = judge.fit, judge.rounding, 0.0
    if fit.w is None:
        slope = fit.model.l2 * np.abs(fit.require_evidence().w).sum()
    else:
        features = judge.views.explicit[0].matrix
        noise += 100 * EPS * np.max(abs(features) @ np.abs(fit.w))
        if isinstance(fit.function, KernelFunction):
            noise += np.abs(judge.predictions - (features @ fit.w + fit.function.b)).max()
    value, rounding = judge.objective(), judge.loss(further=noise) - judge.loss() + slope * noise
    return judge.objectives("objective: predict() against certificate", value, judge.value, rounding)


def _breaches(judge: Comparer, stated: ConstraintSet, curve: int) -> Iterator[float]:
    """How far each constraint is broken, relative to its sides and to what a small change of the fit does."""
    at_fit, *nudged = (_evaluated(judge, stated, curve, seed) for seed in (None, 1, 2, 3))
    for item, *others in zip(at_fit, *nudged, strict=True):
        constraint = item.constraint
        if isinstance(constraint, COMPARISON) and not constraint.variables():
            with np.errstate(all="ignore"):
                excess = constraint.expr.value
                moved = np.max([np.abs(other.constraint.expr.value - excess) for other in others], axis=0)
                terms = sum(np.abs(side.value) for side in constraint.args) + np.nan_to_num(moved) / NUDGE
                terms += ROUNDED_ZERO / BROKEN * sizes_of_terms(constraint.expr)  # its coefficients may cancel
                broken = np.abs(excess) if isinstance(constraint, cp.constraints.Equality) else np.maximum(excess, 0.0)
                yield float(np.max(np.where(broken == 0, 0.0, broken / np.maximum(terms, TINY))))


def _evaluated(judge: Comparer, stated: ConstraintSet, curve: int, seed: int | None) -> list[Named]:
    """The stated constraints on the fit as constants, nudged at random if there is a ``seed``."""
    fit, random = judge.fit, np.random.default_rng(seed)

    def nudged(values: Array, least: Array | float) -> cp.Constant:
        change = NUDGE * (np.abs(values) + least) * random.uniform(-1, 1, np.shape(values))
        return cp.Constant(values if seed is None else values + change)

    def predict(X: Matrix) -> cp.Constant:
        return nudged(fit.function(X).reshape(X.shape[0], -1)[:, curve], judge.y_scale + judge.rounding / BROKEN)

    features = fit.require_evidence().features
    assert fit.w is not None and isinstance(features, Features)
    w, b = fit.w.reshape(len(fit.w), -1)[:, curve], np.ravel(fit.function.b)[curve]
    size = np.sqrt(squared_norms(judge.views.explicit[0].matrix, axis=0) / len(judge.y)) + TINY
    least = np.minimum((1e-2 * np.abs(w * size).max() + 1e-9 * judge.y_scale) / size, 1e100)
    intercept = nudged(b, judge.y_scale + judge.rounding / BROKEN)
    return stated.stated(model_variables(judge.design, features, nudged(w, least), intercept, predict))
