"""The training rows of a fitted model, entered again exactly as they were for the fit."""

import numpy as np

from ..design import Design, FeatureDesign, KernelDesign, kernel_design
from ..kernels import Precomputed
from ..linalg.gram import make_gram
from .fitted import Fitted
from .records import Training

CACHE_BYTES = 2e8


def restored(fitted: Fitted) -> Training:
    """The same features or kernel on the rows of positive weight. No basis or γ is chosen again."""
    fit, kept = fitted.fit, fitted.data.kept
    data = fitted.data if kept is None else fitted.data.take(kept)
    design: Design
    if fit.features is not None:
        design = FeatureDesign(fit.features, fit.features(data.X))
    elif fit.kernel is not None and fit.kernel.semidefinite:
        compiled = fit.solver == "structured"
        design = KernelDesign(fit.kernel, data.X, make_gram(fit.kernel, data.X, CACHE_BYTES, compiled), None, compiled)
    else:
        assert fit.kernel is not None
        square = isinstance(fit.kernel, Precomputed) and kept is not None
        X: np.ndarray = data.X[:, kept] if square else data.X
        design = kernel_design(fit.kernel, X, CACHE_BYTES, False, kept, quiet=True)
    return Training(data, design, fitted.intercept)
