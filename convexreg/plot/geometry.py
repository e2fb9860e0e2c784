"""The geometry of a linear fit: the bowl of its sum of squares, and its split into terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator

from ..arrays import EPS, Array, Matrix, dense
from ..data import Data, column_position
from ..estimators.linear import ElasticNet, Lasso, LeastSquares, Ridge
from ..estimators.regressor import Regressor
from ..features import BasisFeatures
from . import reading
from .style import BLACK, BLUE, COLOURS, GREEN, GREY, VERMILION, axes, dots, legend, line_styles, plain

RINGS = 8
OUTLINE_POINTS = 721  # every half degree, which includes a diamond's corners
MOST_BARS = 25  # more names than this do not fit beside an axis


def bowl(model: Any, ax: Axes | None = None, *, over: Sequence[Any] | None = None) -> Axes:
    """The sum of squared residuals as contours over two coefficients, with its minimum.

    The other coefficients keep their fitted values. A penalty or a constraint holds the fit away from the
    bottom of the bowl, and then both points are marked.

    If both coefficients are penalised, the *ball* of points whose penalty is at most the fit's is drawn too: a
    diamond for a Lasso, a disc for a Ridge, and a shape between the two for an ElasticNet. Without constraints the
    fit is the ball's lowest point, where the dashed ring touches it. A ball that is a single point is left out.

    Parameters
    ----------
    model : fitted LeastSquares, Ridge, Lasso or ElasticNet
    ax : matplotlib Axes, optional
        On axes with ``projection="3d"`` the bowl is a surface.
    over : pair of names or positions, optional
        Two columns of ``model.design_matrix()``. By default the last two.

    Examples
    --------
    >>> import convexreg as cr
    >>> ax = bowl(cr.LeastSquares().fit([[-2], [1], [4]], [1, 5, 6]))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('intercept', 'coefficient of x')
    >>> ax = bowl(cr.Lasso(alpha=1).fit([[-2, 1], [1, 0], [4, 1]], [1, 5, 6]))
    >>> ax.get_legend_handles_labels()[1][-1]
    'L1 ball'
    """
    kinds = (LeastSquares, Ridge, Lasso, ElasticNet)
    reading.require_model(model, "bowl", kinds, "a LeastSquares, Ridge, Lasso or ElasticNet")
    design = model.design_matrix()
    names = list(design.columns)
    pair = _two_columns(names, over)
    has_intercept = len(names) > len(model.coef_)
    fitted = np.append([model.intercept_] * has_intercept, model.coef_)[pair]

    data = model.result_.with_rows().data
    root = np.sqrt(data.weight)
    residual = root * model.result_.with_rows().residual
    Q, R = np.linalg.qr(root[:, None] * design.iloc[:, pair].to_numpy())
    if len(R) < 2 or (np.abs(np.diag(R)) <= len(root) * EPS * np.linalg.norm(R, axis=0)).any():
        raise ValueError(
            f"The columns {names[pair[0]]!r} and {names[pair[1]]!r} are linearly dependent, so the sum of "
            "squares is a trough with no single lowest point. Choose two others with over=."
        )
    offset = Q.T @ residual
    bottom = fitted + np.linalg.solve(R, offset)
    least = float(np.sum((residual - Q @ offset) ** 2))
    total = data.weight @ (data.y - np.average(data.y, weights=data.weight)) ** 2
    depth = max(least, 4 * offset @ offset, total / 4) or 1.0

    ax = axes(ax)
    _rings(ax, R, bottom, least, depth)
    _mark(ax, bottom, least, color=VERMILION, marker="*", markersize=13, label=f"minimum, {_short(least)}")
    if offset @ offset > 1e-8 * depth:  # far enough to be seen: a ten-thousandth of the bowl's width
        height = float(residual @ residual)
        _mark(ax, fitted, height, color=BLACK, marker="o", label=f"fit, {_short(height)}")
    if getattr(model, "alpha", 0) > 0 and fitted.any() and not (has_intercept and 0 in pair):
        _ball(ax, fitted, getattr(model, "l1_ratio", 0.0), R, bottom, least, depth)
    labels = ["intercept" if has_intercept and k == 0 else f"coefficient of {plain(names[k])}" for k in pair]
    ax.set(xlabel=labels[0], ylabel=labels[1])
    if ax.name == "3d":
        ax.legend(frameon=False, fontsize="small")
    else:
        legend(ax)
    return ax


def _two_columns(names: list[str], over: Sequence[Any] | None) -> list[int]:
    if len(names) < 2:
        raise ValueError("cr.plot.bowl needs two coefficients, and this model has one. Give it an intercept.")
    if over is None:
        return [len(names) - 2, len(names) - 1]
    if np.ndim(over) != 1 or len(over) != 2:
        raise ValueError(f"over must name two columns of model.design_matrix(); got {over!r}.")
    return [column_position(column, names, len(names)) for column in over]


def _rings(ax: Any, R: Array, bottom: Array, least: float, depth: float) -> None:
    """Draw least + ‖R·(θ − bottom)‖² on a grid of its own ellipses, which resolves the thinnest valley."""
    radius, angle = np.meshgrid(np.linspace(0, np.sqrt(depth), 61), np.linspace(0, 2 * np.pi, 241))
    circles = np.stack([radius * np.cos(angle), radius * np.sin(angle)])
    first, second = bottom[:, None, None] + np.tensordot(np.linalg.inv(R), circles, axes=1)
    height = least + radius**2
    if ax.name == "3d":
        ax.computed_zorder = False  # or the surface would hide its own lowest point
        ax.plot_surface(first, second, height, cmap="Blues_r", alpha=0.6, linewidth=0, zorder=1)
        ax.set_zlabel("sum of squares")
        ax.locator_params(nbins=4)
        ax.tick_params(labelsize="small", pad=0)
        ax.set_box_aspect(None, zoom=0.8)  # matplotlib's layout leaves no room for the labels of 3-D axes
        return
    levels = np.asarray(MaxNLocator(RINGS).tick_values(least, least + depth))
    levels = levels[(levels > least + depth / 100) & (levels < least + depth)]
    ax.use_sticky_edges = False
    ax.contourf(first, second, height, [least, *levels], cmap="Blues_r", alpha=0.4)
    rings = ax.contour(first, second, height, levels, colors=BLUE, linewidths=0.8)
    spoke = np.linspace(0, first.shape[0] - 1, len(levels), endpoint=False).astype(int)
    rims = np.searchsorted(height[0], levels)
    places = np.column_stack([first[spoke, rims], second[spoke, rims]])  # on a spiral, so that none collide
    ax.clabel(rings, fmt=_short, colors=BLACK, fontsize="x-small", manual=places)
    ax.plot([], [], color=BLUE, linewidth=0.8, label="sum of squares")


def _ball(ax: Any, fitted: Array, l1_ratio: float, R: Array, bottom: Array, least: float, depth: float) -> None:
    """Draw the penalty's ball through the fit: on a surface its outline, and on contours the ring that it touches."""
    outline = _outline(fitted, l1_ratio)
    label = {1.0: "L1 ball", 0.0: "L2 ball"}.get(l1_ratio, "elastic net ball")
    if ax.name == "3d":
        rise = np.sum(((outline - bottom) @ R.T) ** 2, axis=1)
        ax.plot(*np.where(rise <= depth, [*outline.T, least + rise], np.nan), color=GREEN, zorder=2, label=label)
        return
    angle = np.linspace(0, 2 * np.pi, OUTLINE_POINTS)
    circle = np.linalg.norm(R @ (fitted - bottom)) * np.array([np.cos(angle), np.sin(angle)])
    ax.plot(*(bottom[:, None] + np.linalg.solve(R, circle)), color=BLACK, linewidth=0.8, linestyle="dashed")
    # With columns in different units the ball can dwarf the bowl, so it may widen the view only fivefold.
    low, high = ax.dataLim.get_points().copy()
    ax.add_artist(Polygon(outline, facecolor=to_rgba(GREEN, 0.25), edgecolor=GREEN, zorder=2, label=label))
    ax.update_datalim(np.clip(outline, 3 * low - 2 * high, 3 * high - 2 * low))
    ax.autoscale_view()


