"""What a constraint needs to know of the training data."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .arrays import Array, dense
from .data import Data

N_KNOTS = 129
MAX_VALUES = 1024
FOLD = 64  # rows read as one, because NumPy reduces long rows several times faster than short ones


@dataclass(frozen=True)
class Domain:
    """The names and the range of the inputs."""

    columns: tuple[Hashable, ...] | None
    low: Array
    high: Array
    knots: Array  # quantiles of a single input, which show where detail may be
    values: Array  # the distinct values of a single input, or the most isolated of them
    complete: bool  # whether ``values`` has them all

    @classmethod
    def of(cls, data: Data) -> "Domain":
        """The domain of these rows."""
        X = data.X
        knots, values, complete = np.zeros(0), np.zeros(0), False
        if X.shape[1] == 1:
            ordered = np.sort(dense(X)[:, 0])
            knots, (values, complete) = np.quantile(ordered, np.linspace(0, 1, N_KNOTS)), _most_isolated(ordered)
        if not isinstance(X, np.ndarray):
            return cls(
                data.columns, dense(X.min(axis=0)).ravel(), dense(X.max(axis=0)).ravel(), knots, values, complete
            )
        if X.flags.c_contiguous and len(X) > 8 * FOLD:
            whole = len(X) - len(X) % FOLD
            folded = X[:whole].reshape(-1, FOLD * X.shape[1])
            ends = [folded.min(axis=0), folded.max(axis=0)]
            X = np.vstack([np.reshape(ends, (-1, X.shape[1])), X[whole:]])
        return cls(data.columns, X.min(axis=0), X.max(axis=0), knots, values, complete)

    def merged(self, other: "Domain") -> "Domain":
        """The domain of both sets of rows."""
        knots = np.sort(np.concatenate([self.knots, other.knots]))[::2]
        values, complete = _most_isolated(np.union1d(self.values, other.values))
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Domain(self.columns, low, high, knots, values, complete and self.complete and other.complete)


def _most_isolated(ordered: Array) -> tuple[Array, bool]:
    """The distinct values that are farthest from a neighbour, in order, and whether those are all of them."""
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if len(distinct) <= MAX_VALUES:
        return distinct, True
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    room = np.maximum(gaps[:-1], gaps[1:])
    return distinct[np.sort(np.argpartition(-room, MAX_VALUES)[:MAX_VALUES])], False
