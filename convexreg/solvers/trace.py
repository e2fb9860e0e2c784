"""What the user asked of a solver, and what it has done so far."""

from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

from ..certificates.fenchel import certify
from ..problem import Point, Problem

CLASSROOM_ROWS = 200  # up to here, solver="auto" sends the explicit problem to OSQP


@dataclass
class Run:
    """The settings of one fit, with its count of iterations.

    ``history``, if it is a list, receives (iteration, primal objective, dual objective) as the fit goes.
    ``rescalings`` is how often a problem that is solved as written may be solved again in other units.
    """

    solver: str = "auto"
    tol: float = 1e-9
    max_iter: int | None = -1
    verbose: bool = False
    cache_size: float = 200
    shrinking: bool = True
    rescalings: int = 8
    history: list[tuple[int, float, float]] | None = None
    n_iter: int = 0
    _bar: Any = field(default=None, repr=False)

    def starts_with_osqp(self, n_rows: int, n_columns: int = 0) -> bool:
        """Whether the first attempt goes through the explicit problem."""
        return self.solver == "osqp" or self.solver == "auto" and max(n_rows, n_columns) <= CLASSROOM_ROWS

    def allowance(self, wanted: int) -> int:
        """As many of ``wanted`` further iterations as the user's ``max_iter`` leaves."""
        if self.max_iter is None or self.max_iter < 0:
            return wanted
        return max(0, min(wanted, self.max_iter - self.n_iter))

    @property
    def exhausted(self) -> bool:
        """Whether the user's ``max_iter`` is used up."""
        return not self.allowance(1)

    @property
    def watched(self) -> bool:
        """Whether anyone wants reports, each of which costs a certificate."""
        return bool(self.verbose) or self.history is not None

    def report(self, problem: Problem, point: Point) -> None:
        """Show or record the gap at the present point."""
        if not self.watched:
            return
        certificate = certify(problem, point, self.tol)
        if self.history is not None:
            self.history.append((self.n_iter, certificate.primal_objective, certificate.dual_objective))
        self.show(certificate.gap)

    def show(self, gap: float) -> None:
        """Move the progress bar."""
        if self.verbose:
            self._bar = self._bar if self._bar is not None else tqdm(desc="convexreg", unit=" iterations")
            self._bar.set_postfix_str(f"gap={gap:.1e}", refresh=False)
            self._bar.update(self.n_iter - self._bar.n)

    def close(self) -> None:
        """End the progress bar."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None
