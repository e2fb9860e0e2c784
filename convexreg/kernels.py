"""Kernels in the textbook's terms. Calling one on two sets of rows gives their kernel matrix."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from inspect import getattr_static, isfunction
from itertools import combinations_with_replacement
from math import comb, factorial, perm, prod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from . import thresholds
from .arrays import Array, Matrix, dense, squared_norms, tiles
from .parameters import FINITE, NONNEGATIVE, POSITIVE, check_parameters, require

__all__ = ["RBF", "Kernel", "Linear", "Polynomial", "Sigmoid"]

SAFE_EXPONENT = 100.0  # γ‖x‖² up to which ‖x‖² − 2x·z + ‖z‖² loses at most two digits of the kernel


class Kernel(BaseEstimator):
    """Base class of the kernels. Their parameters can be tuned as ``kernel__name``.

    A subclass gives ``matrix``. A fit treats it as it does a kernel function: it computes the whole matrix and
    tests that it is positive semidefinite. So it does with a subclass of a built-in kernel that replaces a method.

    Examples
    --------
    >>> class Brownian(Kernel):
    ...     def matrix(self, X, Z):
    ...         return np.minimum(X, Z.T)
    >>> Brownian()([1, 2])
    array([[1., 1.],
           [1., 2.]])
    """

    @property
    def semidefinite(self) -> bool:
        """Whether every matrix of this kernel is known to be positive semidefinite."""
        return False

    def __call__(self, X: Any, Z: Any = None) -> Array:
        """The matrix of k(x, z) for the rows x of ``X`` and z of ``Z`` (by default ``X`` again)."""
        X = _rows(X)
        return self.matrix(X, X if Z is None else _rows(Z))

    def matrix(self, X: Matrix, Z: Matrix) -> Array:
        """The kernel matrix of two float matrices."""
        raise NotImplementedError(
            f"{type(self).__name__} must define matrix(X, Z), which returns k(x, z) for each pair."
        )

    def diagonal(self, X: Matrix) -> Array:
        """k(x, x) for each row."""
        return np.concatenate([self(X[rows]).diagonal() for rows in tiles(X.shape[0], X.shape[0])])

    def _derivative(self, X: Array, Z: Matrix, column: int, order: int) -> Array | None:
        """The first or second derivative of the matrix along a column of X, or None if no formula is known."""
        return None

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A subclass's ``__init__`` runs again, since it may derive other values from them."""
        super().set_params(**params)
        if params and type(self) not in BUILT_IN:
            type(self).__init__(self, **self.get_params(deep=False))
        return self

    def __sklearn_clone__(self) -> Self:
        """A kernel is never fitted, so all of its state is part of what it computes."""
        return deepcopy(self)


class OfProducts(Kernel):
    """A kernel that depends only on x·z."""

    def matrix(self, X: Matrix, Z: Matrix) -> Array:
        return self._of_products(dense(X @ Z.T))

    def diagonal(self, X: Matrix) -> Array:
        return self._of_products(squared_norms(X, axis=1))

    def _of_products(self, products: Array) -> Array:
        """The kernel as a function of x·z. It may overwrite its argument."""
        raise NotImplementedError


