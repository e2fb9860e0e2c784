"""The errors and warnings that convexreg raises."""

import inspect
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

__all__ = [
    "ConvergenceError",
    "ConvergenceWarning",
    "IndefiniteKernelWarning",
    "InfeasibleError",
    "RankWarning",
    "TooLargeError",
    "UnboundedError",
    "WideTubeWarning",
]


class ConvergenceError(RuntimeError):
    """No answer passed the certificate. The message names the cause."""


class UnboundedError(ConvergenceError):
    """There is no optimum: from a feasible point, the objective improves without limit along a line."""


class InfeasibleError(ValueError):
    """The constraints cannot all hold. ``constraints`` names those in conflict."""

    def __init__(self, message: str, constraints: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.constraints = constraints


class TooLargeError(ValueError, MemoryError):
    """The job is past a size limit, and was refused before anything was allocated."""


class IndefiniteKernelWarning(UserWarning):
    """The kernel matrix had negative eigenvalues, which were set to zero."""


class RankWarning(UserWarning):
    """The columns are linearly dependent, so the coefficients are not unique."""


class WideTubeWarning(UserWarning):
    """The tube covers every target, so the model is a constant."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the first caller outside this package."""
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
