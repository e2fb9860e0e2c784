"""Where each part of a model lies in the solvers' problem, and the way back from a point to a function."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..arrays import Array, Matrix, Numbers, dense
from ..design import Design, KernelDesign
from ..features import Function, LinearFunction
from ..linalg.gram import CurvesGram
from ..model import Model
from ..problem import Point, Problem

if TYPE_CHECKING:
    import cvxpy as cp

Vector = TypeVar("Vector", Array, "cp.Expression")


@dataclass(frozen=True)
class Layout:
    """θ holds, for each curve, its w and then its intercept, which is the fit at ``centre`` less ``offset``.

    The rows are those of the data, or of their factor, once for each curve. Then come those of penalties, those that
    keep curves apart, and those of constraints. When ε is a variable there are two intercepts, of the tube's upper and
    lower edge, and each row of the data appears once for each. ``model`` is ``symmetric``, so the problem's
    residuals are from the middle of the tube.
    """

    design: Design
    model: Model
    centre: Array
    offset: float
    n_intercepts: int
    n_rows: int
    by_factor: bool = False
    crossings: Array | None = None  # (row, lower curve) of each constraint that keeps two curves apart

    @property
    def n_curves(self) -> int:
        return len(self.model.losses)

    @property
    def n_loss_rows(self) -> int:
        """How many of the problem's rows, from the first, stand for the data."""
        return self.n_rows * max(self.n_curves, self.n_intercepts)

    def parts(self, theta: Vector, curve: int) -> tuple[Vector, Vector]:
        """One curve's w and intercept, from an array or a CVXPY expression."""
        d = len(self.centre)
        start = curve * (d + self.n_intercepts)
        w = theta[start : start + d]
        if not self.n_intercepts:
            return w, 0.0 * w[0] if d else w.sum()
        middle = theta[start + d] if self.n_intercepts == 1 else (theta[start + d] + theta[start + d + 1]) / 2
        return w, middle + self.offset - self.centre @ w

    def rows(self, X: Matrix, curve: int) -> Array:
        """The matrix that takes θ to one curve's predictions at X, less ``offset``."""
        features = dense(self.design.explicit().features(X)) - self.centre
        block = np.hstack([features, np.ones((len(features), self.n_intercepts)) / max(self.n_intercepts, 1)])
        return np.kron(np.eye(self.n_curves)[curve], block)

    def by_curve(self, values: Array) -> Array:
        """The residuals or fitted values of the data's rows, with a column for each of several curves."""
        copies = values[: self.n_loss_rows].reshape(-1, self.n_rows)
        return copies.T if self.n_curves > 1 else copies[0] if len(copies) == 1 else (copies[0] + copies[1]) / 2

    def beta(self, point: Point) -> Array:
        """The multipliers of the data's rows, in the same shape."""
        return self.by_curve(point.beta) * max(self.n_intercepts, 1)

    def epsilon(self, point: Point) -> float:
        """The tube's half-width."""
        if self.model.nu is None:
            return self.model.loss.epsilon
        upper, lower = point.theta[-2:]
        return max(0.0, float(upper - lower) / 2)

    def row_weights(self, point: Point) -> Array:
        """The weight of each row in each curve's Σβᵢφ(xᵢ), with the pushes that keep the curves apart."""
        if self.n_curves == 1:
            return self.beta(point)
        index, mix = self.shares()
        return np.transpose([np.bincount(index, point.beta[: len(index)] * share, self.n_rows) for share in mix.T])

    def function(self, point: Point) -> tuple[Function, Array, Array | None, Numbers]:
        """The function that a point stands for, its w, and its coefficients and intercept in the user's terms."""
        curves = [self.parts(point.theta, curve) for curve in range(self.n_curves)]
        w, b = _side_by_side(curves)
        if isinstance(self.design, KernelDesign):
            function = self.design.function(weights := self.row_weights(point), b)
            return function, weights, function.w if isinstance(function, LinearFunction) else None, b
        features = self.design.explicit().features
        coef, intercept = _side_by_side([features.for_user(own, float(level)) for own, level in curves])
        return features.function(w, b), w, coef if features.has_coefficients else None, intercept

    def shares(self) -> tuple[Array, Array]:
        """For each row of a problem with several curves: its point, and its share of each curve."""
        curves = np.eye(self.n_curves)
        index, mix = np.tile(np.arange(self.n_rows), self.n_curves), np.repeat(curves, self.n_rows, axis=0)
        if self.crossings is None:
            return index, mix
        rows, lower = self.crossings.T
        return np.concatenate([index, rows]), np.vstack([mix, curves[lower] - curves[lower + 1]])

    def with_crossings(self, further: Array) -> "Layout":
        """The layout with further (row, lower curve) pairs."""
        return replace(self, crossings=further if self.crossings is None else np.vstack([self.crossings, further]))

    def kept_apart(self, problem: Problem, part: Problem | None = None) -> Problem:
        """The problem, or a ``part`` of it, with a row "lower curve − upper curve ≤ 0" for each crossing."""
        if self.crossings is None:
            return part or problem
        lower = self.crossings[:, 1] * self.n_rows + self.crossings[:, 0]
        zeros = np.zeros(len(lower))
        rows = problem.A[lower] - problem.A[lower + self.n_rows]
        problem = (part or problem).with_rows(rows, zeros, zeros - np.inf, zeros)
        if isinstance(self.design, KernelDesign):
            return replace(problem, gram=CurvesGram(self.design.gram, *self.shares()))
        return problem


def _side_by_side(curves: list[tuple[Array, Array]] | list[tuple[Array, float]]) -> tuple[Array, Numbers]:
    """The (w, b) of each curve as arrays with a last axis for the curves, or as they are for a single curve."""
    if len(curves) == 1:
        return curves[0][0], float(curves[0][1])
    return np.transpose([w for w, _ in curves]), np.array([b for _, b in curves])
