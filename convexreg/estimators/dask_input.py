"""Dask arrays and DataFrames, a block of rows at a time. Dask is imported only when it is given."""

from collections.abc import Callable
from typing import Any


def is_dask(values: Any) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(values, "__dask_graph__")


def template(X: Any) -> Any:
    """A few rows in memory with the columns of X."""
    raise NotImplementedError


def reduce_parts(
    function: Callable[..., Any], merge: Callable[[Any, Any], Any], X: Any, y: Any, weight: Any
) -> Any:
    raise NotImplementedError


def map_parts(function: Callable[[Any], Any], X: Any) -> Any:
    raise NotImplementedError
