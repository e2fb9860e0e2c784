"""``cr.certify``: an answer's true distance from the optimum, against objectives and optima written out here."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import kernel_ridge, linear_model, svm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import pairwise_kernels
from sklearn.pipeline import make_pipeline

import convexreg as cr
from convexreg.formulations import least_squares, svr_dual, svr_primal

from .cases import MODELS, each, fitted, sample, table, uneven_weights

X, y = sample()
WEIGHT = uneven_weights(len(y))
TARGET = np.array([1.0, -1.0, 2.0])


def optimum(objective, *constraints):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    return problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


def minimise(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def as_written(formulation):
    return cr.Formulation(formulation.problem.objective, formulation.constraints)


either_route = pytest.mark.parametrize("stated", [lambda f: f, as_written], ids=["library's", "user's"])


@either_route
def test_the_gap_is_the_distance_from_the_optimum_with_the_best_slacks(stated):
    w, b = cp.Variable(3), cp.Variable()
    objective = cp.sum_squares(w) / 2 + 2 * cp.sum(cp.pos(cp.abs(y - X @ w - b) - 0.1))
    least = optimum(objective)
    w.value, b.value = [2.0, -1.0, 0.0], 1.0
    grade = cr.certify(stated(svr_primal(X, y, C=2)), {"w": w.value, "b": 1})
    assert (grade.primal_objective, grade.dual_objective) == pytest.approx((objective.value, least), rel=1e-8)
    assert grade.gap == pytest.approx(1 - least / objective.value, rel=1e-6)
    assert not grade.ok and grade.broken == ()
    assert cr.certify(stated(svr_primal(X, y, C=2)), {"w": w.value, "b": 1}, tol=2 * grade.gap).ok


@either_route
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e8)])
def test_units_and_offsets_change_no_verdict(stated, unit, offset):
    f = stated(svr_primal(X, unit * y + offset, C=unit, epsilon=0.1 * unit))
    best = cr.solve(f).variables
    assert cr.certify(f, best).ok and cr.certify(f, {"w": best["w"]}).ok
    assert not cr.certify(f, {"w": best["w"] + 1e-3 * unit, "b": best["b"]}).ok
    # Slack that moves from one row to another leaves the objective as it was.
    xi = best["xi_plus"].copy()
    xi[[xi.argmax(), xi.argmin()]] += [-1e-3 * unit, 1e-3 * unit]
    grade = cr.certify(f, best | {"xi_plus": xi})
    assert grade.gap < 1e-6 and not grade.ok and grade.broken == ("upper_tube",)
    assert grade.broken_by == pytest.approx([1e-3 * unit], rel=1e-3)


def test_an_infeasible_answer_with_a_lower_objective_fails_and_says_why():
    f = svr_primal([0, 1, 2], [0, 1, 2], C=10)
    grade = cr.certify(f, {"w": 0, "b": 0, "xi_plus": [0, 0, 0], "xi_minus": [0, 0, -1]}, tol=100)
    assert grade.primal_objective == -10 and not grade.ok
    assert dict(zip(grade.broken, grade.broken_by, strict=True)) == {"upper_tube": 1.9, "xi_minus_nonneg": 1}
    assert "It breaks 'upper_tube' by 1.9." in str(grade) and "xi_minus_nonneg" in grade._repr_html_()


def test_a_constraint_without_a_price_still_counts_beside_an_offset():
    z, level = cp.Variable(len(y), name="z"), cp.Variable(name="level")
    f = cr.Formulation(cp.Minimize(cp.square(level) + 1), {"above": z >= y + 1e9})
    assert cr.certify(f, {"z": y + 1e9}).ok
    assert cr.certify(f, {"z": y + 1e9 - 0.01}).broken == ("above",)


def test_if_no_completion_is_feasible_the_broken_constraints_are_named():
    hard = svr_primal([0, 1, 2], [0, 1, 2], C=np.inf, epsilon=0.1)
    assert cr.certify(hard, {"w": 0.9}).ok  # which leaves b a single value
    grade = cr.certify(hard, {"w": 0.5})
    assert not grade.ok and set(grade.broken) <= {"upper_tube", "lower_tube"}
    assert sum(grade.broken_by) == pytest.approx(0.8)


def test_a_dual_is_graded_on_its_own_objective():
    f = svr_dual([0, 1, 2], [0, 1, 2], C=10)
    assert cr.certify(f, {"alpha": [0, 0, 0.45], "alpha_star": [0.45, 0, 0]}).ok
    grade = cr.certify(f, {"alpha": [0, 0, 0.5], "alpha_star": [0.5, 0, 0]})
    assert (grade.primal_objective, grade.dual_objective, grade.ok) == (
        pytest.approx(-0.4),
        pytest.approx(-0.405),
        False,
    )


def test_a_maximum_is_bounded_from_above():
    p = cp.Variable(3, name="p")
    problem = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1])
    assert cr.certify(problem, {p: np.ones(3) / 3}).ok
    grade = cr.certify(problem, {"p": [0.5, 0.5, 0]})
    assert (grade.primal_objective, grade.dual_objective) == pytest.approx(np.log([2, 3]))
    assert cr.certify(problem, {"p": np.ones(3) / np.e}).broken == ("constraint 1",)
    assert cr.certify(problem, {"p": [1.5, -0.5, 0]}).broken == ("domain of the objective",)


def test_a_value_outside_a_domain_is_named():
    x, z = cp.Variable(name="x"), cp.Variable(name="z")
    assert cr.certify(minimise(cp.inv_pos(x) + x), {"x": -1}).primal_objective == np.inf
    assert "domain of constraint 1" in cr.certify(minimise(x + z, z >= -cp.log(x)), {"x": -1}).broken


@pytest.mark.parametrize(
    ("attribute", "target", "best"),
    [
        ({"nonneg": True}, TARGET, [1, 0, 2]),
        ({"bounds": [0, 1]}, TARGET, [1, 0, 1]),
        ({"PSD": True}, np.array([[1.0, 2], [2, 1]]), np.full((2, 2), 1.5)),
        ({"symmetric": True}, np.array([[1.0, 3], [1, 1]]), [[1, 2], [2, 1]]),
    ],
)
def test_attributes_are_constraints(attribute, target, best):
    problem = minimise(cp.sum_squares(cp.Variable(target.shape, name="x", **attribute) - target))
    assert cr.certify(problem, {"x": best}).ok
    assert cr.certify(problem, {"x": target}).broken == (f"x ({next(iter(attribute))})",)


def test_a_cone_constraint_is_measured():
    x, t = cp.Variable(3, name="x"), cp.Variable(name="t")
    problem = minimise(t, cp.SOC(t, x - TARGET), cp.sum(x) == 0)
    assert cr.certify(problem, {"x": TARGET - 2 / 3}).ok
    assert cr.certify(problem, {"x": TARGET - 2 / 3, "t": 1}).broken_by == pytest.approx([2 / 3**0.5 - 1])


@either_route
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-12, 0), (1, 1e8)])
def test_an_optimum_of_zero(stated, unit, offset):
    exact = unit * (X @ TARGET) + offset
    f, line = stated(least_squares(X, exact)), linear_model.LinearRegression().fit(X, exact)
    assert cr.certify(f, {"w": line.coef_, "b": line.intercept_}).ok and cr.certify(line, X, exact).ok
    line.coef_ += 1e-5 * unit
    assert not cr.certify(f, {"w": line.coef_, "b": line.intercept_}).ok and not cr.certify(line, X, exact).ok


def test_a_huge_c_does_not_make_the_penalty_count_as_zero():
    t, line = np.array([[0.0], [1], [2]]), np.array([0.0, 1, 2])
    assert not cr.certify(svr_primal(t, line, C=1e11), {"w": 1, "b": 0}).ok
    narrower = svm.SVR(kernel="linear", C=1e11, epsilon=0.05).fit(t, line).set_params(epsilon=0.1)
    assert not cr.certify(narrower, t, line).ok


def test_an_outlier_hides_no_gap():
    far = np.append(y[:-1], 1e10)
    best = cr.solve(f := svr_primal(X, far)).variables
    assert not cr.certify(f, {"w": best["w"] + 0.1, "b": best["b"]}).ok


def test_the_formulation_keeps_its_state():
    f = svr_primal(X, y)
    cr.certify(f, {"b": 0})
    assert f.problem.status is None and f.variables["b"].value is None
    answer = cr.solve(f)
    cr.certify(f, {"b": 0})
    assert (f.problem.status, f.problem.value) == ("optimal", answer.value)
    assert all(f.variables[name].value is value for name, value in answer.variables.items())
    assert all(f.constraints[name].dual_value is value for name, value in answer.multipliers.items())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"W": 1}, "no variable 'W'. The variables are 'w'"),
        ({"w": [1, 2]}, r"'w' has shape \(2,\), and the variable has shape \(3,\)"),
        ({"b": np.nan}, "'b' has missing"),
        ({"b": None}, "'b' must be real numbers"),
        ({}, "at least one variable"),
        ([1, 2, 3], "needs a dict"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cr.certify(svr_primal(X, y), values)


def test_an_indicator_is_refused():
    x = cp.Variable(name="x")  # CVXPY evaluates an indicator to 1e-3
    with pytest.raises(ValueError, match="indicator"):
        cr.certify(minimise(x + cp.transforms.indicator([x >= 1])), {"x": 0.9999})


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@each(
    [
        linear_model.LinearRegression(fit_intercept=False),
        linear_model.Ridge(3.0, tol=1e-12),
        linear_model.Lasso(0.1, positive=True, tol=1e-13),
        linear_model.ElasticNet(0.2, l1_ratio=0.3, tol=1e-13),
    ]
)
def test_scikit_learns_linear_models(model, form):
    model = clone(model).fit(form(X), y, WEIGHT)
    w, b = cp.Variable(3, nonneg=model.positive), cp.Variable()
    squares, alpha = WEIGHT @ cp.square(y - X @ w - b * model.fit_intercept), getattr(model, "alpha", 0)
    objective = squares + alpha * cp.sum_squares(w)
    if (rho := getattr(model, "l1_ratio", None)) is not None:
        objective = squares / (2 * WEIGHT.sum()) + alpha * (rho * cp.norm1(w) + (1 - rho) * cp.sum_squares(w) / 2)
    least = optimum(objective)
    assert cr.certify(model, form(X), y, WEIGHT).ok
    model.coef_ = w.value = 1.01 * model.coef_
    b.value = model.intercept_
    grade = cr.certify(model, form(X), y, WEIGHT)
    assert (grade.primal_objective, grade.dual_objective) == pytest.approx((objective.value, least), rel=1e-8)
    assert not grade.ok


def test_a_models_own_constraints_are_named():
    model = linear_model.Ridge().fit(X, y).set_params(positive=True, fit_intercept=False)
    assert cr.certify(model, X, y).broken == ("no intercept", "positive")
    narrow = svm.SVR(kernel="linear").fit(X, y).set_params(C=np.inf, epsilon=1.5)
    narrow._intercept_ = narrow.intercept_ = narrow.intercept_ + 1
    assert cr.certify(narrow, X, y).broken == ("lower_tube",)


def laplacian(A, B):
    return pairwise_kernels(A, B, metric="laplacian", gamma=0.3)


@pytest.mark.parametrize(
    ("model", "K", "form"),
    [
        (svm.SVR(C=3), pairwise_kernels(X, metric="rbf", gamma=1 / (3 * X.var())), np.asarray),
        (svm.SVR(kernel="poly", gamma="auto", coef0=1), (X @ X.T / 3 + 1) ** 3, sparse.csr_matrix),
        (svm.SVR(kernel="linear"), X @ X.T, sparse.csr_matrix),
        (svm.SVR(kernel=laplacian), laplacian(X, X), np.asarray),
        (svm.NuSVR(kernel="precomputed", nu=0.3), laplacian(X, X), lambda X: laplacian(X, X)),
        (kernel_ridge.KernelRidge(0.5, kernel="rbf"), pairwise_kernels(X, metric="rbf"), sparse.csr_matrix),
        (kernel_ridge.KernelRidge(0.5, kernel="laplacian", gamma=0.3), laplacian(X, X), np.asarray),
        (
            kernel_ridge.KernelRidge(0.5, kernel=lambda x, z, c: x @ z + c, kernel_params={"c": 2}),
            X @ X.T + 2,
            np.asarray,
        ),
    ],
    ids=range(8),
)
def test_scikit_learns_kernel_models(model, K, form):
    weight = WEIGHT + 0.5
    model.fit(form(X), y, weight)
    values, vectors = np.linalg.eigh(K)
    Phi = (vectors * np.sqrt(values.clip(min=0)))[:, values > 1e-10]
    w, b, ridge = cp.Variable(Phi.shape[1]), cp.Variable(), hasattr(model, "alpha")
    if ridge:
        objective = weight @ cp.square(y - Phi @ w) + model.alpha * cp.sum_squares(w)
    else:
        epsilon, nu = (cp.Variable(), model.nu) if isinstance(model, svm.NuSVR) else (model.epsilon, 0)
        loss = weight @ (cp.pos(cp.abs(y - Phi @ w - b) - epsilon) + nu * epsilon)
        objective = cp.sum_squares(w) / 2 + model.C * loss
    level = 0.0 if ridge else model.intercept_[0]
    own = np.linalg.lstsq(Phi, model.predict(form(X)) - level)[0]
    grade = cr.certify(model, form(X), y, weight)
    assert grade.primal_objective == pytest.approx(optimum(objective, w == own, b == level), rel=1e-8)
    assert grade.dual_objective == pytest.approx(optimum(objective), rel=1e-8)
    assert grade.ok == ridge  # LIBSVM stops early
    assert cr.certify(model, form(X), y, weight, tol=1e-2).ok


def test_the_fitted_gamma_is_kept_on_other_rows():
    model = svm.SVR().fit(X, y)
    least = cr.SVR(gamma=1 / (3 * X.var())).fit(2 * X, y).certificate_.primal_objective
    assert cr.certify(model, 2 * X, y).dual_objective == pytest.approx(least)


@each(MODELS + [cr.SVR(epsilon=(0.3, 0.1)), cr.SVR(C=np.inf), cr.Ridge(constraints=cr.constraints.NonNegative())])
def test_our_own_fits_pass(model):
    model = fitted(model, X, y, WEIGHT)
    grade = cr.certify(model, X, y, WEIGHT)
    assert grade.ok and grade.primal_objective == pytest.approx(model.certificate_.primal_objective)


def test_our_own_fit_can_fail():
    assert not cr.certify(cr.Huber().fit(X, y).remove_data(), X, y + 0.01).ok
    with pytest.raises(ValueError, match="that fit's X, y and sample_weight"):
        cr.certify(cr.Ridge(constraints=cr.constraints.NonNegative()).fit(X, y), X, y + 0.01)


def test_what_has_no_known_objective_is_refused():
    frame, response = table()
    ridge = linear_model.Ridge().fit(frame, response)
    assert cr.certify(ridge, frame, response.to_frame()).ok
    for model, rows, message in [
        (ridge, frame.iloc[:, ::-1], "same order"),
        (ridge, X[:, :2], "2 columns"),
        (linear_model.Ridge().fit(X, np.c_[y, y]), X, "one target"),
        (linear_model.MultiTaskLasso().fit(X, np.c_[y]), X, "objective of MultiTaskLasso"),
        (make_pipeline(ridge), X, "objective of Pipeline"),
        (svm.SVR(kernel="sigmoid").fit(X, y), X, "indefinite"),
        (svm.SVR(kernel=laplacian).fit(X, y), X[::-1], "rows that the model was fitted on"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            cr.certify(model, rows, y)
    with pytest.raises(NotFittedError):
        cr.certify(svm.SVR(), X, y)


def test_a_penalty_of_weight_zero_does_not_fail_an_exact_fit():
    rows, w = np.random.RandomState(0).normal(size=(9, 3)), cp.Variable(3, name="w")
    exact = cr.Formulation(cp.Minimize(cp.sum_squares(rows @ [1, 2, 3] - rows @ w) + 0 * cp.norm1(w)))
    assert cr.certify(exact, {"w": [1, 2, 3 + 1e-15]}).ok
    assert not cr.certify(exact, {"w": [1, 2, 3.001]}).ok
