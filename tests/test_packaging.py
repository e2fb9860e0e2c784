"""The declared dependencies, and run.py. The wheel and the git install are tried by .ci/run."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import convexreg as cr
import run

PROJECT = tomllib.loads((run.ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def names(requirements):
    return {re.match(r"[\w-]+", requirement).group() for requirement in requirements}


def imported_distributions(folder):
    modules = set()
    for path in (run.ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    outside = {module.partition(".")[0] for module in modules} - {
        *sys.stdlib_module_names,
        "convexreg",
        folder,
    }
    distributions = packages_distributions()
    return {distributions.get(module, [module])[0].lower() for module in outside}


def test_the_dependencies_are_exactly_what_the_library_imports():
    optional = names(PROJECT["optional-dependencies"]["dask"])
    assert imported_distributions("convexreg") - optional == names(PROJECT["dependencies"])


def test_the_worked_problems_need_no_extra():
    assert imported_distributions("problems") <= names(PROJECT["dependencies"])


def test_every_tested_dependency_has_a_lowest_version():
    extras = PROJECT["optional-dependencies"]
    requirements = PROJECT["dependencies"] + extras["test"] + extras["dask"]
    assert [r for r in requirements if ">=" not in r and not r.startswith("convexreg")] == []


def test_the_changelog_starts_with_this_version():
    changelog = (run.ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.search(r"^## (\S+)", changelog, re.MULTILINE).group(1) == cr.__version__


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """The commands that run.py starts, in a stand-in checkout where nothing is really installed."""

    def create(folder, **options):
        for name in ("bin/python", "bin/pip", "Scripts/python.exe", "Scripts/pip.exe"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch()

    def call(command, cwd):
        started.append(command)
        return 0

    started = []
    (tmp_path / "pyproject.toml").write_text("first")
    monkeypatch.delenv("CONVEXREG_VENV", raising=False)
    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run.venv, "create", create)
    monkeypatch.setattr(run.subprocess, "call", call)
    return started


def modules(calls):
    return [command[2] for command in calls]


def test_run_installs_once_and_again_when_the_requirements_change(calls, tmp_path):
    run.main(["problems", "mixture"])
    run.main(["problems"])
    (tmp_path / "pyproject.toml").write_text("second")
    run.main(["problems"])
    run.main(["test"])
    assert modules(calls) == ["pip", "problems", "problems", "pip", "problems", "pip", "pytest"]
    assert calls[1][-1] == "mixture"
    assert all(Path(command[0]).is_relative_to(tmp_path.resolve() / ".venv") for command in calls)


def test_run_tries_a_failed_installation_again(calls, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(run.subprocess, "call", lambda command, cwd: 1)
        with pytest.raises(SystemExit, match="installation failed"):
            run.main(["test"])
    run.main(["test"])
    assert modules(calls) == ["pip", "pytest"]


def test_run_passes_on_the_exit_status(calls, monkeypatch):
    run.main(["test"])
    monkeypatch.setattr(run.subprocess, "call", lambda command, cwd: 5)
    assert run.main(["test"]) == 5


def test_run_explains_itself_before_installing(calls, capsys):
    assert run.main(["tests"]) == 2
    assert "python run.py test" in capsys.readouterr().out
    assert calls == []
