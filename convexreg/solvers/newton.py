"""Newton's method on the primal, for linear models whose loss has a continuous slope, such as Huber's.

The objective is piecewise quadratic, so the method ends in finitely many steps (Madsen and Nielsen, 1990).
"""

import numpy as np

from ..arrays import Array
from ..linalg.products import times, weighted_gram
from ..losses import best_multiplier
from ..problem import Point, Problem
from .kkt import lu_solver, theta_diagonal
from .trace import Trace

MAX_ITERATIONS = 50
MAX_SHORTENINGS = 30


def newton(problem: Problem, trace: Trace, guess: Array | None = None) -> Point | None:
    """The optimum, or None if the curved part of the loss holds too few rows to steer by."""

    def slope(residual: Array) -> Array:
        return best_multiplier(residual, problem.lo, problem.hi, problem.epsilon, problem.q)

    theta = np.zeros(len(problem.ridge)) if guess is None else guess
    residual = problem.y - times(problem.A, theta)
    point, ridge = Point(slope(residual), theta), np.diag(theta_diagonal(problem, problem.q.mean()))
    curved = np.ones(len(residual), bool) if guess is None else np.equal(*problem.edges(point.beta))
    for _ in range(trace.allowance(MAX_ITERATIONS)):
        gradient, size = problem.imbalance(point), problem.column_size
        hessian = (weighted_gram(problem.A, curved / problem.q) + ridge) / np.outer(size, size)
        step = lu_solver(hessian)(-gradient / size) / size
        change, descent, length = times(problem.A, step), gradient.dot(step), 1.0
        for _ in range(MAX_SHORTENINGS):
            beta = slope(residual - length * change)
            ascent = step.dot(problem.ridge * (point.theta + length * step) + problem.cost) - beta.dot(change)
            if ascent <= 0.5 * abs(descent) + problem.rounding(point) * np.abs(beta).sum():
                break
            length *= max(0.05, descent / (descent - ascent))
        else:
            return None
        residual -= length * change
        point = Point(beta, point.theta + length * step)
        trace.n_iter += 1
        trace.report("newton", problem, point)
        before, curved = curved, np.equal(*problem.edges(beta))
        if length == 1 and (np.array_equal(before, curved) or np.abs(change).max() <= problem.rounding(point)):
            return point
    return point if trace.exhausted else None
