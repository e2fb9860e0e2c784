"""One fit as a route receives it, and the check that every route ends with."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..certificates.certificate import COARSEST_FLOOR, SAFETY, Certificate
from ..design import Design, FeatureDesign, KernelDesign
from ..errors import ConvergenceError
from ..model import Model
from ..problem import Point
from ..solvers.driver import OsqpPoints
from ..solvers.trace import Trace
from .layout import Layout

if TYPE_CHECKING:
    from ..formulations.formulation import Formulation

NO_START = "OSQP returned no point to start from. Use solver='auto'."


@dataclass(frozen=True)
class Task:
    """A model on a design. ``warm`` is from a similar fit, and ``formulation`` the one that ``cr.solve`` was given."""

    model: Model
    design: Design
    trace: Trace
    warm: Point | None = None
    formulation: "Formulation | None" = None

    @property
    def by_osqp(self) -> bool:
        """Whether the first attempt goes through the textbook formulation."""
        design, columns = self.design, 0
        if self.formulation is not None or self.model.textbook is None:
            return self.formulation is not None
        if isinstance(design, FeatureDesign):
            columns = design.matrix.shape[1]
        elif isinstance(design, KernelDesign) and design.is_linear:
            columns = design.points.shape[1]
        return self.trace.options.starts_with_osqp(design.n_rows * len(self.model.losses), columns // 2)

    def osqp(self, layout: Layout) -> OsqpPoints:
        """OSQP on that formulation, as a start for problems in this layout."""
        from .textbook import OsqpStart  # imports CVXPY

        return OsqpStart(self.formulation, layout)


def require_objective(value: float, certificate: Certificate, negligible: float = 0.0) -> None:
    """Refuse a proof of another objective than the model's own, whose ``value`` comes from its textbook formulas."""
    size = max(certificate.scale, abs(certificate.primal_objective))
    allowed = (COARSEST_FLOOR + certificate.gap + SAFETY * certificate.floor**0.5) * size + negligible
    if certificate.ok and not abs(value - certificate.primal_objective) <= allowed:
        raise mismatch(value, certificate.primal_objective)


def mismatch(value: float, minimised: float) -> ConvergenceError:
    """The error for an objective, or a part of it, that is stated in two ways which disagree."""
    return ConvergenceError(
        f"The model's objective is {value:.9g} at the fit, but the solver minimised one that is {minimised:.9g} there. "
        "A loss's value must agree with its four numbers, and a penalty's with its rows and its expression."
    )
