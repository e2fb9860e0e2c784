"""A CVXPY problem with names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from cvxpy.reductions.solution import Solution

from ..arrays import Array
from ..convexity import require_convex
from ..data import shortlist
from ..design import Design
from ..model import Model
from ..solvers.parametric import sweep
from ..solvers.qp import QP, labelled_qp
from .duality.conditions import Conditions, Lagrangian, conditions, lagrangian
from .duality.derivation import Derivation, derive
from .duality.dual import Dual
from .duality.point import load_known
from .latex import leaves_of, printer_like, problem_latex
from .trees import value_of, with_any_values
from .unicode import problem_text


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


def _by_name(constraints: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(constraints, Mapping | None) or not all(isinstance(name, str) for name in constraints or ()):
        raise TypeError('The constraints must be a dict with a name for each, such as {"budget": cp.sum(w) <= 1}.')
    named, seen = dict(constraints or {}), set()
    for name, constraint in named.items():
        if not isinstance(constraint, cp.Constraint):
            require_convex(name, constraint)
        if constraint.id in seen:  # each name needs a multiplier of its own
            named[name] = type(constraint)(*constraint.args, *constraint.get_data()[:-1])
        seen.add(constraint.id)
    return named


class Formulation:
    """An explicit optimization problem. It cannot be edited: each change makes a new one, on the same variables.

    Parameters
    ----------
    objective : cvxpy.Minimize or cvxpy.Maximize
    constraints : dict of str to cvxpy.Constraint, optional
    symbols : dict of str to str, optional
        The symbols of multipliers, as ``with_symbols`` takes them.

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
        self,
        objective: Any,
        constraints: Mapping[str, Any] | None = None,
        source: Source | None = None,
        *,
        symbols: Mapping[str, str] | None = None,
    ) -> None:
        self._constraints, self._symbols = _by_name(constraints), dict(symbols or {})
        if not isinstance(objective, cp.Minimize | cp.Maximize):
            raise TypeError(
                f"The objective must be cvxpy.Minimize(...) or cvxpy.Maximize(...); got {type(objective).__name__}."
            )
        self._require_constraints(self._symbols)
        if not all(isinstance(symbol, str) and symbol for symbol in self._symbols.values()):
            raise TypeError(f"Each symbol must be a name, such as 'mu' or 'alpha_star'; got {self._symbols}.")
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
            require_convex(name, with_any_values(constraint) if isinstance(constraint, cp.Constraint) else constraint)
        return Formulation(self.problem.objective, self._constraints | constraints, symbols=self._symbols)

    def with_objective(self, objective: Any) -> "Formulation":
        """A new formulation with this ``cvxpy.Minimize`` or ``cvxpy.Maximize``, under the same constraints."""
        return Formulation(objective, self._constraints, symbols=self._symbols)

    def without(self, *names: str) -> "Formulation":
        """A new formulation without the constraints of these names."""
        self._require_constraints(names)
        constraints = {name: each for name, each in self._constraints.items() if name not in names}
        symbols = {name: symbol for name, symbol in self._symbols.items() if name not in names}
        return Formulation(self.problem.objective, constraints, symbols=symbols)

    def with_symbols(self, /, **symbols: str) -> "Formulation":
        """The same problem, in which the multipliers of these constraints print as these symbols.

        A symbol is spelled as a variable's name is: ``"mu"`` or ``"μ"``, ``"alpha_star"``, ``"lambda2"``.
        """
        return Formulation(self.problem.objective, self._constraints, self._source, symbols=self._symbols | symbols)

    def _require_constraints(self, names: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in self._constraints]:
            known = shortlist(list(self._constraints)) or "none"
            raise ValueError(f"There is no constraint named {shortlist(unknown)}. The constraints are {known}.")

    def _derivation(self) -> Derivation:
        return derive(self.problem, self._constraints, self._symbols)

    def lagrangian(self) -> Lagrangian:
        """The objective plus each constraint times its multiplier, in the formulation's own symbols.

        Examples
        --------
        >>> x = cp.Variable(name="x")
        >>> Formulation(cp.Minimize(cp.square(x)), {"floor": x >= 1}).lagrangian()
        L(x; λ) =
          x²
          + λ (1 − x)  floor
        with λ ≥ 0
        """
        return lagrangian(self.problem, self._constraints, self._derivation())

    def kkt(self) -> Conditions:
        """The KKT conditions. Once the formulation is solved, each has its residual, which ``table`` lists.

        Examples
        --------
        >>> x = cp.Variable(name="x")
        >>> Formulation(cp.Minimize(cp.square(x)), {"floor": x >= 1}).kkt().table["condition"].tolist()
        ['2 x = λ', 'x ≥ 1', 'λ ≥ 0', 'λ (1 − x) = 0']
        """
        return conditions(self.problem, self._constraints, self._derivation())

    def dual(self) -> "DerivedDual":
        """The Lagrange dual, as a minimisation over variables that are named after the constraints.

        Its optimal value is minus that of a minimisation, and equal to that of a maximisation. ``cr.solve`` of it also
        gives this formulation's variables, by name.

        Examples
        --------
        >>> import convexreg as cr
        >>> dual = cr.formulations.svr_primal([0, 1, 2], [0, 1, 2], C=10, epsilon=0.1).dual()
        >>> list(dual.variables), cr.solve(dual).variables["w"].round(9)
        (['upper_tube', 'lower_tube'], array([0.9]))
        """
        return DerivedDual(self, Dual(self._derivation(), self.problem.variables()))

    def qp(self) -> QP:
        """The matrices P, q, A, l and u that OSQP gets, labelled by variable and by constraint.

        Examples
        --------
        >>> x = cp.Variable(2, name="x")
        >>> Formulation(cp.Minimize(cp.sum_squares(x)), {"floor": x >= 1}).qp().constraints
        {'floor': slice(0, 2, None)}
        """
        return labelled_qp(self.problem, self._constraints)

    def sweep(self, parameter: Any, values: Any, tol: float = 1e-9) -> pd.DataFrame:
        """Certified answers along a ``cvxpy.Parameter``, or one of that name, each solve starting from the last.

        The table has a row for each value, with the ``objective``, each entry of each variable, and the price of each
        scalar constraint. The parameter and the variables keep the values that they had.

        Examples
        --------
        >>> x, floor = cp.Variable(name="x"), cp.Parameter(name="floor")
        >>> Formulation(cp.Minimize(cp.square(x)), {"low": x >= floor}).sweep(floor, [1, 3]).round(9).to_dict("list")
        {'objective': [1.0, 9.0], 'x': [1.0, 3.0], 'low price': [2.0, 6.0]}
        """
        return sweep(self.problem, self._constraints, parameter, values, tol)

    def load(self, values: Mapping[str, Any], multipliers: Mapping[str, Any] | None = None) -> "Formulation":
        """Put in a point that was found elsewhere, by the names of the variables and constraints.

        Nothing is checked, so ``problem.status`` is ``"user_limit"``, CVXPY's word for values with no claim.
        """
        return load(self, values, multipliers or {}, certified=False)

    def latex(self) -> str:
        """The objective and the named constraints in LaTeX, with sizes and without the data."""
        return problem_latex(self.problem, self._constraints)

    def text(self) -> str:
        """The same for a terminal, without the sizes.

        Examples
        --------
        >>> x = cp.Variable(name="x")
        >>> print(Formulation(cp.Minimize(cp.square(x)), {"floor": x >= 1}).dual().text())
        minimise    ¼ λ² − λ
        subject to  λ ≥ 0  (floor_nonneg)
        """
        return problem_text(self.latex())

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}{list(v.shape) if v.shape else ''}" for name, v in self.variables.items())
        return f"Formulation(variables: {sizes}; constraints: {', '.join(self.constraints) or 'none'})"


