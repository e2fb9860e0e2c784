"""A user's constraints on a problem.

Linear constraints become further rows of the solvers' problem, so they get the same finish and certificate as
the data. Anything else, and a loss that the user wrote, goes through CVXPY.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array, dense
from ..certificate import Certificate, certify
from ..constraints.rules import Named, Rules
from ..constraints.variables import Variables
from ..design import FeatureDesign
from ..errors import ConvergenceError
from ..formulations.formulation import CVXPY_LOCK
from ..formulations.general import box_primal, user_objective
from ..limits import require_explicit
from ..problem import Problem, Solution
from ..solvers.choice import Solved, solve
from ..solvers.conditioning import conditioned
from ..solvers.explicit import refuse_conflict, solve_checked
from ..solvers.run import Run
from .frame import Frame
from .records import Price, Training, term_names

ON_BOUND = 1e-10  # of the targets' spread: a constraint's row this near its bound is on it
NEAR_BOUND = 1e-6  # the same for an answer that rests on a solver's residuals
LINEAR = cp.constraints.Inequality | cp.constraints.Equality


def model_variables(training: Training, w: Any, b: Any, predict: Callable[[Any], Any]) -> Variables:
    """What a constraint sees of x ↦ φ(x)·w + b."""
    assert isinstance(training.design, FeatureDesign)
    features = training.design.features
    if (expansion := features.expansion()) is not None:
        w, b = expansion[1:] @ w, b + expansion[0] @ w
    terms = training.data.columns if features.is_linear else term_names(features, training.data)
    return Variables(w if features.has_coefficients else None, b, predict, training.domain, terms)


@dataclass(frozen=True)
class Custom:
    """The loss and the penalty of a ConvexRegressor."""

    loss: Any
    penalty: Any


class Constrained:
    """Solves a problem under the rules of each of its curves, as often as their cuts grow."""

    def __init__(
        self, training: Training, frame: Frame, size: int, rules: tuple[Rules, ...], custom: Custom | None
    ) -> None:
        self.training, self.frame, self.rules, self.custom = training, frame, rules, custom
        self.theta = cp.Variable(size, name="theta")
        self.variables = [self._variables(curve) for curve in range(frame.n_curves)]
        self.stated = [
            named for rule, v in zip(rules, self.variables, strict=False) for named in rule.stated(v)
        ]
        self.coefficients: dict[str, tuple[Array, Array]] = {}
        self.prices: tuple[Price, ...] = ()

    def _variables(self, curve: int) -> Variables:
        frame, theta = self.frame, self.theta
        return model_variables(
            self.training, *frame.parts(theta, curve), lambda X: frame.rows(X, curve) @ theta + frame.offset
        )

    def solve(
        self, problem: Problem, run: Run, use_osqp: bool, warm: Solution | None
    ) -> tuple[Solved, Problem | None]:
        """The best point, and the problem that it solves if that has the solvers' own form."""
        named = self.stated + [
            cut for rule, v in zip(self.rules, self.variables, strict=False) for cut in rule.cuts(v)
        ]
        if self.custom is None and all(self._is_linear(item.constraint) for item in named):
            solved, extended = self._as_rows(problem, named, run, use_osqp, warm)
        else:
            solved, extended = self._through_cvxpy(problem, named, run), None
        if solved is None or not solved.certificate.ok and not run.exhausted:
            refuse_conflict({item.name: [item.constraint] for item in named})
        if solved is None:
            raise ConvergenceError(
                "Neither OSQP nor Clarabel found an optimum. The objective may be unbounded below, or have no point "
                "in its domain; if neither, standardise X and y."
            )
        return solved, extended

    def _is_linear(self, constraint: Any) -> bool:
        own = all(variable is self.theta for variable in constraint.variables())
        return own and isinstance(constraint, LINEAR) and constraint.expr.is_affine()

    def _affine(self, item: Named) -> tuple[Array, Array]:
        """G and h with the constraint's expression equal to G·θ + h."""
        if item.shape or item.name not in self.coefficients:
            with CVXPY_LOCK:
                self.theta.value, expression = np.zeros(self.theta.size), item.constraint.expr
                gradient = expression.grad.get(self.theta, np.zeros((self.theta.size, expression.size)))
            G = np.reshape(gradient if np.isscalar(gradient) else dense(gradient), (self.theta.size, -1)).T
            self.coefficients[item.name] = G, np.ravel(expression.value, order="F")
        return self.coefficients[item.name]

    def _as_rows(
        self, problem: Problem, named: list[Named], run: Run, use_osqp: bool, warm: Solution | None
    ) -> tuple[Solved, Problem]:
        pairs = [self._affine(item) for item in named] or [(np.zeros((0, self.theta.size)), np.zeros(0))]
        G, h = np.vstack([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])
        sizes = [item.constraint.expr.size for item in named]
        equality = np.repeat(
            [isinstance(item.constraint, cp.constraints.Equality) for item in named], sizes
        ).astype(bool)
        # Rows that vary about as much as those of the data, scaled by a power of two so that no digit changes.
        length = np.ldexp(1.0, np.frexp(np.linalg.norm(G * problem.theta_reach, axis=1) / problem.spread)[1])
        real = (h > -np.inf) & (G.any(axis=1) | (h > 0) | equality & (h != 0))  # the others always hold
        if np.isinf(h[real]).any():
            raise ValueError("A constraint has an infinite constant that no model can meet.")
        infinite = np.full(np.count_nonzero(real), np.inf)
        extended = problem.with_rows(
            (G / length[:, None])[real],
            (-h / length)[real],
            -infinite,
            np.where(equality[real], infinite, 0.0),
        )
        warm = warm if warm is not None and len(warm.beta) == len(extended.y) else None
        solved = solve(extended, run, use_osqp, warm)
        if solved.certificate.ok:
            solved = _on_exact_bounds(extended, solved, self.frame.n_rows * self.frame.n_curves, run.tol)

        multiplier, slack = np.zeros(len(h)), -(G @ solved.point.theta + h)
        multiplier[real] = -solved.point.beta[len(problem.y) :] / length[real] * self.frame.objective.unit
        binding = (multiplier != 0) | (np.abs(slack) <= ON_BOUND * problem.spread * length)
        columns = [np.split(values, np.cumsum(sizes)[:-1]) for values in (slack, binding, multiplier)]
        self.prices = tuple(_price(*row) for row in zip(named, *columns, strict=False))
        return solved, extended

    def _through_cvxpy(self, problem: Problem, named: list[Named], run: Run) -> Solved | None:
        require_explicit(*problem.A.shape, problem.A.size + 4 * len(problem.y))
        theta, constraints, basis = self.theta, [item.constraint for item in named], None
        if self.custom is not None and not named and self.custom.penalty is None:
            problem, basis = conditioned(problem)  # only the residuals matter, so take the θ of least norm
            theta = cp.Variable(len(problem.ridge))
        residual = cp.Variable(len(problem.y))
        link = problem.y - problem.A @ theta == residual  # its multipliers are the rows' β
        if self.custom is None:
            objective, own = box_primal(problem, theta, residual)
        else:
            coef, weight, own = self.variables[0].coef, self.training.data.weight, []
            objective = user_objective(self.custom.loss, self.custom.penalty, residual, coef, weight)
        explicit = cp.Problem(cp.Minimize(objective), [link, *own, *constraints])
        certificate, solver = solve_checked(explicit, run, load_any=True)
        if certificate is None:
            return None
        point = Solution(np.array(link.dual_value), np.array(theta.value))
        if self.custom is None:
            point = problem.snapped(point)
        if named:
            self.prices = self._solver_prices(named, point.theta, problem.theta_reach)
        return Solved(
            point if basis is None else Solution(point.beta, basis @ point.theta), certificate, solver
        )

    def _solver_prices(self, named: list[Named], value: Array, units: Array) -> tuple[Price, ...]:
        """A slack is nil if it is small beside what a typical change of θ would make of it."""
        prices = []
        for item in named:
            constraint, slacks = item.constraint, []
            for point in (value + units * np.cos(np.arange(len(value))), value):
                self.theta.value = point
                with np.errstate(all="ignore"):
                    slacks.append(
                        np.ravel(
                            -constraint.expr.value if isinstance(constraint, LINEAR) else np.nan, order="F"
                        )
                    )
            moved, slack = slacks
            multiplier = (
                np.ravel(constraint.dual_value, order="F") if isinstance(constraint, LINEAR) else slack
            )
            binding = ~(
                np.abs(slack) > NEAR_BOUND * np.nan_to_num(np.abs(moved - slack), nan=1.0, posinf=1.0)
            )
            prices.append(_price(item, slack, binding, multiplier * binding * self.frame.objective.unit))
        return tuple(prices)


