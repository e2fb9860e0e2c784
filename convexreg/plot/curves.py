"""A fit against its data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import r2_score

from ..arrays import Array
from ..data import training_data
from . import reading
from .style import BLACK, axes, dot_styles, dots, legend, line_styles, plain


def fit(model: Any, ax: Axes | None = None) -> Axes:
    """The training rows and the fitted curve of a model with one input, or a curve for each quantile level.

    Examples
    --------
    >>> import convexreg as cr
    >>> fit(cr.LeastSquares().fit([[-2], [1], [4]], [1, 5, 6])).get_xlabel()
    'x'
    """
    reading.require_model(model, "fit")
    data = reading.training_rows(model)
    if not reading.has_one_input(model):
        raise ValueError(
            f"cr.plot.fit draws a curve over one input, and this model has {model.n_features_in_}. "
            "Use cr.plot.predicted or cr.plot.residuals."
        )
    grid, values = reading.curve(model)
    names = reading.curve_names(model)

    ax = axes(ax)
    dots(ax, reading.only_input(data), data.y, label="data")
    columns = values.reshape(len(grid), -1).T
    for name, column, style in zip(names, columns, line_styles(len(names)), strict=True):
        ax.plot(grid, column, label=name, **style)
    ax.set(xlabel=plain(data.names[0]), ylabel=plain(data.target))
    legend(ax)
    return ax


def predicted(model: Any, X: Any = None, y: Any = None, ax: Axes | None = None) -> Axes:
    """Predicted against actual values. A perfect model lies on the diagonal.

    Parameters
    ----------
    model : fitted estimator
        With X and y it may be any regressor, such as a pipeline or a search.
    X, y : array-like, optional
        By default the training rows.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import convexreg as cr
    >>> predicted(cr.LeastSquares().fit([[-2], [1], [4]], [1, 5, 6])).get_ylabel()
    'predicted y'
    """
    target, actual, weight, curves = _predictions(model, X, y, "predicted")

    ax = axes(ax)
    for (name, values), style in zip(curves.items(), dot_styles(len(curves)), strict=True):
        if name == "fit" and len(actual) > 1:
            name = f"R² = {r2_score(actual, values, sample_weight=weight):.3f}"
        dots(ax, actual, values, label=name, **style)
    ends = [actual.min(), actual.max()]
    ax.plot(ends, ends, color=BLACK, linewidth=1, label="predicted = actual")
    ax.set(xlabel=f"actual {target}", ylabel=f"predicted {target}")
    legend(ax)
    return ax


def residuals(model: Any, X: Any = None, y: Any = None, ax: Axes | None = None) -> Axes:
    """Residuals y − f(x) against predicted values. The parameters are those of :func:`predicted`.

    Examples
    --------
    >>> import convexreg as cr
    >>> residuals(cr.LeastSquares().fit([[-2], [1], [4]], [1, 5, 6])).get_xlabel()
    'predicted y'
    """
    target, actual, _, curves = _predictions(model, X, y, "residuals")

    ax = axes(ax)
    for (name, values), style in zip(curves.items(), dot_styles(len(curves)), strict=True):
        dots(ax, values, actual - values, label=name, **style)
    ax.axhline(0.0, color=BLACK, linewidth=1)
    ax.set(xlabel=f"predicted {target}", ylabel="residual (actual − predicted)")
    if len(curves) > 1:
        legend(ax)
    return ax


def _predictions(model: Any, X: Any, y: Any, plot: str) -> tuple[str, Array, Array, dict[str, Array]]:
    """The target's label, its values, the rows' weights, and the predictions of each curve by its name."""
    if (X is None) != (y is None):
        raise ValueError(f"cr.plot.{plot} needs both X and y, or neither for the training rows.")
    if X is None:
        reading.require_model(model, plot, wanted="any regressor if X and y are given, or else a convexreg model")
        data = reading.training_rows(model)
        residual = model.result_.with_rows().residual[reading.counted(model)]
        values = data.y[:, None] - residual.reshape(len(data.y), -1)
        names = reading.curve_names(model)
    else:
        values = np.asarray(model.predict(X))
        data = training_data(values, y, allow_1d=True)  # checks y against the predictions
        values = values.reshape(len(data.y), -1)
        names = _column_names(model, values.shape[1])
    return plain(data.target), data.y, data.weight, dict(zip(names, values.T, strict=True))


def _column_names(model: Any, count: int) -> list[str]:
    """A label for each column of ``model.predict``."""
    if hasattr(model, "quantile") and np.size(model.quantile) == count:
        return [f"quantile {level:g}" for level in np.ravel(model.quantile)]
    return ["fit"] if count == 1 else [f"column {k}" for k in range(count)]
