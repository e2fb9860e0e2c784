"""A model with a loss that the user wrote, or a nonlinear constraint, solved as it was written."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import EPS, Array
from ..constraints.rules import Named
from ..errors import ConvergenceError
from ..formulations.convexity import require_convex_objective
from ..formulations.general import box_primal, user_objective
from ..limits import require_explicit
from ..problem import Problem, Solution
from ..solvers.choice import Solved
from ..solvers.conditioning import conditioned
from ..solvers.conflict import refuse_conflict
from ..solvers.explicit import refuse_unbounded, solve_checked
from ..solvers.run import Run
from .prices import solver_price
from .records import Price


@dataclass(frozen=True)
class Custom:
    """The loss and the penalty of a ConvexRegressor."""

    loss: Any
    penalty: Any


def through_cvxpy(
    problem: Problem,
    theta: cp.Variable,
    named: list[Named],
    run: Run,
    custom: Custom | None,
    coef: Any,
    weight: Array,
    unit: float,
) -> tuple[Solved, tuple[Price, ...]]:
    """The best point for ``theta``, and the prices. ``coef`` is what a custom penalty sees of it."""
    require_explicit(len(problem.y), len(problem.ridge), problem.A.size + 4 * len(problem.y))
    constraints, basis = [item.constraint for item in named], None
    given = problem.A
    if custom is not None and not named and custom.penalty is None:
        reduction = conditioned(problem)  # only the residuals matter, so take the θ of least norm
        problem, basis = reduction.problem, reduction.basis
        theta = cp.Variable(len(problem.ridge))
    residual = cp.Variable(len(problem.y))
    link = problem.y - problem.A @ theta == residual  # its multipliers are the rows' β
    if custom is None:
        objective, own = box_primal(problem, theta, residual)
    else:
        own = []
        objective = user_objective(custom.loss, custom.penalty, residual, coef, weight)
    explicit = cp.Problem(cp.Minimize(objective), [link, *own, *constraints])
    if custom is not None:
        require_convex_objective(explicit.objective)

    def rounding() -> float:
        """The coefficients of nearly equal columns are large, and their products with the data cancel."""
        if basis is None:
            return 0.0
        return EPS * float(np.abs(link.dual_value) @ (abs(given) @ np.abs(basis @ theta.value)))

    as_written = replace(run, solver="auto")  # solver= chooses among the routes of the library's own problems
    answer = solve_checked(explicit, as_written, centred=True, rounding=rounding)
    run.n_iter = as_written.n_iter
    if answer is None or not answer.certificate.ok and not run.exhausted:
        refuse_conflict({item.name: item.constraint for item in named})
        refuse_unbounded(explicit)
    if answer is None:
        raise ConvergenceError(
            "Neither OSQP nor Clarabel found an optimum. The objective may be unbounded below, or have no "
            "point in its domain. If neither, standardise X and y."
        )
    point = Solution(np.array(link.dual_value), np.array(theta.value))
    if custom is None:
        point = problem.snapped(point)
    if basis is not None:
        point = Solution(point.beta, basis @ point.theta)
    prices = tuple(solver_price(item, theta, problem.theta_reach, unit) for item in named)
    return Solved(point, answer.certificate, answer.solver), prices
