"""A model on its design, as the solvers' problem. Every part of the model's objective goes in, or this raises."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .. import thresholds
from ..arrays import Array, Matrix, dense, stack_rows
from ..design import Design, FeatureDesign, KernelDesign
from ..errors import TooLargeError
from ..limits import require_memory
from ..linalg.gram import CurvesGram
from ..model import Model
from ..problem import Problem
from ..solvers.conditioning import require_coefficients
from ..targets import origin
from .layout import Layout

MAX_CURVE_WORK = 2_000_000_000  # levels² × rows: neighbouring levels cross on ever more rows
OUTWEIGHS = 1e4  # times all the rows' multipliers together
ROW_ARRAYS = 60  # arrays with an entry for each row that the solvers hold at once


def lower(model: Model, design: Design) -> tuple[Problem, Layout]:
    """The problem, divided by the model's unit. If CVXPY is to state the objective, it only lays out the residuals."""
    _require_lowerable(model, design)
    if isinstance(design, FeatureDesign) and model.loss.is_squared and model.lowerable and model.nu is None:
        problem, layout = on_factor(model, design)
    else:
        problem, layout = _on_rows(model, design)
    if layout.n_curves > 1:
        problem = _with_curves(problem, layout)
    return _with_penalty_rows(problem, layout) if model.row_penalties else problem, layout


def each_curve(model: Model, design: Design) -> tuple[list[Problem], Layout]:
    """The problem of each of several curves on its own, and the layout of them all."""
    _require_lowerable(model, design)
    problem, layout = _on_rows(model, design)
    return [problem.with_box(lo, hi, problem.epsilon) for lo, hi in _boxes(problem, layout)], layout


def _require_lowerable(model: Model, design: Design) -> None:
    if len({(loss.epsilon, loss.q) for loss in model.losses}) > 1:
        raise ValueError("The losses of several curves may differ only in their slopes.")
    one_curve_of_features = len(model.losses) == 1 and isinstance(design, FeatureDesign)
    if (model.row_penalties or not model.lowerable) and not one_curve_of_features:
        raise ValueError("A kernel model, or one of several curves, takes only the built-in losses and an L2 penalty.")
    if isinstance(design, KernelDesign) and not model.l2:
        raise ValueError("A kernel model needs an L2 penalty above zero.")


def _on_rows(model: Model, design: Design) -> tuple[Problem, Layout]:
    """A row for each training row, with the loss of the first curve."""
    y, n_intercepts = design.data.y, int(model.intercept)
    gram = design.gram if isinstance(design, KernelDesign) else None
    if gram is not None:
        A, centre = np.ones((len(y), n_intercepts)), np.zeros(0)
    else:
        features = design.explicit()
        A, centre = features.centred if model.intercept else (features.matrix, np.zeros(features.matrix.shape[1]))
    # The solvers fit the middle of the tube. The offset takes that back to f, for the function and its constraints.
    middle = origin(y) * n_intercepts
    layout = Layout(design, model.symmetric(), centre, middle - model.shift, n_intercepts, len(y))
    ridge = np.zeros(A.shape[1])
    ridge[: len(centre)] = model.l2 > 0
    C, loss = model.C / model.unit * design.data.weight, model.loss
    numbers = C * loss.lo, C * loss.hi, np.full(len(y), loss.epsilon), loss.q / C
    problem = Problem(gram, A, ridge, 0 * ridge, y - middle, *numbers, _offsets(centre, A), middle)
    if model.nu is not None:
        return _with_free_tube(problem, model.nu), replace(layout, n_intercepts=2)
    return problem, layout


def _offsets(centre: Array, A: Matrix) -> Array:
    """What centring took from each column. The intercept's column is exact."""
    return np.append(np.abs(centre), np.zeros(A.shape[1] - len(centre)))


def _with_free_tube(problem: Problem, nu: float) -> Problem:
    """Each row once for each edge. The edges have intercepts b₊ and b₋, so ε = (b₊ − b₋)/2 costs ν·ΣC·(b₊ − b₋)/2."""
    n, zeros = len(problem.y), np.zeros(len(problem.y))
    twice = problem.take(np.tile(np.arange(n), 2))
    A = stack_rows([twice.A[:, :-1].T, np.repeat(np.eye(2), n, axis=1)]).T
    cost = nu * problem.hi.sum() / 2
    return replace(
        twice,
        A=np.ascontiguousarray(A) if isinstance(A, np.ndarray) else A.tocsr(),
        ridge=np.append(problem.ridge, 0.0),
        cost=np.append(problem.cost[:-1], [cost, -cost]),
        column_offset=np.append(problem.column_offset, 0.0),
        lo=np.concatenate([zeros, problem.lo]),
        hi=np.concatenate([problem.hi, zeros]),
    )


