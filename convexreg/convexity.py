"""What a CVXPY problem must be before it is solved: convex, continuous, and with a number for every constant."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.transforms.partial_optimize import PartialProblem
from scipy import sparse

from .arrays import Array


def require_convex(name: str, constraint: Any) -> None:
    """Refuse, by name, anything but a convex CVXPY constraint that some numbers could meet."""
    if not isinstance(constraint, cp.Constraint):
        raise TypeError(
            f"The constraint {name!r} is {type(constraint).__name__}, not a CVXPY constraint. "
            "Write it with <=, >= or == on the model's variables."
        )
    what = f"The constraint {name!r}"
    _require_one_level(what, constraint)
    finite = _require_numbers(what, constraint)
    if _is_discrete(constraint) or not constraint.is_dcp():
        raise ValueError(
            f"{what} is not convex by CVXPY's rules. Allowed are convex <= concave and "
            "affine == affine, on continuous variables."
        )
    if not finite and not _has_only_idle_infinities(constraint):
        raise ValueError(
            f"{what} has an infinite constant that no point can meet. Only an upper bound may be +inf, and only a "
            "lower bound -inf."
        )


def require_convex_objective(objective: Any) -> None:
    """Refuse an objective, or a loss with its penalty, that is not convex or has constants that are no numbers."""
    _require_one_level("The objective", objective)
    _require_numbers("The objective", objective)
    if _is_discrete(objective):
        raise ValueError("The objective is not convex: it has a discrete part. Use continuous variables.")
    if not objective.is_dcp():
        raise ValueError("The objective is not convex by CVXPY's rules.")


def _parts(item: Any) -> Iterator[Any]:
    """The item and all that it is made of. An indicator's arguments are constraints."""
    seen, waiting = set(), [item]
    while waiting:
        if id(part := waiting.pop()) not in seen:
            seen.add(id(part))
            waiting += [] if isinstance(part, PartialProblem) else part.args
            yield part


def _require_one_level(what: str, item: Any) -> None:
    """Refuse a problem within the problem, which CVXPY evaluates by a solve that nothing checks."""
    if any(isinstance(part, PartialProblem) for part in _parts(item)):
        raise ValueError(
            f"{what} uses partial_optimize, whose value cannot be certified. Write the inner objective in its place, "
            "and add the inner constraints to the problem: the optimum is the same."
        )


def _is_discrete(item: Any) -> bool:
    whole = any(v.attributes["boolean"] or v.attributes["integer"] for v in item.variables())
    return whole or any(isinstance(part, cp.FiniteSet) for part in _parts(item))


def _require_numbers(what: str, item: Any) -> bool:
    """Refuse missing values, and say whether all constants are finite."""
    parameters = item.parameters()
    if any(parameter.value is None for parameter in parameters):
        raise ValueError(f"{what} has a cvxpy.Parameter without a value.")
    for part in _parts(item) if parameters else ():
        if isinstance(part, DivExpression) and (own := part.args[1].parameters()) and not np.all(part.args[1].value):
            raise ValueError(
                f"{what} divides by zero at this value of {own[0].name()!r}. If it is a dual, derive it again: "
                "it then takes a form that allows zero."
            )
    values = [leaf.value for leaf in (*item.constants(), *parameters)]
    unusual = [entries for entries in map(_entries, values) if not np.isfinite(entries).all()]
    if any(np.isnan(entries).any() for entries in unusual):
        raise ValueError(f"{what} has missing values (NaN) among its constants.")
    return not unusual


def _entries(value: Any) -> Array:
    return np.asarray(value.tocoo().data if sparse.issparse(value) else value)


def _has_only_idle_infinities(constraint: Any) -> bool:
    """Whether each infinite constant makes an inequality hold, as seen with every variable at 1."""
    if not isinstance(constraint, cp.constraints.Inequality | cp.constraints.NonNeg):
        return False

    def at_one(part: Any) -> Any:
        if isinstance(part, cp.Variable):
            return cp.Constant(np.ones(part.shape))
        return part.copy([at_one(arg) for arg in part.args]) if part.args else part

    with np.errstate(all="ignore"):
        sides = [
            side for side in constraint.args if not all(np.isfinite(_entries(c.value)).all() for c in _leaves(side))
        ]
        for side in sides:
            upper = side is constraint.args[-1]
            value = _entries(at_one(side).value)
            if not (value > -np.inf if upper else value < np.inf).all():
                return False
    return True


def _leaves(expression: Any) -> list[Any]:
    return [*expression.constants(), *expression.parameters()]
