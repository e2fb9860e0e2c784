"""The worked problems: the command, the oracles behind their known values, and a user's CO₂ file."""

import io
from contextlib import redirect_stdout
from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import factorial
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from problems import (
    co2_trend,
    kernel_svr,
    mixture,
    monotone_curve,
    multiple_regression,
    quantile_bands,
    simple_regression,
)
from problems.__main__ import SOLVERS, main
from problems.co2_file import read_record
from problems.report import Value, report


@pytest.mark.parametrize("name", SOLVERS)
def test_each_problem_matches_and_draws(name, tmp_path, capsys):
    status = main([name, "--figures", str(tmp_path)])
    assert status == 0, capsys.readouterr().out
    assert imread(tmp_path / f"{name}.png").std() > 0


def drawn_panels(problem):
    panels = problem.solve().panels
    row = Figure().subplots(1, len(panels))
    for draw, ax in zip(panels, row, strict=True):
        draw(ax=ax)
    return row


def test_the_mixtures_figure_shows_its_shares_and_prices():
    shares, prices = drawn_panels(mixture)
    free, blend = (bars.datavalues for bars in shares.containers)
    assert free[-1] < 0
    assert_allclose(blend, list(mixture.SHARES.values()), atol=1e-9)
    known = [mixture.PRICES.get(label.get_text(), 0) for label in prices.get_yticklabels()]
    assert_allclose(prices.containers[0].datavalues, known, atol=1e-9)


def test_the_quantile_figure_shows_every_crossing_and_the_fit_without_any():
    for ax, count in zip(drawn_panels(quantile_bands)[1:], [quantile_bands.SEPARATE_CROSSINGS, 0], strict=True):
        lines = np.column_stack([line.get_ydata() for line in ax.lines])
        assert quantile_bands.crossings(lines) == len(ax.collections[0].get_offsets()) == count
        assert np.abs(lines).max() < ax.get_ylim()[1]


