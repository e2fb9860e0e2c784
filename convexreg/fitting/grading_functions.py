"""Grade a fitted function: its objective on the data, against a certified fit with the same features or kernel."""

from dataclasses import replace

import numpy as np

from ..arrays import EPS, Array, Matrix, tiles
from ..certificates.certificate import FEASIBILITY, SAFETY, Certificate
from ..certificates.grade import Breach, Optimum
from ..constraints import NonNegative
from ..data import Data
from ..design import Design, FeatureDesign, KernelDesign
from ..features import Features, Function, KernelFunction
from ..kernels import KernelChoice, Precomputed
from ..model import Model
from ..solvers.trace import Options, Trace
from ..targets import origin, scale
from .binding import bind
from .fit import fit
from .grading import sharply
from .result import Fit
from .task import Task


def grade_fit(result: Fit, data: Data, tol: float) -> Certificate:
    """The certificate of one of the library's own fits on these rows."""
    model = result.model if result.stated.estimates_delta else result.stated
    if model.lowerable and not model.constraints and len(model.losses) == 1:
        return grade_function(replace(model, estimates_delta=False), result.function, data, tol)
    # Only the fit's own proof has checked its constraints, and only on its own rows.
    own = result.certificate
    if not own.ok or not data.has_rows_of(result.with_rows().data):
        raise ValueError(
            "A model with constraints, several curves or a CVXPY loss or penalty is graded only if its fit ran to the "
            "end, and on that fit's X, y and sample_weight. For other values, use cr.certify(model.primal(), values)."
        )
    if own.gap <= min(tol, 1e-9):
        return replace(own, tol=tol)
    proof = _solved(model, bind(model, data, Options(), quiet=True), tol).certificate
    gap = abs(own.primal_objective - proof.dual_objective) / own.scale
    return replace(own, dual_objective=proof.dual_objective, gap=gap, floor=proof.floor, tol=tol)


def grade_function(model: Model, function: Function, data: Data, tol: float, positive: bool = False) -> Certificate:
    """The certificate of a function for a model of one curve, whose only constraint is w ≥ 0 if it is ``positive``."""
    model = replace(model, constraints=NonNegative() if positive else None, textbook=None)
    best = _solved(model, _design(model, function, data), tol)
    hard, counted = np.isinf(model.C), data.counted
    settled = replace(best.model, C=0.0) if hard else best.model  # a hard margin has constraints in place of a loss
    middle = origin(counted.y)
    spread = scale(counted.y - middle, middle) * bool(np.ptp(counted.y))

    def loss(residual: Array, further: Array | float = 0.0) -> float:
        residual = residual + np.copysign(further, residual - model.shift)
        return settled.C * settled.total_loss(counted.weight, residual, _best_tube(model, residual, counted.weight))

    def read(function: Function) -> tuple[float, float, Array, Array]:
        """The objective with its rounding error, and the residuals with theirs."""
        fitted, terms = _without_intercept(function, counted.X)
        residual, rounding = (counted.y - function.b) - fitted, EPS * (terms + np.abs(counted.y - function.b))
        penalty, of_penalty = _penalty(settled, function, data)
        value = loss(residual) + penalty
        noise = (loss(residual, SAFETY * rounding) - loss(residual)) / SAFETY + EPS * (value + of_penalty)
        return value, noise, residual, rounding

    value, noise, residual, _ = read(best.function)
    last_digit = SAFETY * EPS * abs(float(best.function.b))  # of the intercept, which float64 holds no finer
    noise += max(loss(residual + last_digit), loss(residual - last_digit)) / SAFETY - loss(residual) / SAFETY
    near, unfitted = (loss(residual, step) - loss(residual) for step in (tol * spread, spread or abs(middle)))
    bound, vanishes = max(best.certificate.dual_objective, 0.0), value - loss(residual) <= FEASIBILITY * noise
    optimum = Optimum(best.certificate, value, bound, noise, near, unfitted, vanishes, tol)

    with np.errstate(over="ignore", invalid="ignore"):
        value, noise, residual, rounding = read(function)
    excesses = {"no intercept": (abs(float(function.b)) * (not model.intercept), 0.0)}
    if positive and not isinstance(function, KernelFunction):
        excesses["positive"] = -float(function.w.min()), 0.0
    for name, side in (("upper_tube", 1), ("lower_tube", -1)) if hard else ():
        beyond = side * (residual - model.shift) - model.loss.epsilon - SAFETY * rounding - last_digit
        excesses[name] = float(beyond.max()), spread
    breaches = [Breach(name, by, by / max(size, by)) for name, (by, size) in excesses.items() if by > 0]
    return optimum.grade(value, noise, breaches)


