"""The course runs from its own folder, and what is committed is fit to be read on the web."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
MOST_LINES = 20  # of one output; more is a wall of numbers
SECONDS_A_CELL = 120  # against a hang, with room to compile the solvers on a first run

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def complaints(notebook):
    """Errors and warnings, those that a widget has caught included."""
    widgets = notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {})
    caught = [output for w in widgets.get("state", {}).values() for output in w["state"].get("outputs", [])]
    shown = outputs(notebook) + caught
    return [output for output in shown if output["output_type"] == "error" or output.get("name") == "stderr"]


def n_figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def test_the_course_is_numbered_without_gaps():
    assert [path.name[0] for path in NOTEBOOKS] == list("1234567")


@each_notebook
def test_it_runs_and_its_own_checks_hold(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then draws inline, as it does for a reader
    notebook = nbformat.read(path, as_version=4)
    committed = n_figures(notebook)
    NotebookClient(notebook, timeout=SECONDS_A_CELL, resources={"metadata": {"path": str(FOLDER)}}).execute()

    assert complaints(notebook) == []
    assert n_figures(notebook) == committed > 0


@each_notebook
def test_the_committed_outputs_are_those_of_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]

    assert counts == list(range(1, len(counts) + 1))
    assert complaints(notebook) == []
    for output in outputs(notebook):
        text = output.get("text") or output.data["text/plain"]
        assert len(text.splitlines()) <= MOST_LINES
        assert not re.search(r"<Axes| at 0x|site-packages", text)


@each_notebook
def test_links_lead_to_files(path):
    cells = nbformat.read(path, as_version=4).cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    for target in re.findall(r"\]\(([^)]+)\)", prose):
        assert (FOLDER / target).exists(), target
