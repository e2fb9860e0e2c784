"""A dose-response curve that never falls, between the samples as well as at them.

The data are a logistic curve with seeded noise. An RBF support vector regression follows the noise down;
with ``Increasing`` it cannot.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import convexreg as cr
from problems.report import Outcome, Value, report

SOURCE = (
    "Clarabel on the primal, with the RBF kernel's power series as features and the slope held nonnegative "
    "at 4,001 doses."
)
OBJECTIVE = 7.41028
RESPONSES = {0.0: 0.08174, 2.5: 0.08277, 5.0: 0.58237, 7.5: 0.97560, 10.0: 1.10230}
FREE_FALL = 0.10607  # of the same model without the constraint, on the doses below
TOLERANCE = 1e-4  # both sides hold the shape at finitely many doses, and not at the same ones
SHAPE_TOLERANCE = 1e-6  # of the spread of y, which is what Increasing promises
DOSES = pd.DataFrame({"dose": np.linspace(0, 10, 20_001)})


def data() -> tuple[pd.DataFrame, pd.Series]:
    """30 doses and their responses."""
    dose = np.linspace(0, 10, 30)
    noise = np.random.RandomState(0).normal(0, 0.08, len(dose))
    return pd.DataFrame({"dose": dose}), pd.Series(1 / (1 + np.exp(-2 * (dose - 5))) + noise, name="response")


def model() -> cr.SVR:
    """An RBF SVR that rises with the dose."""
    return cr.SVR(C=10, gamma=0.3, epsilon=0.05, constraints=[cr.constraints.Increasing("dose")])


def largest_fall(curve: np.ndarray) -> float:
    """How far a curve gets below an earlier value."""
    return float((np.maximum.accumulate(curve) - curve).max())


def solve() -> Outcome:
    """Fit the curve with and without the constraint."""
    X, y = data()
    fitted = model().fit(X, y)
    free = model().set_params(constraints=None).fit(X, y)
    values = [
        Value("objective", fitted.certificate_.primal_objective, OBJECTIVE, TOLERANCE),
        Value("largest fall", largest_fall(fitted.predict(DOSES)), 0, SHAPE_TOLERANCE * y.std(ddof=0)),
        Value("largest fall, unconstrained", largest_fall(free.predict(DOSES)), FREE_FALL, TOLERANCE),
    ]
    for dose, known in RESPONSES.items():
        response = fitted.predict(pd.DataFrame({"dose": [dose]})).item()
        values.append(Value(f"response at dose {dose:g}", response, known, TOLERANCE))
    panels = [partial(_draw, free, "Unconstrained"), partial(_draw, fitted, "Increasing")]
    return Outcome("monotone_curve", "A monotone curve", SOURCE, fitted, values, panels)


def _draw(fitted: cr.SVR, title: str, ax: Any) -> None:
    cr.plot.fit(fitted, ax=ax).set_title(title)


if __name__ == "__main__":
    raise SystemExit(report(solve()))
