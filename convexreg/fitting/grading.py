"""Grade values for a formulation's variables. All of it is done on copies, so the formulation keeps its own values."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.transforms.indicator import indicator
from scipy import sparse

from ..arrays import EPS, Array
from ..certificates.certificate import Certificate
from ..certificates.cone import ROUNDING
from ..certificates.grade import Breach, Optimum
from ..convexity import require_convex, require_convex_objective
from ..data import shortlist
from ..errors import ConvergenceError, InfeasibleError
from ..formulations.formulation import Formulation, on_own_variables
from ..formulations.trees import value_of
from .answer import Answer, solve
from .ruler import Ruler

SHARP = 1e-9  # the gap to which the optimum is found, however loose the grade's own tolerance is
DOMAIN = "domain of the objective"
PRICED = cp.constraints.Inequality | cp.constraints.Equality | cp.constraints.NonNeg | cp.constraints.Zero
Result = TypeVar("Result")


class Condition(NamedTuple):
    """A constraint as ``excess`` ≤ 0, with the size of its optimal multiplier if that is known."""

    name: str
    excess: cp.Expression
    price: Array | float = 0.0


def sharply(solved: Callable[[float], Result], tol: float) -> Result:
    """What a solve gives at the usual tolerance, so that the grade is a true distance, or failing that at ``tol``."""
    if tol > SHARP:
        with suppress(ConvergenceError):
            return solved(SHARP)
    return solved(tol)


def grade_values(given: Formulation | cp.Problem, values: Any, tol: float) -> Certificate:
    """The certificate of these values, with the best ones for any variables that they leave out."""
    if isinstance(given, cp.Problem):
        given = Formulation(given.objective, {f"constraint {k + 1}": c for k, c in enumerate(given.constraints)})
    _require_gradable(given)
    values = _checked(values, given.variables)
    own = on_own_variables(given)
    answer = sharply(lambda tol: solve(own, tol), tol)

    # The answer is read on variables without attributes, which hold any value. The attributes become conditions.
    plain = {name: cp.Variable(v.shape, name=name) for name, v in own.variables.items()}
    swap = {id(v): plain[name] for name, v in own.variables.items()}
    sign = -1.0 if isinstance(own.problem.objective, cp.Maximize) else 1.0
    objective = sign * own.problem.objective.expr.tree_copy(swap)
    conditions = [c._replace(excess=c.excess.tree_copy(swap)) for c in _conditions(own)]
    domains = [(DOMAIN, objective.domain), *((f"domain of {c.name}", c.excess.domain) for c in conditions)]
    within = [Condition(name, e) for name, domain in domains for c in domain for e in _excesses(c)]
    conditions += within

    with np.errstate(all="ignore"):
        best = {name: value_of(v) for name, v in own.variables.items()}
        _put(plain, best)
        rulers = [Ruler(tol), Ruler(tol, strict=True), Ruler(1.0)]
        ruler, strict, whole = (r.calibrated([*plain.values()], [c.excess for c in conditions]) for r in rulers)
        sizes = [ruler(c.excess).size for c in conditions]
        near, unfitted = tol * float(strict(objective).size), float(whole(objective).size)
        bound = _bound(answer, sign, (sign * own.problem.objective.expr).is_nonneg())
        noise = _noise(objective, conditions, ruler)
        vanishes = ruler.vanishes(objective)
        optimum = Optimum(answer.certificate, sign * answer.value, bound, noise, near, unfitted, vanishes, tol)

        _put(plain, best | values)
        of_given = [c for c in within if all(v.name() in values for v in c.excess.variables())]
        if not _breaches(of_given, [ruler(c.excess).size for c in of_given], ruler):  # or else no value is best
            _put(plain, values | _completed(own, values, best))
        breaches = _breaches(conditions, sizes, ruler)
        value, noise = np.inf, 0.0
        if not any(breach.name == DOMAIN and breach.share > tol for breach in breaches):
            with suppress(ValueError, np.linalg.LinAlgError):
                value, noise = float(value_of(objective)), _noise(objective, conditions, ruler)
        return optimum.grade(np.inf if np.isnan(value) else value, noise, breaches).rescaled(sign)


def _require_gradable(formulation: Formulation) -> None:
    require_convex_objective(formulation.problem.objective)
    for name, constraint in formulation.constraints.items():
        require_convex(name, constraint)
    for name, variable in formulation.variables.items():
        if variable.is_complex() or variable.attributes["sparsity"]:
            raise ValueError(f"cr.certify takes real, dense variables, and {name!r} is not. Write it with such ones.")
    if any(map(_has_indicator, [formulation.problem.objective, *formulation.constraints.values()])):
        raise ValueError("cr.certify cannot name what an indicator hides. Write its constraints as constraints.")


def _has_indicator(item: Any) -> bool:
    return isinstance(item, indicator) or any(map(_has_indicator, item.args))


def _checked(values: Any, variables: Mapping[str, cp.Variable]) -> dict[str, Array]:
    """The values in their variables' shapes. Axes of length 1 do not matter."""
    known = f"The variables are {shortlist([*variables])}."
    if not isinstance(values, Mapping) or not values:
        raise (ValueError if isinstance(values, Mapping) else TypeError)(
            f"cr.certify needs a dict with the value of at least one variable, by name. {known}"
        )
    checked = {}
    for key, value in values.items():
        if (name := key.name() if isinstance(key, cp.Variable) else key) not in variables:
            raise ValueError(f"There is no variable {name!r}. {known}")
        array, shape = np.zeros((), object), variables[name].shape
        with suppress(ValueError):  # a ragged list
            array = np.asarray(value.toarray() if sparse.issparse(value) else value)
        if array.dtype.kind not in "fiub":
            raise TypeError(f"The value of {name!r} must be real numbers; got {type(value).__name__}.")
        if array.squeeze().shape != tuple(length for length in shape if length != 1):
            raise ValueError(f"The value of {name!r} has shape {array.shape}, and the variable has shape {shape}.")
        if not np.isfinite(array).all() or np.ma.is_masked(value):
            raise ValueError(
                f"The value of {name!r} has missing (NaN) or infinite entries. Give finite numbers, or leave {name!r} "
                "out to have it take its best value."
            )
        checked[name] = array.astype(float).reshape(shape)
    return checked


