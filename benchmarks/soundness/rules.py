"""Draw constraints for a regression. They all hold at one point, unless they are drawn to conflict."""

import numpy as np
from numpy.random import Generator

from convexreg import constraints as stated

from .data import decades, pick
from .features import basis_features, spline
from .objective import Array, Rule, Task
from .regression import Regression


def _task(case: Regression) -> Task:
    return Task(case.objective(1.0), case.features, case.y if case.near is None else case.near, case.weights)


def _on_coefficients(random: Generator, kind: str, w: Array, units: Array) -> Rule:
    p = len(w)
    some = np.sort(random.permutation(p)[: random.integers(1, p + 1)])
    chosen, room = np.eye(p)[some], units[some] * decades(random, -2, 0.5, len(some))
    match kind:
        case "non-negative":
            some = np.flatnonzero(w > 0)
            return Rule(kind, low=0.0, matrix=np.eye(p)[some], stated=stated.NonNegative(some.tolist()))
        case "increasing":
            return Rule(kind, low=0.0, matrix=np.eye(p)[:1], stated=stated.Increasing(0))
        case "bounds":
            low, high = w[some] - room, w[some] + room
            return Rule(kind, low, high, chosen, stated=stated.Bounds(low, high, some.tolist()))
        case "sum":
            total = float(w[some].sum())
            return Rule(kind, total, total, chosen.sum(0, keepdims=True), stated=stated.SumTo(total, some.tolist()))
        case "linear":
            matrix = random.normal(size=(random.integers(1, 6), p)) / units * decades(random, -2, 2)
            return Rule(kind, high=matrix @ w + np.abs(matrix) @ units * decades(random, -3, -1), matrix=matrix)
    return Rule(kind, high=float(np.linalg.norm(w) * random.uniform(1.05, 2)))


def _on_predictions(random: Generator, case: Regression, fitted: Array, spread: float) -> Rule:
    rows = random.permutation(len(fitted))
    if case.kernel == "precomputed":  # a row of no weight is dropped, and its column of the kernel with it
        rows = rows[case.weights[rows] > 0]
    rows = rows[: random.integers(1, 12)]
    room = spread * decades(random, -1.5, 0.3)
    if case.kernel != "precomputed" and random.random() < 0.4:
        low, high = float(fitted[rows].min() - room), float(fitted[rows].max() + room)
        return Rule("bounded at rows", low, high, rows=rows, stated=stated.Bounded(low, high, at=case.inputs[rows]))
    return Rule("predictions", **pick(random, {"low": fitted[rows] - room}, {"high": fitted[rows] + room}), rows=rows)


def add_constraints(random: Generator, case: Regression) -> None:
    task = _task(case)
    w = np.zeros(task.features.shape[1])
    kinds = ["predictions"]
    if case.kernel == "linear":
        w = task.units * random.normal(size=len(w)) * pick(random, 0.3, 1, 3)
        w = np.abs(w) if random.random() < 0.5 else np.r_[abs(w[0]), w[1:]]
        kinds += ["non-negative", "non-negative", "bounds", "sum", "linear", pick(random, "ball", "squared ball")]
        kinds += ["increasing"] * (not case.basis)
    fitted = task.centred[0] @ w + (task.y - task.deviation)
    for kind in dict.fromkeys(pick(random, *kinds) for _ in range(pick(random, 1, 1, 2, 3))):
        if kind == "predictions":
            case.rules.append(_on_predictions(random, case, fitted, task.spread))
        else:
            case.rules.append(_on_coefficients(random, kind, w, task.units))


def add_loose(random: Generator, case: Regression) -> None:
    """A bound so far out that it changes nothing."""
    task = _task(case)
    kind = pick(random, "bounds", "bounds", "ball", "predictions") if case.kernel == "linear" else "predictions"
    size = np.abs(case.y).max() + task.spread if kind == "predictions" else task.units.max()
    far = float(max(size * decades(random, 6, 12), pick(random, 0.0, 0.0, 1e20, 1e30)))
    name = f"loose {kind} {far:.0e}"
    if kind == "bounds":
        bounds = stated.Bounds(-far, far, name=name)
        case.rules.append(Rule(name, -far, far, np.eye(len(task.units)), stated=bounds, loose=True))
    else:
        case.rules.append(Rule(name, high=far, rows=np.arange(3) if kind == "predictions" else None, loose=True))


def add_conflict(random: Generator, case: Regression) -> None:
    """Constraints that no point meets, by a margin far above any tolerance."""
    task, margin = _task(case), decades(random, -3, 1)
    if case.kernel == "linear":
        matrix = random.normal(size=(2, len(task.units))) / task.units
        case.rules.append(Rule("caps", high=np.ones(2), matrix=matrix))
        case.rules.append(Rule("first floor", low=1 + margin, matrix=matrix[:1]))
    else:
        middle = np.median(task.y)
        case.rules.append(Rule("cap", high=middle, rows=np.arange(3)))
        case.rules.append(Rule("floor", low=middle + margin * (task.spread + abs(middle)), rows=np.arange(1, 2)))
    case.expected = "infeasible"


def _derivatives(case: Regression, order: int) -> Array:
    """Of each term, at the ends of the range, and for a spline's curvature at its knots too."""
    low, high = case.inputs.min(), case.inputs.max()
    if case.basis == "spline":
        fitted = spline().fit(case.inputs)
        points = np.linspace(low, high, fitted.n_knots if order == 2 else 2)
        return (high - low) ** order * fitted.bsplines_[0](points, order, extrapolate=True)[:, :-1]
    powers = [np.polynomial.Polynomial.basis(k + 1).deriv(order) for k in range(case.features.shape[1])]
    return (high - low) ** order * np.transpose([power(np.array([low, high])) for power in powers])


def _shape(case: Regression, shape: object, sign: int, order: int) -> Rule:
    """With the differences of the terms over steps of every size, on a fine grid."""
    grid = basis_features(case.basis, np.linspace(case.inputs.min(), case.inputs.max(), 257)[:, None])
    steps = [np.diff(grid[::step], order, axis=0) / order for step in 2 ** np.arange(8)]
    exact = sign * _derivatives(case, order)
    return Rule(type(shape).__name__, low=0.0, matrix=exact, stated=shape, differences=sign * np.vstack(steps))


def add_shape(random: Generator, case: Regression) -> None:
    """A shape that a few points decide: a piecewise linear curvature, and a slope that is monotone."""
    slope_alone = [(0, 1), (0, -1)] * (case.basis == "powers 2")
    bend, slope = pick(random, (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), *slope_alone)
    if bend:
        case.rules.append(_shape(case, stated.Convex() if bend > 0 else stated.Concave(), bend, 2))
    if slope:
        case.rules.append(_shape(case, stated.Increasing() if slope > 0 else stated.Decreasing(), slope, 1))
