"""The nine deciles of food expenditure against income, as lines that do not cross.

Fitted one at a time, two pairs of neighbouring deciles cross among the poorest households. Fitted jointly
they keep their order, for a slightly larger loss. The data are Engel's: see data/README.md.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import convexreg as cr
from convexreg.plot.style import BLUE, VERMILION
from problems.report import Outcome, Value, report

ENGEL = Path(__file__).parent / "data" / "engel.csv"
LEVELS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
SOURCE = "the linear programs, solved by HiGHS through scipy.optimize.linprog."
SEPARATE_LOSS = 59904.50654
SEPARATE_CROSSINGS = 9
JOINT_LOSS = 59906.188075
SLOPES = {0.1: 0.401765759, 0.5: 0.558848363, 0.9: 0.686299480}
CLOSE_LEVELS = slice(3, 8)  # 0.4 to 0.8, which include both pairs that cross
POOREST = 480  # francs: the close view ends at this income, well past the last crossing
TOUCHING = 1e-9  # francs: lines that meet at a household may differ there by rounding


def data() -> tuple[pd.DataFrame, pd.Series]:
    """The income and food expenditure of 235 households."""
    table = pd.read_csv(ENGEL)
    return table[["income"]], table["foodexp"].rename("food expenditure")


def model() -> cr.Quantile:
    """All the deciles in one problem."""
    return cr.Quantile(list(LEVELS))


def crossings(predictions: np.ndarray) -> int:
    """How often, over all rows, a level lies below the one before it."""
    return int((np.diff(predictions, axis=1) < -TOUCHING).sum())


def draw_poorest(predictions: np.ndarray, title: str, ax: Axes) -> None:
    """The deciles 0.4 to 0.8 at the poorest households, from the predictions of all nine, with each crossing marked.

    The lines are close and steep, so the middle one is subtracted from each. That keeps their order.
    """
    income = data()[0]["income"].to_numpy()
    rows = np.argsort(income)[: np.count_nonzero(income <= POOREST)]
    lines = predictions[rows, CLOSE_LEVELS] - predictions[rows, LEVELS.index(0.6), None]
    for level, line in zip(LEVELS[CLOSE_LEVELS], lines.T, strict=True):
        ax.plot(income[rows], line, color=BLUE, linewidth=1)
        ax.annotate(f" {level}", (income[rows[-1]], line[-1]), va="center", fontsize="small")
    row, lower = np.nonzero(np.diff(lines, axis=1) < -TOUCHING)
    ax.scatter(income[rows[row]], lines[row, lower], s=18, color=VERMILION, zorder=3, label="above the next decile")
    ax.set(title=f"{title}: {len(row)} crossings", xlabel="income", ylabel="decile less the 0.6 decile")
    ax.set(xmargin=0.12, ylim=(-16, 16))
    if len(row):
        ax.legend(frameon=False, fontsize="small", loc="upper left")


def solve() -> Outcome:
    """Fit the deciles jointly, and one at a time."""
    X, y = data()
    fitted = model().fit(X, y)
    separate = [cr.Quantile(level).fit(X, y) for level in LEVELS]
    separate_loss = sum(line.certificate_.primal_objective for line in separate)
    separate_lines = np.column_stack([line.predict(X) for line in separate])
    values = [
        Value("one at a time: loss", separate_loss, SEPARATE_LOSS, 1e-5),
        Value("one at a time: crossings", crossings(separate_lines), SEPARATE_CROSSINGS, 0),
        Value("jointly: loss", fitted.certificate_.primal_objective, JOINT_LOSS, 1e-5),
        Value("jointly: crossings", crossings(fitted.predict(X)), 0, 0),
    ]
    for level, known in SLOPES.items():
        values.append(Value(f"jointly: slope at {level}", fitted.coef_[LEVELS.index(level), 0], known, 1e-8))
    note = "Data: Engel (1857), through Koenker and Bassett (1982)."
    panels = [
        partial(cr.plot.fit, fitted),
        partial(draw_poorest, separate_lines, "One at a time"),
        partial(draw_poorest, fitted.predict(X), "Jointly"),
    ]
    return Outcome("quantile_bands", "Quantiles that do not cross", SOURCE, fitted, values, panels, [note])


if __name__ == "__main__":
    raise SystemExit(report(solve()))
