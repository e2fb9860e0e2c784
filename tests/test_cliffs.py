"""Awkward data take the route that keeps them quick, and that route's answer agrees with an independent one."""

import signal
from unittest.mock import Mock

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn import svm

import convexreg as cr
from benchmarks.wide import table_like
from convexreg import thresholds
from convexreg.fitting import by_levels
from convexreg.fitting.binding import bind
from convexreg.fitting.lowering import lower
from convexreg.solvers import backends, conflict, kkt


def test_constant_targets_close_the_tube_at_once():
    X, y = table_like(2000, 10)
    model = cr.NuSVR(nu=0.3).fit(X, 0 * y + 0.1)
    assert model.trace_.names == ["dual", "closed tube", "smo"] and model.trace_.n_iter == 0
    assert model.epsilon_ == 0 and (model.predict(X) == 0.1).all()


@pytest.mark.parametrize("C", [100, 1e4])
def test_a_large_c_closes_the_tube(C):
    X, y = table_like(220, 10)
    model = cr.NuSVR(C=C, gamma=0.2).fit(X, y)
    assert model.trace_.names == ["dual", "closed tube", "smo"]
    expected = svm.NuSVR(C=100, gamma=0.2, tol=1e-8).fit(X, y).predict(X + 0.1)  # no multiplier reaches 100
    np.testing.assert_allclose(model.predict(X + 0.1), expected, atol=1e-4)
    assert all(np.max(each.violation()) < 1e-6 for each in model.dual().constraints.values())


def test_a_tube_that_only_seems_to_close_stays_open():
    X, y = table_like(150, 3)
    model = cr.NuSVR(C=50, nu=0.1, gamma=0.2, solver="structured").fit(X, y)
    assert "closed tube" in model.trace_.names and model.epsilon_ > 0.1
    expected = svm.NuSVR(C=50, nu=0.1, gamma=0.2, tol=1e-8).fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-3)


def test_the_two_edges_of_a_tube_share_one_factor(monkeypatch):
    X, y = table_like(30, 3)
    fit = cr.NuSVR().fit(X, y).result_
    problem = lower(fit.model, bind(fit.model, fit.data, fit.trace.options))[0]
    random, rows = np.random.default_rng(0), np.arange(60)
    diagonal, g, h = 10 ** random.uniform(-3, 3, 60), random.normal(size=(60, 1)), random.normal(size=(2, 1))
    monkeypatch.setattr(kkt, "KernelFactor", factor := Mock(wraps=kkt.KernelFactor))
    found = np.vstack(kkt.kernel_system(problem, diagonal, 1.0)(g, h))
    whole = np.block([[problem.gram.block(rows, rows) + np.diag(diagonal), problem.A], [problem.A.T, np.zeros((2, 2))]])
    np.testing.assert_allclose(found, np.linalg.solve(whole, np.vstack([g, h])), rtol=1e-6)
    assert len(factor.call_args.args[1]) == 30


def test_a_minimax_fit_of_binary_targets_takes_a_few_steps():
    X, y = table_like(2000, 10)
    model = cr.ConvexRegressor(loss=cp.norm_inf).fit(X, 1.0 * (y > 0))
    assert model.trace_.names[-1] == "structured" and model.trace_.n_iter < 30
    assert model.certificate_.primal_objective == pytest.approx(0.5)


