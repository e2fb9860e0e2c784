"""Formulations as users write them: ``cr.solve`` against CVXPY with Clarabel, and ``sweep`` against a loop."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

import convexreg as cr
from convexreg.arrays import Array

from .datasets import linear

SHAPES = ((100, 3), (300, 10), (1_000, 10), (1_000, 50), (3_000, 20), (10_000, 10))
SWEPT_SHAPES = SHAPES[:3]
VALUES = np.logspace(-1, 1, 50)
SECONDS, MOST_TURNS = 1.0, 7  # two calls take turns for this long, and the best time of each counts


def _linear(X: Array) -> tuple[Any, Any]:
    w = cp.Variable(X.shape[1], name="w")
    return w, X @ w + cp.Variable(name="b")


def _tube(X: Array, y: Array, objective: Callable[[Any, Any, Any], Any]) -> cr.Formulation:
    (w, fit), above, below = _linear(X), cp.Variable(len(y), name="above"), cp.Variable(len(y), name="below")
    tube = {"upper": y - fit <= 0.1 + above, "lower": fit - y <= 0.3 + below}
    return cr.Formulation(cp.Minimize(objective(w, above, below)), tube | {"above": above >= 0, "below": below >= 0})


def asymmetric_svr(X: Array, y: Array, c: Any) -> cr.Formulation:
    """An SVR whose tube is wider below."""
    return _tube(X, y, lambda w, above, below: cp.sum_squares(w) / 2 + c * cp.sum(above + below))


def squared_slacks(X: Array, y: Array, c: Any) -> cr.Formulation:
    """The same, paying for the squares of the slacks."""
    return _tube(X, y, lambda w, above, below: cp.sum_squares(w) + c * (cp.sum_squares(above) + cp.sum_squares(below)))


def l1_svr(X: Array, y: Array, c: Any) -> cr.Formulation:
    """The same with an L1 penalty, which is a linear program."""
    return _tube(X, y, lambda w, above, below: cp.norm1(w) + c * cp.sum(above + below))


def lasso(X: Array, y: Array, c: Any) -> cr.Formulation:
    """Squares with an L1 penalty."""
    w, fit = _linear(X)
    return cr.Formulation(cp.Minimize(cp.sum_squares(y - fit) / (2 * len(y)) + c / 30 * cp.norm1(w)))


def ridge(X: Array, y: Array, c: Any) -> cr.Formulation:
    """Squares with an L2 penalty."""
    w, fit = _linear(X)
    return cr.Formulation(cp.Minimize(cp.sum_squares(y - fit) + c * cp.sum_squares(w)))


def quantile(X: Array, y: Array, c: Any) -> cr.Formulation:
    """The pinball loss at 0.8, with an L1 penalty."""
    w, fit = _linear(X)
    return cr.Formulation(cp.Minimize(cp.sum(cp.maximum(0.8 * (y - fit), 0.2 * (fit - y))) + c * cp.norm1(w)))


def huber(X: Array, y: Array, c: Any) -> cr.Formulation:
    """Huber's loss with an L2 penalty."""
    w, fit = _linear(X)
    return cr.Formulation(cp.Minimize(cp.sum(cp.huber(y - fit, 0.5)) + c * cp.sum_squares(w)))


def minimax(X: Array, y: Array, c: Any) -> cr.Formulation:
    """The largest residual, with an L2 penalty."""
    w, fit = _linear(X)
    return cr.Formulation(cp.Minimize(cp.norm_inf(y - fit) + c / 10 * cp.sum_squares(w)))


def trend_filter(X: Array, y: Array, c: Any) -> cr.Formulation:
    """A piecewise linear trend through a noisy wave."""
    trend, series = cp.Variable(len(y), name="trend"), np.sin(np.linspace(0, 10, len(y))) + y / 3
    return cr.Formulation(cp.Minimize(cp.sum_squares(series - trend) / 2 + 5 * c * cp.norm1(cp.diff(trend, 2))))


def soft_margin(X: Array, y: Array, c: Any) -> cr.Formulation:
    """The support vector classifier of the targets' signs."""
    (w, fit), xi = _linear(X), cp.Variable(len(y), name="xi")
    constraints = {"margin": cp.multiply(np.sign(y), fit) >= 1 - xi, "xi_nonneg": xi >= 0}
    return cr.Formulation(cp.Minimize(cp.sum_squares(w) / 2 + c * cp.sum(xi)), constraints)


