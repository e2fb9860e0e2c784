"""Size limits, checked before a large array is allocated."""

import sys
from pathlib import Path

import psutil

from .errors import TooLargeError

ALWAYS_FITS = 64e6  # bytes; below this, asking the system costs more than it tells
MAX_EXPLICIT_ENTRIES = 25_000_000  # a kernel dual of 5,000 rows, which takes OSQP minutes
EXPLICIT_BYTES_PER_ENTRY = 200  # CVXPY and OSQP each hold several sparse copies of the data
MAX_REPAIR_ROWS = 10_000  # the eigendecomposition takes minutes here and grows with the cube


def usable_memory() -> float:
    """Bytes that this process can still take, within any address-space or container limit."""
    room = [float(psutil.virtual_memory().available)]
    if sys.platform == "linux":
        process = psutil.Process()
        used, cap = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            room.append(cap - used.vms)
        container = Path("/sys/fs/cgroup/memory.max")
        if container.exists() and (text := container.read_text().strip()).isdigit():
            room.append(int(text) - used.rss)
    return min(room)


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
