"""What a solver is given and what it does: qp(), the trace and the iterates, against OSQP itself and by hand."""

import cvxpy as cp
import numpy as np
import osqp
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import convexreg as cr
from benchmarks import own_models
from benchmarks.datasets import linear
from convexreg import thresholds

X, y = linear(40, 3)
F = cr.formulations


def by_osqp(qp):
    solver = osqp.OSQP()
    solver.setup(qp.P, qp.q, qp.A, qp.l, qp.u, eps_abs=1e-9, eps_rel=1e-9, max_iter=100_000, verbose=False)
    return solver.solve(raise_error=True)


def with_attributes():
    w, S = cp.Variable(3, nonneg=True, name="aux1"), cp.Variable((2, 2), symmetric=True, name="S")
    constraints = {"size": cp.norm1(w) <= 0.2, "cap": w <= [0.1, np.inf, 1], "tie": w[0] == S[0, 1], "floor": S >= 0.05}
    return cr.Formulation(cp.Maximize(7 - cp.sum_squares(X @ w - y) - cp.sum(S)), constraints)


# qp()


@pytest.mark.parametrize(
    "make",
    [lambda: F.svr_primal(X, y), lambda: F.ridge(X, y), lambda: own_models.huber(X, y, 1.0), with_attributes],
)
def test_osqp_finds_the_optimum_from_the_matrices(make):
    f = make()
    qp = f.qp()
    assert f.problem.status is None
    x = by_osqp(qp).x
    assert qp.sign * (x @ qp.P @ x / 2 + qp.q @ x + qp.constant) == approx(f.problem.solve("CLARABEL"), rel=1e-6)
    w = "w" if "w" in f.variables else "aux1"
    assert x[qp.variables[w]] == approx(f.variables[w].value, abs=1e-4)
    for places, size in ((qp.variables, len(qp.q)), (qp.constraints, len(qp.u))):
        assert [k for place in places.values() for k in range(size)[place]] == list(range(size))


def test_the_blocks_of_the_svr_are_the_textbooks():
    f = F.svr_primal(X, y, C=3, epsilon=0.2)
    qp = f.qp()
    assert_array_equal(qp.frame("A", "upper_tube", "w"), -X)
    assert_array_equal(qp.frame("A", "lower_tube", "xi_minus"), -np.eye(40))
    assert_array_equal(qp.frame("P", "w", "w"), np.eye(3))
    assert_allclose(qp.frame("u", "lower_tube")["u"], 0.2 + y)
    assert (qp.frame("q").loc["xi_plus[7]", "q"], qp.frame().loc["upper_tube[2]", "b"]) == (3, -1)
    multipliers = by_osqp(qp).y[qp.constraints["upper_tube"]]
    assert multipliers == approx(cr.solve(f).multipliers["upper_tube"], abs=1e-5)
    assert "constraint lower_tube" in repr(qp)


def test_what_cvxpy_adds_is_named_apart_from_the_users_own():
    qp = with_attributes().qp()
    sizes = {name: place.stop - place.start for name, place in qp.constraints.items()}
    added = {"aux1' definition": 40, "aux1 bounds": 3, "aux2 bounds": 6}
    assert sizes == added | {"size": 1, "cap": 2, "tie": 1, "floor": 4}
    assert set(qp.variables) == {"aux1", "aux1'", "aux2", "S"}
    assert list(qp.frame("u", "cap")["u"]) == [0.1, 1]


def test_the_labels_of_a_matrix_follow_its_entries():
    W, cost = cp.Variable((2, 3), name="W"), np.arange(6.0).reshape(2, 3)
    qp = cr.Formulation(cp.Minimize(cp.sum(cp.multiply(cost, W))), {"low": -cost <= W}).qp()
    assert (qp.frame("q").loc["W[0, 2]", "q"], qp.frame("u").loc["low[1, 0]", "u"]) == (2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: own_models.logistic(X, y, 1.0).qp(), "not a quadratic program"),
        (lambda: own_models.norm_ball(X, y, 1.0).qp(), "not a quadratic program"),
        (lambda: F.svr_primal(X, y, C=cp.Parameter(nonneg=True)).qp(), "Parameter without a value"),
        (lambda: F.svr_primal(X, y).qp().frame("A", "w"), "no block 'w' among the rows of A"),
        (lambda: F.svr_primal(X, y).qp().frame("q", columns="w"), "q is a vector"),
        (lambda: F.svr_primal(X, y).qp().frame("B"), "part must be"),
    ],
)
def test_what_has_no_matrices_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


# trace=True

