"""The Lagrangian, gathered by primal variable.

Each multiplier is a weight on its constraint, and the objective has the weight 1. A weight goes down the expression
tree through the adjoint of each affine atom, and through the conjugate of each convex one. At the leaves that leaves::

    L = Σ ⟨coefficient of x, x⟩ + constant − Σ cost of each conjugate

It has a lowest value over x only where every coefficient is zero. That is stationarity, and the rest is the dual.
"""

from collections.abc import Container, Hashable, Mapping
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.reductions import Dcp2Cone

from ...arrays import Array
from ...convexity import require_convex, require_convex_objective
from ...solvers.backends import CVXPY_LOCK
from ...solvers.conic.restating import restated
from ..latex import leaves_of
from ..trees import core, identity, kind, number_in, replaced, value_of, with_any_values
from .adjoints import adjoint
from .conjugates import Conjugate, Limit, NewVariable, conjugate, divides_by_weight, simpler
from .linear import Factor, Linear
from .multipliers import Multiplier, implied, multiplier
from .names import Names, unused

OPAQUE = ("perspective", "suppfunc")  # atoms that hold variables outside their arguments, or a problem of their own


class Derivation:
    """The parts of a Lagrangian, as they are gathered.

    A matrix whose identity is among the ``multiplied`` is not inverted, as K is not in ½aᵀKa when the fit is Ka.

    Attributes
    ----------
    variables, coefficients : dict by the id of each primal variable
    constant : Linear
    multipliers : list of Multiplier
    conjugates : list of Conjugate
        An atom comes before those in its arguments.
    """

    def __init__(self, names: Names, multiplied: Container[Hashable] = ()) -> None:
        self.names, self.constant, self._multiplied = names, Linear(()), multiplied
        self.variables: dict[int, cp.Variable] = {}
        self.coefficients: dict[int, Linear] = {}
        self.multipliers: list[Multiplier] = []
        self.conjugates: list[Conjugate] = []

    def constrain(self, name: str, constraint: Any, new: NewVariable) -> None:
        """Add a constraint's term."""
        self.multipliers.append(found := multiplier(name, constraint, new))
        for variable, argument in zip(found.variables, found.arguments, strict=True):
            self.weigh(argument, Linear.of(variable) * Factor(found.sign))

    def weigh(self, expression: Any, weight: Linear) -> None:
        """Add ⟨weight, expression⟩."""
        if not weight.terms or not expression.size:
            return
        if isinstance(expression, cp.Variable):
            self.variables[expression.id] = expression
            self.coefficients[expression.id] = self.coefficients.get(expression.id, Linear(weight.shape)) + weight
        elif not expression.variables() and kind(expression) not in ("addexpression", "negexpression", "promote"):
            if expression.parameters() or not expression.is_zero():
                self.constant += weight.dot(expression)
        elif kind(expression) == "power" and number_in(expression.p) == 0:
            self.constant += weight.total()
        elif isinstance(expression, AffAtom) and expression.is_atom_affine():
            for argument, its_weight in adjoint(expression, weight):
                self.weigh(argument, its_weight)
        elif (other := simpler(expression)) is not None:
            self.weigh(other, weight)
        else:
            self._weigh_atom(expression, weight)

    def _weigh_atom(self, atom: Any, weight: Linear) -> None:
        if (weight.is_constant or divides_by_weight(atom)) and not (counts := _counting(weight)).all():
            if divides_by_weight(atom) and counts.any():
                factor, array = weight.factored()
                return self.weigh(atom.copy([atom.args[0][counts]]), Linear.of(array[counts]) * factor)
            if not counts.any() and not atom.domain:
                return None
        alone = isinstance(atom.args[0], cp.Variable)
        letters = ("u", "v") if alone or not _has_offset(atom.args[0]) else ("beta", "u", "v")
        new = partial(self.names.of_atom, letters=letters)
        in_product = kind(atom) == "quadform" and identity(core(atom.args[1])) in self._multiplied
        found = conjugate(atom, weight, new, alone and not in_product) or Conic(atom, weight, new, self.names)
        self.conjugates.append(found)
        for argument, its_weight in zip(found.arguments, found.weights, strict=True):
            self.weigh(argument, its_weight)
        return None


def _counting(weight: Linear) -> Array:
    """Which entries of a weight are not always zero, as seen at random values of its multipliers and parameters."""
    array, random = weight.full(), np.random.default_rng(0)
    leaves = {leaf.id: cp.Constant(random.uniform(1, 2, leaf.shape)) for leaf in array.variables() + array.parameters()}
    return value_of(replaced(array, leaves)) != 0


