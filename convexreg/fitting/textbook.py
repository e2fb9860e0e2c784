"""The start that OSQP gives: the model's own formulation goes in, and a point of the solvers' problem comes out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from .. import formulations
from ..arrays import TINY, Array, dense
from ..design import Design, FeatureDesign, KernelDesign
from ..features import Features, PolynomialFeatures
from ..formulations.formulation import Formulation
from ..limits import require_explicit
from ..losses import best_multiplier
from ..problem import Problem, Solution
from ..solvers.osqp_start import ByName, osqp_answers
from ..solvers.run import Run
from .frame import Frame
from .records import Textbook, Training

REACH = 30  # multipliers rarely exceed this many times spread / K's diagonal, however large C is


@dataclass(frozen=True)
class OsqpStart:
    """Calling it on a problem in the layout of ``frame`` gives the points of OSQP's answers.

    A formulation that the user holds is compiled as it is. An estimator's is stated on centred rows.
    """

    textbook: Textbook
    training: Training
    frame: Frame

    def __call__(self, problem: Problem, run: Run) -> Iterator[Solution]:
        frame, textbook, units = self.frame, self.textbook, self._units(problem)
        limits = problem.is_constraint.nonzero()[0][0 if frame.crossings is None else len(frame.crossings) :]

        def points(formulation: Formulation, origins: dict[str, float], turn: Array | None) -> Iterator[Solution]:
            for values, prices in osqp_answers(formulation, units, origins, run):
                if turn is not None:
                    values["w"] = turn @ values["w"]
                point = self._point(problem, formulation, values, prices, limits)
                if not run.exhausted:
                    yield problem.snapped(point)
                if run.exhausted or run.solver == "osqp":  # slower to polish, but snapping can unbalance it
                    yield Solution(np.clip(point.beta, problem.lo, problem.hi), point.theta)

        if isinstance(textbook, Formulation):
            balance = frame.offset * (frame.objective.unit if "beta" in textbook.variables else 1.0)
            yield from points(textbook, {"b": frame.offset, "balance": balance}, None)
            return
        name, parameters = textbook(frame.objective)
        design, y, weight = self._centred(problem)

        def stated(name: str, design: Design, turn: Array | None) -> Formulation:
            formulation = getattr(formulations, name)(design, y, sample_weight=weight, **parameters)
            return self._within(formulation, problem, limits, turn) if len(limits) else formulation

        own = self.training.design
        by_kernel = (
            isinstance(own, KernelDesign) or isinstance(own.features, PolynomialFeatures)
        ) and not own.is_linear
        yield from points(
            stated(name.replace("_primal", "_dual") if by_kernel and not len(limits) else name, design, None), {}, None
        )
        if run.solver == "osqp" and isinstance(design, FeatureDesign) and not frame.objective.l1:
            # OSQP stalls on columns that are nearly dependent. Turning them to their principal axes keeps ‖w‖.
            X = dense(design.matrix)
            _, lengths, axes = np.linalg.svd(X, full_matrices=len(X) < X.shape[1])
            size = np.pad(lengths / len(X) ** 0.5, (0, X.shape[1] - len(lengths)))
            units["w"] = 1 / np.maximum(size / problem.spread, 1 / np.max(units["w"]))
            yield from points(stated(name, FeatureDesign(Features(), X @ axes.T), axes.T), {}, axes.T)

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
        """The design, the targets and the weights, about the frame's origin."""
        training, frame = self.training, self.frame
        design, weight = training.design, training.data.weight
        if training.digest is not None:
            X, y, weight = training.squares.equivalent_rows()
            return FeatureDesign(Features(), X), y, weight
        if isinstance(design, FeatureDesign) and frame.centre.any():
            require_explicit(*design.matrix.shape)
            design = FeatureDesign(Features(), dense(design.matrix) - frame.centre)
        return design, problem.y[: frame.n_rows] if frame.n_rows else training.data.y - frame.offset, weight

    def _parts(self, w: Any, values: Any) -> list[Any]:
        """The pieces of θ in order, from arrays or from CVXPY variables."""
        frame, parts = self.frame, []
        for curve in range(frame.n_curves):
            if len(frame.centre):
                parts.append(w if frame.n_curves == 1 else w[:, curve])
            if frame.n_levels == 2:
                parts += [values["b"] + values["epsilon"], values["b"] - values["epsilon"]]
            elif frame.n_levels:
                parts.append(values["b"] if frame.n_curves == 1 else values["b"][0, curve])
        return parts

    def _units(self, problem: Problem) -> dict[str, Array | float]:
        """The size of each variable that a formulation may have."""
        spread, scale, d = problem.spread, problem.box_scale, len(self.frame.centre)
        diagonal = problem.mean_diagonal + problem.column_size**2 @ problem.ridge
        scale = min(scale, REACH * spread / max(diagonal, TINY))
        w = problem.theta_reach[:d] if d else (scale * spread) ** 0.5
        of_rows = dict.fromkeys(["b", "epsilon", "xi_plus", "xi_minus"], spread)
        of_multipliers = dict.fromkeys(["alpha", "alpha_star", "beta"], scale)
        return {
            "w": w,
            **of_rows,
            **of_multipliers,
            "objective": self.frame.objective.unit * problem.box_scale * spread,
        }

    def _point(
        self, problem: Problem, stated: Formulation, values: dict[str, Any], prices: ByName, limits: Array
    ) -> Solution:
        """The problem's β and θ, from the values and multipliers of the stated formulation."""
        frame, unit, as_written = self.frame, self.frame.objective.unit, stated is self.textbook
        kept = stated.source.data.kept if as_written and stated.source is not None else None
        beta, n = np.zeros(len(problem.y)), frame.n_rows * max(frame.n_curves, frame.n_levels)

        def rows(per_row: Any) -> Array:
            return np.ravel(per_row if kept is None else per_row[kept], order="F")

        if "w" in values:
            w = values["w"]
            above, below = (prices[name] / unit if name in prices else None for name in ("upper_tube", "lower_tube"))
        else:
            above, below = values.get("alpha", values.get("beta")), values.get("alpha_star", 0 * values.get("beta", 0))
            w = self._coefficients_of_dual(rows(above - below), prices)
            values["b"] = prices.get("balance", 0.0) / (unit if "beta" in values else 1.0)
            values["epsilon"] = prices.get("budget")
        if as_written and frame.n_levels:
            values["b"] = values["b"] - frame.offset + (frame.centre @ w if len(frame.centre) else 0.0)
        theta = np.concatenate([np.zeros(0), *map(np.ravel, self._parts(w, values))])

        if above is not None and n:
            beta[:n] = np.append(rows(above), -rows(below)) if frame.n_levels == 2 else rows(above - below)
        elif problem.gram is None:  # a smooth loss, whose multipliers are its slopes
            beta = best_multiplier(problem.y - problem.A @ theta, problem.lo, problem.hi, problem.epsilon, problem.q)
            beta[problem.q == 0] = 0.0
        else:
            assert stated.source is not None
            beta = (problem.y - rows(stated.source.design.explicit().matrix @ w) - theta.sum()) / problem.q
        if frame.crossings is not None:
            beta[n : n + len(frame.crossings)] = -prices["non_crossing"][tuple(frame.crossings.T)] / unit
        if len(limits):
            equal = np.isinf(problem.hi[limits])
            beta[limits[equal]] = -prices.get("equations", 0.0) / unit
            beta[limits[~equal]] = -prices.get("inequalities", 0.0) / unit
        if frame.objective.l1 and len(penalty := ((problem.q == 0) & ~problem.is_constraint).nonzero()[0]):
            beta[penalty] = (
                problem.imbalance(Solution(beta.copy(), theta))[: len(penalty)] / problem.A[penalty].diagonal()
            )
        return Solution(beta, theta)

    def _coefficients_of_dual(self, beta: Array, prices: dict[str, Array]) -> Array:
        """w = Σβᵢφ(xᵢ) under an L2 penalty. Without one, w is the multiplier of the constraints on Xᵀβ."""
        design, objective = self.training.design, self.frame.objective
        if isinstance(design, KernelDesign):
            return np.zeros(0)
        if not objective.l2:
            return (
                prices["orthogonal"]
                if "orthogonal" in prices
                else prices["correlation_upper"] - prices["correlation_lower"]
            )
        w = beta @ design.matrix - beta.sum() * self.frame.centre
        return np.sign(w) * np.maximum(np.abs(w) - objective.l1 / objective.unit, 0.0)
