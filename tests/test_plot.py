"""What the plots draw is read back from their artists, and compared with values computed apart from them."""

from types import SimpleNamespace

import cvxpy as cp
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

import convexreg as cr

INPUT = r"_cost in $\oops$"  # matplotlib would drop it from a legend, and fail to read it as mathematics
TARGET = r"$\oops$ sold"
RANDOM = np.random.RandomState(0)
x = RANDOM.uniform(0, 6, 40)
X = pd.DataFrame({INPUT: x})
y = pd.Series(np.sin(x) + RANDOM.normal(0, 0.2, 40), name=TARGET)
WIDE = X.assign(b=RANDOM.normal(size=40), c=RANDOM.normal(size=40))
WEIGHT = np.append(np.zeros(5), RANDOM.uniform(0.5, 2, 35))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def svr():
    return cr.SVR(C=2, gamma=1, epsilon=0.2).fit(X, y)


def drawn(ax, label):
    """The points of the one line whose label starts so."""
    (line,) = [line for line in ax.lines if line.get_label().startswith(label)]
    return line.get_xydata()


def displayed(ax):
    """Every text of the figure as the reader gets it. Drawing fails if a name is taken for a formula."""
    ax.figure.canvas.draw()
    return " | ".join(text.get_text().replace(r"\$", "$") for text in ax.figure.findobj(Text))


def named_formulation():
    w = cp.Variable(2, name=INPUT)
    return cr.Formulation(cp.Minimize(cp.sum_squares(w) - w[1]), {TARGET: np.array([[1, -2], [0, 3]]) @ w <= [-1, 0]})


PLOTS = {
    "tube": (lambda m, ax: cr.plot.tube(m, ax), INPUT),
    "multipliers": (lambda m, ax: cr.plot.multipliers(m, ax), TARGET),
    "fit": (lambda m, ax: cr.plot.fit(m, ax), TARGET),
    "predicted": (lambda m, ax: cr.plot.predicted(m, ax=ax), TARGET),
    "residuals": (lambda m, ax: cr.plot.residuals(m, X, y, ax), TARGET),
    "convergence": (lambda m, ax: cr.plot.convergence(m, ax), "relative gap"),
    "qp": (lambda m, ax: cr.plot.qp(named_formulation(), ax), f"A: {TARGET} (2)"),
    "bowl": (lambda m, ax: cr.plot.bowl(cr.LeastSquares().fit(X, y), ax), INPUT),
    "terms": (lambda m, ax: cr.plot.terms(cr.LeastSquares().fit(X, y), ax), f"\N{ZERO WIDTH SPACE}{INPUT}"),
    "losses": (lambda m, ax: cr.plot.losses(ax), "Huber"),
    "kernel_matrix": (lambda m, ax: cr.plot.kernel_matrix("rbf", X, ax), "positive"),
    "path": (lambda m, ax: cr.plot.path(cr.Ridge().fit(WIDE, y).path("alpha", [1, 10]), ax), INPUT),
    "heat_map": (lambda m, ax: cr.plot.heat_map(cr.GridSearch(m, {"C": [1, 2]}).fit(X, y), ax=ax), "score"),
}


@pytest.mark.parametrize("name", cr.plot.__all__)
def test_a_plot_draws_on_the_given_axes_and_touches_nothing_else(name, svr, monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("show was called"))
    draw, expected = PLOTS[name]
    ax = plt.subplots()[1]
    settings = dict(mpl.rcParams)

    assert draw(svr, ax) is ax
    assert ax.get_xlabel()
    assert expected in displayed(ax)
    assert len(plt.get_fignums()) == 1
    assert dict(mpl.rcParams) == settings


