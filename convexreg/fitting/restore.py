"""The training rows of a fitted model, entered again exactly as they were for the fit."""

from ..arrays import Array, Matrix
from ..design import Design, FeatureDesign, KernelDesign, kernel_design
from ..features import KernelFeatures
from ..kernels import Kernel, Precomputed
from ..linalg.gram import make_gram
from .fitted import Fitted
from .result import Training

CACHE_BYTES = 2e8


def restored(fitted: Fitted) -> Training:
    """The same features or kernel on the rows of positive weight. No basis or γ is chosen again."""
    fit, kept = fitted.fit, fitted.data.kept
    data = fitted.data if kept is None else fitted.data.take(kept)
    design: Design
    if fit.features is not None:
        gram = None
        if isinstance(fit.features, KernelFeatures) and fit.features.mix is None:
            gram = _of_kernel(fit.features.kernel, data.X, kept, False).gram
        design = FeatureDesign(fit.features, fit.features(data.X), gram)
    else:
        assert fit.kernel is not None
        design = _of_kernel(fit.kernel, data.X, kept, fit.solver == "structured")
    return Training(data, design, fitted.intercept)


def _of_kernel(kernel: Kernel, X: Matrix, kept: Array | None, compiled: bool) -> Design:
    if kernel.semidefinite:
        return KernelDesign(kernel, X, make_gram(kernel, X, CACHE_BYTES, compiled), None, compiled)
    square = isinstance(kernel, Precomputed) and kept is not None
    return kernel_design(kernel, X[:, kept] if square else X, CACHE_BYTES, False, kept, quiet=True)
