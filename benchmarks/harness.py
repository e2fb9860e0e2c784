"""Times each library in turn, in a process of its own, so that no thread pool or cache disturbs another."""

import multiprocessing
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
from joblib import wrap_non_picklable_objects

from convexreg.arrays import Array

OURS = "convexreg"
REPEAT_SECONDS = 0.4  # a call is repeated for this long, and the median is taken
WARM_UP_ROWS = 1200
LONGEST_SECONDS = 35  # a peer that is stopped here counts as taking this long, which understates our ratio


@dataclass(frozen=True)
class Case:
    """``contestants`` make unfitted models: ours first, then the peers, the likeliest to be quick first."""

    label: str
    data: Callable[[], tuple[Array, Array]]
    contestants: dict[str, Callable[[], Any]]
    objective: Any = None
    predict_rows: int = 0  # if set, the timed call is predict on this many rows


@dataclass(frozen=True)
class Timing:
    """One library on one case."""

    seconds: float
    megabytes: float = np.nan
    primal: float = np.nan
    bound: float = np.nan
    stopped: bool = False


def with_peak_memory(call: Callable[[], Any]) -> tuple[Any, float, float]:
    """The call's result, its seconds, and the megabytes by which resident memory rose at most."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        start = time.perf_counter()
        result, seconds = call(), time.perf_counter() - start
    finally:
        done.set()
        watcher.join()
    return result, seconds, (max(*sizes, process.memory_info().rss) - sizes[0]) / 1e6


def timed(call: Callable[[], Any], repeat_for: float = REPEAT_SECONDS) -> tuple[Any, float, float]:
    """The same, with the median seconds of further runs if the call is short."""
    result, first, megabytes = with_peak_memory(call)
    seconds = []
    while first < 3 * REPEAT_SECONDS and sum(seconds) < repeat_for:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds or [first])), megabytes


_prepared: dict[str, Any] = {}  # in a worker: the present case, between the steps below


def _prepare(case: Case, name: str) -> None:
    warnings.simplefilter("ignore")
    _prepared.clear()
    make, (X, y) = case.contestants[name], case.data()
    few = slice(0, WARM_UP_ROWS if name == OURS else 100)
    make().fit(X[few, few] if X.shape[0] == X.shape[1] else X[few], y[few])
    _prepared.update(X=X, y=y, call=lambda: make().fit(X, y))
    if case.predict_rows:
        model = make().fit(X, y)
        new = np.random.default_rng(0).normal(size=(case.predict_rows, X.shape[1]))
        _prepared.update(call=lambda: model.predict(new))


def _time() -> tuple[float, float]:
    _prepared["model"], seconds, megabytes = timed(_prepared["call"])
    return seconds, megabytes


def _score(objective: Any, with_bound: bool) -> tuple[float, float]:
    arguments = _prepared["model"], _prepared["X"], _prepared["y"]
    bounded = with_bound and hasattr(objective, "bound")
    return objective.primal(*arguments), objective.bound(*arguments) if bounded else np.nan


class Bench:
    """One worker process for each library."""

    def __init__(self) -> None:
        self.workers: dict[str, Any] = {}

    def run(self, case: Case, reference: str | None = None) -> dict[str, Timing]:
        """Time every contestant that is installed. A peer is stopped once it cannot be the quickest."""
        timings: dict[str, Timing] = {}
        for name in case.contestants:
            rivals = [timing.seconds for other, timing in timings.items() if other not in (OURS, reference)]
            limit = min([LONGEST_SECONDS, *(4 * REPEAT_SECONDS + 1.2 * seconds for seconds in rivals)])
            try:
                timings[name] = self._one(case, name, None if name == OURS else limit)
            except ImportError:
                continue
        return timings

    def _one(self, case: Case, name: str, limit: float | None) -> Timing:
        if name not in self.workers:
            self.workers[name] = multiprocessing.get_context("spawn").Pool(1)
        worker = self.workers[name]
        worker.apply(_prepare, (wrap_non_picklable_objects(case, keep_wrapper=False), name))
        try:
            seconds, megabytes = worker.apply_async(_time).get(limit)
        except multiprocessing.TimeoutError:
            self.workers.pop(name).terminate()
            return Timing(limit if limit == LONGEST_SECONDS else np.inf, stopped=True)
        scores = worker.apply(_score, (case.objective, name == OURS)) if case.objective else ()
        return Timing(seconds, megabytes, *scores)

    def close(self) -> None:
        """End the workers."""
        while self.workers:
            self.workers.popitem()[1].terminate()
