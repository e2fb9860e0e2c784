"""The benchmark data: the sets in the folder CONVEXREG_DATA, or generated ones of the same shapes."""

import os
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from convexreg.arrays import Array

SHAPES = {
    "yacht": (308, 6),
    "tecator": (215, 100),
    "energy": (768, 8),
    "space_ga": (3107, 6),
    "abalone": (4177, 8),
    "wine_white": (4898, 11),
    "cpusmall": (8192, 12),
    "kin8nm": (8192, 8),
    "power_plant": (9568, 4),
    "cadata": (20640, 8),
    "protein": (45730, 9),
}


def folder() -> Path | None:
    """Where the outside data are, if anywhere."""
    return Path(path) if (path := os.environ.get("CONVEXREG_DATA")) else None


def raw(name: str, n_rows: int | None = None) -> tuple[pd.DataFrame, pd.Series]:
    """The first rows of a set, in its own units."""
    if root := folder():
        table = pd.read_csv(root / "regression" / f"{name}.csv", nrows=n_rows)
        return table.iloc[:, :-1], table.iloc[:, -1]
    X, y = curved(*SHAPES[name], seed=zlib.crc32(name.encode()))
    units = 10.0 ** (np.arange(X.shape[1]) % 5 - 1)
    return pd.DataFrame((X + 3) * units).add_prefix("x")[:n_rows], pd.Series(20 + 5 * y, name="y")[:n_rows]


def standardised(name: str, n_rows: int | None = None) -> tuple[Array, Array]:
    """The first rows of a set, with every column and the target at mean 0 and variance 1."""
    X, y = raw(name, n_rows)
    return _standard(X.to_numpy(float)), _standard(y.to_numpy(float))


def _standard(values: Array) -> Array:
    spread = values.std(axis=0)
    return np.ascontiguousarray((values - values.mean(axis=0)) / np.where(spread > 0, spread, 1.0))


def curved(n_rows: int, n_columns: int, noise: float = 0.3, seed: int = 0) -> tuple[Array, Array]:
    """Correlated columns, and a noisy nonlinear function of a few of their combinations."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(n_rows, 3))
    X = rng.normal(size=(n_rows, n_columns)) + hidden @ rng.normal(size=(3, n_columns)) / 2
    u, v = _standard(X @ rng.normal(size=(n_columns, 2))).T
    return _standard(X), _standard(np.sin(2 * u) + v + u * v / 2 + noise * rng.normal(size=n_rows))


def linear(n_rows: int, n_columns: int, seed: int = 0) -> tuple[Array, Array]:
    """Correlated columns, and a linear function of them with heavy-tailed noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    X += rng.normal(size=(n_rows, 1)) / 2
    signal = X @ rng.normal(size=n_columns) / n_columns**0.5
    return X, _standard(signal + rng.standard_t(4, size=n_rows) / 2)


def repeated(n_rows: int, n_columns: int, n_values: int, seed: int = 0) -> tuple[Array, Array]:
    """Integer-valued columns, so that most rows repeat with different targets."""
    rng = np.random.default_rng(seed)
    X = _standard(rng.integers(n_values, size=(n_rows, n_columns)).astype(float))
    return X, _standard(np.sin(2 * X[:, 0]) + X.prod(axis=1) / 2 + rng.normal(size=n_rows) / 2)
