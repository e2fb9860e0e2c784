"""A formulation of your own as a scikit-learn estimator."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import cvxpy as cp
import numpy as np
import pandas as pd

from ..arrays import Array, Matrix
from ..data import Data, common_labels, shortlist, training_data
from ..fitting.answer import solve
from ..fitting.own import OwnFit, label_data, prices_of, require_named_intercept
from ..formulations.formulation import DerivedDual, Formulation
from ..inspection import intervals, tables
from ..parameters import check_parameters
from .tabular import Tabular


class Estimator(Tabular[OwnFit], ABC):
    """A subclass states its problem in ``formulate``, and is then a certified scikit-learn regressor.

    Its ``__init__`` stores each parameter under its own name, as scikit-learn asks. Parameters named ``tol`` and
    ``solver`` go to ``cr.solve``. It predicts ``X @ w + b`` from the variables of those names, unless it overrides
    ``predict_from``.

    Attributes
    ----------
    values_ : dict of str to ndarray
        Each variable at the optimum.
    coef_, intercept_
        The variables ``w`` and ``b``, if there is a ``w``.
    certificate_ : Certificate
    solver_ : str

    Examples
    --------
    >>> import cvxpy as cp, convexreg as cr
    >>> class Minimax(cr.Estimator):
    ...     def formulate(self, X, y):
    ...         w, b, t = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(name="t")
    ...         residual = y - (X @ w + b)
    ...         return cr.Formulation(cp.Minimize(t), {"above": residual <= t, "below": -residual <= t})
    >>> Minimax().fit([[0], [1], [2]], [0, 2, 0]).kkt_table()[["residual", "above", "below"]].round(9)
       residual  above  below
    0      -1.0    0.0   0.25
    1       1.0    0.5   0.00
    2      -1.0    0.0   0.25
    """

    tol: float = 1e-9
    solver: str = "auto"
    _as_fitted: Self  # a copy with the parameters of the last fit, and what ``formulate`` stored

    def __init_subclass__(cls, **options: Any) -> None:
        """scikit-learn reads from the signature of ``fit`` whether it takes weights, so that follows ``formulate``."""
        if cls.fit in (Estimator.fit, _fit_without_weights):
            cls.fit = Estimator.fit if _takes_weights(cls) else _fit_without_weights  # type: ignore[method-assign,assignment]
        super().__init_subclass__(**options)

    @abstractmethod
    def formulate(self, X: Matrix, y: Array) -> Formulation:
        """The problem for these rows, which are checked float64 arrays. A large sparse X stays sparse.

        With a further parameter ``sample_weight``, the estimator takes weights. They are ones if none are given.
        """

    def predict_from(self, values: Mapping[str, Array], X: Matrix) -> Array:
        """The predictions at X, from the variables' values by name."""
        if "w" not in values or values["w"].shape[:1] != X.shape[1:]:
            raise ValueError(
                f"{type(self).__name__} predicts X @ w + b, so it needs a variable named 'w' with an entry for each of "
                f"the {X.shape[1]} columns. Its variables are {shortlist(list(values))}. Name one so, or override "
                "predict_from(values, X)."
            )
        return X @ values["w"] + values.get("b", 0.0)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the formulation on these rows, and certify it. If that fails, the estimator is as it was."""
        if sample_weight is not None and not _takes_weights(type(self)):
            raise TypeError(f"{type(self).__name__} takes no sample_weight. Add that parameter to its formulate().")
        with self._all_or_nothing():
            return self._fit(training_data(X, y, sample_weight))

    def _fit(self, data: Data) -> Self:
        self._forget()
        self.__dict__.pop("_as_fitted", None)
        self._note_columns(data)
        formulation = self._formulation(data)
        answer = solve(formulation, self.tol, solver=self.solver)
        values = {name: np.array(v.toarray() if hasattr(v, "toarray") else v) for name, v in answer.variables.items()}
        for value in values.values():
            value.flags.writeable = False
        self._as_fitted = copy(self)
        function = partial(_predictions, self._as_fitted, values)
        self.result_ = OwnFit(function, answer.certificate, values, answer.multipliers, prices_of(formulation), data)
        if type(self).predict_from is Estimator.predict_from:
            function(data.X[:1])
            require_named_intercept(formulation)
        self.values_, self.certificate_, self.solver_ = deepcopy(values), answer.certificate, answer.solver
        if "w" in values:
            self.coef_, self.intercept_ = self.values_["w"].T, self.values_.get("b", np.zeros(()))[()]
        return self

    def _formulation(self, data: Data) -> Formulation:
        """``formulate`` gets copies, so that it cannot change the rows that the fit keeps."""
        weights = {"sample_weight": data.weight.copy()} if _takes_weights(type(self)) else {}
        stated = self.formulate(data.X.copy(), data.y.copy(), **weights)
        if isinstance(stated, cp.Problem):
            return Formulation(stated.objective, {f"constraint {k + 1}": c for k, c in enumerate(stated.constraints)})
        if not isinstance(stated, Formulation):
            raise TypeError(f"{type(self).__name__}.formulate must return a cr.Formulation; got {stated!r}.")
        return stated

    def _restated(self, data: Data | None = None) -> Formulation:
        own = self._result.with_rows().data
        return copy(self._as_fitted)._formulation(data or own)

    def predict(self, X: Any) -> Array:
        """The fitted function at the rows of X."""
        return self._result.function(self._new_rows(X))

    def primal(self) -> Formulation:
        """The formulation, with the solution and all multipliers loaded."""
        stated, data = self._restated(), self.result_.data
        return self.result_.loaded_into(label_data(stated, X=data.X, y=data.y, s=data.weight))

    def dual(self) -> DerivedDual:
        """Its derived dual, with the solution and all multipliers loaded."""
        dual = self.primal().dual()
        if not dual.take_optimum(certified=True):
            solve(dual, self.certificate_.tol)
        return dual

    def kkt_table(self) -> pd.DataFrame:
        """Each training row's y, prediction and residual, and what the formulation has for each row.

        A variable's column holds its value. A constraint's holds its multiplier, and has its slack beside it.
        """
        result = self._result.with_rows()
        data, columns = result.data, [("y", result.data.y), ("prediction", result.function(result.data.X))]
        variables, constraints = self._by_row()
        columns += [("residual", result.residual), *((name, result.values[name]) for name in variables)]
        for each in result.prices:
            if each.name in constraints:
                multiplier, slack = (part.reshape(-1, len(data.y)).T for part in (each.multiplier, each.slack))
                columns += [(each.name, multiplier), (f"{each.name}_slack", slack)]
        return tables.side_by_side(columns + [("weight", data.weight)] * bool((data.weight != 1).any()), data.index)

    def _by_row(self) -> tuple[list[str], list[str]]:
        """The variables and constraints that have an entry for each row."""
        result, n = self.result_, len(self.result_.data.y)
        variables, constraints = (
            [name for name, value in own.items() if getattr(value, "shape", ())[:1] == (n,)]
            for own in (result.values, result.multipliers)
        )
        if n == self.n_features_in_:  # only those of the rows grow when a row is added
            longer = self._restated(result.data.take(np.append(np.arange(n), 0)))
            parts = *longer.variables.items(), *longer.constraints.items()
            grown = {name for name, part in parts if part.shape[:1] != (n,)}
            return [name for name in variables if name in grown], [name for name in constraints if name in grown]
        return variables, constraints

    def shadow_prices(self) -> pd.DataFrame:
        """Each constraint's ``slack``, whether it is ``binding``, and its ``price``, as for the built-in estimators."""
        return tables.shadow_prices(self._result.prices)

    def iterates(self) -> pd.DataFrame:
        """The iterates of the solve that made the fit, as ``cr.solve(..., trace=True)`` lists them."""
        return solve(self._restated(), self._as_fitted.tol, solver=self._as_fitted.solver, trace=True).trace

    def _refitted(self, data: Data, **parameters: Any) -> OwnFit:
        return deepcopy(self._as_fitted).set_params(**parameters)._fit(data).result_

    def path(self, parameter: str, values: Any) -> pd.DataFrame:
        """Fit the training rows again along one parameter.

        The table has a row for each value, with the ``objective`` and ``w``, or else the largest variable.
        """
        data = self._result.with_rows().data
        if np.ndim(values) != 1 or not len(values):
            raise ValueError(f"values must be a list of at least one value of {parameter}; got {values!r}.")
        fits = [self._refitted(data, **{parameter: value}) for value in values]
        own = self.result_.values
        shown = "w" if "w" in own else max(own, key=lambda name: own[name].size)
        w = np.array([np.ravel(fit.values[shown], order="F") for fit in fits])
        by_column = shown == "w" and w.shape[1] == len(data.names)
        names = data.names if by_column else [f"{shown}[{j}]" for j in range(w.shape[1])]
        table = pd.DataFrame(w, pd.Index(values, name=parameter), names)
        table.insert(0, "n_support", np.count_nonzero(w, axis=1), allow_duplicates=True)
        table.insert(0, "objective", [fit.certificate.primal_objective for fit in fits], allow_duplicates=True)
        table.attrs["show"] = "coefficients"
        return table

    def predict_interval(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """The conformal CV+ interval for a new observation at each row of X, as the columns ``lower`` and ``upper``.

        It comes from ten cross-validated fits, which are made on the first call and kept.
        """
        check_parameters(level=level)
        data, rows = self._result.with_rows().data, self._new_rows(X)
        rank = intervals.conformal_rank(int(np.count_nonzero(data.weight)), level)
        if not hasattr(self, "_held_out"):
            self._held_out = intervals.HeldOut.by_folds(
                data, lambda held: self._refitted(data.take(np.delete(np.arange(len(data.y)), held))).function
            )
        lower, upper = self._held_out.interval(rows, rank)
        return pd.DataFrame({"lower": lower, "upper": upper}, common_labels({"X": X}))

    def remove_data(self) -> Self:
        """Drop the training rows. The variables' values stay, and so does whatever ``formulate`` stored."""
        self.result_ = replace(self._result, data=self._result.data.names_only())
        self.__dict__.pop("_held_out", None)
        return self


def _takes_weights(kind: type[Estimator]) -> bool:
    return "sample_weight" in inspect.signature(kind.formulate).parameters


def _fit_without_weights(self: Estimator, X: Any, y: Any) -> Estimator:
    """Solve the formulation on these rows, and certify it. If that fails, the estimator is as it was."""
    return Estimator.fit(self, X, y)


def _predictions(estimator: Estimator, values: dict[str, Array], X: Matrix) -> Array:
    predictions = np.asarray(estimator.predict_from(dict(values), X))
    if predictions.shape[:1] != X.shape[:1]:
        raise ValueError(f"predict_from must give a value for each of the {X.shape[0]} rows; got {predictions.shape}.")
    return predictions
