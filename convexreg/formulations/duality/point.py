"""The value of every dual variable at the point that a primal holds."""

import cvxpy as cp
import numpy as np

from ...solvers.as_written import solve_checked
from ...solvers.trace import Trace
from ...threads import own_threads
from ..trees import replaced, value_of
from .conjugates import Conjugate
from .derivation import Derivation
from .linear import Linear

LEAST_SIZE = 1e-6  # of the objective, so that the misses still count where the optimum is zero


def load_known(derivation: Derivation) -> None:
    """Take the multipliers that the constraints hold, and each smooth atom's gradient if its weight is known."""
    for each in derivation.multipliers:
        if each.is_comparison and each.constraint.dual_value is not None:
            each.variables[0].save_value(np.array(each.constraint.dual_value, float).reshape(each.variables[0].shape))
    for atom in derivation.conjugates:
        if atom.smooth and atom.weight.full().value is not None and atom.atom.value is not None:
            atom.variables[0].save_value(atom.gradient())


def young_gap(atom: Conjugate) -> cp.Expression:
    """s·φ(z) + (sφ)*(u) − ⟨u, z⟩ at the primal's z. It is never negative, and zero just if u is a subgradient."""
    gap = atom.cost(Linear.of(atom.variables[0])) + atom.weight.dot(cp.Constant(value_of(atom.atom)))
    for argument, weight in zip(atom.arguments, atom.weights, strict=True):
        gap -= weight.dot(cp.Constant(value_of(argument)))
    return gap.expression()


def load_best(derivation: Derivation, size: float) -> None:
    """Give the other dual variables, such as a subgradient at a kink, the values that best meet the KKT conditions.

    They minimise the sum of the conditions' misses, each in the units of the objective, whose ``size`` is given.
    """
    load_known(derivation)
    size = max(size, LEAST_SIZE)
    misses, limits, random = [], [], np.random.default_rng(0)
    for key, coefficient in derivation.coefficients.items():
        slope = coefficient.full()
        trial = {x.id: cp.Constant(random.uniform(1, 2, x.shape)) for x in slope.variables() if x.value is None}
        # A miss counts by its variable's size, or if that is near zero, by a move that would change the objective.
        move = size / (np.abs(value_of(replaced(slope, trial))).max() or 1.0) if trial else 0.0
        misses.append(max(np.abs(value_of(derivation.variables[key])).max(), move) * cp.sum(cp.abs(slope)))
    for each in derivation.multipliers:
        if each.cone is not None:
            values = [value_of(argument) for argument in each.arguments]
            rooms = [np.abs(value) if each.is_comparison else value for value in values]
            misses += [
                cp.sum(cp.multiply(room, variable)) for room, variable in zip(rooms, each.variables, strict=True)
            ]
            limits.append(each.cone.constraint)
    for atom in derivation.conjugates:
        if not atom.smooth or atom.variables[0].value is None:
            misses.append(young_gap(atom))
            limits += [limit.constraint for limit in atom.limits(Linear.of(atom.variables[0])).values()]

    variables = {variable.id: variable for item in (*misses, *limits) for variable in item.variables()}
    if all(variable.value is not None for variable in variables.values()):
        return
    known = {key: cp.Constant(variable.value) for key, variable in variables.items() if variable.value is not None}
    for each in derivation.multipliers:  # a weight of −1e-17 would leave an atom no subgradient
        if each.cone is not None and each.variables[0].id in known:
            known[each.variables[0].id] = cp.Constant(np.maximum(each.variables[0].value, 0.0))
    misses, limits = (
        [new for item in items if (new := replaced(item, known)).variables()] for items in (misses, limits)
    )
    with own_threads:
        solve_checked(cp.Problem(cp.Minimize(sum(misses, size)), limits), Trace())
    load_known(derivation)
