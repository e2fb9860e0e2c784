"""A plain CVXPY problem whose outcome is known, and the judge of its answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .claims import RELATIVE, ZERO, Bracket, Wrong, check_certificate, check_value
from .objective import Array
from .regression import solve

AT_ZERO = 1e-2  # of a variable's unit: it stands in for the terms of a constraint such as x ≥ 0


@dataclass(frozen=True)
class Atom:
    """A convex function, in CVXPY and in NumPy. ``degree`` is that of its homogeneity, if any."""

    name: str
    expression: Callable[[Any], Any]
    value: Callable[[Array], float]
    gradient: Callable[[Array], Array]
    degree: int = 0


@dataclass(frozen=True, eq=False)
class Curve:
    """factor·atom(Ax + b), which as a constraint is at most ``high``."""

    atom: Atom
    A: Array
    b: Array
    factor: float = 1.0
    high: float = 0.0

    def expression(self, x: cp.Variable) -> Any:
        return self.factor * self.atom.expression(self.A @ x + self.b)

    def value(self, x: Array) -> float:
        return self.factor * self.atom.value(self.A @ x + self.b)

    def gradient(self, x: Array) -> Array:
        return self.factor * self.atom.gradient(self.A @ x + self.b) @ self.A

    def terms(self, x: Array) -> float:
        slopes = np.abs(self.factor * self.atom.gradient(self.A @ x + self.b))
        return abs(self.value(x)) + slopes @ (np.abs(self.A) @ np.abs(x) + np.abs(self.b))


@dataclass
class Program:
    """Minimise ½xᵀPx + qᵀx + constant + Σ costs, with low ≤ Ax ≤ high and the curved constraints.

    With ``sense`` −1 it is written as the maximisation of minus that. ``units`` is each variable's size.
    """

    q: Array
    A: Any
    low: Array
    high: Array
    units: Array
    P: Any = None
    constant: float = 0.0
    costs: list[Curve] = field(default_factory=list)
    curved: list[Curve] = field(default_factory=list)
    optimum: float = np.nan
    solution: Array | None = None
    sense: int = 1
    solver: str = "auto"
    expected: str = "optimal"
    verify: bool = False
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{len(self.q)} variables, {len(self.low)} rows, " + ", ".join(self.notes)

    @property
    def size(self) -> int:
        """How many numbers its matrices hold."""
        matrices = [self.q, self.A, self.P, *(curve.A for curve in self.costs + self.curved)]
        return sum(matrix.size for matrix in matrices if matrix is not None)

    def problem(self) -> cp.Problem:
        x = cp.Variable(len(self.q), name="x")
        objective = self.q @ x + self.constant + sum(cost.expression(x) for cost in self.costs)
        if self.P is not None:
            objective += cp.quad_form(x, cp.psd_wrap(self.P)) / 2
        equal = self.low == self.high
        above, below = np.isfinite(self.low) & ~equal, np.isfinite(self.high) & ~equal
        constraints = [self.A[equal] @ x == self.high[equal]] if equal.any() else []
        constraints += [self.A[above] @ x >= self.low[above]] if above.any() else []
        constraints += [self.A[below] @ x <= self.high[below]] if below.any() else []
        constraints += [curve.expression(x) <= curve.high for curve in self.curved]
        return cp.Problem(cp.Minimize(objective) if self.sense > 0 else cp.Maximize(-objective), constraints)

    def run(self) -> Any:
        return solve(self.problem(), self.solver)

    def value(self, x: Array) -> float:
        x = x.astype(np.longdouble)
        square = 0.0 if self.P is None else x @ (self.P @ x) / 2
        return float(square + self.q @ x + self.constant + sum(cost.value(x) for cost in self.costs))

    def terms(self, x: Array) -> float:
        """The size of what the objective adds up."""
        size = np.abs(x) + AT_ZERO * self.units
        square = 0.0 if self.P is None else size @ (abs(self.P) @ size) / 2
        return float(square + np.abs(self.q) @ size + abs(self.constant) + sum(cost.terms(x) for cost in self.costs))


def judge_program(case: Program, answer: Any) -> None:
    x = np.asarray(answer.variables["x"], float)
    rows = sparse.csr_array(case.A)
    violation = np.maximum(case.low - rows @ x, rows @ x - case.high)
    broken = ~(violation <= RELATIVE * (abs(rows) @ (np.abs(x) + AT_ZERO * case.units)))
    if broken.any():
        raise Wrong(f"row {broken.argmax()} is broken by {violation[broken.argmax()]:.3g}")
    for curve in case.curved:
        if not curve.value(x) - curve.high <= RELATIVE * curve.terms(x) < np.inf:
            raise Wrong(f"{curve.atom.name} is {curve.value(x):.9g}, above its bound of {curve.high:.9g}")
    rounding = ZERO * (case.terms(x if case.solution is None else case.solution) or 1.0)
    known = Bracket(case.optimum, case.optimum, rounding, 1e3 * rounding)
    value, certificate = case.value(x), answer.certificate
    check_value(value, known)
    for claimed in (certificate.primal_objective, answer.value):
        check_certificate(case.sense * claimed, case.sense * certificate.dual_objective, certificate.gap, value, known)
    if value < case.optimum - 10 * known.slack:
        raise Wrong(f"the objective is {value:.9g}, below the optimum of {case.optimum:.9g}")
