"""An ε for each side of the tube, or for each row, against problems written out in CVXPY."""

import pickle

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import convexreg as cr
from convexreg.formulations import svr_dual, svr_primal

from .cases import both_routes, fitted, sample, table, uneven_weights

X, y = sample()
WEIGHT = uneven_weights(len(y))
PAIR = ABOVE, BELOW = 0.5, 0.1
WIDTHS = np.linspace(0, 0.6, len(y))


def by_hand(features, above, below, C=2.0, constraints=lambda f: []):
    """The optimal objective and predictions."""
    w, b = cp.Variable(features.shape[1]), cp.Variable()
    f = features @ w + b
    beyond = cp.maximum(y - f - above, f - y - below, 0)
    loss, hard = (0, [beyond[WEIGHT > 0] <= 0]) if np.isinf(C) else (C * WEIGHT @ beyond, [])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), hard + constraints(f))
    return problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10), f.value


def factor(kernel):
    values, vectors = np.linalg.eigh(kernel(X))
    return (vectors * np.sqrt(values.clip(min=0)))[:, values > 1e-10]


@both_routes
@pytest.mark.parametrize(
    ("kernel", "C"),
    [(cr.kernels.Linear(), 2), (cr.kernels.Polynomial(2), 2), (cr.kernels.RBF(), 2), (cr.kernels.RBF(), np.inf)],
)
def test_a_pair_gives_the_optimum_and_all_that_is_read_from_it(kernel, C, solver):
    model = cr.SVR(kernel=kernel, C=C, epsilon=PAIR, solver=solver).fit(X, y, WEIGHT)
    value, prediction = by_hand(factor(kernel), ABOVE, BELOW, C)
    assert model.certificate_.primal_objective == pytest.approx(value, rel=1e-7)
    assert pickle.loads(pickle.dumps(model)).predict(X) == pytest.approx(prediction, abs=1e-4)
    rows, r = model.kkt_table(), y - model.predict(X)
    assert rows["residual"].to_numpy() == pytest.approx(r)
    assert model.xi_plus_ == pytest.approx(np.maximum(r - ABOVE, 0), abs=1e-8)
    assert model.xi_minus_ == pytest.approx(np.maximum(-r - BELOW, 0), abs=1e-8)
    assert (rows["region"] == "inside").tolist() == (np.maximum(r - ABOVE, -r - BELOW) < -1e-8).tolist()
    assert (r[model.alpha_ > 0] > ABOVE - 1e-8).all() and (r[model.alpha_star_ > 0] < 1e-8 - BELOW).all()
    primal, dual = model.primal(), model.dual()
    assert (primal.problem.value, -dual.problem.value) == pytest.approx((value, value), rel=1e-7)
    assert max(np.max(c.violation()) for c in primal.problem.constraints) < 1e-8
    assert model.verify().ok


@both_routes
@pytest.mark.parametrize("limit", [lambda f: f[:9] <= 0.5, lambda f: cp.norm(f[:9]) <= 2], ids=["rows", "cone"])
def test_constraints_are_on_the_fit_and_not_on_the_tubes_middle(limit, solver):
    model = cr.SVR(kernel="linear", C=2, epsilon=PAIR, solver=solver, constraints=lambda m: limit(m.predict(X)))
    value, prediction = by_hand(X, ABOVE, BELOW, constraints=lambda f: [limit(f)])
    assert model.fit(X, y, WEIGHT).predict(X) == pytest.approx(prediction, abs=1e-4)
    assert model.primal().problem.value == pytest.approx(value, rel=1e-7)
    assert model.verify().ok


