"""The slack and the multiplier of each named constraint at the optimum."""

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..constraints.constraint_set import Named
from ..solvers.as_written import COMPARISON
from .result import Price

NEAR_BOUND = 1e-6  # of what a typical change of θ would do to it: a solver's slack this small is none


def price(item: Named, slack: Array, binding: Array, multiplier: Array) -> Price:
    """CVXPY stores both a <= b and b >= a as a − b ≤ 0, so a rise of b lowers the objective by the multiplier."""
    left, right = item.constraint.args[0], item.constraint.args[-1]
    sign = 1.0 if left.is_constant() and not right.is_constant() else -1.0
    slack = np.where(binding & ~np.isnan(slack), 0.0, slack)
    return Price(item.name, item.labels, item.shape, slack, binding, multiplier, sign)


def solver_price(item: Named, theta: cp.Variable, reach: Array, unit: float) -> Price:
    """The price of a constraint that went through CVXPY. One without two sides, such as a cone, has none."""
    constraint, value = item.constraint, theta.value
    if not isinstance(constraint, COMPARISON):
        return price(item, np.full(1, np.nan), np.ones(1, bool), np.full(1, np.nan))
    with np.errstate(all="ignore"):
        slack = -np.ravel(constraint.expr.value, order="F")
        theta.value = value + np.minimum(reach, np.abs(value).max() or np.inf) * np.cos(np.arange(len(value)))
        change = np.abs(np.ravel(constraint.expr.value, order="F") + slack)
        theta.value = value
        binding = np.abs(slack) <= NEAR_BOUND * np.nan_to_num(change, nan=1.0, posinf=1.0)
    return price(item, slack, binding, np.ravel(constraint.dual_value, order="F") * binding * unit)
