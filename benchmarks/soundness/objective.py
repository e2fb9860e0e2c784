"""The objectives and constraints of docs/models.md, written again and evaluated in extended precision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .claims import RELATIVE, ROUNDING

Array = np.ndarray


@dataclass(frozen=True)
class Objective:
    """C·Σ weight·loss(r) + l1·‖w‖₁ + l2·‖w‖²/2, summed over the quantile levels.

    ``shape`` is the loss's own number: ε, ν, δ or the power.
    """

    loss: str
    C: float = 1.0
    shape: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    levels: tuple[float, ...] = (0.5,)
    intercept: bool = True

    def misfit(self, r: Array, weight: Array) -> float:
        """The loss term, for residuals with a column a level."""
        size, shape = np.abs(r), self.shape
        match self.loss:
            case "squared":
                each = r**2
            case "power":
                each = size**shape
            case "tube":
                each = np.maximum(size - shape, 0)
            case "nu":  # the best ε leaves a share ν of the weight outside
                order = np.argsort(-size[:, 0])
                place = np.searchsorted(np.cumsum(weight[order]), shape * weight.sum())
                epsilon = size[order[min(place, len(order) - 1)], 0]
                each = np.maximum(size - epsilon, 0) + shape * epsilon
            case "huber":
                inside = np.minimum(size, shape)
                each = inside * (size - inside / 2)
            case "pinball":
                each = np.maximum(r * self.levels, r * (np.array(self.levels) - 1))
            case "max":
                return float(self.C * size.max())
            case "norm":
                return float(self.C * np.sqrt((r**2).sum()))
        return float(self.C * (weight @ each).sum())

    def penalty(self, w: Array) -> float:
        return float(self.l1 * np.abs(w).sum() + self.l2 * (w**2).sum() / 2)

    def rounding(self, r: Array, error: Array, weight: Array) -> float:
        """How much the loss term can rise when each residual is off by ``error``."""
        if self.loss == "pinball":
            return float((weight @ error).sum())
        return abs(self.misfit(np.abs(r) + error, weight) - self.misfit(r, weight))


@dataclass(frozen=True)
class Rule:
    """low ≤ values ≤ high, where the values are ``matrix @ w``, the predictions at ``rows``, or else ‖w‖.

    ``stated`` is the same constraint as an object of ``cr.constraints``, if it is one. A ``loose`` rule is far
    from binding. A shape's tolerance is in the units of y, so an answer is held to ``differences @ w ≥ 0`` instead.
    """

    name: str
    low: Array | float = -np.inf
    high: Array | float = np.inf
    matrix: Array | None = None
    rows: Array | None = None
    stated: object = None
    loose: bool = False
    differences: Array | None = None

    @property
    def is_ball(self) -> bool:
        return self.matrix is None and self.rows is None

    def values(self, w: Array, fitted: Array) -> Array:
        if self.is_ball:
            return np.sqrt((w**2).sum(axis=0, keepdims=True))
        return fitted[self.rows] if self.matrix is None else self.matrix @ w

    def violation(self, w: Array, fitted: Array) -> Array:
        values = self.values(w, fitted)
        low, high = np.reshape(self.low, (-1, 1)), np.reshape(self.high, (-1, 1))
        return np.maximum(np.maximum(low - values, values - high), 0)


@dataclass(frozen=True)
class Task:
    """A regression on explicit features. A point θ has a column a level: the coefficients, then the intercept.

    ``blur`` is the error of the kernel matrix's eigenvalues, if the features are its scaled eigenvectors.
    """

    objective: Objective
    features: Array
    y: Array
    weight: Array
    rules: tuple[Rule, ...] = ()
    blur: float = 0.0

    @cached_property
    def deviation(self) -> Array:
        """The residuals of the model that fits nothing."""
        return self.y - self.objective.intercept * np.median(self.y[self.weight > 0])

    @cached_property
    def spread(self) -> float:
        """The size of y's variation."""
        return float(np.abs(self.deviation[self.weight > 0]).mean() or np.abs(self.y).max() or 1.0)

    @cached_property
    def centred(self) -> tuple[Array, Array]:
        """The features less a typical row, and that row. A median leaves a constant column exactly zero."""
        middle = self.objective.intercept * np.median(self.features[self.weight > 0], axis=0)
        return self.features - middle, middle

    @cached_property
    def units(self) -> Array:
        """For each coefficient, the size at which its column would explain y."""
        sizes = np.abs(self.centred[0]).max(axis=0)
        return self.spread / np.where(sizes > 0, sizes, np.abs(self.features[0]) + (self.features[0] == 0))

    @cached_property
    def null(self) -> float:
        """The size of the objective of a model that fits nothing."""
        width = self.objective.shape * (self.objective.loss == "tube")
        r = np.full((len(self.y), len(self.objective.levels)), self.spread + width)
        return self.objective.misfit(r, self.weight)

    def fitted(self, theta: Array) -> Array:
        return self.features.astype(np.longdouble) @ theta[:-1] + theta[-1]

    def value(self, theta: Array) -> float:
        misfit = self.objective.misfit(self.y[:, None] - self.fitted(theta), self.weight)
        return misfit + self.objective.penalty(theta[:-1])

    def error(self, theta: Array) -> Array:
        """The rounding error of each prediction in float64."""
        theta = np.abs(theta).astype(float)
        return ROUNDING * (np.abs(self.features) @ theta[:-1] + theta[-1] + np.abs(self.y)[:, None])

    def crossing(self, fitted: Array) -> Array:
        """By how much each level lies above the next."""
        return np.maximum(-np.diff(fitted, axis=1), 0) * (self.weight > 0)[:, None]

    def broken(self, w: Array, fitted: Array, error: Array, tol: float = RELATIVE) -> str:
        """The first constraint that fails by more than ``tol`` of its own terms, or an empty string."""
        for rule in self.rules:
            violation = rule.violation(w, fitted)
            if rule.differences is not None and tol == RELATIVE:
                violation, allowed = -rule.differences @ w, tol * np.ptp(self.y) + error.max()
            elif rule.is_ball:
                allowed = tol * rule.high
            elif rule.matrix is None:
                allowed = tol * self.spread + error[rule.rows]
            else:  # a bound of zero has no terms, so the coefficient's unit stands in
                allowed = tol * np.abs(rule.matrix) @ (np.abs(w) + 1e-2 * self.units[:, None])
                if tol < RELATIVE:  # the oracle's own point may not hide a breach behind huge terms that cancel
                    allowed = np.minimum(
                        allowed, np.abs(rule.matrix) @ (1e-14 * np.abs(w) + RELATIVE * self.units[:, None])
                    )
            if not (violation <= allowed).all():
                return f"'{rule.name}' is broken by {violation.max():.3g}"
        if not (self.crossing(fitted) <= tol * self.spread + error[:, 1:] + error[:, :-1]).all():
            return f"the levels cross by {self.crossing(fitted).max():.3g}"
        return ""
