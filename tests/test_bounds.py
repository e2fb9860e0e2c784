"""A certificate is a bound on the user's problem: inputs on which a gap that is no bound passes a wrong answer."""

import itertools
from contextlib import suppress
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog, nnls
from sklearn.exceptions import ConvergenceWarning

import convexreg as cr
from convexreg.certificates.certificate import from_gap
from convexreg.certificates.fenchel import certify
from convexreg.constraints import Bounded, Bounds, Concave, Convex, Decreasing, Increasing, NonNegative, SumTo
from convexreg.constraints.constraint_set import ConstraintSet
from convexreg.losses import Loss, Objective, huber, squared
from convexreg.problem import Point, Problem

from . import oracles
from .cases import ROUTES, both_routes, each, fitted, run_python, sample

X, y = sample(61)
a, b = np.random.default_rng(0).normal(size=(2, 101))
BY_B = b + 0.1 * np.random.default_rng(1).normal(size=101)


def median_problem(A, target):
    half, zeros = np.full(len(target), 0.5), np.zeros(A.shape[1])
    return Problem(None, A, zeros, zeros, target, -half, half, 0 * half, 0 * half)


def least_absolute(A, target):
    """HiGHS's optimum of the median regression, from its dual."""
    return -linprog(-target, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=(-0.5, 0.5)).fun


@pytest.mark.parametrize("difference", [1e-4, 1e-7, 1e-10, 1e-13])
def test_the_optimum_without_a_weak_direction_is_not_certified(difference):
    """Its imbalance is tiny, and so is θ. Only the distance to the optimal θ is large."""
    narrow = cr.Quantile(fit_intercept=False).fit(a[:, None], BY_B)
    problem = median_problem(np.c_[a, a + difference * b], BY_B)
    certificate = certify(problem, Point(narrow.multipliers_, np.append(narrow.coef_, 0.0)), 1e-9)
    assert not certificate.ok
    assert certificate.dual_objective <= least_absolute(np.c_[a, b], BY_B)


@pytest.mark.parametrize("seed", range(20))
def test_the_dual_objective_of_any_point_is_below_the_optimum(seed):
    random = np.random.default_rng(seed)
    A, target = random.normal(size=(30, 3)), random.standard_t(2, size=30)
    best, mix = cr.Quantile(fit_intercept=False).fit(A, target), np.triu(np.ones((3, 3))) * [1, 1e-3, 1e-6][seed % 3]
    mix[0] = 1.0
    noise = 10.0 ** -random.integers(1, 10)
    beta = best.multipliers_ + noise * random.normal(size=30) * (seed % 2 or np.abs(best.multipliers_) < 0.5)
    point = Point(beta, np.linalg.solve(mix, best.coef_ + noise * random.normal(size=3)))
    assert certify(median_problem(A @ mix, target), point, 1e-9).dual_objective <= least_absolute(A, target) + 1e-9


@pytest.mark.parametrize(("difference", "solver"), [*itertools.product([1e-4, 1e-6], ROUTES), (1e-8, "auto")])
@each([cr.LeastSquares(), cr.Quantile(), cr.Huber(0.1)])
def test_an_idle_constraint_on_nearly_equal_columns(model, difference, solver):
    held = fitted(model, np.c_[a, a + difference * b], BY_B, constraints=NonNegative([1]), solver=solver)
    assert held.certificate_.primal_objective == pytest.approx(oracles.by_hand(held, np.c_[a, b], BY_B), rel=1e-6)


