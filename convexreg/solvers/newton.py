"""Newton's method on the primal, for linear models whose loss has a continuous slope, such as Huber's."""

import numpy as np

from ..arrays import Array
from ..losses import best_multiplier
from ..problem import Problem, Solution
from .kkt import feature_system
from .run import Run

MAX_ITERATIONS = 50
MAX_SHORTENINGS = 30


def newton(problem: Problem, run: Run, guess: Array | None = None) -> Solution | None:
    """The optimum, or None if the curved part of the loss holds too few rows to steer by."""

    def slope(residual: Array) -> Array:
        return best_multiplier(residual, problem.lo, problem.hi, problem.epsilon, problem.q)

    theta = np.zeros(len(problem.ridge)) if guess is None else guess
    residual = problem.y - problem.A.dot(theta)
    point, stiffness = Solution(slope(residual), theta), float(problem.q.mean())
    hard, curved = np.zeros(len(residual), bool), None if guess is not None else np.ones(len(residual), bool)
    for _ in range(run.allowance(MAX_ITERATIONS)):
        if curved is None:
            lower, upper = problem.edges(point.beta)
            curved = lower == upper
        gradient = problem.imbalance(point)
        solve = feature_system(problem, problem.A, np.where(curved, problem.q, np.inf), hard, stiffness)
        step = solve(np.zeros((len(residual), 1)), gradient[:, None])[1][:, 0]
        change, descent, length = problem.A.dot(step), gradient.dot(step), 1.0
        for _ in range(MAX_SHORTENINGS):
            beta = slope(residual - length * change)
            ascent = step.dot(problem.ridge * (point.theta + length * step) + problem.cost) - beta.dot(change)
            if ascent <= 0.5 * abs(descent) + problem.rounding(point) * np.abs(beta).sum():
                break
            length *= max(0.05, descent / (descent - ascent))
        else:
            return None
        residual -= length * change
        point = Solution(beta, point.theta + length * step)
        run.n_iter += 1
        run.report(problem, point)
        lower, upper = problem.edges(beta)
        before, curved = curved, lower == upper
        if length == 1 and (
            np.array_equal(before, curved) or np.abs(change).max() <= problem.rounding(point)
        ):
            return point
    return point if run.exhausted else None
