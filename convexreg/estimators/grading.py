"""``cr.certify``: how far an answer that was found elsewhere is from the optimum."""

from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn import kernel_ridge, linear_model, svm
from sklearn.metrics import pairwise_kernels
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array, dense
from ..certificates.certificate import Certificate
from ..data import Data, shortlist, training_data
from ..features import Features, Function, KernelFunction
from ..fitting.grading import grade_values
from ..fitting.grading_functions import grade_fit, grade_function
from ..formulations.formulation import Formulation
from ..kernels import Kernel, Linear, Precomputed, UserKernel, resolve
from ..model import Model, elastic_net, nu_svr, ridge, svr
from ..parameters import check_parameters
from .base import BaseRegressor
from .own import Estimator

LINEAR = (linear_model.LinearRegression, linear_model.Ridge, linear_model.Lasso, linear_model.ElasticNet)
KNOWN = (svm.SVR, svm.NuSVR, *LINEAR, kernel_ridge.KernelRidge)


def certify(subject: Any, X: Any = None, y: Any = None, sample_weight: Any = None, *, tol: float = 1e-9) -> Certificate:
    """Grade an answer: ``certify(formulation, values)`` or ``certify(fitted_model, X, y)``.

    The same problem is solved afresh and certified, and the answer is held against that optimum. Nothing that is
    passed in is changed.

    Parameters
    ----------
    subject : Formulation, cvxpy.Problem or fitted model
        A model is one of convexreg's, or scikit-learn's ``SVR``, ``NuSVR``, ``LinearRegression``, ``Ridge``,
        ``Lasso``, ``ElasticNet`` or ``KernelRidge``.
    X : dict, or array-like of shape (n_rows, n_columns)
        For a formulation, the values of its variables by name. Any that are left out take their best values given
        the rest. For a model, the rows that it was fitted on.
    y, sample_weight : array-like of shape (n_rows,)
        For a model, as they were passed to ``fit``.
    tol : float
        The relative distance from the optimum, and from each constraint, that still counts as optimal.

    Returns
    -------
    Certificate
        ``primal_objective`` is the answer's objective, ``dual_objective`` a proved bound on the optimum, and ``gap``
        their relative distance. ``broken`` names the constraints that the answer breaks.

    Examples
    --------
    >>> import convexreg as cr
    >>> f = cr.formulations.svr_primal([0, 1, 2], [0, 1, 2], C=10, epsilon=0.1)
    >>> cr.certify(f, {"w": 0.9, "b": 0.1}).ok
    True
    >>> grade = cr.certify(f, {"w": 1, "b": 0})
    >>> grade.ok, round(grade.gap, 6)
    (False, 0.19)
    """
    check_parameters(tol=tol)
    if isinstance(subject, Formulation | cp.Problem):
        if y is not None or sample_weight is not None:
            raise TypeError("A formulation holds its data. Call cr.certify(formulation, values), with tol= by name.")
        return grade_values(subject, X, tol)
    if type(subject) not in KNOWN and not isinstance(subject, BaseRegressor | Estimator):
        raise TypeError(
            f"cr.certify does not know the objective of {type(subject).__name__}. It takes a formulation, a "
            f"convexreg model, or scikit-learn's {', '.join(kind.__name__ for kind in KNOWN)}, and no subclass of "
            "those. Of a Pipeline, pass the last step and the transformed X; of a search, its best_estimator_."
        )
    check_is_fitted(subject)
    if X is None or y is None:
        raise TypeError("cr.certify(model, X, y) needs the X and y that the model was fitted on.")
    if np.ndim(y) == 2 and np.shape(y)[1] == 1:
        y = y.iloc[:, 0] if hasattr(y, "iloc") else np.asarray(y)[:, 0]
    elif np.ndim(y) == 2:
        raise ValueError(f"cr.certify grades one target, and y has {np.shape(y)[1]}. Fit a model to each.")
    data = training_data(X, y, sample_weight, allow_1d=getattr(subject, "basis", None) is not None)
    _require_columns(subject, data)
    if isinstance(subject, BaseRegressor):
        return grade_fit(subject.result_, data, tol)
    if isinstance(subject, Estimator):
        if not data.has_rows_of(subject.result_.with_rows().data):
            raise ValueError("A cr.Estimator is graded only on the rows and weights that it was fitted on.")
        primal = subject.primal()
        return grade_values(primal, {name: variable.value for name, variable in primal.variables.items()}, tol)
    if type(subject) in LINEAR:
        model, function = _linear(subject)
    elif type(subject) is kernel_ridge.KernelRidge:
        model, function = _kernel_ridge(subject, data)
    else:
        data = replace(data, X=dense(subject.kernel(X, X)).astype(float)) if callable(subject.kernel) else data
        model, function = _support_vectors(subject, data)
        if callable(subject.kernel) and not _agree(function(data.X), subject.predict(X), np.ptp(data.y)):
            raise ValueError("With a kernel function, X must be the rows that the model was fitted on, in their order.")
    return grade_function(model, function, data, tol, getattr(subject, "positive", False))


