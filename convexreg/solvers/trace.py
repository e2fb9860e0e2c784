"""What the user asked of a solve, and the record of what then ran."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from tqdm import tqdm

from .. import thresholds
from ..certificates.certificate import Certificate
from ..certificates.fenchel import certify
from ..display import Cells, Report
from ..problem import Point, Problem
from .history import POLISH, History, Watch


@dataclass(frozen=True)
class Options:
    """The settings of a solve. ``rescalings`` is how often a problem as written may be solved in other units."""

    solver: str = "auto"
    tol: float = 1e-9
    max_iter: int | None = -1
    verbose: bool = False
    cache_size: float = 200
    shrinking: bool = True
    rescalings: int = 8

    @property
    def unlimited(self) -> bool:
        """Whether there is no limit on the iterations."""
        return self.max_iter is None or self.max_iter < 0

    def starts_with_osqp(self, n_rows: int, n_columns: int = 0) -> bool:
        """Whether the first attempt goes through the textbook formulation."""
        return self.solver == "osqp" or self.solver == "auto" and max(n_rows, n_columns) <= thresholds.CLASSROOM_ROWS


class Step(NamedTuple):
    """One thing that ran: a ``route``, a ``form`` of the problem, a ``reduction`` or a ``start``.

    A start has the ``gap`` at which its polish ended, and whether that ``passed`` the certificate.
    """

    kind: str
    name: str
    gap: float | None = None
    passed: bool | None = None


@dataclass(repr=False)
class Trace(Report):
    """What ran during a fit, in order.

    Attributes
    ----------
    options : Options
        The settings that it ran under.
    steps : list of Step
        Each has a ``kind`` and a ``name``. A start also has its ``gap``, and whether it ``passed``.
    n_iter : int
        The iterations of all the starts.
    """

    options: Options = Options()
    steps: list[Step] = field(default_factory=list)
    n_iter: int = 0
    history: History | None = None  # it receives the iterates, if anyone wants them
    _bar: "tqdm[NoReturn] | None" = None

    @property
    def names(self) -> list[str]:
        """The name of each step."""
        return [step.name for step in self.steps]

    def record(self, kind: str, name: str, certificate: Certificate | None = None) -> None:
        """Add a step, with its verdict if it has one."""
        if kind == "route" and self.history is not None:  # an earlier route did not make the answer
            self.history.rows.clear()
        if certificate is None:
            self.steps.append(Step(kind, name))
        else:
            self.steps.append(Step(kind, name, certificate.gap, certificate.ok))
            self.show(certificate.gap)
            if self.history is not None:
                self.history.add(POLISH, self.n_iter, certificate)

    def allowance(self, wanted: int) -> int:
        """As many of ``wanted`` further iterations as the user's ``max_iter`` leaves."""
        limit = self.options.max_iter
        return wanted if limit is None or limit < 0 else max(0, min(wanted, limit - self.n_iter))

    @property
    def exhausted(self) -> bool:
        """Whether the user's ``max_iter`` is used up."""
        return not self.allowance(1)

    def watch(self, solver: str, value: Callable[[float], float]) -> Watch | None:
        """What records the run that a solver is about to make. ``value`` takes its objective to the problem's units."""
        return None if self.history is None else self.history.watch(solver, self.n_iter, value)

    def report(self, solver: str, problem: Problem, point: Point, ahead: int = 0) -> None:
        """Show or record the gap at a point ``ahead`` of the count, if anyone wants it: that costs a certificate."""
        if self.options.verbose or self.history is not None:
            certificate = certify(problem, point, self.options.tol)
            if self.history is not None:
                self.history.add(solver, self.n_iter + ahead, certificate)
            self.show(certificate.gap)

    def show(self, gap: float) -> None:
        """Move the progress bar."""
        if self.options.verbose:
            self._bar = self._bar if self._bar is not None else tqdm(desc="convexreg", unit=" iterations")
            self._bar.set_postfix_str(f"gap={gap:.1e}", refresh=False)
            self._bar.update(self.n_iter - self._bar.n)

    def close(self) -> None:
        """End the progress bar."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _layout(self) -> tuple[str, Cells, Sequence[str]]:
        rows = [
            (f"{kind}: {name}", "" if gap is None else f"{gap:.1e}", {None: "", True: "yes", False: "no"}[passed])
            for kind, name, gap, passed in self.steps
        ]
        return f"Trace: {self.n_iter:,} iterations", [("", "gap", "certified"), *rows], []
