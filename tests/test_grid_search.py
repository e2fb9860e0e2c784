"""GridSearch against GridSearchCV, which fits every candidate from nothing."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer, make_scorer, mean_pinball_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, SplineTransformer, StandardScaler

import convexreg as cr
from convexreg.fitting import sweep as sweeps
from convexreg.fitting.refitter import Refitter
from convexreg.solvers.trace import Options, Trace
from problems import kernel_svr


def sample(n=60, d=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * rng.normal(size=n)


X, y = sample()
WEIGHT = np.random.default_rng(1).uniform(0.5, 2, 60) * (np.arange(60) % 7 > 0)
GRID = {"C": [10, 0.01, 1, 100], "epsilon": [0, 0.3], "gamma": [0.1, 1]}
SMALL = {"C": [0.1, 10], "gamma": [0.1, 1]}
FAST = {"solver": "structured"}


def compare(estimator, grid, X=X, y=y, fit=None, cv=3, **settings):
    """Run both searches, and hold every score, rank and parameter column together."""
    ours = cr.GridSearch(estimator, grid, cv=cv, **settings).fit(X, y, **fit or {})
    theirs = GridSearchCV(estimator, grid, cv=cv, **settings).fit(X, y, **fit or {})
    assert set(ours.cv_results_) == set(theirs.cv_results_)
    assert {name for name in vars(theirs) if name.endswith("_")} <= set(vars(ours))
    for key, expected in theirs.cv_results_.items():
        if key.startswith(("split", "mean", "std")) and not key.endswith("time"):
            assert_allclose(ours.cv_results_[key], expected, atol=1e-7, rtol=1e-7, err_msg=key)
        elif key.startswith("param_"):
            assert ours.cv_results_[key].tolist() == expected.tolist()
    return ours, theirs


@pytest.fixture
def general_fits(monkeypatch):
    """The fits that went to the general solvers."""
    fits, refit = [], Refitter.fit
    monkeypatch.setattr(Refitter, "fit", lambda *arguments: fits.append(refit(*arguments)) or fits[-1])
    return fits


@pytest.mark.parametrize(
    "estimator, grid",
    [
        (cr.SVR(**FAST), GRID),
        (cr.SVR(**FAST), {"kernel": ["linear", "poly", "rbf"], "C": [1e-3, 0.1, 1, 10, 100]}),
        (cr.SVR(kernel=cr.kernels.RBF(), **FAST), {"kernel__gamma": [0.1, 1], "C": [1, 10]}),
        (cr.SVR(), [{"kernel": ["linear"], "C": [1e-3, 1]}, {"gamma": [0.5], "epsilon": [0.1, 0.2]}]),
        (cr.NuSVR(**FAST), {"C": [0.1, 10], "nu": [0.2, 0.7]}),
        (cr.KernelRidge(kernel="rbf", **FAST), {"alpha": [0.01, 1], "gamma": [0.1, 1]}),
        (cr.Ridge(basis=[cr.basis.Polynomial(3)], **FAST), {"alpha": [0, 1, 10]}),
        (cr.Ridge(basis=[SplineTransformer()], **FAST), {"alpha": [0.1, 1]}),
        (cr.ElasticNet(**FAST), {"alpha": [0.01, 0.1], "l1_ratio": [0, 0.5, 1]}),
        (cr.Lasso(constraints=lambda v: v.coef[0] >= 0.5), {"alpha": [0.01, 0.3]}),
        (cr.Huber(**FAST), {"delta": [None, 0.2], "alpha": [0, 5]}),
        (cr.Quantile(), {"quantile": [0.25, 0.5], "alpha": [None, 100]}),
        (cr.Quantile(kernel="rbf", **FAST), {"quantile": [0.1, 0.5, 0.8], "alpha": [0.01, 0.1, 1, 10, 100]}),
        (cr.Quantile([0.2, 0.8], kernel="rbf", **FAST), {"alpha": [0.1, 1]}),
        (cr.ConvexRegressor(), {"fit_intercept": [True, False]}),
        (linear_model.Ridge(), {"alpha": [1, 10]}),
    ],
)
def test_scores_are_those_of_independent_fits(estimator, grid):
    ours, theirs = compare(estimator, grid, return_train_score=True)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)


@pytest.mark.parametrize("repeated", [False, True])
def test_larger_folds_on_threads_match_libsvm(repeated, general_fits):
    X, y = sample(450, 3)
    X, grid = X.round() if repeated else X, {"C": [0.1, 1, 10], "epsilon": [0.05, 0.3], "gamma": [0.5]}
    ours = cr.GridSearch(cr.SVR(), grid, cv=3, n_jobs=2).fit(X, y)
    libsvm = GridSearchCV(svm.SVR(tol=1e-9), grid, cv=3).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], libsvm.cv_results_["mean_test_score"], atol=1e-5)
    assert not general_fits
    compare(cr.SVR(), grid, X, y)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_and_offset_of_the_target(scale):
    grid = GRID | {"C": scale * np.array(GRID["C"]), "epsilon": [0, 0.3 * scale]}
    scaled = cr.GridSearch(cr.SVR(), grid, cv=3).fit(X, scale * (y + 1000)).cv_results_["mean_test_score"]
    assert_allclose(scaled, cr.GridSearch(cr.SVR(), GRID, cv=3).fit(X, y).cv_results_["mean_test_score"], 1e-8)


def test_an_answer_that_fails_the_certificate_is_fitted_again(monkeypatch, general_fits):
    solve, first_point = sweeps.solve, sweeps.first_point

    def halved(*arguments):
        point, product = first_point(*arguments)
        return point._replace(beta=point.beta / 2), product / 2

    monkeypatch.setattr(sweeps, "first_point", halved)
    monkeypatch.setattr(sweeps, "solve", lambda problem, _, *rest: solve(problem, Trace(Options(max_iter=3)), *rest))
    X, y = sample(330)
    compare(cr.SVR(), {"C": [1, 10]}, X, y)
    assert len(general_fits) == 6


def test_folds_that_share_no_kernel():
    compare(cr.SVR(cache_size=0.1, gamma=1), {"C": [1, 10]}, *sample(330))


def test_worked_problem_ties_go_to_the_first_candidate():
    X, _, y, _ = kernel_svr.data()
    search = kernel_svr.search().fit(X, y)
    assert search.best_params_ == {"C": 5, "gamma": 3}
    assert search.best_score_ == pytest.approx(0.7556836, abs=1e-7)
    assert list(search.cv_results_["rank_test_score"]).count(1) == 3
    assert "C = 5, 10, 20 tie at gamma = 3: C does not bind above 1.85" in search.ties_[0]
    assert search.edges_ == []
    backward = cr.GridSearch(cr.SVR(gamma=3), {"C": [20, 10, 5]}, cv=10).fit(X, y)
    assert (backward.best_params_, backward.edges_) == ({"C": 20}, [])


def test_other_ties_have_their_reasons():
    assert "constant" in cr.GridSearch(cr.Lasso(), {"alpha": [50, 60]}).fit(X, y).ties_[0]
    search = cr.GridSearch(cr.SVR(kernel="linear"), {"gamma": [1, 2]}).fit(X, y)
    assert search.ties_ == ["gamma = 1, 2 tie: the scores are the same in every fold."]


def test_edges():
    search = cr.GridSearch(cr.SVR(gamma=1), {"C": [0.001, 0.01, 0.1], "epsilon": [0, 1]}).fit(X, y)
    assert search.edges_ == ["The best C, 0.1, is the largest on the grid: a larger one may be better."]


@pytest.mark.parametrize("estimator, name, simplest", [(cr.Ridge(), "alpha", max), (cr.SVR(), "C", min)])
def test_one_standard_error(estimator, name, simplest):
    values = np.logspace(-2, 2, 9)
    search = cr.GridSearch(estimator, {name: values}, refit="1se").fit(X, y)
    scores = np.array([cross_val_score(clone(estimator).set_params(**{name: v}, **FAST), X, y) for v in values])
    best = scores[scores.mean(axis=1).argmax()]
    expected = simplest(values[scores.mean(axis=1) >= best.mean() - best.std(ddof=1) / 5**0.5])
    assert getattr(search.best_estimator_, name) == search.best_params_[name] == expected
    assert search.best_score_ < best.mean() - 1e-6


def test_pipeline_is_fitted_inside_each_fold():
    frame = pd.DataFrame({"a": 100 * X[:, 0], "b": X[:, 1], "kind": np.array(list("uvw") * 20)})
    columns = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["kind"]))
    pipeline = Pipeline([("columns", columns), ("model", cr.SVR(**FAST))])
    grid = {"columns__standardscaler": [StandardScaler(), MinMaxScaler()], "model__C": np.logspace(-1, 1, 7)}
    ours, _ = compare(pipeline, grid, frame, fit={"model__sample_weight": WEIGHT})
    assert list(ours.feature_names_in_) == ["a", "b", "kind"]
    steps = [{"model": [cr.Ridge(), linear_model.Lasso()], "model__alpha": [0.1, 1]}, {"model": [cr.SVR()]}]
    compare(pipeline, steps, frame, scoring=make_scorer(mean_pinball_loss, greater_is_better=False))


def test_pipeline_steps_that_keep_no_state():
    class Doubled(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X):
            return 2 * X

    pipeline = Pipeline([("first", "passthrough"), ("model", cr.Ridge())])
    compare(pipeline, {"first": ["passthrough", None, Doubled()], "model__alpha": [1, 10]})
    compare(make_pipeline(cr.Ridge()), {"ridge__alpha": [1, 10]}, fit={"ridge__sample_weight": WEIGHT})


def test_weights_and_groups():
    groups, model = np.arange(60) % 6, cr.SVR(**FAST)
    search = cr.GridSearch(model, GRID, cv=GroupKFold(3)).fit(X, y, groups=groups, sample_weight=WEIGHT)
    train, test = next(GroupKFold(3).split(X, y, groups))
    for parameters, score in zip(search.cv_results_["params"], search.cv_results_["split0_test_score"], strict=True):
        fitted = clone(model).set_params(**parameters).fit(X[train], y[train], WEIGHT[train])
        assert score == pytest.approx(fitted.score(X[test], y[test], WEIGHT[test]), abs=1e-7)


def warned(estimator, grid, fit=None, **settings):
    """The warnings of both searches, whose results must agree, as (category, message)."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        searches = compare(estimator, grid, fit=fit, **settings)
    found = []
    for search in searches:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            search.fit(X, y, **fit or {})
        found.append([(w.category, str(w.message)) for w in caught if w.category is not RuntimeWarning])
    return found


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_max_error",
        lambda model, X, y: model.score(X, y),
        lambda model, X, y, **others: model.score(X, y, **others),
        make_scorer(lambda y, predicted: np.mean(y * predicted)),
        {"worst": "neg_max_error", "r2": "r2"},
    ],
)
def test_a_metric_that_takes_no_weights_is_named_in_a_warning(scoring):
    ours, theirs = warned(cr.Ridge(), {"alpha": [1, 10]}, {"sample_weight": WEIGHT}, scoring=scoring, refit=False)
    assert len(ours) == 1 and "does not support sample_weight" in ours[0][1]
    assert [(kind, text.split(",")[0]) for kind, text in ours] == [(kind, text.split(",")[0]) for kind, text in theirs]


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_scores_that_are_not_finite_get_a_warning(value):
    def scoring(model, X, y):
        return value if model.alpha == 1 else model.score(X, y)

    ours, theirs = warned(cr.Ridge(), {"alpha": [1, 10]}, scoring=scoring, return_train_score=True)
    assert len(ours) == 2 and ours == theirs


