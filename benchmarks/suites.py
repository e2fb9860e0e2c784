"""The cases behind each row of the table in docs/performance.md."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

import convexreg as cr
from convexreg.arrays import Array

from . import peers
from .datasets import SHAPES, curved, linear, repeated, standardised
from .harness import OURS, Case
from .scoring import KernelSquares, Limited, Penalised, Pinball, TubeLoss

MEDIUM = ("energy", "space_ga", "abalone", "wine_white", "cpusmall", "kin8nm", "power_plant")
PEER_CLASSES = {"oneDAL": "sklearnex.svm.SVR", "LIBSVM": "sklearn.svm.SVR"}
SUITES: dict[str, Callable[[], Iterator[Case]]] = {}


def suite(cases: Callable[[], Iterator[Case]]) -> Callable[[], Iterator[Case]]:
    """Register a suite under its function's name."""
    SUITES[cases.__name__] = cases
    return cases


def _svr(
    label: str, data: Any, against: Any = PEER_CLASSES, solver: str = "auto", predict_rows: int = 0, **settings: Any
) -> Case:
    settings = {"kernel": "rbf", "C": 1.0} | settings
    others = {name: partial(peers.imported, PEER_CLASSES[name], **settings) for name in against}
    contestants = {OURS: partial(cr.SVR, solver=solver, **settings), **others}
    return Case(label, data, contestants, None if predict_rows else TubeLoss(**settings), predict_rows)


def _on_set(name: str, n_rows: int | None = None, note: str = "", **settings: Any) -> Case:
    n, d = SHAPES[name]
    label = f"{name} {min(n, n_rows or n):,} {note or 'C=' + str(settings.get('C', 1))}"
    return _svr(label, partial(standardised, name, n_rows), **({"gamma": 1 / d} | settings))


@suite
def rbf() -> Iterator[Case]:
    """RBF SVR, 700 to 10,000 rows."""
    for name, C in product(MEDIUM, (1, 10, 100)):
        yield _on_set(name, C=C)


@suite
def large() -> Iterator[Case]:
    """RBF SVR on cadata and protein."""
    yield _on_set("cadata")
    yield _on_set("protein")


@suite
def repeats() -> Iterator[Case]:
    """RBF SVR on integer-valued columns."""
    for n, (d, values) in product((3_000, 10_000, 30_000), ((1, 30), (2, 10), (3, 8))):
        yield _svr(f"{n:,}×{d}, {values} values", partial(repeated, n, d, values), gamma=1 / d)
    yield _svr("10,000×2, 20 values, C=10", partial(repeated, 10_000, 2, 20), gamma=0.5, C=10)


def _precomputed(name: str) -> tuple[Array, Array]:
    X, y = standardised(name)
    return rbf_kernel(X), y


@suite
def kernels() -> Iterator[Case]:
    """Polynomial and precomputed kernels, many columns, and other γ."""
    for name, coef0 in (("space_ga", 1.0), ("abalone", 0.0), ("wine_white", 1.0)):
        yield _on_set(name, note=f"poly coef0={coef0:g}", kernel="poly", coef0=coef0)
    for name, C in (("space_ga", 1), ("abalone", 10), ("wine_white", 10)):
        yield _svr(f"{name} precomputed C={C}", partial(_precomputed, name), ["LIBSVM"], kernel="precomputed", C=C)
    for n, d, C in ((3_000, 100, 10), (3_000, 500, 1), (8_000, 200, 1)):
        yield _svr(f"{n:,}×{d} C={C}", partial(curved, n, d), gamma=1 / d, C=C)
    for name, factor in product(("abalone", "cpusmall"), (0.1, 10)):
        yield _on_set(name, note=f"γ={factor:g}/d C=10", gamma=factor / SHAPES[name][1], C=10)


@suite
def small() -> Iterator[Case]:
    """solver="structured" at 50 to 700 rows."""
    for name, n, C in product(("abalone", "kin8nm"), (50, 100, 200, 400, 700), (1, 30)):
        yield _on_set(name, n, against=["LIBSVM"], solver="structured", C=C)


@suite
def classroom() -> Iterator[Case]:
    """The default fit at up to 200 rows."""
    for n in (20, 80, 200):
        data = partial(standardised, "abalone", n)
        for C in (1, 30):
            by_hand = partial(peers.KernelDualByHand, C, 1 / 8)
            yield Case(
                f"rbf {n} C={C}",
                data,
                {OURS: partial(cr.SVR, C=C, gamma=1 / 8), "CVXPY": by_hand},
                TubeLoss(C, kernel="rbf", gamma=1 / 8),
            )
        yield Case(
            f"linear {n}",
            data,
            {OURS: partial(cr.SVR, kernel="linear"), "CVXPY": partial(peers.PrimalByHand, "tube")},
            TubeLoss(1),
        )
        yield Case(
            f"least squares {n}",
            data,
            {OURS: cr.LeastSquares, "CVXPY": partial(peers.PrimalByHand, "squared")},
            Penalised(),
        )


@suite
def predict() -> Iterator[Case]:
    """Kernel predict, 10,000 rows."""
    for name in ("space_ga", "abalone", "cpusmall", "power_plant"):
        yield _on_set(name, against=["oneDAL"], predict_rows=10_000)
    yield _svr("3,000×100", partial(curved, 3_000, 100), ["oneDAL"], predict_rows=10_000, gamma=0.01)


@suite
def one_row() -> Iterator[Case]:
    """predict of one row."""
    for name, n in (("abalone", 150), ("abalone", None), ("power_plant", None)):
        yield _on_set(name, n, against=["LIBSVM"], predict_rows=1)
    contestants = {
        OURS: cr.LeastSquares,
        "scikit-learn": partial(peers.imported, "sklearn.linear_model.LinearRegression"),
    }
    yield Case("least squares", partial(standardised, "abalone"), contestants, predict_rows=1)


