"""Pictures of fits and of their optimization. Each takes ``ax``, returns it, and never calls ``show``."""

from .curves import fit, predicted, residuals
from .geometry import bowl, terms
from .margins import multipliers, tube
from .searches import heat_map, path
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
