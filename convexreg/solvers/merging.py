"""Equal rows of a kernel problem as one row with the sum of their boxes.

Equal rows make the free block singular, and discrete data can have thousands of them on the tube's edge.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..linalg.gram import IndexedGram
from ..problem import Point, Problem

WORTH_MERGING = 0.02  # the share of the rows that must be repeats


@dataclass(frozen=True)
class Merged:
    """The smaller problem, and each original row's place in it."""

    problem: Problem
    original: Problem
    place: Array
    name = "equal rows merged"

    def inward(self, point: Point) -> Point:
        """The multipliers of equal rows, summed."""
        return Point(np.bincount(self.place, point.beta), point.theta)

    def outward(self, point: Point) -> Point:
        """Each merged multiplier as the same share of every row's own bound, so that bounds stay exact."""
        beta = point.beta
        bound = np.where(beta > 0, self.problem.hi, self.problem.lo)
        share = np.divide(beta, bound, out=np.zeros(len(beta)), where=beta != 0)[self.place]
        return Point(share * np.where(beta[self.place] > 0, self.original.hi, self.original.lo) + 0.0, point.theta)


def merged(problem: Problem) -> Merged | None:
    """Merge rows with the same point and target, if there are enough of them."""
    gram = problem.gram
    if not isinstance(gram, IndexedGram) or not gram.repeats or not problem.groups or problem.has_squares:
        return None
    point = gram.index + problem.A.argmax(axis=1) * len(gram.base.diagonal)
    order = np.lexsort((problem.y, point))
    new = np.append(True, (np.diff(point[order]) != 0) | (np.diff(problem.y[order]) != 0))
    if np.count_nonzero(new) > (1 - WORTH_MERGING) * len(new):
        return None
    place = np.empty(len(new), int)
    place[order] = np.cumsum(new) - 1
    smaller = problem.take(order[new])
    smaller = replace(smaller, lo=np.bincount(place, problem.lo), hi=np.bincount(place, problem.hi))
    return Merged(smaller, problem, place)
