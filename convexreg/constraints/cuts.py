"""A shape as linear cuts. A cut generator finds where a fitted function breaks its shape, and adds a cut there.

Every cut is implied by the shape, so none excludes a function that has it. A cut is on the derivative itself
where the model has a formula for that, and otherwise on a divided difference of values within the range.

Tolerances are set on the derivative, because the objective moves in proportion to it. A curvature that is wrong
by η near the end of a range bends the function by only η³.
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import EPS, Array, dense
from ..data import column_names
from ..domain import MAX_VALUES, Domain
from ..features import Derivative, NoFormula
from .line_search import (
    Line,
    Reader,
    Steps,
    along,
    difference_weights,
    differences,
    dips,
    is_broken,
    lowest,
    noise,
    read,
)
from .variables import Variables

Predict = Callable[[Array | Derivative], Array]

TOLERANCE = 2e-8  # of the targets' scale, in the value or in a derivative by position on the line
LEEWAY = TOLERANCE / 20  # what a cut allows. With none, a smooth function that must be flat somewhere has no room.
PROMISE = 1e-6  # of the targets' scale: what the documentation says that a shape holds to
JUMP = 1e-4  # of the targets' scale: a smaller step may be only the rounding of a term that works in float32
GRIDS = (2**10 + 1, 2**16 + 1)  # the fine grid is read only once the coarse one shows nothing
CUTS_PER_SEARCH = 32
CUTS_PER_STRIDE = 12
FIRST_CUTS = 17
MAX_NAMED = 64
ANCHORS = 513
ANCHOR_STEPS = {1: 1e-4, 2: 3e-3}  # of a range: kernel values this far apart span a derivative of that order


class CutGenerator:
    """The cuts of one shape. A positive ``sign`` bounds from below, and a negative one from above."""

    sign: float

    def constraint(self, v: Variables, y_scale: float) -> Any:
        """The present cuts as one CVXPY constraint, or None while there are none."""
        raise NotImplementedError

    def anchors(self) -> Array:
        """Points whose features a kernel model needs, to be able to follow the cuts."""
        raise NotImplementedError

    def tighten(self, predict: Predict, y_scale: float, rounding: float) -> bool:
        """Add cuts where the function breaks the shape, and say whether there were any."""
        return False

    def _signed(self, predict: Predict, column: int = 0, order: int = 0) -> Reader:
        return lambda points: self.sign * predict(Derivative(points, column, order))


class BoundCuts(CutGenerator):
    """A bound on the prediction at given points."""

    def __init__(self, sign: float, bound: float, points: Array) -> None:
        self.sign, self.bound, self.points = sign, bound, points

    def constraint(self, v: Variables, y_scale: float) -> Any:
        value = v._predict(self.points)
        return value >= self.bound if self.sign > 0 else value <= self.bound

    def anchors(self) -> Array:
        return self.points


class BoxCuts(BoundCuts):
    """A bound on a linear function over a box, which is worst at a corner. It starts with the two that span it."""

    def tighten(self, predict: Predict, y_scale: float, rounding: float) -> bool:
        low, high = self.points[:2]
        moved = predict(low + np.diag(high - low)) - predict(low[None])
        corner = np.where(self.sign * moved < 0, high, low)
        if self.sign * (predict(corner[None])[0] - self.bound) >= -TOLERANCE * y_scale - rounding:
            return False
        self.points = np.vstack([self.points, corner])
        return True


class LineBoundCuts(BoundCuts):
    """A bound on a function of one input, over a range."""

    def __init__(self, sign: float, bound: float, line: Line, domain: Domain) -> None:
        super().__init__(sign, bound, np.zeros((0, 1)))
        self.line, self.domain, self.on_levels = line, domain, False
        self.smooth: bool | None = None  # whether the model has a formula for its slope, and so has no levels

    def constraint(self, v: Variables, y_scale: float) -> Any:
        if self.smooth is None:
            self.smooth = _has_formula(v, self.line.knots[:, None], 0, 1)
            rows = self.line.within(self.domain.values)  # any model is defined at these
            self.points = (self.line.grid(FIRST_CUTS) if self.smooth else rows[:: 1 + len(rows) // FIRST_CUTS])[:, None]
        return super().constraint(v, y_scale) if len(self.points) else None

    def anchors(self) -> Array:
        return self.line.grid(ANCHORS)[:, None]

    def tighten(self, predict: Predict, y_scale: float, rounding: float) -> bool:
        if self.on_levels:
            return False
        if not self.smooth and _steps(self._signed(predict), self.domain, y_scale).levels:
            self.points, self.on_levels = _levels(self.domain, self.line, 1)[:, None], True
            return True
        if not len(self.points):
            self.points = self.line.grid(FIRST_CUTS)[:, None]
            return True

        def slack(points: Array) -> Array:
            return self.sign * (predict(points) - self.bound) / y_scale

        found = _below_zero(slack, self.line, self.points, rounding / y_scale)
        if len(found) and len(x := np.setdiff1d(self.line.within(self.domain.values), self.points)):
            # Otherwise the function dips to an isolated row ever more steeply, between the cuts on each side of it.
            at_rows = slack(x[:, None])
            found = np.vstack([found, x[dips(at_rows, -at_rows - TOLERANCE, CUTS_PER_SEARCH, 1), None]])
        self.points = np.vstack([self.points, found])
        return len(found) > 0


class SlopeCuts(CutGenerator):
    """The sign of a slope (order 1) or a curvature (order 2) along a column.

    ``slopes`` has the points at which the derivative's formula is cut, and ``stencils`` the order + 1 points of each
    difference that is.
    """

    def __init__(self, sign: float, order: int, column: int, line: Line, domain: Domain) -> None:
        self.sign, self.order, self.column, self.line, self.domain = sign, order, column, line, domain
        self.exact: bool | None = None  # whether there is a formula, which the first cuts find out
        self.settled = False  # whether the cuts are all that the shape will ever need
        self.slopes = np.zeros((0, len(domain.low)))
        self.stencils = np.zeros((0, order + 1, len(domain.low)))
        self.errors = np.zeros(0)  # what rounding can do to each difference

    def _first_points(self) -> Array:
        raise NotImplementedError

    def constraint(self, v: Variables, y_scale: float) -> Any:
        if self.exact is None:
            self._start(v)
        x, values = self.stencils[:, :, self.column], []
        if len(self.slopes):
            ones = np.ones((len(self.slopes), 1))
            values.append(v._derivatives(self.slopes, ones, self.column, self.order, self.line.extent))
        if len(x):
            values.append(v._derivatives(self.stencils, difference_weights(x), self.column, 0, self.line.extent))
        if not values:
            return None
        value = cp.hstack(values) if len(values) > 1 else values[0]
        give = LEEWAY * y_scale * self._unit(np.append(self.slopes[:, self.column], x.mean(axis=1)))
        give[len(self.slopes) :] += self.errors
        return value >= -give if self.sign > 0 else value <= give

    def _start(self, v: Variables) -> None:
        points = self._first_points()
        self.exact = _has_formula(v, points, self.column, self.order)
        if self.exact:
            self.slopes = points

    def _unit(self, x: Array) -> Array:
        """The size of a derivative that moves the function by about 1 over the whole line."""
        return 1 / (self.line.length(x) * self.line.extent ** (self.order - 1))

    def _add(self, stencils: Array, error: float) -> None:
        """Cut at these differences of a function whose values are each uncertain by ``error``."""
        gain = np.abs(difference_weights(stencils[:, :, self.column])).sum(axis=1)
        self.stencils, self.errors = np.concatenate([self.stencils, stencils]), np.append(self.errors, error * gain)

    def _settle(self, stencils: Array) -> bool:
        """Let these differences be the only cuts."""
        self.stencils, self.errors, self.settled = stencils[:0], np.zeros(0), True
        self._add(stencils, 0.0)
        return True

    def _differences(self, f: Reader, stencils: Array) -> Array:
        return (difference_weights(stencils[:, :, self.column]) * read(f, stencils)).sum(axis=1)

    def _across(self, points: Array, values: Array) -> Array:
        """The differences around each point that step to the neighbouring ones of the column's ``values``."""
        if len(values := np.unique(values)) <= self.order:
            return self.stencils[:0]
        place = np.searchsorted(values, points[:, self.column])
        starts = np.concatenate([place - 1, place - self.order + 1]).clip(0, len(values) - self.order - 1)
        steps = values[starts[:, None] + np.arange(self.order + 1)]
        return np.unique(along(np.vstack([points, points]), self.column, steps), axis=0)


