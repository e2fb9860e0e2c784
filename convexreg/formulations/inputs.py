"""The checked data of a formulation, as named CVXPY constants."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

from ..data import Data, common_labels, training_data
from ..design import Design, FeatureDesign, KernelDesign, kernel_design
from ..features import Features
from ..kernels import Linear, resolve
from ..limits import require_explicit
from ..model import Model
from ..parameters import NONNEGATIVE, check_parameters, require
from .formulation import Source

TUBES = "Give a number, a tuple (above, below), or a list or an array with a value for each row."


def constant(value: Any, name: str) -> Any:
    """A constant that prints as its name. The user's own CVXPY parameter passes through."""
    return value if isinstance(value, cp.Expression) else cp.Constant(value, name=name)


class Inputs:
    """X, y and the weights of one formulation. An estimator passes its checked rows as a ``Design``."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, kernel: Any = "linear", **parameters: Any) -> None:
        self.symbol = "X"
        if isinstance(X, cp.Constant):  # features that already have a name
            self.symbol, X = X.name(), X.value
        self.symbolic = any(isinstance(value, cp.Expression) for value in parameters.values())
        check_parameters(**{k: v for k, v in parameters.items() if not isinstance(v, cp.Expression)})
        intercept = bool(parameters.get("fit_intercept", True))
        if isinstance(X, Design):
            self.design, self.data = X, Data(X.data.X, y, sample_weight)
        else:
            if np.ndim(y) == 2 and np.shape(y)[1] == 1:  # unflattened, it would broadcast to n × n
                y = y.iloc[:, 0] if hasattr(y, "iloc") else np.asarray(y)[:, 0]
            self.data = training_data(X, y, sample_weight, allow_1d=True)
            self.design = _design(self.data, kernel, intercept)
        self.n = len(self.data.y)
        self.y = constant(self.data.y, "y")
        self.weight = None if (self.data.weight == 1).all() else constant(self.data.weight, "s")
        self.count = constant(self.data.weight.sum(), "n" if self.weight is None else "S")

    def features(self) -> Any:
        """X, or for a kernel a matrix Φ with ΦΦᵀ = K."""
        self.design = design = self.design.explicit()
        require_explicit(self.n, design.matrix.shape[1], design.matrix.size + 2 * self.n * design.is_linear)
        return constant(design.matrix, self.symbol if design.is_linear else "Phi")

    def kernel_norm(self, beta: Any) -> Any:
        """βᵀKβ. It is written ‖Φᵀβ‖² when the features are few, because their products lose half the digits."""
        if not isinstance(self.design, KernelDesign):
            return cp.sum_squares(self.features().T @ beta)
        require_explicit(self.n, self.n)
        return cp.quad_form(beta, cp.psd_wrap(constant(self.design.gram.matrix(), "K")))

    def tube(self, epsilon: Any) -> tuple[Any, Any]:
        """The half-widths above and below the fit, which are one object unless ``epsilon`` is a tuple."""
        if not isinstance(epsilon, tuple):
            return (both := self._half_width(epsilon, "epsilon")), both
        if len(epsilon) != 2:
            raise ValueError(f"A tuple for epsilon must be (above, below); got {len(epsilon)} values. {TUBES}")
        return self._half_width(epsilon[0], "epsilon_plus"), self._half_width(epsilon[1], "epsilon_minus")

    def _half_width(self, value: Any, name: str) -> Any:
        shape = value.shape if isinstance(value, cp.Expression) else np.shape(value)
        if shape not in ((), (self.n,)):
            raise ValueError(f"epsilon has shape {shape}, and there are {self.n:,} rows. {TUBES}")
        if shape or isinstance(value, cp.Expression):
            self.symbolic = True
        else:
            require("epsilon", value, NONNEGATIVE)
        if shape and not isinstance(value, cp.Expression):
            if self.data.labels is not None:
                common_labels({"y": pd.Series(self.data.y, self.data.labels), "epsilon": value})
            for row, width in zip(self.data.index, value := np.asarray(value).tolist(), strict=True):
                require(f"epsilon at row {row!r}", width, NONNEGATIVE)
            value = np.array(value, float)
        return constant(value, name)

    def weighted(self, values: Any) -> Any:
        """Each row's value times its weight."""
        return values if self.weight is None else cp.multiply(self.weight, values)

    def total(self, values: Any) -> Any:
        """The weighted sum over the rows."""
        return cp.sum(self.weighted(values))

    def sum_squares(self, residual: Any) -> Any:
        """The weighted sum of squares."""
        return cp.sum_squares(residual) if self.weight is None else self.total(cp.square(residual))

    def source(self, model: Callable[[], Model]) -> Source | None:
        """The problem as a model on a design, from a function that makes the model, if each parameter is a number."""
        return None if self.symbolic else Source(self.design, replace(model(), textbook=None))


def _design(data: Data, kernel: Any, intercept: bool) -> Design:
    """The design of every row: a formulation has variables for those of weight zero too."""
    kernel = resolve(kernel, data.X, data.weight)
    if isinstance(kernel, Linear):
        return FeatureDesign(data, intercept, Features(), data.X)
    require_explicit(len(data.y), len(data.y))
    return replace(kernel_design(kernel, replace(data, weight=np.ones(len(data.y))), intercept, np.inf), data=data)


def linear_model(X: Any, fit_intercept: bool) -> tuple[Any, Any]:
    """The variable w, and the prediction Xw + b or Xw."""
    w = cp.Variable(X.shape[1], name="w")
    return w, X @ w + cp.Variable(name="b") if fit_intercept else X @ w
