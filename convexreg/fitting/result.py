"""What goes into a fit, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..arrays import Array
from ..certificates.certificate import Certificate
from ..data import Data
from ..design import Design, FeatureDesign
from ..domain import Domain
from ..features import BasisFeatures, Features, Predictor
from ..kernels import Kernel
from ..lazy import cached_property
from ..linalg.factor import Factor, Rows, factor, origin_of
from ..linalg.inverse import Inverse
from ..linalg.sum_of_squares import Squares
from ..losses import Objective
from ..problem import Point, Problem

if TYPE_CHECKING:
    from ..formulations.formulation import Formulation

# What OSQP is given: a formulation, or a function from the objective to one's name and parameters.
Textbook: TypeAlias = "Formulation | Callable[[Objective], tuple[str, dict[str, Any]]]"


@dataclass(frozen=True)
class SufficientStatistics:
    """Rows that are no longer at hand, as far as a squared loss needs them. Digests merge."""

    factor: Factor
    domain: Domain

    def merged(self, other: "SufficientStatistics") -> "SufficientStatistics":
        """The digest of both sets of rows."""
        return SufficientStatistics(self.factor.merged(other.factor), self.domain.merged(other.domain))


@dataclass(frozen=True)
class Training:
    """Everything about a fit that does not depend on its objective, so that many fits can share it.

    ``data`` has only rows of positive weight. With a ``statistics``, it has none, and only carries the names.
    """

    data: Data
    design: Design
    intercept: bool
    statistics: SufficientStatistics | None = None

    def take(self, rows: Array) -> "Training":
        """Some of the rows, with the same features or kernel."""
        return Training(self.data.take(rows), self.design.take(rows), self.intercept)

    @cached_property
    def squares(self) -> Squares:
        """The sum of squares of a model with explicit features."""
        if self.statistics is not None:
            return Squares(self.statistics.factor, None, self.intercept)
        assert isinstance(self.design, FeatureDesign)
        X, y, weight = self.design.matrix, self.data.y, self.data.weight
        origin = origin_of(X, y) if self.intercept else np.zeros(X.shape[1] + 1)
        rows = Rows(X, y, None if (weight == 1).all() else weight, origin)
        return Squares(factor(rows), rows, self.intercept)

    @cached_property
    def domain(self) -> Domain:
        """The names and the range of the inputs."""
        return Domain.of(self.data) if self.statistics is None else self.statistics.domain

    @property
    def n_rows(self) -> int:
        """The number of rows with positive weight."""
        return len(self.data.y) if self.statistics is None else self.statistics.factor.n_rows

    @property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.data.weight.sum()) if self.statistics is None else self.statistics.factor.weight


def term_names(features: Features | None, data: Data) -> list[str]:
    """The name of each coefficient."""
    return features.basis.names if isinstance(features, BasisFeatures) else data.names


@dataclass(frozen=True)
class Price:
    """One named constraint at the optimum, with an entry for each of its rows."""

    name: str
    labels: list[str] | None
    shape: bool
    slack: Array
    binding: Array
    multiplier: Array  # in CVXPY's sign
    sign: float  # times the multiplier, it is the objective's change for a unit rise of the constant side


@dataclass(frozen=True)
class Fit:
    """A fitted function with its proof. With several curves, arrays have a last axis for them.

    Arrays over rows cover those of positive weight.
    """

    predictor: Predictor
    objective: Objective
    certificate: Certificate
    solver: str
    n_iter: int
    b: Any  # the intercept that goes with ``w``
    features: Features | None = None
    w: Array | None = None  # on ``features``
    coef: Array | None = None  # in the user's terms
    intercept: Any = 0.0
    kernel: Kernel | None = None  # if the rows entered through its matrix
    epsilon: float = 0.0
    y_scale: float | None = None  # of the targets, if the solver has measured it
    beta: Array | None = None
    residual: Array | None = None
    point: Point | None = None  # the solvers' own, for a warm start
    problem: Problem | None = None  # kept only if it has rows that the data do not give
    crossings: Array | None = None  # those of its rows that keep curves apart, as (row, lower curve)
    through_cvxpy: bool = False  # whether the problem was solved as written, and not in the solvers' form
    rules: tuple[Any, ...] = ()
    prices: tuple[Price, ...] = ()
    factor: Factor | None = None
    inverse: Inverse | None = None