@pytest.mark.parametrize("model", [cr.SVR(C=2, epsilon=0.2), cr.NuSVR(nu=0.4)], ids=["SVR", "NuSVR"])
def test_the_tube_sorts_the_rows_and_ends_each_slack_on_its_edge(model):
    model.fit(x[:, None], y, sample_weight=WEIGHT)
    epsilon = model.epsilon_ if isinstance(model, cr.NuSVR) else model.epsilon
    ax = cr.plot.tube(model)

    def excess(points):
        return np.abs(points[:, 1] - model.predict(points[:, :1])) - epsilon

    assert (excess(drawn(ax, "inside")) < 0).all()
    assert excess(drawn(ax, "edge")) == pytest.approx(0, abs=1e-9)
    assert (excess(drawn(ax, "outside")) > 0).all()
    assert sum(len(drawn(ax, region)) for region in ("inside", "edge", "outside")) == np.count_nonzero(WEIGHT)
    assert np.array_equal(drawn(ax, "slack")[0::3], drawn(ax, "outside"))
    assert excess(drawn(ax, "slack")[1::3]) == pytest.approx(0, abs=1e-9)
    assert excess(ax.collections[0].get_paths()[0].vertices) == pytest.approx(0, abs=1e-9)


def test_the_tube_of_several_inputs_lies_around_the_residuals():
    model = cr.SVR(epsilon=0.2).fit(WIDE, y)
    prediction = model.predict(WIDE)
    inside = np.abs(y - prediction) < 0.2 - 1e-9
    expected = np.column_stack([prediction, y - prediction])[inside]
    assert drawn(cr.plot.tube(model), "inside") == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [cr.SVR(C=2), cr.NuSVR(C=3), cr.Huber(0.3, alpha=2), cr.Quantile(0.8), cr.Ridge(3), cr.Lasso(0.1)],
    ids=lambda model: type(model).__name__,
)
def test_every_multiplier_lies_on_the_drawn_condition(model):
    ax = cr.plot.multipliers(model.fit(WIDE, y, sample_weight=WEIGHT))
    corners = drawn(ax, "optimality")
    points = np.concatenate([line.get_xydata() for line in ax.lines[1:]])

    # The line never falls, so r + β says where on it a point must be.
    assert len(points) == np.count_nonzero(WEIGHT)
    assert points[:, 1] == pytest.approx(np.interp(points.sum(1), corners.sum(1), corners[:, 1]), abs=1e-8)


def test_ten_thousand_rows_take_few_artists_and_stay_clear_of_the_legend():
    many = np.random.RandomState(1).normal(size=(10_000, 2))
    ax = cr.plot.tube(cr.SVR(kernel="linear").fit(many[:, :1], many.sum(axis=1)))
    ax.plot([0], [0])  # the user's own drawing sets the limits anew
    ax.figure.canvas.draw()
    highest = ax.transData.transform((0, many.sum(axis=1).max()))[1]

    assert len(ax.lines) + len(ax.collections) < 10
    assert highest < ax.get_legend().get_window_extent().y0


def test_limits_that_the_user_set_are_kept(svr):
    ax = plt.subplots()[1]
    ax.set_ylim(-9, 9)
    assert cr.plot.tube(svr, ax).get_ylim() == (-9, 9)


def test_quantile_curves_carry_their_own_levels():
    model = cr.Quantile([0.9, 0.1]).fit(x[:, None], y)
    curve = drawn(cr.plot.fit(model), "quantile 0.9")
    assert curve[:, 1] == pytest.approx(model.predict(curve[:, :1])[:, 0])
    for rows in ((), (x[:, None], y)):
        points = drawn(cr.plot.predicted(model, *rows), "quantile 0.9")
        assert points[:, 1] == pytest.approx(model.predict(x[:, None])[:, 0])


