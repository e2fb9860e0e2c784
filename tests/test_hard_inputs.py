"""Ordinary inputs on which other tools return a wrong answer in silence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning

import convexreg as cr

from . import oracles
from .cases import DEFAULTS, both_routes, each, fitted, on_routes, outside_set, sample, standardised

X, y = sample(40)


def assert_optimal(model, inputs, target, known):
    assert oracles.objective(model, inputs, target) == pytest.approx(known, abs=1e-8)
    assert model.certificate_.primal_objective == pytest.approx(known, abs=1e-8)
    assert model.verify().ok


@both_routes
def test_columns_in_different_units(data_folder, solver):
    frame, target = outside_set(data_folder, "space_ga")
    model = cr.LeastSquares(solver=solver).fit(frame, target)
    assert model.score(frame, target) == pytest.approx(0.5856384, abs=1e-7)
    assert model.verify().ok


@each(on_routes([cr.LeastSquares(), cr.Huber(delta=0.5), cr.Quantile(0.3), cr.ConvexRegressor()]))
def test_units_of_the_columns_only_rescale_the_coefficients(model):
    units = np.array([1e-8, 1.0, 1e9])
    assert_allclose(fitted(model, X * units, y).coef_ * units, fitted(model, X, y).coef_, rtol=1e-7)


@each(on_routes([cr.LeastSquares(), cr.Huber(), cr.Quantile(), cr.SVR(kernel="linear", epsilon=0.0)]))
def test_timestamps(model):
    t = 1.7e9 + 60 * np.arange(100.0)
    target = 5 + 0.01 * (t - t[0])
    model = fitted(model, t[:, None], target)
    assert_allclose(model.coef_, 0.01, rtol=1e-12)
    assert_allclose(model.predict(t[:, None]), target, atol=1e-8)
    assert model.verify().ok


@both_routes
def test_integer_powers_do_not_overflow(solver):
    years = np.arange(1990, 2021, dtype=np.int64)
    target = np.sin(years / 5)
    model = cr.LeastSquares(basis=[cr.basis.Polynomial(6)], solver=solver)
    assert_array_equal(fitted(model, years, target).coef_, fitted(model, years.astype(float), target).coef_)
    expected = np.polynomial.Polynomial.fit(years, target, 6)(years)
    assert_allclose(fitted(model, years, target).predict(years), expected, atol=1e-10)


@both_routes
def test_dependent_columns_of_real_data(data_folder, solver):
    frame, target = outside_set(data_folder, "energy")
    with pytest.warns(cr.RankWarning, match="'surface_area', 'wall_area', 'roof_area' are") as caught:
        model = cr.LeastSquares(solver=solver).fit(frame, target)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert model.rank_ == 7
    least_norm = np.linalg.pinv(frame - frame.mean(), rtol=1e-10) @ (target - target.mean())
    assert_allclose(model.coef_, least_norm, rtol=1e-7)
    assert model.verify().ok


@both_routes
def test_dependent_columns_get_the_least_norm(solver):
    inputs = np.column_stack([X, 100 * X[:, 0] - X[:, 2]])
    with pytest.warns(cr.RankWarning, match="'x0', 'x2', 'x3' are"):
        model = cr.LeastSquares(solver=solver).fit(inputs, y)
    assert_allclose(model.coef_, np.linalg.pinv(inputs - inputs.mean(axis=0), rtol=1e-12) @ y, atol=1e-9)


@both_routes
def test_linear_svr_on_raw_columns(data_folder, solver):
    frame, target = outside_set(data_folder, "space_ga", 200)
    assert_optimal(cr.SVR(kernel="linear", solver=solver).fit(frame, target), frame, target, 5.24269317)


@both_routes
def test_polynomial_kernel_on_uncentred_inputs(solver):
    x = np.linspace(90, 110, 30)
    model = cr.SVR(kernel="poly", degree=3, coef0=1, gamma=1 / x.var(), C=10, solver=solver)
    model.fit(x[:, None], np.sin(x / 5))
    assert_optimal(model, x[:, None], np.sin(x / 5), 0.65292314)


@both_routes
@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_units_of_the_target(kernel, unit, solver):
    model = cr.SVR(kernel=kernel, solver=solver).fit(X, y)
    scaled = fitted(model, X, y * unit, C=unit, epsilon=0.1 * unit)
    assert_allclose(scaled.predict(X) / unit, model.predict(X), atol=1e-10)
    assert_array_equal(scaled.support_, model.support_)
    assert scaled.verify().ok


@both_routes
@pytest.mark.parametrize("n", [40, 150])
def test_nearly_constant_kernel(n, solver):
    inputs, target = map(standardised, sample(n))
    model = cr.SVR(gamma=1e-6, C=1e5, solver=solver).fit(inputs, target)
    assert oracles.svr_gap(model, inputs, target) <= 1e-9
    assert model.verify().ok


@both_routes
def test_valid_gram_matrix_with_rounding(solver):
    inputs, target = sample(100)
    inputs = 1000 * inputs
    direct = cr.SVR(kernel="linear", solver=solver).fit(inputs, target)
    value = oracles.objective(direct, inputs, target)
    assert oracles.svr_gap(direct, inputs, target) <= 1e-9
    assert cr.solve(cr.formulations.svr_dual(inputs, target)).value == pytest.approx(-value, rel=1e-9)
    assert cr.formulations.svr_dual(inputs @ inputs.T, target, kernel="precomputed").problem.is_dcp()
    given = cr.SVR(kernel="precomputed", solver=solver).fit(inputs @ inputs.T, target)
    assert_allclose(given.predict(inputs @ inputs.T), direct.predict(inputs), atol=1e-6)


@both_routes
@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_support_indexes_the_rows_passed_in(kernel, solver):
    inputs = cr.kernels.RBF()(X) if kernel == "precomputed" else X
    kept = inputs[10:, 10:] if kernel == "precomputed" else X[10:]
    model = cr.SVR(kernel=kernel, solver=solver).fit(inputs, y, np.arange(40) >= 10)
    dropped = fitted(model, kept, y[10:])
    assert_array_equal(model.support_, dropped.support_ + 10)
    assert_allclose(model.predict(inputs)[10:], dropped.predict(kept), atol=1e-10)
    assert model.verify().ok


@each(on_routes(DEFAULTS))
def test_column_shaped_target(model):
    with pytest.warns(DataConversionWarning):
        predictions = fitted(model, X, y[:, None]).predict(X)
    assert_array_equal(predictions, fitted(model, X, y).predict(X))


@both_routes
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tube_wider_than_the_target(kernel, solver):
    x = np.linspace(0, 1, 50)[:, None]
    with pytest.warns(cr.WideTubeWarning, match="covers all of y"):
        model = cr.SVR(kernel=kernel, solver=solver).fit(x, 0.05 * x[:, 0])
    assert_allclose(model.predict(x + 3), 0.025, rtol=1e-12)
    assert len(model.support_) == 0
    assert model.verify().ok


@both_routes
@pytest.mark.parametrize("settings", [{"kernel": "sigmoid"}, {"kernel": "poly", "coef0": -1.0}])
def test_indefinite_kernel_is_projected_in_fit_and_predict(settings, solver):
    inputs, target = map(standardised, sample(60))
    with pytest.warns(cr.IndefiniteKernelWarning, match=r"\d") as caught:
        model = cr.SVR(solver=solver, **settings).fit(inputs, target)
    assert len(caught) == 1
    values, vectors = np.linalg.eigh(oracles.gram(model, inputs).astype(float))
    nearest = (vectors * np.maximum(values, 0)) @ vectors.T
    expected = cr.SVR(kernel="precomputed").fit(nearest, target).predict(nearest)
    assert_allclose(model.predict(inputs), expected, atol=1e-6)
    assert model.score(inputs, target) > 0.5
    assert model.verify().ok


@pytest.mark.parametrize("C", [1e-3, 1e4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("name", ["abalone", "cadata", "energy", "space_ga", "tecator", "wine_white"])
def test_raw_data_end_certified(data_folder, name, kernel, C):
    frame, target = outside_set(data_folder, name, 300)
    model = cr.SVR(kernel=kernel, C=C).fit(frame, target)
    bound = pytest.approx(model.certificate_.dual_objective, rel=2 * model.certificate_.gap_limit)
    assert oracles.objective(model, frame, target) == bound


def test_a_problem_beyond_float64_names_what_to_rescale():
    inputs, target = sample(60)
    inputs[:, 1] = 1e6 * (inputs[:, 1] + 1000)
    with pytest.raises(cr.ConvergenceError, match="'x1'.*lower C"):
        cr.SVR(kernel="poly", degree=5, gamma=1.0, coef0=1.0, C=1e12).fit(inputs, target)
