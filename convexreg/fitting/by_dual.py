"""Solve, add the constraints that the answer breaks, and repeat. Most models have none, and take one round.

Shapes and non-crossing curves are very many constraints, of which few bind. Each round's optimum bounds the
true one from below, so the first answer that breaks nothing is optimal.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..errors import ConvergenceError
from ..features import Predictor
from ..problem import Point, Problem
from ..solvers.driver import solve
from ..solvers.feasibility import on_constraints
from ..solvers.relaxations import with_hard_margin
from ..solvers.trace import Run
from .layout import Layout, by_curve
from .result import Fit, Textbook, Training
from .route import for_osqp, osqp_start

if TYPE_CHECKING:
    from .through_cvxpy import Custom

MAX_ROUNDS = 300
CROSSING = 1e-10  # of y's spread: curves that cross by less do so by rounding
CROSSINGS_PER_ROUND = 500


def solve_with_cuts(
    training: Training,
    layout: Layout,
    base: Problem,
    run: Run,
    rules: Any,
    custom: "Custom | None",
    warm: Point | None,
    textbook: "Textbook | None",
) -> Fit:
    """The fit of ``base`` under its ``rules``, with its curves kept apart."""
    textbook, constrained, route = for_osqp(textbook, training, layout.n_curves, run), None, "structured"
    if textbook is not None and run.solver == "osqp":
        warm = None
    if textbook is not None and layout.n_curves > 1:  # the textbook keeps the curves apart on every row
        layout = replace(layout, crossings=np.argwhere(np.ones((layout.n_rows, layout.n_curves - 1))))
    if rules or custom:
        from .constrained import Constrained  # imports CVXPY

        for rule in rules:
            rule.measure_in(_y_scale(training, base))
        constrained = Constrained(training, layout, len(base.ridge), rules, custom)
    if warm is not None and (len(warm.theta) != len(base.ridge) or len(warm.beta) != len(base.y) and not rules):
        warm = None

    for _ in range(MAX_ROUNDS):
        apart = layout.kept_apart(base)
        osqp = osqp_start(textbook, training, layout)
        if constrained:
            solved, problem = constrained.solve(apart, run, osqp, warm)
        else:
            solved, problem = solve(apart, run, osqp, warm), apart
            solved = with_hard_margin(apart, solved, run, osqp if run.solver == "osqp" else None)
            if solved.certificate.ok and layout.objective.l1:
                solved = on_constraints(apart, solved, 0, np.zeros(0), run.tol)
        fields, route = layout.fields(solved.point), route if solved.warm else solved.solver
        residual = (problem or apart).residual(solved.point) if solved.residual is None else solved.residual
        fields["residual"] = by_curve(residual, layout.n_rows, layout.objective) if layout.n_rows else None
        if not solved.certificate.ok or layout.n_curves == 1 and not rules:
            break
        crossed = _crossings(layout, problem or apart, solved.point, CROSSING * base.y_scale)
        if not _tighten(rules, fields["predictor"]) and not len(crossed):
            break
        if len(crossed):
            known = [] if layout.crossings is None else [layout.crossings]
            layout = replace(layout, crossings=np.vstack([*known, crossed]))
        warm = Point(np.pad(solved.point.beta, (0, len(crossed))), solved.point.theta)
        textbook = textbook if run.solver == "osqp" else None
    else:
        raise ConvergenceError(
            f"A shape was still broken between the samples after {MAX_ROUNDS} rounds of cuts. "
            "Use a smoother kernel or basis, or name the points with at=."
        )
    return Fit(
        objective=layout.objective,
        certificate=solved.certificate.rescaled(layout.objective.unit),
        solver=route,
        n_iter=run.n_iter,
        point=solved.point,
        y_scale=None if layout.objective.loss.is_squared else base.y_scale,
        problem=None if problem is base and layout.n_rows else problem,
        crossings=layout.crossings,
        through_cvxpy=problem is None,
        rules=rules,
        prices=constrained.prices if constrained else (),
        factor=None if layout.n_rows else training.squares.factor,
        **fields,
    )


def _y_scale(training: Training, problem: Problem) -> float:
    """The spread of y that shapes are held to: its standard deviation, or less if outliers inflate that."""
    if training.statistics is not None or problem.q[0] and np.isinf(problem.hi[0]):
        factor = training.squares.factor
        return float(np.linalg.norm(factor.R[1:, -1]) / factor.weight**0.5) or problem.y_scale
    return min(float(np.std(training.data.y)) or np.inf, problem.y_scale)


def _crossings(layout: Layout, problem: Problem, point: Point, tolerance: float) -> Array:
    """The (row, lower curve) pairs, not yet constrained, at which curves cross worst."""
    if layout.n_curves == 1:
        return np.zeros((0, 2), int)
    curves = problem.A.dot(point.theta) + problem.product(point)  # an outlier's residual has lost these digits
    overlap = -np.diff(by_curve(curves, layout.n_rows, layout.objective), axis=1)
    if layout.crossings is not None:
        overlap[tuple(layout.crossings.T)] = 0.0
    pairs = np.argwhere(overlap > tolerance)
    return pairs[np.argsort(-overlap[tuple(pairs.T)])[:CROSSINGS_PER_ROUND]]


def _tighten(rules: Any, predictor: Predictor) -> bool:
    """Let every curve's guards cut, and say whether any did."""

    def curve(k: int) -> Any:
        return lambda X: predictor(X).reshape(len(X), -1)[:, k]

    rounding = 1e-15 * np.abs(predictor.b).max()
    return sum(rule.tighten(curve(k), rounding) for k, rule in enumerate(rules)) > 0
