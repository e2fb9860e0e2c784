"""A model's fits along one parameter, as a table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..fitting.fitted import Fitted
from ..fitting.restore import restored
from ..fitting.result import Fit, term_names
from .tables import REGIONS

KINDS = ("coefficients", "multipliers", "regions")
N_VALUES = 21


def default_values(parameter: str, value: Any, fitted: Fitted) -> Array:
    """A range over which the parameter matters, given its present value."""
    if parameter in ("quantile", "nu", "l1_ratio"):
        return np.arange(1, 20) / 20
    if parameter == "epsilon":  # a tube of half the range covers every row
        return np.linspace(0, np.ptp(fitted.data.y[fitted.data.weight > 0]) / 2 or 1.0, N_VALUES)
    if parameter == "delta":
        value = fitted.fit.objective.loss.hi
    if parameter == "alpha" and fitted.fit.objective.l1:
        return value * (_emptying_factor(fitted) or 1.0) * np.logspace(-3, 0, N_VALUES)
    return (value or 1.0) * np.logspace(-2, 2, N_VALUES)


def _emptying_factor(fitted: Fitted) -> float:
    """The multiple of the present L1 penalty that removes every coefficient."""
    reduced, objective = restored(fitted).squares.reduced, fitted.fit.objective
    return float(objective.C * np.abs(reduced[:, -1] @ reduced[:, :-1]).max() / objective.l1)


def kind_of(show: str | None, fit: Fit) -> str:
    """What the table will hold, if the model has it."""
    if show is None:
        return "multipliers" if fit.coef is None else "coefficients"
    if show not in KINDS:
        raise ValueError(f"show must be one of {KINDS}; got {show!r}.")
    if show == "coefficients" and fit.coef is None:
        raise ValueError("A model with a nonlinear kernel has no coefficients. Use show='multipliers'.")
    if show == "regions" and np.isinf(fit.objective.loss.hi):
        raise ValueError("A squared loss has no tube, so its rows have no regions. Use show='multipliers'.")
    return show


def path_table(index: pd.Index, fits: Iterable[Fitted], kind: str) -> pd.DataFrame:
    """A row for each fit. The fits are read one at a time, and none is kept."""
    totals, details = [], []
    for fitted in fits:
        totals.append((fitted.fit.certificate.primal_objective, _support_size(fitted)))
        details.append(_detail(fitted, kind).T.ravel())
    values = np.array(REGIONS, object)[np.array(details)] if kind == "regions" else np.array(details)
    parts = [
        pd.DataFrame(totals, columns=["objective", "n_support"]),
        pd.DataFrame(values, columns=_labels(fitted, kind), dtype=values.dtype),
    ]
    table = pd.concat(parts, axis=1).set_axis(index)
    table.attrs["show"] = kind
    return table


def _support_size(fitted: Fitted) -> int:
    """Terms with a coefficient if the loss is smooth, and otherwise rows with a multiplier."""
    if fitted.fit.objective.loss.q and fitted.fit.coef is not None:
        return int(np.count_nonzero(fitted.fit.coef))
    return int(fitted.beta.reshape(len(fitted.beta), -1).any(axis=1).sum())


def _detail(fitted: Fitted, kind: str) -> Array:
    if kind == "coefficients":
        return np.asarray(fitted.fit.coef)
    if kind == "multipliers":
        return fitted.beta
    loss = fitted.fit.objective.loss
    beyond = np.abs(fitted.residual) - loss.hi if loss.q else fitted.excess
    return np.sign(beyond).astype(int) + 1


def _labels(fitted: Fitted, kind: str) -> pd.Index:
    names = term_names(fitted.fit.features, fitted.data) if kind == "coefficients" else list(fitted.data.index)
    losses = fitted.fit.objective.losses
    if len(losses) > 1:
        names = [f"{name} @ {loss.hi:g}" for loss in losses for name in names]
    return pd.Index(names, dtype=object, tupleize_cols=False)
