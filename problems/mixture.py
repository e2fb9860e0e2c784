"""A blend whose shares are nonnegative and sum to one, with the price of each constraint.

Four stockpiles are blended to come as near as they can to a wanted grading: the percentage that each of six
sieves holds back. The numbers are made up. Plain least squares would ask for a negative share of silt.
"""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import convexreg as cr
from convexreg.plot.style import BLACK, BLUE, GREY, VERMILION
from problems.report import Outcome, Value, report

SOURCE = "the KKT equations with the share of silt at zero, solved in fractions."
OBJECTIVE = 33484687 / 3459696
SHARES = {"gravel": 332939 / 1153232, "grit": 301849 / 864924, "sand": 1253483 / 3459696, "silt": 0}
PRICES = {"total": -128195185 / 1729848, "share[sand]": 0, "share[silt]": 524339533 / 1729848}
TOLERANCE = 1e-9


def data() -> tuple[pd.DataFrame, pd.Series]:
    """The grading of each stockpile, and the wanted one."""
    sieves = ["8 mm", "4 mm", "2 mm", "1 mm", "0.25 mm", "pan"]
    stockpiles = {
        "gravel": [55, 30, 10, 3, 1, 1],
        "grit": [10, 40, 30, 12, 5, 3],
        "sand": [0, 5, 20, 40, 25, 10],
        "silt": [0, 0, 3, 12, 35, 50],
    }
    return pd.DataFrame(stockpiles, sieves), pd.Series([20, 24, 22, 21, 10, 3], sieves, name="held back (%)")


def model() -> cr.LeastSquares:
    """Least squares over the shares."""
    constraints = [cr.constraints.SumTo(1, name="total"), cr.constraints.NonNegative(name="share")]
    return cr.LeastSquares(fit_intercept=False, constraints=constraints)


def draw_shares(fitted: cr.LeastSquares, ax: Axes) -> None:
    """Each stockpile's share of the blend, beside what plain least squares asks for."""
    free = cr.LeastSquares(fit_intercept=False).fit(*data())
    places = np.arange(len(fitted.coef_))
    for shift, shares, colour, label in ((-0.2, free.coef_, GREY, "unconstrained"), (0.2, fitted.coef_, BLUE, "blend")):
        bars = ax.bar(places + shift, shares, width=0.4, color=colour, label=label)
        ax.bar_label(bars, fmt="{:z.2f}", padding=2, fontsize="small")
    ax.axhline(0, color=BLACK, linewidth=0.8)
    ax.set_xticks(places, fitted.term_names_)
    ax.set(title="Shares", ylabel="share", ymargin=0.2)
    ax.legend(frameon=False, fontsize="small", loc="upper left", ncols=2)


def draw_prices(fitted: cr.LeastSquares, ax: Axes) -> None:
    """Each constraint's price, which is zero unless it binds."""
    prices = fitted.shadow_prices()["price"]
    ax.bar_label(ax.barh(prices.index, prices, color=VERMILION), fmt="{:z.1f}", padding=3, fontsize="small")
    ax.axvline(0, color=BLACK, linewidth=0.8)
    ax.invert_yaxis()
    ax.set(title="Prices", xlabel="slope of the optimal sum of squares", xmargin=0.25)


def solve() -> Outcome:
    """Find the blend, and read the prices."""
    fitted = model().fit(*data())
    prices = fitted.shadow_prices()["price"]
    values = [Value("sum of squares", fitted.certificate_.primal_objective, OBJECTIVE, TOLERANCE)]
    for name, share in zip(fitted.term_names_, fitted.coef_, strict=True):
        values.append(Value(f"share of {name}", share, SHARES[name], TOLERANCE))
    for name, known in PRICES.items():
        values.append(Value(f"price of {name}", prices[name], known, TOLERANCE))
    note = (
        "A price is the slope of the optimal sum of squares in the constraint's constant: to insist on "
        f"0.1% of silt would add about {0.001 * prices['share[silt]']:.2f}."
    )
    panels = [partial(draw_shares, fitted), partial(draw_prices, fitted)]
    return Outcome("mixture", "A mixture whose shares sum to one", SOURCE, fitted, values, panels, [note])


if __name__ == "__main__":
    raise SystemExit(report(solve()))
