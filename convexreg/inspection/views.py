"""A fitted model as explicit CVXPY problems."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, Matrix, dense
from ..design import FeatureDesign, KernelDesign
from ..features import BasisFeatures, Features
from ..fitting.constrained import model_variables
from ..fitting.fitted import Fitted
from ..fitting.frame import assemble
from ..fitting.records import Training
from ..fitting.restore import restored
from ..formulations.formulation import Formulation
from ..formulations.general import box_dual
from ..kernels import Precomputed
from ..lazy import cached_property
from ..limits import require_explicit

Builder = Callable[
    ..., Formulation
]  # (X, y, sample_weight=..., and for a dual kernel=...) -> its formulation


@dataclass(frozen=True)
class Views:
    """The textbook primal and dual of a fit, built afresh on each call because CVXPY objects do not pickle."""

    fitted: Fitted
    primal_of: Builder
    dual_of: Builder | None

    @cached_property
    def training(self) -> Training:
        """The rows of positive weight, as they entered the fit."""
        return restored(self.fitted)

    @cached_property
    def explicit(self) -> tuple[FeatureDesign, Array]:
        """Features of the rows of positive weight, and the fit's w on them."""
        fit, design = self.fitted.fit, self.training.design.explicit()
        if fit.w is not None:
            return design, fit.w
        weights = fit.beta
        assert weights is not None
        if fit.crossings is not None and fit.point is not None:
            weights, apart = weights.copy(), fit.point.beta[weights.size :]
            np.add.at(weights, tuple(fit.crossings.T), apart)
            np.add.at(weights, (fit.crossings[:, 0], fit.crossings[:, 1] + 1), -apart)
        return design, design.matrix.T @ weights

    def _require_room(self) -> None:
        n, fit = len(self.fitted.data.y), self.fitted.fit
        if fit.w is None:
            require_explicit(n, n)
        elif not (fit.features and fit.features.is_linear):
            require_explicit(n, len(fit.w))

    def _on_all_rows(self) -> tuple[Features, Matrix, Array]:
        """The features that the user would write, their matrix on every row, and the coefficients on them."""
        (design, w), data, fit = self.explicit, self.fitted.data, self.fitted.fit
        features = design.features
        if isinstance(features, BasisFeatures) and fit.coef is not None:
            features, w = replace(features, centred=False), fit.coef
        same = data.kept is None and features is design.features
        return features, design.matrix if same else features(data.X), w

    def with_constraints(
        self, primal: Formulation, features: Features, centre: Any = 0.0, offset: float = 0.0
    ) -> Formulation:
        """The primal under the model's constraints, when its features and targets were shifted by these."""
        training, named = replace(self.training, design=FeatureDesign(features, None)), {}
        for curve, rules in enumerate(self.fitted.fit.rules):
            w, b = primal.variables["w"], primal.variables.get("b", 0.0)
            if w.ndim == 2:
                w, b = w[:, curve], b[0, curve] if self.fitted.intercept else b

            def predict(X: Matrix, w: Any = w, b: Any = b) -> Any:
                return (dense(features(X)) - centre) @ w + b + offset

            shifted = np.any(centre) or offset or not self.fitted.intercept
            v = model_variables(
                training, w, b + offset - (centre + np.zeros(w.size)) @ w if shifted else b, predict
            )
            named |= {item.name: item.constraint for item in rules.stated(v) + rules.cuts(v)}
        taken = primal.constraints
        return (
            primal.subject_to(**{name + " (user)" * (name in taken): c for name, c in named.items()})
            if named
            else primal
        )

    def primal(self) -> Formulation:
        """The primal on all the rows, with the solution and its multipliers loaded."""
        self._require_room()
        (features, matrix, w), data, fit = self._on_all_rows(), self.fitted.data, self.fitted.fit
        primal = self.with_constraints(self.primal_of(matrix, data.y, sample_weight=data.weight), features)
        values = self.fitted.named_values(w) if self.dual_of else {"w": w, "b": fit.intercept}
        for price in fit.prices:
            name = price.name if f"{price.name} (user)" not in primal.constraints else f"{price.name} (user)"
            if not np.isnan(price.multiplier).any():
                values[name] = price.multiplier.reshape(primal.constraints[name].shape, order="F")
        return primal.load(
            values | {name: v.value for name, v in primal.variables.items() if name not in values}
        )

    def dual(self) -> Formulation:
        """The dual on all the rows, with the solution and its multipliers loaded."""
        data, fit = self.fitted.data, self.fitted.fit
        if self.dual_of is None or fit.through_cvxpy:
            raise ValueError(
                "This fit went through CVXPY as it was written, so it has no explicit dual. Use primal()."
            )
        self._require_room()
        if fit.rules or len(fit.objective.losses) > 1:
            return self._solvers_dual()
        design = self.training.design
        if isinstance(design, KernelDesign) and data.kept is None:
            dual, w = (
                self.dual_of(design.gram.matrix(), data.y, kernel=Precomputed(), sample_weight=data.weight),
                None,
            )
        else:
            _, matrix, w = self._on_all_rows()
            dual = self.dual_of(matrix, data.y, sample_weight=data.weight)
        return dual.load(self.fitted.named_values(w))

    def _solvers_dual(self) -> Formulation:
        """With constraints or several curves, β has an entry for each constraint too."""
        fit = self.fitted.fit
        problem, point, unit = (
            fit.problem or assemble(self.training, fit.objective)[1],
            fit.point,
            fit.objective.unit,
        )
        assert point is not None
        require_explicit(len(problem.y), len(problem.y) if problem.gram else problem.A.shape[1])
        lower, upper = problem.edges(point.beta)
        residual = problem.residual(point)
        below = np.where(np.isinf(lower), upper - residual, 0.0)[np.isfinite(problem.lo)]
        above = np.where(np.isinf(upper), residual - lower, 0.0)[np.isfinite(problem.hi)]
        values = {
            "beta": point.beta,
            "u": np.sqrt(problem.ridge) * point.theta,
            "balance": unit * point.theta,
        }
        return box_dual(problem, unit=unit).load(
            values | {"beta_lower": unit * below, "beta_upper": unit * above}
        )
