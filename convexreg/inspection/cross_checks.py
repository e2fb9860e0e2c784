"""``verify()``: solve the textbook problems afresh, without the fit's solver or finish, and compare.

Only what is unique is compared. The objective always is. The predictions are when the objective is strictly
convex in them, and the multipliers of rows on the tube's edge when those rows are independent.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import EPS, Array, dense, squared_norms
from ..certificate import Certificate, certify
from ..design import KernelDesign
from ..fitting.frame import assemble
from ..formulations.formulation import Formulation
from ..formulations.general import box_dual
from ..kernels import Precomputed
from ..problem import Problem, Solution
from ..solvers.closed_form import certify_lasso, refine
from ..solvers.explicit import solve_checked
from ..solvers.run import Run
from .verification import Check, Verification, compare
from .views import Views

OBJECTIVE, VALUES = (
    1e-7,
    1e-5,
)  # relative tolerances; near a smooth optimum, values err by the objective's root
MAX_KERNEL_ROWS, MAX_ROWS, MAX_ENTRIES = 400, 2000, 60_000  # what OSQP solves in about a second
SUBSET_ROWS = 150


def verify(views: Views, published: Check) -> Verification:
    """Cross-check a fit. ``published`` compares the estimator's attributes with it."""
    return _Verifier(views).run(published)


