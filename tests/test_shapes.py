"""Shapes hold between the samples, to 1e-6 of the spread of y."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.isotonic import IsotonicRegression
from sklearn.preprocessing import SplineTransformer

import convexreg as cr
from convexreg.constraints import Bounded, Concave, Convex, Decreasing, Increasing

from .cases import both_routes, each, fitted, sample, table

rng = np.random.default_rng(3)
X = np.sort(rng.uniform(0, 10, 30))[:, None]
y = (X[:, 0] > 5) + 0.3 * np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=30)
GRID = np.linspace(X.min(), X.max(), 4001)[:, None]
TOLERANCE = 1e-6 * y.std()
CURVES = [
    cr.SVR(C=100, gamma=2.0, epsilon=0.02),
    cr.KernelRidge(1e-3, kernel="rbf"),
    cr.Quantile(0.7, kernel="rbf", alpha=0.01, gamma=1.0),
    cr.LeastSquares([cr.basis.Polynomial(7)]),
    cr.Huber(basis=[SplineTransformer(n_knots=7, include_bias=False)]),
]


def fall(values):
    """The most by which a later value lies below an earlier one."""
    return np.max(np.maximum.accumulate(values) - values)


def bulge(values):
    """The most by which a value lies above the middle of a chord."""
    steps = 2 ** np.arange(11)
    return max(np.max(values[k:-k] - (values[: -2 * k] + values[2 * k :]) / 2) for k in steps)


SHAPES = {
    "increasing": (Increasing(), fall),
    "decreasing": (Decreasing(), lambda values: fall(-values)),
    "convex": (Convex(), bulge),
    "concave": (Concave(), lambda values: bulge(-values)),
    "bounded": (Bounded(0, 1), lambda values: max(-values.min(), values.max() - 1)),
}


@pytest.mark.parametrize("shape", SHAPES)
@each(CURVES)
def test_a_shape_holds_over_the_whole_range(model, shape):
    constraint, breach = SHAPES[shape]
    free, shaped = fitted(model, X, y), fitted(model, X, y, constraints=[constraint])
    assert breach(free.predict(GRID)) > 0.01
    assert breach(shaped.predict(GRID)) <= TOLERANCE
    assert shaped.shadow_prices()["binding"].any()
    report = shaped.verify()
    assert report.ok, report


@both_routes
def test_the_shaped_fit_is_the_best_one(solver):
    """A shape at 400 points asks for less, so it bounds the optimum from below, and closely."""
    model = cr.LeastSquares([cr.basis.Polynomial(6)], solver=solver)
    everywhere = fitted(model, X, y, constraints=[Increasing()]).certificate_.primal_objective
    sampled = fitted(model, X, y, constraints=lambda v: v.predict(GRID[10::10]) >= v.predict(GRID[:-10:10]))
    assert everywhere * (1 - 1e-2) < sampled.certificate_.primal_objective < everywhere * (1 + 1e-7)


def test_a_broken_line_with_a_knot_at_each_row_is_isotonic_regression():
    basis = [SplineTransformer(degree=1, knots=X, include_bias=False)]
    model = cr.LeastSquares(basis, constraints=[Increasing()]).fit(X, y)
    assert_allclose(model.predict(X), IsotonicRegression().fit_transform(X[:, 0], y), atol=1e-6)


@each([CURVES[0], CURVES[3]])
def test_over_reaches_past_the_data_and_leaves_the_rest_free(model):
    model = fitted(model, X, y, constraints=[Increasing(over=(5, 14))])
    assert fall(model.predict(np.linspace(5, 14, 4001)[:, None])) <= TOLERANCE
    assert fall(model.predict(GRID[GRID[:, 0] < 5])) > 0.01


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_loosen_a_shape(unit):
    model = cr.KernelRidge(1e-3, kernel="rbf", gamma=unit**2, constraints=[Increasing()])
    assert fall(model.fit(X / unit, y * unit).predict(GRID / unit)) <= TOLERANCE * unit


def test_every_level_keeps_the_shape():
    model = cr.Quantile([0.2, 0.8], basis=[cr.basis.Polynomial(5)], constraints=[Increasing()]).fit(X, y)
    assert max(map(fall, model.predict(GRID).T)) <= TOLERANCE


def test_a_linear_model_of_several_inputs_keeps_its_shape_on_the_whole_box():
    frame, target = table()
    model = cr.LeastSquares(constraints=[Increasing("age"), Bounded(lower=-1)]).fit(frame, target)
    ends = np.array([frame.min(), frame.max()]) * model.coef_
    assert model.intercept_ + ends.min(axis=0).sum() == pytest.approx(-1, abs=1e-9)
    assert model.coef_[1] == pytest.approx(0, abs=1e-12)


def test_a_nonlinear_model_of_several_inputs_needs_points():
    frame, target = table()
    with pytest.raises(ValueError, match="at=.*3 inputs"):
        cr.SVR(constraints=[Increasing("age")]).fit(frame, target)

    def slopes(model):
        return (model.predict(frame + [0, 1e-4, 0]) - model.predict(frame - [0, 1e-4, 0])) / 2e-4

    assert slopes(cr.SVR().fit(frame, target)).min() < -0.5
    assert slopes(cr.SVR(constraints=[Increasing("age", at=frame)]).fit(frame, target)).min() > -1e-4


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (Increasing(over=(3, 1)), "low <= high"),
        (Increasing(over=(0, np.inf)), "finite"),
        (Increasing(over=(0, 1), at=X), "not both"),
        (Increasing("dose"), "no column 'dose'"),
        (Bounded(), "lower="),
    ],
)
def test_an_unusable_shape_is_explained(shape, message):
    with pytest.raises(ValueError, match=message):
        cr.SVR(constraints=[shape]).fit(*sample(d=1))


@pytest.mark.parametrize("shape", ["convex", "concave"])
@each([cr.LeastSquares(), cr.Huber(), cr.Quantile([0.2, 0.8])])
def test_the_curvature_of_a_broken_line(model, shape):
    constraint, breach = SHAPES[shape]
    basis = [SplineTransformer(degree=1, n_knots=6, include_bias=False)]
    curves = fitted(model, X, y, basis=basis, constraints=[constraint]).predict(GRID).reshape(len(GRID), -1)
    assert max(map(breach, curves.T)) <= TOLERANCE


@pytest.mark.parametrize("n", [10, 400])
@pytest.mark.parametrize("shape", ["increasing", "decreasing", "convex", "concave"])
@each([cr.SVR(), cr.NuSVR()])
def test_default_kernel_models_take_every_shape(model, shape, n):
    constraint, breach = SHAPES[shape]
    inputs = np.linspace(X.min(), X.max(), n)[:, None]
    target = np.sin(0.6 * inputs[:, 0]) + 0.1 * np.random.default_rng(0).normal(size=n)
    assert breach(fitted(model, inputs, target, constraints=[constraint]).predict(GRID)) <= 1e-6 * target.std()
