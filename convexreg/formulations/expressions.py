"""CVXPY expressions in textbook notation. Positions count from zero, as they do in the code."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise

from .symbols import Symbols, is_number, number, text

MOST_LISTED = 4  # positions in a subscript; more get a symbol for their set
RENAMED = {"maximum": "max", "minimum": "min"}


class Binding(IntEnum):
    """How tightly a formula holds together. Where a tighter one is needed, it gets parentheses."""

    SUM = 0
    OPEN = 1  # it ends in a Σ, which would take in a factor on its right
    PRODUCT = 2
    POWER = 3
    ATOM = 4


class Formula(NamedTuple):
    """LaTeX, and how tightly it binds."""

    latex: str
    binding: Binding = Binding.ATOM

    def at_least(self, binding: Binding) -> str:
        """The LaTeX, in parentheses if it binds less tightly than this."""
        return self.latex if self.binding >= binding else _fenced("(", self.latex, ")")


def _fenced(left: str, latex: str, right: str) -> str:
    if r"\sum" in latex or r"\frac" in latex:
        return rf"\left{left} {latex} \right{right}"
    return f"{left} {latex} {right}"


def _kind(expression: Any) -> str:
    """The atom's name, which CVXPY's versions spell with different capitals and endings."""
    return type(expression).__name__.lower().removesuffix("approx").removesuffix("atom")


def _core(expression: Any) -> Any:
    """The expression without the wrappers that mathematics does not write."""
    while _is_wrapper(expression):
        expression = expression.args[0]
    return expression


def _is_wrapper(expression: Any) -> bool:
    kind = _kind(expression)
    if kind == "reshape":
        return [n for n in expression.shape if n > 1] == [n for n in expression.args[0].shape if n > 1]
    if kind == "sum":
        return expression.args[0].size == 1
    return kind in ("promote", "broadcast_to", "psd_wrap")


def _value(expression: Any) -> float | None:
    """The value of a plain number, or None."""
    expression = _core(expression)
    return float(expression.value.sum()) if is_number(expression) else None


def _signed_terms(expression: Any, sign: int = 1) -> list[tuple[int, Any]]:
    expression = _core(expression)
    if _kind(expression) == "addexpression":
        return [term for argument in expression.args for term in _signed_terms(argument, sign)]
    if _kind(expression) == "negexpression":
        return _signed_terms(expression.args[0], -sign)
    value = _value(expression)
    if value is not None and value <= 0:
        return [(-sign, cp.Constant(-value))] if value else []
    return [(sign, expression)]


def _product(left: Formula, right: Formula) -> Formula:
    first = left.at_least(Binding.PRODUCT)
    second = right.at_least(Binding.OPEN)
    joint = r" \cdot " if second[0].isdigit() or second.startswith(r"\frac") else r" \, "
    return Formula(first + joint + second, Binding.OPEN if right.binding == Binding.OPEN else Binding.PRODUCT)


def _raised(base: Formula, exponent: str) -> Formula:
    return Formula(f"{base.at_least(Binding.ATOM)}^{{{exponent}}}", Binding.POWER)


class Printer:
    """Writes the expressions of one problem. Given an ``index``, it writes that entry of an array."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.definitions: dict[str, str] = {}  # of the functions that a reader may not know
        self._by_entry: dict[str, Callable[[Any, str], Formula]] = {
            "addexpression": self._sum_of_terms,
            "negexpression": self._sum_of_terms,
            "multiply": self._multiply,
            "divexpression": self._divide,
            "power": self._power,
            "abs": self._abs,
            "huber": self._huber,
        }
        self._whole: dict[str, Callable[[Any], Formula]] = {
            "mulexpression": self._matrix_product,
            "transpose": lambda e: _raised(self(e.args[0]), r"\top"),
            "index": self._index,
            "special_index": self._index,
            "sum": self._total,
            "quad_over_lin": self._quad_over_lin,
            "quadform": self._quad_form,
            "norm1": lambda e: self._norm(e.args[0], "1"),
            "norm_inf": lambda e: self._norm(e.args[0], r"\infty"),
            "pnorm": lambda e: self._norm(e.args[0], number(e.p)),
        }

    def __call__(self, expression: Any, index: str = "") -> Formula:
        expression = _core(expression)
        index = index if expression.size > 1 else ""
        kind = _kind(expression)
        if not expression.args:
            return self._leaf(expression, index)
        if kind in self._by_entry:
            return self._by_entry[kind](expression, index)
        if isinstance(expression, Elementwise):
            return self.call(expression, index)
        along_one_axis = getattr(expression, "axis", None) is not None
        write = self.call if along_one_axis else self._whole.get(kind, self.call)
        formula = write(expression)
        return Formula(f"{_fenced('(', formula.latex, ')')}_{{{index}}}") if index else formula

    def call(self, atom: Any, index: str = "") -> Formula:
        """Any atom or cone, as its name and its arguments."""
        arguments = [self(argument, index).latex for argument in atom.args]
        for setting in ("k", "axis"):
            if (value := getattr(atom, setting, None)) is not None:
                arguments.append(f"{text(setting)} = {text(str(value))}")
        name = text(RENAMED.get(_kind(atom), _kind(atom)))
        if _kind(atom) == "reshape" and atom.ndim == 1:
            name = text("vec")
        return Formula(name + _fenced("(", ", ".join(arguments), ")"), Binding.POWER)

    def _leaf(self, leaf: Any, index: str) -> Formula:
        value = _value(leaf)
        if value is not None:
            latex = number(value)
            binding = Binding.PRODUCT if "^" in latex else Binding.ATOM
            return Formula(latex, Binding.SUM if value < 0 else binding)
        symbol = self.symbols.of(leaf)
        return Formula(symbol.latex(index), Binding.POWER if symbol.above else Binding.ATOM)

    def _sum_of_terms(self, expression: Any, index: str) -> Formula:
        terms = [(sign, self(term, index)) for sign, term in _signed_terms(expression)]
        if not terms:
            return Formula("0")
        if len(terms) == 1 and terms[0][0] > 0:
            return terms[0][1]
        # a − b reads better than −b + a
        start = next((k for k, (sign, _) in enumerate(terms) if sign > 0), 0)
        pieces = [
            f"{'+' if sign > 0 else '-'} {term.at_least(Binding.OPEN)}" for sign, term in terms[start:] + terms[:start]
        ]
        return Formula(" ".join(pieces).removeprefix("+ "), Binding.SUM)

    def _multiply(self, expression: Any, index: str) -> Formula:
        factors = sorted(map(_core, expression.args), key=lambda e: (not is_number(e), e.size > 1))
        left, right = (self(factor, index) for factor in factors)
        if _value(factors[0]) == 1:
            return right
        if factors[0].size > 1 and not index:
            latex = rf"{left.at_least(Binding.POWER)} \odot {right.at_least(Binding.POWER)}"
            return Formula(latex, Binding.SUM)
        return _product(left, right)

    def _divide(self, expression: Any, index: str) -> Formula:
        top, bottom = (self(argument, index) for argument in expression.args)
        if _core(expression.args[1]).size > 1 or _value(expression.args[0]) is not None:
            return Formula(rf"\frac{{{top.latex}}}{{{bottom.latex}}}", Binding.PRODUCT)
        return _product(Formula(rf"\frac{{1}}{{{bottom.latex}}}", Binding.PRODUCT), top)

    def _power(self, expression: Any, index: str) -> Formula:
        base = self(expression.args[0], index)
        exponent = self(expression.p).latex
        return Formula(rf"\sqrt{{{base.latex}}}", Binding.POWER) if exponent == "0.5" else _raised(base, exponent)

    def _abs(self, expression: Any, index: str) -> Formula:
        return Formula(_fenced(r"\lvert", self(expression.args[0], index).latex, r"\rvert"))

    def _huber(self, expression: Any, index: str) -> Formula:
        name = r"\operatorname{huber}"
        self.definitions[name] = rf"{name}_M(r) = r^2 \text{{ if }} |r| \le M, \text{{ else }} 2M |r| - M^2"
        argument = _fenced("(", self(expression.args[0], index).latex, ")")
        return Formula(f"{name}_{{{self(expression.M).latex}}}{argument}", Binding.POWER)

    def _matrix_product(self, expression: Any) -> Formula:
        left, right = expression.args
        if left.ndim == 1 and right.ndim == 2:  # every vector is a column
            return _product(_raised(self(right), r"\top"), self(left))
        return _product(_raised(self(left), r"\top") if left.ndim == 1 else self(left), self(right))

    def _index(self, expression: Any) -> Formula:
        key = expression.get_data()[-1]  # as the user wrote it
        array = _core(expression.args[0])
        keys = key if isinstance(key, tuple) else (key,)
        if any(part is None or part is Ellipsis for part in keys):
            return self.call(expression)
        positions = [self._positions(part, length) for part, length in zip(keys, array.shape, strict=False)]
        if set(positions) <= {":"}:
            return self(array)
        if array.args:
            return Formula(f"{_fenced('(', self(array).latex, ')')}_{{{','.join(positions)}}}")
        return self._leaf(array, ",".join(positions))

    def _positions(self, key: Any, length: int) -> str:
        if isinstance(key, slice):
            ends = [key.start, key.stop] + [key.step] * (key.step is not None)
            written = ["" if end is None else f"{{{end}}}" for end in ends]
            return ":" if key == slice(None) else "{:}".join(written)
        places = np.flatnonzero(key) if np.asarray(key).dtype == bool else np.ravel(key) % length
        if np.ndim(key) == 0:
            return str(places[0])
        if np.array_equal(places, np.arange(length)):
            return ":"
        if len(places) <= MOST_LISTED:
            return rf"\{{{', '.join(map(str, places))}\}}"
        symbol = self.symbols.invent("I", places.tobytes()).latex()
        self.symbols.sizes[symbol] = rf"\lvert {symbol} \rvert = {len(places)}"
        return symbol

    def _total(self, expression: Any) -> Formula:
        array = expression.args[0]
        index = ",".join("ijklmn"[: array.ndim])
        return Formula(rf"\sum_{{{index}}} {self(array, index).at_least(Binding.OPEN)}", Binding.OPEN)

    def _norm(self, array: Any, order: str) -> Formula:
        return Formula(_fenced(r"\lVert", self(array).latex, r"\rVert") + f"_{{{order}}}")

    def _quad_over_lin(self, expression: Any) -> Formula:
        array, divisor = expression.args
        squares = _raised(self._norm(array, "2" if array.ndim < 2 else "F"), "2")
        if _value(divisor) == 1:
            return squares
        return Formula(rf"\frac{{{squares.latex}}}{{{self(divisor).latex}}}", Binding.PRODUCT)

    def _quad_form(self, expression: Any) -> Formula:
        vector, matrix = map(self, expression.args)
        return _product(_product(_raised(vector, r"\top"), matrix), vector)
