"""The parts of a problem that CVXPY would compile into something else, in a form that it compiles faithfully.

The variables and the constraints' ids stay, so an answer can be loaded into the user's own problem.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.quad_form import QuadForm, decomp_quad
from scipy import sparse
from scipy.linalg import lapack

from ...arrays import EPS, Array
from ...certificates.cone import ROUNDING
from ...rounded_rows import without_rounding


def restated(problem: cp.Problem) -> cp.Problem:
    """The problem with exact powers, whole quadratic forms, and no constraint that only rounding makes or breaks."""
    given = [problem.objective, *problem.constraints]
    parts = [
        _restated(without_rounding(problem.objective), on_top=True),
        *map(_restated_constraint, problem.constraints),
    ]
    if all(new is old for new, old in zip(parts, given, strict=True)):
        return problem
    if not all(part.is_dcp() for part in parts):
        raise ValueError(
            "The problem is convex only if the exponent of a power is rounded to a fraction. Write the exponent "
            "that you mean, or turn the inequality round."
        )
    return cp.Problem(parts[0], parts[1:])


def holds_to_rounding(constraint: Any) -> bool:
    """Whether a constraint without variables is true, to the rounding of its own terms."""
    terms = [sizes_of_terms(side) for side in constraint.args]
    if isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
        miss, size = _dense(constraint.expr.value), sum(terms)
        miss = np.abs(miss) if isinstance(constraint, cp.constraints.Equality) else miss
    else:
        miss, size = np.abs(constraint.violation()), sum(each.sum() for each in terms)
    return bool(np.all(miss <= ROUNDING * np.nan_to_num(size, posinf=0.0)))


def sizes_of_terms(expression: Any) -> Array:
    """The sum of the sizes of what each entry of a constant expression adds up."""
    size = np.abs(_dense(expression.value))
    if not isinstance(expression, AffAtom):
        return size
    summed = _dense(expression.numeric([sizes_of_terms(arg) for arg in expression.args]))
    return np.maximum(size, np.abs(summed).reshape(size.shape))


def _dense(value: Any) -> Array:
    return np.asarray(value.toarray() if sparse.issparse(value) else value)


def _restated_constraint(constraint: Any) -> Any:
    if constraint.variables():
        return _restated(without_rounding(constraint), on_top=False)
    if holds_to_rounding(constraint):
        room = {cp.constraints.Inequality: -1.0, cp.NonNeg: 1.0}.get(type(constraint), 0.0)  # so that its price is zero
        return constraint.copy(
            [cp.Constant(np.full(side.shape, room * (not k))) for k, side in enumerate(constraint.args)]
        )
    if isinstance(constraint, cp.constraints.PSD):  # of a constant matrix, CVXPY can miscount the rows
        return cp.Constant(1.0) <= 0
    return constraint


def _restated(part: Any, on_top: bool) -> Any:
    """A quadratic form that is ``on_top`` of the objective, under sums alone, reaches the solver as it is."""
    if not isinstance(part, cp.atoms.atom.Atom | cp.Constraint | cp.Minimize | cp.Maximize | cp.transforms.indicator):
        return part
    args = [_restated(arg, on_top and isinstance(part, AffAtom | cp.Minimize | cp.Maximize)) for arg in part.args]
    if isinstance(part, Power) and part.p.value == 0:  # CVXPY reads x⁰ as zero while x has no value
        return cp.Constant(np.ones(part.shape))
    if isinstance(part, broadcast_to) and args[0].size == 1:  # CVXPY's compiler fails on a scalar here
        return cp.promote(cp.sum(args[0]), part.shape)
    if isinstance(part, Power) and part.approx_error and part.approx_error > EPS * abs(part.p.value):
        return cp.power(args[0], part.p, approx=False)
    if isinstance(part, QuadForm) and not on_top and args[1].is_constant() and not any(a.is_complex() for a in args):
        sign = 1.0 if part.is_atom_convex() else -1.0
        if (factor := _fuller_factor(sign * args[1].value)) is not None:
            return sign * cp.sum_squares(factor @ args[0])
    if all(new is old for new, old in zip(args, part.args, strict=True)):
        return part
    return cp.transforms.indicator(args, part.err_tol) if isinstance(part, cp.transforms.indicator) else part.copy(args)


def _fuller_factor(P: Any) -> Array | None:
    """An F with FᵀF = P, if it has more rows than CVXPY's, which drops every pivot below 2e-10 of the largest."""
    rank = sum(factor.shape[-1] for factor in decomp_quad(P)[1:])
    if rank == P.shape[0]:
        return None
    P = _dense(P)
    size = np.sqrt(np.where(P.diagonal() > 0, P.diagonal(), 1.0))
    unit, noise = P / np.outer(size, size), ROUNDING * len(P)
    upper, order, found, _ = lapack.dpstrf(unit, tol=noise)
    factor = np.triu(upper)[:found, np.argsort(order)]
    return factor * size if found > rank and np.abs(factor.T @ factor - unit).max() <= 2 * noise else None
