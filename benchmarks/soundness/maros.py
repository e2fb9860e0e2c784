"""The Maros–Mészáros QPs of CONVEXREG_DATA, each with its bounds of 1e20 left out and left in."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import loadmat

from ..datasets import folder
from .programs import Program

NO_BOUND = 1e20


@cache
def _optima(root: Path) -> pd.Series:
    return pd.read_csv(root / "maros" / "optima.csv", index_col="name")["optimum"]


def count() -> int:
    root = folder()
    return 2 * len(_optima(root)) if root else 0


def maros(index: int) -> Program:
    optima, left_in = _optima(folder()), index % 2
    name = optima.index[index // 2]
    stored = loadmat(folder() / "maros" / f"{name}.mat")
    q, low, high, constant = (stored[key].astype(float).ravel() for key in "qlur")
    if not left_in:
        low, high = np.where(low <= -0.9 * NO_BOUND, -np.inf, low), np.where(high >= 0.9 * NO_BOUND, np.inf, high)
    A, P = (sparse.csr_array(stored[key]).astype(float) for key in "AP")
    notes = [name, f"bounds of 1e20 left {'in' if left_in else 'out'}"]
    return Program(q, A, low, high, np.ones(len(q)), P, constant[0], optimum=optima[name], notes=notes)
