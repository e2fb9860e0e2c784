"""Formulations that hold for any loss: one that the user writes, and those of a loss's four numbers."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..losses import Objective
from ..problem import Problem
from .formulation import Formulation
from .inputs import Inputs, constant, linear_model


def convex_regression(
    X: Any,
    y: Any,
    *,
    loss: Callable[[Any], Any] | None = None,
    penalty: Callable[[Any], Any] | None = None,
    fit_intercept: bool = True,
    sample_weight: Any = None,
) -> Formulation:
    """Minimise loss(y − Xw − b) + penalty(w), for any convex CVXPY expressions.

    Examples
    --------
    >>> import cvxpy as cp, convexreg as cr
    >>> round(cr.solve(convex_regression([0, 1, 2], [0, 2, 0], loss=cp.norm_inf)).value, 6)
    1.0
    """
    data = Inputs(X, y, sample_weight, fit_intercept=fit_intercept)
    w, prediction = linear_model(data.features(), fit_intercept)
    return Formulation(cp.Minimize(user_objective(loss, penalty, data.y - prediction, w, data.data.weight)))


def user_objective(loss: Any, penalty: Any, residual: Any, coef: Any, weight: Array) -> Any:
    """The user's loss and penalty, checked to be convex. A loss with one value a row is summed with the weights."""
    total = _convex("loss", cp.square if loss is None else loss, residual)
    if total.shape == residual.shape:
        total = cp.sum(total) if (weight == 1).all() else constant(weight, "s") @ total
    elif total.size > 1:
        raise ValueError(f"loss must return one value, or one for each row; got shape {total.shape}.")
    elif (weight != 1).any():
        raise ValueError(
            "sample_weight needs a loss with one value for each row, such as cp.abs in place of cp.norm1. "
            "This one returned a single value."
        )
    return total if penalty is None else total + cp.sum(_convex("penalty", penalty, coef))


def _convex(name: str, function: Any, argument: Any) -> Any:
    value = function(argument) if callable(function) else None
    if not isinstance(value, cp.Expression):
        raise TypeError(f"{name} must be a function that returns a CVXPY expression; got {function!r}.")
    if not value.is_convex():
        raise ValueError(f"{name} is not convex by CVXPY's rules: its curvature is {value.curvature.lower()}.")
    return value


def loss_dual(
    X: Any,
    y: Any,
    objective: Objective,
    *,
    fit_intercept: bool = True,
    kernel: Any = "linear",
    sample_weight: Any = None,
) -> Formulation:
    """The dual of a model with one curve, from the four numbers of its loss.

    Minimise ½βᵀKβ − yᵀβ + Σ(ε|β| + q·β²/2C) with C·lo ≤ β ≤ C·hi and Σβ = 0. Without an L2 penalty, the
    first term becomes the constraint Xᵀβ = 0, which an L1 penalty widens to a box. The optimal value is minus
    that of the primal.

    Examples
    --------
    >>> import convexreg as cr
    >>> round(cr.solve(loss_dual([-2, 1, 4], [1, 5, 6], cr.losses.ridge_objective(0))).value, 9)
    -1.5
    """
    if len(objective.losses) > 1 or objective.nu is not None or np.isinf(objective.C):
        raise ValueError("loss_dual states one curve, with a fixed tube and a finite C. See nu_svr_dual and svr_dual.")
    data = Inputs(X, y, sample_weight, kernel, fit_intercept=fit_intercept)
    loss, C, l1 = objective.loss, objective.C / objective.unit * data.data.weight, objective.l1 / objective.unit
    beta = cp.Variable(data.n, name="beta")

    cost, constraints = -(data.y @ beta), {}
    if loss.epsilon:
        cost += constant(loss.epsilon, "epsilon") * cp.norm1(beta)
    if loss.q:
        cost += constant(loss.q / np.where(C > 0, C, 1.0), "q") @ cp.square(beta) / 2
    if np.isfinite(loss.lo):
        constraints["beta_lower"] = beta >= constant(C * loss.lo, "l")
    if np.isfinite(loss.hi):
        constraints["beta_upper"] = beta <= constant(C * loss.hi, "u")
    if np.isinf(loss.hi - loss.lo) and not C.all():
        constraints["dropped"] = beta[C == 0] == 0
    if fit_intercept:
        constraints["balance"] = cp.sum(beta) == 0
    if objective.l2 and not l1:
        cost = data.kernel_norm(beta) / 2 + cost
    elif objective.l2:
        cost = cp.sum_squares(cp.pos(cp.abs(data.features().T @ beta) - constant(l1, "lambda"))) / 2 + cost
    elif l1:
        constraints["correlation_upper"] = data.features().T @ beta <= constant(l1, "lambda")
        constraints["correlation_lower"] = data.features().T @ beta >= -constant(l1, "lambda")
    else:
        constraints["orthogonal"] = data.features().T @ beta == 0
    scaled = cost if objective.unit == 1 else constant(objective.unit, "mu") * cost
    source = data.source(lambda: objective, fit_intercept) if objective.is_fittable else None
    return Formulation(cp.Minimize(scaled), constraints, source)


