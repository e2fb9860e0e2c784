"""Run cases in other processes, so that one that hangs or dies is a verdict and not the end of the run."""

import os
import time
from collections.abc import Iterable, Iterator
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait

from .cases import draw
from .verdicts import Outcome, examine

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def _serve(pipe: Connection, seed: int) -> None:
    while True:
        pipe.send(examine(draw(pipe.recv(), seed)))


class _Worker:
    def __init__(self, seed: int) -> None:
        context = get_context("spawn")
        self.pipe, other = context.Pipe()
        self.process = context.Process(target=_serve, args=(other, seed), daemon=True)
        self.process.start()
        other.close()

    def give(self, number: int, seconds: float) -> None:
        self.number, self.deadline = number, time.monotonic() + seconds
        self.pipe.send(number)

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def run(numbers: Iterable[int], seed: int, jobs: int, seconds: float) -> Iterator[tuple[int, Outcome]]:
    """Each case's number and outcome, as they finish."""
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    waiting, busy, idle = list(numbers)[::-1], [], []
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                busy.append(idle.pop() if idle else _Worker(seed))
                busy[-1].give(waiting.pop(), seconds)
            ready = wait([worker.pipe for worker in busy], min(worker.deadline for worker in busy) - time.monotonic())
            for worker in [w for w in busy if w.pipe in ready or w.deadline <= time.monotonic()]:
                busy.remove(worker)
                try:
                    if worker.pipe not in ready:
                        raise TimeoutError(f"no answer in {seconds:g} s")
                    outcome = worker.pipe.recv()
                    idle.append(worker)
                except (EOFError, OSError) as error:
                    worker.stop()
                    outcome = Outcome("crash", str(error) or f"the process died with code {worker.process.exitcode}")
                yield worker.number, outcome
    finally:
        for worker in busy + idle:
            worker.stop()
