"""The routes for a squared loss without constraints: any number of rows is first reduced to a small factor."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import sparse

from .. import thresholds
from ..arrays import EPS, Array, squared_norms
from ..certificates.certificate import Certificate
from ..certificates.least_squares import certify_lasso
from ..design import FeatureDesign
from ..errors import ConvergenceError
from ..features import Features
from ..linalg.exact import exact_dot
from ..linalg.gram import LinearGram, StoredGram
from ..linalg.inverse import invert
from ..problem import Point, Problem
from ..solvers.closed_form import refine
from ..solvers.driver import solve
from ..solvers.trace import Trace
from .lowering import on_factor
from .remainder import with_kernel_remainder
from .result import ClosedForm, Evidence, Fit
from .swamping import refuse_swamped
from .task import NO_START, Task, require_objective


def fit_ridge(task: Task) -> Fit:
    """Least squares or ridge regression. The closed form is the polish, from OSQP's start or from zero."""
    model, design, trace = task.model, task.design.explicit(), task.trace
    refuse_swamped(design)
    squares, ridge, expansion = design.squares, model.l2 / model.C, design.features.expansion()
    M = squares.reduced[:, :-1]
    inverse = invert(M, np.full(M.shape[1], ridge), squares.magnitude, None if expansion is None else expansion[1:])
    starts = [("osqp", w) for w in islice(_osqp_coefficients(task), 1)]
    if not starts and trace.options.solver == "osqp" and task.by_osqp:
        raise ConvergenceError(NO_START)
    for start, w in [*starts, ("zero", np.zeros(M.shape[1]))]:
        v, low, certificate = refine(squares, inverse, ridge, w, trace.options.tol)
        trace.record("start", start, certificate)
        if certificate.ok:
            break
    evidence = ClosedForm(design.features, v[1:], None, squares.factor, inverse)
    return with_kernel_remainder(_read(task, v, low, certificate.rescaled(model.C / 2), start, evidence), design)


def _osqp_coefficients(task: Task) -> Iterator[Array]:
    """The w of each of OSQP's answers to the textbook problem, if that is the way."""
    if task.by_osqp:
        problem, layout = on_factor(task.model, task.design.explicit())
        yield from (point.theta[: len(layout.centre)] for point in task.osqp(layout)(problem, task.trace))


def fit_lasso(task: Task) -> Fit:
    """A lasso has the form of the solvers' dual, with the coefficients as multipliers and XᵀX as K.

    So the polish finds its zeros exactly.
    """
    X = task.design.explicit().matrix
    refuse_swamped(task.design)
    if sparse.issparse(X) and X.shape[1] > thresholds.MANY_SPARSE_COLUMNS and not task.by_osqp:
        return _on_few_columns(task)
    return _on_all_columns(task)


def _on_all_columns(task: Task) -> Fit:
    model, design, none = task.model, task.design.explicit(), np.zeros(0)
    squares, l1, ridge = design.squares, model.l1 / model.C, model.l2 / model.C
    M, target = squares.reduced[:, :-1], squares.reduced[:, -1]
    size, d = np.sqrt(squared_norms(M, axis=0)), M.shape[1]
    size[size == 0] = 1.0
    columns, unbounded = np.ascontiguousarray(M.T) / size[:, None], np.full(d, np.inf)
    gram = LinearGram(columns) if d > max(2 * len(M), thresholds.FEW_ROWS) else StoredGram(columns @ columns.T)
    problem = Problem(
        gram, np.zeros((d, 0)), none, none, columns @ target, -unbounded, unbounded, l1 / size, ridge / size**2
    )

    def osqp(problem: Problem, trace: Trace) -> Iterator[Point]:
        for w in _osqp_coefficients(task):
            point = Point(w * size, none)
            yield point if trace.exhausted else problem.snapped(point)

    warm = task.warm if task.warm and not len(task.warm.theta) else None  # the dual route has other variables
    solution = solve(problem, task.trace, osqp if task.by_osqp else None, warm)
    beta = solution.point.beta
    entered = np.abs(beta) > 100 * EPS * problem.epsilon  # at the very α where a column enters, the rest is rounding
    v = squares.with_intercept(beta * entered / size)
    certificate = certify_lasso(squares, v, l1, ridge, task.trace.options.tol).rescaled(model.C)
    return _read(task, v, 0 * v, certificate, solution.start, Evidence(design.features, v[1:], solution.point))


def _on_few_columns(task: Task) -> Fit:
    """Fit some columns and add those that want to enter. Once none does, the certificate holds for all."""
    model, data = task.model, task.design.data
    X, y, weight = sparse.csc_array(task.design.explicit().matrix), data.y, data.weight
    residual, chosen = y - model.intercept * np.average(y, weights=weight), np.zeros(0, int)
    fit, w = None, np.zeros(X.shape[1])
    while True:
        violation = model.C * np.abs((weight * residual) @ X) / model.l1
        violation[chosen] = 0.0
        if fit is not None and ((complete := violation.max() <= 1 + 1e-12) or not fit.certificate.ok):
            if not complete:  # the bound is for the chosen columns, and all that is known of the rest is zero
                fit = replace(fit, certificate=replace(fit.certificate, dual_objective=0.0, gap=1.0))
            function = Features().function(w, fit.function.b)
            return replace(fit, function=function, coef=w, evidence=Evidence(Features(), w, None))
        kept = w.nonzero()[0]
        chosen = np.union1d(kept, np.argsort(-violation)[: max(100, len(kept) // 2)])
        task.trace.record("reduction", "some columns")
        part = FeatureDesign(data, model.intercept, Features(), X[:, chosen].tocsr())
        fit = _on_all_columns(Task(replace(model, textbook=None), part, task.trace))
        fit, w[:], w[chosen] = replace(fit, model=model, stated=model), 0.0, fit.coef
        residual = y - X @ w - fit.function.b


def _read(task: Task, v: Array, low: Array, certificate: Certificate, start: str, evidence: Evidence) -> Fit:
    squares = task.design.explicit().squares
    return read(task, squares.origin, v, low, squares.factor.R @ np.append(-v, 1.0), certificate, start, evidence)


def read(
    task: Task,
    origin: Array,
    v: Array,
    low: Array,
    residual: Array,
    certificate: Certificate,
    start: str,
    evidence: Evidence,
) -> Fit:
    """The fit for v + low, moved to the user's origin and terms in extra precision, since those sums cancel.

    The squares of ``residual`` sum to those of the weighted rows.
    """
    model, design, w = task.model, task.design.explicit(), v[1:]
    require_objective(model.objective(np.ones(len(residual)), residual, w), certificate)
    to_zero, high = np.concatenate([[1.0], -origin[:-1], [1.0]]), np.append(v, origin[-1])
    terms = to_zero.nonzero()[0]
    b_high, b_low = exact_dot(to_zero[None, terms], high[terms], np.append(low, 0.0)[terms])
    features = design.features
    coef, intercept = features.for_user(w, b := float(b_high[0]), np.append(b_low, low[1:]))
    solver, shown = start if start in ("osqp", "") else "structured", coef if features.has_coefficients else None
    function = features.function(w, b)
    return Fit(
        model, model, function, certificate, task.trace, solver, shown, intercept, 0.0, (), design.data, evidence
    )
