"""Awkward data against an ordinary twin or a peer, and fits that could be made from simpler ones.

Each row's ratio is the other's time over ours.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn import kernel_ridge

import convexreg as cr
from convexreg.arrays import Array

from .datasets import raw
from .harness import OURS
from .wide import Row, report, table_like


def _twins(model: Any, awkward: tuple[Any, Any], ordinary: tuple[Any, Any]) -> dict[str, Callable[[], Any]]:
    return {OURS: partial(model.fit, *awkward), "twin": partial(model.fit, *ordinary)}


def ties() -> Iterator[Row]:
    """Targets with one or two values, against the same rows with ordinary targets."""
    X, y = table_like(2_000, 10)
    for kernel in ("rbf", "linear"):
        yield f"NuSVR {kernel}, constant y", _twins(cr.NuSVR(kernel=kernel), (X, 0 * y + 3), (X, y))
    yield "minimax, binary y", _twins(cr.ConvexRegressor(loss=cp.norm_inf), (X, 1.0 * (y > 0)), (X, y))


def raw_tables() -> Iterator[Row]:
    """NuSVR at a large C on 2,000 rows in their own units, against the SVR that has the same answer."""
    for name in ("abalone", "cadata", "cpusmall", "kin8nm", "power_plant", "wine_white"):
        X, y = raw(name, 2_000)
        for C in (1e3, 1e5):
            twin = cr.SVR(C=C, epsilon=(model := cr.NuSVR(C=C).fit(X, y)).epsilon_)
            yield f"{name}, C={C:g}", {OURS: partial(model.fit, X, y), "SVR": partial(twin.fit, X, y)}


def shapes() -> Iterator[Row]:
    """Far more columns than rows, and a polynomial kernel of columns in unlike units."""
    X, y = table_like(100, 5_000)
    yield "Huber, 100×5,000", {OURS: partial(cr.Huber(alpha=1).fit, X, y), "Ridge": partial(cr.Ridge(1).fit, X, y)}
    X, y = table_like(3_000, 15)
    X = (X + 3) * 10.0 ** (np.arange(15) % 4 - 1)
    models = {OURS: cr.KernelRidge(kernel="poly"), "scikit-learn": kernel_ridge.KernelRidge(kernel="poly")}
    yield "polynomial KernelRidge, raw", {name: partial(model.fit, X, y) for name, model in models.items()}


def _solve(constraints: Callable[[], dict[str, Any]], w: cp.Variable) -> None:
    with suppress(cr.InfeasibleError):
        cr.solve(cr.Formulation(cp.Minimize(cp.sum_squares(w)), constraints()))


def conflicts() -> Iterator[Row]:
    """Naming a conflict among 500 constraints, against solving them when there is none."""
    w, rows = cp.Variable(500), np.random.default_rng(0).normal(size=(500, 20))

    def chain(room: float) -> dict[str, Any]:
        return {f"step {i}": w[i - 1] + 1 <= w[i] + room * (i == 0) for i in range(500)}

    def planes(room: float) -> dict[str, Any]:
        return {f"plane {i}": row @ w[:20] <= room - 1 for i, row in enumerate(rows)}

    for label, make in (("all 500 in conflict", chain), ("21 of 500 in conflict", planes)):
        yield label, {OURS: partial(_solve, partial(make, 0), w), "twin": partial(_solve, partial(make, 600), w)}


def levels() -> Iterator[Row]:
    """Nine quantile levels at once, against nine fits."""
    X, y = table_like(100_000, 10)
    nine = np.arange(1, 10) / 10
    for label, targets in (("curves apart", y), ("curves that cross", y * np.exp(X[:, 0] / 2))):
        singles = partial(lambda y: [cr.Quantile(level).fit(X, y) for level in nine], targets)
        yield label, {OURS: partial(cr.Quantile(list(nine)).fit, X, targets), "nine fits": singles}


def _by_hand(loss: Callable[..., Any], penalty: Callable[..., Any] | None, X: Array, y: Array) -> None:
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    cp.Problem(cp.Minimize(cp.sum(loss(y - X @ w - b)) + (penalty(w) if penalty else 0))).solve(cp.CLARABEL)


def own_losses() -> Iterator[Row]:
    """ConvexRegressor with CVXPY functions, against the same problem given to Clarabel."""
    models = {
        "minimax": (cp.norm_inf, None),
        "absolute + L1": (cp.abs, cp.norm1),
        "Huber + L2": (cp.huber, cp.sum_squares),
        "square-root lasso": (cp.norm2, cp.norm1),
        "power 1.5": (lambda r: cp.power(cp.abs(r), 1.5), None),
        "power 4": (lambda r: cp.power(r, 4), None),
        "logistic": (lambda r: cp.logistic(r) + cp.logistic(-r), None),
    }
    for n in (400, 2_000, 10_000):
        X, y = table_like(n, 10)
        for name, (loss, penalty) in models.items():
            ours = partial(cr.ConvexRegressor(loss=loss, penalty=penalty).fit, X, y)
            yield f"{name}, {n:,} rows", {OURS: ours, "Clarabel": partial(_by_hand, loss, penalty, X, y)}


def main() -> None:
    """Run every part."""
    report([ties, raw_tables, shapes, conflicts, levels, own_losses])
