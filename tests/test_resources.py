"""The threads and the memory that a fit may use."""

import os
import sys
from pathlib import Path

import pytest

from convexreg import limits

from .cases import run_python


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_the_thread_budget_after_cvxpy_and_in_a_forked_child():
    code = """
        import os, signal, threading, time, warnings
        import cvxpy as cp, threadpoolctl

        cp.Problem(cp.Minimize(cp.square(cp.Variable()))).get_problem_data("OSQP")  # loads a serial BLAS
        from convexreg.threads import own_threads

        def blas():
            pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
            return max(pool["num_threads"] for pool in pools)

        def budget():
            with own_threads:
                return own_threads.share(), blas()

        def fit_for_a_while():
            with own_threads:
                with own_threads.lock:
                    inside.set()
                    time.sleep(0.2)
                done.wait()

        with threadpoolctl.threadpool_limits(1):
            print(*budget())
        with threadpoolctl.threadpool_limits(3) as limit:
            limit.restore_original_limits = lambda: None  # as if BLAS had started with three threads
        print(*budget(), flush=True)
        inside, done = threading.Event(), threading.Event()
        threading.Thread(target=fit_for_a_while).start()
        inside.wait()
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        if not os.fork():
            signal.alarm(5)
            print(blas())
            other = threading.Thread(target=lambda: print(*budget()))
            other.start()
            other.join()
            print(*budget(), blas(), flush=True)
            os._exit(0)
        os.wait()
        done.set()
    """
    assert run_python(code).stdout.splitlines() == ["1 1", "3 1", "3", "3 1", "3 1 3"]


V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
GROUPS = {  # the process's groups, the mount's root and kind, its files, and the room under each limit
    "v2 container": ("0::/", "/", V2, {"memory.max": "900"}, [890]),
    "v2 without a limit": ("0::/user", "/", V2, {"user/memory.max": "max"}, []),
    "v2 job with other processes": (
        "0::/slurm/job/step",
        "/",
        V2,
        {
            "slurm/job/step/memory.max": "max",
            "slurm/job/memory.max": "900",
            "slurm/job/memory.stat": "anon 300\nfile 500\nshmem 50",
            "slurm/memory.max": "5000",
            "slurm/other/memory.max": "20",
        },
        [550, 4990],
    ),
    "v1 job": (
        "5:cpu:/other\n4:memory:/job\n0::/other",
        "/",
        V1,
        {"job/memory.limit_in_bytes": "900", "job/memory.stat": "total_rss 300\ntotal_cache 500"},
        [600],
    ),
    "v1 group inside a container": (
        "4:memory:/docker/abc/inner",
        "/docker/abc",
        V1,
        {"memory.limit_in_bytes": "900", "inner/memory.limit_in_bytes": "400"},
        [390, 890],
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize("groups, root, kind, files, room", GROUPS.values(), ids=GROUPS)
def test_memory_limits_of_control_groups(groups, root, kind, files, room, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mounts = f"20 1 8:1 / / rw - ext4 /dev/root rw\n30 20 0:26 {root} groups rw shared:4 - {kind}"
    texts = {"cgroup": groups, "mountinfo": mounts} | {f"groups/{name}": text for name, text in files.items()}
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert list(limits.room_in_cgroups(tmp_path, own_use=10)) == room


def test_a_system_without_control_groups(tmp_path):
    assert list(limits.room_in_cgroups(tmp_path, own_use=10)) == []
