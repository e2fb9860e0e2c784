"""Terms for ``basis=``: polynomials, Fourier series, functions and scikit-learn transformers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb, perm, prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from .arrays import Array, Matrix, dense
from .data import Data, as_matrix, column_position
from .limits import require_memory
from .parameters import COUNT, POSITIVE, require

__all__ = ["Fourier", "Polynomial"]


class Polynomial(BaseEstimator):
    """The powers x, x², ..., x^degree, and for several inputs all their products up to that total degree.

    The constant is the model's intercept. Coefficients are those of the plain powers, though an unpenalised
    fit works with powers of the centred inputs, which keeps digits that years or timestamps would lose.

    Parameters
    ----------
    degree : int
    columns : name, position or list of them, optional
        The inputs to use. By default all.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.LeastSquares(basis=[Polynomial(2)]).fit([0, 1, 2, 3], [1, 2, 5, 10]).term_names_
    ['x', 'x^2']
    """

    def __init__(self, degree: int = 2, columns: Any = None) -> None:
        self.degree, self.columns = degree, columns


class Fourier(BaseEstimator):
    """sin(2πkx/period) and cos(2πkx/period) for k = 1, ..., order.

    Parameters
    ----------
    period : float
    order : int
    columns : name, position or list of them, optional
        The inputs to use. By default all.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.LeastSquares(basis=[Fourier(12)]).fit([0, 1, 2, 3], [1, 2, 5, 10]).term_names_
    ['sin(2π·x/12)', 'cos(2π·x/12)']
    """

    def __init__(self, period: float, order: int = 1, columns: Any = None) -> None:
        self.period, self.order, self.columns = period, order, columns


def _inputs(term: Polynomial | Fourier, data: Data) -> list[int]:
    if term.columns is None:
        return list(range(data.X.shape[1]))
    columns = term.columns if isinstance(term.columns, list | tuple) else [term.columns]
    return [column_position(column, data.columns, data.X.shape[1]) for column in columns]


def _require_room(n_rows: int, n_terms: int) -> None:
    require_memory(
        3.0 * 8 * max(n_rows, min(n_terms, 10**6)) * min(n_terms, 10**100),
        f"A basis of {n_terms:,} terms on {n_rows:,} rows",
        "Lower the degree, use fewer columns, fit in parts with partial_fit, or use a kernel.",
    )


class _Term:
    """A term that is bound to the training data's columns."""

    names: list[str]
    learns_from_data = False

    def values(self, X: Array, centred: bool) -> Array:
        raise NotImplementedError

    def derivative(self, X: Array, centred: bool, column: int, order: int) -> Array | None:
        """The columns' first or second derivative along one input, or None if no formula is known."""
        raise NotImplementedError

    def expansion(self) -> Array:
        """Each centred column, as a column of its constant and its coefficients on the plain columns."""
        return np.eye(len(self.names) + 1)[:, 1:]


def _monomial_derivatives(X: Array, powers: Array, column: int, order: int) -> Array:
    """The derivative of Πⱼ xⱼ^pⱼ along one column, for each row p of ``powers``."""
    out = np.tile([float(perm(power, order)) for power in powers[:, column]], (len(X), 1))
    for j in np.flatnonzero(powers.any(axis=0)):
        left = np.maximum(powers[:, j] - order * (j == column), 0)
        out *= np.vander(X[:, j], left.max() + 1, increasing=True)[:, left]
    return out


