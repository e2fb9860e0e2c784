"""Users' data as float64 arrays. scikit-learn validates; this module adds the names to the errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from . import thresholds
from .arrays import Array, Matrix, tiles
from .lazy import cached_property
from .threads import map_threads

LARGE = 2_000_000  # entries from which X is held and watched for changes, because a copy would double the memory
HUGE = 1e150  # larger values overflow when they are squared
LANES = 1021  # a prime, so that each lane of a checksum runs through all columns
_REMEDIES = {
    "missing": "Drop or impute them: NaN is not accepted.",
    "infinite": "Drop or replace them: inf is not accepted.",
    "huge": f"Rescale them: squares of values above {HUGE:g} overflow float64.",
    "text": "Convert it with pd.to_numeric, or encode it with sklearn's OneHotEncoder.",
    "categories": "Encode them with sklearn's OneHotEncoder.",
    "dates": "Convert them to numbers, such as days since a start.",
    "durations": "Convert them to numbers, such as seconds.",
}
_KINDS = {
    **dict.fromkeys(["string", "bytes", "mixed", "mixed-integer", "interval", "unknown-array"], "text"),
    **dict.fromkeys(["date", "datetime", "datetime64", "time", "period"], "dates"),
    **dict.fromkeys(["timedelta", "timedelta64"], "durations"),
    "categorical": "categories",
}


@dataclass(frozen=True)
class Data:
    """The training rows with the user's labels: private copies, or a large X itself with its ``checksum``."""

    X: Matrix
    y: Array
    weight: Array
    labels: pd.Index | None = None
    columns: tuple[Any, ...] | None = None
    target: str = "y"
    framed: bool = False  # whether X came as a DataFrame
    checksum: Array | None = None

    @property
    def _changed(self) -> bool:
        return self.checksum is not None and not np.array_equal(self.checksum, checksum_of(self.X))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle has an X of its own, whose checksum another machine might round differently."""
        return vars(self) | {"checksum": self.checksum if self._changed else None}

    def require_unchanged(self) -> None:
        """Refuse to go on if the user has written to an X that is shared with them."""
        if self._changed:
            raise ValueError(
                "X was changed after the fit, and a model does not copy an X this large. Its predictions are "
                "not affected, but this call needs the training rows. Fit again, on X.copy() if X is to change."
            )

    @property
    def index(self) -> pd.Index:
        """The user's row labels, or positions."""
        return pd.RangeIndex(len(self.y)) if self.labels is None else self.labels

    @property
    def names(self) -> list[str]:
        """The name of each column of X."""
        return column_names(self.columns, self.X.shape[1])

    @cached_property
    def kept(self) -> Array | None:
        """The positions of the rows with positive weight, or None if that is all of them."""
        return None if self.weight.all() else self.weight.nonzero()[0]

    @property
    def counted(self) -> "Data":
        """The rows with positive weight."""
        return self if self.kept is None else self.take(self.kept)

    def take(self, rows: Array | slice) -> "Data":
        """Some of the rows."""
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], weight=self.weight[rows], labels=labels, checksum=None)

    def has_rows_of(self, other: "Data") -> bool:
        """Whether X, y and the weights are the same."""
        pairs = (self.X, other.X), (self.y, other.y), (self.weight, other.weight)
        return not any(ours.shape != theirs.shape or (ours != theirs).sum() for ours, theirs in pairs)

    def names_only(self) -> "Data":
        """The names of the columns and the target, without any row."""
        return Data(
            np.zeros((0, self.X.shape[1])), np.zeros(0), np.zeros(0), None, self.columns, self.target, self.framed
        )

    def spread_out(self, values: Array) -> Array:
        """Values of the rows with positive weight, placed among zeros for the others."""
        if self.kept is None:
            return values
        full = np.zeros((len(self.y), *values.shape[1:]), values.dtype)
        full[self.kept] = values
        return full


def column_names(columns: Sequence[Any] | None, n_columns: int) -> list[str]:
    """The user's names, or x0, x1, ... (plain x for a single column)."""
    if columns is not None:
        return [str(name) for name in columns]
    return ["x"] if n_columns == 1 else [f"x{j}" for j in range(n_columns)]


