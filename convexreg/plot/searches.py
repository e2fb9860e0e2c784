"""Many fits at once: a path along one parameter, and the scores of a grid search."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array
from ..data import shortlist
from ..inspection.tables import REGIONS
from .style import (
    BLACK,
    BLUE,
    ORANGE,
    RASTER_ROWS,
    VERMILION,
    axes,
    legend,
    line_styles,
    plain,
    spans_decades,
    thinning,
)

TOTALS = ["objective", "n_support"]  # the columns that every path starts with
MOST_NAMED_LINES = 12  # the pairs of colour and dashes repeat after this
MOST_TICKS = 25
MOST_PRINTED_COLUMNS = 10  # of a heat map; in more cells the numbers would touch
REGION_COLOURS = ("#E8E8E8", BLUE, ORANGE)  # in the order of REGIONS, and far apart in lightness too


def path(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A table from ``model.path``: a line a coefficient or multiplier, or a strip for each row's region.

    The strips show rows entering and leaving the tube, sorted by how long they stay outside.

    Examples
    --------
    >>> import convexreg as cr
    >>> model = cr.SVR(kernel="linear").fit([[0], [1], [2], [3]], [0, 1, 3, 3])
    >>> path(model.path("C", [0.1, 1, 10], show="regions")).get_xlabel()
    'C'
    """
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"cr.plot.path draws the table that model.path returns; got {type(table).__name__}.")
    if list(table.columns[: len(TOTALS)]) != TOTALS or table.iloc[:, len(TOTALS) :].empty:
        raise ValueError(
            f"cr.plot.path needs a table from model.path, with the columns {shortlist(TOTALS)} and at least one more."
        )
    entries = table.iloc[:, len(TOTALS) :].sort_index()
    values = entries.index.to_numpy(float)

    ax = axes(ax)
    ax.set(xscale="log" if spans_decades(values) else "linear", xlabel=plain(table.index.name or "parameter"))
    if isinstance(entries.iloc[0, 0], str):
        _region_strips(ax, values, entries)
    else:
        kind = table.attrs.get("show", "values")
        _lines(ax, values, entries.add_prefix("row ") if kind == "multipliers" else entries)
        ax.set_ylabel(kind.removesuffix("s"))
    return ax


def _lines(ax: Axes, values: Array, entries: pd.DataFrame) -> None:
    heights = entries.to_numpy(float).T
    ax.axhline(0.0, color=BLACK, linewidth=0.6)
    moving = heights.any(axis=1)
    if len(heights) > MOST_NAMED_LINES:  # most rows of a kernel model never get a multiplier
        heights = heights[moving]
        entries = entries.loc[:, moving]
    if 0 < len(heights) <= MOST_NAMED_LINES:
        for name, line, style in zip(entries.columns, heights, line_styles(len(heights)), strict=True):
            ax.plot(values, line, marker=".", markersize=3, label=plain(name), **style)
        legend(ax)
        return
    lines = np.stack(np.broadcast_arrays(values, heights), axis=-1)
    opacity = 0.6 * thinning(len(lines)) ** 2
    crowded = len(lines) > RASTER_ROWS
    ax.add_collection(LineCollection(list(lines), colors=BLUE, linewidths=0.8, alpha=opacity, rasterized=crowded))
    ax.autoscale_view()


def _region_strips(ax: Axes, values: Array, entries: pd.DataFrame) -> None:
    codes = pd.Index(REGIONS).get_indexer(entries.to_numpy().ravel()).reshape(entries.shape)
    order = np.lexsort((*codes, codes.sum(axis=0)))
    mesh = ax.pcolormesh(
        _cell_edges(ax, values),
        np.arange(len(order) + 1) - 0.5,
        codes[:, order].T,
        cmap=ListedColormap(REGION_COLOURS),
        vmin=-0.5,
        vmax=len(REGIONS) - 0.5,
        rasterized=True,
    )
    ax.figure.colorbar(mesh, ax=ax).set_ticks(range(len(REGIONS)), labels=REGIONS)
    if len(order) <= MOST_TICKS:
        ax.set_yticks(range(len(order)), [plain(name) for name in entries.columns[order]], fontsize="small")
    ax.set_ylabel("training rows, sorted by region")


def _cell_edges(ax: Axes, values: Array) -> Array:
    """Borders halfway between the values, as the axis shows them."""
    if values[0] == values[-1]:
        return values[0] + (abs(values[0]) or 1.0) * np.linspace(-0.5, 0.5, len(values) + 1)
    scale = ax.xaxis.get_transform()
    shown = np.pad(scale.transform(values), 1, mode="reflect", reflect_type="odd")
    return scale.inverted().transform((shown[:-1] + shown[1:]) / 2)


