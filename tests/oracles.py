"""The textbook's formulas, written with no code from the library. They read only public attributes."""

import cvxpy as cp
import numpy as np
from scipy import sparse

EXTENDED = np.longdouble


def plain(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, float)


def weights(y, sample_weight):
    return np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)


def kernel_name(model):
    return model.get_params().get("kernel", "linear")


def gram(model, X, sample_weight=None):
    """The kernel matrix of a model whose kernel is given by name."""
    X = plain(X).astype(EXTENDED)
    kernel = kernel_name(model)
    if kernel == "precomputed":
        return X
    if kernel == "linear":
        return X @ X.T
    gamma = model.gamma
    if gamma in ("auto", None):
        gamma = 1 / X.shape[1]
    elif gamma == "scale":
        share = np.broadcast_to(weights(X, sample_weight)[:, None], X.shape)
        variance = np.average((X - np.average(X, weights=share)) ** 2, weights=share)
        gamma = 1 / (X.shape[1] * variance) if np.ptp(X[share > 0]) else 1.0
    if kernel == "rbf":
        distances = sum((column[:, None] - column) ** 2 for column in X.T)
        return np.exp(-gamma * distances)
    products = gamma * (X @ X.T) + model.coef0
    return np.tanh(products) if kernel == "sigmoid" else products**model.degree


def squared_norm(model, X, sample_weight=None):
    """‖w‖², from the coefficients or else from the multipliers."""
    if hasattr(model, "coef_"):
        return np.sum(model.coef_**2)
    return model.multipliers_ @ gram(model, X, sample_weight) @ model.multipliers_


def pinball(residual, level):
    return np.maximum(level * residual, (level - 1) * residual)


def objective(model, X, y, sample_weight=None):
    """The objective in the estimator's docstring, at its own predictions."""
    weight = weights(y, sample_weight)
    residual = (np.asarray(y, float) - model.predict(X).T).T
    norm = float(squared_norm(model, X, sample_weight))
    match type(model).__name__:
        case "LeastSquares" | "ConvexRegressor":
            return weight @ residual**2
        case "Ridge" | "KernelRidge":
            return weight @ residual**2 + model.alpha * norm
        case "Lasso" | "ElasticNet":
            penalty = model.l1_ratio * np.abs(model.coef_).sum() + (1 - model.l1_ratio) * norm / 2
            return weight @ residual**2 / (2 * weight.sum()) + model.alpha * penalty
        case "Huber":
            inner = np.minimum(np.abs(residual), model.delta_)
            return weight @ (inner * (np.abs(residual) - inner / 2)) + model.alpha * norm / 2
        case "Quantile":
            alpha = float(model.kernel != "linear") if model.alpha is None else model.alpha
            return np.sum(weight @ pinball(residual, np.asarray(model.quantile))) + alpha * norm / 2
        case "SVR":
            return norm / 2 + model.C * weight @ np.maximum(np.abs(residual) - model.epsilon, 0)
        case "NuSVR":
            outside = np.maximum(np.abs(residual) - model.epsilon_, 0)
            return norm / 2 + model.C * weight @ (outside + model.nu * model.epsilon_)
    raise NotImplementedError(f"Add the objective of {type(model).__name__} to tests/oracles.py.")


def svr_gap(model, X, y, sample_weight=None):
    """The relative duality gap of an SVR or a NuSVR, after a check that its multipliers are feasible."""
    beta = (model.alpha_ - model.alpha_star_).astype(EXTENDED)
    bound = model.C * weights(y, sample_weight)
    assert (np.abs(beta) <= bound * (1 + 1e-14)).all()
    assert abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()
    if model.kernel == "linear":
        norm = np.sum((beta @ (plain(X) - plain(X).mean(axis=0))) ** 2)
    else:
        norm = beta @ gram(model, X, sample_weight) @ beta
    dual = (np.asarray(y) - np.median(y)) @ beta - norm / 2
    if hasattr(model, "nu"):
        assert np.abs(beta).sum() <= model.nu * bound.sum() * (1 + 1e-10)
    else:
        dual -= model.epsilon * np.abs(beta).sum()
    primal = objective(model, X, y, sample_weight)
    return float(abs(primal - dual) / primal) if primal else float(abs(dual))


