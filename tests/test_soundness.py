"""A slice of ``python -m benchmarks soundness``, and proof that its judges reject wrong answers."""

import os
import warnings
from dataclasses import replace
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import convexreg as cr
from benchmarks.soundness import workers
from benchmarks.soundness.cases import FAMILIES, draw, numbers
from benchmarks.soundness.command import _one
from benchmarks.soundness.objective import Rule
from benchmarks.soundness.oracle import optimum
from benchmarks.soundness.programs import Program
from benchmarks.soundness.regression import Regression
from benchmarks.soundness.verdicts import examine

SLOW_OR_OUTSIDE = ("large", "tables", "maros")


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in the benchmark. On matrices this small, further threads only wait for each other."""
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("family", [family for family in FAMILIES if family not in SLOW_OR_OUTSIDE])
def test_a_slice_of_each_family(family):
    outcomes = {number: examine(draw(number)) for number in numbers(10, [family])}
    assert {k: o.detail or o.alarm for k, o in outcomes.items() if o.verdict in ("wrong", "crash") or o.alarm} == {}
    assert sum(outcome.verdict == "right" for outcome in outcomes.values()) >= 6


def test_a_slice_of_the_real_tables(data_folder):
    assert {examine(draw(number)).verdict for number in numbers(15, ["tables"])} == {"right"}


@pytest.mark.parametrize("number", [11486, 18942, 47736])
def test_kernel_ridge_on_raw_columns_is_not_taken_for_an_exact_fit(data_folder, number):
    assert _one(number, 1).verdict == "right"


@pytest.mark.parametrize("number", [9200, 10704, 25563, 28276, 29504, 43225])
def test_real_tables_with_dependent_columns_are_solved(data_folder, number):
    assert _one(number, 1).verdict == "right"


@pytest.mark.parametrize("number", [4911, 7248, 19869])
def test_levels_on_near_copies_do_not_cross(number):
    assert _one(number, 2).verdict == "right"


def test_a_case_depends_only_on_its_seed_and_number():
    (number,) = numbers(1, ["units"])
    assert np.array_equal(draw(number, 1).y, draw(number, 1).y)
    assert not np.array_equal(draw(number, 1).y, draw(number, 2).y)


def test_a_case_past_its_time_is_a_crash(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    ((_, outcome),) = workers.run(numbers(1, ["plain"]), seed=0, jobs=1, seconds=0.01)
    assert (outcome.verdict, outcome.detail) == ("crash", "no answer in 0.01 s")


def regression(name="LeastSquares", n=40, **parameters):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3))
    return Regression(name, parameters, X, X @ [1.0, -2, 3] + random.normal(size=n))


@pytest.mark.parametrize("difference", [1e-6, 1e-12])
def test_the_oracle_on_near_copies_against_mpmath(difference):
    case = regression(n=15)
    case.inputs[:, 1] = case.inputs[:, 0] + difference * case.inputs[:, 1]
    with mpmath.workdps(60):
        _, residual = mpmath.qr_solve(mpmath.matrix(np.c_[case.X, np.ones(15)]), mpmath.matrix(case.y))
    _, known = optimum(case.task())
    assert abs(known.upper - float(residual**2)) <= known.slack / 10 <= 1e-2 * known.upper


def test_the_oracle_on_a_kernel_that_float64_cannot_hold_against_mpmath():
    case = regression("KernelRidge", 12, alpha=1.0, kernel="poly", degree=3, gamma=1.0, coef0=1.0)
    case.inputs[:, 0] *= 1e5
    with mpmath.workdps(80):
        X, y = mpmath.matrix(case.X), mpmath.matrix(case.y)
        (exact,) = y.T * mpmath.lu_solve((X * X.T).apply(lambda product: (product + 1) ** 3) + mpmath.eye(12), y)
    assert optimum(case.task())[1].upper == pytest.approx(float(exact), rel=1e-9, abs=0)


def given(case, answer):
    """The outcome when the library's place is taken by an answer, or by a function."""
    case.run = answer if callable(answer) else lambda: answer
    return examine(case)


def linear(coef, intercept, value, dual=None, gap=0.0):
    certificate = SimpleNamespace(primal_objective=value, dual_objective=value if dual is None else dual, gap=gap)
    predict = lambda X: X @ coef + intercept  # noqa: E731
    return SimpleNamespace(coef_=coef, intercept_=intercept, certificate_=certificate, predict=predict)


def least_squares(X, y):
    theta, (value,), *_ = np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)
    return theta[:-1], theta[-1], value


def test_planted_faults_in_a_linear_fit():
    case = regression()
    w, b, value = least_squares(case.X, case.y)
    assert given(case, linear(w, b, value)).verdict == "right"
    assert "the objective is" in given(case, linear(w + 0.003, b, value)).detail
    assert "the dual objective" in given(case, linear(w, b, value, dual=1.0001 * value)).detail
    assert "the certified objective" in given(case, linear(w, b, 0.999 * value)).detail
    assert "it prints" in given(case, linear(w, b, value, dual=0.9 * value, gap=1e-11)).detail
    case.rules = [Rule("cap", high=w[0] - 1e-4, matrix=np.eye(3)[:1]), Rule("far", high=1e20, loose=True)]
    assert "'cap' is broken" in given(case, linear(w, b, value)).detail


