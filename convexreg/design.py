"""How the training rows enter a problem: as explicit features, or through a kernel matrix."""

from dataclasses import dataclass, replace

import numpy as np

from . import thresholds
from .arrays import EPS, Array, Matrix, Numbers, dense, stack_rows, tiles
from .data import Data
from .domain import Domain
from .errors import IndefiniteKernelWarning, warn
from .features import Features, Function, KernelFeatures, KernelFunction, PolynomialFeatures
from .kernels import Kernel, Linear, Polynomial, Precomputed, Sigmoid, UserKernel
from .lazy import cached_property
from .limits import MAX_REPAIR_ROWS, require_memory, require_repair
from .linalg.columns import Columns
from .linalg.factor import Factor, Rows, factor, origin_of
from .linalg.gram import Gram, IndexedGram, StoredGram, make_gram
from .linalg.low_rank import Repair, pivoted_cholesky, repair_if_indefinite
from .linalg.sum_of_squares import Squares
from .threads import map_threads

ASYMMETRY = 1e-5  # relative; more than float32 rounding explains
FACTOR_TOLERANCE = 64 * EPS  # what a factor may leave of the kernel's diagonal


@dataclass(frozen=True)
class SufficientStatistics:
    """Rows that are no longer at hand, as far as a squared loss needs them."""

    factor: Factor
    domain: Domain

    def merged(self, other: "SufficientStatistics") -> "SufficientStatistics":
        """Those of both sets of rows."""
        return SufficientStatistics(self.factor.merged(other.factor), self.domain.merged(other.domain))


@dataclass(frozen=True)
class Design:
    """Everything about a fit that does not depend on its objective, so that many fits can share it."""

    data: Data
    intercept: bool

    @property
    def is_linear(self) -> bool:
        """Whether the model is linear in the inputs."""
        raise NotImplementedError

    def take(self, rows: Array) -> "Design":
        """Some of the rows, with the same features or kernel."""
        raise NotImplementedError

    def explicit(self, points: Matrix | None = None) -> "FeatureDesign":
        """The same model with explicit features, which for a kernel also span the further ``points``."""
        raise NotImplementedError

    @cached_property
    def domain(self) -> Domain:
        """The names and the range of the inputs."""
        return Domain.of(self.data)

    @property
    def n_rows(self) -> int:
        return len(self.data.y)

    @property
    def total_weight(self) -> float:
        return float(self.data.weight.sum())


