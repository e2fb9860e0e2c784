"""A fitted model as explicit CVXPY problems."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, dense
from ..constraints.variables import Variables
from ..design import FeatureDesign, KernelDesign
from ..features import BasisFeatures, Features
from ..fitting.answer import solve
from ..fitting.constrained import model_variables
from ..fitting.fitted import Fitted
from ..fitting.lowering import assemble
from ..fitting.named import kernel_weights, named_values
from ..fitting.restore import restored
from ..fitting.result import Training
from ..formulations.formulation import Formulation, load
from ..formulations.general import box_dual
from ..formulations.inputs import constant
from ..kernels import Precomputed
from ..lazy import cached_property
from ..limits import require_explicit
from ..problem import Point, Problem

# Takes (X, y, sample_weight=...), and for a dual also kernel=..., to the model's formulation.
Builder = Callable[..., Formulation]


@dataclass(frozen=True)
class Views:
    """The textbook primal and dual of a fit, built afresh on each call because CVXPY objects do not pickle."""

    fitted: Fitted
    primal_of: Builder
    dual_of: Builder | None
    own_penalty: bool = False  # whether the user wrote one, which is on the plain terms of a basis

    @cached_property
    def training(self) -> Training:
        """The rows of positive weight, as they entered the fit."""
        return restored(self.fitted)

    @cached_property
    def explicit(self) -> tuple[FeatureDesign, Array]:
        """Features of the rows of positive weight, and the fit's w on them."""
        fit, design = self.fitted.fit, self.training.design.explicit()
        if self.own_penalty and isinstance(design.features, BasisFeatures) and fit.coef is not None:
            plain = replace(design.features, centred=False)
            return FeatureDesign(plain, plain(self.training.data.X)), fit.coef
        if fit.w is not None:
            return design, fit.w
        return design, design.matrix.T @ kernel_weights(fit)

    def _require_room(self) -> None:
        n, fit = len(self.fitted.data.y), self.fitted.fit
        if fit.w is None:
            require_explicit(n, n)
        elif not (fit.features and fit.features.is_linear):
            require_explicit(n, len(fit.w))

    def solvers_problem(self) -> tuple[Problem, Point]:
        """The problem in the solvers' own form, and the fit's point in it."""
        fit = self.fitted.fit
        assert fit.point is not None
        return fit.problem or assemble(self.training, fit.objective)[1], fit.point

    def _on_all_rows(self) -> tuple[Features, Any, Array]:
        """The features that the user would write, their matrix on every row, and the coefficients on them."""
        (design, w), data, fit = self.explicit, self.fitted.data, self.fitted.fit
        features = design.features
        if isinstance(features, BasisFeatures) and fit.coef is not None:
            features, w = replace(features, centred=False), fit.coef
        matrix = design.matrix if data.kept is None and features is design.features else features(data.X)
        return features, constant(matrix, "X" if features.is_linear else "Phi"), w

    def with_constraints(
        self, primal: Formulation, features: Features, centre: Array, offset: float = 0.0
    ) -> Formulation:
        """The primal under the model's constraints, when its features and targets were shifted by these."""
        named: dict[str, Any] = {}
        for curve, rules in enumerate(self.fitted.fit.rules):
            v = self._variables(primal, curve, features, centre, offset)
            named |= {_beside(item.name, primal): item.constraint for item in rules.stated(v) + rules.cuts(v)}
        return primal.subject_to(**named) if named else primal

    def _variables(
        self, primal: Formulation, curve: int, features: Features, centre: Array, offset: float
    ) -> Variables:
        w, b = primal.variables["w"], primal.variables.get("b", constant(0.0, "0"))
        if w.ndim == 2:
            w, b = w[:, curve], b[0, curve] if self.fitted.intercept else b
        level = b + offset if offset else b
        intercept = level - centre @ w if centre.any() else level
        return model_variables(
            self.training, features, w, intercept, lambda X: (dense(features(X)) - centre) @ w + level
        )

    def primal(self) -> Formulation:
        """The primal on all the rows, with the solution and its multipliers loaded."""
        self._require_room()
        (features, matrix, w), data, fit = self._on_all_rows(), self.fitted.data, self.fitted.fit
        plain = self.primal_of(matrix, data.y, sample_weight=data.weight)
        primal = self.with_constraints(plain, features, np.zeros(len(w)))
        if len(primal.problem.variables()) > len(plain.variables):  # the user's own, which a fit does not keep
            solve(primal)
            return primal
        values = named_values(self.fitted, w)
        multipliers = {name: values[name] for name in plain.constraints}
        for price in fit.prices:
            if not np.isnan(price.multiplier).any():
                name = _beside(price.name, plain)
                multipliers[name] = price.multiplier.reshape(primal.constraints[name].shape, order="F")
        return load(primal, values, multipliers, fit.certificate.ok)

    def dual(self) -> Formulation:
        """The dual on all the rows, with the solution and its multipliers loaded."""
        data, fit, w = self.fitted.data, self.fitted.fit, None
        if self.dual_of is None or fit.through_cvxpy:
            raise ValueError("This fit went through CVXPY as it was written, and has no explicit dual. Use primal().")
        self._require_room()
        if fit.rules or len(fit.objective.losses) > 1:
            return self._solvers_dual()
        design = self.training.design
        if isinstance(design, KernelDesign) and data.kept is None:
            dual = self.dual_of(design.gram.matrix(), data.y, kernel=Precomputed(), sample_weight=data.weight)
        else:
            _, matrix, w = self._on_all_rows()
            dual = self.dual_of(matrix, data.y, sample_weight=data.weight)
        values = named_values(self.fitted, w)
        return load(dual, values, values, fit.certificate.ok)

    def _solvers_dual(self) -> Formulation:
        """With constraints or several curves, β has an entry for each constraint too."""
        (problem, point), unit = self.solvers_problem(), self.fitted.fit.objective.unit
        require_explicit(len(problem.y), len(problem.y) if problem.gram else problem.A.shape[1])
        (lower, upper), residual = problem.edges(point.beta), problem.residual(point)
        multipliers = {
            "balance": unit * point.theta,
            "beta_lower": unit * np.where(np.isinf(lower), upper - residual, 0.0)[np.isfinite(problem.lo)],
            "beta_upper": unit * np.where(np.isinf(upper), residual - lower, 0.0)[np.isfinite(problem.hi)],
        }
        values = {"beta": point.beta, "u": np.sqrt(problem.ridge) * point.theta}
        return load(box_dual(problem, unit), values, multipliers, self.fitted.fit.certificate.ok)


def _beside(name: str, formulation: Formulation) -> str:
    """A user's name for a constraint, kept apart from the formulation's own."""
    return f"{name} (user)" if name in formulation.constraints else name