def _linear_sets() -> Iterator[tuple[str, Any]]:
    for name in ("abalone", "cpusmall", "protein"):
        yield f"{name} {SHAPES[name][0]:,}", partial(standardised, name)
    for n, d in ((200_000, 20), (1_000_000, 10)):
        yield f"{n:,}×{d}", partial(linear, n, d)


@suite
def linear_svr() -> Iterator[Case]:
    """Linear SVR, 4,000 to 1,000,000 rows."""
    for (label, data), C in product(_linear_sets(), (1, 100)):
        liblinear = partial(peers.imported, "sklearn.svm.LinearSVR", C=C, epsilon=0.1, random_state=0)
        contestants = {
            OURS: partial(cr.SVR, kernel="linear", C=C),
            "ReHLine": partial(peers.ReHLine, C),
            "LinearSVR": liblinear,
        }
        yield Case(f"{label} C={C}", data, contestants, TubeLoss(C))


def _linear_model(name: str, **parameters: Any) -> Any:
    return partial(peers.imported, f"sklearn.linear_model.{name}", **parameters)


@suite
def least_squares() -> Iterator[Case]:
    """Least squares. oneDAL is shown beside the peers, and is not in the ratio."""
    for n, d in ((100_000, 20), (1_000_000, 20), (1_000_000, 50), (20_000, 500)):
        onedal = partial(peers.imported, "sklearnex.linear_model.LinearRegression")
        contestants = {
            OURS: cr.LeastSquares,
            "oneDAL": onedal,
            "lstsq": peers.Lstsq,
            "scikit-learn": _linear_model("LinearRegression"),
        }
        yield Case(f"{n:,}×{d}", partial(linear, n, d), contestants, Penalised())


@suite
def quantile() -> Iterator[Case]:
    """Linear Quantile, 4,000 to 1,000,000 rows."""
    for (label, data), level in zip(_linear_sets(), (0.5, 0.9, 0.25, 0.9, 0.5), strict=True):
        contestants = {OURS: partial(cr.Quantile, level), "QuantReg": partial(peers.QuantReg, level)}
        yield Case(f"{label} τ={level}", data, contestants, Pinball(level))


@suite
def huber() -> Iterator[Case]:
    """Huber with its default threshold. HuberRegressor estimates its own, so the objectives differ."""
    yield Case(
        "100,000×20", partial(linear, 100_000, 20), {OURS: cr.Huber, "scikit-learn": _linear_model("HuberRegressor")}
    )


@suite
def penalised() -> Iterator[Case]:
    """Ridge, Lasso and non-negative least squares, 100,000×50."""
    data, positive = partial(linear, 100_000, 50), lambda: cr.LeastSquares(constraints=cr.constraints.NonNegative())
    yield Case("Ridge", data, {OURS: cr.Ridge, "scikit-learn": _linear_model("Ridge")}, Penalised(l2=1))
    yield Case(
        "Lasso",
        data,
        {OURS: partial(cr.Lasso, 0.01), "scikit-learn": _linear_model("Lasso", alpha=0.01)},
        Penalised(1e-5, l1=0.01),
    )
    yield Case(
        "non-negative",
        data,
        {OURS: positive, "scikit-learn": _linear_model("LinearRegression", positive=True)},
        Penalised(),
    )


@suite
def kernel_ridge() -> Iterator[Case]:
    """KernelRidge, 4,000 rows."""
    for name in ("abalone", "kin8nm"):
        theirs = partial(peers.imported, "sklearn.kernel_ridge.KernelRidge", kernel="rbf")
        contestants = {OURS: partial(cr.KernelRidge, kernel="rbf"), "scikit-learn": theirs}
        yield Case(name, partial(standardised, name, 4_000), contestants, KernelSquares(1.0, 1 / 8))


@suite
def nu_svr() -> Iterator[Case]:
    """NuSVR, 4,000 rows."""
    for name, C in product(("abalone", "kin8nm"), (1, 10)):
        theirs = partial(peers.imported, "sklearn.svm.NuSVR", C=C, gamma=1 / 8)
        contestants = {OURS: partial(cr.NuSVR, C=C, gamma=1 / 8), "LIBSVM": theirs}
        yield Case(
            f"{name} C={C}",
            partial(standardised, name, 4_000),
            contestants,
            TubeLoss(C, kernel="rbf", gamma=1 / 8, nu=0.5),
        )


def _constrained(label: str, shape: tuple[int, int], ours: Any, loss: str, objective: Any) -> Case:
    G, h = np.random.default_rng(0).normal(size=(20, shape[1])), np.full(20, 0.1)
    limited = partial(ours, constraints=lambda v: {"limits": G @ v.coef <= h})
    contestants = {OURS: limited, "CVXPY": partial(peers.PrimalByHand, loss, G=G, h=h)}
    return Case(label, partial(linear, *shape), contestants, Limited(objective, G, h))


@suite
def constrained_squares() -> Iterator[Case]:
    """Least squares with 20 linear constraints, 100,000×50."""
    yield _constrained("least squares", (100_000, 50), cr.LeastSquares, "squared", Penalised())


@suite
def constrained_linear() -> Iterator[Case]:
    """Linear SVR and Quantile with 20 linear constraints, 20,000×10."""
    yield _constrained("SVR", (20_000, 10), partial(cr.SVR, kernel="linear"), "tube", TubeLoss(1))
    yield _constrained("Quantile", (20_000, 10), cr.Quantile, "median", Pinball(0.5))
