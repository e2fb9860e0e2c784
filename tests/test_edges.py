"""Degenerate data, which still have an optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm

import convexreg as cr

from . import oracles
from .cases import DEFAULTS, both_routes, each, fitted, on_routes, sample

pytestmark = pytest.mark.filterwarnings("ignore::convexreg.RankWarning")

X, y = sample(12)
EDGES = {
    "one row": (X[:1], y[:1]),
    "two rows": (X[:2], y[:2]),
    "constant y": (X, np.full(12, 7.3)),
    "zero y": (X, np.zeros(12)),
    "constant columns": (np.column_stack([X, np.full(12, 0.1), np.zeros(12)]), y),
    "all rows equal": (np.tile(X[0], (12, 1)), np.full(12, y[0])),
    "equal rows, different targets": (np.tile(X[0], (12, 1)), y),
    "rows in pairs": (X[:6].repeat(2, axis=0), y),
    "more columns than rows": sample(6, 20),
}
EXTRA = [cr.Lasso(alpha=0.01), cr.SVR(epsilon=0.0), cr.SVR(kernel="linear"), cr.Quantile([0.2, 0.7])]


@pytest.mark.parametrize("edge", EDGES)
@each(on_routes(DEFAULTS + EXTRA))
def test_the_optimum_is_reached(model, edge):
    inputs, target = EDGES[edge]
    model = fitted(model, inputs, target)
    value = oracles.objective(model, inputs, target)
    assert value == pytest.approx(oracles.by_hand(model, inputs, target), rel=1e-7, abs=1e-8)
    assert value == pytest.approx(model.certificate_.primal_objective, rel=1e-9, abs=1e-12)
    if model.solver != "structured":
        report = model.verify()
        assert report.ok, report


@each(on_routes([model for model in DEFAULTS if model.fit_intercept]))
def test_constant_y_predicts_that_constant_everywhere(model):
    assert_allclose(fitted(model, *EDGES["constant y"]).predict(10 * X), 7.3, rtol=1e-12)


@both_routes
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_with_no_free_support_vector_b_is_the_midpoint(kernel, solver):
    model = cr.SVR(kernel=kernel, C=1e-3, solver=solver).fit(X, y)
    assert set(np.abs(model.dual_coef_[0])) == {1e-3}
    assert_allclose(model.intercept_, svm.SVR(kernel=kernel, C=1e-3, tol=1e-10).fit(X, y).intercept_, atol=1e-8)
    assert model.verify().ok


@both_routes
def test_wide_least_squares_has_the_least_norm(solver):
    inputs, target = EDGES["more columns than rows"]
    model = cr.LeastSquares(solver=solver).fit(inputs, target)
    assert model.rank_ == 5
    assert_allclose(model.coef_, np.linalg.pinv(inputs - inputs.mean(axis=0), rtol=1e-12) @ target, atol=1e-12)


@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (4, 3), (5, 5)], ids=str)
@each(on_routes([cr.Quantile(), cr.Huber(), cr.ConvexRegressor()]))
def test_as_many_unknowns_as_rows_interpolate(model, shape):
    inputs, target = sample(*shape)
    assert_allclose(fitted(model, inputs, target).predict(inputs), target, atol=1e-8)