@pytest.mark.parametrize(
    ("name", "parameters", "other"),
    [
        ("Lasso", {"alpha": 0.1}, {"alpha": 0.11}),
        ("SVR", {"C": 1.0, "epsilon": 0.1, "kernel": "rbf"}, {"C": 1.05}),
        ("NuSVR", {"C": 1.0, "nu": 0.5, "kernel": "poly", "degree": 2, "coef0": 1.0}, {"nu": 0.6}),
        ("KernelRidge", {"alpha": 1.0, "kernel": "rbf", "gamma": 0.3}, {"alpha": 1.05}),
        ("Huber", {"delta": 1.0}, {"delta": 1.1}),
        ("Quantile", {"quantile": [0.2, 0.8]}, {"quantile": [0.2, 0.6]}),
        ("ConvexRegressor", {"loss": "power 4"}, {"loss": "square"}),
    ],
)
@pytest.mark.parametrize("n", [40, 130])
def test_the_fit_of_a_nearby_problem_under_the_true_certificate(name, parameters, other, n):
    case = regression(name, n, **parameters)
    true, nearby = case.run(), replace(case, parameters=parameters | other).run()
    vars(nearby).update(certificate_=true.certificate_, delta_=1.0)
    assert [given(case, model).verdict for model in (true, nearby)] == ["right", "wrong"]


def test_a_fit_that_misses_the_difference_of_near_copies():
    case = regression()
    w, b, value = least_squares(case.X[:, [0, 2]], case.y)
    case.inputs[:, 1] = case.inputs[:, 0] + 1e-12 * case.inputs[:, 1]
    assert given(case, linear(np.insert(w, 1, 0.0), b, value)).verdict == "wrong"


def test_an_outlier_does_not_hide_a_bad_fit():
    case = regression("Huber", delta=1.0)
    case.near, case.y = np.r_[1e3, case.y[1:]], np.r_[1e30, case.y[1:]]
    model = cr.Huber(1.0).fit(case.X, case.near)
    verdicts = [given(case, linear(model.coef_ + off, model.intercept_, 1e30)).verdict for off in (0, 0.05)]
    assert verdicts == ["right", "wrong"]


def program(**changes):
    """Minimise x + 2y with x + y ≥ 1, and both between 0 and 1e20."""
    A, low, high = np.array([[1.0, 1], [1, 0], [0, 1]]), np.array([1.0, 0, 0]), np.array([np.inf, 1e20, 1e20])
    return Program(np.array([1.0, 2]), A, low, high, np.ones(2), optimum=1.0, **changes)


def point(*x):
    certificate = SimpleNamespace(primal_objective=1.0, dual_objective=1.0, gap=0.0)
    return SimpleNamespace(variables={"x": np.array(x)}, value=1.0, certificate=certificate)


def test_planted_faults_in_a_plain_problem():
    assert given(program(), point(1, 0)).verdict == "right"
    assert "the objective is" in given(program(), point(0.9999, 0.0001)).detail
    assert "row 2 is broken" in given(program(), point(1.0002, -0.0001)).detail
    assert given(program(), point(np.nan, 0)).verdict == "wrong"
    assert given(program(expected="unbounded"), point(1, 0)).verdict == "wrong"


@pytest.mark.parametrize(
    ("error", "expected", "verdict"),
    [
        (cr.InfeasibleError, "infeasible", "right"),
        (cr.InfeasibleError, "optimal", "wrong"),
        (cr.InfeasibleError, "unbounded", "wrong"),
        (cr.ConvergenceError, "optimal", "refused"),
        (ZeroDivisionError, "optimal", "crash"),
    ],
)
def test_the_verdict_on_an_error(error, expected, verdict):
    def fail():
        raise error("planted")

    assert given(program(expected=expected), fail).verdict == verdict


@pytest.mark.parametrize("noise", [lambda: os.write(2, b"!"), lambda: print("!"), lambda: warnings.warn("!", None, 2)])
def test_output_and_warnings_are_crashes(noise):
    assert given(program(), lambda: (noise(), point(1, 0))[1]).verdict == "crash"


@pytest.mark.parametrize("number, allowed", [(2754, {"right"}), (5619, {"right", "refused"})])
def test_poor_multipliers_beside_a_large_offset_make_no_objective_zero(number, allowed):
    case = draw(number, 9)
    assert "y offset" in str(case)
    assert examine(case).verdict in allowed


def test_levels_that_are_proved_in_extra_precision_do_not_cross():
    case = draw(13929, 9)
    assert "near-copies" in str(case)
    assert examine(case).verdict in ("right", "refused")


def test_a_constant_target_in_a_tiny_unit_sets_the_scale():
    case = draw(2238, 5)
    assert not np.ptp(case.y) and 0 < abs(case.y[0]) < 1e-9
    assert examine(case).verdict == "right"


@pytest.mark.parametrize(
    "number, words", [(241, "unbounded, QP"), (7617, "Huber"), (17382, "LeastSquares"), (15550, "NuSVR")]
)
def test_answers_at_the_edge_of_rounding(number, words, data_folder):
    """A huge dual point that cancels, exact fits inside a ball, and a round of the polish that overflows."""
    case = draw(number, 10)
    assert words in str(case)
    assert examine(case).verdict == "right"
