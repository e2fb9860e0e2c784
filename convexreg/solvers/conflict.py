"""Which of the user's constraints cannot hold together."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix
from ..cones import ConeProgram
from ..errors import InfeasibleError
from .backends import Compiled, call_clarabel
from .conic.candidates import CLARABEL_ACCURACIES, CLARABEL_ITERATIONS, feasibility
from .conic.restating import holds_to_rounding
from .conic.scaling import plain_sizes, scaled

CLEARLY = 1e-8  # a relative singular value, or a row's share in a dependence, that is no rounding error
MAX_ROWS = 4000  # of a conflict whose singular values take under a minute


def refuse_conflict(constraints: dict[str, Any]) -> None:
    """Raise InfeasibleError on a checked proof of conflict, naming a set of which every one is needed for that."""
    with np.errstate(all="ignore"):
        if not (proved := _conflict(constraints)):
            return
        names, minimal = list(constraints), False
        if isinstance(proved, Compiled) and len(names) > 1 and not proved.program.curved:
            suspects, minimal = _at_a_vertex(proved, constraints)
            if suspects == names or _conflict({name: constraints[name] for name in suspects}):
                names = suspects
            else:
                minimal = False
        names = names if minimal else _needed(constraints, names)
    listed = ", ".join(map(repr, names))
    if len(names) == 1:
        raise InfeasibleError(f"The constraint {listed} cannot hold. Loosen or remove it.", tuple(names))
    message = f"The constraints {listed} conflict: no point satisfies them all. Loosen or remove one of them."
    raise InfeasibleError(message, tuple(names))


def _conflict(constraints: dict[str, Any]) -> Compiled | bool:
    """The compiled constraints if they are proved to conflict, or True if one without variables is false."""
    listed = list(constraints.values())
    if any(not c.variables() and not holds_to_rounding(c) for c in listed):
        return True
    if not any(c.variables() for c in listed):
        return False
    compiled = Compiled(cp.Problem(cp.Minimize(0), listed), quadratic=False)
    return compiled.program.is_finite and feasibility(compiled.program) is True and compiled


def _at_a_vertex(compiled: Compiled, constraints: dict[str, Any]) -> tuple[list[str], bool]:
    """The constraints that one small proof seems to use, and whether every proof among them needs them all.

    The z ≥ 0 with Aᵀz = 0 and bᵀz = −1 form a polyhedron, whose vertices use minimal sets of conflicting rows (Gleeson
    and Ryan, 1990). Uneven costs make the cheapest z a vertex.
    """
    program, (m, n) = compiled.program, compiled.program.A.shape
    rows = scaled(program, plain_sizes(program), np.zeros(n)).program
    # An equation counts as two inequalities.
    row = np.append(np.arange(m), np.arange(rows.n_equal))
    signed = sparse.diags_array(np.where(np.arange(len(row)) < m, 1.0, -1.0))
    sides = signed @ sparse.hstack([rows.A, rows.b[:, None]], format="csr")[row]
    A = sparse.vstack([sides.T, -sparse.eye_array(len(row))], format="csc")
    cost, b = 2 + np.sin(np.arange(len(row))), np.concatenate([np.zeros(n), [-1.0], np.zeros(len(row))])
    proofs = ConeProgram(sparse.csc_array((len(row),) * 2), cost, 0.0, A, b, n + 1, len(b), ())
    if (found := call_clarabel(proofs, CLARABEL_ACCURACIES[-1], CLARABEL_ITERATIONS)) is None or found.suspects:
        return list(constraints), False
    owner = np.repeat([c.id for c in compiled.constraints], [c.size for c in compiled.constraints])[compiled.real]
    used = np.unique(row[found.x / found.x.max() > found.z[n + 1 :]])
    owners = set(owner[used].tolist())
    names = [name for name, constraint in constraints.items() if constraint.id in owners]
    whole = np.flatnonzero(np.isin(owner, list(owners)))
    plain = len(owners) == len(names) and all(arg.is_affine() for name in names for arg in constraints[name].args)
    return names, plain and _has_one_dependence(sparse.csr_array(rows.A)[whole], np.isin(whole, used))


def _has_one_dependence(A: Matrix, used: Array) -> bool:
    """Whether just one combination of the rows is zero, and it takes each ``used`` one."""
    A = A[:, np.unique(A.indices)]
    if not 1 < A.shape[0] <= min(A.shape[1] + 1, MAX_ROWS) or A.shape[0] * A.shape[1] > MAX_ROWS**2:
        return False
    left, singular, _ = np.linalg.svd(A.toarray(), full_matrices=A.shape[0] > A.shape[1])
    return bool(singular[A.shape[0] - 2] > CLEARLY * singular[0] and (np.abs(left[used, -1]) > CLEARLY).all())


def _needed(constraints: dict[str, Any], names: list[str]) -> list[str]:
    """Drop ever smaller runs of constraints, so that a few among many are found in few solves."""
    width = len(names)
    while width > 1:
        width, start = (width + 1) // 2, 0
        while start < len(names):
            rest = names[:start] + names[start + width :]
            if _conflict({name: constraints[name] for name in rest}):
                names = rest
            else:
                start += width
    return names
