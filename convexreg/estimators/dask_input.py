"""Dask arrays and DataFrames, a block of rows at a time. Dask is imported only when it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array

FAN_IN = 8  # results merged by one task
SHUFFLED_APART = (
    "The rows of X and {0} cannot be paired: they do not come from one run of a Dask shuffle (set_index, "
    "sort_values, merge, shuffle), and each run leaves the rows in another order. Pass columns of one Dask "
    "DataFrame, without .values, or call frame = frame.persist() before taking X and {0} from it."
)


def is_dask(*arguments: Any) -> bool:
    """Whether any argument is a Dask collection."""
    return any(hasattr(values, "__dask_graph__") for values in arguments)


def _is_table(values: Any) -> bool:
    return hasattr(values, "map_partitions")


def _in_row_blocks(values: Any) -> Any:
    """A collection in which each block holds whole rows."""
    return values if _is_table(values) else values.rechunk(dict.fromkeys(range(1, values.ndim), -1), method="tasks")


def _as_plain_tasks(array: Any) -> Any:
    """The same array with its tasks written out.

    Asked for one block, Dask's peer-to-peer rechunking would otherwise plan itself anew, and can give other rows.
    """
    from dask.array import Array as DaskArray

    return DaskArray(dict(array.__dask_graph__()), array.name, array.chunks, meta=array)


def _blocks(values: Any) -> tuple[list[Any], list[Any]]:
    """The blocks of rows as delayed values, and their lengths, delayed too if they are not known."""
    from dask import delayed

    if not is_dask(values):
        values = values if hasattr(values, "shape") else np.asarray(values)
        return [delayed(values, traverse=False)], [values.shape[0]]
    # Left unoptimised, the graphs of X and y share their common tasks, such as reading a file or shuffling.
    if _is_table(values):
        blocks = values.to_delayed(optimize_graph=False)
    else:
        blocks = list(_as_plain_tasks(_in_row_blocks(values)).to_delayed(optimize_graph=False).ravel())
        if not np.isnan(values.shape[0]):
            return blocks, list(values.chunks[0])
    return blocks, [delayed(_length)(block) for block in blocks]


def _shuffles(blocks: list[Any]) -> set[Any]:
    """The tasks behind these blocks whose rows come in the order in which they happened to arrive.

    Dask's disk and peer-to-peer shuffles collect their rows after a barrier task. So does the peer-to-peer
    rechunking of an array, but that puts each row in its place.
    """
    from dask.core import get_dependencies

    def is_barrier(key: Any) -> bool:
        name = str(key[0] if isinstance(key, tuple) else key)
        rechunks = type(getattr(graph[key], "spec", None)).__name__ == "ArrayRechunkSpec"
        return name.startswith(("barrier-", "shuffle-barrier-")) and not rechunks

    graph = dict(blocks[0].__dask_graph__())
    barriers = set(filter(is_barrier, graph))
    return {key for key in graph if barriers & get_dependencies(graph, key)} if barriers else set()


def _shuffled_apart(given: dict[str, Any], blocks: dict[str, list[Any]]) -> list[str]:
    """The arguments that did not go through the very shuffles that X did, and so only labels can pair with it.

    ``set_index`` sorts by the labels, which fixes the order where they do not repeat. Anything else is refused.
    """
    shuffles = {name: _shuffles(blocks[name]) if is_dask(values) else set() for name, values in given.items()}
    apart = [name for name in given if shuffles[name] != shuffles["X"]]
    for name in apart:
        for side in ("X", name):
            labelled = _is_table(given[side]) or isinstance(given[side], pd.DataFrame | pd.Series)
            if not labelled or shuffles[side] and not given[side].known_divisions:
                raise ValueError(SHUFFLED_APART.format(name))
    return apart


def _length(block: Any) -> int:
    return int(block.shape[0])


def _joined(spans: list[tuple[int, int]], *blocks: Any) -> Any:
    """The given range of each block, one below another."""
    pieces = [getattr(block, "iloc", block)[a:z] for block, (a, z) in zip(blocks, spans, strict=True)]
    if len(pieces) == 1:
        return pieces[0]
    return pd.concat(pieces) if hasattr(pieces[0], "iloc") else np.concatenate(pieces)


def _rows_between(blocks: list[Any], ends: Array, start: int, stop: int) -> Any:
    """Delayed rows start:stop of a collection whose k-th block is the rows ends[k]:ends[k + 1]."""
    from dask import delayed

    chosen = range(np.searchsorted(ends, start, "right") - 1, np.searchsorted(ends, stop, "left"))
    spans = [(int(max(start - ends[k], 0)), int(stop - ends[k])) for k in chosen]
    return delayed(partial(_joined, spans))(*(blocks[k] for k in chosen))


def _on_part(function: Callable[..., Any], start: int, weight_for_all: Any, apart: list[str], **part: Any) -> Any:
    """Call the function on X, y and the weights of one part, and say which part an error is about."""
    indexed = [(name, values.index) for name, values in part.items() if hasattr(values, "iloc")]
    for name, index in indexed[1:]:
        if name in apart and not (index.is_unique and index.equals(indexed[0][1])):
            raise ValueError(SHUFFLED_APART.format(name))
        if not index.equals(indexed[0][1]):
            raise ValueError(
                f"{indexed[0][0]} and {name} have different index labels in the part that starts at row "
                f"{start:,}. Take them from one DataFrame, or pass {name}.values to pair them by position."
            )
    try:
        return function(part["X"], part["y"], part.get("sample_weight", weight_for_all))
    except ValueError as error:
        error.add_note(f"This is in the part of the Dask data that starts at row {start:,}.")
        raise


@dataclass(frozen=True)
class Parts:
    """X, y and the weights, all cut where X is, with no empty part. Nothing is collected but lengths."""

    parts: dict[int, dict[str, Any]]  # by first row, then by argument
    weight_for_all: Any
    apart: list[str]  # the arguments that only their labels pair with X

    @classmethod
    def of(cls, X: Any, y: Any, weight: Any) -> "Parts":
        """Line the arguments up by position. Any of them may be in memory."""
        from dask import compute

        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        by_row = weight is not None and not np.isscalar(weight)
        given = {"X": X, "y": y, "sample_weight": weight} if by_row else {"X": X, "y": y}
        found = {name: _blocks(values) for name, values in given.items()}
        apart = _shuffled_apart(given, {name: blocks for name, (blocks, _) in found.items()})
        (lengths,) = compute({name: lengths for name, (_, lengths) in found.items()})
        ends = {name: np.cumsum([0, *lengths[name]]) for name in given}
        for name in given:
            if ends[name][-1] != ends["X"][-1]:
                raise ValueError(
                    f"X and {name} have inconsistent numbers of samples: {ends['X'][-1]:,} and {ends[name][-1]:,} rows."
                )
        if not ends["X"][-1]:
            raise ValueError("X has no rows. At least one is required.")
        cuts = np.unique(ends["X"]).tolist()
        parts = {
            start: {name: _rows_between(found[name][0], ends[name], start, stop) for name in given}
            for start, stop in zip(cuts[:-1], cuts[1:], strict=True)
        }
        return cls(parts, None if by_row else weight, apart)

    def _task(self, function: Callable[..., Any], start: int) -> Any:
        from dask import delayed

        return delayed(partial(_on_part, function, start, self.weight_for_all, self.apart))(**self.parts[start])

    def first(self, function: Callable[..., Any]) -> Any:
        """``function(X, y, weight)`` of the first part, computed where that part is."""
        return self._task(function, 0).compute()

    def merged(self, function: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Any:
        """``function(X, y, weight)`` of every part, merged in a tree. Only the root is collected."""
        from dask import delayed

        tasks = [self._task(function, start) for start in self.parts]
        while len(tasks) > 1:
            tasks = [delayed(partial(reduce, merge))(tasks[k : k + FAN_IN]) for k in range(0, len(tasks), FAN_IN)]
        return tasks[0].compute()


def template(X: Any) -> Any:
    """A row of zeros in memory, with the columns of X."""
    zeros = np.zeros((1, len(X.columns)) if hasattr(X, "columns") else (1, *X.shape[1:]))
    return pd.DataFrame(zeros, columns=X.columns) if hasattr(X, "columns") else zeros


def _values(function: Callable[[Any], Array], block: Any) -> Any:
    values = function(block) if block.shape[0] else np.zeros(0)
    return pd.Series(values, block.index, name="prediction") if hasattr(block, "iloc") else values


def map_rows(function: Callable[[Any], Array], X: Any) -> Any:
    """A number for each row, lazily: a Dask Series on a DataFrame's index, and otherwise a Dask array."""
    if _is_table(X):
        return X.map_partitions(partial(_values, function), meta=("prediction", float))
    columns = list(range(1, X.ndim))
    return _in_row_blocks(X).map_blocks(partial(_values, function), drop_axis=columns, meta=np.zeros(0))