def test_predicted_and_residuals_take_any_regressor_with_rows():
    pipeline = make_pipeline(StandardScaler(), cr.SVR()).fit(WIDE, y)
    prediction = pipeline.predict(WIDE)
    points = drawn(cr.plot.predicted(pipeline, WIDE, y), f"R² = {pipeline.score(WIDE, y):.3f}")
    assert points == pytest.approx(np.column_stack([y, prediction]))
    assert drawn(cr.plot.residuals(pipeline, WIDE, y), "fit")[:, 1] == pytest.approx(y - prediction)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_the_bowls_rings_are_level_sets_of_the_sum_of_squares(offset):
    model = cr.LeastSquares().fit(offset + 60 * x[:, None], y, sample_weight=WEIGHT)
    ax = cr.plot.bowl(model)
    rings = ax.collections[-1]

    assert drawn(ax, "minimum")[0] == pytest.approx([model.intercept_, model.coef_[0]])
    assert len(rings.levels) >= 4
    for level, ring in zip(rings.levels, rings.get_paths(), strict=True):
        b, w = ring.vertices[len(ring.vertices) // 2]
        assert WEIGHT @ (y - b - w * (offset + 60 * x)) ** 2 == pytest.approx(level, rel=0.01)


def test_a_constrained_fit_is_marked_beside_the_bottom_of_the_bowl():
    model = cr.LeastSquares(constraints=cr.constraints.NonNegative()).fit(X, y)
    ax = cr.plot.bowl(model, over=[INPUT, "intercept"])
    assert drawn(ax, "minimum")[0] == pytest.approx(np.polyfit(x, y, 1))
    assert drawn(ax, "fit")[0] == pytest.approx([0, y.mean()])

    solid = cr.plot.bowl(model, plt.figure().add_subplot(projection="3d"))
    assert solid.lines[-1].get_data_3d()[2] == pytest.approx([len(y) * y.var(ddof=0)])


def test_terms_recover_a_trend_and_a_season_in_calendar_years():
    year = 1990 + np.arange(360) / 12
    basis = {"trend": cr.basis.Polynomial(6), "season": cr.basis.Fourier(1)}
    ax = cr.plot.terms(cr.LeastSquares(basis).fit(year, (year - 2000) ** 2 + np.sin(2 * np.pi * year)))
    grid, trend = drawn(ax, "trend").T

    assert trend == pytest.approx((grid - 2000) ** 2 - np.mean((year - 2000) ** 2), abs=1e-7)
    assert drawn(ax, "season")[:, 1] == pytest.approx(np.sin(2 * np.pi * grid), abs=1e-7)


def test_many_terms_add_up_to_the_sum():
    ax = cr.plot.terms(cr.Ridge(basis=SplineTransformer(n_knots=8)).fit(X, y))
    parts = [line.get_ydata() for line in ax.lines[1:-1]]
    assert len(parts) == 10
    assert np.sum(parts, axis=0) == pytest.approx(drawn(ax, "sum")[:, 1])


def test_terms_of_several_inputs_are_bars_over_their_range():
    model = cr.LeastSquares().fit(WIDE, y)
    ax = cr.plot.terms(model)
    lengths = [np.ptp(segment[:, 0]) for segment in ax.collections[0].get_segments()]
    assert lengths == pytest.approx(np.sort(np.abs(model.coef_) * np.ptp(WIDE.to_numpy(), axis=0)))
    assert INPUT in ax.get_yticklabels()[-1].get_text().replace(r"\$", "$")


def test_the_losses_follow_their_formulas():
    ax = cr.plot.losses(epsilon=0.3, delta=0.7, quantile=0.2)
    r = drawn(ax, "squared")[:, 0]
    expected = {
        "squared": r**2 / 2,
        "ε-insensitive": np.maximum(np.abs(r) - 0.3, 0),
        "Huber": np.where(np.abs(r) < 0.7, r**2 / 2, 0.7 * np.abs(r) - 0.7**2 / 2),
        "pinball": np.maximum(0.2 * r, -0.8 * r),
    }
    for name, values in expected.items():
        assert drawn(ax, name)[:, 1] == pytest.approx(values)


def test_the_kernel_matrix_and_its_spectrum():
    ax = cr.plot.kernel_matrix(cr.kernels.RBF(gamma=2), X)
    K = rbf_kernel(np.sort(x)[:, None], gamma=2)
    assert np.asarray(ax.images[0].get_array()) == pytest.approx(K)
    assert drawn(ax.figure.axes[1], "positive")[:5, 1] == pytest.approx(np.linalg.eigvalsh(K)[::-1][:5])
    assert "negative" not in displayed(ax)

    ax = cr.plot.kernel_matrix(cr.kernels.Sigmoid(), [1, 2], plt.figure().add_axes((0.1, 0.1, 0.8, 0.8)))
    lowest = np.linalg.eigvalsh(np.tanh([[1, 2], [2, 4]]))[0]
    assert drawn(ax.figure.axes[1], "negative")[:, 1] == pytest.approx([-lowest])


def test_a_large_kernel_matrix_is_sampled_and_says_so():
    ax = cr.plot.kernel_matrix("rbf", np.linspace(0, 1, 10_000))
    assert ax.images[0].get_array().shape == (1_000, 1_000)
    assert "1,000 of 10,000" in ax.get_xlabel()


def test_the_objectives_close_on_the_optimum_from_both_sides(svr):
    ax = cr.plot.convergence(svr)
    primal = drawn(ax, "primal")[:, 1]
    dual = drawn(ax, "dual")[:, 1]
    optimum = svr.certificate_.primal_objective
    assert dual[0] < 0.9 * optimum < 1.1 * optimum < primal[0]
    assert [primal.min(), primal[-1], dual.max(), dual[-1]] == pytest.approx([optimum] * 4)


def test_the_convergence_plot_names_the_solve_that_made_the_fit():
    assert cr.plot.convergence(cr.SVR().fit(X, y)).get_title() == "OSQP, then the polish"
    assert cr.plot.convergence(cr.SVR(solver="structured").fit(X, y)).get_title() == "SMO, then the polish"


def test_the_residuals_of_an_answer_or_of_any_model_that_lists_them():
    answer = cr.solve(cr.formulations.svr_primal(X, y), trace=True)
    for given in (answer, SimpleNamespace(iterates=lambda: answer.trace)):
        line = drawn(cr.plot.convergence(given), "dual residual")
        assert line[:-1] == pytest.approx(answer.trace["dual_residual"].reset_index().to_numpy()[:-1])


def test_the_signs_of_a_qp_are_drawn_in_their_places():
    signs = cr.plot.qp(named_formulation().qp()).collections[0].get_array()
    assert signs.tolist() == [[1, 0, 0, 0], [0, 1, 0, 0], [0, 2, 0, 0], [1, 2, 0, 2], [0, 1, 0, 0]]


def test_a_large_qp_is_drawn_in_few_cells_and_labels():
    f = cr.formulations.svr_primal(np.linspace(0, 1, 3000), np.ones(3000))
    ax = cr.plot.qp(f.subject_to(**{f"cap {k}": f.variables["b"] <= k for k in range(30)}))
    assert max(ax.collections[0].get_array().shape) < 1000
    assert ax.get_yticklabels()[-1].get_text() == "A: 15 more (15)"


def test_a_path_of_coefficients_and_one_of_multipliers(svr):
    ax = cr.plot.path(cr.Ridge().fit(WIDE, y).path("alpha", [100, 0.1, 3]))
    expected = [[alpha, cr.Ridge(alpha).fit(WIDE, y).coef_[1]] for alpha in (0.1, 3, 100)]
    assert drawn(ax, "b") == pytest.approx(np.array(expected))
    assert (ax.get_xscale(), ax.get_ylabel()) == ("log", "coefficient")

    ax = cr.plot.path(svr.path("epsilon", np.linspace(0.002, 0.2, 5)))
    last = np.array([line[-1, 1] for line in ax.collections[0].get_segments()])
    assert last[last != 0] == pytest.approx(svr.dual_coef_[0])
    assert (ax.get_xscale(), ax.get_ylabel()) == ("linear", "multiplier")


@pytest.mark.parametrize("values", [[2], [0.01, 0.1, 2]])
def test_a_path_of_regions_counts_the_rows_of_each(svr, values):
    ax = cr.plot.path(svr.path("C", values, show="regions"))
    codes = np.asarray(ax.collections[0].get_array()).reshape(len(y), len(values))[:, -1]
    excess = np.round(np.abs(y - svr.predict(X)) - 0.2, 9)
    assert np.array_equal(np.sort(codes), np.sort(np.sign(excess) + 1))
    assert ax.get_xlim()[0] < min(values) <= max(values) < ax.get_xlim()[1]


@pytest.mark.parametrize("kind", [cr.GridSearch, GridSearchCV])
def test_the_heat_map_holds_the_best_score_of_each_cell_and_frames_the_winner(kind):
    grid = {"C": [10, 0.1, 1], "gamma": [0.1, 1], "epsilon": [0.1, 0.4]}
    search = kind(cr.SVR(solver="structured"), grid, cv=2).fit(X, y)
    ax = cr.plot.heat_map(search, x="C", y="gamma")
    table = pd.DataFrame(search.cv_results_).pivot_table("mean_test_score", "param_gamma", "param_C", "max")

    assert np.asarray(ax.images[0].get_array()) == pytest.approx(table.to_numpy())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.1", "1", "10"]
    column, row = np.add(ax.patches[0].get_xy(), 0.5).astype(int)
    assert table.iloc[row, column] == search.best_score_


def test_the_heat_map_takes_several_grids_and_values_that_are_not_numbers():
    grids = [{"kernel": ["linear"]}, {"kernel": [cr.kernels.RBF(gamma=1)], "C": [1.0001, 1.0002]}]
    ax = cr.plot.heat_map(cr.GridSearch(cr.SVR(), grids, cv=2).fit(X, y))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1.0001", "1.0002", "not set"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["linear", "RBF(gamma=1)"]
    assert np.ma.getmaskarray(ax.images[0].get_array()).tolist() == [[1, 1, 0], [0, 0, 1]]


def small_search():
    return cr.GridSearch(cr.Ridge(), {"alpha": [1, 2]}).fit(X, y)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: cr.plot.tube(cr.Ridge().fit(X, y)), TypeError, "an SVR or a NuSVR; got Ridge"),
        (lambda: cr.plot.tube(make_pipeline(cr.SVR())), TypeError, r"pipeline\[-1\]"),
        (lambda: cr.plot.fit(small_search()), TypeError, "best_estimator_"),
        (lambda: cr.plot.tube(cr.SVR()), NotFittedError, "not fitted yet"),
        (lambda: cr.plot.fit(cr.Ridge().fit(X, y).remove_data()), ValueError, "needs the training rows"),
        (lambda: cr.plot.fit(cr.Ridge().fit(WIDE, y)), ValueError, "one input, and this model has 3"),
        (lambda: cr.plot.fit(cr.Ridge().fit(X, y), "left"), TypeError, "one matplotlib Axes"),
        (lambda: cr.plot.predicted(cr.Ridge().fit(X, y), X), ValueError, "both X and y"),
        (lambda: cr.plot.residuals(cr.Ridge().fit(X, y), X, y[:5]), ValueError, "40 and 5 rows"),
        (lambda: cr.plot.multipliers(cr.Quantile([0.1, 0.9]).fit(X, y)), ValueError, "2 quantile levels"),
        (lambda: cr.plot.multipliers(cr.ConvexRegressor().fit(X, y)), TypeError, "slope of the loss"),
        (lambda: cr.plot.terms(cr.SVR().fit(X, y)), ValueError, "needs coefficients"),
        (lambda: cr.plot.bowl(cr.SVR().fit(X, y)), TypeError, "got SVR"),
        (lambda: cr.plot.bowl(cr.Ridge(fit_intercept=False).fit(X, y)), ValueError, "two coefficients"),
        (lambda: cr.plot.bowl(cr.Ridge().fit(X.assign(twice=2 * x), y)), ValueError, "linearly dependent"),
        (lambda: cr.plot.bowl(cr.Ridge().fit(WIDE, y), over=["b", "z"]), ValueError, "no column 'z'"),
        (lambda: cr.plot.convergence(cr.Ridge().fit(X, y)), ValueError, "piecewise loss"),
        (lambda: cr.plot.convergence(cr.solve(named_formulation())), ValueError, "trace=True"),
        (lambda: cr.plot.convergence(named_formulation()), TypeError, "an answer of cr.solve"),
        (lambda: cr.plot.convergence(cr.SVR()), NotFittedError, "not fitted"),
        (lambda: cr.plot.qp(cr.SVR()), TypeError, "Pass its primal"),
        (lambda: cr.plot.losses(quantile=2), ValueError, "quantile"),
        (lambda: cr.plot.kernel_matrix("precomputed", WIDE), ValueError, "square"),
        (lambda: cr.plot.path(cr.Ridge()), TypeError, "model.path"),
        (lambda: cr.plot.path(WIDE), ValueError, "model.path"),
        (lambda: cr.plot.heat_map(cr.Ridge()), TypeError, "GridSearch"),
        (lambda: cr.plot.heat_map(cr.GridSearch(cr.Ridge(), {})), NotFittedError, "not fitted"),
        (lambda: cr.plot.heat_map(small_search(), x="C"), ValueError, "no parameter 'C'. It has 'alpha'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_drawn_is_refused_before_a_figure_opens(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert plt.get_fignums() == []
