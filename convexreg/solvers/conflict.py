"""Which of the user's constraints cannot hold together."""

from typing import Any

import cvxpy as cp
import numpy as np

from ..errors import InfeasibleError
from .backends import Compiled
from .conic.candidates import feasibility
from .conic.restating import holds_to_rounding


def refuse_conflict(constraints: dict[str, Any]) -> None:
    """Raise InfeasibleError on a checked proof of conflict, naming a set of which every one is needed for that."""
    names = list(constraints)
    if not _in_conflict(list(constraints.values())):
        return
    # Drop ever smaller runs of constraints, so that a few among many are found in few solves.
    width = len(names)
    while width > 1:
        width, start = (width + 1) // 2, 0
        while start < len(names):
            rest = names[:start] + names[start + width :]
            if _in_conflict([constraints[name] for name in rest]):
                names = rest
            else:
                start += width
    listed = ", ".join(map(repr, names))
    if len(names) == 1:
        raise InfeasibleError(f"The constraint {listed} cannot hold. Loosen or remove it.", tuple(names))
    message = f"The constraints {listed} conflict: no point satisfies them all. Loosen or remove one of them."
    raise InfeasibleError(message, tuple(names))


def _in_conflict(constraints: list[Any]) -> bool:
    if any(not c.variables() and not holds_to_rounding(c) for c in constraints):
        return True
    if not any(c.variables() for c in constraints):
        return False
    with np.errstate(all="ignore"):
        program = Compiled(cp.Problem(cp.Minimize(0), constraints), quadratic=False).program
        return program.is_finite and feasibility(program) is True
