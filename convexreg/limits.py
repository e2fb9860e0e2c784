"""Size limits, checked before a large array is allocated."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from .errors import TooLargeError

ALWAYS_FITS = 64e6  # bytes; below this, asking the system costs more than it tells
MAX_EXPLICIT_ENTRIES = 25_000_000  # a kernel dual of 5,000 rows, which takes OSQP minutes
EXPLICIT_BYTES_PER_ENTRY = 200  # CVXPY and OSQP each hold several sparse copies of the data
MAX_REPAIR_ROWS = 10_000  # the eigendecomposition takes minutes here and grows with the cube
# By version of Linux's control groups: the file of the limit, and the uses of memory that cannot be reclaimed.
CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
    "cgroup2": ("memory.max", ("anon", "shmem")),
}


def usable_memory() -> float:
    """Bytes that this process can still take, within any address-space or container limit."""
    room = [float(psutil.virtual_memory().available)]
    if sys.platform == "linux":
        process = psutil.Process()
        used, cap = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            room.append(cap - used.vms)
        room.extend(room_in_cgroups(Path("/proc/self"), used.rss))
    return max(0.0, min(room))


def room_in_cgroups(process: Path, own_use: int) -> Iterator[int]:
    """The bytes left under each limit on a process, given by its folder in /proc. A group's members share a limit."""
    for version, group in _memory_cgroups(process):
        limit_file, uses = CGROUP_FILES[version]
        for limit in filter(str.isdigit, _lines(group / limit_file)):
            statistics = dict(line.split() for line in _lines(group / "memory.stat"))
            yield int(limit) - max(own_use, sum(int(statistics.get(use, 0)) for use in uses))


def _memory_cgroups(process: Path) -> Iterator[tuple[str, Path]]:
    """The version and folder of the process's group and of each above it: Slurm and systemd limit an outer one."""
    places = {}
    for line in _lines(process / "cgroup"):
        _, controllers, place = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            places["cgroup" if controllers else "cgroup2"] = Path(place)
    for line in _lines(process / "mountinfo"):
        fields = line.split(" ")
        root, folder, version, options = fields[3], fields[4], fields[-3], fields[-1].split(",")
        if version in places and (version == "cgroup2" or "memory" in options):
            inner = places[version].relative_to(root) if places[version].is_relative_to(root) else Path()
            yield from ((version, folder / group) for group in (inner, *inner.parents))


def _lines(path: Path) -> list[str]:
    """The lines of one of the kernel's files. Which of them exist, and may be read, depends on the system."""
    try:
        return path.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []


def fits_in_memory(n_bytes: float) -> bool:
    """Whether ``n_bytes`` more can be allocated."""
    return n_bytes <= ALWAYS_FITS or n_bytes <= usable_memory()


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse a job that needs more memory than there is."""
    if not fits_in_memory(n_bytes):
        raise TooLargeError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {usable_memory() / 1e9:,.1f} GB is available. {remedy}"
        )


def require_explicit(n_rows: int, n_columns: int, entries: int | None = None) -> None:
    """Refuse an explicit CVXPY problem whose data matrix, with its ``entries`` if it is sparse, is too large."""
    entries = n_rows * n_columns if entries is None else entries
    what = f"The explicit problem, with its {n_rows:,} × {n_columns:,} matrix,"
    remedy = "Formulate it on a sample of the rows, or fit an estimator with solver='structured'."
    if entries > MAX_EXPLICIT_ENTRIES:
        raise TooLargeError(
            f"{what} is too large: it needs about {entries * EXPLICIT_BYTES_PER_ENTRY / 1e9:,.1f} GB of "
            f"memory, and the limit is {MAX_EXPLICIT_ENTRIES:,} entries. {remedy}"
        )
    require_memory(entries * EXPLICIT_BYTES_PER_ENTRY, what, remedy)


def require_repair(n_rows: int) -> None:
    """Refuse an eigenvalue repair of a kernel matrix that is too large."""
    n_bytes = 5 * 8 * n_rows**2  # the matrix, its eigenvectors, LAPACK's workspace and the result
    what = f"The eigenvalue repair of an indefinite kernel on {n_rows:,} rows"
    remedy = "Use a positive semidefinite kernel such as 'rbf', or fewer rows."
    if n_rows > MAX_REPAIR_ROWS:
        raise TooLargeError(
            f"{what} is too large: it needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"and the limit is {MAX_REPAIR_ROWS:,} rows. {remedy}"
        )
    require_memory(n_bytes, what, remedy)
