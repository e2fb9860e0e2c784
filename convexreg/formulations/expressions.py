"""CVXPY expressions in textbook notation. Positions count from zero, as they do in the code."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise

from .symbols import Symbols, number, text
from .trees import core, difference, given_name, is_row, keeps_axes, kind, number_in, signed_terms

INDICES = "ijklmnpqrs"
MOST_LISTED = 4  # positions in a subscript; more get a symbol for their set
NORMS: dict[str, Callable[[Any], str]] = {
    "norm1": lambda _: "1",
    "norm_inf": lambda _: r"\infty",
    "pnorm": lambda norm: number(norm.p),
}
SETTINGS = {"reshape": ("shape", "order"), "geomean": ("p",), "transpose": ("axes",)}  # which a call must show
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


def _is_ones(leaf: Any) -> bool:
    """Whether it is a vector of ones without a name of the user's, as broadcasting makes."""
    if not isinstance(leaf, cp.Constant) or given_name(leaf) not in (None, "1") or leaf.size not in leaf.shape:
        return False
    return bool(isinstance(leaf.value, np.ndarray) and (leaf.value == 1).all())


def _only_adds_axes(expression: Any) -> bool:
    """Whether it is its argument with axes of length one added or dropped, as x[:, None] is."""
    if kind(expression) == "special_index":
        key = expression.key if isinstance(expression.key, tuple) else (expression.key,)
        return all(part is None or part is Ellipsis or isinstance(part, slice) and part == slice(None) for part in key)
    return kind(expression) == "reshape" and keeps_axes(expression)


def _unwrapped(expression: Any) -> Any:
    """A scalar that CVXPY has spread over an array, as that scalar."""
    return core(expression) if core(expression).size == 1 else expression


