"""The questions that every fitted estimator answers."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..fitting.fit import fit
from ..fitting.restore import restored
from ..fitting.result import Fit
from ..inspection import tables
from ..inspection.verification import Verification, compare
from ..solvers.trace import Run
from ..threads import own_threads
from .refitting import Refitting

if TYPE_CHECKING:
    from ..formulations import Formulation
    from ..inspection.views import Views


class Regressor(Refitting):
    """Base class of the estimators. A subclass names its textbook problem in ``_formulation``."""

    def _derivatives(self, result: Fit, total_loss: float, squared_norm: float) -> dict[str, float]:
        """d objective / d parameter, by the envelope theorem, from Σ weight·ℓ(r) and ‖w‖²."""
        return {}

    def _views(self) -> "Views":
        from .. import formulations  # imports CVXPY
        from ..inspection.views import Views

        fitted, twin = self._fitted, self._as_fitted()
        name, parameters = twin._formulation(fitted.fit.objective)
        dual: Any = partial(formulations.loss_dual, objective=fitted.fit.objective, fit_intercept=fitted.intercept)
        if name.endswith("_primal"):
            dual = partial(getattr(formulations, name.replace("_primal", "_dual")), **parameters)
        primal, custom = partial(getattr(formulations, name), **parameters), twin._custom()
        return (
            Views(fitted, primal, dual) if custom is None else Views(fitted, primal, None, custom.penalty is not None)
        )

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

        expected = self._as_fitted()._attributes(self._fitted)
        pairs = [(getattr(self, name), value) for name, value in expected.items() if np.asarray(value).dtype == float]
        sizes = [compare("", ours, theirs, np.abs(theirs).max(initial=0.0), 0.0).size for ours, theirs in pairs]
        with own_threads:
            return verify(self._views(), compare("attributes against the certified fit", sizes, 0.0, 1.0, 1e-12))

    @property
    def multipliers_(self) -> Array:
        """β, the dual variable of each training row. With an L2 penalty and no constraints, w = Σβᵢφ(xᵢ)."""
        if "_rows" not in vars(self):
            raise AttributeError("multipliers_ needs a fitted model that holds its training rows.")
        return self._fitted.beta.copy()

    def kkt_table(self) -> pd.DataFrame:
        """Each training row's y, prediction, residual, multipliers, slacks and region, on the user's index."""
        return tables.kkt_table(self._fitted)

    def shadow_prices(self) -> pd.DataFrame:
        """Each constraint's ``slack``, whether it is ``binding``, and its ``price``.

        The price is the change of the optimal objective for a unit rise of the constraint's constant side.
        If neither side is constant, it is for a rise of the larger side, or of an equation's right side.
        """
        return tables.shadow_prices(self._result.prices)

    def sensitivity(self) -> pd.Series:
        """The derivative of the optimal objective with respect to each of the objective's parameters."""
        fitted, result = self._fitted, self._result
        residual = fitted.residual.reshape(len(fitted.data.y), -1)
        losses = [loss(r) for loss, r in zip(result.objective.losses, residual.T, strict=True)]
        if result.objective.nu is not None:
            losses = [np.maximum(fitted.excess, 0)]
        total = float(fitted.data.weight @ sum(losses))
        if result.w is not None:
            squared_norm = np.sum((result.w if result.coef is None else result.coef) ** 2)
        else:  # ‖w‖² = Σβᵢf(xᵢ), where Σβ = 0 takes out b, and binding non-crossing rows add nothing
            without_b = fitted.prediction.reshape(residual.shape) - result.b
            squared_norm = np.sum(fitted.beta.reshape(residual.shape) * without_b)
        twin = self._as_fitted()
        twin._rows = fitted
        return pd.Series(twin._derivatives(result, total, float(squared_norm)), name="d objective", dtype=float)

    def iterates(self) -> pd.DataFrame:
        """Solve again by the structured route, and list the ``primal`` and ``dual`` objective at each iterate."""
        twin, result, run = self._as_fitted(), self._result, Run("structured", history=[])
        if twin.constraints or twin._custom() or result.factor is not None or len(result.objective.losses) > 1:
            raise ValueError(
                "Iterates are listed for one curve with a piecewise loss and no constraints, such as an SVR."
            )
        last = fit(restored(self._fitted), result.objective, run).certificate
        rows = [
            (k, result.objective.unit * primal, result.objective.unit * dual) for k, primal, dual in run.history or []
        ]
        rows.append((run.n_iter + 1, last.primal_objective, last.dual_objective))
        return pd.DataFrame(rows, columns=["iteration", "primal", "dual"]).set_index("iteration")