def _solved(model: Model, design: Design, tol: float) -> Fit:
    return sharply(lambda tol: fit(Task(model, design, Trace(Options(tol=tol)))), tol)


def _design(model: Model, function: Function, data: Data) -> Design:
    """The rows with the function's own kernel or features, whatever these data would have chosen."""
    if not isinstance(function, KernelFunction):
        if type(function.features) is Features:
            by_kernel = model.l2 and not model.row_penalties and not model.constraints and data.X.shape[1] > len(data.y)
            return bind(model.on(None, KernelChoice("linear") if by_kernel else None), data, Options())
        return FeatureDesign(data.counted, model.intercept, function.features, function.features(data.counted.X))
    if not model.l2:
        raise ValueError("A kernel model is graded only with alpha above zero, without which it may have no optimum.")
    if isinstance(function.kernel, Precomputed) and data.X.shape[0] != data.X.shape[1]:
        raise ValueError(f"X must be the square kernel matrix that the model was fitted on; got shape {data.X.shape}.")
    design = bind(model.on(None, KernelChoice(function.kernel)), data, Options(), quiet=True)
    if isinstance(design, KernelDesign) and design.repair is not None:
        raise ValueError(
            f"The kernel matrix is indefinite (its least eigenvalue is {design.repair.values[0]:.3g}), so the problem "
            "is not convex and there is no optimum to grade against. Use a positive semidefinite kernel, such as 'rbf'."
        )
    return design


def _without_intercept(function: Function, X: Matrix) -> tuple[Array, Array]:
    """The function's values less b, and the sum of the sizes of their terms."""
    weights = function.weights if isinstance(function, KernelFunction) else function.w
    values, terms = np.zeros(X.shape[0]), np.zeros(X.shape[0])
    for rows in tiles(X.shape[0], len(weights), at_least=256) if len(weights) else ():
        if isinstance(function, KernelFunction):
            block = function.kernel.matrix(X[rows], function.points)
        else:
            block = function.features(X[rows])
        values[rows], terms[rows] = block @ weights, abs(block) @ np.abs(weights)
    return values, terms


def _penalty(model: Model, function: Function, data: Data) -> tuple[float, float]:
    """The penalty, and the sum of the sizes of any terms that cancel in it. With a kernel, ‖w‖² = βᵀKβ."""
    if not isinstance(function, KernelFunction):
        return float(sum(penalty.value(function.w) for penalty in model.term.penalties)), 0.0
    own = data.X[function.points] if isinstance(function.kernel, Precomputed) else function.points
    values, terms = _without_intercept(function, own)
    return model.l2 / 2 * float(function.weights @ values), model.l2 / 2 * float(np.abs(function.weights) @ terms)


def _best_tube(model: Model, residual: Array, weight: Array) -> float:
    """Where ε is a variable, its best value: the one that leaves a share ν of the weight outside."""
    if model.nu is None:
        return 0.0
    order = np.argsort(-np.abs(residual))
    place = np.searchsorted(np.cumsum(weight[order]), model.nu * weight.sum())
    return float(np.abs(residual[order[min(place, len(order) - 1)]]))
