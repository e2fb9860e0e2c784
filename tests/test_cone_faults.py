"""Problems that are solved as written, and on which a proof was once false or missing, against other solvers."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize
from pytest import approx
from scipy.optimize import linprog, lsq_linear

import convexreg as cr
from convexreg.constraints import Bounds

ACCURATE = {"solver": "CLARABEL", "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def rows(n=40, seed=0):
    random = np.random.RandomState(seed)
    X = random.normal(size=(n, 3))
    return X, X @ [1.0, 2.0, 3.0] + random.normal(size=n)


def ball(radius, squared=True):
    return lambda v: {"ball": cp.sum_squares(v.coef) <= radius**2 if squared else cp.norm2(v.coef) <= radius}


def one_hot(random, n, levels):
    return np.hstack([np.eye(k)[random.randint(k, size=n)] for k in levels])


# Outliers

ROBUST = {
    "huber": (lambda **given: cr.Huber(delta=1.0, alpha=0.0, **given), lambda r: cp.huber(r) / 2),
    "median": (lambda **given: cr.Quantile(0.5, alpha=0.0, **given), cp.abs),
    "own loss": (lambda **given: cr.ConvexRegressor(cp.huber, **given), cp.huber),
}


@pytest.mark.parametrize("name", ROBUST)
@pytest.mark.parametrize(("count", "far", "squared"), [(1, 5e28, False), (3, 1e24, True), (12, 1e34, True)])
def test_outliers_hide_no_gap_beside_a_ball(name, count, far, squared):
    """Where the loss is linear, an outlier's distance does not move the optimum, so the oracle has it at 100."""
    (X, y), (model, loss) = rows(), ROBUST[name]
    signs, w, b = (-1.0) ** np.arange(count), cp.Variable(3), cp.Variable()
    near = cp.sum(loss(np.r_[100 * signs, y[count:]] - X @ w - b))
    optimum = cp.Problem(cp.Minimize(near), [cp.norm2(w) <= 2]).solve(**ACCURATE)
    fitted = model(constraints=ball(2, squared)).fit(X, np.r_[far * signs, y[count:]])
    w.value, b.value = fitted.coef_, fitted.intercept_
    assert np.linalg.norm(w.value) <= 2 + 1e-12
    assert near.value == approx(optimum, rel=1e-9)


def test_outliers_beside_targets_that_are_all_equal():
    X, w, b = rows()[0], cp.Variable(3), cp.Variable()
    near = cp.sum(cp.huber(np.r_[100, -100, 100, np.full(37, 5.0)] - X @ w - b))
    optimum = cp.Problem(cp.Minimize(near), [cp.norm2(w) <= 0.1]).solve(**ACCURATE)
    fitted = cr.Huber(delta=1.0, alpha=0.0, constraints=ball(0.1)).fit(X, np.r_[1e11, -1e11, 1e11, np.full(37, 5.0)])
    w.value, b.value = fitted.coef_, fitted.intercept_
    assert near.value == approx(optimum, rel=1e-9)


def test_outliers_hide_no_gap_when_all_other_rows_are_inside_the_tube():
    """The outliers push the curve down until the highest rows hold it, so b = 0 is no optimum."""
    X, y = rows(20)
    y = np.r_[-1e30, -1e30, 1e-4 * y[2:]]
    f = cr.formulations.svr_primal(X, y, C=3.0, epsilon=0.004)
    w = f.variables["w"]
    try:
        answer = cr.solve(f.subject_to(ball=cp.sum_squares(w) <= 1e-8))
    except cr.ConvergenceError:
        return
    assert answer.variables["b"] < -0.003


# Dependent columns


@pytest.mark.parametrize("seed", range(8))
def test_the_rounding_of_a_dependent_column_is_not_fitted(seed):
    """The ball leaves the one-hot coefficients room to grow to 1e8, where their rounding would lower the objective."""
    random = np.random.RandomState(seed)
    group, x = np.arange(15) % 2, random.normal(size=(15, 2))
    y, weight = x[:, 0] + random.normal(size=15), 10 ** random.uniform(-3, 3, 15)
    X = np.c_[4.8642 * group, 0.42074 * (1 - group), x[:, 0], 1e-9 * x[:, 1]]
    design, root = np.c_[np.ones(15), group, x], weight**0.5
    best = lsq_linear(root[:, None] * design, root * y, ([-np.inf] * 3 + [0.5], [np.inf] * 3 + [0.6]), method="bvls")
    model = cr.LeastSquares(constraints=[Bounds(5e8, 6e8, [3]), ball(2e9)]).fit(X, y, sample_weight=weight)
    assert model.certificate_.primal_objective == approx(2 * best.cost, rel=1e-9)
    assert weight @ (y - model.predict(X)) ** 2 == approx(2 * best.cost, rel=1e-9)


