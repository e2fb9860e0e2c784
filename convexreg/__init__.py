"""Regression as convex optimization: explicit problems, exact multipliers, and a certificate on every fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import basis, kernels, losses, penalties
from .certificates.certificate import Certificate
from .errors import (
    ConvergenceError,
    ConvergenceWarning,
    IndefiniteKernelWarning,
    InfeasibleError,
    RankWarning,
    TooLargeError,
    UnboundedError,
    WideTubeWarning,
)
from .estimators.convex import ConvexRegressor
from .estimators.huber_quantile import Huber, Quantile
from .estimators.kernel_ridge import KernelRidge
from .estimators.linear import ElasticNet, Lasso, LeastSquares, Ridge
from .estimators.support_vectors import SVR, NuSVR
from .tuning.search import GridSearch

if TYPE_CHECKING:
    from . import constraints, formulations, plot
    from .estimators.grading import certify
    from .estimators.own import Estimator
    from .fitting.answer import solve
    from .formulations.formulation import Formulation

__version__ = "0.2.0"
__all__ = [
    "SVR",
    "Certificate",
    "ConvergenceError",
    "ConvergenceWarning",
    "ConvexRegressor",
    "ElasticNet",
    "Estimator",
    "Formulation",
    "GridSearch",
    "Huber",
    "IndefiniteKernelWarning",
    "InfeasibleError",
    "KernelRidge",
    "Lasso",
    "LeastSquares",
    "NuSVR",
    "Quantile",
    "RankWarning",
    "Ridge",
    "TooLargeError",
    "UnboundedError",
    "WideTubeWarning",
    "basis",
    "certify",
    "constraints",
    "formulations",
    "kernels",
    "losses",
    "penalties",
    "plot",
    "solve",
]
_LATE = {
    "certify": ".estimators.grading",
    "solve": ".fitting.answer",
    "Formulation": ".formulations.formulation",
    "Estimator": ".estimators.own",
}


def __getattr__(name: str) -> Any:
    """CVXPY and matplotlib are slow to import, so what needs them loads on first use."""
    if name in _LATE:
        return getattr(import_module(_LATE[name], __name__), name)
    if name in ("constraints", "formulations", "plot"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
