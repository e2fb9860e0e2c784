"""What a factor of the kernel matrix leaves out, added to the certificate of a fit on that factor."""

from dataclasses import replace

import numpy as np

from ..arrays import EPS, squared_norms
from ..certificates.certificate import SAFETY
from ..design import Design, FeatureDesign
from .result import DualOfRows, Fit

NOTE = "The constraints are stated on a factor of the kernel matrix, which reproduces it to rounding."


def with_kernel_remainder(fit: Fit, design: Design) -> Fit:
    """The fit, certified for the kernel itself.

    With K = ΦΦᵀ + E, the fit's function is one of the kernel's, so its objective stands. But the dual objective
    of its multipliers is lower by βᵀEβ/2, which is measured on the kernel's own values.
    """
    model, certificate, evidence, data = fit.model, fit.certificate, fit.require_evidence(), design.data
    if not isinstance(design, FeatureDesign) or (gram := design.gram) is None or not certificate.ok or not model.l2:
        return fit
    Phi, y = design.matrix, fit.by_row(data.y)
    residual = y - (Phi @ evidence.w + fit.function.b)
    if isinstance(evidence, DualOfRows):
        beta = (evidence.beta if evidence.as_written else evidence.row_weights).reshape(len(Phi), -1)
    else:
        beta = (model.C / model.unit * data.weight * residual)[:, None]
    exact = sum(column @ gram.times(column) for column in beta.T)
    remainder = max(float(exact - np.sum((Phi.T @ beta) ** 2)), 0.0)
    rounding = SAFETY * EPS * float(squared_norms(Phi, axis=1) @ squared_norms(beta, axis=1))
    # predict goes by the kernel's values, whose rounding is coarser than the factor's.
    predicted, by_factor = (model.total_loss(data.weight, r, fit.epsilon) for r in (y - fit.function(data.X), residual))
    above = model.C * (predicted - by_factor)
    certificate = certificate.widened(above, model.unit * remainder / 2, model.unit * rounding / 2 + abs(above))
    return replace(fit, certificate=replace(certificate, note=NOTE) if fit.constraints else certificate)
