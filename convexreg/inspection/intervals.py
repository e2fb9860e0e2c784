"""Prediction intervals: Student's for least squares, and cross-validated conformal ones for any model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.special import stdtrit

from ..arrays import Array, Matrix, dense, tiles
from ..data import Data
from ..fitting.refitter import Refitter
from ..fitting.result import ClosedForm, Fit
from .summary import residual_variance, variance_factors

Predict = Callable[[Matrix], Array]
N_FOLDS = 10
ROUNDING = 1e-9  # keeps a product such as 0.9 × 10 from being rounded up to the next rank


def t_interval(fit: Fit, solved: ClosedForm, X: Matrix, level: float, weight: Array | None) -> tuple[Array, Array]:
    """The interval for new observations of variance σ²/weight, if the errors are independent and normal.

    Only the ratios of weights have a meaning, so the default is the mean weight of the fit, and not 1.
    """
    if weight is not None and not weight.all():
        raise ValueError("A new row of weight zero has no finite interval. Every sample_weight must be positive.")
    noise = solved.factor.n_rows / solved.factor.weight if weight is None else 1 / weight
    variance, df = residual_variance(fit, solved)
    if df < 1:
        raise ValueError(
            "The model fits its rows exactly, which leaves none to estimate the noise from. "
            "Use more rows or fewer terms."
        )
    factors = np.empty(X.shape[0])
    for rows in tiles(X.shape[0], X.shape[1], at_least=4096):
        features = dense(solved.features(X[rows]))
        factors[rows] = variance_factors(solved, fit.model.intercept, np.ones(len(features)), features)
    half = stdtrit(df, (1 + level) / 2) * np.sqrt(variance * (noise + factors))
    centre = fit.function(X)
    return centre - half, centre + half


def conformal_rank(n_rows: int, level: float) -> int:
    """Which of the rows' scores, counted from zero in rising order, bounds a new one at this level."""
    rank = max(1, ceil(level * (n_rows + 1) - ROUNDING))
    if rank > n_rows or n_rows < 2:
        raise ValueError(
            f"A conformal interval at level={level:g} needs at least "
            f"{max(2, ceil(level / (1 - level) - ROUNDING)):,} training rows, and the model has {n_rows:,}. "
            "Lower the level, or fit more rows."
        )
    return rank - 1


@dataclass(frozen=True)
class HeldOut:
    """The CV+ method of Barber, Candès, Ramdas and Tibshirani: a fit without each fold, and each row's score.

    A score is how far the row lies outside the curves that were fitted without it. For one curve, that is the
    size of its residual. ``scores`` is sorted, and ``fold`` says which fit each belongs to.
    """

    functions: list[Predict]
    scores: Array
    fold: Array

    @classmethod
    def of(cls, fit: Fit) -> "HeldOut":
        """The folds of a built-in model, each of which starts from its fit."""

        def without(held: Array) -> Predict:
            weight = fit.data.weight.copy()
            weight[held] = 0.0
            refitter = Refitter.of(fit.stated, replace(fit.data, weight=weight), fit.trace.options, quiet=True)
            return refitter.fit(fit.stated, fit, weight[fit.data.weight > 0].nonzero()[0]).function

        return cls.by_folds(fit.data, without)

    @classmethod
    def by_folds(cls, data: Data, without: Callable[[Array], Predict]) -> "HeldOut":
        """Deal the rows of positive weight into folds at random, the same way on every call."""
        rows = np.random.default_rng(0).permutation(data.weight.nonzero()[0])
        fold = np.arange(len(rows)) % N_FOLDS
        functions, scores = [], np.empty(len(rows))
        for k in range(min(N_FOLDS, len(rows))):
            functions.append(without(held := rows[fold == k]))
            low, high = _outer_curves(functions[-1], data.X[held])
            scores[fold == k] = np.maximum(low - data.y[held], data.y[held] - high)
        order = np.argsort(scores)
        return cls(functions, scores[order], fold[order])

    def interval(self, X: Matrix, rank: int) -> tuple[Array, Array]:
        """The ends of the interval at each row of X."""
        low, high = np.stack([_outer_curves(function, X) for function in self.functions], axis=-1)
        lower, upper = -self._order_statistic(-low, rank), self._order_statistic(high, rank)
        middle = (lower + upper) / 2  # negative scores can make the ends pass where the curves are close
        return np.minimum(lower, middle), np.maximum(upper, middle)

    def _order_statistic(self, curves: Array, rank: int) -> Array:
        """For each row of ``curves``, the value at ``rank`` among curves[fold] + scores.

        Scores further from the one at ``rank`` than the folds disagree cannot change sides, and are left out.
        """
        result, disagreement = np.empty(len(curves)), np.ptp(curves, axis=1)
        order = np.argsort(disagreement)
        for span in tiles(len(curves), len(self.scores) // 16, at_least=8):
            rows = order[span]
            first = np.searchsorted(self.scores, self.scores[rank] - disagreement[rows[-1]], "left")
            last = np.searchsorted(self.scores, self.scores[rank] + disagreement[rows[-1]], "right")
            values = curves[rows][:, self.fold[first:last]] + self.scores[first:last]
            result[rows] = np.partition(values, rank - first, axis=1)[:, rank - first]
        return result


def _outer_curves(function: Predict, X: Matrix) -> tuple[Array, Array]:
    curves = function(X).reshape(X.shape[0], -1)
    return curves.min(axis=1), curves.max(axis=1)
