"""The families of regression cases. Each function draws one case."""

import numpy as np
from numpy.random import Generator

from . import changes, data, models, rules
from .data import decades, pick
from .features import scale_gamma
from .regression import Regression

SWITCH = 200  # the rows above which solver="auto" leaves OSQP
VERIFIED = 0.04  # the share of fits on which verify() is called
POLY_COLUMNS = 25  # the oracle writes out every monomial


def _rows(random: Generator, given: dict) -> int:
    """Mostly few, and fewer still where the oracle needs a dense factor for each level."""
    dense = given.get("kernel", "linear") != "linear"
    if dense and np.size(given.get("quantile", 0)) > 1:
        return int(random.integers(10, 50))
    if random.random() < (0.12 if dense else 0.3):
        return int(random.integers(SWITCH - 5, 240 if dense else 400))
    return int(decades(random, 1, 1.95 if dense else 2.2))


def _case(random: Generator, name: str, given: dict, X: np.ndarray, y: np.ndarray, note: str, harsh: bool):
    case = Regression(name, given, X, y, notes=[note], verify=random.random() < VERIFIED)
    if given.get("loss") not in ("norm_inf", "norm2"):
        case.weight, note = data.weights(random, len(y), harsh)
        case.notes.append(note)
    if case.kernel != "linear":
        given["gamma"] = models.gamma(random, name, scale_gamma(X, case.weights), X.shape[1])
    if name != "ConvexRegressor":
        case.solver = pick(random, "auto", "auto", "structured", "osqp" if len(y) <= 2 * SWITCH else "auto")
    return case


def _generated(random: Generator, names=models.NAMES, kernels=models.KERNELS, n=0, d=0, harsh=True) -> Regression:
    name = pick(random, *names)
    given = models.parameters(random, name, kernels)
    X, kind = data.columns(random, n or _rows(random, given), d or pick(random, 1, 2, 3, 3, 5, 8, 12))
    return _case(random, name, given, X, data.target(random, X), kind, harsh)


def _with_basis(random: Generator, case: Regression) -> Regression:
    """Now and then, a basis of the first column."""
    x = case.inputs[:, :1]
    if case.name in models.WITH_BASIS and case.kernel == "linear" and len(np.unique(x)) > 6 and random.random() < 0.15:
        keeps_knots = case.weights.all()  # a row of no weight is dropped before the knots are placed
        case.inputs, case.basis = x, pick(random, "powers 2", "powers 3", "waves", *["spline"] * int(keeps_knots))
    return case


def _perhaps_constrained(random: Generator, case: Regression, chance: float = 0.35) -> Regression:
    if random.random() < chance:
        rules.add_constraints(random, case)
    return case


def tables(random: Generator) -> Regression:
    """A real table as a user would fit it."""
    name = pick(random, *models.NAMES)
    given = models.parameters(random, name)
    kernel, rows = given.get("kernel", "linear"), _rows(random, given)
    if kernel == "linear" and name != "ConvexRegressor" and np.size(given.get("quantile", 0)) == 1:
        rows = 3000 if random.random() < 0.2 else rows
    X, y, note = data.real_table(random, max(rows, 20), 10 if kernel == "poly" else 60)
    case = _with_basis(random, _case(random, name, given, X, y, note, harsh=False))
    case.solver = pick(random, "auto", case.solver)
    _perhaps_constrained(random, case, 0.15)
    if not case.rules and random.random() < 0.2:
        case.container = "frame"
    return case


def plain(random: Generator) -> Regression:
    return _with_basis(random, _generated(random))


def constrained(random: Generator) -> Regression:
    if random.random() < 0.15:
        case = _generated(random, models.WITH_BASIS, ("linear",), d=1, harsh=False)
        if len(np.unique(case.inputs)) > 4 and case.weights.all():
            case.basis = pick(random, "powers 2", "powers 3", "spline")
            rules.add_shape(random, case)
            return case
    case = _perhaps_constrained(random, plain(random), 1.0)
    if random.random() < 0.1:
        rules.add_conflict(random, case)
    return case


