"""Every example in the README and in docs/ runs, and prints what the page shows.

A ``pycon`` block is a doctest, and a ``python`` block must only run. The blocks of a page share a namespace.
"""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import convexreg as cr

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(pycon|python|py)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")


def read(page):
    return page.read_text(encoding="utf-8")


def run_examples(text, name):
    """The report of each example whose output differs."""
    namespace = {"__name__": "__main__"}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failures = []
    for block in BLOCK.finditer(text):
        indent, language, code = block.groups()
        code = re.sub(f"(?m)^{indent}", "", code)
        line = text.count("\n", 0, block.start(3))
        if language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, {}, name, name, line)
            test.globs = namespace
            runner.run(test, out=failures.append, clear_globs=False)
        else:
            exec(compile("\n" * line + code, name, "exec"), namespace)
    return failures


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failures = run_examples(read(page), str(page))
    plt.close("all")
    assert not failures, "".join(failures)


def test_a_wrong_example_is_caught():
    page = "```python\nx = 1\n```\n\n```pycon\n>>> x + 1\n{}\n```\n"
    assert not run_examples(page.format(2), "page")
    assert run_examples(page.format(3), "page")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in LINK.findall(BLOCK.sub("", read(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read(PAGES[0])] == []


@pytest.mark.parametrize("module", [cr, cr.basis, cr.constraints, cr.formulations, cr.kernels, cr.penalties, cr.plot])
def test_the_api_page_lists_every_public_name(module):
    page = read(ROOT / "docs" / "api.md")
    assert [name for name in module.__all__ if not re.search(rf"[`.]{name}[`(]", page)] == []
