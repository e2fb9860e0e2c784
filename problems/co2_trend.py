"""The trend and the season of atmospheric CO₂, by least squares on basis functions.

The model is a + b·x + c·x² + A·cos(πx/6 + φ), where x counts months and January of the first year is 1.
It is linear in its unknowns once the cosine is written as a sine and a cosine of period 12. The textbook
version, for the global mean, fixes φ = 2. The season differs from place to place, so here φ is fitted.

The record is that of Keeling and Whorf from Mauna Loa: see data/README.md. For a record of your own, run
``python -m problems co2_trend --co2 FILE``.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import convexreg as cr
from problems.co2_file import read_record
from problems.report import Outcome, Value, report

MAUNA_LOA = Path(__file__).parent / "data" / "mauna_loa_co2.csv"
SOURCE = "statsmodels' OLS on the columns 1, x, x², sin(πx/6) and cos(πx/6)."
KNOWN = {
    "intercept": 313.946120389,
    "x": 0.0677933879132,
    "x²": 8.20553173617e-05,
    "amplitude": 2.76934243807,
    "phase": -2.21641751107,
}
RELATIVE_TOLERANCE = 1e-9
TEXTBOOK_PHASE = 2


def data(path: Path = MAUNA_LOA) -> tuple[pd.DataFrame, pd.Series]:
    """The month's number and the CO₂ in ppm. The number comes from the date, so gaps shift nothing."""
    record = read_record(path)
    months = 12 * (record["year"] - record["year"].min()) + record["month"]
    return pd.DataFrame({"month": months}), record["co2"].rename("CO₂ (ppm)")


def model() -> cr.LeastSquares:
    """A quadratic trend, and a yearly wave of any phase."""
    return cr.LeastSquares(basis=[cr.basis.Polynomial(2), cr.basis.Fourier(period=12)])


def season(x: np.ndarray) -> np.ndarray:
    """The textbook's yearly wave."""
    return np.cos(np.pi * x / 6 + TEXTBOOK_PHASE)


def fixed_phase_model() -> cr.LeastSquares:
    """The textbook's basis: 1, x, x² and cos(πx/6 + 2)."""
    return cr.LeastSquares(basis=[cr.basis.Polynomial(2), season])


def solve() -> Outcome:
    """Fit the Mauna Loa record."""
    fitted = model().fit(*data())
    values = _compare(_parameters(fitted.intercept_, *fitted.coef_), KNOWN)
    note = "Data: Keeling and Whorf (2004), monthly means from March 1958 to December 2001."
    return _outcome("CO₂ trend and season at Mauna Loa", SOURCE, fitted, values, note)


def solve_own(rows: tuple[pd.DataFrame, pd.Series]) -> Outcome:
    """Fit another record with a free and with the textbook's phase. NumPy supplies the known values."""
    X, y = rows
    x = X["month"].to_numpy()
    trend = [np.ones(len(x)), x, x**2]
    wave = [np.sin(np.pi * x / 6), np.cos(np.pi * x / 6)]

    fitted = model().fit(X, y)
    known = _parameters(*np.linalg.lstsq(np.column_stack(trend + wave), y)[0])
    values = _compare(_parameters(fitted.intercept_, *fitted.coef_), known)

    fixed = fixed_phase_model().fit(X, y)
    names = [f"phase 2: {term}" for term in ("intercept", "x", "x²", "cos(πx/6 + 2)")]
    computed = dict(zip(names, [fixed.intercept_, *fixed.coef_], strict=True))
    known = dict(zip(names, np.linalg.lstsq(np.column_stack([*trend, season(x)]), y)[0], strict=True))
    values += _compare(computed, known)

    note = f"Data: {len(x)} months with a value, from x = {x.min():.0f} to {x.max():.0f}."
    source = "numpy.linalg.lstsq on the same columns."
    return _outcome("CO₂ trend and season in your record", source, fitted, values, note)


def _parameters(a: float, b: float, c: float, sine: float, cosine: float) -> dict[str, float]:
    """A·cos(t + φ) = A·cos(φ)·cos(t) − A·sin(φ)·sin(t)."""
    return {
        "intercept": a,
        "x": b,
        "x²": c,
        "amplitude": np.hypot(sine, cosine),
        "phase": np.arctan2(-sine, cosine),
    }


def _compare(computed: dict[str, float], known: dict[str, float]) -> list[Value]:
    return [Value(name, computed[name], value, RELATIVE_TOLERANCE * abs(value)) for name, value in known.items()]


def _outcome(title: str, source: str, fitted: cr.LeastSquares, values: list[Value], note: str) -> Outcome:
    panels = [partial(plot, fitted) for plot in (cr.plot.fit, cr.plot.terms, cr.plot.predicted)]
    return Outcome("co2_trend", title, source, fitted, values, panels, [note])


if __name__ == "__main__":
    raise SystemExit(report(solve()))
