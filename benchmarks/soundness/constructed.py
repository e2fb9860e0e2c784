"""Draw plain problems backwards: from a point and multipliers that meet the KKT conditions, a Farkas sum, or a ray.

The linear data are short binary fractions, and the units of a degenerate problem are powers of two. So float64
holds the problem exactly, and rounding cannot make it infeasible or unbounded.
"""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp, softmax

from .data import decades, pick
from .objective import Array
from .programs import Atom, Curve, Program

NORM = Atom("norm", cp.norm2, lambda z: np.sqrt(z @ z), lambda z: z / np.sqrt(z @ z), 1)
SQUARES = Atom("squares", cp.sum_squares, lambda z: z @ z, lambda z: 2 * z, 2)
ATOMS = (
    NORM,
    NORM,
    SQUARES,
    Atom("exp", lambda z: cp.sum(cp.exp(z)), lambda z: np.exp(z).sum(), np.exp),
    Atom("log-sum-exp", cp.log_sum_exp, lambda z: logsumexp(z.astype(float)), lambda z: softmax(z.astype(float))),
    Atom("log", lambda z: -cp.sum(cp.log(z)), lambda z: -np.log(z).sum(), lambda z: -1 / z),
    Atom("entropy", lambda z: -cp.sum(cp.entr(z)), lambda z: z @ np.log(z), lambda z: np.log(z) + 1),
    Atom("fourth power", lambda z: cp.sum(cp.power(z, 4)), lambda z: (z**4).sum(), lambda z: 4 * z**3, 4),
    Atom("reciprocal", lambda z: cp.sum(cp.inv_pos(z)), lambda z: (1 / np.maximum(z, 0)).sum(), lambda z: -(z**-2), -1),
)


def _short(random: Generator, *shape: int) -> Array:
    """About normal, never zero, and with ten binary places."""
    return (np.floor(random.normal(size=shape) * 512) + 0.5) / 512


def _add_rows(case: Program, A: Array, low: Array | float, high: Array | float) -> None:
    case.A = np.r_[case.A, A]
    case.low, case.high = np.r_[case.low, low + np.zeros(len(A))], np.r_[case.high, high + np.zeros(len(A))]


def _optimal(random: Generator, quadratic: bool, degenerate: bool) -> Program:
    n = int(pick(random, 2, 3, 5, 8, 15, 30))
    x = _short(random, n) * (random.random(n) < 0.8)
    active = int(random.integers(n + 1, 2 * n + 2) if degenerate else random.integers(n + 1) if quadratic else n)
    m = active + int(random.integers(1, n + 3))
    A, multipliers = _short(random, m, n), np.abs(_short(random, m)) * (np.arange(m) < active)
    signs = np.flatnonzero(x == 0)[:active]
    A[: len(signs)] = -np.eye(n)[signs]
    if degenerate:
        multipliers *= random.random(m) < 0.6
        A[active - 1] = A[0]
    high = A @ x + np.abs(_short(random, m)) * (np.arange(m) >= active)
    low = np.where((np.arange(m) < active) & (random.random(m) < 0.2), high, -np.inf)
    case = Program(-multipliers @ A, A, low, high, np.ones(n), solution=x)
    case.notes.append("degenerate " * degenerate + ("QP" if quadratic else "LP"))
    if quadratic:
        root = _short(random, int(random.integers(1, n + 1)) if degenerate else n + 2, n)
        case.P = root.T @ root
        case.q = case.q - case.P @ x
    return case


def _add_curves(random: Generator, case: Program) -> None:
    """Curved costs and constraints, with q moved so that the point stays optimal."""
    x, n = case.solution, len(case.q)
    _add_rows(case, np.eye(n), x - 8, x + 8)  # q is now rounded, so a flat direction must end somewhere
    for _ in range(pick(random, 1, 1, 2, 3)):
        A = _short(random, int(random.integers(2, 6)), n) / 2
        curve = Curve(pick(random, *ATOMS), A, random.uniform(0.5, 2, len(A)) - A @ x)
        role = pick(random, "cost", "binding", "binding", "idle")
        if role == "binding" and len(case.curved) + (case.A @ x == case.high).sum() >= n:
            role = "cost"  # one more binding constraint could leave no interior
        if role == "cost":
            case.costs.append(curve)
        else:
            case.curved.append(replace(curve, high=curve.value(x) + (role == "idle") * random.uniform(0.1, 3)))
        case.q = case.q - {"cost": 1.0, "binding": random.uniform(0.2, 2), "idle": 0.0}[role] * curve.gradient(x)
        case.notes.append(f"{curve.atom.name} {role}")


def _add_conflict(random: Generator, case: Program) -> None:
    x, margin = case.solution, 2.0 ** random.integers(-8, 3)
    if random.random() < 0.3:
        direction = _short(random, 1, len(x))
        case.curved.append(Curve(pick(random, NORM, SQUARES), np.eye(len(x)), -x, high=1.0))
        _add_rows(case, direction, direction @ x + np.linalg.norm(direction) * (1 + margin), np.inf)
    else:
        farkas = np.r_[1, random.integers(0, 3, len(case.high) - 1)]
        _add_rows(case, (farkas @ case.A)[None], farkas @ case.high + margin * farkas.sum(), np.inf)
    case.expected = "infeasible"


