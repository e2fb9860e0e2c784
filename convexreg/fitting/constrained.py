"""A user's constraints on a problem.

Linear constraints become further rows of the solvers' problem, so they get the same polish and certificate as
the data. Anything else, and a loss that the user wrote, goes through CVXPY.
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array, Matrix, dense
from ..certificates.fenchel import Solution
from ..constraints.constraint_set import ConstraintSet, Named
from ..constraints.variables import Variables
from ..design import Design, FeatureDesign
from ..features import Derivative, Features, KernelFeatures, term_names
from ..problem import Point, Problem
from ..solvers.as_written import COMPARISON
from ..solvers.conditioning import require_coefficients
from ..solvers.conflict import refuse_conflict
from ..solvers.driver import OsqpPoints, solve
from ..solvers.feasibility import on_constraints
from ..solvers.trace import Trace
from .affine import affine_map
from .layout import Layout
from .prices import price
from .result import Price
from .through_cvxpy import through_cvxpy

FAR = 1e-3  # a bound far out of reach is scaled to no more than the targets' scale over this
ON_BOUND = 1e-10  # of the targets' scale: a constraint's row this near its bound is on it


def model_variables(design: Design, features: Features, w: Any, b: Any, predict: Callable[[Matrix], Any]) -> Variables:
    """What a constraint sees of x ↦ φ(x)·w + b."""
    if (expansion := features.expansion()) is not None:
        w, b = expansion[1:] @ w, b + expansion[0] @ w
    terms = design.data.columns if features.is_linear else term_names(features, design.data)
    return Variables(w if features.has_coefficients else None, b, predict, design.domain, terms)


def _constants(item: Named) -> Array:
    """The size of a constraint's constant side, for each of its rows. A shape has a tolerance of its own, so NaN."""
    sides = [dense(side.value) if side.shape else side.value for side in item.constraint.args if side.is_constant()]
    size = np.nan if item.shape else sum(np.abs(side) for side in sides)
    return np.ravel(size + np.zeros(item.constraint.expr.shape), order="F")


class Constrained:
    """Solves a problem under the constraints of each of its curves, as often as their cuts grow."""

    def __init__(self, layout: Layout, size: int, constraints: tuple[ConstraintSet, ...]) -> None:
        self.layout = layout
        self.theta = cp.Variable(size, name="theta")
        self.variables = [self._variables(curve) for curve in range(layout.n_curves)]
        self.curves = list(zip(constraints, self.variables, strict=False))
        self.stated = [named for curve, v in self.curves for named in curve.stated(v)]
        self.coefficients: dict[str, tuple[Array, Array]] = {}

    def _variables(self, curve: int) -> Variables:
        layout, theta = self.layout, self.theta
        assert isinstance(layout.design, FeatureDesign)

        # A kernel's features round differently in each batch. Two constraints on one point must get the same
        # row, or a conflict between them is none in the numbers.
        seen: dict[bytes, Array] | None = {} if isinstance(layout.design.features, KernelFeatures) else None

        def predict(X: Matrix) -> Any:
            rows = layout.rows(X, curve)
            points = X.points if isinstance(X, Derivative) and not X.order and X.scale == 1 else X
            if seen is not None and isinstance(points, np.ndarray) and len(points):
                rows = np.array([seen.setdefault(x.tobytes(), row) for x, row in zip(points, rows, strict=True)])
            return rows @ theta + layout.offset

        return model_variables(layout.design, layout.design.features, *layout.parts(theta, curve), predict)

    def solve(
        self, problem: Problem, trace: Trace, osqp: OsqpPoints | None, warm: Point | None
    ) -> tuple[Solution, Problem | None, tuple[Price, ...]]:
        """The best point, the problem that it solves if that has the solvers' own form, and the prices."""
        named = self.stated + [cut for curve, v in self.curves for cut in curve.cuts(v)]
        if self.layout.model.lowerable and all(self._is_linear(item.constraint) for item in named):
            solution, extended, prices = self._as_rows(problem, named, trace, osqp, warm)
            if not solution.certificate.ok and not trace.exhausted:
                refuse_conflict({item.name: item.constraint for item in named})
            return solution, extended, prices
        solution, prices = through_cvxpy(problem, self.layout, self.theta, self.variables[0], named, trace)
        return solution, None, prices

    def _is_linear(self, constraint: Any) -> bool:
        own = all(variable is self.theta for variable in constraint.variables())
        return own and isinstance(constraint, COMPARISON) and constraint.expr.is_affine()

    def _affine(self, item: Named) -> tuple[Array, Array]:
        """G and h with the constraint's expression equal to G·θ + h."""
        if item.shape or item.name not in self.coefficients:
            self.coefficients[item.name] = affine_map(item, self.theta)
        return self.coefficients[item.name]

    def _as_rows(
        self, problem: Problem, named: list[Named], trace: Trace, osqp: OsqpPoints | None, warm: Point | None
    ) -> tuple[Solution, Problem, tuple[Price, ...]]:
        require_coefficients(self.theta.size)
        pairs = [self._affine(item) for item in named] or [(np.zeros((0, self.theta.size)), np.zeros(0))]
        G, h = np.vstack([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])
        sizes = [item.constraint.expr.size for item in named]
        is_equation = [isinstance(item.constraint, cp.constraints.Equality) for item in named]
        equation = np.repeat(is_equation, sizes).astype(bool)
        real = (h > -np.inf) & (G.any(axis=1) | (h > 0) | equation & (h != 0))  # the others always hold
        # Rows that vary about as much as the data do, scaled by a power of two so that no digit changes.
        reach = np.linalg.norm(G * problem.theta_reach, axis=1)
        length = np.ldexp(1.0, np.frexp(np.maximum(reach, FAR * np.abs(np.where(real, h, 0.0))) / problem.y_scale)[1])
        hi = np.where(equation, np.inf, 0.0)[real]
        extended = problem.with_rows((G / length[:, None])[real], (-h / length)[real], np.full_like(hi, -np.inf), hi)
        warm = warm if warm is not None and len(warm.beta) == len(extended.y) else None
        solved = solve(extended, trace, osqp, warm)
        if solved.certificate.ok:
            constants = np.concatenate([np.zeros(0), *map(_constants, named)]) / length
            solved = on_constraints(extended, solved, self.layout.n_loss_rows, constants[real], trace.options.tol)

        multiplier, slack = np.zeros(len(h)), -(G @ solved.point.theta + h)
        multiplier[real] = -solved.point.beta[len(problem.y) :] / length[real] * self.layout.model.unit
        binding = (multiplier != 0) | (np.abs(slack) <= ON_BOUND * problem.y_scale * length)
        columns = [np.split(values, np.cumsum(sizes)[:-1]) for values in (slack, binding, multiplier)]
        return solved, extended, tuple(price(*row) for row in zip(named, *columns, strict=False))
