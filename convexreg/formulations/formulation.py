"""A CVXPY problem with names."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from ..convexity import require_convex
from ..data import shortlist
from ..design import Design
from ..model import Model
from .latex import problem_latex


@dataclass(frozen=True)
class Source:
    """The same problem as a model on a design, which is what lets ``cr.solve`` certify it from the data."""

    design: Design
    model: Model


def variables_by_name(problem: cp.Problem) -> dict[str, Any]:
    """The problem's variables. Answers are given by name, so two of one name are refused."""
    named: dict[str, Any] = {}
    for variable in problem.variables():
        if named.setdefault(variable.name(), variable) is not variable:
            raise ValueError(f"Two variables are named {variable.name()!r}. Give each its own name.")
    return named


class Formulation:
    """An explicit optimization problem. It cannot be edited: ``subject_to`` makes a new one.

    Attributes
    ----------
    problem : cvxpy.Problem
        Solve it as it stands, or hand the formulation to ``cr.solve`` for a checked answer.
    variables : mapping of str to cvxpy.Variable
    constraints : mapping of str to cvxpy.Constraint

    Examples
    --------
    >>> import convexreg as cr
    >>> f = cr.formulations.least_squares([-2, 1, 4], [1, 5, 6])
    >>> g = f.subject_to(gentle=f.variables["w"] <= 0.5)
    >>> round(cr.solve(g).value, 6), g.variables["w"].value.round(6)
    (3.5, array([0.5]))
    """

    def __init__(
        self, objective: Any, constraints: Mapping[str, Any] | None = None, source: Source | None = None
    ) -> None:
        self._constraints = dict(constraints or {})
        self._problem = cp.Problem(objective, list(self._constraints.values()))
        self._variables = variables_by_name(self._problem)
        self._source = source

    @property
    def problem(self) -> cp.Problem:
        return self._problem

    @property
    def variables(self) -> Mapping[str, Any]:
        return MappingProxyType(self._variables)

    @property
    def constraints(self) -> Mapping[str, Any]:
        return MappingProxyType(self._constraints)

    @property
    def source(self) -> Source | None:
        """The same problem as arrays, if this is a formulation as the library made it."""
        return self._source

    def subject_to(self, /, **constraints: Any) -> "Formulation":
        """A new formulation with these further named constraints, on the same variables."""
        for name, constraint in constraints.items():
            if name in self.constraints:
                raise ValueError(f"There already is a constraint named {name!r}. Choose another name.")
            require_convex(name, constraint)
        return Formulation(self.problem.objective, self._constraints | constraints)

    def with_objective(self, objective: Any) -> "Formulation":
        """A new formulation with this ``cvxpy.Minimize`` or ``cvxpy.Maximize``, under the same constraints."""
        return Formulation(objective, self._constraints)

    def without(self, *names: str) -> "Formulation":
        """A new formulation without the constraints of these names."""
        if unknown := [name for name in names if name not in self._constraints]:
            raise ValueError(
                f"There is no constraint {shortlist(unknown)}. They are {shortlist([*self._constraints])}."
            )
        return Formulation(self.problem.objective, {n: c for n, c in self._constraints.items() if n not in names})

    def qp(self) -> Any:
        """The matrices P, q, A, l and u that OSQP gets, labelled by variable and by constraint."""
        from ..solvers.qp import labelled_qp

        return labelled_qp(self.problem, self._constraints)

    def sweep(self, parameter: Any, values: Any, tol: float = 1e-9) -> Any:
        """A table of certified answers along a ``cvxpy.Parameter``, each solve starting from the last."""
        from ..solvers.parametric import sweep

        return sweep(self.problem, self._constraints, parameter, values, tol)

    def primal_values(self) -> dict[str, Any]:
        """For a solved dual, the variables of the problem that it was derived from."""
        return {}

    def load(self, values: Mapping[str, Any], multipliers: Mapping[str, Any] | None = None) -> "Formulation":
        """Put in a point that was found elsewhere, by the names of the variables and constraints.

        Nothing is checked, so ``problem.status`` is ``"user_limit"``, CVXPY's word for values with no claim.
        """
        return load(self, values, multipliers or {}, certified=False)

    def latex(self) -> str:
        """The objective and the named constraints in LaTeX, with sizes and without the data."""
        return problem_latex(self.problem, self._constraints)

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}{list(v.shape) if v.shape else ''}" for name, v in self.variables.items())
        return f"Formulation(variables: {sizes}; constraints: {', '.join(self.constraints) or 'none'})"


def load(
    formulation: Formulation, values: Mapping[str, Any], multipliers: Mapping[str, Any], certified: bool
) -> Formulation:
    """Put in values and multipliers by name. The status is "optimal" only for a point that is ``certified``."""
    if missing := [name for name in formulation.variables if name not in values]:
        raise ValueError(f"There is no value for the variables {shortlist(missing)}.")
    primal = {v.id: np.array(values[name], float).reshape(v.shape) for name, v in formulation.variables.items()}
    dual = {}
    for name, constraint in formulation.constraints.items():
        if name in multipliers:
            dual[constraint.id] = np.array(multipliers[name], float).reshape(constraint.shape)
        else:
            for multiplier in constraint.dual_variables:  # those of an earlier solve belong to another point
                multiplier.save_value(None)
    formulation.problem.unpack(Solution(cp.OPTIMAL if certified else cp.USER_LIMIT, None, primal, dual, {}))
    return formulation
