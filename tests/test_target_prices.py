"""The table in docs/inspecting.md: the optimal objective's derivative in yᵢ is a factor times βᵢ."""

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr

from .cases import ESTIMATORS, fitted, label, sample, uneven_weights

FACTORS = [
    (cr.SVR(C=3), 1),
    (cr.NuSVR(C=3), 1),
    (cr.LeastSquares(), 1),
    (cr.Lasso(0.1), 1),
    (cr.Ridge(0.3), 0.6),
    (cr.Ridge(0.0), 1),
    (cr.Ridge(0.3, constraints=cr.constraints.NonNegative()), 0.6),
    (cr.KernelRidge(0.3, kernel="rbf"), 0.6),
    (cr.ElasticNet(0.2, l1_ratio=0.3), 0.14),
    (cr.Huber(delta=0.5), 1),
    (cr.Huber(delta=0.5, alpha=3), 3),
    (cr.Quantile(0.3), 1),
    (cr.Quantile(0.3, alpha=3), 3),
    (cr.Quantile([0.3, 0.6], alpha=3), 3),
    (cr.ConvexRegressor(loss=cr.losses.huber(1), penalty=[cr.penalties.L2(3), cr.penalties.L1(2)]), 3),
    (cr.ConvexRegressor(loss=cr.losses.huber(1), penalty=cr.penalties.L1(2)), 1),
    (cr.ConvexRegressor(loss=cp.square, penalty=cr.penalties.L2(3)), 1),
]


@pytest.mark.parametrize(("model", "factor"), FACTORS, ids=[label(model) for model, _ in FACTORS])
def test_the_derivative_in_y_is_the_factor_times_beta(model, factor):
    (X, y), weight = sample(), uneven_weights(31)
    direction = np.random.default_rng(1).normal(size=len(y))
    down, up = (fitted(model, X, y + step * direction, weight).certificate_.primal_objective for step in (-1e-6, 1e-6))
    beta = fitted(model, X, y, weight).multipliers_.reshape(len(y), -1).sum(axis=1)
    assert (up - down) / 2e-6 == pytest.approx(factor * beta @ direction, rel=1e-4)


def test_every_estimator_has_a_factor():
    assert {type(model) for model, _ in FACTORS} == set(ESTIMATORS)
