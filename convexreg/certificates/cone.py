"""The proofs for a cone program: of an optimum, of a conflict and of a ray. docs/solvers.md derives them.

Each rests on equations and cone memberships that must hold to the rounding of their own terms. One that misses
by more is not priced, because its price depends on the unknown optimum: it proves nothing.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from ..arrays import EPS, TINY, Array
from ..cones import ConeProgram, Exponential, Power
from ..targets import FAR_TARGET, scale
from .certificate import SAFETY

ROUNDING = SAFETY * EPS  # of a sum's own terms: the most by which it may miss
INDEFINITE = 1e-5  # of ‖P‖: a negative eigenvalue beyond this is no effect of entries given to five digits
ROUNDED_ZERO = 1e-12  # of 1, and of its row's terms: a constant below both is what was left of a subtraction
LEFT_BITS = 12  # and it has no more binary digits than this, since all the others cancelled
INSIDE = 1000 * ROUNDING  # of its terms: a point this far inside a cone is not there by the misses of other rows
LOST = 1e-6  # of a norm: the square of an entry below this is near the rounding of the sum
OUTLYING = 100  # times most of the constants
CLEAR = 16 * ROUNDING  # of its terms: a sum that must be negative is so by more than the misses could explain


@dataclass(frozen=True)
class ConePoint:
    """The variables x, the multipliers z, and the ``shadow`` of x that the dual point uses."""

    x: Array
    z: Array
    shadow: Array


@dataclass(frozen=True)
class Bound:
    """What a point proves: that the optimum is at most ``gap`` below the objective ``value`` there.

    ``floor`` is the rounding in those two. The residuals are relative to the terms of each row and column.
    ``unsettled`` is the share of the gap that is not rounding, relative to the objective without its outliers.
    """

    value: float
    gap: float
    floor: float
    complementarity: float
    primal_residual: float
    dual_residual: float
    unsettled: float

    @property
    def holds(self) -> bool:
        """Whether both points are feasible, without which the gap bounds nothing."""
        return self.primal_residual <= ROUNDING and self.dual_residual <= ROUNDING


def bound(program: ConeProgram, point: ConePoint) -> Bound:
    """Weak duality: if Pu + q + Aᵀz = 0 and z is in the dual cone, the gap is zᵀ(b − Ax) + ½(x − u)ᵀP(x − u)."""
    x, z, apart = point.x, point.z, point.x - point.shadow
    slack, row_terms = program.slack(x)
    imbalance, column_terms = program.imbalance(point.shadow, z)
    products, sizes = _by_cone(program, z * slack), _by_cone(program, np.abs(z) * row_terms)
    complementarity, distance = float(np.abs(products).sum()), abs(float(apart @ (program.P @ apart))) / 2
    excess = np.maximum(np.abs(products) - ROUNDING * sizes, 0.0).sum() + distance
    ordinary = np.minimum(row_terms, OUTLYING * _ordinary_constant(program, row_terms))
    reach = np.maximum(np.abs(x), np.abs(point.shadow))  # a huge shadow can round a whole cost away
    return Bound(
        value=program.objective(x),
        gap=complementarity + distance + float(np.abs(imbalance) @ np.abs(x)),
        floor=2 * EPS * float(sizes.sum() + reach @ column_terms + abs(program.constant)),
        complementarity=complementarity,
        primal_residual=_worst(violations(program, slack, row_terms)),
        dual_residual=_dual_residual(program, z, imbalance, column_terms),
        unsettled=float(excess / max(np.abs(z) @ ordinary, TINY)),
    )


def _ordinary_constant(program: ConeProgram, row_terms: Array) -> float:
    """The size of most constants that the point comes near, without outliers, however many those are."""
    constants = np.abs(program.b)
    given, reached = constants > ROUNDED_ZERO, row_terms > 1.1 * constants
    if not (given & reached).any():
        return np.inf
    # Inside a wide tube only the outliers are reached, so the other linear rows have a say in what is far.
    size = scale(constants[given & (reached | (np.arange(len(given)) < program.n_linear))], 0.0)
    near = np.sort(constants[given & reached & (constants <= FAR_TARGET * size)])
    # Targets in equations are hidden by no tube, and are no outliers for being far above a shape's many tolerances.
    targets = scale(constants[: program.n_equal], 0.0) if np.count_nonzero(given[: program.n_equal]) > 2 else 0.0
    return max(float(near[int(0.8 * len(near))]) if len(near) else size, targets)


def underflows(program: ConeProgram, x: Array) -> bool:
    """Whether an exponential is zero only in float64. An objective of zero is then a limit, and no optimum."""
    rows = [cone.rows for cone in program.curved if isinstance(cone, Exponential)]
    if not rows:
        return False
    a, b, _ = program.slack(x)[0][rows[0]].T
    return bool(((b > 0) & (a < np.log(TINY) * b)).any())


def prices_a_positive_term(program: ConeProgram) -> bool:
    """Whether the objective has a term that is never zero, as exp x and 1/x are."""
    A = program.entries[1]
    fixed = (np.bincount(A.row, minlength=len(program.b)) == 0) & (program.b != 0)
    positive = np.zeros(len(program.b), bool)
    for cone in program.curved:
        if isinstance(cone, Exponential):
            positive[cone.rows[:, 2]] = fixed[cone.rows[:, 1]]
        elif isinstance(cone, Power) and (k := cone.n_heads) > 1:
            positive[cone.rows[:, :k]] = fixed[cone.rows[:, k:]].any(axis=1, keepdims=True)
    return bool(program.q[A.col[positive[A.row]]].any())


def is_at_infinity(program: ConeProgram, point: ConePoint) -> bool:
    """Whether a norm's bound holds only because x is so large that its constants are rounded away.

    ‖(t, 1)‖ ≤ t has no solution, and yet holds to rounding from t = 1e8 on. Only the objective's pressure, which
    shows in the multipliers, is a reason to be on the boundary that far out.
    """
    norms = [cone for cone in program.curved if isinstance(cone, Power) and cone.n_heads == 1]
    if not norms:
        return False
    slack, terms = program.slack(point.x)
    priced = abs(program.A) @ np.abs(program.q) > 0
    for cone in norms:
        constant, head = np.abs(program.b[cone.rows]).max(axis=1), slack[cone.rows[:, 0]]
        lost = (constant > 0) & (constant < LOST * head) & (cone.margin(slack[cone.rows]) < INSIDE * head)
        lost &= ~priced[cone.rows[:, 0]]  # a norm in the objective bounds nothing
        pressure = (np.abs(point.z) * terms)[cone.rows].sum(axis=1)
        if (lost & (pressure <= LOST**0.5 * abs(program.objective(point.x)))).any():
            return True
    return False


def rounded_zeros(program: ConeProgram, sizes: Array) -> Array:
    """The constants of linear rows that stand for zero, when x has these ``sizes``.

    What a subtraction leaves has few binary digits: 0.1 + 0.2 − 0.3 is 2⁻⁵⁴. A constant that was meant, as 1e-13,
    has all 53.
    """
    A = abs(program.A)
    small = np.abs(program.b) <= np.where(A.sum(axis=1) > 0, ROUNDED_ZERO * np.minimum(1.0, A @ sizes), ROUNDING)
    small &= np.ldexp(np.frexp(program.b)[0], LEFT_BITS) % 1 == 0
    return np.where(small & (np.arange(len(small)) < program.n_linear), program.b, 0.0)


def is_convex(program: ConeProgram) -> bool:
    """Whether P is semidefinite. CVXPY tests that, unless it was told not to with ``psd_wrap``."""
    P = program.entries[0]
    if (P.row == P.col).all():
        return bool((P.data >= -EPS * P.data.max(initial=0.0)).all())
    used = np.unique(P.row)
    block = sparse.csc_array(program.P)[used][:, used]
    shifted = block + INDEFINITE * abs(block).sum(axis=0).max() * sparse.eye_array(len(used))
    if shifted.nnz > len(used) ** 2 / 10:
        return not lapack.dpotrf(shifted.toarray())[1]
    options = {"SymmetricMode": True}  # without pivoting, U's diagonal has the signs of the eigenvalues
    return bool((splu(shifted.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options).U.diagonal() > 0).all())


def primal_residual(program: ConeProgram, x: Array) -> float:
    """The largest violation of a constraint, relative to its own terms."""
    return _worst(violations(program, *program.slack(x)))


def proves_conflict(program: ConeProgram, z: Array) -> bool:
    """Farkas: with z in the dual cone and Aᵀz = 0, any feasible x would give 0 ≤ zᵀ(b − Ax) = bᵀz. So bᵀz < 0."""
    imbalance, terms = constraints_of(program).imbalance(np.zeros(len(program.q)), z)
    negative = program.b @ z < -CLEAR * (np.abs(program.b) @ np.abs(z))
    return bool(negative) and _dual_residual(program, z, imbalance, terms) <= ROUNDING


def proves_unbounded(program: ConeProgram, x: Array, ray: Array) -> bool:
    """Whether x + t·ray is feasible for all t ≥ 0, with an objective that falls in proportion to t."""
    falls = program.q @ ray < -CLEAR * (np.abs(program.q) @ np.abs(ray))
    feasible = primal_residual(program, x) <= ROUNDING and not is_at_infinity(program, ConePoint(x, 0 * program.b, x))
    return bool(falls) and feasible and _is_ray(rays_of(program), ray)


def _is_ray(rays: ConeProgram, ray: Array) -> bool:
    """A direction that misses a curved boundary by ε can gain √ε, so it must be clearly inside, or on a flat part."""
    slack, terms = rays.slack(ray)
    if _worst(violations(rays, slack, terms)) > ROUNDING:
        return False
    slack[np.abs(slack) <= ROUNDING * terms] = 0.0  # these rows hold as equations do
    for cone in rays.curved:
        part = slack[cone.rows]
        leeway = np.where(part == 0, 0.0, -INSIDE * terms[cone.rows])
        if isinstance(cone, Power) and cone.n_heads == 1:
            leeway[np.count_nonzero(part[:, 1:], axis=1) <= 1] = 0.0  # the norm of one entry is linear
        slack[cone.rows] = cone.favoured(part, leeway)
    return _worst(violations(rays, slack, np.where(slack == 0, 0.0, terms))) <= ROUNDING


def constraints_of(program: ConeProgram) -> ConeProgram:
    """The program with an objective of zero."""
    return replace(program, P=sparse.csc_array(program.P.shape), q=np.zeros(len(program.q)), constant=0.0)


def rays_of(program: ConeProgram) -> ConeProgram:
    """The constraints on a direction d in which one can go for ever: Pd = 0, and −Ad in the cones."""
    n, A = len(program.q), sparse.vstack([program.P, program.A], format="csc")
    curved = tuple(replace(cone, rows=cone.rows + n) for cone in program.curved)
    flat = constraints_of(program)
    return ConeProgram(flat.P, flat.q, 0.0, A, np.zeros(A.shape[0]), program.n_equal + n, program.n_linear + n, curved)


def violations(program: ConeProgram, v: Array, terms: Array) -> Array:
    """For each row, the share of its terms by which the entries of its cone must move for ``v`` to be inside."""
    missed = np.maximum(-v, 0.0)
    missed[: program.n_equal] = np.abs(v[: program.n_equal])
    shares = missed / np.maximum(terms, TINY)
    for cone in program.curved:
        part = v[cone.rows]
        margin, favoured = cone.margin(part), cone.margin(cone.favoured(part, ROUNDING * terms[cone.rows]))
        share = np.minimum(ROUNDING * np.maximum(-margin, 0.0) / np.maximum(favoured - margin, TINY), 1.0)
        shares[cone.rows] = np.where(favoured >= 0, np.minimum(share, ROUNDING), share + ROUNDING * 2)[:, None]
    return shares


def _dual_residual(program: ConeProgram, z: Array, imbalance: Array, terms: Array) -> float:
    v = program.from_dual(z)
    v[: program.n_equal] = 0.0  # an equation's multiplier is free
    own = np.maximum(np.abs(v), np.abs(z))
    return _worst(np.concatenate([np.abs(imbalance) / np.maximum(terms, TINY), violations(program, v, own)]))


def _by_cone(program: ConeProgram, values: Array) -> Array:
    return np.concatenate([values[: program.n_linear], *(values[cone.rows].sum(axis=1) for cone in program.curved)])


def _worst(shares: Array) -> float:
    return float(np.nan_to_num(shares.max(initial=0.0), nan=np.inf, posinf=np.inf))
