"""What comes out of a fit: a function, its certificate, and the evidence that the certificate was made from."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, Numbers
from ..certificates.certificate import Certificate
from ..data import Data
from ..features import Features, Function, LinearFunction, term_names
from ..kernels import Kernel
from ..lazy import cached_property
from ..linalg.factor import Factor
from ..linalg.inverse import Inverse
from ..model import Model
from ..problem import Point, Problem
from ..solvers.trace import Trace
from ..targets import FAR_TARGET, origin, scale

if TYPE_CHECKING:
    from ..constraints.constraint_set import ConstraintSet

ON_EDGE = 1e-9  # of the targets' scale
NO_ROWS = (
    "This needs the training rows, which the model does not hold: it was fitted by partial_fit or on "
    "Dask data, or remove_data() was called. Call fit on rows in memory."
)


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
class Evidence:
    """How the rows entered, and the coefficients on them. Each route has its own subclass, with what it adds.

    Through a kernel matrix, ``w`` is the weight of each row in Σβᵢφ(xᵢ). ``point`` can start a similar fit.
    """

    features: Features | Kernel
    w: Array
    point: Point | None


@dataclass(frozen=True)
class ClosedForm(Evidence):
    """Least squares or ridge regression, from the factor of the rows."""

    features: Features
    factor: Factor
    inverse: Inverse


@dataclass(frozen=True)
class ByColumns(Evidence):
    """A penalised squared loss, from products with the columns alone. A ``tied`` lasso may have other optima."""

    tied: bool


@dataclass(frozen=True)
class Dual(Evidence):
    """A point of the solvers' problem. The ``problem`` is kept only if it has rows that the data do not give."""

    point: Point
    problem: Problem | None
    constraints: "tuple[ConstraintSet, ...]"  # of each curve
    as_written: bool  # whether CVXPY stated the problem, and the proof is a cone program's


@dataclass(frozen=True)
class DualOfFactor(Dual):
    """The same for a squared loss, whose rows were reduced to their ``factor``."""

    factor: Factor


@dataclass(frozen=True)
class DualOfRows(Dual):
    """The same with a multiplier and a residual for each row of positive weight, and a column for each curve."""

    beta: Array
    row_weights: Array  # β, and the pushes that keep curves apart
    residual: Array
    y_scale: float
    crossings: Array | None  # the constraints that keep curves apart, as (row, lower curve)


