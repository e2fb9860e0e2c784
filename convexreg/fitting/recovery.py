"""The primal's variables, from the answer to its derived dual.

A formula such as w = Xᵀβ/λ can lose every digit to cancellation, though the dual's value is right. So the point is
held against that value, and only one that reaches it is returned.
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import EPS
from ..certificates.certificate import FEASIBILITY, Certificate
from ..certificates.cone import ROUNDING
from ..errors import ConvergenceError, ConvergenceWarning, warn
from ..formulations.duality.multipliers import implied, is_equation, is_inequality
from ..formulations.formulation import DerivedDual, Formulation, on_own_variables
from ..formulations.trees import value_of
from .ruler import Ruler


def primal_values(
    dual: DerivedDual, proof: Certificate, solved: Callable[[Formulation], dict[str, Any]]
) -> dict[str, Any]:
    """An optimal point of the primal: from the formulas, or else as the primal itself is ``solved``."""
    primal = on_own_variables(dual.primal)
    with np.errstate(all="ignore"):
        values = dual.derived.primal_values()
        for name, variable in primal.variables.items():
            variable.save_value(values[name])
        if _reaches(primal, proof):
            return values
    try:
        return solved(on_own_variables(dual.primal))
    except ConvergenceError as error:
        warn(f"The dual is solved, but the primal's variables are left out of the answer. {error}", ConvergenceWarning)
        return {}


def _reaches(primal: Formulation, proof: Certificate) -> bool:
    """Whether the point is feasible, with the objective that the dual's value bounds."""
    ruler, objective = Ruler(FEASIBILITY), primal.problem.objective
    for constraint in (*primal.constraints.values(), *(c for x in primal.variables.values() for _, c in implied(x))):
        if not (is_equation(constraint) or is_inequality(constraint)):
            return False
        excess = -constraint.expr if isinstance(constraint, cp.NonNeg) else constraint.expr
        miss, (terms, size) = np.abs(value_of(excess)) if is_equation(constraint) else value_of(excess), ruler(excess)
        if not (miss <= np.nan_to_num(ROUNDING * terms + FEASIBILITY * size, posinf=0.0)).all():
            return False
    value = float(objective.value) * (-1.0 if isinstance(objective, cp.Maximize) else 1.0)
    return bool(abs(value + proof.primal_objective) <= (proof.gap_limit + EPS) * abs(proof.primal_objective))
