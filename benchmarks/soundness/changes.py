"""Changes to a regression that make it hard for float64, and whose effect on the optimum is known."""

import numpy as np
from numpy.random import Generator

from .data import decades, pick
from .regression import Regression

# The power of y's unit in each loss. A penalty's weight takes up the difference from its own.
LOSS_DEGREES = {"squared": 2, "huber": 2}


def target_units(random: Generator, case: Regression) -> None:
    """Multiply y, and the parameters with it, so that the fit is multiplied too."""
    unit, objective = decades(random, -12, 12), case.objective(1.0)
    degree = objective.shape if objective.loss == "power" else LOSS_DEGREES.get(objective.loss, 1)
    powers = {"C": 1, "epsilon": 1, "delta": 1, "l1": degree - 1, "l2": degree - 2, "alpha": degree - 2}
    given = case.parameters
    if case.name in ("Lasso", "ElasticNet"):
        ratio = given.get("l1_ratio", 1.0)
        given["alpha"] *= ratio * unit + (1 - ratio)
        if case.name == "ElasticNet":
            given["l1_ratio"] = ratio * unit / (ratio * unit + (1 - ratio))
    else:
        given |= {key: given[key] * unit**power for key, power in powers.items() if given.get(key)}
    case.y = case.y * unit
    case.notes.append(f"y times {unit:.0e}")


def column_units(random: Generator, case: Regression) -> None:
    """Each column in its own unit where the fit does not depend on it, and else all in one."""
    objective, given = case.objective(1.0), case.parameters
    if not (objective.l1 or objective.l2):
        case.inputs = case.inputs * decades(random, -12, 12, case.inputs.shape[1])
        case.notes.append("columns in units of 1e-12 to 1e12")
        return
    unit = decades(random, -12, 12)
    if case.kernel != "linear":
        given["gamma"] = given["gamma"] if given["gamma"] == "scale" else given["gamma"] / unit**2
    elif case.name == "ElasticNet" or case.basis:
        return
    else:
        powers = {"alpha": 1 if case.name == "Lasso" else 2, "l1": 1, "l2": 2, "C": -2}
        given |= {key: given[key] * unit**power for key, power in powers.items() if key in given}
    case.inputs = case.inputs * unit
    case.notes.append(f"X times {unit:.0e}")


def one_large_column(random: Generator, case: Regression) -> None:
    case.inputs[:, 0] *= (unit := decades(random, 2, 5))
    case.notes.append(f"one column times {unit:.0e}")


def extreme_parameters(random: Generator, case: Regression) -> None:
    """Far too much regularisation or far too little, and a kernel that is almost constant or almost diagonal."""
    given = case.parameters
    for key in ("C", "alpha", "l1", "l2", "epsilon", "delta"):
        if given.get(key) and random.random() < 0.7:
            given[key] *= decades(random, *((-8, 2) if key in ("epsilon", "delta") else (-8, 8)))
    if case.kernel != "linear" and random.random() < 0.6:
        given["gamma"] = case.gamma * decades(random, -7, 3)
    if "quantile" in given and random.random() < 0.5:
        given["quantile"] = pick(random, 1e-4, 0.999, [0.001, 0.999], [0.5, 0.500001])


def offsets(random: Generator, case: Regression) -> None:
    """Move y or the columns far from zero. The intercept, or the RBF kernel, takes it up."""
    size = decades(random, 2, 10)
    if case.objective(1.0).intercept and random.random() < 0.5:
        case.y = case.y + size * case.y.std()
        case.notes.append(f"y offset {size:.0e}")
    elif case.kernel != "poly":
        size = size**0.3 if case.basis else size
        if case.kernel != "linear":
            case.parameters["gamma"] = case.gamma
        case.inputs = case.inputs + size * case.inputs.std(axis=0) * random.uniform(-1, 1, case.inputs.shape[1])
        case.notes.append(f"X offset {size:.0e}")


def near_copies(random: Generator, case: Regression) -> None:
    """An invertible mix: some columns become the first plus a little of themselves."""
    difference, count = decades(random, -12, -3), pick(random, 1, 1, 2)
    case.inputs[:, 1 : 1 + count] = case.inputs[:, :1] + difference * case.inputs[:, 1 : 1 + count]
    case.notes.append(f"near-copies {difference:.0e}")


def noiseless(random: Generator, case: Regression) -> None:
    """A target that a linear model fits exactly, or all but."""
    d, noise = case.inputs.shape[1], pick(random, 0.0, 0.0, 0.0, decades(random, -12, -4))
    w = pick(random, random.normal(size=d), random.integers(-1, 3, d))
    level = pick(random, 0.0, 3.0) * case.objective(1.0).intercept
    case.y = case.inputs @ w + level + noise * random.normal(size=len(case.y))
    case.notes.append(f"noise {noise:.0e}")


def outliers(random: Generator, case: Regression) -> None:
    """Send a few targets far away. To a loss with a bounded slope, how far does not matter."""
    count, size = pick(random, 1, 1, 2, 3), np.ptp(case.y) + np.abs(case.y).max() or 1.0
    rows, signs = random.permutation(len(case.y))[:count], random.choice([-1.0, 1.0], count)
    far = size * pick(random, decades(random, 4, 16), decades(random, 16, 37))
    case.near = case.y.copy()
    case.near[rows], case.y[rows] = 30 * size * signs, far * signs
    case.notes.append(f"{count} outliers at {far:.0e}")
