"""A quadratic program as OSQP takes it, with a name for each block of its rows and columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Array, Matrix
from ..data import shortlist
from ..display import Cells, Report
from ..limits import require_memory
from .as_written import require_solvable
from .backends import Compiled, osqp_matrices
from .conic.restating import restated
from .labels import entry_labels

Block = tuple[str, tuple[int, ...]]  # a name and a shape
MOST_LINES = 30  # of each kind in the printed table


@dataclass(frozen=True, repr=False, eq=False)
class QP(Report):
    """Minimise ½xᵀPx + qᵀx subject to l ≤ Ax ≤ u.

    Attributes
    ----------
    P, A : sparse matrix
    q, l, u : array
        With P and A, the arguments of ``osqp.OSQP().setup``. An equation has l = u, and an inequality l = −∞.
    constant, sign : float
        Your objective is ``sign * (½xᵀPx + qᵀx + constant)``. The sign is −1 if you maximise.
    variables, constraints : dict of str to slice
        Where each variable is in x, and each constraint among the rows of A. A matrix goes column by column.
        To state ``abs``, ``sum_squares`` and the like, CVXPY adds variables, named ``aux1``, ``aux2`` and so on. Each
        has rows named ``aux1 definition`` or ``aux1 bounds``. An attribute such as ``nonneg`` gives ``w bounds``.

    Examples
    --------
    >>> import convexreg as cr
    >>> qp = cr.formulations.svr_primal([0, 1, 2], [0, 1, 3]).qp()
    >>> qp.A.shape, qp.constraints["lower_tube"]
    ((12, 8), slice(3, 6, None))
    >>> qp.frame("A", "lower_tube", "w")
                   w[0]
    lower_tube[0]   0.0
    lower_tube[1]   1.0
    lower_tube[2]   2.0
    """

    P: Matrix
    q: Array
    A: Matrix
    l: Array  # noqa: E741
    u: Array
    constant: float
    sign: float
    _columns: list[Block] = field(default_factory=list)
    _rows: list[Block] = field(default_factory=list)

    @property
    def variables(self) -> dict[str, slice]:
        return _slices(self._columns)

    @property
    def constraints(self) -> dict[str, slice]:
        return _slices(self._rows)

    def frame(self, part: str = "A", rows: str | None = None, columns: str | None = None) -> pd.DataFrame:
        """One of "P", "q", "A", "l" and "u" as a labelled table, or its block of the ``rows`` and ``columns`` named."""
        if part not in ("P", "q", "A", "l", "u"):
            raise ValueError(f"part must be 'P', 'q', 'A', 'l' or 'u'; got {part!r}.")
        down, index = _chosen(self._columns if part in "Pq" else self._rows, rows, f"rows of {part}")
        if part not in "PA":
            if columns is not None:
                raise ValueError(f"{part} is a vector. Choose its block with rows=.")
            return pd.DataFrame({part: getattr(self, part)[down]}, index)
        across, labels = _chosen(self._columns, columns, f"columns of {part}")
        require_memory(8 * len(index) * len(labels), f"{part} as a table", "Name a block of rows and of columns.")
        return pd.DataFrame(getattr(self, part)[down, across].toarray(), index, labels)

    def _layout(self) -> tuple[str, Cells, Sequence[str]]:
        cells = [("", "place", "nonzeros")]
        for kind, blocks, counts in (
            ("variable", self.variables, np.diff(self.P.indptr)),
            ("constraint", self.constraints, np.bincount(self.A.indices, minlength=len(self.u))),
        ):
            vector, matrix = ("x", "P") if kind == "variable" else ("rows", "A")
            for name, at in list(blocks.items())[:MOST_LINES]:
                cells.append((f"{kind} {name}", f"{vector}[{at.start}:{at.stop}]", f"{counts[at].sum():,} in {matrix}"))
            if len(blocks) > MOST_LINES:
                cells.append((f"and {len(blocks) - MOST_LINES:,} more", "", ""))
        notes = ["The objective is negated, since OSQP minimises."] * (self.sign < 0)
        return f"QP: minimise ½xᵀPx + qᵀx with l ≤ Ax ≤ u, where A is {len(self.u):,} × {len(self.q):,}", cells, notes


def labelled_qp(problem: cp.Problem, constraints: Mapping[str, Any]) -> QP:
    """The problem as CVXPY compiles it for OSQP, in the user's own units."""
    require_solvable(problem, constraints)
    try:
        compiled = Compiled(restated(cp.Problem(problem.objective, problem.constraints)), quadratic=True)
    except ValueError:
        if problem.is_qp():
            raise
        raise ValueError(
            "This is not a quadratic program, so OSQP cannot take it. A QP has a quadratic or piecewise linear "
            "objective, and piecewise linear constraints: no 2-norm, exponential or logarithm. Use cr.solve."
        ) from None
    program = compiled.program
    _, q, A, lower, upper = osqp_matrices(program)
    P = sparse.csc_matrix(program.P, copy=True)
    P.eliminate_zeros()
    A.eliminate_zeros()
    columns, added = _column_blocks(compiled)
    rows = _row_blocks(compiled, constraints, A.tocsr(), columns, added)
    sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
    return QP(P, q + 0.0, A, lower + 0.0, upper + 0.0, program.constant, sign, columns, rows)


