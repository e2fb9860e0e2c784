"""Sums of terms that are linear in the multipliers, kept in a form that can be tidied as one would by hand.

A term is a scalar factor, times some linear maps of a multiplier. Terms that end in the same map are written as
one, so Xᵀα − Xᵀα* becomes Xᵀ(α − α*).
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ..trees import core, identity, kind, number_in

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Factor:
    """top/bottom, times the named scalars ``above``, over those ``below``."""

    top: float = 1.0
    bottom: float = 1.0
    above: tuple[cp.Expression, ...] = ()
    below: tuple[cp.Expression, ...] = ()

    @staticmethod
    def of(scalar: cp.Expression) -> "Factor":
        """A constant of one entry, taken apart."""
        scalar = core(scalar)
        if (number := number_in(scalar)) is not None:
            return Factor(number)
        parts = [Factor.of(arg) for arg in scalar.args if arg.size == 1]
        match kind(scalar), parts:
            case "negexpression", [only]:
                return only * Factor(-1.0)
            case "multiply", [left, right]:
                return left * right
            case "divexpression", [left, right]:
                return left * right.inverse
        return Factor(above=(cp.sum(scalar) if scalar.shape else scalar,))

    def __mul__(self, other: "Factor") -> "Factor":
        above, below = [], [*self.below, *other.below]
        for scalar in (*self.above, *other.above):
            if identity(scalar) in (known := list(map(identity, below))):
                del below[known.index(identity(scalar))]
            else:
                above.append(scalar)
        return Factor(self.top * other.top, self.bottom * other.bottom, tuple(above), tuple(below))

    @property
    def inverse(self) -> "Factor":
        return Factor(self.bottom, self.top, self.below, self.above)

    @property
    def number(self) -> float:
        return self.top / self.bottom

    @property
    def symbols(self) -> Hashable:
        """The same for two factors that differ only in their number."""
        return tuple(map(identity, self.above)), tuple(map(identity, self.below))

    @property
    def is_nonzero(self) -> bool:
        """Whether it is, whatever value a parameter takes."""
        return bool(self.top) and all(not scalar.parameters() and scalar.value for scalar in self.above)

    def times(self, expression: cp.Expression | None) -> cp.Expression:
        """The product, without the sign of the number."""
        top, bottom = abs(self.top), abs(self.bottom)
        if top and (bottom / top).is_integer() and (bottom != 1 or bottom / top in (2, 4) or self.below):
            top, bottom = 1.0, bottom / top
        elif not (top.is_integer() and bottom.is_integer()) or (top / bottom).is_integer():
            top, bottom = top / bottom, 1.0
        above = [cp.Constant(top)] * (top != 1) + [*self.above] + ([] if expression is None else [expression])
        below = [cp.Constant(bottom)] * (bottom != 1) + [*self.below]
        product = reduce(cp.multiply, above) if above else cp.Constant(1.0)
        return product / reduce(cp.multiply, below) if below else product


class Map(NamedTuple):
    """A linear map. Two with the same ``key`` are the same."""

    key: Hashable
    apply: Callable[[cp.Expression], cp.Expression]


@dataclass(frozen=True, eq=False)
class Term:
    """A factor times ``leaf`` after its ``maps``. No leaf means 1. A ``uniform`` term is one for every entry."""

    factor: Factor
    leaf: cp.Expression | None
    maps: tuple[Map, ...] = ()
    uniform: bool = True


@dataclass(frozen=True, eq=False)
class Linear:
    """An array of this ``shape``, as a sum of terms."""

    shape: Shape
    terms: tuple[Term, ...] = ()

    @staticmethod
    def of(leaf: cp.Expression | None = None) -> "Linear":
        """An expression as one term. Without one, the number 1."""
        shape = () if leaf is None else leaf.shape
        return Linear(shape, (Term(Factor(), leaf, (), not shape),))

    def __add__(self, other: "Linear") -> "Linear":
        return Linear(self.shape, self.terms + other.terms)

    def __neg__(self) -> "Linear":
        return self * Factor(-1.0)

    def __sub__(self, other: "Linear") -> "Linear":
        return self + -other

    def __mul__(self, factor: Factor) -> "Linear":
        return Linear(self.shape, tuple(replace(t, factor=t.factor * factor) for t in self.terms if factor.top))

    def mapped(self, key: Hashable, apply: Callable[[cp.Expression], cp.Expression], shape: Shape) -> "Linear":
        """The image under a linear map, which has this shape."""
        step, terms = Map((key, self.shape), apply), []
        for term in self.terms:
            if term.uniform and self.shape:
                term = _entrywise(term, cp.Constant(np.ones(self.shape), name="1"), self.shape)
            terms.append(Term(term.factor, term.leaf, (*term.maps, step), not shape))
        return Linear(shape, tuple(terms))

    def spread(self, shape: Shape) -> "Linear":
        """Broadcast to a shape."""
        if shape == self.shape or all(term.uniform for term in self.terms):
            return Linear(shape, self.terms)
        return self.mapped(("spread", shape), lambda v: cp.broadcast_to(v, shape), shape)

    def total(self) -> "Linear":
        """The sum of the entries."""
        uniform = Linear((), tuple(t for t in self.terms if t.uniform)) * Factor(float(prod(self.shape)))
        return uniform + Linear(self.shape, tuple(t for t in self.terms if not t.uniform)).mapped("sum", cp.sum, ())

    def times(self, constant: cp.Expression) -> "Linear":
        """The product with a constant, entry by entry."""
        if core(constant).size == 1:
            return self * Factor.of(constant)
        if constant.shape != self.shape:
            constant = cp.broadcast_to(constant, self.shape)
        return Linear(self.shape, tuple(_entrywise(term, constant, self.shape) for term in self.terms))

    def dot(self, constant: cp.Expression) -> "Linear":
        """The inner product with a constant."""
        if core(constant).size == 1:
            return self.total() * Factor.of(constant)
        if len(self.shape) > 1 or any(term.uniform for term in self.terms):
            return self.times(constant).total()
        return self.mapped(("dot", identity(constant)), lambda v: constant @ v, ())

    def replacing(self, variable: cp.Variable, value: "Linear") -> "Linear":
        """The sum with ``value`` in the place of a multiplier."""
        if not (found := [term for term in self.terms if term.leaf is variable]):
            return self
        factor, inner = value.factored()
        new = {term: replace(term, factor=term.factor * factor, leaf=inner) for term in found}
        return Linear(self.shape, tuple(new.get(term, term) for term in self.terms))

    @property
    def factor(self) -> Factor | None:
        """The one constant that every entry is, if it is so."""
        only = self.terms[0] if len(self.terms) == 1 else None
        return only.factor if only is not None and only.leaf is None and not only.maps else None

    @property
    def is_constant(self) -> bool:
        return all(term.leaf is None or term.leaf.is_constant() for term in self.terms)

    def factored(self) -> tuple[Factor, cp.Expression]:
        """A scalar and an array whose product this is. The array's first term has no minus sign."""
        groups = list(_grouped(self.terms))
        if len(groups) == 1 and groups[0][1] is not None:
            return groups[0][0], self._full(groups[0][1])
        sign = Factor(-1.0 if groups and all(factor.number < 0 for factor, _ in groups) else 1.0)
        return sign, (self * sign).full()

    def sides(self) -> tuple[cp.Expression, cp.Expression]:
        """Two expressions whose difference this is: a constant, and the multipliers' terms with a positive one."""
        constant = Linear(self.shape, tuple(term for term in self.terms if Linear((), (term,)).is_constant))
        varying = Linear(self.shape, tuple(term for term in self.terms if term not in constant.terms))
        if all(factor.number < 0 for factor, _ in _grouped(varying.terms)):
            return constant.expression(), (-varying).full()
        return varying.full(), (-constant).expression()

    def expression(self) -> cp.Expression:
        """The sum in CVXPY. It is a scalar if every entry is the same."""
        return _sum(_grouped(self.terms))

    def full(self) -> cp.Expression:
        """The same, in its own shape."""
        return self._full(self.expression())

    def _full(self, expression: cp.Expression) -> cp.Expression:
        return expression if expression.shape == self.shape else cp.promote(expression, self.shape)


