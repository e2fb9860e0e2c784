"""Lassos and ridge regression by products with the columns, with the routes through a factor turned off."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV

import convexreg as cr
from convexreg import thresholds
from convexreg.certificates.least_squares import certify_each
from convexreg.data import training_data
from convexreg.fitting import fit as fitting
from convexreg.fitting.refitter import Refitter
from convexreg.linalg.columns import Columns
from convexreg.linalg.factor import Rows
from convexreg.solvers.trace import Options


@pytest.fixture(autouse=True)
def by_columns_alone(monkeypatch):
    monkeypatch.setattr(
        fitting, "ROUTES", [r for r in fitting.ROUTES if r.name in ("sparse ridge", "lasso by columns")]
    )
    for name in (
        "MANY_COLUMNS",
        "MANY_SPARSE_COLUMNS",
        "SMALL_SPARSE",
        "MAX_WIDE_SPARSE",
        "MAX_FEATURES",
        "CLASSROOM_ROWS",
    ):
        monkeypatch.setattr(thresholds, name, 0)
    monkeypatch.setattr("convexreg.fitting.by_columns.FEW", 3)


def table(n, d, kind, seed=0):
    """Correlated columns of unequal sizes, with a one-hot group, a copy, a constant and a column of zeros."""
    random = np.random.RandomState(seed)
    X = (random.normal(size=(n, d)) + random.normal(size=(n, 1))) * 10 ** random.uniform(-1, 1, d)
    X *= random.uniform(size=(n, d)) < (0.15 if kind == "sparse" else 1)
    X[:, :3], X[:, 3], X[:, 4], X[:, 5] = np.eye(3)[random.randint(3, size=n)], X[:, 6], 2.5, 0.0
    y = X[:, :12] @ random.normal(size=12) + random.normal(size=n) + 7
    return X + 1e4 * (kind == "offset"), y, random.randint(0, 4, n)


def objective(X, y, weight, w, b, alpha, ratio):
    loss = weight @ cp.square(y - X @ w - b) / (2 * weight.sum())
    return loss + alpha * (ratio * cp.norm1(w) + (1 - ratio) * cp.sum_squares(w) / 2)


@pytest.mark.parametrize("ratio", [1.0, 0.5])
@pytest.mark.parametrize("shape", [(25, 70), (90, 30)], ids=["wide", "tall"])
@pytest.mark.parametrize(
    ("kind", "intercept"), [("dense", True), ("dense", False), ("offset", True), ("sparse", True), ("sparse", False)]
)
def test_a_fit_and_its_path_reach_clarabels_optimum(kind, intercept, shape, ratio):
    X, y, weight = table(*shape, kind)
    given, alphas = sparse.csr_array(X) if kind == "sparse" else X, [0.003, 1e3, 0.3, 0.29]
    model = cr.ElasticNet(alphas[0], l1_ratio=ratio, fit_intercept=intercept).fit(given, y, weight)
    assert model.trace_.names == ["lasso by columns", "coordinate descent" if kind == "sparse" else "active set"]
    path, w, b = model.path("alpha", alphas), cp.Variable(shape[1]), cp.Variable() * intercept
    for alpha in alphas:
        stated = objective(X - 1e4 * (kind == "offset"), y, weight, w, b, alpha, ratio)
        optimum = cp.Problem(cp.Minimize(stated)).solve("CLARABEL")
        assert path["objective"][alpha] == pytest.approx(optimum, rel=1e-6)
    found = objective(X, y, weight, cp.Constant(model.coef_), model.intercept_, alphas[0], ratio).value
    assert found == pytest.approx(path["objective"][alphas[0]], rel=1e-9)
    assert path["n_support"][1e3] == 0 and model.coef_[5] == 0
    assert model.verify().ok


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 90), (120, 30)], ids=["wide", "tall"])
def test_a_sparse_ridge_is_the_closed_form(shape, intercept):
    X, y, weight = table(*shape, "sparse")
    model = cr.Ridge(0.3, fit_intercept=intercept).fit(sparse.csr_array(X), y, weight)
    expected = linear_model.Ridge(0.3, fit_intercept=intercept, solver="svd").fit(X, y, weight)
    assert model.trace_.names == ["sparse ridge", "conjugate gradients"]
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)
    assert model.verify().ok


@pytest.mark.parametrize("kind", ["dense", "offset", "sparse"])
@pytest.mark.parametrize("shape", [(30, 50), (90, 20)], ids=["wide", "tall"])
def test_a_grid_of_ridges_scores_as_scikit_learns_does(shape, kind, monkeypatch):
    monkeypatch.setattr(thresholds, "MANY_SPARSE_COLUMNS", 99)
    monkeypatch.setattr(thresholds, "MAX_WIDE_SPARSE", 10**6)
    (X, y, weight), grid = table(*shape, kind), {"alpha": [0.5, 50, 9.0, 2.0]}
    theirs = GridSearchCV(linear_model.Ridge(solver="svd"), grid, cv=3).fit(X, y, sample_weight=weight)
    ours = cr.GridSearch(cr.Ridge(), grid, cv=3, refit=False)
    ours.fit(sparse.csr_array(X) if kind == "sparse" else X, y, sample_weight=weight)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-6)


def test_a_few_sparse_columns_take_the_active_set(monkeypatch):
    monkeypatch.setattr(thresholds, "MANY_SPARSE_COLUMNS", 99)
    X, y, weight = table(60, 40, "sparse")
    model = cr.Lasso(0.05).fit(sparse.csr_array(X), y, weight)
    assert model.trace_.names == ["lasso by columns", "active set"]
    assert_allclose(
        model.predict(X), linear_model.Lasso(0.05, tol=1e-13, max_iter=10**6).fit(X, y, weight).predict(X), atol=1e-7
    )


def test_a_path_leaves_a_fit_that_is_tied_or_inexact_to_a_fit_of_its_own():
    X, y, _ = table(60, 20, "dense")
    for kind, rows, expected in [
        (cr.Lasso, X, []),
        (cr.Lasso, X[:, 4:], [0, 1, 2]),
        (cr.Ridge, X * np.logspace(0, 9, 20), []),
    ]:
        models = [kind(alpha).to_model() for alpha in (0.01, 0.02, 0.03)]
        assert Refitter.of(models[0], training_data(rows, y), Options()).path(models).certified == expected


def test_a_grid_scores_as_scikit_learns_does():
    X, y, _ = table(45, 60, "dense")
    X, grid = np.delete(X, [0, 3], axis=1), {"alpha": [0.05, 0.5, 0.1, 2.0]}
    theirs = GridSearchCV(linear_model.Lasso(tol=1e-13, max_iter=10**6), grid, cv=3).fit(X, y)
    ours = cr.GridSearch(cr.Lasso(), grid, cv=3).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-7)


@pytest.mark.parametrize(("l1", "ridge"), [(5.0, 0.0), (5.0, 2.0), (0.0, 2.0)])
def test_the_gap_bounds_the_true_distance_of_any_point(l1, ridge):
    X, y, _ = table(30, 40, "dense")
    w, b = cp.Variable(40), cp.Variable()
    stated = cp.sum_squares(y - X @ w - b) / 2 + l1 * cp.norm1(w) + ridge * cp.sum_squares(w) / 2
    optimum = cp.Problem(cp.Minimize(stated)).solve("CLARABEL")
    random, best = np.random.RandomState(1), np.append(b.value, w.value)
    V = np.array(
        [best + size * random.normal(size=41) * (random.uniform(size=41) < 0.3) for size in (1e-3, 1e-2, 1, 9)]
    )
    V = np.vstack([V, best + np.eye(41)[0]])
    columns = Columns.of(Rows(X, y, None, np.zeros(41)), True)
    certificates = certify_each(columns, V, np.full(5, l1), np.full(5, ridge), 1e-9)[0]
    for v, certificate in zip(V, certificates, strict=True):
        b.value, w.value = v[0], v[1:]
        assert certificate.primal_objective == pytest.approx(stated.value)
        assert certificate.dual_objective <= optimum * (1 + 1e-8) and not certificate.ok