def _column_blocks(compiled: Compiled) -> tuple[list[Block], Array]:
    """The variables, and for each a number that grows with when CVXPY added it, or 0 for the user's own."""
    own, compiled_variables = compiled.problem.variables(), compiled.variables
    names = {v.name(): v.name() for v in own} | {v.id: v.name() for v in own}  # a stand-in keeps one or the other
    given = [names.get(v.id, names.get(v.name())) for v in compiled_variables]
    ids = sorted(v.id for v, name in zip(compiled_variables, given, strict=True) if name is None)
    numbers = {each: k for k, each in enumerate(ids, 1)}
    blocks = [
        (_unused(f"aux{numbers[v.id]}", names) if name is None else name, v.shape)
        for v, name in zip(compiled_variables, given, strict=True)
    ]
    return blocks, np.array([numbers.get(v.id, 0) for v in compiled_variables])


def _row_blocks(
    compiled: Compiled, constraints: Mapping[str, Any], A: Matrix, columns: list[Block], added: Array
) -> list[Block]:
    """The user's constraints. Rows that CVXPY added are named after the newest variable in them."""
    names = {constraint.id: name for name, constraint in constraints.items()}
    block_of = np.repeat(np.arange(len(columns)), [np.prod(shape, dtype=int) for _, shape in columns])
    blocks: list[Block] = []
    taken, last, given, start = dict(constraints), None, 0, 0
    for constraint in compiled.constraints:
        size = int(np.count_nonzero(compiled.real[given : given + constraint.size]))  # an infinite bound is no row
        if constraint.id in names:
            blocks.append((names[constraint.id], constraint.shape if size == constraint.size else (size,)))
            last = None
        elif size:
            used = block_of[A.indices[A.indptr[start] : A.indptr[start + size]]]
            owner = columns[used[added[used].argmax()]][0] if len(used) else "constant"
            name = f"{owner} {'definition' if start < compiled.program.n_equal else 'bounds'}"
            if name == last:
                blocks[-1] = blocks[-1][0], (blocks[-1][1][0] + size,)
            else:
                blocks.append((_unused(name, taken), (size,)))
            last, taken[blocks[-1][0]] = name, None
        given, start = given + constraint.size, start + size
    return blocks


def _unused(name: str, taken: Mapping[Any, object]) -> str:
    while name in taken:
        name += "'"
    return name


def _slices(blocks: list[Block]) -> dict[str, slice]:
    ends = np.cumsum([0, *(np.prod(shape, dtype=int) for _, shape in blocks)]).tolist()
    return {name: slice(start, end) for (name, _), start, end in zip(blocks, ends, ends[1:], strict=False)}


def _chosen(blocks: list[Block], name: str | None, what: str) -> tuple[slice, list[str]]:
    """The place and the labels of one block, or of all."""
    if name is None:
        return slice(None), [label for block in blocks for label in entry_labels(*block)]
    if name not in (shapes := dict(blocks)):
        raise ValueError(f"There is no block {name!r} among the {what}. They are {shortlist([*shapes])}.")
    return _slices(blocks)[name], entry_labels(name, shapes[name])