def _entrywise(term: Term, constant: cp.Expression, shape: Shape) -> Term:
    if term.leaf is None and not term.maps:
        return Term(term.factor, constant, (), not shape)
    step = Map(("times", identity(constant), term.uniform), lambda v: cp.multiply(constant, v))
    return Term(term.factor, term.leaf, (*term.maps, step), not shape)


def _grouped(terms: Iterable[Term]) -> Iterator[tuple[Factor, cp.Expression | None]]:
    """Terms with the same named scalars and the same last map, or the same leaf, each as one."""
    groups: dict[Hashable, list[Term]] = {}
    for term in terms:
        ending = term.maps[-1].key if term.maps else None if term.leaf is None else identity(term.leaf)
        groups.setdefault((term.factor.symbols, bool(term.maps), ending), []).append(term)
    for first, *others in groups.values():
        factor, numbers = first.factor, [term.factor.number for term in (first, *others)]
        if not first.maps:
            if sum(numbers):
                yield replace(factor, top=sum(numbers), bottom=1.0) if others else factor, first.leaf
            continue
        if len(set(map(abs, numbers))) > 1:
            factor = replace(factor, top=float(np.sign(numbers[0])), bottom=1.0)
        inner = [
            Term(Factor(number / factor.number), term.leaf, term.maps[:-1])
            for number, term in zip(numbers, (first, *others), strict=True)
        ]
        if inside := list(_grouped(inner)):
            yield factor, first.maps[-1].apply(_sum(inside))


def _sum(groups: Iterable[tuple[Factor, cp.Expression | None]]) -> cp.Expression:
    terms = [factor.times(inner) if factor.number > 0 else -factor.times(inner) for factor, inner in groups]
    return sum(terms[1:], terms[0]) if terms else cp.Constant(0.0)
