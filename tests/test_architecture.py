"""Imports run one way, and the heavy libraries stay where they belong."""

import ast
from pathlib import Path

import pytest

import convexreg

ROOT = Path(convexreg.__file__).parent
# A module may import from its own entry and from those before it.
ORDER = """
    errors lazy limits arrays targets threads parameters display kernels losses data basis domain linalg features design
    problem cones certificates formulations constraints solvers fitting inspection estimators tuning plot __init__
""".split()  # noqa: SIM905
HOMES = {
    "matplotlib": ("plot/",),
    "osqp": ("solvers/backends.py",),
    "clarabel": ("solvers/backends.py",),
    "numba": ("linalg/jit.py", "linalg/loops.py"),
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
