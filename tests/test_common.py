"""What holds for every estimator. A new one in ``cr.__all__`` is tested without being named here."""

import pickle

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import convexreg as cr

from . import oracles
from .cases import DEFAULTS, ESTIMATORS, MODELS, each, fitted, on_routes, sample, table, uneven_weights

X, y = sample()
WEIGHT = uneven_weights(len(y))
weighted_or_not = pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
WITH_DUAL = [model for model in MODELS if not isinstance(model, cr.ConvexRegressor)]


def test_the_estimators_are_found():
    assert {cr.LeastSquares, cr.SVR, cr.Quantile, cr.ConvexRegressor} <= set(ESTIMATORS)


@weighted_or_not
@each(on_routes(MODELS))
def test_fit_reaches_the_optimum_of_the_problem_written_by_hand(model, weight, capfd):
    model = fitted(model, X, y, weight)
    assert capfd.readouterr() == ("", "")
    value = oracles.objective(model, X, y, weight)
    assert value == pytest.approx(oracles.by_hand(model, X, y, weight), rel=1e-7)
    assert model.certificate_.primal_objective == pytest.approx(value, rel=1e-10)
    assert model.certificate_.dual_objective == pytest.approx(value, rel=1e-9)


@weighted_or_not
@each(MODELS)
def test_primal_holds_a_kkt_point_of_the_textbook_problem(model, weight):
    model = fitted(model, X[:17], y[:17], None if weight is None else weight[:17])
    problem = model.primal().problem
    assert problem.objective.value == pytest.approx(model.certificate_.primal_objective, rel=1e-9)
    assert problem.value == pytest.approx(model.certificate_.primal_objective, rel=1e-9)
    assert oracles.kkt_error(problem) < 1e-5


@weighted_or_not
@each(WITH_DUAL)
def test_dual_holds_a_kkt_point_with_the_opposite_value(model, weight):
    model = fitted(model, X[:17], y[:17], None if weight is None else weight[:17])
    problem = model.dual().problem
    assert -problem.objective.value == pytest.approx(model.certificate_.primal_objective, rel=1e-9)
    assert oracles.kkt_error(problem) < 1e-5


@weighted_or_not
@each(MODELS)
def test_verify_passes_in_silence(model, weight, capfd):
    report = fitted(model, X, y, weight).verify()
    assert report.ok, report
    assert capfd.readouterr() == ("", "")


@each(MODELS)
def test_sensitivity_against_finite_differences(model):
    model = fitted(model, X, y, WEIGHT)
    settings = model.get_params()
    if isinstance(model, cr.Huber):
        settings["delta"] = model.delta_
    model = fitted(model, X, y, WEIGHT, **settings)
    slopes = model.sensitivity()
    assert {"C", "epsilon", "nu", "alpha", "l1_ratio", "delta"} & set(settings) <= set(slopes.index)
    for name in slopes.index.intersection(list(settings)):
        moved = fitted(model, X, y, WEIGHT, **{name: (settings[name] or 0.0) + 1e-6})
        rise = moved.certificate_.primal_objective - model.certificate_.primal_objective
        assert slopes[name] == pytest.approx(rise / 1e-6, rel=1e-4, abs=1e-5), name


@each(MODELS)
def test_kkt_table_is_on_the_users_index(model):
    frame, target = table()
    model = fitted(model, frame, target, WEIGHT)
    rows = model.kkt_table()
    assert rows.index.equals(frame.index)
    assert rows.index.name == "patient"
    predictions = model.predict(frame)
    if predictions.ndim == 2:
        rows, predictions = rows[model.quantile[0]], predictions[:, 0]
    assert_array_equal(rows["y"], target)
    assert_allclose(rows["prediction"], predictions, atol=1e-10)
    assert_allclose(rows["residual"], target - predictions, atol=1e-10)


@each(MODELS)
def test_pickle_after_verify_keeps_every_answer(model):
    model = fitted(model, X, y, WEIGHT)
    model.verify()
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict(X), model.predict(X))
    assert copy.kkt_table().equals(model.kkt_table())
    assert copy.primal().problem.value == pytest.approx(model.certificate_.primal_objective)


@each(MODELS)
def test_remove_data_keeps_the_predictions_and_drops_the_targets(model):
    model = fitted(model, X, y)
    before = model.predict(X)
    assert y.tobytes() in pickle.dumps(model)
    slim = pickle.dumps(model.remove_data())
    assert not any(value.tobytes() in slim for value in y)
    assert_array_equal(pickle.loads(slim).predict(X), before)
    for question in (model.kkt_table, model.verify, model.primal):
        with pytest.raises(ValueError, match="remove_data"):
            question()


@each([model for model in MODELS if oracles.kernel_name(model) == "linear"])
def test_a_linear_model_without_its_data_does_not_grow_with_the_rows(model):
    sizes = [len(pickle.dumps(fitted(model, *sample(n)).remove_data())) for n in (250, 750)]
    assert sizes[1] <= sizes[0] + 100


@each(DEFAULTS)
def test_questions_before_a_fit_say_so(model):
    for name in ("verify", "primal", "dual", "kkt_table", "sensitivity", "shadow_prices", "remove_data"):
        with pytest.raises(NotFittedError):
            getattr(clone(model), name)()


@each(DEFAULTS)
def test_set_params_after_a_fit_changes_no_answer(model):
    model = fitted(model, X, y)
    before = model.predict(X), model.sensitivity(), model.primal().problem.value
    others = {"C": 9.0, "alpha": 0.01, "kernel": "poly", "fit_intercept": False, "quantile": [0.1, 0.2]}
    model.set_params(**{name: value for name, value in others.items() if name in model.get_params()})
    assert_array_equal(model.predict(X), before[0])
    assert model.sensitivity().equals(before[1])
    assert model.primal().problem.value == before[2]
    assert model.verify().ok
