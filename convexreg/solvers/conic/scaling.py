"""Units in which a cone program's entries, and its answer, are near 1.

The size of each variable is estimated by least squares on the logarithms of the entries (Curtis and Reid, 1972).
Unlike Ruiz's method that has one answer, which follows any change of the user's units.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ...arrays import EPS, TINY, Array, Matrix
from ...cones import ConeProgram, Exponential, Power, Semidefinite
from .equations import factored

# What a clue to the sizes counts for, beside an entry of A or a constant that x = 0 breaks.
OBJECTIVE = 1e-3  # the terms of an objective may well differ in size
LIMIT = 1e-6  # a bound that x = 0 meets may be any distance away
TIGHT = 0.05  # unless it is nearer than the other clues say
SNAP = 1e-13  # a constant this small is more often a zero that was rounded, as 0.1 + 0.2 − 0.3, than a size
PRIOR = 1e-11  # with no clue at all, a size is 1
MISFIT = 4.0  # in natural logarithms: a clue further than this from the estimate is an outlier
ROUNDS = 5
STEEPEST = 1e-6  # of the largest cost: the least unit of the objective, below which a solver sees a ray


@dataclass(frozen=True)
class Scaled:
    """A rescaled ``program``. Its slack is ``rows`` times the original's, and its objective is in ``unit``s."""

    program: ConeProgram
    origin: Array
    columns: Array
    rows: Matrix
    unit: float
    prepaid: Array | float = 0.0  # the multipliers of equations that were moved into q
    constant: float = 0.0

    def value(self, objective: float) -> float:
        """The original's objective."""
        return self.constant + self.unit * objective

    def inward(self, x: Array, z: Array) -> tuple[Array, Array]:
        """The original's variables and multipliers in these units."""
        diagonal = self.rows.diagonal()
        z = z / self.unit
        if self.rows.nnz > len(z):  # each entry off the diagonal is in a row that no other such entry feeds
            z = 2 * z - self.rows.T @ (z / diagonal)
        return (x - self.origin) / self.columns, z / diagonal

    def x(self, x: Array) -> Array:
        """The original's variables."""
        return self.origin + self.columns * x

    def z(self, z: Array) -> Array:
        """The original's multipliers."""
        return self.prepaid + self.unit * (self.rows.data * z if self.rows.nnz == len(z) else self.rows.T @ z)


def sizes(program: ConeProgram, guess: Array | None = None) -> Array:
    """How large each variable is likely to be. The nonzero entries of ``guess`` are further clues."""
    (P, A), (m, n) = program.entries, program.A.shape
    of_row = _sizes_of_rows(program)
    # The unknowns are the logarithms of the sizes of the columns, of the rows, and of the objective. Each clue
    # says that two of them, or one and zero, differ by the logarithm of an entry.
    objective, zero = n + m, n + m + 1
    constant, slope, curve = program.b.nonzero()[0], program.q.nonzero()[0], (P.row == P.col).nonzero()[0]
    forcing = np.abs(program.b * ~_is_limit(program))[: program.n_linear].max(initial=0.0)
    tolerance = np.abs(program.b[constant]) < SNAP * np.clip(forcing, 1.0, 1e4)
    known = np.zeros(0, int) if guess is None else guess.nonzero()[0]
    flat = [cone.rows for cone in program.curved if isinstance(cone, Exponential)] or [np.zeros((0, 3), int)]
    clues: list[tuple[Array | int, Array | int, int, Array, Array | float]] = [
        (n + A.row, A.col, 1, A.data, 1.0),
        (n + constant, zero, 1, program.b[constant], np.where(tolerance, LIMIT / 100, 1.0)),
        (objective, slope, 1, program.q[slope], OBJECTIVE),
        (objective, P.col[curve], 2, P.data[curve], OBJECTIVE),
        (known, zero, 1, known if guess is None else guess[known], 1 / OBJECTIVE),
        (n + flat[0][:, 2], n + flat[0][:, 1], 1, np.ones(len(flat[0])), LIMIT),
    ]
    counts = [len(clue[3]) for clue in clues]
    left, right, power, entry, weight = (
        np.concatenate([np.broadcast_to(np.asarray(clue[k]), count) for clue, count in zip(clues, counts, strict=True)])
        for k in range(5)
    )
    places = np.column_stack([left, right]).ravel(), 2 * np.arange(len(left) + 1)
    steps = sparse.csr_array((np.column_stack([np.ones(len(left)), -power]).ravel(), *places), (len(left), zero + 1))
    design, target = steps @ of_row, np.log(np.abs(entry))
    overflowed = ~np.isfinite(target)  # after a solve that diverged, and no clue to anything
    target[overflowed] = weight[overflowed] = 0.0

    limit = np.zeros(len(target), bool)
    limit[A.nnz : A.nnz + len(constant)] = _is_limit(program)[constant] & ~tolerance
    trust = np.where(limit, LIMIT, weight)
    for _ in range(ROUNDS):
        weighted = design.T * trust
        normal = weighted @ design
        normal = sparse.csc_array(normal + sparse.diags_array(PRIOR + 100 * EPS * normal.diagonal()))
        logs = factored(normal, pivoting=0.0)(weighted @ target)
        misfit = target - design @ logs
        revised = weight / np.maximum(1.0, (misfit / MISFIT) ** 2)
        revised[: A.nnz][misfit[: A.nnz] > 0] = 1.0  # a term may be negligible in its row, but cannot dwarf it
        revised[limit] = np.where(misfit[limit] > MISFIT, 0.0, np.where(misfit[limit] < -MISFIT, TIGHT, trust[limit]))
        # A pull is what a clue does to the estimate. Go on while the next weights would change one by much.
        pulls = np.abs(design.T @ ((revised - trust) * misfit)) / (abs(design.T) @ revised + PRIOR)
        if pulls.max() < MISFIT / 2 and not (revised[limit] > trust[limit]).any():
            break
        trust = revised
    return np.exp(np.clip(logs[:n], -300, 300))


