"""Least squares against hand calculations, NIST's certified values and statsmodels."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.preprocessing import SplineTransformer

import convexreg as cr
from convexreg.basis import Fourier, Polynomial

from .cases import both_routes, sample, table

NIST_DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": 1}
NIST_DEGREES |= {f"Wampler{k}": 5 for k in range(1, 6)}


def all_coefficients(model):
    return np.append(model.intercept_, model.coef_) if model.fit_intercept else model.coef_


def nist(data_folder, name):
    """X, y, the certified coefficients and their standard deviations."""
    path = data_folder / "nist" / f"{name}.dat"
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)", path.read_text(), re.MULTILINE), float)
    rows = np.loadtxt(path, skiprows=60)
    return rows[:, 1:], rows[:, 0], *certified.T


@both_routes
def test_simple_regression_and_its_normal_equations(solver):
    model = cr.LeastSquares(solver=solver).fit([[-2], [1], [4]], [1, 5, 6])
    assert_allclose(all_coefficients(model), [19 / 6, 5 / 6], rtol=1e-14)
    matrix, right_side = model.normal_equations()
    assert matrix.to_numpy().tolist() == [[3, 3], [3, 21]]
    assert right_side.tolist() == [12, 27]
    assert model.design_matrix().to_numpy().tolist() == [[1, -2], [1, 1], [1, 4]]


@both_routes
def test_multiple_regression(solver):
    model = cr.LeastSquares(solver=solver).fit([[1, 2], [-1, 1], [3, 0], [-2, -2]], [4, 2, 1, -1])
    assert_allclose(all_coefficients(model), [1.2018779342723005, -0.01643192, 1.20892019], atol=1e-8)


@both_routes
def test_global_co2_trend(data_folder, solver):
    co2 = pd.read_csv(data_folder / "co2" / "wdcgg_global_1984_2018.csv")["co2"]
    model = cr.LeastSquares(basis=[Polynomial(2), lambda x: np.cos(np.pi * x / 6 + 2)], solver=solver)
    model.fit(np.arange(1, len(co2) + 1), co2)
    known = [344.568430963, 0.101497781114, 0.000123657471742, -2.258434801294]
    assert_allclose(all_coefficients(model), known, rtol=1e-10)
    assert model.verify().ok


@pytest.mark.parametrize("solver", ["auto", "osqp", "structured"])
@pytest.mark.parametrize("name", NIST_DEGREES)
def test_nist_on_raw_powers(data_folder, name, solver):
    X, y, certified, _ = nist(data_folder, name)
    powers = np.hstack([X**k for k in range(1, NIST_DEGREES[name] + 1)])
    model = cr.LeastSquares(fit_intercept="NoInt" not in name, solver=solver).fit(powers, y)
    assert_allclose(all_coefficients(model), certified, rtol=1e-7 if name == "Filip" else 1e-12)


@pytest.mark.parametrize("name", NIST_DEGREES)
def test_nist_through_a_polynomial_basis(data_folder, name):
    X, y, certified, deviations = nist(data_folder, name)
    model = cr.LeastSquares([Polynomial(NIST_DEGREES[name])], fit_intercept="NoInt" not in name).fit(X, y)
    assert_allclose(all_coefficients(model), certified, rtol=1e-12)
    assert_allclose(model.summary().table["std_err"], deviations, rtol=1e-9, atol=1e-9 * (not deviations.any()))
    assert model.verify().ok


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_summary_equals_statsmodels(intercept, weighted):
    X, y = table()
    X = X * [1, 1e3, 1e-3] + 5
    weight = np.linspace(0.5, 4, len(y)) if weighted else np.ones(len(y))
    ours = cr.LeastSquares(fit_intercept=intercept).fit(X, y, weight).summary(level=0.9)
    theirs = sm.WLS(y, sm.add_constant(X) if intercept else X, weight).fit()
    columns = [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int(0.1)]
    assert_allclose(ours.table, np.column_stack(columns), rtol=1e-6)
    assert list(ours.table.index) == ["intercept"] * intercept + ["dose", "age", "mass"]
    assert ours.r2 == pytest.approx(theirs.rsquared)
    assert ours.adjusted_r2 == pytest.approx(theirs.rsquared_adj)


FURTHER_COLUMNS = {
    "ones": lambda x, level: np.ones(len(x)),
    "tiny constant": lambda x, level: np.full(len(x), -1e-7),
    "one-hot": lambda x, level: np.eye(4)[level],
    "two one-hot sets": lambda x, level: np.c_[np.eye(4)[level], x > 0, x <= 0],
    "shares": lambda x, level: np.c_[np.sin(x) ** 2, np.cos(x) ** 2],
    "one-hot less a level": lambda x, level: np.eye(4)[level, 1:],
    "nearly constant": lambda x, level: 1 + 1e-7 * np.sin(x),
    "zeros": lambda x, level: 0 * x,
}


@pytest.mark.filterwarnings("ignore::convexreg.RankWarning", "ignore:.*rank.deficient")
@pytest.mark.parametrize("n", [24, 9000])
@pytest.mark.parametrize("columns", FURTHER_COLUMNS.values(), ids=FURTHER_COLUMNS)
def test_r2_is_about_the_mean_if_the_columns_make_a_constant(columns, n):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=n), rng.uniform(0.5, 2, n)
    X, y = np.c_[x + 30, columns(x, np.arange(n) % 4)], 50 + x + rng.normal(size=n)
    theirs, in_parts = sm.WLS(y, X, weight).fit(), cr.LeastSquares(fit_intercept=False)
    for rows in np.array_split(np.arange(n), 3):
        in_parts.partial_fit(X[rows], y[rows], weight[rows])
    for ours in (cr.LeastSquares(fit_intercept=False).fit(X, y, weight).summary(), in_parts.summary()):
        assert (ours.r2, ours.adjusted_r2) == pytest.approx((theirs.rsquared, theirs.rsquared_adj))


def test_every_kind_of_basis_term():
    t = np.linspace(1, 30, 60)
    y = np.random.default_rng(0).normal(size=60)
    splines = SplineTransformer(n_knots=4, degree=1, include_bias=False)
    model = cr.LeastSquares(basis=[Fourier(7), np.log, ("root", np.sqrt), splines]).fit(t, y)

    def design(x):
        waves = [np.sin(2 * np.pi * x / 7), np.cos(2 * np.pi * x / 7)]
        pieces = SplineTransformer(**splines.get_params()).fit(t[:, None]).transform(x[:, None])
        return np.column_stack([np.ones(len(x)), *waves, np.log(x), np.sqrt(x), pieces])

    expected = np.linalg.lstsq(design(t), y)[0]
    assert_allclose(model.design_matrix(), design(t), atol=1e-13)
    assert_allclose(all_coefficients(model), expected, rtol=1e-8)
    assert_allclose(model.predict(t[:9] + 0.2), design(t[:9] + 0.2) @ expected, atol=1e-9)
    assert model.term_names_[:4] == ["sin(2π·x/7)", "cos(2π·x/7)", "log(x)", "root"]
    assert not hasattr(splines, "bsplines_")


def test_polynomial_terms_carry_the_column_names():
    X, _ = table()
    y = 1 + 2 * X["dose"] * X["age"] - X["age"] ** 2
    model = cr.LeastSquares(basis=[Polynomial(2, columns=["dose", "age"])]).fit(X, y)
    expected = {"dose": 0, "age": 0, "dose^2": 0, "dose·age": 2, "age^2": -1}
    assert dict(zip(model.term_names_, model.coef_, strict=True)) == pytest.approx(expected, abs=1e-12)
    assert model.design_matrix().index.equals(X.index)


@pytest.mark.parametrize(
    ("basis", "error", "message"),
    [
        ([], ValueError, "empty"),
        (["x"], TypeError, "basis term"),
        ([Polynomial(0)], ValueError, r"degree.*\[1, inf\)"),
        ([Fourier(-1)], ValueError, r"period.*\(0, inf\)"),
        ([Polynomial(2, "height")], ValueError, "'height'"),
        ([("short", lambda X: X[:3])], ValueError, "'short'.*rows"),
        ([("hole", lambda X: np.where(X > 0, X, np.nan))], ValueError, "'hole'.*missing"),
    ],
)
def test_a_bad_basis_is_named(basis, error, message):
    with pytest.raises(error, match=message):
        cr.LeastSquares(basis=basis).fit(*sample())


def test_no_classical_errors_under_constraints():
    with pytest.raises(ValueError, match="constraints"):
        cr.LeastSquares(constraints=[cr.constraints.NonNegative()]).fit(*sample()).summary()
