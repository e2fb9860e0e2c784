"""How the hot loops are compiled. Importing this module imports Numba."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import numba
from numba.extending import overload, overload_method

Function = TypeVar("Function", bound=Callable[..., object])

# Reordering sums lets loops use vector instructions. Infinities keep their meaning.
_FAST = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp", "nnan"}}
# Code that also runs uncompiled must treat NaN as NumPy does, and so must what it calls.
_EXACT = {"error_model": "numpy"}
_SUMS = {**_EXACT, "fastmath": {"reassoc", "contract"}}
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compiled(function: Function, exact: bool = False) -> Function:
    """Compile on first use, and cache the result if there is anywhere to write it."""
    options = {"nogil": True, "no_cfunc_wrapper": True, **(_EXACT if exact else _FAST)}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return numba.njit(**options)(function)


def helper(function: Function) -> Function:
    """Compile a small function into the ``compiled`` ones that call it."""
    return numba.njit(forceinline=True, **_INNER, **_FAST)(function)


def inner(function: Function) -> Function:
    """Compile a loop that only compiled code calls, and that keeps NaN."""
    return numba.njit(**_INNER, **_SUMS)(function)


def _selecting(function: Callable[..., object]) -> Callable[..., object]:
    return wraps(function)(lambda *types: function)


def as_it_stands(function: Callable[..., object]) -> None:
    """Let compiled code call this plain function, by compiling its own source."""
    overload(function, jit_options=_INNER | _EXACT, strict=False)(_selecting(function))


def standing_for(function: Callable[..., object]) -> Callable[[Function], Function]:
    """Let compiled code call the plain ``function``, by running the decorated loop in its place."""

    def register(loop: Function) -> Function:
        overload(function, jit_options=_INNER | _SUMS, strict=False)(_selecting(loop))
        return loop

    return register


def as_method(kind: type) -> Callable[[Function], Function]:
    """Make the decorated function a method of a Numba type."""

    def register(function: Function) -> Function:
        overload_method(kind, function.__name__, jit_options=_INNER | _EXACT, strict=False)(_selecting(function))
        return function

    return register
