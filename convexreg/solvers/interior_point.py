"""Mehrotra's predictor–corrector method (1992) on the dual box problem.

Its count of iterations, 10 to 25, hardly depends on C or on the conditioning of the data. An iteration
costs n·d² for d columns, or n³/3 with a kernel.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..problem import Point, Problem
from .kkt import feature_system, kernel_system
from .trace import Trace

MAX_ITERATIONS = 100
TO_BOUNDARY = 0.995  # of the longest step that keeps slacks and duals positive
PATIENCE = 20  # iterations without a gain of 30%
CONSTRAINT_START = 10  # a constraint holds back many rows, so its multiplier starts well above theirs
SIDES = np.array([[1.0], [-1.0]])  # a variable's rise widens its lower slack and narrows its upper one

Whole = Callable[[Point], tuple[Problem, Point]]  # from a point of some rows to all the rows, and a point of those


def interior_point(
    problem: Problem, trace: Trace, accuracy: float = 1e-10, guess: Array | None = None, whole: Whole | None = None
) -> Point:
    """A point near the optimum, strictly inside the box. ``guess`` is an estimate of θ."""
    if problem.gram is None and isinstance(problem.A, np.ndarray):
        problem = replace(problem, A=np.asfortranarray(problem.A))  # long columns are quicker than short rows
    path, unit = _Path(problem, guess), problem.box_scale * problem.y_scale
    least_error, stalled = np.inf, 0
    for _ in range(trace.allowance(MAX_ITERATIONS)):
        residual, products = problem.residual(path.point), path.slack * path.dual
        gap = products.sum()
        at_stake = np.abs(path.point.beta).dot(np.minimum(np.abs(residual), problem.y_scale))  # outliers aside
        if gap < accuracy * (at_stake + accuracy * unit) and path.infeasibility < accuracy:
            break
        error = max(gap / (path.n_bounds * unit), path.infeasibility)
        least_error, stalled = (error, 0) if error < 0.7 * least_error else (least_error, stalled + 1)
        if stalled > PATIENCE or not path.advance(residual, products, gap):
            break
        trace.n_iter += 1
        shown = (problem, path.point) if whole is None or trace.history is None else whole(path.point)
        trace.report("interior point", *shown)
    return path.point


class _Pieces:
    """The multipliers as variables with linear costs: a row with a tube has a second, negative, piece."""

    def __init__(self, problem: Problem) -> None:
        lo, hi, epsilon = problem.lo, problem.hi, problem.epsilon
        tube = epsilon > 0
        self.n = len(tube)
        self.second = slice(None) if tube.all() else tube.nonzero()[0]
        self.cost = np.concatenate([epsilon, -epsilon[self.second]])
        lower = np.concatenate([np.where(tube, 0.0, lo), lo[self.second]])
        self.bounds = np.array([lower, np.concatenate([hi, np.zeros_like(hi[self.second])])])

    def to_rows(self, values: Array) -> Array:
        if len(values) == self.n:
            return values
        total = values[: self.n].copy()
        total[self.second] += values[self.n :]
        return total

    def from_rows(self, values: Array) -> Array:
        return values if len(self.cost) == self.n else np.concatenate([values, values[self.second]])

    def centre(self, distance: float) -> Array:
        """The middle of each range, or ``distance`` from its one finite end."""
        lower, upper = self.bounds
        no_lower, no_upper = np.isinf(self.bounds)
        lower = np.where(no_lower, np.where(no_upper, -distance, upper - 2 * distance), lower)
        return (lower + np.where(no_upper, lower + 2 * distance, upper)) / 2


class _Path:
    """An iterate: the pieces ``x``, and for each of their two bounds a ``slack`` and its multiplier, the ``dual``.

    Invariant: slacks are positive, and so are the duals of finite bounds. An infinite bound has dual zero.
    """

    def __init__(self, problem: Problem, guess: Array | None) -> None:
        self.problem = problem
        self.pieces = pieces = _Pieces(problem)
        self.finite = finite = np.isfinite(pieces.bounds)
        self.all_finite = finite.all()
        self.n_bounds = max(int(np.count_nonzero(finite)), 1)
        self.proximal_weight = problem.y_scale / problem.box_scale
        self.equations = ~finite.any(axis=0)[: pieces.n] & (problem.q == 0)
        self.least_ratio = np.where(finite.any(axis=0), 0.0, 1e-12 * self.proximal_weight)
        self.infeasibility = 1.0  # the share that is left of the equations' first error

        self.x = pieces.centre(CONSTRAINT_START * problem.box_scale)
        self.slack = np.where(finite, SIDES * (self.x - pieces.bounds), 1.0)
        self.point = Point(pieces.to_rows(self.x), np.zeros(len(problem.ridge)) if guess is None else guess)
        gain = pieces.from_rows(problem.y - problem.A.dot(self.point.theta)) - pieces.cost
        typical_gain = max(float(np.median(np.abs(gain))), (1.0 if guess is None else 1e-3) * problem.y_scale)
        self.dual = (np.maximum(-SIDES * gain, 0.0) + typical_gain) * finite
        if problem.has_constraints:
            self.dual *= np.minimum(1.0, problem.box_scale / self.slack)

    def advance(self, residual: Array, products: Array, gap: float) -> bool:
        """Take one step, and say whether it was finite."""
        problem, pieces = self.problem, self.pieces
        if problem.has_squares:
            residual = residual - problem.q * self.point.beta
        gain = pieces.from_rows(residual) - pieces.cost
        newton_step = self._newton()

        # The predictor aims at zero complementarity. With u = Δslack/slack, Δdual/dual is −1 − u.
        _, u, _ = newton_step(gain)
        length = 1 / max(1.0, -u.min(), 1 + u.max())
        curvature = products * u * (1 + u)
        predicted = max((1 - length) * gap - length**2 * curvature.sum(), 0.0)
        centring = (predicted / gap) ** 3 * gap / self.n_bounds if gap else 0.0
        if length < 0.1:  # a predictor that goes nowhere says little about the path's curvature
            curvature *= 10 * length

        # The corrector aims at the central path, and allows for that curvature.
        wanted = self._finite_only((centring + curvature) / self.slack)
        d_x, u, d_theta = newton_step(gain + wanted[0] - wanted[1])
        d_dual = wanted - self.dual * (1 + u)
        fall = -min(u.min(), (d_dual / (self.dual if self.all_finite else self.dual + ~self.finite)).min())
        if not np.isfinite(d_theta.sum() + fall):
            return False
        length = min(1.0, TO_BOUNDARY / max(fall, 1e-3))
        self.x = self.x + length * d_x
        self.slack *= 1 + length * u
        self.dual += length * d_dual
        self.point = Point(pieces.to_rows(self.x), self.point.theta + length * d_theta)
        self.infeasibility *= 1 - length
        return True

    def _newton(self) -> Callable[[Array], tuple[Array, Array, Array]]:
        """Factor the KKT system. The result takes the force on each piece to Δx, Δslack/slack and Δθ."""
        problem, pieces = self.problem, self.pieces
        ratio = self.dual / self.slack
        softness = 1 / (ratio[0] + ratio[1] + self.least_ratio)
        row_diagonal = 1 / pieces.to_rows(softness)
        imbalance, diagonal = problem.imbalance(self.point)[:, None], row_diagonal + problem.q
        if problem.gram is None:
            solve = feature_system(problem, problem.A, diagonal, self.equations, self.proximal_weight)
        else:
            solve = kernel_system(problem, diagonal, self.proximal_weight)

        def step(force: Array) -> tuple[Array, Array, Array]:
            g = pieces.to_rows(softness * force) * row_diagonal
            d_beta, d_theta = solve(g[:, None], imbalance)
            d_x = softness * (force - pieces.from_rows(g - d_beta[:, 0] * row_diagonal))
            if not self.all_finite:
                d_x[: pieces.n][self.equations] = d_beta[self.equations, 0]
            return d_x, self._finite_only(SIDES * d_x / self.slack), d_theta[:, 0]

        return step

    def _finite_only(self, values: Array) -> Array:
        return values if self.all_finite else values * self.finite
