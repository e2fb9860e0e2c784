"""Support vector regression, primal and dual. A sample weight multiplies its row's C."""

from functools import partial
from math import inf
from typing import Any

import cvxpy as cp
import numpy as np

from .. import model
from ..arrays import Array
from .formulation import Formulation, Source
from .inputs import Inputs, constant


def svr_primal(
    X: Any, y: Any, *, C: Any = 1.0, epsilon: Any = 0.1, kernel: Any = "linear", sample_weight: Any = None
) -> Formulation:
    """Minimise ½‖w‖² + C·Σ(ξ⁺ + ξ⁻), with each residual at most ε + ξ⁺ above and ε + ξ⁻ below the fit.

    Parameters
    ----------
    X, y : array-like
    C : float or cvxpy.Parameter
        With ``C=inf``, the hard margin, there are no slacks: every row must lie in the tube.
    epsilon : float, array-like of shape (n_rows,), cvxpy.Parameter of either shape, or a tuple of two of these
        A tuple is always (ε⁺, ε⁻), the half-widths above and below the fit. A list, an array or a Series always has
        a value for each row, even if there are just two rows.
    kernel : str, kernel object or function
        With a kernel, the features are a factor Φ of K = ΦΦᵀ.
    sample_weight : array-like, optional

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> x = np.linspace(-1, 1, 101)
    >>> round(cr.solve(svr_primal(x, 1000 + 2 * x, C=1, epsilon=0.1)).value, 9)
    1.805
    >>> round(float(cr.solve(svr_primal(x, 1000 + 2 * x, epsilon=(0.2, 0))).variables["b"]), 9)
    999.9
    """
    data = Inputs(X, y, sample_weight, kernel, C=C)
    epsilon_plus, epsilon_minus = data.tube(epsilon)
    X, y, source = data.features(), data.y, data.source(partial(model.svr, C, epsilon))
    if _is_hard(C):
        return _hard_margin_primal(X, y, epsilon_plus, epsilon_minus, data.data.kept, source)
    C = constant(C, "C")

    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    xi_plus, xi_minus = cp.Variable(data.n, name="xi_plus"), cp.Variable(data.n, name="xi_minus")
    residual = y - (X @ w + b)

    objective = cp.Minimize(cp.sum_squares(w) / 2 + C * data.total(xi_plus + xi_minus))
    constraints = {
        "upper_tube": residual <= epsilon_plus + xi_plus,
        "lower_tube": -residual <= epsilon_minus + xi_minus,
        "xi_plus_nonneg": xi_plus >= 0,
        "xi_minus_nonneg": xi_minus >= 0,
    }
    return Formulation(objective, constraints, source)


def _is_hard(C: Any) -> bool:
    return not isinstance(C, cp.Expression) and inf == C


def _hard_margin_primal(
    X: Any, y: Any, above: Any, below: Any, counted: Array | None, source: Source | None
) -> Formulation:
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    residual = y - (X @ w + b)
    if counted is not None:  # a row of weight zero may lie anywhere
        residual = cp.multiply(constant(np.isin(np.arange(y.size), counted), "s"), residual)

    constraints = {"upper_tube": residual <= above, "lower_tube": -residual <= below}
    return Formulation(cp.Minimize(cp.sum_squares(w) / 2), constraints, source)


