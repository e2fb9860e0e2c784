"""Nearly dependent columns, nearly tied targets and nearly exact fits, against mpmath and HiGHS."""

import cvxpy as cp
import mpmath as mp
import numpy as np
import pytest
from scipy.optimize import linprog

import convexreg as cr

from . import oracles

pytestmark = pytest.mark.filterwarnings("ignore::convexreg.RankWarning")


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(60):
        yield


def exact(array):
    return mp.matrix(np.asarray(array).tolist())


def residuals(X, y, w, b=0.0):
    """Each is rounded once."""
    return np.array(list(exact(y) - exact(X) * exact(w) - mp.mpf(float(b))), float)


def orthonormal(X):
    return np.array(mp.qr(exact(X), mode="skinny")[0].tolist(), float)


def pinball(r, level):
    return np.maximum(level * r, (level - 1) * r).sum()


def least_pinball(Q, y, levels):
    """The optimum of curves that do not cross."""
    (n, d), k = Q.shape, len(levels)
    cost = np.r_[np.zeros(k * d), np.repeat(levels, n), 1 - np.repeat(levels, n)]
    fits = np.hstack([np.kron(np.eye(k), Q), np.eye(k * n), -np.eye(k * n)])
    order = np.hstack([np.kron(-np.diff(np.eye(k), axis=0), Q), np.zeros(((k - 1) * n, 2 * k * n))])
    bounds = [(None, None)] * (k * d) + [(0, None)] * (2 * k * n)
    return linprog(cost, order, np.zeros(len(order)), fits, np.tile(y, k), bounds).fun