def box_dual(problem: Problem, unit: float = 1.0) -> Formulation:
    """The dual of the solvers' own problem, times ``unit``. The multiplier of ``balance`` is unit·θ."""
    beta = cp.Variable(len(problem.y), name="beta")
    cost, constraints = -(constant(problem.y, "y") @ beta), {}
    if problem.gram is not None:
        cost = cp.quad_form(beta, cp.psd_wrap(constant(problem.gram.matrix(), "K"))) / 2 + cost
    if problem.epsilon.any():
        cost += constant(problem.epsilon, "epsilon") @ cp.abs(beta)
    if problem.q.any():
        cost += constant(problem.q / 2, "q") @ cp.square(beta)
    if len(problem.ridge):
        force = constant(problem.A, "A").T @ beta
        if problem.ridge.any():
            u = cp.Variable(len(problem.ridge), name="u")
            cost += cp.sum_squares(u) / 2
            force -= cp.multiply(constant(np.sqrt(problem.ridge), "p"), u)
        constraints["balance"] = force == constant(problem.cost, "c")
    if (bounded := np.isfinite(problem.lo)).any():
        constraints["beta_lower"] = beta[bounded] >= constant(problem.lo[bounded], "l")
    if (bounded := np.isfinite(problem.hi)).any():
        constraints["beta_upper"] = beta[bounded] <= constant(problem.hi[bounded], "h")
    return Formulation(cp.Minimize(cost if unit == 1 else constant(unit, "mu") * cost), constraints)


def box_primal(problem: Problem, theta: Any, residual: Any) -> tuple[Any, list[Any]]:
    """The objective and the constraints of the solvers' own problem without K."""
    objective = cp.sum_squares(cp.multiply(np.sqrt(problem.ridge / 2), theta)) + problem.cost @ theta
    q, hard = problem.q, problem.is_constraint
    if (squared := (q > 0) & np.isinf(problem.hi)).any():
        objective += cp.sum_squares(cp.multiply(residual[squared], (2 * q[squared]) ** -0.5))
    if (boxed := np.isfinite(problem.hi - problem.lo)).any():
        rest, epsilon = residual[boxed], problem.epsilon[boxed]
        if q[boxed].any():  # the part of each residual that is paid for by its square
            curved = cp.Variable(np.count_nonzero(boxed))
            objective += cp.sum_squares(curved) / 2
            rest -= cp.multiply(np.sqrt(q[boxed]), curved)
        objective += problem.hi[boxed] @ cp.pos(rest - epsilon) - problem.lo[boxed] @ cp.pos(-rest - epsilon)
    return objective, [residual[hard] >= 0] if hard.any() else []
