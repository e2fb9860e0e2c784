"""A shaped fit is the optimum under its shape: no cut excludes a function that has it, and none is missing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.optimize import nnls
from sklearn.compose import make_column_transformer
from sklearn.isotonic import isotonic_regression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, PolynomialFeatures, SplineTransformer

import convexreg as cr
from convexreg.basis import Fourier, Polynomial
from convexreg.constraints import Bounded, Concave, Convex, Decreasing, Increasing
from convexreg.features import Derivative

LEVELS = np.repeat([0.0, 1, 2, 4], 5)[:, None]
MEANS = np.repeat([1.0, 3, 2, 4], 5)


def curve(seed, n=40):
    random = np.random.RandomState(seed)
    t = np.r_[0, np.sort(random.rand(n - 2)), 1]
    return t, t + 0.4 * np.sin(5 * t + seed) + 0.1 * random.normal(size=n)


def least_squares(free, nonnegative, y):
    """The least sum of squares when the coefficients of the second group of columns are at least zero."""
    Q = np.linalg.qr(np.column_stack(free))[0]
    A = np.column_stack(nonnegative)
    return nnls(A - Q @ (Q.T @ A), y - Q @ (Q.T @ y), maxiter=10_000)[1] ** 2


def objective(model, x, y):
    return model.fit(x, y).certificate_.primal_objective


@pytest.mark.parametrize(
    ("unit", "start", "y_unit", "y_start"), [(1, 0, 1, 0), (1e-9, 1e4, 1e9, 0), (1e9, -3, 1e-9, 1e6)]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_convex_cubic(seed, unit, start, y_unit, y_start):
    """Its curvature is a line, so it is a nonnegative mixture of t and 1 − t."""
    t, y = curve(seed)
    model = cr.LeastSquares([Polynomial(3)], constraints=Convex())
    expected = least_squares([t**0, t], [t**3, (1 - t) ** 3], y) * y_unit**2
    assert objective(model, (t + start) * unit, (y + y_start) * y_unit) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(("term", "error"), [(Polynomial(3), 1e-6), (lambda X: X ** [1, 2, 3], 1e-4)])
def test_two_shapes_that_bind_at_the_end_of_the_range(term, error):
    t = np.repeat([0, 17, 24, 28, 31], 2) / 31
    y = np.array([-5.2, -5.21, -5.0, -4.85, -4.4, -4.2, -3.4, -3.5, -2.6, -2.7])
    expected = least_squares([t**0], [t, t**3, 3 * t**2 - t**3], y)
    model = cr.LeastSquares([term], constraints=[Convex(), Increasing()])
    assert objective(model, t, y) == pytest.approx(expected, rel=error)


@pytest.mark.parametrize("wrap", [lambda spline: spline, make_pipeline], ids=["formula", "differences"])
@pytest.mark.parametrize(("Shape", "sign", "order"), [(Increasing, 1, 1), (Convex, 1, 2), (Concave, -1, 2)])
def test_a_spline_whose_derivative_is_a_broken_line(Shape, sign, order, wrap):
    """That line is a nonnegative mixture of the hat functions at the knots."""
    t, y = curve(1)
    hats = BSpline(np.r_[0, np.linspace(0, 1, 6), 1], np.eye(6), 1).antiderivative(order)(t)
    spline = wrap(SplineTransformer(6, order + 1, include_bias=False))
    expected = least_squares([t**k for k in range(order)], [sign * hats], y)
    assert objective(cr.LeastSquares([spline], constraints=Shape()), t, y) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("extrapolation", ["constant", "error"])
@pytest.mark.parametrize("wrap", [lambda spline: spline, make_pipeline], ids=["formula", "differences"])
def test_a_shape_at_the_rows_does_not_look_past_them(wrap, extrapolation):
    x = np.linspace(0, 1, 50)[:, None]
    y, basis = np.sqrt(x[:, 0] + 1), [wrap(SplineTransformer(include_bias=False, extrapolation=extrapolation))]
    shaped = cr.LeastSquares(basis, constraints=[Concave(at=x), Increasing(at=x)]).fit(x, y)
    assert_allclose(shaped.predict(x), cr.LeastSquares(basis).fit(x, y).predict(x), atol=1e-9)


@pytest.mark.parametrize("at_rows", [False, True])
@pytest.mark.parametrize("term", [np.sqrt, lambda X: np.log(X + 1e-9), lambda X: -np.sqrt(1 - X)])
def test_a_term_that_is_undefined_just_outside_the_data(term, at_rows):
    t, y = curve(0)
    where = {"at": t} if at_rows else {}
    for Shape, sign in ((Increasing, 1), (Decreasing, -1)):
        model = cr.LeastSquares([term], constraints=Shape(**where))
        assert objective(model, t, y) == pytest.approx(least_squares([t**0], [sign * term(t)], y), rel=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_a_gaussian_kernel_against_its_fourier_integral(seed):
    """The trapezoid rule gives the kernel's features to rounding, and the shape is imposed at 5,001 points."""
    (t, y), gamma, alpha = curve(seed), 10.0, 0.01
    rates = np.arange(-42, 43, 1.5)
    size = np.sqrt(1.5 * np.exp(-(rates**2) / (4 * gamma)) / np.sqrt(4 * np.pi * gamma))
    A, waves = (np.sqrt(2) * size * np.cos(x[:, None] * rates - np.pi / 4) for x in (t, np.linspace(0, 1, 5001)))
    Q, R = np.linalg.qr(np.vstack([A, alpha**0.5 * np.eye(len(rates))]))
    free, G = Q[: len(t)].T @ y, np.linalg.solve(R.T, (-(rates**2) * waves).T)
    expected = y @ y - nnls(G, -free, maxiter=10_000)[1] ** 2  # by the projection on the polar cone
    model = cr.KernelRidge(alpha, kernel="rbf", gamma=gamma, constraints=Convex())
    assert objective(model, t[:, None], y) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    "model",
    [
        cr.LeastSquares([Polynomial(3), Fourier(1.7, 2)]),
        cr.Ridge(basis=[Polynomial(3, columns=[1]), Fourier(2, columns=0), PolynomialFeatures(2)]),
        cr.Ridge(basis=[SplineTransformer(include_bias=False), SplineTransformer(extrapolation="periodic")]),
        cr.KernelRidge(kernel="rbf", gamma=2),
        cr.KernelRidge(kernel=cr.kernels.Polynomial(3, 2, 0.7)),
        cr.KernelRidge(kernel=cr.kernels.Polynomial(9, 1, 0.3)),
        cr.KernelRidge(kernel=cr.kernels.Sigmoid(0.7, 0.2)),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::convexreg.IndefiniteKernelWarning")
def test_each_formula_is_the_derivative_of_the_prediction(model, order):
    random = np.random.RandomState(0)
    X, points = random.rand(40, 2), random.uniform(0.2, 0.8, (5, 2))
    model.fit(X, np.sin(3 * X[:, 0]) * X[:, 1])
    for column, step in enumerate(1e-4 * np.eye(2)):
        before, here, after = (model.predict(points + k * step) for k in (-1, 0, 1))
        expected = (after - before) / 2e-4 if order == 1 else (after - 2 * here + before) / 1e-8
        assert_allclose(model.result_.function(Derivative(points, column, order)), expected, atol=1e-4)


def test_points_on_sparse_rows():
    X = np.random.RandomState(0).rand(20, 2)
    model, y = cr.SVR(constraints=Increasing(0, at=X)), np.sin(5 * X[:, 0])
    assert objective(model, sparse.csr_array(X), y) == pytest.approx(objective(model, X, y), rel=1e-7)


ENCODERS = {
    "unknown levels ignored": OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    "unknown levels refused": OneHotEncoder(),
    "first level dropped": OneHotEncoder(drop="first"),
    "indicators": lambda X: 1.0 * np.isclose(X, [1, 2, 4]),
    "a table": lambda X: np.array([{0: [0, 0, 0], 1: [1, 0, 0], 2: [0, 1, 0], 4: [0, 0, 1]}[x] for x in X[:, 0]]),
    "steps": lambda X: 1.0 * (X >= [1, 2, 4]),
    "bins": KBinsDiscretizer(9, strategy="uniform"),
}


@pytest.mark.parametrize("where", [{}, {"at": LEVELS}], ids=["range", "at"])
@pytest.mark.parametrize("encoder", ENCODERS.values(), ids=ENCODERS)
def test_shapes_across_levels(encoder, where):
    def fit(shape):
        return cr.Ridge(1e-7, basis=[encoder], constraints=shape).fit(LEVELS, MEANS).predict(LEVELS)

    assert_allclose(fit(Increasing(**where)), isotonic_regression(MEANS), atol=1e-5)
    assert_allclose(fit(Bounded(2.6, 3.5, **where)), MEANS.clip(2.6, 3.5), atol=1e-5)
    x = LEVELS[:, 0]
    expected = least_squares([x**0, x], [np.maximum(x - 1, 0), np.maximum(x - 2, 0)], MEANS)
    assert np.sum((fit(Convex(**where)) - MEANS) ** 2) == pytest.approx(expected, rel=1e-5)


def test_a_middle_level_that_equals_the_intercept():
    model = cr.Ridge(1e-7, basis=[ENCODERS["unknown levels ignored"]], constraints=Convex())
    assert_allclose(
        model.fit([0, 1, 3], [1, 2, 3]).predict([0, 1, 3]), np.polyval([9 / 14, 8 / 7], [0, 1, 3]), atol=1e-5
    )


@pytest.mark.parametrize("at_rows", [False, True])
def test_bins_of_a_continuous_input(at_rows):
    t, y = curve(2, 200)
    bins = KBinsDiscretizer(8, strategy="uniform", encode="onehot-dense")
    which = bins.fit_transform(t[:, None]).argmax(axis=1)
    expected = isotonic_regression(np.bincount(which, y) / np.bincount(which), sample_weight=np.bincount(which))
    model = cr.Ridge(1e-7, basis=[bins], constraints=Increasing(at=t if at_rows else None))
    assert_allclose(model.fit(t, y).predict(t), expected[which], atol=1e-6)


def test_a_jump_between_the_points_counts():
    t = np.linspace(0, 1, 20)
    y = t - (t > 0.5)
    model = cr.LeastSquares([lambda X: X, lambda X: 1.0 * (X > 0.5)], constraints=Increasing(at=t))
    assert objective(model, t, y) == pytest.approx(least_squares([t**0], [t > 0.5, t - (t > 0.5) / 19], y), rel=1e-6)


def test_a_kink_between_the_points_counts():
    t = np.linspace(0, 1, 20)
    model = cr.LeastSquares([SplineTransformer(3, 1, include_bias=False)], constraints=Convex(at=t))
    assert_allclose(model.fit(t, -abs(t - 0.5)).predict(t), -abs(t - 0.5).mean(), atol=1e-6)


def test_a_smooth_dip_between_the_points_does_not_count():
    t = np.linspace(-1, 1, 20)
    model = cr.LeastSquares([lambda X: X ** [1, 3]], constraints=Increasing(at=[-0.8, 0.8]))
    assert_allclose(model.fit(t, t**3 - t).predict(t), t**3 - t, atol=1e-9)


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_levels_beside_another_input(unknown):
    table = pd.DataFrame({"rooms": LEVELS[:, 0], "area": np.tile(np.arange(5.0), 4)})
    basis = [make_column_transformer((OneHotEncoder(handle_unknown=unknown), ["rooms"]), remainder="passthrough")]
    model = cr.Ridge(1e-7, basis=basis, constraints=Increasing(at=table))
    found = model.fit(table, MEANS - table.area).predict(table)
    assert_allclose(found, isotonic_regression(MEANS) - 2, atol=1e-5)
    with pytest.raises(ValueError, match="only in steps along 'rooms'"):
        model.set_params(constraints=Increasing("rooms", at=table[:3])).fit(table, MEANS)


@pytest.mark.parametrize(
    ("shape", "message"), [(Increasing(at=[0.5, 1.5]), "such as at=X"), (Increasing(over=(0.5, 1.5)), "covers 1 of")]
)
def test_a_shape_between_levels_is_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        cr.Ridge(basis=[ENCODERS["unknown levels ignored"]], constraints=shape).fit(LEVELS, MEANS)


def test_a_bound_on_levels_when_the_free_fit_is_zero():
    model = cr.Ridge(basis=[ENCODERS["unknown levels ignored"]], fit_intercept=False, constraints=Bounded(2))
    assert_allclose(model.fit(LEVELS, 0 * MEANS).predict(LEVELS), 2)


def test_levels_from_several_chunks():
    model = cr.LeastSquares([ENCODERS["indicators"]], constraints=Increasing())
    model.partial_fit(LEVELS[:10], MEANS[:10]).partial_fit(LEVELS[10:], MEANS[10:])
    assert_allclose(model.predict(LEVELS), isotonic_regression(MEANS), atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", lambda X, Z: rbf_kernel(X, Z, 1.0)], ids=["formula", "differences"])
def test_a_constant_column_changes_nothing(kernel):
    t, y = curve(0, 15)
    one, two = (
        objective(cr.SVR(kernel=kernel, gamma=1.0, constraints=Increasing(at=X)), X, y)
        for X in (t[:, None], np.c_[t, t**0])
    )
    assert two == pytest.approx(one, rel=1e-5)


def test_a_term_that_is_defined_only_near_the_data():
    t, y = curve(0)
    X = np.c_[t, t + 0.01 + 0.001 * np.sin(9 * t)]
    model = cr.LeastSquares([lambda X: np.sqrt(X[:, 1] - X[:, 0])], constraints=Decreasing(0, at=X))
    assert objective(model, X, y) == pytest.approx(least_squares([t**0], [np.sqrt(X[:, 1] - t)], y), rel=1e-6)


def test_a_range_on_which_the_model_is_undefined_is_refused():
    with pytest.raises(ValueError, match="undefined.*Narrow over="):
        cr.LeastSquares([np.sqrt], constraints=Increasing(over=(-1, 1))).fit(*curve(0))


@pytest.mark.parametrize("term", [Polynomial(7), SplineTransformer(12, include_bias=False)], ids=str)
def test_a_small_conflict_between_two_close_points(term):
    rules = {"shape": Decreasing(), "rise": lambda v: v.predict([0.3]) + 0.01 <= v.predict([0.31])}
    t, y = curve(0)
    with pytest.raises(cr.InfeasibleError, match="'rise', 'shape' conflict"):
        cr.LeastSquares([term], constraints=rules).fit(t, y)


def test_a_shape_through_given_points():
    """The only convex curve through three points of a line is that line."""
    t, y = curve(0)
    model = cr.LeastSquares([Polynomial(4)], constraints=[Convex(), lambda v: v.predict([0, 0.4, 1]) == [0, 0.8, 2]])
    assert_allclose(model.fit(t, y).predict(t), 2 * t, atol=1e-6)
    assert "Convex" in model.primal()._repr_latex_()


def test_the_rounding_of_float32_is_not_taken_for_levels():
    t, y = curve(0, 1500)
    single, double = (
        objective(
            cr.LeastSquares([lambda X, kind=kind: np.c_[X, np.log1p(X)].astype(kind)], constraints=Increasing()), t, y
        )
        for kind in (np.float32, np.float64)
    )
    assert single == pytest.approx(double, rel=1e-2)


def test_convex_and_concave_together():
    """The only straight lines that a Gaussian kernel can draw are level. A polynomial one has them all."""
    (t, y), both = curve(0), [Convex(), Concave()]
    level = objective(cr.SVR(epsilon=0, constraints=both), t[:, None], y)
    assert level == pytest.approx(np.abs(y - np.median(y)).sum(), rel=1e-4)
    line = objective(cr.SVR(kernel=cr.kernels.Polynomial(4, 1, 0.25), constraints=both), t[:, None], y)
    assert line == pytest.approx(objective(cr.SVR(kernel="linear"), t[:, None], y), rel=1e-6)


def test_a_bound_at_a_row_that_lies_far_from_the_others():
    """Cuts on each side of such a row let the spline dip to it ever more steeply."""
    random = np.random.RandomState(2)
    x = random.lognormal(0, 2, 50)
    y = np.sin(np.log(x)) + 0.3 * random.normal(size=50)
    model = cr.Quantile(basis=[SplineTransformer(8, include_bias=False)], constraints=Bounded(0)).fit(x, y)
    assert model.predict(np.r_[x, np.linspace(x.min(), x.max(), 10_000)]).min() == pytest.approx(0, abs=1e-6)
