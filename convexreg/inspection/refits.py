"""What one fit says about the next: where to start it, and when it need not be made at all."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..design import KernelDesign
from ..fitting.result import Fit, Training
from ..losses import Objective
from ..problem import Point


def is_plain_box(objective: Objective) -> bool:
    """Whether the dual is that of an SVR or of one penalised quantile, a box with one intercept."""
    one_kinked_loss = len(objective.losses) == 1 and not objective.loss.q
    return one_kinked_loss and objective.nu is None and objective.l2 > 0 and np.inf > objective.C


def suits_sweep(training: Training) -> bool:
    """Whether ``sweeps.Sweep`` takes these rows."""
    return training.intercept and isinstance(training.design, KernelDesign)


def bounds(objective: Objective) -> tuple[Array, Array]:
    """The least and the greatest multiplier of a row of unit weight, for each curve."""
    lo, hi = np.array([(loss.lo, loss.hi) for loss in objective.losses]).T
    return objective.C / objective.unit * lo, objective.C / objective.unit * hi


def binding_level(beta: Array | None, weight: Array, objective: Objective) -> float:
    """The C above which an SVR no longer changes, or inf if a multiplier is at its bound."""
    if beta is None or beta.ndim > 1 or objective.nu is not None or objective.loss.q or objective.loss.lo != -1:
        return np.inf
    size = np.abs(beta)
    return float((size / weight).max()) if (size < objective.C * weight).all() else np.inf


def is_unique(fit: Fit, weight: Array, intercept: bool) -> bool:
    """Whether the optimum is one function, so that every start and every solver arrives at it.

    A piecewise linear loss pins each unpenalised coefficient by one row on a kink of the loss. With fewer
    such rows the optimum is a range. For a lone intercept, every solver takes the middle of it.
    """
    objective = fit.objective
    if objective.loss.q or fit.beta is None or is_plain_box(objective) and not fit.rules:
        return True
    lo, hi = bounds(objective)
    beta = fit.beta.reshape(len(weight), -1)
    on_kink = (beta > np.outer(weight, lo)) & (beta < np.outer(weight, hi)) & (beta != 0)
    if objective.nu is not None:  # each edge of the tube has its own level
        on_kink = np.hstack([on_kink & (beta > 0), on_kink & (beta < 0)])
    unpenalised = intercept + (0 if objective.l2 or fit.w is None else len(fit.w))
    return bool((on_kink.sum(axis=0) >= unpenalised).all())


def rescaled(fit: Fit, objective: Objective) -> Fit:
    """A start for another C, in which the multipliers that were at their bounds still are."""
    if fit.point is None or objective.loss.q or np.isinf(objective.C):
        return fit
    ratio = (objective.C / objective.unit) / (fit.objective.C / fit.objective.unit)
    return replace(fit, point=Point(ratio * fit.point.beta, fit.point.theta))


def restricted(fit: Fit, rows: Array) -> Fit | None:
    """A start for a fit to some of the same rows."""
    if fit.point is None or fit.beta is None:
        return fit  # its point has an entry for each coefficient, and none for the rows
    if fit.rules or fit.through_cvxpy:
        return None
    n_copies = len(fit.objective.losses) + (fit.objective.nu is not None)
    copies = fit.point.beta[: n_copies * len(fit.beta)].reshape(n_copies, -1)
    return replace(fit, point=Point(copies[:, rows].ravel(), fit.point.theta))
