"""path against independent fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import convexreg as cr

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(41, 3)), [f"p{i}" for i in range(41)], list("abc"))
y = np.sin(2 * X["a"]) + X["b"] + 0.3 * rng.normal(size=41)
WEIGHT = rng.uniform(0.5, 2, 41) * (np.arange(41) % 9 > 0)


@pytest.mark.parametrize(
    "model, parameter, values",
    [
        (cr.SVR(), "C", [10, 0.1, 1, 1000, 2000]),
        (cr.SVR(), "epsilon", [0, 0.1, 0.5]),
        (cr.SVR(kernel="linear", constraints=cr.constraints.Increasing("c")), "C", [0.1, 10]),
        (cr.NuSVR(), "nu", [0.2, 0.6]),
        (cr.KernelRidge(kernel="rbf"), "alpha", [0.1, 1]),
        (cr.Ridge(0, basis=[cr.basis.Polynomial(2)]), "alpha", [0, 1, 10, 0]),
        (cr.ElasticNet(0.1), "l1_ratio", [0, 0.5, 1]),
        (cr.Huber(), "alpha", [0, 10]),
        (cr.Huber(), "delta", [0.1, 1]),
        (cr.Quantile(), "quantile", [0.1, 0.5, 0.9]),
        (cr.Quantile([0.2, 0.8]), "quantile", [0.3, 0.6]),
        (cr.Quantile([0.2, 0.8]), "alpha", [0.1, 5]),
    ],
)
def test_each_row_is_an_independent_fit(model, parameter, values):
    table = clone(model).fit(X, y, WEIGHT).path(parameter, values)
    assert (table.index.name, table.index.tolist()) == (parameter, values)
    for value, (_, row) in zip(values, table.iterrows(), strict=True):
        fit = clone(model).set_params(**{parameter: value}).fit(X, y, WEIGHT)
        assert row["objective"] == pytest.approx(fit.certificate_.primal_objective, rel=1e-8)
        assert_allclose(row.iloc[2:], np.ravel(getattr(fit, "coef_", fit.multipliers_)), atol=1e-7)
        if hasattr(fit, "support_"):
            assert row["n_support"] == len(fit.support_)


def test_the_lasso_path_is_scikit_learns_and_ends_where_the_model_empties():
    table = cr.Lasso().fit(X, y).path("alpha")
    alphas, coefficients, _ = linear_model.lasso_path(X - X.mean(), y - y.mean(), alphas=table.index, tol=1e-14)
    assert list(table.columns) == ["objective", "n_support", "a", "b", "c"]
    assert_allclose(table.loc[alphas, list("abc")], coefficients.T, atol=1e-9)
    assert table["n_support"].iloc[[0, -2, -1]].tolist() == [3, 1, 0]


def test_regions_follow_the_kkt_table_until_the_tube_covers_every_row():
    table = cr.SVR().fit(X, y).path("epsilon", show="regions")
    assert list(table.columns[2:]) == list(X.index) and table.attrs == {"show": "regions"}
    expected = cr.SVR(epsilon=table.index[3]).fit(X, y).kkt_table()["region"]
    assert table.iloc[3, 2:].tolist() == expected.tolist()
    assert table["n_support"].iloc[[0, -1]].tolist() == [41, 0]


def test_the_path_is_that_of_the_fitted_parameters_and_leaves_the_model_alone():
    model = cr.SVR(C=2).fit(X, y)
    before = model.predict(X)
    table = model.set_params(gamma=50).path("C")
    assert_allclose(table.loc[2.0].iloc[2:], model.multipliers_, atol=1e-9)
    assert (model.predict(X) == before).all()


@pytest.mark.parametrize(
    "model, arguments, message",
    [
        (cr.SVR(), ["gamma"], r"no path along 'gamma'.*\['C', 'epsilon'\]"),
        (cr.LeastSquares(), ["alpha"], "has no parameter"),
        (cr.SVR(), ["C", [1, -1]], "C must be"),
        (cr.SVR(), ["C", []], "at least one value"),
        (cr.SVR(), ["C", None, "coefficients"], "no coefficients"),
        (cr.SVR(), ["C", None, "rows"], "show must be"),
        (cr.Ridge(), ["alpha", None, "regions"], "no tube"),
    ],
)
def test_refusals(model, arguments, message):
    with pytest.raises(NotFittedError):
        model.path(*arguments)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y).path(*arguments)
