"""What a solver is given, and how it gets to the answer."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from ..arrays import EPS, Array
from . import reading
from .style import BLACK, BLUE, GREY, PURPLE, VERMILION, axes, legend, plain, spans_decades

STEP_NAMES = {
    "osqp": "OSQP",
    "clarabel": "Clarabel",
    "smo": "SMO",
    "newton": "Newton's method",
    "interior point": "interior point steps",
    "polish": "the polish",
}
MOST_MARKERS = 60
MOST_BLOCKS = 20  # along one side; more labels would overlap
MOST_CELLS = 120  # along one side of one block; beyond this a cell stands for several entries
SIGNS = {"positive": BLUE, "negative": VERMILION, "both": PURPLE}


def convergence(model: Any, ax: Axes | None = None) -> Axes:
    """The iterates of the solve that made a fit or an answer. The title names what ran.

    For a built-in model, the primal and the dual objective close on the optimum, which lies between them at every
    iterate, and an inset shows their relative gap. For an answer, the solver's two residuals fall, and the inset
    shows its objective.

    Parameters
    ----------
    model : fitted model with ``iterates()``, or the answer of ``cr.solve(..., trace=True)``
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import convexreg as cr
    >>> convergence(cr.SVR(kernel="linear").fit([[0], [1], [2], [3]], [0, 1, 3, 3])).get_title()
    'OSQP, then the polish'
    """
    table = _iterates(model)
    ax = axes(ax)
    scale = "log" if spans_decades(table.index.to_numpy()) else "linear"
    steps = [step for step, _ in groupby(table["step"])]
    if len(steps) > 4:  # many attempts
        steps = [*dict.fromkeys(step for step in steps if step != steps[-1]), steps[-1]]
    title = ", then ".join(STEP_NAMES[step] for step in steps)
    ax.set(xscale=scale, xlabel="iteration", title=title[0].upper() + title[1:])
    inset = _objectives(ax, table) if "primal" in table else _residuals(ax, table)
    inset.set(xscale=scale)
    inset.tick_params(labelsize="x-small")
    if scale == "linear":
        for axis in (ax.xaxis, inset.xaxis):
            axis.set_major_locator(MaxNLocator("auto", integer=True))
    return ax


def _iterates(model: Any) -> pd.DataFrame:
    if hasattr(model, "iterates"):
        return model.iterates()
    if not hasattr(model, "multipliers") or not hasattr(model, "trace"):
        reading.require_model(model, "convergence", wanted="a convexreg model or an answer of cr.solve")
    if model.trace is None:
        raise ValueError("This answer has no iterates. Solve with cr.solve(formulation, trace=True).")
    return model.trace


def _two_sides(ax: Axes, primal: pd.Series, dual: pd.Series, suffix: str = "") -> None:
    marked = np.unique(np.linspace(0, len(primal) - 1, MOST_MARKERS).astype(int)).tolist()
    for name, values, colour, marker in (("primal", primal, VERMILION, "v"), ("dual", dual, BLUE, "^")):
        ax.plot(values, color=colour, marker=marker, markersize=4, markevery=marked, label=name + suffix)


def _inset(ax: Axes, values: pd.Series, title: str, corner: tuple[float, float]) -> Axes:
    inset = ax.inset_axes((*corner, 0.27, 0.25))
    inset.plot(values, color=BLACK, linewidth=1, marker=".", markersize=3)
    inset.set_title(title, fontsize="x-small", pad=3)
    return inset


def _objectives(ax: Axes, table: pd.DataFrame) -> Axes:
    primal, dual = table["primal"], table["dual"]
    optimum = primal.iloc[-1]
    ax.fill_between(table.index, dual, primal, color=GREY, alpha=0.15, linewidth=0)
    _two_sides(ax, primal, dual)
    ax.axhline(optimum, color=BLACK, linewidth=0.8, linestyle="dashed", label=f"optimum, {optimum:.6g}")
    ax.set(ylabel="objective")
    legend(ax)
    more_room_above = primal.max() - optimum > optimum - dual.min()
    gap = ((primal - dual) / (abs(optimum) or 1.0)).clip(lower=EPS)
    inset = _inset(ax, gap, "relative gap", (0.7, 0.58 if more_room_above else 0.1))
    inset.set(yscale="log")
    return inset


def _residuals(ax: Axes, table: pd.DataFrame) -> Axes:
    ax.set(yscale="log", ylabel="residual")
    _two_sides(ax, table["primal_residual"].clip(lower=EPS), table["dual_residual"].clip(lower=EPS), " residual")
    legend(ax)
    return _inset(ax, table["objective"], "objective", (0.12, 0.1))


def qp(formulation: Any, ax: Axes | None = None) -> Axes:
    """The signs of the entries of OSQP's matrices, in labelled blocks: P above q, above A with its bounds l and u.

    Small blocks are drawn larger than they are, so that each can be seen. Zeros and infinite bounds are blank.

    Parameters
    ----------
    formulation : Formulation, or what its ``qp()`` returns
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import convexreg as cr
    >>> ax = qp(cr.formulations.svr_primal([0, 1, 2], [0, 1, 3]))
    >>> [label.get_text() for label in ax.get_yticklabels()][-2:]
    ['A: xi_plus_nonneg (3)', 'A: xi_minus_nonneg (3)']
    """
    from ..solvers.qp import QP  # imports CVXPY

    given = formulation.qp() if hasattr(formulation, "qp") else formulation
    if not isinstance(given, QP):
        remedy = " Pass its primal() or its dual()." * hasattr(formulation, "primal")
        raise TypeError(f"cr.plot.qp draws a formulation or its qp(); got {type(formulation).__name__}.{remedy}")
    variables, constraints = _blocks(given.variables), _blocks(given.constraints)
    rows = [(f"P: {name}", size) for name, size in variables] + [("q", 1)]
    rows += [(f"A: {name}", size) for name, size in constraints]
    columns = [*variables, ("l", 1), ("u", 1)]
    bounds = sparse.coo_array(np.nan_to_num(np.column_stack([given.l, given.u]), posinf=0.0, neginf=0.0))
    whole = sparse.block_array([[given.P, None], [sparse.coo_array(given.q[None]), None], [given.A, bounds]]).tocoo()

    (down, y_cells, y_blocks), (across, x_cells, x_blocks) = _cells(rows), _cells(columns)
    signs = np.zeros((len(y_cells) - 1, len(x_cells) - 1), int)
    for code, chosen in ((1, whole.data > 0), (2, whole.data < 0)):
        signs[down[whole.row[chosen]], across[whole.col[chosen]]] |= code

    ax = axes(ax, size=(6.4, 6.4))
    colours = ListedColormap(["white", *SIGNS.values()])
    ax.pcolormesh(x_cells, y_cells, signs, cmap=colours, vmin=-0.5, vmax=3.5, rasterized=True)
    for draw, edges, ends in ((ax.axhline, y_blocks, (0, 1)), (ax.axvline, x_blocks, (0,))):
        for k, edge in enumerate(edges[1:-1], 1):
            between_parts = k - len(variables) in ends
            draw(edge, color=BLACK if between_parts else GREY, linewidth=1.2 if between_parts else 0.5)
    ax.set_yticks((y_blocks[1:] + y_blocks[:-1]) / 2, [name for name, _ in rows], fontsize="small")
    ax.set_xticks((x_blocks[1:] + x_blocks[:-1]) / 2, [name for name, _ in columns], fontsize="small", rotation=90)
    ax.tick_params(length=0)
    ax.set(xlabel="variables, and the bounds on Ax", ylim=(y_blocks[-1], 0))
    keys = [Patch(color=colour, label=name) for k, (name, colour) in enumerate(SIGNS.items(), 1) if k in signs]
    ax.legend(handles=keys, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1.0), frameon=False, fontsize="small")
    return ax


def _blocks(places: dict[str, slice]) -> list[tuple[str, int]]:
    """The label and the size of each block. The last stands for all that there is no room for."""
    blocks = [(name, at.stop - at.start) for name, at in places.items() if at.stop > at.start]
    if len(blocks) > MOST_BLOCKS:
        rest = blocks[MOST_BLOCKS - 1 :]
        blocks[MOST_BLOCKS - 1 :] = [(f"{len(rest):,} more", sum(size for _, size in rest))]
    return [(plain(name) + f" ({size:,})" * (size > 1), size) for name, size in blocks]


def _cells(blocks: list[tuple[str, int]]) -> tuple[Array, Array, Array]:
    """Along one side: the cell of each entry, the edges of the cells, and those of the blocks."""
    sizes = np.array([size for _, size in blocks])
    edges = np.append(0.0, np.cumsum(np.maximum(sizes, sizes.sum() / MOST_BLOCKS)))
    counts = np.minimum(sizes, MOST_CELLS)
    firsts = np.cumsum(counts) - counts
    cells = [first + np.arange(size) * count // size for first, size, count in zip(firsts, sizes, counts, strict=True)]
    return np.concatenate(cells), np.interp(np.arange(counts.sum() + 1), np.append(firsts, counts.sum()), edges), edges
