"""The outcome of a worked problem: how it is judged, printed and drawn."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from convexreg.display import for_stdout

FIGURES = Path("figures")
PANEL_WIDTH = 5.5  # inches
PANEL_HEIGHT = 4.2
TEXT_WIDTH = 100


@dataclass(frozen=True)
class Value:
    """A computed number beside the known one. ``tolerance`` is absolute."""

    name: str
    computed: float
    known: float
    tolerance: float

    @property
    def ok(self) -> bool:
        """Whether the two agree."""
        return bool(abs(self.computed - self.known) <= self.tolerance)


@dataclass(frozen=True)
class Outcome:
    """A fitted model with its comparisons. Each of ``panels`` draws on the axes it is given as ``ax``."""

    name: str
    title: str
    source: str
    model: Any
    values: Sequence[Value]
    panels: Sequence[Callable[..., Any]]
    notes: Sequence[str] = ()


def report(outcome: Outcome, folder: Path = FIGURES) -> int:
    """Print the comparisons and the cross-checks, and save the figure. Return 0 if all hold, and 1 if not."""
    verification = outcome.model.verify()
    title = for_stdout(outcome.title)
    print(f"{title}\n{'=' * len(title)}")
    print(_table(outcome.values))
    for note in (f"Known values: {outcome.source}", *outcome.notes):
        print(textwrap.fill(for_stdout(note), TEXT_WIDTH))
    print(f"\n{verification}")
    print(for_stdout(f"Figure: {_save_figure(outcome, folder)}\n"))
    return 0 if verification.ok and all(value.ok for value in outcome.values) else 1


def _table(values: Sequence[Value]) -> str:
    names = [for_stdout(value.name) for value in values]
    width = max(map(len, names))
    lines = [f"  {'':{width}}  {'computed':>18}  {'known':>18}  {'tolerance':>9}"]
    for name, value in zip(names, values, strict=True):
        numbers = f"{value.computed + 0.0:18.12g}  {value.known:18.12g}  {value.tolerance:9.1g}"
        lines.append(f"  {name:{width}}  {numbers}  {'ok' if value.ok else 'MISMATCH'}")
    return "\n".join(lines)


def _save_figure(outcome: Outcome, folder: Path) -> Path:
    count = len(outcome.panels)
    figure = Figure(figsize=(PANEL_WIDTH * count, PANEL_HEIGHT), layout="constrained")
    figure.suptitle(outcome.title)
    for place, draw in enumerate(outcome.panels, start=1):
        draw(ax=figure.add_subplot(1, count, place))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{outcome.name}.png"
    figure.savefig(path, dpi=110)
    return path
