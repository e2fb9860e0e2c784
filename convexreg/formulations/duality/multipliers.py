"""The multiplier of each kind of constraint: what it weighs in the Lagrangian, and the cone that it must lie in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..trees import kind, number_in, value_of
from .conjugates import Limit


@dataclass(frozen=True, eq=False)
class Multiplier:
    """A constraint adds sign·⟨variable, argument⟩ to the Lagrangian, for each of its arguments.

    The signs are CVXPY's, so a comparison's variable has the value of its ``dual_value``.
    """

    name: str
    constraint: Any
    variables: list[cp.Variable]
    arguments: list[cp.Expression]
    sign: float
    cone: Limit | None  # None for an equation, whose multiplier is free

    @property
    def is_comparison(self) -> bool:
        """Whether the constraint is written with <=, >= or ==."""
        return is_equation(self.constraint) or is_inequality(self.constraint)


def is_equation(constraint: Any) -> bool:
    return kind(constraint) in ("equality", "zero")


def is_inequality(constraint: Any) -> bool:
    return kind(constraint) in ("inequality", "nonneg", "nonpos")


def multiplier(name: str, constraint: Any, new: Callable[..., cp.Variable]) -> Multiplier:
    """``new`` makes a variable of a given shape, and takes the attributes of ``cvxpy.Variable``."""
    if is_equation(constraint):
        return Multiplier(name, constraint, [new(constraint.shape)], [constraint.expr], 1.0, None)
    if is_inequality(constraint):
        variable, (argument, sign) = new(constraint.shape), _excess(name, constraint)
        return Multiplier(name, constraint, [variable], [argument], sign, Limit(variable >= 0, -sign * argument))
    variables = [new(arg.shape, symmetric=kind(constraint) == "psd") for arg in constraint.args]
    return Multiplier(
        name, constraint, variables, constraint.args, -1.0, Limit(_dual_cone(name, constraint, variables))
    )


def _excess(name: str, constraint: Any) -> tuple[cp.Expression, float]:
    """g and a sign, with the inequality as sign·g ≤ 0."""
    if kind(constraint) == "inequality":
        smaller, larger = constraint.args
    else:
        smaller, larger = [cp.Constant(0.0), constraint.args[0]][:: 1 if kind(constraint) == "nonneg" else -1]
    if not all(np.isfinite(_entries(leaf)).all() for leaf in constraint.constants()):
        return _where_finite(name, smaller, larger), 1.0
    if number_in(smaller) == 0 and larger.shape == constraint.shape:
        return larger, -1.0
    return smaller if number_in(larger) == 0 and smaller.shape == constraint.shape else smaller - larger, 1.0


def _entries(constant: cp.Constant) -> Any:
    return constant.value.data if hasattr(constant.value, "toarray") else constant.value


def _where_finite(name: str, smaller: cp.Expression, larger: cp.Expression) -> cp.Expression:
    """An infinite bound is no constraint. Those entries become −1 ≤ 0, so that their multipliers are zero."""
    side, bound, sign = (smaller, larger, 1.0) if larger.is_constant() else (larger, smaller, -1.0)
    if bound.variables() or bound.parameters() or not all(np.isfinite(_entries(c)).all() for c in side.constants()):
        raise ValueError(f"The constraint {name!r} has an infinite constant. Give it a side of its own, or drop it.")
    limit = sign * np.broadcast_to(value_of(bound), np.broadcast_shapes(side.shape, bound.shape))
    return cp.multiply(sign * np.isfinite(limit), side) - np.where(np.isfinite(limit), limit, 1.0)


def _dual_cone(name: str, cone: Any, z: list[cp.Variable]) -> cp.Constraint:
    match kind(cone):
        case "soc" | "rsoc":
            return type(cone)(*z, axis=cone.axis)
        case "psd":
            return z[0] >> 0
        case "expcone":
            return cp.ExpCone(z[0] - z[1], -z[0], z[2])
        case "powcone3d":
            alpha = np.reshape(cone.alpha.value, z[0].shape)
            return cp.PowCone3D(z[0] / alpha, z[1] / (1 - alpha), z[2], cone.alpha)
        case "powconend":
            return cp.PowConeND(z[0] / cone.alpha, z[1], cone.alpha, axis=cone.axis)
    raise ValueError(f"The dual cone of the constraint {name!r}, which is a {type(cone).__name__}, is not known.")


def implied(variable: cp.Variable) -> Iterator[tuple[str, cp.Constraint]]:
    """The constraints that a variable's attributes stand for, by the endings of their names."""
    attributes = variable.attributes
    if variable.is_complex():
        raise ValueError(f"The variable {variable.name()!r} is complex. Write its real and imaginary parts apart.")
    if attributes["symmetric"] or attributes["PSD"] or attributes["NSD"]:
        yield "symmetric", variable == cp.swapaxes(variable, -2, -1)
    if attributes["diag"] or attributes["sparsity"]:
        zeros = np.ones(variable.shape)
        zeros[np.diag_indices(len(zeros)) if attributes["diag"] else tuple(variable.sparse_idx)] = 0.0
        yield "zeros", cp.multiply(zeros, variable) == 0
    for constraint in variable.domain:
        if not is_inequality(constraint):
            yield "semidefinite", constraint
        elif constraint.args[0].is_constant():
            yield "nonneg" if number_in(constraint.args[0]) == 0 else "lower", constraint
        else:
            yield "upper", constraint
