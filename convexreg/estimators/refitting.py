"""The questions that are answered by fitting again."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data import as_weights, common_labels
from ..errors import IndefiniteKernelWarning, RankWarning, WideTubeWarning
from ..fitting.fitted import Fitted
from ..fitting.result import Fit, Training
from ..inspection import influence, intervals, paths, refits
from ..parameters import check_parameters
from ..threads import own_threads
from .base import Model

OBJECTIVE_PARAMETERS = ("C", "epsilon", "alpha", "l1_ratio", "nu", "delta", "quantile")


def design_key(parameters: Mapping[str, Any]) -> tuple[bool, ...]:
    """Objectives with equal keys can share a Training. Only a penalty of zero changes how the rows enter."""
    return tuple(np.isscalar(value := parameters.get(name)) and value == 0 for name in ("alpha", "l1_ratio"))


@contextmanager
def _refitting() -> Iterator[None]:
    """The model's own fit has said what is unusual about it, so the refits do not say it again."""
    with own_threads, warnings.catch_warnings():
        for category in (IndefiniteKernelWarning, RankWarning, WideTubeWarning):
            warnings.simplefilter("ignore", category)
        yield


class Refitting(Model):
    """Paths, left-out fits and prediction intervals."""

    def path(self, parameter: str, values: Any = None, show: str | None = None) -> pd.DataFrame:
        """Fit the training rows again along one parameter, each fit starting from the last.

        Parameters
        ----------
        parameter : {"C", "epsilon", "alpha", "quantile", "nu", "delta", "l1_ratio"}
        values : list of float, optional
            By default about twenty, over the range in which the parameter matters.
        show : {"coefficients", "multipliers", "regions"}, optional
            By default the coefficients if the model has them, and otherwise each row's multiplier.

        Returns
        -------
        DataFrame
            A row for each value, with ``objective``, ``n_support`` and a column for each term or row.

        Examples
        --------
        >>> import convexreg as cr
        >>> model = cr.Ridge().fit([[-2], [1], [4]], [1, 5, 6])
        >>> model.path("alpha", [2, 12])["x"].round(9).tolist()
        [0.75, 0.5]
        """
        fitted, twin = self._fitted, self._as_fitted()
        known = [name for name in OBJECTIVE_PARAMETERS if name in vars(twin)]
        if parameter not in known:
            advice = f"Choose one of {known}, or use" if known else "Its objective has no parameter. Use"
            raise ValueError(
                f"{type(self).__name__} has no path along {parameter!r}. {advice} GridSearch to compare settings."
            )
        kind = paths.kind_of(show, fitted.fit)
        if values is None:
            values = paths.default_values(parameter, getattr(twin, parameter), fitted)
        if np.ndim(values) != 1 or not len(values):
            raise ValueError(f"values must be a list of at least one value of {parameter}; got {values!r}.")
        models = [twin._varied({parameter: value}) for value in values]
        with _refitting():
            return paths.path_table(pd.Index(values, name=parameter), self._fits_of(models), kind)

    def leave_one_out(self) -> pd.DataFrame:
        """What happens when each training row in turn is left out of the fit.

        The kernel (with its γ) and the basis stay as they were fitted.

        Returns
        -------
        DataFrame
            On the user's index. ``residual`` is y less the prediction of the fit without the row.
            ``influence`` is the root mean square change of the predictions on the training rows, in the units
            of y. A squared loss also gives ``leverage`` and ``cooks_distance``.

        Examples
        --------
        >>> import convexreg as cr
        >>> model = cr.LeastSquares().fit([[-2], [1], [4]], [1, 5, 6])
        >>> model.leave_one_out()["residual"].round(9).tolist()
        [-3.0, 1.5, -3.0]
        """
        fitted, twin = self._fitted, self._as_fitted()
        with _refitting():
            return influence.leave_one_out(fitted, twin._refit, own_loss=twin._custom() is not None)

    def predict_interval(self, X: Any, level: float = 0.9, sample_weight: Any = None) -> pd.DataFrame:
        """An interval for a new observation at each row of X, as the columns ``lower`` and ``upper``.

        Unconstrained least squares gives the t interval. Every other model gives the conformal CV+ interval
        from ten cross-validated fits, which are made on the first call and kept. It assumes only that new
        rows are drawn as the training rows were, and ``level`` is its coverage on average over them.

        ``sample_weight`` gives the new rows' precisions for the t interval, on the scale of the weights of the
        fit. By default a new row has the mean weight of the training rows.

        Examples
        --------
        >>> import convexreg as cr
        >>> model = cr.LeastSquares().fit([[-2], [1], [4]], [1, 5, 6])
        >>> model.predict_interval([[1]], level=0.5).round(3)
           lower  upper
        0  2.586  5.414
        """
        check_parameters(level=level)
        result, twin = self._result, self._as_fitted()
        rows = self._new_rows(X)
        index = common_labels({"X": X, "sample_weight": sample_weight})
        if result.inverse is not None and not result.objective.l2:
            weight = None if sample_weight is None else as_weights(sample_weight, rows.shape[0], index)
            lower, upper = intervals.t_interval(result, twin.fit_intercept, rows, level, weight)
        elif sample_weight is not None:
            raise ValueError(
                "Only the t interval of unconstrained least squares takes the weights of new rows. This model "
                "gives a conformal interval, in which each row counts once. Leave out sample_weight."
            )
        else:
            rank = intervals.conformal_rank(int(np.count_nonzero(self._fitted.data.weight)), level)
            lower, upper = self._held_out().interval(rows, rank)
        return pd.DataFrame({"lower": lower, "upper": upper}, index)

    def _held_out(self) -> intervals.HeldOut:
        """The cross-validated fits. They are kept with the training rows, and so go when those do."""
        fitted, twin = self._fitted, self._as_fitted()
        data = fitted.data

        def fit_without(rows: Array) -> Fit:
            weight = data.weight.copy()
            weight[rows] = 0.0
            start = refits.restricted(fitted.fit, weight[data.weight > 0].nonzero()[0])
            return twin._refit(twin._structured()._training(replace(data, weight=weight)), start)

        if "held_out" not in vars(fitted):
            with _refitting():
                vars(fitted)["held_out"] = intervals.HeldOut.of(data, fit_without)
        return vars(fitted)["held_out"]

    def _fits_of(self, models: list[Self]) -> Iterator[Fitted]:
        """The fit of each model to this one's rows."""
        data = self._fitted.data
        for _, group in groupby(models, lambda model: design_key(vars(model))):
            alike = list(group)
            training = alike[0]._structured()._training(data)
            result = None
            for model in alike:
                result = model._refit(training, result)
                yield Fitted(data, result, model.fit_intercept)

    def _varied(self, parameters: dict[str, Any]) -> Self:
        """A copy of this unfitted model with other parameters, checked. It is far cheaper than a clone."""
        check_parameters(**{k: v for k, v in parameters.items() if v is not None or k not in self._automatic})
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self), **parameters)
        return twin

    @property
    def _runs_freely(self) -> bool:
        """Whether any way to the optimum will do. A named solver or an iteration limit asks for one way."""
        return self.solver != "osqp" and self.max_iter in (-1, None) and self._custom() is None

    def _structured(self) -> Self:
        """This unfitted model, set to take the structured route at any size if it may."""
        return self._varied({"solver": "structured", "verbose": False}) if self._runs_freely else self

    def _refit(self, training: Training, start: Fit | None) -> Fit:
        """The function that ``fit`` would find, reached from a similar fit to the same rows."""
        if not self._runs_freely:
            return self._solve(training)
        if start is not None and "delta" not in vars(self):
            start = refits.rescaled(start, self._objective(training))
        result = self._structured()._solve(training, start)
        if refits.is_unique(result, training.data.weight, training.intercept):
            return result
        return self._solve(training)
