"""Pictures of fits and of their optimization. Each takes ``ax``, returns it, and never calls ``show``."""

from .fits import fit, predicted, residuals
from .margins import multipliers, tube
from .searches import heat_map, path
from .squares import bowl, terms
from .theory import convergence, kernel_matrix, losses

__all__ = [
    "bowl",
    "convergence",
    "fit",
    "heat_map",
    "kernel_matrix",
    "losses",
    "multipliers",
    "path",
    "predicted",
    "residuals",
    "terms",
    "tube",
]
