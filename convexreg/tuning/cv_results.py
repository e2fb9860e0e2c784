"""The outcomes of all folds as ``cv_results_``, with ties settled and failures reported."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from ..arrays import Array
from ..errors import warn
from .tasks import Outcome

Outcomes = list[list[Outcome]]  # by candidate, then by fold

SAME_SCORE = 1e-10  # relative; two routes to one optimum differ by less, and no certificate resolves as much
MAX_REPORTED = 10  # different errors in one message


def report_failures(candidates: list[dict[str, Any]], outcomes: Outcomes, error_score: Any) -> None:
    """Warn of the fits and scores that failed, naming their candidates. Raise if every fit did.

    The words are GridSearchCV's, so that a user's filters for its warnings go on working.
    """
    pairs = [(candidate, outcome) for candidate, row in zip(candidates, outcomes, strict=True) for outcome in row]
    unfitted = [(candidate, outcome.fit_error) for candidate, outcome in pairs if outcome.fit_error]
    unscored = [(candidate, outcome.score_error) for candidate, outcome in pairs if outcome.score_error]
    consequence = f"The score on these train-test partitions for these parameters will be set to {error_score}."
    advice = "error_score='raise' shows the traceback."
    if len(unfitted) == len(pairs):
        total = f"All the {len(pairs)} fits failed. It is likely that your model is misconfigured;"
        raise ValueError(f"{total} {advice}\n{_listing(unfitted)}")
    if unfitted:
        total = f"{len(unfitted)} fits failed out of a total of {len(pairs)}."
        warn(f"{total} {consequence} {advice}\n{_listing(unfitted)}", FitFailedWarning)
    if unscored:
        warn(f"Scoring failed for {len(unscored)} fits. {consequence} {advice}\n{_listing(unscored)}", UserWarning)


def log_line(candidate: dict[str, Any], split: int, n_splits: int, outcome: Outcome, with_scores: bool) -> str:
    """The line that GridSearchCV prints for a fit when ``verbose`` is 2, or with the scores when it is 3."""
    words = [f"[CV {split + 1}/{n_splits}] END", ", ".join(f"{k}={candidate[k]}" for k in sorted(candidate)) + ";"]
    for name, test in outcome.scores.get("test", {}).items() if with_scores else ():
        train = outcome.scores.get("train", {}).get(name)
        words.append(f"{name}={test:.3f}" if train is None else f"{name}=(train={train:.3f}, test={test:.3f})")
    words += ["failed;"] * bool(outcome.fit_error or outcome.score_error)
    return " ".join([*words, f"total time={outcome.fit_time + outcome.score_time:.1f}s"])


def _listing(failures: list[tuple[dict[str, Any], str]]) -> str:
    first = {error: candidate for candidate, error in reversed(failures)}
    counts = Counter(error for _, error in failures).most_common(MAX_REPORTED)
    return "\n".join(
        f"{count} fits failed with the following error, the first with {first[error]}: {error}"
        for error, count in counts
    )


def first_equals(scores: Array) -> Array:
    """For each candidate, the first one whose score on every fold is the same but for rounding."""
    first = np.arange(len(scores))
    usable = np.flatnonzero(np.isfinite(scores).all(axis=1))
    for place in usable:
        if first[place] == place:
            later = usable[(usable > place) & (first[usable] == usable)]
            distance = np.abs(scores[later] - scores[place]).max(axis=1)
            first[later[distance <= SAME_SCORE * np.abs(scores[place]).max()]] = place
    return first


def cv_results(
    candidates: list[dict[str, Any]], outcomes: Outcomes, metrics: list[str], sides: list[str], missing: float
) -> dict[str, Any]:
    """GridSearchCV's table. Candidates that tie get the very same scores, and so the same rank."""
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        results |= _moments(name, np.array([[getattr(outcome, name) for outcome in row] for row in outcomes]))
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        results[f"param_{name}"] = _parameter_column(name, candidates)
    results["params"] = candidates
    for metric in metrics:
        for side in sides:
            scores = np.array([[o.scores.get(side, {}).get(metric, missing) for o in row] for row in outcomes], float)
            scores = scores[first_equals(scores)]
            results |= {f"split{k}_{side}_{metric}": column for k, column in enumerate(scores.T)}
            results |= _moments(f"{side}_{metric}", scores)
            mean = results[f"mean_{side}_{metric}"]
            if not np.isfinite(mean).all():
                warn(f"One or more of the {side} scores are non-finite: {mean}", UserWarning)
            if side == "test":
                ranks = rankdata(np.where(np.isnan(mean), np.inf, -mean), method="min")
                results[f"rank_test_{metric}"] = ranks.astype(np.int32)
    return results


def _moments(name: str, values: Array) -> dict[str, Array]:
    with np.errstate(invalid="ignore"):
        return {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}


def _parameter_column(name: str, candidates: list[dict[str, Any]]) -> np.ma.MaskedArray:
    """The parameter's values, masked for the candidates that do not set it."""
    values = {place: candidate[name] for place, candidate in enumerate(candidates) if name in candidate}
    numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in values.values())
    column = np.ma.masked_all(len(candidates), np.array(list(values.values())).dtype if numeric else object)
    for place, value in values.items():
        column[place] = value
    return column