def _put(variables: Mapping[str, cp.Variable], values: Mapping[str, Array]) -> None:
    for name, variable in variables.items():
        variable.save_value(values[name])


def _conditions(solved: Formulation) -> Iterator[Condition]:
    for name, constraint in solved.constraints.items():
        priced = isinstance(constraint, PRICED) and constraint.dual_value is not None
        for excess in _excesses(constraint):
            yield Condition(name, excess, np.abs(constraint.dual_value).reshape(excess.shape) if priced else 0.0)
    for name, v in solved.variables.items():
        held = [attribute for attribute, value in v.attributes.items() if value is not None and value is not False]
        constraints = v.domain + ([v == v.T] if v.ndim == 2 and v.is_symmetric() and v.size > 1 else [])
        constraints += [cp.upper_tri(v) == 0] if v.attributes["diag"] and v.size > 1 else []
        yield from (Condition(f"{name} ({', '.join(held)})", e) for c in constraints for e in _excesses(c))


def _excesses(constraint: Any) -> list[cp.Expression]:
    """Expressions that are all at most zero exactly where the constraint holds."""
    kinds, args = cp.constraints, constraint.args
    if isinstance(constraint, kinds.Inequality | kinds.NonPos):
        return [constraint.expr]
    if isinstance(constraint, kinds.NonNeg):
        return [-constraint.expr]
    if isinstance(constraint, kinds.Equality | kinds.Zero):
        return [constraint.expr, -constraint.expr]
    if isinstance(constraint, kinds.SOC):
        return [cp.norm(args[1], 2, axis=constraint.axis if args[1].ndim == 2 else None) - args[0]]
    if isinstance(constraint, kinds.PSD):
        return [cp.lambda_max(-(args[0] + args[0].T) / 2)]
    if isinstance(constraint, kinds.ExpCone):
        return [args[0] + cp.rel_entr(args[1], args[2])]
    raise ValueError(
        f"cr.certify cannot measure a {type(constraint).__name__} constraint. Write it with <=, >= or ==, and atoms."
    )