def logistic(X: Array, y: Array, c: Any) -> cr.Formulation:
    """Logistic regression of the targets' signs."""
    w, fit = _linear(X)
    return cr.Formulation(cp.Minimize(cp.sum(cp.logistic(-cp.multiply(np.sign(y), fit))) + c * cp.sum_squares(w)))


def norm_ball(X: Array, y: Array, c: Any) -> cr.Formulation:
    """Least squares with the coefficients in a ball."""
    w, fit = _linear(X)
    return cr.Formulation(cp.Minimize(cp.sum_squares(y - fit)), {"ball": cp.norm2(w) <= 0.3 * c})


MODELS = (
    *(asymmetric_svr, squared_slacks, l1_svr, lasso, ridge, quantile),
    *(huber, minimax, trend_filter, soft_margin, logistic, norm_ball),
)


def ratio(make: Callable[[], Any], ours: Callable[[Any], Any], theirs: Callable[[Any], Any]) -> float:
    """Their time over ours. Each call gets a fresh formulation, so that both pay for compiling it."""
    seconds: list[list[float]] = [[], []]
    while len(seconds[0]) < 2 or len(seconds[0]) < MOST_TURNS and np.sum(seconds) < SECONDS:
        for call, times in zip((ours, theirs), seconds, strict=True):
            formulation, start = make(), time.perf_counter()
            call(formulation)
            times.append(time.perf_counter() - start)
    return min(seconds[1]) / min(seconds[0])


def _loop(parameter: Any, formulation: cr.Formulation) -> None:
    for parameter.value in VALUES:
        formulation.problem.solve()


def _table(title: str, shapes: Any, c: Any, ours: Callable[[Any], Any], theirs: Callable[[Any], Any]) -> None:
    print(f"{title:32}" + "".join(f"{f'{n:,} × {d}':>13}" for n, d in shapes))
    rows = []
    for model in MODELS:
        rows.append([ratio(partial(model, *linear(*shape), c), ours, theirs) for shape in shapes])
        print(f"{model.__name__:32}" + "".join(f"{each:12.2f}×" for each in rows[-1]), flush=True)
    print(f"{'geometric mean':32}" + "".join(f"{each:12.2f}×" for each in np.exp(np.log(rows).mean(axis=0))))


def solves() -> None:
    """One solve of each model at each size."""
    _table("cr.solve, against Clarabel", SHAPES, 1.0, cr.solve, lambda f: f.problem.solve(solver="CLARABEL"))


class Stated(cr.Estimator):
    """One of the models above as an estimator."""

    def __init__(self, model: Callable[..., cr.Formulation]) -> None:
        self.model = model

    def formulate(self, X: Array, y: Array) -> cr.Formulation:
        return self.model(X, y, 1.0)

    def predict_from(self, values: Any, X: Array) -> Array:
        return X @ values["w"] + values["b"]


def fits() -> None:
    """The same through ``cr.Estimator.fit``. Both sides now also pay for stating the problem."""

    def by_hand(model: Callable[..., cr.Formulation], rows: tuple[Array, Array]) -> None:
        model(*rows, 1.0).problem.solve(solver="CLARABEL")

    def fitted(model: Callable[..., cr.Formulation], rows: tuple[Array, Array]) -> None:
        Stated(model).fit(*rows)

    each = [
        [ratio(partial(linear, *shape), partial(fitted, m), partial(by_hand, m)) for shape in SHAPES] for m in MODELS
    ]
    print(
        f"{'cr.Estimator.fit, geometric mean':32}" + "".join(f"{r:12.2f}×" for r in np.exp(np.log(each).mean(axis=0)))
    )


def sweeps() -> None:
    """Fifty values of each model's weight, against CVXPY's own choice of solver with its warm start."""
    c = cp.Parameter(nonneg=True, name="c")
    _table("sweep, against a loop", SWEPT_SHAPES, c, lambda f: f.sweep(c, VALUES), partial(_loop, c))


def main() -> None:
    """Print the tables."""
    warnings.filterwarnings("ignore", "Solution may be inaccurate")  # as some of the loop's are
    solves()
    fits()
    sweeps()
