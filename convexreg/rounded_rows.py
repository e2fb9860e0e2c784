"""Coefficients of an affine expression that are only what rounding left of a sum which is zero.

On centred data, mean(X @ w) has coefficients near 1e-17. A solver that scales each row to its own size would take those
for a real constraint on w. So a coefficient within the rounding error of its own sum counts as zero.

One that is larger may be meant, as the difference of two timestamps is, and is never dropped. But a long sum that only
just exceeds its rounding may also hold that of earlier steps, such as centring. A constraint of those alone is refused.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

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

from .arrays import EPS, Array, Matrix, dense
from .certificates.certificate import SAFETY
from .certificates.cone import ROUNDED_ZERO

DOUBTFUL = 1e-10  # of its terms: what centring leaves of a column that was 100,000 standard deviations from zero
LONG_SUM = 8  # terms; a difference of low order has fewer
AMBIGUOUS = (
    f"A constraint sums its coefficients to under {DOUBTFUL:g} of their terms, as a mean over centred columns does. "
    "They may be what rounding left of zero. If so, drop the constraint. If they are meant, compute them in NumPy."
)
ADDING = AddExpression | Hstack | Vstack | Concatenate
ONE_TO_ONE = AddExpression | NegExpression | multiply | DivExpression | index | reshape | transpose


def without_rounding(item: Any, constrains: bool = False) -> Any:
    """An expression, objective or constraint itself, or a copy with zeros for such coefficients and their constants."""
    constrains = constrains or isinstance(item, cp.Constraint)
    if isinstance(item, cp.constraints.Inequality | cp.constraints.Equality) and item.expr.is_affine():
        exact = _exact(item.expr, constrains)  # the two sides may cancel each other
        return item if exact is item.expr else item.copy([exact, cp.Constant(0.0)])
    if isinstance(item, AffAtom) and item.is_affine():
        return _exact(item, constrains)
    if not isinstance(item, cp.atoms.atom.Atom | cp.Constraint | cp.Minimize | cp.Maximize):
        return item
    args = [without_rounding(arg, constrains) for arg in item.args]
    return item if all(new is old for new, old in zip(args, item.args, strict=True)) else item.copy(args)


class Sums(NamedTuple):
    """Some sums' values, the total size of each one's terms, and how many terms each has."""

    value: Array
    size: Array
    n_terms: Array

    @property
    def is_rounding(self) -> Array:
        return self._is_below(np.minimum(self.n_terms / 2, SAFETY) * EPS)

    @property
    def is_doubtful(self) -> Array:
        """Which are long sums that are next to nothing beside their terms."""
        return self._is_below(DOUBTFUL * (self.n_terms > LONG_SUM))

    def _is_below(self, share: Array) -> Array:
        return (self.value != 0) & (np.abs(self.value) <= share * self.size) & (self.size < np.inf)


def _exact(expression: Any, constrains: bool) -> Any:
    if _mixings(expression) < 2 or _has_varying_slope(expression):
        return expression
    variables, suspect = expression.variables(), np.zeros(expression.size, bool)
    with np.errstate(all="ignore"):
        for x in variables:
            probe = _at(expression, {x.id: 2 + np.cos(np.arange(x.size) ** 2).reshape(x.shape)})
            suspect |= probe.is_rounding | probe.is_doubtful
        if not len(rows := suspect.nonzero()[0]):
            return expression
        parts, real, doubtful = [], np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        for x in variables:
            columns = []
            for j in range(x.size):
                unit = np.eye(1, x.size, j).reshape(x.shape, order="F")
                sums = Sums(*(part[rows] for part in _at(expression, {x.id: unit})))
                kept = (sums.value != 0) & ~sums.is_rounding
                real, doubtful = real | kept & ~sums.is_doubtful, doubtful | kept & sums.is_doubtful
                columns.append(sparse.csr_array((sums.value * kept)[None]))
            parts.append(sparse.vstack(columns).T @ cp.vec(x, "F"))
        if constrains and (doubtful & ~real).any():
            raise ValueError(AMBIGUOUS)
        if expression.parameters():
            zeros = {id(x): cp.Constant(np.zeros(x.shape)) for x in variables}
            constant = cp.vec(expression.tree_copy(zeros), "F")[rows]
        else:
            value, size, _ = (part[rows] for part in _at(expression, {}))
            constant = np.where(~real & (np.abs(value) <= ROUNDED_ZERO * size) & (size < np.inf), 0.0, value)
    exact, others = sum(parts[1:], parts[0]) + constant, (~suspect).nonzero()[0]
    entries = cp.hstack([exact, cp.vec(expression, "F")[others]]) if len(others) else exact
    return cp.reshape(entries[np.argsort(np.append(rows, others))], expression.shape, "F")


def _at(expression: Any, values: Mapping[int, Array]) -> Sums:
    """What these variables add to each entry of the expression, by columns. With no ``values``, its constant."""

    def evaluated(node: Any, added: bool = False) -> list[Matrix]:
        if isinstance(node, cp.Variable) or added and values and node.is_constant():
            value = values.get(node.id if isinstance(node, cp.Variable) else -1, np.zeros(node.shape))
        elif not isinstance(node, AffAtom):
            value = node.value if node.is_constant() else node.numeric([evaluated(arg)[0] for arg in node.args])
        else:
            adds = isinstance(node, ADDING) and not node.is_constant()
            own, sizes, counts = map(list, zip(*(evaluated(arg, adds) for arg in node.args), strict=True))
            if isinstance(node, DivExpression):
                sizes[1], counts[1] = abs(own[1]), 1.0
            found = node.numeric(own), abs(node.numeric(sizes)), abs(node.numeric(counts))
            return [part.reshape(node.shape) if hasattr(part, "reshape") else part for part in found]
        return [value, abs(value), (value != 0) * 1.0]

    return Sums(*(np.ravel(dense(part) if sparse.issparse(part) else part, "F") for part in evaluated(expression)))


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
