"""Explicit feature maps φ, and the functions that a fitted model predicts with."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from .arrays import Array, Matrix, Numbers, tiles
from .basis import Basis
from .data import Data
from .kernels import Kernel, Polynomial
from .linalg.exact import exact_dot
from .linalg.kernel_values import kernel_matrix, kernel_sum
from .threads import map_threads


class NoFormula(Exception):
    """A derivative was asked of a user's function, transformer or kernel, which gives only values."""


@dataclass(frozen=True)
class Derivative:
    """Takes the place of X, to ask a feature map or a function for a derivative along a column at ``points``.

    The answer is multiplied by ``scale``. Order 0 is the function itself without its intercept.
    """

    points: Array
    column: int
    order: int
    scale: float = 1.0

    def __len__(self) -> int:
        return len(self.points)

    def scaled(self, values: Array | None) -> Array:
        """The answer, from the plain derivative."""
        if values is None:
            raise NoFormula
        return values * self.scale


class Features:
    """The identity map, and the base of the others."""

    is_linear = True  # whether φ(x) = x
    has_coefficients = True  # whether w means anything to the user

    def __call__(self, X: Matrix | Derivative) -> Matrix:
        if not isinstance(X, Derivative):
            return self._values(X)
        return X.scaled(self._derivative(X.points, X.column, X.order) if X.order else self._values(X.points))

    def _values(self, X: Matrix) -> Matrix:
        return X

    def _derivative(self, X: Array, column: int, order: int) -> Array | None:
        return None  # a linear model's shapes are stated on its coefficients

    def expansion(self) -> Array | None:
        """The matrix that takes w to a constant above the user's coefficients, if those are not w itself."""
        return None

    def for_user(self, w: Array, b: float, low: Array | None = None) -> tuple[Array, float]:
        """The user's coefficients and intercept. These sums cancel, so they can take the ``low`` part of (b, w)."""
        expansion = self.expansion()
        if expansion is None:
            return w + 0.0, float(b)
        with_constant = np.column_stack([np.eye(len(expansion), 1), expansion])
        plain = exact_dot(with_constant, np.append(b, w), np.zeros(len(w) + 1) if low is None else low)[0]
        return plain[1:] + 0.0, float(plain[0])

    def function(self, w: Array, b: Numbers) -> "Function":
        """The function x ↦ φ(x)·w + b."""
        return LinearFunction(self, w, b)

    def times(self, X: Matrix, w: Array) -> Array:
        """φ(X) @ w."""
        return self(X) @ w


@dataclass(frozen=True)
class BasisFeatures(Features):
    """The user's basis. With ``centred``, powers are taken of centred inputs."""

    basis: Basis
    centred: bool
    is_linear = False

    def _values(self, X: Matrix) -> Matrix:
        return self.basis.values(X, self.centred)

    def _derivative(self, X: Array, column: int, order: int) -> Array | None:
        return self.basis.derivative(X, self.centred, column, order)

    def expansion(self) -> Array | None:
        return self.basis.expansion() if self.centred else None


@dataclass(frozen=True)
class PolynomialFeatures(Features):
    """The monomials of a polynomial kernel, which are far better conditioned than its matrix."""

    kernel: Polynomial
    is_linear = has_coefficients = False

    def _values(self, X: Matrix) -> Matrix:
        return self.kernel.features(X)

    def _derivative(self, X: Array, column: int, order: int) -> Array:
        return self.kernel.features(X, column, order)

    def times(self, X: Matrix, w: Array) -> Array:
        spans = tiles(X.shape[0], len(w), at_least=4096)
        return np.concatenate(map_threads(lambda rows: self(X[rows]) @ w, spans, 50 * X.shape[0] * len(w)))


@dataclass(frozen=True)
class KernelFeatures(Features):
    """φ(x) = L⁻¹·mixᵀ·k(points, x), which reproduces the kernel on the span of the points."""

    kernel: Kernel
    points: Matrix
    lower: Array
    mix: Array | None = None
    is_linear = has_coefficients = False

    def _values(self, X: Matrix) -> Matrix:
        if self.points.ndim == 1:
            return self._from_kernel(self.kernel.matrix(X, self.points))
        return self._from_kernel(kernel_matrix(self.kernel, X, self.points))

    def _derivative(self, X: Array, column: int, order: int) -> Array | None:
        values = self.kernel._derivative(X, self.points, column, order)
        return None if values is None else self._from_kernel(values)

    def _from_kernel(self, values: Array) -> Array:
        values = values if self.mix is None else values @ self.mix
        return solve_triangular(self.lower, values.T, lower=True, check_finite=False).T

    def function(self, w: Array, b: Numbers) -> "Function":
        weights = solve_triangular(self.lower, w, lower=True, trans=1)
        return KernelFunction(self.kernel, self.points.copy(), weights if self.mix is None else self.mix @ weights, b)


@dataclass(frozen=True)
class LinearFunction:
    """x ↦ φ(x)·w + b."""

    features: Features
    w: Array
    b: Numbers

    def __call__(self, X: Matrix | Derivative) -> Array:
        if isinstance(X, Derivative):
            return self.features(X) @ self.w
        return self.features.times(X, self.w) + self.b


@dataclass(frozen=True)
class KernelFunction:
    """x ↦ Σ weightsᵢ·k(pointsᵢ, x) + b. For a precomputed kernel, the points are positions."""

    kernel: Kernel
    points: Matrix
    weights: Array
    b: Numbers
    compiled: bool = False

    def __call__(self, X: Matrix | Derivative) -> Array:
        if isinstance(X, Derivative):
            return X.scaled(
                self._derivative(X.points, X.column, X.order) if X.order else replace(self, b=0.0)(X.points)
            )
        if not len(self.weights):
            return np.zeros((X.shape[0], *self.weights.shape[1:])) + self.b
        if self.points.ndim == 1:
            scattered = np.zeros((X.shape[1], *self.weights.shape[1:]))
            scattered[self.points] = self.weights
            return X @ scattered + self.b
        return kernel_sum(self.kernel, X, self.points, self.weights, self.compiled) + self.b

    def _derivative(self, X: Array, column: int, order: int) -> Array | None:
        parts = []
        for rows in tiles(len(X), len(self.weights)):
            if (values := self.kernel._derivative(X[rows], self.points, column, order)) is None:
                return None
            parts.append(values @ self.weights)
        return np.concatenate(parts)


Function = LinearFunction | KernelFunction


def term_names(features: Features | None, data: Data) -> list[str]:
    """The name of each coefficient."""
    return features.basis.names if isinstance(features, BasisFeatures) else data.names