def heat_map(search: Any, x: str | None = None, y: str | None = None, ax: Axes | None = None) -> Axes:
    """The mean cross-validated score over two parameters of a search, with the chosen candidate framed.

    Each cell holds the best score over any other parameters. The colours resolve the better scores: the worst
    quarter share one.

    Parameters
    ----------
    search : fitted ``cr.GridSearch``, or a search of scikit-learn's
    x, y : str, optional
        Names of parameters. By default the two with the most values.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> X = np.linspace(0, 3, 20)[:, None]
    >>> search = cr.GridSearch(cr.SVR(), {"C": [1, 3, 10], "gamma": [0.1, 1]}, cv=2).fit(X, np.sin(X[:, 0]))
    >>> heat_map(search).get_ylabel()
    'gamma'
    """
    if not hasattr(search, "cv"):
        raise TypeError(f"cr.plot.heat_map draws a fitted cr.GridSearch; got {type(search).__name__}.")
    check_is_fitted(search, "cv_results_")
    candidates = search.cv_results_["params"]
    names = list(dict.fromkeys(name for candidate in candidates for name in candidate))
    settings = {name: _settings(candidates, name) for name in names}
    x, y = _two_parameters(settings, x, y)
    across = settings[x]
    up = settings[y] if y else pd.Categorical([""] * len(candidates))
    key = _score_key(search)
    cells = np.full((len(up.categories), len(across.categories)), np.nan)
    np.fmax.at(cells, (up.codes, across.codes), search.cv_results_[key])
    scores = cells[np.isfinite(cells)]
    if not len(scores):
        raise ValueError("Every candidate of this search failed or scored NaN, so there is nothing to draw.")

    ax = axes(ax)
    floor = np.quantile(scores, 0.25, method="lower")
    image = ax.imshow(cells, cmap="cividis", vmin=floor, origin="lower", aspect="auto")
    label = plain(key.replace("_", " ")) + (", best over the rest" if len(candidates) > cells.size else "")
    ax.figure.colorbar(image, ax=ax, label=label, extend="min" if scores.min() < floor else "neither")
    if max(cells.shape) <= MOST_PRINTED_COLUMNS:
        _print_scores(ax, image, cells)
    if hasattr(search, "best_index_"):
        corner = (across.codes[search.best_index_] - 0.5, up.codes[search.best_index_] - 0.5)
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=VERMILION, linewidth=3, clip_on=False))
    _name_cells(ax.xaxis, x, across)
    _name_cells(ax.yaxis, y or "", up)
    if sum(len(label.get_text()) + 2 for label in ax.get_xticklabels()) > 50:  # characters that fit across
        for tick in ax.get_xticklabels():
            tick.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")
    return ax


def _settings(candidates: list[dict[str, Any]], name: str) -> pd.Categorical:
    """Each candidate's value of one parameter, as text. Numbers come first, in order."""
    values = [candidate.get(name, "not set") for candidate in candidates]
    numbers = sorted({float(value) for value in values if _is_number(value)})
    digits = next(d for d in range(3, 18) if len({f"{number:.{d}g}" for number in numbers}) == len(numbers))

    def text(value: Any) -> str:
        return f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}" if _is_number(value) else str(value)

    texts = [text(value) for value in values]
    return pd.Categorical(texts, list(dict.fromkeys([*map(text, numbers), *texts])))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _two_parameters(settings: dict[str, pd.Categorical], x: str | None, y: str | None) -> tuple[str, str | None]:
    for name in (x, y):
        if name is not None and name not in settings:
            raise ValueError(f"The search has no parameter {name!r}. It has {shortlist(list(settings))}.")
    if x is not None and x == y:
        raise ValueError(f"x and y are both {x!r}. Name two different parameters.")
    spare = [name for name in settings if name not in (x, y)]
    spare.sort(key=lambda name: -len(settings[name].categories))
    if x is None and not spare:
        raise ValueError("cr.plot.heat_map needs a parameter for x, and the search has none left.")
    return x or spare.pop(0), y or next(iter(spare), None)


def _score_key(search: Any) -> str:
    """The mean score that chose the best candidate, or of several scores the first."""
    keys = [key for key in search.cv_results_ if key.startswith("mean_test_")]
    refitted = f"mean_test_{search.refit}"
    return refitted if refitted in keys else keys[0]


def _print_scores(ax: Axes, image: Any, cells: Array) -> None:
    for (row, column), score in np.ndenumerate(cells):
        dark = image.norm(score) < 0.55 if np.isfinite(score) else False
        text = "none" if np.isnan(score) else f"{score:.3g}".replace("-", "−")
        ax.text(column, row, text, color="white" if dark else BLACK, ha="center", va="center", size="small")


def _name_cells(axis: Any, name: str, settings: pd.Categorical) -> None:
    count = len(settings.categories)
    places = range(0, count, 1 + (count - 1) // MOST_TICKS)
    axis.set_ticks(places, [plain(settings.categories[k]) for k in places])
    axis.set_label_text(plain(name))
