"""Choosing among scored candidates, and what the user should know about the choice."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..lazy import cached_property
from .cv_results import Outcomes, first_equals
from .families import FLEXIBILITY, is_number

NATURAL_ENDS = {"l1_ratio": 1, "nu": 1, "degree": 1, "order": 1}  # like zero, these have nothing beyond them


def _short(name: str) -> str:
    return name.rpartition("__")[2]


def _shown(value: Any) -> str:
    return f"{value:g}" if is_number(value) else repr(value)


def _level(value: Any) -> Any:
    """A tube's two sides are as flexible as their mean."""
    return sum(value) / 2 if isinstance(value, tuple) and len(value) == 2 and all(map(is_number, value)) else value


@dataclass(frozen=True)
class Scored:
    """The candidates, with their scores on each fold by the metric that decides."""

    candidates: list[dict[str, Any]]
    scores: Array
    outcomes: Outcomes

    @cached_property
    def mean(self) -> Array:
        """The mean score, which is the lowest possible for a candidate that failed."""
        mean = self.scores.mean(axis=1)
        return np.where(np.isnan(mean), -np.inf, mean)

    @property
    def best(self) -> int:
        """The first candidate with the highest mean score."""
        return int(self.mean.argmax())

    @cached_property
    def groups(self) -> list[list[int]]:
        """The sets of candidates that tie, from the best down."""
        first = first_equals(self.scores)
        fitted = np.array([not any(o.fit_error or o.score_error for o in row) for row in self.outcomes])
        groups = [np.flatnonzero(fitted & (first == place)).tolist() for place in np.unique(first)]
        return sorted((group for group in groups if len(group) > 1), key=lambda group: -self.mean[group[0]])

    def _values(self, name: str) -> list[Any]:
        return sorted({c[name] for c in self.candidates if is_number(c.get(name))})

    def simplest_within_one_standard_error(self) -> int:
        """Of the candidates that the folds cannot tell from the best, the least flexible."""
        n_folds = self.scores.shape[1]
        if n_folds < 2:
            raise ValueError("refit='1se' needs at least 2 splits, to estimate a standard error from.")
        error = np.nan_to_num(self.scores[self.best].std(ddof=1) / n_folds**0.5)
        near = np.flatnonzero(self.mean >= self.mean[self.best] - error).tolist()
        return min(near, key=lambda place: (self._flexibility(self.candidates[place]), -self.mean[place]))

    def _flexibility(self, candidate: dict[str, Any]) -> float:
        """The sum over the parameters of the value's place on its grid, from 0 (stiffest) to 1."""
        total = 0.0
        for name, value in candidate.items():
            if _short(name) in FLEXIBILITY and is_number(level := _level(value)):
                levels = [_level(other.get(name)) for other in self.candidates]
                values = sorted(set(filter(is_number, levels)))[:: FLEXIBILITY[_short(name)]]
                total += values.index(level) / max(len(values) - 1, 1)
        return round(total, 9)

    def edges(self) -> list[str]:
        """A sentence for each parameter whose best value is the first or the last that was tried."""
        tied = next((group for group in self.groups if self.best in group), [])
        sentences = []
        for name, value in self.candidates[self.best].items():
            values = self._values(name)
            if not is_number(value) or len(values) < 2 or value not in (values[0], values[-1]):
                continue
            if value not in (0, NATURAL_ENDS.get(_short(name))) and name not in self._differing(tied):
                end, beyond = ("smallest", "smaller") if value == values[0] else ("largest", "larger")
                sentences.append(
                    f"The best {name}, {_shown(value)}, is the {end} on the grid: a {beyond} one may be better."
                )
        return sentences

    def ties(self, level_on_all_rows: dict[int, float]) -> list[str]:
        """A sentence for each set of tied candidates, given the binding level of the refitted one."""
        sentences = []
        for group in self.groups:
            differing = self._differing(group)
            first = self.candidates[group[0]]
            what = " and ".join(f"{name} = {', '.join(self._settings(name, group))}" for name in differing)
            shared = ", ".join(f"{name} = {_shown(value)}" for name, value in first.items() if name not in differing)
            level = min(level_on_all_rows.get(place, np.inf) for place in group)
            sentences.append(
                f"{what or 'Repeated candidates'} tie{f' at {shared}' * bool(shared)}: "
                f"{self._reason(group, differing, level)}."
            )
        return sentences

    def _settings(self, name: str, group: list[int]) -> list[str]:
        candidates = [self.candidates[place] for place in group]
        return list(dict.fromkeys(_shown(c[name]) if name in c else "its default" for c in candidates))

    def _differing(self, group: list[int]) -> list[str]:
        names = dict.fromkeys(name for place in group for name in self.candidates[place])
        return [name for name in names if len(self._settings(name, group)) > 1]

    def _reason(self, group: list[int], differing: list[str], level_on_all_rows: float) -> str:
        outcomes = [outcome for place in group for outcome in self.outcomes[place]]
        if all(outcome.constant for outcome in outcomes):
            return "the model is a constant in every fold"
        level = max(outcome.binding_level for outcome in outcomes)
        if "C" not in map(_short, differing) or np.isinf(level):
            return "the scores are the same in every fold"
        on_all_rows = f"{level_on_all_rows:.3g} on all the rows, nor above " if level_on_all_rows < np.inf else ""
        return f"C does not bind above {on_all_rows}{level:.3g} in any fold"