@pytest.mark.parametrize("how", ["fit", "constrained", "formulation"])
def test_a_factor_that_drops_small_columns_is_not_certified(how):
    """The optimum is from 80-digit arithmetic. A factor of this kernel in float64 gives 80.9."""
    random = np.random.RandomState(0)
    inputs = random.normal(size=(120, 25))
    inputs[:, 0] = random.exponential(2000, 120)
    target, rules = (
        inputs[:, 1] + inputs[:, 2] + 0.1 * random.normal(size=120),
        cr.constraints.Bounded(-99, at=inputs[:2]),
    )
    value = None
    with suppress(cr.ConvergenceError):
        if how == "formulation":
            value = cr.solve(
                cr.formulations.kernel_ridge(inputs, target, kernel=cr.kernels.Polynomial(3, 1, 1 / 25))
            ).value
        else:
            model = cr.KernelRidge(kernel="poly", constraints=rules if how == "constrained" else None)
            value = model.fit(inputs, target).certificate_.primal_objective
    assert value is None or value == pytest.approx(0.106820087, rel=1e-5)


@both_routes
@pytest.mark.parametrize("far", [1e8, 1e14, -9.97e36])
@each([cr.Huber(), cr.Quantile(), cr.Quantile([0.3, 0.6]), cr.SVR(), cr.SVR(kernel="linear"), cr.NuSVR()])
def test_how_far_an_outlier_lies_does_not_matter(model, far, solver):
    near = fitted(model, X, np.r_[np.copysign(1e3, far), y[1:]], solver=solver)
    assert_allclose(fitted(model, X, np.r_[far, y[1:]], solver=solver).predict(X), near.predict(X), atol=1e-8)


@pytest.mark.parametrize("n", [61, 301])
@each([cr.Huber(), cr.Quantile([0.3, 0.6]), cr.SVR(), cr.SVR(kernel="linear")])
def test_fill_values_among_equal_targets(model, n):
    inputs, target = sample(n)[0], np.full(n, 3.0)
    target[:3] = 1e29, 1e29, -1e29
    model = fitted(model, inputs, target)
    near = fitted(
        model, inputs, np.clip(target, -100, 100), **({"delta": model.delta_} if hasattr(model, "delta_") else {})
    )
    assert_allclose(model.predict(inputs), near.predict(inputs), atol=1e-8)
    assert np.abs(model.kkt_table().filter(like="prediction").to_numpy() - 3).max() < 3


def test_an_outlier_does_not_hide_a_gap():
    target = np.r_[1e20, y[1:]]
    best, problem = cr.Quantile(fit_intercept=False).fit(X, target), median_problem(X, target)
    assert certify(problem, Point(best.multipliers_, best.coef_), 1e-9).ok
    assert not certify(problem, Point(best.multipliers_, best.coef_ + 1e-4), 1e-9).ok


def test_a_curve_that_follows_an_outlier():
    target = np.r_[1e12, y[1:8]]
    model = cr.Quantile(0.95).fit(X[:8], target)
    assert model.certificate_.primal_objective == pytest.approx(1e12 * oracles.by_hand(model, X[:8], target / 1e12))


@pytest.mark.parametrize("unit", [1e6, 1e12])
@each([cr.LeastSquares(), cr.Quantile(), cr.Huber()])
def test_a_constraint_far_smaller_than_the_data_holds_by_its_own_terms(model, unit):
    coef = fitted(model, X, unit * y, constraints=[SumTo(1), Bounds(0, 0.7)]).coef_
    assert coef.sum() == pytest.approx(1, abs=1e-12)
    assert coef.min() >= 0 and coef.max() <= 0.7


def test_constrained_fits_of_noiseless_targets():
    for seed in range(5):
        inputs = np.random.RandomState(seed).normal(size=(100, 8))
        target = 2 * inputs[:, 0] - inputs[:, 1]
        model = cr.LeastSquares(fit_intercept=False, constraints=NonNegative()).fit(inputs, target)
        assert_allclose(model.coef_, nnls(inputs, target)[0], atol=1e-10)
    factorial = np.array(list(itertools.product([-1.0, 1], repeat=4)))
    target = 3 + 2 * factorial[:, 0] + factorial[:, 0] * factorial[:, 1]
    assert_allclose(
        cr.LeastSquares(constraints=[NonNegative(), SumTo(1)]).fit(factorial, target).coef_, [1, 0, 0, 0], atol=1e-9
    )


