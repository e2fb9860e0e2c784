"""Classical inference for unconstrained least squares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..arrays import EPS, Array, squared_norms
from ..display import Cells, Report
from ..fitting.result import ClosedForm, Fit


@dataclass(frozen=True, repr=False)
class Summary(Report):
    """Standard errors, tests and intervals, as statsmodels' OLS and WLS give them.

    Attributes
    ----------
    table : DataFrame
        A row a term, with ``coef``, ``std_err``, ``t``, ``p``, ``lower`` and ``upper``.
    r2, adjusted_r2 : float
        About the mean, or about zero for a model that has no intercept and whose terms cannot make a constant.
    sigma : float
        The residual standard error, on ``df_residual`` degrees of freedom.
    """

    table: pd.DataFrame
    r2: float
    adjusted_r2: float
    sigma: float
    n_rows: int
    df_residual: int
    level: float
    target: str

    def _layout(self) -> tuple[str, Cells, Sequence[str]]:
        header = ("", "coef", "std err", "t", "p", f"lower {self.level:.4g}", f"upper {self.level:.4g}")
        forms = (".6g", ".4g", ".2f", ".2g", ".6g", ".6g")
        rows = [(str(name), *map(format, values, forms)) for name, *values in self.table.itertuples()]
        fit = f"R² {self.r2:.6g} (adjusted {self.adjusted_r2:.6g})"
        error = f"residual standard error {self.sigma:.4g} on {self.df_residual:,} degrees of freedom"
        return f"Least squares of {self.target} on {self.n_rows:,} rows", [header, *rows], [f"{fit}; {error}."]


def residual_variance(fit: Fit, solved: ClosedForm) -> tuple[float, int]:
    """σ², or NaN if nothing is left to estimate it from, and its degrees of freedom."""
    df = solved.factor.n_rows - solved.inverse.rank - fit.model.intercept
    return (fit.certificate.primal_objective / df if df > 0 else np.nan), df


def variance_factors(solved: ClosedForm, intercept: bool, constant: Array, features: Array) -> Array:
    """The variance, over σ², of constant·b + features·w for each row of ``features``."""
    if not intercept:
        return squared_norms(features @ solved.inverse.root, axis=1)
    centred = (features - np.outer(constant, solved.factor.origin[:-1])) - np.outer(constant, solved.factor.offset[:-1])
    return squared_norms(centred @ solved.inverse.root, axis=1) + constant**2 / solved.factor.weight


def spans_constant(solved: ClosedForm) -> bool:
    """Whether some combination of the terms is 1 in every row, as a column of ones or a full one-hot set is."""
    R = solved.factor.moved(np.zeros_like(solved.factor.origin)).R
    ones, terms = R[:, 0], R[:, 1:-1]
    orthonormal = terms @ solved.inverse.root
    w = np.zeros(terms.shape[1])
    for _ in range(2):  # the second pass removes the rounding of the first
        w += solved.inverse.root @ ((ones - terms @ w) @ orthonormal)
    rounding = EPS * (solved.factor.n_rows + len(w))  # the bound for sums over the rows, and then over the terms
    return bool(np.linalg.norm(ones - terms @ w) <= rounding * (np.linalg.norm(terms, axis=0) @ np.abs(w)))


def summary(fit: Fit, solved: ClosedForm, level: float) -> Summary:
    """The table for a least-squares fit. It needs only the factor, not the rows."""
    (variance, df), intercept, names = residual_variance(fit, solved), fit.model.intercept, fit.term_names
    expansion = solved.features.expansion()
    functionals = np.eye(len(names) + 1)[:, 1:] if expansion is None else expansion
    keep = slice(not intercept, None)
    error = np.sqrt(variance * variance_factors(solved, intercept, np.eye(1, len(names) + 1)[0], functionals))[keep]
    centred = intercept or spans_constant(solved)
    coef, total = np.append(fit.intercept, np.asarray(fit.coef))[keep], (solved.factor.R[int(centred) :, -1] ** 2).sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        t, unexplained = coef / error, fit.certificate.primal_objective / total
        adjusted = 1 - variance / total * (solved.factor.n_rows - centred)
    half = stdtrit(df, (1 + level) / 2) * error
    columns = {
        "coef": coef,
        "std_err": error,
        "t": t,
        "p": 2 * stdtr(df, -np.abs(t)),
        "lower": coef - half,
        "upper": coef + half,
    }
    table = pd.DataFrame(columns, index=["intercept", *names][keep])
    return Summary(
        table, float(1 - unexplained), float(adjusted), variance**0.5, solved.factor.n_rows, df, level, fit.data.target
    )
