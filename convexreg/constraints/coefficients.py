"""Constraints on the coefficients. ``columns`` takes names or positions, and is by default all of them."""

from typing import Any

import numpy as np
import pandas as pd

from ..parameters import FINITE, require
from .variables import Constraint, Variables


def _chosen(v: Variables, columns: Any) -> Any:
    return v.coef if columns is None else v[[columns] if np.ndim(columns) == 0 else list(columns)]


class NonNegative(Constraint):
    """coef ≥ 0.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.LeastSquares(constraints=[NonNegative()]).fit([[0], [1], [2]], [3, 2, 1]).coef_
    array([0.])
    """

    def __init__(self, columns: Any = None, *, name: str | None = None) -> None:
        self.columns, self.name = columns, name

    def __call__(self, v: Variables) -> dict[str, Any]:
        return {self._named("NonNegative"): _chosen(v, self.columns) >= 0}


class SumTo(Constraint):
    """Σ coef = total.

    Examples
    --------
    >>> import convexreg as cr
    >>> model = cr.LeastSquares(fit_intercept=False, constraints=[SumTo(1)])
    >>> model.fit([[1, 0], [0, 1]], [1, 2]).coef_.round(9) + 0
    array([0., 1.])
    """

    def __init__(self, total: float = 1.0, columns: Any = None, *, name: str | None = None) -> None:
        self.total, self.columns, self.name = total, columns, name

    def __call__(self, v: Variables) -> dict[str, Any]:
        require("total", self.total, FINITE)
        return {self._named("SumTo"): _chosen(v, self.columns).sum() == self.total}


class Bounds(Constraint):
    """lower ≤ coef ≤ upper. Each bound is a number, a sequence with one a column, or a dict by column.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.LeastSquares(constraints=[Bounds(upper=0.5)]).fit([[0], [1], [2]], [1, 2, 3]).coef_
    array([0.5])
    """

    def __init__(self, lower: Any = None, upper: Any = None, columns: Any = None, *, name: str | None = None) -> None:
        self.lower, self.upper, self.columns, self.name = lower, upper, columns, name

    def __call__(self, v: Variables) -> dict[str, Any]:
        if self.lower is None and self.upper is None:
            raise ValueError("Bounds needs lower=, upper= or both.")
        named = {}
        for side, bound in (("lower", self.lower), ("upper", self.upper)):
            if bound is None:
                continue
            columns = list(bound.keys()) if isinstance(bound, dict | pd.Series) else self.columns
            values = np.asarray(list(bound.values()) if isinstance(bound, dict) else bound, dtype=float)
            coef = _chosen(v, columns)
            if values.shape not in ((), coef.shape) or np.isnan(values).any():
                raise ValueError(f"Bounds: {side} must be one number, or {coef.size} of them; got {bound!r}.")
            named[self._named("Bounds", f" {side}")] = coef >= values if side == "lower" else coef <= values
        return named
