"""Lassos and ridge regression on wide and sparse data, against the quickest of scikit-learn, celer and skglm.

Ours and each peer take turns in one process, and the least time counts.
"""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model

import convexreg as cr
from convexreg.arrays import Array, Matrix

from .harness import OURS
from .peers import imported

DENSE = ((200, 5_000), (1_000, 10_000), (5_000, 2_000))
SPARSE = ((10_000, 50_000), (100_000, 20_000))
GRIDS = ((500, 50), (5_000, 100), (200, 2_000), (2_000, 500))
ROUNDS, LONG = 3, 3.0  # turns that each takes, unless one lasts this many seconds
Row = tuple[str, dict[str, Callable[[], Any]]]


def table_like(n: int, d: int, seed: int = 0) -> tuple[Array, Array]:
    """Standardised columns that share some factors: a third as they are, a third skewed, and a third one-hot."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 20)) @ random.normal(size=(20, d)) / 20**0.5 + random.normal(size=(n, d))
    third, groups = d // 3, d // 3 // 5
    X[:, third : 2 * third] = np.exp(X[:, third : 2 * third] / 2)
    levels = X[:, d - 5 * groups :].reshape(n, groups, 5)
    X[:, d - 5 * groups :] = (levels == levels.max(axis=2, keepdims=True)).reshape(n, -1)
    X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-9)
    return X, _targets(X, random)


def text_like(n: int, d: int, seed: int = 0) -> tuple[Matrix, Array]:
    """Rows of unit length with some forty words, of which a few are common and most are rare."""
    random = np.random.default_rng(seed)
    frequency = 1 / (10 + np.arange(d))
    words = random.permutation(d)[random.choice(d, 40 * n, p=frequency / frequency.sum())]
    places = np.repeat(np.arange(n, dtype=np.int32), 40), words.astype(np.int32)
    X = sparse.csr_array((random.lognormal(0, 0.5, 40 * n), places), (n, d))
    X.data /= np.repeat(np.sqrt((X * X).sum(axis=1)), np.diff(X.indptr))
    return X, _targets(X, random)


def _targets(X: Matrix, random: np.random.Generator) -> Array:
    d = X.shape[1]
    signal = X @ (random.normal(size=d) * (random.random(d) < (0.05 if sparse.issparse(X) else 50 / max(d, 100))))
    y = signal + signal.std() * random.normal(size=len(signal)) / 2
    return (y - y.mean()) / y.std()


def _largest_alpha(X: Matrix, y: Array) -> float:
    return float(np.abs(y @ X).max() / len(y))


def _fit(make: Callable[[], Any], X: Matrix, y: Array) -> Callable[[], Any]:
    return lambda: make().fit(X, y)


def paths() -> Iterator[Row]:
    """100 alphas down to 1% of the largest. The peers keep their default tolerances."""
    from celer import celer_path

    for n, d in DENSE:
        X, y = table_like(n, d)
        alphas = _largest_alpha(X, y) * np.logspace(0, -2, 100)
        model = cr.Lasso(alphas[0]).fit(X, y)
        calls = {OURS: partial(model.path, "alpha", alphas)}
        calls["scikit-learn"] = partial(linear_model.lasso_path, X, y, alphas=alphas)
        yield f"{n:,}×{d:,}", calls | {"celer": partial(celer_path, X, y, "lasso", alphas=alphas)}


def fits() -> Iterator[Row]:
    """One Lasso or ElasticNet, at a tenth and at a fiftieth of the largest alpha, or for words a tenth of that.

    The peers have tol=1e-8."""
    for n, d in (*DENSE, *SPARSE):
        X, y = (text_like if (n, d) in SPARSE else table_like)(n, d)
        for kind, share in (("Lasso", 0.1), ("Lasso", 0.02), ("ElasticNet", 0.1)):
            share /= 10 if (n, d) in SPARSE else 1  # the common words alone set the largest alpha
            alpha = share * _largest_alpha(X, y)
            modules = {"skglm": "skglm", "celer": "celer", "scikit-learn": "sklearn.linear_model"}
            makers = {name: partial(imported, f"{m}.{kind}", alpha=alpha, tol=1e-8) for name, m in modules.items()}
            makers = {OURS: partial(getattr(cr, kind), alpha), **makers}
            yield f"{kind} {share:g} {n:,}×{d:,}", {name: _fit(make, X, y) for name, make in makers.items()}


def ridges() -> Iterator[Row]:
    """Sparse Ridge. scikit-learn has tol=1e-8."""
    for n, d in SPARSE:
        X, y = text_like(n, d)
        for alpha in (0.1, 1.0):
            makers = {OURS: partial(cr.Ridge, alpha), "scikit-learn": partial(linear_model.Ridge, alpha, tol=1e-8)}
            yield f"alpha={alpha} {n:,}×{d:,}", {name: _fit(make, X, y) for name, make in makers.items()}


def grids() -> Iterator[Row]:
    """GridSearch over 100 alphas and five folds, against LassoCV."""
    for n, d in GRIDS:
        X, y = table_like(n, d)
        alphas = _largest_alpha(X, y) * np.logspace(0, -2, 100)
        ours = partial(cr.GridSearch, cr.Lasso(), {"alpha": alphas}, scoring="neg_mean_squared_error")
        yield (
            f"{n:,}×{d:,}",
            {OURS: _fit(ours, X, y), "LassoCV": _fit(partial(linear_model.LassoCV, alphas=alphas), X, y)},
        )


def ridge_grids() -> Iterator[Row]:
    """GridSearch over 50 alphas and five folds, against RidgeCV, whose default leaves one row out in closed form."""
    for n, d in GRIDS:
        (X, y), alphas = table_like(n, d), np.logspace(-2, 4, 50)
        ours = partial(cr.GridSearch, cr.Ridge(), {"alpha": alphas}, scoring="neg_mean_squared_error")
        yield f"{n:,}×{d:,}", {OURS: _fit(ours, X, y), "RidgeCV": _fit(partial(linear_model.RidgeCV, alphas), X, y)}


def race(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """The least seconds of each call. The first turn also compiles."""
    least = dict.fromkeys(calls, np.inf)
    for turn in range(ROUNDS):
        for name, call in calls.items():
            if turn < 2 or least[name] < LONG:
                start = time.perf_counter()
                call()
                least[name] = min(least[name], time.perf_counter() - start)
    return least


def report(parts: Iterable[Callable[[], Iterator[Row]]], peer_calls: float = 1) -> None:
    """Print each case's ratio to its quickest peer, and each part's geometric mean with its range.

    ``peer_calls`` is how many calls of a peer do the work of one of ours.
    """
    warnings.simplefilter("ignore")
    for part in parts:
        ratios = []
        for label, calls in part():
            seconds = {name: value * (1 if name == OURS else peer_calls) for name, value in race(calls).items()}
            ratios.append(min(value for name, value in seconds.items() if name != OURS) / seconds[OURS])
            times = (f"  {name} {value:.3f} s" for name, value in seconds.items())
            print(f"{label:32}{ratios[-1]:6.2f}×", *times, flush=True)
        if ratios:
            mean = np.exp(np.mean(np.log(ratios)))
            print(f"{part.__name__}: {mean:.2f}× (from {min(ratios):.2f} to {max(ratios):.2f})\n")


def main() -> None:
    """Run every part."""
    report([paths, fits, ridges, grids, ridge_grids])