def test_a_search_without_targets():
    class Density(KernelDensity):
        def fit(self, X):
            return super().fit(X)

    ours, theirs = compare(Density(), {"bandwidth": [0.01, 0.5, 9]}, y=None, scoring=lambda model, X: model.score(X))
    assert ours.best_params_ == theirs.best_params_ == {"bandwidth": 0.5}


def test_an_estimator_whose_set_params_needs_its_parameter():
    class Strict(linear_model.Ridge):
        def set_params(self, **parameters):
            return super().set_params(tol=parameters["tol"])

    compare(Strict(), {"tol": [0.1, 1]})


@pytest.mark.parametrize("estimator", [cr.Ridge(), linear_model.Ridge()])
def test_each_metric_gets_the_metadata_that_it_asked_for(estimator):
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = {
            "plain": get_scorer("neg_mean_squared_error").set_score_request(sample_weight=False),
            "weighted": get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=True),
            "renamed": get_scorer("r2").set_score_request(sample_weight="other"),
            "function": lambda model, X, y: model.score(X, y),
        }
        model, fit = clone(estimator).set_fit_request(sample_weight=False), {"sample_weight": WEIGHT, "other": y**2}
        compare(model, {"alpha": [0.1, 10]}, fit=fit, scoring=scoring, refit="plain", return_train_score=True)


