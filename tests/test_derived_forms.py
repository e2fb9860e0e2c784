"""What the derivations print, against the forms that a lecturer would write."""

import re

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser

import convexreg as cr
from convexreg.formulations.unicode import as_text

from .test_duality import assert_dual_of
from .test_latex import MARKUP, assert_complete, squeezed

RANDOM = np.random.RandomState(0)
X = cp.Constant(RANDOM.normal(size=(12, 3)), name="X")
y = cp.Constant(X.value.sum(axis=1) + RANDOM.normal(size=12), name="y")
C, penalty, epsilon = (cp.Constant(v, name=name) for v, name in [(2, "C"), (0.7, "lambda"), (0.1, "epsilon")])
w, b, x = cp.Variable(3, name="w"), cp.Variable(name="b"), cp.Variable(12, name="x")
xi_plus, xi_minus, xi = (cp.Variable(12, name=name) for name in ("xi_plus", "xi_minus", "xi"))
r = y - X @ w - b
FLAT, SLACKS = cp.sum_squares(w) / 2, C * cp.sum(xi_plus + xi_minus)
SIGNS, BOX, BALANCE = {"α ≥ 0", "α* ≥ 0"}, {"α ≤ C", "α* ≤ C"}, {"Σᵢ (αᵢ − αᵢ*) = 0"}
SQUARE, GAIN, TUBE = "½ ‖Xᵀ (α − α*)‖₂²", "− yᵀ (α − α*)", "+ ε Σᵢ (αᵢ + αᵢ*)"


def svr(objective=FLAT + SLACKS, above=epsilon, below=epsilon):
    tube = {"upper_tube": r <= above + xi_plus, "lower_tube": -r <= below + xi_minus}
    return cr.Formulation(
        cp.Minimize(objective), tube | {"xi_plus_nonneg": xi_plus >= 0, "xi_minus_nonneg": xi_minus >= 0}
    )


def classifier():
    label = cp.Constant(np.sign(y.value), name="y")
    constraints = {"margin": cp.multiply(label, X @ w + b) >= 1 - xi, "xi_nonneg": xi >= 0}
    return cr.Formulation(cp.Minimize(FLAT + C * cp.sum(xi)), constraints, symbols={"margin": "alpha"})


def linear_program():
    A, limit, gain = (
        cp.Constant(abs(X.value), name="A"),
        cp.Constant(abs(y.value), name="b"),
        cp.Constant([1, 2, 3], name="c"),
    )
    return cr.Formulation(cp.Maximize(gain @ w), {"stock": A @ w <= limit, "made": w >= 0}).with_symbols(stock="y")


def representer():
    K, a = cp.Constant(np.exp(-(np.subtract.outer(y.value, y.value) ** 2)), name="K"), cp.Variable(12, name="a")
    return cr.Formulation(cp.Minimize(cp.quad_form(a, cp.psd_wrap(K)) / 2 + C * cp.norm1(y - K @ a)))


