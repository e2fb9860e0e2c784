"""Jobs that are too large are refused before they allocate, and large ones that fit stay small."""

import json
import sys

import pytest

from .cases import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps the address space as Linux does")

# The second job of each kind would fit an ordinary machine, and is too large only under the cap.
TOO_LARGE = {
    "dual": "cr.formulations.svr_dual(X, y, kernel='rbf')",
    "dual under the cap": "cr.formulations.svr_dual(X[:4000], y[:4000], kernel='rbf')",
    "kernel primal": "cr.formulations.svr_primal(X, y, kernel='rbf')",
    "osqp route": "cr.SVR(solver='osqp').fit(X, y)",
    "repair": "cr.SVR(kernel='sigmoid').fit(X, y)",
    "repair under the cap": "cr.SVR(kernel='sigmoid').fit(X[:9000], y[:9000])",
    "basis": "cr.LeastSquares([cr.basis.Polynomial(40)]).fit(X, y)",
    "basis under the cap": "cr.LeastSquares([cr.basis.Fourier(7, order=400)]).fit(X, y)",
    "transformer": "cr.LeastSquares([PolynomialFeatures(12)]).fit(X, y)",
    "view of a large fit": "large.dual()",
}
CAPPED = """
    import json, resource, sys, time, tracemalloc
    import numpy as np, psutil, convexreg as cr
    from sklearn.preprocessing import PolynomialFeatures

    X = np.random.default_rng(0).normal(size=(30_000, 5))
    y = np.sin(X[:, 0]) + 0.04 * X[:, 4]
    cr.SVR().fit(X[:1500], y[:1500]).verify()  # loads the libraries and starts their threads
    cap = psutil.Process().memory_info().vms + 1_000_000_000
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    large = cr.SVR().fit(X, y)
    outcomes = {"large": [large.certificate_.ok, large.verify().ok, large.score(X, y)]}
    tracemalloc.start()
    for name, job in json.loads(sys.argv[1]).items():
        tracemalloc.reset_peak()
        start = time.process_time()
        try:
            eval(job)
        except Exception as error:
            seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
            outcomes[name] = [type(error).__name__, str(error), seconds, peak]
    print(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def outcomes():
    return json.loads(run_python(CAPPED, json.dumps(TOO_LARGE)).stdout)


@pytest.mark.parametrize("job", TOO_LARGE)
def test_refused_at_once_with_the_size_and_a_way_forward(outcomes, job):
    error, message, seconds, peak = outcomes[job]
    assert error == "TooLargeError", message
    assert " GB" in message
    assert any(remedy in message for remedy in ("sample of the rows", "fewer"))
    assert seconds < 1
    assert peak < 50e6


def test_a_kernel_matrix_of_7_gb_is_fitted_verified_and_predicted_in_1_gb(outcomes):
    certified, verified, score = outcomes["large"]
    assert certified and verified
    assert score > 0.98
