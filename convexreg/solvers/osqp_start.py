"""A start from OSQP, which solves the explicit problem in units that suit it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, dense
from ..formulations.general import box_dual
from ..formulations.squares import least_squares
from ..limits import require_explicit
from ..linalg.gram import StoredGram
from ..problem import Problem, Solution
from .backends import Compiled, call_osqp
from .run import Run

# OSQP's accuracy and iterations. The finish needs little, so the second attempt is rarely made.
ATTEMPTS = ((1e-3, 400), (1e-7, 20_000))
REACH = 30  # multipliers rarely exceed this many times spread / K's diagonal, however large C is


def _solved(problem: Any, run: Run, accuracy: float, iterations: int) -> bool:
    """Load OSQP's unchecked answer into a well-scaled QP, and say whether there was one."""
    compiled = Compiled(problem, quadratic=True)
    if (point := call_osqp(compiled.program, accuracy, run.allowance(iterations))) is not None:
        compiled.load(point)
        run.n_iter += point.iterations
    return point is not None


def osqp_starts(problem: Problem, run: Run) -> Iterator[Solution]:
    """Points to finish, each more accurate than the one before."""
    n = len(problem.y)
    require_explicit(n, n if problem.gram else problem.A.shape[1], n * n if problem.gram else problem.A.size)
    spread, scale, gram = problem.spread, problem.box_scale, None
    pull = np.zeros((len(problem.ridge), n))  # takes β to what double-centring has moved into θ
    if problem.gram is not None:
        K = problem.gram.matrix()
        if len(problem.groups) == 1 and not problem.cost.any():  # Σβ = 0, so double-centring changes only b
            pull[0] = K.mean(axis=0)
            K -= pull + pull.T - pull.mean()
        scale = min(scale, REACH * spread / max(K.trace() / n, 1e-300))
        K.flat[:: n + 1] += 1e-13 * problem.gram.diagonal.max()  # keeps rounding from making it indefinite
        gram = StoredGram(K * (scale / spread))
    size = np.maximum(problem.column_size, np.sqrt(problem.ridge * spread / scale))
    scaled = replace(
        problem,
        gram=gram,
        A=problem.A / size,
        ridge=problem.ridge * spread / scale / size**2,
        cost=problem.cost / size / scale,
        y=problem.y / spread,
        lo=problem.lo / scale,
        hi=problem.hi / scale,
        epsilon=problem.epsilon / spread,
        q=problem.q * scale / spread,
    )
    for accuracy, iterations in ATTEMPTS:
        dual = box_dual(scaled, hide_box=True)
        if _solved(dual.problem, run, accuracy, iterations):
            beta = scale * dual.variables["beta"].value
            balance = dual.constraints["balance"].dual_value if len(size) else np.zeros(0)
            point = Solution(beta, spread * balance / size - pull @ beta)
            yield problem.snapped(point) if not run.exhausted else point
    yield problem.zero()


def osqp_least_squares(M: Array, target: Array, ridge: float, run: Run) -> Array:
    """A w near the minimum of ‖target − M·w‖² + ridge·‖w‖²."""
    d = M.shape[1]
    require_explicit(len(M), d)
    if ridge:
        M, target = np.vstack([dense(M), ridge**0.5 * np.eye(d)]), np.append(target, np.zeros(d))
    size, spread = np.linalg.norm(M, axis=0), np.linalg.norm(target)
    if not spread:
        return np.zeros(d)
    size[size == 0] = 1.0
    explicit = least_squares(M / size, target / spread, fit_intercept=False)
    solved = _solved(explicit.problem, run, *ATTEMPTS[0])
    return explicit.variables["w"].value * spread / size if solved else np.zeros(d)