ROWS = cp.Constant(RANDOM.uniform(0, 0.5, 12), name="epsilon")
FORMS = {
    "svr": (cr.formulations.svr_primal(X.value, y.value), f"{SQUARE} {GAIN} {TUBE}", SIGNS | BOX | BALANCE),
    "asymmetric tube": (
        svr(above=cp.Constant(0.3, name="epsilon_plus"), below=cp.Constant(0.1, name="epsilon_minus")),
        f"{SQUARE} {GAIN} + ε⁺ Σᵢ αᵢ + ε⁻ Σᵢ αᵢ*",
        SIGNS | BOX | BALANCE,
    ),
    "tube by row": (svr(above=ROWS, below=ROWS), f"{SQUARE} {GAIN} + εᵀ (α + α*)", SIGNS | BOX | BALANCE),
    "squared slacks": (
        svr(FLAT + C * (cp.sum_squares(xi_plus) + cp.sum_squares(xi_minus)) / 2),
        f"{SQUARE} + 1/(2 C) ‖α‖₂² + 1/(2 C) ‖α*‖₂² {GAIN} {TUBE}",
        SIGNS | BALANCE,
    ),
    "L1-norm svr": (svr(cp.norm1(w) + SLACKS), f"{TUBE[2:]} {GAIN}", SIGNS | BOX | BALANCE | {"‖Xᵀ (α − α*)‖∞ ≤ 1"}),
    "nu-svr": (
        cr.formulations.nu_svr_primal(X.value, y.value),
        f"{SQUARE} {GAIN}",
        SIGNS | BOX | BALANCE | {"Σᵢ (αᵢ + αᵢ*) = C ν n"},
    ),
    "lasso": (cr.formulations.lasso(X.value, y.value, alpha=0.2), "½ n ‖β‖₂² − yᵀ β", {"Σᵢ βᵢ = 0", "‖Xᵀ β‖∞ ≤ λ"}),
    "ridge": (cr.formulations.ridge(X.value, y.value), "1/(4 λ) ‖Xᵀ β‖₂² + ¼ ‖β‖₂² − yᵀ β", {"Σᵢ βᵢ = 0"}),
    "quantile": (
        cr.formulations.quantile(X.value, y.value, quantile=0.3),
        GAIN,
        SIGNS | BALANCE | {"Xᵀ (α − α*) = 0", "α ≤ τ", "α* ≤ 1 − τ"},
    ),
    "trend filtering": (
        cr.Formulation(cp.Minimize(cp.sum_squares(y - x) / 2 + penalty * cp.norm1(cp.diff(x, 2)))),
        "½ ‖Dᵀ u‖₂² − yᵀ Dᵀ u",
        {"‖u‖∞ ≤ λ"},
    ),
    "classifier": (classifier(), "½ ‖Xᵀ (y ⊙ α)‖₂² − Σᵢ αᵢ", {"Σᵢ yᵢ αᵢ = 0", "α ≥ 0", "α ≤ C"}),
    "linear program": (linear_program(), "bᵀ y", {"y ≥ 0", "Aᵀ y ≥ c"}),
    "representer": (representer(), "½ βᵀ K β − yᵀ β", {"‖β‖∞ ≤ C"}),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_dual_reads_as_on_the_board_and_is_right(name):
    formulation, objective, constraints = FORMS[name]
    first, *others = (re.split(r"\s{2,}", line[12:])[0] for line in formulation.dual().text().split("\n"))
    assert (first, set(others)) == (objective, constraints)
    assert_complete(formulation.dual())
    assert_dual_of(formulation)


@pytest.mark.parametrize("name", FORMS)
def test_an_independent_parser_takes_the_lagrangian_and_the_conditions(name):
    for latex in (FORMS[name][0].lagrangian().latex(), FORMS[name][0].kkt().latex()):
        formulas = re.sub(r"\\(begin|end)\{aligned\}|\\\\|&|\n", " ", latex)
        formulas = re.sub(r"\\[lr]([Vv]ert)", r"\\\1", re.sub(r"\\([lg])e\b", r"\\\1eq", formulas))
        assert MathTextParser("path").parse(f"${formulas}$").width > 100


def test_the_svrs_conditions_and_lagrangian():
    conditions = svr().kkt().table["condition"]
    assert conditions["stationarity"].to_dict() == {
        "w": "w = Xᵀ (α − α*)",
        "xi_plus": "C − α − η = 0",
        "xi_minus": "C − α* − η* = 0",
        "b": "Σᵢ (αᵢ − αᵢ*) = 0",
    }
    assert conditions["complementary slackness", "upper_tube"] == "α ⊙ (y − X w − b − ε − ξ⁺) = 0"
    assert squeezed(r"w = X^{\top} (\alpha - \alpha^{*})") in squeezed(svr().kkt()._repr_latex_())
    for term in ("+ αᵀ (y − X w − b − ε − ξ⁺)", "− ηᵀ ξ⁺", "with α ≥ 0, α* ≥ 0, η ≥ 0, η* ≥ 0"):
        assert term in repr(svr().lagrangian())
    assert str(svr().kkt()).isascii() and str(svr().lagrangian()).isascii()


def test_a_kink_gets_a_subgradient():
    conditions = FORMS["trend filtering"][0].kkt().table["condition"]
    assert conditions.tolist() == ["x + Dᵀ u − y = 0", "u ∈ λ ∂ ‖·‖₁ (diff²(x))"]
    assert squeezed(r"D z = \operatorname{diff}^{2}(z)") in squeezed(FORMS["trend filtering"][0].dual().latex())


def test_the_transport_problems_dual_has_a_price_for_each_row_and_each_column():
    plan, cost = cp.Variable((2, 3), name="P", nonneg=True), cp.Constant(RANDOM.uniform(1, 2, (2, 3)), name="C")
    sums = {"supply": cp.sum(plan, axis=1) == 3, "demand": cp.sum(plan, axis=0) == 2}
    f = cr.Formulation(cp.Minimize(cp.sum(cp.multiply(cost, plan))), sums, symbols={"supply": "u", "demand": "v"})
    assert "u 1ᵀ + 1 vᵀ ≥ − C" in f.dual().text()
    nearest = f.with_objective(cp.Minimize(cp.sum_squares(plan - cost)))
    assert "(η_(i,j) − uᵢ − vⱼ)" in nearest.dual().text()
    assert_dual_of(f)


def test_symbols_are_the_users_and_last_through_changes():
    f = svr().with_symbols(upper_tube="μ", lower_tube="mu_star").subject_to(cap=w <= 1).without("xi_plus_nonneg")
    f = f.with_objective(cp.Minimize(FLAT + SLACKS))
    assert f.kkt().table["condition"]["stationarity", "w"] == "w = Xᵀ (μ − μ*) − λ"
    assert list(f.constraints) == ["upper_tube", "lower_tube", "xi_minus_nonneg", "cap"]
    with pytest.raises(ValueError, match="'C' for the constraint 'cap' already stands"):
        f.with_symbols(cap="C").dual()
    for change in (lambda: f.with_symbols(cup="mu"), lambda: f.without("cup")):
        with pytest.raises(ValueError, match="no constraint named 'cup'"):
            change()


def test_a_constraint_may_have_a_variables_name():
    f = cr.Formulation(cp.Minimize(cp.sum_squares(r)), {"w": w >= 1, "beta": b <= -1})
    answer = assert_dual_of(f)
    assert answer.variables["w"] == pytest.approx(w.value)


def test_arrays_without_names_keep_their_symbols_in_the_dual():
    first, second = RANDOM.normal(size=(2, 3)), RANDOM.normal(size=(5, 3))
    f = cr.Formulation(cp.Minimize(cp.norm1(first @ w)), {"rows": second @ w >= 1})
    for latex in (f.latex(), f.dual().latex(), f.kkt().latex()):
        assert r"A_{2} \in \mathbb{R}^{5 \times 3}" in latex


def test_a_name_stays_text_in_every_derivation():
    f = cr.Formulation(cp.Minimize(FLAT), {MARKUP: w >= 1, "other": cp.sum(w) == 5}, symbols={"other": MARKUP})
    for latex in (f.lagrangian().latex(), f.kkt().latex(), f.dual().latex()):
        assert "<b>" not in latex and not re.search(r"(?<!\\)[$%#]", latex)
    assert MARKUP in repr(f.kkt())


W = cp.Variable((3, 2), name="W")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (cp.norm1(cp.diff(w)), "‖diff(w)‖₁"),
        (cp.sum(b + cp.diff(w, 2)), "b + diff²(w)"),
        (cp.sum_squares(cp.diff(W, axis=1)), "‖diff(W, axis = 1)‖_F²"),
        (cp.sum(cp.norm(W, 2, axis=1)), "Σᵢ ‖W_(i,:)‖₂"),
        (cp.max(cp.norm(X @ W, 1, axis=0)), "max((‖(X W)_(:,j)‖₁)ⱼ)"),
        (cp.sum(cp.square(w - cp.mean(w))), "Σᵢ (wᵢ − 1/3 Σⱼ wⱼ)²"),
        (cp.sum_squares(cp.outer(w, y)), "‖w yᵀ‖_F²"),
        (cp.norm1(W + w[:, None]), "‖W + w 1ᵀ‖₁"),
        (cp.max(cp.reshape(W, (2, 3), "C")), "max(reshape(W, shape = (2, 3), order = C))"),
        (-cp.geo_mean(w, [1, 2, 5]), "− geomean(w, p = [1, 2, 5])"),
        (cp.norm(W, "fro"), "‖W‖_F"),
        (cp.Constant(0, name="lambda_") * b + cp.Constant(-1, name="γ") * cp.sum(w), "λ b + γ Σᵢ wᵢ"),
        (cp.Constant(3.0).set_label("kappa") * cp.norm2((y - X @ w).set_label("r")), "κ ‖r‖₂"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_differences_axis_norms_and_named_constants(expression, expected):
    assert cr.Formulation(cp.Minimize(expression)).text() == f"minimise    {expected}"


def test_text_keeps_what_latex_escapes():
    assert as_text(r"\text{a b}\_\text{c} \le \frac{x + 1}{2} \sqrt{t}") == "a b_c ≤ (x + 1)/2 √t"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FLAT,), "must be cvxpy.Minimize"),
        ((cp.Minimize(FLAT), [w >= 0]), "dict with a name"),
        ((cp.Minimize(FLAT), {"no": True}), "'no' is bool"),
    ],
)
def test_a_formulation_says_what_it_takes(arguments, message):
    with pytest.raises(TypeError, match=message):
        cr.Formulation(*arguments)
