"""``verify()``: recompute the certificate, solve afresh without the fit's solver or polish, and compare."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..arrays import EPS, Array, squared_norms
from ..certificates.certificate import Certificate
from ..certificates.fenchel import certify
from ..certificates.least_squares import Slope, certify_each, certify_lasso, certify_ridge
from ..fitting.cancelling import in_extra_precision
from ..fitting.lowering import lower
from ..fitting.remainder import with_kernel_remainder
from ..fitting.result import ByColumns, ClosedForm, Dual, DualOfRows
from ..formulations.general import box_dual
from ..problem import Point
from .as_stated import as_stated
from .comparing import VALUES, Comparer
from .textbook_checks import textbook_checks
from .verification import Check, Verification, compare
from .views import Views

# What OSQP solves in about a second.
MAX_KERNEL_ROWS = 400
MAX_COLUMNS = 800
MAX_ROWS = 2000
MAX_ENTRIES = 60_000
SUBSET_ROWS = 150


def verify(views: Views, published: Check) -> Verification:
    """Cross-check a fit. ``published`` compares the estimator's attributes with it."""
    judge, fit = Comparer(views), views.fit
    n = len(judge.y) * len(fit.model.losses)
    width = n if fit.w is None else fit.w.size
    small = n <= MAX_KERNEL_ROWS and width <= MAX_COLUMNS
    small |= fit.w is not None and n <= MAX_ROWS and n * width <= MAX_ENTRIES

    checks = [published, *_recomputed(judge)]
    judge.pull_in_outliers()
    squared = fit.model.loss.is_squared and fit.w is not None and fit.model.lowerable
    if small or fit.as_written and not squared:
        checks += textbook_checks(judge, reduced=False)
        what = "the explicit problem on all rows"
    elif not squared:
        checks += _on_subset(judge)
        what = f"the explicit dual over {min(n, SUBSET_ROWS)} of the {n:,} rows, with the rest held fixed,"
    elif width <= MAX_COLUMNS:
        checks += textbook_checks(judge, reduced=True)
        what = f"the explicit problem on a small factor of the {n:,} rows"
    else:
        return Verification(checks, "Recomputed the certificate. There are too many columns to solve afresh.")
    opening = "Solved" if fit.as_written else "Recomputed the certificate, and solved"
    solvers = " and ".join(sorted(judge.solvers, reverse=True))
    return Verification(checks, " ".join([f"{opening} {what} afresh with {solvers}.", *judge.notes]))


def _recomputed(judge: Comparer) -> Iterator[Check]:
    """The certificate, from the training rows and the function that ``predict`` uses."""
    fit = judge.fit
    residual = (judge.y - judge.predictions.T).T
    if fit.as_written:
        certificate = fit.certificate
    elif not isinstance(fit.evidence, Dual):
        certificate = _of_squares(judge)
        yield from _normal_equations(judge, residual)
    else:
        problem, point = judge.views.solvers_problem()
        certificate = certify(problem, point, fit.certificate.tol)
        judge.rounding += 100 * problem.rounding(point)
        if isinstance(fit.evidence, DualOfRows):
            layout = replace(lower(fit.model, judge.design)[1], crossings=fit.evidence.crossings)
            certificate = certificate if fit.constraints else in_extra_precision(certificate, layout, problem, point)
            certified = layout.by_curve(problem.residual(point)) + fit.model.shift
            difference = np.abs(residual - certified) - 4 * EPS * np.abs(certified)  # an outlier's own rounding
            yield judge.values("predict() against the certified residuals", np.maximum(difference, 0.0), 0.0, 1e-6)
        certificate = certificate.rescaled(fit.model.unit)
    if not fit.as_written:
        certificate = with_kernel_remainder(replace(fit, certificate=certificate), judge.design).certificate
    yield from as_stated(judge)
    yield Check("duality gap", certificate.gap if certificate.resolved else certificate.floor, certificate.gap_limit)
    yield Check("feasibility", certificate.infeasibility, certificate.feasibility_limit)


def _of_squares(judge: Comparer) -> Certificate:
    model, evidence, tol = judge.fit.model, judge.fit.require_evidence(), judge.fit.certificate.tol
    if isinstance(evidence, ByColumns):
        columns = judge.design.explicit().columns
        l1, l2 = np.array([[model.l1], [model.l2]]) / model.C
        return certify_each(columns, columns.with_intercept(evidence.w[None]), l1, l2, tol)[0][0]
    if not isinstance(evidence, ClosedForm) and evidence.point is None:  # a lasso that never factored all its columns
        return judge.fit.certificate
    squares, ridge = judge.design.explicit().squares, model.l2 / model.C
    v = squares.with_intercept(evidence.w)
    if not isinstance(evidence, ClosedForm):
        return certify_lasso(squares, v, model.l1 / model.C, ridge, tol)
    slope = Slope.at(squares, evidence.inverse, ridge, v, 0 * v)
    return certify_ridge(squares, evidence.inverse, ridge, v, slope, tol).rescaled(model.C / 2)


def _normal_equations(judge: Comparer, residual: Array) -> Iterator[Check]:
    model, weight, w = judge.fit.model, judge.weight, judge.fit.require_evidence().w
    X = judge.design.explicit().matrix
    norms = np.sqrt(squared_norms(X, axis=0))
    terms = judge.y_scale + np.abs(judge.y).max() + np.abs(w) @ norms / len(weight) ** 0.5
    if judge.design.intercept:
        yield compare("mean residual", np.average(residual, weights=weight), 0.0, terms, 1e-12)
    ridge, l1 = model.l2 / model.C, model.l1 / model.C
    gradient = (weight * residual) @ X - ridge * w
    allowed = np.where(w == 0, np.clip(gradient, -l1, l1), l1 * np.sign(w))
    name = "subgradient of the L1 penalty" if l1 else "residual of the normal equations"
    scale = (norms * np.linalg.norm(weight) + ridge**0.5) * terms + l1
    iterated = isinstance(judge.fit.evidence, ByColumns) and not l1  # its gradient is the root of its gap
    yield compare(name, gradient, allowed, scale, 1e-7 if iterated else 1e-10 if l1 else 1e-12)


def _on_subset(judge: Comparer) -> Iterator[Check]:
    """If the fit is optimal, no choice of some multipliers can improve on it while the others stay."""
    problem, point = judge.views.solvers_problem()
    below, above = problem.edges(point.beta)
    residual = problem.residual(point)
    nearness = np.minimum(np.abs(residual - below), np.abs(residual - above)) * (below != above)
    order, n_free = np.argsort(nearness, kind="stable"), np.count_nonzero(nearness == 0)
    some_free = order[:n_free][:: 1 + 3 * n_free // (2 * SUBSET_ROWS)]
    rows = np.sort(np.concatenate([some_free, order[n_free:][: SUBSET_ROWS - len(some_free)]]))

    part, ours = problem.restricted(rows, point.beta), Point(point.beta[rows], point.theta)
    dual = box_dual(part, unit=judge.fit.model.unit)
    if not judge.solved(dual, "dual"):
        return
    fresh_value, fresh_beta = dual.problem.value, dual.variables["beta"].value
    dual.load({"beta": ours.beta, "u": np.sqrt(part.ridge) * ours.theta}, {})
    yield judge.objectives("dual objective: fit against subset", dual.problem.value, fresh_value)
    if part.gram is not None:
        moved = part.gram.times(fresh_beta - ours.beta)
        leeway = judge.w_error * part.gram.diagonal.max() ** 0.5
        yield judge.values("predictions: fit against subset", moved, 0.0, VALUES, leeway)
