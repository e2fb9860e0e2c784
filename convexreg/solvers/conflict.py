"""Which of the user's constraints cannot hold together."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..errors import InfeasibleError
from .backends import Compiled, call_clarabel
from .cone_program import ConeProgram

CONFLICT = 1e-8  # the relative loosening that constraints must need, to count as in conflict


def refuse_conflict(constraints: dict[str, Any]) -> None:
    """Raise InfeasibleError if the constraints conflict, naming a set of which every one is needed for that."""
    names = list(constraints)
    if not _in_conflict(list(constraints.values())):
        return
    for name in constraints:
        rest = [other for other in names if other != name]
        if _in_conflict([constraints[other] for other in rest]):
            names = rest
    listed = ", ".join(map(repr, names))
    if len(names) == 1:
        raise InfeasibleError(f"The constraint {listed} cannot hold. Loosen or remove it.", tuple(names))
    message = f"The constraints {listed} conflict: no point satisfies them all. Loosen or remove one of them."
    raise InfeasibleError(message, tuple(names))


def _in_conflict(constraints: list[Any]) -> bool:
    """Whether the least loosening that lets the constraints hold is above zero, by its primal and its dual."""
    if any(not c.variables() and not c.value() for c in constraints):
        return True
    if not any(c.variables() for c in constraints):
        return False
    program = Compiled(cp.Problem(cp.Minimize(0), constraints), quadratic=False).program
    loosened = _loosened(program.equilibrated()[0])
    point = call_clarabel(loosened, 1e-11, 200)
    if point is None:  # only curved cones can conflict however far the linear rows give way
        return bool(program.curved)
    return bool(min(point.x[-1], -loosened.b @ point.z) > CONFLICT)


def _loosened(program: ConeProgram) -> ConeProgram:
    """Minimise t ≥ 0, where each linear row gives way by t times the size of its constant."""
    b, n_equal = program.b, program.n_equal
    sizes = np.abs(b[b != 0])
    give = np.abs(b) + (np.median(sizes) if len(sizes) else 1.0) / 10
    give[program.n_linear :] = 0.0
    order = np.concatenate([np.arange(n_equal), np.arange(len(b))])  # an equation is two inequalities
    sign = np.where(np.arange(len(order)) < n_equal, -1.0, 1.0)
    rows = sparse.diags_array(sign) @ sparse.csr_array(program.A)[order]
    A = sparse.block_array([[None, -np.ones((1, 1))], [rows, -give[order, None]]])
    n = A.shape[1]
    P, q, n_linear = sparse.csc_array((n, n)), np.eye(1, n, n - 1)[0], 1 + n_equal + program.n_linear
    return ConeProgram(P, q, 0.0, A, np.append(0.0, sign * b[order]), 0, n_linear, program.curved, program.curved_sizes)
