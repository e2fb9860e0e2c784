"""Coefficients of an affine expression that are only what rounding left of a sum which is zero.

On centred data, mean(X @ w) has coefficients near 1e-17. A solver that scales each row to its own size would take those
for a real constraint on w. So a coefficient that is next to nothing beside the terms that it sums counts as zero.
"""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index
from cvxpy.atoms.affine.reshape import reshape
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from scipy import sparse

from .arrays import Array, Matrix, dense
from .certificates.cone import ROUNDED_ZERO

ADDING = AddExpression | Hstack | Vstack | Concatenate
ONE_TO_ONE = AddExpression | NegExpression | multiply | DivExpression | index | reshape | transpose


def without_rounding(item: Any) -> Any:
    """An expression, objective or constraint itself, or a copy with zeros for such coefficients and their constants."""
    if isinstance(item, cp.constraints.Inequality | cp.constraints.Equality) and item.expr.is_affine():
        exact = _exact(item.expr)  # the two sides may cancel each other
        return item if exact is item.expr else item.copy([exact, cp.Constant(0.0)])
    if isinstance(item, AffAtom) and item.is_affine():
        return _exact(item)
    if not isinstance(item, cp.atoms.atom.Atom | cp.Constraint | cp.Minimize | cp.Maximize):
        return item
    args = [without_rounding(arg) for arg in item.args]
    return item if all(new is old for new, old in zip(args, item.args, strict=True)) else item.copy(args)


def _exact(expression: Any) -> Any:
    if _mixings(expression) < 2 or _has_varying_slope(expression):
        return expression
    variables, rounded = expression.variables(), np.zeros(expression.size, bool)
    with np.errstate(all="ignore"):
        for x in variables:
            value, terms = _at(expression, {x.id: 2 + np.cos(np.arange(x.size) ** 2).reshape(x.shape)})
            rounded |= value != _cleaned(value, terms)
        if not len(rows := rounded.nonzero()[0]):
            return expression
        if expression.parameters():
            exact = cp.vec(expression.tree_copy({id(x): cp.Constant(np.zeros(x.shape)) for x in variables}), "F")[rows]
        else:
            exact = _cleaned(*_at(expression, {}))[rows]
        for x in variables:
            units = (np.eye(1, x.size, j).reshape(x.shape, order="F") for j in range(x.size))
            columns = [sparse.csr_array(_cleaned(*_at(expression, {x.id: unit}))[None, rows]) for unit in units]
            exact = exact + sparse.vstack(columns).T @ cp.vec(x, "F")
    others = (~rounded).nonzero()[0]
    parts = cp.hstack([exact, cp.vec(expression, "F")[others]]) if len(others) else exact
    return cp.reshape(parts[np.argsort(np.append(rows, others))], expression.shape, "F")


def _cleaned(value: Array, terms: Array) -> Array:
    return np.where((np.abs(value) <= ROUNDED_ZERO * terms) & (terms < np.inf), 0.0, value)


def _at(expression: Any, values: Mapping[int, Array]) -> tuple[Array, Array]:
    """The entries by columns, and the sum of the sizes of each one's terms.

    They are what these variables add to the expression. With no ``values``, they are its constant.
    """

    def evaluated(node: Any, added: bool = False) -> tuple[Matrix, Matrix]:
        if isinstance(node, cp.Variable) or added and values and node.is_constant():
            value = values.get(node.id if isinstance(node, cp.Variable) else -1, np.zeros(node.shape))
        elif not isinstance(node, AffAtom):
            value = node.value if node.is_constant() else node.numeric([evaluated(arg)[0] for arg in node.args])
        else:
            adds = isinstance(node, ADDING) and not node.is_constant()
            own, terms = map(list, zip(*(evaluated(arg, adds) for arg in node.args), strict=True))
            terms[1:] = [abs(own[1])] if isinstance(node, DivExpression) else terms[1:]
            return node.numeric(own), abs(node.numeric(terms))
        return value, abs(value)

    value, terms = (np.ravel(dense(part) if sparse.issparse(part) else part, "F") for part in evaluated(expression))
    return value, terms


def _mixings(node: Any) -> int:
    """How often an entry is copied or summed on its way from a variable. Terms can cancel only if that is twice."""
    varying = [arg for arg in node.args if not arg.is_constant()]
    ids = [x.id for arg in varying for x in arg.variables()]
    scaled_by_sum = isinstance(node, MulExpression) and any(_is_sum(arg) for arg in node.args if arg.is_constant())
    own = 2 if scaled_by_sum or len(set(ids)) < len(ids) else bool(varying) and not isinstance(node, ONE_TO_ONE)
    return own + max(map(_mixings, varying), default=0)


def _is_sum(constant: Any) -> bool:
    adds = isinstance(constant, AddExpression | cp.atoms.affine.sum.Sum) or type(constant) is MulExpression
    return adds or any(map(_is_sum, constant.args))


def _has_varying_slope(node: Any) -> bool:
    """Whether a parameter multiplies a variable, or has no value. The coefficients are then not fixed numbers."""
    if not node.parameters() or node.is_constant():
        return bool(node.parameters()) and node.value is None
    scales = not isinstance(node, ADDING) and any(arg.is_constant() and arg.parameters() for arg in node.args)
    return scales or any(map(_has_varying_slope, node.args))
