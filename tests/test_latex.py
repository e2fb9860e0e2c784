"""Formulations as LaTeX, and reports as text and HTML."""

import re
from html.parser import HTMLParser

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser
from scipy import sparse

import convexreg as cr
from convexreg.formulations import Formulation

RANDOM = np.random.RandomState(0)
X = RANDOM.normal(size=(12, 3))
Y = X.sum(axis=1) + RANDOM.normal(size=12)
WEIGHT = RANDOM.uniform(0.5, 2, 12)
BUILDERS = sorted(set(cr.formulations.__all__) - {"Formulation", "loss_dual"})
MARKUP = r"<b>$a_1$ & \(x\) 5% #{y}^~</b>"


def squeezed(latex):
    """Without the spacing, which means nothing."""
    return re.sub(r"\\quad|\\,|\s", "", latex)


def rows(formulation):
    """The cells of each row of the aligned block."""
    lines = formulation.latex().split("\n")
    assert (lines[0], lines[-1]) == (r"\begin{aligned}", r"\end{aligned}")
    return [re.split(r"(?<!\\)&", line.removesuffix(r" \\")) for line in lines[1:-1]]


def shown(label):
    """What a reader sees of a label. It fails on anything but text and escaped characters."""
    glyphs = {r"{\backslash}": "\\", r"{}^{\wedge}": "^", r"{\sim}": "~", "{<}": "<", "{>}": ">"}
    pattern = r"\\text\{([^\\{}$%&#_^~<>]+)\}|\\([_$%&#{}])|(" + "|".join(map(re.escape, glyphs)) + ")"
    assert re.fullmatch(f"(?:{pattern})*", label.strip())
    return "".join(words or escaped or glyphs[glyph] for words, escaped, glyph in re.findall(pattern, label))


def assert_complete(formulation):
    """Every constraint is named, and matplotlib's TeX parser, an independent one, takes each formula."""
    table = rows(formulation)
    assert [shown(row[3]) for row in table if len(row) > 2] == [f"({n})" for n in formulation.constraints]
    formulas = " ".join(row[1] for row in table)
    formulas = re.sub(r"\\[lr]([Vv]ert)", r"\\\1", re.sub(r"\\([lg])e\b", r"\\\1eq", formulas))  # its spelling
    MathTextParser("path").parse(f"${formulas}$")


def test_the_svr_primal_reads_as_in_a_textbook():
    expected = r"""
        \begin{aligned}
        \text{minimise} & \frac{1}{2} \lVert w \rVert_{2}^{2} + C \sum_{i} (\xi_{i}^{+} + \xi_{i}^{-}) \\
        \text{subject to} & y - X w - b \le \varepsilon + \xi^{+} && \text{(upper}\_\text{tube)} \\
        & X w + b - y \le \varepsilon + \xi^{-} && \text{(lower}\_\text{tube)} \\
        & \xi^{+} \ge 0 && \text{(xi}\_\text{plus}\_\text{nonneg)} \\
        & \xi^{-} \ge 0 && \text{(xi}\_\text{minus}\_\text{nonneg)} \\
        \text{over} & w \in \mathbb{R}^{3}, \xi^{+} \in \mathbb{R}^{12}, \xi^{-} \in \mathbb{R}^{12},
            b \in \mathbb{R} \\
        \text{given} & y \in \mathbb{R}^{12}, X \in \mathbb{R}^{12 \times 3} \\
        & C = 5, \varepsilon = 0.1
        \end{aligned}
    """
    formulation = cr.formulations.svr_primal(X, Y, C=5, epsilon=0.1)
    assert squeezed(formulation.latex()) == squeezed(expected)
    assert formulation._repr_latex_() == f"$$\n{formulation.latex()}\n$$"


def test_the_kernel_dual_reads_as_in_a_textbook():
    expected = r"""\frac{1}{2} (\alpha - \alpha^{*})^{\top} K (\alpha - \alpha^{*})
        + \varepsilon \sum_{i} (\alpha_{i} + \alpha_{i}^{*}) - y^{\top} (\alpha - \alpha^{*})"""
    assert squeezed(rows(cr.formulations.svr_dual(X, Y, kernel="rbf"))[0][1]) == squeezed(expected)


@pytest.mark.parametrize("name", BUILDERS)
def test_every_formulation_shows_sizes_and_no_data(name):
    build = getattr(cr.formulations, name)
    assert_complete(build(X, Y, sample_weight=WEIGHT))
    assert r"X \in \mathbb{R}^{12 \times 3}" in build(X, Y).latex()
    assert build(X, Y).latex() == build(X + 1, 2 * Y).latex()


