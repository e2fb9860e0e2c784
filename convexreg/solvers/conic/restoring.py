"""From a point that is nearly feasible to one that is feasible to the rounding of each equation's own terms.

Both the primal and the dual ask for free variables y and a point v of the cones with F·y + G·v = h. Each step is
the least change that meets those equations, where a change is measured relative to the entry that it changes, and
across a cone's boundary relative to the distance from it (Dikin's affine scaling). So small entries move little,
zeros stay zeros, and the objective barely changes.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from ...arrays import TINY, Array, Matrix
from ...certificates.cone import ROUNDING, primal_residual, violations
from ...cones import Cone, ConeProgram, Exponential, Power
from .equations import saddle_point

STEPS = 12
PROXIMAL = 1e-14
REACH = 1e-7  # scales the identity of the augmented system, so that later steps resolve small singular values
CANCELLED = 1e-7  # a step that leaves this share of an entry was meant to leave none


def primal_feasible(program: ConeProgram, x: Array, active: Array | None = None) -> Array:
    """A feasible x near the given one, with no slack in the ``active`` rows, or the last attempt at it."""
    if active is None and primal_residual(program, x) <= ROUNDING:
        return x
    v = program.slack(x)[0]
    v[: program.n_equal] = 0.0
    if active is not None:
        v[active] = 0.0

    def miss(x: Array, v: Array) -> tuple[Array, Array, bool]:
        slack, terms = program.slack(x)
        tight = active is None or (np.abs(slack) <= ROUNDING * terms)[active].all()
        return slack - v, terms + np.abs(v), bool(tight and (violations(program, slack, terms) <= ROUNDING).all())

    return _restored(program, program.A, sparse.eye_array(len(v)), x, v, miss)[0]


def dual_feasible(program: ConeProgram, x: Array, z: Array) -> tuple[Array, Array]:
    """A shadow u near x and a z in the dual cone with Pu + q + Aᵀz = 0, or the last attempt at them."""

    def miss(u: Array, v: Array) -> tuple[Array, Array, bool]:
        imbalance, terms = program.imbalance(u, program.to_dual @ v if program.curved else v)
        return -imbalance, terms, bool((np.abs(imbalance) <= ROUNDING * terms).all())

    G = program.A.T @ program.to_dual if program.curved else program.A.T
    u, v = _restored(program, program.P, G, x, program.from_dual(z), miss)
    return u, program.to_dual @ v if program.curved else v


def _restored(
    program: ConeProgram,
    F: Matrix,
    G: Matrix,
    y: Array,
    v: Array,
    miss: Callable[[Array, Array], tuple[Array, Array, bool]],
) -> tuple[Array, Array]:
    """``miss`` gives h − F·y − G·v, the size of each equation's terms, and whether that is near enough."""
    v = _inside(program, v)
    for count in range(STEPS):
        error, terms, done = miss(y, v)
        if done:
            break
        frame, weight = _frame(program, v), np.where(terms > 0, 1 / np.maximum(terms, TINY), 0.0)
        M = sparse.diags_array(weight) @ sparse.hstack([F @ sparse.diags_array(np.abs(y)), G @ frame], format="csr")
        M.eliminate_zeros()
        used = np.unique(M.indices)
        if not len(used):
            break
        rhs = np.concatenate([np.zeros(len(used)), weight * error])
        H = sparse.eye_array(len(used)) * (REACH if count else 1.0)
        solution = saddle_point(H, M[:, used], np.zeros(len(error)), rhs, 0 * rhs, PROXIMAL)
        if solution is None:
            break
        step = np.zeros(M.shape[1])
        step[used] = solution[: len(used)]
        of_y, of_v = step[: len(y)], step[len(y) :]
        y = _uncancelled(y + np.abs(y) * of_y, np.abs(y))
        v = _inside(program, _uncancelled(v + frame @ of_v, np.abs(v) + abs(frame) @ np.abs(of_v)))
    return y, v


def _uncancelled(sums: Array, terms: Array) -> Array:
    return np.where(np.abs(sums) <= CANCELLED * terms, 0.0, sums)


