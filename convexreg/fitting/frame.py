"""The solvers' problem for a model, and the way back from its θ to the user's terms."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix, dense, stack_rows, typical
from ..design import Design, FeatureDesign, KernelDesign
from ..features import Features
from ..kernels import Linear
from ..linalg.gram import CurvesGram, IndexedGram
from ..losses import Objective
from ..problem import Problem, Solution
from .records import Training

DENSE_CURVES = 4_000_000  # entries up to which the block-diagonal matrix of several curves is kept dense


@dataclass(frozen=True)
class Frame:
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
        w, levels = (
            theta[start : start + d],
            [theta[start + d + k] / self.n_levels for k in range(self.n_levels)],
        )
        return w, sum(levels) + self.offset - self.centre @ w if levels else 0.0 * w[0] if d else 0.0

    def rows(self, X: Matrix, curve: int) -> Array:
        """The matrix that takes θ to one curve's predictions at X, less ``offset``."""
        assert isinstance(self.design, FeatureDesign)
        features = dense(self.design.features(X)) - self.centre
        block = np.hstack([features, np.ones((len(features), self.n_levels)) / max(self.n_levels, 1)])
        return np.kron(np.eye(self.n_curves)[curve], block)

    def fields(self, point: Solution) -> dict[str, Any]:
        """The function that a point stands for, as fields of a Fit."""
        single, n = self.n_curves == 1, self.n_rows
        parts = [self.parts(point.theta, curve) for curve in range(self.n_curves)]
        w, b = np.array([part[0] for part in parts]).T, np.array([part[1] for part in parts])
        fields: dict[str, Any] = {"epsilon": self.objective.loss.epsilon}
        if self.objective.nu is not None:
            fields["epsilon"] = max(0.0, float(point.theta[-2] - point.theta[-1]) / 2)
        if n:
            copies = point.beta[: n * max(self.n_curves, self.n_levels)].reshape(-1, n)
            fields["beta"] = copies.sum(axis=0) if single else copies.T
        if isinstance(self.design, FeatureDesign):
            return fields | linear_fields(self.design.features, w, b)
        weights, b = fields["beta"], float(b[0]) if single else b
        if not single:
            index, mix = self.shares()
            weights = np.transpose([np.bincount(index, point.beta * share, n) for share in mix.T])
        predictor = self.design.predictor(weights, b)
        coef = getattr(predictor, "w", None) if isinstance(self.design.kernel, Linear) else None
        return fields | {
            "predictor": predictor,
            "b": b,
            "intercept": b,
            "coef": coef,
            "kernel": self.design.kernel,
        }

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
        problem = problem.with_rows(
            problem.A[lower] - problem.A[lower + self.n_rows], zeros, zeros - np.inf, zeros
        )
        if isinstance(self.design, KernelDesign):
            return replace(problem, gram=CurvesGram(self.design.gram, *self.shares()))
        return problem


def by_curve(residual: Array, n_rows: int, objective: Objective) -> Array:
    """y − f(x) on the training rows from a problem's residuals, with a column for each of several curves."""
    if objective.nu is not None:
        return (residual[:n_rows] + residual[n_rows : 2 * n_rows]) / 2
    n_curves = len(objective.losses)
    return residual[:n_rows] if n_curves == 1 else residual[: n_rows * n_curves].reshape(n_curves, n_rows).T


def linear_fields(features: Features, w: Array, b: Array) -> dict[str, Any]:
    """The fields of a Fit for x ↦ φ(x)·w + b, where ``w`` has a column for each curve."""
    coef, intercept = features.for_user(w, b)
    fields = {"w": w, "b": b, "coef": coef if features.has_coefficients else None, "intercept": intercept}
    if len(b) == 1:
        fields = {
            "w": w[:, 0],
            "b": float(b[0]),
            "coef": coef[:, 0] + 0.0 if features.has_coefficients else None,
            "intercept": float(intercept[0]),
        }
    return fields | {"predictor": features.predictor(fields["w"], fields["b"]), "features": features}


