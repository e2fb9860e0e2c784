"""A second proof for nearly dependent columns, on the user's own data and the coefficients that are returned."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..certificates.certificate import Certificate
from ..certificates.exact_residuals import certify_exactly
from ..certificates.fenchel import Solution
from ..design import FeatureDesign
from ..problem import Point, Problem
from ..solvers.conditioning import conditioned
from ..solvers.driver import OsqpPoints, solve
from ..solvers.trace import Trace
from .layout import Layout

MAX_PRODUCTS = 100_000_000  # rows × columns² that extra precision sums in a few seconds


def solve_resolving(
    problem: Problem, layout: Layout, trace: Trace, osqp: OsqpPoints | None, warm: Point | None
) -> Solution:
    """Solve a model's problem that has no constraints of the user's, with the second proof if it needs one."""
    solution = solve(problem, trace, osqp, warm)
    certificate = in_extra_precision(solution.certificate, layout, problem, solution.point)
    if certificate is solution.certificate:
        return solution
    trace.record("form", "extra precision", certificate)
    return replace(solution, certificate=certificate)


def in_extra_precision(certificate: Certificate, layout: Layout, problem: Problem, point: Point) -> Certificate:
    """The certificate of a model without constraints, or one that passes if rounding left this one unresolved.

    Centring rounds X, y and the intercept by as much as is to be resolved, so the proof is of the uncentred problem.
    """
    design, y, (n, d) = layout.design, layout.design.data.y, problem.A.shape
    if certificate.resolved or problem.ridge.any() or layout.by_factor or n * d**2 > MAX_PRODUCTS:
        return certificate
    if layout.model.row_penalties or not isinstance(design, FeatureDesign) or not isinstance(problem.A, np.ndarray):
        return certificate
    if (basis := conditioned(problem).basis) is None:
        return certificate
    A = np.kron(np.eye(layout.n_curves), np.column_stack([design.matrix, np.ones((len(y), layout.n_intercepts))]))
    stated = replace(problem.take(np.arange(len(A))), A=A, y=np.tile(y, layout.n_curves), least_y_scale=problem.y_scale)
    returned = Point(point.beta, _uncentred(layout, point.theta))
    basis = _uncentred(replace(layout, offset=0.0), basis)
    exact = certify_exactly(layout.kept_apart(stated), returned, basis, certificate.tol)
    return exact if exact.ok else certificate


def _uncentred(layout: Layout, theta: Array) -> Array:
    """θ, or each column of it, with every curve's intercept taken at zero, and not at the centre."""
    curves = [layout.parts(theta, curve) for curve in range(layout.n_curves)]
    return np.concatenate([np.concatenate([w, [b]]) for w, b in curves]) if layout.n_intercepts else theta
