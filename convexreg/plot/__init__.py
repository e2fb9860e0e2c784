"""Pictures of fits and of their optimization. Each takes ``ax``, returns it, and never calls ``show``."""

from .curves import fit, predicted, residuals
from .geometry import bowl, terms
from .margins import multipliers, tube
from .searches import heat_map, path
from .solving import convergence, qp
from .theory import kernel_matrix, losses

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
    "qp",
    "residuals",
    "terms",
    "tube",
]
