"""The questions that every fitted estimator answers."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data import as_weights, common_labels
from ..fitting.result import ClosedForm
from ..inspection import influence, intervals, paths, tables
from ..inspection.sensitivity import derivatives
from ..inspection.verification import Verification, compare
from ..parameters import OBJECTIVE_PARAMETERS, check_parameters
from ..threads import own_threads
from .base import BaseRegressor

if TYPE_CHECKING:
    from ..formulations import Formulation
    from ..inspection.views import Views


class Regressor(BaseRegressor):
    """Base class of the estimators. A subclass gives ``to_model``."""

    def _views(self) -> "Views":
        from ..inspection.views import Views  # imports CVXPY

        return Views(self._result.with_rows())

    def primal(self) -> "Formulation":
        """The model's explicit problem, with its constraints, the solution and all multipliers loaded."""
        with own_threads:
            return self._views().primal()

    def dual(self) -> "Formulation":
        """The explicit dual, with the solution and all multipliers loaded. Its value is minus the primal's."""
        with own_threads:
            return self._views().dual()

    def verify(self) -> Verification:
        """Solve the explicit problems afresh and compare. The report has ``ok`` and prints as a table."""
        from ..inspection.cross_checks import verify  # imports CVXPY

        views = self._views()
        expected = {name: np.asarray(value) for name, value in self.results(views.fit).items()}
        pairs = [(getattr(self, name), value) for name, value in expected.items() if value.dtype == float]
        sizes = [compare("", ours, theirs, np.abs(theirs).max(initial=0.0), 0.0).size for ours, theirs in pairs]
        with own_threads:
            return verify(views, compare("attributes against the certified fit", np.array(sizes), 0.0, 1.0, 1e-12))

    @property
    def multipliers_(self) -> Array:
        """β, the dual variable of each training row. With an L2 penalty and no constraints, w = Σβᵢφ(xᵢ)."""
        if not self.__sklearn_is_fitted__() or not len(self.result_.data.y):
            raise AttributeError("multipliers_ needs a fitted model that holds its training rows.")
        return self.result_.with_rows().beta.copy()

    def kkt_table(self) -> pd.DataFrame:
        """Each training row's y, prediction, residual, multipliers, slacks and region, on the user's index."""
        return tables.kkt_table(self._result.with_rows())

    def shadow_prices(self) -> pd.DataFrame:
        """Each constraint's ``slack``, whether it is ``binding``, and its ``price``.

        The price is the change of the optimal objective for a unit rise of the constraint's constant side.
        If neither side is constant, it is for a rise of the larger side, or of an equation's right side.
        """
        return tables.shadow_prices(self._result.prices)

    def sensitivity(self) -> pd.Series:
        """The derivative of the optimal objective with respect to each of the objective's parameters."""
        found = derivatives(self._result.with_rows())
        own = {name: value for name, value in found.items() if name.split()[0] in self._fitted_with}
        return pd.Series(own, name="d objective", dtype=float)

    def iterates(self) -> pd.DataFrame:
        """Run the fit's own solve again, and list each iterate's ``primal`` and ``dual`` objective and ``step``."""
        with own_threads:
            return paths.iterates(self._result)

    def path(self, parameter: str, values: Any = None, show: str | None = None) -> pd.DataFrame:
        """Fit the training rows again along one parameter, each fit starting from the last.

        Parameters
        ----------
        parameter : {"C", "epsilon", "alpha", "quantile", "nu", "delta", "l1_ratio"}
        values : list of float, optional
            By default about twenty, over the range in which the parameter matters.
        show : {"coefficients", "multipliers", "regions"}, optional
            By default the coefficients if the model has them, and otherwise each row's multiplier.

        Returns
        -------
        DataFrame
            A row for each value, with ``objective``, ``n_support`` and a column for each term or row.

        Examples
        --------
        >>> import convexreg as cr
        >>> model = cr.Ridge().fit([[-2], [1], [4]], [1, 5, 6])
        >>> model.path("alpha", [2, 12])["x"].round(9).tolist()
        [0.75, 0.5]
        """
        result, fitted_with = self._result.with_rows(), self._fitted_with
        known = [name for name in OBJECTIVE_PARAMETERS if name in fitted_with]
        if parameter not in known:
            advice = f"Choose one of {known}, or use" if known else "Its objective has no parameter. Use"
            raise ValueError(
                f"{type(self).__name__} has no path along {parameter!r}. {advice} GridSearch to compare settings."
            )
        kind = paths.kind_of(show, result)
        if values is None:
            values = paths.default_values(parameter, fitted_with[parameter], result)
        pairs = parameter == "epsilon" and isinstance(values, list) and any(isinstance(v, tuple) for v in values)
        if not pairs and np.ndim(values) != 1 or not len(values):
            raise ValueError(f"values must be a list of at least one value of {parameter}; got {values!r}.")
        models = [self.with_params(**fitted_with | {parameter: value}).to_model() for value in values]
        with own_threads:
            return paths.path_table(
                pd.Index(values, name=parameter, tupleize_cols=False), paths.fits_along(models, result), kind
            )

    def leave_one_out(self) -> pd.DataFrame:
        """What happens when each training row in turn is left out of the fit.

        The kernel (with its γ) and the basis stay as they were fitted.

        Returns
        -------
        DataFrame
            On the user's index. ``residual`` is y less the prediction of the fit without the row.
            ``influence`` is the root mean square change of the predictions on the training rows, in the units
            of y. A squared loss also gives ``leverage`` and ``cooks_distance``.

        Examples
        --------
        >>> import convexreg as cr
        >>> model = cr.LeastSquares().fit([[-2], [1], [4]], [1, 5, 6])
        >>> model.leave_one_out()["residual"].round(9).tolist()
        [-3.0, 1.5, -3.0]
        """
        with own_threads:
            return influence.leave_one_out(self._result.with_rows())

    def predict_interval(self, X: Any, level: float = 0.9, sample_weight: Any = None) -> pd.DataFrame:
        """An interval for a new observation at each row of X, as the columns ``lower`` and ``upper``.

        Unconstrained least squares gives the t interval. Every other model gives the conformal CV+ interval
        from ten cross-validated fits, which are made on the first call and kept. It assumes only that new
        rows are drawn as the training rows were, and ``level`` is its coverage on average over them.

        ``sample_weight`` gives the new rows' precisions for the t interval, on the scale of the weights of the
        fit. By default a new row has the mean weight of the training rows.

        Examples
        --------
        >>> import convexreg as cr
        >>> model = cr.LeastSquares().fit([[-2], [1], [4]], [1, 5, 6])
        >>> model.predict_interval([[1]], level=0.5).round(3)
           lower  upper
        0  2.586  5.414
        """
        check_parameters(level=level)
        result, rows = self._result, self._new_rows(X)
        index = common_labels({"X": X, "sample_weight": sample_weight})
        if isinstance(result.evidence, ClosedForm) and not result.model.l2:
            weight = None if sample_weight is None else as_weights(sample_weight, rows.shape[0], index)
            lower, upper = intervals.t_interval(result, result.evidence, rows, level, weight)
        elif sample_weight is not None:
            raise ValueError(
                "Only the t interval of unconstrained least squares takes the weights of new rows. This model "
                "gives a conformal interval, in which each row counts once. Leave out sample_weight."
            )
        else:
            rank = intervals.conformal_rank(int(np.count_nonzero(result.with_rows().data.weight)), level)
            if not hasattr(self, "_held_out"):
                with own_threads:
                    self._held_out = intervals.HeldOut.of(result)
            lower, upper = self._held_out.interval(rows, rank)
        return pd.DataFrame({"lower": lower, "upper": upper}, index)
