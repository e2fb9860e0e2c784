"""Constraints on coefficients and predictions: the optimum, the prices and the conflicts."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear, nnls
from sklearn.base import clone

import convexreg as cr
from convexreg.constraints import Bounded, Bounds, Decreasing, Increasing, NonNegative, SumTo

from . import oracles
from .cases import DEFAULTS, both_routes, each, fitted, on_routes, sample, table, uneven_weights

X, y = table()
X = X * [1, 10, 0.1] + [0, 40, 1]
WEIGHT = uneven_weights(len(y))
LINEAR = [clone(m).set_params(kernel="linear") if m.kernel else m for m in DEFAULTS]


def rules(v):
    return {
        "budget": cp.sum(v.coef) == 1,
        "cap": v["dose"] <= 0.5,
        "floor": v.predict(X[:2]) >= 2.5,
        "idle": v.intercept <= 1e4,
    }


def rules_by_hand(w, b, predictions):
    return [cp.sum(w) == 1, w[0] <= 0.5, predictions[:2] >= 2.5, b + 0 * w[0] <= 1e4]


@each(on_routes(LINEAR))
def test_constrained_fits_equal_the_problem_written_by_hand(model):
    model = fitted(model, X, y, WEIGHT, constraints=rules)
    coef = model.coef_.ravel()
    assert coef.sum() == pytest.approx(1, abs=1e-9)
    assert coef[0] <= 0.5 + 1e-9
    assert model.predict(X[:2]).min() >= 2.5 - 1e-9
    best = oracles.by_hand(model, X, y, WEIGHT, rules_by_hand)
    assert oracles.objective(model, X, y, WEIGHT) == pytest.approx(best, rel=1e-7)
    assert model.certificate_.dual_objective == pytest.approx(best, rel=1e-7)
    assert model.verify().ok

    prices = model.shadow_prices()
    assert list(prices.index) == ["budget", "cap", "floor[0]", "floor[1]", "idle"]
    slacks = [0, 0.5 - coef[0], *(model.predict(X[:2]) - 2.5), 1e4 - np.sum(model.intercept_)]
    assert_allclose(prices["slack"], slacks, atol=1e-8)
    assert_array_equal(prices["binding"], np.less(slacks, 1e-8))
    assert_allclose(prices["price"][~prices["binding"]], 0, atol=1e-9)


@each(LINEAR)
def test_the_views_hold_the_multipliers_of_the_constraints(model):
    model = fitted(model, X[:15], y[:15], constraints=rules)
    primal = model.primal()
    assert {"budget", "cap", "floor", "idle"} <= set(primal.constraints)
    assert oracles.kkt_error(primal.problem) < 1e-4
    if not isinstance(model, cr.ConvexRegressor):
        dual = model.dual().problem
        assert -dual.objective.value == pytest.approx(model.certificate_.primal_objective, rel=1e-8)
        assert oracles.kkt_error(dual) < 1e-4


@each([cr.SVR(), cr.NuSVR(), cr.KernelRidge(kernel="rbf"), cr.Quantile([0.2, 0.7], kernel="rbf")])
def test_predictions_of_a_kernel_model(model):
    inputs, target = sample()
    model = fitted(model, inputs, target, constraints=lambda v: {"top": v.predict(inputs) <= 1.5})
    best = oracles.by_hand(model, inputs, target, None, lambda w, b, predictions: [predictions <= 1.5])
    assert model.certificate_.primal_objective == pytest.approx(best, rel=1e-7)
    assert model.predict(inputs).max() == pytest.approx(1.5, abs=1e-8)
    assert model.verify().ok


@both_routes
def test_ready_constraints_equal_scipy(solver):
    inputs, target = sample(300, 6)
    model = cr.LeastSquares(fit_intercept=False, solver=solver)
    positive = fitted(model, inputs, target, constraints=[NonNegative()]).coef_
    assert_allclose(positive, nnls(inputs, target)[0], rtol=1e-10)  # so the zeros are exact
    boxed = fitted(model, inputs, target, constraints=[Bounds(-0.5, 1)]).coef_
    assert_allclose(boxed, lsq_linear(inputs, target, (-0.5, 1), method="bvls").x, atol=1e-11)


def test_ready_constraints_take_column_names():
    ready = [NonNegative("age"), SumTo(2, ["dose", "mass"]), Bounds(upper={"dose": 0.5})]
    model = fitted(cr.LeastSquares(constraints=ready), X, y)
    assert_allclose(model.coef_, [0.5, 0, 1.5], atol=1e-12)
    prices = cr.LeastSquares(constraints=NonNegative()).fit(X, y).shadow_prices()
    assert list(prices.index[prices["binding"]]) == ["NonNegative[age]"]


SPELLINGS = {
    "a <= c": lambda v, c: v["dose"] <= c,
    "c >= a": lambda v, c: cp.Constant(c) >= v["dose"],
    "a >= c": lambda v, c: v["age"] >= c,
    "c <= a": lambda v, c: cp.Constant(c) <= v["age"],
    "a == c": lambda v, c: v["dose"] == c,
    "c == a": lambda v, c: cp.Constant(c) == v["dose"],
    "-a == c": lambda v, c: -v["dose"] == c,
    "-a >= c": lambda v, c: -v["dose"] >= c,
    "1000a + 3 <= c": lambda v, c: 1000 * v["dose"] + 3 <= c,
    "parameter == a": lambda v, c: cp.Parameter(value=c) == v["dose"],
    "a <= b + c": lambda v, c: v["dose"] <= v["age"] + c,
    "prediction": lambda v, c: v.predict(X[:1] + 1) == c,
    "abs": lambda v, c: cp.abs(v["dose"]) <= c,
    "norm1": lambda v, c: cp.norm1(v.coef) <= c,
    "norm": lambda v, c: cp.norm(v.coef) <= c,
    "concave": lambda v, c: cp.sqrt(v["age"]) >= c,
    "SumTo": lambda v, c: SumTo(c)(v)["SumTo"],
}


def assert_price_is_the_slope(model, constraints_at, inputs=X, target=y):
    def value(c):
        return fitted(model, inputs, target, constraints=constraints_at(c)).certificate_.primal_objective

    prices = fitted(model, inputs, target, constraints=constraints_at(0.3)).shadow_prices()
    assert prices["binding"].any()
    assert prices["price"].sum() == pytest.approx((value(0.3001) - value(0.2999)) / 2e-4, rel=1e-3)
    assert prices["price"].sum() != 0


@pytest.mark.parametrize("spelling", SPELLINGS)
@each([cr.LeastSquares(), cr.SVR(kernel="linear")])
def test_prices_in_every_spelling(model, spelling):
    assert_price_is_the_slope(model, lambda c: lambda v: {"rule": SPELLINGS[spelling](v, c)})


@each(on_routes([*LINEAR, cr.Lasso(0.05), cr.Quantile([0.2, 0.6])]))
def test_prices_are_in_each_models_own_objective(model):
    assert_price_is_the_slope(model, lambda c: [Bounds(lower=c, columns="age")])


@pytest.mark.parametrize("side", ["lower", "upper"])
@each([cr.LeastSquares(), cr.LeastSquares([cr.basis.Polynomial(3)]), cr.SVR()])
def test_the_price_of_a_shape(model, side):
    assert_price_is_the_slope(model, lambda c: [Bounded(**{side: c})], *sample(d=1))


@each(LINEAR)
def test_a_cone_goes_to_clarabel_and_the_certificate_says_what_it_rests_on(model):
    model = fitted(model, X, y, constraints=lambda v: {"ball": cp.norm(v.coef) <= 0.05})
    best = oracles.by_hand(model, X, y, None, lambda w, b, predictions: [cp.norm(w) <= 0.05])
    assert model.solver_ == "clarabel"
    assert "residuals" in model.certificate_.note
    assert np.linalg.norm(model.coef_) <= 0.05 * (1 + 1e-7)
    assert oracles.objective(model, X, y) == pytest.approx(best, rel=1e-7)
    assert model.verify().ok


CONFLICTS = {
    "pair": lambda v: {"a": v["dose"] >= 2, "b": v["dose"] <= 1},
    "by 1e-5": lambda v: {"a": v["dose"] >= 1 + 1e-5, "b": v["dose"] <= 1},
    "equations": lambda v: {"a": v["dose"] == 1, "b": 2 * v["dose"] == 3},
    "three": lambda v: {"a": v["dose"] >= 1, "b": v["age"] >= 1, "c": v["dose"] + v["age"] <= 1},
    "alone": lambda v: {"a": cp.abs(v["dose"]) <= -1},
    "cone": lambda v: {"a": cp.norm(v.coef) <= 1, "b": v["dose"] >= 2},
}


@pytest.mark.parametrize("conflict", CONFLICTS)
@each(on_routes([cr.LeastSquares(), cr.SVR(kernel="linear"), cr.ConvexRegressor(cp.abs)]))
def test_just_the_constraints_in_conflict_are_named(model, conflict):
    named = {"alone": ["a"], "three": ["a", "b", "c"]}.get(conflict, ["a", "b"])
    with pytest.raises(cr.InfeasibleError) as caught:
        fitted(model, X, y, constraints=[lambda v: {"innocent": v["mass"] == 0.1}, CONFLICTS[conflict]])
    assert sorted(caught.value.constraints) == named
    assert all(repr(name) in str(caught.value) for name in named)
    assert "innocent" not in str(caught.value)


def test_a_shape_in_conflict_with_two_points():
    def points(v):
        return {"start": v.predict([[-1.0]]) == 2, "end": v.predict([[1.0]]) == 1}

    with pytest.raises(cr.InfeasibleError) as caught:
        cr.SVR(constraints=[Increasing(), Bounded(upper=50), points]).fit(*sample(d=1))
    assert sorted(caught.value.constraints) == ["Increasing", "end", "start"]


def test_constraints_that_leave_one_point_are_feasible():
    model = cr.LeastSquares(constraints=[Increasing(), Decreasing(), SumTo(0)]).fit(X, y)
    assert_allclose(model.predict(X), y.mean())


@pytest.mark.parametrize(
    ("model", "constraints", "error", "message"),
    [
        (cr.Ridge(), lambda v: {"ring": cp.norm(v.coef) >= 1}, ValueError, "'ring' is not convex"),
        (cr.Ridge(), lambda v: {"whole": v["age"] == cp.Variable(integer=True)}, ValueError, "'whole'"),
        (cr.Ridge(), lambda v: {"flag": True}, TypeError, "'flag'"),
        (cr.Ridge(), lambda v: {"hole": v["age"] <= np.nan}, ValueError, "'hole'.*NaN"),
        (cr.Ridge(), lambda v: {"typo": v["agee"] <= 1}, ValueError, "'agee'.*'dose', 'age', 'mass'"),
        (cr.Ridge(), lambda v: {"narrow": v.predict([[1, 2]]) <= 1}, ValueError, "2 columns.*3 inputs"),
        (cr.Ridge(), lambda v: {"unset": v.coef <= cp.Parameter()}, ValueError, "'unset'.*value"),
        (cr.Ridge(), [rules, rules], ValueError, "named 'budget'"),
        (cr.Ridge(), "positive", TypeError, "cr.constraints"),
        (cr.Ridge(), [NonNegative], TypeError, "cr.constraints"),
        (cr.Ridge(), [Bounds([0, 1])], ValueError, "3 of them"),
        (cr.SVR(), [NonNegative()], ValueError, "no coefficients"),
    ],
)
def test_unusable_constraints_are_named(model, constraints, error, message):
    with pytest.raises(error, match=message):
        fitted(model, X, y, constraints=constraints)


@pytest.mark.parametrize("unit", [1e6, 1e9])
@each([cr.LeastSquares(), cr.Lasso(), cr.Quantile()])
def test_a_cone_holds_in_its_own_units_however_large_y_is(model, unit):
    inputs, target = sample()
    model = fitted(model, inputs, unit * target, constraints=lambda v: {"ball": cp.norm(v.coef) <= 1})
    assert np.linalg.norm(model.coef_) <= 1 + 1e-6


AWKWARD = {
    "named like a variable": lambda v: {"w": v.coef <= 1, "b": v.coef[1] >= 0},
    "named like a built-in constraint": lambda v: {"upper_tube": v.coef <= 1, "self": v.coef[1] >= 0},
    "infinite bounds": [Bounds([-np.inf, 0, -np.inf], [1, np.inf, np.inf])],
    "a helper variable": lambda v: {
        "a": v.coef <= (top := cp.Variable(3)),
        "b": top <= 1,
        "c": v.coef[1] >= 0,
    },
}


@pytest.mark.parametrize("case", AWKWARD)
@each([cr.LeastSquares(), cr.SVR(kernel="linear")])
def test_awkward_constraints_reach_the_views(model, case):
    model = fitted(model, *sample(), constraints=AWKWARD[case])
    assert_allclose(model.coef_.ravel()[:2], [1, 0], atol=1e-8)
    primal = model.primal()
    assert_allclose(primal.variables["w"].value, model.coef_.ravel(), atol=1e-12)
    assert primal.problem.objective.value == pytest.approx(model.certificate_.primal_objective)
    assert max(np.max(constraint.violation()) for constraint in primal.problem.constraints) < 1e-8
    assert model.verify().ok
