"""The certificate and verify() accept what is right and reject what is not, in any units."""

import numpy as np
import pytest

import convexreg as cr
from convexreg.certificates.fenchel import certify
from convexreg.problem import Point, Problem

from . import oracles
from .cases import MODELS, each, fitted, sample

X, y = sample()
RAW = X * [1e-3, 1, 1e4] + [0, 2000, 1e6]
in_any_units = pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])


def linear_svr(inputs, unit):
    """The problem of a linear SVR as arrays, its solution, and its objective as a function of (w, b)."""
    inputs = inputs - inputs.mean(axis=0)
    target, ones = unit * (y - np.median(y)), np.ones(len(y))
    model = cr.SVR(kernel="linear", C=unit, epsilon=0.1 * unit).fit(inputs, target)
    A = np.column_stack([inputs, ones])
    box = {"lo": -unit * ones, "hi": unit * ones, "epsilon": 0.1 * unit * ones, "q": 0 * ones}
    problem = Problem(gram=None, A=A, ridge=np.array([1.0, 1, 1, 0]), cost=np.zeros(4), y=target, **box)

    def objective(theta):
        return theta[:3] @ theta[:3] / 2 + unit * np.maximum(np.abs(target - A @ theta) - 0.1 * unit, 0).sum()

    return problem, Point(model.multipliers_, np.append(model.coef_, model.intercept_)), objective


@in_any_units
@pytest.mark.parametrize("inputs", [X, RAW], ids=["scaled", "raw"])
def test_a_moved_coefficient_fails_and_the_gap_bounds_what_it_costs(inputs, unit):
    problem, best, objective = linear_svr(inputs, unit)
    assert certify(problem, best, 1e-9).ok
    for step in np.diag(1e-3 * unit / np.abs(problem.A).mean(axis=0)):
        certificate = certify(problem, best._replace(theta=best.theta + step), 1e-9)
        assert not certificate.ok
        assert certificate.primal_objective == pytest.approx(objective(best.theta + step), rel=1e-12)
        assert certificate.dual_objective <= objective(best.theta) * (1 + 1e-9)


@in_any_units
def test_infeasible_or_mismatched_multipliers_fail(unit):
    problem, best, _ = linear_svr(X, unit)
    top, bottom = best.beta.argmax(), best.beta.argmin()
    row = np.eye(len(y)) * 1e-5 * unit
    unbalanced = certify(problem, best._replace(beta=best.beta - row[top]), 1e-9)
    outside = certify(problem, best._replace(beta=best.beta + row[top] - row[bottom]), 1e-9)
    slack = certify(problem, best._replace(beta=best.beta - row[top] + row[bottom]), 1e-9)
    assert not (unbalanced.ok or outside.ok or slack.ok)
    assert min(unbalanced.dual_residual, outside.dual_residual) > 1e-7
    assert slack.dual_residual < 1e-12 < 1e-8 < slack.complementarity


@in_any_units
def test_a_broken_constraint_fails_even_with_no_gap(unit):
    problem, best, _ = linear_svr(X, unit)
    for margin, passes in ((1e-6, True), (-1e-6, False)):
        limit = np.array([best.theta[0] + margin * unit])
        capped = problem.with_rows(np.eye(1, 4), limit, np.array([-np.inf]), np.zeros(1))
        assert certify(capped, best._replace(beta=np.append(best.beta, 0.0)), 1e-9).ok == passes


def test_missing_values_never_pass():
    problem, best, _ = linear_svr(X, 1.0)
    assert not certify(problem, best._replace(theta=best.theta * np.nan), 1e-9).ok


@pytest.mark.parametrize("target", [y, 1e6 * y + 1e9, 1e-6 * y], ids=["y", "large y", "small y"])
@each(MODELS)
def test_verify_accepts_a_fit_to_unscaled_data(model, target):
    scaled = {"epsilon": 0.1 * target.std()} if isinstance(model, cr.SVR) else {}
    report = fitted(model, RAW, target, **scaled).verify()
    assert report.ok, report


@each(MODELS)
def test_verify_rejects_changed_attributes(model):
    for name in ("coef_", "intercept_", "dual_coef_", "alpha_", "xi_plus_"):
        changed = fitted(model, X, y)
        if hasattr(changed, name):
            setattr(changed, name, getattr(changed, name) + 1e-6)
            assert not changed.verify().ok, name


@pytest.mark.parametrize("n", [31, 2100])
@pytest.mark.parametrize("scale", [1.0, np.array([1e-3, 1, 1e4])], ids=["scaled", "raw"])
@each([cr.LeastSquares(), cr.Lasso(0.05), cr.SVR(), cr.SVR(kernel="linear"), cr.Quantile(), cr.Huber(0.5)])
def test_verify_rejects_the_optimum_of_other_targets(model, scale, n):
    """The model is consistent in itself and claims to be certified, so only the data can give it away."""
    inputs, target = sample(n)
    model = fitted(model, inputs * scale, target)
    model.result_.data.y[:] += 0.02 * np.sin(np.arange(n))
    assert model.certificate_.ok
    report = model.verify()
    assert not report.ok
    assert "FAILED" in repr(report)
    afresh = report.table.filter(regex="against (primal|dual|subset)", axis=0)
    assert not afresh["ok"].all()


def test_verify_reports_each_comparison():
    checks = " | ".join(cr.SVR().fit(X, y).verify().table.index)
    for words in (
        "primal against dual",
        "w against",
        "tube multipliers",
        "against b",
        "complementary slackness",
    ):
        assert words in checks
    checks = " | ".join(cr.LeastSquares().fit(X, y).verify().table.index)
    assert "closed form" in checks
    assert "normal equations" in checks


@pytest.mark.parametrize("tol", [1e-2, 1e-12, 1e-30])
def test_any_tol_is_met_or_the_floor_is_reported(tol):
    model = cr.SVR(tol=tol).fit(X, y)
    certificate = model.certificate_
    assert oracles.svr_gap(model, X, y) <= max(tol, certificate.floor)
    assert certificate.floor < 1e-12
    assert ("rounding floor" in repr(certificate)) == (certificate.gap > tol)