def _has_offset(expression: Any) -> bool:
    """Whether it looks like a residual, whose multiplier is β by custom."""
    if kind(expression) == "addexpression" and any(arg.is_constant() for arg in expression.args):
        return True
    return isinstance(expression, AffAtom) and any(map(_has_offset, expression.args))


class Conic(Conjugate):
    """The conjugate of any other atom, as the dual of the cone program that CVXPY writes for it."""

    def __init__(self, atom: Any, weight: Linear, new: NewVariable, names: Names) -> None:
        self.atom, self.weight = atom, weight
        if kind(atom) in OPAQUE or not isinstance(atom, cp.atoms.atom.Atom):
            self.arguments = places = atom.variables()
            stated = atom
        else:
            self.arguments = [arg for arg in atom.args if arg.variables()]
            args = [cp.Variable(arg.shape) if arg.variables() else arg for arg in atom.args]
            stated, places = atom.copy(args), [arg for arg in args if isinstance(arg, cp.Variable)]
        self.variables = [new(argument.shape) for argument in self.arguments]

        height, self.inner = cp.Variable(atom.shape), Derivation(names)
        side = stated == height if stated.is_affine() else stated <= height if stated.is_convex() else stated >= height
        graph = cp.Problem(cp.Minimize(0), [side])
        if not graph.is_dpp():
            raise ValueError(f"The conjugate of {kind(atom)} cannot be derived with a cvxpy.Parameter in that place.")
        with CVXPY_LOCK:
            graph = Dcp2Cone().apply(restated(graph))[0]
        self.inner.weigh(height, weight)
        for place, variable in zip(places, self.variables, strict=True):
            self.inner.weigh(place, -Linear.of(variable))
        for constraint in [*graph.constraints, *(each for v in graph.variables() for _, each in implied(v))]:
            self.inner.constrain(kind(atom), constraint, partial(names.of_atom, letters=["z"]))

    def cost(self, u: Linear) -> Linear:
        return sum((each.cost(Linear.of(each.variables[0])) for each in self.inner.conjugates), -self.inner.constant)

    def limits(self, u: Linear) -> dict[str, Limit]:
        limits = [Limit(vanishing(coefficient)) for coefficient in self.inner.coefficients.values()]
        limits += [Limit(each.cone.constraint) for each in self.inner.multipliers if each.cone]
        limits += [
            limit for each in self.inner.conjugates for limit in each.limits(Linear.of(each.variables[0])).values()
        ]
        return {f"cone_{k + 1}": limit for k, limit in enumerate(limits)}


def vanishing(coefficient: Linear) -> cp.Constraint:
    """coefficient = 0, written so that its multiplier in the dual is the primal variable itself."""
    return cp.constraints.Equality(*(-coefficient).sides())


def derive(problem: cp.Problem, constraints: Mapping[str, Any], symbols: Mapping[str, str]) -> Derivation:
    """The Lagrangian of a problem. Of a maximisation, it is that of minimising minus the objective."""
    require_convex_objective(with_any_values(problem.objective))
    for name, constraint in constraints.items():
        require_convex(name, with_any_values(constraint))
    if not problem.is_dcp():
        raise ValueError("The problem is not convex for all values of its parameters. Give them signs, as nonneg=True.")
    every = dict(constraints)
    for variable in problem.variables():
        for ending, constraint in implied(variable):
            every[unused(f"{variable.name()}_{ending}", every)] = constraint

    multiplied = {identity(matrix) for part in (problem.objective, *every.values()) for matrix in _matrices(part)}
    derivation = Derivation(Names(leaves_of(problem), every, symbols), multiplied)
    derivation.weigh(
        problem.objective.expr, Linear.of() * Factor(-1.0 if isinstance(problem.objective, cp.Maximize) else 1.0)
    )
    for name, constraint in every.items():
        derivation.constrain(name, constraint, partial(derivation.names.of_constraint, name))
    return derivation


def _matrices(item: Any) -> list[Any]:
    """The square matrices that multiply something from the left."""
    found = [matrix for arg in item.args for matrix in _matrices(arg)]
    square = kind(item) == "mulexpression" and item.args[0].ndim == 2 and len(set(item.args[0].shape)) == 1
    return found + item.args[:square]