def _outline(fitted: Array, l1_ratio: float) -> Array:
    """The points θ at which ρ‖θ‖₁ + (1 − ρ)‖θ‖²/2 is what it is at the fit, which is one of them.

    Along a unit vector d, the penalty of t·d is ρ‖d‖₁·t + (1 − ρ)·t²/2, so t is the root of a quadratic.
    """
    level = l1_ratio * np.abs(fitted).sum() + (1 - l1_ratio) * (fitted @ fitted) / 2
    angle = np.sort(np.append(np.linspace(-np.pi, np.pi, OUTLINE_POINTS), np.arctan2(fitted[1], fitted[0])))
    directions = np.column_stack([np.cos(angle), np.sin(angle)])
    slope = l1_ratio * np.abs(directions).sum(axis=1, keepdims=True)
    return directions * 2 * level / (slope + np.sqrt(slope**2 + 2 * (1 - l1_ratio) * level))


def _short(value: float) -> str:
    """Four digits, with no exponent below a million."""
    return f"{float(f'{value:.4g}'):,g}"


def _mark(ax: Axes, point: Array, height: float, **style: Any) -> None:
    coordinates = [*point, height] if ax.name == "3d" else point
    ax.plot(*([value] for value in coordinates), linestyle="none", zorder=3, **style)


