"""Support vector regression against known answers and LIBSVM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import train_test_split

import convexreg as cr
from convexreg.kernels import RBF, Linear, Polynomial, Sigmoid

from . import oracles
from .cases import both_routes, outside_set, sample, standardised, uneven_weights

X, y = sample(50)
NEW = sample(20, seed=1)[0]
KERNELS = {
    "linear": {"kernel": "linear"},
    "rbf": {},
    "rbf-auto": {"gamma": "auto", "C": 20.0},
    "poly": {"kernel": "poly"},
    "poly-offset": {"kernel": "poly", "degree": 2, "coef0": 1.5, "gamma": 0.4},
    "function": {"kernel": laplacian_kernel},
    "precomputed": {"kernel": "precomputed"},
}
SETS = ["abalone", "cadata", "cpusmall", "energy", "kin8nm", "power_plant"]
SETS += ["protein", "space_ga", "tecator", "wine_white", "yacht"]


@both_routes
@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_changing_the_import_is_enough(kernel, name, solver):
    train, new = (laplacian_kernel(X), laplacian_kernel(NEW, X)) if kernel == "precomputed" else (X, NEW)
    ours = getattr(cr, name)(solver=solver, **KERNELS[kernel]).fit(train, y)
    theirs = getattr(svm, name)(tol=1e-10, **KERNELS[kernel]).fit(train, y)
    assert ours.solver_ == solver
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-5 * y.std(), rtol=0)
    assert_array_equal(ours.support_, theirs.support_)
    for attribute in ["dual_coef_", "intercept_", "n_support_"] + ["coef_"] * (kernel == "linear"):
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-3)
    if kernel not in ("function", "precomputed"):
        assert_array_equal(ours.support_vectors_, theirs.support_vectors_)


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_the_parameters_and_defaults_are_scikit_learns(name):
    theirs = getattr(svm, name)().get_params() | {"tol": 1e-9}
    assert theirs.items() <= getattr(cr, name)().get_params().items()


@both_routes
def test_weights_scale_each_rows_c(solver):
    weight = np.linspace(0.1, 5, len(y))
    ours = cr.SVR(gamma=0.5, solver=solver).fit(X, y, weight)
    theirs = svm.SVR(gamma=0.5, tol=1e-10).fit(X, y, weight)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=1e-5)


@both_routes
def test_the_flattest_line_inside_the_tube(solver):
    x = np.linspace(-1, 1, 101)
    model = cr.SVR(kernel="linear", C=1, epsilon=0.1, solver=solver).fit(x[:, None], 1000 + 2 * x)
    found = [model.coef_[0, 0], model.intercept_[0], model.certificate_.primal_objective]
    assert_allclose(found, [1.9, 1000, 1.805], rtol=1e-11)
    assert model.verify().ok


@both_routes
def test_the_damped_wave(solver):
    x = np.linspace(1, 10, 100)
    target = np.sin(x) * np.cos(x) / x + np.random.RandomState(42).normal(0, 0.05, 100)
    train, test, y_train, y_test = train_test_split(x[:, None], target, test_size=0.2, random_state=42)
    test = (test - train.mean()) / train.std()
    train = standardised(train)
    model = cr.SVR(C=5, gamma=3, solver=solver).fit(train, y_train)
    found = [model.score(train, y_train), model.score(test, y_test), model.intercept_[0]]
    assert_allclose(found, [0.8261748, 0.8724855, 0.0537420], atol=1e-7)
    assert model.certificate_.primal_objective == pytest.approx(0.26202183, abs=1e-8)
    assert len(model.support_) == 7
    assert np.abs(model.dual_coef_).max() == pytest.approx(1.8487, abs=1e-4)


@both_routes
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("epsilon", [0.0, 0.3])
def test_multipliers_slacks_and_regions_are_exact(kernel, epsilon, solver):
    weight = uneven_weights(len(y))
    model = cr.SVR(kernel=kernel, C=0.7, epsilon=epsilon, solver=solver).fit(X, y, weight)
    rows, residual, bound = model.kkt_table(), y - model.predict(X), 0.7 * weight
    above, below = residual > epsilon + 1e-9, residual < -epsilon - 1e-9
    inside = np.abs(residual) < epsilon - 1e-9
    assert_array_equal(rows["region"], np.select([above | below, inside], ["outside", "inside"], "edge"))
    assert_array_equal(model.alpha_[above], bound[above])
    assert_array_equal(model.alpha_star_[below], bound[below])
    assert not (model.alpha_ * model.alpha_star_).any()
    assert_array_equal(model.support_, np.flatnonzero(~inside & (weight > 0)))
    assert_allclose(model.xi_plus_, above * (residual - epsilon), rtol=1e-9)
    assert_allclose(model.xi_minus_, below * (-residual - epsilon), rtol=1e-9)
    for name in ("alpha", "alpha_star", "xi_plus", "xi_minus"):
        assert_array_equal(rows[name], getattr(model, f"{name}_"))


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (Linear(), lambda x, z: x @ z),
        (Polynomial(degree=3, c=2), lambda x, z: (x @ z + 2) ** 3),
        (RBF(sigma=2), lambda x, z: np.exp(-(x - z) @ (x - z) / 8)),
        (RBF(gamma=0.3), lambda x, z: np.exp(-0.3 * (x - z) @ (x - z))),
        (Sigmoid(a=0.5, c=-1), lambda x, z: np.tanh(0.5 * x @ z - 1)),
    ],
)
@pytest.mark.parametrize("d", [3, 40])
def test_kernel_objects_are_the_textbooks(kernel, formula, d):
    rows = sample(7, d)[0] / np.sqrt(d)
    assert_allclose(kernel(rows, rows[:4]), [[formula(x, z) for z in rows[:4]] for x in rows], rtol=1e-11)


@pytest.mark.parametrize(
    ("kernel", "named"),
    [
        (RBF(sigma=2), {"gamma": 1 / 8}),
        (Polynomial(2, c=3), {"kernel": "poly", "degree": 2, "coef0": 3, "gamma": 1}),
    ],
)
def test_an_object_and_its_name_fit_alike(kernel, named):
    expected = cr.SVR(**named).fit(X, y).predict(NEW)
    assert_allclose(cr.SVR(kernel=kernel).fit(X, y).predict(NEW), expected, atol=1e-9)


@both_routes
@pytest.mark.parametrize("nu", [0.1, 0.45, 0.8])
def test_nu_bounds_the_shares_and_its_epsilon_gives_the_same_svr(nu, solver):
    model = cr.NuSVR(nu=nu, solver=solver).fit(X, y)
    assert (model.kkt_table()["region"] == "outside").mean() <= nu <= len(model.support_) / len(y)
    assert_allclose(cr.SVR(epsilon=model.epsilon_).fit(X, y).predict(NEW), model.predict(NEW), atol=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", SETS)
def test_the_gap_on_real_data_at_classroom_size(data_folder, name, kernel):
    frame, target = outside_set(data_folder, name, 2000)
    rows = np.random.default_rng(0).choice(len(frame), 80, replace=False)
    inputs, target = standardised(frame.to_numpy()[rows]), standardised(target.to_numpy()[rows])
    model = cr.SVR(kernel=kernel, C=10).fit(inputs, target)
    assert model.solver_ == "osqp"
    assert oracles.svr_gap(model, inputs, target) <= 1e-9
