"""Rows that all fit inside the tube, so that the objective is tiny beside C."""

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr

from . import oracles
from .cases import both_routes, sample


@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize("C", [1, 1e4])
@pytest.mark.parametrize("unit", [1, 1e3, 1e9], ids=["s", "ms", "ns"])
def test_a_line_over_timestamps_is_the_flattest_one_in_the_tube(n, C, unit):
    steps = np.arange(n)
    t, y = (1.7e9 + 60 * steps) * unit, 5 + 0.6 * steps
    model = cr.SVR(kernel="linear", C=C, epsilon=0.1).fit(t[:, None], y)
    slope = (np.ptp(y) - 0.2) / np.ptp(t)
    assert model.coef_[0, 0] == pytest.approx(slope, rel=1e-9, abs=0)
    assert model.certificate_.primal_objective == pytest.approx(slope**2 / 2, rel=1e-9, abs=0)
    assert model.certificate_.gap <= 1e-9
    assert model.support_.tolist() == [0, n - 1]


@both_routes
@pytest.mark.parametrize(("kernel", "epsilon"), [("linear", 2.0), ("rbf", 0.3), ("poly", 1.5)])
def test_an_infinite_c_keeps_every_row_in_the_tube(kernel, epsilon, solver):
    X, y = sample(30)
    weight = np.r_[0.0, np.full(29, 0.5)]
    y[0] = 100.0
    model = cr.SVR(kernel=kernel, C=np.inf, epsilon=epsilon, coef0=1, solver=solver).fit(X, y, weight)
    features = oracles.features(model, X, weight)
    w = cp.Variable(features.shape[1])
    tube = cp.abs(y - features @ w - cp.Variable())[1:] <= epsilon
    expected = oracles.optimum(cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [tube]))
    assert model.certificate_.primal_objective == pytest.approx(expected, rel=1e-6)
    assert np.abs(y - model.predict(X))[1:].max() <= epsilon + 1e-9
    assert model.verify().ok
    for formulation, sign in ((model.primal(), 1), (model.dual(), -1)):
        assert not {"xi_plus_nonneg", "alpha_box"} & set(formulation.constraints)
        assert sign * formulation.problem.value == pytest.approx(expected, rel=1e-6)
        assert sign * cr.solve(formulation).value == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("kernel", "X"), [("linear", [[0], [1], [2]]), ("rbf", [[0], [0], [2]])])
def test_a_tube_that_cannot_hold_every_row(kernel, X):
    with pytest.raises(cr.InfeasibleError, match="every row must lie within epsilon=0.1"):
        cr.SVR(kernel=kernel, C=np.inf).fit(X, [0, 1, 0])
    with pytest.raises(ValueError, match="C must be a finite"):
        cr.NuSVR(C=np.inf).fit(X, [0, 1, 0])
