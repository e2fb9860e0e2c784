"""Mehrotra's predictor–corrector method on the dual box problem.

Its count of iterations, 10 to 25, hardly depends on C or on the conditioning of the data. An iteration
costs n·d² for d columns, or n³/3 with a kernel.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..problem import Problem, Solution
from .kkt import KernelFactor, Solve, feature_system
from .run import Run

MAX_ITERATIONS = 100
TO_BOUNDARY = 0.995  # of the longest step that keeps slacks and their multipliers positive
PATIENCE = 20  # iterations without a gain of 30%
CONSTRAINT_START = 10  # a constraint holds back many rows, so its multiplier starts well above theirs
SIDES = np.array([[1.0], [-1.0]])  # a variable's rise widens its lower slack and narrows its upper one


class _Pieces:
    """The multipliers as variables with linear costs: a row with a tube has a second, negative, piece."""

    def __init__(self, problem: Problem) -> None:
        tube = problem.epsilon > 0
        self.n, self.second = len(tube), slice(None) if tube.all() else tube.nonzero()[0]
        lo, hi, epsilon = problem.lo, problem.hi, problem.epsilon
        self.cost = np.concatenate([epsilon, -epsilon[self.second]])
        lower = np.concatenate([np.where(tube, 0.0, lo), lo[self.second]])
        self.bounds = np.array([lower, np.concatenate([hi, np.zeros_like(hi[self.second])])])

    def to_rows(self, values: Array) -> Array:
        total = values[: self.n].copy()
        total[self.second] += values[self.n :]
        return total

    def from_rows(self, values: Array) -> Array:
        return np.concatenate([values, values[self.second]])


def interior_point(
    problem: Problem, run: Run, accuracy: float = 1e-10, guess: Array | None = None
) -> Solution:
    """A point near the optimum, strictly inside the box. ``guess`` is an estimate of θ."""
    if problem.gram is None and isinstance(problem.A, np.ndarray):
        problem = replace(problem, A=np.asfortranarray(problem.A))  # long columns are quicker than short rows
    pieces = _Pieces(problem)
    scale, finite = problem.box_scale, np.isfinite(pieces.bounds)
    stiffness, n_bounds, all_finite = problem.spread / scale, max(np.count_nonzero(finite), 1), finite.all()
    equality = ~finite.any(axis=0)[: pieces.n] & (problem.q == 0)
    unbounded = np.where(finite.any(axis=0), 0.0, 1e-12 * stiffness)

    x = _centre(pieces.bounds, scale * CONSTRAINT_START)
    slack = np.where(finite, SIDES * (x - pieces.bounds), 1.0)
    point = Solution(pieces.to_rows(x), np.zeros(len(problem.ridge)) if guess is None else guess)
    gain = pieces.from_rows(problem.y - problem.A.dot(point.theta)) - pieces.cost
    typical_gain = max(np.median(np.abs(gain)), (1.0 if guess is None else 1e-3) * problem.spread)
    price = (np.maximum(-SIDES * gain, 0.0) + typical_gain) * finite
    price *= np.minimum(1.0, scale / slack) if problem.has_constraints else 1.0
    infeasibility, least_error, stalled = 1.0, np.inf, 0

    for _ in range(run.allowance(MAX_ITERATIONS)):
        residual, imbalance = problem.residual(point), problem.imbalance(point)[:, None]
        products = slack * price
        total = products.sum()
        at_stake = np.abs(point.beta).dot(
            np.minimum(np.abs(residual), problem.spread)
        )  # outliers do not count
        error = max(total / (at_stake + accuracy * scale * problem.spread), infeasibility)
        progress = max(total / (n_bounds * scale * problem.spread), infeasibility)
        stalled = 0 if progress < 0.7 * least_error else stalled + 1
        least_error = progress if not stalled else least_error
        if error < accuracy or stalled > PATIENCE:
            break

        gain = pieces.from_rows(residual - problem.q * point.beta) - pieces.cost
        ratio = price / slack
        softness = 1 / (ratio[0] + ratio[1] + unbounded)
        row_stiffness = 1 / pieces.to_rows(softness)
        solve = _system(problem, row_stiffness + problem.q, equality, stiffness)

        def direction(push: Array) -> tuple[Array, Array, Array]:
            """Newton's step for the pieces, their slacks and θ, when ``push`` is the force on each piece."""
            g = pieces.to_rows(softness * push) * row_stiffness  # noqa: B023
            d_beta, d_theta = solve(g[:, None], imbalance)  # noqa: B023
            d_x = softness * (push - pieces.from_rows(g - d_beta[:, 0] * row_stiffness))  # noqa: B023
            if not all_finite:
                d_x[: pieces.n][equality] = d_beta[equality, 0]
            relative = SIDES * d_x / slack  # noqa: B023
            return d_x, relative if all_finite else relative * finite, d_theta[:, 0]

        # The predictor aims at zero complementarity. With u = Δslack/slack, Δprice/price is −1 − u.
        _, u, _ = direction(gain)
        length = 1 / max(1.0, -u.min(), 1 + u.max())
        second_order = products * u * (1 + u)
        predicted = (1 - length) * total - length**2 * second_order.sum()
        centring = (max(predicted, 0.0) / total) ** 3 * total / n_bounds if total else 0.0

        second_order *= min(1.0, 10 * length)  # a predictor that goes nowhere says little about curvature

        # The corrector aims at the central path, and allows for the predictor's curvature.
        wanted = (
            (centring + second_order) / slack if all_finite else (centring + second_order) * finite / slack
        )
        d_x, u, d_theta = direction(gain + wanted[0] - wanted[1])
        d_price = wanted - price * (1 + u)
        shrinkage = -min(u.min(), (d_price / (price if all_finite else price + ~finite)).min())
        length = min(1.0, TO_BOUNDARY / max(shrinkage, 1e-3))
        if not np.isfinite(d_theta.sum() + shrinkage):
            break
        x += length * d_x
        slack *= 1 + length * u
        price += length * d_price
        point = Solution(pieces.to_rows(x), point.theta + length * d_theta)
        infeasibility *= 1 - length
        run.n_iter += 1
        run.report(problem, point)
    return point


def _centre(bounds: Array, scale: float) -> Array:
    """The middle of each range, or a typical distance from its one finite end."""
    lower, upper = bounds
    no_lower, no_upper = np.isinf(bounds)
    lower = np.where(no_lower, np.where(no_upper, -scale, upper - 2 * scale), lower)
    return (lower + np.where(no_upper, lower + 2 * scale, upper)) / 2


def _system(problem: Problem, diagonal: Array, equality: Array, stiffness: float) -> Solve:
    if problem.gram is None:
        return feature_system(problem, problem.A, diagonal, equality, stiffness)
    return KernelFactor(problem, np.arange(len(diagonal)), diagonal, stiffness).system()
