"""A fitted model as explicit CVXPY problems."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from .. import formulations
from ..arrays import Array, Matrix, dense
from ..constraints.variables import Variables
from ..design import Design, FeatureDesign, KernelDesign
from ..features import BasisFeatures, Features
from ..fitting.answer import solve
from ..fitting.binding import restored
from ..fitting.constrained import model_variables
from ..fitting.lowering import lower
from ..fitting.named import named_values
from ..fitting.result import Dual, Fit
from ..formulations.formulation import Formulation, load
from ..formulations.general import loss_dual, model_primal
from ..formulations.inputs import constant
from ..kernels import Kernel, Precomputed
from ..lazy import cached_property
from ..limits import require_explicit
from ..losses import Objective
from ..problem import Point, Problem


@dataclass(frozen=True)
class Views:
    """The textbook primal and dual of a fit, built afresh on each call because CVXPY objects do not pickle."""

    fit: Fit

    def primal_of(self, X: Matrix, y: Array, weight: Array) -> Formulation:
        """The model's primal on these rows, without its constraints."""
        model = self.fit.model
        if model.textbook is None:
            return model_primal(model, X, y, weight)
        return getattr(formulations, model.textbook.name)(X, y, sample_weight=weight, **model.textbook.parameters)

    def dual_of(self, X: Matrix, y: Array, weight: Array, kernel: Kernel | str = "linear") -> Formulation:
        """Its dual, if it ``has_plain_dual``."""
        model = self.fit.model
        if model.textbook is not None and model.textbook.dual:
            stated = getattr(formulations, model.textbook.dual)
            return stated(X, y, kernel=kernel, sample_weight=weight, **model.textbook.parameters)
        objective = Objective(model.losses, model.C, model.l2, model.l1)
        return loss_dual(X, y, objective, fit_intercept=model.intercept, kernel=kernel, sample_weight=weight)

    @property
    def has_plain_dual(self) -> bool:
        """Whether the dual has just one multiplier for each row, and is written by hand."""
        return self.fit.model.is_elastic_net and not self.fit.constraints and len(self.fit.model.losses) == 1

    @cached_property
    def design(self) -> Design:
        """The rows of positive weight, as they entered the fit."""
        return restored(self.fit)

    @cached_property
    def explicit(self) -> tuple[FeatureDesign, Array]:
        """Features of the rows of positive weight, and the fit's w on them."""
        fit, design = self.fit, self.design.explicit()
        if fit.model.term.penalties and isinstance(design.features, BasisFeatures) and design.features.centred:
            plain = replace(design.features, centred=False)  # the terms that the user's own penalty is written on
            return replace(design, features=plain, matrix=plain(design.data.X)), np.asarray(fit.coef)
        return design, design.matrix.T @ fit.require_evidence().w if fit.w is None else fit.w

    def _require_room(self) -> None:
        n, evidence = len(self.fit.data.y), self.fit.require_evidence()
        if isinstance(evidence.features, Kernel):
            require_explicit(n, n)
        elif not evidence.features.is_linear:
            require_explicit(n, len(evidence.w))

    def solvers_problem(self) -> tuple[Problem, Point]:
        """The problem in the solvers' own form, and the fit's point in it."""
        evidence = self.fit.evidence
        assert isinstance(evidence, Dual)
        return evidence.problem or lower(self.fit.model, self.design)[0], evidence.point

    def _on_all_rows(self) -> tuple[Features, cp.Constant, Array]:
        """The features that the user would write, their matrix on every row, and the coefficients on them."""
        (design, w), data, fit = self.explicit, self.fit.data, self.fit
        features = design.features
        if isinstance(features, BasisFeatures) and fit.coef is not None:
            features, w = replace(features, centred=False), fit.coef
        matrix = design.matrix if data.kept is None and features is design.features else features(data.X)
        return features, constant(matrix, "X" if features.is_linear else "Phi"), w

    def with_constraints(
        self, primal: Formulation, features: Features, centre: Array, offset: float = 0.0
    ) -> Formulation:
        """The primal under the model's constraints, when its features and targets were shifted by these."""
        named: dict[str, cp.Constraint] = {}
        for curve, own in enumerate(self.fit.constraints):
            v = self._variables(primal, curve, features, centre, offset)
            named |= {_beside(item.name, primal): item.constraint for item in own.stated(v) + own.cuts(v)}
        return primal.subject_to(**named) if named else primal

    def _variables(
        self, primal: Formulation, curve: int, features: Features, centre: Array, offset: float
    ) -> Variables:
        w, b = primal.variables["w"], primal.variables.get("b", constant(0.0, "0"))
        if w.ndim == 2:
            w, b = w[:, curve], b[0, curve] if self.fit.model.intercept else b
        level = b + offset if offset else b
        intercept = level - centre @ w if centre.any() else level
        return model_variables(self.design, features, w, intercept, lambda X: (dense(features(X)) - centre) @ w + level)

    def primal(self) -> Formulation:
        """The primal on all the rows, with the solution and its multipliers loaded."""
        self._require_room()
        (features, matrix, w), data, fit = self._on_all_rows(), self.fit.data, self.fit
        plain = self.primal_of(matrix, data.y, data.weight)
        primal = self.with_constraints(plain, features, np.zeros(len(w)))
        if len(primal.problem.variables()) > len(plain.variables):  # the user's own, which a fit does not keep
            solve(primal)
            return primal
        values = named_values(self.fit, w)
        multipliers = {name: values[name] for name in plain.constraints}
        for price in fit.prices:
            if not np.isnan(price.multiplier).any():
                name = _beside(price.name, plain)
                multipliers[name] = price.multiplier.reshape(primal.constraints[name].shape, order="F")
        return load(primal, values, multipliers, fit.certificate.ok)

    def dual(self) -> Formulation:
        """The dual on all the rows, with the solution and its multipliers loaded."""
        data, fit, w = self.fit.data, self.fit, None
        if not self.has_plain_dual:
            return self._derived_dual()
        self._require_room()
        design = self.design
        if isinstance(design, KernelDesign) and data.kept is None:
            dual = self.dual_of(design.gram.matrix(), data.y, data.weight, Precomputed())
        else:
            _, matrix, w = self._on_all_rows()
            dual = self.dual_of(matrix, data.y, data.weight)
        values = named_values(self.fit, w)
        return load(dual, values, values, fit.certificate.ok)

    def _derived_dual(self) -> Formulation:
        """The primal's own dual. It is solved only if the fit leaves some of its variables open."""
        dual = self.primal().dual()
        if not dual.take_optimum(self.fit.certificate.ok):
            solve(dual)
        return dual


def _beside(name: str, formulation: Formulation) -> str:
    """A user's name for a constraint, kept apart from the formulation's own."""
    return f"{name} (user)" if name in formulation.constraints else name
