"""A problem solved along one of its parameters, each solve starting from the last."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

from .. import thresholds
from ..arrays import Array
from ..data import shortlist
from ..errors import ConvergenceError
from ..lazy import cached_property
from ..parameters import check_parameters
from ..threads import own_threads
from .as_written import COMPARISON, Series, require_solvable, solve_or_refuse
from .backends import Compiled
from .conic.restating import restated
from .labels import entry_labels
from .trace import Options, Trace

EXTREME = 2.0**300  # a power of two, so that multiplying and dividing by it round nothing


def sweep(problem: cp.Problem, constraints: Mapping[str, Any], parameter: Any, values: Any, tol: float) -> pd.DataFrame:
    """A row for each value: the ``objective``, each entry of each variable, and the price of each scalar comparison."""
    check_parameters(tol=tol)
    parameter = _parameter(problem, parameter)
    values = _values(parameter, values)
    problem = cp.Problem(problem.objective, problem.constraints)  # the user's own keeps its status and its value
    variables = problem.variables()
    rows: list[Array] = []
    priced = {name: c for name, c in constraints.items() if isinstance(c, COMPARISON) and c.size == 1 and c.variables()}
    signs = [_price_sign(problem, constraint) for constraint in priced.values()]
    with _restoring(problem, parameter), own_threads:
        few = sum(each.size for each in problem.parameters()) <= thresholds.MAX_PARAMETER_ENTRIES
        series = Series(_Compiler(problem, parameter) if few and problem.is_dpp() else None)
        for value in values:
            try:
                parameter.value = value
                if not rows or not np.isfinite(value).all():
                    require_solvable(problem, constraints)
                solve_or_refuse(problem, constraints, Trace(Options(tol=tol)), series)
            except (ValueError, ConvergenceError) as error:
                error.args = (f"At {parameter.name()} = {_shown(value)}: {error}",)
                raise
            prices = [sign * np.ravel(c.dual_value) + 0.0 for sign, c in zip(signs, priced.values(), strict=True)]
            rows.append(np.concatenate([[problem.value], *map(_entries, variables), *prices]))
    entries = [label for variable in variables for label in entry_labels(variable.name(), variable.shape)]
    index = [tuple(value.ravel().tolist()) for value in values] if parameter.shape else values
    return pd.DataFrame(
        np.array(rows),
        pd.Index(index, name=parameter.name(), tupleize_cols=False),
        ["objective", *entries, *(f"{name} price" for name in priced)],
    )


class _Compiler:
    """The program at the parameter's present value, for a problem that follows CVXPY's DPP rules.

    Those make each entry an affine function of the parameter. For a scalar, a tiny value shows each constant and a
    huge one each slope, both to the last digit, and no further value needs CVXPY.
    """

    def __init__(self, problem: cp.Problem, parameter: Any) -> None:
        self.problem, self.parameter = problem, parameter

    def __call__(self) -> Compiled:
        value = self.parameter.value
        if self.parameter.shape or not EXTREME**-0.5 < abs(value) < EXTREME**0.5 or self._line is None:
            return Compiled(self.problem, quadratic=False, keep=True)
        compiled, changes = copy(self._line[0]), {}
        for name, slope in self._line[1].items():
            part = getattr(compiled.program, name)
            if name in "PA":
                changes[name] = sparse.csc_array((part.data + value * slope, part.indices, part.indptr), part.shape)
            else:
                changes[name] = part + value * slope
        compiled.program = replace(compiled.program, **changes)
        return compiled

    @cached_property
    def _line(self) -> tuple[Compiled, dict[str, Array]] | None:
        """The program at next to zero, and the slopes that are not zero, unless its form depends on the value."""
        if restated(self.problem) is not self.problem or not all(c.variables() for c in self.problem.constraints):
            return None
        if any(isinstance(each, cp.CallbackParam) for each in self.problem.parameters()):  # any function of the value
            return None
        given, found = self.parameter.value, []
        for value in (given, 1 / EXTREME, EXTREME):  # CVXPY first sees a value that the parameter allows
            self.parameter.save_value(np.array(value))
            found.append(Compiled(self.problem, quadratic=False, keep=True))
        self.parameter.save_value(given)
        if not all(each.turn is None and each.real.all() and each.program.is_finite for each in found):
            return None
        slopes = {}
        for name in ("P", "q", "constant", "A", "b"):
            low, high = getattr(found[1].program, name), getattr(found[2].program, name)
            if name in "PA":
                alike = np.array_equal(low.indices, high.indices) and np.array_equal(low.indptr, high.indptr)
                if not alike or low.format != "csc" or not low.has_canonical_format:  # or SciPy may reorder it
                    return None
                low, high = low.data, high.data
            if np.any(slope := (high - low) / EXTREME):
                slopes[name] = slope
        return found[1], slopes


def _parameter(problem: cp.Problem, given: Any) -> Any:
    own = problem.parameters()
    if not isinstance(given, str | cp.Parameter):
        raise TypeError(f"sweep takes a cvxpy.Parameter or its name; got {type(given).__name__}.")
    name = given if isinstance(given, str) else given.name()
    found = [each for each in own if each is given or isinstance(given, str) and each.name() == name]
    if len(found) > 1:
        raise ValueError(f"Several parameters are named {name!r}. Pass the cvxpy.Parameter itself.")
    if not found:
        remedy = f"It has {shortlist([each.name() for each in own])}." if own else "Write it with a cvxpy.Parameter."
        raise ValueError(f"The parameter {name!r} is not in this formulation. {remedy}")
    return found[0]


def _values(parameter: Any, given: Any) -> Array:
    wanted = f"values must be a list of {f'arrays of shape {parameter.shape}' if parameter.shape else 'numbers'}"
    try:
        values = np.array(list(given), float)
    except (TypeError, ValueError):
        raise ValueError(f"{wanted}; got {given!r:.60}.") from None
    if not len(values) or values.shape[1:] != parameter.shape:
        raise ValueError(f"{wanted}, and not empty; got shape {values.shape}.")
    return values


def _entries(variable: Any) -> Array:
    return np.ravel(variable.value.toarray() if sparse.issparse(variable.value) else variable.value, "F")


def _shown(value: Array) -> str:
    return np.array2string(value, threshold=8, separator=", ") if value.shape else f"{value:.12g}"


def _price_sign(problem: cp.Problem, constraint: Any) -> float:
    """Times the multiplier, the change of the optimum as the constant side rises, or else the larger one."""
    sign = 1.0 if constraint.args[0].is_constant() else -1.0
    return -sign if isinstance(problem.objective, cp.Maximize) else sign


@contextmanager
def _restoring(problem: cp.Problem, parameter: Any) -> Iterator[None]:
    """Leave the parameter, the variables and the multipliers as they were."""
    leaves = [parameter, *problem.variables(), *(z for c in problem.constraints for z in c.dual_variables)]
    before = [leaf.value for leaf in leaves]
    try:
        yield
    finally:
        for leaf, value in zip(leaves, before, strict=True):
            leaf.save_value(value)
