"""A model with a loss that the user wrote, or a nonlinear constraint, solved as it was written."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..arrays import EPS, Array
from ..certificates.certificate import COARSEST_FLOOR, SAFETY, ZERO, Certificate, from_gap
from ..certificates.fenchel import Solution
from ..constraints.constraint_set import Named
from ..constraints.variables import Variables
from ..convexity import require_convex_objective
from ..errors import ConvergenceError
from ..formulations.general import box_primal, model_expression
from ..limits import require_explicit
from ..losses import CvxpyLoss
from ..model import Model
from ..penalties import CvxpyPenalty
from ..problem import Point, Problem
from ..solvers.as_written import Series, refuse_unbounded, solve_checked
from ..solvers.conditioning import conditioned
from ..solvers.conflict import refuse_conflict
from ..solvers.trace import Trace
from ..targets import scale
from .layout import Layout
from .prices import solver_price
from .result import Price
from .task import mismatch


def through_cvxpy(
    problem: Problem, layout: Layout, theta: cp.Variable, v: Variables, named: list[Named], trace: Trace
) -> tuple[Solution, tuple[Price, ...]]:
    """The best point for ``theta``, and the prices. ``v`` has the coefficients as the user's penalty sees them."""
    model = layout.model
    trace.record("form", "as written")
    require_explicit(len(problem.y), len(problem.ridge), problem.A.size + 4 * len(problem.y))
    constraints, basis = [item.constraint for item in named], None
    given, problem = problem, problem if problem.unfitted is None else _without_remainders(problem)
    if not (model.lowerable or named or model.term.penalties):
        reduction = conditioned(problem)  # only the residuals matter, so take the θ of least norm
        problem, basis = reduction.problem, reduction.basis
        theta = cp.Variable(len(problem.ridge))
    residual = cp.Variable(len(problem.y))
    link = problem.y - problem.A @ theta == residual  # its multipliers are the rows' β
    if model.lowerable:
        objective, own = box_primal(problem, theta, residual)
    else:
        own = []
        objective = model_expression(model, residual, v.coef, layout.design.data.weight)
    explicit = cp.Problem(cp.Minimize(objective), [link, *own, *constraints])
    if not model.lowerable:
        require_convex_objective(explicit.objective)

    def rounding() -> float:
        """What the rounding of the residuals' terms, which on nearly equal columns are large, does to the loss."""
        if model.lowerable or model.term.penalties:
            return 0.0
        terms = abs(given.A) @ np.abs(theta.value if basis is None else basis @ theta.value)
        moved = residual.value + SAFETY * EPS * (terms + np.abs(given.y)) * np.sign(residual.value)
        change = abs(_value_at(objective, residual, moved) - objective.value)
        if abs(objective.value) <= change < np.inf:  # an exact fit
            return float(change)
        return 0.0 if basis is None else EPS * float(np.abs(link.dual_value) @ terms)

    own_trace = replace(trace, options=replace(trace.options, solver="auto"))  # solver= is for the library's problems
    answer = solve_checked(explicit, own_trace, centred=True, rounding=rounding, series=Series())
    trace.n_iter = own_trace.n_iter
    if answer is None or not answer.certificate.ok and not trace.exhausted:
        refuse_conflict({item.name: item.constraint for item in named})
        refuse_unbounded(explicit)
    if answer is None:
        raise ConvergenceError(
            "Neither OSQP nor Clarabel found an optimum. The objective may be unbounded below, or have no "
            "point in its domain. If neither, standardise X and y."
        )
    point = Point(np.array(link.dual_value), np.array(theta.value))
    if model.lowerable:
        point = problem.snapped(point)
    if basis is not None:
        point = Point(point.beta, basis @ point.theta)
    prices = tuple(solver_price(item, theta, problem.theta_reach, model.unit) for item in named)
    if given.unfitted is None:
        certificate = _on_true_residuals(answer.certificate, given, point, objective, residual)
    else:
        certificate = _on_factor(answer.certificate, given, point, given.unfitted)
    trace.record("start", answer.solver, certificate)
    if not model.lowerable and certificate.ok and basis is None:
        _require_values(model, layout.design.data.weight, residual, v.coef)
    return Solution(point, certificate, given.residual(point), 0.0, answer.solver), prices


