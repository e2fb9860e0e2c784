"""Each start, route and size regime on its own, with nothing to fall back on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import convexreg as cr
from convexreg import arrays, thresholds
from convexreg.certificates.fenchel import certify
from convexreg.fitting import fit as fitting
from convexreg.linalg import in_numba, products
from convexreg.linalg.gram import StoredGram
from convexreg.problem import Point, Problem
from convexreg.solvers import driver, forms, starts
from convexreg.solvers.kkt import KernelFactor
from convexreg.solvers.polish import polish
from convexreg.solvers.stored import StoredWorkspace
from convexreg.solvers.trace import Trace
from convexreg.solvers.workspace import Workspace

from . import oracles
from .cases import MODELS, each, fitted, label, sample, uneven_weights
from .test_gram import BASES, N

SVR, LINEAR = cr.SVR(gamma=0.05, C=3), cr.SVR(kernel="linear")
OF_KERNEL = [SVR, cr.NuSVR(gamma=0.05), cr.Quantile(0.3, kernel="rbf", gamma=0.05)]
CURVES = cr.Quantile([0.45, 0.5], kernel="rbf", gamma=0.05, alpha=0.1)
OF_FEATURES = [LINEAR, cr.NuSVR(kernel="linear"), cr.Quantile(0.3), cr.Quantile([0.3, 0.35]), cr.Huber(0.3)]
SUITED = {
    "osqp": [*OF_KERNEL, *OF_FEATURES, cr.KernelRidge(kernel="rbf"), cr.Lasso(0.1)],
    "constant": [cr.SVR(epsilon=50), cr.SVR(kernel="linear", epsilon=50)],
    "newton": [cr.Huber(0.3), cr.Huber(0.1, alpha=5)],
    "interior point": OF_FEATURES,
    "active set": [cr.KernelRidge(kernel="rbf"), cr.Lasso(0.1), cr.ElasticNet(0.1)],
    "smo": OF_KERNEL,
    "low rank": [*OF_KERNEL, CURVES],
    "dense interior point": [*OF_KERNEL, CURVES],
}
GOING_ON = {"warm", "stalled smo"}  # from the point of another start


def only(monkeypatch, *names):
    """Leave these starts, the problem as it is given, and the first route that suits it."""
    monkeypatch.setattr(driver, "STARTS", [start for start in starts.STARTS if start.name in names])
    monkeypatch.setattr(driver, "FORMS", [forms.as_given])
    monkeypatch.setattr(fitting, "ROUTES", fitting.ROUTES[:-1])


def passed(model):
    return {step.name for step in model.trace_.steps if step.passed}


def test_every_start_is_listed():
    assert {start.name for start in starts.STARTS} == {*SUITED, *GOING_ON}


@pytest.mark.filterwarnings("ignore::convexreg.WideTubeWarning")
@pytest.mark.parametrize(
    "start, model", [pytest.param(start, m, id=f"{start}-{label(m)}") for start in SUITED for m in SUITED[start]]
)
def test_a_start_alone(start, model, monkeypatch):
    only(monkeypatch, start)
    X, y = sample(130, 1 if start == "low rank" else 3)
    weight = uneven_weights(130)
    model = fitted(model, X, y, weight, solver="osqp" if start == "osqp" else "structured")
    assert passed(model) == {start}
    assert model.certificate_.primal_objective == pytest.approx(oracles.by_hand(model, X, y, weight), 1e-6, 1e-8)


def test_the_polish_goes_on_from_where_smo_stalls(monkeypatch):
    only(monkeypatch, "smo", "stalled smo")
    monkeypatch.setattr(starts._InteriorCosts, "are_below", lambda self, spent: spent > 0)
    X, y = sample(300)
    model = fitted(SVR, X, y)
    assert passed(model) == {"stalled smo"}
    assert oracles.svr_gap(model, X, y) < 1e-9


def test_a_path_goes_on_from_the_fit_before(monkeypatch):
    X, y = sample(130)
    model, traces, fit = fitted(LINEAR, X, y), [], fitting.fit
    monkeypatch.setattr("convexreg.fitting.refitter.fit", lambda task: traces.append(task.trace) or fit(task))
    table = model.path("C", [1, 1.1])
    assert [trace.names[-1] for trace in traces] == ["interior point", "warm"]
    assert table["objective"][1.1] == pytest.approx(oracles.by_hand(clone(LINEAR).set_params(C=1.1), X, y), 1e-7)


def kernel_problem(gram):
    ones, none = np.ones(len(gram.diagonal)), np.zeros(1)
    return Problem(gram, ones[:, None], none, none, np.cos(np.arange(len(ones))), -ones, ones, 0.1 * ones, 0 * ones)


@pytest.mark.parametrize("joining", [0, 9])
@pytest.mark.parametrize("leaving", [0, 1, 12])
@pytest.mark.parametrize("base", BASES)
def test_an_updated_factor_solves_as_a_fresh_one(base, leaving, joining):
    make, K = BASES[base]
    rng = np.random.default_rng(leaving)
    problem, order, diagonal = kernel_problem(make()), rng.permutation(N), rng.uniform(0.01, 0.1, N)
    before, rows = np.sort(order[:250]), np.sort(order[leaving : 250 + joining])
    g, h = rng.normal(size=(len(rows), 2)), rng.normal(size=(1, 2))
    system = np.block(
        [[K[np.ix_(rows, rows)] + np.diag(diagonal[rows]), np.ones((len(rows), 1))], [np.ones(len(rows)), 0]]
    )
    updated = KernelFactor(problem, before, diagonal[before], 1.0).nearby_system(rows, diagonal[rows])
    for solve in (updated, KernelFactor(problem, rows, diagonal[rows], 1.0).system()):
        assert_allclose(np.vstack(solve(g, h)), np.linalg.solve(system, np.vstack([g, h])), atol=1e-7)


def test_the_certificate_takes_nothing_from_a_workspace():
    X, y = sample(300)
    model = fitted(SVR, X, y)
    K, ones, none = oracles.gram(model, X).astype(float), np.ones(300), np.zeros(1)
    point = Point(model.multipliers_, model.intercept_)
    for factor in (1, 2):
        problem = Problem(
            StoredGram(factor * K), ones[:, None], none, none, y, -3 * ones, 3 * ones, ones / 10, 0 * ones
        )
        Workspace(problem, Trace()).remember(point.beta, K @ point.beta)
        assert certify(problem, point, 1e-9).ok == (factor == 1)


SHRUNK = {
    **{"CLASSROOM_ROWS": 5, "WARM_COLUMNS": 1, "WARM_ROWS": 10, "SCREENING_ROWS": 40, "QUICK_FEATURES": 2},
    **{
        "MAX_WIDE_SPARSE": 10,
        "SMALL_SPARSE": 10,
        "DENSE_CURVES": 10,
        "MANY_SPARSE_COLUMNS": 2,
        "MANY_COLUMNS": 2,
        "TALL": 10**6,
        "FEW_ROWS": 4,
    },
    **{"SMALL_KERNEL": 10, "SYMMETRIC_FROM": 3, "BLOCK": 16, "WHOLE_COMPUTED": 20, "WHOLE_STORED": 20},
    **{"NEAR_ROWS": 5, "SMALL_QR": 10, "FEW_NONZEROS": 10, "LARGE_MATRIX": 10, "WORTH_THREADS": 10, "THREAD_ROWS": 5},
}
LIMITS = {"TEXTBOOK_ROWS", "STORED_ROWS", "MAX_DENSE_ROWS", "MAX_RANK", "MAX_FEATURES", "MAX_LASSO_ROWS", "FEW_COLUMNS"}
LIMITS |= {"WIDEST_BAND", "BORDER_FILL", "MAX_PARAMETER_ENTRIES"}


def test_every_threshold_is_listed():
    assert {name for name in vars(thresholds) if name.isupper()} == {*SHRUNK, *LIMITS}


@pytest.mark.parametrize("form", ["narrow", "wide", "sparse"])
@each([model for model in MODELS if "solver" in model.get_params()] + [cr.SVR(cache_size=0.002)])
def test_the_methods_for_large_data_agree_on_small_data(model, form, monkeypatch):
    X, y = sample(151, 4)
    X *= np.abs(X) > 1 if form == "sparse" else 1
    expected = fitted(model, X, y)
    for name, value in (SHRUNK | {"FEW_COLUMNS": 1} if form == "wide" else SHRUNK).items():
        monkeypatch.setattr(thresholds, name, value)
    monkeypatch.setattr(driver, "FORMS", [forms.as_given])
    found = fitted(model, sparse.csr_array(X) if form == "sparse" else X, y)
    assert oracles.objective(found, X, y) == pytest.approx(oracles.objective(expected, X, y), rel=1e-8)
    assert [step.name for step in found.trace_.steps if step.passed is False] == []


def test_left_out_fits_and_grids_agree_on_small_data(monkeypatch):
    X, y = sample(90)
    search = cr.GridSearch(cr.SVR(gamma=0.3), {"C": [1, 10], "epsilon": [0.05, 0.2]})
    table, scores = fitted(SVR, X, y).leave_one_out(), search.fit(X, y).cv_results_["mean_test_score"]
    for name, value in SHRUNK.items():
        monkeypatch.setattr(thresholds, name, value)
    assert_allclose(fitted(SVR, X, y).leave_one_out(), table, atol=1e-7)
    assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], scores, atol=1e-8)


@pytest.mark.parametrize("change", ["none", "one row leaves", "narrower tube", "wider box", "from zero"])
def test_the_compiled_polish_finds_what_the_plain_one_does(change):
    problem = kernel_problem(StoredGram(BASES["stored"][1]))
    whole, work = driver.solve(problem, Trace()).point, StoredWorkspace(problem)
    lo, hi, epsilon, beta = problem.lo.copy(), problem.hi.copy(), problem.epsilon.copy(), whole.beta.copy()
    if change == "one row leaves":
        lo[row := beta.argmax()] = hi[row] = beta[row] = 0.0
    epsilon *= 0.5 if change == "narrower tube" else 1
    hi *= 1.3 if change == "wider box" else 1
    other, start = problem.with_box(lo, hi, epsilon), Point(beta * (change != "from zero"), whole.theta)
    work.polished(problem, Point(whole.beta, whole.theta + 1e-6))  # leaves a factor to be updated
    compiled, plain = work.polished(other, start), polish(Workspace(other, Trace()), start)
    assert certify(other, compiled, 1e-9).gap < 1e-11
    assert_allclose(np.concatenate(compiled), np.concatenate(plain), atol=1e-8)


def test_each_loop_gives_what_its_numpy_call_does():
    rng = np.random.default_rng(0)
    a, b, rows, A = rng.normal(size=9), rng.normal(size=9), np.array([7, 0, 3]), rng.normal(size=(9, 2))
    calls = {
        **{"largest": (a,), "total_size": (a,), "inner_product": (a, b), "places": (a > 0,), "lowest_place": (a,)},
        **{"kth_highest": (a * a, 3), "taken": (a, rows), "replaced": (a, rows, b[:3]), "either": (a > 0, a, b)},
        **{"clamped": (a, -b * b, b * b), "walls": (a > 0,), "transposed_times": (A, a), "appended": (A, 4, a[:2])},
    }
    assert {f"_{name}" for name in calls} == {name for name in vars(in_numba) if name[0] == "_" != name[1]}
    for name, arguments in calls.items():
        plain = getattr(arrays, name, None) or getattr(products, name)
        assert_allclose(getattr(in_numba, f"_{name}")(*arguments), plain(*arguments), rtol=1e-7, err_msg=name)
    assert np.isnan(in_numba._largest(np.array([1, np.nan, -np.inf])))
