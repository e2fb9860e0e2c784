"""The scales and tolerances on which ``verify()`` compares a fit with a fresh solution."""

import numpy as np

from ..arrays import EPS, Numbers
from ..certificates.fenchel import OUTLIER
from ..formulations.formulation import Formulation
from ..solvers.as_written import solve_checked
from ..solvers.trace import Options, Trace
from .verification import Check, compare
from .views import Views

OBJECTIVE = 1e-7  # relative
VALUES = 1e-5  # of the targets' scale; near a smooth optimum, values err by the root of the objective's error
RESCALINGS = 3  # fewer than a fit may take, since a fresh answer can be done without
SOLVER_NAMES = {"osqp": "OSQP", "clarabel": "Clarabel"}


class Comparer:
    """A fit under examination. Tolerances widen by what rounding, and the fresh answers' own gaps, allow."""

    def __init__(self, views: Views) -> None:
        self.views = views
        self.fit = views.fit
        self.design = views.design
        self.y, self.weight = self.design.data.y, self.design.data.weight
        self.predictions = self.fit.function(self.design.data.X)
        self.y_scale = views.fit.y_scale
        self.rounding = (
            100 * EPS * (np.abs(self.predictions).max() + self.y_scale + np.abs(self.fit.function.b).max())
        )  # of a prediction
        self.solvers: set[str] = set()
        self.notes: list[str] = []
        self.doubt = 0.0  # how far the fresh objectives may be from the optimum

        certificate, model = self.fit.certificate, self.fit.model
        self.value = certificate.primal_objective
        unfitted = model.C * self.weight.sum() * model.loss([self.y_scale + self.fit.epsilon])[0]
        nothing_left = abs(self.value) < 1e-9 * unfitted and not (model.l2 and self.value > 1e-15 * unfitted)
        self.size = 1e-3 * unfitted if nothing_left else abs(self.value)
        self.slack = OBJECTIVE + certificate.gap * certificate.ok + min(certificate.floor, 1e-5)

    def loss(self, further: float = 0.0) -> float:
        """The objective's part for the rows, at the predictions or ``further`` from the targets than they are."""
        residual, model = (self.y - self.predictions.T).T, self.fit.model
        residual = residual + np.copysign(further, residual - model.shift)
        return model.C * model.total_loss(self.weight, residual, self.fit.epsilon)

    def objective(self) -> float:
        """The objective of the function that ``predict`` uses."""
        fit = self.fit
        if fit.w is None:  # ‖w‖² = Σβᵢ(f(xᵢ) − b)
            norm = np.sum(fit.require_evidence().w * (self.predictions - fit.function.b))
            return float(self.loss() + fit.model.l2 / 2 * norm)
        return self.loss() + sum(penalty.value(fit.w) for penalty in fit.model.term.penalties)

    def pull_in_outliers(self) -> None:
        """Move far targets to where their loss is still linear. The optimum stays, and they hide no difference."""
        loss, curves = self.fit.model.loss, self.predictions.reshape(len(self.y), -1)
        if not loss.is_bounded:
            return
        reach = self.y_scale + np.ptp(curves) + self.fit.epsilon + abs(self.fit.model.shift) + loss.q * loss.hi
        nearer = np.clip(self.y, curves.min(axis=1) - reach, curves.max(axis=1) + reach)
        if (far := np.abs(nearer - self.y) > OUTLIER * reach).any():
            self.y = np.where(far, nearer, self.y)
            self.value = self.size = self.objective()

    def solved(self, formulation: Formulation, name: str) -> bool:
        """Solve afresh. An answer that fails its own check says nothing about the fit, so it is set aside."""
        answer = solve_checked(formulation.problem, Trace(Options(tol=1e-8, rescalings=RESCALINGS)))
        self.solvers |= {SOLVER_NAMES[answer.solver]} if answer else set(SOLVER_NAMES.values())
        if answer is None or not answer.certificate.ok:
            self.notes.append(f"The {name} was too ill-conditioned for them, so it is not compared.")
            return False
        certificate = answer.certificate
        error = abs(certificate.primal_objective - certificate.dual_objective)
        self.doubt += error + EPS * abs(certificate.primal_objective)
        return True

    @property
    def w_error(self) -> float:
        """How far a fresh w may be from the optimum, by the strong convexity of the penalty."""
        return float((2 * self.doubt / self.fit.model.l2) ** 0.5) if self.fit.model.l2 else 0.0

    def objectives(self, name: str, ours: float, theirs: float, rounding: float = 0.0) -> Check:
        """Compare two values of the objective."""
        return compare(name, ours, theirs, self.size, self.slack, self.doubt + rounding)

    def values(self, name: str, ours: Numbers, theirs: Numbers, tolerance: float, rounding: float = 0.0) -> Check:
        """Compare values in the units of y."""
        return compare(name, ours, theirs, self.y_scale, tolerance, self.rounding + rounding)