def column_position(column: Any, columns: Sequence[Any] | None, n_columns: int) -> int:
    """The position of a column that is given by name or by position. Where labels are numbers, a number is a label."""
    names, labels = column_names(columns, n_columns), [] if columns is None else list(columns)
    is_flag = isinstance(column, bool | np.bool_)  # True equals 1, but a mask names no column
    if column in labels and is_flag == isinstance(labels[labels.index(column)], bool | np.bool_):
        return labels.index(column)
    if column in names:
        return names.index(column)
    numbered = labels != list(range(n_columns)) and any(isinstance(label, Real) for label in labels)
    if isinstance(column, int | np.integer) and not is_flag and not numbered and -n_columns <= column < n_columns:
        return int(column) % n_columns
    advice = " Their labels are numbers, so a number is taken as a label and not as a position." * numbered
    raise ValueError(f"There is no column {column!r}. The columns are {shortlist(names)}.{advice}")


def shortlist(names: Sequence[str], limit: int = 12) -> str:
    """Quoted names for a message, cut short if there are many."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(repr, names[:limit])) + more


def training_data(
    X: Any, y: Any, sample_weight: Any = None, allow_1d: bool = False, allow_no_weight: bool = False
) -> Data:
    """Check and copy the arguments of ``fit``."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    labels = common_labels({"X": X, "y": y, "sample_weight": sample_weight})
    X, y = in_pandas(X), in_pandas(y)
    is_table = isinstance(y, pd.DataFrame) and y.size
    name = y.columns[0] if is_table else y.name if isinstance(y, pd.Series) else None
    columns = tuple(X.columns) if isinstance(X, pd.DataFrame) else None
    if isinstance(X, pd.Series) and X.name is not None:
        columns = (X.name,)
    matrix, checksum = _held(X, allow_1d)
    n = matrix.shape[0]
    targets, weight = _vector(y, "y", n, labels), np.ones(n)
    if sample_weight is not None:
        weight = as_weights(sample_weight, n, labels)
        if not weight.any() and not allow_no_weight:
            raise ValueError("Every sample_weight is zero. At least one weight must be positive.")
    target = "y" if name in (None, "") else str(name)
    return Data(matrix, targets, weight, labels, columns, target, isinstance(X, pd.DataFrame), checksum)


def as_weights(sample_weight: Any, n_rows: int, labels: pd.Index | None) -> Array:
    """A weight of 0 or more for each row, from one number or from one for each."""
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else in_pandas(sample_weight)
    weight = _vector(given, "sample_weight", n_rows, labels)
    if weight.min() < 0:
        first = _label(labels, int(np.argmax(weight < 0)))
        raise ValueError(f"sample_weight has negative values (first at row {first}). Weights must be 0 or more.")
    return weight


def _held(source: Any, allow_1d: bool) -> tuple[Matrix, Array | None]:
    """X for a model to keep, and its checksum if that is not a copy."""
    X, checksum = _floats(source, allow_1d, "X"), None
    if not isinstance(X, np.ndarray):
        finite = np.abs(X.data).max(initial=0.0) < HUGE
    elif X.size >= LARGE and X.flags.forc:
        checksum = checksum_of(X)
        finite = np.abs(checksum).max() < HUGE or np.abs(X).max() < HUGE
    else:
        X, finite = _checked_copy(X)
    if not finite:
        _refuse_non_finite(X, "X", getattr(source, "index", None), getattr(source, "columns", None))
    return X, checksum


def as_matrix(X: Any, allow_1d: bool = False, what: str = "X") -> Matrix:
    """Finite float64 rows: an array, or a CSR array for large sparse input."""
    source = in_pandas(X)
    X = _floats(source, allow_1d, what)
    values = X if isinstance(X, np.ndarray) else X.data
    if not (values.size >= LARGE and np.isfinite(checksum_of(values)).all() or np.isfinite(values).all()):
        _refuse_non_finite(X, what, getattr(source, "index", None), getattr(source, "columns", None))
    return X


