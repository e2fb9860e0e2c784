"""Rows beyond memory by partial_fit, and a kernel model beyond the exact solver by Nystroem features."""

import sys
import time

import numpy as np
import psutil
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

import convexreg as cr

from .datasets import curved
from .harness import with_peak_memory

N_PARTS, PART_ROWS, N_COLUMNS = 200, 100_000, 20
NYSTROEM_ROWS, EXACT_ROWS, TEST_ROWS = 500_000, (20_000, 100_000), 20_000
GAMMA = 0.05


def _megabytes_now() -> float:
    return psutil.Process().memory_info().rss / 1e6


def streaming() -> None:
    """Parts are generated as they are needed. Memory is the whole process at its peak, with its imports."""
    rng, truth = np.random.default_rng(0), np.linspace(-1, 1, N_COLUMNS)
    model, seconds = cr.LeastSquares(), []

    def feed() -> None:
        for _ in range(N_PARTS):
            X = rng.random((PART_ROWS, N_COLUMNS))
            y = X @ truth + rng.standard_normal(PART_ROWS)
            began = time.perf_counter()
            model.partial_fit(X, y)
            seconds.append(time.perf_counter() - began)

    before = _megabytes_now()
    rise = with_peak_memory(feed)[2]
    print(
        f"partial_fit, {N_PARTS * PART_ROWS:,} × {N_COLUMNS}: {sum(seconds):.1f} s, "
        f"peak {before + rise:.0f} MB ({before:.0f} MB before the first part), "
        f"largest error of a coefficient {np.abs(model.coef_ - truth).max():.4f}, "
        f"certified {model.certificate_.ok}"
    )


def nystroem() -> None:
    """Time, rise in memory, and R² on new rows, beside the exact kernel model on a sample."""
    X, y = curved(NYSTROEM_ROWS + TEST_ROWS, 8)
    cases = {f"exact RBF SVR, {n:,} rows": (cr.SVR(gamma=GAMMA), n) for n in EXACT_ROWS}
    for size in (100, 300):
        model = make_pipeline(Nystroem(gamma=GAMMA, n_components=size, random_state=0), cr.SVR(kernel="linear"))
        cases[f"Nystroem({size}), {NYSTROEM_ROWS:,} rows"] = model, NYSTROEM_ROWS
    for label, (model, n_rows) in cases.items():
        model.fit(X[:2000], y[:2000])  # loads the compiled loops
        _, seconds, megabytes = with_peak_memory(lambda m=model, n=n_rows: m.fit(X[:n], y[:n]))
        score = model.score(X[-TEST_ROWS:], y[-TEST_ROWS:])
        print(f"{label:32}{seconds:6.1f} s {megabytes:6,.0f} MB  R² {score:.4f}", flush=True)


PARTS = {"streaming": streaming, "nystroem": nystroem}


def main(*parts: str) -> None:
    """Run the named parts, or all."""
    for part in parts or PARTS:
        PARTS[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
