"""Support vector regression with an RBF kernel, tuned by a grid search.

The training R² of this problem has been reported as 0.825. Those are the first three decimals of what
scikit-learn's SVR gives at its default tolerance, where it stops short of the optimum. The optimum has 0.826.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import svm
from sklearn.model_selection import train_test_split

import convexreg as cr
from problems.report import Outcome, Value, report

SOURCE = "scikit-learn's GridSearchCV and SVR (LIBSVM) at tol=1e-12."
GRID = {"C": [0.1, 1, 5, 10, 20], "gamma": [0.01, 0.1, 1, 3, 5, 10]}
FOLDS = 10
BEST = {"C": 5, "gamma": 3}
TRAINING_R2 = 0.8261748
TEST_R2 = 0.8724855
MEAN_CV_R2 = 0.7556836
N_SUPPORT = 7
INTERCEPT = 0.0537420
OBJECTIVE = 0.26202183
LARGEST_MULTIPLIER = 1.8487
EARLY_STOP_R2 = 0.825


def data() -> tuple[pd.DataFrame, pd.DataFrame, pd.Series, pd.Series]:
    """X_train, X_test, y_train and y_test: a noisy sin(x)cos(x)/x, x standardised on the training rows."""
    x = np.linspace(1, 10, 100)
    noise = np.random.RandomState(42).normal(0, 0.05, len(x))
    y = pd.Series(np.sin(x) * np.cos(x) / x + noise, name="y")
    X_train, X_test, y_train, y_test = train_test_split(pd.DataFrame({"x": x}), y, test_size=0.2, random_state=42)
    mean = X_train.mean()
    deviation = X_train.std(ddof=0)
    return (X_train - mean) / deviation, (X_test - mean) / deviation, y_train, y_test


def model() -> cr.SVR:
    """The SVR at the known best parameters."""
    return cr.SVR(kernel="rbf", epsilon=0.1, **BEST)


def search() -> cr.GridSearch:
    """The search over C and γ, on unshuffled folds scored by R²."""
    return cr.GridSearch(cr.SVR(kernel="rbf", epsilon=0.1), GRID, cv=FOLDS)


def solve() -> Outcome:
    """Search the grid, and set the winner beside scikit-learn's default fit."""
    X_train, X_test, y_train, y_test = data()
    searched = search().fit(X_train, y_train)
    fitted = searched.best_estimator_
    early = svm.SVR(kernel="rbf", epsilon=0.1, **searched.best_params_).fit(X_train, y_train)
    early_r2 = early.score(X_train, y_train)
    training_r2 = fitted.score(X_train, y_train)
    values = [
        Value("best C", fitted.C, BEST["C"], 0),
        Value("best γ", fitted.gamma, BEST["gamma"], 0),
        Value("training R², at the optimum", training_r2, TRAINING_R2, 1e-7),
        Value("scikit-learn's, cut to 3 decimals", np.floor(1000 * early_r2) / 1000, EARLY_STOP_R2, 0),
        Value("test R²", fitted.score(X_test, y_test), TEST_R2, 1e-7),
        Value("mean cross-validated R²", searched.best_score_, MEAN_CV_R2, 1e-7),
        Value("support vectors", len(fitted.support_), N_SUPPORT, 0),
        Value("intercept", fitted.intercept_.item(), INTERCEPT, 1e-7),
        Value("objective", fitted.certificate_.primal_objective, OBJECTIVE, 1e-8),
        Value("largest multiplier", np.abs(fitted.dual_coef_).max(), LARGEST_MULTIPLIER, 1e-4),
    ]
    notes = [
        f"The reported R² of {EARLY_STOP_R2} comes from scikit-learn's default tolerance, which stops LIBSVM "
        f"early, at {early_r2:.5f}. At the optimum it is {training_r2:.5f}.",
        *searched.ties_,
    ]
    panels = [
        partial(cr.plot.tube, fitted),
        partial(cr.plot.predicted, fitted),
        partial(cr.plot.heat_map, searched),
    ]
    return Outcome("kernel_svr", "Kernel SVR with a grid search", SOURCE, fitted, values, panels, notes)


if __name__ == "__main__":
    raise SystemExit(report(solve()))
