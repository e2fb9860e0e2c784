"""Ready-made constraints for ``constraints=``, on a model's coefficients or on its predictions."""

from .coefficients import Bounds, NonNegative, SumTo
from .shapes import Bounded, Concave, Convex, Decreasing, Increasing
from .variables import Variables

__all__ = ["Bounded", "Bounds", "Concave", "Convex", "Decreasing", "Increasing", "NonNegative", "SumTo", "Variables"]
