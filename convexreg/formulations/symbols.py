"""The LaTeX symbols of a problem's variables and constants. Array values never appear."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..display import printable
from .trees import given_name, identity

GREEK = re.compile(
    "alpha|beta|gamma|delta|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi|chi|psi|omega"
    "|Gamma|Delta|Theta|Lambda|Xi|Pi|Sigma|Phi|Psi|Omega"
)
MARKS = {"plus": "+", "minus": "-", "star": "*"}
# These stand outside \text, where MathJax, KaTeX and LaTeX all read them alike.
SPECIAL = {character: "\\" + character for character in "_$%&#{}"} | {
    "\\": r"{\backslash}",
    "^": r"{}^{\wedge}",
    "~": r"{\sim}",
    "<": "{<}",
    ">": "{>}",
}


def text(name: str) -> str:
    """A user's name as upright text, in which no character is a command."""
    pieces = re.split(f"([{re.escape(''.join(SPECIAL))}])", printable(name))
    return "".join(SPECIAL.get(piece) or rf"\text{{{piece}}}" for piece in pieces if piece)


def number(value: float) -> str:
    """A number to six digits, with any exponent as a power of ten."""
    digits, _, exponent = f"{float(value) + 0.0:.6g}".replace("inf", r"\infty").partition("e")
    if not exponent:
        return digits
    power = f"10^{{{int(exponent)}}}"
    return digits[:-1] + power if digits in ("1", "-1") else rf"{digits} \times {power}"


@dataclass(frozen=True)
class Symbol:
    """A letter with its subscript and its superscript."""

    letter: str
    below: str = ""
    above: str = ""

    def latex(self, index: str = "") -> str:
        """The symbol, or with ``index`` one of its entries."""
        below = ",".join(filter(None, [self.below, index]))
        return self.letter + (f"_{{{below}}}" if below else "") + (f"^{{{self.above}}}" if self.above else "")


def named_symbol(name: str) -> Symbol:
    """``xi_plus`` as ξ⁺, ``w2`` as w₂, ``(1 - rho)`` as (1 − ρ), and any other name as its text."""
    if complement := re.fullmatch(r"\(1 - (\w+)\)", name):
        return Symbol(f"(1 - {named_symbol(complement[1]).latex()})")
    if name == "1":
        return Symbol(r"\mathbf{1}")
    if name == "·":
        return Symbol(r"{\cdot}")
    if parts := re.fullmatch(rf"([A-Za-z]+)(?:_?([0-9]+))?(?:_({'|'.join(MARKS)})|_)?", _spelled(name)):
        stem, below, mark = parts.groups("")
        if len(stem) == 1:
            return Symbol(stem, below, MARKS.get(mark, ""))
        if stem == "epsilon" or GREEK.fullmatch(stem):
            return Symbol("\\" + stem.replace("epsilon", "varepsilon"), below, MARKS.get(mark, ""))
    return Symbol(f"{{{text(name)}}}")


def _spelled(name: str) -> str:
    """A name that starts with a Greek letter, as ``μ`` or ``α*``, with that letter spelled out."""
    described = unicodedata.name(name[:1] or " ", "")
    if not (letter := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", described)):
        return name
    stem = letter[2].lower().replace("lamda", "lambda")
    return (stem if letter[1] == "SMALL" else stem.title()) + name[1:].replace("*", "_star")


def is_letter(name: str) -> bool:
    """Whether the name prints as a mathematical symbol, and not as text."""
    return not named_symbol(name).letter.startswith("{")


class Symbols:
    """Hands out the symbols of one problem, and remembers what each stands for.

    Attributes
    ----------
    variables, sizes, values : dict of str to str
        By symbol, the statement that declares a variable, an array constant and a scalar constant.
    """

    def __init__(self, leaves: Iterable[Any]) -> None:
        self.variables: dict[str, str] = {}
        self.sizes: dict[str, str] = {}
        self.values: dict[str, str] = {}
        self._taken: set[Symbol] = set()
        self._invented: dict[Hashable, Symbol] = {}
        self._counts: Counter[str] = Counter()
        self.reserve(leaves)

    def reserve(self, leaves: Iterable[Any]) -> None:
        """Keep the symbols of these leaves from being invented for others."""
        self._taken |= {named_symbol(name) for leaf in leaves if (name := given_name(leaf)) is not None}

    def of(self, leaf: Any) -> Symbol:
        """The symbol of a variable, a parameter or a constant."""
        name = given_name(leaf)
        if name is not None:
            symbol = named_symbol(name)
        elif hasattr(leaf, "defined_by"):
            symbol = self.invent(leaf.defined_by[0], identity(leaf), first=0)
        elif isinstance(leaf, cp.Constant):
            symbol = self.invent("a" if leaf.ndim < 2 else "A", identity(leaf))
        else:
            symbol = self.invent("z" if isinstance(leaf, cp.Variable) else "p", identity(leaf))
        if not leaf.args and name not in ("1", "·"):
            self._declare(symbol.latex(), leaf)
        return symbol

    def invent(self, letter: str, identity: Hashable, first: int = 1) -> Symbol:
        """A numbered letter that the problem does not use, and the same one again for the same identity."""
        while identity not in self._invented:
            symbol = Symbol(letter, str(self._counts[letter] + first or ""))
            self._counts[letter] += 1
            if symbol not in self._taken:
                self._invented[identity] = symbol
        return self._invented[identity]

    def _declare(self, symbol: str, leaf: Any) -> None:
        size = r" \times ".join(map(str, leaf.shape))
        membership = rf"{symbol} \in \mathbb{{R}}" + (f"^{{{size}}}" if size else "")
        if isinstance(leaf, cp.Variable):
            notes = [leaf.name()] if leaf.label not in (None, leaf.name()) else []
            held = ", ".join(notes + [name for name, value in leaf.attributes.items() if value not in (None, False)])
            self.variables[symbol] = membership + (text(f" ({held})") if held else "")
        elif leaf.shape or leaf.value is None:
            self.sizes[symbol] = membership
        elif not symbol.startswith("("):  # such as (1 − ρ), which its parts define
            self.values[symbol] = f"{symbol} = {number(np.asarray(leaf.value).item())}"
