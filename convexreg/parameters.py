"""The allowed range of every numeric or named parameter, stated once for estimators and formulations."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np


def _number(value: Any) -> bool:
    return isinstance(value, float | int | Real) and not isinstance(value, bool) and math.isfinite(value)


def _whole(value: Any) -> bool:
    return isinstance(value, int | Integral) and not isinstance(value, bool)


def _named(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


def _levels(value: Any) -> bool:
    levels = list(value) if np.ndim(value) == 1 else [value]
    return all(_number(level) and 0 < level < 1 for level in levels) and 0 < len(levels) == len(set(levels))


def _tube(value: Any) -> bool:
    sides = value if isinstance(value, tuple) and len(value) == 2 else [value]
    return all(_number(side) and side >= 0 for side in sides)


OBJECTIVE_PARAMETERS = ("C", "epsilon", "alpha", "l1_ratio", "nu", "delta", "quantile")  # which no feature depends on

Rule = tuple[Callable[[Any], bool], str]
FINITE: Rule = (_number, "a finite number")
POSITIVE: Rule = (lambda v: _number(v) and v > 0, "a finite number in (0, inf)")
NONNEGATIVE: Rule = (lambda v: _number(v) and v >= 0, "a finite number in [0, inf)")
COUNT: Rule = (lambda v: _whole(v) and v >= 1, "an integer in [1, inf)")
FLAG: Rule = (lambda v: isinstance(v, bool | np.bool_), "True or False")

RULES: dict[str, Rule] = {
    "C": (lambda v: _number(v) and v > 0 or isinstance(v, float) and v == math.inf, "a number in (0, inf]"),
    "alpha": NONNEGATIVE,
    "cache_size": POSITIVE,
    "coef0": FINITE,
    "degree": (lambda v: _whole(v) and v >= 0, "an integer in [0, inf)"),
    "delta": POSITIVE,
    "epsilon": (_tube, "a finite number in [0, inf), or a tuple (above, below) of two"),
    "fit_intercept": FLAG,
    "gamma": (
        lambda v: _named(v, "scale", "auto") or _number(v) and v >= 0,
        "'scale', 'auto' or a finite number in [0, inf)",
    ),
    "l1_ratio": (lambda v: _number(v) and 0 <= v <= 1, "a number in [0, 1]"),
    "level": (lambda v: _number(v) and 0 < v < 1, "a number in (0, 1)"),
    "max_iter": (lambda v: v is None or _whole(v) and v >= -1, "-1 (no limit) or an integer in [0, inf)"),
    "nu": (lambda v: _number(v) and 0 < v <= 1, "a number in (0, 1]"),
    "quantile": (_levels, "a number in (0, 1), or a list of different such numbers"),
    "shrinking": FLAG,
    "solver": (lambda v: _named(v, "auto", "osqp", "structured"), "'auto', 'osqp' or 'structured'"),
    "tol": POSITIVE,
    "verbose": (lambda v: isinstance(v, np.bool_ | Integral), "True or False"),
}


def require(name: str, value: Any, rule: Rule) -> None:
    """Refuse a value that breaks the rule, naming the allowed range."""
    if not rule[0](value):
        raise ValueError(f"{name} must be {rule[1]}; got {value!r}.")


def check_parameters(**parameters: Any) -> None:
    """Check each parameter that has a rule."""
    for name, value in parameters.items():
        if name in RULES:
            require(name, value, RULES[name])
