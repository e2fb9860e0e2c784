"""One regression case: what convexreg is given, and the same problem as the oracle reads it."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from inspect import signature
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

import convexreg as cr

from . import features as maps
from .objective import Array, Objective, Rule, Task

PRIMALS = {
    "LeastSquares": "least_squares",
    "Ridge": "ridge",
    "Lasso": "lasso",
    "ElasticNet": "elastic_net",
    "KernelRidge": "kernel_ridge",
    "SVR": "svr_primal",
    "NuSVR": "nu_svr_primal",
    "Huber": "huber",
    "Quantile": "quantile",
    "ConvexRegressor": "convex_regression",
}
# By name: the loss in CVXPY, and the same as an Objective's loss and shape.
CUSTOM_LOSSES = {
    "square": (cp.square, "squared", 0.0),
    "abs": (cp.abs, "tube", 0.0),
    "norm_inf": (cp.norm_inf, "max", 0.0),
    "norm2": (cp.norm2, "norm", 0.0),
    "power 1.5": (lambda r: cp.power(cp.abs(r), 1.5), "power", 1.5),
    "power 4": (lambda r: cp.power(cp.abs(r), 4), "power", 4.0),
}


def solve(problem: Any, solver: str) -> Any:
    """``cr.solve``, by the named solver where it offers the choice."""
    return cr.solve(problem, **({"solver": solver} if "solver" in signature(cr.solve).parameters else {}))


def _in_cvxpy(rule: Rule, X: Array, v: Any) -> dict[str, Any]:
    if rule.is_ball:
        squared = "squared" in rule.name
        return {rule.name: cp.sum_squares(v.coef) <= rule.high**2 if squared else cp.norm2(v.coef) <= rule.high}
    values = v.predict(X[rule.rows]) if rule.matrix is None else rule.matrix @ v.coef
    if np.all(rule.low == rule.high):
        return {rule.name: values == rule.high}
    named = {f"{rule.name} low": values >= rule.low} if np.isfinite(rule.low).all() else {}
    return named | ({f"{rule.name} high": values <= rule.high} if np.isfinite(rule.high).all() else {})


@dataclass
class Regression:
    """``route`` is "fit", or "primal" or "dual" for a formulation. ``near`` is y with its outliers drawn in."""

    name: str
    parameters: dict[str, Any]
    inputs: Array
    y: Array
    weight: Array | None = None
    basis: str = ""
    solver: str = "auto"
    route: str = "fit"
    container: str = "array"
    rules: list[Rule] = field(default_factory=list)
    near: Array | None = None
    expected: str = "optimal"
    verify: bool = False
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        shown = {key: f"{value:.3g}" if isinstance(value, float) else value for key, value in self.parameters.items()}
        head = self.name if self.route == "fit" else f"{self.name} {self.route}"
        parts = [self.basis, self.container, self.solver, *(rule.name for rule in self.rules), *self.notes]
        listed = ", ".join(part for part in parts if part not in ("", "array", "auto"))
        arguments = ", ".join(f"{key}={value}" for key, value in shown.items())
        return f"{head}({arguments}) {len(self.y)}x{self.inputs.shape[1]} {listed}"

    @property
    def size(self) -> int:
        """How many numbers the rows hold, or their kernel matrix."""
        return self.inputs.size + len(self.y) if self.kernel == "linear" else len(self.y) ** 2

    @property
    def kernel(self) -> str:
        return self.parameters.get("kernel", "linear")

    @property
    def weights(self) -> Array:
        return np.ones(len(self.y)) if self.weight is None else self.weight

    @property
    def gamma(self) -> float:
        gamma = self.parameters.get("gamma", "scale")
        return maps.scale_gamma(self.inputs, self.weights) if gamma == "scale" else gamma

    @cached_property
    def X(self) -> Any:
        """What ``fit`` is given."""
        if self.kernel == "precomputed":
            return maps.rbf(self.inputs, self.gamma)
        if self.container == "frame":
            return pd.DataFrame(self.inputs).add_prefix("x")
        return sparse.csr_array(self.inputs) if self.container == "sparse" else self.inputs

    @cached_property
    def features(self) -> Array:
        if self.basis:
            return maps.basis_features(self.basis, self.inputs)
        if self.kernel == "poly":
            return maps.monomials(self.inputs, self.parameters["degree"], self.gamma, self.parameters["coef0"])
        return self.inputs if self.kernel == "linear" else maps.factor(maps.rbf(self.inputs, self.gamma))

    def objective(self, delta: float | None = None) -> Objective:
        """The objective as the documentation states it. ``delta`` is the threshold that a Huber fit chose."""
        get, n = self.parameters.get, self.weights.sum()
        made = partial(Objective, intercept=get("fit_intercept", self.name != "KernelRidge"))
        alpha, ratio = get("alpha", 0.0), get("l1_ratio", 1.0)
        match self.name:
            case "LeastSquares" | "Ridge" | "KernelRidge":
                return made("squared", l2=2 * alpha)
            case "Lasso" | "ElasticNet":
                return made("squared", 1 / (2 * n), l1=alpha * ratio, l2=alpha * (1 - ratio))
            case "SVR":
                return made("tube", get("C"), get("epsilon"), l2=1.0)
            case "NuSVR":
                return made("nu", get("C"), get("nu"), l2=1.0)
            case "Huber":
                return made("huber", shape=get("delta") or delta, l2=alpha)
            case "Quantile":
                return made("pinball", l2=alpha, levels=tuple(np.ravel(get("quantile"))))
        _, loss, shape = CUSTOM_LOSSES[get("loss")]
        return made(loss, shape=shape, l1=get("l1", 0.0), l2=get("l2", 0.0))

    def task(self, delta: float | None = None) -> Task:
        factored = self.kernel in ("rbf", "precomputed")
        blur = maps.EIGENVALUE_ERROR * (self.features**2).sum(axis=0).max() if factored else 0.0
        return Task(self.objective(delta), self.features, self.y, self.weights, tuple(self.rules), blur)

    def _arguments(self) -> dict[str, Any]:
        given = dict(self.parameters)
        if self.name == "ConvexRegressor":
            l1, l2, given["loss"] = given.pop("l1", 0), given.pop("l2", 0), CUSTOM_LOSSES[given["loss"]][0]
            if l1 or l2:
                given["penalty"] = lambda w: l1 * cp.norm1(w) if l1 else l2 / 2 * cp.sum_squares(w)
        if self.kernel == "precomputed":
            given.pop("gamma", None)
        return given

    def model(self) -> Any:
        """The estimator, not yet fitted."""
        given = self._arguments() | ({} if self.name == "ConvexRegressor" else {"solver": self.solver})
        if self.basis == "spline":
            given["basis"] = [maps.spline()]
        elif self.basis == "waves":
            given["basis"] = [cr.basis.Polynomial(1), cr.basis.Fourier(maps.period(self.inputs))]
        elif self.basis:
            given["basis"] = [cr.basis.Polynomial(self.features.shape[1])]
        points = self.X if self.kernel == "precomputed" else self.inputs
        constraints = [rule.stated or partial(_in_cvxpy, rule, points) for rule in self.rules]
        return getattr(cr, self.name)(**given, constraints=constraints or None)

    def problem(self) -> Any:
        """The formulation, extended by the rules."""
        given = self._arguments()
        degree, coef0, _ = (given.pop(key, None) for key in ("degree", "coef0", "gamma"))
        if self.kernel == "rbf":
            given["kernel"] = cr.kernels.RBF(gamma=self.gamma)
        elif self.kernel == "poly":
            given["kernel"] = cr.kernels.Polynomial(degree, c=coef0, a=self.gamma)
        build = getattr(cr.formulations, PRIMALS[self.name].replace("primal", self.route))
        f = build(self.X, self.y, sample_weight=self.weight, **given)
        for rule in self.rules:
            w, b = f.variables["w"], f.variables.get("b", 0.0)
            v = SimpleNamespace(coef=w, predict=lambda Z, w=w, b=b: Z @ w + b)
            f = f.subject_to(**_in_cvxpy(rule, self.inputs, v))
        return f

    def run(self) -> Any:
        """The fitted model, or the answer of ``cr.solve``."""
        if self.route == "fit":
            return self.model().fit(self.X, self.y, sample_weight=self.weight)
        return solve(self.problem(), self.solver)
