"""The estimators inside scikit-learn's own checks and tools."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import convexreg as cr

from .cases import DEFAULTS, each, fitted, run_python, sample, standardised, table

X, y = sample()


# The checks feed dependent columns, indefinite precomputed kernels and tiny targets on purpose.
@pytest.mark.filterwarnings("ignore::convexreg.RankWarning")
@pytest.mark.filterwarnings("ignore::convexreg.IndefiniteKernelWarning")
@pytest.mark.filterwarnings("ignore::convexreg.WideTubeWarning")
@each([*DEFAULTS, cr.SVR(solver="structured"), cr.SVR(kernel="precomputed", solver="structured")])
def test_check_estimator(model):
    results = check_estimator(model, on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 40


@each(DEFAULTS)
def test_column_names_are_checked(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


@each(DEFAULTS)
def test_pipeline_with_transformed_targets(model):
    pipeline = make_pipeline(StandardScaler(), TransformedTargetRegressor(model, transformer=StandardScaler()))
    expected = fitted(model, standardised(X), standardised(y)).predict(standardised(X)) * y.std() + y.mean()
    assert_allclose(pipeline.fit(X, y).predict(X), expected, atol=1e-7)


@each(DEFAULTS)
def test_several_targets(model):
    both = MultiOutputRegressor(model).fit(X, np.column_stack([y, y**2]))
    assert_allclose(both.predict(X)[:, 1], fitted(model, X, y**2).predict(X), atol=1e-9)


def test_parallel_grid_search_keeps_constraints():
    frame, target = table()
    rules = [cr.constraints.Increasing("age"), lambda v: {"cap": v["dose"] <= 1}]
    model, grid = cr.SVR(kernel="linear", constraints=rules), {"C": [0.01, 10]}
    parallel = GridSearchCV(model, grid, cv=2, n_jobs=2, error_score="raise").fit(frame, target)
    serial = GridSearchCV(model, grid, cv=2).fit(frame, target)
    assert_allclose(parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])
    assert_allclose(parallel.best_estimator_.coef_[0, :2], [1, 0], atol=1e-9)


def test_cross_validation_splits_a_precomputed_kernel_both_ways():
    expected = cross_val_predict(cr.SVR(kernel="linear"), X, y, cv=3)
    assert_allclose(cross_val_predict(cr.SVR(kernel="precomputed"), X @ X.T, y, cv=3), expected, atol=1e-8)


def test_parameters_of_kernel_objects_can_be_set_on_a_clone():
    model = cr.SVR(kernel=cr.kernels.RBF(gamma=1.0))
    changed = clone(model).set_params(kernel__gamma=0.1).fit(X, y)
    assert model.kernel.gamma == 1.0
    assert_allclose(changed.predict(X), cr.SVR(gamma=0.1).fit(X, y).predict(X), atol=1e-9)


def test_verified_models_load_in_a_fresh_process(tmp_path):
    shaped = cr.SVR(constraints=[cr.constraints.Increasing(0, at=X[:5])])
    bounded = cr.LeastSquares(basis=[cr.basis.Polynomial(2)], constraints=[cr.constraints.NonNegative()])
    models = [fitted(model, X, y) for model in [*DEFAULTS, shaped, bounded]]
    assert all(model.verify().ok for model in models)
    joblib.dump((X, [(model, model.predict(X)) for model in models]), tmp_path / "models")
    code = """
        import sys, joblib, numpy as np
        X, pairs = joblib.load(sys.argv[1], mmap_mode="r")
        print(sum(np.allclose(m.predict(X), p, rtol=1e-13, atol=1e-13) and m.verify().ok for m, p in pairs))
    """
    assert int(run_python(code, tmp_path / "models").stdout) == len(models)
