"""partial_fit equals one fit on all the rows, and holds none of them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import SplineTransformer, StandardScaler

import convexreg as cr

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4)) + [0, 3, 0, -1]
y = X @ [1.0, -2, 0, 0.5] + rng.normal(size=300)
WEIGHT = rng.uniform(0.5, 2, 300) * (rng.random(300) > 0.1)
PARTS = [slice(0, 40), slice(40, 41), slice(41, 200), slice(200, 300)]


def in_parts(model, X, y, weight=None, parts=PARTS):
    for rows in parts:
        model.partial_fit(X[rows], y[rows], None if weight is None else weight[rows])
    return model


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "ours, theirs",
    [
        (cr.LeastSquares(), linear_model.LinearRegression()),
        (cr.Ridge(30), linear_model.Ridge(30)),
        (cr.Lasso(0.2), linear_model.Lasso(0.2, tol=1e-14, max_iter=10**5)),
        (cr.ElasticNet(0.2), linear_model.ElasticNet(0.2, tol=1e-14, max_iter=10**5)),
    ],
)
def test_weighted_parts_equal_scikit_learn_on_all_rows(ours, theirs, intercept):
    model = in_parts(clone(ours).set_params(fit_intercept=intercept), X, y, WEIGHT)
    expected = clone(theirs).set_params(fit_intercept=intercept).fit(X, y, WEIGHT)
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-9)


@given(st.sets(st.integers(1, 299), max_size=6))
def test_where_the_rows_are_cut_does_not_matter(cuts):
    ends = [0, *sorted(cuts), 300]
    model = in_parts(cr.LeastSquares(solver="structured"), X, y, parts=map(slice, ends, ends[1:]))
    assert_allclose(model.coef_, linear_model.LinearRegression().fit(X, y).coef_, atol=1e-11)


@pytest.mark.parametrize(
    "model",
    [
        cr.LeastSquares(constraints=lambda v: {"sum": sum(v.coef) == 1, "long": v.coef >= 0}),
        cr.Lasso(0.1, constraints=cr.constraints.Increasing(1)),
        cr.Ridge(basis=[cr.basis.Polynomial(2), cr.basis.Fourier(5, columns=0), np.tanh]),
        cr.LeastSquares(basis=[cr.basis.Polynomial(2)]),
        cr.Ridge(basis=[FrozenEstimator(SplineTransformer().fit(X))]),
    ],
)
def test_constraints_and_fixed_bases(model):
    whole, streamed = clone(model).fit(X, y), in_parts(clone(model), X, y)
    assert_allclose(streamed.predict(X), whole.predict(X), atol=1e-8)
    assert_allclose(streamed.certificate_.primal_objective, whole.certificate_.primal_objective, rtol=1e-9)


def test_a_shape_holds_over_the_range_of_all_the_parts():
    x = np.linspace(0, 6, 300)
    model = cr.LeastSquares(basis=[cr.basis.Polynomial(3)], constraints=cr.constraints.Increasing())
    streamed = in_parts(clone(model), x, np.sin(x) + x / 2)
    assert np.diff(streamed.predict(x)).min() > -1e-7
    whole = model.fit(x, np.sin(x) + x / 2)  # each places its own cuts, so they agree as far as a shape is exact
    assert_allclose(streamed.certificate_.primal_objective, whole.certificate_.primal_objective, rtol=1e-5)


def test_timestamps_in_order_keep_their_digits():
    t = 1.7e9 + 60.0 * np.arange(300)
    model = in_parts(cr.LeastSquares(), t[:, None], 5 + 0.01 * (t - t[0]))
    assert_allclose(model.coef_, [0.01], rtol=1e-12)


def test_sparse_parts():
    S = sparse.random(900, 600, density=0.01, format="csr", random_state=0)
    target = S @ np.arange(600.0) / 100
    model = in_parts(cr.Ridge(), S, target, parts=[slice(0, 200), slice(200, 900)])
    assert_allclose(model.coef_, linear_model.Ridge().fit(S.toarray(), target).coef_, atol=1e-9)


def test_continues_a_fit_and_a_pickle_and_fit_starts_afresh():
    model = cr.Ridge().fit(X[:100], y[:100]).partial_fit(X[100:200], y[100:200])
    model = pickle.loads(pickle.dumps(model)).set_params(alpha=9).partial_fit(X[200:], y[200:])
    assert_allclose(model.coef_, linear_model.Ridge(9).fit(X, y).coef_)
    model.fit(X[:50], y[:50]).partial_fit(X[50:60], y[50:60])
    assert_allclose(model.coef_, linear_model.Ridge(9).fit(X[:60], y[:60]).coef_)


def test_the_model_does_not_grow_with_the_rows():
    model = cr.Ridge().partial_fit(X, y)
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(in_parts(model, X, y, parts=[slice(None)] * 30))) < size + 100
    assert size < X.nbytes / 2


def test_inference_needs_only_the_factor():
    model, expected = in_parts(cr.LeastSquares(), X, y), sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(model.summary().table["std_err"], expected.bse)
    assert_allclose(model.predict_interval(X), expected.get_prediction().conf_int(obs=True, alpha=0.1))


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.kkt_table(),
        lambda m: m.verify(),
        lambda m: m.leave_one_out(),
        lambda m: m.path("alpha"),
        lambda m: m.predict_interval(X),
    ],
)
def test_what_needs_the_rows_says_so(call):
    with pytest.raises(ValueError, match="needs the training rows.*partial_fit"):
        call(in_parts(cr.Ridge(), X, y))


def test_a_refused_part_leaves_the_model_as_it_was():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = cr.Ridge().partial_fit(frame[:100], y[:100])
    with pytest.raises(ValueError, match="feature names"):
        model.partial_fit(frame[list("bacd")], y)
    with pytest.raises(ValueError, match="missing value"):
        model.partial_fit(frame.assign(b=np.nan), y)
    model.partial_fit(frame, y, np.zeros(300)).partial_fit(frame[100:], y[100:])
    assert_allclose(model.coef_, linear_model.Ridge().fit(X, y).coef_)
    assert model.term_names_ == list("abcd")


def test_refusals():
    with pytest.raises(ValueError, match="'StandardScaler' learns from the data"):
        cr.Ridge(basis=[StandardScaler()]).partial_fit(X, y)
    with pytest.raises(ValueError, match="changed since the last part"):
        cr.Ridge().partial_fit(X, y).set_params(fit_intercept=False).partial_fit(X, y)
    with pytest.raises(ValueError, match="3 features"):
        cr.Ridge().partial_fit(X, y).partial_fit(X[:, :3], y)
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        cr.Ridge().partial_fit(X, y, np.zeros(300))