@dataclass(frozen=True)
class Fit:
    """A fitted function with its proof. With several curves, arrays have a last axis for them.

    Attributes
    ----------
    model, stated : Model
        What was minimised, and the same before the data settled Huber's δ, a mean loss or an infinite C.
    function : callable
        All that ``predict`` needs.
    coef, intercept, epsilon
        In the user's terms. A nonlinear kernel has no ``coef``. ``epsilon`` is half of the tube's whole width.
    data : Data
        The rows that the user passed, or only their names. The properties below have an entry for each.
    """

    model: Model
    stated: Model
    function: Function
    certificate: Certificate
    trace: Trace
    solver: str
    coef: Array | None
    intercept: Numbers
    epsilon: float
    prices: tuple[Price, ...]
    data: Data
    evidence: Evidence | None

    def on(self, given: Data) -> "Fit":
        """The fit as one to all the ``given`` rows, of which it saw those with positive weight."""
        return self if given is self.data else replace(self, data=given)

    def without_rows(self) -> "Fit":
        """The fit without its training rows, and all else that ``predict`` does not need."""
        return replace(self, data=self.data.names_only(), evidence=None)

    def with_rows(self) -> "Fit":
        """This fit, after a check that it holds its training rows as they were."""
        if not len(self.data.y):
            raise ValueError(NO_ROWS)
        self.data.require_unchanged()
        return self

    def require_evidence(self) -> Evidence:
        """The evidence, which a fit has for as long as it has its rows."""
        if self.evidence is None:
            raise ValueError(NO_ROWS)
        return self.evidence

    @property
    def w(self) -> Array | None:
        """The coefficients on the features that the solver saw, unless it saw a kernel matrix."""
        evidence = self.require_evidence()
        return None if isinstance(evidence.features, Kernel) else evidence.w

    @property
    def constraints(self) -> "tuple[ConstraintSet, ...]":
        """The constraints of each curve, if there are any."""
        return self.evidence.constraints if isinstance(self.evidence, Dual) else ()

    @property
    def as_written(self) -> bool:
        """Whether the problem went through CVXPY as it was written."""
        return isinstance(self.evidence, Dual) and self.evidence.as_written

    @property
    def term_names(self) -> list[str]:
        """The name of each coefficient."""
        return term_names(self.function.features if isinstance(self.function, LinearFunction) else None, self.data)

    def by_row(self, values: Array) -> Array:
        """Values of the rows, shaped to broadcast against several curves."""
        return values[:, None] if len(self.model.losses) > 1 else values

    @cached_property
    def residual(self) -> Array:
        """r = y − f(x)."""
        if isinstance(self.evidence, DualOfRows) and self.data.kept is None:
            return self.evidence.residual
        residual = self.by_row(self.data.y) - self.function(self.data.X)
        if isinstance(self.evidence, DualOfRows):
            residual[self.data.kept] = self.evidence.residual
        return residual

    @property
    def from_middle(self) -> Array:
        """The residual from the middle of the tube, whose edges are at ±``epsilon``."""
        return self.residual - self.model.shift

    @cached_property
    def prediction(self) -> Array:
        """f(x). The residual of a far outlier has lost its digits, so there it is computed again."""
        prediction = self.by_row(self.data.y) - self.residual
        far = np.unique((np.abs(self.residual) > FAR_TARGET * self.y_scale).nonzero()[0])
        if len(far):
            prediction[far] = self.function(self.data.X[far])
        return prediction

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The least and the greatest multiplier of each row."""
        C = self.by_row(self.model.C / self.model.unit * self.data.weight)
        lo, hi = np.array([(loss.lo, loss.hi) for loss in self.model.losses]).T
        return (C * lo, C * hi) if self.model.loss.is_bounded else (C - np.inf, C + np.inf)

    @cached_property
    def beta(self) -> Array:
        """The multipliers. A row of weight zero has none."""
        if isinstance(self.evidence, DualOfRows):
            return self.data.spread_out(self.evidence.beta)
        return self.model.C / self.model.unit * self.data.weight * self.residual  # a squared loss

    @cached_property
    def excess(self) -> Array:
        """How far each residual is beyond the tube: exactly zero on its edge, and negative inside."""
        excess = np.abs(self.from_middle) - self.epsilon
        on_edge = np.abs(excess) <= ON_EDGE * self.y_scale
        if self.certificate.ok and not self.model.loss.q:
            on_edge |= (self.beta > self.box[0]) & (self.beta < self.box[1]) & (self.beta != 0)
        excess[on_edge] = 0.0
        return excess

    @cached_property
    def slacks(self) -> tuple[Array, Array]:
        """ξ⁺ and ξ⁻."""
        outside = np.maximum(self.excess, 0.0)
        above = outside * (self.from_middle > 0)
        return above, outside - above

    @property
    def regions(self) -> Array:
        """0 inside the tube, or without one on the curved part of the loss, 1 on the edge of that, and 2 outside."""
        loss, r = self.model.loss, self.residual
        beyond = self.excess if loss.epsilon or not loss.q else np.abs(r) - loss.q * np.where(r > 0, loss.hi, -loss.lo)
        return np.sign(beyond).astype(int) + 1

    @cached_property
    def y_scale(self) -> float:
        """The size of the targets' deviations, little moved by outliers."""
        if isinstance(self.evidence, DualOfRows) and not self.model.loss.is_squared:
            return 2 * self.evidence.y_scale
        y = self.data.y if self.data.kept is None else self.data.y[self.data.kept]
        middle = origin(y)
        return 2 * scale(y - middle, middle, self.epsilon) or abs(middle) or 1.0
