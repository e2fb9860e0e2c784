"""Imports run one way, and the heavy libraries stay where they belong."""

import ast
import re
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import convexreg

from .cases import ESTIMATORS, sample

ROOT = Path(convexreg.__file__).parent
# A module may import from its own entry and from those before it.
ORDER = """
    errors lazy limits thresholds arrays targets threads parameters display kernels losses penalties model data basis
    domain linalg features design problem cones certificates convexity rounded_rows
    constraints solvers formulations fitting
    inspection estimators tuning plot __init__
""".split()  # noqa: SIM905
HOMES = {
    "matplotlib": ("plot/",),
    "osqp": ("solvers/backends.py",),
    "clarabel": ("solvers/backends.py",),
    "numba": ("linalg/jit.py", "linalg/loops.py", "solvers/stored.py"),
    "dask": ("estimators/dask_input.py",),
    "problems": (),
    "benchmarks": (),
}
MODULES = sorted(path.relative_to(ROOT) for path in ROOT.rglob("*.py"))


def imports(module):
    """The dotted name of everything that the module imports, at its top or inside a function."""
    for node in ast.walk(ast.parse((ROOT / module).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = ["convexreg", *module.parts[: len(module.parts) - node.level]] if node.level else []
            yield from (".".join([*package, *filter(None, [node.module]), alias.name]) for alias in node.names)


@pytest.mark.parametrize("module", MODULES, ids=str)
def test_imports_run_one_way(module):
    own = ORDER.index(module.parts[0].removesuffix(".py"))
    layers = {name.split(".")[1] for name in imports(module) if name.startswith("convexreg.")}
    assert [layer for layer in layers if ORDER.index(layer) > own] == []


@pytest.mark.parametrize("library", HOMES)
def test_a_library_is_imported_only_in_its_home(library):
    users = [module for module in MODULES if any(name.split(".")[0] == library for name in imports(module))]
    assert [str(module) for module in users if not module.as_posix().startswith(HOMES[library])] == []


def test_no_private_part_of_scikit_learn_is_imported():
    names = [name for module in MODULES for name in imports(module) if name.startswith("sklearn")]
    assert names
    assert [name for name in names if "._" in name] == []


def test_tuning_and_plots_use_no_private_member_of_an_estimator():
    private = {name for kind in ESTIMATORS for name in dir(kind().fit(*sample())) if re.match("_[a-z]", name)}
    texts = [(ROOT / module).read_text(encoding="utf-8") for module in MODULES if module.parts[0] in ("tuning", "plot")]
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    used = {n.attr for n in nodes if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") != "self"}
    assert "_result" in private
    assert used & private <= set(dir(BaseEstimator))
