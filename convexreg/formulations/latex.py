"""CVXPY problems in textbook notation."""

from typing import Any


def problem_latex(problem: Any, constraints: dict[str, Any]) -> str:
    raise NotImplementedError
