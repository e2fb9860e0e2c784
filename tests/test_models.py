"""The penalised, robust and user-written models against scikit-learn, statsmodels and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import kernel_ridge, linear_model

import convexreg as cr

from . import oracles
from .cases import both_routes, sample, uneven_weights

X, y = sample(61, 6)
NEW = sample(20, 6, seed=1)[0]
WEIGHT = uneven_weights(len(y))


@both_routes
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(61, 6), (15, 30)], ids=str)
@pytest.mark.parametrize(
    ("name", "settings"),
    [("Ridge", {"alpha": 3.0}), ("Lasso", {"alpha": 0.3}), ("ElasticNet", {"alpha": 0.5, "l1_ratio": 0.6})],
)
def test_penalised_squares_equal_scikit_learn(name, settings, shape, intercept, solver):
    inputs, target = sample(*shape)
    weight = uneven_weights(len(target))
    ours = getattr(cr, name)(fit_intercept=intercept, solver=solver, **settings).fit(inputs, target, weight)
    theirs = getattr(linear_model, name)(fit_intercept=intercept, tol=1e-13, max_iter=10**6, **settings)
    theirs.fit(inputs, target, weight)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert (ours.coef_ == 0).any() == (name != "Ridge")
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-8)


@pytest.mark.parametrize("alpha", [0.0, 1e-8, 2.0, 1e9])
def test_ridge_equals_its_closed_form(alpha):
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + alpha * np.eye(6), centred.T @ y)
    assert_allclose(cr.Ridge(alpha).fit(X, y).coef_, expected, rtol=1e-10)


def test_the_lasso_is_empty_from_its_critical_alpha():
    critical = np.abs((y - y.mean()) @ X).max() / len(y)
    counts = [np.count_nonzero(cr.Lasso(critical * (1 + step)).fit(X, y).coef_) for step in (-1e-6, 1e-6)]
    assert counts == [1, 0]


@both_routes
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_kernel_ridge_equals_its_closed_form_and_scikit_learn(kernel, solver):
    ours = cr.KernelRidge(0.3, kernel=kernel, solver=solver).fit(X, y)
    K = oracles.gram(ours, X).astype(float)
    assert_allclose(ours.dual_coef_, np.linalg.solve(K + 0.3 * np.eye(len(y)), y), atol=1e-9)
    theirs = kernel_ridge.KernelRidge(0.3, kernel=kernel).fit(X, y, WEIGHT)
    assert_allclose(ours.fit(X, y, WEIGHT).predict(NEW), theirs.predict(NEW), atol=1e-9)


@both_routes
def test_huber_equals_scikit_learn_at_its_threshold(solver):
    theirs = linear_model.HuberRegressor(alpha=0, tol=1e-10, max_iter=1000).fit(X, y)
    ours = cr.Huber(delta=theirs.epsilon * theirs.scale_, solver=solver).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.multipliers_, np.clip(y - ours.predict(X), -ours.delta_, ours.delta_), atol=1e-10)
    assert_allclose(ours.multipliers_ @ X, 0, atol=1e-10)


@pytest.mark.parametrize("outlier", [1e2, 1e12])
def test_hubers_threshold_follows_the_noise_and_not_the_outliers(outlier):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(3000, 2))
    target = inputs @ [50, -20] + 0.2 * rng.normal(size=3000)
    target[:60] += outlier
    model = cr.Huber().fit(inputs, target)
    assert model.delta_ == pytest.approx(1.345 * 0.2, rel=0.08)
    assert_allclose(model.coef_, [50, -20], atol=0.02)


@both_routes
@pytest.mark.parametrize("level", [0.03, 0.5, 0.8])
def test_quantile_equals_the_linear_program_and_statsmodels(level, solver):
    ours = cr.Quantile(level, solver=solver).fit(X, y)
    exact = linear_model.QuantileRegressor(quantile=level, alpha=0).fit(X, y)
    assert_allclose(ours.predict(NEW), exact.predict(NEW), atol=1e-8)
    iterated = oracles.pinball(sm.QuantReg(y, sm.add_constant(X)).fit(level).resid, level).sum()
    assert iterated * (1 - 1e-4) <= oracles.objective(ours, X, y) <= iterated


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_quantile_splits_the_rows_at_its_level(kernel):
    inputs, target = sample(1001)
    residual = target - cr.Quantile(0.2, kernel=kernel).fit(inputs, target).predict(inputs)
    assert (residual < -1e-9).mean() <= 0.2 <= (residual <= 1e-9).mean()


@both_routes
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_joint_levels_do_not_cross_where_separate_ones_do(kernel, solver):
    levels, inputs, target = [0.4, 0.5, 0.6], X[:25], y[:25]
    settings = {
        "kernel": kernel,
        "gamma": 0.01,
        "coef0": 1.0,
        "alpha": 0.01 * (kernel == "poly"),
        "solver": solver,
    }
    apart = np.column_stack([cr.Quantile(q, **settings).fit(inputs, target).predict(inputs) for q in levels])
    assert np.diff(apart).min() < -1e-3
    model = cr.Quantile(levels, **settings).fit(inputs, target)
    between = np.random.default_rng(0).dirichlet(np.full(25, 0.1), 500) @ inputs
    assert np.diff(model.predict(np.vstack([inputs, between]) if kernel == "linear" else inputs)).min() > -1e-9
    assert model.certificate_.primal_objective == pytest.approx(oracles.by_hand(model, inputs, target), rel=1e-7)
    assert model.verify().ok


def test_levels_come_back_in_the_order_given():
    ordered, shuffled = cr.Quantile([0.1, 0.5, 0.9]).fit(X, y), cr.Quantile([0.5, 0.9, 0.1]).fit(X, y)
    assert_allclose(shuffled.predict(NEW), ordered.predict(NEW)[:, [1, 2, 0]])
    assert_allclose(shuffled.predict(NEW), NEW @ shuffled.coef_.T + shuffled.intercept_)
    assert cr.Quantile([0.5]).fit(X, y).predict(NEW).shape == (20, 1)


@pytest.mark.parametrize(
    ("loss", "penalty", "solver"),
    [
        (cp.abs, None, "osqp"),
        (cp.norm_inf, cp.norm1, "osqp"),
        (cp.huber, cp.tv, "osqp"),
        (cp.sum_squares, lambda w: 20 * (cp.norm(w[:3]) + cp.norm(w[3:])), "clarabel"),
        (cp.norm, cp.norm1, "clarabel"),
        (lambda r: cp.exp(r) - r, None, "clarabel"),
        (lambda r: cp.sum_largest(cp.abs(r), 5), cp.sum_squares, "osqp"),
    ],
)
def test_any_convex_loss_and_penalty(loss, penalty, solver):
    model = cr.ConvexRegressor(loss, penalty).fit(X, y)
    w, b = cp.Variable(6), cp.Variable()
    cost = cp.sum(loss(y - X @ w - b)) + (penalty(w) if penalty else 0)
    best = oracles.optimum(cp.Problem(cp.Minimize(cost)))
    w.value, b.value = model.coef_, model.intercept_
    assert cost.value == pytest.approx(best, rel=1e-7)
    assert model.certificate_.primal_objective == pytest.approx(best, rel=1e-7)
    assert model.solver_ == solver
    assert "residuals" in model.certificate_.note
    assert model.verify().ok


@pytest.mark.parametrize(
    ("settings", "weight", "error", "message"),
    [
        ({"loss": cp.sqrt}, None, ValueError, "loss is not convex"),
        ({"penalty": lambda w: -cp.norm1(w)}, None, ValueError, "penalty is not convex"),
        ({"loss": "huber"}, None, TypeError, "loss must be a function"),
        ({"loss": cp.norm1}, WEIGHT, ValueError, "one value for each row"),
        ({"loss": cp.sum}, None, cr.ConvergenceError, "unbounded"),
    ],
)
def test_an_unusable_loss_or_penalty_is_named(settings, weight, error, message):
    with pytest.raises(error, match=message):
        cr.ConvexRegressor(**settings).fit(X, y, weight)
