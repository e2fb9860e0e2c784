"""Solve the worked problems, compare them with their known answers, and save their figures."""

import argparse
from functools import partial
from pathlib import Path

from problems import (
    co2_trend,
    kernel_svr,
    linear_svr,
    mixture,
    monotone_curve,
    multiple_regression,
    quantile_bands,
    simple_regression,
)
from problems.report import FIGURES, report

SOLVERS = {
    "simple_regression": simple_regression.solve,
    "multiple_regression": multiple_regression.solve,
    "co2_trend": co2_trend.solve,
    "linear_svr": linear_svr.solve,
    "kernel_svr": kernel_svr.solve,
    "mixture": mixture.solve,
    "monotone_curve": monotone_curve.solve,
    "quantile_bands": quantile_bands.solve,
}


def main(arguments: list[str] | None = None) -> int:
    """The exit status: 0 if every problem matches, and 1 if not."""
    parser = argparse.ArgumentParser(prog="python -m problems", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SOLVERS)} (default: all)")
    parser.add_argument("--co2", type=Path, metavar="CSV", help="your own record: columns year, month, co2")
    parser.add_argument("--figures", type=Path, default=FIGURES, metavar="FOLDER", help="default: figures")
    options = parser.parse_args(arguments)

    for name in options.names:
        if name not in SOLVERS:
            parser.error(f"there is no problem {name!r}. Choose from {', '.join(SOLVERS)}.")
    solvers = dict(SOLVERS)
    if options.co2 is not None:
        try:
            solvers["co2_trend"] = partial(co2_trend.solve_own, co2_trend.data(options.co2))
        except ValueError as error:
            parser.error(str(error))
    try:
        options.figures.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder for the figures: {error}. Name another with --figures.")

    names = options.names or list(solvers)
    failed = [name for name in names if report(solvers[name](), options.figures) != 0]
    print(f"{len(names) - len(failed)} of {len(names)} problems match their known answers.")
    if failed:
        print(f"FAILED: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
