"""Give convexreg seeded random problems, and judge each answer by an independent oracle."""

import argparse
import time
from collections import Counter
from statistics import median

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ..datasets import folder
from . import workers
from .cases import FAMILIES, draw, family_of, numbers
from .verdicts import VERDICTS, Outcome, examine

FAULTS = ("wrong", "crash")
OVERHEAD = 10_000  # numbers of data that take about as long as a call does with none


def _table(outcomes: dict[int, Outcome]) -> None:
    columns = ("cases", *VERDICTS, "verified", "false alarm", "seconds")
    counts = {family: Counter() for family in (*FAMILIES, "all")}
    for number, outcome in outcomes.items():
        seen = {"cases": 1, outcome.verdict: 1, "seconds": outcome.seconds}
        for family in (family_of(number), "all"):
            counts[family].update(seen | {"verified": outcome.alarm is not None, "false alarm": bool(outcome.alarm)})
    print(f"{'':13}" + "".join(f"{column:>{len(column) + 3}}" for column in columns))
    for family, count in counts.items():
        if count:
            print(f"{family:13}" + "".join(f"{count[column]:{len(column) + 3},.0f}" for column in columns))


def _listing(outcomes: dict[int, Outcome], seed: int, verbose: bool) -> None:
    for kind in (*FAULTS, "false alarm", "refused", "no oracle"):
        for number, outcome in sorted(outcomes.items()):
            family = family_of(number)
            hidden = kind == "refused" and family not in ("tables", "maros") and not verbose
            if kind == ("false alarm" if outcome.alarm else outcome.verdict) and not hidden:
                print(f"{kind} {number} [{family}] {draw(number, seed)} => {(outcome.alarm or outcome.detail)[:160]}")


def _slowest(outcomes: dict[int, Outcome], seed: int, count: int) -> None:
    pace = {number: outcome.solving / (outcome.size + OVERHEAD) for number, outcome in outcomes.items()}
    usual = median(pace.values())
    print("The slowest for their size, against the median case. A process's first few also load and compile.")
    for number in sorted(pace, key=pace.__getitem__, reverse=True)[: count if usual else 0]:
        outcome = outcomes[number]
        figures = (
            f"{pace[number] / usual:.0f}×, {outcome.solving:.2f} s for {outcome.size:,} numbers, {outcome.verdict}"
        )
        print(f"slow {number} [{family_of(number)}] {draw(number, seed)} => {figures}")


def _one(number: int, seed: int) -> Outcome:
    print(f"Case {number} of seed {seed} [{family_of(number)}]: {(case := draw(number, seed))}", flush=True)
    with threadpool_limits(1):
        outcome = examine(case)
    print(f"{outcome.trace}{outcome.verdict} in {outcome.seconds:.2f} s. {outcome.alarm or outcome.detail}")
    return outcome


def main(arguments: list[str]) -> int:
    """Print the table and the cases that need a look. Returns 1 if an answer was wrong or a case crashed."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks soundness", description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000, help="how many to run (default 20,000)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=[], help="run only these families")
    parser.add_argument("--case", type=int, help="run this case alone, in this process, and show its traceback")
    parser.add_argument("--jobs", type=int, default=2, help="processes, of one thread each (default 2)")
    parser.add_argument("--limit", type=float, default=120, help="seconds after which a case is a crash (default 120)")
    parser.add_argument("--verbose", action="store_true", help="list every refusal")
    parser.add_argument("--slowest", type=int, default=10, help="list this many slow cases (default 10)")
    options = parser.parse_args(arguments)
    if min(options.cases, options.jobs) < 1 or options.limit <= 0 or min(options.seed, options.case or 0) < 0:
        parser.error("--cases, --jobs and --limit must be positive, and --seed and --case not negative")
    if not folder():
        asked = options.family if options.case is None else [family_of(options.case)]
        if {"tables", "maros"} & set(asked):
            parser.error("the families 'tables' and 'maros' need outside data: set CONVEXREG_DATA to their folder")
        print("CONVEXREG_DATA is not set, so the families 'tables' and 'maros' are left out.")
    if options.case is not None:
        return int(_one(options.case, options.seed).verdict in FAULTS)
    chosen, start = list(numbers(options.cases, options.family)), time.perf_counter()
    finished = workers.run(chosen, options.seed, options.jobs, options.limit)
    outcomes = dict(tqdm(finished, total=len(chosen), leave=False, disable=None))
    _table(outcomes)
    print(f"Seed {options.seed}, {time.perf_counter() - start:.0f} s. Run a case alone with --case NUMBER.")
    _listing(outcomes, options.seed, options.verbose)
    if outcomes and options.slowest > 0:
        _slowest(outcomes, options.seed, options.slowest)
    return int(any(outcome.verdict in FAULTS for outcome in outcomes.values()))
