"""A CVXPY problem with names."""

import threading
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from ..data import Data
from ..design import Design
from ..losses import Objective
from .convexity import require_convex
from .latex import problem_latex

CVXPY_LOCK = threading.RLock()  # CVXPY keeps global state while it compiles


@dataclass(frozen=True)
class Source:
    """The same problem as plain arrays, which is what lets ``cr.solve`` certify it from the data."""

    data: Data
    design: Design
    objective: Objective
    intercept: bool


class Formulation:
    """An explicit optimization problem.

    Attributes
    ----------
    problem : cvxpy.Problem
        Solve it as it stands, or hand the formulation to ``cr.solve`` for a checked answer.
    variables : dict of str to cvxpy.Variable
    constraints : dict of str to cvxpy.Constraint

    Examples
    --------
    >>> import convexreg as cr
    >>> f = cr.formulations.least_squares([-2, 1, 4], [1, 5, 6])
    >>> g = f.subject_to(gentle=f.variables["w"] <= 0.5)
    >>> round(cr.solve(g).value, 6), g.variables["w"].value.round(6)
    (3.5, array([0.5]))
    """

    def __init__(self, objective: Any, constraints: dict[str, Any] | None = None, source: Source | None = None) -> None:
        self.constraints = dict(constraints or {})
        self.problem = cp.Problem(objective, list(self.constraints.values()))
        self.variables = {variable.name(): variable for variable in self.problem.variables()}
        self.source = source

    def subject_to(self, /, **constraints: Any) -> "Formulation":
        """A new formulation with these further named constraints, on the same variables."""
        for name, constraint in constraints.items():
            if name in self.constraints:
                raise ValueError(f"There already is a constraint named {name!r}. Choose another name.")
            require_convex(name, constraint)
        return Formulation(self.problem.objective, self.constraints | constraints)

    def load(self, values: dict[str, Any], multipliers: dict[str, Any]) -> "Formulation":
        """Put in a solution that was found elsewhere, by the names of the variables and constraints."""
        primal = {v.id: np.array(values[name], float).reshape(v.shape) for name, v in self.variables.items()}
        known = {name: c for name, c in self.constraints.items() if name in multipliers}
        dual = {c.id: np.array(multipliers[name], float).reshape(c.shape) for name, c in known.items()}
        self.problem.unpack(Solution(cp.OPTIMAL, None, primal, dual, {}))
        return self

    def latex(self) -> str:
        """The objective and the named constraints in LaTeX, with sizes and without the data."""
        return problem_latex(self.problem, self.constraints)

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}{list(v.shape) if v.shape else ''}" for name, v in self.variables.items())
        return f"Formulation(variables: {sizes}; constraints: {', '.join(self.constraints) or 'none'})"
