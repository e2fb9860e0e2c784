"""Prediction intervals against statsmodels, the definition of CV+, and their coverage of new rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import SplineTransformer

import convexreg as cr


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(n, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + (0.3 + 0.1 * X[:, 1]) * rng.standard_t(4, size=n)


X, y = sample(300)
NEW_X, NEW_Y = sample(3000, seed=1)


def coverage(table, y):
    return ((table["lower"] <= y) & (y <= table["upper"])).mean()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("basis", [None, [cr.basis.Polynomial(2)]])
def test_least_squares_equals_statsmodels(intercept, basis):
    weight = np.arange(300) % 3
    model = cr.LeastSquares(basis, fit_intercept=intercept).fit(X + 5, y, weight)
    design, new = model.design_matrix().to_numpy(), model.design_matrix(NEW_X).to_numpy()
    theirs, own = sm.WLS(y[weight > 0], design[weight > 0], weight[weight > 0]).fit(), np.linspace(0.1, 9, len(new))
    for given, meant in [(None, 1.5), (1, 1), (own, own)]:
        expected = theirs.get_prediction(new, weights=meant).conf_int(obs=True, alpha=0.2)
        assert_allclose(model.predict_interval(NEW_X, 0.8, sample_weight=given), expected, atol=1e-8)


@pytest.mark.parametrize("scale", [1e-9, 1 / 300, 1e6])
def test_the_scale_of_the_weights_leaves_an_interval_alone(scale):
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(NEW_X)).conf_int(obs=True, alpha=0.1)
    in_parts = cr.LeastSquares().partial_fit(X[:99], y[:99], scale).partial_fit(X[99:], y[99:], scale)
    for model in (cr.LeastSquares().fit(X, y, scale), in_parts):
        assert_allclose(model.predict_interval(NEW_X), expected, atol=1e-9)


@pytest.mark.parametrize(
    "model, weight, message",
    [
        (cr.LeastSquares(), [1, 0], "must be positive"),
        (cr.LeastSquares(), [1, -1], "negative"),
        (cr.LeastSquares(), [1, np.nan], "missing"),
        (cr.LeastSquares(), [1, 2, 3], "2 and 3 rows"),
        (cr.Ridge(), [1, 2], "conformal"),
    ],
)
def test_bad_weights_of_new_rows(model, weight, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X, y).predict_interval(X[:2], sample_weight=weight)


def test_ten_rows_give_the_jackknife_plus_interval():
    lows, highs = [], []
    for row in range(10):
        fit = linear_model.Ridge().fit(np.delete(X[:10], row, 0), np.delete(y[:10], row))
        size = abs(y[row] - fit.predict(X[[row]]))
        lows.append(fit.predict(NEW_X) - size)
        highs.append(fit.predict(NEW_X) + size)
    table = cr.Ridge().fit(X[:10], y[:10]).predict_interval(NEW_X, level=0.8)
    assert_allclose(table["lower"], np.sort(lows, axis=0)[1])  # ⌊0.2 × 11⌋ = 2
    assert_allclose(table["upper"], np.sort(highs, axis=0)[8])  # ⌈0.8 × 11⌉ = 9


@pytest.mark.parametrize(
    "model",
    [
        cr.SVR(),
        cr.NuSVR(),
        cr.KernelRidge(kernel="rbf"),
        cr.Ridge(basis=[SplineTransformer()]),
        cr.Lasso(0.1),
        cr.LeastSquares(constraints=lambda v: v.coef[1] <= 0.5),
        cr.Huber(),
        cr.Quantile(0.8),
        cr.Quantile([0.95, 0.05]),
    ],
)
def test_coverage_of_new_rows(model):
    table = model.fit(X, y).predict_interval(NEW_X)
    assert coverage(table, NEW_Y) == pytest.approx(0.9, abs=0.045)  # 2.5 standard errors of 300 rows' quantile
    assert coverage(model.predict_interval(NEW_X, 0.5), NEW_Y) == pytest.approx(0.5, abs=0.075)


def test_an_overfitted_model_is_still_covered():
    model = cr.SVR(gamma=20, C=100).fit(X, y)
    from_training = np.quantile(np.abs(y - model.predict(X)), 0.9)
    assert np.mean(np.abs(NEW_Y - model.predict(NEW_X)) <= from_training) < 0.5
    assert coverage(model.predict_interval(NEW_X), NEW_Y) > 0.87


def test_several_quantiles_give_a_width_that_follows_the_noise():
    X, y = NEW_X[:600], NEW_Y[:600] - np.sin(2 * NEW_X[:600, 0])
    table = cr.Quantile([0.05, 0.95]).fit(X, y).predict_interval([[0, -2], [0, 2]])
    narrow, wide = table["upper"] - table["lower"]
    assert wide > 2 * narrow


def test_zero_weights_precomputed_kernels_and_the_index():
    weight, new = np.arange(60) >= 10, pd.DataFrame(NEW_X[:3], index=list("uvw"))
    expected = cr.SVR(gamma=1).fit(X[10:60], y[10:60]).predict_interval(new)
    assert list(expected.index) == list("uvw") and list(expected.columns) == ["lower", "upper"]
    model = cr.SVR(kernel="precomputed").fit(rbf_kernel(X[:60], gamma=1), y[:60], weight)
    assert_allclose(model.predict_interval(rbf_kernel(new, X[:60], gamma=1)), expected, atol=1e-8)


def test_a_new_fit_gets_new_intervals():
    model = cr.Ridge().fit(X, y)
    first = model.predict_interval(X)
    assert_allclose(model.fit(X, y + 5).predict_interval(X), first + 5)


@pytest.mark.parametrize(
    "model, n, level, message",
    [
        (cr.Ridge(), 8, 0.9, "at least 9 training rows"),
        (cr.Ridge(), 50, 90, "level must be"),
        (cr.LeastSquares(), 3, 0.9, "fits its rows exactly"),
    ],
)
def test_refusals(model, n, level, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X[:n], y[:n]).predict_interval(X, level)