class LineSlopeCuts(SlopeCuts):
    """A shape of a function of one input, over a range."""

    def __init__(self, sign: float, order: int, line: Line, domain: Domain) -> None:
        super().__init__(sign, order, 0, line, domain)
        self.named = np.zeros(0)  # the values at which other constraints read the function

    def _start(self, v: Variables) -> None:
        super()._start(v)
        # A conflict with those constraints shows at once in the differences between their points. Cuts elsewhere
        # would only make the function swing ever more wildly between them.
        named = self.line.within(np.unique([x for points in v._read for x in dense(points)[:, 0]]))
        self.named = named[:: 1 + len(named) // MAX_NAMED]
        if self.exact:
            self._add(self._across(self.named[:, None], self.named), 0.0)

    def _first_points(self) -> Array:
        return self.line.grid(FIRST_CUTS)[:, None]

    def anchors(self) -> Array:
        return self.line.grid(ANCHORS)[:, None]

    def tighten(self, predict: Predict, y_scale: float, rounding: float) -> bool:
        if self.exact:
            return self._cut_derivative(self._signed(predict, 0, self.order), y_scale)
        if self.settled:
            return False
        f = self._signed(predict)
        steps = _steps(f, self.domain, y_scale)
        # No step function is convex between its steps, so its curvature can only mean that across the data.
        if steps.levels or steps.flat and self.order == 2 and self.domain.complete:
            levels = _levels(self.domain, self.line, 2)
            return self._settle(self._across(levels[:, None], levels))
        if not len(self.stencils):
            for values in (self.line.grid(FIRST_CUTS), self.named):
                self._add(self._across(values[:, None], values), _line_noise(f, self.line))
            return len(self.stencils) > 0
        return self._cut_differences(f, y_scale)

    def _cut_derivative(self, derivative: Reader, y_scale: float) -> bool:
        def slack(points: Array) -> Array:
            return derivative(points) / (y_scale * self._unit(points[:, 0]))

        found = _below_zero(slack, self.line, self.slopes, 0.0)
        self.slopes = np.vstack([self.slopes, found])
        return len(found) > 0

    def _cut_differences(self, f: Reader, y_scale: float) -> bool:
        """Look at differences over 1, 4, 16, ... grid steps, since rounding hides a slow fall from short ones."""
        before, error = len(self.stencils), _line_noise(f, self.line)
        units = y_scale * self._unit(self.stencils[:, :, 0].mean(axis=1))
        gains = np.abs(difference_weights(self.stencils[:, :, 0])).sum(axis=1)
        tolerance = _tolerance((self._differences(f, self.stencils) + self.errors + error * gains) / units)
        for size in GRIDS:
            grid = self.line.grid(size, graded=True)
            values, stride = f(grid[:, None]), 1
            while (span := self.order * stride) < len(grid):
                found, gain = differences(grid, values, self.order, stride)
                slack = (found + 2 * error * gain) / (y_scale * self._unit((grid[span:] + grid[:-span]) / 2))
                starts = dips(slack, -slack - tolerance, CUTS_PER_STRIDE, 4 * stride)
                self._add(grid[starts[:, None] + stride * np.arange(self.order + 1), None], error)
                stride *= 4
            if len(self.stencils) > before:
                return True
        return False


class PointCuts(SlopeCuts):
    """A slope or a curvature at given points. If the function jumps or kinks between them, also across them."""

    def __init__(self, sign: float, order: int, column: int, points: Array, domain: Domain) -> None:
        self.points, x = np.unique(points, axis=0), points[:, column]
        self.low, self.high = float(domain.low[column]), float(domain.high[column])
        self.error, self.broken = 0.0, False  # the noise that the steps were chosen for; whether a break was seen
        low, high = min(self.low, x.min()), max(self.high, x.max())
        high = high if high > low else low + max(1.0, abs(low))
        super().__init__(sign, order, column, Line.between(low, high, np.quantile(x, np.linspace(0, 1, 17))), domain)

    def _first_points(self) -> Array:
        return self.points

    def anchors(self) -> Array:
        step = np.full(len(self.points), ANCHOR_STEPS[self.order] * self.line.extent)
        stencils = self._around(step, step)
        shifted = stencils[(stencils[:, [0, -1], self.column] == self.points[:, [self.column]]).any(axis=1)]
        middles = (shifted[:, 0] + shifted[:, 1]) / 2  # a one-sided difference needs one more point to be as good
        return np.vstack([*stencils, middles])

    def _around(self, step: Array, end_step: Array) -> Array:
        """Differences that are centred on the points, or one-sided where that would leave the data's range."""
        x = self.points[:, self.column]
        low, high = np.minimum(self.low, x), np.maximum(self.high, x)
        step, end_step = (np.maximum(h, 2 * np.spacing(np.abs(x))) for h in (step, end_step))
        step = np.minimum(step, np.minimum(x - low, high - x))
        shift = np.where(step >= end_step, 0, np.where(x - low < high - x, 1, -1))
        offsets = np.maximum(step, end_step)[:, None] * (np.linspace(-1, 1, self.order + 1) + shift[:, None])
        return along(self.points, self.column, np.clip(x[:, None] + offsets, low[:, None], high[:, None]))

    def tighten(self, predict: Predict, y_scale: float, rounding: float) -> bool:
        x, f = self.points[:, self.column], self._signed(predict)
        if self.exact or self.settled or self.low == self.high and (x == self.low).all():
            return False
        inside = self.points[(self.low <= x) & (x <= self.high)]
        if (levels := self._levels(f, inside, y_scale)) is not None:
            return self._settle(self._across(inside, levels))
        error, across = noise(f, self.points, self.column, self.line), self._across(inside, inside[:, self.column])
        found_break = not self.broken and self._is_broken(f, across, error, y_scale)
        # If the fit has become noisier, it may be meeting differences that are too short with its rounding errors.
        if len(self.stencils) and not found_break and error <= 2 * self.error:
            return False
        self.broken, self.error = self.broken or found_break, max(self.error, error, EPS * y_scale)
        self.stencils, self.errors = self.stencils[:0], np.zeros(0)
        # Each step balances a difference's rounding error against its distance from the derivative.
        length, share = self.line.length(x), self.error / y_scale
        centred, one_sided = share ** (1 / (self.order + 2)) / 4, share ** (1 / (self.order + 1))
        stencils = self._around(centred * length, one_sided * length)
        self._add(stencils[(np.diff(stencils[:, :, self.column]) > 0).all(axis=1)], self.error)
        if self.broken:
            self._add(across, self.error)
        return len(self.stencils) > 0

    def _is_broken(self, f: Reader, across: Array, error: float, y_scale: float) -> bool:
        """Whether a jump or a kink makes the function break the shape from one point to the next."""
        if not len(across):
            return False
        ends = across[:, [0, -1], self.column]
        try:
            slack = self._differences(f, across) / (y_scale * self._unit(ends.mean(axis=1)))
        except ValueError:  # a term such as √(x₁ − x₂) need not be defined at values that the data never combine
            return False
        worst = [k for k in np.argsort(slack)[:CUTS_PER_SEARCH] if slack[k] < -TOLERANCE]
        return any(is_broken(f, across[k, 0], self.column, ends[k], self.order, error) for k in worst)

    def _levels(self, f: Reader, inside: Array, y_scale: float) -> Array | None:
        """The column's values, if the function has no slope at them but only steps from one to another."""
        if self.domain.complete:
            steps, levels = _steps(f, self.domain, y_scale), self.domain.values
        elif len(inside) and self.low < self.high:
            steps = Steps.of(f, inside, self.column, self.low, self.high, JUMP * y_scale)
            levels = np.unique(inside[:, self.column])
        else:
            return None
        if not (steps.levels or steps.flat and len(levels) > 1):
            return None
        if len(levels) < 2 or steps.levels and not np.isin(self.points[:, self.column], levels).all():
            name = column_names(self.domain.columns, len(self.domain.low))[self.column]
            raise ValueError(
                f"The model changes only in steps along {name!r}, so a shape compares the values of that column "
                "with each other. Give at= points that have two or more of them and no others, such as at=X."
            )
        return levels


def _has_formula(v: Variables, points: Array, column: int, order: int) -> bool:
    ends = points[[points[:, column].argmin(), points[:, column].argmax()]]
    try:
        v._derivatives(ends[:, None], np.ones((2, 1)), column, order, 1.0)
    except NoFormula:
        return False
    return True


def _tolerance(slack: Array) -> float:
    """What a search overlooks, given the ``slack`` of the present cuts. New ones would be met no better than those."""
    return float(np.clip(-2 * slack.min(), TOLERANCE, PROMISE / 2))


def _below_zero(slack: Reader, line: Line, cuts: Array, rounding: float) -> Array:
    """The points of the line at which ``slack``, a share of the targets' scale, most needs a further cut."""
    tolerance = _tolerance(slack(cuts) - _line_noise(slack, line)) + rounding
    for size in GRIDS:
        points = lowest(lambda x: slack(x) + tolerance, line.grid(size), CUTS_PER_SEARCH)[:, None]
        if len(points) and (broken := slack(points) < -tolerance).any():
            # The function dips about midway between two cuts, so cutting the halves too saves every other round.
            x, known = points[broken, 0], np.union1d(cuts, line.knots[[0, -1]])
            place = np.searchsorted(known, x).clip(1, len(known) - 1)
            return np.union1d(x, np.setdiff1d((x + known[[place - 1, place]]) / 2, cuts))[:, None]
    return cuts[:0]


def _steps(f: Reader, domain: Domain, y_scale: float) -> Steps:
    """How a function of one input behaves beside the data."""
    (low,), (high,) = domain.low, domain.high
    if low == high:
        return Steps(False, False)
    return Steps.of(f, domain.values[:, None], 0, low, high, JUMP * y_scale)


def _levels(domain: Domain, line: Line, at_least: int) -> Array:
    """The input's levels that are on the line."""
    if not domain.complete:
        raise ValueError(
            f"The model is defined only at the levels of its input, which has more than {MAX_VALUES:,} of them. "
            "Name the points at which the shape must hold, such as at=X."
        )
    levels = line.within(domain.values)
    if len(levels) < at_least:
        raise ValueError(
            f"The model is defined only at the levels of its input, and over= covers {len(levels)} of them. "
            f"Widen it to cover at least {at_least}."
        )
    return levels


def _line_noise(f: Reader, line: Line) -> float:
    return noise(f, line.grid(GRIDS[0])[:, None], 0, line)
