"""scikit-learn's scorers, with the common ones computed straight from the predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring

from ..arrays import Array

SINGLE = "score"  # the name that a lone metric has in cv_results_


def _r2(y: Array, error: Array, share: Array) -> float | None:
    if len(y) < 2 or y[0] == y[-1] and y.min() == y.max():
        return None  # scikit-learn has conventions and a warning for these
    total = share.dot((y - share.dot(y)) ** 2)
    return 1 - share.dot(error**2) / total if total > 0 else None


# Each takes the targets, the errors and weights that sum to 1. A scorer spends far longer checking its input.
_DIRECT: dict[str, Callable[[Array, Array, Array], Any]] = {
    "r2": _r2,
    "neg_mean_squared_error": lambda y, error, share: -(share @ error**2),
    "neg_root_mean_squared_error": lambda y, error, share: -np.sqrt(share @ error**2),
    "neg_mean_absolute_error": lambda y, error, share: -(share @ np.abs(error)),
}


class _Echo(RegressorMixin, BaseEstimator):
    """Hands ready predictions to a scorer, which asks an estimator for them."""

    def predict(self, X: Array) -> Array:
        return X


@dataclass(frozen=True)
class Metric:
    """A scorer, with its scikit-learn name if it has one. The estimator's own ``score`` is named None."""

    scorer: Any
    name: Any

    @property
    def needs_model(self) -> bool:
        """Whether the scorer may look at more than the predictions."""
        return callable(self.name)

    def of_predictions(self, y: Array, predicted: Array, parameters: dict[str, Any]) -> Any:
        """The score of one curve's predictions, for a metric that does not need the model."""
        weight = np.asarray(parameters["sample_weight"], float) if "sample_weight" in parameters else np.ones(len(y))
        direct, total = _DIRECT.get(self.name or "r2"), weight.sum()
        if direct and total and (value := direct(y, y - predicted, weight / total)) is not None:
            return value
        return self.of_model(_Echo(), predicted, y, parameters)

    def of_model(self, model: Any, X: Any, y: Any, parameters: dict[str, Any]) -> Any:
        """The score of a fitted model. As in GridSearchCV, a scorer that takes no weights goes without."""
        try:
            return self.scorer(model, X, y, **parameters)
        except TypeError as error:
            if "sample_weight" not in parameters or "sample_weight" not in str(error):
                raise
        return self.scorer(model, X, y, **{k: v for k, v in parameters.items() if k != "sample_weight"})


def metrics_of(estimator: Any, scoring: Any) -> dict[str, Metric]:
    """The metrics that ``scoring`` asks for, by their names in ``cv_results_``."""
    if not is_several(scoring):
        return {SINGLE: Metric(check_scoring(estimator, scoring), scoring)}
    check_scoring(estimator, scoring)
    named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    return {key: Metric(check_scoring(estimator, entry), entry) for key, entry in named.items()}


def is_several(scoring: Any) -> bool:
    """Whether ``scoring`` is a collection of metrics."""
    return isinstance(scoring, list | tuple | set | dict)