class DerivedDual(Formulation):
    """A dual that knows its primal. A change to it makes a plain formulation, which is the dual of something else."""

    def __init__(self, primal: Formulation, dual: Dual) -> None:
        super().__init__(dual.objective, {name: limit.constraint for name, limit in dual.limits.items()})
        self.primal, self.derived = primal, dual

    def take_optimum(self, certified: bool) -> bool:
        """Load the point that the primal holds, unless that leaves something open, such as a subgradient."""
        load_known(self.derived.derivation)
        prices = {name: limit.price for name, limit in self.derived.limits.items() if limit.price is not None}
        values = {name: variable.value for name, variable in self.variables.items() if variable.value is not None}
        if len(prices) < len(self.constraints) or len(values) < len(self.variables):
            return False
        load(self, values, {name: value_of(price) for name, price in prices.items()}, certified)
        return True

    def latex(self) -> str:
        printer = printer_like(self.primal.problem, self.primal.constraints, leaves_of(self.problem))
        return problem_latex(self.problem, self.constraints, printer)


def on_own_variables(formulation: Formulation) -> Formulation:
    """The same problem, whose solve leaves the values of this one alone."""
    fresh = {id(v): cp.Variable(v.shape, name=name, **v.attributes) for name, v in formulation.variables.items()}
    constraints = {name: constraint.tree_copy(fresh) for name, constraint in formulation.constraints.items()}
    return Formulation(formulation.problem.objective.tree_copy(fresh), constraints, formulation.source)


def _shaped(value: Any, item: Any, name: str) -> Array:
    array = np.array(value.toarray() if hasattr(value, "toarray") else value, float)
    if array.size != item.size or array.ndim > 1 and array.squeeze().shape != tuple(n for n in item.shape if n != 1):
        raise ValueError(f"The value for {name!r} has the shape {array.shape}, and must have {item.shape}.")
    return array.reshape(item.shape)


def load(
    formulation: Formulation, values: Mapping[str, Any], multipliers: Mapping[str, Any], certified: bool
) -> Formulation:
    """Put in values and multipliers by name. The status is "optimal" only for a point that is ``certified``."""
    if missing := [name for name in formulation.variables if name not in values]:
        raise ValueError(f"There is no value for the variables {shortlist(missing)}.")
    primal = {v.id: _shaped(values[name], v, name) for name, v in formulation.variables.items()}
    dual = {}
    for name, constraint in formulation.constraints.items():
        given, parts = multipliers.get(name), constraint.dual_variables
        if given is not None and len(parts) == 1:
            dual[constraint.id] = _shaped(given, constraint, name)
        else:  # a cone has a part for each argument, and those of an earlier solve belong to another point
            for multiplier, value in zip(parts, [None] * len(parts) if given is None else given, strict=True):
                multiplier.save_value(value)
    formulation.problem.unpack(Solution(cp.OPTIMAL if certified else cp.USER_LIMIT, None, primal, dual, {}))
    return formulation