def _boxes(problem: Problem, layout: Layout) -> list[tuple[Array, Array]]:
    """The bounds of each curve's multipliers, if there is room for a joint fit."""
    k, model, (n, d) = layout.n_curves, layout.model, problem.A.shape
    what, remedy = f"A joint fit of {k:,} levels on {n:,} rows", "Fit fewer levels at a time, or each on its own."
    if k * k * n > MAX_CURVE_WORK:
        raise TooLargeError(f"{what} is too large: levels² × rows may be at most {MAX_CURVE_WORK:,}. {remedy}")
    require_memory(8 * k * (n * (ROW_ARRAYS + 6 * k * bool(problem.gram)) + 6 * problem.A.size), what, remedy)
    require_coefficients(k * d)
    C = model.C / model.unit * layout.design.data.weight
    return [(C * loss.lo, C * loss.hi) for loss in model.losses]


def _with_curves(problem: Problem, layout: Layout) -> Problem:
    """Each row once for each curve, with that curve's loss and its own block of θ."""
    k, (lo, hi) = layout.n_curves, map(np.concatenate, zip(*_boxes(problem, layout), strict=True))
    if isinstance(problem.A, np.ndarray) and (problem.gram or problem.A.size * k**2 <= thresholds.DENSE_CURVES):
        A = np.kron(np.eye(k), problem.A)
    else:
        A = _block_diagonal(sparse.csr_array(problem.A), k)
    repeated = problem.ridge, problem.cost, problem.y, problem.epsilon, problem.q, problem.column_offset
    ridge, cost, y, epsilon, q, offsets = (np.tile(values, k) for values in repeated)
    gram = problem.gram and CurvesGram(problem.gram, *layout.shares())
    return Problem(gram, A, ridge, cost, y, lo, hi, epsilon, q, offsets, layout.offset)


def _block_diagonal(block: Matrix, count: int) -> Matrix:
    """SciPy's own goes by way of coordinates, and takes longer than the fits do."""
    (n, d), steps = block.shape, np.arange(count, dtype=np.int32 if count * block.nnz < 2**31 else np.int64)[:, None]
    columns, ends = block.indices + d * steps, block.indptr[1:] + block.nnz * steps
    starts = np.append(block.indptr[:1], ends)
    return sparse.csr_array((np.tile(block.data, count), columns.ravel(), starts), shape=(count * n, count * d))


def on_factor(model: Model, design: FeatureDesign) -> tuple[Problem, Layout]:
    """A squared loss and an L2 penalty, on the few rows of the factor."""
    factor = design.squares.factor
    R, d = factor.R / factor.R[0, 0], len(factor.origin) - 1
    centre, offset, A, y = np.zeros(d), 0.0, R[:, 1:-1], R[:, -1]
    if model.intercept:
        mean = factor.origin + factor.offset
        centre, offset = mean[:-1], float(mean[-1])
        A, y = np.column_stack([A, R[:, 0]]), y.copy()
        A[0, :d], y[0] = 0.0, 0.0
    ridge, zeros = np.zeros(A.shape[1]), np.zeros(len(y))
    ridge[:d] = model.l2 > 0
    q = zeros + model.unit / (model.C * factor.weight)
    unfitted = model.C / model.unit * design.squares.unfitted / 2 or None  # constant targets have none
    box, offsets = (zeros - np.inf, zeros + np.inf), _offsets(centre, A) / len(y) ** 0.5
    problem = Problem(None, np.ascontiguousarray(A), ridge, 0 * ridge, y, *box, zeros, q, offsets, unfitted=unfitted)
    return problem, Layout(design, model, centre, offset, int(model.intercept), len(y), by_factor=True)


def _with_penalty_rows(problem: Problem, layout: Layout) -> Problem:
    """A penalty c·|dᵀw| is the loss of one more row, with features d, target 0 and multiplier between −c and c."""
    d = len(layout.centre)
    require_coefficients(d)
    parts = [penalty.rows(d) for penalty in layout.model.row_penalties]
    D, cost = np.vstack([dense(part.matrix) for part in parts]), np.concatenate([part.weights for part in parts])
    D, cost = D[counts := (cost > 0) & D.any(axis=1)], cost[counts] / layout.model.unit
    # A row is no longer than its columns, nor than makes its bound as large as the data's multipliers.
    longest = 1 / np.linalg.norm(D / problem.column_size[:d], axis=1)
    if not layout.model.constraints:
        # Any cost that outweighs the data makes its coefficient zero, and a lower one rounds less. It only lowers the
        # objective elsewhere, so the bound holds.
        enough = OUTWEIGHS * len(problem.y) * problem.box_scale * longest
        cost = np.where(np.count_nonzero(D, axis=1) == 1, np.minimum(cost, enough), cost)
    size = np.clip(cost / problem.box_scale, 1e-10 * longest, longest)
    rows = np.pad(D * size[:, None], [(0, 0), (0, len(problem.ridge) - d)])
    return problem.with_rows(rows, np.zeros(len(D)), -cost / size, cost / size)
