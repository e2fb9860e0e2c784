"""The general route: lower the model to the solvers' problem, solve that, and read the fit from its point."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..certificates.certificate import ZERO
from ..certificates.fenchel import Solution
from ..design import KernelDesign
from ..features import KernelFeatures
from ..problem import Problem
from ..solvers.feasibility import on_constraints
from .by_levels import level_by_level
from .cancelling import solve_resolving
from .closed_tube import with_closed_tube
from .layout import Layout
from .lowering import lower
from .remainder import with_kernel_remainder
from .result import DualOfFactor, DualOfRows, Evidence, Fit
from .swamping import refuse_swamped
from .task import Task, require_objective
from .with_cuts import Outcome, constraint_sets, solve_with_cuts


def fit_dual(task: Task) -> Fit:
    """The fit of any model."""
    model, design, trace = task.model, task.design, task.trace
    if by_levels := level_by_level(task):
        return with_kernel_remainder(read_dual(task, *by_levels), design)
    constraints = constraint_sets(model, design) if model.constraints else ()
    if constraints and isinstance(design, KernelDesign):  # explicit features can follow them
        design = design.explicit(None if design.is_linear else constraints[0].anchors())
        task = replace(task, design=design)
    problem, layout = lower(model, design)
    refuse_swamped(design, None if layout.by_factor else problem.column_size[: len(layout.centre)])

    warm = task.warm
    if warm is not None and (
        len(warm.theta) != len(problem.ridge) or len(warm.beta) != len(problem.y) and not constraints
    ):
        task = replace(task, warm=None)
    if trace.options.solver == "osqp" and task.by_osqp:
        task = replace(task, warm=None)
    if constraints or layout.n_curves > 1 or not model.lowerable:
        outcome = solve_with_cuts(task, problem, layout, constraints)
    elif closed := with_closed_tube(task, problem):
        outcome = closed
    else:
        solution = solve_resolving(problem, layout, trace, task.osqp(layout) if task.by_osqp else None, task.warm)
        if solution.certificate.ok and model.row_penalties:  # for the exact zeros
            solution = on_constraints(problem, solution, layout.n_loss_rows, np.zeros(0), trace.options.tol)
        outcome = Outcome(solution, problem, layout, solution.start)
    return with_kernel_remainder(read_dual(task, outcome, problem), design)


def read_dual(task: Task, outcome: Outcome, lowered: Problem) -> Fit:
    """The fit that a point stands for."""
    (solution, problem, layout, start, constraints, prices), model, design = outcome, task.model, task.design
    point, epsilon = solution.point, layout.epsilon(solution.point)
    function, w, coef, intercept = layout.function(point)
    residual, certificate = layout.by_curve(solution.residual), solution.certificate.rescaled(model.unit)
    if model.lowerable:  # or else through_cvxpy has checked each part
        # CVXPY's residuals are variables. For an exact fit they are zero, where the true ones are rounding.
        negligible = ZERO * model.unit * lowered.box_scale * lowered.y_scale if problem is None else 0.0
        require_objective(_objective(layout, solution, residual, w, epsilon), certificate, negligible)

    features = design.kernel if isinstance(design, KernelDesign) else design.explicit().features
    as_written = problem is None
    if problem is lowered and not layout.by_factor and not isinstance(features, KernelFeatures):
        problem = None  # the data give it again
    evidence: Evidence
    if layout.by_factor:
        evidence = DualOfFactor(features, w, point, problem, constraints, as_written, design.explicit().squares.factor)
    else:
        of_rows = layout.beta(point), layout.row_weights(point), residual + model.shift, lowered.y_scale
        evidence = DualOfRows(features, w, point, problem, constraints, as_written, *of_rows, layout.crossings)
    solver = start if start in ("osqp", "clarabel", "") else "structured"
    return Fit(
        model, model, function, certificate, task.trace, solver, coef, intercept, epsilon, prices, design.data, evidence
    )


def _objective(layout: Layout, solution: Solution, residual: Array, w: Array, epsilon: float) -> float:
    design = layout.design
    weight = np.full(layout.n_rows, design.total_weight) if layout.by_factor else design.data.weight
    if isinstance(design, KernelDesign):
        return (
            layout.model.objective(weight, residual, np.zeros(0), epsilon) + layout.model.l2 * solution.kernel_norm / 2
        )
    return layout.model.objective(weight, residual, w, epsilon)