def _bound(answer: Answer, sign: float, nonnegative: bool) -> float:
    """The proved lower bound of sign·objective. A library's dual has its primal's proof, whose value is opposite."""
    primal, dual = answer.certificate.primal_objective, answer.certificate.dual_objective
    turn = -sign if abs(answer.value + primal) < abs(answer.value - primal) else sign
    return max(min(turn * primal, turn * dual), 0.0 if nonnegative else -np.inf)


def _noise(objective: cp.Expression, conditions: list[Condition], ruler: Ruler) -> float:
    """The rounding error of the Lagrangian: that of the objective, and of each constraint at its price."""
    priced = [np.nansum(c.price * ruler(c.excess).terms) for c in conditions if np.any(c.price)]
    return EPS / 2 * float(ruler(objective).terms + sum(priced))


def _breaches(conditions: list[Condition], sizes: list[Array], ruler: Ruler) -> list[Breach]:
    """The worst of each constraint that fails by more than rounding, relative to its size at the optimum."""
    found: dict[str, Breach] = {}
    for (name, expression, price), size in zip(conditions, sizes, strict=True):
        excess = np.nan_to_num(value_of(expression), nan=np.inf, posinf=np.inf)
        over = np.maximum(excess - ROUNDING * np.nan_to_num(ruler(expression).terms, posinf=0.0), 0.0)
        if over.any():
            share = np.where(over > 0, np.where(over < size, over / size, 1.0), 0.0).max()
            numbers = np.array([excess.max(), share, np.nansum(price * over)])
            found[name] = Breach(name, *np.maximum(numbers, found[name][1:] if name in found else 0.0).tolist())
    return list(found.values())


def _completed(formulation: Formulation, values: dict[str, Array], best: dict[str, Array]) -> dict[str, Array]:
    """The best values of the variables that are left out. ``best`` has those of the optimum."""
    free = {name: v for name, v in formulation.variables.items() if name not in values}
    fixed = {id(formulation.variables[name]): cp.Constant(value) for name, value in values.items()}
    with suppress(ConvergenceError):
        return _best_given(formulation, fixed) if free else {}
    # A huge offset in y can defeat that solve, so seek the steps from the optimum, which have none.
    origins = {name: best[name] for name, v in free.items() if not v.num_attributes}
    steps = _best_given(formulation, fixed | {id(free[name]): free[name] + start for name, start in origins.items()})
    return {name: step + origins.get(name, 0.0) for name, step in steps.items()}


def _best_given(formulation: Formulation, swap: dict[int, cp.Expression]) -> dict[str, Array]:
    """The optimum after a substitution. If nothing is feasible, the best of the points that break the least in sum."""
    stated = formulation.problem.objective
    parts = stated.expr.args if isinstance(stated.expr, AddExpression) else [stated.expr]
    varying = [part for part in (part.tree_copy(swap) for part in parts) if part.variables()]
    objective = type(stated)(sum(varying))  # a large constant would hide the gap of the rest
    constraints = [c for c in (c.tree_copy(swap) for c in formulation.constraints.values()) if c.variables()]

    def solved(objective: cp.Minimize | cp.Maximize, constraints: list[cp.Constraint]) -> dict[str, Array]:
        problem = cp.Problem(objective, constraints)
        solve(problem)
        return {v.name(): value_of(v) for v in problem.variables()}

    with suppress(InfeasibleError, *[ConvergenceError] * bool(constraints)):  # they may conflict by mere rounding
        return solved(objective, constraints)
    excesses = [excess for constraint in constraints for excess in _excesses(constraint)]
    solved(cp.Minimize(sum(cp.sum(cp.pos(excess)) for excess in excesses)), [])
    rounding = [ROUNDING / 2 * np.nan_to_num(Ruler(1.0)(excess).terms, posinf=0.0) for excess in excesses]
    return solved(objective, [e <= value_of(e).clip(min=0) + room for e, room in zip(excesses, rounding, strict=True)])
