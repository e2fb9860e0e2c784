"""Box losses on sparse rows by dual coordinate descent, with every other route turned off."""

import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import convexreg as cr
from convexreg import thresholds
from convexreg.certificates.fenchel import judge
from convexreg.fitting import fit as fitting
from convexreg.solvers import sparse_dual

ALL_ROUTES = fitting.ROUTES
SHAPES = pytest.mark.parametrize("shape", [(40, 120), (120, 25)], ids=["wide", "tall"])


@pytest.fixture(autouse=True)
def by_rows_alone(monkeypatch):
    monkeypatch.setattr(fitting, "ROUTES", [route for route in ALL_ROUTES if route.name == "sparse dual"])
    for name in ("MANY_SPARSE_COLUMNS", "SMALL_SPARSE", "CLASSROOM_ROWS"):
        monkeypatch.setattr(thresholds, name, 0)


def table(n, d):
    """A one-hot group, a constant and an empty column, two empty rows, and copies with equal and other targets."""
    random = np.random.default_rng(0)
    X = random.lognormal(0, 0.5, (n, d)) * (random.random((n, d)) < 0.15)
    X[:, :3], X[:, 3], X[:, 4] = np.eye(3)[random.integers(3, size=n)], 1.0, 0.0
    X[:2], X[2:6] = 0.0, X[6:10]
    y = X[:, :12] @ random.normal(size=12) + random.normal(size=n) + 7
    y[2:4] = y[6:8]
    return sparse.csr_array(X), y, random.integers(0, 4, n) * random.uniform(0.5, 1, n)


def linear(**parameters):
    return cr.SVR(kernel="linear", **parameters)


@SHAPES
@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (linear(), lambda r: cp.pos(cp.abs(r) - 0.1)),
        (linear(epsilon=0), cp.abs),
        (linear(C=5, epsilon=(0.5, 0.1)), lambda r: 5 * cp.maximum(r - 0.5, -r - 0.1, 0)),
        (cr.Quantile(0.8, alpha=2), lambda r: cp.maximum(0.8 * r, -0.2 * r) / 2),
        (cr.Quantile(0.8, alpha=2, fit_intercept=False), lambda r: cp.maximum(0.8 * r, -0.2 * r) / 2),
        (cr.Huber(0.5, alpha=2), lambda r: cp.huber(r, 0.5) / 4),
    ],
)
def test_a_fit_is_clarabels(model, loss, shape):
    X, y, weight = table(*shape)
    model = clone(model).fit(X, y, weight)
    assert model.trace_.names[:2] == ["sparse dual", "coordinate descent"] and model.certificate_.gap <= 1e-9
    w, b = cp.Variable(shape[1]), cp.Variable() * getattr(model, "fit_intercept", True)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + weight @ loss(y - X @ w - b)))
    optimum = problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    found = np.sum(model.coef_**2) / 2 + weight @ loss(cp.Constant(y - model.predict(X))).value
    assert found == pytest.approx(optimum, rel=1e-9)
    assert_allclose(model.coef_.ravel(), w.value, atol=1e-5)


@SHAPES
def test_under_a_tiny_C_the_intercept_is_the_middle_of_its_range_as_in_libsvm(shape):
    X, y, _ = table(*shape)
    ours, theirs = linear(C=1e-7, epsilon=0).fit(X, y), svm.SVR(kernel="linear", C=1e-7, epsilon=0, tol=1e-12)
    assert_allclose(ours.predict(X), theirs.fit(X.toarray(), y).predict(X.toarray()), atol=1e-9)


def test_a_huge_C_keeps_every_row_in_the_tube():
    X, y, _ = table(40, 120)
    X, y, w, b = X[6:], y[6:], cp.Variable(120), cp.Variable()
    model = linear(C=1e9).fit(X, y)
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [cp.abs(y - X @ w - b) <= 0.1]).solve("CLARABEL")
    assert model.certificate_.primal_objective == pytest.approx(optimum, rel=1e-7) and model.certificate_.gap <= 1e-9


@SHAPES
@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_constant_targets(shape, epsilon):
    model = linear(epsilon=epsilon).fit(table(*shape)[0], np.full(shape[0], 3.0))
    assert not model.coef_.any() and model.intercept_ == 3


@SHAPES
def test_the_fit_is_inspected_and_pickled_like_a_dense_one(shape, monkeypatch):
    X, y, weight = table(*shape)
    model = pickle.loads(pickle.dumps(linear().fit(X[6:], y[6:], weight[6:])))
    assert model.iterates()["primal"].iloc[-1] == pytest.approx(model.certificate_.primal_objective)
    monkeypatch.setattr(fitting, "ROUTES", ALL_ROUTES)
    expected = linear().fit(X[6:].toarray(), y[6:], weight[6:]).kkt_table()
    assert model.verify().ok
    assert_allclose(model.kkt_table().select_dtypes("number"), expected.select_dtypes("number"), atol=1e-6)
    assert model.kkt_table().select_dtypes(exclude="number").equals(expected.select_dtypes(exclude="number"))


@SHAPES
def test_a_grid_search_scores_as_libsvms(shape):
    (X, y, _), grid = table(*shape), {"C": [0.1, 1], "epsilon": [0.1, 0.3]}
    ours = cr.GridSearch(linear(), grid, cv=2).fit(X, y)
    theirs = GridSearchCV(svm.SVR(kernel="linear", tol=1e-9), grid, cv=2).fit(X.toarray(), y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-5)


@pytest.mark.parametrize("model", [linear(), cr.Quantile(alpha=1)])
def test_memory_follows_the_nonzeros(model):
    random, n = np.random.default_rng(0), 6000
    X = sparse.csr_array((np.ones(3 * n), random.integers(5 * n, size=3 * n), 3 * np.arange(n + 1)), (n, 5 * n))
    model.fit(*table(40, 120)[:2])  # compiles
    tracemalloc.start()
    try:
        model.fit(X, random.normal(size=n))
        assert tracemalloc.get_traced_memory()[1] < 10e6  # the kernel matrix alone has 288 MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("broken", ["by_rows.LEAST_BUDGET", "by_rows.judge"])
def test_without_a_certified_point_the_next_route_runs(broken, monkeypatch):
    X, y, _ = table(120, 25)
    expected = linear().fit(X, y).coef_

    def judge_another(problem, point, *rest):
        return judge(problem, point._replace(theta=point.theta + 1e-3), *rest)

    monkeypatch.setattr(fitting, "ROUTES", ALL_ROUTES)
    monkeypatch.setattr(f"convexreg.fitting.{broken}", 0 if broken.endswith("BUDGET") else judge_another)
    model = linear().fit(X, y)
    assert model.trace_.names[0] == "sparse dual" and "dual" in model.trace_.names
    assert_allclose(model.coef_, expected, atol=1e-7)


def test_an_interrupt_between_sweeps_leaves_the_last_fit(monkeypatch):
    X, y, _ = table(120, 25)
    model, sweeps, calls = linear().fit(X, y), sparse_dual._sweeps, iter(range(4))
    before = model.predict(X)

    def interrupted(*arguments):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return sweeps(*arguments)

    monkeypatch.setattr(sparse_dual, "_sweeps", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, -y)
    assert (model.predict(X) == before).all()