def _floats(X: Any, allow_1d: bool, what: str) -> Matrix:
    X = _numbers(X, what)
    if _is_floats(X, 2):
        return X
    if allow_1d and np.ndim(X) == 1:
        X = np.reshape(np.asarray(X), (-1, 1))
    X = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False, input_name=what)
    if isinstance(X, np.ndarray):
        return X
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    return X.toarray() if X.shape[0] * X.shape[1] <= max(thresholds.SMALL_SPARSE, 2 * X.nnz) else X


def as_points(X: Any, columns: Sequence[Any] | None, n_columns: int, what: str) -> Matrix:
    """Points in the model's input space, given as a table, a row, or values of the only input."""
    X = X.to_frame().T if isinstance(X, pd.Series) and n_columns > 1 else in_pandas(X)
    if isinstance(X, pd.DataFrame) and columns is not None:
        if missing := [str(name) for name in columns if name not in X.columns]:
            raise ValueError(f"{what} lacks the columns {shortlist(missing)}.")
        X = X[list(columns)]
    elif not sparse.issparse(X) and np.ndim(X) < 2:
        X = np.reshape(np.asarray(X), (-1, 1) if n_columns == 1 else (1, -1))
    points = as_matrix(X, what=what)
    if points.shape[1] != n_columns:
        raise ValueError(f"{what} has {points.shape[1]} columns, and the model has {n_columns} inputs.")
    return points


