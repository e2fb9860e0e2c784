"""The solvers' problem for a model, and the way back from its θ to the user's terms."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, Matrix, dense
from ..design import Design, FeatureDesign, KernelDesign
from ..features import LinearPredictor
from ..linalg.gram import CurvesGram
from ..losses import Objective
from ..problem import Point, Problem


@dataclass(frozen=True)
class Layout:
    """The layout of θ: for each curve, its w and then its level, which is the fit at ``centre`` less ``offset``.

    When ε is a variable there are two levels, those of the tube's upper and lower edges, and each row of the
    data appears once for each edge.
    """

    design: Design
    objective: Objective
    centre: Array
    offset: float
    n_levels: int
    n_rows: int  # zero if the rows were reduced to a factor
    crossings: Array | None = None  # (row, lower curve) of each constraint that keeps two curves apart

    @property
    def n_curves(self) -> int:
        return len(self.objective.losses)

    def parts(self, theta: Any, curve: int) -> tuple[Any, Any]:
        """One curve's w and intercept, from an array or a CVXPY expression."""
        d = len(self.centre)
        start = curve * (d + self.n_levels)
        w = theta[start : start + d]
        if not self.n_levels:
            return w, 0.0 * w[0] if d else 0.0
        level = theta[start + d] if self.n_levels == 1 else (theta[start + d] + theta[start + d + 1]) / 2
        return w, level + self.offset - self.centre @ w

    def rows(self, X: Matrix, curve: int) -> Array:
        """The matrix that takes θ to one curve's predictions at X, less ``offset``."""
        assert isinstance(self.design, FeatureDesign)
        features = dense(self.design.features(X)) - self.centre
        block = np.hstack([features, np.ones((len(features), self.n_levels)) / max(self.n_levels, 1)])
        return np.kron(np.eye(self.n_curves)[curve], block)

    def fields(self, point: Point) -> dict[str, Any]:
        """The function that a point stands for, as fields of a Fit."""
        fields: dict[str, Any] = {"epsilon": self.objective.loss.epsilon}
        if self.objective.nu is not None:
            fields["epsilon"] = max(0.0, float(point.theta[-2] - point.theta[-1]) / 2)
        if self.n_rows:
            copies = point.beta[: self.n_rows * max(self.n_curves, self.n_levels)].reshape(-1, self.n_rows)
            fields["beta"] = copies.sum(axis=0) if self.n_curves == 1 else copies.T
        curves = [self.parts(point.theta, curve) for curve in range(self.n_curves)]
        w, b = _side_by_side(curves)
        if isinstance(self.design, FeatureDesign):
            features = self.design.features
            coef, intercept = _side_by_side([features.for_user(*curve) for curve in curves])
            coef = coef if features.has_coefficients else None
            own = {"predictor": features.predictor(w, b), "features": features, "w": w}
            return fields | own | {"b": b, "coef": coef, "intercept": intercept}
        predictor = self.design.predictor(fields["beta"] if self.n_curves == 1 else self._weights(point), b)
        coef = predictor.w if isinstance(predictor, LinearPredictor) else None
        return fields | {"predictor": predictor, "kernel": self.design.kernel, "b": b, "coef": coef, "intercept": b}

    def _weights(self, point: Point) -> Array:
        """The weight of each training row in each curve, with the pushes that keep the curves apart."""
        index, mix = self.shares()
        return np.transpose([np.bincount(index, point.beta * share, self.n_rows) for share in mix.T])

    def shares(self) -> tuple[Array, Array]:
        """For each row of a problem with several curves: its point, and its share of each curve."""
        curves = np.eye(self.n_curves)
        index, mix = np.tile(np.arange(self.n_rows), self.n_curves), np.repeat(curves, self.n_rows, axis=0)
        if self.crossings is None:
            return index, mix
        rows, lower = self.crossings.T
        return np.concatenate([index, rows]), np.vstack([mix, curves[lower] - curves[lower + 1]])

    def kept_apart(self, problem: Problem) -> Problem:
        """The problem with a row "lower curve − upper curve ≤ 0" for each of the ``crossings``."""
        if self.crossings is None:
            return problem
        lower = self.crossings[:, 1] * self.n_rows + self.crossings[:, 0]
        zeros = np.zeros(len(lower))
        problem = problem.with_rows(problem.A[lower] - problem.A[lower + self.n_rows], zeros, zeros - np.inf, zeros)
        if isinstance(self.design, KernelDesign):
            return replace(problem, gram=CurvesGram(self.design.gram, *self.shares()))
        return problem


def _side_by_side(curves: list[tuple[Array, Any]]) -> tuple[Any, Any]:
    """The (w, b) of each curve as arrays with a last axis for the curves, or as they are for a single curve."""
    if len(curves) == 1:
        return curves[0][0], float(curves[0][1])
    return np.transpose([w for w, _ in curves]), np.array([b for _, b in curves])


def by_curve(residual: Array, n_rows: int, objective: Objective) -> Array:
    """y − f(x) on the training rows from a problem's residuals, with a column for each of several curves."""
    if objective.nu is not None:
        return (residual[:n_rows] + residual[n_rows : 2 * n_rows]) / 2
    n_curves = len(objective.losses)
    return residual[:n_rows] if n_curves == 1 else residual[: n_rows * n_curves].reshape(n_curves, n_rows).T
