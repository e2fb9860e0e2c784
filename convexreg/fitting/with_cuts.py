"""Solve, add the constraints that the answer breaks, and repeat: the cutting-plane method (Kelley, 1960).

Shapes and non-crossing curves are very many constraints, of which few bind. Each round's optimum bounds the
true one from below, so the first answer that breaks nothing is optimal.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array, Matrix
from ..certificates.fenchel import Solution
from ..design import Design
from ..errors import ConvergenceError
from ..features import Function
from ..model import Model
from ..problem import Point, Problem
from .cancelling import solve_resolving
from .layout import Layout
from .result import Price
from .task import Task

if TYPE_CHECKING:
    from ..constraints.constraint_set import ConstraintSet

MAX_ROUNDS = 300
CROSSING = 1e-10  # of the targets' scale: curves that cross by less do so by rounding
CROSSINGS_PER_ROUND = 500


class Outcome(NamedTuple):
    """A solution, with the ``problem`` that it solves unless CVXPY stated that, and the last ``start`` from afar."""

    solution: Solution
    problem: Problem | None
    layout: Layout
    start: str
    constraints: "tuple[ConstraintSet, ...]" = ()
    prices: tuple[Price, ...] = ()


def constraint_sets(model: Model, design: Design) -> "tuple[ConstraintSet, ...]":
    """The constraints of each curve."""
    from ..constraints.constraint_set import ConstraintSet  # imports CVXPY

    suffixes = [f" @ {loss.hi:g}" * (len(model.losses) > 1) for loss in model.losses]
    return tuple(ConstraintSet(model.constraints, design.domain, design.is_linear, suffix) for suffix in suffixes)


def solve_with_cuts(task: Task, base: Problem, layout: Layout, constraints: "tuple[ConstraintSet, ...]") -> Outcome:
    """The optimum of ``base`` under its constraints, with its curves kept apart."""
    trace, warm, by_osqp, constrained, start = task.trace, task.warm, task.by_osqp, None, "warm"
    if by_osqp and layout.n_curves > 1:  # the textbook keeps the curves apart on every row
        layout = replace(layout, crossings=np.argwhere(np.ones((layout.n_rows, layout.n_curves - 1))))
    if constraints or not task.model.lowerable:
        from .constrained import Constrained  # imports CVXPY

        for curve in constraints:
            curve.measure_in(_y_scale(layout, base))
        constrained = Constrained(layout, len(base.ridge), constraints)

    for _ in range(MAX_ROUNDS):
        apart, osqp = layout.kept_apart(base), task.osqp(layout) if by_osqp else None
        if constrained:
            solution, problem, prices = constrained.solve(apart, trace, osqp, warm)
        else:
            solution, problem, prices = solve_resolving(apart, layout, trace, osqp, warm), apart, ()
        start = start if solution.start == "warm" else solution.start
        outcome = Outcome(solution, problem, layout, start, constraints, prices)
        if not solution.certificate.ok:
            return outcome
        crossed = np.zeros((0, 2), int)
        if layout.n_curves > 1:  # by the fitted values, since an outlier's residual has lost these digits
            fitted = layout.by_curve((problem or apart).fitted(solution.point))
            crossed = new_crossings(layout, fitted, CROSSING * base.y_scale)
        if not (constraints and _tighten(constraints, layout.function(solution.point)[0])) and not len(crossed):
            return outcome
        if len(crossed):
            layout = layout.with_crossings(crossed)
        warm = Point(np.pad(solution.point.beta, (0, len(crossed))), solution.point.theta)
        by_osqp &= trace.options.solver == "osqp"
    raise ConvergenceError(
        f"A shape was still broken between the samples after {MAX_ROUNDS} rounds of cuts. "
        "Use a smoother kernel or basis, or name the points with at=."
    )


def _y_scale(layout: Layout, problem: Problem) -> float:
    """The scale that shapes are held to: the standard deviation of y, or less if outliers inflate that."""
    if layout.model.loss.is_bounded:
        return min(float(np.std(layout.design.data.y)) or np.inf, problem.y_scale)
    factor = layout.design.explicit().squares.factor
    return float(np.linalg.norm(factor.R[1:, -1]) / factor.weight**0.5) or problem.y_scale


def new_crossings(layout: Layout, fitted: Array, tolerance: float) -> Array:
    """The (row, lower curve) pairs, not yet constrained, at which the columns of ``fitted`` cross worst."""
    overlap = fitted[:, :-1] - fitted[:, 1:]
    if layout.crossings is not None:
        overlap[tuple(layout.crossings.T)] = 0.0
    pairs = np.argwhere(overlap > tolerance)
    return pairs[np.argsort(-overlap[tuple(pairs.T)])[:CROSSINGS_PER_ROUND]]


def _tighten(constraints: "tuple[ConstraintSet, ...]", function: Function) -> bool:
    """Let every curve's shapes cut, and say whether any did."""
    rounding, cut = 1e-15 * np.abs(function.b).max(), False
    for k, curve in enumerate(constraints):

        def predict(X: Matrix, k: int = k) -> Array:
            return function(X).reshape(len(X), -1)[:, k]

        cut |= curve.tighten(predict, rounding)
    return cut