def plain_sizes(program: ConeProgram) -> Array:
    """A guess in one pass: the size at which each variable's terms are as large as a typical constant."""
    A, n = program.A, len(program.q)
    filled = np.diff(A.indptr) > 0
    entries = np.ones(n)
    entries[filled] = np.add.reduceat(np.abs(A.data), A.indptr[:-1][filled]) / np.diff(A.indptr)[filled]
    return (_typical(program.b) or 1.0) / np.where(entries > 0, entries, 1.0)


def _is_limit(program: ConeProgram) -> Array:
    """The rows whose constant only limits x from afar, and so says nothing of how large x must be."""
    limit = np.zeros(len(program.b), bool)
    limit[program.n_equal : program.n_linear] = True
    for cone in program.curved:
        if isinstance(cone, Power) and cone.n_heads == 1:
            limit[cone.rows[:, 0]] = True
    return limit & (program.b > 0)


def _sizes_of_rows(program: ConeProgram) -> Matrix:
    """The logarithms of all sizes as a linear function of the free ones, since a cone ties those of its rows."""
    m, n = program.A.shape
    free = np.ones(n + m + 2, bool)
    free[-1] = False
    ties = []  # (row, the row that it follows, by what share)
    for cone in program.curved:
        rows = n + cone.rows
        if isinstance(cone, Power):
            k = cone.n_heads
            ties += [np.broadcast_arrays(rows[:, k:], rows[:, [i]], cone.alpha[:, [i]]) for i in range(k)]
        elif isinstance(cone, Exponential):
            ties.append(np.broadcast_arrays(rows[:, 0], rows[:, 1], 1.0))
        else:
            i, j = np.tril_indices(cone.order)
            diagonal = rows[:, i == j]
            ties += [np.broadcast_arrays(rows[:, i != j], diagonal[:, side[i != j]], 0.5) for side in (i, j)]
    for tie in ties:
        free[tie[0]] = False
    own = free.nonzero()[0]
    ties.append((own, own, np.ones(len(own))))
    row, follows, share = (np.concatenate([tie[k].ravel() for tie in ties]) for k in range(3))
    return sparse.csr_array((share, (row, (np.cumsum(free) - 1)[follows])), shape=(len(free), len(own)))


def moved(program: ConeProgram, origin: Array) -> ConeProgram:
    """The program in x − origin. A constant that is then only rounding becomes zero."""
    slack, terms = program.slack(origin)
    slack[np.abs(slack) <= 2 * EPS * terms] = 0.0
    return replace(program, q=program.q + program.P @ origin, constant=program.objective(origin), b=slack)


