"""What a factor of the kernel matrix leaves out, added to the certificate of a fit on that factor."""

from dataclasses import replace

import numpy as np

from ..arrays import EPS, Array, squared_norms
from ..certificates.certificate import SAFETY
from ..design import FeatureDesign
from .named import kernel_weights
from .result import Fit, Training

NOTE = "The constraints are stated on a factor of the kernel matrix, which reproduces it to rounding."


def with_kernel_remainder(fit: Fit, training: Training) -> Fit:
    """The fit, certified for the kernel itself.

    With K = ΦΦᵀ + E, the fit's function is one of the kernel's, so its objective stands. But the dual objective
    of its multipliers is lower by βᵀEβ/2, which is measured on the kernel's own values.
    """
    design, certificate = training.design, fit.certificate
    if (
        not isinstance(design, FeatureDesign)
        or (gram := design.gram) is None
        or not certificate.ok
        or not fit.objective.l2
    ):
        return fit
    Phi, data, objective = design.matrix, training.data, fit.objective
    if fit.beta is None:
        beta = objective.C / objective.unit * data.weight * (data.y - Phi @ fit.w - fit.b)
    else:
        beta = fit.beta if fit.through_cvxpy else kernel_weights(fit)
    beta = beta.reshape(len(Phi), -1)
    exact = sum(column @ gram.times(column) for column in beta.T)
    remainder = max(float(exact - np.sum((Phi.T @ beta) ** 2)), 0.0)
    rounding = SAFETY * EPS * float(squared_norms(Phi, axis=1) @ squared_norms(beta, axis=1))
    # predict goes by the kernel's values, whose rounding is coarser than the factor's.
    above = _total_loss(fit, training, fit.predictor(data.X)) - _total_loss(fit, training, Phi @ fit.w + fit.b)
    certificate = certificate.widened(above, objective.unit * remainder / 2, objective.unit * rounding / 2 + abs(above))
    return replace(fit, certificate=replace(certificate, note=NOTE) if fit.rules else certificate)


def _total_loss(fit: Fit, training: Training, predictions: Array) -> float:
    """The objective's part for the rows."""
    data, objective = training.data, fit.objective
    residual = data.y[:, None] - predictions.reshape(len(data.y), -1)
    losses = [replace(loss, epsilon=fit.epsilon)(r) for loss, r in zip(objective.losses, residual.T, strict=True)]
    return float(objective.C * data.weight @ sum(losses))