class Linear(OfProducts):
    """k(x, z) = x·z.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    @property
    def semidefinite(self) -> bool:
        return True

    def _of_products(self, products: Array) -> Array:
        return products


class Polynomial(OfProducts):
    """k(x, z) = (a·x·z + c)^degree.

    Parameters
    ----------
    degree : int
    c : float
        scikit-learn's ``coef0``. A negative value makes the kernel indefinite.
    a : float
        scikit-learn's ``gamma``.

    Examples
    --------
    >>> Polynomial(degree=2, c=1)([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    def __init__(self, degree: int = 3, c: float = 1.0, a: float = 1.0) -> None:
        check_parameters(degree=degree)
        require("c", c, FINITE)
        require("a", a, NONNEGATIVE)
        self.degree, self.c, self.a = degree, c, a

    @property
    def semidefinite(self) -> bool:
        return self.c >= 0

    def _of_products(self, products: Array) -> Array:
        products *= self.a
        products += self.c
        power = np.ones_like(products) if self.degree == 0 else products
        for _ in range(self.degree - 1):  # many times faster than np.power
            power = power * products
        return power

    def _derivative(self, X: Array, Z: Matrix, column: int, order: int) -> Array:
        lowered = Polynomial(max(self.degree - order, 0), self.c, self.a).matrix(X, Z)
        return perm(self.degree, order) * lowered * (self.a * dense(Z[:, [column]]).T) ** order

    def n_features(self, n_columns: int) -> int:
        """The length of the explicit feature map."""
        return comb(n_columns + (self.c > 0) + self.degree - 1, self.degree)

    def features(self, X: Matrix, column: int = 0, order: int = 0) -> Array:
        """The weighted monomials φ(x) with φ(x)·φ(z) = k(x, z), for c ≥ 0, or their derivative along a column."""
        inputs = list(np.sqrt(self.a) * np.ascontiguousarray(dense(X).T))
        if self.c > 0:
            inputs.append(np.full(X.shape[0], np.sqrt(self.c)))
        monomials = np.empty((self.n_features(X.shape[1]), X.shape[0]))
        choices = combinations_with_replacement(range(len(inputs)), self.degree)
        for monomial, factors in zip(monomials, choices, strict=True):
            monomial[:] = (factorial(self.degree) / prod(map(factorial, Counter(factors).values()))) ** 0.5
            if order:
                monomial *= perm(factors.count(column), order) * self.a ** (order / 2)
                factors = tuple((Counter(factors) - Counter({column: order})).elements())
            for factor in factors:
                monomial *= inputs[factor]
        return monomials.T


class RBF(Kernel):
    """k(x, z) = exp(−γ‖x − z‖²) = exp(−‖x − z‖² / 2σ²).

    Parameters
    ----------
    gamma, sigma : float
        Give one of them. With neither, σ = 1.

    Examples
    --------
    >>> RBF(sigma=1)([[0.0]], [[1.0]]).round(4), RBF(gamma=0.5)([[0.0]], [[1.0]]).round(4)
    (array([[0.6065]]), array([[0.6065]]))
    """

    def __init__(self, *, gamma: float | None = None, sigma: float | None = None) -> None:
        if gamma is not None and sigma is not None:
            raise ValueError("Give RBF either gamma or sigma, not both: gamma = 1 / (2 sigma²).")
        if gamma is not None:
            require("gamma", gamma, NONNEGATIVE)
        if sigma is not None:
            require("sigma", sigma, POSITIVE)
        self.gamma, self.sigma = gamma, sigma

    @property
    def semidefinite(self) -> bool:
        return True

    @property
    def rate(self) -> float:
        """γ, whichever way the width was given."""
        return float(self.gamma if self.gamma is not None else 0.5 / (self.sigma or 1.0) ** 2)

    def matrix(self, X: Matrix, Z: Matrix) -> Array:
        if isinstance(X, np.ndarray) and isinstance(Z, np.ndarray) and X.shape[1] <= thresholds.FEW_COLUMNS:
            exponent = cdist(X, Z, "sqeuclidean")
        else:
            exponent = self._distances_by_product(X, Z)
        exponent *= -self.rate
        return np.exp(exponent, out=exponent)

    def _derivative(self, X: Array, Z: Matrix, column: int, order: int) -> Array:
        slope = -2 * self.rate * (X[:, [column]] - dense(Z[:, [column]]).T)  # of the exponent
        return self.matrix(X, Z) * (slope if order == 1 else slope**2 - 2 * self.rate)

    def _distances_by_product(self, X: Matrix, Z: Matrix) -> Array:
        """‖x‖² − 2x·z + ‖z‖², with the pairs in which that cancels done again from their differences."""
        x_norms, z_norms = squared_norms(X, axis=1), squared_norms(Z, axis=1)
        distances = dense((-2 * X) @ Z.T)
        distances += x_norms[:, None]
        distances += z_norms
        if self.rate * x_norms.max(initial=0) > SAFE_EXPONENT:
            cancelled = distances < (x_norms / SAFE_EXPONENT)[:, None]
            for row in np.flatnonzero(cancelled.any(axis=1)):
                near = np.flatnonzero(cancelled[row])
                distances[row, near] = squared_norms(Z[near] - X[np.full(len(near), row)], axis=1)
        return distances

    def diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])


class Sigmoid(OfProducts):
    """k(x, z) = tanh(a·x·z + c). Its matrices are usually indefinite, and a fit then repairs them.

    Examples
    --------
    >>> Sigmoid(a=0.5, c=0)([[1.0]], [[2.0]]).round(4)
    array([[0.7616]])
    """

    def __init__(self, a: float = 1.0, c: float = 0.0) -> None:
        require("a", a, FINITE)
        require("c", c, FINITE)
        self.a, self.c = a, c

    def _of_products(self, products: Array) -> Array:
        return np.tanh(self.a * products + self.c)

    def _derivative(self, X: Array, Z: Matrix, column: int, order: int) -> Array:
        values = self.matrix(X, Z)
        return (1 - values**2) * (-2 * values) ** (order - 1) * (self.a * dense(Z[:, [column]]).T) ** order


