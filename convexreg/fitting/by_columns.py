"""The lasso and the elastic net on many columns, for one penalty or for a path of them.

The penalty is lowered in stages, and each stage is solved on a working set of columns. One product with all the columns
then certifies a batch of stages, and shows which columns want to enter.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import EPS, Array
from ..certificates.certificate import Certificate
from ..certificates.fenchel import judge
from ..certificates.least_squares import certify_each
from ..design import FeatureDesign, KernelDesign
from ..linalg.columns import Columns
from ..linalg.sum_of_squares import Measured
from ..model import Model
from ..problem import Point
from ..solvers.lasso import DenseLasso
from ..solvers.sparse_squares import SparseLasso, tall_ridge, wide_ridge
from ..solvers.trace import Options, Trace
from .by_dual import read_dual
from .by_factor import read
from .lowering import lower
from .result import ByColumns, Fit
from .task import Task
from .with_cuts import Outcome

STAGE = 0.6  # the least ratio of one L1 penalty to the one before, within which few columns enter
FEW = 100  # columns that may always join the working set at once
NEAR = 0.9  # of the penalty: a gradient this steep may well pass it once other columns have entered
MAX_BATCH = 25
MAX_RETRIES = 30
RIDGE_GAP = 1e-15  # the predictions err by the root of the gap, so it is taken far below the certificate's limit


class Stage(NamedTuple):
    """The penalties beside ½‖r‖². A stage that only leads to the next has no ``place`` among the models."""

    l1: float
    ridge: float
    place: int | None


def fit_by_columns(task: Task) -> Fit | None:
    """The fit of one model, if it is certified."""
    return dict(_fits([task.model], task.design.explicit(), task.trace)).get(0)


def fit_sparse_ridge(task: Task) -> Fit | None:
    """Ridge regression by conjugate gradients, on the rows or on the columns, whichever are fewer."""
    model, design, trace = task.model, task.design, task.trace
    if isinstance(design, KernelDesign):
        problem, layout = lower(model, design)
        beta, count = wide_ridge(design.points, problem.y, problem.q, model.intercept, RIDGE_GAP)
        left = problem.residual(Point(beta, np.zeros(len(problem.ridge)))) - problem.q * beta
        level = np.full(len(problem.ridge), np.average(left, weights=1 / problem.q))
        solution = judge(problem, Point(beta, level), trace.options.tol, "conjugate gradients")
        certificate, result = (
            solution.certificate,
            partial(read_dual, task, Outcome(solution, problem, layout, solution.start), problem),
        )
    else:
        columns, ridge = design.explicit().columns, model.l2 / model.C
        w, count = tall_ridge(columns, ridge, RIDGE_GAP)
        v = columns.with_intercept(w)
        certificate, measured = next(certify_each(columns, v[None], [0.0], [ridge], trace.options.tol))
        result = partial(_read, task, v, certificate, measured)
    trace.n_iter += count
    trace.record("start", "conjugate gradients", certificate)
    return result() if certificate.ok else None


def fit_path(models: Sequence[Model], design: FeatureDesign, options: Options) -> dict[int, Fit]:
    """The fits that are certified, by their places among the models."""
    return dict(_fits(models, design, Trace(options)))


def _fits(models: Sequence[Model], design: FeatureDesign, trace: Trace) -> Iterator[tuple[int, Fit]]:
    columns = design.columns
    solver = DenseLasso(columns) if isinstance(columns.X, np.ndarray) else SparseLasso(columns)
    wanted = [Stage(model.l1 / model.C, model.l2 / model.C, place) for place, model in enumerate(models)]
    gradient, level = columns.correlation, float(np.abs(columns.correlation).max())
    for batch in _batches(sorted(wanted, key=lambda stage: -stage.l1), level):
        _widen(solver, gradient, NEAR * batch[-1].l1)
        for stage, v, certificate, measured in _solved(solver, batch, trace.options.tol):
            gradient = measured.products
            if stage.place is not None:
                own = trace if len(models) == 1 else Trace(trace.options)
                own.n_iter += solver.iterations
                own.record("start", solver.name, certificate)
                if certificate.ok:
                    yield stage.place, _read(Task(models[stage.place], design, own), v, certificate, measured)


def _read(task: Task, v: Array, certificate: Certificate, measured: Measured) -> Fit:
    design, residual = task.design.explicit(), np.sqrt([measured.sum_squares])
    proof, evidence = certificate.rescaled(task.model.C), ByColumns(design.features, v[1:], None)
    return read(task, design.columns.origin, v, 0 * v, residual, proof, "structured", evidence)


def _batches(stages: list[Stage], level: float) -> Iterator[list[Stage]]:
    """The stages below ``level`` in groups that span at most ``STAGE``, with further ones to fill the gaps."""
    negligible = EPS * level
    while stages:
        lowest = STAGE * level if level > negligible else 0.0
        batch = [stage for stage in stages[:MAX_BATCH] if stage.l1 >= lowest]
        stages, batch = stages[len(batch) :], batch or [Stage(lowest, stages[0].ridge, None)]
        yield batch
        level = min(level, batch[-1].l1)


def _widen(solver: DenseLasso | SparseLasso, gradient: Array, least: float) -> bool:
    """Add the columns whose gradient is above ``least``, or the steepest of them, and say if there were any."""
    size = np.where(solver.columns.centred_norms > 0, np.abs(gradient), 0.0)
    size[solver.members] = 0.0
    new, most = (size > max(least, 0.0)).nonzero()[0], FEW + solver.appetite
    if len(new) > most:
        new = np.sort(new[np.argpartition(-size[new], most)[:most]])
    if len(new):
        solver.add(new)
    return bool(len(new))


def _solved(
    solver: DenseLasso | SparseLasso, batch: list[Stage], tol: float
) -> Iterator[tuple[Stage, Array, Certificate, Measured]]:
    """Each stage in order, with its best point. Those that fail are solved again with the columns that they lacked."""
    columns: Columns = solver.columns
    found: dict[Stage, tuple[Array, Certificate, Measured]] = {}
    pending, stalled = batch, False
    for _ in range(MAX_RETRIES):
        V = np.array(
            [columns.with_intercept(solver.solve(stage.l1, stage.ridge, stage.place is not None)) for stage in pending]
        )
        l1, ridge, _ = zip(*pending, strict=True)
        found |= {
            s: (v, *proof) for s, v, proof in zip(pending, V, certify_each(columns, V, l1, ridge, tol), strict=True)
        }
        pending = [stage for stage in pending if stage.place is not None and not _is_sharp(found[stage][1])]
        if not pending:
            break
        excess = np.max([np.abs(found[stage][2].products) / stage.l1 for stage in pending], axis=0)
        if excess.max() > 1 and _widen(solver, excess, NEAR):
            stalled = False
        elif stalled:
            break
        else:
            stalled = True  # one more solve from there refines the answer
    return ((stage, *found[stage]) for stage in batch)


def _is_sharp(certificate: Certificate) -> bool:
    """A gap far below the limit, so that the coefficients have their digits and their exact zeros too."""
    return certificate.ok and certificate.gap <= max(certificate.floor, min(certificate.tol, 1e-9) / 100)
