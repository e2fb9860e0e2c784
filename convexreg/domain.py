"""What a constraint needs to know of the training data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .arrays import Array, dense
from .data import Data

N_KNOTS = 129
FOLD = 64  # rows read as one, because NumPy reduces long rows several times faster than short ones


@dataclass(frozen=True)
class Domain:
    """The names and the range of the inputs."""

    columns: tuple[Any, ...] | None
    low: Array
    high: Array
    knots: Array  # quantiles of a single input, which show where detail may be

    @classmethod
    def of(cls, data: Data) -> "Domain":
        """The domain of these rows."""
        X = data.X
        knots = np.quantile(dense(X), np.linspace(0, 1, N_KNOTS)) if X.shape[1] == 1 else np.zeros(0)
        if not isinstance(X, np.ndarray):
            return cls(data.columns, dense(X.min(axis=0)).ravel(), dense(X.max(axis=0)).ravel(), knots)
        if X.flags.c_contiguous and len(X) > 8 * FOLD:
            whole = len(X) - len(X) % FOLD
            folded = X[:whole].reshape(-1, FOLD * X.shape[1])
            ends = [folded.min(axis=0), folded.max(axis=0)]
            X = np.vstack([np.reshape(ends, (-1, X.shape[1])), X[whole:]])
        return cls(data.columns, X.min(axis=0), X.max(axis=0), knots)

    def merged(self, other: "Domain") -> "Domain":
        """The domain of both sets of rows."""
        knots = np.sort(np.concatenate([self.knots, other.knots]))[::2]
        return replace(self, low=np.minimum(self.low, other.low), high=np.maximum(self.high, other.high), knots=knots)