def _price(item: Named, slack: Array, binding: Array, multiplier: Array) -> Price:
    """CVXPY stores both a <= b and b >= a as a − b ≤ 0, so a rise of b lowers the objective by the multiplier."""
    sides = item.constraint.args
    sign = 1.0 if sides[0].is_constant() and not sides[-1].is_constant() else -1.0
    return Price(
        item.name,
        item.labels,
        item.shape,
        np.where(binding & ~np.isnan(slack), 0.0, slack),
        binding,
        multiplier,
        sign,
    )


def _on_exact_bounds(problem: Problem, solved: Solved, n_data: int, tol: float) -> Solved:
    """Put each coefficient that rests on a bound, or on an L1 penalty's zero, exactly there."""
    rows = n_data + (problem.q[n_data:] == 0).nonzero()[0]
    A, theta = dense(problem.A[rows]), solved.point.theta.copy()
    resting = (np.count_nonzero(A, axis=1) == 1) & (
        np.abs(problem.y[rows] - A @ theta) <= ON_BOUND / 100 * problem.spread
    )
    places, columns = A[resting].nonzero()
    theta[columns] = problem.y[rows][resting] / A[resting][places, columns]
    point = replace(solved.point, theta=theta)
    certificate: Certificate = certify(problem, point, tol)
    return Solved(point, certificate, solved.solver) if certificate.ok else solved
