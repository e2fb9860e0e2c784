"""Dask collections, and the grid search under joblib's Dask backend, on two workers on loopback."""

import os

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone

import convexreg as cr

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3)) + [0, 5, 0]
y = X @ [1.0, -2, 0] + rng.normal(size=600)
WEIGHT = rng.uniform(0.5, 2, 600) * (np.arange(600) >= 150)
TABLE = pd.DataFrame(X, columns=list("abc")).assign(price=y, w=WEIGHT)


@pytest.fixture(scope="module", autouse=True)
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**settings, scheduler_kwargs=scheduler) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "ours, theirs",
    [
        (cr.LeastSquares(), linear_model.LinearRegression()),
        (cr.Ridge(20), linear_model.Ridge(20)),
        (cr.Lasso(0.1), linear_model.Lasso(0.1, tol=1e-14)),
        (cr.ElasticNet(0.1), linear_model.ElasticNet(0.1, tol=1e-14)),
    ],
)
def test_arrays_that_are_cut_differently(ours, theirs):
    rows = da.from_array(X, chunks=((0, 100, 0, *[50] * 10), (2, 1)))
    targets, weight = da.from_array(y, 170), da.from_array(WEIGHT, 333)
    model, expected = clone(ours).fit(rows, targets, weight), clone(theirs).fit(X, y, WEIGHT)
    assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    assert isinstance(model.predict(rows), da.Array)
    assert_allclose(model.predict(rows).compute(), expected.predict(X), atol=1e-9)
    assert model.score(rows, targets, weight) == pytest.approx(expected.score(X, y, WEIGHT), abs=1e-10)


def test_tables_with_empty_partitions_keep_names_and_index():
    table = dd.from_pandas(TABLE, npartitions=6)
    table, kept = table[table.w > 0], TABLE[TABLE.w > 0]
    model = cr.LeastSquares().fit(table[list("abc")], table.price.repartition(npartitions=4), table.w)
    expected = linear_model.LinearRegression().fit(kept[list("abc")], kept.price, kept.w)
    assert list(model.feature_names_in_) == model.term_names_ == list("abc")
    assert model.summary().target == "price"
    predicted = model.predict(table[list("abc")]).compute()
    assert predicted.index.equals(kept.index)
    assert_allclose(predicted, expected.predict(kept[list("abc")]))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table[list("bac")])


def test_unknown_chunk_sizes_and_targets_in_memory():
    rows = dd.from_pandas(TABLE, npartitions=4)[list("abc")].to_dask_array()
    model = cr.Ridge().fit(rows, y, sample_weight=2.0)
    assert_allclose(model.predict(rows).compute(), linear_model.Ridge(0.5).fit(X, y).predict(X))


def test_constraints_and_a_basis_then_more_rows():
    basis = [cr.basis.Polynomial(2, columns="a"), ("b", lambda X: X["b"])]
    model = cr.LeastSquares(basis, constraints=lambda v: {"cap": v.coef[0] <= 0.5})
    table = dd.from_pandas(TABLE[:500], npartitions=3)
    parted = clone(model).fit(table[["a", "b"]], table.price).partial_fit(TABLE[["a", "b"]][500:], y[500:])
    model.fit(TABLE[["a", "b"]], y)
    assert_allclose(parted.coef_, model.coef_, atol=1e-9)
    assert_allclose(parted.shadow_prices()["price"], model.shadow_prices()["price"])


def test_no_row_reaches_the_client():
    client_id = os.getpid()

    class StaysOnWorkers(np.ndarray):
        def __setstate__(self, state):
            assert os.getpid() != client_id
            super().__setstate__(state)

    rows = da.from_array(X, (100, 3)).map_blocks(lambda block: block.view(StaysOnWorkers), meta=X[:0])
    model = cr.Ridge().fit(rows, y)
    assert_allclose(model.coef_, linear_model.Ridge().fit(X, y).coef_)
    with pytest.raises(ValueError, match="needs the training rows.*Dask"):
        model.leave_one_out()


