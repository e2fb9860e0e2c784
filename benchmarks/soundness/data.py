"""Rows to fit: generated ones, and the real tables of CONVEXREG_DATA."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from ..datasets import folder
from .objective import Array

MOST_LEVELS = 30  # a text column with more is a name or a date


def pick(random: Generator, *options):
    return options[random.integers(len(options))]


def decades(random: Generator, low: float, high: float, size: int | None = None):
    """Log-uniform between 10^low and 10^high."""
    return 10.0 ** random.uniform(low, high, size)


def columns(random: Generator, n: int, d: int) -> tuple[Array, str]:
    kind = pick(random, "normal", "normal", "correlated", "skewed", "counts", "ties", "one-hot")
    X = random.normal(size=(n, d))
    if kind == "correlated":
        X = random.normal(size=(n, 2)) @ random.normal(size=(2, d)) + decades(random, -2, 0) * X
    elif kind == "skewed":
        X = np.exp(X * random.uniform(0.5, 2, d))
    elif kind == "counts":
        X = random.poisson(decades(random, -0.5, 1.5, d), (n, d)).astype(float)
    elif kind == "ties":
        X = X.round(1)[random.integers(max(n // 3, 3), size=n)]
    elif kind == "one-hot" and d > 1:
        levels = random.integers(2, d + 1)
        X[:, :levels] = np.eye(levels)[random.integers(levels, size=n)]
    return X, kind


def standardised(X: Array) -> Array:
    return (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)


def target(random: Generator, X: Array) -> Array:
    """A target of about unit size."""
    n, d = X.shape
    Z = standardised(X)
    signal = Z @ (random.normal(size=d) * (random.random(d) < 0.7)) / np.sqrt(d) + pick(random, 0, 1) * np.sin(Z[:, 0])
    noise = pick(random, random.normal(size=n), random.standard_t(2, n), random.exponential(size=n))
    y = signal + decades(random, -2, 0) * noise + random.normal()
    return (2 * y).round() / 2 if random.random() < 0.15 else y


def weights(random: Generator, n: int, harsh: bool) -> tuple[Array | None, str]:
    if random.random() < 0.65:
        return None, ""
    kind = pick(random, "uniform", "integer", "normalised", *(("wide", "wide") if harsh else ()))
    weight = {
        "uniform": random.uniform(0.2, 3, n),
        "integer": np.r_[np.ones(3), random.integers(0, 4, n - 3)],
        "normalised": random.dirichlet(np.full(n, 3.0)),
        "wide": decades(random, -4, 4, n) * np.r_[np.ones(3), random.random(n - 3) > 0.1],
    }[kind]
    return weight, f"{kind} weights"


def table_paths() -> list[Path]:
    root = folder()
    return sorted((root / "tables").glob("*.csv")) if root else []


@cache
def _table(path: Path) -> tuple[Array, list[Array]]:
    """The numeric columns, and each text column as one-hot columns, on the complete rows."""
    table = pd.read_csv(path).replace([np.inf, -np.inf], np.nan)
    table = table.loc[:, table.isna().mean() < 0.3].dropna()
    numbers = table.select_dtypes("number")
    texts = [table[name] for name in table if name not in numbers and 1 < table[name].nunique() <= MOST_LEVELS]
    return numbers.loc[:, numbers.nunique() > 1].to_numpy(float), [pd.get_dummies(t).to_numpy(float) for t in texts]


def real_table(random: Generator, most_rows: int, most_columns: int) -> tuple[Array, Array, str]:
    """A table with one of its numeric columns as the target."""
    paths = table_paths()
    while True:
        path = pick(random, *paths)
        numbers, texts = _table(path)
        if len(numbers) >= 8 and numbers.shape[1] >= 1 and numbers.shape[1] + len(texts) >= 2:
            break
    rows = np.sort(random.permutation(len(numbers))[:most_rows])
    j, first = random.integers(numbers.shape[1]), pick(random, 0, 1)
    X = np.hstack([np.delete(numbers, j, axis=1), *(levels[:, first:] for levels in texts)])[rows]
    X, y = X[:, np.sort(random.permutation(X.shape[1])[:most_columns])], numbers[rows, j]
    scaling = pick(random, "raw", "raw", "standardised X", "standardised")
    X = X if scaling == "raw" else standardised(X)
    return X, standardised(y) if scaling == "standardised" else y, f"{path.stem} column {j} {scaling}"
