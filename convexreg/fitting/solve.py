"""``cr.solve``: a checked answer to a formulation."""

from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp

from ..certificates.certificate import Certificate
from ..data import Data
from ..design import FeatureDesign
from ..formulations.formulation import Formulation, Source
from ..parameters import check_parameters
from ..solvers.explicit import solve_as_written
from ..solvers.run import Run
from .fit import fit
from .fitted import Fitted
from .named import named_values
from .records import Training


@dataclass(frozen=True)
class Answer:
    """The optimal ``value``, the ``solver`` that found it, its ``certificate``, and the values by name."""

    value: float
    solver: str
    certificate: Certificate = field(repr=False)
    variables: dict[str, Any] = field(repr=False)
    multipliers: dict[str, Any] = field(repr=False)


def solve(formulation: Formulation | cp.Problem, tol: float = 1e-9) -> Answer:
    """Solve a formulation, check the answer, and fill in its variables and dual values.

    A formulation as the library made it is certified from its data, like a fit. One that was extended, and any
    other CVXPY problem, is rescaled, solved by OSQP (by Clarabel if that fails or it is no QP), and judged by
    its KKT residuals.

    Raises
    ------
    InfeasibleError
        If constraints conflict. It names them.
    ConvergenceError
        If no answer passes.

    Examples
    --------
    >>> import convexreg as cr
    >>> f = cr.formulations.svr_primal([0, 1, 2], [0, 1, 2], C=10, epsilon=0.1)
    >>> answer = cr.solve(f)
    >>> answer.certificate.ok, f.variables["w"].value.round(9)
    (True, array([0.9]))
    """
    check_parameters(tol=tol)
    if not isinstance(formulation, Formulation | cp.Problem):
        raise TypeError(f"cr.solve takes a formulation or a cvxpy.Problem; got {type(formulation).__name__}.")
    problem = formulation if isinstance(formulation, cp.Problem) else formulation.problem
    names = {c.id: name for name, c in formulation.constraints.items()} if problem is not formulation else {}
    constraints = {names.get(c.id, f"constraint {k + 1}"): c for k, c in enumerate(problem.constraints)}
    if isinstance(formulation, Formulation) and formulation.source is not None:
        certificate, solver = _from_source(formulation, formulation.source, tol)
    else:
        certificate, solver = solve_as_written(problem, constraints, Run(tol=tol))
    variables = {variable.name(): variable.value for variable in problem.variables()}
    return Answer(
        float(problem.value), solver, certificate, variables, {n: c.dual_value for n, c in constraints.items()}
    )


def _from_source(formulation: Formulation, source: Source, tol: float) -> tuple[Certificate, str]:
    data, design = source.data, source.design
    if data.kept is not None:
        design = (design if getattr(design, "repair", None) is None else design.explicit()).take(data.kept)
    active = data if data.kept is None else data.take(data.kept)
    result = fit(Training(active, design, source.intercept), source.objective, Run(tol=tol))
    if isinstance(source.design, FeatureDesign):  # the features are the formulation's X
        data = Data(source.design.matrix, data.y, data.weight)
    values = named_values(Fitted(data, result, source.intercept), result.w)
    formulation.load(values, values)
    return result.certificate, result.solver