@dataclass(frozen=True)
class FeatureDesign(Design):
    """Rows as explicit features."""

    features: Features
    matrix: Matrix
    gram: Gram | None = None  # the kernel matrix, if the features are only a factor of it

    @cached_property
    def rows(self) -> Rows:
        """The weighted rows, about a point near them if there is an intercept."""
        X, y, weight = self.matrix, self.data.y, self.data.weight
        origin = origin_of(X, y) if self.intercept else np.zeros(X.shape[1] + 1)
        return Rows(X, y, None if (weight == 1).all() else weight, origin)

    @cached_property
    def squares(self) -> Squares:
        """The weighted sum of squares, as a factor."""
        return Squares(factor(self.rows), self.rows, self.intercept)

    @cached_property
    def columns(self) -> Columns:
        """The same, as products with the columns."""
        return Columns.of(self.rows, self.intercept)

    @cached_property
    def centred(self) -> tuple[Matrix, Array]:
        """The features less a centre, beside a column of ones, and that centre. Sparse ones stay uncentred."""
        n, d = self.matrix.shape
        if not isinstance(self.matrix, np.ndarray):
            return stack_rows([self.matrix.T, np.ones((1, n))]).T.tocsr(), np.zeros(d)
        sample = self.matrix[:: 1 + n // 512]
        centre = sample[0] + (sample - sample[0]).mean(axis=0)  # exact for a constant column
        A = np.empty((n, d + 1))

        def fill(rows: slice) -> None:
            np.subtract(self.matrix[rows], centre, out=A[rows, :d])
            A[rows, d] = 1.0

        map_threads(fill, tiles(n, d), 100 * A.size)
        return A, centre

    @property
    def is_linear(self) -> bool:
        return self.features.is_linear

    def take(self, rows: Array) -> "FeatureDesign":
        gram = self.gram and IndexedGram(self.gram, rows)
        return FeatureDesign(self.data.take(rows), self.intercept, self.features, self.matrix[rows], gram)

    def explicit(self, points: Matrix | None = None) -> "FeatureDesign":
        return self


@dataclass(frozen=True, kw_only=True)
class StreamedDesign(FeatureDesign):
    """Rows that are known only by their ``statistics``. ``data`` has none, and carries the names."""

    statistics: SufficientStatistics

    @cached_property
    def squares(self) -> Squares:
        return Squares(self.statistics.factor, None, self.intercept)

    @cached_property
    def domain(self) -> Domain:
        return self.statistics.domain

    @property
    def n_rows(self) -> int:
        return self.statistics.factor.n_rows

    @property
    def total_weight(self) -> float:
        return self.statistics.factor.weight


@dataclass(frozen=True)
class KernelDesign(Design):
    """Rows through their kernel matrix. ``points`` are the rows of X, or positions for a precomputed kernel."""

    kernel: Kernel
    points: Matrix
    gram: Gram
    repair: Repair | None = None
    compiled: bool = False

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, Linear)

    def take(self, rows: Array) -> "KernelDesign":
        assert self.repair is None  # a repair holds only for all the rows
        return replace(self, data=self.data.take(rows), points=self.points[rows], gram=IndexedGram(self.gram, rows))

    def function(self, beta: Array, b: Numbers) -> Function:
        """The function x ↦ Σ βᵢ·k(xᵢ, x) + b."""
        if isinstance(self.kernel, Linear):
            return Features().function(self.points.T @ beta, b)
        weights = beta if self.repair is None else self.repair.project(beta)
        support = np.flatnonzero(weights != 0 if weights.ndim == 1 else weights.any(axis=1))
        return KernelFunction(self.kernel, self.points[support], weights[support], b, self.compiled)

    def last_resort(self) -> FeatureDesign | None:
        """Explicit features, if they are few enough. They resolve twice the digits that K itself does."""
        if own := _own_features(self.kernel, self, thresholds.MAX_FEATURES):
            return own
        if isinstance(self.kernel, Linear):
            return None
        return self._factored(None, thresholds.MAX_FEATURES)

    def _zero_features(self) -> FeatureDesign:
        features = KernelFeatures(self.kernel, self.points[:1], np.eye(1), np.zeros((1, 1)))
        return FeatureDesign(self.data, self.intercept, features, np.zeros((self.points.shape[0], 1)))

    def explicit(self, points: Matrix | None = None) -> FeatureDesign:
        if isinstance(self.kernel, Linear):
            return FeatureDesign(self.data, self.intercept, Features(), self.points)
        if own := _own_features(self.kernel, self, thresholds.QUICK_FEATURES):
            return own
        design = self._factored(points, np.inf)
        assert design is not None
        return design

    def _factored(self, points: Matrix | None, max_rank: float) -> FeatureDesign | None:
        if self.repair is not None:
            positive = self.repair.values > self.repair.rounding
            vectors, roots = self.repair.vectors[:, positive], np.sqrt(self.repair.values[positive])
            features = KernelFeatures(self.kernel, self.points, np.diag(roots), vectors)
            design = FeatureDesign(self.data, self.intercept, features, vectors * roots)
            return design if len(roots) else self._zero_features()
        anchors, gram = self.points, self.gram
        if points is not None and not isinstance(self.kernel, Precomputed):
            anchors = stack_rows([self.points, points])
            if self.kernel.semidefinite:
                gram = make_gram(self.kernel, anchors, 0, self.compiled)
            else:
                gram = StoredGram(self.kernel.matrix(anchors, anchors))
        found = pivoted_cholesky(gram, FACTOR_TOLERANCE * gram.diagonal.max(), max_rank)
        if found is None:
            return None
        matrix, pivots = found
        if not len(pivots):
            return self._zero_features()
        features = KernelFeatures(self.kernel, anchors[pivots], np.tril(matrix[pivots]))
        matrix = np.ascontiguousarray(matrix[: len(self.gram.diagonal)])
        return FeatureDesign(self.data, self.intercept, features, matrix, self.gram)


