"""How the hot loops are compiled. Importing this module imports Numba."""

from collections.abc import Callable
from typing import Any

import numba

# Reordering sums lets loops use vector instructions. Infinities keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp", "nnan"}}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, and cache the result if there is anywhere to write it."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a small function that only other compiled functions call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