def svr_dual(
    X: Any, y: Any, *, C: Any = 1.0, epsilon: Any = 0.1, kernel: Any = "linear", sample_weight: Any = None
) -> Formulation:
    """Minimise ½βᵀKβ + ε·Σ(α + α*) − yᵀβ, where β = α − α*, with Σβ = 0 and 0 ≤ α, α* ≤ C.

    Its optimal value is minus that of :func:`svr_primal`, whose parameters it takes. The multiplier of
    ``balance`` is the intercept b, and those of ``alpha_box`` and ``alpha_star_box`` are the slacks. With an ε
    for each side, the middle term is ε⁺·Σα + ε⁻·Σα*.

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> x = np.linspace(-1, 1, 101)
    >>> f = svr_dual(x, 1000 + 2 * x, C=1, epsilon=0.1)
    >>> round(cr.solve(f).value, 9), round(float(f.constraints["balance"].dual_value), 9)
    (-1.805, 1000.0)
    """
    data = Inputs(X, y, sample_weight, kernel, C=C)
    epsilon_plus, epsilon_minus = data.tube(epsilon)
    y, source, hard = data.y, data.source(partial(model.svr, C, epsilon)), _is_hard(C)
    C = constant(C, "C")

    alpha, alpha_star = cp.Variable(data.n, name="alpha"), cp.Variable(data.n, name="alpha_star")
    beta = alpha - alpha_star

    if epsilon_plus is epsilon_minus:
        tube = _times(epsilon_plus, alpha + alpha_star)
    else:
        tube = _times(epsilon_plus, alpha) + _times(epsilon_minus, alpha_star)

    objective = cp.Minimize(data.kernel_norm(beta) / 2 + tube - y @ beta)
    constraints = {
        "balance": cp.sum(beta) == 0,
        "alpha_nonneg": alpha >= 0,
        "alpha_box": alpha <= data.weighted(C),
        "alpha_star_nonneg": alpha_star >= 0,
        "alpha_star_box": alpha_star <= data.weighted(C),
    }
    if hard:
        del constraints["alpha_box"], constraints["alpha_star_box"]
        if data.data.kept is not None:
            constraints["dropped"] = beta[data.data.weight == 0] == 0
    return Formulation(objective, constraints, source)


def _times(epsilon: Any, multipliers: Any) -> Any:
    """Σ εᵢ·αᵢ, written ε·Σα if all rows have one ε."""
    return epsilon @ multipliers if epsilon.shape else epsilon * cp.sum(multipliers)


def nu_svr_primal(
    X: Any, y: Any, *, C: float = 1.0, nu: float = 0.5, kernel: Any = "linear", sample_weight: Any = None
) -> Formulation:
    """:func:`svr_primal` with ε as a variable, which adds C·ν·n·ε to the objective.

    Examples
    --------
    >>> sorted(nu_svr_primal([0, 1, 2], [0, 1, 3]).variables)
    ['b', 'epsilon', 'w', 'xi_minus', 'xi_plus']
    """
    data = Inputs(X, y, sample_weight, kernel, C=C, nu=nu)
    epsilon = cp.Variable(name="epsilon")
    fixed = svr_primal(data.features(), data.data.y, C=C, epsilon=epsilon, sample_weight=data.data.weight)
    objective = cp.Minimize(fixed.problem.objective.expr + constant(C, "C") * constant(nu, "nu") * data.count * epsilon)
    return Formulation(objective, fixed.constraints, data.source(partial(model.nu_svr, C, nu)))


def nu_svr_dual(
    X: Any, y: Any, *, C: float = 1.0, nu: float = 0.5, kernel: Any = "linear", sample_weight: Any = None
) -> Formulation:
    """Minimise ½βᵀKβ − yᵀβ under the constraints of :func:`svr_dual` and Σ(α + α*) = C·ν·n.

    The multiplier of that ``budget`` is ε.

    Examples
    --------
    >>> "budget" in nu_svr_dual([0, 1, 2], [0, 1, 3]).constraints
    True
    """
    data = Inputs(X, y, sample_weight, kernel, C=C, nu=nu)
    fixed = svr_dual(data.data.y, data.data.y, C=C, sample_weight=data.data.weight)  # for its constraints
    alpha, alpha_star = fixed.variables["alpha"], fixed.variables["alpha_star"]
    beta = alpha - alpha_star

    objective = cp.Minimize(data.kernel_norm(beta) / 2 - data.y @ beta)
    budget = cp.sum(alpha + alpha_star) == constant(C, "C") * constant(nu, "nu") * data.count
    return Formulation(objective, {**fixed.constraints, "budget": budget}, data.source(partial(model.nu_svr, C, nu)))
