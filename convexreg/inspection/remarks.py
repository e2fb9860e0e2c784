"""Warnings about what is unusual in a correct fit."""

import numpy as np

from ..data import shortlist
from ..errors import RankWarning, WideTubeWarning, warn
from ..fitting.result import ClosedForm, DualOfRows, Fit


def warn_if_unusual(fit: Fit) -> None:
    """Say so if the columns are dependent, or the tube holds every row."""
    evidence, model = fit.evidence, fit.model
    if isinstance(evidence, ClosedForm) and model.term.kernel is None and evidence.inverse.dependent.any():
        dependent = evidence.inverse.dependent
        if len(fit.data.y) or evidence.factor.n_rows > len(dependent):  # a first part may be short
            warn(
                f"The columns {shortlist(np.array(fit.term_names)[dependent].tolist())} are linearly dependent"
                f"{' or constant' * model.intercept} (rank {evidence.inverse.rank} of {len(dependent)}). The fit is "
                "optimal, and of all its coefficient vectors this is the one of least norm.",
                RankWarning,
            )
    flat = model.loss.epsilon and isinstance(evidence, DualOfRows) and not evidence.beta.any()
    if flat and 0 < (extent := np.ptp(fit.data.counted.y)) <= 2 * model.loss.epsilon:
        warn(
            f"{model.tube_text} covers all of y, whose range is {extent:.3g}, so the model is a constant. "
            "Lower epsilon, or rescale y.",
            WideTubeWarning,
        )
