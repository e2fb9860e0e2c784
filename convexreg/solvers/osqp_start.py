"""A formulation's own problem, compiled by CVXPY, put in units that suit OSQP, and solved roughly."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..formulations.formulation import Formulation
from .backends import Compiled, Iterate, call_osqp
from .run import Run

# OSQP's accuracy and iterations. The finish needs little, so the second attempt is rarely made.
ATTEMPTS = ((1e-3, 400), (1e-7, 20_000))


def osqp_answers(
    formulation: Formulation, units: Mapping[str, Array | float], origins: Mapping[str, float], run: Run
) -> Iterator[Formulation]:
    """The formulation with OSQP's unchecked answer loaded, and then with a more accurate one.

    OSQP sees each named variable less its origin, over its unit. ``origins["balance"]`` is that of the multiplier
    of the constraint of that name, and ``units["objective"]`` the size of one row's part of the objective.
    """
    compiled = Compiled(formulation.problem, quadratic=True)
    program = compiled.program
    A, P, q, b = program.A.tocsc(copy=True), program.P.tocsc(copy=True), program.q, program.b
    first = next(step.var_offsets for step in reversed(compiled.inverse) if hasattr(step, "var_offsets"))
    columns, x_origin, z_origin = np.zeros(len(q)), np.zeros(len(q)), np.zeros(len(b))
    for name, variable in formulation.variables.items():
        place = slice(first[variable.id], first[variable.id] + variable.size)
        columns[place], x_origin[place] = np.resize(units[name], variable.size), origins.get(name, 0.0)
    if x_origin.any():
        q, b = q + P @ x_origin, b - A @ x_origin
    if origins.get("balance") and "balance" in formulation.constraints:
        z_origin[program.n_equal - _equations_from(formulation, "balance")] = origins["balance"]
        q = q + A.T @ z_origin

    column_of = np.repeat(np.arange(len(q)), np.diff(A.indptr))
    added = columns == 0
    rows, columns = _all_units(np.abs(A.data), A.indices, column_of, columns, b)
    if len(steep := (added & (P.diagonal() * columns**2 > units["objective"])).nonzero()[0]):
        columns[steep] = np.sqrt(units["objective"] / P.diagonal()[steep])
    A.data *= columns[column_of] / rows[A.indices]
    P.data *= np.repeat(columns, np.diff(P.indptr)) * columns[P.indices]
    q = q * columns
    objective = max(_mean_size(q), _mean_size(P.diagonal())) or 1.0
    P.data /= objective
    scaled = replace(program, P=P, q=q / objective, A=A, b=b / rows)

    for accuracy, iterations in ATTEMPTS:
        if (point := call_osqp(scaled, accuracy, run.allowance(iterations))) is not None:
            run.n_iter += point.iterations
            compiled.load(
                Iterate(x_origin + point.x * columns, z_origin + point.z * objective / rows, point.iterations)
            )
            yield formulation


def _equations_from(formulation: Formulation, name: str) -> int:
    """How many equations there are from this one on. CVXPY keeps their order, after those that it adds."""
    names = list(formulation.constraints)
    later = [formulation.constraints[other] for other in names[names.index(name) :]]
    return sum(constraint.size for constraint in later if isinstance(constraint, cp.constraints.Equality))


def _all_units(entries: Array, row_of: Array, column_of: Array, columns: Array, b: Array) -> tuple[Array, Array]:
    """A unit for each row, which is its largest term, and for each variable that CVXPY added, from its rows."""
    rows = np.zeros(len(b))
    np.maximum.at(rows, row_of, entries * columns[column_of])
    if not (named := columns > 0).all():
        added, found = ~named[column_of] & (entries > 0), np.zeros(len(columns))
        reach = np.where(rows > 0, rows, np.abs(b))
        np.maximum.at(found, column_of[added], reach[row_of[added]] / entries[added])
        columns = np.where(named, columns, np.where(found > 0, found, 1.0))
        np.maximum.at(rows, row_of[added], entries[added] * columns[column_of[added]])
    return np.where(rows > 0, rows, 1.0), columns


def _mean_size(values: Array) -> float:
    return float(np.abs(values).sum() / max(np.count_nonzero(values), 1))