class _Powers(_Term):
    def __init__(self, term: Polynomial, data: Data) -> None:
        require("degree", term.degree, COUNT)
        self.inputs = _inputs(term, data)
        _require_room(len(data.y), comb(len(self.inputs) + term.degree, term.degree) - 1)
        places, degrees = range(len(self.inputs)), range(1, term.degree + 1)
        self.monomials = [m for degree in degrees for m in combinations_with_replacement(places, degree)]
        names = [data.names[j] for j in self.inputs]
        self.names = ["·".join(names[i] + f"^{p}" * (p > 1) for i, p in Counter(m).items()) for m in self.monomials]
        X = dense(data.X[:, self.inputs])
        low, high = X.min(axis=0), X.max(axis=0)
        grid = np.ldexp(1.0, np.frexp(high - low)[1] - 4)  # a centre with few bits expands exactly
        self.centre = np.where(high > low, np.round((low + high) / 2 / grid) * grid, low)

    def values(self, X: Array, centred: bool) -> Array:
        inputs = np.ascontiguousarray((X[:, self.inputs] - self.centre * centred).T)
        out, place = np.empty((len(self.monomials), len(X))), {m: k for k, m in enumerate(self.monomials)}
        for k, monomial in enumerate(self.monomials):
            np.multiply(inputs[monomial[-1]], out[place[monomial[:-1]]] if len(monomial) > 1 else 1.0, out=out[k])
        return out.T

    def derivative(self, X: Array, centred: bool, column: int, order: int) -> Array:
        powers = np.array([np.bincount(np.take(self.inputs, m), minlength=X.shape[1]) for m in self.monomials])
        centre = np.zeros(X.shape[1])
        centre[self.inputs] = self.centre * centred
        return _monomial_derivatives(X - centre, powers, column, order)

    def expansion(self) -> Array:
        place = {monomial: k for k, monomial in enumerate([(), *self.monomials])}
        out = np.zeros((len(place), len(self.monomials)))
        for k, monomial in enumerate(self.monomials):
            powers = Counter(monomial)
            for kept in np.ndindex(*(power + 1 for power in powers.values())):
                parts = list(zip(powers, powers.values(), kept, strict=True))
                row = place[tuple(i for i, _, j in parts for _ in range(j))]
                out[row, k] = prod(comb(p, j) * (-self.centre[i]) ** (p - j) for i, p, j in parts)
        return out


class _Waves(_Term):
    def __init__(self, term: Fourier, data: Data) -> None:
        require("period", term.period, POSITIVE)
        require("order", term.order, COUNT)
        self.inputs, self.period, self.order = _inputs(term, data), float(term.period), term.order
        _require_room(len(data.y), 2 * self.order * len(self.inputs))
        self.names = [
            f"{wave}({2 * k}π·{data.names[j]}/{self.period:g})"
            for j in self.inputs
            for k in range(1, self.order + 1)
            for wave in ("sin", "cos")
        ]

    def values(self, X: Array, centred: bool) -> Array:
        turns = np.remainder(X[:, self.inputs], self.period)[:, :, None] * np.arange(1, self.order + 1)
        angles = 2 * np.pi * np.remainder(turns, self.period) / self.period
        waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(X), -1)
        return np.where(np.abs(waves) < 1e-15, 0.0, waves)  # sin(π) is zero, not a column of rounding errors

    def derivative(self, X: Array, centred: bool, column: int, order: int) -> Array:
        waves = self.values(X, centred).reshape(len(X), len(self.inputs), self.order, 2)
        rates = np.outer(np.equal(self.inputs, column), 2 * np.pi * np.arange(1, self.order + 1) / self.period)
        for _ in range(order):
            waves = waves[..., ::-1] * [1, -1] * rates[..., None]  # (sin, cos) becomes (cos, −sin)
        return waves.reshape(len(X), -1)


class _Custom(_Term):
    """A function or a transformer. It is given a DataFrame if the model was, and a 2-D array otherwise."""

    def __init__(self, term: Any, data: Data, label: str) -> None:
        self.columns, X = data.columns if data.framed else None, dense(data.X)
        self.label, self.term = label, term
        if hasattr(term, "transform"):
            self.term, self.learns_from_data = clone(term), _learns_from_data(term)
            weighted = has_fit_parameter(term, "sample_weight") and np.ptp(data.weight) > 0
            self.term.fit(self._given(X), data.y, **({"sample_weight": data.weight} if weighted else {}))
        if hasattr(self.term, "get_feature_names_out") and not hasattr(self.term, "func"):
            _require_room(len(X), getattr(self.term, "n_output_features_", 1))
            self.names = [str(name) for name in self.term.get_feature_names_out()]
        else:
            self.names = _numbered(label, self.values(X[:256], False).shape[1])
        _require_room(len(X), len(self.names))

    def _given(self, X: Array) -> Any:
        return X.copy() if self.columns is None else pd.DataFrame(X, columns=list(self.columns), copy=True)

    def values(self, X: Array, centred: bool) -> Array:
        values = getattr(self.term, "transform", self.term)(self._given(X))
        values = np.full(len(X), values) if np.isscalar(values) else values
        values = dense(as_matrix(values, allow_1d=True, what=f"The basis term {self.label!r}"))
        if len(values) != len(X):
            raise ValueError(f"The basis term {self.label!r} returned {len(values):,} rows for {len(X):,} rows of X.")
        return values

    def derivative(self, X: Array, centred: bool, column: int, order: int) -> Array | None:
        term = self.term.estimator if type(self.term) is FrozenEstimator else self.term
        if type(term) is PolynomialFeatures:
            return _monomial_derivatives(X, term.powers_, column, order)
        return _spline_derivatives(term, X, column, order) if type(term) is SplineTransformer else None


