"""Constraints whose coefficients cancel. Their rounding must not be taken for a constraint, nor a small one for it."""

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr

RANDOM = np.random.RandomState(0)
RAW = RANDOM.normal(size=(30, 3)) + np.array([0, 1, 2])
X = RAW - RAW.mean(axis=0)
y = X @ [1, 2, 3] + (noise := RANDOM.normal(size=30)) - noise.mean()
LEAST = np.linalg.lstsq(X, y)[1][0]
w = cp.Variable(3, name="w")
IDLE = {
    "mean residual": cp.mean(y - X @ w) == 0,
    "above": cp.mean(X @ w) >= 0,
    "below": cp.mean(X @ w) <= 0,
    "two sides": cp.sum(w) == 3 * cp.mean(w),
    "inside an atom": cp.abs(np.ones(30) @ (X @ w)) <= 0,
    "a constant that cancels": cp.sum(cp.Constant(X), axis=0) @ w == 0,
    "beside real rows": cp.hstack([w[0] - 99, cp.mean(X @ w), -cp.mean(X @ w)]) <= 0,
}


@pytest.mark.parametrize("solver", ["auto", "osqp"])
@pytest.mark.parametrize("name", IDLE)
def test_a_constraint_that_always_holds_changes_nothing(name, solver):
    f = cr.Formulation(cp.Minimize(cp.sum_squares(y - X @ w)), {"idle": IDLE[name]})
    assert cr.solve(f, solver=solver).value == pytest.approx(LEAST, rel=1e-9)


def test_nor_in_a_dual_a_sweep_or_an_estimator():
    level = cp.Parameter(name="level")
    f = cr.Formulation(cp.Minimize(cp.sum_squares(y - X @ w)), {"idle": IDLE["mean residual"]})
    assert cr.solve(f.dual()).value == pytest.approx(-LEAST, rel=1e-9)
    swept = f.without("idle").subject_to(cap=cp.hstack([cp.mean(X @ w), w[0] - 99]) <= level).sweep(level, [0, 1])
    assert swept["objective"].tolist() == pytest.approx([LEAST, LEAST], rel=1e-9)
    model = cr.LeastSquares(constraints=lambda v: {"idle": cp.mean(X @ v.coef) == 0}).fit(X, y)
    assert np.sum((y - model.predict(X)) ** 2) == pytest.approx(LEAST, rel=1e-9)
    assert model.verify().ok


def test_a_real_coefficient_in_tiny_units_stays_beside_rounding():
    mixed = X * [1, 1, 1e-14] + [0, 0, 1e-14]
    f = cr.Formulation(cp.Minimize(cp.sum_squares(y - X @ w)), {"last is zero": cp.mean(mixed @ w) == 0})
    assert cr.solve(f).value == pytest.approx(np.linalg.lstsq(X[:, :2], y)[1][0], rel=1e-9)


@pytest.mark.parametrize("start", [1.7e12, 1.7e15])
def test_the_difference_of_two_timestamps_is_no_rounding(start):
    times, slope = start + np.arange(40.0)[:, None], cp.Variable(1, name="w")
    falling = cr.Formulation(cp.Minimize(cp.sum_squares(slope - 1)), {"falls": cp.diff(times @ slope) <= 0})
    assert cr.solve(falling).value == pytest.approx(1)
    model = cr.LeastSquares(constraints=lambda v: {"falls": cp.diff(times @ v.coef) <= 0})
    assert model.fit(times, np.arange(40.0)).coef_ == pytest.approx(0, abs=1e-9)


def test_what_centring_may_have_left_is_refused_unless_the_row_has_more():
    far, b = (RAW + 3000) - (RAW + 3000).mean(axis=0), cp.Variable(name="b")
    f = cr.Formulation(cp.Minimize(cp.sum_squares(y - X @ w - b)))
    with pytest.raises(ValueError, match="may be what rounding left"):
        cr.solve(f.subject_to(idle=cp.mean(far @ w) == 0))
    assert cr.solve(f.subject_to(level=cp.mean(y - far @ w - b) == 0)).value == pytest.approx(LEAST)


def test_pairwise_differences():
    f = cr.Formulation(
        cp.Minimize(cp.sum_squares(w - np.arange(3))), {"near": cp.upper_tri(w[None] - w[:, None]) <= 0.2}
    )
    assert cr.solve(f).value == pytest.approx(2 * 0.9**2)


def test_what_cannot_hold_is_a_conflict():
    with pytest.raises(cr.InfeasibleError, match="'never'"):
        cr.solve(cr.Formulation(cp.Minimize(cp.sum_squares(w)), {"never": cp.mean(X @ w) == 1}))
