"""Case k of a seed: its family, and the case itself."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np

from . import constructed, families, maros
from .data import table_paths
from .programs import Program
from .regression import Regression

Case = Regression | Program

# Each family's function, and its cases in every 200.
FAMILIES = {
    "tables": (families.tables, 62),
    "plain": (families.plain, 7),
    "extreme": (families.extreme, 5),
    "constrained": (families.constrained, 16),
    "units": (families.units, 18),
    "loose": (families.loose, 9),
    "near-copies": (families.near_copies, 10),
    "noiseless": (families.noiseless, 10),
    "outliers": (families.outliers, 8),
    "large": (families.large, 3),
    "formulations": (families.formulations, 16),
    "quadratic": (constructed.quadratic, 16),
    "conic": (constructed.conic, 12),
    "impossible": (constructed.impossible, 7),
    "maros": (None, 1),
}
# Spread evenly, so that any stretch of numbers is a fair sample.
CYCLE = [name for _, name in sorted(((i + 0.5) / n, name) for name, (_, n) in FAMILIES.items() for i in range(n))]


def family_of(number: int) -> str:
    return CYCLE[number % len(CYCLE)]


def draw(number: int, seed: int = 0) -> Case:
    """The case, which depends on nothing but its arguments and the files of CONVEXREG_DATA."""
    family = family_of(number)
    if family == "maros":
        return maros.maros(number // len(CYCLE))
    return FAMILIES[family][0](np.random.default_rng([seed, number]))


def numbers(cases: int, chosen: Sequence[str] = ()) -> Iterator[int]:
    """The first numbers of the chosen families, or of all, among those whose data are at hand."""
    names = set(chosen or FAMILIES) - (set() if table_paths() else {"tables"})
    end = maros.count() * len(CYCLE)
    candidates = count() if names - {"maros"} else range(end)
    return islice((k for k in candidates if family_of(k) in names and (family_of(k) != "maros" or k < end)), cases)