def units(random: Generator) -> Regression:
    """Other units and offsets."""
    case = plain(random)
    if case.kernel == "poly" and random.random() < 0.5:
        case = _generated(random, ("KernelRidge", "SVR", "NuSVR"), ("poly",), d=pick(random, 3, 8, POLY_COLUMNS))
        changes.one_large_column(random, case)
        return case
    kinds = (changes.target_units, changes.column_units, changes.offsets, changes.target_units)
    for change in dict.fromkeys(pick(random, *kinds) for _ in range(2)):
        change(random, case)
    return _perhaps_constrained(random, case)


def extreme(random: Generator) -> Regression:
    case = _generated(random, [name for name in models.NAMES if name != "LeastSquares"])
    changes.extreme_parameters(random, case)
    return _perhaps_constrained(random, case, 0.2)


def loose(random: Generator) -> Regression:
    case = _generated(random)
    if random.random() < 0.3:
        changes.target_units(random, case)
    rules.add_loose(random, _perhaps_constrained(random, case, 0.7))
    return case


def near_copies(random: Generator) -> Regression:
    names = ("LeastSquares", "LeastSquares", "Quantile", "Huber", *models.NAMES)
    case = _generated(random, names, ("linear",), d=pick(random, 2, 3, 5), harsh=False)
    changes.near_copies(random, case)
    if random.random() < 0.4:  # idle for half of the targets
        column = np.eye(case.inputs.shape[1])[1:2]
        case.rules.append(rules.Rule("one sign", low=0.0, matrix=pick(random, 1, -1) * column))
        return case
    return _perhaps_constrained(random, case, 0.2)


def noiseless(random: Generator) -> Regression:
    case = _generated(random)
    changes.noiseless(random, case)
    if random.random() < 0.3:
        changes.target_units(random, case)
    return _perhaps_constrained(random, case, 0.5)


def outliers(random: Generator) -> Regression:
    case = _generated(random, ("Huber", "Quantile", "SVR"), n=pick(random, 40, 70, 100, 210), harsh=False)
    if case.kernel != "linear" and len(case.y) > 100:
        case = _generated(random, ("Huber", "SVR"), ("linear",), n=len(case.y), harsh=False)
    changes.outliers(random, case)
    return _perhaps_constrained(random, case, 0.2)


def large(random: Generator) -> Regression:
    """Thousands of rows, sparse or wide X, or a kernel that exceeds its cache."""
    names = [name for name in models.NAMES if name != "ConvexRegressor"]
    kind = pick(random, "tall", "sparse", "sparse", "wide", "wide", "cache")
    if kind == "tall":
        return _perhaps_constrained(random, _generated(random, names, ("linear",), n=int(decades(random, 3, 3.6))))
    if kind == "cache":
        n, d = int(random.integers(400, 1200)), pick(random, 3, 30, 48)
        case = _generated(random, ("SVR", "NuSVR"), ("rbf",), n, d, harsh=False)
        case.parameters |= {"cache_size": pick(random, 0.2, 0.5, 2.0), "C": decades(random, -1, 1.5)}
        return case
    n, d = (random.integers(10, 40), random.integers(50, 150)) if kind == "wide" else (random.integers(30, 500), 25)
    case = _generated(random, names, ("linear", "linear", "rbf") if n < 150 else ("linear",), int(n), int(d))
    if kind == "sparse":
        case.inputs, case.container = case.inputs * (random.random(case.inputs.shape) < 0.15), "sparse"
    return _perhaps_constrained(random, case, 0.2)


def formulations(random: Generator) -> Regression:
    """A library formulation through ``cr.solve``: primal, dual, or extended by constraints."""
    case = _generated(random, (*models.NAMES, "SVR", "NuSVR"), ("linear", "linear", "rbf", "poly"))
    case.route = pick(random, "primal", "dual") if case.name in ("SVR", "NuSVR") else "primal"
    case.verify = False
    if case.name == "Huber":
        case.parameters["delta"] = case.parameters["delta"] or 1.0
    if random.random() < 0.4:
        pick(random, changes.target_units, changes.column_units, changes.offsets, changes.noiseless)(random, case)
    extensible = case.route == "primal" and case.kernel == "linear" and np.size(case.parameters.get("quantile", 0)) == 1
    if extensible and random.random() < 0.6:
        rules.add_constraints(random, case)
        if random.random() < 0.3:
            pick(random, rules.add_loose, rules.add_loose, rules.add_conflict)(random, case)
    if case.rules or case.name == "ConvexRegressor":
        case.solver = "auto"
    return case
