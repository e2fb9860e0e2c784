"""A fit against the textbook primal and dual, each solved afresh on centred data.

Only what is unique is compared. The objective always is. The predictions are when the objective is strictly
convex in them, and the multipliers of rows on the tube's edge when those rows are independent.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import qr

from ..arrays import EPS, TINY, Array, dense, squared_norms, typical
from ..design import KernelDesign
from ..fitting.result import ClosedForm
from ..formulations.formulation import Formulation
from ..kernels import Linear, Precomputed
from ..targets import origin
from .comparing import VALUES, Comparer
from .verification import Check, compare

WELL_INSIDE = 1e-6  # of its box: a multiplier this far from both ends is surely free


def textbook_checks(judge: Comparer, reduced: bool) -> Iterator[Check]:
    """The comparisons. With ``reduced``, a squared loss is stated on a factor of the rows."""
    checks = _Textbook(judge, reduced)
    fit, views = judge.fit, judge.views
    primal = views.primal_of(checks.X, checks.y, checks.weight)
    primal = views.with_constraints(primal, views.explicit[0].features, checks.centre, checks.offset)
    if not judge.solved(primal, "primal"):
        return
    yield from checks.against_primal(primal)
    if views.has_plain_dual and not reduced and (fit.model.l2 or not checks.squared):
        yield from checks.against_dual(primal)


class _Textbook:
    def __init__(self, judge: Comparer, reduced: bool) -> None:
        self.judge, self.fit = judge, judge.fit
        design, self.w = judge.views.explicit
        self.features = design.matrix
        self.squared = self.fit.model.loss.is_squared and self.fit.model.lowerable
        self.inverse = self.fit.evidence.inverse if isinstance(self.fit.evidence, ClosedForm) else None
        self.offset, self.centre = 0.0, np.zeros(len(self.w))
        if judge.design.intercept and reduced:
            factor = design.squares.factor
            self.centre, self.offset = (factor.origin + factor.offset)[:-1], (factor.origin + factor.offset)[-1]
        elif judge.design.intercept:
            self.centre, self.offset = typical(dense(design.matrix)), origin(judge.y)
        if reduced:
            self.X, self.y, self.weight = design.squares.equivalent_rows()
        else:
            self.X, self.y, self.weight = dense(design.matrix) - self.centre, judge.y - self.offset, judge.weight
        if self.inverse is not None and self.inverse.dependent.any():
            self.X = self._without_redundant(self.X, self.inverse.rank)
        self.reach = np.sqrt(squared_norms(self.X, axis=1).max())
        self.b_is_free = judge.design.intercept and not self.squared and not self._intercept_is_pinned()

    def _without_redundant(self, X: Array, rank: int) -> Array:
        """X with its dependent columns set to zero. A solver would fit their rounding errors."""
        spanning = X - X.mean(axis=0) * self.judge.design.intercept
        size = np.linalg.norm(spanning, axis=0) + 1e3 * EPS * np.linalg.norm(X + self.centre, axis=0) + TINY
        order = qr(spanning / size, mode="r", pivoting=True)[1]
        return X * np.isin(np.arange(X.shape[1]), order[:rank])

    def _intercept_is_pinned(self) -> bool:
        """Whether a free multiplier fixes b. Without one, b can be anywhere in an interval."""
        beta, (lo, hi) = self.fit.beta, self.fit.box
        margin = WELL_INSIDE * np.minimum(hi - lo, np.abs(beta).max())
        free = (beta > lo + margin) & (beta < hi - margin)
        if self.fit.model.nu is not None:
            return bool((free & (beta > margin)).any() and (free & (beta < -margin)).any())
        return bool((free & ((np.abs(beta) > margin) | (self.fit.epsilon == 0))).any(axis=0).all())

    def _predictions(self, name: str, fresh: Array, rounding: float = 0.0) -> Check:
        difference = self.judge.predictions - fresh
        if self.b_is_free:
            name, difference = f"{name}, up to b", difference - difference.mean(axis=0)
        tolerance = 100 * VALUES if self.fit.as_written else VALUES
        return self.judge.values(name, difference, 0.0, tolerance, rounding + self._leeway())

    def _leeway(self) -> float:
        """How far a fresh prediction may be off, given the fresh answers' own gaps."""
        if self.squared:
            return float((2 * self.judge.doubt / (self.fit.model.C * self.judge.weight.min())) ** 0.5)
        return 2 * self.judge.w_error * self.reach

    def against_primal(self, primal: Formulation) -> Iterator[Check]:
        judge, inverse = self.judge, self.inverse
        ours = "fit" if inverse is None else "closed form"
        yield judge.objectives(f"objective: {ours} against primal", judge.value, primal.problem.value)
        w = primal.variables["w"].value
        if inverse is not None:
            w = w * self.X.any(axis=0)
        b = np.ravel(primal.variables["b"].value) if "b" in primal.variables else 0.0
        if self.squared or self.fit.model.l2:
            fresh = self.features @ w + (b + self.offset - self.centre @ w)
            rounding = 100 * EPS * np.max(np.abs(self.centre) @ np.abs(w))
            yield self._predictions(f"predictions: {ours} against primal", fresh, rounding)
        if inverse is not None and not inverse.ill_conditioned and not inverse.dependent.any():
            size = np.sqrt(self.weight @ self.X**2 / self.weight.sum())
            leeway = (2 * judge.doubt * squared_norms(inverse.root, axis=1)) ** 0.5 * size
            scale = judge.y_scale + np.abs(self.w) @ size
            yield compare("coefficients: closed form against primal", self.w * size, w * size, scale, VALUES, leeway)

    def against_dual(self, primal: Formulation) -> Iterator[Check]:
        judge, model, X = self.judge, self.fit.model, self.X
        design = judge.design
        K = design.gram.matrix() if isinstance(design, KernelDesign) else None
        rows, kernel = (X, Linear()) if K is None else (K, Precomputed())
        dual = judge.views.dual_of(rows, self.y, self.weight, kernel)
        if not judge.solved(dual, "dual"):
            return
        values = {name: variable.value for name, variable in {**primal.variables, **dual.variables}.items()}
        values = {"xi_plus": 0.0, "xi_minus": 0.0} | values  # a hard margin has no slacks
        tube, w = "alpha" in values, values["w"]
        beta = values["alpha"] - values["alpha_star"] if tube else values["beta"]
        terms = values["alpha"] + values["alpha_star"] if tube else np.abs(beta)
        w_rounding = 100 * EPS * terms @ np.abs(X)
        f_rounding = (np.abs(X) @ w_rounding if K is None else 100 * EPS * np.abs(K) @ terms).max()

        name, rounding = "objective: primal against dual", w_rounding @ (np.abs(w) + w_rounding)
        yield judge.objectives(name, primal.problem.value, -dual.problem.value, model.unit * rounding)
        if not model.l2 or model.l1:
            return
        name = "w against Σ(α − α*)φ(x)" if tube else "w against Σβφ(x)"
        scale = np.linalg.norm(w) + judge.y_scale / max(self.reach, 1e-100)
        yield compare(name, w, beta @ X, scale, VALUES, w_rounding + 2 * judge.w_error)
        level = dual.constraints["balance"].dual_value / model.unit if "balance" in dual.constraints else 0.0
        fresh = (X @ (beta @ X) if K is None else K @ beta) + level + self.offset
        yield self._predictions("predictions: fit against dual", fresh, f_rounding)
        if tube:
            level += 0.0 if K is None else self.centre @ w  # the dual saw K itself, the primal centred features
            yield self._intercepts(dual, values, level, f_rounding + self._leeway())
            yield from self._multipliers(primal, values)

    def _intercepts(self, dual: Formulation, values: dict[str, Array], level: float, rounding: float) -> Check:
        if not self.b_is_free:
            return self.judge.values("the equality's multiplier against b", level, values["b"], VALUES, rounding)
        C, rest = self.fit.model.C * self.weight, self.y - self.fit.model.shift - self.X @ values["w"]
        tube_cost = (self.fit.model.nu or 0.0) * C.sum()

        def loss(b: Array | float, epsilon: Array | float) -> float:
            return float(C @ np.maximum(np.abs(rest - b) - epsilon, 0.0) + tube_cost * epsilon)

        of_dual = loss(level, dual.constraints["budget"].dual_value if tube_cost else self.fit.epsilon)
        of_primal = loss(values["b"], values.get("epsilon", self.fit.epsilon))
        rounding = (rounding + self.judge.rounding) * C.sum()
        return self.judge.objectives("the equality's multiplier is an optimal b", of_dual, of_primal, rounding)

    def _multipliers(self, primal: Formulation, values: dict[str, Array]) -> Iterator[Check]:
        judge, X, C = self.judge, self.X, self.fit.model.C * self.weight
        alpha, alpha_star, epsilon = values["alpha"], values["alpha_star"], values.get("epsilon", self.fit.epsilon)
        residual = self.y - self.fit.model.shift - X @ values["w"] - values["b"]
        of_primal = primal.constraints["upper_tube"].dual_value - primal.constraints["lower_tube"].dual_value
        difference, name = of_primal - (alpha - alpha_star), "tube multipliers against α and α*"

        near = 1e-4 * judge.y_scale + self._leeway()
        edge, leeway = (np.abs(np.abs(residual) - epsilon) <= near).nonzero()[0], judge.doubt / near
        if len(edge):  # leave out what the rows on the edge do not determine
            rows = np.column_stack([X[edge], np.full(len(edge), np.abs(X).max() or 1.0)])
            U, singular, _ = np.linalg.svd(rows, full_matrices=False)
            U = U[:, singular > 1e-3 * singular[0]]
            difference[edge] = U @ (difference[edge] @ U)
            name += ", where unique" * (U.shape[1] < len(edge))
            leeway += 2 * judge.w_error / singular[U.shape[1] - 1]
        scale = max(np.abs(of_primal).max(), 1e-3 * min(C.max(), judge.size / judge.y_scale))
        yield compare(name, difference, 0.0, scale, 10 * VALUES, leeway)

        products = [
            alpha * (epsilon + values["xi_plus"] - residual),
            alpha_star * (epsilon + values["xi_minus"] + residual),
            (C - alpha) * values["xi_plus"],
            (C - alpha_star) * values["xi_minus"],
        ]
        yield compare("complementary slackness", np.abs(products).sum(), 0.0, judge.size, 10 * judge.slack, judge.doubt)
