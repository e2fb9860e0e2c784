"""Many fits to one set of rows: a path, a grid's fold, left-out fits and cross-validated intervals."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import TINY, Array, Matrix, dense
from ..data import Data
from ..design import Design, KernelDesign
from ..losses import EpsilonInsensitive
from ..model import Model
from ..problem import Point
from ..solvers.trace import Options, Trace
from .binding import bind
from .by_columns import Path
from .by_rows import suits_rows
from .fit import fit
from .result import ByColumns, DualOfRows, Fit
from .sweep import Sweep
from .task import Task


@dataclass(frozen=True)
class Refitter:
    """Gives each model the function that a first fit under ``options`` would find, by the quickest way to it."""

    design: Design
    options: Options

    @classmethod
    def of(cls, model: Model, data: Data, options: Options, quiet: bool = False) -> "Refitter":
        """The refitter for all the models that have this one's ``design_key``."""
        return cls(bind(model, data, quickest(model, options), quiet), options)

    def take(self, rows: Array) -> "Refitter":
        """The refitter of some of the rows."""
        return Refitter(self.design.take(rows), self.options)

    def fit(self, model: Model, start: Fit | None = None, rows: Array | None = None) -> Fit:
        """The model's fit, from a similar one to the same rows, or to more of which these are the ``rows``."""
        if runs_freely(model, self.options):
            warm = None if start is None else _warm_point(start, model, rows)
            found = fit(Task(model, self.design, Trace(quickest(model, self.options)), warm))
            if _is_unique(found, self.design):
                return found
        return fit(Task(model, self.design, Trace(self.options)))

    def path(self, models: list[Model]) -> Path | None:
        """The points of all these models at once, if they are lassos or ridges that gain by that."""
        if not Path.suits(models, self.design) or not runs_freely(models[0], self.options):
            return None
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            return Path(models, self.design.explicit(), self.options.tol).solved()

    def sweep(self, models: list[Model]) -> Sweep | None:
        """A way to fit all these models at once, if they differ only in the box and the tube of a kernel problem."""
        design = self.design
        if not isinstance(design, KernelDesign) or not design.intercept or not runs_freely(models[0], self.options):
            return None
        plain = all(model.is_plain_box and model.shift == models[0].shift for model in models)
        plain = plain and not suits_rows(Task(models[0], design, Trace(self.options)))
        return Sweep(models[0], design, quickest(models[0], self.options)) if plain else None


def design_key(model: Model) -> tuple[bool, ...]:
    """Among models on the same features, those with equal keys share a design. Only a penalty of zero changes it."""
    return model.term.kernel is None, bool(model.l2), bool(model.row_penalties)


def runs_freely(model: Model, options: Options) -> bool:
    """Whether any way to the optimum will do. A named solver or an iteration limit asks for one way."""
    return options.solver != "osqp" and options.unlimited and model.lowerable


def quickest(model: Model, options: Options) -> Options:
    """The options, set to take the structured route at any size if the fit may."""
    return replace(options, solver="structured", verbose=False) if runs_freely(model, options) else options


def binding_level(model: Model, beta: Array, weight: Array) -> float:
    """The C above which an SVR with these multipliers no longer changes, or inf if one is at its bound."""
    if not isinstance(model.loss, EpsilonInsensitive) or model.nu is not None:
        return np.inf
    size = np.abs(beta[weight > 0]) / weight[weight > 0]
    return float(size.max()) if (np.abs(beta) < model.C * weight)[weight > 0].all() else np.inf


def _warm_point(start: Fit, model: Model, rows: Array | None) -> Point | None:
    """The start's point on these rows. Multipliers that were at their bounds are at the new model's."""
    evidence = start.require_evidence()
    if not isinstance(evidence, DualOfRows):
        return evidence.point  # it has an entry for each coefficient, and none for the rows
    beta = evidence.point.beta
    if rows is not None:
        if evidence.constraints or evidence.as_written:
            return None
        end = (len(model.losses) + (model.nu is not None)) * len(evidence.beta)
        of_penalties = beta[end:] if model.row_penalties else beta[:0]
        beta = np.append(beta[:end].reshape(-1, len(evidence.beta))[:, rows], of_penalties)
    if not model.loss.q and np.isfinite(model.C):
        beta = beta * ((model.C / model.unit) / (start.model.C / start.model.unit))
    return Point(beta, evidence.point.theta)


def _is_unique(fit: Fit, design: Design) -> bool:
    """Whether the optimum is one function, so that every start and every solver arrives at it.

    Only rows on a kink or a curved part of the loss pin the coefficients that have no L2 penalty. Unless such rows
    span those, the optimum is a range. For a lone intercept, every solver takes the middle of it.
    """
    if isinstance(fit.evidence, ByColumns):
        return not fit.evidence.tied
    model, beta = fit.model, fit.beta
    if model.loss.is_squared or model.is_plain_box:
        return True
    pinning = ((beta > fit.box[0]) & (beta < fit.box[1]) & (beta != 0)).reshape(len(beta), -1)
    if model.nu is not None:  # each edge of the tube has its own level
        pinning = pinning & np.column_stack([beta > 0, beta < 0])
    if model.l2:
        return not model.intercept or bool(pinning.any(axis=0).all())
    features = design.explicit()
    return all(_spans(features.centred[0] if model.intercept else features.matrix, rows) for rows in pinning.T)


def _spans(A: Matrix, chosen: Array) -> bool:
    """Whether an even sample of the chosen rows has full rank."""
    rows, d = chosen.nonzero()[0], A.shape[1]
    if len(rows) < d:
        return False
    sample = dense(A[rows[:: 1 + len(rows) // (20 * d + 500)]])
    return bool(np.linalg.matrix_rank(sample / np.maximum(np.abs(sample).max(axis=0), TINY)) == d)
