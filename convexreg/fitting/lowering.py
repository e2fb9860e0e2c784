"""A model's objective on its training rows, as the solvers' problem."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix, stack_rows
from ..design import KernelDesign
from ..errors import TooLargeError
from ..limits import require_memory
from ..linalg.gram import CurvesGram
from ..losses import Objective
from ..problem import Problem
from ..solvers.conditioning import require_coefficients
from ..targets import origin
from .layout import Layout
from .result import Training

DENSE_CURVES = 4_000_000  # entries up to which the block-diagonal matrix of several curves is kept dense
MAX_CURVE_WORK = (
    2_000_000_000  # levels² × rows; neighbouring levels cross on ever more rows, so the work grows with both
)
ROW_ARRAYS = 60  # arrays with an entry for each row that the solvers hold at once


def assemble(training: Training, objective: Objective) -> tuple[Layout, Problem]:
    """The problem with a row for each training row and curve, divided by the objective's unit."""
    design, y, n_levels = training.design, training.data.y, int(training.intercept)
    if isinstance(design, KernelDesign):
        gram, A, centre = design.gram, np.ones((len(y), n_levels)), np.zeros(0)
    elif training.intercept:
        gram, (A, centre) = None, design.centred
    else:
        gram, A, centre = None, design.matrix, np.zeros(design.matrix.shape[1])
    layout = Layout(design, objective, centre, origin(y) * n_levels, n_levels, len(y))
    ridge = np.zeros(A.shape[1])
    ridge[: len(centre)] = objective.l2 > 0
    C, loss = objective.C / objective.unit * training.data.weight, objective.loss
    numbers = C * loss.lo, C * loss.hi, np.full(len(y), loss.epsilon), loss.q / C
    offsets = _offsets(centre, A)
    problem = Problem(gram, A, ridge, np.zeros(len(ridge)), y - layout.offset, *numbers, offsets, layout.offset)
    if objective.nu is not None:
        return replace(layout, n_levels=2), _with_free_tube(problem, objective.nu)
    return layout, problem if layout.n_curves == 1 else _with_curves(problem, layout, C)


def _offsets(centre: Array, A: Matrix) -> Array:
    """What centring took from each column. The intercept's column is exact."""
    return np.append(np.abs(centre), np.zeros(A.shape[1] - len(centre)))


def _with_free_tube(problem: Problem, nu: float) -> Problem:
    """Each row once for each edge of the tube. The edges' levels are b ± ε, so ε's rent falls on them."""
    n, zeros = len(problem.y), np.zeros(len(problem.y))
    twice = problem.take(np.tile(np.arange(n), 2))
    A = stack_rows([twice.A[:, :-1].T, np.repeat(np.eye(2), n, axis=1)]).T
    tube_cost = nu * problem.hi.sum() / 2
    return replace(
        twice,
        A=np.ascontiguousarray(A) if isinstance(A, np.ndarray) else A.tocsr(),
        ridge=np.append(problem.ridge, 0.0),
        cost=np.append(problem.cost[:-1], [tube_cost, -tube_cost]),
        column_offset=np.append(problem.column_offset, 0.0),
        lo=np.concatenate([zeros, problem.lo]),
        hi=np.concatenate([problem.hi, zeros]),
    )


def _with_curves(problem: Problem, layout: Layout, C: np.ndarray) -> Problem:
    """Each row once for each curve, with that curve's loss and its own block of θ."""
    k, losses, (n, d) = layout.n_curves, layout.objective.losses, problem.A.shape
    what, remedy = f"A joint fit of {k:,} levels on {n:,} rows", "Fit fewer levels at a time, or each on its own."
    if k * k * n > MAX_CURVE_WORK:
        raise TooLargeError(f"{what} is too large: levels² × rows may be at most {MAX_CURVE_WORK:,}. {remedy}")
    require_memory(8 * k * (n * (ROW_ARRAYS + 6 * k * bool(problem.gram)) + 6 * problem.A.size), what, remedy)
    require_coefficients(k * d)
    if isinstance(problem.A, np.ndarray) and (problem.gram or problem.A.size * k**2 <= DENSE_CURVES):
        A = np.kron(np.eye(k), problem.A)
    else:
        A = sparse.block_diag([sparse.csr_array(problem.A)] * k, format="csr")
    lo, hi = np.concatenate([C * loss.lo for loss in losses]), np.concatenate([C * loss.hi for loss in losses])
    ridge, cost, y, epsilon, q = (
        np.tile(v, k) for v in (problem.ridge, problem.cost, problem.y, problem.epsilon, problem.q)
    )
    gram = problem.gram and CurvesGram(problem.gram, *layout.shares())
    return Problem(gram, A, ridge, cost, y, lo, hi, epsilon, q, np.tile(problem.column_offset, k), layout.offset)


def assemble_reduced(training: Training, objective: Objective) -> tuple[Layout, Problem]:
    """A squared loss on the few rows of its factor. An L1 penalty is a row |wⱼ| for each coefficient."""
    factor = training.squares.factor
    R, d = factor.R / factor.R[0, 0], len(factor.origin) - 1
    centre, offset, A, y = np.zeros(d), 0.0, R[:, 1:-1], R[:, -1]
    if training.intercept:
        mean = factor.origin + factor.offset
        centre, offset = mean[:-1], float(mean[-1])
        A, y = np.column_stack([A, R[:, 0]]), y.copy()
        A[0, :d], y[0] = 0.0, 0.0
    ridge, zeros = np.zeros(A.shape[1]), np.zeros(len(y))
    ridge[:d] = objective.l2 > 0
    q = zeros + objective.unit / (objective.C * factor.weight)
    unfitted = objective.C / objective.unit * training.squares.unfitted / 2 or None  # constant targets have none
    box, offsets = (zeros - np.inf, zeros + np.inf), _offsets(centre, A) / len(y) ** 0.5
    problem = Problem(None, np.ascontiguousarray(A), ridge, 0 * ridge, y, *box, zeros, q, offsets, unfitted=unfitted)
    if objective.l1:
        require_coefficients(d)
        # A row is no longer than its column, nor than makes its bound as large as the data's multipliers.
        size = problem.column_size[:d]
        size = np.clip(objective.l1 / objective.unit / problem.box_scale, 1e-10 * size, size)
        bound = objective.l1 / objective.unit / size
        problem = problem.with_rows(np.eye(d, A.shape[1]) * size[:, None], np.zeros(d), -bound, bound)
    return Layout(training.design, objective, centre, offset, int(training.intercept), 0), problem
