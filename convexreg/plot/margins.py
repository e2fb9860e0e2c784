"""The ε-tube, and the multipliers that it gives the rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..arrays import Array
from ..estimators.regressor import Regressor
from ..estimators.support_vectors import SVR, NuSVR
from ..fitting.result import Fit
from ..losses import CvxpyLoss
from . import reading
from .style import BLACK, BLUE, GREY, RASTER_ROWS, SKY, VERMILION, axes, dot_styles, dots, legend, plain, thinning

REGION_STYLES: dict[str, dict[str, Any]] = {
    "inside": {"color": GREY, "marker": "o", "size": 4.5},
    "outside": {"color": VERMILION, "marker": "^", "size": 6.5},
    "edge": {"color": BLUE, "marker": "s", "size": 6.0, "zorder": 4},
}


def tube(model: Any, ax: Axes | None = None) -> Axes:
    """An SVR's ε-tube, with the rows marked by region and each slack drawn as a segment.

    The support vectors lie on the edge or outside. With one input the tube follows the fitted curve. With
    several it is drawn straight, around the residuals.

    Examples
    --------
    >>> import convexreg as cr
    >>> tube(cr.SVR(kernel="linear").fit([[0], [1], [2], [3]], [0, 1, 3, 3])).get_ylabel()
    'y'
    """
    reading.require_model(model, "tube", (SVR, NuSVR), "an SVR or a NuSVR")
    data = reading.training_rows(model)
    table = model.kkt_table().iloc[reading.counted(model)]
    epsilon, shift = model.result_.epsilon, model.result_.model.shift
    above, below = epsilon + shift, epsilon - shift
    target = plain(data.target)

    ax = axes(ax)
    if reading.has_one_input(model):
        x = reading.only_input(data)
        height = data.y
        grid, middle = reading.curve(model)
        ax.set(xlabel=plain(data.names[0]), ylabel=target)
    else:
        x = table["prediction"].to_numpy()
        height = table["residual"].to_numpy()
        grid = np.array([x.min(), x.max()])
        middle = np.zeros(2)
        ax.set(xlabel=f"predicted {target}", ylabel="residual (actual − predicted)")

    ax.plot(grid, middle, color=BLACK, linewidth=1.3, zorder=3, label="fit")
    widths = f"ε = {above:.3g} above, {below:.3g} below" if shift else f"ε = {epsilon:.3g}"
    ax.fill_between(grid, middle - below, middle + above, color=SKY, alpha=0.25, label=f"tube, {widths}")
    _slacks(ax, x, height, (table["xi_plus"] - table["xi_minus"]).to_numpy())
    _by_region(ax, x, height, table["region"])
    legend(ax)
    return ax


def multipliers(model: Any, ax: Axes | None = None) -> Axes:
    """Each row's multiplier against its residual, on the line where complementary slackness puts it.

    For an SVR the line is a staircase: 0 inside the tube, ±C outside, and anything between on its edge. In
    general it is C times the slope of the loss. A multiplier is divided by its sample weight. For a
    ``cr.Estimator`` there is no line, and each constraint on the rows has its own markers.

    Examples
    --------
    >>> import convexreg as cr
    >>> multipliers(cr.SVR(kernel="linear").fit([[0], [1], [2], [3]], [0, 1, 3, 3])).get_ylabel()
    'multiplier α − α*'
    """
    reading.require_model(model, "multipliers")
    if not isinstance(model, Regressor):
        return _own_multipliers(model, ax)
    if isinstance(model.result_.model.loss, CvxpyLoss):
        raise TypeError(
            "cr.plot.multipliers draws the slope of the loss, which it does not know for a ConvexRegressor's own "
            "function. Use a loss of cr.losses, or cr.plot.residuals."
        )
    reading.require_one_curve(model, "multipliers")
    weight = reading.training_rows(model).weight
    table = model.kkt_table().iloc[reading.counted(model)]
    residual = table["residual"].to_numpy()
    beta = model.multipliers_[reading.counted(model)] / weight

    ax = axes(ax)
    ax.plot(*_staircase(model.result_, residual), color=BLACK, linewidth=1, label="optimality condition")
    if "region" in table:
        _by_region(ax, residual, beta, table["region"])
    else:
        dots(ax, residual, beta, color=BLUE, label="rows")
    symbol = "α − α*" if isinstance(model, SVR | NuSVR) else "β"
    per_weight = ", per unit of weight" if (weight != 1).any() else ""
    ax.set(xlabel=f"residual of {plain(model.result_.data.target)}", ylabel=f"multiplier {symbol}{per_weight}")
    legend(ax)
    return ax


def _own_multipliers(model: Any, ax: Axes | None) -> Axes:
    """For a formulation of the user's: the multipliers of each constraint that has one for every row."""
    reading.require_one_curve(model, "multipliers")
    table = model.kkt_table().iloc[reading.counted(model)]
    places = [k for k, name in enumerate(table.columns[:-1]) if table.columns[k + 1] == f"{name}_slack"]
    if not places:
        raise ValueError("cr.plot.multipliers needs a constraint with an entry for each row. Use cr.plot.residuals.")
    ax = axes(ax)
    for k, style in zip(places, dot_styles(len(places)), strict=True):
        dots(ax, table.iloc[:, 2].to_numpy(), table.iloc[:, k].to_numpy(), label=plain(table.columns[k]), **style)
    ax.set(xlabel=f"residual of {plain(model.result_.data.target)}", ylabel="multiplier")
    legend(ax)
    return ax


def _staircase(result: Fit, residual: Array) -> tuple[Array, Array]:
    """The corners of the graph of C·∂ℓ(r), a little beyond the residuals on both sides."""
    loss = result.model.loss
    epsilon, shift = result.epsilon, result.model.shift
    reach = 1.05 * max(np.abs(residual - shift).max(), 1.5 * epsilon)
    steepest = reach / loss.q if loss.q else np.inf
    lo = max(loss.lo, -steepest)
    hi = min(loss.hi, steepest)
    corners = np.array([-reach, loss.q * lo - epsilon, -epsilon, epsilon, loss.q * hi + epsilon, reach])
    return corners + shift, result.model.C / result.model.unit * np.array([lo, lo, 0.0, 0.0, hi, hi])


def _slacks(ax: Axes, x: Array, height: Array, slack: Array) -> None:
    """A segment from each row outside the tube to its edge. One line with gaps draws quickly."""
    outside = slack != 0
    if not outside.any():
        return
    gaps = np.full(np.count_nonzero(outside), np.nan)
    scale = thinning(len(x))
    ax.plot(
        np.column_stack([x[outside], x[outside], gaps]).ravel(),
        np.column_stack([height[outside], height[outside] - slack[outside], gaps]).ravel(),
        color=VERMILION,
        linewidth=scale,
        alpha=scale**2,
        rasterized=len(x) > RASTER_ROWS,
        label="slack ξ",
    )


def _by_region(ax: Axes, x: Array, y: Array, regions: pd.Series) -> None:
    for region, style in REGION_STYLES.items():
        rows = (regions == region).to_numpy()
        count = int(np.count_nonzero(rows))
        if count:
            crowd = count if region == "edge" else len(x)  # the few rows that hold the tube stay large
            dots(ax, x[rows], y[rows], crowd, label=f"{region} ({count:,})", **style)
