"""From a model and its rows to a design: for a first fit, and again for a fit that has let its design go."""

from dataclasses import replace

import numpy as np

from .. import thresholds
from ..basis import Basis
from ..data import Data
from ..design import Design, FeatureDesign, KernelDesign, kernel_design
from ..errors import TooLargeError
from ..features import BasisFeatures, Features, KernelFeatures
from ..kernels import Kernel, Linear, Polynomial, Precomputed
from ..limits import require_explicit
from ..linalg.gram import make_gram
from ..model import Model
from ..solvers.trace import Options
from .result import Fit


def bind(model: Model, given: Data, options: Options, quiet: bool = False) -> Design:
    """The rows of positive weight with their features or kernel. ``quiet`` repairs a kernel without a warning."""
    data, term, (n, d) = given.counted, model.term, given.X.shape
    if term.kernel is not None:
        if term.kernel.is_precomputed and n != d:
            raise ValueError(f"A precomputed kernel must be a square matrix of the training rows; got shape {(n, d)}.")
        kernel, compiled = term.kernel.resolved(data.X, data.weight), not options.starts_with_osqp(len(data.y))
        if not compiled and not isinstance(kernel, Linear | Polynomial):
            require_explicit(len(data.y), len(data.y))
        cache = 1e6 * options.cache_size
        return kernel_design(kernel, given, model.intercept, cache, compiled, quiet, model.loss.is_squared)
    if term.basis is not None:
        centred = centres_basis(model)
        features: Features = BasisFeatures(Basis.bound_to(term.basis, data), centred)
        return FeatureDesign(data, model.intercept, features, features(data.X))
    n = len(data.y)
    wide = not isinstance(data.X, np.ndarray) and d > n and n * d > thresholds.MAX_WIDE_SPARSE
    if wide and model.loss.is_squared and model.is_elastic_net:
        if not (model.l1 or model.l2) or model.constraints:
            raise TooLargeError(
                f"A sparse matrix with more columns ({d:,}) than rows ({n:,}) would have to be made dense, as "
                f"{8 * n * d / 1e9:,.2f} GB. Use Ridge or Lasso without constraints, which keep it sparse."
            )
        if not model.l1:
            return kernel_design(Linear(), given, model.intercept, 1e6 * options.cache_size)
    return FeatureDesign(data, model.intercept, Features(), data.X)


def centres_basis(model: Model) -> bool:
    """Whether a basis may give way to a better conditioned one of the same span. CVXPY sees the user's own terms."""
    return model.intercept and not (model.l2 or model.row_penalties)


def restored(fit: Fit) -> Design:
    """The very features or kernel of a fit, on its rows of positive weight. No basis or γ is chosen again."""
    features, data, intercept = fit.require_evidence().features, fit.data.counted, fit.model.intercept
    if isinstance(features, Kernel):
        return _of_kernel(features, fit, compiled=fit.solver == "structured")
    design = FeatureDesign(data, intercept, features, features(data.X))
    if isinstance(features, KernelFeatures) and features.mix is None:
        return replace(design, gram=_of_kernel(features.kernel, fit, compiled=False).gram)
    return design


def _of_kernel(kernel: Kernel, fit: Fit, compiled: bool) -> KernelDesign:
    data, intercept, cache = fit.data.counted, fit.model.intercept, 1e6 * Options().cache_size
    if kernel.semidefinite and not isinstance(kernel, Precomputed):
        return KernelDesign(data, intercept, kernel, data.X, make_gram(kernel, data.X, cache, compiled), None, compiled)
    design = kernel_design(kernel, fit.data, intercept, cache, quiet=True)
    assert isinstance(design, KernelDesign)
    return design
