"""The report that ``verify()`` returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Numbers
from ..display import Cells, Report


@dataclass(frozen=True)
class Check:
    """One comparison: the relative size of the difference, and how large it may be."""

    name: str
    size: float
    tolerance: float

    @property
    def ok(self) -> bool:
        """Whether the two sides agree."""
        return bool(self.size <= self.tolerance)


def compare(
    name: str, ours: Numbers, theirs: Numbers, scale: Numbers, tolerance: float, rounding: Numbers = 0.0
) -> Check:
    """The largest difference over ``scale``. What ``rounding`` alone can cause widens the tolerance."""
    scale = np.maximum(scale, 1e-300)
    size = np.max(np.abs(np.subtract(ours, theirs)) / scale, initial=0.0)
    return Check(name, float(size), float(tolerance + np.max(rounding / scale)))


@dataclass(frozen=True, repr=False)
class Verification(Report):
    """Independent cross-checks of a fit.

    Attributes
    ----------
    checks : list of Check
    method : str
        What was solved afresh, and by which solver.
    """

    checks: list[Check]
    method: str

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return all(check.ok for check in self.checks)

    @property
    def table(self) -> pd.DataFrame:
        """The checks by name, with ``size``, ``tolerance`` and ``ok``."""
        rows = [(check.name, check.size, check.tolerance, check.ok) for check in self.checks]
        return pd.DataFrame(rows, columns=["check", "size", "tolerance", "ok"]).set_index("check")

    def _layout(self) -> tuple[str, Cells, Sequence[str]]:
        rows = [(c.name, f"{c.size:.1e}", f"{c.tolerance:.1e}", "ok" if c.ok else "FAILED") for c in self.checks]
        failed = sum(not check.ok for check in self.checks)
        title = f"{failed} of {len(rows)} checks FAILED" if failed else f"all {len(rows)} checks passed"
        return f"Verification: {title}", [("", "size", "tolerance", ""), *rows], [self.method]