def terms(model: Any, ax: Axes | None = None) -> Axes:
    """A fit split into what each of its terms adds, each taken about its mean over the training rows.

    Each entry of ``basis`` is one part, and a basis of one entry is split into its columns. With one input
    the parts are curves over it. With several, each is a bar over the range of what it adds.

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> t = np.arange(48.0)
    >>> basis = {"trend": cr.basis.Polynomial(1), "season": cr.basis.Fourier(12)}
    >>> ax = terms(cr.LeastSquares(basis).fit(t, t / 10 + np.sin(np.pi * t / 6)))
    >>> ax.get_legend_handles_labels()[1]
    ['data', 'trend', 'season', 'sum']
    """
    reading.require_model(model, "terms")
    data = reading.training_rows(model)
    if np.shape(getattr(model, "coef_", ()))[-1:] != (len(getattr(model, "term_names_", data.names)),):
        raise ValueError(
            "cr.plot.terms needs coefficients, which a model with a nonlinear kernel does not have. "
            "Use cr.plot.fit or cr.plot.residuals."
        )
    reading.require_one_curve(model, "terms")
    names, at_rows = _parts(model, data.X)
    means = np.average(at_rows, axis=0, weights=data.weight)
    label = f"part of {plain(data.target)}, about its mean"

    ax = axes(ax)
    if reading.has_one_input(model):
        _part_curves(ax, model, data, means)
        ax.set(xlabel=plain(data.names[0]), ylabel=label)
        legend(ax)
    else:
        _part_bars(ax, names, at_rows - means)
        ax.set(xlabel=label)
    return ax


def _parts(model: Regressor, X: Matrix) -> tuple[list[str], Array]:
    """The name of each part, and a column with what it adds at the rows of X, up to a constant."""
    result = model.result_
    features = result.require_evidence().features if isinstance(model, Regressor) else None
    if not isinstance(features, BasisFeatures):
        return model.result_.with_rows().data.names, dense(X) * np.ravel(model.coef_)
    basis = features.basis
    if len(basis.terms) == 1:
        return basis.names, basis.values(X) * np.ravel(model.coef_)
    # The fit's own centred powers: the plain ones can cancel each other to the last digit.
    columns = features(X) * result.w
    starts = np.cumsum([0, *(len(term.names) for term in basis.terms[:-1])])
    return basis.labels, np.add.reduceat(columns, starts, axis=1)


def _part_curves(ax: Axes, model: Regressor, data: Data, means: Array) -> None:
    grid, total = reading.curve(model)
    names, parts = _parts(model, grid[:, None])
    level = np.average(model.result_.function(data.X), weights=data.weight)
    dots(ax, reading.only_input(data), data.y - level, label="data")
    if len(names) <= len(COLOURS):
        for name, part, style in zip(names, (parts - means).T, line_styles(len(names)), strict=True):
            ax.plot(grid, part, label=plain(name), **style)
    else:
        ax.plot(grid, parts - means, color=BLUE, linewidth=0.8)[0].set_label(f"{len(names):,} terms")
    ax.plot(grid, total - level, color=BLACK, linewidth=0.8, label="sum")


def _part_bars(ax: Axes, names: list[str], parts: Array) -> None:
    widest = np.argsort(np.ptp(parts, axis=0), kind="stable")[-MOST_BARS:]
    low, first, third, high = np.quantile(parts[:, widest], [0, 0.25, 0.75, 1], axis=0)
    places = np.arange(len(widest))
    ax.hlines(places, low, high, color=GREY, linewidth=1, label="all rows")
    ax.hlines(places, first, third, color=BLUE, linewidth=6, label="middle half")
    ax.set_yticks(places, [plain(names[k]) for k in widest])
    ax.set_ylabel("term" if len(names) <= MOST_BARS else f"the {MOST_BARS} widest of {len(names):,} terms")
    legend(ax)