TRACED = {
    "library": (lambda: F.svr_primal(X, y + 100), "osqp", ["osqp"]),
    "dual": (lambda: F.nu_svr_dual(X, y, kernel="rbf"), "osqp", ["osqp"]),
    "lasso": (lambda: F.lasso(X, y, alpha=0.1), "auto", ["osqp"]),
    "structured": (lambda: F.quantile(X, y), "structured", ["interior point"]),
    "structured dual": (lambda: F.svr_dual(X, y, kernel="rbf"), "structured", ["smo"]),
    "own": (lambda: own_models.huber(X, y, 1.0), "osqp", ["osqp"]),
    "own, auto": (lambda: own_models.asymmetric_svr(X, y, 1.0), "auto", ["osqp", "interior point"]),
    "maximised": (with_attributes, "osqp", ["osqp"]),
    "curved": (lambda: own_models.logistic(X, y, 1.0), "auto", ["clarabel"]),
}


@pytest.mark.parametrize("name", TRACED)
def test_a_trace_ends_at_the_answer_and_does_not_change_it(name):
    make, solver, steps = TRACED[name]
    plain, traced = cr.solve(make(), solver=solver), cr.solve(make(), solver=solver, trace=True)
    table = traced.trace
    assert plain.trace is None
    assert (traced.certificate, traced.solver) == (plain.certificate, plain.solver)
    assert list(table) == ["objective", "primal_residual", "dual_residual", "step"]
    assert list(table["step"].unique()) == [*steps, "polish"]
    assert table.index.is_unique and table.index.is_monotonic_increasing
    assert table["objective"].iloc[-1] == traced.value
    assert table["objective"].iloc[-2] == approx(traced.value, rel=0.03)
    assert table["objective"].iloc[0] != approx(traced.value, rel=0.03)
    assert table.iloc[-1, 1:3].max() < 1e-12


@pytest.mark.parametrize("make", [lambda: F.svr_primal(X, y), lambda: own_models.asymmetric_svr(X, y, 1.0)])
def test_the_rows_are_those_of_osqp_left_to_run_that_long(make, monkeypatch):
    """OSQP adapts its step size every 50 iterations, so the later counts test that too."""
    calls, setup = [], osqp.OSQP.setup
    monkeypatch.setattr(osqp.OSQP, "setup", lambda self, *a, **k: (calls.append((a, k)), setup(self, *a, **k)))
    table = cr.solve(make(), solver="osqp", trace=True).trace
    matrices, settings = calls[0]
    for count in (1, 37, 110, None):
        setup(solver := osqp.OSQP(), *matrices, **settings | ({"max_iter": count} if count else {}))
        info = solver.solve(raise_error=False).info
        assert list(table.loc[info.iter])[1:] == [info.prim_res, info.dual_res, "osqp"]
    assert table.loc[info.iter + 1, "step"] == "polish"


# iterates()

MODELS = {
    "kernel": (cr.SVR(), 40, "osqp"),
    "nu": (cr.NuSVR(), 100, "osqp"),
    "linear": (cr.SVR(kernel="linear", C=10), 40, "osqp"),
    "quantile": (cr.Quantile(0.7), 40, "osqp"),
    "smo": (cr.SVR(C=10), 300, "smo"),
    "newton": (cr.Huber(), 300, "newton"),
    "screened": (cr.SVR(kernel="linear"), 2500, "interior point"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_iterates_are_the_fits_own_and_enclose_its_optimum(name):
    model, n, step = MODELS[name]
    assert name != "screened" or n >= thresholds.SCREENING_ROWS
    table, certificate = model.fit(*linear(n, 3)).iterates(), model.certificate_
    assert list(table["step"].unique()) == [step, "polish"]
    assert table.index[-1] == model.trace_.n_iter + 1
    assert list(table.iloc[-1, :2]) == [certificate.primal_objective, certificate.dual_objective]
    assert table["dual"].max() - 1e-9 <= certificate.primal_objective <= table["primal"].min() + 1e-9
    assert table["dual"].count() > len(table) / 4
    assert table["primal"].iloc[-2] - table["dual"].iloc[-2] < 0.05 * certificate.primal_objective


def test_a_constraint_under_two_names_and_a_broadcast_scalar():
    b = cp.Variable(name="b")
    cap = b <= 0.5
    f = cr.Formulation(cp.Minimize(cp.sum_squares(np.arange(3) - cp.broadcast_to(b, (3,)))), {"cap": cap, "again": cap})
    assert {"cap", "again"} <= set(f.qp().constraints)
    answer = cr.solve(f)
    assert answer.multipliers["cap"] + answer.multipliers["again"] == pytest.approx(3)
