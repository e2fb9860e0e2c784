"""The explicit problems: as they stand, through ``cr.solve``, and extended."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexreg as cr

from . import oracles
from .cases import fitted, sample, uneven_weights

X, y = sample(19)
WEIGHT = uneven_weights(len(y))
RAW = X * [1e-4, 1, 1e6] + [0, 2000, 1e8]
PAIRS = [
    ("least_squares", cr.LeastSquares, {}),
    ("least_squares", cr.LeastSquares, {"fit_intercept": False}),
    ("ridge", cr.Ridge, {"alpha": 2.0}),
    ("kernel_ridge", cr.KernelRidge, {"alpha": 0.5}),
    ("lasso", cr.Lasso, {"alpha": 0.2}),
    ("elastic_net", cr.ElasticNet, {"alpha": 0.2, "l1_ratio": 0.3}),
    ("huber", cr.Huber, {"delta": 0.3, "alpha": 0.1}),
    ("quantile", cr.Quantile, {"quantile": 0.3}),
    ("quantile", cr.Quantile, {"quantile": [0.4, 0.5], "alpha": 0.1}),
    ("convex_regression", cr.ConvexRegressor, {}),
    *[
        (f"{name}_{side}", estimator, {"kernel": kernel, "C": 2.0})
        for name, estimator in (("svr", cr.SVR), ("nu_svr", cr.NuSVR))
        for side in ("primal", "dual")
        for kernel in ("linear", "rbf")
    ],
]
every_formulation = pytest.mark.parametrize(("name", "estimator", "settings"), PAIRS)


def sign(name):
    return -1 if name.endswith("dual") else 1


@every_formulation
def test_as_it_stands_it_has_the_estimators_optimum(name, estimator, settings):
    problem = getattr(cr.formulations, name)(X, y, sample_weight=WEIGHT, **settings).problem
    problem.solve(solver="CLARABEL" if problem.is_lp() else "OSQP")
    expected = oracles.objective(estimator(**settings).fit(X, y, WEIGHT), X, y, WEIGHT)
    assert sign(name) * problem.value == pytest.approx(expected, rel=1e-3)  # OSQP stops at residuals of 1e-5


@every_formulation
@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
def test_solve_fills_in_a_kkt_point(name, estimator, settings, weight, capfd):
    formulation = getattr(cr.formulations, name)(X, y[:, None], sample_weight=weight, **settings)
    answer = cr.solve(formulation)
    assert capfd.readouterr() == ("", "")
    assert answer.certificate.ok
    expected = oracles.objective(estimator(**settings).fit(X, y, weight), X, y, weight)
    assert sign(name) * answer.value == pytest.approx(expected, rel=1e-9)
    assert oracles.kkt_error(formulation.problem) < 1e-5


@every_formulation
@pytest.mark.parametrize("extended", [False, True], ids=["plain", "extended"])
def test_solve_on_unscaled_data(name, estimator, settings, extended):
    inputs = X * [1e-2, 1, 1e3] + [0, 50, 0] if "dual" in name else RAW  # a dual's value squares the columns
    formulation = getattr(cr.formulations, name)(inputs, y + 1000, **settings)
    if extended:
        first = next(iter(formulation.variables.values()))
        formulation = formulation.subject_to(idle=cp.sum(first) <= 1e9)
    expected = oracles.objective(estimator(**settings).fit(inputs, y + 1000), inputs, y + 1000)
    assert sign(name) * cr.solve(formulation).value == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_an_extended_primal_in_any_units(unit):
    base = cr.formulations.svr_primal(X, unit * y, C=unit, epsilon=0.1 * unit)
    capped = base.subject_to(cap=base.variables["w"][0] <= unit)
    answer = cr.solve(capped)
    model = fitted(cr.SVR(kernel="linear"), X, y, constraints=lambda v: {"cap": v.coef[0] <= 1})
    assert answer.value / unit**2 == pytest.approx(oracles.by_hand(model, X, y, None, lambda w, *_: [w[0] <= 1]))
    assert_allclose(capped.variables["w"].value / unit, model.coef_[0], atol=1e-7)
    assert -capped.constraints["cap"].dual_value / unit == pytest.approx(model.shadow_prices()["price"].item())
    assert "cap" not in base.constraints


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_capping_a_multiplier_is_lowering_its_rows_weight(unit):
    base = cr.formulations.svr_dual(X, unit * y, kernel=cr.kernels.RBF(gamma=0.3), C=unit, epsilon=0.1 * unit)
    row = y.argmax()
    capped = base.subject_to(cap=base.variables["alpha"][row] <= 0.25 * unit)
    answer = cr.solve(capped)
    model = cr.SVR(gamma=0.3).fit(X, y, np.where(np.arange(len(y)) == row, 0.25, 1))
    assert_allclose(answer.variables["alpha"] / unit, model.alpha_, atol=1e-7)
    assert answer.multipliers["balance"] / unit == pytest.approx(model.intercept_[0])


def test_a_cone_and_a_plain_cvxpy_problem():
    base = cr.formulations.least_squares(X, y)
    ball = base.subject_to(ball=cp.norm(base.variables["w"]) <= 1)
    answer = cr.solve(ball)
    assert answer.solver == "clarabel"
    ridge = cr.Ridge(float(answer.multipliers["ball"]) / 2).fit(X, y)
    assert_allclose(answer.variables["w"], ridge.coef_, atol=1e-4)
    x = cp.Variable(2)
    assert cr.solve(cp.Problem(cp.Maximize(x[0] + 2 * x[1]), [cp.sum(x) == 1, x >= 0])).value == pytest.approx(2)


def test_cvxpy_parameters_can_be_changed_between_solves():
    C = cp.Parameter(nonneg=True)
    formulation = cr.formulations.svr_dual(X, y, C=C, kernel="rbf")
    for C.value in (0.1, 10.0):
        expected = oracles.objective(cr.SVR(C=C.value).fit(X, y), X, y)
        assert -cr.solve(formulation).value == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("margin", [1, 1e-5])
@pytest.mark.parametrize("inputs", [X, RAW], ids=["scaled", "raw"])
def test_an_infeasible_extension_names_the_conflict(inputs, margin):
    primal = cr.formulations.svr_primal(inputs, y)
    w = primal.variables["w"]
    with pytest.raises(cr.InfeasibleError) as caught:
        cr.solve(primal.subject_to(low=w[1] <= 1, high=w[1] >= 1 + margin, idle=w[0] <= 5))
    assert sorted(caught.value.constraints) == ["high", "low"]
    assert w.value is None

    dual = cr.formulations.svr_dual(inputs, y, kernel="rbf")
    with pytest.raises(cr.InfeasibleError) as caught:
        cr.solve(dual.subject_to(greedy=dual.variables["alpha"][0] >= 1 + margin))
    assert sorted(caught.value.constraints) == ["alpha_box", "greedy"]


def test_what_cannot_be_solved_is_explained():
    base = cr.formulations.svr_primal(X, y)
    w = base.variables["w"]
    with pytest.raises(ValueError, match="'ring' is not convex"):
        base.subject_to(ring=cp.norm(w) >= 1)
    with pytest.raises(ValueError, match="already.*'upper_tube'"):
        base.subject_to(upper_tube=w >= 0)
    with pytest.raises(ValueError, match=r"C must be.*\(0, inf\]"):
        cr.formulations.svr_dual(X, y, C=-1)
    with pytest.raises(ValueError, match="not convex"):
        cr.solve(cp.Problem(cp.Maximize(cp.norm(w))))
    with pytest.raises(cr.ConvergenceError, match="unbounded"):
        cr.solve(cp.Problem(cp.Minimize(cp.sum(w))))
    with pytest.raises(TypeError, match="formulation"):
        cr.solve(cr.SVR())


@pytest.mark.parametrize("name", ["svr_primal", "svr_dual", "nu_svr_dual", "kernel_ridge", "quantile"])
def test_a_polynomial_kernel_with_zero_weights(name):
    inputs, target = sample(60)
    kernel, settings = cr.kernels.Polynomial(3), {"alpha": 1.0} if name == "quantile" else {}
    formulate = getattr(cr.formulations, name)
    weighted = formulate(inputs, target, kernel=kernel, sample_weight=np.arange(60) >= 5, **settings)
    dropped = formulate(inputs[5:], target[5:], kernel=kernel, **settings)
    assert cr.solve(weighted).value == pytest.approx(cr.solve(dropped).value, rel=1e-8)


@pytest.mark.parametrize("offset", [1e6, -1e8])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", ["svr_primal", "svr_dual"])
def test_an_extension_does_not_feel_the_offset_of_y(name, kernel, offset):
    inputs, target = sample(80)
    base = getattr(cr.formulations, name)(inputs, target + offset, kernel=kernel, C=0.1)
    extended = base.subject_to(idle=next(iter(base.variables.values()))[0] <= 100)
    expected = oracles.objective(cr.SVR(kernel=kernel, C=0.1).fit(inputs, target), inputs, target)
    assert sign(name) * cr.solve(extended).value == pytest.approx(expected, rel=1e-6)
