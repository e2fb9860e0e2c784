"""Several quantile levels on many rows: fit each on its own, and then part the curves where they cross.

Curves that do not cross are the joint optimum, and their gaps add up. Otherwise parting them moves each only a little,
so only the rows near a curve can change sides. That finds a point, which is certified on the joint problem.
"""

from dataclasses import replace

import numpy as np

from .. import thresholds
from ..arrays import Array
from ..certificates.certificate import Certificate
from ..certificates.fenchel import Solution, judge
from ..design import FeatureDesign
from ..problem import Point, Problem
from ..solvers.conditioning import conditioned
from ..solvers.driver import solve
from ..solvers.interior_point import interior_point
from ..solvers.polish import PRECISION, polish
from ..solvers.screening import leverage_roots
from ..solvers.trace import Trace
from ..solvers.workspace import Workspace
from .layout import Layout
from .lowering import each_curve, lower
from .swamping import refuse_swamped
from .task import Task
from .with_cuts import CROSSING, Outcome, new_crossings

MAX_ROUNDS = 30
ROWS_PER_COLUMN = 15  # in the first band around each curve
MANY_WRONG = 0.5  # of the band: if so many rows outside it change sides, it was too narrow to say which


def level_by_level(task: Task) -> tuple[Outcome, Problem] | None:
    """The certified optimum and the problem without its crossings, unless the task is better solved jointly."""
    model, design, trace = task.model, task.design, task.trace
    if len(model.losses) == 1 or model.constraints or task.by_osqp or not trace.options.unlimited:
        return None
    if not isinstance(design, FeatureDesign) or design.n_rows < thresholds.SCREENING_ROWS:
        return None
    curves, layout = each_curve(model, design)
    refuse_swamped(design, curves[0].column_size[: len(layout.centre)])
    trace.record("form", "level by level")
    alone = []
    for curve in curves:
        alone.append(solve(curve, trace))
        if not alone[-1].certificate.ok:
            return None
    point = Point(np.concatenate([s.point.beta for s in alone]), np.concatenate([s.point.theta for s in alone]))
    if len(_crossed(curves[0], layout, point)):
        return _parted(curves[0], *lower(model, design), point, trace)
    certificate = _summed([s.certificate for s in alone])
    if not certificate.ok or any(s.certificate.as_exact for s in alone):
        return None
    found = Solution(point, certificate, np.concatenate([s.residual for s in alone]), 0.0, alone[-1].start)
    return Outcome(found, curves[0], layout, found.start), curves[0]


def _summed(parts: list[Certificate]) -> Certificate:
    """The certificate of a sum of problems that share no variable."""
    scale = sum(part.scale for part in parts)
    return replace(
        parts[0],
        primal_objective=sum(part.primal_objective for part in parts),
        dual_objective=sum(part.dual_objective for part in parts),
        gap=sum(part.gap * part.scale for part in parts) / scale,
        complementarity=sum(part.complementarity * part.scale for part in parts) / scale,
        floor=sum(part.floor * part.scale for part in parts) / scale,
        primal_residual=max(part.primal_residual for part in parts),
        dual_residual=max(part.dual_residual for part in parts),
        scale=scale,
    )


def _crossed(curve: Problem, layout: Layout, point: Point) -> Array:
    fitted = curve.A @ point.theta.reshape(layout.n_curves, -1).T
    return new_crossings(layout, fitted, CROSSING * curve.y_scale)


def _parted(
    curve: Problem, base: Problem, layout: Layout, point: Point, trace: Trace
) -> tuple[Outcome, Problem] | None:
    """From each curve's own optimum, solve a band of rows with the crossings so far, until neither has to grow."""
    (n, d), k = curve.A.shape, layout.n_curves
    reach, width, residual = leverage_roots(curve), ROWS_PER_COLUMN * d, base.residual(point)
    kept, layout = np.zeros(n * k, bool), layout.with_crossings(_crossed(curve, layout, point))
    for _ in range(MAX_ROUNDS):
        distance, beta = np.abs(residual).reshape(k, n) / reach, point.beta[: n * k].copy()
        limit = np.quantile(distance[:, :: 1 + width // 50], min(width / n, 1.0), axis=1, keepdims=True)
        band = (kept | (distance <= limit).ravel() | (base.lo < beta) & (beta < base.hi)).nonzero()[0]
        solved = _solved(layout.kept_apart(base, base.restricted(band, beta)), point.theta, trace)
        beta[band] = solved.beta[: len(band)]
        found = Point(np.append(beta, solved.beta[len(band) :]), solved.theta)

        present, noise = base.residual(found), PRECISION * base.y_scale
        wrong = (present > noise) & (beta < base.hi) | (present < -noise) & (beta > base.lo)
        wrong[band] = False
        if np.count_nonzero(wrong) > MANY_WRONG * len(band):
            width *= 3
            continue
        point, residual, kept, crossed = found, present, kept | wrong, _crossed(curve, layout, found)
        if not len(crossed) and not wrong.any():
            problem = layout.kept_apart(base)
            solution = judge(problem, point, trace.options.tol, "interior point")
            trace.record("form", "curves parted", solution.certificate)
            return (Outcome(solution, problem, layout, solution.start), base) if solution.certificate.ok else None
        layout = layout.with_crossings(crossed)
    return None


def _solved(part: Problem, guess: Array, trace: Trace) -> Point:
    reduction = conditioned(part)
    part, guess = reduction.problem, reduction.inward(Point(part.zero().beta, guess)).theta
    point = part.snapped(interior_point(part, trace, guess=guess))
    return reduction.outward(polish(Workspace(part, trace), point, PRECISION / 100))