def test_an_idle_ball_on_many_rows_of_dependent_columns():
    random = np.random.RandomState(0)
    X = one_hot(random, 3000, (5, 4, 5, 2, 2, 2))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = 10 * X @ random.normal(size=20) + 40 * random.normal(size=3000)
    dual = linprog(-y, A_eq=np.c_[X, np.ones(3000)].T, b_eq=np.zeros(21), bounds=(-0.7, 0.3))
    r = y - cr.Quantile(0.3, alpha=0.0, constraints=ball(250, squared=False)).fit(X, y).predict(X)
    assert np.maximum(0.3 * r, -0.7 * r).sum() == approx(-dual.fun, rel=1e-7)


@pytest.mark.parametrize("seed", [4, 8])
def test_a_lasso_with_an_idle_ball_on_dependent_columns(seed):
    random = np.random.RandomState(seed)
    base = random.normal(size=(66, 16)) * 10 ** random.uniform(-0.5, 3, 16)
    X = np.c_[base, base[:, :7] - base[:, 1:8]]
    y = 1e5 * base[:, 2] / base[:, 2].std() + 3e3 * random.normal(size=66)
    w, b = cp.Variable(23), cp.Variable()
    objective = cp.sum_squares(y / 1e3 - X @ w - b) / 132 + cp.norm1(w) / 1e3  # in thousands
    optimum = 1e6 * cp.Problem(cp.Minimize(objective)).solve(**ACCURATE)
    model = cr.Lasso(alpha=1.0, constraints=ball(5e5)).fit(X, y)
    assert np.mean((y - model.predict(X)) ** 2) / 2 + np.abs(model.coef_).sum() == approx(optimum, rel=1e-8)


# Conflicts


@pytest.mark.parametrize("seed", [0, 4])
def test_an_infeasible_linear_program_is_called_so(seed):
    """The last row asks for more than a sum of the others allows."""
    random = np.random.RandomState(seed)
    A, farkas = np.round(random.normal(size=(40, 30)) * 512) / 512, random.randint(1, 3, 40)
    b, x = np.round(random.normal(size=40) * 512) / 512, cp.Variable(30)
    with pytest.raises(cr.InfeasibleError):
        cr.solve(cp.Problem(cp.Minimize(0), [A @ x <= b, (farkas @ A) @ x >= farkas @ b + farkas.sum()]))


def test_a_small_conflict_on_which_a_solver_diverges():
    """The last row is a sum of the others, and asks for more than they allow."""
    columns = [[1733, -533, -693, 1733, 825, -525, -179, 1875], [1189, -189, -1989, 1189, 429, 419, -1419, 2419]]
    A, x = np.transpose(columns) / [1024, 65536], cp.Variable(2)
    b = np.array([-1909888, 541288, 1158768, -1909888, -235492, 525744, 2091032, -2047616]) / 2**20
    with pytest.raises(cr.InfeasibleError):
        cr.solve(cp.Problem(cp.Minimize(0), [A[-1] @ x >= b[-1], A[:-1] @ x <= b[:-1]]))


# A user's own loss or problem


@pytest.mark.parametrize("loss", [cp.abs, cp.square, cp.huber, cp.norm2, cp.norm_inf])
@pytest.mark.parametrize("shift", [1.0, -1e3])
def test_an_exact_fit_under_a_loss_that_is_least_away_from_zero(loss, shift):
    X = rows(30)[0]
    model = cr.ConvexRegressor(lambda r: loss(r - shift)).fit(X, X @ [1.0, 2.0, 3.0] + 4)
    assert [*model.coef_, model.intercept_] == approx([1, 2, 3, 4 - shift], rel=1e-9)


def test_partial_optimize_is_refused_by_name():
    x, t = cp.Variable(2), cp.Variable(2)
    norm = partial_optimize(cp.Problem(cp.Minimize(cp.sum(t)), [-t <= x, x <= t]), opt_vars=[t])
    with pytest.raises(ValueError, match="The objective uses partial_optimize"):
        cr.solve(cp.Problem(cp.Minimize(norm + cp.sum_squares(x - 1))))
    with pytest.raises(ValueError, match="'constraint 1' uses partial_optimize"):
        cr.solve(cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [norm <= 1]))