def _require_values(model: Model, weight: Array, residual: cp.Variable, coef: cp.Expression) -> None:
    """Hold each part that has a formula for its ``value`` against the expression that was minimised."""
    parts = [
        (p.value(coef.value), p.expression(coef).value) for p in model.term.penalties if type(p) is not CvxpyPenalty
    ]
    if not isinstance(model.loss, CvxpyLoss):
        parts.append((float(weight @ model.loss(residual.value)), weight @ model.loss.expression(residual).value))
    for value, expressed in parts:
        if not abs(value - expressed) <= COARSEST_FLOOR * sum(abs(part) for _, part in parts):
            raise mismatch(value, expressed)


def _value_at(objective: cp.Expression, residual: cp.Variable, other: Array) -> float:
    solved = residual.value
    residual.save_value(other)
    with np.errstate(all="ignore"):
        value = float(objective.value)
    residual.save_value(solved)
    return value


def _without_remainders(problem: Problem) -> Problem:
    """A factor with zeros where QR left only the rounding of a dependent column, which huge coefficients could fit."""
    of_data = problem.q[:, None] > 0
    uncentred = np.hypot(np.linalg.norm(problem.A * of_data, axis=0), problem.column_offset * of_data.sum() ** 0.5)
    return replace(problem, A=np.where(of_data & (np.abs(problem.A) <= SAFETY * EPS * uncentred), 0.0, problem.A))


def _on_factor(certificate: Certificate, problem: Problem, point: Point, unfitted: float) -> Certificate:
    """The certificate with the rounding in a factor of the rows, which fails it if that is too coarse.

    A solver seeks out whatever rounding lowers the objective, so the whole bound counts, and not its typical size.
    """
    noise, softness = SAFETY * problem.rounding(point), 1 / problem.q[problem.q > 0]
    noise += float(np.linalg.norm((problem.A - _without_remainders(problem).A) @ point.theta))
    floor = noise * float(np.linalg.norm(problem.residual(point)[problem.q > 0] * softness)) + noise**2 * softness.sum()
    of_rounding = from_gap(certificate.primal_objective, 0.0, floor, certificate.tol, unfitted=unfitted)
    share = max(certificate.floor, of_rounding.floor)
    if of_rounding.floor > max(COARSEST_FLOOR, certificate.tol):
        return replace(certificate, gap=max(certificate.gap, of_rounding.floor), floor=share)
    return replace(certificate, floor=share) if certificate.ok else certificate


def _on_true_residuals(
    certificate: Certificate, problem: Problem, point: Point, objective: cp.Expression, residual: cp.Variable
) -> Certificate:
    """The certificate, unless the coefficients do not give the residuals that were solved for.

    Those are variables of their own, tied to the coefficients only to the rounding of their terms. An exact fit
    has no objective to compare, so its residuals are compared, wherever the loss has them.
    """
    true = problem.residual(point)
    size = (scale(problem.y, problem.target_offset) or 1.0) + np.abs(problem.y) + np.abs(true)
    exact = certificate.as_exact or not certificate.primal_objective
    if not certificate.ok or exact and (np.abs(true - residual.value) <= ZERO * size).all():
        return certificate
    value = _value_at(objective, residual, true)
    error = abs(value - certificate.primal_objective)
    if error <= max(COARSEST_FLOOR, certificate.tol) * abs(value) or not np.isfinite(value) or not value:
        return certificate  # rounding may leave the domain of a loss, or of a dead zone that holds every row
    return replace(certificate, primal_objective=value, gap=error / abs(value), floor=error / abs(value))
