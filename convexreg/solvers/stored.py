"""The polish, compiled, for many problems on one kernel matrix in memory. Importing this module imports Numba.

Nothing of the method is written here. ``polish.active_set`` is compiled as it stands, with the methods of ``Problem``
that it calls. This module gives it a workspace that Numba can hold: a running product and an updated factor.
"""

import numpy as np
from numba import types
from numba.experimental import structref
from numba.extending import overload_attribute

from .. import problem as problems
from ..arrays import Array
from ..linalg import cholesky, in_numba  # noqa: F401
from ..linalg.gram import StoredGram
from ..linalg.jit import as_it_stands, as_method, compiled
from ..problem import Point, Problem
from . import polish
from .kkt import THETA_PROXIMAL

REFACTOR = 0.15  # the share of the rows that may leave a factor before a new one is quicker


@structref.register
class _Type(types.StructRef):
    """To compiled code, one object is the workspace, its problem, that problem's Gram and the present KKT system."""


class Held(structref.StructRefProxy):
    """Such an object, in Python's hands."""


structref.define_boxing(_Type, Held)
_FIELDS = {
    types.float64[::1]: "y lo hi epsilon q ridge cost column_size diagonal beta product half_ones",
    types.float64[:, ::1]: "K A R",
    types.int64[::1]: "ends unpenalised order place",
    types.float64: "y_scale box_scale mean_diagonal corner",
    types.int64: "size",
    types.boolean: "has_squares",
}
_TYPE = _Type([(name, kind) for kind, names in _FIELDS.items() for name in names.split()])

for _name in ("problem", "gram"):
    overload_attribute(_Type, _name, inline="always")(lambda self: lambda self: self)
for _method in (Problem.edges, Problem.imbalance, Problem.multiplier_scale, Problem.rounding):
    as_method(_Type)(_method)
for _function in (problems.edges, *polish.PARTS):
    as_it_stands(_function)
_active_set = compiled(polish.active_set, exact=True)


class StoredWorkspace:
    """For problems on the K of this one, each with one intercept, no squares and no constraints."""

    def __init__(self, problem: Problem) -> None:
        gram = problem.gram
        assert isinstance(gram, StoredGram) and len(problem.groups) == 1
        shared = problem.q, problem.A, problem.ridge, problem.column_size, problem.ends, problem.unpenalised
        scales = problem.y_scale, problem.box_scale, problem.mean_diagonal
        self.held = _new(np.ascontiguousarray(gram.values), gram.diagonal, *shared, *scales)

    def polished(self, problem: Problem, start: Point, like: "StoredWorkspace | None" = None) -> Point:
        """The polish, from the product and the factor of the last call, or from those of ``like``."""
        _restate(self.held, (like or self).held, problem.y, problem.lo, problem.hi, problem.epsilon, problem.cost)
        start = Point(start.beta.copy(), start.theta.copy())  # to Numba, a read-only array is of another type
        return _active_set(self.held, start, polish.PRECISION, polish.MAX_ROUNDS)[0]

    def product(self, point: Point) -> Array:
        """Kβ, from the running product."""
        return _product(self.held, point.beta).copy()


@compiled
def _new(
    K: Array, diagonal: Array, q: Array, A: Array, ridge: Array, column_size: Array, ends: Array, unpenalised: Array,
    y_scale: float, box_scale: float, mean_diagonal: float,
) -> Held:  # fmt: skip
    self, n = structref.new(_TYPE), len(K)
    self.K, self.diagonal, self.q, self.A, self.ridge, self.has_squares = K, diagonal, q, A, ridge, False
    self.column_size, self.ends, self.unpenalised = column_size, ends, unpenalised
    self.y_scale, self.box_scale, self.mean_diagonal = y_scale, box_scale, mean_diagonal
    self.beta, self.product = np.zeros(n), np.zeros(n)
    self.R, self.order, self.size = np.empty((n, n)), np.empty(n, np.int64), 0
    return self


@compiled
def _restate(self: Held, like: Held, y: Array, lo: Array, hi: Array, epsilon: Array, cost: Array) -> None:
    self.y, self.lo, self.hi, self.epsilon, self.cost, self.size = y, lo, hi, epsilon, cost, like.size
    if self.R.ctypes.data != like.R.ctypes.data:
        cholesky.copy(like.beta, self.beta)
        cholesky.copy(like.product, self.product)
        for i in range(like.size):
            self.order[i] = like.order[i]
            cholesky.copy(like.R[i, i : like.size], self.R[i, i:])


@compiled
def _product(self: Held, beta: Array) -> Array:
    known, product, K = self.beta, self.product, self.K
    for i in range(len(beta)):
        if beta[i] != known[i]:
            cholesky.subtract(product, known[i] - beta[i], K[i])
            known[i] = beta[i]
    return product


@as_method(_Type)
def residual(self: Held, point: Point) -> Array:
    return self.y - point.theta[0] - _product(self, point.beta)


@as_method(_Type)
def residual_near(self: Held, point: Point, lower: Array, upper: Array) -> Array:
    return self.residual(point)


@as_method(_Type)
def system(self: Held, rows: Array, proximal: float, proximal_weight: float, afresh: bool) -> Held:
    """Bring the factor to these rows. ``place`` is where each row of its order stands among them."""
    R, order, m, among = self.R, self.order, self.size, np.zeros(len(self.y), np.int64)
    for k in range(len(rows)):
        among[rows[k]] = k + 1
    n_leaving = 0
    for k in range(m):
        n_leaving += not among[order[k]]
    m = 0 if afresh or n_leaving > REFACTOR * m + 8 else m
    for k in range(m - 1, -1, -1):
        if not among[order[k]]:
            cholesky.remove(R, order, m, k)
            m -= 1
    place, count, ones = np.empty(len(rows), np.int64), m, np.empty((1, len(rows)))
    for k in range(m):
        place[k], among[order[k]] = among[order[k]] - 1, 0
    for k in range(len(rows)):
        ones[0, k] = 1.0
        if among[rows[k]]:
            order[count], place[count] = rows[k], k
            count += 1
    cholesky.extend(R, order, m, count - m, self.K, proximal)
    cholesky.forward(R, count, ones)
    self.size, self.place, self.half_ones = count, place, ones[0]
    self.corner = cholesky.dot(ones[0], ones[0]) + THETA_PROXIMAL / (proximal_weight + self.mean_diagonal)
    return self


@as_method(_Type)
def step(self: Held, g: Array, h: Array) -> Array:
    m, place = len(g), self.place
    half, out = np.empty((1, m)), np.empty(m + 1)
    for k in range(m):
        half[0, k] = g[place[k]]
    cholesky.forward(self.R, m, half)
    out[m] = (cholesky.dot(self.half_ones, half[0]) - h[0]) / self.corner
    cholesky.subtract(half[0], out[m], self.half_ones)
    cholesky.backward(self.R, m, half[0])
    for k in range(m):
        out[place[k]] = half[0, k]
    return out


@as_method(_Type)
def column(self: Held, row: int, others: Array, reach: Array) -> Array:
    unit = np.zeros(len(self.place))
    unit[row] = 1.0
    return self.step(unit, np.zeros(1))
