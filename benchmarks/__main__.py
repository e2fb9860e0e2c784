"""Run convexreg and its peers in turn on the same data, and print time, ratio, gap and peak memory."""

import argparse
import sys
from importlib import import_module

import numpy as np

from .datasets import folder
from .harness import OURS, Bench, Timing
from .suites import SUITES

REPORTS = ("nist", "sweep", "first_call", "tuning", "own_models", "wide", "linear_tube", "awkward")
ON_REQUEST = ("calls", "scale")
REFERENCES = {"least_squares": "oneDAL"}  # shown, but not one of the peers that the ratio is taken to


def _cell(name: str, timing: Timing, optimum: float) -> str:
    if timing.stopped:
        return f"{name} stopped" + f" at {timing.seconds:g} s" * bool(np.isfinite(timing.seconds))
    gap = "" if np.isnan(timing.primal) else f" gap {(timing.primal - optimum) / abs(optimum):.0e}"
    return f"{name} {1e3 * timing.seconds:,.{3 if timing.seconds < 1e-3 else 1}f} ms{gap} {timing.megabytes:.0f} MB"


def run_suite(name: str) -> None:
    """Print a line for each case, and the ratios to the quickest peer."""
    bench, ratios, reference = Bench(), [], REFERENCES.get(name)
    try:
        for case in SUITES[name]():
            timings = bench.run(case, reference)
            ours = timings[OURS]
            optimum = ours.bound if np.isfinite(ours.bound) else np.fmin.reduce([t.primal for t in timings.values()])
            rivals = [timing.seconds for other, timing in timings.items() if other not in (OURS, reference)]
            ratios += [min(rivals) / ours.seconds] if rivals else []
            cells = " | ".join(_cell(other, timing, optimum) for other, timing in timings.items())
            print(f"{case.label:32}{f'{ratios[-1]:6.1f}×' if rivals else 'no peer':>8}  {cells}", flush=True)
    finally:
        bench.close()
    if ratios:
        print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.1f}×, worst {min(ratios):.1f}×")


def main() -> None:
    """Run the named parts, or by default the whole table."""
    if sys.argv[1:2] == ["soundness"]:
        sys.exit(import_module("benchmarks.soundness.command").main(sys.argv[2:]))
    epilog = "'python -m benchmarks soundness' judges the answers to random problems, and has its own --help."
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__, epilog=epilog)
    known = [*SUITES, *REPORTS, *ON_REQUEST]
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(known)}; by default all but the last two")
    parts = parser.parse_args().parts or [*SUITES, *REPORTS]
    if unknown := [part for part in parts if part not in known]:
        parser.error(f"unknown parts: {', '.join(unknown)}")
    print("Data: the sets in CONVEXREG_DATA." if folder() else "Data: generated, as CONVEXREG_DATA is not set.")
    for part in parts:
        print(f"\n== {part}", flush=True)
        if part in SUITES:
            run_suite(part)
        else:
            import_module(f"benchmarks.{part}").main()


if __name__ == "__main__":
    main()
