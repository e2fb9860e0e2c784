"""Reading a fitted function along one input: where it is lowest, how noisy it is, and whether it jumps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array

Reader = Callable[[Array], Array]  # a function's values at points, which are rows

ZOOM = 33  # points in each closer look
NOISE_SAMPLES = 64
NUDGE = 1e-3  # of the least distance between two levels
SUDDEN = 100  # times the change over the next equal step: a change this large is a jump


@dataclass(frozen=True)
class Line:
    """A range of one input, with a position from 0 to 1 that runs half evenly and half as the data do."""

    knots: Array
    positions: Array

    @classmethod
    def between(cls, low: float, high: float, values: Array) -> "Line":
        """The range from ``low`` to ``high``, where the data have these values."""
        knots = np.unique(np.concatenate([[low, high], values[(values > low) & (values < high)]]))
        return cls(knots, ((knots - low) / (high - low) + np.linspace(0, 1, len(knots))) / 2)

    @property
    def extent(self) -> float:
        return float(self.knots[-1] - self.knots[0])

    def grid(self, size: int, graded: bool = False) -> Array:
        """Values at even positions, with both ends.

        A ``graded`` grid is finer at the ends, where a difference is one-sided and so errs by its whole step.
        """
        near = 0.5 ** np.arange(1, 11 * graded) / size
        return np.unique(np.interp(np.r_[np.linspace(0, 1, size), near, 1 - near], self.positions, self.knots))

    def within(self, values: Array) -> Array:
        """Those of the values that are on the line."""
        return values[(self.knots[0] <= values) & (values <= self.knots[-1])]

    def length(self, x: Array) -> Array:
        """The rate of x by position. It is about the extent, and less where the data are dense."""
        lengths = np.diff(self.knots) / np.diff(self.positions)
        return lengths[np.searchsorted(self.knots[1:-1], x)]


def along(points: Array, column: int, values: Array) -> Array:
    """Each point once for each of its row of ``values``, with that value in the column."""
    moved = np.repeat(points[:, None, :], values.shape[1], axis=1)
    moved[:, :, column] = values
    return moved


def read(f: Reader, stencils: Array) -> Array:
    """f at points that are grouped by the first axis."""
    return f(stencils.reshape(-1, stencils.shape[-1])).reshape(stencils.shape[:-1])


def difference_weights(x: Array) -> Array:
    """Weights that take a function's values at the 2 or 3 points in each row to its slope or curvature."""
    differences = x[:, :, None] - x[:, None, :] + np.eye(x.shape[1])
    return (x.shape[1] - 1) / differences.prod(axis=2)


def differences(x: Array, f: Array, order: int, stride: int = 1) -> tuple[Array, Array]:
    """The slopes or curvatures between points ``stride`` apart, and what an error of 1 in f can do to each."""
    gain = np.ones(len(x))
    for k in range(1, order + 1):
        width = (x[k * stride :] - x[: -k * stride]) / k
        f, gain = (f[stride:] - f[:-stride]) / width, (gain[stride:] + gain[:-stride]) / width
    return f, gain


def noise(f: Reader, points: Array, column: int, line: Line) -> float:
    """About the largest rounding error of f near the points, from fourth differences too short to show its shape."""
    points = points[np.linspace(0, len(points) - 1, NOISE_SAMPLES).astype(int)]
    x, (low, high) = points[:, column], line.knots[[0, -1]]
    step = np.ldexp(1.0, np.frexp(np.maximum(1e-6 * line.length(x), np.spacing(np.abs(x))))[1])
    step *= np.where(x - low < high - x, 1, -1)
    away = 200 + 5 * np.arange(NOISE_SAMPLES)[:, None]  # a knot or a pole is often at the point itself
    values = read(f, along(points, column, np.clip(x[:, None] + step[:, None] * (away + np.arange(5)), low, high)))
    # The two largest are passed over, in case they straddle a step.
    return float(np.sort(np.abs(np.diff(values, 4)[:, 0]))[-3] / 4 + np.spacing(np.abs(values).max()))


def dips(values: Array, depth: Array, count: int, apart: int) -> Array:
    """The places of up to ``count`` local minima of ``values`` with positive ``depth``, the deepest first."""
    padded = np.pad(values, 1, constant_values=np.inf)
    places = ((depth > 0) & (values <= padded[:-2]) & (values < padded[2:])).nonzero()[0]
    places = places[np.argsort(-depth[places])]
    return places[np.sort(np.unique(places // apart, return_index=True)[1])[:count]]


def lowest(f: Reader, grid: Array, count: int) -> Array:
    """The local minima at which a function of one input may be below zero, found more finely than the grid."""
    values = f(grid[:, None])
    padded = np.pad(values, 1, mode="edge")
    rise = np.maximum(padded[:-2], padded[2:]) - values  # between grid points it can fall by as much again
    places = dips(values, rise - values, count, len(grid) // 256 + 1)
    x, each = grid[places], np.arange(len(places))
    left, right = grid[np.maximum(places - 1, 0)], grid[np.minimum(places + 1, len(grid) - 1)]
    for _ in range(5 if len(places) else 0):
        near = np.sort(np.column_stack([np.linspace(left, right, ZOOM - 1, axis=1), x]))
        best = read(f, near[:, :, None]).argmin(axis=1)
        x, left, right = (near[each, np.clip(best + k, 0, ZOOM - 1)] for k in (0, -2, 2))
    return x


def is_broken(f: Reader, point: Array, column: int, ends: Array, order: int, error: float) -> bool:
    """Whether f jumps down, or for order 2 also kinks down, between two values of a column.

    Then its least difference keeps growing as the step shrinks, and does not settle at a derivative.
    """
    least, (low, high) = [], ends
    for _ in range(4):
        x = np.unique(np.linspace(low, high, ZOOM))
        if len(x) < ZOOM:
            break
        found, gain = differences(x, read(f, along(point[None], column, x[None]))[0], order)
        place = int(found.argmin())
        least.append(found[place] + error * gain[place])
        low, high = x[max(place - 1, 0)], x[min(place + order + 1, ZOOM - 1)]
    return len(least) > 1 and bool(least[-1] < 3 * min(least[-2], 0.0) < 0)


@dataclass(frozen=True)
class Steps:
    """How a function behaves just beside the values that a column takes."""

    levels: bool  # it has its value only exactly at them, as with a one-hot encoding
    flat: bool  # it changes only by jumps

    @classmethod
    def of(cls, f: Reader, points: Array, column: int, low: float, high: float, tolerance: float) -> "Steps":
        """Look on both sides of each point, within the range from ``low`` to ``high``."""
        x = points[:, [column]]
        nudge = np.maximum(NUDGE * np.diff(np.unique(np.append(x, [low, high]))).min(), np.spacing(np.abs(x)))
        near, own = np.clip(x + nudge * [-1, 1, -2, 2], low, high), f(points)
        try:
            values = read(f, along(points, column, near))
        except (ValueError, LookupError):  # an encoder or a table that does not know the value
            return cls(True, True)
        first, second = np.abs(values[:, :2] - own[:, None]), np.abs(values[:, 2:] - values[:, :2])
        is_end = near[:, :2] == x
        isolated = ((first > SUDDEN * second + tolerance) | is_end).all(axis=1)
        flat = bool(second.max() <= 4 * np.spacing(np.abs(values).max()) and np.ptp(own) > tolerance)
        # A jump at an end alone may be an indicator such as x > 0 beside smooth terms.
        inner = ~is_end.any(axis=1)
        return cls(bool(isolated.any() if flat or not inner.any() else isolated[inner].any()), flat)
