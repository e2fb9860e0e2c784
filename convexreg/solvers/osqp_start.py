"""A formulation's own problem, compiled by CVXPY, put in units that suit OSQP, and solved roughly."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..certificates.certificate import Certificate
from .backends import Compiled, call_osqp
from .history import Row
from .trace import Trace

# OSQP's accuracy and iterations. The polish needs little, so the second attempt is rarely made.
ATTEMPTS = ((1e-3, 200), (1e-7, 20_000))
PATIENCE = 2_000  # iterations after which the structured route, if it is allowed, is far quicker
EACH_ITERATE = 200  # a certificate costs many iterations, so after these a history has the bounds of only some

ByName = dict[str, Array]
Units = dict[str, Array | float]


def osqp_answers(
    problem: cp.Problem,
    constraints: Mapping[str, cp.Constraint],
    units: Units,
    origins: Mapping[str, float],
    trace: Trace,
    certified: Callable[[ByName, ByName], Certificate],
) -> Iterator[tuple[ByName, ByName]]:
    """The variables and the multipliers of OSQP's unchecked answer, and then of a more accurate one.

    OSQP sees each named variable less its origin, over its unit. ``origins["balance"]`` is that of the multiplier
    of the constraint of that name, and ``units["objective"]`` the size of one row's part of the objective.
    ``certified`` gives an iterate's bounds, for a history that wants them.
    """
    compiled = Compiled(problem, quadratic=True)
    program = compiled.program
    A, P, q, b = program.A.tocsc(copy=True), program.P.tocsc(copy=True), program.q, program.b
    first = next(step.var_offsets for step in reversed(compiled.inverse) if hasattr(step, "var_offsets"))
    variables = {variable.name(): variable for variable in problem.variables()}
    of_variable = {name: slice(first[v.id], first[v.id] + v.size) for name, v in variables.items()}
    of_constraint = _rows_of(constraints, program.n_equal, len(b))
    columns, x_origin, z_origin = np.zeros(len(q)), np.zeros(len(q)), np.zeros(len(b))
    for name, place in of_variable.items():
        columns[place].reshape(variables[name].shape[::-1])[...], x_origin[place] = units[name], origins.get(name, 0.0)
    if x_origin.any():
        q, b = q + P @ x_origin, b - A @ x_origin
    if origins.get("balance") and "balance" in constraints:
        z_origin[of_constraint["balance"]] = origins["balance"]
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

    def unscaled(x: Array, z: Array) -> tuple[Array, Array]:
        return x_origin + x * columns, z_origin + z * objective / rows

    def by_name(x: Array, z: Array) -> tuple[ByName, ByName]:
        return (
            {name: x[place].reshape(variables[name].shape, order="F") for name, place in of_variable.items()},
            {name: z[place].reshape(constraints[name].shape, order="F") for name, place in of_constraint.items()},
        )

    def watch(count: int, _: float, primal: float, dual: float, point: tuple[Array, Array] | None) -> None:
        assert trace.history is not None and point is not None
        x, z = unscaled(*point)
        if not trace.history.bounds:
            trace.history.rows.append(Row("osqp", trace.n_iter + count, (program.objective(x), primal, dual)))
        elif count <= EACH_ITERATE or not count % 25:
            trace.history.add("osqp", trace.n_iter + count, certified(*by_name(x, z)))

    for accuracy, iterations in ATTEMPTS:
        iterations = trace.allowance(iterations if trace.options.solver == "osqp" else min(iterations, PATIENCE))
        if (point := call_osqp(scaled, accuracy, iterations, None if trace.history is None else watch)) is not None:
            trace.n_iter += point.iterations
            yield by_name(*unscaled(point.x, point.z))


def _rows_of(constraints: Mapping[str, cp.Constraint], n_equal: int, n_rows: int) -> dict[str, slice]:
    """CVXPY puts the equations first. Within each kind it keeps the order, after the rows that it adds."""
    ends, places = {True: n_equal, False: n_rows}, {}
    for name, constraint in reversed(list(constraints.items())):
        kind = isinstance(constraint, cp.constraints.Equality)
        places[name] = slice(ends[kind] - constraint.size, ends[kind])
        ends[kind] -= constraint.size
    return places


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