def _inside(program: ConeProgram, v: Array) -> Array:
    """A point of the cones near ``v``. The rows of equations are left alone."""
    v, inequality = v.copy(), slice(program.n_equal, program.n_linear)
    v[inequality] = np.maximum(v[inequality], 0.0)
    for cone in program.curved:
        part = v[cone.rows]
        if isinstance(cone, Power):
            k, mean, norm = cone.n_heads, cone.mean(part), cone.norm(part)
            part[:, :k] = np.maximum(part[:, :k], 0.0)
            part[:, k:] *= np.where(norm > mean, mean / np.maximum(norm, TINY), 1.0)[:, None]
        elif isinstance(cone, Exponential):
            a, b, c = part[:, 0], np.maximum(part[:, 1], 0.0), np.maximum(part[:, 2], 0.0)
            least = np.where(b > 0, b * np.exp(np.minimum(a / np.maximum(b, TINY), 0.0)), 0.0)
            c = np.where(a < -b, np.maximum(c, least), np.where(c > 0, c, least))  # where the boundary is flat
            part = np.column_stack([np.minimum(a, -rel_entr(b, np.maximum(c, TINY))), b, c])
        else:
            size, values, vectors = _spectrum(cone.matrices(part))
            root = size[:, :, None] * vectors * np.sqrt(values)[:, None, :]
            outside = cone.margin(part) < -ROUNDING  # the others keep their exact zeros
            part[outside] = cone.vectors(root @ root.transpose(0, 2, 1))[outside]
        v[cone.rows] = part
    return v


def _spectrum(matrices: Array) -> tuple[Array, Array, Array]:
    """The roots of the diagonals, and the nonnegative eigenvalues and the eigenvectors once those are divided out."""
    size = np.sqrt(np.maximum(np.diagonal(matrices, axis1=1, axis2=2), 0.0))
    inverse = np.where(size > 0, 1 / np.maximum(size, TINY), 0.0)
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices * inverse[:, :, None] * inverse[:, None, :]))
    return size, np.maximum(values, 0.0), vectors


def _frame(program: ConeProgram, v: Array) -> Matrix:
    """Columns along which ``v`` can move by a small multiple and stay in the cones, to first order."""
    count = program.n_linear
    entries = [(np.arange(count), np.arange(count), np.abs(v[:count]))]
    for cone in program.curved:
        for rows, values in _directions(cone, v[cone.rows]):
            rows, values = np.broadcast_arrays(rows, values)
            number = rows.size // rows.shape[-1]
            entries.append((rows.ravel(), count + np.repeat(np.arange(number), rows.shape[-1]), values.ravel()))
            count += number
    row, column, value = (np.concatenate([entry[k] for entry in entries]) for k in range(3))
    return sparse.csr_array((value, (row, column)), shape=(len(v), count))


def _directions(cone: Cone, v: Array) -> list[tuple[Array, Array]]:
    """The rows and the entries of each direction, along the last axis."""
    rows = cone.rows
    if isinstance(cone, Exponential):
        a, b, c = v.T
        spare = c - np.where(b > 0, b * np.exp(np.minimum(a / np.maximum(b, TINY), 700)), 0.0)
        shear = rows[:, ::2], np.column_stack([b, c])
        return [(rows, v), shear, (rows[:, :1], cone.margin(v)[:, None]), (rows[:, 2:], spare[:, None])]
    if isinstance(cone, Power):
        k, mean = cone.n_heads, cone.mean(v)[:, None]
        u, w = v[:, :k], v[:, k:]
        share = w / np.maximum(mean, TINY)
        stretches = [
            (np.hstack([rows[:, [i]], rows[:, k:]]), np.hstack([u[:, [i]], cone.alpha[:, [i]] * w])) for i in range(k)
        ]
        heads = np.broadcast_to(rows[:, None, :k], (*w.shape, k))
        turns = np.dstack([heads, rows[:, k:]]), np.dstack([share[:, :, None] * u[:, None, :], mean + 0 * w])
        return [*stretches, turns, (rows[:, :k], u * (1 - np.linalg.norm(share, axis=1, keepdims=True)))]
    size, values, vectors = _spectrum(cone.matrices(v))
    root = (size[:, :, None] * vectors * np.sqrt(values)[:, None, :]).transpose(0, 2, 1)
    i, j = np.tril_indices(cone.order)
    outer = root[:, i, :, None] * root[:, j, None, :]
    return [(rows[:, None, :], cone.vectors(outer + outer.transpose(0, 1, 3, 2)) / 2)]