def test_a_pipeline_routes_the_metadata_of_its_own_score():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(MinMaxScaler(), cr.Ridge().set_score_request(sample_weight="importance"))
        ours, theirs = warned(pipeline, {"ridge__alpha": [0.1, 10]}, {"importance": WEIGHT})
    assert bool(ours) == bool(theirs)


@pytest.mark.parametrize("estimator", [cr.Ridge(), make_pipeline(StandardScaler(), cr.Ridge())])
def test_callbacks_see_the_tasks_of_grid_search_cv(estimator):
    pytest.importorskip("sklearn.callback")

    class Recorder(list):
        __hash__ = object.__hash__

        def setup(self, estimator, context):
            self.append("setup")

        def teardown(self, estimator, context):
            self.append("teardown")

        def on_fit_task_begin(self, estimator, context, *, X=None):
            self.append(f"begin {context.task_name} {context.task_id} {np.shape(X)}")

        def on_fit_task_end(self, estimator, context):
            self.append(f"end {context.task_name} {context.task_id}")

    ours, theirs, grid = (
        Recorder(),
        Recorder(),
        {"ridge__alpha" if isinstance(estimator, Pipeline) else "alpha": [1, 9]},
    )
    search = cr.GridSearch(estimator, grid, cv=3).set_callbacks(ours).fit(X, y)
    expected = GridSearchCV(estimator, grid, cv=3).set_callbacks(theirs).fit(X, y)
    assert len(ours) == 20 and sorted(ours) == sorted(theirs)
    assert search.best_score_ == pytest.approx(expected.best_score_)


