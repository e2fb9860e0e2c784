"""Check the installed package from outside the checkout: what it holds, and that both routes work."""

import sys
from importlib.metadata import files
from pathlib import Path

import numpy as np

import convexreg as cr

assert Path(cr.__file__).is_relative_to(sys.prefix), f"convexreg was imported from {cr.__file__}"

installed = files("convexreg")
folders = {path.parts[0] for path in installed}
assert folders == {"convexreg", f"convexreg-{cr.__version__}.dist-info"}, f"installed: {sorted(folders)}"
assert "convexreg/py.typed" in {path.as_posix() for path in installed}, "py.typed is missing"

for name in cr.__all__:
    getattr(cr, name)  # some names import their dependencies on first use

x = np.linspace(-1, 1, 101)[:, None]
for solver in ("osqp", "structured"):
    model = cr.SVR(kernel="linear", C=1, epsilon=0.1, solver=solver).fit(x, 1000 + 2 * x[:, 0])
    np.testing.assert_allclose(model.coef_, [[1.9]], rtol=1e-9)
    assert model.verify().ok

print(f"convexreg {cr.__version__} works as installed")
