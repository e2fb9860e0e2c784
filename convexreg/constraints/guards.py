"""A shape as linear cuts. A guard finds where a fitted function breaks its shape, and adds a cut there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from ..arrays import Array
from .variables import Variables

TOLERANCE = 4e-8  # of y's spread, at each scale of a search; all the scales together stay under 1e-6
GRIDS = (2**10 + 1, 2**16 + 1)  # the fine grid is read only once the coarse one shows nothing
CUTS_PER_SCALE = 12
FIRST_CUTS = 16
STEPS = (0.0, 1e-4, 3e-3)  # of an input's range: finite differences of each order that rounding leaves alone


def derivative_weights(x: Array) -> Array:
    """Weights that take a function's values at the 1, 2 or 3 points in each row to its value, slope or curvature."""
    differences = x[:, :, None] - x[:, None, :] + np.eye(x.shape[1])
    return max(1, x.shape[1] - 1) / differences.prod(axis=2)


@dataclass
class Guard:
    """Cuts Σⱼ weights[i, j]·f(points[i, j]) ≥ bound, or ≤ if ``sign`` is negative. This one never adds any."""

    sign: float
    bound: float
    points: Array
    weights: Array

    leeway: ClassVar[float] = 1e-11

    def constraint(self, v: Variables, spread: float) -> Any:
        """The present cuts as one CVXPY constraint.

        A difference may be wrong by ``leeway`` of y's spread. With none, a smooth function that must be flat
        somewhere would have no room at all, and rounding could make a shape impossible.
        """
        n_cuts, width = self.weights.shape
        combine = sparse.csr_array((self.weights.ravel(), np.arange(self.weights.size), width * np.arange(n_cuts + 1)))
        value = combine @ v.predict(self.points.reshape(n_cuts * width, -1))
        give = self.leeway * spread * np.abs(self.weights).max(axis=1) if width > 1 else 0.0
        return value >= self.bound - give if self.sign > 0 else value <= self.bound + give

    def anchors(self) -> Array:
        """Points whose features a kernel model needs, to be able to follow the cuts."""
        return self.points.reshape(-1, self.points.shape[-1])

    def tighten(self, predict: Callable[[Array], Array], tolerance: float) -> bool:
        """Add cuts where the function is off by more than ``tolerance``, and say whether there were any."""
        return False

    def _add(self, points: Array, weights: Array) -> None:
        self.points, self.weights = np.concatenate([self.points, points]), np.concatenate([self.weights, weights])


def at_points(sign: float, bound: float, order: int, points: Array, column: int, extent: float) -> Guard:
    """A guard on the value, or on a derivative along one column, at given points."""
    offsets = STEPS[order] * extent * np.linspace(-1, 1, order + 1)
    stencils = np.repeat(points[:, None, :], order + 1, axis=1)
    stencils[:, :, column] += offsets
    return Guard(sign, bound, stencils, derivative_weights(stencils[:, :, column]))


@dataclass
class BoxGuard(Guard):
    """A bound on a linear function over a box, which is worst at a corner."""

    low: Array
    high: Array

    def tighten(self, predict: Callable[[Array], Array], tolerance: float) -> bool:
        moved = predict(self.low + np.diag(self.high - self.low)) - predict(self.low[None])
        corner = np.where(self.sign * moved < 0, self.high, self.low)
        if self.sign * (predict(corner[None])[0] - self.bound) >= -tolerance:
            return False
        self._add(corner[None, None], np.ones((1, 1)))
        return True


@dataclass
class LineGuard(Guard):
    """A shape of a function of one input, over the range of ``knots``."""

    knots: Array
    leeway: ClassVar[float] = TOLERANCE / 20

    @classmethod
    def over(cls, sign: float, bound: float, order: int, knots: Array) -> "LineGuard":
        """A guard that starts with a few evenly spread cuts."""
        guard = cls(sign, bound, np.empty((0, order + 1, 1)), np.empty((0, order + 1)), knots)
        guard._cut(guard._grid(FIRST_CUTS + 1), np.arange(FIRST_CUTS + 1 - order), 1)
        return guard

    def anchors(self) -> Array:
        return self._grid(513)[:, None]

    def _grid(self, size: int) -> Array:
        """Half evenly spaced, half as the training inputs are."""
        share = (self.knots - self.knots[0]) / np.ptp(self.knots) + np.linspace(0, 1, len(self.knots))
        return np.unique(np.interp(np.linspace(0, 2, size), share, self.knots))

    def _cut(self, grid: Array, starts: Array, stride: int) -> None:
        x = grid[starts[:, None] + stride * np.arange(self.weights.shape[1])]
        self._add(x[:, :, None], derivative_weights(x))

    def tighten(self, predict: Callable[[Array], Array], tolerance: float) -> bool:
        """Look at differences over 1, 4, 16, ... grid steps, since a long slow fall hides from short ones."""
        before, order = len(self.weights), self.weights.shape[1] - 1
        for size in GRIDS:
            grid = self._grid(size)
            values, stride = self.sign * (predict(grid[:, None]) - self.bound), 1
            while order * stride < len(grid) and (order or stride == 1):
                fault = np.pad(_fault(grid, values, order, stride), 1, constant_values=-np.inf)
                middle = fault[1:-1]
                peaks = ((middle > tolerance) & (middle >= fault[:-2]) & (middle > fault[2:])).nonzero()[0]
                peaks = peaks[np.argsort(-middle[peaks])]
                apart = np.sort(np.unique(peaks // (4 * stride), return_index=True)[1])
                self._cut(grid, peaks[apart[:CUTS_PER_SCALE]], stride)
                stride *= 4
            if len(self.weights) > before:
                return True
        return False


def _fault(x: Array, f: Array, order: int, stride: int) -> Array:
    """In the units of f: how far it is below zero, how far it falls, or how far it is above a chord."""
    if order < 2:
        return f[:-stride] - f[stride:] if order else -f
    left, middle, right = slice(None, -2 * stride), slice(stride, -stride), slice(2 * stride, None)
    return f[middle] - f[left] - (f[right] - f[left]) * (x[middle] - x[left]) / (x[right] - x[left])
