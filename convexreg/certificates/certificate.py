"""The verdict that every kind of proof ends in: two objectives, their gap, and feasibility."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import TINY
from ..display import Cells, Report
from ..lazy import cached_property

FEASIBILITY = 1e-9  # relative to the terms of each constraint
COARSEST_FLOOR = 1e-6  # a gap above this never passes, however little float64 can resolve
ZERO = 1e-10  # of the objective of no fit: the most rounding that an exact fit may carry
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
    scale : float
        What ``gap`` and ``floor`` are relative to.
    broken, broken_by : tuple
        For an answer that ``cr.certify`` graded, the names of the constraints that it breaks, and the most by which
        it breaks each, in that constraint's own units.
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
    scale: float = 0.0
    broken: tuple[str, ...] = ()
    broken_by: tuple[float, ...] = ()

    @cached_property
    def ok(self) -> bool:
        """Whether both points are feasible, the gap is within its limit, and float64 resolves so small a gap."""
        feasible = self.infeasibility <= self.feasibility_limit and not self.broken
        return bool(feasible and self.gap <= self.gap_limit and self.resolved)

    @property
    def resolved(self) -> bool:
        """Whether the typical rounding error of the gap is small enough for the gap to mean anything."""
        return bool(self.floor <= SAFETY * max(self.tol, COARSEST_FLOOR))

    @property
    def as_exact(self) -> bool:
        """Whether the gap is relative to the objective of no fit, because the fit's own is lost in rounding."""
        return self.scale > max(abs(self.primal_objective), TINY)

    @property
    def infeasibility(self) -> float:
        """The larger of the two residuals."""
        return float(np.maximum(self.primal_residual, self.dual_residual))  # unlike max, it keeps a NaN

    @property
    def failure(self) -> str:
        """For an error message: by how much this certificate fails."""
        hidden = f" Rounding in float64 can hide a gap of {self.floor:.0e} in this problem." * (self.floor > self.tol)
        return (
            f"No answer passed the certificate: the best had a relative gap of {self.gap:.1e} "
            f"(tol={self.tol:g}) and an infeasibility of {self.infeasibility:.1e}.{hidden}"
        )

    @property
    def badness(self) -> tuple[bool, float]:
        """A key that sorts certificates from the best to the worst."""
        worst = max(self.gap, self.infeasibility, 0.0 if self.resolved else self.floor / SAFETY)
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
        return replace(self, primal_objective=primal, dual_objective=dual, scale=abs(unit) * self.scale)

    def widened(self, above: float, below: float, floor: float) -> "Certificate":
        """The certificate with the primal objective raised, the dual one lowered, and a further absolute ``floor``."""
        size = max(self.scale, TINY)
        primal, dual = self.primal_objective + max(above, 0.0), self.dual_objective - below
        gap, floor = self.gap + (max(above, 0.0) + below) / size, self.floor + floor / size
        return replace(self, primal_objective=primal, dual_objective=dual, gap=gap, floor=floor)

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
        notes = [f"It breaks {name!r} by {by:.3g}." for name, by in zip(self.broken, self.broken_by, strict=True)]
        notes += [self.note] if self.note else []
        if not self.resolved:
            notes.append(f"Rounding in float64 can hide a gap of {self.floor:.0e}.")
        if self.ok and self.gap > self.tol:
            notes.append(f"The gap is above tol={self.tol:g}, at the rounding floor of float64 for these data.")
        return f"Certificate: {'optimal' if self.ok else 'NOT optimal'}", cells, notes


def from_gap(
    primal: float,
    gap: float,
    floor: float,
    tol: float,
    *,
    size: float | None = None,
    unfitted: float = 0.0,
    widening: float = 0.0,
    complementarity: float = 0.0,
    primal_residual: float = 0.0,
    dual_residual: float = 0.0,
    note: str = "",
) -> Certificate:
    """A certificate from the absolute ``gap``, and the ``floor`` of it that rounding could account for.

    They are taken relative to the objective, or to a smaller ``size``. ``widening`` is a further part of the gap,
    as a share of the whole objective.

    An objective that is zero, or nearly lost in rounding, gives nothing to be relative to. Only if the gap is all
    rounding, and that rounding is under ``ZERO`` of ``unfitted``, the objective of no fit, does that take its place.
    """
    dual = primal - gap - widening * abs(primal)
    size = abs(primal) if size is None else min(size, abs(primal))
    if floor > COARSEST_FLOOR * abs(primal) and primal - dual <= floor <= ZERO * unfitted:
        note = f"The objective is zero to rounding, so the gap is relative to that of no fit. {note}"
        size, gap, widening = unfitted, primal - dual, 0.0
    size = max(size, TINY)
    relative = float(gap / size + widening), float(primal_residual), float(dual_residual), float(complementarity / size)
    return Certificate(float(primal), float(dual), *relative, float(floor / size), tol, note.strip(), float(size))
