"""A formulation of the user's own as an estimator, against the built-in ones and SciPy."""

import pickle

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator
from sklearn.utils.validation import has_fit_parameter

import convexreg as cr

from .oracles import kkt_error

RANDOM = np.random.RandomState(0)
X = pd.DataFrame(RANDOM.normal(size=(30, 3)), [f"r{k}" for k in range(30)], ["a", "b", "c"])
y = X @ [1, -2, 0] + 5 + RANDOM.normal(size=30)


class Minimax(cr.Estimator):
    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def formulate(self, X, y):
        w, b, t = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(name="t")
        residual = y - (X @ w + b)
        objective = cp.Minimize(t + self.alpha * cp.sum_squares(w))
        return cr.Formulation(objective, {"above": residual <= t, "below": -residual <= t})


class Tube(cr.Estimator):
    def __init__(self, C=1.0, cap=np.inf):
        self.C, self.cap = C, cap

    def formulate(self, X, y, sample_weight):
        w, b, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(len(y), name="xi")
        residual = y - (X @ w + b)
        tube = {"upper_tube": residual <= 0.1 + xi, "lower_tube": -residual <= 0.1 + xi, "sign": xi >= 0}
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.C * sample_weight @ xi)
        return cr.Formulation(objective, tube | {"cap": w[0] <= self.cap})


class Kernel(cr.Estimator):
    def formulate(self, X, y):
        self.rows_, K, a = X, cr.kernels.RBF(gamma=0.5)(X), cp.Variable(len(y))
        return cp.Problem(cp.Minimize(cp.sum_squares(y - K @ a) + cp.quad_form(a, cp.psd_wrap(K))))

    def predict_from(self, values, X):
        return cr.kernels.RBF(gamma=0.5)(X, self.rows_) @ next(iter(values.values()))


@pytest.mark.parametrize("model", [Minimax(), Tube()], ids=["without weights", "with weights"])
def test_check_estimator(model):
    results = check_estimator(model, on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 40
    assert has_fit_parameter(model, "sample_weight") == isinstance(model, Tube)
    check_dataframe_column_names_consistency("own", model)


def test_a_minimax_fit_is_scipys_linear_program():
    design = np.column_stack([X, np.ones(30)])
    rows = np.column_stack([np.vstack([-design, design]), -np.ones(60)])
    expected = linprog([0, 0, 0, 0, 1], rows, np.append(-y, y), bounds=(None, None))
    model = Minimax(0.0).fit(X, y)
    assert_allclose([*model.coef_, model.intercept_, model.values_["t"]], expected.x, atol=1e-8)
    assert_allclose(model.predict(X), design @ expected.x[:4], atol=1e-8)
    table = model.kkt_table()
    assert list(table) == ["y", "prediction", "residual", "above", "above_slack", "below", "below_slack"]
    assert table.index.equals(X.index)
    assert_allclose(np.append(table["above"], table["below"]), -expected.ineqlin.marginals, atol=1e-8)
    assert_allclose(np.append(table["above_slack"], table["below_slack"]), expected.slack, atol=1e-8)


def test_a_handwritten_svr_answers_as_the_built_in_one_does():
    weight = RANDOM.randint(0, 3, 30)
    ours = Tube(2.0, cap=0.5).fit(X, y, weight)
    theirs = cr.SVR(kernel="linear", C=2, constraints=lambda v: {"cap": v["a"] <= 0.5}).fit(X, y, weight)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)
    assert_allclose(ours.kkt_table()["upper_tube"], theirs.alpha_, atol=1e-7)
    assert_allclose(ours.kkt_table()["xi"][weight > 0], (theirs.xi_plus_ + theirs.xi_minus_)[weight > 0], atol=1e-7)
    pd.testing.assert_series_equal(ours.shadow_prices().loc["cap"], theirs.shadow_prices().loc["cap"])
    assert_allclose(ours.predict_interval(X, 0.8), theirs.predict_interval(X, 0.8), atol=1e-6)
    path = ours.path("C", [0.1, 3])
    assert_allclose(
        path[["objective", "a", "b", "c"]], theirs.path("C", [0.1, 3])[["objective", "a", "b", "c"]], atol=1e-7
    )


def test_a_pickled_model_keeps_its_fit_and_states_its_problems_again():
    model = pickle.loads(pickle.dumps(Minimax(0.1).fit(X, y).set_params(alpha=50)))
    expected = Minimax(0.1).fit(X, y)
    assert np.array_equal(model.predict(X), expected.predict(X))
    for view, sign in ((model.primal(), 1), (model.dual(), -1)):
        assert view.problem.value == pytest.approx(sign * expected.certificate_.primal_objective)
        assert kkt_error(view.problem) < 1e-5
    assert model.primal().kkt().table["condition"]["stationarity", "w"] == "0.2 w = Xᵀ (λ₁ − λ₂)"


