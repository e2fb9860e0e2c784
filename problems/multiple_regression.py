"""A plane through four points, by least squares."""

from functools import partial

import pandas as pd

import convexreg as cr
from problems.report import Outcome, Value, report

SOURCE = "the normal equations [[4, 1, 1], [1, 15, 5], [1, 5, 9]]·w = (6, 7, 12), solved in fractions."
INTERCEPT = 256 / 213
COEFFICIENTS = {"x1": -7 / 426, "x2": 515 / 426}


def data() -> tuple[pd.DataFrame, pd.Series]:
    """Four rows of two inputs."""
    X = pd.DataFrame({"x1": [1.0, -1.0, 3.0, -2.0], "x2": [2.0, 1.0, 0.0, -2.0]})
    return X, pd.Series([4.0, 2.0, 1.0, -1.0], name="y")


def model() -> cr.LeastSquares:
    """y = w₀ + w₁·x₁ + w₂·x₂."""
    return cr.LeastSquares()


def solve() -> Outcome:
    """Fit the plane."""
    fitted = model().fit(*data())
    values = [Value("intercept", fitted.intercept_, INTERCEPT, 1e-12)]
    for name, coefficient in zip(fitted.term_names_, fitted.coef_, strict=True):
        values.append(Value(f"coefficient of {name}", coefficient, COEFFICIENTS[name], 1e-12))
    panels = [partial(cr.plot.predicted, fitted), partial(cr.plot.residuals, fitted)]
    return Outcome("multiple_regression", "Multiple regression", SOURCE, fitted, values, panels)


if __name__ == "__main__":
    raise SystemExit(report(solve()))
