"""The structured route at sizes beyond the classroom, and how it behaves in a process."""

import shutil
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import convexreg as cr

from . import oracles
from .cases import DEFAULTS, each, fitted, run_python, sample, uneven_weights

X, y = sample(700, 4)


@each([model for model in DEFAULTS if "solver" in model.get_params()])
def test_auto_goes_by_size(model):
    assert fitted(model, X[:60], y[:60]).solver_ == "osqp"
    assert fitted(model, X, y).solver_ == "structured"


@each(
    [
        cr.SVR(C=100),
        cr.SVR(C=10, epsilon=0.0, gamma=3.0),
        cr.SVR(gamma=0.01, shrinking=False),
        cr.SVR(C=10, cache_size=0.01),
        cr.SVR(kernel="poly", coef0=1.0),
        cr.SVR(kernel="linear", C=100),
        cr.NuSVR(C=10),
        cr.NuSVR(kernel="linear", nu=0.2),
    ]
)
def test_the_gap_by_an_independent_formula(model):
    weight = uneven_weights(len(y))
    assert oracles.svr_gap(fitted(model, X, y, weight), X, y, weight) <= 1e-9


@pytest.mark.parametrize("d", [1, 2, 3])
def test_integer_columns_whose_rows_repeat(d):
    inputs, target = sample(900, d)
    inputs = np.round(1.5 * inputs)
    assert oracles.svr_gap(cr.SVR(C=10).fit(inputs, target), inputs, target) <= 1e-9


@each([cr.SVR(), cr.SVR(kernel="linear")])
def test_more_columns_than_rows(model):
    inputs, target = sample(210, 400)
    assert oracles.svr_gap(fitted(model, inputs, target), inputs, target) <= 1e-9


def test_thousands_of_free_support_vectors():
    inputs, target = sample(2400, 8)
    model = cr.SVR(C=1000, gamma=0.5, epsilon=0.01).fit(inputs, target)
    assert (np.abs(model.dual_coef_) < 1000).sum() > 2000
    residual = target - model.predict(inputs)
    assert_allclose(residual[model.support_], 0.01 * np.sign(model.dual_coef_[0]), atol=1e-9)
    assert np.abs(residual).max() <= 0.01 + 1e-9


@pytest.mark.parametrize("C", [0.01, 100])
def test_a_long_linear_svr(C):
    inputs, target = sample(60_000, 5)
    assert oracles.svr_gap(cr.SVR(kernel="linear", C=C).fit(inputs, target), inputs, target) <= 1e-9


@pytest.mark.parametrize("d", [4, 30], ids=["computed again", "cached"])
def test_memory_follows_the_cache(d):
    inputs, target = sample(8000, d)
    cr.SVR(cache_size=1).fit(inputs[:1500], target[:1500])  # compiling is not the subject here
    tracemalloc.start()
    try:
        cr.SVR(cache_size=10).fit(inputs, target).predict(inputs)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 8000**2 / 10


def test_the_explicit_views_hold_the_structured_answer():
    model = cr.SVR(C=3).fit(X[:300], y[:300])
    value = oracles.objective(model, X[:300], y[:300])
    for view, sign in ((model.primal(), 1), (model.dual(), -1)):
        assert sign * view.problem.objective.value == pytest.approx(value, rel=1e-9)
        assert max(np.max(constraint.violation()) for constraint in view.constraints.values()) < 1e-8


@each([cr.SVR(C=10), cr.SVR(kernel="linear"), cr.NuSVR(), cr.Quantile([0.2, 0.3]), cr.Huber()])
def test_verify_of_a_large_model_says_what_it_solved(model):
    report = fitted(model, *sample(2500)).verify()
    assert report.ok, report
    assert "Recomputed the certificate" in report.method
    assert "held fixed" in report.method


@each([cr.SVR(C=10), cr.SVR(kernel="linear"), cr.LeastSquares()])
def test_results_repeat_to_the_bit(model):
    inputs, target = sample(2500 if model.kernel == "rbf" else 30_000, 6)
    first, second = fitted(model, inputs, target), fitted(model, inputs, target)
    assert_array_equal(first.predict(inputs), second.predict(inputs))
    assert_array_equal(first.multipliers_, second.multipliers_)


def test_a_thread_limit_is_respected():
    callers = set()

    def kernel(A, B):
        callers.add(threading.get_ident())
        return cr.kernels.RBF(gamma=0.2)(A, B)

    inputs, target = sample(1000, 4)
    with threadpool_limits(1):
        cr.SVR(kernel=kernel).fit(inputs, target).predict(sample(20_000, 4)[0])
    assert callers == {threading.get_ident()}


@each([cr.SVR(), cr.SVR(kernel="linear"), cr.Quantile()])
def test_verbose_shows_the_gap_and_changes_nothing(model, capfd):
    loud = fitted(model, X, y, verbose=True)
    printed = capfd.readouterr()
    assert printed.out == ""
    assert "gap=" in printed.err
    assert_allclose(loud.predict(X), fitted(model, X, y).predict(X), atol=1e-9)


FIRST_FIT = """
    import sys, threading
    import numpy as np, convexreg as cr

    X = np.random.default_rng(0).normal(size=(3000, 4))
    y = np.sin(X).sum(axis=1)
    cr.SVR().fit(X[:50], y[:50]).predict(X[:50])
    assert "numba" not in sys.modules
    cr.SVR().fit(X, y)
    assert "numba" in sys.modules
    print("threads:", threading.active_count(), "from:", cr.__file__)
"""


def test_numba_loads_late_from_its_cache_and_one_thread_stays_one():
    cr.SVR().fit(*sample(3000, 4))  # fills the cache
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")  # as joblib does
    printed = run_python(FIRST_FIT, NUMBA_DEBUG_CACHE="1", **limits).stdout
    assert "data loaded" in printed
    assert "threads: 1 " in printed


def test_an_install_with_nowhere_to_write(tmp_path):
    """A file stands where each cache folder would go, which stops the superuser too."""
    package = tmp_path / "convexreg"
    shutil.copytree(Path(cr.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    blocked = str(package / "__pycache__" / "home")
    done = run_python(FIRST_FIT, cwd=tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR="")
    assert f"from: {package}" in done.stdout
    assert not list(tmp_path.rglob("*.nbi"))
