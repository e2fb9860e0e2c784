"""Penalties: what a model's coefficients cost."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Matrix
from .losses import convex_expression
from .parameters import COUNT, NONNEGATIVE, require

if TYPE_CHECKING:
    import cvxpy as cp

__all__ = ["L1", "L2", "Absolute", "Group", "Penalty", "TotalVariation"]


class Absolute(NamedTuple):
    """Σ weightsᵢ·|(matrix @ w)ᵢ|. The solvers take each term as one more row."""

    matrix: Matrix
    weights: Array


@dataclass(frozen=True)
class Penalty:
    """Base class of the penalties, each of which is ``alpha`` times a convex function of w.

    A subclass gives ``value`` and ``expression``, and ``rows`` too if it is a sum of absolute values.
    """

    alpha: float

    def __post_init__(self) -> None:
        require("alpha", self.alpha, NONNEGATIVE)

    def value(self, w: Array) -> float:
        """The penalty of these coefficients."""
        raise NotImplementedError(f"{type(self).__name__} must define value(w), which returns a number.")

    def expression(self, w: "cp.Expression") -> "cp.Expression":
        """The same in CVXPY."""
        raise NotImplementedError(f"{type(self).__name__} must define expression(w), which returns a CVXPY expression.")

    def rows(self, size: int) -> Absolute:
        """The same as a sum of absolute values, on ``size`` coefficients."""
        raise NotImplementedError

    @property
    def lowerable(self) -> bool:
        """Whether the structured solvers take it. If not, the model is solved through CVXPY."""
        return type(self) is L2 or type(self).rows is not Penalty.rows


class L2(Penalty):
    """α‖w‖²/2."""

    def value(self, w: Array) -> float:
        return float(self.alpha * np.vdot(w, w) / 2)

    def expression(self, w: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return self.alpha * cp.sum_squares(w) / 2


@dataclass(frozen=True)
class L1(Penalty):
    """α·Σ weightⱼ·|wⱼ|, with a weight for each coefficient, or by default 1.

    Examples
    --------
    >>> L1(2, weights=[1, 0, 10]).value(np.array([1.0, 5.0, -0.5]))
    12.0
    """

    weights: ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:  # a copy, since a fit keeps its penalty
            object.__setattr__(self, "weights", tuple(np.atleast_1d(self.weights).tolist()))

    def _weights(self, size: int) -> Array:
        weights = np.ones(size) if self.weights is None else np.asarray(self.weights, float)
        if weights.shape != (size,) or not ((weights >= 0) & (weights < np.inf)).all():
            raise ValueError(f"L1 needs a finite weight of 0 or more for each of the {size:,} coefficients.")
        return self.alpha * weights

    def value(self, w: Array) -> float:
        return float(self._weights(len(w)) @ np.abs(w))

    def expression(self, w: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return self._weights(w.size) @ cp.abs(w)

    def rows(self, size: int) -> Absolute:
        return Absolute(np.eye(size), self._weights(size))


@dataclass(frozen=True)
class TotalVariation(Penalty):
    """α times the sum of the absolute differences, of this ``order``, between neighbouring coefficients."""

    order: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require("order", self.order, COUNT)

    def value(self, w: Array) -> float:
        return float(self.alpha * np.abs(np.diff(w, self.order)).sum())

    def expression(self, w: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return self.alpha * cp.norm1(cp.diff(w, self.order) if w.size > self.order else 0 * w)

    def rows(self, size: int) -> Absolute:
        differences = np.diff(np.eye(size), self.order, axis=0)
        return Absolute(differences, np.full(len(differences), float(self.alpha)))


@dataclass(frozen=True)
class Group(Penalty):
    """α·Σ √(size of g)·‖w_g‖, where ``groups`` has a label for each coefficient."""

    groups: Sequence[Hashable]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "groups", tuple(self.groups))

    def _members(self, size: int) -> list[list[int]]:
        if len(self.groups) != size:
            raise ValueError(f"Group needs a label for each of the {size:,} coefficients; got {len(self.groups):,}.")
        members: dict[Hashable, list[int]] = {}
        for place, label in enumerate(self.groups):
            members.setdefault(label, []).append(place)
        return list(members.values())

    def value(self, w: Array) -> float:
        return float(self.alpha * sum(len(g) ** 0.5 * np.linalg.norm(w[g]) for g in self._members(len(w))))

    def expression(self, w: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return self.alpha * cp.sum(cp.hstack([len(g) ** 0.5 * cp.norm2(w[g]) for g in self._members(w.size)]))


@dataclass(frozen=True)
class CvxpyPenalty(Penalty):
    """A user's function of the coefficients, which only CVXPY can state."""

    function: Any

    def expression(self, w: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.sum(convex_expression("penalty", self.function, w))