def test_no_scale_turns_a_gap_into_a_pass():
    assert not from_gap(-28.6, 14.9, 1e-3, 1e-9, unfitted=1e12).ok
    assert not from_gap(1.0, 0.0, 1e-2, 1e-9).ok  # a gap of zero, where rounding could hide one of 1%
    assert from_gap(1e-30, 1e-30, 1e-28, 1e-9, unfitted=1.0).ok


@pytest.mark.parametrize(
    "objective",
    [
        Objective((huber(1),), l1=5),
        Objective((squared(),), l1=5),
        Objective((Loss(-np.inf, np.inf, epsilon=1, q=1),), l2=1),
        Objective((Loss(-0.1, np.inf, q=1),), l2=1),
    ],
)
def test_every_part_of_an_objective_counts(objective):
    w, level, u, loss = cp.Variable(3), cp.Variable(), cp.Variable(len(y)), objective.losses[0]
    rest, cost, limits = (
        y - X @ w - level - u,
        cp.sum_squares(u) / 2,
        [],
    )  # u is the part that is paid for by its square
    for excess, slope in ((rest - loss.epsilon, loss.hi), (-rest - loss.epsilon, -loss.lo)):
        if np.isfinite(slope):
            cost += slope * cp.sum(cp.pos(excess))
        else:
            limits.append(excess <= 0)
    cost += objective.l1 * cp.norm1(w) + objective.l2 / 2 * cp.sum_squares(w)
    expected = oracles.optimum(cp.Problem(cp.Minimize(cost), limits))
    assert -cr.solve(cr.formulations.loss_dual(X, y, objective)).value == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    "spelling",
    [
        lambda w: cp.power(w, 1)[0],
        lambda w: cp.cumsum(w)[0],
        lambda w: cp.concatenate([w, w])[3],
        lambda w: (w[:, None] + np.zeros((3, 2)))[0, 1],
    ],
)
def test_a_linear_constraint_however_it_is_spelled(spelling):
    model = cr.LeastSquares(constraints=lambda v: {"cap": spelling(v.coef) <= 1}).fit(X, y)
    assert_allclose(model.coef_, cr.LeastSquares(constraints=Bounds(upper={0: 1})).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("rule", [lambda w: w[0] == np.inf, lambda w: w[0] <= -np.inf, lambda w: w[0] * np.inf <= 1])
def test_a_constraint_that_nothing_can_meet_is_not_dropped(rule):
    with pytest.raises(ValueError, match="'odd'"):
        cr.LeastSquares(constraints=lambda v: {"odd": rule(v.coef)}).fit(X, y)


@pytest.mark.parametrize("shape", [Increasing(), Decreasing(over=(0, 3)), Convex(), Concave(), Bounded(upper=0.5)])
def test_verify_sees_a_shape_that_the_search_missed(shape, monkeypatch):
    x, name = np.linspace(0, 6, 40)[:, None], "your shapes at the training rows"
    model = cr.LeastSquares(basis=cr.basis.Polynomial(5), constraints=[shape])
    assert model.fit(x, np.sin(x[:, 0])).verify().table.loc[name, "ok"]
    monkeypatch.setattr(ConstraintSet, "cuts", lambda *_: [])
    monkeypatch.setattr(ConstraintSet, "tighten", lambda *_: False)
    assert not model.fit(x, np.sin(x[:, 0])).verify().table.loc[name, "ok"]


def test_a_sparse_lasso_that_is_stopped_early_claims_no_bound_from_its_few_columns():
    wide = sparse.random(400, 2000, density=0.02, random_state=0, format="csr")
    target = np.random.default_rng(0).normal(size=400)
    optimum = cr.Lasso(3e-4).fit(wide, target).certificate_.primal_objective
    with pytest.warns(ConvergenceWarning):
        assert cr.Lasso(3e-4, max_iter=1).fit(wide, target).certificate_.dual_objective <= optimum


def test_verify_reads_the_users_constraints_and_kernel_itself():
    limit = [1.0]
    model = cr.LeastSquares(constraints=lambda v: {"cap": v[0] <= limit[0]}).fit(X, y)
    assert model.verify().ok
    limit[0] = 0.999
    assert not model.verify().table.loc["your constraints at the fit", "ok"]

    model = cr.SVR().fit(X, y)
    wrong = replace(model.result_, certificate=replace(model.certificate_, primal_objective=1.0))
    model.result_ = wrong
    assert not model.verify().table.loc["objective: predict() against certificate", "ok"]


def test_an_elastic_net_path_on_collinear_counts():
    counts = np.random.default_rng(0).poisson(3e5, size=(40, 3)).astype(float)
    inputs = np.c_[counts, counts.sum(axis=1), counts[:, 0] + 1e-3 * a[:40]]
    target = counts @ [1.0, -2, 0.5] + b[:40]
    alphas = [1e-6, 1e-4, 1e-2, 1.0, 100.0]
    path = cr.ElasticNet(1e-6, l1_ratio=0.99).fit(inputs, target).path("alpha", alphas)
    alone = [
        oracles.objective(cr.ElasticNet(alpha, l1_ratio=0.99).fit(inputs, target), inputs, target) for alpha in alphas
    ]
    assert_allclose(path["objective"], alone, rtol=1e-7)


def test_too_many_levels_are_refused_at_once():
    with pytest.raises(cr.TooLargeError, match="999 levels on 20,000 rows"):
        cr.Quantile(list(np.arange(1, 1000) / 1000)).fit(*sample(20_000))


def test_wide_data_under_a_memory_cap_are_refused_by_name():
    pytest.importorskip("resource")
    run_python("""
        import resource, numpy as np, pytest, convexreg as cr
        resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9,) * 2)
        X, positive = np.random.RandomState(0).normal(size=(50, 40_000)), cr.constraints.NonNegative()
        for model in (cr.Ridge(constraints=positive), cr.Lasso(constraints=positive)):
            with pytest.raises(cr.TooLargeError, match="coefficients"):
                model.fit(X, X[:, 0])
        assert cr.Huber(alpha=1).fit(X, X[:, 0]).certificate_.ok  # it works in the row space
    """)


@pytest.mark.parametrize(
    ("n", "filled", "level"),
    [
        (310, slice(None, None, 10), 0.5),
        (744, slice(None, None, 24), 0.5),
        (500, slice(225), 0.25),
        (100, slice(55), 0.1),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-9])
@pytest.mark.parametrize("floor", [-np.inf, 2], ids=["varied", "tied"])
def test_many_fill_values_set_neither_the_origin_nor_the_scale(n, filled, level, unit, floor):
    inputs, target = sample(n)
    near, far = np.maximum(target, floor), unit * np.maximum(target, floor)
    near[filled], far[filled] = 1e3, 1e20
    model = cr.Quantile(level).fit(inputs, far)
    value = oracles.pinball(near - model.predict(inputs) / unit, level).sum()
    assert value == pytest.approx(oracles.by_hand(model, inputs, near), abs=1e-4)


@pytest.mark.parametrize("unit", [1e6, 1e9, 1e12])
@each([cr.LeastSquares(), cr.Quantile(), cr.SVR(kernel="linear")])
def test_a_small_conflict_beside_large_targets(model, unit):
    with pytest.raises(cr.InfeasibleError):
        fitted(model, X, unit * y, constraints=lambda v: {"a": v.predict(X[:1]) >= 2, "b": v.predict(X[:1]) <= 1})


@pytest.mark.parametrize("size", [1e8, 1e12, 1e16, 1e20, 1e37])
@pytest.mark.parametrize("where", ["weight", "X", "y"])
@each([cr.LeastSquares(constraints=Bounds(-99)), cr.Ridge(1e-9), cr.Lasso(1e-9), cr.Quantile()])
def test_one_huge_row_gives_the_right_fit_or_none(model, where, size):
    """Past a point, how huge it is changes nothing for the other rows."""

    def others(size):
        inputs, target, weight = X.copy(), y.copy(), np.ones(len(y))
        if where == "y":
            inputs = np.c_[X, size * (np.arange(len(y)) == 0)]
        {"weight": weight, "X": inputs, "y": target}[where][0] = size
        scaled = {"alpha": 1e-9 / weight.sum()} if isinstance(model, cr.Lasso) else {}
        return fitted(model, inputs, target, weight, **scaled).predict(inputs[1:])

    expected = others(1e7)
    with suppress(cr.ConvergenceError if size > 1e8 else ()):
        assert_allclose(others(size), expected, atol=1e-3)


def test_a_constraint_that_keeps_two_curves_far_from_the_data():
    random = np.random.RandomState(6)
    x, target = 2000 + 20 * random.uniform(size=(50, 1)), 1e6 + random.normal(size=50)
    model = cr.Quantile([0.2, 0.8], constraints=lambda v: {"origin": v.intercept == 0}).fit(x, target)
    free = cr.Quantile([0.2, 0.8], fit_intercept=False).fit(x, target)
    assert_allclose(model.coef_, free.coef_, rtol=1e-9)


@each([cr.SVR(), cr.Quantile(), cr.Huber(0.5)])
def test_verify_sees_past_outliers(model):
    target = np.r_[1e20, -1e25, y[2:]]
    model = fitted(model, X, target)
    assert model.verify().ok
    model.result_.data.y[2:] += 0.02 * np.sin(np.arange(len(y) - 2))
    assert not model.verify().table.filter(like="against primal", axis=0)["ok"].all()


def roomy(v):
    return {"ball": cp.norm2(v.coef[:3]) <= 100}


@pytest.mark.parametrize("size", [1e6, 1e13, 1e16, 1e20])
@pytest.mark.parametrize("column", ["indicator", "filled"])
@each([cr.ConvexRegressor(), cr.LeastSquares(constraints=roomy)])
def test_a_fill_value_with_a_column_of_its_own(model, column, size):
    """That row is fitted exactly, and the others as if it were not there."""
    inputs = np.c_[X, (np.arange(len(y)) == 0) * (size if column == "filled" else 1)]
    expected = np.linalg.lstsq(np.c_[X, np.ones(len(y))][1:], y[1:])[1].item()
    with suppress(cr.ConvergenceError if size > 1e6 else ()):
        model = fitted(model, inputs, np.r_[size, y[1:]])
        assert model.certificate_.primal_objective == pytest.approx(expected, rel=1e-5)


@each([cr.LeastSquares(constraints=NonNegative()), cr.Lasso(0.1, constraints=Bounds(-1e30, 1e30))])
def test_a_constant_target_under_constraints(model):
    assert_allclose(fitted(model, X, np.full(len(y), -2.0)).predict(X), -2, atol=1e-12)


def test_features_that_are_tiny_on_most_rows_are_no_fill_values():
    x = np.linspace(0, 1, 40)[:, None]
    bumps = np.exp(-(((x - np.linspace(0, 1, 30)) / 0.02) ** 2))
    inputs = np.c_[bumps, bumps[:, 0] + bumps[:, 1]]
    model = cr.Ridge().fit(inputs, x[:, 0])
    assert model.certificate_.primal_objective == pytest.approx(oracles.by_hand(model, inputs, x[:, 0]))


def test_verify_puts_a_users_penalty_on_the_plain_terms():
    model = cr.ConvexRegressor(penalty=cp.sum_squares, basis=[cr.basis.Polynomial(2)]).fit(X[:, 0] + 3, y)
    assert model.verify().table.loc["objective: fit against primal", "ok"]
