"""The one entry to fitting: choose the form of the problem, solve it, and accept only a certified answer."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import dense, typical
from ..design import FeatureDesign, KernelDesign
from ..errors import ConvergenceError, ConvergenceWarning, warn
from ..features import KernelFeatures
from ..kernels import Polynomial, Precomputed
from ..losses import Objective
from ..solvers.trace import Run
from ..threads import own_threads
from .by_dual import solve_with_cuts
from .by_factor import fit_lasso, fit_ridge
from .hard_margin import fit_hard_margin
from .lowering import assemble, assemble_reduced
from .remainder import with_kernel_remainder
from .result import Fit, Textbook, Training
from .route import NO_START
from .swamping import refuse_swamped

if TYPE_CHECKING:
    from .through_cvxpy import Custom

MAX_LASSO_ROWS = 1500  # the most coefficients whose L1 penalty is stated as dense rows
UNIT_SIZE = 30  # a column larger than this is worth naming as one to rescale


def fit(
    training: Training,
    objective: Objective,
    run: Run,
    constraints: Any = None,
    custom: "Custom | None" = None,
    warm: Fit | None = None,
    textbook: "Textbook | None" = None,
) -> Fit:
    """Minimise the objective. ``warm`` is a fit of a similar objective to the same rows."""
    if not objective.is_fittable:
        raise ValueError(
            f"The estimators' solvers cannot minimise {objective}. They take the squared loss with any penalty, and "
            "a loss with bounded slopes with an L2 penalty. State it in a ConvexRegressor."
        )

    def attempt(training: Training, objective: Objective, warm: Fit | None) -> Fit:
        result = _fit(training, objective, run, constraints, custom, warm, textbook)
        if result.certificate.ok or run.exhausted or constraints or not isinstance(training.design, KernelDesign):
            return result
        if (explicit := training.design.last_resort()) is None:
            return result
        own = textbook if callable(textbook) else None  # the kernel matrix has lost too many digits
        if textbook is not own and run.solver == "osqp":
            return result
        again = _fit(replace(training, design=explicit), objective, run, None, custom, None, own)
        return min(result, again, key=lambda candidate: candidate.certificate.badness)

    try:
        with own_threads, np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            result = (
                fit_hard_margin(training, objective, attempt)
                if np.isinf(objective.C)
                else attempt(training, objective, warm)
            )
        run.show(result.certificate.gap)
    finally:
        run.close()
    if not result.certificate.ok:
        if not run.exhausted or result.solver == "none":
            raise ConvergenceError(NO_START if result.solver == "none" else _cause(training, result, run))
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
    textbook: "Textbook | None",
) -> Fit:
    rules = ()
    if constraints:
        training, rules = _with_rules(training, objective, constraints)
    by_factor = objective.loss.is_squared and custom is None and isinstance(training.design, FeatureDesign)
    if by_factor and isinstance(training.design, FeatureDesign) and isinstance(training.design.matrix, np.ndarray):
        typical_weight = typical(training.data.weight) if training.statistics is None else 1.0
        refuse_swamped(training, training.squares.magnitude / (training.n_rows * typical_weight) ** 0.5, weighted=True)
    if not by_factor:
        layout, problem = assemble(training, objective)
        refuse_swamped(training, problem.column_size[: len(layout.centre)], weighted=False)
    elif not rules and not objective.l1:
        return with_kernel_remainder(fit_ridge(training, objective, run, textbook), training)
    else:
        if not rules:
            lasso = fit_lasso(training, objective, run, warm, textbook)
            if lasso.certificate.ok or run.exhausted or len(np.asarray(lasso.w)) > MAX_LASSO_ROWS:
                return lasso
            warm = None  # XᵀX has lost too many digits, so state the penalty as rows
        layout, problem = assemble_reduced(training, objective)
    result = solve_with_cuts(training, layout, problem, run, rules, custom, warm.point if warm else None, textbook)
    if isinstance(result.features, KernelFeatures) and not result.through_cvxpy:
        result = replace(result, problem=result.problem or problem)
    return with_kernel_remainder(result, training)


def _with_rules(training: Training, objective: Objective, constraints: Any) -> tuple[Training, Any]:
    """The rules of each curve, and explicit features that can follow them."""
    from ..constraints.constraint_set import ConstraintSet  # imports CVXPY

    design, several = training.design, len(objective.losses) > 1
    suffixes = [f" @ {loss.hi:g}" * several for loss in objective.losses]
    rules = tuple(ConstraintSet(constraints, training.domain, design.is_linear, suffix) for suffix in suffixes)
    if isinstance(design, KernelDesign):
        training = replace(training, design=design.explicit(None if design.is_linear else rules[0].anchors()))
    return training, rules


def _cause(training: Training, result: Fit, run: Run) -> str:
    """Why nothing passed, and what to change."""
    certificate, data, objective = result.certificate, training.data, result.objective
    sentences = [certificate.failure]
    if result.through_cvxpy and certificate.gap > 1e-2:
        sentences.append("The objective may be unbounded below.")
    remedies = ["use solver='auto'"] if run.solver == "osqp" else []
    if len(data.y) and not isinstance(result.kernel, Precomputed):
        sizes = dense(abs(data.X).max(axis=0)).ravel()
        if sizes.max() > UNIT_SIZE or isinstance(result.kernel, Polynomial):
            remedies.append(f"standardise X, whose column {data.names[sizes.argmax()]!r} reaches {sizes.max():.3g}")
    if not certificate.resolved and not (objective.l2 or objective.l1 or result.through_cvxpy):
        remedies.append("drop one of any columns that are nearly dependent")
    if any(rule.generators for rule in result.rules):
        remedies.append("use a smoother kernel or basis, or give the shape at=")
    if objective.l2 == 1 and objective.loss.lo == -1:
        remedies.append(f"lower C from {objective.C:g}")
    elif objective.l2 or objective.l1:
        remedies.append("raise alpha")
    if not certificate.resolved and max(certificate.gap, certificate.infeasibility) <= certificate.floor < 1:
        remedies.append(f"accept tol={10 ** np.ceil(np.log10(certificate.floor)):g}")
    return " ".join([*sentences, f"To mend it, {', or '.join(remedies or ['rescale X and y'])}."])
