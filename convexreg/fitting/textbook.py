"""The start that OSQP gives: the model's own formulation goes in, and a point of the solvers' problem comes out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from .. import formulations
from ..arrays import EPS, TINY, Array, dense
from ..certificates.certificate import Certificate
from ..certificates.fenchel import certify
from ..design import Design, FeatureDesign, KernelDesign, StreamedDesign
from ..features import Features, PolynomialFeatures
from ..formulations.formulation import Formulation
from ..limits import require_explicit
from ..losses import best_multiplier
from ..problem import Point, Problem
from ..solvers.osqp_start import ByName, Units, osqp_answers
from ..solvers.trace import Trace
from .layout import Layout

REACH = 30  # multipliers rarely exceed this many times y_scale / K's diagonal, however large C is
BALANCING_ROUNDS = 8
SOME_ROOM = 1e-3  # of a multiplier on its bound: how freely it moves, beside one in the middle of its box


@dataclass(frozen=True)
class OsqpStart:
    """Calling it on a problem in this ``layout`` gives the points of OSQP's answers.

    A formulation that the user holds is compiled as it is. An estimator's is stated on centred rows.
    """

    held: Formulation | None
    layout: Layout

    def __call__(self, problem: Problem, trace: Trace) -> Iterator[Point]:
        limits = problem.is_constraint.nonzero()[0][self._n_crossings :]
        for stated, units, origins, turn in self._statements(problem, limits, trace):
            read = partial(self._point, problem, stated, limits, turn)
            certified = partial(_certified, problem, read, trace.options.tol)
            for answer in osqp_answers(stated.problem, stated.constraints, units, origins, trace, certified):
                point = read(*answer)
                if not trace.exhausted:
                    yield problem.snapped(point)
                if trace.exhausted or trace.options.solver == "osqp":  # slower to polish, but snapping can unbalance it
                    yield problem.clipped(point)

    @property
    def _n_crossings(self) -> int:
        return 0 if self.layout.crossings is None else len(self.layout.crossings)

    def _statements(
        self, problem: Problem, limits: Array, trace: Trace
    ) -> Iterator[tuple[Formulation, Units, dict[str, float], Array | None]]:
        """Each formulation to try, with its variables' units and origins, and the rotation that takes its w back."""
        layout, textbook, units = self.layout, self.held, self._units(problem)
        if textbook is not None:
            balance = layout.offset * (layout.model.unit if "beta" in textbook.variables else 1.0)
            yield textbook, units, {"b": layout.offset, "balance": balance}, None
            return
        assert layout.model.textbook is not None
        (primal, parameters, dual), (design, y, weight) = layout.model.textbook, self._centred(problem)

        def stated(name: str, design: Design, turn: Array | None = None) -> Formulation:
            formulation = getattr(formulations, name)(design, y, sample_weight=weight, **parameters)
            return self._within(formulation, problem, limits, turn) if len(limits) else formulation

        own = self.layout.design
        by_kernel = not isinstance(own, FeatureDesign) or isinstance(own.features, PolynomialFeatures)
        as_dual = by_kernel and not own.is_linear and not len(limits)
        yield stated(dual if dual and as_dual else primal, design), units, {}, None

        if trace.options.solver == "osqp" and isinstance(design, FeatureDesign) and not layout.model.l1:
            # OSQP stalls on columns that are nearly dependent. Turning them to their principal axes keeps ‖w‖.
            X = dense(design.matrix)
            _, lengths, axes = np.linalg.svd(X, full_matrices=len(X) < X.shape[1])
            size = np.pad(lengths / len(X) ** 0.5, (0, X.shape[1] - len(lengths)))
            size[size <= 100 * EPS * size[0]] = size[0] or 1.0
            by_penalty = (len(y) * problem.box_scale * problem.y_scale) ** 0.5 if layout.model.l2 else np.inf
            units = units | {"w": np.minimum(problem.y_scale / size, by_penalty)}
            yield stated(primal, _plain(design, X @ axes.T), axes.T), units, {}, axes.T

    def _within(self, formulation: Formulation, problem: Problem, limits: Array, turn: Array | None) -> Formulation:
        """The formulation, with the problem's rows ``limits`` as further constraints."""
        variables = formulation.variables
        w = variables["w"] if turn is None else turn @ variables["w"]
        theta = cp.hstack([cp.vec(part, order="F") for part in self._parts(w, variables)])
        A, y, equal = problem.A[limits], problem.y[limits], np.isinf(problem.hi[limits])
        named = {"equations": A[equal] @ theta == y[equal]} if equal.any() else {}
        if not equal.all():
            named["inequalities"] = A[~equal] @ theta <= y[~equal]
        return Formulation(formulation.problem.objective, {**formulation.constraints, **named})

    def _centred(self, problem: Problem) -> tuple[Design, Array, Array]:
        """The design, the targets and the weights, about the layout's origin."""
        design, layout = self.layout.design, self.layout
        if isinstance(design, StreamedDesign):
            X, y, weight = design.squares.equivalent_rows()
            return _plain(design, X), y, weight
        y = design.data.y - layout.offset if layout.by_factor else problem.y[: layout.n_rows]
        if isinstance(design, FeatureDesign) and layout.centre.any():
            require_explicit(*design.matrix.shape)
            return _plain(design, dense(design.matrix) - layout.centre), y, design.data.weight
        return design, y, design.data.weight

    def _parts(self, w: Any, values: Any) -> list[Any]:
        """The pieces of θ in order, from arrays or from CVXPY variables."""
        layout, parts = self.layout, []
        for curve in range(layout.n_curves):
            if len(layout.centre):
                parts.append(w if layout.n_curves == 1 else w[:, curve])
            if layout.n_intercepts == 2:
                parts += [values["b"] + values["epsilon"], values["b"] - values["epsilon"]]
            elif layout.n_intercepts:
                parts.append(values["b"] if layout.n_curves == 1 else values["b"][0, curve])
        return parts

    def _units(self, problem: Problem) -> Units:
        """The size of each variable that a formulation may have."""
        y_scale, scale, d = problem.y_scale, problem.box_scale, len(self.layout.centre)
        diagonal = problem.mean_diagonal + problem.column_size**2 @ problem.ridge
        scale = min(scale, REACH * y_scale / max(diagonal, TINY))
        w = problem.theta_reach[:d] if d else (scale * y_scale) ** 0.5
        of_rows = dict.fromkeys(["b", "epsilon", "xi_plus", "xi_minus"], y_scale)
        of_multipliers = dict.fromkeys(["alpha", "alpha_star", "beta"], scale)
        return {
            "w": w,
            **of_rows,
            **of_multipliers,
            "objective": self.layout.model.unit * problem.box_scale * y_scale,
        }

    def _point(
        self,
        problem: Problem,
        stated: Formulation,
        limits: Array,
        turn: Array | None,
        values: ByName,
        multipliers: ByName,
    ) -> Point:
        """The problem's β and θ, from the values and multipliers of the stated formulation."""
        layout, unit = self.layout, self.layout.model.unit
        kept = stated.source.design.data.kept if stated is self.held and stated.source is not None else None

        def rows(per_row: Array) -> Array:
            return np.ravel(per_row if kept is None else per_row[kept], order="F")

        if turn is not None:
            values["w"] = turn @ values["w"]
        if "upper_tube" in multipliers:
            values |= {"alpha": multipliers["upper_tube"] / unit, "alpha_star": multipliers["lower_tube"] / unit}
        if "alpha" in values:
            values["beta"] = values["alpha"] - values["alpha_star"]
        if "w" not in values:
            values |= self._primal_values(rows(values["beta"]), multipliers)
        if stated is self.held and layout.n_intercepts:
            values["b"] = values["b"] - layout.offset + (layout.centre @ values["w"] if len(layout.centre) else 0.0)
        theta = np.concatenate([np.zeros(0), *map(np.ravel, self._parts(values["w"], values))])

        beta, n = np.zeros(len(problem.y)), layout.n_loss_rows * (not layout.by_factor)
        if layout.n_intercepts == 2:
            beta[:n] = np.append(rows(values["alpha"]), -rows(values["alpha_star"]))
        elif "beta" in values and n:
            beta[:n] = rows(values["beta"])
        else:  # a smooth loss, whose multipliers are its slopes
            fitted = problem.A @ theta
            if problem.gram is not None and stated.source is not None:
                fitted += rows(stated.source.design.explicit().matrix @ values["w"])
            beta = best_multiplier(problem.y - fitted, problem.lo, problem.hi, problem.epsilon, problem.q)
            beta[problem.q == 0] = 0.0
        if layout.crossings is not None:
            beta[n : n + self._n_crossings] = -multipliers["non_crossing"][tuple(layout.crossings.T)] / unit
        for name, chosen in (("equations", np.isinf), ("inequalities", np.isfinite)):
            beta[limits[chosen(problem.hi[limits])]] = -multipliers.get(name, 0.0) / unit if len(limits) else 0.0
        if layout.model.l1 and len(l1_rows := ((problem.q == 0) & ~problem.is_constraint).nonzero()[0]):
            imbalance = problem.imbalance(Point(beta, theta))  # which the penalty's rows must take up
            beta[l1_rows] = imbalance[: len(l1_rows)] / problem.A[l1_rows].diagonal()
        return Point(beta, theta)

    def _primal_values(self, beta: Array, multipliers: ByName) -> ByName:
        """What a dual's answer says of the primal: b and ε are multipliers, and so is w without an L2 penalty."""
        design, model, zero = self.layout.design, self.layout.model, np.zeros(())
        if isinstance(design, KernelDesign):
            w = np.zeros(0)
        elif model.l2:
            w = beta @ design.explicit().matrix - beta.sum() * self.layout.centre
            w = np.sign(w) * np.maximum(np.abs(w) - model.l1 / model.unit, 0.0)
        elif model.l1:
            w = multipliers["correlation_upper"] - multipliers["correlation_lower"]
        else:
            w = multipliers["orthogonal"]
        b = multipliers.get("balance", zero) / model.unit
        return {"w": w, "b": b, "epsilon": multipliers.get("budget", zero)}


def _certified(problem: Problem, read: Callable[..., Point], tol: float, *iterate: ByName) -> Certificate:
    """The bounds that an iterate proves. ADMM's multipliers are feasible only in the limit, so they are moved."""
    point = problem.clipped(read(*iterate))
    beta, free = point.beta, problem.ridge == 0
    A = dense(problem.A[:, free])
    for _ in range(BALANCING_ROUNDS if problem.cost.any() else 1):
        beta = np.clip(beta, problem.lo, problem.hi)
        room = np.minimum(np.abs(beta), np.minimum(beta - problem.lo, problem.hi - beta)) + SOME_ROOM * np.abs(beta)
        beta = beta + room * (A @ np.linalg.lstsq((A.T * room) @ A, problem.cost[free] - beta @ A)[0])
    if not problem.cost.any():  # shrinking β into its box keeps Aᵀβ = 0
        beta /= np.nanmax(np.where(beta > 0, beta / problem.hi, beta / problem.lo), initial=1.0)
    return certify(problem, Point(beta, point.theta), tol)


def _plain(design: Design, matrix: Array) -> Design:
    return FeatureDesign(design.data, design.intercept, Features(), matrix)
