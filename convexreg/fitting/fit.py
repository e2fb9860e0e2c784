"""The one entry to fitting: choose the form of the problem, solve it, and accept only a certified answer."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array, dense
from ..design import FeatureDesign, KernelDesign
from ..errors import ConvergenceError, ConvergenceWarning, warn
from ..kernels import Linear, Precomputed
from ..losses import Objective
from ..problem import Problem, Solution
from ..solvers.choice import Solved, solve
from ..solvers.run import Run
from ..threads import own_threads
from .frame import Frame, assemble, assemble_reduced
from .records import Fit, Training
from .squares import fit_lasso, fit_ridge

if TYPE_CHECKING:
    from .constrained import Custom

MAX_CUT_ROUNDS = 300
SHAPE_TOLERANCE = 4e-8  # of y's spread at each scale of a guard's search; all scales together stay under 1e-6
CROSSING = 1e-10  # of y's spread: curves that cross by less do so by rounding


def fit(
    training: Training,
    objective: Objective,
    run: Run,
    constraints: Any = None,
    custom: "Custom | None" = None,
    warm: Fit | None = None,
) -> Fit:
    """Minimise the objective. ``warm`` is a fit of a similar objective to the same rows."""
    try:
        with own_threads, np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            result = _fit(training, objective, run, constraints, custom, warm)
            if not result.certificate.ok and not run.exhausted and isinstance(training.design, KernelDesign):
                if monomials := training.design.monomials():
                    result = _fit(
                        replace(training, design=monomials), objective, run, constraints, custom, None
                    )
        run.show(result.certificate.gap)
    finally:
        run.close()
    if not result.certificate.ok:
        if not run.exhausted:
            raise ConvergenceError(_cause(training, result, run))
        warn(
            f"Stopped at max_iter={run.max_iter} with a relative gap of {result.certificate.gap:.1e}, so the model "
            "is not optimal. Raise max_iter, or set it to -1 for no limit.",
            ConvergenceWarning,
        )
    return result


def _fit(
    training: Training,
    objective: Objective,
    run: Run,
    constraints: Any,
    custom: "Custom | None",
    warm: Fit | None,
) -> Fit:
    squared, rules = np.isinf(objective.loss.hi) and custom is None, ()
    if constraints:
        training, rules = _with_rules(training, objective, constraints)
    if squared and isinstance(training.design, FeatureDesign):
        if not rules:
            return (
                fit_lasso(training, objective, run, warm)
                if objective.l1
                else fit_ridge(training, objective, run)
            )
        frame, problem = assemble_reduced(training, objective)
    else:
        frame, problem = assemble(training, objective)
    return _cut_until_feasible(training, frame, problem, run, rules, custom, warm and warm.point)


def _with_rules(training: Training, objective: Objective, constraints: Any) -> tuple[Training, Any]:
    """The rules of each curve, and explicit features that can follow them."""
    from ..constraints.rules import Rules  # imports CVXPY

    design, several = training.design, len(objective.losses) > 1
    linear = (
        design.features.is_linear if isinstance(design, FeatureDesign) else isinstance(design.kernel, Linear)
    )
    rules = tuple(
        Rules(constraints, training.domain, linear, f" @ {loss.hi:g}" * several) for loss in objective.losses
    )
    if isinstance(design, KernelDesign):
        training = replace(training, design=design.explicit(None if linear else rules[0].anchors()))
    return training, rules


def _cut_until_feasible(
    training: Training,
    frame: Frame,
    base: Problem,
    run: Run,
    rules: Any,
    custom: "Custom | None",
    warm: Solution | None,
) -> Fit:
    """Solve, add the constraints that the answer breaks, and repeat. Most models have none, and take one round.

    Each round's optimum bounds the true one from below, so the first answer that breaks nothing is optimal.
    """
    use_osqp, constrained = (
        run.starts_with_osqp(training.n_rows * frame.n_curves, len(frame.centre) // 2),
        None,
    )
    if rules or custom:
        from .constrained import Constrained  # imports CVXPY

        constrained = Constrained(training, frame, len(base.ridge), rules, custom)
    if warm is not None and (
        len(warm.theta) != len(base.ridge) or len(warm.beta) != len(base.y) and not rules
    ):
        warm = None
    route, problem = None, base
    for _ in range(MAX_CUT_ROUNDS):
        extended = frame.kept_apart(base)
        solved, problem = (
            constrained.solve(extended, run, use_osqp, warm)
            if constrained
            else (solve(extended, run, use_osqp, warm), extended)
        )
        fields, route = frame.fields(solved.point), route or solved.solver
        residual = _residuals(frame, problem or extended, solved)
        if not solved.certificate.ok:
            break
        crossed = _crossings(
            frame,
            residual,
            CROSSING * base.spread + 16 * base.rounding(solved.point)
            if base.gram is None
            else CROSSING * base.spread,
        )
        if not _tighten(rules, fields["predictor"], training, base) and not len(crossed):
            break
        if len(crossed):
            frame = replace(
                frame, crossings=crossed if frame.crossings is None else np.vstack([frame.crossings, crossed])
            )
        warm = Solution(np.pad(solved.point.beta, (0, len(crossed))), solved.point.theta)
        use_osqp = run.solver == "osqp"
    else:
        raise ConvergenceError(
            f"A shape was still broken between the samples after {MAX_CUT_ROUNDS} rounds of cuts. "
            "Use a smoother kernel or basis, or name the points with at=."
        )
    return Fit(
        objective=frame.objective,
        certificate=solved.certificate.rescaled(frame.objective.unit),
        solver=route if solved.solver != "clarabel" else solved.solver,
        n_iter=run.n_iter,
        residual=residual,
        point=solved.point,
        problem=problem if problem is not base or not frame.n_rows else None,
        crossings=frame.crossings,
        through_cvxpy=problem is None,
        rules=rules,
        prices=constrained.prices if constrained else (),
        factor=None if frame.n_rows else training.squares.factor,
        **fields,
    )


def _residuals(frame: Frame, problem: Problem, solved: Solved) -> Array | None:
    """y − f(x) on the training rows, with a column for each of several curves."""
    if not frame.n_rows:
        return None
    residual = problem.residual(solved.point) if solved.residual is None else solved.residual
    copies = residual[: frame.n_rows * max(frame.n_curves, frame.n_levels)].reshape(-1, frame.n_rows)
    return copies.T if frame.n_curves > 1 else copies[0] if len(copies) == 1 else copies.mean(axis=0)


def _crossings(frame: Frame, residual: Array | None, tolerance: float) -> Array:
    """The (row, lower curve) pairs, not yet constrained, at which curves cross worst."""
    if frame.n_curves == 1 or residual is None:
        return np.zeros((0, 2), int)
    overlap = np.diff(residual, axis=1)
    if frame.crossings is not None:
        overlap[tuple(frame.crossings.T)] = 0.0
    worst = np.argsort(-overlap, axis=None)[: min(np.count_nonzero(overlap > tolerance), 500)]
    return np.column_stack(np.unravel_index(worst, overlap.shape))


def _tighten(rules: Any, predictor: Any, training: Training, problem: Problem) -> bool:
    if not any(rule.guards for rule in rules):
        return False
    y = training.data.y
    spread = min(np.std(y) or np.inf, problem.spread) if len(y) else problem.spread

    def curve(k: int) -> Any:
        return lambda X: predictor(X).reshape(len(X), -1)[:, k]

    tolerance = SHAPE_TOLERANCE * spread + 1e-15 * np.abs(predictor.b).max()
    return sum(rule.tighten(curve(k), tolerance) for k, rule in enumerate(rules)) > 0


def _cause(training: Training, result: Fit, run: Run) -> str:
    """Why nothing passed, and what to rescale."""
    certificate, data, objective = result.certificate, training.data, result.objective
    message = (
        f"No answer passed the certificate: the best had a relative gap of {certificate.gap:.1e} (tol={run.tol:g}) "
        f"and an infeasibility of {max(certificate.primal_residual, certificate.dual_residual):.1e}."
    )
    if certificate.floor > run.tol:
        message += f" Rounding in float64 can hide a gap of {certificate.floor:.0e} in this problem."
    remedies = ["use solver='auto'"] if run.solver == "osqp" else []
    if len(data.y) and not isinstance(result.kernel, Precomputed):
        sizes = dense(abs(data.X).max(axis=0)).ravel()
        remedies.append(
            f"standardise X, whose column {data.names[sizes.argmax()]!r} reaches {sizes.max():.3g}"
        )
    if objective.l2:
        remedies.append(
            f"lower C from {objective.C:g}"
            if objective.loss.lo == -1 and objective.l2 == 1
            else "raise alpha"
        )
    return f"{message} To mend it, {', or '.join(remedies or ['rescale the data'])}."
