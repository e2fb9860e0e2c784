"""A CVXPY problem laid out as in a textbook, in LaTeX that MathJax and KaTeX both render."""

from collections.abc import Iterable, Mapping
from typing import Any

import cvxpy as cp

from .expressions import Printer
from .symbols import Symbols, text

PER_LINE = 4  # declarations that fit across a notebook's page
CONES = {
    cp.constraints.NonNeg: r"\ge 0",
    cp.constraints.Zero: "= 0",
    cp.constraints.PSD: r"\succeq 0",
}


def leaves_of(item: Any) -> list[Any]:
    """The variables, parameters and constants of a problem, an expression or a constraint."""
    return [*item.variables(), *item.parameters(), *item.constants()]


def problem_latex(problem: cp.Problem, constraints: Mapping[str, Any], printer: Printer | None = None) -> str:
    """The objective, the named constraints, the size of each array and the value of each scalar constant."""
    printer = printer or Printer(Symbols(leaves_of(problem)))
    sense = "maximise" if isinstance(problem.objective, cp.Maximize) else "minimise"
    lines = block(sense, [printer(problem.objective.expr).latex])
    lines += block("subject to", [named(relation(printer, each), name) for name, each in constraints.items()])
    return aligned(lines + block("over", wrapped(printer.symbols.variables.values())) + given(printer))


def printer_like(problem: cp.Problem, constraints: Mapping[str, Any], further: Iterable[Any]) -> Printer:
    """A printer for what is derived from a problem. Arrays without a name keep the symbols that they have there."""
    symbols = Symbols(leaves_of(problem))
    problem_latex(problem, constraints, Printer(symbols))
    symbols.reserve(further)
    symbols.variables, symbols.sizes, symbols.values = {}, {}, {}
    return Printer(symbols)


def given(printer: Printer) -> list[str]:
    """The lines that declare the constants and functions which were printed."""
    symbols = printer.symbols
    sizes, values = wrapped(symbols.sizes.values()), wrapped(symbols.values.values())
    return block("given", [*sizes, *values, *printer.definitions.values()])


def named(latex: str, name: str) -> str:
    """A formula with a name to its right."""
    return f"{latex} && {text(f'({name})')}"


def aligned(lines: list[str]) -> str:
    """The lines as one display."""
    return "\n".join([r"\begin{aligned}", " \\\\\n".join(lines), r"\end{aligned}"])


def relation(printer: Printer, constraint: Any) -> str:
    """A constraint, with its variables on the left where that is possible."""
    constraint = getattr(constraint, "shown_as", constraint)
    if isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
        left, right = constraint.args
        flipped = left.is_constant() and not right.is_constant()  # CVXPY stores x ≥ 0 as 0 ≤ x
        inequality = r"\ge" if flipped else r"\le"
        sign = "=" if isinstance(constraint, cp.constraints.Equality) else inequality
        return printer.relation(right, sign, left) if flipped else printer.relation(left, sign, right)
    if isinstance(constraint, cp.constraints.SOC) and constraint.args[1].ndim == 1:
        return relation(printer, cp.norm2(constraint.args[1]) <= constraint.args[0])
    if type(constraint) in CONES:
        return f"{printer(constraint.args[0]).latex} {CONES[type(constraint)]}"
    return printer.call(constraint).latex


def wrapped(statements: Iterable[str]) -> list[str]:
    """The statements, a few to a line."""
    items = list(statements)
    return [r", \quad ".join(items[k : k + PER_LINE]) for k in range(0, len(items), PER_LINE)]


def block(heading: str, lines: list[str]) -> list[str]:
    """The lines, with the heading to the left of the first."""
    return [(rf"{text(heading)} \quad " if k == 0 else "") + f"& {line}" for k, line in enumerate(lines)]
