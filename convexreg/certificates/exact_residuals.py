"""The Fenchel gap of a fit whose coefficients are so large that float64 loses its residuals."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..linalg.exact import exact_product
from ..problem import Point, Problem
from .certificate import COARSEST_FLOOR, Certificate
from .fenchel import certify

NOTE = "The coefficients are large and cancel, so the residuals were summed in extra precision."


def certify_exactly(problem: Problem, point: Point, basis: Array, tol: float) -> Certificate:
    """Bound the gap of a point on dense columns without a penalty, where A·``basis`` is well conditioned and spans A.

    Put θ = point.theta + basis·u. In u the problem has the columns A·basis, the targets y − A·point.theta, and the
    same optimum. Both are summed in extra precision and rounded once, and at u = 0 nothing is left to cancel.
    The rounding of θ is then a measured part of the gap, which may reach ``COARSEST_FLOOR`` and no more.
    """
    residual = exact_product(np.column_stack([problem.A, problem.y]), np.append(-point.theta, 1.0)[:, None])[:, 0]
    A, zeros = exact_product(problem.A, basis), np.zeros(basis.shape[1])
    moved = replace(problem, A=A, y=residual, ridge=zeros, cost=zeros, column_offset=0.0, target_offset=0.0)
    certificate = certify(moved, Point(point.beta, zeros), tol)
    return replace(certificate, floor=max(certificate.floor, COARSEST_FLOOR), note=f"{certificate.note} {NOTE}".strip())
