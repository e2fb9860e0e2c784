"""Every public call on generated shapes, at a usual size and at ten times that, beside a peer where one exists."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import kernel_ridge, linear_model, svm
from sklearn.base import clone

import convexreg as cr

from . import peers
from .datasets import curved, linear, repeated
from .harness import timed

SECONDS = 0.05  # for which a short call is repeated
KERNEL_ROWS, LINEAR_ROWS = 400, 5_000
SHAPES = ("noisy", "frame", "noiseless", "duplicated", "weighted", "wide", "sparse")

# name: ours, the peer, and the usual number of rows
MODELS: dict[str, tuple[Any, Any, int]] = {
    "SVR": (cr.SVR, svm.SVR, KERNEL_ROWS),
    "NuSVR": (cr.NuSVR, svm.NuSVR, KERNEL_ROWS),
    "KernelRidge": (
        partial(cr.KernelRidge, kernel="rbf"),
        partial(kernel_ridge.KernelRidge, kernel="rbf"),
        KERNEL_ROWS,
    ),
    "kernel Quantile": (partial(cr.Quantile, [0.1, 0.5, 0.9], kernel="rbf"), None, KERNEL_ROWS),
    "linear SVR": (partial(cr.SVR, kernel="linear"), partial(svm.LinearSVR, epsilon=0.1), LINEAR_ROWS),
    "LeastSquares": (cr.LeastSquares, linear_model.LinearRegression, LINEAR_ROWS),
    "Ridge": (cr.Ridge, linear_model.Ridge, LINEAR_ROWS),
    "Lasso": (partial(cr.Lasso, 0.01), partial(linear_model.Lasso, 0.01), LINEAR_ROWS),
    "ElasticNet": (partial(cr.ElasticNet, 0.01), partial(linear_model.ElasticNet, 0.01), LINEAR_ROWS),
    "Huber": (cr.Huber, linear_model.HuberRegressor, LINEAR_ROWS),
    "Quantile": (cr.Quantile, partial(peers.QuantReg, 0.5), LINEAR_ROWS),
    "three Quantiles": (partial(cr.Quantile, [0.1, 0.5, 0.9]), None, LINEAR_ROWS),
    "ConvexRegressor": (cr.ConvexRegressor, partial(peers.PrimalByHand, "squared"), KERNEL_ROWS),
}


def generated(shape: str, n: int) -> tuple[Any, ...]:
    """The arguments of fit. A wide set has about as many entries as the others."""
    rng = np.random.default_rng(n)
    if shape == "wide":
        return linear(int(2 * n**0.5), int(10 * n**0.5), seed=n)
    if shape == "sparse":
        X = sparse.random(n, 300, density=0.02, format="csr", random_state=rng)
        return X, X @ rng.normal(size=300) + rng.normal(size=n) / 3
    if shape == "duplicated":
        X, y = repeated(n, 3, 5, seed=n)
        return X, y.round()
    X, y = curved(n, 7, noise=0.0 if shape == "noiseless" else 1.0, seed=n)
    if shape == "frame":
        return pd.DataFrame(X).add_prefix("x"), pd.Series(y)
    return (X, y, rng.exponential(size=n)) if shape == "weighted" else (X, y)


def _seconds(call: Callable[[], Any]) -> float:
    """NaN if the call refuses this input."""
    try:
        return timed(call, SECONDS)[1]
    except (TypeError, ValueError):
        return np.nan


def _line(label: str, ours: list[float], theirs: list[float]) -> None:
    ratios = (
        ""
        if np.isnan(theirs).all()
        else "  peer/ours " + " ".join(f"{t / o:7.2f}×" for o, t in zip(ours, theirs, strict=True))
    )
    print(f"{label:44}" + " ".join(f"{1e3 * seconds:10.1f} ms" for seconds in ours) + ratios, flush=True)


def _fit(make: Any, arguments: tuple[Any, ...]) -> Any:
    return make().fit(*arguments)


def fits() -> None:
    """fit and predict of each estimator on each shape."""
    for name, (ours, theirs, rows) in MODELS.items():
        for shape in SHAPES:
            sets = [generated(shape, n) for n in (rows, 10 * rows)]
            times = [
                [_seconds(partial(_fit, make, data)) if make else np.nan for data in sets] for make in (ours, theirs)
            ]
            _line(f"{name} fit, {shape}", *times)
            if shape in ("noisy", "frame"):
                times = [[_predict_seconds(make, data) for data in sets] for make in (ours, theirs)]
                _line(f"{name} predict, {shape}", *times)


def _predict_seconds(make: Any, data: tuple[Any, ...]) -> float:
    return _seconds(partial(_fit(make, data).predict, data[0])) if make and hasattr(make(), "predict") else np.nan


def _questions(model: Any, X: Any, y: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    for method in ("kkt_table", "sensitivity", "verify", "primal", "dual", "summary"):
        if hasattr(model, method):
            yield method, getattr(model, method)
    few = clone(model).fit(X[: len(X) // 10], y[: len(X) // 10])
    yield "leave_one_out, a tenth of the rows", few.leave_one_out
    if parameter := next((name for name in ("C", "alpha") if name in model.get_params()), None):
        yield "path", partial(model.path, parameter)
    yield "predict_interval", partial(model.predict_interval, X[:100])
    for plot in (cr.plot.predicted, cr.plot.residuals, *[cr.plot.tube, cr.plot.multipliers] * (parameter == "C")):
        yield f"plot.{plot.__name__}", partial(_drawn, plot, model)


def _drawn(plot: Any, model: Any) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    canvas = FigureCanvasAgg(Figure())
    plot(model, ax=canvas.figure.subplots())
    canvas.draw()


def questions() -> None:
    """Tables, formulations, checks, refits and plots of fitted models."""
    for name in ("SVR", "linear SVR", "LeastSquares", "Lasso", "Quantile"):
        make, _, rows = MODELS[name]
        sets = [generated("frame", n) for n in (rows // 2, 5 * rows)]
        for (label, small), (_, large) in zip(*(_questions(_fit(make, data), *data) for data in sets), strict=True):
            _line(f"{name} {label}", [_seconds(small), _seconds(large)], [np.nan])


def main() -> None:
    """Print both surveys."""
    warnings.simplefilter("ignore")
    print(f"Usual sizes: {KERNEL_ROWS} rows with a kernel, {LINEAR_ROWS:,} without, and half that for the questions.")
    fits()
    questions()