def _checked_copy(X: Array) -> tuple[Array, bool]:
    """A C-ordered copy, and whether it is finite, in one pass over memory."""
    out = np.empty(X.shape)

    def fill(rows: slice) -> bool:
        out[rows] = X[rows]
        return bool(np.abs(out[rows]).max() < HUGE)

    return out, all(map_threads(fill, tiles(len(X), X.shape[1] // 2), 100 * X.size))


def checksum_of(X: Array) -> Array:
    """Weighted sums of every LANES-th entry, block by block. Each entry has its own lane and weight in its block."""
    flat, weights = X.ravel(order="K"), np.linspace(1, 2, 1024)

    def sums(start: int) -> Array:
        block = flat[start : start + len(weights) * LANES]
        lines = len(block) // LANES
        with np.errstate(all="ignore"):
            return np.append(weights[:lines] @ block[: lines * LANES].reshape(lines, LANES), block[lines * LANES :])

    return np.concatenate(map_threads(sums, range(0, len(flat), len(weights) * LANES), 100 * X.size))


def _vector(values: Any, what: str, n_rows: int, labels: pd.Index | None) -> Array:
    values = _numbers(values, what)
    if not _is_floats(values, 1):
        values = check_array(values, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, input_name=what)
        if values.ndim == 2 and values.shape[1] > 1:
            remedy = " For several targets, wrap the model in sklearn's MultiOutputRegressor." * (what == "y")
            raise ValueError(f"{what} should be a 1d array, got an array of shape {values.shape} instead.{remedy}")
        values = column_or_1d(values, warn=what == "y")
    if len(values) != n_rows:
        raise ValueError(f"X and {what} have inconsistent numbers of samples: {n_rows:,} and {len(values):,} rows.")
    if not np.abs(values).max() < HUGE:
        _refuse_non_finite(values[:, None], what, labels, None)
    return np.array(values)


def in_pandas(values: Any) -> Any:
    """Polars and Arrow objects as pandas ones, so that one set of checks serves all. Their index is no label."""
    library = type(values).__module__.partition(".")[0]
    if library == "dask":
        raise TypeError(
            "This needs the rows in memory, and was given a Dask collection. Call .compute() on it first. "
            "LeastSquares, Ridge, Lasso and ElasticNet can fit Dask data as it is."
        )
    if library not in ("polars", "pyarrow"):
        return values
    if not hasattr(values, "__len__"):
        raise TypeError(
            f"This needs the rows in memory, and was given a {type(values).__name__}. Make a table of it first, "
            "with .collect() in Polars, or .to_table() or .read_all() in Arrow."
        )
    if library == "pyarrow":  # the columns are those that scikit-learn sees, whatever pandas once noted about them
        return values.to_pandas(ignore_metadata=True)
    if hasattr(values, "columns"):
        return pd.DataFrame({name: values[name].to_numpy() for name in values.columns}, copy=False)
    return pd.Series(values.to_numpy(), name=values.name)


def common_labels(arguments: dict[str, Any]) -> pd.Index | None:
    """The first index among the arguments. The same labels in another order are refused."""
    indexed = [(what, v.index) for what, v in arguments.items() if isinstance(v, pd.DataFrame | pd.Series)]
    for what, index in indexed[1:]:
        first, labels = indexed[0]
        differs = len(index) == len(labels) and not index.equals(labels)
        if differs and index.isin(labels).all() and labels.isin(index).all():
            row = int(np.argmax(np.asarray(index, object) != np.asarray(labels, object)))
            raise ValueError(
                f"{first} and {what} have the same index labels in a different order (position {row} is "
                f"{_label(labels, row)} in {first} and {_label(index, row)} in {what}). Align them with "
                f"{what}.loc[{first}.index], or pass {what}.to_numpy() to pair them by position."
            )
    return indexed[0][1].copy() if indexed else None


def _numbers(values: Any, what: str) -> Any:
    """The values with every kind of missing value as NaN. Columns that are not numbers are refused by name."""
    if sparse.issparse(values):
        return values
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(float), np.nan)
    table = values
    if not isinstance(values, pd.DataFrame | pd.Series):
        array = np.asarray(values)
        if array.dtype.kind not in "OUSMm" or array.ndim not in (1, 2):
            return array
        table = np.array(values, object) if array.dtype.kind == "U" else array
        table = pd.Series(table) if array.ndim == 1 else pd.DataFrame(table)
    dtypes = [table.dtype] if table.ndim == 1 else table.dtypes.tolist()
    if any(dtype.kind == "c" for dtype in dtypes):
        return values
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return table.to_numpy(float)
    unclear = [j for j, dtype in enumerate(dtypes) if dtype.kind not in "fiub"]
    frame = table.to_frame(table.name or what) if table.ndim == 1 else table
    for j in unclear:
        _refuse_non_numbers(frame, j, what)
    if unclear:
        table = table.astype(object).where(table.notna(), np.nan)
    return table.to_numpy(float, na_value=np.nan)


def _refuse_non_numbers(frame: pd.DataFrame, position: int, what: str) -> None:
    column = frame.iloc[:, position]
    kind, suspects = _KINDS.get(pd.api.types.infer_dtype(column)), column.notna()
    if kind == "text" and column.dtype == object:
        suspects = column.map(lambda value: isinstance(value, str | bytes | pd.Timestamp))
    if kind and suspects.any():
        row = int(np.argmax(suspects.to_numpy(bool)))
        raise ValueError(
            f"{what} has {kind} in column {_label(frame.columns, position)} (first at row "
            f"{_label(frame.index, row)}: {str(column.iloc[row])!r}). {_REMEDIES[kind]}"
        )


def _is_floats(values: Any, ndim: int) -> bool:
    """Whether there is nothing left for scikit-learn's check to convert or refuse."""
    return type(values) is np.ndarray and values.dtype == np.float64 and values.ndim == ndim and values.size > 0


def _label(labels: Any, position: int) -> str:
    label = labels[position] if isinstance(labels, pd.Index) else position
    return repr(label) if isinstance(label, str) else str(label)


def _refuse_non_finite(X: Matrix, what: str, labels: Any, columns: Any) -> None:
    if isinstance(X, np.ndarray):
        rows, places = np.nonzero(~(np.abs(X) < HUGE))
        values = X[rows, places]
    else:
        entries = X.tocoo()
        bad = ~(np.abs(entries.data) < HUGE)
        rows, places, values = entries.row[bad], entries.col[bad], entries.data[bad]
    kinds = np.where(np.isnan(values), "missing", np.where(np.isinf(values), "infinite", "huge"))
    kind, remedy = str(kinds[0]), _REMEDIES[str(kinds[0])]
    count = int(np.count_nonzero((places == places[0]) & (kinds == kind)))
    where = "" if what in ("y", "sample_weight") else f" in column {_label(columns, places[0])}"
    first = _label(labels, rows[0])
    raise ValueError(f"{what} has {count:,} {kind} value{'s' * (count > 1)}{where} (first at row {first}). {remedy}")
