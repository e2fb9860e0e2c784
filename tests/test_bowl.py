"""The penalty's ball on the bowl: its shape, and that the fit is its lowest point."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import convexreg as cr

RANDOM = np.random.RandomState(0)
X = RANDOM.normal(size=(40, 3)) + 1
y = X @ [1, 2, -0.6] + RANDOM.normal(size=40)
WEIGHT = RANDOM.uniform(0.5, 2, 40)

BALLS = {
    "L1 ball": (cr.Lasso(alpha=0.6), lambda w: np.abs(w).sum(axis=-1)),
    "L2 ball": (cr.Ridge(alpha=30), lambda w: (w**2).sum(axis=-1)),
    "elastic net ball": (cr.ElasticNet(0.5, l1_ratio=0.3), lambda w: (0.3 * np.abs(w) + 0.35 * w**2).sum(axis=-1)),
}


def bowl(model, projection=None, **options):
    return cr.plot.bowl(model, Figure().add_subplot(projection=projection), **options)


def squares(model, points, weight=1.0):
    """The sum of squares with each of these points in place of the last two coefficients."""
    moved = (points - model.coef_[-2:]) @ model.design_matrix().to_numpy()[:, -2:].T
    return (weight * (y - model.predict(X[:, : model.n_features_in_]) - moved) ** 2).sum(axis=-1)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("label", BALLS)
def test_the_fit_is_the_lowest_point_of_the_ball_where_the_dashed_ring_touches_it(label, intercept):
    model, penalty = BALLS[label]
    model.set_params(fit_intercept=intercept).fit(X, y, sample_weight=WEIGHT)
    ax = bowl(model)
    (ball,) = ax.patches
    (ring,) = (line for line in ax.lines if line.get_linestyle() == "--")
    heights = squares(model, ball.get_xy(), WEIGHT)

    assert label in [text.get_text() for text in ax.get_legend().get_texts()]
    assert penalty(ball.get_xy()) == pytest.approx(penalty(model.coef_[1:]))
    assert ball.get_xy()[heights.argmin()] == pytest.approx(model.coef_[1:])
    assert squares(model, ring.get_xydata(), WEIGHT) == pytest.approx(heights.min())


@pytest.mark.parametrize("kind", [cr.Ridge, cr.Lasso])
def test_with_a_basis_the_ball_is_that_of_the_plotted_coefficients(kind):
    model = kind(alpha=0.1, basis=[cr.basis.Polynomial(2)]).fit(X[:, :1], y)
    outline = bowl(model).patches[0].get_xy()
    assert outline[squares(model, outline).argmin()] == pytest.approx(model.coef_)


def test_the_diamond_has_its_corners_and_follows_the_chosen_columns():
    model = cr.Lasso(alpha=0.1).fit(X, y)
    outline = bowl(model, over=["x2", "x0"]).patches[0].get_xy()
    radius = np.abs(model.coef_[[2, 0]]).sum()
    assert [*outline.max(axis=0), *-outline.min(axis=0)] == pytest.approx([radius] * 4)
    assert np.abs(outline - model.coef_[[2, 0]]).sum(axis=1).min() < 1e-12


@pytest.mark.parametrize(
    ("model", "over"),
    [(cr.LeastSquares(), None), (cr.Ridge(alpha=0), None), (cr.Lasso(alpha=100), None), (cr.Ridge(), [1, 0])],
    ids=["least squares", "no penalty", "a single point", "the intercept"],
)
def test_no_ball_is_drawn_for(model, over):
    assert not bowl(model.fit(X, y), over=over).patches


def test_on_a_surface_the_outline_is_lowest_at_the_fit():
    model = cr.Lasso(alpha=0.6).fit(X, y)
    *point, height = bowl(model, "3d").lines[-1].get_data_3d()
    assert np.array(point)[:, np.nanargmin(height)] == pytest.approx(model.coef_[1:])
    assert np.nanmin(height) == pytest.approx(squares(model, model.coef_[1:]))


def test_a_ball_does_not_squeeze_a_bowl_in_other_units_out_of_sight():
    ax = bowl(cr.Ridge(alpha=10).fit(X * [1, 1, 1e6], y))
    assert np.ptp(ax.get_ylim()) < 1e-4