def kernel_design(
    kernel: Kernel,
    given: Data,
    intercept: bool,
    cache_bytes: float,
    compiled: bool = False,
    quiet: bool = False,
    squared: bool = False,
) -> Design:
    """The quickest sound design for a kernel. An indefinite one is repaired, with a warning unless ``quiet``.

    A ``squared`` loss would factor all of K, which takes longer than a factor of half as many features as rows.
    """
    data, precomputed = given.counted, isinstance(kernel, Precomputed)
    X, n = data.X[:, given.kept] if precomputed and given.kept is not None else data.X, len(data.y)
    limit = thresholds.MAX_FEATURES if isinstance(kernel, Linear) else thresholds.QUICK_FEATURES
    limit = max(limit, n // 2) if squared else limit
    if own := _own_features(kernel, Design(data, intercept), min(n, limit)):
        return own
    if kernel.semidefinite:
        with np.errstate(over="ignore"):
            _refuse_overflow(kernel.diagonal(X))
        gram = make_gram(kernel, X, cache_bytes, compiled)
        return KernelDesign(data, intercept, kernel, X, gram, compiled=compiled)
    large_function = isinstance(kernel, UserKernel) and n > MAX_REPAIR_ROWS
    if isinstance(kernel, Sigmoid | Polynomial) or large_function and _sample_is_indefinite(kernel, X):
        require_repair(n)
    require_memory(
        (4 if precomputed else 20) * n**2,
        f"The test that a kernel matrix of {n:,} rows is positive semidefinite",
        "Use a built-in kernel, which needs no test and is computed on demand, or fewer rows.",
    )
    K = _symmetric(dense(X) if precomputed else kernel.matrix(X, X))
    points = given.weight.nonzero()[0] if precomputed else X
    repair = repair_if_indefinite(K)
    if repair is None:
        return KernelDesign(data, intercept, kernel, points, StoredGram(K))
    if not quiet:
        warn(
            f"The kernel matrix is indefinite (eigenvalues from {repair.values[0]:.3g} to {repair.values[-1]:.3g}), "
            "so its problem is not convex. Fit and predict use the nearest positive semidefinite matrix, "
            f"which differs from it by {100 * repair.change:.3g}% in Frobenius norm.",
            IndefiniteKernelWarning,
        )
    return KernelDesign(data, intercept, kernel, points, StoredGram(repair.matrix()), repair)


def _sample_is_indefinite(kernel: Kernel, X: Matrix) -> bool:
    sample = X[:: X.shape[0] // 300]
    return repair_if_indefinite(_symmetric(kernel.matrix(sample, sample))) is not None


def _own_features(kernel: Kernel, rows: Design, limit: int) -> FeatureDesign | None:
    X = rows.data.X
    if isinstance(kernel, Linear) and X.shape[1] <= limit:
        return FeatureDesign(rows.data, rows.intercept, Features(), X)
    if isinstance(kernel, Polynomial) and kernel.semidefinite and kernel.n_features(X.shape[1]) <= limit:
        count = kernel.n_features(X.shape[1])
        require_memory(
            3 * 8 * X.shape[0] * count,
            f"The {count:,} features of this polynomial kernel on {X.shape[0]:,} rows",
            "Lower the degree, or use fewer rows or columns.",
        )
        with np.errstate(over="ignore"):
            _refuse_overflow(kernel.diagonal(X))
        return FeatureDesign(rows.data, rows.intercept, PolynomialFeatures(kernel), kernel.features(X))
    return None


def _refuse_overflow(diagonal: Array) -> None:
    if not diagonal.max() < 1e150:
        raise ValueError("The kernel overflows float64 on these data. Standardise X, or lower gamma or degree.")


def _symmetric(K: Array) -> Array:
    """K, with any asymmetry that is only rounding averaged away."""
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix of the training rows; got shape {K.shape}.")
    blocks = tiles(len(K), 256, at_least=256)
    pairs = [(a, b) for a in blocks for b in blocks if b.start <= a.start]
    asymmetry = max(map_threads(lambda ab: np.abs(K[ab] - K[ab[::-1]].T).max(), pairs, 50 * K.size))
    if asymmetry <= 8 * EPS * np.abs(K.diagonal()).max():
        return K.T if K.flags.f_contiguous else np.ascontiguousarray(K)
    if asymmetry > ASYMMETRY * np.abs(K).max():
        raise ValueError(f"The kernel matrix is not symmetric: K[i, j] and K[j, i] differ by up to {asymmetry:.3g}.")
    return (K + K.T) / 2
