"""The optimum of a regression, from its well-scaled twin.

The twin has θ = centre + T·u, where T makes the objective's curvature about the identity. A solver's point counts
only after it is mapped back, found feasible, and evaluated on the data in extended precision.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import svd

from .claims import ZERO, Bracket
from .conic import ConeProgram
from .objective import Array, Rule, Task

DEPENDENT = 3e-14  # a relative singular value that is rounding, and not a near-copy
FEASIBLE = 1e-8  # of a constraint's terms; what is left is paid for at ten times its multiplier
# Each attempt starts from the best point so far. It says whether to make the columns orthonormal, whether to give an
# LP to HiGHS, and the least unit of the residuals, as a share of y's spread.
ATTEMPTS = ((True, True, 1.0), (True, False, 0.1), (False, False, 0.1), (True, False, 1e-3), (True, True, 1e-6))


@dataclass(frozen=True)
class Twin:
    """Coordinates in which the residuals are measured in ``scale``, and the objective in ``size``."""

    task: Task
    scale: float
    size: float
    T: Array  # from u to the coefficients and the intercept of the centred features
    A: Array  # from u to the predictions
    curvature: Array  # of each row's loss

    @classmethod
    def of(cls, task: Task, scale: float, size: float, orthonormal: bool) -> "Twin":
        objective, (n, p) = task.objective, task.features.shape
        design = np.c_[task.centred[0], np.full(n, float(objective.intercept))]
        width = objective.shape * (objective.loss == "tube")
        loss = objective.misfit(np.full((n, 1), scale + width), task.weight) / len(objective.levels)
        curvature = 2 * loss / scale**2 * task.weight / task.weight.sum()
        ridge = np.sqrt(objective.l2 + objective.l1**2 / size) * np.eye(p + 1) * (np.arange(p + 1) < p)
        stacked = np.r_[np.sqrt(curvature)[:, None] * design, ridge]
        norms = np.linalg.norm(stacked, axis=0)
        T = np.diag(np.where(norms > 0, 1 / np.where(norms > 0, norms, 1), np.r_[task.units, 0] / np.sqrt(size)))
        if orthonormal:
            _, values, Vt = svd(stacked @ T, full_matrices=False, lapack_driver="gesvd")
            T = T @ Vt.T / np.where(values > DEPENDENT * values[0], values, 1.0)
        T = T * np.sqrt(size)
        return cls(task, scale, size, T, design @ T, curvature)

    def moved(self, theta: Array, u: Array) -> Array:
        step = self.T.astype(np.longdouble) @ u
        step[-1] -= self.task.centred[1] @ step[:-1]
        return theta + step

    def newton_step(self, theta: Array) -> Array:
        """Towards the ridge fit, which for a squared loss alone is the optimum."""
        task = self.task
        force = self.A.T @ (self.curvature[:, None] * (task.y[:, None] - task.fitted(theta)))
        return self.moved(theta, (force - task.objective.l2 * self.T[:-1].T @ theta[:-1]) / self.size)


def _add_loss(program: ConeProgram, twin: Twin, r: Array, level: float) -> None:
    objective, n = twin.task.objective, len(r)
    cost = objective.C * twin.task.weight[twin.task.weight > 0] * twin.scale / twin.size
    zero, shape = np.zeros(n), objective.shape
    match objective.loss:
        case "squared":
            program.quadratic(r, 2 * cost * twin.scale)
        case "pinball":
            t = program.variables(n, cost)
            for slope in (level, level - 1):
                program.rows("<=", zero, (r, slope), (t, -1.0))
        case "tube" | "nu":
            t, is_nu = program.variables(n, cost), objective.loss == "nu"
            epsilon = [(program.variables(1, shape * cost.sum()), -1.0)] if is_nu else []
            for sign in (1.0, -1.0):
                program.rows("<=", zero + (not is_nu) * shape / twin.scale, (r, sign), (t, -1.0), *epsilon)
            program.rows("<=", zero, (t, -1.0))
        case "huber":
            t, inside = program.variables(n, cost * shape), program.variables(n)
            program.quadratic(inside, cost * twin.scale)
            for sign in (1.0, -1.0):
                program.rows("<=", zero, (r, sign), (inside, -sign), (t, -1.0))
        case "max":
            t = program.variables(1, cost[0])
            for sign in (1.0, -1.0):
                program.rows("<=", zero, (r, sign), (t, -1.0))
        case "norm":
            program.rows("ball", np.zeros(n + 1), (np.r_[program.variables(1, cost[0]), r], -1.0))
        case "power" if shape == 4:  # t², with t ≥ r² as ‖(2r, t − 1)‖ ≤ t + 1, is steadier than a power cone
            t = program.variables(n)
            program.quadratic(t, 2 * cost * twin.scale**3)
            program.rows("balls", np.tile([1.0, -1, 0], n), (np.c_[t, t, r].ravel(), np.tile([-1.0, -1, -2], n)))
        case "power":
            t = program.variables(n, cost * twin.scale ** (shape - 1))
            triples = (np.c_[t, t, r].ravel(), np.tile([-1.0, 0, -1], n))
            program.rows("power", np.tile([0.0, 1, 0], n), triples, power=1 / shape)


def _add_penalty(program: ConeProgram, twin: Twin, u: Array, w: Array) -> None:
    l1, l2, T = twin.task.objective.l1 / twin.size, twin.task.objective.l2 / twin.size, twin.T[:-1]
    if l2:
        program.quadratic(u, l2 * T.T @ T)
        program.q[u] += l2 * T.T @ w
        program.constant += l2 * w @ w / 2
    if l1:
        t = program.variables(len(w), 1.0)
        for sign in (l1, -l1):
            program.rows("<=", -sign * w, (u, sign * T), (t, -1.0))


def _row_norms(matrix: Array) -> Array:
    norms = np.linalg.norm(matrix, axis=1)
    return np.where(norms > 0, norms, 1.0)


def _add_rule(program: ConeProgram, twin: Twin, u: Array, rule: Rule, w: Array, fitted: Array) -> list[tuple]:
    """Returns, for each side, its rows and what they were divided by."""
    if rule.is_ball:
        matrix = np.r_[np.zeros((1, len(u))), -twin.T[:-1] / rule.high]
        return [(program.rows("ball", np.r_[1.0, w / rule.high], (u, matrix))[:1], rule.high)]
    matrix = twin.A[rule.rows] if rule.matrix is None else rule.matrix @ twin.T[:-1]
    norms, now = _row_norms(matrix), rule.values(w, fitted)
    kind = "==" if np.all(rule.low == rule.high) else "<="
    return [
        (program.rows(kind, sign * (bound - now) / norms, (u, sign * matrix / norms[:, None])), norms)
        for sign, bound in ((1.0, rule.high), (-1.0, rule.low))[: 1 if kind == "==" else 2]
        if np.isfinite(bound).all()
    ]


def _solve(twin: Twin, centre: Array, highs: bool) -> tuple[Array, float, float] | None:
    """A point, a lower bound, and the price of the point's violations."""
    task, program, kept = twin.task, ConeProgram(), twin.task.weight > 0
    fitted, steps, residuals, sides, orders = task.fitted(centre), [], [], [], []
    for j, level in enumerate(task.objective.levels):
        u, r = program.variables(twin.T.shape[1]), program.variables(kept.sum())
        program.rows("==", (task.y - fitted[:, j])[kept] / twin.scale, (u, twin.A[kept] / twin.scale), (r, 1.0))
        _add_loss(program, twin, r, level)
        _add_penalty(program, twin, u, centre[:-1, j].astype(float))
        if residuals and task.objective.intercept:
            program.rows("<=", np.zeros(len(r)), (r, 1.0), (residuals[-1], -1.0))
        elif residuals:  # no intercept can lift a level, so a tiny row binds as firmly as any, and needs its own unit
            unit = _row_norms(twin.A[kept])
            rise, rows = np.diff(fitted[kept])[:, j - 1] / unit, twin.A[kept] / unit[:, None]
            orders.append((j - 1, program.rows("<=", rise, (steps[-1], rows), (u, -rows)), unit))
        for rule in (rule for rule in task.rules if not rule.loose):
            sides += [(rule, j, *side) for side in _add_rule(program, twin, u, rule, centre[:-1, j], fitted[:, j])]
        steps.append(u)
        residuals.append(r)
    found = program.by_highs() if highs and program.is_linear else program.by_clarabel()
    if found is None:
        return None
    theta = twin.moved(centre, found.x[np.array(steps).T])
    fitted = task.fitted(theta)
    price = task.weight.sum() * task.crossing(fitted).max(axis=0).sum()
    for j, rows, norms in orders:
        price += twin.size * (found.multipliers[rows] / norms) @ task.crossing(fitted)[kept, j]
    for rule, j, rows, norms in sides:
        price += twin.size * (found.multipliers[rows] / norms) @ rule.violation(theta[:-1], fitted)[:, j]
    return theta, found.bound * twin.size, 10 * float(price)


