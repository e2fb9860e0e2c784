"""A CVXPY problem laid out as in a textbook, in LaTeX that MathJax and KaTeX both render."""

from collections.abc import Iterable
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


def problem_latex(problem: Any, constraints: dict[str, Any]) -> str:
    """The objective, the named constraints, the size of each array and the value of each scalar constant."""
    symbols = Symbols([*problem.variables(), *problem.parameters(), *problem.constants()])
    printer = Printer(symbols)
    sense = "maximise" if isinstance(problem.objective, cp.Maximize) else "minimise"
    lines = _block(sense, [printer(problem.objective.expr).latex])
    lines += _block(
        "subject to",
        [f"{_relation(printer, constraint)} && {text(f'({name})')}" for name, constraint in constraints.items()],
    )
    lines += _block("over", _wrapped(symbols.variables.values()))
    given = _wrapped(symbols.sizes.values()) + _wrapped(symbols.values.values())
    lines += _block("given", [*given, *printer.definitions.values()])
    return "\n".join([r"\begin{aligned}", " \\\\\n".join(lines), r"\end{aligned}"])


def _relation(printer: Printer, constraint: Any) -> str:
    if isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
        left, right = constraint.args
        flipped = left.is_constant() and not right.is_constant()  # CVXPY stores x ≥ 0 as 0 ≤ x
        if flipped:
            right, left = constraint.args
        inequality = r"\ge" if flipped else r"\le"
        sign = "=" if isinstance(constraint, cp.constraints.Equality) else inequality
        return f"{printer(left).latex} {sign} {printer(right).latex}"
    if isinstance(constraint, cp.constraints.SOC) and constraint.args[1].ndim == 1:
        return _relation(printer, cp.norm2(constraint.args[1]) <= constraint.args[0])
    if type(constraint) in CONES:
        return f"{printer(constraint.args[0]).latex} {CONES[type(constraint)]}"
    return printer.call(constraint).latex


def _wrapped(statements: Iterable[str]) -> list[str]:
    items = list(statements)
    return [r", \quad ".join(items[k : k + PER_LINE]) for k in range(0, len(items), PER_LINE)]


def _block(heading: str, lines: list[str]) -> list[str]:
    """The lines, with the heading to the left of the first."""
    return [(rf"{text(heading)} \quad " if k == 0 else "") + f"& {line}" for k, line in enumerate(lines)]
