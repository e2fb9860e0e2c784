"""The iterates of a solve, and the two tables that show them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..certificates.certificate import Certificate

POLISH = "polish"

# Is told a solver's count, objective, primal and dual residual, and its x and z if it shows them.
Watch = Callable[[int, float, float, float, tuple[Array, Array] | None], None]


class Row(NamedTuple):
    """An iterate as its solver measured it, or else with the ``certificate`` of its point."""

    step: str
    iteration: int
    measures: tuple[float, float, float] = (np.nan,) * 3  # the objective, and the primal and the dual residual
    certificate: Certificate | None = None


@dataclass
class History:
    """Recording changes nothing in the solve. With ``bounds``, OSQP's iterates are certified too."""

    bounds: bool = False
    rows: list[Row] = field(default_factory=list)

    def add(self, step: str, iteration: int, certificate: Certificate) -> None:
        """Record a point by its certificate."""
        self.rows.append(Row(step, iteration, certificate=certificate))

    def watch(self, step: str, before: int, value: Callable[[float], float]) -> Watch:
        """What records a run that follows ``before`` iterations. ``value`` takes its objective to the user's units."""

        def record(count: int, objective: float, primal: float, dual: float, _: object) -> None:
            self.rows.append(Row(step, before + count, (value(objective), primal, dual)))

        return record

    def residuals(self, answer: Certificate, value: float, sign: float, unit: float, as_dual: bool) -> pd.DataFrame:
        """Each row's objective and residuals, and last those of the ``answer``, whose objective is ``value``.

        The user's objective is ``sign`` times a solver's, and ``unit`` times a certificate's. If the user's problem
        is the dual of the one that is certified, the two sides change places.
        """

        def measures(row: Row) -> tuple[float, float, float]:
            if (proof := row.certificate) is None:
                return sign * row.measures[0], row.measures[1], row.measures[2]
            if as_dual:
                return -unit * proof.dual_objective, proof.dual_residual, proof.primal_residual
            return unit * proof.primal_objective, proof.primal_residual, proof.dual_residual

        rows = self._ended(answer)
        objective, primal, dual = np.transpose([measures(row) for row in rows])
        return _table(rows, objective=np.append(objective[:-1], value), primal_residual=primal, dual_residual=dual)

    def enclosures(self, answer: Certificate, unit: float) -> pd.DataFrame:
        """The bounds on the optimum that each point proves, in ``unit``s, and last those of the ``answer``."""
        rows = self._ended(answer)
        proofs = [row.certificate.rescaled(unit) for row in rows[:-1] if row.certificate is not None] + [answer]
        primal = [c.primal_objective if c.primal_residual <= c.feasibility_limit else np.nan for c in proofs]
        dual = [c.dual_objective if c.dual_residual <= c.feasibility_limit else np.nan for c in proofs]
        return _table(rows, primal=np.array(primal), dual=np.array(dual))

    def _ended(self, answer: Certificate) -> list[Row]:
        """The rows with the answer as the last. It stands in for the polish that found it."""
        last = self.rows[-1] if self.rows else Row("", 0)
        found = last.step == POLISH and last.certificate is not None and last.certificate.ok == answer.ok
        return [*self.rows[: len(self.rows) - found], Row(POLISH, last.iteration, certificate=answer)]


def _table(rows: list[Row], **columns: Array) -> pd.DataFrame:
    """Each polish counts as one more iteration."""
    steps = [row.step for row in rows]
    counts = np.array([row.iteration for row in rows]) + np.cumsum([step == POLISH for step in steps])
    every = np.arange(len(rows))
    counts = np.maximum.accumulate(counts - every) + every  # a run that gave no point was left out of the count
    return pd.DataFrame(columns | {"step": steps}, index=pd.Index(counts, name="iteration"))
