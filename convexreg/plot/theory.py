"""The ingredients of the optimization: losses and kernel matrices."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..arrays import EPS, Array, dense
from ..data import as_matrix
from ..kernels import Precomputed, resolve
from ..losses import epsilon_insensitive, huber, pinball, squared
from ..parameters import NONNEGATIVE, check_parameters, require
from .style import BLUE, GREY, VERMILION, axes, dots, legend, line_styles

MOST_KERNEL_ROWS = 1_000  # more than the image has pixels; the eigenvalues of more would take seconds


def losses(ax: Axes | None = None, *, epsilon: float = 1.0, delta: float = 1.0, quantile: float = 0.8) -> Axes:
    """The squared, ε-insensitive, Huber and pinball losses, as functions of the residual.

    Examples
    --------
    >>> losses(epsilon=0.25).get_legend_handles_labels()[1][1]
    'ε-insensitive, ε = 0.25'
    """
    require("epsilon", epsilon, NONNEGATIVE)
    check_parameters(delta=delta, quantile=quantile)
    named = {
        "squared, r²/2": squared(),
        f"ε-insensitive, ε = {epsilon:g}": epsilon_insensitive(epsilon),
        f"Huber, δ = {delta:g}": huber(delta),
        f"pinball, τ = {quantile:g}": pinball(quantile),
    }
    residual = 3 * max(epsilon, delta) * np.linspace(-1, 1, 501)

    ax = axes(ax)
    for (name, loss), style in zip(named.items(), line_styles(len(named)), strict=True):
        ax.plot(residual, loss(residual), linewidth=2, label=name, **style)
    ax.set(xlabel="residual r = y − f(x)", ylabel="loss")
    legend(ax)
    return ax


def kernel_matrix(kernel: Any, X: Any, ax: Axes | None = None) -> Axes:
    """The kernel matrix of the rows of X, and its eigenvalues. A negative one makes the dual non-convex.

    Parameters
    ----------
    kernel : kernel object, function or name
    X : array-like
        Rows of one column are put in order. Of more than 1,000 rows, an even sample is drawn.
    ax : matplotlib Axes, optional
        It is split in two. The half that is returned holds the matrix.

    Examples
    --------
    >>> import convexreg as cr
    >>> kernel_matrix(cr.kernels.RBF(gamma=1), [0, 1, 2]).images[0].get_array().shape
    (3, 3)
    """
    X = as_matrix(X, allow_1d=True)
    n = X.shape[0]
    kernel = resolve(kernel, X, np.ones(n))
    rows = np.linspace(0, n - 1, min(n, MOST_KERNEL_ROWS)).astype(int)
    label = "row" if len(rows) == n else f"sample of {len(rows):,} of {n:,} rows"
    if X.shape[1] == 1:
        rows = np.argsort(dense(X)[:, 0])[rows]
        label += ", in order of x"
    if isinstance(kernel, Precomputed) and X.shape[1] != n:
        raise ValueError(f"A precomputed kernel must be a square matrix; got shape {X.shape}.")
    K = kernel.matrix(X[rows], rows if isinstance(kernel, Precomputed) else X[rows])

    ax = axes(ax, size=(9.0, 3.8))
    side = _split(ax)
    largest = np.abs(K).max()
    colours: dict[str, Any] = {"cmap": "Blues", "vmin": 0.0}
    if K.min() < 0:
        colours = {"cmap": "RdBu", "vmin": -largest}
    ax.figure.colorbar(ax.imshow(K, vmax=largest or 1.0, aspect="auto", **colours), ax=ax, label="k(x, z)")
    ax.set(xlabel=label, ylabel="row")
    _spectrum(side, np.linalg.eigvalsh((K + K.T) / 2))
    for axis in (ax.xaxis, ax.yaxis, side.xaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
    return ax


def _split(ax: Axes) -> Axes:
    """Move the axes to the left half of their place, and make new ones in the right half."""
    place = ax.get_subplotspec()
    if place is None:
        left, _, right = ax.get_position().splitx(0.45, 0.6)
        ax.set_position(left)
        return ax.figure.add_axes(right.bounds)
    halves = place.subgridspec(1, 2, wspace=None if ax.figure.get_constrained_layout() else 0.5)
    ax.set_subplotspec(halves[0])
    return ax.figure.add_subplot(halves[1])


def _spectrum(ax: Axes, eigenvalues: Array) -> None:
    """Sizes on a logarithmic axis, from the largest down. Those that rounding could explain have no sign."""
    eigenvalues = eigenvalues[np.argsort(-np.abs(eigenvalues))]
    rounding = len(eigenvalues) * EPS * (abs(eigenvalues[0]) or 1.0)
    rank = np.arange(1, len(eigenvalues) + 1)
    size = np.maximum(np.abs(eigenvalues), rounding)
    groups = [
        ("positive", eigenvalues > rounding, BLUE, "o"),
        ("negative", eigenvalues < -rounding, VERMILION, "v"),
        ("zero to rounding", size == rounding, GREY, "."),
    ]
    for name, chosen, colour, marker in groups:
        if count := int(np.count_nonzero(chosen)):
            dots(
                ax,
                rank[chosen],
                size[chosen],
                count,
                color=colour,
                marker=marker,
                label=f"{name} ({count:,})",
            )
    ax.set(yscale="log", xlabel="eigenvalue, by size", ylabel="absolute value")
    legend(ax)
