"""What every built-in estimator shares: its parameters, the fit of its model, and prediction."""

from copy import copy
from typing import Any, ClassVar, Self

from sklearn.utils import Tags

from ..arrays import Array
from ..data import training_data
from ..fitting.binding import bind
from ..fitting.fit import fit
from ..fitting.result import Fit
from ..fitting.task import Task
from ..inspection.remarks import warn_if_unusual
from ..kernels import KernelChoice
from ..model import Model
from ..parameters import check_parameters
from ..solvers.trace import Options, Trace
from ..threads import own_threads
from .tabular import OF_ROWS, Tabular


class BaseRegressor(Tabular[Fit]):
    """An estimator states its model in ``to_model``, and may name further results in ``results``.

    A parameter that it does not have keeps the value below.
    """

    basis: Any = None
    kernel: Any = None
    constraints: Any = None
    fit_intercept: bool = True
    solver: str = "auto"
    tol: float = 1e-9
    max_iter: int = -1
    verbose: bool = False
    cache_size: float = 200
    shrinking: bool = True

    _fitted_with: dict[str, Any]  # the parameters at the last fit

    _automatic: ClassVar[tuple[str, ...]] = ()  # parameters that may be None
    _row_attributes: ClassVar[tuple[str, ...]] = ()  # what remove_data() deletes

    def to_model(self) -> Model:
        """What ``fit`` minimises, as a value."""
        raise NotImplementedError

    def results(self, result: Fit) -> dict[str, object]:
        """The fitted attributes by name."""
        if result.coef is None:
            return {"intercept_": result.intercept}
        return {"intercept_": result.intercept, "coef_": result.coef.T.copy(), "term_names_": result.term_names}

    def to_options(self) -> Options:
        """The settings of the solve."""
        return Options(self.solver, self.tol, self.max_iter, self.verbose, self.cache_size, self.shrinking)

    def with_params(self, **parameters: Any) -> Self:
        """An unfitted copy with these parameters changed, and all of them checked."""
        twin = copy(self)
        twin._forget()
        twin.__dict__.update(parameters)
        twin._check_parameters()
        return twin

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
            model, options = self.to_model(), self.to_options()
            data = training_data(X, y, sample_weight, allow_1d=self.basis is not None)
            result = fit(Task(model, bind(model, data, options), Trace(options))).on(data)
            warn_if_unusual(result)
            return self.adopt(result)

    def adopt(self, result: Fit) -> Self:
        """Become fitted, with a fit of ``to_model()`` that was made elsewhere."""
        self._forget()
        self._note_columns(result.data)
        self.__dict__.update(self.results(result), result_=result, _fitted_with=self._parameters())
        self.certificate_, self.solver_, self.trace_ = result.certificate, result.solver, result.trace
        self.n_iter_ = max(1, result.trace.n_iter)
        return self

    def predict(self, X: Any) -> Array:
        """The fitted function at the rows of X."""
        return self._result.function(self._new_rows(X))

    def remove_data(self) -> Self:
        """Drop the training rows and all else that ``predict`` does not need."""
        self.result_ = self._result.without_rows()
        for name in (*OF_ROWS, *self._row_attributes):
            self.__dict__.pop(name, None)
        return self

    def _parameters(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_" and name[-1] != "_"}

    def _check_parameters(self) -> None:
        check_parameters(**{k: v for k, v in self._parameters().items() if v is not None or k not in self._automatic})

    @property
    def _takes_flat_input(self) -> bool:
        return self.basis is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = KernelChoice(self.kernel).is_precomputed
        return tags