def test_a_mismatch_fails_the_command(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(simple_regression, "SLOPE", 5 / 6 + 1e-9)
    assert main(["simple_regression", "--figures", str(tmp_path)]) == 1
    output = capsys.readouterr().out
    assert output.count("MISMATCH") == 1
    assert "FAILED: simple_regression" in output


def test_a_failed_cross_check_fails_the_problem(tmp_path):
    outcome = replace(simple_regression.solve(), panels=[lambda ax: None])
    outcome.model.coef_ += 1e-3
    assert report(outcome, tmp_path) == 1


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_the_command_prints_on_a_narrow_stream(encoding, tmp_path):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stream:
        assert main(["co2_trend", "--figures", str(tmp_path / "図")]) == 0
    stream.seek(0)
    assert stream.read().startswith("CO2 trend and season at Mauna Loa\n")


def test_nan_is_a_mismatch():
    assert not Value("slope", np.nan, 1.0, 1.0).ok


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["svr"], "no problem 'svr'"),
        (["--co2", "absent.csv"], "Cannot read absent.csv"),
        (["--figures", __file__], "cannot make the folder"),
    ],
)
def test_bad_arguments_get_a_message(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err


# The known values, derived again without convexreg.


def solve_in_fractions(matrix, right_side):
    rows = np.vectorize(Fraction)(np.column_stack([matrix, right_side]).astype(int).astype(object))
    for pivot in range(len(rows)):
        unit_row = rows[pivot] / rows[pivot, pivot]
        rows = rows - np.outer(rows[:, pivot], unit_row)
        rows[pivot] = unit_row
    return rows[:, -1]


def test_known_plane():
    X, y = multiple_regression.data()
    design = sm.add_constant(X).to_numpy()
    exact = solve_in_fractions(design.T @ design, design.T @ y)
    known = [multiple_regression.INTERCEPT, *multiple_regression.COEFFICIENTS.values()]
    assert exact.astype(float).tolist() == known


def test_known_mixture_meets_the_kkt_conditions_exactly():
    X, y = (table.to_numpy().astype(object) for table in mixture.data())
    used = X[:, :3]
    kkt = np.block([[2 * used.T @ used, -np.ones((3, 1))], [np.ones((1, 3)), 0]])
    *shares, total_price = solve_in_fractions(kkt, [*(2 * used.T @ y), 1])
    residual = y - used @ shares
    share_prices = -2 * X.T @ residual - total_price
    assert min(shares) > 0 and min(share_prices) >= 0
    assert [*map(float, shares), 0] == list(mixture.SHARES.values())
    assert [*map(float, [total_price, *share_prices[2:]])] == list(mixture.PRICES.values())
    assert float(residual @ residual) == mixture.OBJECTIVE


def test_known_co2_values_from_the_weekly_record():
    monthly = sm.datasets.co2.load_pandas().data["co2"].resample("MS").mean().round(3)
    x = np.arange(3.0, 3 + len(monthly))  # March is the third month, and an empty month keeps its place
    design = np.column_stack([x**0, x, x**2, np.sin(np.pi * x / 6), np.cos(np.pi * x / 6)])
    oracle = sm.OLS(monthly.to_numpy(), design, missing="drop").fit(method="qr")
    a, b, c, amplitude, phase = co2_trend.KNOWN.values()
    curve = a + b * x + c * x**2 + amplitude * np.cos(np.pi * x / 6 + phase)
    assert_allclose(curve, design @ oracle.params, rtol=1e-11)
    assert_allclose(co2_trend.data()[1], monthly.dropna(), rtol=1e-14)


def test_known_kernel_values_from_libsvm():
    X, X_test, y, y_test = (table.to_numpy() for table in kernel_svr.data())
    search = GridSearchCV(svm.SVR(epsilon=0.1, tol=1e-12), kernel_svr.GRID, cv=kernel_svr.FOLDS).fit(X, y)
    oracle = search.best_estimator_
    beta = oracle.dual_coef_[0]
    K = rbf_kernel(oracle.support_vectors_, gamma=oracle.gamma)
    dual_objective = y[oracle.support_] @ beta - 0.1 * np.abs(beta).sum() - beta @ K @ beta / 2
    assert oracle.gamma == kernel_svr.BEST["gamma"]
    assert kernel_svr.BEST["C"] <= oracle.C  # the larger values tie, and rounding picks among them
    assert len(beta) == kernel_svr.N_SUPPORT
    assert np.abs(beta).max() == pytest.approx(kernel_svr.LARGEST_MULTIPLIER, abs=1e-4)
    # LIBSVM keeps its kernel values in float32, which limits it to about six digits.
    assert_allclose(
        [oracle.score(X, y), oracle.score(X_test, y_test), search.best_score_, oracle.intercept_[0]],
        [kernel_svr.TRAINING_R2, kernel_svr.TEST_R2, kernel_svr.MEAN_CV_R2, kernel_svr.INTERCEPT],
        atol=1e-6,
    )
    assert dual_objective == pytest.approx(kernel_svr.OBJECTIVE, abs=1e-8)


def rbf_series(dose, gamma):
    """Features whose products sum to exp(−γ(x − z)²), from the power series of exp(2γxz)."""
    x = np.asarray(dose)[:, None] - 5
    k = np.arange(70)
    return np.exp(-gamma * x**2) * np.sqrt((2 * gamma) ** k / factorial(k)) * x**k


def test_known_monotone_curve_from_clarabel():
    X, y = monotone_curve.data()
    model = monotone_curve.model()
    grid = np.linspace(0, 10, 4001)
    slopes = (rbf_series(grid + 1e-5, model.gamma) - rbf_series(grid - 1e-5, model.gamma)) / 2e-5
    w = cp.Variable(slopes.shape[1])
    b = cp.Variable()
    residual = y.to_numpy() - rbf_series(X["dose"], model.gamma) @ w - b
    loss = cp.sum(cp.pos(cp.abs(residual) - model.epsilon))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + model.C * loss), [slopes @ w >= 0])
    assert problem.solve(solver="CLARABEL") == pytest.approx(monotone_curve.OBJECTIVE, abs=1e-5)
    responses = rbf_series(list(monotone_curve.RESPONSES), model.gamma) @ w.value + b.value
    assert_allclose(responses, list(monotone_curve.RESPONSES.values()), atol=1e-5)

    free = svm.SVR(C=model.C, gamma=model.gamma, epsilon=model.epsilon, tol=1e-12).fit(X, y)
    fall = monotone_curve.largest_fall(free.predict(monotone_curve.DOSES))
    assert fall == pytest.approx(monotone_curve.FREE_FALL, abs=1e-5)


def deciles_by_highs(design, y, ordered):
    """The loss, and a row of (intercept, slope) a level. The variables are the lines, ξ⁺ and ξ⁻."""
    levels = np.array(quantile_bands.LEVELS)
    n_slacks = len(y) * len(levels)
    each = np.eye(len(levels))
    cost = np.concatenate([np.zeros(2 * len(levels)), levels.repeat(len(y)), (1 - levels).repeat(len(y))])
    fits = sparse.hstack([np.kron(each, design), sparse.eye(n_slacks), -sparse.eye(n_slacks)])
    overlaps = sparse.csr_array(np.kron(-np.diff(each, axis=0), design) * ordered)
    overlaps.resize(overlaps.shape[0], len(cost))
    bounds = [(None, None)] * (2 * len(levels)) + [(0, None)] * (2 * n_slacks)
    answer = linprog(cost, overlaps, np.zeros(overlaps.shape[0]), fits, np.tile(y, len(levels)), bounds)
    return answer.fun, answer.x[: 2 * len(levels)].reshape(-1, 2)