def test_sensitivity_has_a_derivative_for_each_side():
    model = cr.SVR(epsilon=PAIR).fit(X, y)
    changes = {"C": {"C": 1 + 1e-6}, "epsilon above": {"epsilon": (ABOVE + 1e-6, BELOW)}}
    changes["epsilon below"] = {"epsilon": (ABOVE, BELOW + 1e-6)}
    for name, change in changes.items():
        rise = fitted(model, X, y, **change).certificate_.primal_objective - model.certificate_.primal_objective
        assert model.sensitivity()[name] == pytest.approx(rise / 1e-6, rel=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_refits_are_those_of_the_even_tube_moved(kernel):
    uneven, even = (cr.SVR(kernel=kernel, epsilon=epsilon).fit(X, y) for epsilon in (PAIR, 0.3))
    pd.testing.assert_frame_equal(uneven.leave_one_out(), even.leave_one_out() + [0.2, 0], atol=1e-8)
    pd.testing.assert_frame_equal(uneven.path("C", [0.1, 3]), even.path("C", [0.1, 3]), atol=1e-8)
    lower, upper = uneven.predict_interval(X, 0.8).to_numpy().T
    assert np.mean((lower <= y) & (y <= upper)) >= 0.8


@pytest.mark.parametrize("pairs", [[PAIR, (BELOW, ABOVE), 0.3], [PAIR, (0.9, 0.5)]])
def test_a_grid_over_pairs(pairs):
    model, grid = cr.SVR(), {"epsilon": pairs, "C": [1, 5]}
    ours, theirs = cr.GridSearch(model, grid, cv=2, n_jobs=1).fit(X, y), GridSearchCV(model, grid, cv=2).fit(X, y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(theirs.cv_results_["mean_test_score"])
    assert list(ours.cv_results_["param_epsilon"]) == 2 * pairs
    assert clone(ours.best_estimator_).epsilon == theirs.best_params_["epsilon"]


def test_the_simplest_pair_is_the_widest():
    search = cr.GridSearch(cr.SVR(), {"epsilon": [(0.1, 0.1), (0.13, 0.1), (0.1, 0.11)]}, refit="1se", n_jobs=1)
    assert search.fit(X, y).best_params_ == {"epsilon": (0.13, 0.1)}


def test_the_plots_draw_each_edge_in_its_place():
    model = cr.SVR(kernel="linear", epsilon=PAIR).fit(X, y)
    band = cr.plot.tube(model).collections[0].get_paths()[0].vertices[:, 1]
    corners = cr.plot.multipliers(model, plt.subplots()[1]).lines[0].get_xdata()
    plt.close("all")
    assert (band.min(), band.max()) == pytest.approx((-BELOW, ABOVE))
    assert corners[2:4] == pytest.approx([-BELOW, ABOVE])


def test_messages_give_the_pair():
    with pytest.raises(cr.InfeasibleError, match=r"epsilon=\(0.5, 0.1\)"):
        cr.SVR(kernel="linear", C=np.inf, epsilon=PAIR).fit(X, y)
    with pytest.warns(cr.WideTubeWarning, match=r"epsilon=\(50, 0\)"):
        flat = cr.SVR(epsilon=(50, 0)).fit(X, y)
    assert y.max() - 50 <= flat.intercept_[0] <= y.min()
    for bad in [(0.1,), (0.1, 0.2, 0.3), (0.1, -1), (np.inf, 0), [0.1, 0.2]]:
        with pytest.raises(ValueError, match=r"tuple \(above, below\)"):
            cr.SVR(epsilon=bad).fit(X, y)


@pytest.mark.parametrize(
    ("epsilon", "above", "below", "C"),
    [
        (PAIR, ABOVE, BELOW, 2),
        (list(WIDTHS), WIDTHS, WIDTHS, 2),
        ((pd.Series(WIDTHS), BELOW), WIDTHS, BELOW, 2),
        ((WIDTHS + 1, 2 - WIDTHS), WIDTHS + 1, 2 - WIDTHS, np.inf),
        (cp.Parameter(len(y), value=WIDTHS), WIDTHS, WIDTHS, 2),
        ((cp.Parameter(value=ABOVE), WIDTHS), ABOVE, WIDTHS, 2),
    ],
    ids=range(6),
)
def test_the_formulations(epsilon, above, below, C):
    value, prediction = by_hand(X, above, below, C)
    primal, dual = (cr.solve(f(X, y, C=C, epsilon=epsilon, sample_weight=WEIGHT)) for f in (svr_primal, svr_dual))
    assert (primal.value, -dual.value) == pytest.approx((value, value), rel=1e-7)
    assert X @ primal.variables["w"] + primal.variables["b"] == pytest.approx(prediction, abs=1e-4)
    assert dual.multipliers["balance"] == pytest.approx(primal.variables["b"], abs=1e-6)


def test_a_tuple_is_for_the_sides_and_a_list_for_the_rows():
    def ends(epsilon):
        found = cr.solve(svr_primal([0, 1], [0, 1], C=10, epsilon=epsilon)).variables
        return found["b"], found["b"] + found["w"][0]

    assert ends((0.1, 0.3)) == pytest.approx((0.3, 0.9))
    assert ends([0.1, 0.3]) == pytest.approx((0.1, 0.7))
    for stated in (svr_primal, svr_dual):
        assert all(rf"\varepsilon^{{{side}}}" in stated(X, y, epsilon=PAIR).latex() for side in "+-")


def test_bad_widths_are_refused():
    frame, response = table()
    for epsilon, message in [
        (WIDTHS[:5], r"shape \(5,\), and there are 31 rows"),
        (WIDTHS[:, None], r"shape \(31, 1\)"),
        (cp.Parameter(2), r"shape \(2,\)"),
        (tuple(WIDTHS), r"must be \(above, below\)"),
        ((0.1, -WIDTHS), "epsilon at row 'p1' must be"),
        (pd.Series(WIDTHS, frame.index)[::-1], "different order"),
    ]:
        with pytest.raises(ValueError, match=message):
            svr_primal(frame, response, epsilon=epsilon)
