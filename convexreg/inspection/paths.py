"""A model's fits along one parameter, and its solver's iterates, as tables."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from ..arrays import Array
from ..fitting.binding import bind, restored
from ..fitting.fit import fit as solved
from ..fitting.refitter import Refitter, design_key
from ..fitting.result import DualOfRows, Fit
from ..fitting.task import Task
from ..model import Model
from ..solvers.history import History
from ..solvers.trace import Trace
from .tables import REGIONS

KINDS = ("coefficients", "multipliers", "regions")
N_VALUES = 21


def default_values(parameter: str, value: float, fit: Fit) -> Array:
    """A range over which the parameter matters, given its present value."""
    if parameter in ("quantile", "nu", "l1_ratio"):
        return np.arange(1, 20) / 20
    if parameter == "epsilon":  # a tube of half the range covers every row
        return np.linspace(0, np.ptp(fit.data.y[fit.data.weight > 0]) / 2 or 1.0, N_VALUES)
    if parameter == "delta":
        value = fit.model.loss.hi
    if parameter == "alpha" and fit.model.l1:
        return value * (_emptying_factor(fit) or 1.0) * np.logspace(-3, 0, N_VALUES)
    return (value or 1.0) * np.logspace(-2, 2, N_VALUES)


def _emptying_factor(fit: Fit) -> float:
    """The multiple of the present L1 penalty that removes every coefficient."""
    return float(fit.model.C * np.abs(restored(fit).explicit().columns.correlation).max() / fit.model.l1)


def kind_of(show: str | None, fit: Fit) -> str:
    """What the table will hold, if the model has it."""
    if show is None:
        return "multipliers" if fit.coef is None else "coefficients"
    if show not in KINDS:
        raise ValueError(f"show must be one of {KINDS}; got {show!r}.")
    if show == "coefficients" and fit.coef is None:
        raise ValueError("A model with a nonlinear kernel has no coefficients. Use show='multipliers'.")
    if show == "regions" and not fit.model.loss.has_regions:
        raise ValueError("A squared loss has no tube, so its rows have no regions. Use show='multipliers'.")
    return show


def fits_along(models: list[Model], fit: Fit) -> Iterator[Fit]:
    """The fit of each model to the rows of ``fit``, each from the one before."""
    for _, group in groupby(models, design_key):
        alike, found = list(group), None
        refitter = Refitter.of(alike[0], fit.data, fit.trace.options, quiet=True)
        together = refitter.path(alike)
        ready = set(together.certified if together else ())
        for place, model in enumerate(alike):
            along = together.fit(place, Trace(refitter.options)) if together and place in ready else None
            found = along or refitter.fit(model, found)
            yield found.on(fit.data)


def path_table(index: pd.Index, fits: Iterable[Fit], kind: str) -> pd.DataFrame:
    """A row for each fit. The fits are read one at a time, and none is kept."""
    totals, details = [], []
    for fit in fits:
        totals.append((fit.certificate.primal_objective, _support_size(fit)))
        details.append(_detail(fit, kind).T.ravel())
    values = np.array(REGIONS, object)[np.array(details)] if kind == "regions" else np.array(details)
    parts = [
        pd.DataFrame(totals, columns=["objective", "n_support"]),
        pd.DataFrame(values, columns=_labels(fit, kind), dtype=values.dtype),
    ]
    table = pd.concat(parts, axis=1).set_axis(index)
    table.attrs["show"] = kind
    return table


def _support_size(fit: Fit) -> int:
    """Terms with a coefficient if the loss is smooth, and otherwise rows with a multiplier."""
    if fit.model.loss.q and fit.coef is not None:
        return int(np.count_nonzero(fit.coef))
    return int(fit.beta.reshape(len(fit.beta), -1).any(axis=1).sum())


def _detail(fit: Fit, kind: str) -> Array:
    if kind == "coefficients":
        return np.asarray(fit.coef)
    return fit.beta if kind == "multipliers" else fit.regions


def _labels(fit: Fit, kind: str) -> pd.Index:
    names = fit.term_names if kind == "coefficients" else list(fit.data.index)
    losses = fit.model.losses
    if len(losses) > 1:
        names = [f"{name} @ {loss.hi:g}" for loss in losses for name in names]
    return pd.Index(names, dtype=object, tupleize_cols=False)


def iterates(fit: Fit) -> pd.DataFrame:
    """The primal and the dual objective at each iterate of the solve that made the fit, which is run again."""
    model, options, history = fit.stated, replace(fit.trace.options, verbose=False), History(bounds=True)
    by_factor = model.loss.is_squared and not isinstance(fit.with_rows().evidence, DualOfRows)
    if model.constraints or not model.lowerable or by_factor or len(model.losses) > 1:
        raise ValueError(
            "Iterates are listed for one curve with a piecewise loss and no constraints, such as an SVR. "
            "For any other model, see cr.solve(model.primal(), trace=True).trace."
        )
    data = fit.with_rows().data
    design = bind(model, data, options, quiet=True) if model.term.basis is None else restored(fit)  # it may be random
    again = solved(Task(model, design, Trace(options, history=history)))
    return history.enclosures(again.certificate, again.model.unit)
