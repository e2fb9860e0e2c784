"""The derivative of the optimal objective in each of its parameters.

By the envelope theorem, it is the objective's own derivative with the fit held still.
"""

import numpy as np

from ..fitting.result import Fit


def derivatives(fit: Fit) -> dict[str, float]:
    """By the name that the model's textbook formulation gives each parameter."""
    model, weight = fit.model, fit.data.weight
    if model.textbook is None:
        return {}
    name, given, _ = model.textbook
    if fit.w is not None:
        norm = float(np.sum((fit.w if fit.coef is None else fit.coef) ** 2))
    else:  # ‖w‖² = Σβᵢf(xᵢ), where Σβ = 0 takes out b, and binding non-crossing rows add nothing
        norm = float(np.sum(fit.beta * (fit.prediction - fit.function.b)))
    match name:
        case "svr_primal":
            of_C = {"C": model.total_loss(weight, fit.residual, fit.epsilon)}
            if not isinstance(given["epsilon"], tuple):
                return of_C | {"epsilon": -np.abs(fit.beta).sum()}
            return of_C | {"epsilon above": -fit.beta.clip(min=0).sum(), "epsilon below": fit.beta.clip(max=0).sum()}
        case "nu_svr_primal":
            tube = weight.sum() * fit.epsilon
            return {"C": model.total_loss(weight, fit.residual, fit.epsilon), "nu": model.C * tube}
        case "ridge" | "kernel_ridge":
            return {"alpha": norm}
        case "elastic_net":
            change = np.abs(np.asarray(fit.coef)).sum() - norm / 2
            return {"alpha": norm / 2 + given["l1_ratio"] * change, "l1_ratio": given["alpha"] * change}
        case "huber":
            return {"delta": float(weight @ np.maximum(np.abs(fit.residual) - model.loss.hi, 0.0)), "alpha": norm / 2}
        case "quantile":
            tilts = np.atleast_1d(weight @ fit.residual)
            names = ["quantile"] if len(tilts) == 1 else [f"quantile {loss.hi:g}" for loss in model.losses]
            return dict(zip(names, tilts, strict=True)) | {"alpha": norm / 2}
    return {}
