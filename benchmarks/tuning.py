"""GridSearch and leave_one_out against scikit-learn, and the coverage of prediction intervals."""

import sys
from functools import partial
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

import convexreg as cr
from convexreg.arrays import Array
from problems import kernel_svr

from .datasets import standardised
from .harness import timed

GRID = {"C": [0.1, 1, 10, 30, 100], "gamma": [0.01, 0.03, 0.1, 0.3], "epsilon": [0.05, 0.1, 0.2]}
GRID_SETS = [("energy", 768), ("abalone", 1000), ("wine_white", 1500), ("kin8nm", 2000), ("space_ga", 3000)]
LEFT_OUT_SETS = ["abalone", "space_ga", "kin8nm"]
SAMPLED_REFITS = 50  # of scikit-learn's 1,000, which all cost the same
LONG_SEARCH_SECONDS = 2  # beyond this two jobs beat one, so one is not tried
COVERAGE_SETS = ["energy", "space_ga", "abalone", "wine_white", "kin8nm", "power_plant", "cadata"]
LEVEL, TRAINING_ROWS, SPLITS = 0.9, 500, 10


def _row(label: str, ours: float, theirs: float) -> float:
    print(f"{label:36}{theirs / ours:6.1f}×  convexreg {ours:.3f} s | scikit-learn {theirs:.2f} s", flush=True)
    return theirs / ours


def _search(label: str, grid: dict[str, Any], cv: Any, X: Any, y: Any) -> float:
    ours = timed(partial(cr.GridSearch(cr.SVR(), grid, cv=cv).fit, X, y))[1]
    theirs = timed(partial(GridSearchCV(svm.SVR(), grid, cv=cv, n_jobs=2).fit, X, y))[1]
    if theirs < LONG_SEARCH_SECONDS:
        theirs = min(theirs, timed(partial(GridSearchCV(svm.SVR(), grid, cv=cv).fit, X, y))[1])
    return _row(label, ours, theirs)


def searches() -> None:
    """The whole search, refit included, against GridSearchCV with the better of 1 and 2 jobs."""
    X, y = standardised("energy")
    cr.GridSearch(cr.SVR(), GRID, cv=2).fit(X, y)  # loads the compiled loops
    GridSearchCV(svm.SVR(), {"C": [1, 2]}, n_jobs=2).fit(X, y)  # starts the worker processes
    folds = KFold(5, shuffle=True, random_state=0)
    ratios = [_search(f"300 fits, {name} {n:,}", GRID, folds, *standardised(name, n)) for name, n in GRID_SETS]
    print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.1f}×, worst {min(ratios):.1f}×")
    X, _, y, _ = kernel_svr.data()
    kernel_svr.model().fit(X, y)  # imports CVXPY
    _search("300 fits, the worked problem", kernel_svr.GRID, kernel_svr.FOLDS, X.to_numpy(), y.to_numpy())


def _refits(model: Any, X: Array, y: Array) -> None:
    for row in np.linspace(0, len(y) - 1, SAMPLED_REFITS).astype(int):
        model.fit(np.delete(X, row, axis=0), np.delete(y, row)).predict(X[[row]])


def left_out() -> None:
    """leave_one_out against refits that predict only the row that was left out."""
    cr.SVR().fit(*standardised("energy", 300)).leave_one_out()
    for name in LEFT_OUT_SETS:
        X, y = standardised(name, 1000)
        for C in (1, 10):
            ours = timed(cr.SVR(C=C).fit(X, y).leave_one_out)[1]
            theirs = timed(partial(_refits, svm.SVR(C=C), X, y))[1] * len(y) / SAMPLED_REFITS
            _row(f"leave_one_out, {name} 1,000, C={C}", ours, theirs)


def _covered(model: Any, X: Array, y: Array, seed: int) -> tuple[float, float]:
    """The share of held-out rows inside the interval, and inside one made from the training residuals."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(y))[:3000], [TRAINING_ROWS])
    fitted = clone(model).fit(X[train], y[train])
    interval = fitted.predict_interval(X[test], LEVEL)
    errors = np.abs(y - fitted.predict(X).reshape(len(y), -1).mean(axis=1))
    inside = (interval["lower"] <= y[test]) & (y[test] <= interval["upper"])
    return inside.mean(), np.mean(errors[test] <= np.quantile(errors[train], LEVEL))


def coverage() -> None:
    """The mean over random splits."""
    models = {"SVR": cr.SVR(C=10), "Ridge": cr.Ridge(), "Quantile": cr.Quantile([0.05, 0.95], alpha=0.01)}
    models["LeastSquares"] = cr.LeastSquares()
    print(f"Coverage at level {LEVEL}: {SPLITS} splits with {TRAINING_ROWS} training rows")
    print(" " * 12, *(f"{name:>13}" for name in models), "  SVR's training residuals")
    for name in COVERAGE_SETS:
        X, y = standardised(name)
        X = X[:, np.abs(np.linalg.qr(X, mode="r").diagonal()) > 1e-6]  # drops dependent columns
        shares = [np.mean([_covered(m, X, y, seed) for seed in range(SPLITS)], axis=0) for m in models.values()]
        print(f"{name:12}", *(f"{share[0]:13.1%}" for share in shares), f"{shares[0][1]:13.1%}", flush=True)


PARTS = {"searches": searches, "left_out": left_out, "coverage": coverage}


def main(*parts: str) -> None:
    """Run the named parts, or all."""
    for part in parts or PARTS:
        PARTS[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
