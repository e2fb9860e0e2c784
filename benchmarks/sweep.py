"""Every data set unscaled, with three kernels and C from 1e-3 to 1e4: each fit must end certified."""

import time
import warnings
from itertools import product

import convexreg as cr

from .datasets import SHAPES, raw

ROWS = 2_000
KERNELS = ("linear", "poly", "rbf")
PENALTIES = tuple(10.0**power for power in range(-3, 5))


def main() -> None:
    """Print the worst time and gap of each set and kernel, and every fit that is refused."""
    warnings.simplefilter("ignore", cr.WideTubeWarning)
    n_certified = n_at_floor = 0
    for name, kernel in product(SHAPES, KERNELS):
        X, y = raw(name, ROWS)
        seconds, gaps = [], [0.0]
        for C in PENALTIES:
            start = time.perf_counter()
            try:
                certificate = cr.SVR(kernel=kernel, C=C).fit(X, y).certificate_
            except cr.ConvergenceError as error:
                print(f"  refused: {name}, {kernel}, C={C:g}. {error}")
            else:
                gaps.append(certificate.gap)
                n_certified += 1
                if certificate.gap > certificate.tol:
                    n_at_floor += 1
                    print(f"  at the rounding floor: {name}, {kernel}, C={C:g}, gap {certificate.gap:.0e}")
            seconds.append(time.perf_counter() - start)
        print(f"{name:12}{kernel:8}slowest {max(seconds):6.2f} s   largest gap {max(gaps):.0e}", flush=True)
    total = len(SHAPES) * len(KERNELS) * len(PENALTIES)
    print(f"{n_certified} of {total} fits are certified, {n_at_floor} of them at the rounding floor.")