def bracket_at(task: Task, theta: Array, lower: float, price: float = 0.0) -> Bracket:
    """What a point shows of the optimum: nothing above, unless it is feasible."""
    fitted, error = task.fitted(theta), task.error(theta)
    if task.broken(theta[:-1], fitted, error, FEASIBLE):
        return Bracket(lower, np.inf, 0.0)
    rounding = task.objective.rounding(task.y[:, None] - fitted, error, task.weight)
    if task.blur:
        rounding += task.blur * task.objective.penalty(theta[:-1] / np.linalg.norm(task.features, axis=0)[:, None])
    return Bracket(lower, task.value(theta) + price, rounding, ZERO * task.null)


def optimum(task: Task) -> tuple[Array, Bracket]:
    """The best point found, and the bracket on the optimum."""
    objective, scale, size = task.objective, task.spread, task.null
    twin = Twin.of(task, scale, size, True)
    flat = np.zeros((task.features.shape[1] + 1, len(objective.levels)), np.longdouble)
    flat[-1] = (task.y - task.deviation)[0]
    theta = twin.newton_step(twin.newton_step(flat))
    if objective.loss == "squared" and not objective.l1 and np.isfinite(bracket_at(task, theta, 0.0).upper):
        return theta, bracket_at(task, theta, task.value(theta))
    # A point that is feasible only to a tolerance needs multipliers to be priced.
    starts = [point for point in (theta, flat) if not task.rules]
    theta = min(starts, key=task.value, default=flat)
    best, lower = bracket_at(task, theta, 0.0) if starts else Bracket(0.0, np.inf, 0.0), 0.0
    for attempt, (orthonormal, highs, least) in enumerate(ATTEMPTS):
        if best.is_tight:
            break
        if attempt:
            r = np.abs(task.y[:, None] - task.fitted(theta)).mean(axis=1)
            scale = max(float(np.average(r, weights=task.weight)), least * task.spread)
            size = max(task.value(theta), ZERO * task.null)
            twin = Twin.of(task, scale, size, orthonormal)
        if found := _solve(twin, theta, highs):
            point, bound, price = found
            seen = bracket_at(task, point, 0.0, price)
            theta, best = (point, seen) if seen.upper <= best.upper else (theta, best)
            # The solver's tolerance is relative to the twin's unit, and a bound above a feasible point is false.
            bounds = (lower, bound - 1e-10 * twin.size)
            lower = max((bound for bound in bounds if bound <= best.upper + best.slack / 4), default=0.0)
            best = Bracket(lower, best.upper, best.rounding, best.zero)
    return theta, best