def test_known_deciles_from_highs():
    engel = sm.datasets.engel.load_pandas().data
    design = sm.add_constant(engel["income"]).to_numpy()
    loss, lines = deciles_by_highs(design, engel["foodexp"], ordered=False)
    assert loss == pytest.approx(quantile_bands.SEPARATE_LOSS, abs=1e-6)
    assert quantile_bands.crossings(design @ lines.T) == quantile_bands.SEPARATE_CROSSINGS

    loss, lines = deciles_by_highs(design, engel["foodexp"], ordered=True)
    assert loss == pytest.approx(quantile_bands.JOINT_LOSS, abs=1e-6)
    for level, slope in quantile_bands.SLOPES.items():
        assert lines[quantile_bands.LEVELS.index(level), 1] == pytest.approx(slope, abs=1e-9)


# A user's own CO₂ record.


def test_the_global_record_gives_the_reference_coefficients(data_folder):
    X, y = co2_trend.data(data_folder / "co2" / "wdcgg_global_1984_2018.csv")
    fitted = co2_trend.fixed_phase_model().fit(X, y)
    reference = [344.568430963, 0.101497781114, 0.000123657471742, -2.258434801294]
    assert_allclose([fitted.intercept_, *fitted.coef_], reference, rtol=1e-10)


@pytest.fixture
def sample():
    """The first 39 months of the Mauna Loa file, as text."""
    return "".join(co2_trend.MAUNA_LOA.read_text().splitlines(keepends=True)[:40])


def written(folder, text):
    path = folder / "record.csv"
    path.write_bytes(text.encode())
    return path


def test_the_command_fits_a_record_with_a_known_season(tmp_path, capsys):
    x = np.delete(np.arange(1, 61), [7, 8, 30])
    co2 = 400 + 0.2 * x + 0.001 * x**2 + 3 * np.cos(np.pi * x / 6 + 2)
    table = pd.DataFrame({"year": 2000 + (x - 1) // 12, "month": (x - 1) % 12 + 1, "co2": co2})
    path = written(tmp_path, table.to_csv(index=False))
    assert main(["co2_trend", "--co2", str(path), "--figures", str(tmp_path)]) == 0
    assert "57 months" in capsys.readouterr().out
    computed = [value.computed for value in co2_trend.solve_own(co2_trend.data(path)).values]
    assert_allclose(computed, [400, 0.2, 0.001, 3, 2, 400, 0.2, 0.001, 3], rtol=1e-9)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", ",\n"),
        ("\n", "\n\n"),
        (",", " , "),
        (",", ";"),
        (",", "\t"),
        ("317.2\n", '"317,2"\n'),
        ("year,month,co2", "\ufeffYear,Month,CO2"),
        ("1958,7,", "1958,6,\n1958,7,"),
        ("1958,7,", "1958,6,NA\n1958,7,"),
        ("1958,3,316.1\n1958,4,317.2\n", "1958,4,317.2\n1958,3,316.1\n"),
    ],
)
def test_other_spellings_give_the_same_record(old, new, sample, tmp_path):
    record = read_record(written(tmp_path, sample.replace(old, new)))
    pd.testing.assert_frame_equal(record, read_record(co2_trend.MAUNA_LOA).head(39))


@pytest.mark.parametrize("separator", ";\t")
def test_decimal_commas(separator, sample, tmp_path):
    record = read_record(written(tmp_path, sample.replace(",", separator).replace(".", ",")))
    pd.testing.assert_frame_equal(record, read_record(co2_trend.MAUNA_LOA).head(39))


@pytest.mark.parametrize("text", ["", "\n", "year", "\nyear,month,co2\n"])
def test_a_file_without_a_header_is_refused(text, tmp_path):
    with pytest.raises(ValueError, match="first line names"):
        read_record(written(tmp_path, text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1958,4,", '"1,958",4,', "Line 3 .* four digits"),
        ("year,", "Mauna Loa\nyear,", "first line"),
        ("co2", "ppm", "first line"),
        ("co2", "co2,co2", "first line"),
        ("317.2\n", "317,2\n", "line 3"),
        ("317.2\n", '"1,317.2"\n', "Line 3 .* '1,317.2'"),
        ("317.2\n", "-99.99\n", "Line 3 .* '-99.99'"),
        ("317.2\n", "999.99\n", "Line 3 .* '999.99'"),
        ("1958,4,", "58,4,", "Line 3 .* four digits"),
        ("1958,4,", ",4,", "Line 3 .* four digits"),
        ("1958,4,", "1958,13,", "Line 3 .* 1 to 12"),
        ("1958,4,", "1958,4.5,", "Line 3 .* 1 to 12"),
        ("1958,4,", "1958,3,", "Line 3 .* repeats"),
    ],
)
def test_an_unclear_record_is_refused(old, new, message, sample, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_record(written(tmp_path, sample.replace(old, new)))


@pytest.mark.parametrize(
    "rows", ["", "2000,1,370\n", "".join(f"{year},1,370\n" for year in range(1970, 2000))], ids=len
)
def test_a_record_without_a_season_is_refused(rows, tmp_path):
    with pytest.raises(ValueError, match="at least 24 values"):
        read_record(written(tmp_path, "year,month,co2\n" + rows))
