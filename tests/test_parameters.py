"""Parameters out of range, and the user's own limit on iterations."""

import numpy as np
import pytest

import convexreg as cr

from . import oracles
from .cases import DEFAULTS, each, fitted, on_routes, sample

X, y = sample()
REFUSED = {
    "C": ([0, -1, -np.inf, np.nan, "1", None], r"\(0, inf\]"),
    "epsilon": ([-0.1, np.inf, None], r"\[0, inf\)"),
    "alpha": ([-1, np.nan, [1, 2]], r"0, inf\)"),
    "l1_ratio": ([-0.1, 1.1], r"\[0, 1\]"),
    "nu": ([0, 1.1], r"\(0, 1\]"),
    "delta": ([0, -1], r"\(0, inf\)"),
    "quantile": ([0, 1, 50, [], [0.5, 0.5], [0.1, 1.0], "median"], r"\(0, 1\)"),
    "gamma": ([-1, "wide"], "'scale'"),
    "degree": ([-1, 2.5], "integer"),
    "coef0": ([np.nan], "finite"),
    "kernel": (["gauss", 3, None], "'rbf'"),
    "solver": (["smo", None], "'structured'"),
    "tol": ([0, -1], r"\(0, inf\)"),
    "max_iter": ([-2, 1.5], "integer"),
    "cache_size": ([0], r"\(0, inf\)"),
    "fit_intercept": (["no"], "True or False"),
}


@pytest.mark.parametrize(
    ("model", "name"),
    [(model, name) for model in DEFAULTS for name in model.get_params() if name in REFUSED],
    ids=str,
)
def test_refused_at_fit_with_the_allowed_range(model, name):
    values, allowed = REFUSED[name]
    for value in values:
        unchecked = type(model)(**{name: value})
        with pytest.raises(ValueError, match=f"{name} must be.*{allowed}"):
            unchecked.fit(X, y)


def test_numpy_numbers_are_accepted():
    model = cr.SVR(kernel="poly", C=np.float32(2), epsilon=np.float16(0.25), degree=np.int8(2), gamma=np.int64(1))
    expected = cr.SVR(kernel="poly", C=2, epsilon=0.25, degree=2, gamma=1).fit(X, y).predict(X)
    assert model.fit(X, y).predict(X) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (cr.SVR(kernel="precomputed"), X, "square"),
        (cr.SVR(kernel="precomputed"), np.triu(X @ X.T), "symmetric"),
        (cr.SVR(kernel=lambda A, B: A), X, "each pair"),
        (cr.SVR(kernel=lambda A, B: np.nan * (A @ B.T)), X, "missing or infinite"),
        (cr.SVR(kernel="poly", degree=60, gamma=1e6), X, "overflows"),
        (cr.KernelRidge(alpha=0), X, r"alpha.*\(0, inf\)"),
        (cr.Quantile(kernel="rbf", alpha=0), X, r"alpha.*\(0, inf\)"),
        (cr.Quantile(kernel="rbf", basis=[np.sin]), X, "not both"),
    ],
)
def test_unusable_kernels_are_explained(model, inputs, message):
    with pytest.raises(ValueError, match=message):
        model.fit(inputs, y)


ITERATIVE = [
    cr.SVR(C=100),
    cr.SVR(kernel="linear"),
    cr.NuSVR(C=100),
    cr.Quantile(0.3),
    cr.Quantile([0.3, 0.4]),
]
ITERATIVE += [
    cr.Quantile(constraints=[cr.constraints.NonNegative()]),
    cr.ConvexRegressor(loss=lambda r: r**4),
]


@pytest.mark.parametrize("max_iter", [0, 2])
@each(on_routes(ITERATIVE))
def test_max_iter_gives_the_point_so_far_and_says_so(model, max_iter):
    inputs, target = sample(80)
    with pytest.warns(cr.ConvergenceWarning, match=f"max_iter={max_iter}") as caught:
        stopped = fitted(model, inputs, target, max_iter=max_iter)
    assert len(caught) == 1
    assert not stopped.certificate_.ok
    assert "NOT optimal" in repr(stopped.certificate_)
    assert np.isfinite(stopped.predict(inputs)).all()
    assert not stopped.verify().ok


@each(on_routes([cr.SVR(C=100), cr.SVR(kernel="linear")]))
def test_a_stopped_fit_reports_its_true_objective(model):
    inputs, target = sample(80)
    with pytest.warns(cr.ConvergenceWarning):
        stopped = fitted(model, inputs, target, max_iter=3)
    value = oracles.objective(stopped, inputs, target)
    assert stopped.certificate_.primal_objective == pytest.approx(value, rel=1e-9)
    assert fitted(model, inputs, target, max_iter=10**6).certificate_.primal_objective < value
