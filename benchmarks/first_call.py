"""The time of the import and of each route's first fit, in new processes."""

import os
import subprocess
import sys
import tempfile

PROGRAM = """
import time
start = time.perf_counter()
import numpy as np, {module} as library
imported = time.perf_counter()
X = np.random.default_rng(0).normal(size=({rows}, 5))
library.SVR().fit(X, X[:, 0]){then}
print(f"import {{imported - start:.2f}} s, first fit {{time.perf_counter() - imported:.2f}} s")
"""


def main() -> None:
    """Print the times with an empty and with a filled Numba cache, beside scikit-learn's."""
    with tempfile.TemporaryDirectory() as cache:
        for label, module, rows, then in (
            ("scikit-learn, 2,000 rows", "sklearn.svm", 2000, ""),
            ("OSQP route, 100 rows", "convexreg", 100, ""),
            ("structured, compiling", "convexreg", 2000, ""),
            ("structured, cached", "convexreg", 2000, ""),
            ("left out, compiling", "convexreg", 300, ".leave_one_out()"),
            ("left out, cached", "convexreg", 300, ".leave_one_out()"),
        ):
            command = [sys.executable, "-c", PROGRAM.format(module=module, rows=rows, then=then)]
            output = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, text=True)
            print(f"{label:28}{output}", end="")