def features(model, X, sample_weight=None):
    """X itself, or a matrix Φ with ΦΦᵀ = K."""
    if kernel_name(model) == "linear":
        return plain(X)
    values, vectors = np.linalg.eigh(gram(model, X, sample_weight).astype(float))
    kept = values > 1e-14 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def _curve_cost(model, residual, w, weight, level):
    norm = cp.sum_squares(w)
    match type(model).__name__:
        case "LeastSquares" | "ConvexRegressor":
            return weight @ cp.square(residual)
        case "Ridge" | "KernelRidge":
            return weight @ cp.square(residual) + model.alpha * norm
        case "Lasso" | "ElasticNet":
            penalty = model.l1_ratio * cp.norm1(w) + (1 - model.l1_ratio) * norm / 2
            return weight @ cp.square(residual) / (2 * weight.sum()) + model.alpha * penalty
        case "Huber":
            return weight @ cp.huber(residual, model.delta_) / 2 + model.alpha * norm / 2
        case "Quantile":
            alpha = float(model.kernel != "linear") if model.alpha is None else model.alpha
            return weight @ cp.maximum(level * residual, (level - 1) * residual) + alpha * norm / 2
        case "SVR":
            return norm / 2 + model.C * weight @ cp.pos(cp.abs(residual) - model.epsilon)
        case "NuSVR":
            width = cp.Variable(nonneg=True)
            return norm / 2 + model.C * weight @ (cp.pos(cp.abs(residual) - width) + model.nu * width)
    raise NotImplementedError(f"Add the problem of {type(model).__name__} to tests/oracles.py.")


def by_hand(model, X, y, sample_weight=None, constraints=lambda w, b, fitted: []):
    """Clarabel's optimum of the model's problem as a user would write it. For data near unit size."""
    Phi = features(model, X, sample_weight)
    weight = weights(y, sample_weight)
    cost, rules, below = 0, [], None
    for level in np.sort(np.atleast_1d(getattr(model, "quantile", 0.5))):
        w = cp.Variable(Phi.shape[1])
        b = cp.Variable() if model.fit_intercept else 0.0
        fitted = Phi @ w + b
        cost += _curve_cost(model, np.asarray(y) - fitted, w, weight, level)
        rules += constraints(w, b, fitted)
        if below is not None:
            rules.append(below[weight > 0] <= fitted[weight > 0])
        below = fitted
    return optimum(cp.Problem(cp.Minimize(cost), rules))


def optimum(problem):
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)
    assert problem.status == cp.OPTIMAL
    return problem.value


def kkt_error(problem, step=1e-7):
    """The worst breach of the KKT conditions by the values and multipliers that a CVXPY problem holds.

    Stationarity is the steepest fall of the Lagrangian along any coordinate, which also serves at a kink.
    """
    lagrangian, breaches = problem.objective.expr, [0.0]
    for constraint in problem.constraints:
        multiplier = np.reshape(constraint.dual_value, constraint.shape)
        breaches.append(np.max(constraint.violation(), initial=0.0))
        if isinstance(constraint, cp.constraints.Inequality):
            breaches.append(np.max(-multiplier, initial=0.0))
            breaches.append(np.max(np.abs(multiplier * constraint.expr.value), initial=0.0))
        lagrangian = lagrangian + cp.sum(cp.multiply(multiplier, constraint.expr))
    lowest = lagrangian.value
    for variable in problem.variables():
        point = np.array(variable.value)
        for move in step * np.vstack([np.eye(variable.size), -np.eye(variable.size)]):
            variable.save_value(point + move.reshape(point.shape))
            breaches.append((lowest - lagrangian.value) / step)
        variable.save_value(point)
    return float(np.max(breaches))
