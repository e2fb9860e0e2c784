"""Linear models on many rows: fix the rows whose side of the tube is settled, solve the rest, and repair.

A fit to a sample tells each row's side except in a band around the tube's edges. The work of the interior
point method then grows like n^(2/3), and only a few passes read all the data. The method is that of Portnoy
and Koenker (1997) for quantile regression.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from .. import thresholds
from ..arrays import TINY, Array, squared_norms, tiles
from ..linalg.products import times, weighted_gram
from ..losses import best_multiplier
from ..problem import Point, Problem
from ..threads import map_threads
from .interior_point import interior_point
from .polish import polish
from .trace import Trace
from .workspace import Workspace

SAMPLE_ACCURACY = 1e-2  # well below the sample's own statistical error
BAND_ACCURACY = 3e-3
BAND_WIDTH = 2.6  # standard errors of the sample's fit
MAX_REPAIRS = 8


def screened(problem: Problem, trace: Trace, guess: Array | None = None) -> Point:
    """A point near the optimum of a problem without K. ``guess`` is an estimate of θ."""
    n, d = problem.A.shape
    n_sample = max(1, int(0.8 * (d * n * n) ** (1 / 3)))
    n_band = int(BAND_WIDTH * n * (d / n_sample) ** 0.5)
    if n < thresholds.SCREENING_ROWS or n_band > 0.55 * n or trace.allowance(n) < n:
        return problem.snapped(interior_point(problem, trace))
    always, reach = problem.is_constraint | (problem.q > 0), leverage_roots(problem)
    theta = _sample_fit(problem, trace, n_sample, always, reach) if guess is None else guess
    residual = problem.y - times(problem.A, theta)
    n_narrow = 30 * d + 200
    coarse = n_band > 5 * n_narrow  # then a wide band only has to find the narrow one

    for _ in range(MAX_REPAIRS):
        if n_band > 0.7 * n:
            break
        distance, step = np.abs(np.abs(residual) - problem.epsilon) / reach, 1 + n_band // 2000
        width = np.partition(distance[::step], n_band // step)[n_band // step]
        band = (always | (distance <= width)).nonzero()[0]
        beta = best_multiplier(residual, problem.lo, problem.hi, problem.epsilon, problem.q)
        part = _one_sided(problem.restricted(band, beta), residual[band], width * reach[band], always[band])
        whole = partial(_among, problem, band, beta)
        solved = part.snapped(interior_point(part, trace, BAND_ACCURACY if coarse else 1e-10, theta, whole))

        present = problem.y - times(problem.A, solved.theta)
        beta[band] = solved.beta
        lower, upper = problem.edges(beta)
        wrong = np.maximum(lower - present, present - upper) > 1e-6 * problem.y_scale
        if coarse:
            wrong[band] = False
        n_wrong = int(np.count_nonzero(wrong))
        if not n_wrong and not coarse:
            solved = polish(Workspace(part, trace), solved)
            beta[band] = solved.beta
            return Point(beta, solved.theta)
        if n_wrong > 0.05 * n_band:  # the band was too narrow to hold the answer
            n_band *= 2
        else:  # the answer is close, so a much narrower band around it will do
            always, theta, residual = always | wrong, solved.theta, present
            n_band, coarse = min(n_band, max(n_narrow + 8 * n_wrong, n_band // 40)), False
    return problem.snapped(interior_point(problem, trace))


def leverage_roots(problem: Problem) -> Array:
    """The root of each row's leverage, which is how far an error in θ moves its residual."""
    A, (n, d) = problem.A, problem.A.shape
    sample = A[:: max(1, n // (50 * d + 1000))]
    gram = weighted_gram(sample, np.full(sample.shape[0], 1 / sample.shape[0]))
    gram.flat[:: d + 1] += 1e-4 * problem.column_size**2  # a rare column may be missing from the sample
    root = lapack.dtrtri(lapack.dpotrf(gram)[0])[0]
    parts = map_threads(lambda rows: squared_norms(A[rows] @ root, axis=1), tiles(n, d), A.size * (d + 50))
    return np.sqrt(np.concatenate(parts) + 1e-6)


def _sample_fit(problem: Problem, trace: Trace, n_sample: int, always: Array, reach: Array) -> Array:
    """θ of rows that are drawn in proportion to their leverage and box, and weighted to stand for the others."""
    chance = np.where(always, 0.0, reach * (problem.hi - problem.lo))
    chance *= n_sample / max(chance.sum(), TINY)
    chance[always | (chance > 1)] = 1.0
    rows = (np.random.default_rng(0).random(len(chance)) < chance).nonzero()[0]
    sample = problem.take(rows)
    weighted = replace(sample, lo=sample.lo / chance[rows], hi=sample.hi / chance[rows])
    none = problem.zero().beta  # the sample's multipliers are outside the rows' own boxes
    return interior_point(weighted, trace, SAMPLE_ACCURACY, whole=lambda at: (problem, Point(none, at.theta))).theta


def _among(problem: Problem, band: Array, fixed: Array, point: Point) -> tuple[Problem, Point]:
    """A point of the band, with the ``fixed`` multipliers of the other rows."""
    beta = fixed.copy()
    beta[band] = point.beta
    return problem, Point(beta, point.theta)


def _one_sided(part: Problem, residual: Array, width: Array, always: Array) -> Problem:
    """Rows that are near only one edge of the tube need only that edge, which halves their variables."""
    side = np.sign(residual) * ((np.abs(residual) + part.epsilon > width) & (part.epsilon > 0) & ~always)
    return replace(
        part,
        y=part.y - side * part.epsilon,
        lo=np.where(side > 0, 0.0, part.lo),
        hi=np.where(side < 0, 0.0, part.hi),
        epsilon=np.where(side == 0, part.epsilon, 0.0),
    )
