"""The quick route for a formulation as a user writes it, and sweeps along its parameters, against Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import convexreg as cr
from benchmarks import own_models
from benchmarks.datasets import linear
from convexreg import thresholds
from convexreg.solvers.conic import candidates, equations
from convexreg.solvers.conic.bordered import bordered

X, y = linear(60, 3)
ACCURATE = {"solver": "CLARABEL", "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
each_model = pytest.mark.parametrize("model", own_models.MODELS, ids=lambda model: model.__name__)


@pytest.fixture
def only_quick(monkeypatch):
    """A broken quick route would otherwise be a slow success."""
    monkeypatch.setattr(candidates, "sizes", lambda *_: pytest.fail("the quick attempt did not pass"))


@each_model
@pytest.mark.parametrize(("most_rows", "solver"), [(60, "osqp"), (59, "structured")])
def test_usual_models_pass_at_the_first_attempt(model, most_rows, solver, only_quick, monkeypatch):
    monkeypatch.setattr(thresholds, "TEXTBOOK_ROWS", most_rows)
    answer = cr.solve(model(X, y, 1.0))
    assert answer.solver == ("clarabel" if model in (own_models.logistic, own_models.norm_ball) else solver)
    assert answer.value == approx(model(X, y, 1.0).problem.solve(solver="CLARABEL"), rel=1e-6)


def test_a_dual_with_long_rows_passes_at_the_first_attempt(only_quick):
    dual = cr.formulations.svr_dual(X, y).problem
    assert cr.solve(dual).value == approx(-cr.formulations.svr_primal(X, y).problem.solve(**ACCURATE), rel=1e-8)


def test_a_bordered_band_solves_its_equations():
    random = np.random.default_rng(0)
    chain = sparse.diags_array([1.0, -2.0, 0.5], offsets=[0, 1, 2], shape=(40, 42))
    order = random.permutation(45)
    A = sparse.hstack([chain, sparse.csc_array(random.normal(size=(40, 3)))], format="csc")[:, order]
    P = sparse.csc_array(sparse.eye_array(45) + A[:5].T @ A[:5])
    weights, f, g = random.uniform(0, 5, 40), random.normal(size=45), random.normal(size=40)
    system = bordered(P, A)
    x, z = system.factored(weights)(f, g)
    assert (len(system.long), system.width) == (3, 2)
    assert x == approx(np.linalg.solve(P + A.T @ (weights[:, None] * A.toarray()), f + A.T @ (weights * g)), abs=1e-5)
    assert z == approx(weights * (A @ x - g))


def test_long_columns_are_factored_last(monkeypatch):
    monkeypatch.setattr(equations, "LONG_COLUMN", 20)
    B = sparse.hstack([np.ones((50, 1)), sparse.random(50, 40, density=0.05, random_state=0)])
    matrix, rhs = sparse.csc_array(B.T @ B + sparse.eye_array(41)), np.arange(41.0)
    assert matrix @ equations.factored(matrix, 0.0)(rhs) == approx(rhs)


# sweep


@each_model
def test_each_row_of_a_sweep_is_the_optimum_for_its_value(model):
    c, values = cp.Parameter(nonneg=True, name="c"), [1.0, 1.1, 3.0, 0.5]
    table = model(X, y, c).sweep(c, values)
    assert (list(table.index), table.index.name, c.value) == (values, "c", None)
    for value in values[1::2]:
        f = model(X, y, value)
        assert table.loc[value, "objective"] == approx(f.problem.solve(solver="CLARABEL"), rel=1e-6)
        name = "w" if "w" in f.variables else "trend"
        assert table.loc[value, f"{name}[1]"] == approx(f.variables[name].value[1], abs=2e-3)


PLACES = {
    "a constant": lambda w, p: (cp.norm1(y - p - X @ w), w >= -9),
    "the matrix": lambda w, p: (cp.norm1(y - X @ w), p * w[0] + w[1] - w[2] <= 0.1),
    "a divisor of a square": lambda w, p: (cp.quad_over_lin(y - X @ w, p + 1) + cp.norm1(w), w >= -9),
    "a rotated cone": lambda w, p: (cp.norm1(y - X @ w), cp.sum_squares(w) <= 0.01 + p / 100),
    "a threshold": lambda w, p: (cp.sum(cp.huber(y - X @ w, p)) + cp.sum_squares(w), w >= -9),
    "a product, which is not DPP": lambda w, p: (cp.sum_squares(y - X @ w) + p * p * cp.norm1(w), w >= -9),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_parameter_may_stand_anywhere(place):
    w, p, values = cp.Variable(3, name="w"), cp.Parameter(nonneg=True, name="p"), [0.3, 0.0, 7.0]

    def stated(value):
        objective, limit = PLACES[place](w, value)
        return cr.Formulation(cp.Minimize(objective), {"limit": limit})

    expected = [stated(value).problem.solve(solver="CLARABEL") for value in values]
    assert list(stated(p).sweep("p", values)["objective"]) == approx(expected, rel=1e-6, abs=1e-7)


def test_a_sweep_starts_from_the_last_answer_and_compiles_a_fixed_number_of_times(only_quick, monkeypatch):
    from convexreg.solvers.conic import quick

    calls, run, compile_ = [], quick.call_osqp, cp.Problem.get_problem_data
    monkeypatch.setattr(quick, "call_osqp", lambda *a: (calls.append("osqp"), run(*a))[1])
    monkeypatch.setattr(cp.Problem, "get_problem_data", lambda *a, **k: (calls.append("cvxpy"), compile_(*a, **k))[1])
    C = cp.Parameter(nonneg=True)
    table = cr.formulations.svr_primal(X, y, C=C).sweep(C, np.logspace(-1, 1, 10))
    assert (calls.count("osqp"), calls.count("cvxpy")) == (1, 3)
    assert table.filter(like="w[").iloc[-1].to_numpy() == approx(cr.SVR(kernel="linear", C=10).fit(X, y).coef_.ravel())


def test_a_parameter_that_is_computed_from_the_swept_one_follows_it():
    x, p = cp.Variable(name="x"), cp.Parameter(value=1.0)
    f = cr.Formulation(cp.Minimize(x), {"low": x >= p + cp.CallbackParam(lambda: np.cos(p.value))})
    assert list(f.sweep(p, [1.0, 2.0])["x"]) == approx([1 + np.cos(1), 2 + np.cos(2)])


def test_an_array_of_targets_can_be_swept():
    w, target = cp.Variable(3, name="w"), cp.Parameter(60, name="target")
    table = cr.Formulation(cp.Minimize(cp.sum_squares(target - X @ w))).sweep(target, [y, y**2])
    assert table.index[1] == tuple(y**2)
    assert table.iloc[1, 1:].to_numpy() == approx(np.linalg.lstsq(X, y**2)[0])


@pytest.mark.parametrize("sense", [cp.Minimize, lambda cost: cp.Maximize(-cost)])
@pytest.mark.parametrize(
    "limit", [lambda s, p: s <= p - 4, lambda s, p: s >= p, lambda s, p: s == p, lambda s, p: p == s]
)
def test_a_price_is_the_slope_of_the_objective(sense, limit):
    w, p = cp.Variable(3, name="w"), cp.Parameter()
    f = cr.Formulation(sense(cp.sum_squares(y - X @ w)), {"total": limit(cp.sum(w), p)})
    table = f.sweep(p, [1.9, 2.0, 2.1])
    assert abs(table["total price"][2.0]) > 1
    assert table["total price"][2.0] == approx((table["objective"][2.1] - table["objective"][1.9]) / 0.2)


def test_a_sweep_leaves_the_formulation_as_it_was_and_names_the_value_that_fails():
    x, p = cp.Variable(name="x"), cp.Parameter(name="p", value=1.0)
    f = cr.Formulation(cp.Minimize(x), {"low": x >= 0.5, "high": x <= p})
    f.load({"x": -7}, {"low": 0})
    with pytest.raises(cr.InfeasibleError, match=r"At p = 0\.25: The constraints 'low', 'high'") as caught:
        f.sweep(p, [2, 0.25])
    assert caught.value.constraints == ("low", "high")
    assert (p.value, x.value, f.constraints["low"].dual_value, f.problem.status) == (1, -7, 0, "user_limit")
    with pytest.raises(cr.UnboundedError, match="At p = -3: "):
        cr.Formulation(cp.Minimize(p * x), {"low": x >= 0}).sweep(p, [1, -3])


@pytest.mark.parametrize(
    ("parameter", "values", "error", "message"),
    [
        ("D", [1], ValueError, "'D' is not in this formulation. It has 'C'"),
        (cp.Parameter(name="C"), [1], ValueError, "not in this formulation"),
        (3.0, [1], TypeError, "Parameter or its name"),
        ("C", [], ValueError, "not empty"),
        ("C", 3.0, ValueError, "list of numbers"),
        ("C", [[1, 2]], ValueError, "list of numbers"),
        ("C", [1, -1], ValueError, "At C = -1: .*nonnegative"),
        ("C", [1, np.nan], ValueError, "At C = nan"),
    ],
)
def test_a_bad_sweep_is_refused(parameter, values, error, message):
    with pytest.raises(error, match=message):
        cr.formulations.svr_primal(X, y, C=cp.Parameter(nonneg=True, name="C")).sweep(parameter, values)
