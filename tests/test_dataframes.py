"""Tables and sparse matrices as input, and errors that say what is wrong, where, and what to do."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import convexreg as cr

from . import oracles
from .cases import DEFAULTS, each, fitted, table

frame, target = table()
WHOLE = pd.DataFrame({"dose": (9 * frame["dose"]).round(), "age": frame["age"] > 0}).astype(float)
TYPES = [("int64", "bool"), ("Int64", "boolean"), ("Float32", "UInt8"), ("int32[pyarrow]", "bool[pyarrow]")]
TYPES += [("double[pyarrow]", "object"), (pd.SparseDtype(float, 0), pd.SparseDtype(float, 0))]


def with_hole(dtype, value):
    column = (10 * frame["age"]).round().astype(dtype)
    column.iloc[[17, 20, 23]] = value
    return column


BAD_COLUMNS = {
    "nan": (with_hole(float, np.nan), "3 missing values.*'age'.*'p17'.*impute"),
    "nullable": (with_hole("Int64", pd.NA), "3 missing values.*'age'.*'p17'.*impute"),
    "arrow": (with_hole("double[pyarrow]", None), "3 missing values.*'age'.*'p17'.*impute"),
    "none": (with_hole(object, None), "3 missing values.*'age'.*'p17'.*impute"),
    "inf": (with_hole(float, -np.inf), "3 infinite values.*'age'.*'p17'.*replace"),
    "stray text": (with_hole(object, "n/a"), "text.*'age'.*'p17'.*to_numeric"),
    "numbers as text": (frame["age"].astype("string"), "text.*'age'.*'p0'.*to_numeric"),
    "categories": (frame["age"].round().astype("category"), "categories.*'age'.*'p0'.*OneHotEncoder"),
    "dates": (pd.date_range("2020", periods=31), "dates.*'age'.*'p0'.*Convert"),
    "zoned dates": (pd.date_range("2020", periods=31, tz="UTC"), "dates.*'age'.*'p0'.*Convert"),
    "durations": (pd.to_timedelta(range(31), "D"), "durations.*'age'.*'p0'.*Convert"),
}


@pytest.mark.parametrize("types", TYPES, ids=str)
@each([cr.LeastSquares(), cr.SVR()])
def test_every_kind_of_number(model, types):
    typed = WHOLE.astype(dict(zip(WHOLE.columns, types, strict=True)))
    expected = fitted(model, WHOLE, target).predict(WHOLE)
    assert_array_equal(fitted(model, typed, target.astype("Float64")).predict(typed), expected)


@each(DEFAULTS)
def test_polars(model):
    polars = pl.from_pandas(WHOLE).cast({"dose": pl.Int32, "age": pl.Boolean})
    model = fitted(model, polars, pl.Series("response", target))
    assert list(model.feature_names_in_) == ["dose", "age"]
    assert_array_equal(model.predict(polars), fitted(model, WHOLE, target).predict(WHOLE))
    with pytest.raises(ValueError, match="same order"):
        model.predict(polars[["age", "dose"]])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, None, 3], "missing value.*'age'.*row 1"),
        ([True, None, False], "missing value.*'age'.*row 1"),
        (["1", "b", "c"], "text.*'age'"),
        (pl.Series(["a", "b", "a"], dtype=pl.Categorical), "'age'.*OneHotEncoder"),
        (pl.Series([1, 2, 3], dtype=pl.Date), "dates.*'age'"),
    ],
)
def test_bad_polars_columns_are_named(values, message):
    with pytest.raises(ValueError, match=message):
        cr.Ridge().fit(pl.DataFrame({"dose": [1.0, 2.0, 4.0], "age": values}), [1, 2, 3])


OTHER_TABLES = [pl.from_pandas, pa.Table.from_pandas, pa.RecordBatch.from_pandas]


@pytest.mark.parametrize("convert", OTHER_TABLES)
def test_other_tables_go_wherever_a_dataframe_does(convert):
    plain = frame.reset_index(drop=True)
    other, extra = convert(plain), convert(pd.DataFrame({"price": target.to_numpy(), "weight": np.arange(1, 32)}))
    backward = convert(plain[["mass", "age", "dose"]])
    expected = cr.LeastSquares().fit(plain, target.to_numpy(), np.arange(1, 32))
    model = cr.LeastSquares().fit(other, extra["price"], extra["weight"])
    assert list(model.feature_names_in_) == model.term_names_ == list(frame) and model.summary().target == "price"
    assert_array_equal(model.predict(other), expected.predict(plain))
    assert model.score(other, extra["price"], extra["weight"]) == expected.score(frame, target, np.arange(1, 32))
    assert model.design_matrix(other).equals(expected.design_matrix(plain))
    interval = model.predict_interval(other, sample_weight=extra["weight"])
    assert interval.equals(expected.predict_interval(plain, sample_weight=np.arange(1, 32)))
    assert_allclose(model.partial_fit(other, extra["price"], extra["weight"]).coef_, expected.coef_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(backward)
    ours, theirs = (
        cr.SVR(constraints=cr.constraints.Decreasing("dose", at=at)).fit(rows, target.to_numpy()).predict(plain)
        for rows, at in [(other, backward), (plain, plain)]
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("column", [pl.Series, pa.array])
def test_a_column_of_another_library_is_one_point(column):
    model = cr.LeastSquares(constraints=lambda v: v.predict(column([1.0, 2, 3])) == 7).fit(frame, target)
    assert model.coef_ @ [1, 2, 3] + model.intercept_ == pytest.approx(7)


def test_a_table_without_an_index_pairs_by_position():
    shuffled = frame.reset_index(drop=True).sample(frac=1, random_state=0)
    exact = shuffled @ [1.0, 2, 3]
    pipeline = make_pipeline(StandardScaler().set_output(transform="polars"), cr.LeastSquares()).fit(shuffled, exact)
    assert_allclose(pipeline.predict(shuffled), exact)
    assert pipeline[-1].kkt_table().index.equals(exact.index)
    assert_allclose(cr.LeastSquares().fit(shuffled, pl.Series(exact)).coef_, [1, 2, 3])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, None, 3], "missing value.*'age'.*row 1"),
        ([True, None, False], "missing value.*'age'.*row 1"),
        (["1", "b", "c"], "text.*'age'"),
        (pa.array([1, 2, 1]).dictionary_encode(), "categories.*'age'"),
        (pa.array([1, 2, 3], pa.date32()), "dates.*'age'"),
    ],
)
def test_bad_arrow_columns_are_named(values, message):
    with pytest.raises(ValueError, match=message):
        cr.Ridge().fit(pa.table({"dose": [1.0, 2.0, 4.0], "age": values}), [1, 2, 3])


def test_a_lazy_table_is_refused():
    with pytest.raises(TypeError, match="LazyFrame.*collect"):
        cr.Ridge().fit(pl.from_pandas(frame).lazy(), target)


NAMING_A_COLUMN = {
    "v": lambda column: {"constraints": lambda v: v[column] <= 0},
    "Bounds": lambda column: {"constraints": cr.constraints.Bounds(upper={column: 0})},
    "shape": lambda column: {"constraints": cr.constraints.Decreasing(column)},
    "over": lambda column: {"constraints": cr.constraints.Bounded(upper=1, over={column: (0, 1)})},
    "basis": lambda column: {"basis": [cr.basis.Polynomial(2, columns=column)]},
}


@pytest.mark.parametrize("settings", NAMING_A_COLUMN.values(), ids=NAMING_A_COLUMN)
@pytest.mark.parametrize("labels", [[1, 4, 6], [0.5, 1.0, 1.5]])
def test_among_numbered_columns_a_number_is_a_label(settings, labels):
    numbered, exact = frame.set_axis(labels, axis=1), frame @ [1.0, 2, 3]
    by_label = cr.LeastSquares(**settings(1)).fit(numbered, exact)
    by_position = cr.LeastSquares(**settings(labels.index(1))).fit(frame, exact)
    assert_allclose(by_label.coef_, by_position.coef_, atol=1e-9)
    for column in (2, -1, True):
        with pytest.raises(ValueError, match=f"no column {column}"):
            cr.LeastSquares(**settings(column)).fit(numbered, exact)


def test_the_default_labels_are_positions_too():
    model = cr.LeastSquares(constraints=lambda v: v[-1] == 5).fit(frame.set_axis(range(3), axis=1), target)
    assert model.coef_[2] == pytest.approx(5)


@pytest.mark.parametrize("kind", BAD_COLUMNS)
def test_bad_columns_are_named_everywhere(kind):
    column, message = BAD_COLUMNS[kind]
    bad = frame.assign(age=column)
    with pytest.raises(ValueError, match=message):
        cr.SVR().fit(bad, target)
    with pytest.raises(ValueError, match=message):
        cr.Ridge().fit(frame, target).predict(bad)
    with pytest.raises(ValueError, match=message):
        cr.formulations.svr_dual(bad, target)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((frame, with_hole(float, np.nan)), "y has 3 missing values.*'p17'"),
        ((frame, with_hole(object, "?")), "y has text.*'p17'"),
        ((frame, target, with_hole(float, np.inf).abs()), "sample_weight has 3 infinite.*'p17'"),
        ((frame, target, np.where(np.arange(31) == 4, -1, 1)), "negative.*'p4'"),
        ((frame, target, np.zeros(31)), "weight must be positive"),
        ((frame, target[:30]), "31 and 30"),
        ((frame, frame), "MultiOutputRegressor"),
        ((frame.assign(age=with_hole(float, np.nan)).to_numpy(), target), "column 1.*row 17"),
        ((sparse.csc_array(frame.assign(age=with_hole(float, np.nan))), target), "column 1.*row 17"),
        ((frame, target[::-1]), "X and y.*different order"),
        ((frame, target, target.abs()[::-1]), "sample_weight.*different order"),
        ((frame[:0], target[:0]), "0 sample"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        cr.LeastSquares().fit(*arguments)


@each(DEFAULTS)
def test_reordered_columns_are_refused_at_predict(model):
    with pytest.raises(ValueError, match="same order"):
        fitted(model, frame, target).predict(frame[["age", "dose", "mass"]])


def test_score_refuses_labels_in_another_order():
    with pytest.raises(ValueError, match="different order"):
        cr.Ridge().fit(frame, target).score(frame, target[::-1])


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=31),
        pd.Index([7] * 31),
        pd.MultiIndex.from_arrays([np.arange(31) % 3, np.arange(31)], names=["site", "visit"]),
    ],
)
def test_any_index_reaches_the_tables(index):
    model = cr.LeastSquares().fit(frame.set_axis(index), target.set_axis(index))
    assert model.kkt_table().index.equals(index)
    assert model.design_matrix().index.equals(index)
    assert list(model.normal_equations()[0].columns) == ["intercept", "dose", "age", "mass"]


def sparse_sample(n, d, per_row):
    rng = np.random.default_rng(0)
    places = np.arange(n).repeat(per_row), rng.integers(d, size=n * per_row)
    inputs = sparse.csr_array((rng.normal(size=n * per_row), places), shape=(n, d))
    return inputs, inputs @ rng.normal(size=d) + 0.3 * rng.normal(size=n)


@each([*DEFAULTS, cr.Lasso(alpha=0.003), cr.SVR(kernel="linear"), cr.SVR(kernel="poly", coef0=1.0)])
def test_sparse_equals_dense(model):
    inputs, values = sparse_sample(1100, 95, 3)  # too large to be handled as dense
    from_sparse, from_dense = fitted(model, inputs.tocoo(), values), fitted(model, inputs.toarray(), values)
    value = from_dense.certificate_.primal_objective
    assert from_sparse.certificate_.primal_objective == pytest.approx(value, rel=2e-9)
    assert_allclose(from_sparse.predict(inputs), from_sparse.predict(inputs.toarray()), atol=1e-9)
    if hasattr(from_sparse, "coef_"):
        assert oracles.objective(from_sparse, inputs, values) == pytest.approx(value, rel=2e-9)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (cr.LeastSquares(), (100_000, 200)),
        (cr.Huber(delta=1.0), (100_000, 200)),
        (cr.Ridge(), (400, 200_000)),
        (cr.Lasso(alpha=0.03), (400, 200_000)),
        (cr.SVR(), (400, 200_000)),
        (cr.SVR(kernel="linear"), (400, 200_000)),
    ],
    ids=str,
)
def test_large_sparse_input_is_never_made_dense(model, shape):
    inputs, values = sparse_sample(*shape, 3)
    tracemalloc.start()
    try:
        model = fitted(model, inputs, values)
        model.predict(inputs)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * shape[0] * shape[1] / 2


def test_reordered_columns_are_refused_when_their_labels_are_numbers():
    numbered = frame.set_axis([2021, 2022, 2023], axis=1)
    with pytest.raises(ValueError, match="order"):
        cr.Ridge().fit(numbered, target).predict(numbered[[2022, 2021, 2023]])


@each(
    [
        cr.Ridge(),
        cr.Lasso(0.1),
        cr.ElasticNet(l1_ratio=0),
        cr.Huber(),
        cr.Quantile(0.2),
        cr.SVR(kernel="linear"),
    ]
)
def test_wide_sparse_rows_with_many_empty_columns(model):
    inputs, values = sparse_sample(40, 3000, 3)
    model = fitted(model, inputs, values)
    used = inputs[:, np.unique(inputs.indices)].toarray()
    best = oracles.by_hand(model, used, values)
    assert oracles.objective(model, inputs, values) == pytest.approx(best, rel=1e-7, abs=1e-8)
    report = model.verify()
    assert report.ok, report
