"""Squared loss without constraints: any number of rows is first reduced to a small factor."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import sparse

from ..arrays import EPS, Array, squared_norms
from ..certificates.certificate import Certificate
from ..certificates.least_squares import certify_lasso
from ..design import FeatureDesign
from ..errors import ConvergenceError
from ..features import Features
from ..linalg.exact import exact_dot
from ..linalg.gram import LinearGram, StoredGram
from ..linalg.inverse import invert
from ..losses import Objective
from ..problem import Point, Problem
from ..solvers.closed_form import refine
from ..solvers.driver import solve
from ..solvers.trace import Run
from .lowering import assemble_reduced
from .result import Fit, Textbook, Training
from .route import NO_START, for_osqp, osqp_start

MANY_SPARSE_COLUMNS = 1500  # from here a lasso on sparse data factors only the columns that it may use


def fit_ridge(training: Training, objective: Objective, run: Run, textbook: "Textbook | None") -> Fit:
    """Least squares or ridge regression. The closed form is the polish, from OSQP's start or from zero."""
    assert isinstance(training.design, FeatureDesign)
    squares, features, ridge = training.squares, training.design.features, objective.l2 / objective.C
    M, expansion = squares.reduced[:, :-1], features.expansion()
    inverse = invert(M, np.full(M.shape[1], ridge), squares.magnitude, None if expansion is None else expansion[1:])
    starts = [("osqp", w) for w in islice(_osqp_coefficients(training, objective, run, textbook), 1)]
    if not starts and run.solver == "osqp" and textbook is not None:
        raise ConvergenceError(NO_START)
    for solver, start in [*starts, ("structured", np.zeros(M.shape[1]))]:  # noqa: B007
        v, low, certificate = refine(squares, inverse, ridge, start, run.tol)
        if certificate.ok:
            break
    fit = _fit(training, objective, v, low, certificate.rescaled(objective.C / 2), solver, run)
    return replace(fit, inverse=inverse)


def _osqp_coefficients(
    training: Training, objective: Objective, run: Run, textbook: "Textbook | None"
) -> Iterator[Array]:
    """The w of each of OSQP's answers to the textbook problem, if that is the route."""
    if (textbook := for_osqp(textbook, training, 1, run)) is not None:
        layout, problem = assemble_reduced(training, replace(objective, l1=0.0))
        start = osqp_start(textbook, training, replace(layout, objective=objective))
        assert start is not None
        yield from (point.theta[: len(layout.centre)] for point in start(problem, run))


def fit_lasso(training: Training, objective: Objective, run: Run, warm: Fit | None, textbook: "Textbook | None") -> Fit:
    """A lasso has the form of the solvers' dual, with the coefficients as multipliers and XᵀX as K.

    So the polish finds its zeros exactly.
    """
    assert isinstance(training.design, FeatureDesign)
    textbook, X = for_osqp(textbook, training, 1, run), training.design.matrix
    if sparse.issparse(X) and X.shape[1] > MANY_SPARSE_COLUMNS and textbook is None:
        return _on_few_columns(training, objective, run)
    return _on_all_columns(training, objective, run, warm, textbook)


def _on_all_columns(
    training: Training, objective: Objective, run: Run, warm: Fit | None = None, textbook: "Textbook | None" = None
) -> Fit:
    squares, l1, ridge = training.squares, objective.l1 / objective.C, objective.l2 / objective.C
    M, target = squares.reduced[:, :-1], squares.reduced[:, -1]
    size, d = np.sqrt(squared_norms(M, axis=0)), M.shape[1]
    size[size == 0] = 1.0
    columns, unbounded = np.ascontiguousarray(M.T) / size[:, None], np.full(d, np.inf)
    gram = LinearGram(columns) if d > max(2 * len(M), 200) else StoredGram(columns @ columns.T)
    none = np.zeros(0)
    problem = Problem(
        gram, np.zeros((d, 0)), none, none, columns @ target, -unbounded, unbounded, l1 / size, ridge / size**2
    )

    def osqp(problem: Problem, run: Run) -> Iterator[Point]:
        for w in _osqp_coefficients(training, objective, run, textbook):
            point = Point(w * size, none)
            yield point if run.exhausted else problem.snapped(point)

    near = warm.point if warm and warm.problem is None else None  # a fit with the penalty as rows has other variables
    solved = solve(problem, run, None if textbook is None else osqp, near)
    beta = solved.point.beta
    entered = np.abs(beta) > 100 * EPS * problem.epsilon  # at the very α where a column enters, the rest is rounding
    v = squares.with_intercept(beta * entered / size)
    certificate = certify_lasso(squares, v, l1, ridge, run.tol).rescaled(objective.C)
    return replace(_fit(training, objective, v, 0 * v, certificate, solved.solver, run), point=solved.point)


def _on_few_columns(training: Training, objective: Objective, run: Run) -> Fit:
    """Fit some columns and add those that want to enter. Once none does, the certificate holds for all."""
    assert isinstance(training.design, FeatureDesign)
    X, y, weight = sparse.csc_array(training.design.matrix), training.data.y, training.data.weight
    residual, chosen = y - training.intercept * np.average(y, weights=weight), np.zeros(0, int)
    fit, w = None, np.zeros(X.shape[1])
    while True:
        kkt_violation = objective.C * np.abs((weight * residual) @ X) / objective.l1
        kkt_violation[chosen] = 0.0
        if fit is not None and ((complete := kkt_violation.max() <= 1 + 1e-12) or not fit.certificate.ok):
            if not complete:  # the bound is for the chosen columns, and all that is known of the rest is zero
                fit = replace(fit, certificate=replace(fit.certificate, dual_objective=0.0, gap=1.0))
            return replace(fit, predictor=Features().predictor(w, fit.b), w=w, coef=w, point=None, factor=None)
        kept = w.nonzero()[0]
        chosen = np.union1d(kept, np.argsort(-kkt_violation)[: max(100, len(kept) // 2)])
        part = Training(training.data, FeatureDesign(Features(), X[:, chosen].tocsr()), training.intercept)
        fit = _on_all_columns(part, objective, run)
        w[:], w[chosen] = 0.0, fit.w
        residual = y - X @ w - fit.b


def _fit(
    training: Training, objective: Objective, v: Array, low: Array, certificate: Certificate, solver: str, run: Run
) -> Fit:
    """The fit for v + low, moved to the user's origin and terms in extra precision, since those sums cancel."""
    assert isinstance(training.design, FeatureDesign)
    factor, features = training.squares.factor, training.design.features
    to_zero = np.concatenate([[1.0], -factor.origin[:-1], [1.0]])
    b_high, b_low = exact_dot(to_zero[None], np.append(v, factor.origin[-1]), np.append(low, 0.0))
    w, b = v[1:], float(b_high[0])
    coef, intercept = features.for_user(w, b, np.append(b_low, low[1:]))
    return Fit(
        predictor=features.predictor(w, b),
        objective=objective,
        certificate=certificate,
        solver=solver,
        n_iter=run.n_iter,
        b=b,
        features=features,
        w=w,
        coef=coef if features.has_coefficients else None,
        intercept=intercept,
        factor=factor,
    )
