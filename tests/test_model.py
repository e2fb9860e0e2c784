"""Any loss goes with any penalty, and every fit is held to the model's own objective."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexreg as cr
from convexreg.losses import Loss, epsilon_insensitive, huber, pinball, squared
from convexreg.penalties import L1, L2, Group, Penalty, TotalVariation

from . import oracles
from .cases import sample, uneven_weights

X, y = sample(60, 6)
WEIGHT = uneven_weights(60)
COSTS = [1.0, 0.0, 2.0, 5.0, 0.5, 1.0]
LOSSES = {
    "squared": (squared(), lambda r: cp.square(r) / 2),
    "tube": (epsilon_insensitive(0.3), lambda r: cp.pos(cp.abs(r) - 0.3)),
    "huber": (huber(0.4), lambda r: cp.huber(r, 0.4) / 2),
    "pinball": (pinball(0.2), lambda r: cp.maximum(0.2 * r, -0.8 * r)),
    "squared tube": (Loss(-np.inf, np.inf, 0.3, 1.0), lambda r: cp.square(cp.pos(cp.abs(r) - 0.3)) / 2),
    "one-sided huber": (Loss(-0.1, np.inf, q=1.0), lambda r: (cp.square(cp.pos(r)) + cp.huber(cp.neg(r), 0.1)) / 2),
    "function": (lambda r: cp.power(cp.abs(r), 1.5), lambda r: cp.power(cp.abs(r), 1.5)),
}
PENALTIES = {
    "none": (None, lambda w: 0),
    "l2": (L2(3), lambda w: 1.5 * cp.sum_squares(w)),
    "l1": (L1(4), lambda w: 4 * cp.norm1(w)),
    "weighted l1": (L1(2, COSTS), lambda w: 2 * np.array(COSTS) @ cp.abs(w)),
    "fused": (TotalVariation(5), lambda w: 5 * cp.norm1(w[1:] - w[:-1])),
    "trend": (TotalVariation(2, order=2), lambda w: 2 * cp.norm1(w[2:] - 2 * w[1:-1] + w[:-2])),
    "group": (
        Group(3, list("aabbbc")),
        lambda w: 3 * (2**0.5 * cp.norm(w[:2]) + 3**0.5 * cp.norm(w[2:5]) + cp.abs(w[5])),
    ),
    "three": ([L2(1), L1(2), TotalVariation(1)], lambda w: cp.sum_squares(w) / 2 + 2 * cp.norm1(w) + cp.tv(w)),
    "function": (cp.norm_inf, cp.norm_inf),
}


def by_hand(loss, penalty, limit=np.inf, X=X, y=y, weight=WEIGHT):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    objective = weight @ LOSSES[loss][1](y - X @ w - b) + PENALTIES[penalty][1](w)
    return cp.Problem(cp.Minimize(objective), [w[0] <= limit] * (limit < np.inf)), w, b


@pytest.mark.parametrize("limit", [np.inf, 0.5], ids=["free", "bounded"])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_with_every_penalty(loss, penalty, limit):
    constraints = (lambda v: v.coef[0] <= limit) if limit < np.inf else None
    model = cr.ConvexRegressor(LOSSES[loss][0], PENALTIES[penalty][0], constraints).fit(X, y, WEIGHT)
    problem, w, b = by_hand(loss, penalty, limit)
    optimum = oracles.optimum(problem)
    w.value, b.value = model.coef_, model.intercept_
    assert problem.objective.value == pytest.approx(optimum, rel=2e-7)
    assert model.certificate_.primal_objective == pytest.approx(problem.objective.value, rel=1e-9)
    assert model.coef_[0] <= limit + 1e-9
    assert (model.solver_ == "structured") == ("function" not in (loss, penalty) and penalty != "group")


@pytest.mark.parametrize("penalty", ["l2", "l1", "weighted l1", "fused", "group"])
@pytest.mark.parametrize("loss", ["squared", "tube", "huber", "squared tube"])
def test_such_a_model_answers_the_usual_questions(loss, penalty):
    model = cr.ConvexRegressor(LOSSES[loss][0], PENALTIES[penalty][0]).fit(X[:25], y[:25])
    optimum = oracles.optimum(by_hand(loss, penalty, X=X[:25], y=y[:25], weight=np.ones(25))[0])
    assert model.verify().ok
    assert model.primal().problem.objective.value == pytest.approx(optimum, rel=1e-6)
    if penalty != "group":
        assert model.dual().problem.objective.value == pytest.approx(-optimum, rel=1e-6)
    without = cr.ConvexRegressor(model.loss, model.penalty).fit(X[1:25], y[1:25])
    assert model.leave_one_out()["residual"][0] == pytest.approx(y[0] - without.predict(X[:1])[0], abs=1e-5)


@pytest.mark.parametrize("loss", ["squared", "tube", "huber", "pinball"])
def test_a_penalty_leaves_exact_zeros(loss):
    model = cr.ConvexRegressor(LOSSES[loss][0], L1(8, COSTS)).fit(X, y, WEIGHT)
    assert 0 < np.count_nonzero(model.coef_) < 6
    assert not ((model.coef_ != 0) & (np.abs(model.coef_) < 1e-8)).any()


@pytest.mark.parametrize("name", [name for name in LOSSES if name != "function"])
def test_a_loss_agrees_with_its_four_numbers_and_its_expression(name):
    (loss, written), r = LOSSES[name], np.linspace(-2, 2, 41)
    assert_allclose(loss(r), written(cp.Constant(r)).value, atol=1e-15)
    assert_allclose(Loss(loss.lo, loss.hi, loss.epsilon, loss.q)(r), loss(r), atol=1e-15)
    assert_allclose(loss.expression(cp.Constant(r)).value, loss(r), atol=1e-15)


class Mislabelled(Loss):
    def value(self, y, f):
        return np.abs(y - f) ** 1.1


@dataclass(frozen=True)
class Inconsistent(Penalty):
    def value(self, w):
        return float(np.abs(w).max())

    def expression(self, w):
        return cp.norm1(w)


class Doubled(L1):
    def value(self, w):
        return 2 * super().value(w)


@pytest.mark.parametrize(
    "loss, penalty",
    [(Mislabelled(-1, 1), None), (squared(), Doubled(1)), (huber(1), Doubled(1)), (huber(1), Inconsistent(1))],
)
def test_a_fit_to_another_objective_than_the_models_is_refused(loss, penalty):
    with pytest.raises(cr.ConvergenceError, match="The model's objective is"):
        cr.ConvexRegressor(loss, penalty).fit(X, y)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: L2(-1), "alpha must be"),
        (lambda: TotalVariation(1, order=0), "order must be"),
        (lambda: Loss(-1, np.inf), "finite slopes"),
        (lambda: cr.ConvexRegressor(penalty=L1(1, [1, 2])).fit(X, y), "each of the 6 coefficients"),
        (lambda: cr.ConvexRegressor(huber(1), L1(1, [1, 1, 1, 1, 1, -1])).fit(X, y), "0 or more"),
        (lambda: cr.ConvexRegressor(penalty=Group(1, "ab")).fit(X, y), "each of the 6 coefficients"),
    ],
)
def test_bad_parts_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


class Expectile(Loss):
    def value(self, y, f):
        return np.where(y > f, 3, 1) * (y - f) ** 2 / 2


@pytest.mark.parametrize("seed", range(6))
def test_a_loss_that_only_claims_to_be_squared_is_refused(seed):
    with pytest.raises(cr.ConvergenceError, match="The model's objective is"):
        cr.ConvexRegressor(Expectile(-np.inf, np.inf, q=1)).fit(*sample(seed=seed))


@pytest.mark.parametrize("loss, penalty", [(Mislabelled(-1, 1), cp.norm1), (None, Doubled(1))])
def test_a_function_beside_it_does_not_excuse_a_part(loss, penalty):
    with pytest.raises(cr.ConvergenceError, match="The model's objective is"):
        cr.ConvexRegressor(loss, penalty).fit(X, y)


def test_a_penalty_keeps_its_own_weights():
    costs = np.array(COSTS)
    penalty = L1(1, costs)
    costs *= 10
    assert penalty.value(np.ones(6)) == sum(COSTS)


def test_a_tube_under_a_square_has_regions():
    table = cr.ConvexRegressor(LOSSES["squared tube"][0]).fit(X, y).kkt_table()
    assert ((table["region"] == "inside") == (table["residual"].abs() < 0.3)).all()


@pytest.mark.parametrize("cost", [1e6, 1e12, 1e100])
@pytest.mark.parametrize("loss", ["squared", "huber", "pinball"])
def test_a_huge_weight_drops_its_column(loss, cost):
    model = cr.ConvexRegressor(LOSSES[loss][0], L1(1, [1, cost, 1, 1, 1, 1])).fit(X, y)
    without = cr.ConvexRegressor(LOSSES[loss][0], L1(1)).fit(np.delete(X, 1, axis=1), y)
    assert model.coef_[1] == 0
    assert model.certificate_.primal_objective == pytest.approx(without.certificate_.primal_objective, rel=1e-9)
