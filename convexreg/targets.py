"""The origin and the scale of the targets, as fill values and far outliers do not move them.

Outliers may be most of the rows, so a median alone will not do. Sorted by size, the values fall into clusters that
lie many decades apart, and the smallest cluster counts. Too small a scale costs the solvers a further round, where too
large a one would cost the answer its digits.
"""

from functools import lru_cache

import numpy as np

from .arrays import EPS, Array

FAR_TARGET = 1e5  # times the scale: beyond this, a target costs the solvers digits that they need
FAR_FROM_UNIT = 1e12  # beside targets that are otherwise all zero, only so large a value is taken for a fill
SAMPLE_ROWS = 400
LEAST_SHARE = 0.02  # of the sample: fewer values than this make no cluster


@lru_cache(maxsize=16)
def _positions(n: int) -> Array:
    return np.random.default_rng(0).integers(n, size=SAMPLE_ROWS)


def sample_of(values: Array) -> Array:
    """Some of the values, drawn at random so that no period in the rows can alias them."""
    return values if len(values) <= SAMPLE_ROWS else values[_positions(len(values))]


def _cluster_end(sizes: Array) -> int:
    """How many of these sorted positive sizes come before the first leap."""
    first = 1 + int(LEAST_SHARE * len(sizes))
    if first + 1 >= len(sizes) or sizes[-1] <= FAR_TARGET * sizes[first]:
        return len(sizes)
    leaps = (sizes[first + 1 :] > FAR_TARGET * sizes[first:-1]).nonzero()[0]
    return first + 1 + int(leaps[0]) if len(leaps) else len(sizes)


def origin(y: Array) -> float:
    """A middle one of the smaller targets. Subtracting a fill value would wipe out all the others."""
    sample = np.sort(sample_of(y))
    middle = float(sample[len(sample) // 2])
    first, last = sample.searchsorted((-abs(middle) / FAR_TARGET, abs(middle) / FAR_TARGET))
    if last - first > LEAST_SHARE * len(sample):
        small, large = sample[first:last], np.append(sample[:first], sample[last:])
        if small[0] < small[-1] or large[0] == large[-1]:  # or else the small ones are the fills
            return origin(small)
    return middle


def scale(deviations: Array, offset: float, tube: float = 0.0) -> float:
    """The median size of the smallest cluster of deviations from the origin ``offset``, or 0 if there are none."""
    sizes = np.abs(sample_of(deviations))
    sizes.sort()
    varied = sizes[sizes.searchsorted(4 * EPS * abs(offset), "right") :]
    tied = len(varied) < 0.75 * len(sizes)
    if not len(varied):
        varied = np.sort(np.abs(deviations[deviations != 0]))
    if not len(varied):
        return 0.0
    if tied:  # the rest are mostly equal, and these may be fill values
        varied = varied[varied <= (FAR_TARGET * abs(offset) if offset else FAR_FROM_UNIT * (tube or 1.0))]
    return float(varied[_cluster_end(varied) // 2]) if len(varied) else abs(offset) or tube or 1.0


def scale_beyond_ties(deviations: Array, offset: float) -> float:
    """The scale of the other deviations if the smallest cluster is only targets that nearly tie, and otherwise 0.

    The others must be the majority, with a repeated value counted once, which fill values and outliers are not.
    """
    sample = sample_of(deviations)
    is_far = np.abs(sample) > FAR_TARGET * scale(deviations, offset)
    far = np.unique(sample[is_far])
    size = scale(far, offset)
    return size if np.count_nonzero(np.abs(far) <= FAR_TARGET * size) > np.count_nonzero(~is_far) else 0.0
