"""Data and settings at which an objective is tiny beside its terms, or an answer is not unique."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexreg as cr

from . import oracles
from .cases import both_routes, each, fitted, on_routes, sample

pytestmark = pytest.mark.filterwarnings("ignore::convexreg.RankWarning")

X, y = sample()
WIDE, y_wide = sample(10, 30)
UNPENALISED = [cr.LeastSquares(), cr.Huber(), cr.Quantile(), cr.ConvexRegressor(), cr.ConvexRegressor(cp.abs)]


@pytest.mark.parametrize(("x_offset", "y_offset"), [(0, 0), (1e4, 0), (0, 1e6)])
@each(on_routes(UNPENALISED))
def test_an_exact_fit_far_from_the_origin(model, x_offset, y_offset):
    model = fitted(model, X + x_offset, X @ [1, 2, 3] + y_offset)
    assert_allclose(model.coef_, [1, 2, 3], rtol=1e-8)
    report = model.verify()
    assert report.ok, report


@pytest.mark.parametrize(("x_unit", "y_unit", "alpha"), [(1, 1, 1e-6), (1e4, 1, 1e-6), (1, 1e9, 0.01)])
def test_a_wide_lasso_with_almost_no_penalty_interpolates_with_the_least_l1_norm(x_unit, y_unit, alpha):
    model = cr.Lasso(alpha).fit(WIDE * x_unit, y_wide * y_unit)
    w = cp.Variable(30)
    least = oracles.optimum(cp.Problem(cp.Minimize(cp.norm1(w)), [WIDE @ w + cp.Variable() == y_wide]))
    assert np.abs(model.coef_).sum() * x_unit / y_unit == pytest.approx(least, rel=1e-4)


def test_a_lasso_on_powers_of_years():
    x, target = sample(d=1)
    model = cr.Lasso(0.01, basis=[cr.basis.Polynomial(4)]).fit(2000 + 10 * x, target)
    line = cr.Lasso(0.01).fit(2000 + 10 * x, target)
    assert oracles.objective(model, 2000 + 10 * x, target) <= line.certificate_.primal_objective


@pytest.mark.parametrize("alpha", [0.01, 1e4])
def test_weighted_ridge_with_empty_columns(alpha):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        inputs, weight = np.eye(10)[rng.integers(10, size=5)], rng.uniform(0.1, 3, 5)
        assert not cr.Ridge(alpha).fit(inputs, y[:5], weight).coef_[~inputs.any(axis=0)].any()


@both_routes
def test_nu_of_one_is_the_absolute_loss(solver):
    model = cr.NuSVR(nu=1.0, C=10, solver=solver).fit(X, y)
    assert_allclose(model.predict(X), cr.SVR(epsilon=0, C=10).fit(X, y).predict(X), atol=1e-8)


def test_nu_of_one_on_one_hot_rows():
    rng = np.random.default_rng(0)
    inputs = np.eye(10)[rng.integers(10, size=800)]
    target, weight = (
        np.round(inputs @ rng.normal(size=10) + 0.3 * rng.normal(size=800)),
        rng.integers(0, 3, 800),
    )
    model = cr.NuSVR(nu=1.0, C=10, kernel="poly").fit(inputs, target, weight)
    assert oracles.svr_gap(model, inputs, target, weight) <= 1e-9


OUTLIER = np.where(np.arange(len(y)) == 3, 1e9, y)
RIGHT = {
    "tiny ridge": (cr.Ridge(1e-8), X, y),
    "tiny kernel ridge": (cr.KernelRidge(1e-7, kernel="poly"), X, y),
    "outlier, svr": (cr.SVR(), X, OUTLIER),
    "outlier, quantile": (cr.Quantile(kernel="rbf"), X, OUTLIER),
    "outlier, huber": (cr.Huber(), X, OUTLIER),
    "no free multiplier, nu": (cr.NuSVR(nu=0.2, C=0.01, solver="structured"), *sample(20)),
    "repeated wide rows": (cr.LeastSquares(), WIDE[[0, 0, 1, 1, 1]], y[:5]),
    "interpolating quantiles": (cr.Quantile([0.1, 0.5, 0.9], solver="structured"), WIDE + 1e4, y_wide + 1e6),
    "one row, many times": (cr.NuSVR(nu=1.0, C=10), np.ones((400, 1)), np.full(400, 0.7)),
}


@pytest.mark.parametrize("case", RIGHT)
def test_verify_raises_no_false_alarm(case):
    report = fitted(*RIGHT[case]).verify()
    assert report.ok, report


@pytest.mark.parametrize(("x_unit", "y_unit", "culprit"), [(1e200, 1, "X has.*column 0"), (1, 1e200, r"\by\b")])
@each([cr.LeastSquares(), cr.KernelRidge(kernel="rbf", gamma="scale")])
def test_values_whose_squares_overflow_are_named(model, x_unit, y_unit, culprit):
    with pytest.raises((ValueError, cr.ConvergenceError), match=culprit):
        fitted(model, X * x_unit, y * y_unit)


def test_a_kernel_with_no_positive_eigenvalue_gives_a_constant():
    with pytest.warns(cr.IndefiniteKernelWarning):
        model = cr.SVR(kernel="precomputed", epsilon=0.0).fit(-np.eye(len(y)), y)
    assert_allclose(model.predict(np.eye(len(y))), np.median(y))
    assert model.verify().ok


@pytest.mark.parametrize("kind", ["powers", "bumps"])
@each([cr.LeastSquares(), cr.Ridge(), cr.Lasso(0.01), cr.Ridge(constraints=[cr.constraints.NonNegative()])])
def test_more_smooth_terms_than_distinct_rows(model, kind):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, target = rng.integers(8, size=(400, 1)) / 7, rng.normal(size=400)
        terms = x ** np.arange(1, 19) if kind == "powers" else np.exp(-12 * (x - np.linspace(0, 1, 18)) ** 2)
        model = fitted(model, terms, target)
        value = oracles.objective(model, terms, target)
        assert model.certificate_.primal_objective == pytest.approx(value, rel=1e-9)
        if isinstance(model, cr.LeastSquares):
            assert_allclose(model.predict(terms), [target[x[:, 0] == at].mean() for at in x[:, 0]], atol=1e-8)
