"""The unit of parallel work: every member of one family, fitted and scored on one fold."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from ..arrays import Array
from ..fitting.refitter import binding_level
from ..fitting.result import Fit
from ..fitting.sweep import Sweep
from ..inspection.remarks import warn_if_unusual
from ..model import Model
from ..threads import own_threads
from .callbacks import Watched
from .families import prefix_of
from .folds import Fold, Part, Shared, fit_whole
from .scoring import SINGLE, Metric


@dataclass
class Outcome:
    """One candidate on one fold. A score that is missing could not be computed."""

    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # by "test" or "train", then by metric
    fit_time: float = 0.0
    score_time: float = 0.0
    fit_error: str = ""
    score_error: str = ""
    binding_level: float = np.inf
    constant: bool = False


@dataclass(frozen=True)
class Scoring:
    """How fits are scored, and what happens when one fails."""

    metrics: dict[str, Metric]
    train_score: bool
    raises: bool
    config: dict[str, Any]  # scikit-learn's, which a worker does not inherit


def evaluate(
    shared: Shared, train: Array, test: Array, scoring: Scoring, watched: dict[int, Watched]
) -> dict[int, Outcome]:
    """The outcome of each member, under its place in the grid. Callbacks watch whole fits, which share nothing."""
    with own_threads, config_context(**scoring.config):
        task = _Task(Fold(shared, train, test), scoring)
        if task.fold.can_share and not watched:
            task.fit_together()
        else:
            task.fit_separately(watched)
    return task.outcomes


class _Task:
    def __init__(self, fold: Fold, scoring: Scoring) -> None:
        self.fold, self.scoring, self.family = fold, scoring, fold.family
        self.outcomes = {place: Outcome() for place in self.family.members}
        self.parts = {"test": fold.test} | ({"train": fold.train} if scoring.train_score else {})

    @contextmanager
    def fitting(self, *places: int) -> Iterator[None]:
        """Charge the time of a block, and any error in it, to these candidates."""
        began, error = perf_counter(), ""
        try:
            yield
        except Exception as exception:
            error = self.describe(exception)
        for place in places:
            self.outcomes[place].fit_time += (perf_counter() - began) / len(places)
            self.outcomes[place].fit_error = error

    def describe(self, exception: Exception) -> str:
        if self.scoring.raises:
            raise exception
        return "".join(traceback.format_exception_only(exception)).strip()

    def fit_separately(self, watched: dict[int, Watched]) -> None:
        for place, parameters in self.family.members.items():
            own = {prefix_of(self.family.estimator) + name: value for name, value in parameters.items()}
            estimator, train = clone(self.family.estimator), self.fold.train
            if own:
                estimator.set_params(**clone(own, safe=False))
            with self.fitting(place):
                fit_whole(estimator, train.X, train.y, self.fold.fit_parameters, watched.get(place, Watched()))
            self.score_model(place, estimator)

    def fit_together(self) -> None:
        models, fold = {}, self.fold
        for place, model in self.family.models.items():
            if isinstance(model, Model):
                models[place] = model
            else:
                self.outcomes[place].fit_error = self.describe(model)
        if not models:
            return
        first = next(iter(models))
        with self.fitting(*models):
            fold.prepare(models[first])
        if self.outcomes[first].fit_error:
            return
        if not any(map(self.needs_estimator, models)):
            if sweep := fold.refitter.sweep(list(models.values())):
                self.sweep(sweep, models)
            else:
                self.along_path(models)
        self.fit_in_turn({place: model for place, model in models.items() if not self.outcomes[place].scores})

    def sweep(self, sweep: Sweep, models: dict[int, Model]) -> None:
        """Solve the members' problems directly, and score those that are certified from one pass over the kernel."""
        fits, found = {}, {}
        for place, model in models.items():
            with self.fitting(place):
                found[place] = sweep.point_for(model)
        problems, points = [problem for problem, _ in found.values()], [point for _, point in found.values()]
        verdicts = sweep.certified(problems, points)
        for place in found:
            solved = None
            with self.fitting(place):
                solved = next(verdicts, None)
            if solved is not None and solved.point.beta.any():  # a Fit has a warning for a constant model
                fits[place] = solved
                self.outcomes[place].binding_level = binding_level(models[place], solved.point.beta, sweep.weight)
        predict = cache(lambda part: np.ascontiguousarray(sweep.function([*fits.values()])(part.arrays[0]).T))
        scored: dict[int, Outcome] = {}  # by solution: candidates that share one share its scores
        for k, (place, solved) in enumerate(fits.items()):
            if (same := scored.setdefault(id(solved.point), self.outcomes[place])) is self.outcomes[place]:
                self.score_predictions(place, lambda part, k=k: predict(part)[k])
            else:
                self.outcomes[place].scores, self.outcomes[place].score_error = same.scores, same.score_error

    def along_path(self, models: dict[int, Model]) -> None:
        """Solve lassos or ridges together, and score those that are certified from one product with their rows."""
        path, places = None, list(models)
        with self.fitting(*places):
            path = self.fold.refitter.path(list(models.values()))
        if path is None or not (certified := path.certified):
            return
        predict = cache(lambda part: np.ascontiguousarray(path.function(certified)(part.arrays[0]).T))
        for k, n_terms in enumerate(np.count_nonzero(path.V[certified, 1:], axis=1).tolist()):
            self.outcomes[places[certified[k]]].constant = not n_terms
            self.score_predictions(places[certified[k]], lambda part, k=k: predict(part)[k])

    def fit_in_turn(self, models: dict[int, Model]) -> None:
        """Each fit starts from the one before it."""
        result: Fit | None = None
        for place, model in models.items():
            outcome = self.outcomes[place]
            with self.fitting(place):
                result = self.fold.refitter.fit(model, result)
                warn_if_unusual(result)
            if outcome.fit_error or result is None:
                continue
            if not model.loss.q:
                outcome.binding_level = binding_level(result.model, result.beta, result.data.weight)
            outcome.constant = not result.require_evidence().w.any()
            if self.needs_estimator(place):
                self.score_model(place, self.fold.fitted(place, result))
            else:
                self.score_predictions(place, cache(lambda part, f=result.function: f(part.arrays[0])))

    def needs_estimator(self, place: int) -> bool:
        several_curves = not np.isscalar(
            self.family.members[place].get("quantile", getattr(self.family.last, "quantile", 0))
        )
        return several_curves or any(metric.needs_model for metric in self.scoring.metrics.values())

    def score_model(self, place: int, estimator: Any) -> None:
        self.score(place, lambda metric, part, metadata: metric.of_model(estimator, part.X, part.y, metadata))

    def score_predictions(self, place: int, predict: Callable[..., Array]) -> None:
        self.score(place, lambda metric, part, metadata: metric.of_predictions(part.arrays[1], predict(part), metadata))

    def score(self, place: int, value: Callable[[Metric, Part, dict[str, Any]], Any]) -> None:
        outcome = self.outcomes[place]
        if outcome.fit_error:
            return
        for side, part in self.parts.items():
            began, scores = perf_counter(), outcome.scores.setdefault(side, {})
            for name, metric in self.scoring.metrics.items():
                try:
                    found = value(metric, part, part.score_parameters[name])
                except Exception as exception:
                    outcome.score_error = self.describe(exception)
                else:
                    scores.update(_numbers(found if isinstance(found, dict) and name == SINGLE else {name: found}))
            if side == "test":
                outcome.score_time = perf_counter() - began


def _numbers(scores: dict[str, Any]) -> dict[str, float]:
    for name, value in scores.items():
        if not isinstance(value, float) and (np.size(value) != 1 or np.asarray(value).dtype.kind not in "fiub"):
            raise ValueError(f"scoring must return a number; got {value!r} for {name!r}.")
    return {name: value if isinstance(value, float) else np.asarray(value).item() for name, value in scores.items()}