def assemble(training: Training, objective: Objective) -> tuple[Frame, Problem]:
    """The problem with a row for each training row and curve, divided by the objective's unit."""
    design, y, n = training.design, training.data.y, len(training.data.y)
    offset, n_levels = (
        (float(typical(y)), 1 if objective.nu is None else 2) if training.intercept else (0.0, 0)
    )
    gram, A, centre = None, np.ones((n, min(n_levels, 1))), np.zeros(0)
    if isinstance(design, KernelDesign):
        gram = design.gram
    else:
        A, centre = design.centred if n_levels else (design.matrix, np.zeros(design.matrix.shape[1]))
    frame, d = Frame(design, objective, centre, offset, n_levels, n), len(centre)
    ridge, cost = np.zeros(d + n_levels), np.zeros(d + n_levels)
    ridge[:d] = objective.l2 > 0
    C = (objective.C / objective.unit) * training.data.weight
    blocks = [
        (y - offset, C * loss.lo, C * loss.hi, np.full(n, loss.epsilon), loss.q / C)
        for loss in objective.losses
    ]

    if objective.nu is not None:
        targets, lo, hi, epsilon, q = blocks[0]
        blocks = [(targets, 0 * lo, hi, epsilon, q), (targets, lo, 0 * hi, epsilon, q)]
        edges = np.repeat(np.eye(2), n, axis=0)
        A = stack_rows([stack_rows([A[:, :d]] * 2).T, edges.T]).T
        A = np.ascontiguousarray(A) if isinstance(A, np.ndarray) else A.tocsr()
        cost[d:] = objective.nu * C.sum() / 2 * np.array([1, -1])
        gram = gram and IndexedGram(gram, np.tile(np.arange(n), 2))
    elif frame.n_curves > 1:
        curves = np.eye(frame.n_curves)
        small = isinstance(A, np.ndarray) and (gram or A.size * curves.size <= DENSE_CURVES)
        A = (
            np.kron(curves, A)
            if small
            else sparse.block_diag([sparse.csr_array(A)] * len(curves), format="csr")
        )
        ridge, cost = np.tile(ridge, len(curves)), np.tile(cost, len(curves))
        gram = gram and CurvesGram(gram, *frame.shares())
    numbers = (
        blocks[0] if len(blocks) == 1 else [np.concatenate(column) for column in zip(*blocks, strict=True)]
    )
    return frame, Problem(gram, A, ridge, cost, *numbers)


def assemble_reduced(training: Training, objective: Objective) -> tuple[Frame, Problem]:
    """A squared loss on the few rows of its factor. An L1 penalty is a row |wⱼ| for each coefficient."""
    factor = training.squares.factor
    R, d = factor.R / factor.R[0, 0], len(factor.origin) - 1
    centre, offset, A, y = np.zeros(d), 0.0, R[:, 1:-1], R[:, -1]
    if training.intercept:
        mean = factor.origin + factor.offset
        centre, offset = mean[:-1], float(mean[-1])
        A, y = np.column_stack([A, R[:, 0]]), y.copy()
        A[0, :d], y[0] = 0.0, 0.0
    ridge, zeros = np.zeros(A.shape[1]), np.zeros(len(y))
    ridge[:d] = objective.l2 > 0
    q = zeros + objective.unit / (objective.C * factor.weight)
    problem = Problem(
        None, np.ascontiguousarray(A), ridge, 0 * ridge, y, zeros - np.inf, zeros + np.inf, zeros, q
    )
    if objective.l1:
        size = problem.column_size[:d]
        bound = objective.l1 / objective.unit / size
        problem = problem.with_rows(np.eye(d, A.shape[1]) * size[:, None], np.zeros(d), -bound, bound)
    return Frame(training.design, objective, centre, offset, int(training.intercept), 0), problem
