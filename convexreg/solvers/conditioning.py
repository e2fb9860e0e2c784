"""A change of variables that makes the columns of a linear model independent and well conditioned."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, Matrix
from ..linalg.factor import Rows, factor, well_conditioned_cholesky
from ..linalg.inverse import invert
from ..linalg.products import weighted_gram
from ..problem import Problem

WELL_CONDITIONED = 1e-5  # the least eigenvalue of the scaled Gram matrix that the solvers take as it is


def conditioned(problem: Problem) -> tuple[Problem, Array | None]:
    """An equivalent problem, and the matrix that takes its θ back, or None if nothing had to change.

    Directions that change neither a residual nor the penalty are dropped, so θ is the one of least norm.
    """
    n, d = problem.A.shape
    if problem.gram is not None:
        return problem, None
    ridge = problem.ridge * problem.spread / problem.box_scale
    if (d <= n or ridge.any()) and _is_well_conditioned(problem.A, ridge):
        return problem, None

    M = factor(Rows(problem.A, np.zeros(n), None, np.zeros(d + 1))).R[:, 1:-1]
    inverse = invert(M, ridge, np.zeros(d))
    if not inverse.rank or not isinstance(problem.A, np.ndarray) and n * d > 2e7:
        return problem, None
    basis, new_ridge = inverse.root * n**0.5, np.zeros(inverse.rank)
    if ridge.any():  # turn once more, so that the penalty is diagonal again
        _, roots, turn = np.linalg.svd(np.sqrt(problem.ridge)[:, None] * basis)
        basis, new_ridge[: len(roots)] = basis @ turn.T, roots**2
        new_ridge[np.count_nonzero(ridge) :] = 0.0
    return replace(problem, A=problem.A @ basis, ridge=new_ridge, cost=problem.cost @ basis), basis


def _is_well_conditioned(A: Matrix, ridge: Array) -> bool:
    """If a sample of the rows is well conditioned, so are they all. A sample of sparse rows would miss columns."""
    n, d = A.shape
    step = max(1, n // (20 * d + 500)) if isinstance(A, np.ndarray) else 1
    sample = A[::step] if step > 1 else A
    gram = weighted_gram(sample, np.full(sample.shape[0], float(step))) + np.diag(ridge)
    size = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    return well_conditioned_cholesky(gram / np.outer(size, size), WELL_CONDITIONED) is not None
