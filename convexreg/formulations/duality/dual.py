"""From the Lagrangian to the dual problem, and from an answer to either back to the other.

Stationarity is an equation for each primal variable. Where one dual variable stands alone in it, the equation is solved
for that variable, which then leaves the problem. So w under a quadratic leaves ½‖Xᵀ(α − α*)‖², and the multiplier of a
slack's sign leaves the box α ≤ C.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ..trees import replaced, value_of
from .conjugates import Conjugate, Limit, Quadratic, Square, nonnegative
from .derivation import Derivation, vanishing
from .linear import Linear, Term
from .multipliers import Multiplier, is_inequality
from .names import unused

Part = Conjugate | Multiplier


class Dual:
    """Minimise ``objective`` under the ``limits``. Its optimal value is minus that of a primal which is minimised."""

    def __init__(self, derivation: Derivation, variables: list[cp.Variable]) -> None:
        self.derivation, self.primal_variables = derivation, variables
        self.limits: dict[str, Limit] = {}
        self._constant, self._costs = -derivation.constant, Linear(())
        self._recover: dict[int, Callable[[], Array]] = {}
        self._left: list[Part] = [*derivation.multipliers, *derivation.conjugates]
        self._owner = {part.variables[0].id: part for part in self._left}
        self._uses = Counter(_id(term) for each in derivation.coefficients.values() for term in each.terms)

        later = [x for x in derivation.variables.values() if not self._eliminate(x)]
        solved_for, self.limits = self.limits, {}
        for x in later:
            constraint = vanishing(derivation.coefficients[x.id])
            self._limit(x.name(), Limit(constraint, x))
            self._recover[x.id] = partial(_multiplier_of, constraint)
        for part in self._left:
            if isinstance(part, Conjugate):
                self._pay(part, Linear.of(part.variables[0]), part.variables[0].name())
            elif part.cone is not None:
                self._limit(f"{part.name}_{'nonneg' if part.is_comparison else 'cone'}", part.cone)
        for name, limit in solved_for.items():
            self._limit(name, limit)
        self.objective = cp.Minimize((self._costs + self._constant).expression())

    def primal_values(self) -> dict[str, Array]:
        """The primal's variables, from the dual's loaded answer. One that the problem does not depend on is zero."""
        recovered = {x.name(): self._recover.get(x.id, partial(np.zeros, x.shape))() for x in self.primal_variables}
        return {name: np.array(value, float) + 0.0 for name, value in recovered.items()}

    def _limit(self, name: str, limit: Limit) -> None:
        self.limits[unused(name, self.limits)] = limit

    def _pay(self, part: Conjugate, u: Linear, name: str) -> dict[str, Limit]:
        self._costs += part.cost(u)
        limits = part.limits(u)
        for ending, limit in limits.items():
            self._limit(f"{name}_{ending}", limit)
        return limits

    def _eliminate(self, x: cp.Variable) -> bool:
        """Solve x's equation for one dual variable, if there is one to solve for and another stays."""
        coefficient = self.derivation.coefficients[x.id]
        alone = [(term, part) for term in coefficient.terms if (part := self._alone_in(term, x)) is not None]
        for term, part in sorted(alone, key=lambda pair: _preference(pair[1])):
            rest = -Linear(x.shape, tuple(each for each in coefficient.terms if each is not term))
            value = rest * term.factor.inverse
            if isinstance(part, Quadratic):
                if (undone := part.undone(term.maps[0], value)) is None:
                    continue
                value = undone
            sign = next((each for _, each in alone if isinstance(each, Multiplier) and _is_sign_of(each, x)), None)
            if type(part) is Square and part.arguments[0] is x and sign is not None and len(self._left) > 2:
                value = self._positive_part(value, sign)
            if len(self._left) > 1:
                self._substitute(x, part, value)
                return True
        return False

    def _alone_in(self, term: Term, x: cp.Variable) -> Part | None:
        """The constraint or atom whose variable this term is a multiple of, if it is on x alone, entry by entry."""
        part = self._owner.get(_id(term))
        if part is None or self._uses[_id(term)] > 1 or part.variables[0].shape != x.shape:
            return None
        if not (part.can_go if isinstance(part, Conjugate) else is_inequality(part.constraint)):
            return None
        argument = part.arguments[0]
        if isinstance(part, Quadratic):
            return part if argument is x else None
        fixed_slope = term.factor.is_nonzero and not any(scalar.parameters() for scalar in term.factor.below)
        return (
            part if not term.maps and fixed_slope and argument.is_affine() and len(argument.variables()) == 1 else None
        )

    def _positive_part(self, value: Linear, sign: Multiplier) -> Linear:
        """Under a square, x ≥ 0 leaves the positive part of the rest, and its own multiplier goes too."""
        self._left.remove(sign)
        rest = Linear(value.shape, tuple(term for term in value.terms if term.leaf is not sign.variables[0]))
        signed = {each.variables[0].id for each in self.derivation.multipliers if is_inequality(each.constraint)}
        if all(
            _id(t) in signed and not t.maps and not t.factor.above + t.factor.below and t.factor.number > 0
            for t in rest.terms
        ):
            return rest
        return Linear.of(cp.pos(rest.full()))

    def _substitute(self, x: cp.Variable, part: Part, value: Linear) -> None:
        self._left.remove(part)
        self._constant = self._constant.replacing(part.variables[0], value)
        argument: Callable[[], Array]
        if isinstance(part, Conjugate):
            limits = self._pay(part, value, x.name())

            def argument() -> Array:
                multipliers = {ending: _multiplier_of(limit.constraint) for ending, limit in limits.items()}
                return part.argument(value_of(value.full()), multipliers)

        else:  # the multiplier of its sign is the room that the constraint leaves
            assert part.cone is not None
            constraint = nonnegative(value)
            self._limit(x.name() if _is_sign_of(part, x) else part.name, Limit(constraint, part.cone.price))

            def argument() -> Array:
                return -part.sign * _multiplier_of(constraint)

        self._recover[x.id] = lambda: _solved_for(x, part.arguments[0], argument(), self._slope(x, part))

    def _slope(self, x: cp.Variable, part: Part) -> float:
        if part.arguments[0] is x:
            return 1.0
        (term,) = (each for each in self.derivation.coefficients[x.id].terms if each.leaf is part.variables[0])
        return float((Linear.of() * term.factor).expression().value) * (
            part.sign if isinstance(part, Multiplier) else 1
        )


def _id(term: Term) -> int:
    return term.leaf.id if isinstance(term.leaf, cp.Variable) else -1


def _preference(part: Part) -> int:
    """A smooth atom first, since it leaves no constraint. Then a sign, a bound, and a norm."""
    if isinstance(part, Conjugate):
        return 0 if part.smooth else 3
    return 1 if isinstance(part.arguments[0], cp.Variable) and part.sign < 0 else 2


def _is_sign_of(part: Multiplier, x: cp.Variable) -> bool:
    return part.arguments[0] is x and part.sign < 0


def _multiplier_of(constraint: Any) -> Array:
    return np.reshape(constraint.dual_value, constraint.shape)


def _solved_for(x: cp.Variable, argument: cp.Expression, value: Array, slope: float) -> Array:
    """The x at which slope·x + constant has this value."""
    return (value - value_of(replaced(argument, {x.id: cp.Constant(np.zeros(x.shape))}))) / slope
