"""A straight line through three points, by least squares."""

from functools import partial

import pandas as pd

import convexreg as cr
from problems.report import Outcome, Value, report

SOURCE = "the normal equations [[3, 3], [3, 21]]·(a, b) = (12, 27), solved by hand."
INTERCEPT = 19 / 6
SLOPE = 5 / 6


def data() -> tuple[pd.DataFrame, pd.Series]:
    """The points (−2, 1), (1, 5) and (4, 6)."""
    return pd.DataFrame({"x": [-2.0, 1.0, 4.0]}), pd.Series([1.0, 5.0, 6.0], name="y")


def model() -> cr.LeastSquares:
    """y = a + b·x."""
    return cr.LeastSquares()


def solve() -> Outcome:
    """Fit the line, and read its normal equations."""
    fitted = model().fit(*data())
    matrix, right_side = fitted.normal_equations()
    values = [
        Value("intercept", fitted.intercept_, INTERCEPT, 1e-12),
        Value("slope", fitted.coef_[0], SLOPE, 1e-12),
        Value("normal equations: n", matrix.loc["intercept", "intercept"], 3, 0),
        Value("normal equations: Σx", matrix.loc["intercept", "x"], 3, 0),
        Value("normal equations: Σx²", matrix.loc["x", "x"], 21, 0),
        Value("normal equations: Σy", right_side["intercept"], 12, 0),
        Value("normal equations: Σxy", right_side["x"], 27, 0),
    ]
    panels = [partial(cr.plot.fit, fitted), partial(cr.plot.bowl, fitted)]
    return Outcome("simple_regression", "Simple regression", SOURCE, fitted, values, panels)


if __name__ == "__main__":
    raise SystemExit(report(solve()))
