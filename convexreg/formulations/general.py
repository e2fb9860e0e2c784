"""Formulations that hold for any loss: one that the user writes, and those of a loss's four numbers."""

from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..losses import Objective
from ..model import Model, Term, general
from ..penalties import L1, L2
from ..problem import Problem
from .formulation import Formulation
from .inputs import Inputs, constant, linear_model


def convex_regression(
    X: Any,
    y: Any,
    *,
    loss: Any = None,
    penalty: Any = None,
    fit_intercept: bool = True,
    sample_weight: Any = None,
) -> Formulation:
    """Minimise loss(y − Xw − b) + penalty(w), for the arguments that ``ConvexRegressor`` takes.

    Examples
    --------
    >>> import cvxpy as cp, convexreg as cr
    >>> round(cr.solve(convex_regression([0, 1, 2], [0, 2, 0], loss=cp.norm_inf)).value, 6)
    1.0
    """
    return model_primal(general(loss, penalty, fit_intercept), X, y, sample_weight)


def model_primal(model: Model, X: Any, y: Any, sample_weight: Any) -> Formulation:
    """Any model of one curve on the columns of X, as its loss and its penalties write themselves."""
    data = Inputs(X, y, sample_weight, fit_intercept=model.intercept)
    w, prediction = linear_model(data.features(), model.intercept)
    return Formulation(cp.Minimize(model_expression(model, data.y - prediction, w, data.data.weight)))


def model_expression(model: Model, residual: cp.Expression, coef: cp.Expression, weight: Array) -> cp.Expression:
    """A model's objective in CVXPY. A loss with one value a row is summed with the weights."""
    total, weight = model.loss.expression(residual), model.C * weight
    if total.shape == residual.shape:
        total = cp.sum(total) if (weight == 1).all() else constant(weight, "s") @ total
    elif total.size > 1:
        raise ValueError(f"loss must return one value, or one for each row; got shape {total.shape}.")
    elif (weight != 1).any():
        raise ValueError(
            "sample_weight needs a loss with one value for each row, such as cp.abs in place of cp.norm1. "
            "This one returned a single value."
        )
    return sum((penalty.expression(coef) for penalty in model.term.penalties), total)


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
    if len(objective.losses) > 1 or np.isinf(objective.C):
        raise ValueError("loss_dual states one curve, with a finite C. See svr_dual.")
    data = Inputs(X, y, sample_weight, kernel, fit_intercept=fit_intercept)
    model = Model(Term((L2(objective.l2), L1(objective.l1))), objective.losses, objective.C, fit_intercept)
    loss, C, l1 = model.loss, model.C / model.unit * data.data.weight, model.l1 / model.unit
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
    scaled = cost if model.unit == 1 else constant(model.unit, "mu") * cost
    source = data.source(lambda: model) if loss.is_squared or loss.is_bounded and not l1 else None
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