def _require_columns(estimator: Any, data: Data) -> None:
    width, names = getattr(estimator, "n_features_in_", data.X.shape[1]), getattr(estimator, "feature_names_in_", None)
    if data.X.shape[1] != width:
        raise ValueError(f"X has {data.X.shape[1]} columns, and the model was fitted on {width}.")
    if names is not None and data.framed and data.names != list(names):
        raise ValueError(f"The columns of X must be those of the fit, in the same order: {shortlist(list(names))}.")


def _agree(ours: Array, theirs: Array, spread: float) -> bool:
    return bool(np.allclose(ours, theirs, rtol=1e-12, atol=1e-6 * spread))


def _numbers(values: Any, size: int) -> Array:
    """A fitted attribute in float64, which has this ``size`` if the model has one target."""
    array = np.array(values.toarray() if sparse.issparse(values) else values, float).ravel()
    if array.size != size:
        raise ValueError("cr.certify grades one target, and the model was fitted on several. Fit a model to each.")
    if not np.isfinite(array).all():
        raise ValueError("The model has missing (NaN) or infinite coefficients, so it has no objective. Fit it again.")
    return array


def _linear(estimator: Any) -> tuple[Model, Function]:
    w, b = _numbers(estimator.coef_, estimator.n_features_in_), float(_numbers(estimator.intercept_, 1)[0])
    alpha, intercept = float(_numbers(getattr(estimator, "alpha", 0.0), 1)[0]), bool(estimator.fit_intercept)
    if isinstance(estimator, linear_model.ElasticNet):
        model = elastic_net(alpha, estimator.l1_ratio, intercept)
    else:
        model = ridge(alpha, intercept)
    return model, Features().function(w, b)


def _support_vectors(estimator: Any, data: Data) -> tuple[Model, Function]:
    model = nu_svr(estimator.C, estimator.nu) if type(estimator) is svm.NuSVR else svr(estimator.C, estimator.epsilon)
    beta, b = _numbers(estimator.dual_coef_, len(estimator.support_)), float(_numbers(estimator.intercept_, 1)[0])
    if callable(estimator.kernel) or estimator.kernel == "precomputed":
        if data.X.shape != (estimator.shape_fit_[0],) * 2:
            raise ValueError(f"X must have the {estimator.shape_fit_[0]:,} rows that the model was fitted on.")
        return model, KernelFunction(Precomputed(), estimator.support_, beta, b)
    gamma = estimator._gamma  # what "scale" came to in the fit, of which there is no public record
    kernel = resolve(estimator.kernel, data.X, data.weight, gamma, estimator.degree, estimator.coef0)
    return model, _expansion(kernel, estimator.support_vectors_, beta, b)


def _kernel_ridge(estimator: Any, data: Data) -> tuple[Model, Function]:
    alpha, name, rows = float(_numbers(estimator.alpha, 1)[0]), estimator.kernel, estimator.X_fit_
    model, beta = ridge(alpha, False), _numbers(estimator.dual_coef_, rows.shape[0])
    if name == "precomputed":
        return model, KernelFunction(Precomputed(), np.arange(len(beta)), beta, 0.0)
    given = {"gamma": estimator.gamma, "degree": estimator.degree, "coef0": estimator.coef0}
    if name in ("linear", "rbf") or name in ("poly", "polynomial") and estimator.degree % 1 == 0:
        gamma = "auto" if estimator.gamma is None else estimator.gamma
        kernel = resolve(name, data.X, data.weight, gamma, int(estimator.degree), estimator.coef0)
    else:
        parameters = (estimator.kernel_params or {}) if callable(name) else given
        kernel = UserKernel(partial(pairwise_kernels, metric=name, filter_params=True, **parameters))
    return model, _expansion(kernel, rows, beta, 0.0)


def _expansion(kernel: Kernel, rows: Any, beta: Array, b: float) -> Function:
    """Σ βᵢ·k(rowᵢ, x) + b."""
    points = sparse.csr_array(rows, dtype=float) if sparse.issparse(rows) else np.asarray(rows, float)
    if isinstance(kernel, Linear):
        return Features().function(points.T @ beta, b)
    return KernelFunction(kernel, points, beta, b)