@pytest.mark.parametrize(
    "model",
    [
        cr.LeastSquares(constraints=[cr.constraints.SumTo(1), cr.constraints.Bounded(lower=-9)]),
        cr.SVR(constraints=cr.constraints.Increasing(0, at=X)),
        cr.Quantile([0.2, 0.8], constraints=cr.constraints.NonNegative()),
        cr.ElasticNet(0.1),
        cr.Huber(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_fitted_models_primal_and_dual_are_complete(model):
    model.fit(X, Y)
    assert_complete(model.primal())
    assert_complete(model.dual())


w = cp.Variable(6, name="w")
W = cp.Variable((2, 2), name="W")
t = cp.Variable(name="t")
A = np.arange(12.0).reshape(2, 6)
a = np.arange(6.0)


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        (w >= 0, r"w \ge 0"),
        (cp.Constant(1) == cp.sum(w), r"\sum_{i} w_{i} = 1"),
        (t - (w[0] - (w[1] + 2)) <= -2.5e-9, r"t - w_{0} + w_{1} + 2 \le -2.5 \times 10^{-9}"),
        (-t - 3 <= w[-1] * 1e7, r"- t - 3 \le 10^{7} w_{5}"),
        (-2 * (t + 1) <= 0, r"(-2) (t + 1) \le 0"),
        (2 * (3 * t) <= 1, r"2 \cdot 3 t \le 1"),
        (cp.square(2 * t) <= cp.sqrt(t), r"(2 t)^{2} \le \sqrt{t}"),
        (cp.square(cp.sum(w)) <= 1, r"\left( \sum_{i} w_{i} \right)^{2} \le 1"),
        (cp.sum(cp.square(w)) <= 1, r"\sum_{i} w_{i}^{2} \le 1"),
        (cp.sum(cp.abs(A @ w - t)) <= 1, r"\sum_{i} \lvert (A_{1} w)_{i} - t \rvert \le 1"),
        (cp.sum(W) <= t / 4, r"\sum_{i,j} W_{i,j} \le \frac{1}{4} t"),
        (a @ w <= (a + 1) @ w + a @ w, r"a_{1}^{\top} w \le a_{2}^{\top} w + a_{1}^{\top} w"),
        (w @ A.T == 0, r"A_{1}^{\top} w = 0"),
        (sparse.csr_array(A) @ cp.multiply(a, w) == 0, r"A_{1} (a_{1} \odot w) = 0"),
        (w[1:3] <= w[[0, 4]], r"w_{{1}{:}{3}} \le w_{\{0, 4\}}"),
        (w[a > 0] <= 1, r"w_{I_{1}} \le 1"),
        (cp.norm1(w) + cp.norm_inf(w) <= 1, r"\lVert w \rVert_{1} + \lVert w \rVert_{\infty} \le 1"),
        (cp.SOC(t, w), r"\lVert w \rVert_{2} \le t"),
        (W.T >> 0, r"W^{\top} \succeq 0"),
        (cp.pos(t) <= 1, r"\text{max}(t, 0) \le 1"),
        (cp.sum(W, axis=0) <= 1, r"\text{sum}(W, \text{axis} = \text{0}) \le 1"),
        (cp.sum_largest(w, 2) <= 1, r"\text{sum}\_\text{largest}(w, \text{k} = \text{2}) \le 1"),
        (cp.ExpCone(t, w[0], w[1]), r"\text{expcone}(t, w_{0}, w_{1})"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_users_constraint(constraint, expected):
    formulation = Formulation(cp.Minimize(t)).subject_to(mine=constraint)
    assert squeezed(rows(formulation)[1][1]) == squeezed(expected)


def test_things_without_a_name_get_unused_symbols_and_are_declared():
    taken = cp.Variable(name="a_1")
    anonymous = cp.Variable(6, nonneg=True)
    latex = Formulation(cp.Maximize(taken), {"cap": a @ anonymous >= taken + cp.Parameter()}).latex()
    for part in (
        r"\text{maximise}",
        r"a_{1} + p_{1} \le a_{2}^{\top} z_{1}",
        r"z_{1} \in \mathbb{R}^{6}\text{ (nonneg)}",
        r"a_{2} \in \mathbb{R}^{6}",
        r"p_{1} \in \mathbb{R}",
    ):
        assert squeezed(part) in squeezed(latex)


@given(st.text(st.sampled_from(MARKUP + "é価 "), min_size=1))
def test_a_name_stays_text(name):
    variable = cp.Variable(name=f"my {name}")
    table = rows(Formulation(cp.Minimize(variable), {name: variable >= 0}))
    assert shown(table[1][3]) == f"({name})"
    assert shown(table[0][1].strip()[1:-1]) == f"my {name}"


class Page(HTMLParser):
    """The tags of some HTML, and its runs of text."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.texts = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def summary_with(columns, target="y"):
    return cr.LeastSquares().fit(pd.DataFrame(X, columns=columns), pd.Series(Y, name=target)).summary()


def test_names_in_a_reports_html_stay_text():
    page = Page(summary_with([MARKUP, "<script>", "c"], target="<i>")._repr_html_())
    assert set(page.tags) == {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td", "span"}
    assert page.tags.count("b") == 1
    assert MARKUP in "".join(page.texts)
    assert {text for text in page.texts if "$" in text or "\\" in text} == {
        "$",
        "\\",
    }  # MathJax finds no pair


def test_a_reports_columns_line_up_in_a_terminal():
    lines = repr(summary_with(["価格", "two\nlines", "\x1b[31mred"])).split("\n")
    assert len(lines) == 7
    assert all(line.isprintable() for line in lines)
    assert len({len(line.replace("価格", "wide")) for line in lines[1:6]}) == 1


def test_the_certificate_and_the_checks_say_the_same_in_text_and_html():
    model = cr.SVR(kernel="linear").fit(X, Y)
    for report in (model.certificate_, model.verify()):
        assert " ".join(Page(report._repr_html_()).texts).split() == repr(report).split()
    assert f"{model.certificate_.primal_objective:.10g}" in repr(model.certificate_)
