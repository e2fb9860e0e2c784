"""Linear models on many rows: fix the rows whose side of the tube is settled, solve the rest, and repair.

A fit to a sample tells each row's side except in a band around the tube's edges. The work of the interior
point method then grows like n^(2/3), and only a few passes read all the data.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..losses import best_multiplier
from ..problem import Problem, Solution
from .finish import finish
from .interior_point import interior_point
from .run import Run

SAMPLE_ACCURACY = 3e-3  # well below the sample's own statistical error
BAND_WIDTH = 2.2  # standard errors of the sample's fit
MAX_REPAIRS = 6


def screened(problem: Problem, run: Run, guess: Array | None = None) -> Solution:
    """A point near the optimum of a problem without K. ``guess`` is an estimate of θ."""
    n, d = problem.A.shape
    n_sample = int(0.8 * (d * n * n) ** (1 / 3))
    n_band = int(BAND_WIDTH * n * (d / n_sample) ** 0.5) if n_sample else n
    if n < 1500 or n_sample + n_band > 0.7 * n or run.allowance(n) < n or run.history is not None:
        return problem.snapped(interior_point(problem, run))
    always = problem.is_constraint | (problem.q > 0)
    if guess is None:
        guess = _sample_fit(problem, run, n_sample, always)
    residual = problem.y - problem.A.dot(guess)
    sides = best_multiplier(residual, problem.lo, problem.hi, problem.epsilon, problem.q)
    distance = np.abs(np.abs(residual) - problem.epsilon)

    for _ in range(MAX_REPAIRS):
        if n_band > n / 2:
            break
        step = 1 + n_band // 2000
        width = np.partition(distance[::step], n_band // step)[n_band // step]
        band = (always | (distance <= width)).nonzero()[0]
        part = _one_sided(problem.holding(band, sides), residual[band], width, always[band])
        solved = finish(part, part.snapped(interior_point(part, run, guess=guess)))
        point = Solution(sides.copy(), solved.theta)
        point.beta[band] = solved.beta
        lower, upper = problem.edges(point.beta)
        present, noise = problem.residual(point), 1e-9 * problem.spread
        wrong = (present < lower - noise) | (present > upper + noise)
        n_wrong = np.count_nonzero(wrong)
        if not n_wrong:
            return point
        if n_wrong > 0.05 * n_band:  # the band was too narrow to hold the answer
            n_band *= 2
        else:  # the answer is close, so a much narrower band around it will do
            always, guess, residual, sides = always | wrong, point.theta, present, point.beta
            distance = np.abs(np.abs(residual) - problem.epsilon)
            n_band = min(n_band, 10 * (n_wrong + d) + 100)
    return problem.snapped(interior_point(problem, run))


def _sample_fit(problem: Problem, run: Run, n_sample: int, always: Array) -> Array:
    n = len(problem.y)
    chosen = always.copy()
    chosen[np.random.default_rng(0).integers(n, size=n_sample)] = True
    rows = chosen.nonzero()[0]
    sample, share = problem.take(rows), np.where(always[rows], 1.0, n / len(rows))
    return interior_point(
        replace(sample, lo=share * sample.lo, hi=share * sample.hi), run, SAMPLE_ACCURACY
    ).theta


def _one_sided(part: Problem, residual: Array, width: float, always: Array) -> Problem:
    """Rows that are near only one edge of the tube need only that edge, which halves their variables."""
    side = np.sign(residual) * ((np.abs(residual) + part.epsilon > width) & (part.epsilon > 0) & ~always)
    return replace(
        part,
        y=part.y - side * part.epsilon,
        lo=np.where(side > 0, 0.0, part.lo),
        hi=np.where(side < 0, 0.0, part.hi),
        epsilon=np.where(side == 0, part.epsilon, 0.0),
    )
