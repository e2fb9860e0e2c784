"""The Lagrangian and the KKT conditions, as a reader sees them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.special import rel_entr

from ...arrays import TINY
from ...display import Cells, Report
from ..expressions import Binding, Printer
from ..latex import aligned, block, given, named, printer_like, relation
from ..symbols import number, text
from ..trees import kind, value_of
from ..unicode import as_text
from .conjugates import Conjugate
from .derivation import OPAQUE, Derivation
from .linear import Linear
from .multipliers import Multiplier
from .point import load_best, load_known, young_gap


class Derived(Report):
    """Mathematics, which a notebook shows as LaTeX and a terminal as text."""

    def latex(self) -> str:
        """In LaTeX, with sizes and without the data."""
        raise NotImplementedError

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    def _repr_html_(self) -> None:  # type: ignore[override]  # or a notebook would prefer it
        return None


@dataclass(frozen=True, repr=False)
class Lagrangian(Derived):
    """The objective, plus each constraint times its multiplier.

    Attributes
    ----------
    expression : cvxpy.Expression
        In the primal's variables and the multipliers. After a solve, its ``value`` is the optimal value.
    multipliers : dict of str to cvxpy.Variable
        By the name of the constraint.
    """

    expression: cp.Expression
    multipliers: dict[str, cp.Variable]
    _left: str
    _terms: list[tuple[str, str]]  # in LaTeX, with the name of the constraint
    _signs: list[str]
    _given: list[str]

    def latex(self) -> str:
        lines = [f"& {named(term, name) if name else term}" for term, name in self._terms]
        lines[0] = rf"{self._left} = \; {lines[0]}"
        return aligned(lines + block("with", self._signs) + self._given)

    def _layout(self) -> tuple[str, Cells, Sequence[str]]:
        notes = [f"with {', '.join(map(as_text, self._signs))}"] * bool(self._signs)
        return f"{as_text(self._left)} =", [(as_text(term), name) for term, name in self._terms], notes


class Condition(NamedTuple):
    """One line of the KKT conditions. ``name`` is that of the variable or the constraint which it is for."""

    kind: str
    name: str
    latex: str
    residual: float


@dataclass(frozen=True, repr=False)
class Conditions(Derived):
    """The KKT conditions: stationarity, primal and dual feasibility, and complementary slackness.

    Attributes
    ----------
    conditions : list of Condition
        Each has its ``kind``, ``name``, ``latex`` and ``residual``. A residual is the most by which any entry misses,
        in the problem's own units. It is NaN until the formulation holds a point.
    """

    conditions: list[Condition]
    _given: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """Each ``condition`` as text, with its ``residual``, by kind and name."""
        rows = [(each.kind, each.name, as_text(each.latex), each.residual) for each in self.conditions]
        return pd.DataFrame(rows, columns=["kind", "name", "condition", "residual"]).set_index(["kind", "name"])

    def _by_kind(self) -> dict[str, list[Condition]]:
        kinds = dict.fromkeys(each.kind for each in self.conditions)
        return {title: [each for each in self.conditions if each.kind == title] for title in kinds}

    def latex(self) -> str:
        def line(each: Condition) -> str:
            residual = (
                "" if np.isnan(each.residual) else f" && {text('residual ')} {number(float(f'{each.residual:.0e}'))}"
            )
            return named(each.latex, each.name) + residual

        return aligned(
            [row for title, own in self._by_kind().items() for row in block(title, [*map(line, own)])] + self._given
        )

    def _layout(self) -> tuple[str, Cells, Sequence[str]]:
        solved = not all(np.isnan(each.residual) for each in self.conditions)
        cells: list[tuple[str, str, str]] = []
        for title, own in self._by_kind().items():
            cells.append((title, "", "residual" * (solved and not cells)))
            cells += [(f"  {as_text(each.latex)}", each.name, f"{each.residual:.1e}" * solved) for each in own]
        return "KKT conditions", cells, []


def _printer(problem: cp.Problem, constraints: Mapping[str, Any], derivation: Derivation) -> Printer:
    parts: list[Multiplier | Conjugate] = [*derivation.multipliers, *derivation.conjugates]
    return printer_like(problem, constraints, [variable for part in parts for variable in part.variables])


def _is_loaded(problem: cp.Problem) -> bool:
    with np.errstate(all="ignore"):
        leaves = *problem.variables(), *problem.parameters()
        return all(leaf.value is not None for leaf in leaves) and bool(np.isfinite(problem.objective.value))


def _inner(multiplier: cp.Variable, argument: cp.Expression) -> cp.Expression:
    return multiplier @ argument if argument.ndim == 1 else cp.sum(cp.multiply(multiplier, argument))


def lagrangian(problem: cp.Problem, constraints: Mapping[str, Any], derivation: Derivation) -> Lagrangian:
    """The Lagrangian of a maximisation keeps the objective's sign, and subtracts the constraints."""
    printer, expression = _printer(problem, constraints, derivation), problem.objective.expr
    terms, maximise = [(printer(expression).latex, "")], isinstance(problem.objective, cp.Maximize)
    for each in derivation.multipliers:
        adds = (each.sign > 0) != maximise
        for variable, argument in zip(each.variables, each.arguments, strict=True):
            term, product = cp.sum(cp.multiply(variable, argument)), _inner(variable, argument)
            expression = expression + term if adds else expression - term
            terms.append((f"{'+' if adds else '-'} {printer(product).at_least(Binding.OPEN)}", each.name))
    multipliers = {variable.name(): variable for each in derivation.multipliers for variable in each.variables}
    load_known(derivation)
    if _is_loaded(problem) and any(variable.value is None for variable in multipliers.values()):
        load_best(derivation, abs(float(problem.objective.value)))
    primal, dual = (", ".join(printer(v).latex for v in group) for group in (problem.variables(), multipliers.values()))
    signs = [relation(printer, each.cone.constraint) for each in derivation.multipliers if each.cone is not None]
    return Lagrangian(
        expression, multipliers, rf"\mathcal{{L}}({primal}{'; ' * bool(dual)}{dual})", terms, signs, given(printer)
    )