def test_bad_input():
    table, rows = dd.from_pandas(TABLE, npartitions=3), da.from_array(X, 200)
    with pytest.raises(ValueError, match="600 and 599 rows"):
        cr.Ridge().fit(rows, y[1:])
    with pytest.raises(ValueError, match="different index labels"):
        cr.Ridge().fit(table[["a"]], TABLE.price[::-1])
    with pytest.raises(ValueError, match="(?s)1 missing value.*starts at row 400"):
        cr.Ridge().fit(rows, np.where(np.arange(600) == 450, np.nan, y))
    with pytest.raises(ValueError, match="no rows"):
        cr.Ridge().fit(rows[:0], y[:0])
    with pytest.raises(TypeError, match="needs the rows in memory"):
        cr.SVR().fit(rows, y)


SHUFFLES = {
    "set_index": lambda table: table.set_index("key"),
    "shuffle": lambda table: table.shuffle("key", ignore_index=True),
    "merge": lambda table: table.merge(dd.from_pandas(pd.DataFrame({"key": range(7)}), 3), on="key", broadcast=False),
}
KEYED = TABLE.assign(key=np.arange(600) % 7, serial=rng.permutation(600))
EXPECTED = linear_model.LinearRegression().fit(TABLE[list("abc")], y, WEIGHT)


@pytest.mark.parametrize("shuffle, method", [("set_index", "disk"), ("merge", "disk"), ("shuffle", "p2p")])
def test_rows_of_a_shuffled_frame_pair_rightly_or_are_refused(shuffle, method):
    scheduler = {"scheduler": "threads"} if method == "disk" else {}
    with dask.config.set({"dataframe.shuffle.method": method, **scheduler}):
        table = SHUFFLES[shuffle](dd.from_pandas(KEYED, 3))
        rows = table[list("abc")]
        model = cr.LeastSquares().fit(rows, table.price, table.w)
        assert_allclose(model.coef_, EXPECTED.coef_)
        for arguments in [
            (rows.values, table.price.values),
            (rows, table.price, table.w.values),
            (rows, table.price.compute()),
            (rows.compute(), table.price),
        ]:
            for call in (cr.LeastSquares().fit, model.score):
                with pytest.raises(ValueError, match="cannot be paired.*persist"):
                    call(*arguments)
        table = table.persist()
        model.fit(table[list("abc")].values, table.price.values, table.w.values)
        assert_allclose(model.coef_, EXPECTED.coef_)


def test_shuffles_that_leave_the_pairs_certain():
    table = dd.from_pandas(KEYED, 3)
    with dask.config.set({"dataframe.shuffle.method": "disk", "scheduler": "threads"}):
        left, right = table[[*"abc", "serial"]].set_index("serial"), table[["price", "w", "serial"]].set_index("serial")
        assert_allclose(cr.LeastSquares().fit(left, right.price, right.w.compute()).coef_, EXPECTED.coef_)
        whole = table.shuffle("key")[[*"abc", "price", "w"]].values
        assert_allclose(cr.LeastSquares().fit(whole[:, :3], whole[:, 3], whole[:, 4]).coef_, EXPECTED.coef_)
        ordered = table.shuffle("key", shuffle_method="tasks")
        model = cr.LeastSquares().fit(ordered[list("abc")].values, ordered.price.values, ordered.w.values)
        assert_allclose(model.coef_, EXPECTED.coef_)
    rechunked = da.from_array(X, (600, 1)).rechunk((200, 3), method="p2p")
    assert_allclose(cr.LeastSquares().fit(rechunked, y, WEIGHT).coef_, EXPECTED.coef_)


def test_grid_search_runs_on_the_workers(client):
    def scoring(model, X, y):
        return {"r2": model.score(X, y), "process": os.getpid()}

    search = cr.GridSearch(cr.SVR(), {"C": [0.1, 1], "gamma": [0.1, 1]}, scoring=scoring, refit="r2", cv=3)
    with joblib.parallel_config(backend="dask"):
        remote = clone(search).fit(X[:90], y[:90]).cv_results_
    assert set(remote["split0_test_process"]) <= set(client.run(os.getpid).values())
    assert_allclose(remote["mean_test_r2"], search.fit(X[:90], y[:90]).cv_results_["mean_test_r2"], atol=1e-10)
