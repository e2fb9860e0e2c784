"""leave_one_out against brute force and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics.pairwise import rbf_kernel

import convexreg as cr
from convexreg.fitting.refitter import Refitter
from convexreg.solvers.homotopy import Homotopy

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


@pytest.fixture
def refitted(monkeypatch):
    """Few rows take the path too, and at first only a few may change sides. It lists the general refits."""
    calls, fit = [], Refitter.fit
    monkeypatch.setattr("convexreg.thresholds.FEW_ROWS", 0)
    monkeypatch.setattr("convexreg.fitting.leaving.NEAR", 1)
    monkeypatch.setattr(Refitter, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    return calls


@pytest.mark.parametrize("kind", ["plain", "copies", "raw", "sparse"])
@pytest.mark.parametrize(
    "model",
    [
        cr.SVR(kernel="linear", epsilon=0.3, **FAST),
        cr.SVR(kernel="linear", C=1e-4, epsilon=0, **FAST),
        cr.SVR(kernel="linear", C=1e5, epsilon=(0.1, 0.4), **FAST),
        cr.Quantile(0.3, **FAST),
        cr.Quantile(0.8, alpha=3, fit_intercept=False, **FAST),
    ],
)
def test_a_linear_model_needs_no_refit(model, kind, refitted, monkeypatch):
    X, y, weight = sample(60, 5)
    weight[7] = 0
    if kind == "copies":  # of rows and of a column, and an empty row
        X[40:], y[50:], X[3] = X[:20], y[10:20], 0.0
        X[:, 1] = X[:, 0]
    if kind == "raw":
        X = (X + 3) * [1e3, 1, 1e-3, 10, 1]
    if kind == "sparse":
        monkeypatch.setattr("convexreg.thresholds.SMALL_SPARSE", 0)
        X = sparse.csr_array(X * (X > 0.3))
    assert_brute_force(model, X, y, weight, range(0, 60, 7))
    assert not refitted


def test_a_left_out_quantile_equals_highs(refitted):
    X, y, weight = sample(80)
    oracle = QuantileRegressor(quantile=0.7, alpha=0)
    assert_brute_force(cr.Quantile(0.7, **FAST), X, y, weight, range(0, 80, 16), oracle)
    assert not refitted


@pytest.mark.parametrize("model", [cr.Quantile(**FAST), cr.SVR(kernel="linear", C=1e-3, **FAST)])
@pytest.mark.parametrize("kind", ["tied", "constant", "lone"])
def test_a_left_out_optimum_that_is_not_unique_is_that_of_a_first_fit(model, kind, refitted):
    """The end of a path would be the optimum nearest to the whole fit, which has seen the row."""
    X, y, _ = sample(25)
    if kind == "lone":
        X[:, 1] = np.arange(25) == 4
    else:
        X, y = X.round(), y.round() * (kind == "tied")
    assert_brute_force(model, X, y, np.ones(25), range(0, 25, 4))
    assert not refitted or isinstance(model, cr.Quantile)


def test_a_path_that_ends_beside_the_optimum_is_refused(refitted, monkeypatch):
    without = Homotopy.without

    def beside(self, row):
        point, fixed = without(self, row)
        return point._replace(theta=point.theta + 1e-6), fixed

    monkeypatch.setattr(Homotopy, "without", beside)
    assert_brute_force(cr.Quantile(0.3, **FAST), *sample(), range(0, 21, 5), atol=1e-9)
    assert len(refitted) == 21
