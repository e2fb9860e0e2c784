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
# Jupyter and GitHub both keep this closed. The blank lines make them read its inside as Markdown.
SOLUTION = re.compile(
    r"<details>\n<summary>Solution (\d+)</summary>\n\n.*?```python\n(.*?)```\n\n</details>", re.DOTALL
)

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def prose(notebook):
    return "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def complaints(notebook):
    """Errors and warnings, those that a widget has caught included."""
    widgets = notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {})
    caught = [output for w in widgets.get("state", {}).values() for output in w["state"].get("outputs", [])]
    shown = outputs(notebook) + caught
    return [output for output in shown if output["output_type"] == "error" or output.get("name") == "stderr"]


def n_figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def test_the_course_is_numbered_without_gaps():
    assert [path.name[0] for path in NOTEBOOKS] == list("123456789")


@each_notebook
def test_it_runs_with_its_solutions_and_their_checks_hold(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then draws inline, as it does for a reader
    notebook = nbformat.read(path, as_version=4)
    committed = n_figures(notebook)
    notebook.cells += [nbformat.v4.new_code_cell(code) for _, code in SOLUTION.findall(prose(notebook))]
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
    assert not re.search(r"/(tmp|home|Users|work)/\w+/", path.read_text(encoding="utf-8"))


@each_notebook
def test_every_exercise_has_a_folded_solution_that_checks_itself(path):
    notebook = nbformat.read(path, as_version=4)
    exercises = prose(notebook).split("## Exercises")[1].split("## References")[0]
    numbers, codes = zip(*SOLUTION.findall(exercises), strict=True)

    assert list(numbers) == re.findall(r"^(\d+)\. ", SOLUTION.sub("", exercises), re.MULTILINE)
    assert all("assert " in code for code in codes)
    assert prose(notebook).count("```python") == len(codes)  # so no code in the prose goes unrun
    assert "<details>" in notebook.cells[-2].source and notebook.cells[-1].source.startswith("## References")


@each_notebook
def test_links_lead_to_files(path):
    targets = re.findall(r"\]\(([^)]+)\)", prose(nbformat.read(path, as_version=4)))
    for target in targets:
        assert (FOLDER / target).exists(), target
    assert path == NOTEBOOKS[-1] or targets[-1] == NOTEBOOKS[NOTEBOOKS.index(path) + 1].name
