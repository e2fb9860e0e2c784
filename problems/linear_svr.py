"""Linear support vector regression, solved as its primal and as its dual.

The points lie on y = 1000 + 2x, for x from −1 to 1. The flattest line that keeps them all within ε = 0.1 has
slope 1.9 and touches the tube at both ends. Flattening it further by δ would save 1.9δ of ½w² and cost 2δ
of slack at C = 1, so it is the optimum. Each end has the multiplier 1.9/2.
"""

from functools import partial

import numpy as np
import pandas as pd

import convexreg as cr
from problems.report import Outcome, Value, report

SOURCE = "by hand. The flattest line within ε = 0.1 of y = 1000 + 2x on [−1, 1] has slope 1.9."
SLOPE = 1.9
INTERCEPT = 1000
OBJECTIVE = 1.805
MULTIPLIER = 0.95
TOLERANCE = 1e-9


def data() -> tuple[pd.DataFrame, pd.Series]:
    """101 even points on a line."""
    x = np.linspace(-1, 1, 101)
    return pd.DataFrame({"x": x}), pd.Series(1000 + 2 * x, name="y")


def model() -> cr.SVR:
    """A linear SVR."""
    return cr.SVR(kernel="linear", C=1, epsilon=0.1)


def solve() -> Outcome:
    """Fit the estimator, then have OSQP solve the two explicit problems, each as it is written."""
    X, y = data()
    fitted = model().fit(X, y)
    primal = cr.solve(cr.formulations.svr_primal(X, y, C=fitted.C, epsilon=fitted.epsilon), solver="osqp")
    dual = cr.solve(cr.formulations.svr_dual(X, y, C=fitted.C, epsilon=fitted.epsilon), solver="osqp")
    beta = dual.variables["alpha"] - dual.variables["alpha_star"]
    values = [
        Value("fit: slope", fitted.coef_.item(), SLOPE, TOLERANCE),
        Value("fit: intercept", fitted.intercept_.item(), INTERCEPT, TOLERANCE),
        Value("fit: support vectors", len(fitted.support_), 2, 0),
        Value("primal: objective", primal.value, OBJECTIVE, TOLERANCE),
        Value("primal: w", primal.variables["w"].item(), SLOPE, TOLERANCE),
        Value("primal: tube multiplier at x = 1", primal.multipliers["upper_tube"][-1], MULTIPLIER, TOLERANCE),
        Value("dual: objective", dual.value, -OBJECTIVE, TOLERANCE),
        Value("dual: Σ(α − α*)x", beta @ X["x"], SLOPE, TOLERANCE),
        Value("dual: α at x = 1", dual.variables["alpha"][-1], MULTIPLIER, TOLERANCE),
        Value("dual: multiplier of balance", float(dual.multipliers["balance"]), INTERCEPT, TOLERANCE),
    ]
    panels = [partial(cr.plot.tube, fitted), partial(cr.plot.multipliers, fitted)]
    return Outcome("linear_svr", "Linear SVR, primal and dual", SOURCE, fitted, values, panels)


if __name__ == "__main__":
    raise SystemExit(report(solve()))
