"""Whether a fit starts from OSQP. Nothing here imports CVXPY until one does."""

from ..design import FeatureDesign
from ..solvers.driver import Start
from ..solvers.trace import Run
from .layout import Layout
from .result import Textbook, Training

NO_START = "OSQP returned no point to start from. Use solver='auto'."


def for_osqp(textbook: "Textbook | None", training: Training, n_curves: int, run: Run) -> "Textbook | None":
    """The textbook problem, if the first attempt is to go through it."""
    if not callable(textbook):  # cr.solve has chosen already
        return textbook
    design = training.design
    rows = design.matrix if isinstance(design, FeatureDesign) else design.points if design.is_linear else None
    return (
        textbook
        if run.starts_with_osqp(training.n_rows * n_curves, 0 if rows is None else rows.shape[1] // 2)
        else None
    )


def osqp_start(textbook: "Textbook | None", training: Training, layout: Layout) -> Start | None:
    """OSQP on the textbook problem, as a start for the solvers."""
    if textbook is None:
        return None
    from .textbook import OsqpStart  # imports CVXPY

    return OsqpStart(textbook, training, layout)