def test_the_log_of_each_fit(capsys):
    logs = []
    for Search in (cr.GridSearch, GridSearchCV):
        Search(cr.Ridge(), {"alpha": [1, 10]}, cv=3, verbose=3, return_train_score=True).fit(X, y)
        logs.append(sorted(re.findall(r"(\[CV ./3\]) END \.*(alpha=\d+);.*(score=\(.*\))", capsys.readouterr().out)))
    assert len(logs[0]) == 6 and logs[0] == logs[1]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
@pytest.mark.parametrize("steps", [[], [StandardScaler().set_output(transform="polars")]])
def test_polars_and_arrow_tables(convert, steps):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "weight": WEIGHT})
    table, model = convert(frame), cr.Ridge(constraints=cr.constraints.Bounds(upper={"b": 0.5}))
    model, prefix = (make_pipeline(*steps, model), "ridge__") if steps else (model, "")
    search = cr.GridSearch(model, {f"{prefix}alpha": [1, 10]}, cv=2)
    search.fit(table.select(["a", "b"]), table["y"], **{f"{prefix}sample_weight": table["weight"]})
    expected = GridSearchCV(model, search.param_grid, cv=2).fit(
        frame[["a", "b"]], y, **{f"{prefix}sample_weight": WEIGHT}
    )
    assert_allclose(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert list(search.feature_names_in_) == ["a", "b"]


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = cr.Ridge().set_fit_request(sample_weight="fit_weight").set_score_request(sample_weight=True)
        compare(model, {"alpha": [1, 10]}, fit={"fit_weight": WEIGHT, "sample_weight": WEIGHT[::-1]})


@pytest.mark.parametrize("convert", [sparse.csr_array, pd.DataFrame, pl.DataFrame, np.ndarray.tolist])
def test_kinds_of_input_and_of_splits(convert):
    resampled = [(np.arange(50) // 2, np.arange(40, 60)), *ShuffleSplit(2, random_state=0).split(X)]
    compare(cr.SVR(**FAST), GRID, convert(X), list(y), cv=resampled)


@pytest.mark.filterwarnings("ignore::convexreg.IndefiniteKernelWarning")
def test_precomputed_and_indefinite_kernels():
    values = np.logspace(-1, 1, 14)
    compare(cr.SVR(kernel="precomputed", **FAST), {"C": values}, rbf_kernel(X))
    compare(cr.SVR(kernel="sigmoid", gamma=0.5, **FAST), {"C": values})


def test_several_metrics():
    names = ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
    ours, theirs = compare(cr.SVR(**FAST), GRID, scoring=[*names, "explained_variance"], refit=names[3])
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    assert_array_equal(ours.cv_results_["rank_test_r2"], theirs.cv_results_["rank_test_r2"])
    unfitted, _ = compare(cr.SVR(), SMALL, scoring=names, refit=False)
    assert not hasattr(unfitted, "best_index_") and not hasattr(unfitted, "predict")
    with pytest.raises(ValueError, match="refit must be one of"):
        cr.GridSearch(cr.SVR(), SMALL, scoring=names).fit(X, y)


def test_a_scorer_sees_the_fitted_model_and_refit_may_be_a_function():
    def scoring(model, X, y):
        return {
            "fit": model.score(X, y),
            "size": len(model[-1].support_),
            "ok": int(model[-1].certificate_.ok),
        }

    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), cr.SVR())
    grid, frame = {"svr__epsilon": [0.1, 0.5]}, pd.DataFrame(X, columns=["a", "b"])
    ours, _ = compare(pipeline, grid, frame, scoring=scoring, refit=lambda r: r["mean_test_size"].argmin())
    assert ours.best_params_ == {"svr__epsilon": 0.5}
    assert ours.cv_results_["mean_test_ok"].all()


def test_a_subclass_keeps_its_own_predict():
    class Shifted(cr.Ridge):
        def predict(self, X):
            return super().predict(X) + 1

    compare(Shifted(), {"alpha": [1, 10]})


@pytest.mark.filterwarnings("ignore:One or more of the test scores are non-finite")
def test_a_failing_candidate_is_reported_and_the_rest_are_kept():
    grid = {"C": [-1, 1], "gamma": [1, "wide"]}
    with pytest.warns(FitFailedWarning, match=r"(?s)15 fits failed.*gamma must be.*'C': -1.*C must be"):
        search = cr.GridSearch(cr.SVR(), grid).fit(X, y)
    assert search.best_params_ == {"C": 1, "gamma": 1}
    assert search.cv_results_["rank_test_score"].tolist() == [2, 2, 1, 2]
    assert search.best_score_ == pytest.approx(cross_val_score(cr.SVR(gamma=1), X, y).mean())
    with pytest.warns(FitFailedWarning):
        search = cr.GridSearch(cr.SVR(), grid, error_score=-9).fit(X, y)
    assert search.cv_results_["mean_test_score"][0] == -9 and not search.ties_


@pytest.mark.parametrize(
    "settings, target, message",
    [
        ({"param_grid": {"C": [1, -1]}, "error_score": "raise"}, y, "C must be"),
        ({"param_grid": {"cost": [1]}}, y, "Invalid parameter 'cost'"),
        ({}, np.full(60, np.nan), "(?s)All the 20 fits failed.*missing values"),
        ({}, y[1:], "inconsistent numbers of samples"),
        ({"scoring": "accurate"}, y, "scoring"),
        ({"refit": "1se", "cv": ShuffleSplit(1)}, y, "at least 2 splits"),
        ({"error_score": "skip"}, y, "error_score must be"),
    ],
)
def test_bad_input(settings, target, message):
    with pytest.raises(ValueError, match=message):
        cr.GridSearch(cr.SVR(), **{"param_grid": SMALL} | settings).fit(X, target)


def test_it_clones_pickles_and_nests():
    search = cr.GridSearch(cr.SVR(**FAST), SMALL, cv=KFold(3))
    expected = cross_val_score(GridSearchCV(cr.SVR(**FAST), SMALL, cv=KFold(3)), X, y, cv=2)
    assert_allclose(cross_val_score(search, X, y, cv=2), expected)
    restored = pickle.loads(pickle.dumps(clone(search).fit(X, y)))
    assert_array_equal(restored.predict(X), search.fit(X, y).predict(X))
    assert not hasattr(search.estimator, "support_")


def test_progress_is_shown_only_on_request(capsys):
    cr.GridSearch(cr.SVR(), SMALL).fit(X, y)
    assert capsys.readouterr() == ("", "")
    search = cr.GridSearch(cr.SVR(), SMALL, verbose=1).fit(X, y)
    printed = capsys.readouterr()
    assert "20/20" in printed.err and search.edges_[0] in printed.out


def test_an_intercept_that_no_row_fixes_is_that_of_a_single_fit():
    random = np.random.RandomState(4)
    inputs = random.normal(size=(600, 2))
    target = np.sin(2 * inputs[:, 0]) + 0.3 * random.normal(size=600)
    grid = {"quantile": [0.1, 0.5, 0.75], "alpha": [1, 30, 1000]}
    compare(cr.Quantile(kernel="rbf", gamma=0.5), grid, inputs, target, cv=2)


@pytest.mark.parametrize("n", [40, 600])
def test_a_huber_fit_that_is_not_unique_is_that_of_a_single_fit(n):
    random = np.random.RandomState(7)
    inputs = random.randint(2, size=(n, 2)).astype(float)
    compare(cr.Huber(), {"delta": [0.01, 0.1, 1]}, inputs, 3 * inputs[:, 0] + 10 * random.normal(size=n), cv=2)


def test_a_backend_that_returns_all_results_at_once():
    with parallel_config(backend="multiprocessing"):
        compare(cr.Ridge(**FAST), {"alpha": [0.1, 1]}, *sample(), n_jobs=2)
