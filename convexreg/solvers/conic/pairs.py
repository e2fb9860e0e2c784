"""Equations that were written as two inequalities, which leave an interior point method no interior."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ...arrays import Array
from ...cones import ConeProgram


class Paired:
    """The ``program`` with each aᵀx ≤ b and −aᵀx ≤ −b as one equation, and the way back for its multipliers."""

    def __init__(self, original: ConeProgram) -> None:
        self.program, self.n_rows = original, len(original.b)
        rows = np.arange(original.n_equal, original.n_linear)
        # Opposite rows have opposite products with any vector. A chance match would only fail the proof.
        products = (original.A @ (2 + np.sin(np.arange(len(original.q)))))[rows]
        sizes = np.sort(np.abs(products + original.b[rows]))
        if (sizes[1:] != sizes[:-1]).all():
            return
        keys = (products + 1j * original.b[rows]) * np.sign(products)
        up, down = products > 0, products < 0
        _, first, second = np.intersect1d(keys[up], keys[down], return_indices=True)
        self.upper, self.lower = rows[up][first], rows[down][second]
        if len(first):
            rest = np.setdiff1d(np.arange(self.n_rows), np.concatenate([self.upper, self.lower]))
            self.kept, n = np.concatenate([self.upper, rest]), len(first)
            self.program = replace(
                original,
                A=sparse.csr_array(original.A)[self.kept].tocsc(),
                b=original.b[self.kept],
                n_equal=original.n_equal + n,
                n_linear=original.n_linear - n,
                curved=tuple(replace(cone, rows=cone.rows - n) for cone in original.curved),
            )

    def multipliers(self, z: Array) -> Array:
        """Those of the original rows."""
        full = np.zeros(self.n_rows)
        full[self.kept] = z
        full[self.upper], full[self.lower] = np.maximum(full[self.upper], 0.0), np.maximum(-full[self.upper], 0.0)
        return full
