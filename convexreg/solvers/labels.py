"""Names for the entries of a variable or a constraint."""

import numpy as np


def entry_labels(name: str, shape: tuple[int, ...]) -> list[str]:
    """``b``, ``w[0]`` or ``W[1, 0]``. A matrix is listed column by column, as CVXPY stores it."""
    if not shape:
        return [name]
    return [f"{name}[{', '.join(map(str, place[::-1]))}]" for place in np.ndindex(shape[::-1])]
