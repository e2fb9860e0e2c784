"""Candidates grouped into families, whose members differ only in the objective and so share their kernel."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..estimators.regressor import Regressor
from ..lazy import cached_property
from ..model import Model
from ..parameters import OBJECTIVE_PARAMETERS

# The way in which each parameter makes a model more flexible: 1 by rising, and -1 by falling.
FLEXIBILITY = {"C": 1, "gamma": 1, "degree": 1, "nu": 1, "order": 1, "n_knots": 1, "n_components": 1}
FLEXIBILITY |= {"alpha": -1, "epsilon": -1, "sigma": -1, "l1_ratio": -1}
CHANGE_DESIGN = ("alpha", "l1_ratio")  # by being zero


def is_number(value: Any) -> bool:
    """Whether a parameter's value has a place on a scale."""
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Family:
    """An estimator with the shared parameters set, and each member's own ones under its place in the grid.

    Members are in the order of fitting, the stiffest first. Their parameters are those of the last step.
    """

    estimator: Any
    members: dict[int, dict[str, Any]]

    @property
    def last(self) -> Any:
        """The last step."""
        return last_step(self.estimator)

    @property
    def is_ours(self) -> bool:
        """Whether the fit may be taken in steps. A user's subclass may override ``fit`` or ``predict``."""
        return isinstance(self.last, Regressor) and type(self.last).__module__.startswith("convexreg.")

    @cached_property
    def models(self) -> dict[int, Model | ValueError | TypeError]:
        """Each member's model, or what is wrong with its parameters."""
        models: dict[int, Model | ValueError | TypeError] = {}
        for place, parameters in self.members.items():
            try:
                models[place] = self.last.with_params(**parameters).to_model()
            except (ValueError, TypeError) as error:
                models[place] = error
        return models


def last_step(estimator: Any) -> Any:
    """The estimator that ends a Pipeline, or the estimator itself."""
    return estimator.steps[-1][1] if type(estimator) is Pipeline else estimator


def prefix_of(estimator: Any) -> str:
    """What the names of the last step's parameters begin with."""
    return f"{estimator.steps[-1][0]}__" if type(estimator) is Pipeline else ""


def families_of(estimator: Any, candidates: list[dict[str, Any]]) -> list[Family]:
    """Group the candidates. An unknown parameter name raises here, before anything is fitted."""
    prefix = prefix_of(estimator)
    own_names = {prefix + name: name for name in OBJECTIVE_PARAMETERS}
    groups: dict[object, dict[int, dict[str, Any]]] = {}
    for place, candidate in enumerate(candidates):
        own = {own_names[name]: value for name, value in candidate.items() if name in own_names}
        shared = [(name, _identity(value)) for name, value in candidate.items() if name not in own_names]
        zeros = [name for name in CHANGE_DESIGN if is_number(own.get(name)) and own[name] == 0]
        groups.setdefault((*shared, *own, *zeros), {})[place] = own
    families = []
    for members in groups.values():
        first = clone(candidates[min(members)], safe=False)
        order = sorted(members.items(), key=lambda member: _fitting_order(member[1]))
        families.append(Family(clone(estimator).set_params(**first), dict(order)))
    return families


def _identity(value: Any) -> object:
    return (type(value), value) if isinstance(value, str | Real) else id(value)


def _fitting_order(parameters: dict[str, Any]) -> list[float]:
    """C and alpha vary fastest, so that a C that has stopped binding is followed by the larger ones."""
    names = [name for name in reversed(OBJECTIVE_PARAMETERS) if name in parameters]
    return [FLEXIBILITY.get(name, 1) * parameters[name] if is_number(parameters[name]) else 0 for name in names]
