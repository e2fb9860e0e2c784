"""Whatever was passed as ``constraints=``, as named CVXPY constraints on one curve."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.base import clone

from ..arrays import Array, Matrix, stack_rows
from ..convexity import require_convex
from ..domain import Domain
from ..features import Derivative
from .cuts import CutGenerator, Predict
from .shapes import Shape
from .variables import Constraint, Variables


@dataclass(frozen=True)
class Named:
    """A CVXPY constraint with its name. The cuts of a ``shape`` count as one constraint."""

    name: str
    constraint: Any
    labels: list[str] | None = None
    shape: bool = False


class ConstraintSet:
    """The functions that state constraints outright, and the cut generators whose cuts grow as the fit goes."""

    def __init__(self, constraints: Any, domain: Domain, linear: bool, suffix: str = "") -> None:
        self.domain, self.suffix = domain, suffix
        self.y_scale = 1.0
        self.functions: list[tuple[str | None, Any]] = []
        self.generators: dict[str, CutGenerator] = {}
        self.shapes: list[Shape] = []
        for key, entry in _entries(constraints):
            entry = clone(entry) if isinstance(entry, Constraint) else entry  # the user may change theirs later
            if isinstance(entry, Shape):
                self.shapes.append(entry)
                for name, generator in _renamed(key, entry.generators(domain, linear)).items():
                    if isinstance(generator, CutGenerator):
                        self.generators[_unused(name, self.generators)] = generator
                    else:
                        self.functions.append((name, generator))
            elif callable(entry) and not isinstance(entry, type):
                self.functions.append((key, entry))
            else:
                raise TypeError(
                    "constraints must be a function of the model's variables that returns named CVXPY constraints, "
                    f"an object of cr.constraints, or a list or dict of those; got {entry!r}."
                )

    def stated(self, v: Variables) -> list[Named]:
        """The constraints that the functions return."""
        named: dict[str, Any] = {}
        for key, function in self.functions:
            returned = _entries(function(v))
            found = {name or f"constraint {len(named) + k + 1}": item for k, (name, item) in enumerate(returned)}
            for name, item in _renamed(key, found).items():
                if (name in named or name in self.generators) and not isinstance(function, Constraint):
                    raise ValueError(f"Two constraints are named {name!r}. Give each its own name.")
                name = _unused(name, named | self.generators)
                if isinstance(item, list | tuple):
                    named |= {f"{name}[{k}]": constraint for k, constraint in enumerate(item)}
                else:
                    named[name] = item
        for name, constraint in named.items():
            require_convex(name, constraint)
            if any(np.isnan(np.sum(constant.value)) for constant in constraint.constants()):
                raise ValueError(f"The constraint {name!r} has missing values (NaN) among its constants.")
        return [Named(name + self.suffix, constraint, v.labels(constraint)) for name, constraint in named.items()]

    def measure_in(self, y_scale: float) -> None:
        """Set the targets' scale, which the shapes' tolerances are shares of."""
        self.y_scale = y_scale

    def cuts(self, v: Variables) -> list[Named]:
        """The present cuts of each shape."""
        cuts = {name: generator.constraint(v, self.y_scale) for name, generator in self.generators.items()}
        return [Named(name + self.suffix, cut, shape=True) for name, cut in cuts.items() if cut is not None]

    def tighten(self, predict: Predict, rounding: float) -> bool:
        """Cut off a function that breaks a shape, and say whether it did."""

        def read(points: Array | Derivative) -> Array:
            try:
                return predict(points)
            except ValueError as error:
                raise ValueError(
                    "The model is undefined at some of the points where its shape must hold. Narrow over=, or name "
                    f"points at which it is defined with at=. The cause: {error}"
                ) from error

        return sum(generator.tighten(read, self.y_scale, rounding) for generator in self.generators.values()) > 0

    def anchors(self) -> Matrix | None:
        """Every point at which a constraint looks at the predictions of a kernel model."""
        seen = [generator.anchors() for generator in self.generators.values()]

        def record(points: Matrix) -> Any:
            seen.append(points)
            return cp.Variable(points.shape[0])

        self.stated(Variables(None, cp.Variable(), record, self.domain, None))
        return stack_rows(seen) if seen else None


def _entries(items: Any) -> list[tuple[str | None, Any]]:
    if isinstance(items, dict):
        return [(str(name), item) for name, item in items.items()]
    return [(None, item) for item in (items if isinstance(items, list | tuple) else [items])]


def _renamed(key: str | None, named: dict[str, Any]) -> dict[str, Any]:
    if key is None:
        return named
    return {key if len(named) == 1 else f"{key}: {name}": item for name, item in named.items()}


def _unused(name: str, taken: dict[str, Any]) -> str:
    candidates = [name, *(f"{name} #{k + 2}" for k in range(len(taken)))]
    return next(candidate for candidate in candidates if candidate not in taken)