def shortfall(program: ConeProgram) -> float:
    """By what factor x must exceed 1 to meet the furthest constant that x = 0 breaks."""
    reach = abs(program.A).sum(axis=1)
    forcing = ~_is_limit(program) & (reach > 0)
    return float((np.abs(program.b[forcing]) / reach[forcing]).max(initial=0.0))


def offset_in_costs(program: ConeProgram, z: Array) -> Array:
    """The multipliers of equations, if they take up nearly all of q, as an intercept does in a dual. Else zeros."""
    z = np.where(np.arange(len(z)) < program.n_equal, z, 0.0)
    return z * (np.abs(program.q + program.A.T @ z).sum() < 1e-2 * np.abs(program.q).sum())


def scaled(program: ConeProgram, columns: Array, origin: Array, value: float = np.inf) -> Scaled:
    """The program with each row divided by its largest term, when the variables have the sizes ``columns``.

    ``value`` is about the optimum, if that is known. It may be far below the costs, as with a hard margin.
    """
    (P, A), m = program.entries, len(program.b)
    columns = affordable(program, columns)
    terms = np.abs(program.b)
    np.maximum.at(terms, A.row, np.abs(A.data) * columns[A.col])
    rows = _balanced(program, terms)

    columns = np.ldexp(1.0, np.frexp(columns)[1])
    q, curvature = columns * program.q, P.data * columns[P.row] * columns[P.col]
    slope, curve = _typical(q), _typical(curvature[P.row == P.col])
    unit = max(min(max(slope, curve), value), STEEPEST * max(np.abs(q).max(), curve)) or 1.0
    if rows.nnz == m:  # it is diagonal
        entries = A.like(A.data * columns[A.col] * rows.data[A.row])
    else:
        entries = sparse.csc_array(rows @ A.like(A.data * columns[A.col]))
    result = replace(program, P=P.like(curvature / unit), q=q / unit, constant=0.0, A=entries, b=rows @ program.b)
    return Scaled(result, origin, columns, rows, unit, constant=program.constant)


def affordable(program: ConeProgram, columns: Array) -> Array:
    """The sizes, cut to where no square outweighs the objective. A penalised column of tiny entries stays small."""
    curvature = np.maximum(program.P.diagonal(), 0.0)
    terms = np.concatenate([program.q * columns, curvature * columns**2])
    terms = np.sort(np.abs(terms[terms != 0]))
    whole = terms[int(0.4 * len(terms))] * len(terms) if len(terms) else 0.0  # half of Huber's terms are squares
    return np.where(curvature * columns**2 > whole, np.sqrt(whole / np.maximum(curvature, TINY)), columns)


def _balanced(program: ConeProgram, terms: Array) -> Matrix:
    """The nearest map to a division by ``terms`` that takes each cone onto itself."""
    size, every = np.where(terms > 0, terms, 1.0), np.arange(len(terms))
    values, row, column = [size], [every], [every]
    for cone in program.curved:
        part = size[cone.rows]
        if isinstance(cone, Power):
            k, mean = cone.n_heads, cone.mean(part)
            widest = np.maximum(mean, terms[cone.rows[:, k:]].max(axis=1, initial=0.0))
            part[:, :k] *= (widest / mean)[:, None]
            part[:, k:] = widest[:, None]
        elif isinstance(cone, Semidefinite):
            i, j = np.tril_indices(cone.order)
            root = np.sqrt(part[:, i == j])
            part = root[:, i] * root[:, j]
        else:  # dividing c by κ is made up for by taking b·log κ from a
            part[:, 0] = part[:, 1]
            values.append(np.log(part[:, 1] / part[:, 2]) / part[:, 1])
            row.append(cone.rows[:, 0])
            column.append(cone.rows[:, 1])
        size[cone.rows] = part
    values[0] = 1 / size
    if len(values) == 1:
        return sparse.csr_array((values[0], every, np.arange(len(terms) + 1)), shape=(len(terms),) * 2)
    places = np.concatenate(row), np.concatenate(column)
    return sparse.csr_array((np.concatenate(values), places), shape=(len(terms),) * 2)


def _typical(values: Array) -> float:
    """The median size of the entries that are not zero."""
    sizes = np.sort(np.abs(values[values != 0]))
    return float(sizes[len(sizes) // 2] + sizes[(len(sizes) - 1) // 2]) / 2 if len(sizes) else 0.0
