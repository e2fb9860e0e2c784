"""What every estimator shares: validation, the fit, prediction, and state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Array, Matrix
from ..data import Data, as_matrix, common_labels, in_pandas, shortlist, training_data
from ..design import Design, basis_design, kernel_design
from ..fitting.fit import fit
from ..fitting.fitted import Fitted
from ..fitting.result import Fit, Training, term_names
from ..kernels import Linear, Polynomial, Precomputed, resolve
from ..limits import require_explicit
from ..losses import Objective
from ..parameters import check_parameters
from ..solvers.trace import Run
from ..threads import own_threads


class Model(RegressorMixin, BaseEstimator):
    """The fit as three steps, which tuning also takes one at a time: ``_training``, ``_solve``, ``_adopt``.

    A subclass gives ``_objective``. A parameter that it does not have keeps the value below.
    """

    basis: Any = None
    kernel: Any = None
    gamma: float | str | None = None
    degree: int = 3
    coef0: float = 0.0
    constraints: Any = None
    fit_intercept: bool = True
    solver: str = "auto"
    tol: float = 1e-9
    max_iter: int = -1
    verbose: bool = False
    cache_size: float = 200
    shrinking: bool = True

    _fitted_with: dict[str, Any]  # the parameters at the last fit
    _target: str

    _automatic: ClassVar[tuple[str, ...]] = ()  # parameters that may be None
    _row_attributes: ClassVar[tuple[str, ...]] = ()  # what remove_data() deletes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model and certify it.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_columns)
            With a ``basis``, one input may be given flat.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            Multiplies each row's loss. A row of weight zero is as if dropped.

        Raises
        ------
        ConvergenceError
            If no answer passes the certificate. The estimator is then as it was before the call.
        """
        with self._all_or_nothing(), own_threads:
            self._check_parameters()
            data = training_data(X, y, sample_weight, allow_1d=self.basis is not None)
            self._forget()
            self._note_columns(X, data)
            self._adopt(data, self._solve(self._training(data)))
        return self

    def predict(self, X: Any) -> Array:
        """The fitted function at the rows of X."""
        return self._result.predictor(self._new_rows(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions. As in ``fit``, the same labels in a different order are refused."""
        common_labels({"X": X, "y": y, "sample_weight": sample_weight})
        return float(super().score(X, y, sample_weight))

    def remove_data(self) -> Self:
        """Drop the training rows and all else that ``predict`` does not need."""
        dropped: dict[str, Any] = dict.fromkeys(
            ["beta", "residual", "point", "problem", "crossings", "factor", "inverse"]
        )
        self._state = replace(self._result, rules=(), **dropped)
        for name in ("_rows", "_statistics", *self._row_attributes):
            self.__dict__.pop(name, None)
        return self

    def _objective(self, training: Training) -> Objective:
        raise NotImplementedError

    def _formulation(self, objective: Objective) -> tuple[str, dict[str, Any]]:
        """The name of the primal in ``cr.formulations``, and its parameters."""
        raise NotImplementedError

    def _penalises_coefficients(self) -> bool:
        """If not, a basis may be exchanged for a better conditioned one with the same span."""
        return True

    def _custom(self) -> Any:
        """The user's own loss and penalty, for a model that has them."""
        return None

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        """The public results."""
        result = fitted.fit
        attributes = {"intercept_": result.intercept}
        if result.coef is not None:
            attributes |= {"coef_": result.coef.T.copy(), "term_names_": term_names(result.features, fitted.data)}
        return attributes

    def _warn(self, training: Training, result: Fit) -> None:
        """Say what is unusual about a correct fit."""

    def _parameters(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_" and name[-1] != "_"}

    def _check_parameters(self) -> None:
        check_parameters(**{k: v for k, v in self._parameters().items() if v is not None or k not in self._automatic})

    def _run(self) -> Run:
        return Run(self.solver, self.tol, self.max_iter, self.verbose, self.cache_size, self.shrinking)

    def _training(self, data: Data) -> Training:
        """The rows of positive weight with their features or kernel, which do not depend on C, ε or α."""
        X = data.X
        if self._is_precomputed and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix of the training rows; got shape {X.shape}.")
        active = data if data.kept is None else data.take(data.kept)
        return Training(active, self._design(active, data.kept), self.fit_intercept)

    def _design(self, data: Data, kept: Array | None) -> Design:
        if "kernel" not in vars(self) or self.basis is not None:
            return basis_design(data, self.basis, centred=self.fit_intercept and not self._penalises_coefficients())
        X = data.X[:, kept] if self._is_precomputed and kept is not None else data.X
        compiled = not self._run().starts_with_osqp(len(data.y))
        kernel = self._kernel(data)
        if not compiled and not isinstance(kernel, Linear | Polynomial):
            require_explicit(len(data.y), len(data.y))
        return kernel_design(kernel, X, 1e6 * self.cache_size, compiled, kept)

    def _kernel(self, data: Data) -> Any:
        gamma = "auto" if self.gamma is None else self.gamma
        return resolve(self.kernel, data.X, data.weight, gamma, self.degree, self.coef0)

    def _solve(self, training: Training, warm: Fit | None = None, run: Run | None = None) -> Fit:
        result = self._minimise(training, self._objective(training), run, warm)
        self._warn(training, result)
        return result

    def _minimise(self, training: Training, objective: Objective, run: Run | None, warm: Fit | None) -> Fit:
        textbook = None if type(self)._formulation is Model._formulation else self._formulation
        return fit(training, objective, run or self._run(), self.constraints, self._custom(), warm, textbook)

    def _adopt(self, data: Data, result: Fit, with_rows: bool = True) -> None:
        fitted = Fitted(data, result, self.fit_intercept)
        self.__dict__.update(
            self._attributes(fitted), _state=result, _fitted_with=self._parameters(), _target=data.target
        )
        self.certificate_ = result.certificate
        self.solver_ = result.solver
        self.n_iter_ = max(1, result.n_iter)
        if with_rows:
            self._rows = fitted

    def _note_columns(self, X: Any, data: Data) -> None:
        if data.framed:
            header = X if isinstance(X, pd.DataFrame) else pd.DataFrame(columns=data.columns)
            validate_data(self, header, skip_check_array=True)
        self.n_features_in_ = data.X.shape[1]
        self._columns = data.columns

    def _new_rows(self, X: Any) -> Matrix:
        """X as the predictor takes it, after a check of its columns."""
        plain = type(X) is np.ndarray and X.shape[1:] == (self.n_features_in_,)
        if plain and not hasattr(self, "feature_names_in_"):
            return as_matrix(X)
        X = in_pandas(X)
        if hasattr(X, "columns"):
            self._refuse_reordered(X)
            validate_data(self, X, reset=False, skip_check_array=True)
            return as_matrix(X)
        one_input = self.basis is not None and self.n_features_in_ == 1
        matrix = as_matrix(X, allow_1d=one_input)
        if not (one_input and np.ndim(X) == 1):
            validate_data(self, matrix, reset=False, skip_check_array=True)
        return matrix

    def _refuse_reordered(self, X: Any) -> None:
        """scikit-learn compares only names that are text. Labels such as years can be out of order too."""
        fitted, given = self._columns or (), tuple(X.columns)
        if not hasattr(self, "feature_names_in_") and given != fitted and set(given) == set(fitted):
            order = shortlist([str(name) for name in fitted])
            raise ValueError(f"The columns of X must be in the same order as they were in fit: {order}.")

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernel, Precomputed) or isinstance(self.kernel, str) and self.kernel == "precomputed"

    @property
    def _result(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._state

    @property
    def _fitted(self) -> Fitted:
        """The fit with its training rows."""
        if "_rows" not in vars(self):
            check_is_fitted(self)
            raise ValueError(
                "This needs the training rows, which the model does not hold: it was fitted by partial_fit or on "
                "Dask data, or remove_data() was called. Call fit on rows in memory."
            )
        self._rows.data.require_unchanged()
        return self._rows

    @property
    def _fitted_parameters(self) -> dict[str, Any]:
        check_is_fitted(self)
        return self._fitted_with

    def _as_fitted(self) -> Self:
        """An unfitted twin with the parameters of the last fit, whatever ``set_params`` has done since."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self._fitted_parameters)
        return twin

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name[-1] == "_" or name in ("_state", "_rows", "_statistics")]:
            delattr(self, name)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_precomputed
        return tags
