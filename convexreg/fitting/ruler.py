"""How large the parts of a CVXPY expression are, which says what rounding and a tolerance can do to its value."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.quad_form import QuadForm
from scipy import sparse

from ..arrays import Array
from ..certificates.cone import ROUNDING
from ..formulations.trees import signed_terms, value_of

NOISE = 100 * ROUNDING  # of their size: entries that differ by less are equal


class Measure(NamedTuple):
    """Each entry of an expression rounds by about EPS·``terms``, and a tolerance is relative to its ``size``.

    They differ by any offset that the rows share: y − Xw − b has terms as large as y, and the size of y's spread.
    """

    terms: Array
    size: Array


@dataclass
class Ruler:
    """Measures expressions at the present values of their variables.

    A nonlinear atom's size is taken from a change of its arguments by a ``share`` of theirs. A sum with no spread may
    be all offset, so a ``strict`` ruler gives it no size. ``least`` has the smallest measure of each variable, by id.
    """

    share: float
    strict: bool = False
    least: dict[int, tuple[float, float]] = field(default_factory=dict)

    def calibrated(self, variables: Sequence[cp.Variable], excesses: Sequence[cp.Expression]) -> "Ruler":
        """The ruler on which an entry of zero is as large as its neighbours, or as a binding row that it is part of."""
        least = {v.id: (typical := _typical(np.abs(v.value)), typical) for v in variables}
        for excess in excesses:
            terms, size = self(excess)
            binding = np.abs(value_of(excess)) <= NOISE * terms
            for _, part in signed_terms(excess) if (binding := binding & np.isfinite(terms)).any() else ():
                if isinstance(part, cp.Variable):
                    of_rows = float(terms[binding].min()), float(size[binding].min())
                    least[part.id] = max(least[part.id][0], of_rows[0]), max(least[part.id][1], of_rows[1])
        return Ruler(self.share, self.strict, least)

    def __call__(self, expression: cp.Expression) -> Measure:
        return Measure(*(_dense(part) + np.zeros(expression.shape) for part in self._measure(expression)))

    def vanishes(self, node: cp.Expression) -> bool:
        """Whether each part of a scalar is zero on its own scale, or the parts cancel.

        A huge C times the rounding of a loss can outweigh a penalty that is not zero at all.
        """
        value = abs(value_of(node).item())
        if not value:
            return True
        if not isinstance(node, AffAtom) or any(part.size > 1 for part in node.args):
            terms, size = self(node)
            return value <= (ROUNDING * terms + self.share * size).item()
        if isinstance(node, AddExpression) and value <= self.share * max(abs(value_of(p).item()) for p in node.args):
            return True
        return all(self.vanishes(part) for part in node.args if part.variables())

    def _measure(self, node: Any) -> Measure:
        if not node.variables():
            return Measure(own := abs(node.value), own)
        if isinstance(node, cp.Variable):
            return Measure(*(np.maximum(np.abs(node.value), least) for least in self.least.get(node.id, (0.0, 0.0))))
        terms, sizes = zip(*map(self._measure, node.args), strict=True)
        if not isinstance(node, AffAtom | QuadForm):
            own = np.abs(value_of(node))
            rounding = _movement(node, [ROUNDING * part for part in terms])
            # One huge row must not lend its tolerance to the others.
            change = _movement(node, [self.share * np.minimum(part, _typical(part)) for part in map(_dense, sizes)])
            return Measure(own + rounding / ROUNDING, own + change / self.share)
        total, size = (np.abs(_dense(node.numeric(list(parts)))) for parts in (terms, sizes))
        if isinstance(node, AddExpression) and not node.is_nonneg():
            spread = max(_spread(value_of(part)) for part in node.args)
            size = np.minimum(size, spread) if spread or self.strict else size
        return Measure(total, size)


def _dense(value: Any) -> Array:
    return np.asarray(value.toarray() if sparse.issparse(value) else value, float)


def _typical(sizes: Array) -> float:
    """The lower median of the sizes that are not zero, or of those that are well above the rounding of the largest."""
    counted = np.sort(sizes[sizes > NOISE * sizes.max(initial=0.0)])
    return float(counted[(len(counted) - 1) // 2]) if len(counted) else 0.0


def _spread(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.ptp(finite)) if len(finite) and np.ptp(finite) > NOISE * np.abs(finite).max() else 0.0


def _movement(atom: Any, steps: list[Array]) -> Array:
    """How far a nonlinear atom moves when its arguments move outwards or inwards by these steps."""
    values, before, moved = [value_of(part) for part in atom.args], value_of(atom), np.zeros(atom.shape)
    outwards = [np.copysign(_dense(steps[k]), values[k]) * bool(part.variables()) for k, part in enumerate(atom.args)]
    for sign in (1.0, -1.0):
        try:
            after = _dense(atom.numeric([value + sign * step for value, step in zip(values, outwards, strict=True)]))
        except (ValueError, np.linalg.LinAlgError):  # outside the atom's domain
            continue
        moved = np.maximum(moved, np.nan_to_num(np.abs(after - before), posinf=0.0).reshape(atom.shape))
    return moved
