"""The verdict that every kind of proof ends in: two objectives, their gap, and feasibility."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import TINY
from ..display import Cells, Report
from ..lazy import cached_property

FEASIBILITY = 1e-9  # relative to the terms of each constraint
COARSEST_FLOOR = 1e-6  # a gap above this never passes, however little float64 can resolve
EXACT = 1e-13  # of the objective of no fit: an unpenalised gap this small is rounding
SAFETY = 8  # a bound on rounding error, as a multiple of its typical size


@dataclass(frozen=True, repr=False)
class Certificate(Report):
    """How far a solution can be from the optimum.

    Attributes
    ----------
    primal_objective, dual_objective : float
        The optimum lies between them. Both are in the user's units.
    gap : float
        Their difference, relative to the objective.
    primal_residual, dual_residual : float
        The largest relative violation of a primal and of a dual constraint.
    complementarity : float
        The part of ``gap`` that comes from multipliers that do not match their residuals.
    floor : float
        The part of ``gap`` that rounding in float64 could account for.
    tol : float
        The gap that was asked for.
    note : str
        What the proof rests on, if that is not the data alone.
    """

    primal_objective: float
    dual_objective: float
    gap: float
    primal_residual: float
    dual_residual: float
    complementarity: float
    floor: float
    tol: float
    note: str = ""

    @cached_property
    def ok(self) -> bool:
        """Whether both points are feasible, and the gap is within ``tol`` or the rounding floor."""
        return bool(self.infeasibility <= self.feasibility_limit and self.gap <= self.gap_limit)

    @property
    def infeasibility(self) -> float:
        """The larger of the two residuals."""
        return float(np.maximum(self.primal_residual, self.dual_residual))  # unlike max, it keeps a NaN

    @property
    def failure(self) -> str:
        """For an error message: by how much this certificate fails."""
        return (
            f"No answer passed the certificate: the best had a relative gap of {self.gap:.1e} "
            f"(tol={self.tol:g}) and an infeasibility of {self.infeasibility:.1e}."
        )

    @property
    def badness(self) -> tuple[bool, float]:
        """A key that sorts certificates from the best to the worst."""
        worst = max(self.gap, self.infeasibility)
        return not self.ok, worst if np.isfinite(worst) else np.inf

    @property
    def gap_limit(self) -> float:
        """The largest gap that passes."""
        return max(self.tol, min(self.floor, COARSEST_FLOOR))

    @property
    def feasibility_limit(self) -> float:
        """The largest residual that passes."""
        return max(FEASIBILITY, min(self.gap_limit, COARSEST_FLOOR))

    def rescaled(self, unit: float) -> "Certificate":
        """The certificate of the same point when the objective is multiplied by ``unit``."""
        if unit == 1:
            return self
        primal, dual = unit * self.primal_objective, unit * self.dual_objective
        return replace(self, primal_objective=primal, dual_objective=dual)

    def _layout(self) -> tuple[str, Cells, Sequence[str]]:
        cells = [
            ("", "value", "limit"),
            ("primal objective", f"{self.primal_objective:.10g}", ""),
            ("dual objective", f"{self.dual_objective:.10g}", ""),
            ("relative gap", f"{self.gap:.1e}", f"{self.gap_limit:.1e}"),
            ("complementarity", f"{self.complementarity:.1e}", f"{self.gap_limit:.1e}"),
            ("primal infeasibility", f"{self.primal_residual:.1e}", f"{self.feasibility_limit:.1e}"),
            ("dual infeasibility", f"{self.dual_residual:.1e}", f"{self.feasibility_limit:.1e}"),
        ]
        notes = [self.note] if self.note else []
        if self.ok and self.gap > self.tol and not self.note:
            notes.append(f"The gap is above tol={self.tol:g}, at the rounding floor of float64 for these data.")
        return f"Certificate: {'optimal' if self.ok else 'NOT optimal'}", cells, notes


def from_gap(
    primal: Any,
    gap: Any,
    floor: Any,
    natural_size: Any,
    tol: float,
    *,
    complementarity: float = 0.0,
    primal_residual: float = 0.0,
    dual_residual: float = 0.0,
    note: str = "",
    penalised: bool = False,
) -> Certificate:
    """A certificate from absolute sizes.

    An objective that is zero to rounding, as in an exact fit, gives nothing to be relative to. The gap is
    then measured against ``natural_size``, which is the objective of a model that fits nothing. A ``penalised``
    objective can be small beside that and still not be zero.
    """
    negligible = abs(primal) <= 1e-9 * natural_size
    if penalised:
        exact_fit = negligible and abs(primal) <= SAFETY * floor
    else:
        exact_fit = negligible and gap <= max(SAFETY * floor, EXACT * natural_size)
    size = max(natural_size if exact_fit else abs(primal), TINY)
    relative = float(gap / size), float(primal_residual), float(dual_residual), float(complementarity / size)
    return Certificate(float(primal), float(primal - gap), *relative, float(floor / size), tol, note)
