"""Correct digits of the worst coefficient on NIST's linear least squares reference sets."""

import re

import numpy as np

import convexreg as cr

from .datasets import folder


def main() -> None:
    """Print the digits with plain columns of powers, and through ``Polynomial``."""
    root = folder()
    if root is None:
        print("The NIST files are not at hand: set CONVEXREG_DATA.")
        return
    print(f"{'':10}{'columns':>9}{'Polynomial':>12}")
    for path in sorted((root / "nist").glob("*.dat")):
        listed = dict(re.findall(r"^\s+B(\d+)\s+(\S+)", path.read_text(), re.MULTILINE))
        certified, intercept = np.array(list(listed.values()), float), "0" in listed
        table = np.loadtxt(path, skiprows=60)
        X, y, degree = table[:, 1:], table[:, 0], len(certified) - intercept
        fits = [
            cr.LeastSquares(fit_intercept=intercept).fit(X ** np.arange(1, degree + 1) if X.shape[1] == 1 else X, y)
        ]
        if X.shape[1] == 1:
            fits.append(cr.LeastSquares([cr.basis.Polynomial(degree)], fit_intercept=intercept).fit(X, y))
        errors = [np.abs(np.append(m.intercept_, m.coef_)[not intercept :] / certified - 1).max() for m in fits]
        print(f"{path.stem:10}" + "   ".join(f"{-np.log10(max(error, 1e-15)):9.1f}" for error in errors))