def test_a_model_with_its_own_prediction_and_no_names():
    model = Kernel().fit(X, y)
    assert_allclose(model.predict(X + 1), cr.KernelRidge(kernel="rbf", gamma=0.5).fit(X, y).predict(X + 1), atol=1e-7)
    assert model.dual().problem.value == pytest.approx(-model.primal().problem.value)
    assert (model.predict_interval(X[:2], 0.5).diff(axis=1)["upper"] > 0).all()


def test_both_grid_searches_tune_it():
    grid = {"alpha": [0.01, 10]}
    ours, theirs = (search(Minimax(), grid, cv=3).fit(X, y) for search in (cr.GridSearch, GridSearchCV))
    assert ours.best_params_ == {"alpha": 0.01}
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_large_sparse_rows_stay_sparse(monkeypatch):
    monkeypatch.setattr(cr.thresholds, "SMALL_SPARSE", 0)
    rows = sparse.random_array((30, 6), density=0.3, rng=0)
    assert_allclose(Minimax().fit(rows, y).predict(rows), Minimax().fit(rows.toarray(), y).predict(rows), atol=1e-8)


def test_as_many_columns_as_rows_does_not_make_w_a_rows_variable():
    assert list(Tube().fit(X[:3], y[:3]).kkt_table())[3:5] == ["xi", "upper_tube"]


def test_the_plots_that_apply():
    model = Minimax(0.1).fit(X[["a"]], y)
    grid, curve = cr.plot.fit(model).lines[1].get_data()
    assert_allclose(curve, grid * model.coef_[0] + model.intercept_)
    assert_allclose(cr.plot.residuals(model).lines[0].get_ydata(), y - model.predict(X[["a"]]))
    assert cr.plot.predicted(model).get_ylabel() == "predicted y"
    assert cr.plot.terms(Minimax().fit(X, y)).get_ylabel() == "term"
    assert cr.plot.path(model.path("alpha", [0.1, 1])).get_xlabel() == "alpha"
    assert cr.plot.convergence(model).get_xlabel() == "iteration"
    rows = {line.get_label(): line for line in cr.plot.multipliers(model).lines}
    assert_allclose(rows["above"].get_ydata(), model.kkt_table()["above"])
    with pytest.raises(TypeError, match="draws an SVR"):
        cr.plot.tube(model)
    plt.close("all")


def stating(build):
    return type("Mine", (cr.Estimator,), {"formulate": lambda self, X, y: build(X, y)})()


def squares(X, y, w="w", b="b"):
    return cr.Formulation(cp.Minimize(cp.sum_squares(y - X @ cp.Variable(3, name=w) - cp.Variable(name=b))))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda X, y: None, TypeError, "must return a cr.Formulation"),
        (lambda X, y: squares(X, y, w="beta"), ValueError, "needs a variable named 'w'"),
        (lambda X, y: squares(X, y, b="c"), ValueError, "'c' is added to X @ w as an intercept"),
        (
            lambda X, y: Tube(cap=0).formulate(X, y, 1 + 0 * y).subject_to(no=cp.Constant(1) <= 0),
            cr.InfeasibleError,
            "'no'",
        ),
    ],
)
def test_a_fit_that_fails_says_why_and_leaves_nothing(build, error, message):
    model = stating(build)
    with pytest.raises(error, match=message):
        model.fit(X, y)
    assert vars(model) == {}


def test_a_formulation_that_has_changed_is_not_shown_as_solved():
    shift = [0.0]
    model = stating(lambda X, y: squares(X, y + shift[0])).fit(X, y)
    shift[0] = 1.0
    with pytest.raises(ValueError, match="another problem"):
        model.primal()


def test_a_path_without_w_shows_the_largest_variable():
    def formulate(self, X, y):
        a = cp.Variable(30, name="a")
        return cr.Formulation(cp.Minimize(cp.sum_squares(y - a) + self.alpha * cp.sum_squares(a)))

    kind = type("Shrunk", (Minimax,), {"formulate": formulate, "predict_from": lambda self, values, X: X[:, 0]})
    table = kind().fit(X, y).path("alpha", [1, 3])
    assert_allclose(table[["n_support", "a[0]"]], [[30, y.iloc[0] / 2], [30, y.iloc[0] / 4]])


def test_it_is_graded_on_its_own_rows():
    model = Minimax(0.1).fit(X, y)
    expected = np.abs(y - model.predict(X)).max() + 0.1 * model.coef_ @ model.coef_
    assert cr.certify(model, X, y).dual_objective == pytest.approx(expected)
    with pytest.raises(ValueError, match="only on the rows"):
        cr.certify(model, X, y + 1)


def test_the_rows_can_be_removed():
    model = clone(Minimax()).fit(X, y)
    assert np.array_equal(model.predict(X), model.remove_data().predict(X))
    with pytest.raises(ValueError, match="needs the training rows"):
        model.kkt_table()
