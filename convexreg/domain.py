"""What a constraint needs to know of the training data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .arrays import Array, dense
from .data import Data

N_KNOTS = 129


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
        return cls(data.columns, dense(X.min(axis=0)).ravel(), dense(X.max(axis=0)).ravel(), knots)

    def merged(self, other: "Domain") -> "Domain":
        """The domain of both sets of rows."""
        knots = np.sort(np.concatenate([self.knots, other.knots]))[::2]
        return replace(
            self, low=np.minimum(self.low, other.low), high=np.maximum(self.high, other.high), knots=knots
        )
