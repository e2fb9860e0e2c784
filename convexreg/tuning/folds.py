"""One fold's rows, prepared once for all the members of a family."""

import threading
from collections.abc import Mapping, Set, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import utils
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, indexable

from ..arrays import Array, Matrix
from ..data import Data, as_matrix, training_data
from ..fitting.refitter import Refitter
from ..fitting.result import Fit
from ..lazy import cached_property
from ..model import Model
from .callbacks import Watched, has_callbacks
from .families import Family, prefix_of


@dataclass(frozen=True)
class Arguments:
    """The arguments of the search's ``fit``, as the user gave them."""

    X: Any
    y: Any
    fit_parameters: dict[str, Any]
    score_parameters: dict[str, dict[str, Any]]  # by metric

    def at(self, parameters: dict[str, Any], rows: Array) -> dict[str, Any]:
        """The parameters, with those that have an entry for each row cut down to ``rows``."""
        return {
            name: _take(indexable(value)[0], rows) if _length(value) == _length(self.X) else value
            for name, value in parameters.items()
        }


def fit_whole(estimator: Any, X: Any, y: Any, parameters: dict[str, Any], task: Watched) -> None:
    """Call the estimator's own ``fit``. A search without targets passes none."""
    with task.running(estimator, X, y, parameters.get("sample_weight")):
        estimator.fit(*([X] if y is None else [X, y]), **parameters)


def _take(values: Any, rows: Array) -> Any:
    """Rows by position, in the user's own kind of container."""
    if isinstance(values, np.ndarray):
        return values[rows]
    return utils._safe_indexing(values, rows)  # public and documented, despite its name


def _length(value: Any) -> int | None:
    if hasattr(value, "shape"):
        return next(iter(value.shape), None)
    return len(value) if isinstance(value, Sized) and not isinstance(value, str | Mapping | Set) else None


class Shared:
    """What the folds of a family have in common: the checked rows and, within ``cache_size``, their kernel.

    The first fold to ask computes it. A copy that is sent to another process computes its own.
    """

    def __init__(self, family: Family, inputs: Arguments) -> None:
        self.family = family
        self.inputs = inputs
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Shared"], tuple[Family, Arguments]]:
        return Shared, (self.family, self.inputs)

    def rows(self) -> tuple[Data | None, Refitter | None]:
        """All the rows and their refitter, or None for what each fold has to make itself."""
        with self._lock:
            return self._rows

    @cached_property
    def _rows(self) -> tuple[Data | None, Refitter | None]:
        data = self._data()
        return data, None if data is None else self._refitter(data)

    def _data(self) -> Data | None:
        inputs, last = self.inputs, self.family.last
        if last is not self.family.estimator or get_tags(last).input_tags.pairwise:
            return None
        try:
            weight = inputs.fit_parameters.get("sample_weight")
            return training_data(inputs.X, inputs.y, weight, allow_1d=last.basis is not None)
        except (ValueError, TypeError):
            return None  # only the folds that hold the bad rows fail

    def _refitter(self, data: Data) -> Refitter | None:
        model = next(model for model in self.family.models.values() if isinstance(model, Model))
        kernel, options = model.term.kernel, self.family.last.to_options()
        if kernel is None or data.kept is not None or 8 * len(data.y) ** 2 > 1e6 * options.cache_size:
            return None
        if isinstance(kernel.kernel, str) and kernel.gamma == "scale":  # each fold has its own γ
            return None
        return Refitter.of(model, data, options) if kernel.resolved(data.X, data.weight).semidefinite else None


class Part:
    """The training or the test rows of a fold."""

    def __init__(self, fold: "Fold", rows: Array) -> None:
        self.fold, self.rows = fold, rows
        self.score_parameters = {name: fold.inputs.at(own, rows) for name, own in fold.inputs.score_parameters.items()}

    @cached_property
    def X(self) -> Any:
        """The user's X. A precomputed kernel keeps the columns of the training rows."""
        X = _take(self.fold.inputs.X, self.rows)
        if not get_tags(self.fold.family.estimator).input_tags.pairwise:
            return X
        if np.ndim(X) != 2 or np.shape(X)[1] != _length(self.fold.inputs.X):
            raise ValueError("A precomputed kernel must be a square matrix of all the rows.")
        return utils._safe_indexing(X if hasattr(X, "shape") else np.asarray(X), self.fold.train.rows, axis=1)

    @cached_property
    def y(self) -> Any:
        """The user's y."""
        return None if self.fold.inputs.y is None else _take(self.fold.inputs.y, self.rows)

    @cached_property
    def arrays(self) -> tuple[Matrix, Array]:
        """X as the last step's function takes it, and y."""
        whole, head = self.fold.shared.rows()[0], self.fold.head
        if whole is not None:
            return whole.X[self.rows], whole.y[self.rows]
        X = self.X
        for _, step in head.steps if head else []:  # Pipeline.transform refuses a last step that keeps no state
            X = X if step in (None, "passthrough") else step.transform(X)
        data = training_data(as_matrix(X, allow_1d=self.fold.family.last.basis is not None), self.y)
        return data.X, data.y


class Fold:
    """A split of the rows. ``prepare`` fits the preprocessing and builds the last step's design."""

    head: Pipeline | None = None  # the fitted steps before the last
    data: Data
    refitter: Refitter

    def __init__(self, shared: Shared, train: Array, test: Array) -> None:
        self.shared, self.family, self.inputs = shared, shared.family, shared.inputs
        self.train, self.test = Part(self, train), Part(self, test)
        self.fit_parameters = self.inputs.at(self.inputs.fit_parameters, train)

    @property
    def can_share(self) -> bool:
        """Whether the last step is ours, and is asked for nothing but weights."""
        prefix = prefix_of(self.family.estimator)
        if not self.family.is_ours or getattr(self.family.estimator, "transform_input", None):
            return False
        if has_callbacks(self.family.estimator):
            return False
        own = [name for name in self.fit_parameters if name.startswith(prefix) or "__" not in name]
        return own in ([], [f"{prefix}sample_weight"])

    def prepare(self, model: Model) -> None:
        """Do the work that does not depend on the objective, for any member of the family."""
        whole, refitter = self.shared.rows()
        if refitter is not None:
            self.refitter = refitter.take(self.train.rows)
            self.data = self.refitter.design.data
            return
        usable = whole is not None and whole.weight[self.train.rows].any()
        self.data = whole.take(self.train.rows) if whole is not None and usable else self._preprocessed()
        self.refitter = Refitter.of(model, self.data, self.family.last.to_options())

    def _preprocessed(self) -> Data:
        estimator, parameters = self.family.estimator, dict(self.fit_parameters)
        weight = parameters.pop(f"{prefix_of(estimator)}sample_weight", None)
        X = self.train.X
        if type(estimator) is Pipeline and len(estimator) > 1:
            self.head = clone(estimator[:-1])
            X = self.head.fit_transform(X, self.train.y, **parameters)
        return training_data(X, self.train.y, weight, allow_1d=self.family.last.basis is not None)

    def fitted(self, place: int, result: Fit) -> Any:
        """The estimator that ``fit`` would have left, for a scorer that looks at it."""
        model = self.family.last.with_params(**self.family.members[place]).adopt(result.on(self.data))
        if type(self.family.estimator) is not Pipeline:
            return model
        return Pipeline([*(self.head.steps if self.head else []), (self.family.estimator.steps[-1][0], model)])