def _spline_derivatives(term: SplineTransformer, X: Array, column: int, order: int) -> Array | None:
    """None where a derivative would miss a jump or a kink: at too low a degree, a repeated knot, or past the knots."""
    spline, x = term.bsplines_[column], X[:, column]
    knots = spline.t[spline.k : len(spline.t) - spline.k]
    inside = term.extrapolation == "continue" or knots[0] <= x.min() and x.max() <= knots[-1]
    if spline.k < order or not inside or not np.diff(knots).all():
        return None
    out = np.zeros((len(X), X.shape[1], term.n_features_out_ // X.shape[1]))
    out[:, column] = spline(x, nu=order)[:, : out.shape[2]]  # without include_bias, the last one is left out
    return out.reshape(len(X), -1)


def _learns_from_data(transformer: Any) -> bool:
    if isinstance(transformer, SplineTransformer):
        return isinstance(transformer.knots, str)
    return not isinstance(transformer, FrozenEstimator | PolynomialFeatures) and get_tags(transformer).requires_fit


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}[{k}]" for k in range(count)]


def _bind(entry: Any, number: int, data: Data) -> tuple[str, _Term]:
    name, term = entry if isinstance(entry, tuple) and len(entry) == 2 else (None, entry)
    label, bound = type(term).__name__, _Term()
    if isinstance(term, Polynomial | Fourier):
        bound = _Powers(term, data) if isinstance(term, Polynomial) else _Waves(term, data)
    elif not isinstance(term, type) and (callable(term) or hasattr(term, "transform")):
        if not hasattr(term, "transform"):
            function = getattr(term, "__name__", "<lambda>").replace("<lambda>", f"f{number}")
            label = f"{function}({data.names[0] if data.X.shape[1] == 1 else 'X'})"
        bound = _Custom(term, data, name or label)
    else:
        raise TypeError(
            f"A basis term must be a Polynomial, a Fourier, a function or a transformer, or a (name, term) pair; "
            f"got {term!r}."
        )
    if name is not None:
        bound.names = _numbered(str(name), len(bound.names))
    return str(name or label), bound


@dataclass(frozen=True)
class Basis:
    """The user's terms, bound to the training data."""

    labels: list[str]
    terms: list[_Term]

    @classmethod
    def bound_to(cls, basis: Any, data: Data) -> "Basis":
        """Bind a list of terms, a dict of named terms, or one term."""
        entries: Sequence[Any] = list(basis.items()) if isinstance(basis, dict) else basis
        entries = entries if isinstance(entries, list | tuple) else [entries]
        if not entries:
            raise ValueError("basis is empty. Give at least one term, or None for the columns of X themselves.")
        _require_room(*data.X.shape)
        pairs = [_bind(entry, number, data) for number, entry in enumerate(entries, start=1)]
        return cls([label for label, _ in pairs], [term for _, term in pairs])

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        return [name for term in self.terms for name in term.names]

    def values(self, X: Matrix, centred: bool = False) -> Array:
        """The columns at these rows."""
        _require_room(X.shape[0], len(self.names))
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.hstack([term.values(dense(X), centred) for term in self.terms])
        if not (finite := (np.abs(values) < 1e150).all(axis=0)).all():
            raise ValueError(f"The basis term {self.names[finite.argmin()]!r} overflows float64. Rescale its input.")
        return values

    def derivative(self, X: Array, centred: bool, column: int, order: int) -> Array | None:
        """The columns' first or second derivative along one input, or None if some term has no formula for it."""
        _require_room(len(X), len(self.names))
        blocks = []
        for term in self.terms:
            if (block := term.derivative(X, centred, column, order)) is None:
                return None
            blocks.append(block)
        return np.hstack(blocks)

    def expansion(self) -> Array:
        """The matrix that takes coefficients of the centred columns to a constant and the plain coefficients."""
        blocks = [term.expansion() for term in self.terms]
        return np.vstack([np.concatenate([block[0] for block in blocks]), block_diag(*(b[1:] for b in blocks))])
