"""What is known of an optimum, and whether an answer and its certificate agree with that."""

from dataclasses import dataclass

import numpy as np

RELATIVE = 1e-6  # the largest gap that a certificate may pass
ROUNDING = 8 * np.finfo(float).eps  # of a sum in float64, relative to its terms
ZERO = 1e-12  # of the objective of no fit: an exact fit


class Wrong(Exception):
    """An answer is contradicted. The message says by what."""


class NoOracle(Exception):
    """Nothing contradicts the answer, but the oracle could not confirm it."""


@dataclass(frozen=True)
class Bracket:
    """lower ≤ optimum ≤ upper, where ``upper`` is the objective at a feasible point.

    ``rounding`` is how far float64's rounding of the data and of that point can move the objective, and an
    objective up to ``zero`` is an exact fit.
    """

    lower: float
    upper: float
    rounding: float
    zero: float = 0.0

    @property
    def slack(self) -> float:
        """How far two objectives may differ and still count as equal."""
        return RELATIVE * abs(self.upper) + self.rounding + self.zero * (abs(self.upper) <= self.zero + self.rounding)

    @property
    def is_tight(self) -> bool:
        return bool(np.isfinite(self.upper) and self.upper - self.lower <= self.slack / 4)


def check_value(value: float, known: Bracket, what: str = "the objective") -> None:
    """The value is no worse than that of the oracle's point."""
    if not value <= known.upper + known.slack:
        raise Wrong(f"{what} is {value:.9g}, and a feasible point has {known.upper:.9g}")


def check_certificate(primal: float, dual: float, gap: float, value: float, known: Bracket) -> None:
    """The certificate describes the answer, whose objective is at least ``value``, and it bounds the optimum."""
    check_value(dual, known, "the dual objective")
    check_value(primal, known, "the certified objective")
    if not value <= primal + known.slack:
        raise Wrong(f"the certified objective is {primal:.9g}, and the answer's is {value:.9g}")
    size = max(abs(primal), abs(dual))
    if size > known.zero and not abs(primal - dual) <= (2 * abs(gap) + 1e-9) * size + known.rounding:
        raise Wrong(f"it prints primal {primal:.9g}, dual {dual:.9g} and gap {gap:.1e}")


def confirm(value: float, known: Bracket) -> None:
    """An answer is right only once it is near a lower bound."""
    if not np.isfinite(known.upper) or not value <= known.lower + 2 * known.slack:
        raise NoOracle(f"the objective is {value:.9g}, and the oracle has {known.lower:.9g} to {known.upper:.9g}")
