"""Draw an estimator with ordinary parameters."""

from typing import Any

from numpy.random import Generator

from .data import decades, pick
from .regression import CUSTOM_LOSSES, PRIMALS

NAMES = (*PRIMALS, "SVR", "SVR", "Quantile")
WITH_KERNEL = ("KernelRidge", "SVR", "NuSVR", "Quantile")
WITH_BASIS = tuple(name for name in PRIMALS if name not in ("KernelRidge", "SVR", "NuSVR"))
KERNELS = ("linear", "linear", "rbf", "rbf", "poly", "precomputed")


def parameters(random: Generator, name: str, kernels: tuple[str, ...] = KERNELS) -> dict[str, Any]:
    """Each is its default, or within a few decades of it."""

    def around(default: float, low: float, high: float) -> float:
        return default if random.random() < 0.3 else default * decades(random, low, high)

    given: dict[str, Any] = {}
    if name in WITH_KERNEL:
        given["kernel"] = pick(random, *kernels, *["linear"] * 4 * (name == "Quantile"))
    kernel = given.get("kernel", "linear")
    if name in ("Ridge", "KernelRidge", "Lasso", "ElasticNet"):
        given["alpha"] = around(1.0, -3, 2 if "Ridge" in name else 0.5)
    if name in ("Huber", "Quantile"):
        given["alpha"] = around(1.0, -2, 2) if kernel != "linear" or random.random() < 0.3 else 0.0
    if name in ("SVR", "NuSVR"):
        given["C"] = around(1.0, -2, 3)
    match name:
        case "ElasticNet":
            given["l1_ratio"] = pick(random, 0.5, 0.1, 0.9, 0.99)
        case "SVR":
            given["epsilon"] = around(0.1, -2, 1) * (random.random() > 0.1)
        case "NuSVR":
            given["nu"] = pick(random, 0.5, 1.0, random.uniform(0.05, 0.95), random.uniform(0.05, 0.95))
        case "Huber":
            given["delta"] = pick(random, None, around(1.0, -2, 1))
        case "Quantile":
            given["quantile"] = pick(random, 0.5, 0.5, 0.9, random.uniform(0.02, 0.98), [0.1, 0.5, 0.9], [0.45, 0.5])
        case "ConvexRegressor":
            given["loss"] = pick(random, *CUSTOM_LOSSES)
            given |= pick(random, {}, {}, {"l1": around(1.0, -2, 1)}, {"l2": around(1.0, -2, 1)})
    if kernel == "poly":
        given |= {"degree": pick(random, 2, 3), "coef0": pick(random, 0.0, 1.0)}
    if name in WITH_BASIS and kernel == "linear" and random.random() < 0.15:
        given["fit_intercept"] = False
    return given


def gamma(random: Generator, name: str, scale: float, n_columns: int) -> float | str:
    """The estimator's default, or within a decade or two of what "scale" gives."""
    default = 1 / n_columns if name == "KernelRidge" else "scale"
    return default if random.random() < 0.5 else scale * decades(random, -2, 1)