def test_ctrl_c_stops_clarabel_at_its_next_iteration(capfd):
    w = cp.Variable(3)
    program = backends.Compiled(cp.Problem(cp.Minimize(cp.norm(w - 1) + cp.norm1(w))), quadratic=False).program
    watch = Mock(side_effect=lambda *_: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        backends.call_clarabel(program, 1e-10, 50, watch)
    assert watch.call_count == 1 and not capfd.readouterr().err


@pytest.mark.parametrize("spread", [0, 4])
def test_a_wide_huber_fit_is_solved_in_the_row_space(spread):
    X, y = table_like(30, 900)
    X *= np.logspace(-spread, spread / 2, 900)
    model = cr.Huber(alpha=1000, delta=0.3).fit(X, y)
    assert model.trace_.names == ["dual", "orthogonal columns", "newton"]
    slopes = np.clip(y - model.predict(X), -0.3, 0.3)
    np.testing.assert_allclose(1000 * model.coef_, slopes @ X, rtol=1e-6, atol=1e-12)


def test_polynomial_kernel_ridge_on_raw_columns_uses_its_features(monkeypatch):
    monkeypatch.setattr(thresholds, "QUICK_FEATURES", 10)
    X, y = table_like(300, 4)
    model = cr.KernelRidge(kernel="poly").fit((X + 3) * [0.1, 1, 10, 100], y)
    assert model.trace_.names == ["closed form", "zero"]


def _names(constraints):
    with pytest.raises(cr.InfeasibleError) as caught:
        cr.solve(cr.Formulation(cp.Minimize(0), constraints))
    return [name for name in constraints if repr(name) in str(caught.value)]


def test_a_long_conflict_is_named_by_one_proof(monkeypatch):
    monkeypatch.setattr(conflict, "feasibility", solves := Mock(wraps=conflict.feasibility))
    w = cp.Variable(60)
    ring = {f"step {i}": w[i - 1] + 1 <= w[i] for i in range(1, 59)} | {"ends": w[58] == w[0]}
    assert _names({"idle": w[59] >= 0, **ring}) == list(ring)
    assert solves.call_count == 2


def test_each_named_constraint_is_needed(monkeypatch):
    monkeypatch.setattr(conflict, "feasibility", solves := Mock(wraps=conflict.feasibility))
    w, A = cp.Variable(5), np.random.default_rng(0).normal(size=(60, 5))
    named = [int(name) for name in _names({str(i): row @ w <= -1 for i, row in enumerate(A)})]

    def can_hold(rows):
        return linprog(np.zeros(5), A[rows], -np.ones(len(rows)), bounds=(None, None)).success

    assert not can_hold(named) and all(can_hold([i for i in named if i != left]) for left in named)
    assert solves.call_count == 2


def test_a_constraint_is_not_named_if_another_has_rows_that_replace_it():
    w = cp.Variable()
    assert _names({"far": w >= 1000, "both": cp.hstack([w, 1 - w]) <= 0}) == ["both"]


def test_constraints_that_conflict_do_not_take_turns(monkeypatch):
    monkeypatch.setattr(cr.solvers.trace.Trace, "record", record := Mock())
    X, y = table_like(40, 3)
    with pytest.raises(cr.InfeasibleError):
        cr.Ridge(constraints=lambda v: [v.coef[:2] <= 1, v.coef[0] >= 2], solver="structured").fit(X, y)
    assert sum(call.args[1] == "binding constraints" for call in record.call_args_list) < 6


@pytest.mark.parametrize("growth, last", [(0, "interior point"), (1, "curves parted")])
def test_levels_are_fitted_one_by_one_and_then_parted(growth, last, monkeypatch):
    monkeypatch.setattr(thresholds, "SCREENING_ROWS", 300)
    monkeypatch.setattr(thresholds, "DENSE_CURVES", 0)
    monkeypatch.setattr(by_levels, "ROWS_PER_COLUMN", 3)
    random, levels = np.random.default_rng(0), np.array([0.2, 0.5, 0.8])
    X, weight = random.normal(size=(400, 2)), random.uniform(0.5, 2, 400)
    y = X[:, 1] + random.normal(size=400) * np.exp(growth * X[:, 0])
    model = cr.Quantile(list(levels)).fit(X, y, sample_weight=weight)
    assert model.trace_.names[1] == "level by level" and model.trace_.names[-1] == last

    curves = np.column_stack([X, np.ones(400)]) @ cp.Variable((3, 3))
    losses = [weight @ cp.maximum(q * (y - curves[:, k]), (q - 1) * (y - curves[:, k])) for k, q in enumerate(levels)]
    optimum = cp.Problem(cp.Minimize(sum(losses)), [curves[:, :-1] <= curves[:, 1:]]).solve(cp.CLARABEL)
    residual = y[:, None] - model.predict(X)
    assert weight @ np.maximum(levels * residual, (levels - 1) * residual).sum(axis=1) == pytest.approx(optimum, 1e-7)
    assert model.certificate_.dual_objective == pytest.approx(optimum, 1e-7)
