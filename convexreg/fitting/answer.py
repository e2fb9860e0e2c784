"""``cr.solve``: a checked answer to a formulation."""

from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

from .. import thresholds
from ..certificates.certificate import Certificate
from ..data import Data
from ..design import FeatureDesign
from ..features import Features
from ..formulations.formulation import DerivedDual, Formulation, Source, load, variables_by_name
from ..parameters import check_parameters
from ..solvers.as_written import solve_as_written, unload
from ..solvers.history import History
from ..solvers.trace import Options, Trace
from .fit import fit
from .named import named_values
from .recovery import primal_values
from .result import Dual, Fit
from .task import Task


@dataclass(frozen=True)
class Answer:
    """The optimal ``value``, the ``solver`` that found it, its ``certificate``, and the values by name.

    ``trace`` is the table of iterates, if ``cr.solve`` was asked for it.
    """

    value: float
    solver: str
    certificate: Certificate = field(repr=False)
    variables: dict[str, Any] = field(repr=False)
    multipliers: dict[str, Any] = field(repr=False)
    trace: pd.DataFrame | None = field(default=None, repr=False, compare=False)


def solve(
    formulation: Formulation | cp.Problem, tol: float = 1e-9, *, solver: str = "auto", trace: bool = False
) -> Answer:
    """Solve a formulation, check the answer, and fill in its variables and dual values.

    The problem is compiled as it is written, and OSQP solves it in other units at most. That answer is polished,
    and then certified.

    Parameters
    ----------
    formulation : Formulation or cvxpy.Problem
    tol : float
        The relative duality gap that the certificate asks for.
    solver : {"auto", "osqp", "structured"}
        ``"structured"`` takes only a formulation as the library made it. ``"auto"`` gives it such a formulation of
        over 1,000 rows, or one for which OSQP's answer fails. For any other QP ``"auto"`` starts with a short run
        of OSQP, or above 1,000 rows with an interior point method. It turns to Clarabel if the problem is no QP or
        that answer fails. The answer's ``solver`` names the one whose point was polished.
    trace : bool
        Whether to record the iterates. The answer's ``trace`` is then a DataFrame with a row for each: its
        ``objective``, ``primal_residual`` and ``dual_residual``, and the ``step`` that made it, such as ``"osqp"``.
        The last row is the ``"polish"``, which is the answer. Recording does not change the solve.

    Raises
    ------
    InfeasibleError
        If constraints conflict. It names them.
    UnboundedError
        If the objective has no bound.
    ConvergenceError
        If no answer passes.

    Examples
    --------
    >>> import convexreg as cr
    >>> f = cr.formulations.svr_primal([0, 1, 2], [0, 1, 2], C=10, epsilon=0.1)
    >>> answer = cr.solve(f)
    >>> answer.certificate.ok, f.variables["w"].value.round(9)
    (True, array([0.9]))
    >>> list(cr.solve(f, solver="osqp", trace=True).trace["step"].unique())
    ['osqp', 'polish']
    """
    check_parameters(tol=tol, solver=solver)
    if not isinstance(formulation, Formulation | cp.Problem):
        raise TypeError(f"cr.solve takes a formulation or a cvxpy.Problem; got {type(formulation).__name__}.")
    problem = formulation if isinstance(formulation, cp.Problem) else formulation.problem
    names = {c.id: name for name, c in formulation.constraints.items()} if problem is not formulation else {}
    constraints = {names.get(c.id, f"constraint {k + 1}"): c for k, c in enumerate(problem.constraints)}
    variables, run = variables_by_name(problem), Trace(Options(solver, tol), history=History() if trace else None)
    sign = unit = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
    as_dual = False
    if isinstance(formulation, Formulation) and formulation.source is not None:
        result = _from_source(formulation, formulation.source, run)
        certificate, solver, as_dual = result.certificate, result.solver, "w" not in variables
        sign, unit = 1.0, result.model.unit if isinstance(result.evidence, Dual) else np.nan
    elif solver == "structured":
        raise ValueError(
            "solver='structured' takes only a formulation as the library made it, with numbers for its parameters. "
            "Use solver='auto', or give the constraints to an estimator."
        )
    else:
        certificate, solver = solve_as_written(problem, constraints, run)
    values = {name: variable.value for name, variable in variables.items()}
    if isinstance(formulation, DerivedDual):
        values |= primal_values(formulation, certificate, lambda primal: solve(primal, tol).variables) | values
    value, multipliers = float(problem.value), {name: c.dual_value for name, c in constraints.items()}
    table = run.history and run.history.residuals(certificate, value, sign, unit, as_dual)
    return Answer(value, solver, certificate, values, multipliers, table)


def _from_source(formulation: Formulation, source: Source, trace: Trace) -> Fit:
    """A library formulation, whose answer is polished and certified on the arrays that it was made from."""
    design, data, options = source.design, source.design.data, trace.options
    if data.kept is not None:
        design = (design if getattr(design, "repair", None) is None else design.explicit()).take(data.kept)
    by_osqp = options.solver == "osqp" or options.solver == "auto" and len(data.y) <= thresholds.TEXTBOOK_ROWS
    try:
        result = replace(fit(Task(source.model, design, trace, None, formulation if by_osqp else None)), data=data)
    except BaseException:
        unload(formulation.problem)
        raise
    if isinstance(source.design, FeatureDesign):  # the features are the formulation's X
        function = Features().function(np.asarray(result.w), result.function.b)
        result = replace(result, function=function, data=Data(source.design.matrix, data.y, data.weight))
    values = named_values(result, result.w)
    load(formulation, values, values, certified=True)
    return result
