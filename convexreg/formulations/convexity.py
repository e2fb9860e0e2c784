"""What a CVXPY problem must be before it is solved."""

from typing import Any

import cvxpy as cp


def require_convex(name: str, constraint: Any) -> None:
    """Refuse, by name, anything but a convex CVXPY constraint."""
    if not isinstance(constraint, cp.Constraint):
        raise TypeError(
            f"The constraint {name!r} is {type(constraint).__name__}, not a CVXPY constraint. "
            "Write it with <=, >= or == on the model's variables."
        )
    if any(parameter.value is None for parameter in constraint.parameters()):
        raise ValueError(f"The constraint {name!r} has a cvxpy.Parameter without a value.")
    discrete = any(v.attributes["boolean"] or v.attributes["integer"] for v in constraint.variables())
    if discrete or not constraint.is_dcp():
        raise ValueError(
            f"The constraint {name!r} is not convex by CVXPY's rules. Allowed are convex <= concave and "
            "affine == affine, on continuous variables."
        )
