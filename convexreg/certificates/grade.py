"""The certificate of an answer that was found elsewhere: its objective against a proved optimum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import TINY
from .certificate import COARSEST_FLOOR, SAFETY, ZERO, Certificate

NOTE = "The dual objective is a bound on the optimum, from a certified solve of the same problem."


class Breach(NamedTuple):
    """A constraint that fails by more than rounding: ``by`` so much in its own units, a ``share`` of its size.

    ``gain`` is what that saves of the objective, at the prices of the optimal multipliers.
    """

    name: str
    by: float
    share: float
    gain: float = 0.0


@dataclass(frozen=True)
class Optimum:
    """What a certified solve of a minimisation tells. No tolerance depends on the answer that is graded.

    Attributes
    ----------
    value, bound : float
        The objective at the solution, and the lower bound that the ``proof`` gives.
    noise : float
        The rounding error of the objective there.
    near, unfitted : float
        How far the objective moves if each residual moves by ``tol`` of the data's spread, and by all of it.
    vanishes : bool
        Whether no part of the objective, such as a penalty, is clearly above zero.
    """

    proof: Certificate
    value: float
    bound: float
    noise: float
    near: float
    unfitted: float
    vanishes: bool
    tol: float

    @property
    def leeway(self) -> float:
        """How far above an optimum of zero an objective may be."""
        return self.near + SAFETY * self.noise

    @property
    def is_zero(self) -> bool:
        """Whether the objective is lost in a rounding that is negligible beside the objective of no fit."""
        lost = abs(self.value) <= min(self.noise / COARSEST_FLOOR, self.leeway)
        return self.vanishes and lost and SAFETY * self.noise <= ZERO * self.unfitted

    def grade(self, value: float, noise: float, breaches: Sequence[Breach]) -> Certificate:
        """The certificate of an answer whose objective is ``value``, with a rounding error of ``noise``."""
        proof, tol, note = self.proof, self.tol, NOTE
        size = max(abs(value), abs(self.bound)) if np.isfinite(value) else abs(self.bound)
        if self.is_zero:
            scale, floor = max(size, self.leeway / tol, TINY), 0.0
            note += f" The optimum is zero to rounding, so an objective within {self.leeway:.1e} of it passes."
        else:  # as in a fit, a gap must not pass for being small beside an outlier's loss
            outlying = max(abs(proof.primal_objective) - proof.scale, 0.0)
            scale = max(size - outlying, min(size, proof.scale), TINY)
            floor = (self.noise + proof.floor * min(proof.scale, abs(proof.primal_objective))) / scale
        # Huge values that cancel make the objective uncertain, which counts against the answer.
        gap = (abs(value - self.bound) + max(noise - SAFETY * self.noise, 0.0)) / scale
        shares = [max(breach.share, min(breach.gain / scale, 1.0)) for breach in breaches]
        too_good = (self.bound - value) / scale > max(tol, floor)  # which no feasible point can be
        limit = 0.0 if too_good else min(tol, COARSEST_FLOOR)
        broken = [breach for breach, share in zip(breaches, shares, strict=True) if share > limit]
        return Certificate(
            primal_objective=float(value),
            dual_objective=float(self.bound),
            gap=float(gap) if np.isfinite(gap) else np.inf,
            primal_residual=float(max(shares, default=0.0)),
            dual_residual=proof.dual_residual,
            complementarity=float(min(proof.complementarity * proof.scale / scale, gap)),
            floor=float(floor),
            tol=tol,
            note=note,
            scale=float(scale),
            broken=tuple(breach.name for breach in broken),
            broken_by=tuple(float(breach.by) for breach in broken),
        )