class Precomputed(Kernel):
    """Each row of X holds its kernel values against the training rows, which are known by position."""

    def matrix(self, X: Matrix, Z: Array) -> Array:
        return dense(X[:, Z])


class UserKernel(Kernel):
    """A user's function of two matrices."""

    def __init__(self, function: Callable[[Matrix, Matrix], Any]) -> None:
        self.function = function

    def matrix(self, X: Matrix, Z: Matrix) -> Array:
        values = self.function(X, Z)
        values = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)
        if values.shape != (X.shape[0], Z.shape[0]):
            raise ValueError(
                f"The kernel function returned shape {values.shape} for {X.shape[0]} and {Z.shape[0]} rows. "
                "It must take two matrices and return one value for each pair of their rows."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned missing or infinite values.")
        return values


BUILT_IN = (Linear, Polynomial, RBF, Sigmoid, Precomputed, UserKernel)


def is_built_in(kernel: Kernel) -> bool:
    """Whether a built-in class supplies all of the kernel's methods, so that its type says what it computes.

    Explicit features, compiled loops and the other shortcuts go by type, and never call ``matrix``.
    """
    kind = next((kind for kind in BUILT_IN if isinstance(kernel, kind)), None)
    if kind is None:
        return False
    members = (member for base in kind.__mro__ if issubclass(base, Kernel) for member in vars(base).items())
    methods = {name for name, member in members if isfunction(member) or isinstance(member, property)}
    if type(kernel) is kind:
        return methods.isdisjoint(vars(kernel))
    methods -= {"__init__", "set_params", "__sklearn_clone__"}
    return all(getattr_static(kernel, name) is getattr_static(kind, name) for name in methods)


def _rows(X: Any) -> Matrix:
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=float)
    X = np.asarray(X, dtype=float)
    return X[:, None] if X.ndim == 1 else X


def _variance(X: Matrix, weight: Array) -> float:
    """The variance of all entries of X, with rows counted by their weights."""
    share = weight / (weight.sum() * X.shape[1])
    mean = (share @ X).sum()
    if sparse.issparse(X):
        return float(share @ squared_norms(X, axis=1) - mean**2)
    return float(share @ squared_norms(X - mean, axis=1)) if X.max() > X.min() else 0.0


class KernelChoice(NamedTuple):
    """A kernel as an estimator is given it: an object, a function, or a name with scikit-learn's parameters."""

    kernel: Any
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.kernel, Precomputed) or isinstance(self.kernel, str) and self.kernel == "precomputed"

    @property
    def is_linear(self) -> bool:
        if isinstance(self.kernel, Linear):
            return is_built_in(self.kernel)
        return isinstance(self.kernel, str) and self.kernel == "linear"

    def resolved(self, X: Matrix, weight: Array) -> Kernel:
        """The kernel for these rows."""
        return resolve(self.kernel, X, weight, self.gamma, self.degree, self.coef0)


def resolve(
    kernel: Any, X: Matrix, weight: Array, gamma: float | str = "scale", degree: int = 3, coef0: float = 0.0
) -> Kernel:
    """A private kernel object for an object, a function, or a name with scikit-learn's parameters.

    It always passes ``is_built_in``: any other object is wrapped as a function.
    """
    if isinstance(kernel, Kernel):
        if not is_built_in(kernel):
            return UserKernel(deepcopy(kernel))
        # The constructor checks what set_params may have changed.
        return type(kernel)(**kernel.get_params(deep=False)) if type(kernel) in BUILT_IN else deepcopy(kernel)
    if callable(kernel):
        return UserKernel(kernel)
    names = ("linear", "poly", "polynomial", "rbf", "sigmoid", "precomputed")
    if not isinstance(kernel, str) or kernel not in names:
        raise ValueError(f"kernel must be one of {names}, a cr.kernels object or a function; got {kernel!r}.")
    if kernel in ("linear", "precomputed"):
        return Linear() if kernel == "linear" else Precomputed()
    if isinstance(gamma, str):
        variance = _variance(X, weight) if gamma == "scale" else 1.0
        gamma = 1 / (X.shape[1] * variance) if variance > 0 else 1.0
    if kernel == "rbf":
        return RBF(gamma=gamma)
    return Sigmoid(gamma, coef0) if kernel == "sigmoid" else Polynomial(degree, coef0, gamma)
