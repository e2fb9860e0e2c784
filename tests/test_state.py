"""A fit leaves its inputs, its estimator and the process as it found them."""

import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info

import convexreg as cr

from .cases import DEFAULTS, each, fitted, on_routes, run_python, sample, table, uneven_weights

X, y = sample()


@each(on_routes([*DEFAULTS, cr.SVR(kernel="precomputed"), cr.LeastSquares([lambda A: np.exp(A, out=A)])]))
def test_inputs_and_model_do_not_touch_each_other(model):
    original = (cr.kernels.RBF()(X) if model.kernel == "precomputed" else X), y, uneven_weights(len(y)) + 0.1
    arguments = [values.copy() for values in original]
    model = fitted(model, *arguments)
    before = model.predict(arguments[0]), model.kkt_table(), model.primal().problem.value
    for values, untouched in zip(arguments, original, strict=True):
        assert_array_equal(values, untouched)
        values[:] = 1.0
    assert_array_equal(model.predict(original[0]), before[0])
    assert model.kkt_table().equals(before[1])
    assert model.primal().problem.value == before[2]


def test_changing_a_frame_or_a_kernel_after_the_fit():
    frame, target = table()
    kernel = cr.kernels.RBF(gamma=0.5)
    model = cr.SVR(kernel=kernel).fit(frame, target)
    before = model.kkt_table().copy(), model.predict(frame)
    frame.iloc[:] = 0.0
    target.iloc[:] = 0.0
    kernel.gamma = 9.0
    assert model.kkt_table().equals(before[0])
    assert_array_equal(model.predict(table()[0]), before[1])
    assert model.verify().ok


def test_a_sparse_matrix_keeps_its_duplicate_entries():
    inputs = sparse.csr_array(([1.0, 2.0, 3.0, 4.0], [1, 1, 0, 1], [0, 2, 3, 4]), shape=(3, 2))
    cr.Ridge().fit(inputs, [1, 2, 3])
    assert inputs.data.tolist() == [1, 2, 3, 4]


def test_changing_a_constraint_after_the_fit():
    rule = cr.constraints.SumTo(1.0)
    model = cr.LeastSquares(constraints=[rule]).fit(X, y)
    rule.total = 5.0
    assert model.primal().constraints["SumTo"].violation() < 1e-12
    assert model.verify().ok


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
@each(DEFAULTS)
def test_a_failed_fit_leaves_the_estimator_as_it_was(model, error):
    def failing(v):
        raise error

    fresh = type(model)(constraints=failing)
    with pytest.raises(error):
        fresh.fit(*table())
    assert not [name for name in vars(fresh) if name.endswith("_")]
    with pytest.raises(NotFittedError):
        fresh.predict(X)

    used = fitted(model, X, y)
    before = used.predict(X)
    with pytest.raises(error):
        used.set_params(constraints=failing).fit(X[:9, :2], y[:9])
    assert_array_equal(used.predict(X), before)


def test_a_second_fit_forgets_the_first():
    model = cr.SVR(kernel="linear").fit(*table()).set_params(kernel="rbf").fit(X, y)
    assert not hasattr(model, "coef_")
    assert not hasattr(model, "feature_names_in_")


def process_settings():
    threads = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    return (
        signal.getsignal(signal.SIGINT),
        sys.stdout,
        sys.stderr,
        np.geterr(),
        list(warnings.filters),
        threads,
    )


def test_fits_in_threads_agree_with_serial_ones(capfd):
    jobs = on_routes([*DEFAULTS, cr.SVR(kernel="linear", constraints=[cr.constraints.NonNegative()])])
    inputs, target = sample(90)

    def predictions(model):
        return fitted(model, inputs, target).predict(inputs)

    serial = list(map(predictions, jobs))
    before = process_settings()
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(predictions, 2 * jobs)), 2 * serial, atol=1e-10)
    assert process_settings() == before
    print("still heard")
    assert capfd.readouterr() == ("still heard\n", "")


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself a POSIX signal")
def test_ctrl_c_stops_every_route_even_after_fits_in_threads():
    code = """
        import os, signal, sys, threading, time
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, convexreg as cr

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
        X = np.random.default_rng(0).normal(size=(60_000, 8))
        y = np.sin(X).sum(axis=1) + np.random.default_rng(1).normal(size=len(X))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: cr.SVR(solver="osqp").fit(X[:n], y[:n]), range(100, 108)))
        cr.SVR().fit(X[:1500], y[:1500])  # compiling is not the subject here

        for solver, n in [("structured", len(X)), ("osqp", 1200)]:
            model = cr.SVR(C=1000, solver=solver)
            threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
            start = time.monotonic()
            try:
                model.fit(X[:n], y[:n])
            except KeyboardInterrupt:
                print(time.monotonic() - start - 0.7, hasattr(model, "n_features_in_"), file=sys.stderr)
    """
    printed = run_python(code).stderr  # OSQP announces an interrupt on stdout
    reports = [line.split() for line in printed.splitlines()]
    assert [half_fitted for _, half_fitted in reports] == ["False", "False"]
    assert max(float(delay) for delay, _ in reports) < 2


def _change_one_cell(values):
    values[777, 3] += 1e-3


def _swap_two_rows(values):
    values[[0, 1021]] = values[[1021, 0]]


def _negate_a_column(values):
    values[:, 0] *= -1


@pytest.mark.parametrize("change", [_change_one_cell, _swap_two_rows, _negate_a_column])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_change_to_an_x_too_large_to_copy_is_noticed(change, order):
    inputs, target = sample(102_100, 20)
    inputs = np.array(inputs, order=order)
    new = inputs[:5].copy()
    model = cr.LeastSquares().fit(inputs, target)
    before = model.predict(new)
    change(inputs)
    assert_array_equal(model.predict(new), before)
    for question in (model.kkt_table, model.verify, model.design_matrix, lambda: model.multipliers_):
        with pytest.raises(ValueError, match="changed after the fit"):
            question()


@each([cr.SVR(), cr.KernelRidge(kernel="rbf"), cr.KernelRidge(kernel="poly"), cr.Quantile(kernel="rbf")])
def test_a_kernel_model_does_not_predict_from_the_users_large_x(model):
    inputs, target = sample(210, 10_000)
    new = inputs[:5].copy()
    model = fitted(model, inputs, target)
    before = model.predict(new)
    inputs[:] = 0.0
    assert_array_equal(model.predict(new), before)
