"""Linear SVRs on large sparse rows against LinearSVR, and left-out fits against refits by the quickest peer.

Ours and each peer take turns, and the least time counts.

LinearSVR has C=1 and ε=0.1, as ours does, and its defaults otherwise: tol=1e-4 and at most 1,000 sweeps. It penalises
the intercept. ``distances`` prints how far above the optimum that leaves its objective.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm

import convexreg as cr
from convexreg.arrays import Array, Matrix

from .datasets import standardised
from .harness import OURS
from .peers import QuantReg, ReHLine
from .wide import SPARSE, Row, _targets, report, table_like, text_like

LINEAR_SVR = partial(svm.LinearSVR, epsilon=0.1, random_state=0)
LEFT_OUT_ROWS, KERNEL_ROWS = 2500, 1000
SAMPLED_REFITS = 10  # of a peer's, which all cost about the same


def one_hot(n: int, d: int, seed: int = 0) -> tuple[Matrix, Array]:
    """Twelve factors that go together, with from a few levels to over half of d, of unequal frequencies."""
    random, shares = np.random.default_rng(seed), np.geomspace(1e-4, 1, 12)
    sizes = np.maximum(2, (d * shares / shares.sum()).astype(int))
    sizes[-1] += d - sizes.sum()
    draws = np.where(random.random((n, 12)) < 0.3, random.random((n, 1)), random.random((n, 12)))
    levels = (np.cumsum(sizes) - sizes + sizes * draws**2).astype(np.int32)
    X = sparse.csr_array((np.ones(12 * n), levels.ravel(), 12 * np.arange(n + 1, dtype=np.int32)), (n, d))
    return X, _targets(X, random)


def _sparse_sets() -> Iterator[tuple[str, Matrix, Array]]:
    for make in (text_like, one_hot):
        for n, d in SPARSE:
            yield f"{make.__name__} {n:,}×{d:,}", *make(n, d)


def fits() -> Iterator[Row]:
    """One linear SVR."""
    for label, X, y in _sparse_sets():
        yield label, {OURS: partial(cr.SVR(kernel="linear").fit, X, y), "LinearSVR": partial(LINEAR_SVR().fit, X, y)}


def distances() -> Iterator[Row]:
    """Times nothing."""
    for label, X, y in _sparse_sets():
        ours, theirs = cr.SVR(kernel="linear").fit(X, y), LINEAR_SVR().fit(X, y)
        value = theirs.coef_ @ theirs.coef_ / 2 + np.maximum(np.abs(y - theirs.predict(X)) - 0.1, 0).sum()
        excess = value / ours.certificate_.primal_objective - 1
        print(f"{label:32}LinearSVR {excess:.0e} after {theirs.n_iter_} sweeps, ours {ours.certificate_.gap:.0e}")
    yield from ()


def _refits(make: Callable[[], Any], X: Array, y: Array) -> None:
    for row in np.linspace(0, len(y) - 1, SAMPLED_REFITS).astype(int):
        with warnings.catch_warnings(action="ignore", record=True):  # statsmodels turns its own back on
            make().fit(np.delete(X, row, axis=0), np.delete(y, row))


def _left_out(label: str, model: Any, peers: dict[str, Callable[[], Any]], X: Array, y: Array) -> Row:
    refits = {name: partial(_refits, make, X, y) for name, make in peers.items()}
    return label, {OURS: model.fit(X, y).leave_one_out, **refits}


def left_out() -> Iterator[Row]:
    """A linear SVR and an unpenalised quantile."""
    sets = {name: standardised(name, LEFT_OUT_ROWS) for name in ("abalone", "kin8nm", "wine_white")}
    for name, (X, y) in (sets | {"50 columns": table_like(LEFT_OUT_ROWS, 50)}).items():
        peers = {"LinearSVR": LINEAR_SVR, "ReHLine": partial(ReHLine, 1.0)}
        yield _left_out(f"SVR, {name}", cr.SVR(kernel="linear"), peers, X, y)
        yield _left_out(f"Quantile, {name}", cr.Quantile(0.75), {"statsmodels": partial(QuantReg, 0.75)}, X, y)


def left_out_kernel() -> Iterator[Row]:
    """An RBF median, which LIBSVM fits as an SVR with ε = 0 and C = 1/2α."""
    for name in ("abalone", "space_ga", "kin8nm"):
        for alpha in (0.5, 0.05):
            model, peer = cr.Quantile(kernel="rbf", alpha=alpha), partial(svm.SVR, C=0.5 / alpha, epsilon=0)
            yield _left_out(f"alpha={alpha}, {name}", model, {"LIBSVM": peer}, *standardised(name, KERNEL_ROWS))


def main() -> None:
    """Run every part."""
    report([fits, distances])
    report([left_out], LEFT_OUT_ROWS / SAMPLED_REFITS)
    report([left_out_kernel], KERNEL_ROWS / SAMPLED_REFITS)
