"""The look that all plots share. It is set on each artist, which leaves matplotlib's settings alone."""

from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array
from ..display import printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY = "#56B4E9"
GREY = "#7F7F7F"
BLACK = "#000000"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
DASHES = ("solid", "dashed", "dashdot", "dotted")
MARKERS = ("o", "^", "s", "v", "D")

FEW_ROWS = 200  # up to here, markers have their full size
RASTER_ROWS = 2_000  # beyond this, markers go into a PDF or an SVG as one image, which keeps the file small
LONGEST_NAME = 40  # characters; a longer label would squeeze the plot
LEGEND_COLUMNS = 4
LEGEND_STYLE: dict[str, Any] = {
    "loc": "upper center",
    "frameon": False,
    "fontsize": "small",
    "columnspacing": 1.0,
    "handlelength": 1.6,
    "handletextpad": 0.4,
}
LARGEST_LEGEND = 0.4  # of the axes' height: the most that is cleared for a legend
LOG_RATIO = 50  # positive values that span less than this factor never get a logarithmic axis


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}.")
    return ax


def plain(name: Any) -> str:
    """A user's name as a label: ``$`` starts no formula, and a leading ``_`` does not drop it from a key."""
    text = printable(str(name))
    if len(text) > LONGEST_NAME:
        text = text[: LONGEST_NAME - 1] + "…"
    if text.startswith("_"):
        text = "\N{ZERO WIDTH SPACE}" + text
    return text.replace("$", r"\$")


def line_styles(count: int) -> list[dict[str, Any]]:
    """Lines that differ in their dashes as well as in colour."""
    styles = zip(range(count), cycle(COLOURS), cycle(DASHES))
    return [{"color": colour, "linestyle": dashes} for _, colour, dashes in styles]


def dot_styles(count: int) -> list[dict[str, Any]]:
    """Markers that differ in their shape as well as in colour."""
    styles = zip(range(count), cycle(COLOURS), cycle(MARKERS))
    return [{"color": colour, "marker": marker} for _, colour, marker in styles]


def thinning(n_rows: int) -> float:
    """A factor of at most 1 for the size and opacity of marks, so that many of them show their density."""
    return float(np.clip((FEW_ROWS / max(n_rows, 1)) ** 0.25, 0.2, 1.0))


def dots(ax: Axes, x: Array, y: Array, crowd: int | None = None, size: float = 5.0, **style: Any) -> None:
    """A marker a row, sized for a plot that holds ``crowd`` rows in all."""
    crowd = len(x) if crowd is None else crowd
    scale = thinning(crowd)
    defaults: dict[str, Any] = {
        "color": GREY,
        "marker": "o",
        "markersize": size * scale,
        "markeredgewidth": 0,
        "alpha": scale,
        "rasterized": crowd > RASTER_ROWS,
    }
    ax.plot(x, y, linestyle="none", **(defaults | style))


def spans_decades(values: Array) -> bool:
    """Whether the values lie more evenly on a logarithmic axis."""
    low = values.min()
    high = values.max()
    return bool(low > 0 and high > LOG_RATIO * low and np.median(values) < high / 4)


def legend(ax: Axes) -> None:
    """A legend along the top, in room that is cleared for it, so that it hides no data."""
    frame = ax.get_window_extent()
    for n_columns in range(LEGEND_COLUMNS, 0, -1):
        box = ax.legend(ncols=n_columns, **LEGEND_STYLE)
        extent = box.get_window_extent()
        if extent.width < frame.width:
            break
    for handle in box.get_lines():  # a crowd's faint specks cannot be told apart in a key
        handle.set(alpha=1.0, markersize=max(handle.get_markersize(), 5.0))
    _clear_top(ax, min((frame.y1 - extent.y0) / frame.height, LARGEST_LEGEND))


def _clear_top(ax: Axes, share: float) -> None:
    """Keep a share of the height empty. The room counts as data, so it lasts when the user draws more."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform([ax.get_ylim()[0], ax.dataLim.y1])
    top = scale.inverted().transform([low + (high - low) / (1 - share)])[0]
    ax.update_datalim([(0.0, top)], updatex=False)
    ax.autoscale_view()
