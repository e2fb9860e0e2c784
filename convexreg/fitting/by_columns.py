"""Penalised least squares by products with the columns: for many columns, or for a path of penalties.

A lasso's penalty is lowered in stages, and each stage is solved on a working set of columns. One product with all the
columns then certifies a batch of stages, and shows which columns want to enter.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .. import thresholds
from ..arrays import EPS, Array
from ..certificates.certificate import Certificate
from ..certificates.fenchel import judge
from ..certificates.least_squares import certify_each
from ..design import Design, FeatureDesign, KernelDesign
from ..features import Function
from ..limits import fits_in_memory
from ..model import Model
from ..problem import Point
from ..solvers.lasso import DenseLasso
from ..solvers.ridge_path import ridge_path
from ..solvers.sparse_squares import SparseLasso, tall_ridge, wide_ridge
from ..solvers.trace import Trace
from .by_dual import read_dual
from .by_factor import read
from .lowering import lower
from .result import ByColumns, Fit
from .task import Task
from .with_cuts import Outcome

STAGE = 0.6  # the least ratio of one L1 penalty to the one before, within which few columns enter
FEW = 100  # columns that may always join the working set at once
NEAR = 0.9  # of the penalty: a gradient this steep may well pass it once other columns have entered
BATCH_ENTRIES = 2_000_000  # of the residuals and gradients that one pass certifies
MAX_RETRIES = 30
TIE = 1e-9
PATH_GAP = 1e-17  # the eigenvectors of unscaled columns lose digits, and scores err by the root of the gap
RIDGE_GAP = 1e-15  # the predictions err by the root of the gap, so it is taken far below the certificate's limit


class Path:
    """The best point that was found for each of some models with a squared loss, and its certificate."""

    def __init__(self, models: Sequence[Model], design: FeatureDesign, tol: float) -> None:
        self.models, self.design, self.columns, self.tol = models, design, design.columns, tol
        C = models[0].summed(design.total_weight).C
        self.l1, self.ridge = np.array([(model.l1, model.l2) for model in models]).T / C
        self.V, self.sum_squares = np.zeros((len(models), design.matrix.shape[1] + 1)), np.zeros(len(models))
        self.certificates: dict[int, Certificate] = {}
        self.start, self.iterations, self.tied = "", 0, np.zeros(len(models), bool)

    @classmethod
    def suits(cls, models: Sequence[Model], design: Design) -> bool:
        """Whether these are several lassos, or several ridges, that gain by being solved together."""
        plain = all(
            m.loss.is_squared
            and m.is_elastic_net
            and not m.constraints
            and (m.C, m.mean_loss) == (models[0].C, models[0].mean_loss)
            for m in models
        )
        if len(models) < 3 or not plain or not isinstance(design, FeatureDesign) or not design.matrix.shape[0]:
            return False
        n, d = design.matrix.shape
        if all(model.l1 for model in models):
            return d > thresholds.MANY_COLUMNS or thresholds.FEW_ROWS < n < thresholds.TALL * d
        small = min(n, d) <= thresholds.MANY_SPARSE_COLUMNS or isinstance(design.matrix, np.ndarray)
        return all(m.l2 and not m.l1 for m in models) and small and fits_in_memory(32 * min(n, d) * d)

    def solved(self) -> "Path":
        """This path, with its points found."""
        if self.l1.all():
            self._solve_lassos()
        else:
            self.start, W = "eigenvectors", ridge_path(self.columns, self.ridge)
            for places in np.array_split(np.arange(len(W)), -(-len(W) // self._batch_size)):
                self.offer(places, W[places])
        return self

    @property
    def certified(self) -> list[int]:
        """The places of the models whose points passed, and are what a fit of each on its own would find."""
        limit = PATH_GAP if self.start == "eigenvectors" else np.inf
        return sorted(k for k, each in self.certificates.items() if each.ok and each.gap <= limit and not self.tied[k])

    def function(self, places: list[int]) -> Function:
        """Their fitted functions, with a column for each."""
        V, origin = self.V[places], self.columns.origin
        return self.design.features.function(V[:, 1:].T, V[:, 0] + origin[-1] - V[:, 1:] @ origin[:-1])

    def fit(self, place: int, trace: Trace) -> Fit | None:
        """One model's fit, if it is certified."""
        certificate, v, model = self.certificates[place], self.V[place], self.models[place]
        trace.n_iter += self.iterations
        trace.record("start", self.start, certificate)
        if not certificate.ok:
            return None
        task = Task(model.summed(self.design.total_weight), self.design, trace)
        proof, evidence = (
            certificate.rescaled(task.model.C),
            ByColumns(self.design.features, v[1:], None, self.tied[place]),
        )
        return read(
            task, self.columns.origin, v, 0 * v, self.sum_squares[[place]] ** 0.5, proof, "structured", evidence
        )

    def offer(self, places: Array, W: Array) -> Array:
        """Judge these coefficients for these models, and give the columns' products with their residuals."""
        self.V[places] = V = self.columns.with_intercept(W)
        certificates, measured = certify_each(self.columns, V, self.l1[places], self.ridge[places], self.tol)
        self.certificates |= zip(places.tolist(), certificates, strict=True)
        self.sum_squares[places], parts = measured.sum_squares, np.abs(W) * self.columns.centred_norms
        if not self.ridge[places].any():  # a column that is left out, though as steep as those used, could replace some
            unused = parts <= TIE * parts.max(axis=1, keepdims=True)
            steep = np.abs(measured.products) >= (1 - TIE) * self.l1[places, None]
            self.tied[places] = (unused & steep).any(axis=1) & parts.any(axis=1)
        return measured.products

    @property
    def _batch_size(self) -> int:
        return max(10, BATCH_ENTRIES // sum(self.columns.X.shape))

    def _solve_lassos(self) -> None:
        columns, gradient = self.columns, self.columns.correlation
        by_gram = isinstance(columns.X, np.ndarray) or len(gradient) <= thresholds.MANY_SPARSE_COLUMNS
        solver = DenseLasso(columns) if by_gram else SparseLasso(columns)
        for l1, places in self._stages(float(np.abs(gradient).max())):
            _widen(solver, gradient, NEAR * l1 if len(gradient) > FEW else 0.0)
            if not len(places):
                W = solver.solve(np.array([l1]), self.ridge[[self._next()]], exactly=False)
                gradient = columns.measure(columns.with_intercept(W)).products[0]
            stalled = False
            for retry in range(MAX_RETRIES * bool(len(places))):
                products = self.offer(places, solver.solve(self.l1[places], self.ridge[places], exactly=True))
                gradient = products[-1] if not retry or self.l1[places[-1]] == l1 else gradient
                if (sharp := np.array([_is_sharp(self.certificates[place]) for place in places.tolist()])).all():
                    break
                places, excess = places[~sharp], (np.abs(products) / self.l1[places, None])[~sharp].max(axis=0)
                widened = excess.max() > 1 and _widen(solver, excess, NEAR)
                if stalled and not widened:  # one more solve from there would only have refined the answer
                    break
                stalled = not widened
        self.start, self.iterations = solver.name, solver.iterations

    def _next(self) -> int:
        return max(set(range(len(self.l1))) - set(self.certificates), key=self.l1.__getitem__)

    def _stages(self, level: float) -> Iterator[tuple[float, Array]]:
        """The models from the highest penalty down, in batches with the lowest of each. An empty one fills a gap."""
        waiting, negligible = np.argsort(-self.l1, kind="stable"), EPS * level
        while len(waiting):
            lowest = STAGE * level if level > negligible and self.columns.X.shape[1] > FEW else 0.0
            count = min(int(np.count_nonzero(self.l1[waiting] >= lowest)), self._batch_size)
            level = min(level, self.l1[waiting[count - 1]]) if count else lowest
            yield self.l1[waiting[count - 1]] if count else lowest, waiting[:count]
            waiting = waiting[count:]


def _widen(solver: DenseLasso | SparseLasso, gradient: Array, least: float) -> bool:
    """Add the columns whose gradient is above ``least``, or the steepest of them, and say if there were any."""
    size = np.where(solver.columns.centred_norms > 0, np.abs(gradient), 0.0)
    size[solver.members] = 0.0
    new, most = (size > least).nonzero()[0], FEW + solver.appetite
    if len(new) > most:
        new = np.sort(new[np.argpartition(-size[new], most)[:most]])
    if len(new):
        solver.add(new)
    return bool(len(new))


def _is_sharp(certificate: Certificate) -> bool:
    """A gap far below the limit, so that the coefficients have their digits and their exact zeros too."""
    return certificate.ok and certificate.gap <= max(certificate.floor, min(certificate.tol, 1e-9) / 100)


def fit_by_columns(task: Task) -> Fit | None:
    """The fit of one lasso or elastic net, if it is certified."""
    return Path([task.model], task.design.explicit(), task.trace.options.tol).solved().fit(0, task.trace)


def fit_sparse_ridge(task: Task) -> Fit | None:
    """Ridge regression by conjugate gradients, on the rows or on the columns, whichever are fewer."""
    model, design, trace = task.model, task.design, task.trace
    if not isinstance(design, KernelDesign):
        path = Path([model], design.explicit(), trace.options.tol)
        (w, path.iterations), path.start = tall_ridge(path.columns, path.ridge[0], RIDGE_GAP), "conjugate gradients"
        path.offer(np.zeros(1, int), w[None])
        return path.fit(0, trace)
    problem, layout = lower(model, design)
    beta, count = wide_ridge(design.points, problem.y, problem.q, model.intercept, RIDGE_GAP)
    left = problem.residual(Point(beta, np.zeros(len(problem.ridge)))) - problem.q * beta
    level = np.full(len(problem.ridge), np.average(left, weights=1 / problem.q))
    solution = judge(problem, Point(beta, level), trace.options.tol, "conjugate gradients")
    trace.n_iter += count
    trace.record("start", solution.start, solution.certificate)
    outcome = Outcome(solution, problem, layout, solution.start)
    return read_dual(task, outcome, problem) if solution.certificate.ok else None
