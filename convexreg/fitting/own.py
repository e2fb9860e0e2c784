"""The fit of a formulation that the user wrote. It keeps arrays alone, since CVXPY's objects do not pickle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import cvxpy as cp
import numpy as np

from ..arrays import Array, Matrix, Numbers
from ..certificates.certificate import FEASIBILITY, Certificate
from ..certificates.cone import ROUNDING
from ..constraints.constraint_set import Named
from ..data import Data
from ..formulations.duality.multipliers import is_equation, is_inequality
from ..formulations.formulation import Formulation, load
from ..formulations.trees import identity, kind, signed_terms, value_of
from ..lazy import cached_property
from .prices import price
from .result import NO_ROWS, Price
from .ruler import Ruler

CHANGED = (
    "formulate() now gives another problem than it did in fit, so it depends on something besides the parameters and "
    "the rows. Fit again."
)


@dataclass(frozen=True)
class OwnFit:
    """The certified ``values`` and ``multipliers`` by name, and the ``function`` that predicts from them."""

    function: Callable[[Matrix], Array]
    certificate: Certificate
    values: dict[str, Array]
    multipliers: dict[str, Any]
    prices: tuple[Price, ...]
    data: Data

    def with_rows(self) -> Self:
        """This fit, after a check that it holds its training rows as they were."""
        if not len(self.data.y):
            raise ValueError(NO_ROWS)
        self.data.require_unchanged()
        return self

    @cached_property
    def residual(self) -> Array:
        """r = y − f(x), with a column for each of several curves."""
        return (self.data.y - self.function(self.data.X).T).T

    def loaded_into(self, formulation: Formulation) -> Formulation:
        """The same problem, stated again, with this answer. Variables without names are matched by their order."""
        values = dict(zip(formulation.variables, self.values.values(), strict=False))
        fits = all(name in values and values[name].shape == x.shape for name, x in formulation.variables.items())
        if not fits or list(formulation.constraints) != list(self.multipliers):
            raise ValueError(CHANGED)
        load(formulation, values, self.multipliers, certified=True)
        before: list[Numbers] = [self.certificate.primal_objective, *(each.slack for each in self.prices)]
        now = [formulation.problem.value, *(each.slack for each in prices_of(formulation))]
        rounding = FEASIBILITY * self.certificate.scale
        if not all(np.allclose(a, b, 1e-6, rounding, equal_nan=True) for a, b in zip(before, now, strict=True)):
            raise ValueError(CHANGED)
        return formulation


def label_data(formulation: Formulation, **arrays: Matrix) -> Formulation:
    """Let the constants that are these arrays print under their names."""
    names = {identity(cp.Constant(array)): name for name, array in arrays.items() if np.prod(array.shape) > 1}
    taken = {leaf.name() for leaf in formulation.problem.variables()}
    for constant in formulation.problem.constants():
        if constant.size > 1 and (name := names.get(identity(constant))) and name not in taken:
            constant.set_label(name)
    return formulation


def require_named_intercept(formulation: Formulation) -> None:
    """Refuse an intercept that the prediction X @ w + b would leave out, or a ``b`` that is no intercept."""
    w, b, problem = formulation.variables.get("w"), formulation.variables.get("b"), formulation.problem
    if w is None:
        return
    if b is not None and b.size != np.prod(w.shape[1:]):
        raise ValueError("The variable 'b' must be the intercept of X @ w + b. Rename it, or override predict_from.")
    beside = [names for part in (problem.objective, *problem.constraints) for names in _added_to_product(part, w)]
    if b is None and beside and (always := set.intersection(*beside)):
        raise ValueError(
            f"The variable {min(always)!r} is added to X @ w as an intercept is, but the prediction is X @ w + b. "
            "Name it 'b', or override predict_from(values, X)."
        )


def _added_to_product(item: Any, w: cp.Variable) -> Iterator[set[str]]:
    """For each product of a matrix with w, the scalar variables that are in the same sum, with the same sign."""
    terms = signed_terms(item) if isinstance(item, cp.Expression) else [(1, item)]
    for sign, term in terms:
        if kind(term) == "mulexpression" and term.args[0].ndim == 2 and term.args[1] is w:
            yield {x.name() for own, x in terms if own == sign and isinstance(x, cp.Variable) and x.size == 1}
        else:
            for argument in term.args:
                yield from _added_to_product(argument, w)


def prices_of(formulation: Formulation) -> tuple[Price, ...]:
    """The slack and the price of each constraint of a solved formulation. One without two sides has none."""
    found = []
    for name, constraint in formulation.constraints.items():
        item = Named(name, constraint)
        if not (is_equation(constraint) or is_inequality(constraint)):
            found.append(price(item, np.full(1, np.nan), np.ones(1, bool), np.full(1, np.nan)))
            continue
        excess = -constraint.expr if isinstance(constraint, cp.NonNeg) else constraint.expr
        with np.errstate(all="ignore"):
            slack, (terms, size) = -value_of(excess), Ruler(FEASIBILITY)(excess)
        binding = is_equation(constraint) | (slack <= np.nan_to_num(ROUNDING * terms + FEASIBILITY * size, posinf=0.0))
        found.append(price(item, *(np.ravel(part, order="F") for part in (slack, binding, constraint.dual_value))))
    sense = -1.0 if isinstance(formulation.problem.objective, cp.Maximize) else 1.0
    return tuple(replace(each, sign=sense * each.sign) for each in found)
