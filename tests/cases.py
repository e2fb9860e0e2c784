"""The models and the data that the tests share."""

import inspect
import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_regressor

import convexreg as cr

ROUTES = ["osqp", "structured"]


def _is_estimator(item):
    if not (inspect.isclass(item) and hasattr(item, "fit")) or inspect.isabstract(item):
        return False
    parameters = inspect.signature(item).parameters.values()
    return all(parameter.default is not parameter.empty for parameter in parameters) and is_regressor(item())


ESTIMATORS = [getattr(cr, name) for name in cr.__all__ if name[0].isupper() and _is_estimator(getattr(cr, name))]
DEFAULTS = [estimator() for estimator in ESTIMATORS]
MODELS = DEFAULTS + [
    cr.LeastSquares(fit_intercept=False),
    cr.Lasso(alpha=0.05),
    cr.ElasticNet(alpha=0.1, l1_ratio=0.7, fit_intercept=False),
    cr.KernelRidge(kernel="rbf", alpha=0.3),
    cr.Huber(delta=0.3, alpha=2.0),
    cr.Quantile(0.3, alpha=0.5),
    cr.Quantile(0.7, kernel="rbf", alpha=0.2),
    cr.Quantile([0.6, 0.2, 0.5], alpha=0.1),
    cr.SVR(kernel="linear", C=3.0),
    cr.SVR(kernel="poly", degree=2, coef0=1.0, epsilon=0.2),
    cr.NuSVR(kernel="linear", nu=0.33),
]


def label(model):
    """A test id that is the same in every process, so without the addresses of functions."""
    return re.sub(r"\s|at 0x\w+", "", repr(model))


def each(models):
    """Run a test on each model. They are shared between tests, so a test fits a clone."""
    return pytest.mark.parametrize("model", models, ids=label)


def fitted(model, X, y, sample_weight=None, **changes):
    """A clone of the model, with these parameters changed, fitted."""
    return clone(model).set_params(**changes).fit(X, y, sample_weight=sample_weight)


both_routes = pytest.mark.parametrize("solver", ROUTES)


def on_routes(models):
    """Each model on each route that it has."""
    routed = []
    for item in models:
        if "solver" in item.get_params():
            routed += [clone(item).set_params(solver=route) for route in ROUTES]
        else:
            routed.append(item)
    return routed


def sample(n=31, d=3, seed=0):
    """Well scaled rows with a curved signal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = 1 + X @ np.resize([2.0, -1.0, 0.1], d) + np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=n)
    return X, y


def uneven_weights(n, seed=0):
    """Weights between 0.2 and 3, and two of zero."""
    weight = np.random.default_rng(seed).uniform(0.2, 3, n)
    weight[[1, n // 2]] = 0
    return weight


def table(n=31):
    """``sample`` with names for its rows and columns."""
    X, y = sample(n)
    index = pd.Index([f"p{k}" for k in range(n)], name="patient")
    return pd.DataFrame(X, index, ["dose", "age", "mass"]), pd.Series(y, index, name="response")


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def outside_set(data_folder, name, n_rows=None):
    frame = pd.read_csv(data_folder / "regression" / f"{name}.csv", nrows=n_rows)
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def run_python(code, *arguments, cwd=None, **environment):
    """Run code in a fresh interpreter, which must succeed, and return the finished process."""
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, cwd=cwd, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done
