"""Changes of the data that must not change the answer, as seeded property-based tests."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexreg as cr

from .cases import DEFAULTS, each, fitted, on_routes, sample

VARIED = on_routes([*DEFAULTS, cr.Lasso(alpha=0.05), cr.SVR(kernel="linear"), cr.Quantile(0.3, kernel="rbf")])
seeds = st.integers(0, 2**31)
few = settings(max_examples=4)
POWER_OF_UNIT = {"C": 1, "epsilon": 1}  # how a parameter scales with y
POWER_OF_ALPHA = {cr.Lasso: 1, cr.Quantile: -1}


def draw(seed):
    rng = np.random.default_rng(seed)
    X, y = sample(int(rng.integers(12, 40)), int(rng.integers(1, 4)), seed)
    return rng, X, y


@each(VARIED)
@few
@given(seeds)
def test_row_order(model, seed):
    rng, X, y = draw(seed)
    order = rng.permutation(len(y))
    assert_allclose(fitted(model, X[order], y[order]).predict(X), fitted(model, X, y).predict(X), atol=1e-7)


@each([model for model in VARIED if not isinstance(model, cr.ElasticNet)])  # its two penalties scale apart
@few
@given(seeds, st.sampled_from([1e-9, 1e-3, 1e4, 1e11]), st.sampled_from([0, -1e3, 1e6]))
def test_units_and_offset_of_y(model, seed, unit, offset):
    _, X, y = draw(seed)
    offset *= model.fit_intercept
    given_values = model.get_params()
    if given_values.get("kernel") == "rbf" and isinstance(model, cr.Quantile):
        given_values["alpha"] = 1.0
    powers = POWER_OF_UNIT | {"alpha": POWER_OF_ALPHA.get(type(model), 0)}
    changes = {name: given_values[name] * unit**p for name, p in powers.items() if given_values.get(name)}
    moved = fitted(model, X, unit * (y + offset), **changes)
    assert_allclose(moved.predict(X) / unit - offset, fitted(model, X, y).predict(X), atol=1e-7)


@each([model for model in VARIED if model.fit_intercept])
@few
@given(seeds, st.sampled_from([-10.0, 1e3, 1e6]))
def test_shifts_of_x(model, seed, shift):
    _, X, y = draw(seed)
    assert_allclose(fitted(model, X + shift, y).predict(X + shift), fitted(model, X, y).predict(X), atol=1e-7)


@each(VARIED)
@few
@given(seeds)
def test_integer_weights_are_repeated_rows(model, seed):
    rng, X, y = draw(seed)
    counts = rng.integers(1, 4, len(y))
    repeated = fitted(model, X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(fitted(model, X, y, counts).predict(X), repeated.predict(X), atol=1e-7)


@each(VARIED)
@few
@given(seeds)
def test_zero_weights_are_dropped_rows(model, seed):
    rng, X, y = draw(seed)
    kept = rng.permutation(len(y)) >= 4
    wild = fitted(model, np.where(kept[:, None], X, 1e9), np.where(kept, y, -1e12), kept)
    assert_allclose(wild.predict(X), fitted(model, X[kept], y[kept]).predict(X), atol=1e-9)


@each(VARIED)
@few
@given(seeds, st.sampled_from([np.float16, np.float32, np.int8, np.int64, ">f8", object]))
def test_dtype_and_memory_order(model, seed, dtype):
    _, X, y = draw(seed)
    X, y = np.round(10 * X), np.round(5 * y)
    expected = fitted(model, X, y).predict(X)
    strided = X.astype(dtype).repeat(2, axis=1)[:, ::2]
    for inputs in (np.asfortranarray(X, dtype), strided):
        assert_allclose(fitted(model, inputs, y.astype(dtype)).predict(inputs), expected, rtol=0, atol=1e-11)


@pytest.mark.filterwarnings("ignore::convexreg.IndefiniteKernelWarning")
@settings(max_examples=60)
@given(
    seed=seeds,
    kernel=st.sampled_from(["linear", "poly", "rbf", "sigmoid"]),
    C=st.sampled_from([1e-6, 1e-2, 1.0, 1e2, 1e5]),
    epsilon=st.sampled_from([0.0, 0.1, 0.8]),
    weighted=st.booleans(),
    duplicates=st.booleans(),
)
def test_both_routes_reach_one_objective(seed, kernel, C, epsilon, weighted, duplicates):
    rng, X, y = draw(seed)
    X = np.round(X) if duplicates else X
    weight = 10 ** rng.uniform(-2, 2, len(y)) if weighted else None
    model = cr.SVR(kernel=kernel, C=C, epsilon=epsilon)
    explicit = fitted(model, X, y, weight, solver="osqp").certificate_
    structured = fitted(model, X, y, weight, solver="structured").certificate_
    assert explicit.primal_objective == pytest.approx(
        structured.primal_objective, rel=explicit.gap_limit + structured.gap_limit
    )
