"""What the plots read from a model."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array, dense
from ..data import Data
from ..estimators.regressor import Regressor
from ..estimators.tabular import Tabular
from ..losses import Pinball

CURVE_POINTS = 2_000  # more than a figure has pixels across, so that a fast wave is not aliased


def require_model(
    model: Any, plot: str, kinds: type | tuple[type, ...] = Tabular, wanted: str = "a convexreg model"
) -> None:
    """Refuse anything but the kinds of model that a plot can draw."""
    if isinstance(model, kinds):
        check_is_fitted(model)
        return
    remedy = ""
    if hasattr(model, "steps"):
        remedy = " Pass its last step, pipeline[-1]."
    elif hasattr(model, "best_estimator_"):
        remedy = " Pass its best_estimator_."
    elif isinstance(model, Tabular):
        remedy = " cr.plot.fit and cr.plot.residuals take any model."
    raise TypeError(f"cr.plot.{plot} draws {wanted}; got {type(model).__name__}.{remedy}")


def counted(model: Regressor) -> Array | slice:
    """An index for the training rows that took part in the fit: a row of weight zero is as if dropped."""
    kept = model.result_.with_rows().data.kept
    return slice(None) if kept is None else kept


def training_rows(model: Regressor) -> Data:
    """The rows that took part in the fit."""
    return model.result_.with_rows().data.take(counted(model))


def has_one_input(model: Regressor) -> bool:
    """Whether the fit is a curve over one axis."""
    return model.n_features_in_ == 1 and not get_tags(model).input_tags.pairwise


def only_input(data: Data) -> Array:
    """The values of the one column."""
    return dense(data.X)[:, 0]


def curve(model: Regressor) -> tuple[Array, Array]:
    """Points across the input's range, and the fit there. Quantile levels are columns, in rising order."""
    x = only_input(training_rows(model))
    grid = np.linspace(x.min(), x.max(), CURVE_POINTS)
    return grid, model.result_.function(grid[:, None])


def curve_names(model: Regressor) -> list[str]:
    """A label for each column of :func:`curve`."""
    if not isinstance(model, Regressor):
        count = model.result_.residual[0].size
        return ["fit"] if count == 1 else [f"column {k}" for k in range(count)]
    return [f"quantile {loss.hi:g}" if isinstance(loss, Pinball) else "fit" for loss in model.result_.model.losses]


def require_one_curve(model: Regressor, plot: str) -> None:
    """Refuse a joint fit of several quantile levels."""
    if (count := len(curve_names(model))) > 1:
        raise ValueError(
            f"cr.plot.{plot} draws one curve, and this model has {count} quantile levels. "
            "Fit one level, or use cr.plot.fit."
        )
