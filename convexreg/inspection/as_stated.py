"""Checks of ``predict`` and the coefficients against what the user stated, with no solver's arrays in between."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from ..arrays import EPS, TINY, Array, Matrix, dense, squared_norms
from ..constraints.constraint_set import ConstraintSet, Named
from ..features import Features, KernelPredictor
from ..fitting.constrained import model_variables
from ..fitting.named import kernel_weights
from ..solvers.as_written import COMPARISON
from .comparing import VALUES, Comparer
from .verification import Check

BROKEN = 1e-6  # of its own terms
NUDGE = 1e-7  # the relative change of the model by which those terms are measured
KERNEL_ROWS = 200


def as_stated(judge: Comparer) -> Iterator[Check]:
    """The kernel, the objective and each constraint, evaluated at the fitted function."""
    fit = judge.fit
    if isinstance(fit.predictor, KernelPredictor):
        yield _kernel(judge, fit.predictor)
    if judge.views.dual_of is not None:
        yield _objective(judge)
    breaches = [breach for curve, rules in enumerate(fit.rules) for breach in _breaches(judge, rules, curve)]
    if breaches:
        yield Check("your constraints at the fit", max(breaches), BROKEN)
    if judge.training.data.X.shape[1] == 1 and any(rules.shapes for rules in fit.rules):
        yield _shapes(judge)


def _shapes(judge: Comparer) -> Check:
    """Each shape on the predictions at the training rows, which needs no derivative and no search."""
    X, curves = dense(judge.training.data.X), judge.predictions.reshape(len(judge.y), -1).T
    pairs = zip(judge.fit.rules, curves, strict=False)
    worst = max(shape.breach(X, curve, rules.domain) for rules, curve in pairs for shape in rules.shapes)
    return judge.values("your shapes at the training rows", worst, 0.0, VALUES)


def _kernel(judge: Comparer, predictor: KernelPredictor) -> Check:
    """The kernel's own ``matrix``, which no fast path stands in for."""
    rows = slice(None, None, 1 + len(judge.y) // KERNEL_ROWS)
    name, X = "predict() against the kernel's matrix", judge.training.data.X[rows]
    K = predictor.kernel.matrix(X, predictor.points) if len(predictor.weights) else np.zeros((X.shape[0], 0))
    rounding = 100 * EPS * np.max(np.abs(K) @ np.abs(predictor.weights))
    return judge.values(name, judge.predictions[rows], K @ predictor.weights + predictor.b, 1e-9, rounding)


def _objective(judge: Comparer) -> Check:
    fit, noise, slope = judge.fit, judge.rounding, 0.0
    if fit.w is None:
        slope = fit.objective.l2 * np.abs(kernel_weights(fit)).sum()
    else:
        features = judge.views.explicit[0].matrix
        noise += 100 * EPS * np.max(abs(features) @ np.abs(fit.w))
        if isinstance(fit.predictor, KernelPredictor):
            noise += np.abs(judge.predictions - (features @ fit.w + fit.b)).max()
    value, rounding = judge.objective(), judge.loss(further=noise) - judge.loss() + slope * noise
    return judge.objectives("objective: predict() against certificate", value, judge.value, rounding)


def _breaches(judge: Comparer, rules: ConstraintSet, curve: int) -> Iterator[float]:
    """How far each constraint is broken, relative to its sides and to what a small change of the fit does."""
    at_fit, *nudged = (_evaluated(judge, rules, curve, seed) for seed in (None, 1, 2, 3))
    for item, *others in zip(at_fit, *nudged, strict=True):
        constraint = item.constraint
        if isinstance(constraint, COMPARISON) and not constraint.variables():
            with np.errstate(all="ignore"):
                excess = constraint.expr.value
                moved = np.max([np.abs(other.constraint.expr.value - excess) for other in others], axis=0)
                terms = sum(np.abs(side.value) for side in constraint.args) + np.nan_to_num(moved) / NUDGE
                broken = np.abs(excess) if isinstance(constraint, cp.constraints.Equality) else np.maximum(excess, 0.0)
                yield float(np.max(np.where(broken == 0, 0.0, broken / np.maximum(terms, TINY))))


def _evaluated(judge: Comparer, rules: ConstraintSet, curve: int, seed: int | None) -> list[Named]:
    """The stated constraints on the fit as constants, nudged at random if there is a ``seed``."""
    fit, random = judge.fit, np.random.default_rng(seed)

    def nudged(values: Array, least: Array | float) -> cp.Constant:
        change = NUDGE * (np.abs(values) + least) * random.uniform(-1, 1, np.shape(values))
        return cp.Constant(values if seed is None else values + change)

    def predict(X: Matrix) -> cp.Constant:
        return nudged(fit.predictor(X).reshape(X.shape[0], -1)[:, curve], judge.y_scale + judge.rounding / BROKEN)

    assert fit.w is not None
    features = fit.features or Features()
    w, b = fit.w.reshape(len(fit.w), -1)[:, curve], np.ravel(fit.b)[curve]
    size = np.sqrt(squared_norms(judge.views.explicit[0].matrix, axis=0) / len(judge.y)) + TINY
    least = np.minimum((1e-2 * np.abs(w * size).max() + 1e-9 * judge.y_scale) / size, 1e100)
    intercept = nudged(b, judge.y_scale + judge.rounding / BROKEN)
    return rules.stated(model_variables(judge.training, features, nudged(w, least), intercept, predict))