def derived_column(seed, error):
    """A nearly square table whose last column is the sum of two others, but for an error."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(14, 9)) + 1
    return np.c_[X, X[:, 0] + X[:, 1] + error * random.normal(size=14)], random.normal(size=14)


def assert_brackets(certificate, value, optimum):
    assert certificate.primal_objective == pytest.approx(value, rel=1e-10, abs=0)
    assert certificate.dual_objective <= optimum * (1 + 1e-10)
    assert value <= optimum * (1 + 1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("levels", [[0.9], [0.2, 0.5]])
def test_quantiles_on_a_derived_column_are_certified_for_the_returned_coefficients(levels, intercept):
    X, y = derived_column(0, 4e-9)
    model = cr.Quantile(levels, fit_intercept=intercept).fit(X, y)
    curves = zip(model.coef_, model.intercept_ + np.zeros(len(levels)), levels, strict=True)
    value = sum(pinball(residuals(X, y, w, b), level) for w, b, level in curves)
    Q = orthonormal(np.c_[X, np.ones((len(y), int(intercept)))])
    assert_brackets(model.certificate_, value, least_pinball(Q, y, levels))
    assert "extra precision" in model.certificate_.note


def test_verify_recomputes_the_proof_in_extra_precision():
    table = cr.Quantile(0.9).fit(*derived_column(0, 4e-9)).verify().table
    assert table.loc[["duality gap", "feasibility"], "ok"].all()


@pytest.mark.parametrize(
    ("model", "share"), [(cr.LeastSquares(fit_intercept=False), 1.0), (cr.Huber(delta=100.0, fit_intercept=False), 0.5)]
)
def test_a_squared_loss_on_a_derived_column_is_certified_for_the_returned_coefficients(model, share):
    X, y = derived_column(0, 1e-12)
    Q, r = orthonormal(X), residuals(X, y, model.fit(X, y).coef_)
    assert_brackets(model.certificate_, share * r @ r, share * np.sum((y - Q @ (y @ Q)) ** 2))


def test_a_fit_that_rounding_its_coefficients_spoils_is_refused():
    X, y = derived_column(0, 1e-13)
    with pytest.raises(cr.ConvergenceError, match="nearly dependent"):
        cr.Quantile().fit(X, y)


def one_hot_with_a_faint_constant():
    """Centred one-hot columns, whose means are off by a few rounding errors, beside correlated ones."""
    random = np.random.default_rng(0)
    levels = np.eye(4)[np.arange(60) % 4] - 0.25
    levels[:, 0] += 2.0**-47
    X = np.c_[levels, random.normal(size=(60, 1)) + 0.3 * random.normal(size=(60, 30))]
    return X, 10 + random.normal(size=60)


@pytest.mark.parametrize("estimator", [cr.LeastSquares, cr.Huber, cr.Quantile])
def test_a_direction_too_faint_to_fit_is_not_passed_over(estimator):
    X, y = one_hot_with_a_faint_constant()
    r = residuals(X, y, np.r_[np.full(4, 10 * 2.0**47), np.zeros(30)])
    assert r @ r < 0.1 * np.sum((y - X @ np.linalg.lstsq(X, y, rcond=1e-10)[0]) ** 2)
    with pytest.raises(cr.ConvergenceError, match="dependent"):
        estimator(fit_intercept=False).fit(X, y)
    expected = estimator().fit(X[:, 1:], y).certificate_.primal_objective
    assert estimator().fit(X, y).certificate_.primal_objective == pytest.approx(expected, rel=1e-8)


def test_exactly_dependent_columns_need_no_intercept():
    X, y = one_hot_with_a_faint_constant()
    X[:, 0] -= 2.0**-47
    Q, certificate = orthonormal(X[:, 1:]), cr.LeastSquares(fit_intercept=False).fit(X, y).certificate_
    assert certificate.primal_objective == pytest.approx(np.sum((y - Q @ (y @ Q)) ** 2), rel=1e-10)


@pytest.mark.parametrize("estimator", [cr.LeastSquares, cr.Quantile, cr.Huber])
@pytest.mark.parametrize("intercept", [1.0, -4.0])
def test_near_ties_at_the_median_do_not_hide_a_nearly_exact_fit(estimator, intercept):
    X = np.repeat(np.arange(5.0), 4)[:, None]
    y = 2 * X[:, 0] + intercept + 1e-12 * np.random.default_rng(0).normal(size=20)
    model, Q = estimator().fit(X, y), orthonormal(np.c_[X, np.ones(20)])
    assert model.predict(X) == pytest.approx(Q @ (y @ Q), abs=2e-12, rel=0)


@pytest.mark.parametrize("n_fills", [4, 16])
def test_fill_values_that_a_column_fits_do_not_make_the_rest_exact(n_fills):
    random = np.random.default_rng(0)
    filled = np.arange(24) < n_fills
    X, y = np.c_[random.normal(size=24) * ~filled, filled], np.where(filled, 1e20, random.normal(size=24))
    for model in (cr.LeastSquares(), cr.Quantile()):
        try:
            assert "zero to rounding" not in model.fit(X, y).certificate_.note
        except cr.ConvergenceError:
            continue


@pytest.mark.parametrize(("alpha", "offset"), [(1e-12, 1e4), (1e-14, 1e5), (1e-14, 1e3)])
def test_a_wide_kernel_ridge_with_a_tiny_penalty_is_not_taken_for_an_exact_fit(alpha, offset):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(6, 11)) + offset, random.normal(size=6)
    model = cr.KernelRidge(kernel="linear", alpha=alpha).fit(X, y)
    optimum = alpha * (exact(y).T * mp.lu_solve(exact(X) * exact(X).T + alpha * mp.eye(6), exact(y)))[0]
    r = residuals(X, y, model.coef_)
    assert r @ r + alpha * model.coef_ @ model.coef_ <= optimum * (1 + 1e-6)
    assert "zero to rounding" not in model.certificate_.note


@pytest.mark.parametrize("offset, unit, C", [(1000, 1e5, 1e4), (0, 1e5, 1e5), (1e6, 1e3, 1e6), (1000, 1e8, 1)])
@pytest.mark.parametrize("seed", [7, 10])
def test_predictions_stay_inside_a_tube_that_holds_every_row(seed, offset, unit, C):
    """C times the rounding of the intercept would outweigh the whole objective."""
    rng = np.random.default_rng(seed)
    U = rng.uniform(size=(30, 3))
    y = U @ [1, 2, -1] + rng.uniform(-0.05, 0.05, 30) + offset
    model, w = cr.SVR(kernel="linear", C=C).fit(U * unit, y), cp.Variable(3)
    least = oracles.optimum(
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [cp.abs(y - offset - U @ w - cp.Variable()) <= 0.1])
    )
    assert oracles.objective(model, U * unit, y) == pytest.approx(least / unit**2, rel=1e-6, abs=0)


@pytest.mark.parametrize("n_far", [1, 3])
def test_fill_values_beside_ties_and_one_other_target_set_no_scale(n_far):
    X, y = np.random.default_rng(0).lognormal(size=(40, 1)), np.r_[np.full(39, 0.5), 3.5]
    far, near = (np.r_[np.full(n_far, value), y[n_far:]] for value in (4.5e28, 100.0))
    model = cr.Quantile(0.76, alpha=1, solver="osqp").fit(X, far)
    assert oracles.objective(model, X, near) == pytest.approx(oracles.by_hand(model, X, near), rel=1e-7)