def conditions(problem: cp.Problem, constraints: Mapping[str, Any], derivation: Derivation) -> Conditions:
    """The conditions, with their residuals if the problem holds a point."""
    printer = _printer(problem, constraints, derivation)
    with np.errstate(all="ignore"):
        if loaded := _is_loaded(problem):
            load_best(derivation, abs(float(problem.objective.value)))
        rows = [
            Condition(title, name, latex, _largest(misses) if loaded else np.nan)
            for title, name, latex, misses in _conditions(printer, derivation)
        ]
    return Conditions(rows, given(printer))


def _largest(misses: list[Any]) -> float:
    """The largest entry of some expressions that should be zero, and of some constraints' violations."""
    if any(variable.value is None for miss in misses for variable in miss.variables()):
        return np.nan
    sizes = [_violation(miss) if isinstance(miss, cp.Constraint) else value_of(miss) for miss in misses]
    return float(np.max([np.abs(size).max(initial=0.0) for size in sizes]))


def _violation(constraint: Any) -> Any:
    """CVXPY finds the distance from these cones by a solve of its own, so their defining inequality stands in."""
    values = [value_of(arg) for arg in constraint.args]
    if kind(constraint) == "expcone":
        return np.maximum(
            np.maximum(values[0] + rel_entr(np.maximum(values[1], 0), np.maximum(values[2], TINY)), 0),
            -np.minimum(*values[1:]),
        )
    if kind(constraint).startswith("powcone"):
        in_3d = len(values) == 3
        alpha, heads = constraint.alpha.value, np.array(values[:2]) if in_3d else values[0]
        shares = np.array([alpha, 1 - alpha]).reshape(heads.shape) if in_3d else alpha
        mean = np.prod(np.maximum(heads, 0) ** shares, axis=0 if in_3d else constraint.axis)
        return np.maximum(np.abs(values[-1]) - mean, max(-heads.min(), 0.0))
    return constraint.violation()


def _conditions(printer: Printer, derivation: Derivation) -> Iterator[tuple[str, str, str, list[Any]]]:
    formulas = [(atom.variables[0], formula) for atom in derivation.conjugates if (formula := atom.formula())]

    def written_out(array: Linear) -> Linear:
        for variable, formula in reversed(formulas):
            array = array.replacing(variable, formula)
        return array

    for key, coefficient in derivation.coefficients.items():
        x = derivation.variables[key]
        yield "stationarity", x.name(), _stationarity(printer, x, written_out(coefficient)), [coefficient.full()]
    for atom in derivation.conjugates:
        if atom.formula() is None:
            limits = [limit.constraint for limit in atom.limits(Linear.of(atom.variables[0])).values()]
            solved = all(variable.value is not None for variable in atom.atom.variables())
            gaps = [atom.variables[0] * 0 if atom.smooth or not solved else young_gap(atom)]
            latex = _subgradient(printer, atom, written_out(atom.weight))
            yield "gradient" if atom.smooth else "subgradient", atom.variables[0].name(), latex, gaps + limits
    for each in derivation.multipliers:
        yield "primal feasibility", each.name, relation(printer, each.constraint), [each.constraint]
    signed = [(each, each.cone.constraint) for each in derivation.multipliers if each.cone is not None]
    for each, cone in signed:
        yield "dual feasibility", each.name, relation(printer, cone), [cone]
    for each, _ in signed:
        products = map(cp.multiply if each.is_comparison else _inner, each.variables, each.arguments)
        product = sum(products, start=next(products))
        yield "complementary slackness", each.name, f"{printer(product).latex} = 0", [product]


def _stationarity(printer: Printer, x: cp.Variable, coefficient: Linear) -> str:
    """Solved for x if a quadratic has put x itself in it. Otherwise a sum that is zero, with a positive first term."""
    own = Linear(x.shape, tuple(term for term in coefficient.terms if term.leaf is x and not term.maps))
    if own.terms:
        rest = Linear(x.shape, tuple(term for term in coefficient.terms if term not in own.terms))
        return printer.relation(own.expression(), "=", (-rest).expression())
    factor, array = coefficient.factored()
    return f"{printer(factor.times(array)).latex} = 0"


def _subgradient(printer: Printer, atom: Conjugate, weight: Linear) -> str:
    """As in β ∈ C·∂|·|(r): the function with a dot for its argument, and then the argument."""
    function = atom.atom
    if kind(function) not in OPAQUE and isinstance(function, cp.atoms.atom.Atom):
        function = function.copy([cp.Variable(a.shape, name="·") if a.variables() else a for a in function.args])
        function.set_label(None)
        if kind(function) == "abs" and function.size > 1 and not weight.expression().shape:
            function = cp.norm1(function.args[0])
    varying = [pair for pair in zip(atom.arguments, atom.weights, strict=True) if pair[0].variables()]
    at = ", ".join(printer(argument).latex for argument, _ in varying)
    slopes = ", ".join(printer(slope.expression()).latex for _, slope in varying)
    s = weight.expression()
    times = (
        ""
        if printer(s).latex == "1"
        else printer(s).at_least(Binding.PRODUCT) + (r" \odot " if s.size > 1 else r" \, ")
    )
    sign, operator = ("=", r"\nabla") if atom.smooth else (r"\in", r"\partial")
    slopes = f"({slopes})" if len(varying) > 1 else slopes
    return f"{slopes} {sign} {times}{operator} {printer(function).latex} ( {at} )"
