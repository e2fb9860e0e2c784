"""Columns that the rank decision takes for dependent, though they differ by more than their own last digits.

Standardising dependent columns leaves such a difference: the rounding of their means, which is a tiny constant. An
intercept absorbs it. Without one, coefficients near 1e14 turn it into an intercept, so a fit that drops it is not
optimal, and float64 cannot hold the fit that is.
"""

import numpy as np

from ..arrays import EPS, Array, squared_norms
from ..certificates.certificate import SAFETY
from ..design import Design, FeatureDesign
from ..errors import ConvergenceError
from ..linalg.inverse import invert
from ..solvers.conditioning import is_well_conditioned
from .result import ClosedForm, Fit


def refuse_faint(design: Design, fit: Fit) -> None:
    """Raise if a fit without a penalty or constraints has dropped a direction along which it would improve."""
    model, certificate = fit.model, fit.certificate
    if model.intercept or model.term.penalties or model.constraints or not certificate.ok or certificate.as_exact:
        return
    if not isinstance(design, FeatureDesign) or not isinstance(X := design.matrix, np.ndarray) or not len(X):
        return
    zeros, inverse = np.zeros(X.shape[1]), fit.evidence.inverse if isinstance(fit.evidence, ClosedForm) else None
    if inverse is None and len(X) >= len(zeros) and is_well_conditioned(X, zeros, zeros):
        return
    inverse = inverse or invert(design.squares.reduced[:, :-1], zeros, design.squares.magnitude)
    if not inverse.ill_conditioned or inverse.rank >= min(X.shape):
        return
    if _stands_out(X, design.data.weight, fit.beta, design.squares.reduced[:, :-1], inverse.root):
        raise ConvergenceError(
            "Some columns are dependent but for a difference that is above their rounding and too small for float64 to "
            "fit, as when one-hot columns are standardised. Fit an intercept, or drop one of the dependent columns."
        )


def _stands_out(X: Array, weight: Array, beta: Array, M: Array, root: Array) -> bool:
    """Whether the slope βᵀX·v is above the rounding of its terms for a v outside ``root``. M is the rows' factor.

    If it is not, the fit is optimal for an X that differs from this one in its last digits.
    """
    size = np.sqrt(squared_norms(M, axis=0))
    size[size == 0] = np.inf
    singular, directions = (part[root.shape[1] :] for part in np.linalg.svd(M / size, full_matrices=False)[1:])
    if not (doubtful := singular > SAFETY * EPS / 2).any():
        return False
    V = (directions[doubtful] / size).T
    images = X @ V  # the factor's own rounding is as large as what is sought, so the rows decide
    images -= X @ (root @ (root.T @ (X.T @ (weight[:, None] * images))))
    return bool((np.abs(beta.T @ images) > SAFETY * EPS * np.abs(beta.T) @ (np.abs(X) @ np.abs(V))).any())
