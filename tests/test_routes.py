"""The benchmark's cases take the routes that make them quick. A fast path that breaks fails here."""

import pytest

from benchmarks.harness import OURS
from benchmarks.suites import SUITES

SMO, INTERIOR, CLOSED = ["dual", "smo"], ["dual", "interior point"], ["closed form", "zero"]
ROUTES = {
    "rbf": {"": SMO},
    "large": {"": SMO},
    "repeats": {"": SMO},
    "kernels": {"poly": INTERIOR, "": SMO},
    "small": {"": SMO},
    "classroom": {"least squares": ["closed form", "osqp"], "": ["dual", "osqp"]},
    "predict": {"": SMO},
    "one_row": {"least squares": CLOSED, " 150 ": ["dual", "osqp"], "": SMO},
    "linear_svr": {"": INTERIOR},
    "least_squares": {"": CLOSED},
    "quantile": {"": INTERIOR},
    "huber": {"": ["dual", "newton"]},
    "penalised": {"Ridge": CLOSED, "Lasso": ["lasso", "active set"], "": INTERIOR},
    "kernel_ridge": {"": ["dual", "active set"]},
    "nu_svr": {"": SMO},
    "constrained_squares": {"": INTERIOR},
    "constrained_linear": {"": INTERIOR},
}
ROWS = 2100  # past the thresholds at which a method changes, and quick
CASES = [(name, case) for name, suite in SUITES.items() for case in suite() if "1,000,000" not in case.label]


@pytest.mark.parametrize("suite, case", CASES, ids=[f"{name}-{case.label}" for name, case in CASES])
def test_a_case_passes_at_the_first_attempt(suite, case, monkeypatch):
    monkeypatch.delenv("CONVEXREG_DATA", raising=False)
    X, y = case.data()
    X = X[:ROWS, :ROWS] if "precomputed" in case.label else X[:ROWS]
    steps = case.contestants[OURS]().fit(X, y[:ROWS]).trace_.steps
    expected = next(route for words, route in ROUTES[suite].items() if words in case.label)
    assert [step.name for step in steps if step.kind != "reduction"] == expected


def test_rows_that_come_back_after_shrinking_do_not_end_smo(data_folder):
    case = next(case for case in SUITES["nu_svr"]() if case.label == "abalone C=10")
    assert case.contestants[OURS]().fit(*case.data()).trace_.names == SMO
