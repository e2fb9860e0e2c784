"""What the plots read from a model."""

from typing import Any

import numpy as np

from ..arrays import Array, dense
from ..data import Data
from ..estimators.regressor import Regressor

CURVE_POINTS = 2_000  # more than a figure has pixels across, so that a fast wave is not aliased


def require_model(model: Any, plot: str, kinds: Any = Regressor, wanted: str = "a convexreg model") -> None:
    """Refuse anything but the kinds of model that a plot can draw."""
    if isinstance(model, kinds):
        return
    remedy = ""
    if hasattr(model, "steps"):
        remedy = " Pass its last step, pipeline[-1]."
    elif hasattr(model, "best_estimator_"):
        remedy = " Pass its best_estimator_."
    elif isinstance(model, Regressor):
        remedy = " cr.plot.fit and cr.plot.residuals take any model."
    raise TypeError(f"cr.plot.{plot} draws {wanted}; got {type(model).__name__}.{remedy}")


def counted(model: Regressor) -> Any:
    """An index for the training rows that took part in the fit: a row of weight zero is as if dropped."""
    kept = model._fitted.data.kept
    return slice(None) if kept is None else kept


def training_rows(model: Regressor) -> Data:
    """The rows that took part in the fit."""
    return model._fitted.data.take(counted(model))


def has_one_input(model: Regressor) -> bool:
    """Whether the fit is a curve over one axis."""
    return model.n_features_in_ == 1 and not model._as_fitted()._is_precomputed


def only_input(data: Data) -> Array:
    """The values of the one column."""
    return dense(data.X)[:, 0]


def curve(model: Regressor) -> tuple[Array, Array]:
    """Points across the input's range, and the fit there. Quantile levels are columns, in rising order."""
    x = only_input(training_rows(model))
    grid = np.linspace(x.min(), x.max(), CURVE_POINTS)
    return grid, model._result.predictor(grid[:, None])


def curve_names(model: Regressor) -> list[str]:
    """A label for each column of :func:`curve`."""
    levels = getattr(model._as_fitted(), "quantile", None)
    if levels is None:
        return ["fit"]
    return [f"quantile {level:g}" for level in np.sort(np.ravel(levels))]


def require_one_curve(model: Regressor, plot: str) -> None:
    """Refuse a joint fit of several quantile levels."""
    if (count := len(curve_names(model))) > 1:
        raise ValueError(
            f"cr.plot.{plot} draws one curve, and this model has {count} quantile levels. "
            "Fit one level, or use cr.plot.fit."
        )
