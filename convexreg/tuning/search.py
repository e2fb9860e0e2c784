"""The grid search."""

from collections.abc import Iterator
from itertools import product
from time import perf_counter
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing
from tqdm import tqdm

from .. import thresholds
from ..arrays import Array
from ..display import for_stdout
from ..estimators.support_vectors import SVR
from ..fitting.refitter import binding_level
from ..threads import own_threads
from .callbacks import Watched, has_callbacks
from .cv_results import Outcomes, cv_results, log_line, report_failures
from .families import families_of, is_number, last_step
from .folds import Arguments, Shared, fit_whole
from .scoring import SINGLE, Metric, is_several, metrics_of, routed_metadata, weights_by_metric
from .selection import Scored
from .tasks import Outcome, Scoring, evaluate

ONE_STANDARD_ERROR = "1se"
THREAD_WORK = 20_000  # rows over all fits, below which starting the threads takes longer than the search


class GridSearch(GridSearchCV):
    """``GridSearchCV`` that shares kernel values between fits, and starts each fit from a neighbour's answer.

    It takes the same arguments and gives the same attributes. The saving applies to convexreg's estimators
    and to a ``Pipeline`` that ends in one. Every fit is certified, and scores are those of independent fits.

    Parameters
    ----------
    estimator, param_grid, scoring, cv, pre_dispatch, error_score, return_train_score
        As in ``sklearn.model_selection.GridSearchCV``.
    refit : bool, str or function
        As there, and "1se" picks the simplest candidate within one standard error of the best.
    n_jobs : int, optional
        By default all the cores, on threads or on the joblib backend in force. A tiny search uses one.
    verbose : int
        If positive, show a progress bar, and print ``ties_`` and ``edges_``. From 2, also print a line for each
        fit, and from 3 its scores.

    Attributes
    ----------
    cv_results_, best_estimator_, best_params_, best_score_, best_index_, scorer_, n_splits_, refit_time_
        As in ``GridSearchCV``. Of candidates that tie, the first in the grid wins.
    ties_ : list of str
        Each set of candidates that tie, with the reason, from the best down.
    edges_ : list of str
        Each parameter whose best value is at an end of its grid.

    Examples
    --------
    >>> import numpy as np
    >>> import convexreg as cr
    >>> X = np.random.RandomState(0).uniform(-3, 3, (40, 1))
    >>> search = cr.GridSearch(cr.SVR(gamma=0.5), {"C": [0.01, 10, 100]}).fit(X, np.sin(X[:, 0]))
    >>> search.best_params_, search.cv_results_["rank_test_score"].tolist()
    ({'C': 10}, [3, 1, 1])
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, choose one, and fit it to all the rows.

        ``params`` may hold ``groups`` for the splitter, and anything for the estimator's ``fit``, such as
        ``sample_weight`` or a Pipeline's ``step__sample_weight``. ``sample_weight`` also weighs the scores.
        """
        if not has_callbacks(self):
            return self._search(X, y, params, Watched())
        from sklearn.callback import with_callbacks

        @with_callbacks
        def watched(search: Self) -> Self:
            root = Watched(search, search._init_callback_context(max_subtasks=1 + bool(search.refit)))
            with root.running(None, X, y, params.get("sample_weight")):
                return search._search(X, y, params, root)

        return watched(self)

    def _search(self, X: Any, y: Any, params: dict[str, Any], root: Watched) -> Self:
        if self.error_score != "raise" and not is_number(self.error_score):
            raise ValueError(f"error_score must be 'raise' or a number; got {self.error_score!r}.")
        metrics = metrics_of(self.estimator, self.scoring)
        if is_several(self.scoring):
            self._deciding_metric(list(metrics))
        X, y = indexable(X, y)
        inputs, splits = self._split(X, y, params, metrics)
        candidates = list(ParameterGrid(self.param_grid))
        if not candidates or not splits:
            raise ValueError("There is nothing to fit: param_grid has no candidates, or cv gave no splits.")
        scoring_rules = Scoring(metrics, self.return_train_score, self.error_score == "raise", get_config())
        task = root.subtask("search", max_subtasks=len(candidates) * len(splits), sequential_subtasks=False)
        with task.running():
            outcomes = self._evaluate(candidates, inputs, splits, scoring_rules, task)
        report_failures(candidates, outcomes, self.error_score)

        returned = [name for row in outcomes for outcome in row for name in outcome.scores.get("test", ())]
        names = list(metrics) if is_several(self.scoring) else list(dict.fromkeys(returned)) or [SINGLE]
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.multimetric_ = is_several(self.scoring) or names != [SINGLE]
        scorers = {name: metric.scorer for name, metric in metrics.items()}
        self.scorer_ = scorers if is_several(self.scoring) else scorers[SINGLE]
        self.n_splits_ = len(splits)
        sides = ["test", "train"] if self.return_train_score else ["test"]
        missing = np.nan if scoring_rules.raises else self.error_score
        self.cv_results_ = cv_results(candidates, outcomes, names, sides, missing)
        self._conclude(self._deciding_metric(names) if self.multimetric_ else SINGLE, outcomes, inputs, root)
        return self

    def _split(
        self, X: Any, y: Any, params: dict[str, Any], metrics: dict[str, Metric]
    ) -> tuple[Arguments, list[tuple[Array, Array]]]:
        """Hand each of ``params`` to the estimator, the splitter or the scorer, as GridSearchCV does."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            for_fit, for_split = routed.estimator.fit, routed.splitter.split
            for_score = routed_metadata(self.estimator, self.scoring, routed.scorer.score)
        else:
            for_fit = {name: value for name, value in params.items() if name != "groups"}
            for_split = {"groups": params.get("groups")}
            for_score = weights_by_metric(self.estimator, metrics, params.get("sample_weight"))
        splits = check_cv(self.cv, y, classifier=is_classifier(self.estimator)).split(X, y, **for_split)
        inputs = Arguments(X, y, dict(for_fit), for_score)
        return inputs, [(_positions(train), _positions(test)) for train, test in splits]

    def _evaluate(
        self,
        candidates: list[dict[str, Any]],
        inputs: Arguments,
        splits: list[tuple[Array, Array]],
        scoring_rules: Scoring,
        task: Watched,
    ) -> Outcomes:
        families = families_of(self.estimator, candidates)

        watched: list[dict[int, Watched]] = [{} for _ in splits]
        if task.context is not None:  # made beforehand, since the tree must not grow while a worker's copy is pickled
            for number, (place, split) in enumerate(product(range(len(candidates)), range(len(splits)))):
                watched[split][place] = task.subtask("candidate-split-evaluation", task_id=number)

        def tasks() -> Iterator[Any]:
            for family in families:  # one after another, so that few kernel matrices are held at a time
                shared = Shared(family, inputs)
                for (train, test), fits in zip(splits, watched, strict=True):
                    yield delayed(evaluate)(shared, train, test, scoring_rules, fits)

        n_fits = len(candidates) * len(splits)
        n_jobs = self.n_jobs or _automatic_jobs(len(splits[0][0]), n_fits)
        return_as = "generator" if get_active_backend(prefer="threads")[0].supports_return_generator else "list"
        parallel = Parallel(n_jobs, prefer="threads", pre_dispatch=self.pre_dispatch, return_as=return_as)
        outcomes: list[list[Outcome]] = [[] for _ in candidates]
        progress = tqdm(total=n_fits, desc="GridSearch", unit=" fits", disable=not self.verbose)
        with own_threads, progress as bar:  # threadpoolctl may not let a worker thread limit BLAS
            for found in parallel(tasks()):
                for place, outcome in found.items():
                    if self.verbose > 1:
                        line = log_line(candidates[place], len(outcomes[place]), len(splits), outcome, self.verbose > 2)
                        bar.write(for_stdout(line))
                    outcomes[place].append(outcome)
                bar.update(len(found))
        return outcomes

    def _deciding_metric(self, names: list[str]) -> str | None:
        """Which of several metrics picks the winner, if one does."""
        if not self.refit or callable(self.refit):
            return None
        if self.refit not in names:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key or a callable to refit the "
                f"winner. So refit must be one of {names}, a function of cv_results_, or False; got {self.refit!r}."
            )
        return str(self.refit)

    def _conclude(self, metric: str | None, outcomes: Outcomes, inputs: Arguments, root: Watched) -> None:
        """Set the attributes that describe the winner."""
        results, scored = self.cv_results_, None
        if metric is not None:
            scores = np.column_stack([results[f"split{k}_test_{metric}"] for k in range(self.n_splits_)])
            scored = Scored(results["params"], scores, outcomes)
        if callable(self.refit):
            self.best_index_ = _checked_index(self.refit(results), len(outcomes))
        elif scored is not None:
            simplest = self.refit == ONE_STANDARD_ERROR and not self.multimetric_
            self.best_index_ = scored.simplest_within_one_standard_error() if simplest else scored.best
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        if hasattr(self, "best_index_"):
            self.best_params_ = results["params"][self.best_index_]
        levels = {self.best_index_: self._refit(inputs, root.subtask("refit-with-best-params"))} if self.refit else {}
        self.ties_ = scored.ties(levels) if scored else []
        self.edges_ = scored.edges() if scored else []
        if self.verbose:
            for sentence in self.ties_ + self.edges_:
                print(for_stdout(sentence))

    def _refit(self, inputs: Arguments, task: Watched) -> float:
        """Fit the winner to all the rows, and return the C above which it would not change."""
        estimator = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        began = perf_counter()
        model = last_step(estimator)
        swapped = isinstance(model, SVR) and model.solver == "auto" and model.max_iter in (-1, None)
        if swapped:  # the route that was scored, which also spares importing CVXPY
            model.solver = "structured"
        fit_whole(estimator, inputs.X, inputs.y, inputs.fit_parameters, task)
        if swapped:
            model.solver = "auto"
        self.best_estimator_, self.refit_time_ = estimator, perf_counter() - began
        if hasattr(estimator, "feature_names_in_"):
            self.feature_names_in_ = estimator.feature_names_in_
        if not isinstance(model, SVR):
            return np.inf
        return binding_level(model.result_.model, model.result_.beta, model.result_.data.weight)


def _positions(rows: Any) -> Array:
    rows = np.asarray(rows)
    return rows.nonzero()[0] if rows.dtype == bool else rows


def _automatic_jobs(n_rows: int, n_fits: int) -> int:
    if not getattr(get_active_backend(prefer="threads")[0], "uses_threads", False):
        return -1  # the user chose processes or a cluster
    if n_rows < thresholds.THREAD_ROWS or n_rows * n_fits < THREAD_WORK:
        return 1
    with own_threads:
        return own_threads.share()


def _checked_index(index: Any, n_candidates: int) -> int:
    if not isinstance(index, int | np.integer):
        raise TypeError(
            f"best_index_ returned is not an integer: refit must return a candidate's place; got {index!r}."
        )
    if not 0 <= index < n_candidates:
        raise IndexError(f"best_index_ index out of range: refit returned {index}, for {n_candidates} candidates.")
    return int(index)