def _unbounded(random: Generator) -> Program:
    n = int(pick(random, 2, 3, 5, 10))
    x, ray = _short(random, n), np.r_[1.0, random.integers(-2, 3, n - 1)]

    def along(rows: Array, slopes: Array | float) -> Array:
        rows[:, 0] += slopes - rows @ ray
        return rows

    m = int(random.integers(1, 2 * n))
    A = along(_short(random, m, n), -np.abs(_short(random, m)) * (random.random(m) < 0.6))
    q = along(_short(random, 1, n), -(2.0 ** random.integers(-6, 2)))[0]
    case = Program(q, A, np.full(m, -np.inf), A @ x + 1, np.ones(n), solution=x, expected="unbounded")
    flat, kind = along(_short(random, 2, n), 0.0), pick(random, "LP", "QP", "cone", "log")
    if kind == "QP":
        case.P = flat.T @ flat
    elif kind == "cone":
        case.curved.append(Curve(NORM, flat, 1 - flat @ x, high=3.0))
    elif kind == "log":  # it falls without end, though along no ray at a steady rate
        log = next(atom for atom in ATOMS if atom.name == "log")
        case.q, case.costs = 0 * q, [Curve(log, np.eye(n)[:1], 1 - x[:1])]
    case.notes.append(kind)
    return case


def _shift(random: Generator, case: Program) -> None:
    """Move the origin of x."""
    shift = np.round(random.normal(size=len(case.q)) * (size := decades(random, 1, 6)))
    case.low, case.high, case.solution = case.low + case.A @ shift, case.high + case.A @ shift, case.solution + shift
    case.q = case.q if case.P is None else case.q - case.P @ shift
    case.costs, case.curved = ([replace(c, b=c.b - c.A @ shift) for c in part] for part in (case.costs, case.curved))
    case.notes.append(f"offset {size:.0e}")


def _rescale(random: Generator, case: Program, exact: bool) -> None:
    """Other units for the variables, the rows and the objective."""

    def draw(what: str, count: int) -> Array:
        reach = pick(random, 0, 0, 3, 6, 12)
        units = decades(random, -reach, reach, pick(random, 1, count)) * np.ones(count)
        if reach and count:
            case.notes.append(f"{what} {units.min():.0e} to {units.max():.0e}")
        return 2.0 ** np.round(np.log2(units)) if exact else units

    def scaled(curve: Curve, unit: float) -> Curve:
        inner, outer = 1.0, unit
        if curve.atom.degree and random.random() < 0.5:  # the unit can go inside a homogeneous function
            inner = 2.0 ** np.round(np.log2(unit) / curve.atom.degree)
            outer = unit / inner**curve.atom.degree
        elif curve.atom.name == "log" and curve in case.costs:  # where it only adds a constant
            inner = units[0]
        return Curve(curve.atom, inner * curve.A / units, inner * curve.b, outer, unit * curve.high)

    units, rows, (unit,) = draw("variables", len(case.q)), draw("rows", len(case.low)), draw("objective", 1)
    case.A, case.low, case.high = rows[:, None] * case.A / units, rows * case.low, rows * case.high
    case.q, case.P = unit * case.q / units, None if case.P is None else unit * case.P / np.outer(units, units)
    case.costs = [scaled(cost, unit) for cost in case.costs]
    case.curved = [scaled(*pair) for pair in zip(case.curved, draw("curves", len(case.curved)), strict=True)]
    case.units, case.solution = units, case.solution * units


def _finished(random: Generator, case: Program, exact: bool) -> Program:
    if random.random() < 0.15 and case.expected == "optimal":
        _shift(random, case)
    _rescale(random, case, exact)
    if case.expected != "unbounded" and random.random() < 0.3:
        far = max(pick(random, 0.0, 1e20, 1e30), (np.abs(case.solution) + case.units).max() * decades(random, 3, 10))
        _add_rows(case, np.eye(len(case.q)), pick(random, -far, -np.inf), far)
        case.notes.append(f"loose bounds {far:.0e}")
    case.sense = pick(random, 1, 1, -1)
    case.solver = "auto" if case.costs or case.curved else pick(random, "auto", "auto", "osqp")
    case.notes += ["maximised"] * (case.sense < 0) + ["osqp"] * (case.solver == "osqp")
    case.optimum = case.value(case.solution)
    return case


def quadratic(random: Generator) -> Program:
    """An LP or a QP with a known optimum."""
    degenerate = random.random() < 0.4
    return _finished(random, _optimal(random, random.random() < 0.5, degenerate), degenerate)


def conic(random: Generator) -> Program:
    """Second-order, exponential and power cones, with a known optimum."""
    case = _optimal(random, quadratic=True, degenerate=False)
    if random.random() < 0.6:
        case.q, case.P, case.notes = case.q + case.P @ case.solution, None, []
    _add_curves(random, case)
    return _finished(random, case, exact=False)


def impossible(random: Generator) -> Program:
    """Infeasible or unbounded."""
    if random.random() < 0.5:
        case = _unbounded(random)
    else:
        case = _optimal(random, random.random() < 0.5, random.random() < 0.3)
        _add_conflict(random, case)
    case.notes.insert(0, case.expected)
    return _finished(random, case, exact=True)
