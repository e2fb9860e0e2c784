"""One budget of threads, shared between our own loops and BLAS.

NumPy and SciPy each bring a BLAS thread pool, and the pools slow each other's small calls many times over.
So BLAS is held to one thread while a fit runs. The count that it had before is our budget, which is how
limits set through threadpoolctl, the environment or joblib are respected.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  # loads SciPy's BLAS, so that the controller finds it
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from . import thresholds

Item = TypeVar("Item")
Result = TypeVar("Result")
Lock = TypeVar("Lock", "threading.Lock", "threading.RLock")

SERIAL_LAYERS = ("disabled", "sequential")  # as OpenBLAS and BLIS, and MKL, name a build without threads


def held_at_fork(lock: Lock) -> Lock:
    """Make a fork wait for the lock. A child would otherwise inherit it from a thread that it does not have."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


@cache
def _blas() -> ThreadpoolController:
    """The BLAS libraries that can use threads. CVXPY's solvers bring serial ones, whose count of 1 is no limit."""
    blas = ThreadpoolController().select(user_api="blas")
    threaded = [info["filepath"] for info in blas.info() if info.get("threading_layer") not in SERIAL_LAYERS]
    return blas.select(filepath=threaded)


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """The helper threads. A forked child has another id, and so gets threads of its own."""
    return ThreadPoolExecutor(cpu_count(), thread_name_prefix="convexreg")


class _Hold:
    """Holds BLAS to one thread, and counts the threads that are fitting.

    threadpoolctl lets only the thread that set a limit lift it. So one thread at a time, the ``owner``, sets the
    limit on its way in and lifts it on its way out, and the next thread to enter takes over.
    """

    def __init__(self) -> None:
        self.lock = held_at_fork(threading.Lock())
        self.depth: dict[int, int] = {}
        self.owner: int | None = None
        self.limit: AbstractContextManager[object] = nullcontext()
        self.before: list[int] = []

    def __enter__(self) -> None:
        me = threading.get_ident()
        with self.lock:
            if self.owner is None:
                self.before = [library.get_num_threads() for library in _blas().lib_controllers]
                self.owner, self.limit = me, _blas().limit(limits=1).__enter__()
            self.depth[me] = self.depth.get(me, 0) + 1

    def __exit__(self, *exception: object) -> None:
        me = threading.get_ident()
        with self.lock:
            self.depth[me] -= 1
            if not self.depth[me]:
                del self.depth[me]
                if self.owner == me:
                    self.owner = None
                    self.limit.__exit__(None, None, None)

    def forget_other_threads(self) -> None:
        """In a forked child, where only the calling thread lives on, end the holds of the others."""
        me = threading.get_ident()
        self.depth = {me: self.depth[me]} if me in self.depth else {}
        if self.owner not in (None, me):
            self.owner = None
            self.set_blas(held=False)
            with _blas().limit(limits=None):  # leaving a limit lets threadpoolctl obey any thread again
                pass

    def set_blas(self, held: bool) -> None:
        for library, count in zip(_blas().lib_controllers, self.before, strict=True):
            library.set_num_threads(1 if held else count)

    @property
    def mine_alone(self) -> bool:
        """Whether this thread owns the limit, and no other is fitting."""
        return self.owner == threading.get_ident() and len(self.depth) == 1

    def share(self) -> int:
        """The threads that one of the present holders may use."""
        return max(1, (min(self.before) if self.before else cpu_count()) // len(self.depth))


own_threads = _Hold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=own_threads.forget_other_threads)


@contextmanager
def blas_threads(flops: float) -> Iterator[None]:
    """Hand the cores back to BLAS for one large call, unless another fit is using them."""
    lend = flops > 20 * thresholds.WORTH_THREADS and own_threads.mine_alone  # its idle threads spin for a while
    if lend:
        own_threads.set_blas(held=False)
    try:
        yield
    finally:
        if lend:
            own_threads.set_blas(held=True)


def map_threads(function: Callable[[Item], Result], items: Sequence[Item], flops: float) -> list[Result]:
    """``[function(item) for item in items]``, on threads if ``flops`` of work repays them.

    The results do not depend on the number of threads. An interrupt waits only for the items under way.
    """
    if flops < thresholds.WORTH_THREADS or len(items) < 2:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    queue = list(range(len(items)))[::-1]

    def work() -> None:
        while True:
            try:
                index = queue.pop()
            except IndexError:
                return
            results[index] = function(items[index])

    with own_threads:
        helpers = [_pool(os.getpid()).submit(work) for _ in range(min(own_threads.share(), len(items)) - 1)]
        try:
            work()
        finally:
            queue.clear()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
    return [results[index] for index in range(len(items))]