class _Verifier:
    def __init__(self, views: Views) -> None:
        self.views, self.fit, self.training = views, views.fitted.fit, views.training
        self.y, self.weight = self.training.data.y, self.training.data.weight
        self.predictions = self.fit.predictor(self.training.data.X)
        self.spread, self.solvers = views.fitted.spread, set()
        certificate = self.fit.certificate
        self.value = certificate.primal_objective
        # An objective that is zero to rounding is compared on the scale of a model that fits nothing.
        unfitted = (
            self.fit.objective.C
            * self.weight.sum()
            * self.fit.objective.loss([self.spread + self.fit.epsilon])[0]
        )
        self.size = max(
            abs(self.value),
            1e-6 * unfitted * (abs(self.value) < 1e-12 * unfitted or certificate.floor > 1e-9),
        )
        self.slack = OBJECTIVE + certificate.gap * certificate.ok + min(certificate.floor, 1e-5)
        self.rounding = 100 * EPS * (np.abs(self.y).max() + np.abs(self.fit.b).max())

    def run(self, published: Check) -> Verification:
        fit, n = self.fit, len(self.y) * len(self.fit.objective.losses)
        checks, width = [published, *self._certificate()], n if fit.w is None else fit.w.size
        small = (
            n <= MAX_KERNEL_ROWS
            and width <= 2 * MAX_KERNEL_ROWS
            or fit.w is not None
            and n <= MAX_ROWS
            and n * width <= MAX_ENTRIES
        )
        if fit.factor is not None and (small or width <= 2 * MAX_KERNEL_ROWS):
            checks += self._whole(reduced=not small)
            what = "the explicit problem" + (
                "" if small else f" on a {width + 2}-row factor of the {n:,} rows"
            )
        elif small or fit.through_cvxpy:
            checks, what = checks + list(self._whole(reduced=False)), "the explicit problem on all rows"
        elif fit.factor is not None:
            return Verification(
                checks, "Recomputed the certificate. There are too many columns to solve afresh."
            )
        else:
            checks += self._subset()
            what = (
                f"the explicit dual over {min(n, SUBSET_ROWS)} of the {n:,} rows, with the rest held fixed,"
            )
        solvers = " and ".join(sorted(self.solvers, reverse=True))
        return Verification(checks, f"Recomputed the certificate, and solved {what} afresh with {solvers}.")

    def _solved(self, formulation: Formulation) -> bool:
        certificate, solver = solve_checked(formulation.problem, Run(), load_any=True)
        self.solvers.add({"osqp": "OSQP", "clarabel": "Clarabel"}[solver])
        return certificate is not None

    def _problem(self) -> tuple[Problem, Solution]:
        assert self.fit.point is not None
        return replace(self.fit.problem) if self.fit.problem else assemble(self.training, self.fit.objective)[
            1
        ], self.fit.point

    def _certificate(self) -> Iterator[Check]:
        fit, tol, objective = self.fit, self.fit.certificate.tol, self.fit.objective
        residual = (self.y if self.predictions.ndim == 1 else self.y[:, None]) - self.predictions
        if fit.factor is not None and not fit.rules and fit.w is not None:
            squares, ridge = self.training.squares, objective.l2 / objective.C
            v = squares.with_intercept(fit.w)
            if fit.inverse is not None:
                certificate = refine(squares, fit.inverse, ridge, fit.w, tol, steps=0)[2]
            else:
                certificate = certify_lasso(squares, v, objective.l1 / objective.C, ridge, tol)
            best = v[0] + squares.factor.origin[-1] - squares.factor.origin[:-1] @ fit.w
            yield compare(
                "intercept against the mean residual", fit.predictor.b, best, self.spread, 1e-9, self.rounding
            )
            if not objective.l1:
                X, weighted = self.training.design.explicit().matrix, self.weight * residual
                terms = np.sqrt(squared_norms(X, axis=0) * np.sum(self.weight**2))
                terms *= (
                    self.spread
                    + np.abs(self.y).max()
                    + np.abs(fit.w) @ np.sqrt(squared_norms(X, axis=0) / len(self.y))
                )
                yield compare("residual of the normal equations", weighted @ X, ridge * fit.w, terms, 1e-12)
        elif not fit.through_cvxpy:
            problem, point = self._problem()
            certificate = certify(problem, point, tol)
            self.rounding += 100 * problem.rounding(point)
            if fit.factor is None:
                copies = problem.residual(point)[
                    : len(self.y) * max(len(objective.losses), 1 + (objective.nu is not None))
                ].reshape(-1, len(self.y))
                certified = copies.T if residual.ndim == 2 else copies.mean(axis=0)
                yield compare(
                    "predict() against the certified residuals",
                    residual,
                    certified,
                    self.spread,
                    1e-6,
                    self.rounding,
                )
        else:
            certificate = fit.certificate
        yield from _certificate_checks(certificate)

    def _whole(self, reduced: bool) -> Iterator[Check]:
        fit, views, intercept = self.fit, self.views, self.training.intercept
        design, w = views.explicit
        offset, centre = intercept * np.average(self.y, weights=self.weight), np.zeros(len(w))
        if intercept:
            centre = (self.weight @ design.matrix) / self.weight.sum()
        if reduced:
            X, y, weight = self._rows_of_factor()
        else:
            X, y, weight = dense(design.matrix) - centre, self.y - offset, self.weight
        primal = views.with_constraints(
            views.primal_of(X, y, sample_weight=weight), design.features, centre, offset
        )
        if not self._solved(primal):
            yield Check("the primal has an optimum", np.inf, 0.0)
            return
        fresh_w, fresh_b = (
            primal.variables["w"].value,
            np.ravel(primal.variables["b"].value) if intercept else 0.0,
        )
        fresh = design.matrix @ fresh_w + (fresh_b + offset - centre @ fresh_w)
        closed_form = "closed form" if fit.inverse is not None else "fit"
        yield compare(
            f"objective: {closed_form} against primal",
            self.value,
            primal.problem.value,
            self.size,
            self.slack,
        )

        squared, strict = (
            np.isinf(fit.objective.loss.hi) and views.dual_of is not None,
            bool(fit.objective.l2),
        )
        tolerance = 100 * VALUES if fit.through_cvxpy else VALUES
        self.loose = intercept and not squared and not self._intercept_is_pinned()
        if squared or strict:
            yield self._compare_predictions(f"predictions: {closed_form} against primal", fresh, tolerance)
        if fit.inverse is not None and not fit.inverse.ill_conditioned and not fit.inverse.dependent.any():
            size = (
                np.sqrt(squared_norms(X, axis=0) / len(X))
                if not reduced
                else np.sqrt(weight @ X**2 / weight.sum())
            )
            yield compare(
                "coefficients: closed form against primal",
                w * size,
                fresh_w * size,
                self.spread + np.abs(w) @ size,
                VALUES,
            )
        if (
            views.dual_of is not None
            and not fit.rules
            and w.ndim == 1
            and (strict or not squared)
            and not reduced
        ):
            yield from self._against_dual(primal, X, y, offset, centre)

    def _rows_of_factor(self) -> tuple[Array, Array, Array]:
        """A few centred rows, with weights, that have the same sum of squares and total weight as the data."""
        R, total = self.training.squares.reduced, self.training.total_weight
        rows = np.vstack([R, -R]) * (len(R) / total) ** 0.5
        return rows[:, :-1], rows[:, -1], np.full(len(rows), total / len(rows))

    def _intercept_is_pinned(self) -> bool:
        """Whether a free multiplier fixes b. Without one, b can be anywhere in an interval."""
        fitted = self.views.fitted
        if self.fit.beta is None:
            return False
        free = (
            (fitted.beta > fitted.box[0])
            & (fitted.beta < fitted.box[1])
            & ((fitted.beta != 0) | (self.fit.epsilon == 0))
        )
        if self.fit.objective.nu is not None:
            return bool((free & (fitted.beta > 0)).any() and (free & (fitted.beta < 0)).any())
        return bool(free.any(axis=0).all())

    def _compare_predictions(self, name: str, fresh: Array, tolerance: float, rounding: float = 0.0) -> Check:
        difference = self.predictions - fresh
        if self.loose:
            name, difference = f"{name}, up to b", difference - difference.mean(axis=0)
        return compare(name, difference, 0.0, self.spread, tolerance, self.rounding + rounding)

    def _against_dual(
        self, primal: Formulation, X: Array, y: Array, offset: float, centre: Array
    ) -> Iterator[Check]:
        fit, design = self.fit, self.training.design
        assert self.views.dual_of is not None
        K = design.gram.matrix() if isinstance(design, KernelDesign) else None
        if K is None:
            dual = self.views.dual_of(X, y, sample_weight=self.weight)
        else:
            dual = self.views.dual_of(K, y, kernel=Precomputed(), sample_weight=self.weight)
        if not self._solved(dual):
            yield Check("the dual has an optimum", np.inf, 0.0)
            return
        tube = "alpha" in dual.variables
        alpha, alpha_star = (
            dual.variables[name].value for name in (("alpha", "alpha_star") if tube else ("beta", "beta"))
        )
        beta, w = alpha - alpha_star if tube else alpha, primal.variables["w"].value
        sum_rounding = (
            100 * EPS * (np.abs(beta) + tube * np.minimum(alpha, alpha_star)) @ np.abs(X)
        )  # of each entry of Σβφ
        yield compare(
            "objective: primal against dual",
            primal.problem.value,
            -dual.problem.value,
            self.size,
            self.slack,
            sum_rounding @ (np.abs(w) + sum_rounding),
        )
        if not fit.objective.l2 or fit.objective.l1:
            return
        reach = np.sqrt(squared_norms(X, axis=1).max())
        yield compare(
            "w against Σ(α − α*)φ(x)" if tube else "w against Σβφ(x)",
            w,
            beta @ X,
            np.linalg.norm(w) + self.spread / max(reach, 1e-300),
            VALUES,
            sum_rounding,
        )
        level = (
            dual.constraints["balance"].dual_value / fit.objective.unit
            if "balance" in dual.constraints
            else 0.0
        )
        expansion = X @ (beta @ X) if K is None else K @ beta
        rounding = (
            (np.abs(X) @ sum_rounding).max() if K is None else 100 * EPS * (np.abs(K) @ np.abs(beta)).max()
        )
        yield self._compare_predictions(
            "predictions: fit against dual", expansion + level + offset, VALUES, rounding
        )
        if tube:
            shift = 0.0 if K is None else centre @ w  # the dual saw K itself, and the primal centred features
            yield from self._tube_checks(primal, dual, X, y, level + shift, rounding)

    def _tube_checks(
        self, primal: Formulation, dual: Formulation, X: Array, y: Array, level: float, rounding: float
    ) -> Iterator[Check]:
        fit, values = (
            self.fit,
            {name: variable.value for name, variable in (primal.variables | dual.variables).items()},
        )
        C, epsilon = fit.objective.C * self.weight, values.get("epsilon", fit.epsilon)
        residual = y - X @ values["w"] - values["b"]
        if self.loose:

            def loss(b: float) -> float:
                return (
                    C @ np.maximum(np.abs(residual + values["b"] - b) - width[b == level], 0.0)
                    + budget * width[b == level]
                )

            budget = (fit.objective.nu or 0.0) * C.sum()
            width = {False: epsilon, True: dual.constraints["budget"].dual_value if budget else epsilon}
            yield compare(
                "the equality's multiplier is an optimal b",
                loss(level),
                loss(values["b"]),
                self.size,
                self.slack,
                (rounding + self.rounding) * C.sum(),
            )
        else:
            yield compare(
                "the equality's multiplier against b",
                level,
                values["b"],
                self.spread,
                VALUES,
                rounding + self.rounding,
            )

        upper, lower = (primal.constraints[name].dual_value for name in ("upper_tube", "lower_tube"))
        difference = upper - lower - (values["alpha"] - values["alpha_star"])
        edge = (np.abs(np.abs(residual) - epsilon) <= 1e-4 * self.spread).nonzero()[0]
        name = "tube multipliers against α and α*"
        if len(edge):  # leave out what the rows on the edge do not determine
            rows = np.column_stack([X[edge], np.full(len(edge), np.abs(X).max() or 1.0)])
            U, singular, _ = np.linalg.svd(rows, full_matrices=False)
            U = U[:, singular > 1e-3 * singular[0]]
            difference[edge] = U @ (difference[edge] @ U)
            name += ", where unique" * (U.shape[1] < len(edge))
        yield compare(
            name,
            difference,
            0.0,
            max(np.abs(upper - lower).max(), 1e-3 * min(C.max(), self.size / self.spread)),
            10 * VALUES,
        )

        products = [
            values["alpha"] * (epsilon + values["xi_plus"] - residual),
            values["alpha_star"] * (epsilon + values["xi_minus"] + residual),
            (C - values["alpha"]) * values["xi_plus"],
            (C - values["alpha_star"]) * values["xi_minus"],
        ]
        yield compare("complementary slackness", np.abs(products).sum(), 0.0, self.size, 10 * self.slack)

    def _subset(self) -> Iterator[Check]:
        """If the fit is optimal, no choice of these multipliers can improve on it while the others stay."""
        problem, point = self._problem()
        lower, upper = problem.edges(point.beta)
        residual = problem.residual(point)
        nearness = np.minimum(np.abs(residual - lower), np.abs(residual - upper)) * (lower != upper)
        order = np.argsort(nearness, kind="stable")
        n_free = np.count_nonzero(nearness == 0)
        some_free = order[:n_free][:: 1 + n_free // (2 * SUBSET_ROWS // 3)]
        rows = np.sort(np.concatenate([some_free, order[n_free:][: SUBSET_ROWS - len(some_free)]]))
        part, ours = problem.holding(rows, point.beta), Solution(point.beta[rows], point.theta)
        dual = box_dual(part)
        if not self._solved(dual):
            yield Check("the dual has an optimum", np.inf, 0.0)
            return
        fresh, unit = dual.problem.value, self.fit.objective.unit
        beta = dual.variables["beta"].value
        dual.load({"beta": ours.beta, "u": np.sqrt(part.ridge) * ours.theta})
        yield compare(
            "dual objective: fit against subset",
            unit * dual.problem.value,
            unit * fresh,
            self.size,
            self.slack,
        )
        if part.gram is not None:
            moved = part.gram.times(beta - ours.beta)
            yield compare("predictions: fit against subset", moved, 0.0, self.spread, VALUES, self.rounding)


def _certificate_checks(certificate: Certificate) -> Iterator[Any]:
    yield Check("duality gap", certificate.gap, certificate.gap_limit)
    yield Check(
        "feasibility",
        max(certificate.primal_residual, certificate.dual_residual),
        certificate.feasibility_limit,
    )
