"""scikit-learn's scorers, with the common ones computed straight from the predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing

from ..arrays import Array, Numbers
from ..errors import warn

SINGLE = "score"  # the name that a lone metric has in cv_results_


def _r2(y: Array, error: Array, share: Array) -> float | None:
    if len(y) < 2 or y[0] == y[-1] and y.min() == y.max():
        return None  # scikit-learn has conventions and a warning for these
    total = share.dot((y - share.dot(y)) ** 2)
    return 1 - share.dot(error**2) / total if total > 0 else None


# Each takes the targets, the errors and weights that sum to 1. A scorer spends far longer checking its input.
_DIRECT: dict[str, Callable[[Array, Array, Array], Numbers | None]] = {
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
    needs_model: bool  # whether the scorer may look at more than the predictions

    def of_predictions(self, y: Array, predicted: Array, parameters: dict[str, Any]) -> Any:
        """The score of one curve's predictions, for a metric that does not need the model."""
        given = parameters.get("sample_weight")
        weight = np.ones(len(y)) if given is None else np.asarray(given, float)
        direct, total = _DIRECT.get(self.name or "r2"), weight.sum()
        if direct and total and (value := direct(y, y - predicted, weight / total)) is not None:
            return value
        return self.of_model(_Echo(), predicted, y, parameters)

    def of_model(self, model: Any, X: Any, y: Any, parameters: dict[str, Any]) -> Any:
        """The score of a fitted model. A search without targets passes none."""
        return self.scorer(model, X, **parameters) if y is None else self.scorer(model, X, y, **parameters)


def metrics_of(estimator: Any, scoring: Any) -> dict[str, Metric]:
    """The metrics that ``scoring`` asks for, by their names in ``cv_results_``."""
    named = {SINGLE: scoring}
    if is_several(scoring):
        check_scoring(estimator, scoring)
        named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    routes = get_config()["enable_metadata_routing"] and isinstance(estimator, Pipeline)  # in its own score method
    return {
        key: Metric(check_scoring(estimator, entry), entry, callable(entry) or entry is None and routes)
        for key, entry in named.items()
    }


def routed_metadata(estimator: Any, scoring: Any, metadata: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By metric, what it asked for of the metadata that the search routed to its scoring as a whole."""
    if not is_several(scoring):
        return {SINGLE: dict(metadata)}
    routed = process_routing(check_scoring(estimator, scoring), "score", **metadata)
    return {name: dict(routed[name]["score"]) for name in scoring}


def weights_by_metric(estimator: Any, metrics: dict[str, Metric], weight: Any) -> dict[str, dict[str, Any]]:
    """Without metadata routing, a metric gets the weights if its function names them, and a warning if not."""
    metadata: dict[str, dict[str, Any]] = {name: {} for name in metrics}
    if weight is None:
        return metadata
    for name, metric in metrics.items():
        # The scorers of make_scorer all have one signature, and offer no public way to the function that they wrap.
        function = estimator.score if metric.name is None else getattr(metric.scorer, "_score_func", metric.scorer)
        if "sample_weight" in signature(function).parameters:
            metadata[name]["sample_weight"] = weight
        else:
            warn(
                f"The scoring {f'{name}=' * (name != SINGLE)}{metric.scorer} does not support sample_weight, so the "
                "fits are weighted and these scores are not. Use a metric that takes sample_weight.",
                UserWarning,
            )
    return metadata


def is_several(scoring: Any) -> bool:
    """Whether ``scoring`` is a collection of metrics."""
    return isinstance(scoring, list | tuple | set | dict)
