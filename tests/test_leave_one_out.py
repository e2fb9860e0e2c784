"""leave_one_out against brute force and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

import convexreg as cr

FAST = {"solver": "structured"}


def sample(n=21, d=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * rng.normal(size=n), rng.uniform(0.5, 2, n)


def assert_brute_force(model, X, y, weight, rows=None, oracle=None, atol=1e-7):
    fitted = clone(model).fit(X, y, weight)
    table, before = fitted.leave_one_out(), fitted.predict(X)
    for row in range(len(y)) if rows is None else rows:
        after = clone(oracle or model).fit(X, y, np.where(np.arange(len(y)) == row, 0, weight)).predict(X)
        influence = np.sqrt(np.average((after - before) ** 2, axis=0, weights=weight))
        expected = np.ravel([y[row] - after[row], influence], order="F")
        found = table.iloc[row].drop(["leverage", "cooks_distance"], errors="ignore")
        assert_allclose(found, expected, atol=atol, err_msg=f"row {row}")
    return table


@pytest.mark.filterwarnings("ignore::convexreg.IndefiniteKernelWarning")
@pytest.mark.parametrize(
    "model",
    [
        cr.SVR(gamma=0.5, C=3, epsilon=0.3, **FAST),
        cr.SVR(gamma=0.5, C=0.01, epsilon=0.3, **FAST),
        cr.SVR(kernel="linear", epsilon=0.3, **FAST),
        cr.SVR(kernel="sigmoid", gamma=0.5, epsilon=0.3, **FAST),
        cr.SVR(kernel="linear", constraints=lambda v: v.coef[0] <= 0),
        cr.NuSVR(gamma=0.5, **FAST),
        cr.KernelRidge(kernel="rbf", alpha=0.1, **FAST),
        cr.KernelRidge(kernel="poly", degree=2, **FAST),
        cr.KernelRidge(kernel="sigmoid", **FAST),
        cr.LeastSquares([cr.basis.Polynomial(2)], **FAST),
        cr.LeastSquares(constraints=lambda v: [v.coef >= 0.2, sum(v.coef) == 1]),
        cr.Ridge(5, fit_intercept=False, **FAST),
        cr.Lasso(0.1, **FAST),
        cr.Lasso(10, **FAST),
        cr.ElasticNet(0.1, fit_intercept=False, **FAST),
        cr.Huber(**FAST),
        cr.Quantile(0.3, **FAST),
        cr.Quantile([0.2, 0.8], kernel="rbf", gamma=0.5, **FAST),
        cr.ConvexRegressor(),
    ],
)
def test_equals_brute_force(model):
    X, y, weight = sample()
    weight[[2, 9]] = 0
    assert_brute_force(model, X, y, weight)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        cr.SVR(gamma=0.5, C=10, **FAST),
        cr.SVR(gamma=0.5, C=0.01, **FAST),
        cr.SVR(gamma=0.5, epsilon=0, **FAST),
        cr.SVR(kernel="linear", **FAST),
        cr.Quantile(0.25, kernel="rbf", gamma=0.5, **FAST),
        cr.ElasticNet(0.05, **FAST),
    ],
)
def test_repeated_points_equal_brute_force(model, weighted):
    X, y, weight = sample(81)
    X[60:] = X[:21]
    assert_brute_force(model, X, y, weight if weighted else np.ones(81), rows=range(0, 81, 3))


@pytest.mark.parametrize("C", [0.01, 5])
def test_many_repeated_rows(C):
    X, y, _ = sample(400, 2)
    assert_brute_force(cr.SVR(gamma=0.5, C=C), X.round(), y.round(1), np.ones(400), range(0, 400, 40))


def test_equals_libsvm_refits():
    X, y, weight = sample(300)
    oracle = svm.SVR(gamma=0.5, C=5, tol=1e-10)
    assert_brute_force(cr.SVR(gamma=0.5, C=5), X, y, weight, range(0, 300, 30), oracle, atol=1e-4)


def test_precomputed_and_sparse_input():
    X, y, weight = sample(60)
    weight[3] = 0
    expected = cr.SVR(gamma=0.5).fit(X, y, weight).leave_one_out()
    for model, rows in [
        (cr.SVR(kernel="precomputed"), rbf_kernel(X, gamma=0.5)),
        (cr.SVR(gamma=0.5), sparse.csr_array(X)),
    ]:
        assert_allclose(model.fit(rows, y, weight).leave_one_out(), expected, atol=1e-8)


def test_least_squares_equals_statsmodels_on_the_users_index():
    X, y, _ = sample()
    frame = pd.DataFrame(X, index=[f"p{i}" for i in range(21)])
    table = cr.LeastSquares().fit(frame, y).leave_one_out()
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_influence()
    assert table.index.equals(frame.index)
    assert_allclose(table["residual"], expected.resid_press)
    assert_allclose(table["leverage"], expected.hat_matrix_diag)
    assert_allclose(table["cooks_distance"], expected.cooks_distance[0])


@pytest.mark.parametrize(
    "model",
    [
        cr.Ridge(3),
        cr.KernelRidge(kernel="rbf"),
        cr.ElasticNet(0.3),
        cr.Lasso(0.01, constraints=lambda v: [v.coef[0] == v.coef[1]]),
        cr.LeastSquares(constraints=lambda v: v.coef >= 0.2),
    ],
)
def test_leverage_is_the_derivative_of_a_prediction_by_its_target(model):
    X, y, weight = sample()
    table, before = model.fit(X, y, weight).leave_one_out(), model.predict(X)
    for row in (0, 7):
        nudged = clone(model).fit(X, y + 1e-4 * (np.arange(21) == row), weight).predict(X)
        assert table["leverage"][row] == pytest.approx((nudged - before)[row] / 1e-4, abs=1e-6)


@pytest.mark.filterwarnings("ignore::convexreg.RankWarning")
def test_a_row_that_alone_sets_a_coefficient():
    X, y, weight = sample()
    X[:, 1] = np.arange(21) == 4
    table = assert_brute_force(cr.LeastSquares(**FAST), X, y, weight)
    assert table["leverage"][4] == pytest.approx(1)


def test_equal_multipliers_hide_unequal_influence():
    X, y, _ = sample(150)
    model = cr.SVR(gamma=0.5).fit(X, y)
    influence, size = model.leave_one_out()["influence"], np.abs(model.multipliers_)
    assert (influence[size == 0] == 0).all()
    assert influence[size == 1].max() > 3 * influence[size == 1].min()


def test_one_row_is_refused():
    with pytest.raises(ValueError, match="at least 2 training rows"):
        cr.Ridge().fit([[1.0], [2.0]], [1, 2], [1, 0]).leave_one_out()


def test_a_ridge_with_an_intercept_on_its_kernel_matrix(monkeypatch):
    monkeypatch.setattr("convexreg.thresholds.MAX_WIDE_SPARSE", 0)
    monkeypatch.setattr("convexreg.thresholds.SMALL_SPARSE", 0)
    inputs, target, weight = np.random.default_rng(0).normal(size=(20, 60)), np.cos(range(20)), np.linspace(0.5, 2, 20)
    inputs = sparse.csr_array(inputs * (inputs > 1))
    ours, expected = (cr.Ridge().fit(rows, target, weight).leave_one_out() for rows in (inputs, inputs.toarray()))
    assert_allclose(ours, expected, atol=1e-9)