def _on_own_axes(index: str, expression: Any) -> str:
    """The part of an index that applies to an array which was broadcast, or has axes of length one."""
    if expression.size == 1 or not index:
        return ""
    places = index.split(",")
    if len(places) < 2:
        return index
    return ",".join(place for place, n in zip(places[-expression.ndim :], expression.shape, strict=False) if n > 1)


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
        self.symbols, self._indices = symbols, 0
        self.definitions: dict[str, str] = {}  # of the functions that a reader may not know
        self._by_entry: dict[str, Callable[[Any, str], Formula]] = {
            "addexpression": self._sum_of_terms,
            "negexpression": self._sum_of_terms,
            "multiply": self._multiply,
            "divexpression": self._divide,
            "power": self._power,
            "abs": self._abs,
            "huber": self._huber,
            "rel_entr": self._relative_entropy,
            "logistic": lambda e, index: self._log(rf"1 + \exp{_fenced('(', self(e.args[0], index).latex, ')')}"),
        }
        self._whole: dict[str, Callable[[Any], Formula]] = {
            "mulexpression": self._matrix_product,
            "transpose": lambda e: (
                self._transposed(e.args[0]) if e.ndim == 2 and e.axes not in ((0, 1), [0, 1]) else self.call(e)
            ),
            "index": self._index,
            "special_index": self._index,
            "sum": self._total,
            "quad_over_lin": self._quad_over_lin,
            "quadform": self._quad_form,
            **dict.fromkeys(NORMS, lambda e: self._norm(e.args[0], NORMS[kind(e)](e))),
        }

    def __call__(self, expression: Any, index: str = "") -> Formula:
        index = _on_own_axes(index, expression)
        if not expression.args or expression.label is not None:
            return self._leaf(expression, index)
        if core(expression) is not expression:
            return self(expression.args[0], index)
        name, along_one_axis = kind(expression), getattr(expression, "axis", None) is not None
        if found := difference(expression):
            axis = [f"{text('axis')} = {found.axis}"] * (expression.ndim > 1)
            operator = r"\operatorname{diff}" + f"^{{{found.order}}}" * (found.order > 1)
            formula = Formula(operator + _fenced("(", ", ".join([self(found.of).latex, *axis]), ")"), Binding.POWER)
        elif name == "broadcast_to" and (index or expression.ndim == 2) or _only_adds_axes(expression):
            return self(expression.args[0], index) if index else self._spread(expression)
        elif name in self._by_entry:
            return self._by_entry[name](expression, index)
        elif isinstance(expression, Elementwise):
            return self.call(expression, index)
        elif along_one_axis and name in (*NORMS, "quad_over_lin") and expression.args[0].ndim == 2:
            formula = self._along_axis(expression, index or "ji"[expression.axis])
            return formula if index else self._entry(formula, "ji"[expression.axis])
        else:
            formula = (self.call if along_one_axis else self._whole.get(name, self.call))(expression)
        return self._entry(formula, index) if index else formula

    def relation(self, left: Any, sign: str, right: Any) -> str:
        """Two expressions with a sign between them."""
        return f"{self(left).latex} {sign} {self(right).latex}"

    def _spread(self, atom: Any) -> Formula:
        """A vector as a row, as a column, or copied into each column or each row of a matrix."""
        array, ones = atom.args[0], Formula(r"\mathbf{1}")
        if atom.size == array.size:
            return self(array) if is_row(atom) == is_row(array) else self._transposed(array)
        if array.ndim == 2 and array.shape[1] == 1:
            return _product(self(array), _raised(ones, r"\top"))
        return _product(ones, self(array) if is_row(array) else self._transposed(array))

    def _entry(self, formula: Formula, index: str) -> Formula:
        return Formula(f"{_fenced('(', formula.latex, ')')}_{{{index}}}")

    def _along_axis(self, atom: Any, index: str) -> Formula:
        """The norm, or the sum of squares, of one row or column."""
        array, place = core(atom.args[0]), f"{index},:" if atom.axis % 2 else f":,{index}"
        part = self._entry(self(array), place) if array.args else self(array, place)
        norm = _fenced(r"\lVert", part.latex, r"\rVert")
        if kind(atom) in NORMS:
            return Formula(f"{norm}_{{{NORMS[kind(atom)](atom)}}}")
        return self._over(_raised(Formula(norm + "_{2}"), "2"), atom.args[1])

    def call(self, atom: Any, index: str = "") -> Formula:
        """Any atom or cone, as its name and its arguments."""
        arguments = [self(argument, index).latex for argument in atom.args]
        for setting in SETTINGS.get(kind(atom), ("k", "axis")):
            if (value := getattr(atom, setting, None)) is not None:
                arguments.append(
                    f"{text(setting)} = {text(str(np.ravel(value).tolist() if setting == 'p' else value))}"
                )
        name = text(RENAMED.get(kind(atom), kind(atom)))
        if kind(atom) == "reshape" and atom.ndim == 1 and atom.order == "F":
            name, arguments = text("vec"), arguments[:1]
        return Formula(name + _fenced("(", ", ".join(arguments), ")"), Binding.POWER)

    def _leaf(self, leaf: Any, index: str) -> Formula:
        """A variable, a constant, or an expression that was given a label."""
        if hasattr(leaf, "shown_as"):
            return self(leaf.shown_as, index)
        if leaf.label is None and (value := number_in(leaf)) is not None:
            latex = number(value)
            binding = Binding.PRODUCT if "^" in latex else Binding.ATOM
            return Formula(latex, Binding.SUM if value < 0 else binding)
        if _is_ones(leaf):
            return Formula(
                "1" if index else r"\mathbf{1}^{\top}" if is_row(leaf) else r"\mathbf{1}",
                Binding.POWER if is_row(leaf) else Binding.ATOM,
            )
        symbol = self.symbols.of(leaf)
        if leaf.args and symbol.latex() not in self.definitions:
            self.definitions[symbol.latex()] = ""  # it may come again inside its own definition
            self.definitions[symbol.latex()] = f"{symbol.latex()} = {self(leaf.copy().set_label(None)).latex}"
        elif hasattr(leaf, "defined_by"):
            _, argument, image = leaf.defined_by
            aside = Printer(Symbols([]))  # the argument stands for any array, and is no variable of the problem
            self.definitions[symbol.latex()] = f"{symbol.latex()} \\, {aside.relation(argument, '=', image)}"
        return Formula(symbol.latex(index), Binding.POWER if symbol.above else Binding.ATOM)

    def _sum_of_terms(self, expression: Any, index: str) -> Formula:
        terms = [(sign, self(term, index)) for sign, term in signed_terms(expression)]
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
        factors = sorted(map(_unwrapped, expression.args), key=lambda e: (number_in(e) is None, e.size > 1))
        left, right = (self(factor, index) for factor in factors)
        if number_in(factors[0]) == 1:
            return right
        if factors[0].size > 1 and not index:
            latex = rf"{left.at_least(Binding.POWER)} \odot {right.at_least(Binding.POWER)}"
            return Formula(latex, Binding.SUM)
        return _product(left, right)

    def _divide(self, expression: Any, index: str) -> Formula:
        top, bottom = (self(argument, index) for argument in expression.args)
        if core(expression.args[1]).size > 1 or number_in(expression.args[0]) is not None:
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

    def _log(self, argument: str) -> Formula:
        return Formula(r"\log" + _fenced("(", argument, ")"), Binding.POWER)

    def _relative_entropy(self, expression: Any, index: str) -> Formula:
        x, y = (self(argument, index) for argument in expression.args)
        return _product(x, self._log(x.latex if y.latex == "1" else rf"\frac{{{x.latex}}}{{{y.latex}}}"))

    def _transposed(self, matrix: Any) -> Formula:
        turned = kind(matrix) == "transpose" and matrix.ndim == 2
        turned |= _only_adds_axes(matrix) and is_row(matrix) != is_row(matrix.args[0])
        if _is_ones(matrix) and is_row(matrix):
            return Formula(r"\mathbf{1}")
        return self(matrix.args[0]) if turned and matrix.label is None else _raised(self(matrix), r"\top")

    def _matrix_product(self, expression: Any) -> Formula:
        left, right = expression.args
        if left.ndim == 1 and right.ndim == 2:  # every vector is a column
            return _product(self._transposed(right), self(left))
        return _product(_raised(self(left), r"\top") if left.ndim == 1 else self(left), self(right))

    def _index(self, expression: Any) -> Formula:
        key = expression.get_data()[-1]  # as the user wrote it
        array = core(expression.args[0])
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
        start, self._indices = self._indices, self._indices + array.ndim  # a sum within this one takes later letters
        index = ",".join(INDICES[k % len(INDICES)] for k in range(start, self._indices))
        terms, self._indices = self(array, index).at_least(Binding.OPEN), start
        return Formula(rf"\sum_{{{index}}} {terms}", Binding.OPEN)

    def _norm(self, array: Any, order: str) -> Formula:
        if order == "2" and kind(array) == "reshape" and core(array).args and array.args[0].ndim == 2:
            array, order = array.args[0], "F"
        return Formula(_fenced(r"\lVert", self(array).latex, r"\rVert") + f"_{{{order}}}")

    def _quad_over_lin(self, expression: Any) -> Formula:
        array, divisor = expression.args
        return self._over(_raised(self._norm(array, "2" if array.ndim < 2 else "F"), "2"), divisor)

    def _over(self, squares: Formula, divisor: Any) -> Formula:
        if number_in(divisor) == 1:
            return squares
        return Formula(rf"\frac{{{squares.latex}}}{{{self(divisor).latex}}}", Binding.PRODUCT)

    def _quad_form(self, expression: Any) -> Formula:
        vector, matrix = map(self, expression.args)
        return _product(_product(_raised(vector, r"\top"), matrix), vector)
