"""A user's kernel class is fitted as what it computes. The oracle is its matrix, given as a precomputed kernel."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV

import convexreg as cr
from convexreg.constraints import Increasing
from convexreg.kernels import RBF, Kernel, Linear, Polynomial, Sigmoid


def rows(n, d=3):
    random = np.random.RandomState(0)
    X = random.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.1 * random.normal(size=n)


class Stretched(RBF):
    def matrix(self, X, Z):
        return 3 * super().matrix(2 * X, 2 * Z)


class Called(RBF):
    def __call__(self, X, Z=None):
        return super().__call__(X, Z) + Linear()(X, Z)


class Warped(Linear):
    def matrix(self, X, Z):
        return super().matrix(np.sin(2 * X), np.sin(2 * Z))


class Mixed(Polynomial):
    def matrix(self, X, Z):
        return super().matrix(X, Z) + rbf_kernel(X, Z)


class Replaced(Sigmoid):
    def matrix(self, X, Z):
        return rbf_kernel(X, Z, self.a)


class Laplacian(Kernel):
    def __init__(self, width=1.0):
        self.width, self.rate = width, 1 / width

    def matrix(self, X, Z):
        return laplacian_kernel(X, Z, self.rate)


class Wide(RBF):
    def __init__(self, width=1.0):
        super().__init__(sigma=width)
        self.width = width


def with_attributes(kernel, **attributes):
    vars(kernel).update(attributes)
    return kernel


KERNELS = {
    "RBF": Stretched(gamma=0.5),
    "__call__": Called(gamma=0.5),
    "Linear": Warped(),
    "Polynomial": Mixed(2),
    "Sigmoid": Replaced(0.7),
    "Kernel": Laplacian(2.0),
    "own __init__": Wide(0.7),
    "state": with_attributes(Laplacian(), rate=0.2),
    "on an RBF instance": with_attributes(RBF(), matrix=laplacian_kernel),
    "on a Linear instance": with_attributes(Linear(), matrix=laplacian_kernel),
}
every_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


@pytest.mark.parametrize(
    ("model", "n"), [(cr.SVR(), 40), (cr.SVR(), 1100), (cr.KernelRidge(), 250), (cr.Quantile(), 60)], ids=str
)
@every_kernel
def test_a_fit_is_that_of_the_matrix(kernel, model, n):
    X, y = rows(n)
    new = rows(400)[0] + 0.1
    expected = clone(model).set_params(kernel="precomputed").fit(kernel(X, X), y).predict(kernel(new, X))
    fitted = pickle.loads(pickle.dumps(clone(clone(model).set_params(kernel=kernel)).fit(X, y)))
    assert_allclose(fitted.predict(new), expected, atol=1e-6)
    assert_allclose(fitted.predict(new[:1]), expected[:1], atol=1e-6)
    assert not hasattr(fitted, "coef_")


@every_kernel
def test_formulations_searches_and_refits_use_the_matrix(kernel):
    X, y = rows(30)
    K = kernel(X, X)
    ours, stored = cr.SVR(kernel=kernel).fit(X, y), cr.SVR(kernel="precomputed").fit(K, y)
    dual = cr.solve(cr.formulations.svr_dual(X, y, kernel=kernel))
    assert -dual.value == pytest.approx(stored.certificate_.primal_objective, rel=1e-6)
    assert_allclose(ours.leave_one_out(), stored.leave_one_out(), atol=1e-6)
    grid = {"C": [0.3, 3]}
    found, expected = cr.GridSearch(ours, grid, cv=3).fit(X, y), GridSearchCV(stored, grid, cv=3).fit(K, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], atol=1e-6)


def test_the_plot_draws_the_matrix():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, kernel = rows(10)[0], KERNELS["__call__"]
    assert_allclose(cr.plot.kernel_matrix(kernel, X).images[0].get_array(), rbf_kernel(X, gamma=0.5) + X @ X.T)
    pyplot.close("all")


def test_a_shape_on_a_subclass_of_linear_is_not_a_sign_of_a_coefficient():
    """w·sin(2x) is monotone over more than a period only if it is flat."""
    X, y = rows(40, d=1)
    assert np.ptp(cr.SVR(kernel=Warped(), constraints=Increasing()).fit(X, y).predict(X)) < 1e-6


@pytest.mark.parametrize("Class", [Laplacian, Wide])
def test_a_grid_reaches_what_a_constructor_derives(Class):
    X, y = rows(40)
    found = cr.GridSearch(cr.SVR(kernel=Class()), {"kernel__width": [0.5, 3]}, cv=3).fit(X, y)
    expected = GridSearchCV(cr.SVR(), {"kernel": [Class(0.5), Class(3)]}, cv=3).fit(X, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], atol=1e-6)


def test_a_grid_tells_kernels_of_equal_parameters_apart():
    X, y = rows(40)
    grid = {"kernel": [RBF(), KERNELS["on an RBF instance"], Laplacian(), KERNELS["state"]], "C": [1, 2]}
    found, expected = (Search(cr.SVR(), grid, cv=3).fit(X, y) for Search in (cr.GridSearch, GridSearchCV))
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], atol=1e-6)


@pytest.mark.parametrize("Base", [Kernel, Linear, Polynomial, RBF])
def test_a_subclass_is_not_assumed_to_be_semidefinite(Base):
    class Indefinite(Base):
        def matrix(self, X, Z):
            return np.tanh(X @ Z.T - 1)

    with pytest.warns(cr.IndefiniteKernelWarning):
        cr.SVR(kernel=Indefinite()).fit(*rows(40))


def test_a_later_change_to_the_kernel_leaves_the_fit_alone():
    (X, y), kernel = rows(30), Laplacian()
    model = cr.SVR(kernel=kernel).fit(X, y)
    before, kernel.rate = model.predict(X), 9.0
    assert_allclose(model.predict(X), before)


def test_the_diagonal_comes_from_the_matrix():
    class Shifted(Kernel):
        def matrix(self, X, Z):
            return X @ Z.T + 1

    X = rows(300)[0]
    assert_allclose(Shifted().diagonal(X), (X**2).sum(axis=1) + 1)


def test_a_class_without_a_matrix_is_explained():
    with pytest.raises(NotImplementedError, match=r"must define matrix\(X, Z\)"):
        cr.SVR(kernel=Kernel()).fit(*rows(10))
