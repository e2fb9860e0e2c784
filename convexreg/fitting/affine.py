"""A linear constraint as a matrix and a constant, checked against the expression that the user wrote."""

import cvxpy as cp
import numpy as np

from ..arrays import Array, dense
from ..constraints.constraint_set import Named
from ..rounded_rows import without_rounding
from ..solvers.backends import CVXPY_LOCK

STEP = 2.0**400  # so large that no constant shows beside it, and a power of two, so that dividing by it is exact


def affine_map(item: Named, theta: cp.Variable) -> tuple[Array, Array]:
    """G and h with the constraint's expression equal to G·θ + h. An entry of h is −inf where it always holds."""
    expression = without_rounding(item.constraint.expr, constrains=True)

    def at(point: Array) -> Array:
        theta.save_value(point)
        return np.ravel(dense(value) if hasattr(value := expression.value, "toarray") else value, order="F")

    with CVXPY_LOCK:
        h = at(np.zeros(theta.size))
        G, probe = _gradient(expression, theta), np.cos(np.arange(theta.size))
        finite = np.isfinite(h)

        def slope(direction: Array) -> Array:
            return np.where(finite, at(STEP * direction) - h, 0.0) / STEP

        if G is None or not (np.abs(G @ probe - slope(probe)) <= 1e-9 * np.abs(G).sum(axis=1))[finite].all():
            G = np.column_stack([slope(np.eye(1, theta.size, j)[0]) for j in range(theta.size)])
    always = (h == -np.inf) & isinstance(item.constraint, cp.constraints.Inequality)
    if not (np.isfinite(G).all() and (finite | always).all()):
        raise ValueError(f"The constraint {item.name!r} has an infinite or missing constant that no model can meet.")
    return G, h


def _gradient(expression: cp.Expression, theta: cp.Variable) -> Array | None:
    """CVXPY's own gradient, which is quick, but which some of its atoms lack."""
    try:
        gradient = expression.grad.get(theta, np.zeros((theta.size, expression.size)))
        return np.reshape(gradient if np.isscalar(gradient) else dense(gradient), (theta.size, expression.size)).T
    except (ArithmeticError, AttributeError, IndexError, NotImplementedError, TypeError, ValueError):
        return None
