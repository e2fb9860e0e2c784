"""The names and the symbols of a dual's variables."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Any

import cvxpy as cp

from ..symbols import is_letter, named_symbol
from ..trees import given_name
from .linear import Shape
from .multipliers import is_equation

TEXTBOOK = {
    **{"upper_tube": "alpha", "lower_tube": "alpha_star", "xi_plus_nonneg": "eta", "xi_minus_nonneg": "eta_star"},
    **{"balance": "b", "alpha_box": "xi_plus", "alpha_star_box": "xi_minus"},
}


def unused(name: str, taken: Container[str]) -> str:
    """The name, or the first of name_2, name_3, … that is not taken."""
    return next(each for each in chain([name], (f"{name}_{k}" for k in count(2))) if each not in taken)


class Names:
    """Hands out variables whose names and symbols differ from each other and from all those of the problem."""

    def __init__(self, leaves: Iterable[Any], constraints: Mapping[str, Any], chosen: Mapping[str, str]) -> None:
        leaves = list(leaves)
        self._names = {leaf.name() for leaf in leaves if isinstance(leaf, cp.Variable)}
        self._reserved = set(constraints)
        self._symbols = {named_symbol(name) for leaf in leaves if (name := given_name(leaf)) is not None}
        self._labels: dict[str, str] = {}
        for name, label in chosen.items():
            if not self._take(name, label):
                raise ValueError(f"The symbol {label!r} for the constraint {name!r} already stands for something else.")
        for name in constraints:
            if name in TEXTBOOK or is_letter(name) and not re.fullmatch(r"c_?\d*", name):  # c1 just counts constraints
                self._take(name, TEXTBOOK.get(name, name))
        groups: dict[tuple[str, ...], list[str]] = {}
        for name, constraint in constraints.items():
            if name not in self._labels:
                groups.setdefault(_letters(constraint), []).append(name)
        for letters, names in groups.items():
            letter = next((each for each in letters if named_symbol(each) not in self._symbols), letters[0])
            labels = self._numbered(letter, bare=len(names) == 1)
            for name in names:
                self._take(name, next(labels))

    def _take(self, name: str, label: str) -> bool:
        if name in self._labels or named_symbol(label) in self._symbols:
            return False
        self._labels[name] = label
        self._symbols.add(named_symbol(label))
        return True

    def _numbered(self, letter: str, bare: bool) -> Iterator[str]:
        labels = chain([letter] * bare, (f"{letter}{k}" for k in count(1)))
        return (label for label in labels if named_symbol(label) not in self._symbols and label not in self._reserved)

    def of_constraint(self, name: str, shape: Shape, **attributes: bool) -> cp.Variable:
        """A multiplier with its constraint's name. A cone has one for each argument, and the later ones get numbers."""
        own = name if name not in self._names else unused(f"{name}_multiplier", self._names | self._reserved)
        label = self._labels.pop(name, None) or next(self._numbered("z", bare=False))
        return self._variable(own, label, shape, **attributes)

    def of_atom(self, shape: Shape, letters: Iterable[str] = ("u", "v"), **attributes: bool) -> cp.Variable:
        """A variable under the first of these letters that is free, or else under the last with a number."""
        *first, last = letters
        free = (each for each in first if named_symbol(each) not in self._symbols and each not in self._reserved)
        name = next(chain(free, self._numbered(last, bare=True)))
        return self._variable(unused(name, self._names), name, shape, **attributes)

    def _variable(self, name: str, label: str, shape: Shape, **attributes: bool) -> cp.Variable:
        self._names.add(name)
        self._symbols.add(named_symbol(label))
        return cp.Variable(shape, name=name, **attributes).set_label(label)


def _letters(constraint: Any) -> tuple[str, ...]:
    """By custom ν for an equation, η for the sign of a variable, and λ or μ for the rest."""
    if is_equation(constraint):
        return "nu", "kappa"
    smaller, larger = constraint.args[0], constraint.args[-1]
    return ("eta", "zeta") if smaller.is_zero() and isinstance(larger, cp.Variable) else ("lambda", "mu")
