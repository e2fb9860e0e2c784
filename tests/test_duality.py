"""Derived duals and KKT conditions, against CVXPY's own solves of the primal and of the dual."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import convexreg as cr

from .oracles import kkt_error

pytestmark = pytest.mark.filterwarnings("ignore:.*(SCIPY backend|inaccurate|DPP|approximat).*")
ACCURATE = {"solver": "CLARABEL", "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def assert_dual_of(f, accuracy=1e-6):
    """Strong duality by CVXPY alone, an optimal primal point from the dual's answer, and KKT residuals of zero."""
    optimum = f.problem.solve(**ACCURATE)
    sign, dual = 1 if isinstance(f.problem.objective, cp.Maximize) else -1, f.dual()
    assert isinstance(dual.problem.objective, cp.Minimize)
    assert not set(map(id, dual.variables.values())) & set(map(id, f.variables.values()))
    assert sign * dual.problem.solve(**ACCURATE) == pytest.approx(optimum, rel=accuracy, abs=accuracy)

    answer = cr.solve(dual)
    f.load(dual.derived.primal_values())  # by the formulas, with no second solve to stand in for them
    assert f.problem.objective.value == pytest.approx(optimum, rel=10 * accuracy, abs=10 * accuracy)
    assert all(np.max(each.violation()) < 10 * accuracy for each in f.constraints.values())

    cr.solve(f)
    assert f.kkt().table["residual"].max(skipna=False) < 100 * accuracy
    assert f.lagrangian().expression.value == pytest.approx(optimum, rel=10 * accuracy, abs=10 * accuracy)
    return answer


def point(seed):
    random = np.random.RandomState(seed)
    return random, cp.Variable(4, name="w"), cp.Variable((4, 3), name="W"), cp.Variable(name="t")


AFFINE = {
    "matrix": lambda r, w, W, t: r.randn(5, 4) @ w + t,
    "sparse": lambda r, w, W, t: sparse.random_array((6, 4), density=0.6, rng=r.randint(9)) @ w,
    "from the right": lambda r, w, W, t: w @ r.randn(4, 2),
    "both sides": lambda r, w, W, t: r.randn(2, 4) @ W @ r.randn(3, 5),
    "vectors": lambda r, w, W, t: r.randn(4) @ W + W.T @ r.randn(4) + w @ r.randn(4),
    "broadcast": lambda r, w, W, t: W + w[:, None] + cp.multiply(r.randn(3), W[0]) - t,
    "scaled": lambda r, w, W, t: cp.multiply(r.randn(4, 3), t) + W / r.uniform(1, 2, 3) - 3 * W / 7,
    "sums": lambda r, w, W, t: cp.sum(W, axis=1) + cp.mean(w) + cp.sum(cp.sum(W, axis=0, keepdims=True)),
    "slices": lambda r, w, W, t: W[1:, 0] - w[::-1][:3] + W[[0, 0, 2], [1, 1, 2]] + w[np.arange(4) != 1] + w[-1],
    "differences": lambda r, w, W, t: cp.diff(W, 2) + cp.diff(W, axis=1)[:2, :1] + t + cp.sum(1 + cp.diff(w, 3)),
    "stacks": lambda r, w, W, t: cp.vstack([cp.hstack([W, w[:, None]]), w, cp.hstack([t, 1, w[:2]])]),
    "joined": lambda r, w, W, t: (
        cp.concatenate([W.T, np.ones((1, 4))]) + cp.sum(cp.concatenate([W, w], axis=None)[3:13])
    ),
    "reshaped": lambda r, w, W, t: cp.reshape(W, (2, 6), "C") + cp.reshape(W, (6, 2), "F").T + cp.vec(W, "F")[:6],
    "running sums": lambda r, w, W, t: cp.cumsum(w) + cp.cumsum(W, axis=1)[:, 1],
    "diagonals": lambda r, w, W, t: cp.diag(w)[:3, :3] + cp.trace(W[:3]) + cp.diag(W[1:]) + cp.sum(cp.upper_tri(W[1:])),
    "convolution": lambda r, w, W, t: cp.convolve(r.randn(3), w) + cp.kron(r.randn(2, 1), W)[:6, 0],
    "three axes": lambda r, w, W, t: cp.sum(cp.permute_dims(cp.reshape(W, (2, 2, 3), "C"), (2, 0, 1)), axis=(0, 2)),
}


@pytest.mark.parametrize("name", AFFINE)
def test_the_adjoint_of_each_affine_atom(name):
    random, w, W, t = point(0)
    z = AFFINE[name](random, w, W, t)
    ridge = cp.sum_squares(w) + cp.sum_squares(W) / 3 + cp.square(t)
    objective = cp.sum_squares(z - random.randn(*z.shape)) + cp.sum(z) + ridge
    assert_dual_of(cr.Formulation(cp.Minimize(objective), {"cap": z <= 1.2}))


def gram(random, rank):
    root = random.randn(rank, 4)
    return root.T @ root


CONVEX = {
    "square": lambda r, z: r.uniform(0, 1, 4) * [1, 0, 1, 1] @ cp.square(z),
    "squares along an axis": lambda r, z: cp.sum(cp.sum_squares(cp.reshape(z, (2, 2), "F"), axis=0)),
    "squared norm": lambda r, z: cp.norm2(z) ** 2,
    "definite form": lambda r, z: cp.quad_form(z, gram(r, 9)),
    "singular form": lambda r, z: cp.quad_form(z, cp.psd_wrap(gram(r, 2))),
    "concave form": lambda r, z: -cp.quad_form(z, -gram(r, 9)),
    "abs": lambda r, z: r.uniform(0, 1, 4) * [1, 0, 1, 1] @ cp.abs(z),
    "pos and neg": lambda r, z: cp.sum(cp.scalene(z, 0.3, 2)),
    "maximum": lambda r, z: cp.sum(cp.maximum(z, -2 * z[0], 0.1)) - cp.sum(cp.minimum(z, cp.min(z) + 1)),
    "huber": lambda r, z: np.arange(4) @ cp.huber(z, 0.2),
    "1-norm": lambda r, z: cp.norm1(z),
    "2-norm": lambda r, z: cp.norm2(z),
    "inf-norm": lambda r, z: cp.norm_inf(z) + cp.max(cp.abs(z)) + cp.max(z),
    "norms along an axis": lambda r, z: sum(
        cp.sum(cp.norm(cp.vstack([z, z[::-1]]), p, axis=p == 1 and 1 or 0)) for p in (1, 2, "inf")
    ),
    "logistic": lambda r, z: np.arange(4) @ cp.logistic(z),
    "exp": lambda r, z: cp.sum(cp.exp(z)),
    "nested": lambda r, z: cp.sum_squares(cp.pos(cp.abs(z) - 0.1)) + cp.norm2(cp.square(z)),
    "powers 0 and 1": lambda r, z: cp.sum(cp.power(z, 1) + cp.power(z, 0)),
    # These have only their conic conjugates.
    "power": lambda r, z: cp.sum(cp.abs(z) ** 1.37),
    "3-norm": lambda r, z: cp.pnorm(z, 3),
    "log": lambda r, z: -cp.sum(cp.log(z + 3)) + cp.log_sum_exp(z),
    "geometric mean": lambda r, z: -cp.geo_mean(z + 3),
    "mean of one entry": lambda r, z: -cp.geo_mean(z[:1] + 3),
    "quotient": lambda r, z: cp.quad_over_lin(z[1:], z[0] + 3),
    "largest two": lambda r, z: cp.sum_largest(z, 2),
    "nuclear norm": lambda r, z: cp.normNuc(cp.reshape(z, (2, 2), "F")),
}


@pytest.mark.parametrize("place", ["of a variable", "of a residual", "in a constraint"])
@pytest.mark.parametrize("name", CONVEX)
def test_the_conjugate_of_each_convex_atom(name, place):
    random, w, _, _ = point(1)
    X, y = random.randn(6, 4), 3 * random.randn(6)
    value = CONVEX[name](random, w if place != "of a residual" else random.randn(4) - random.randn(4, 4) @ w)
    fit = cp.sum_squares(y - X @ w)
    if place == "in a constraint":
        w.value = np.zeros(4)
        f = cr.Formulation(cp.Minimize(fit), {"limit": value <= value.value + 0.3})
    else:
        f = cr.Formulation(cp.Minimize(fit + 1.5 * value))
    assert_dual_of(f, 1e-5)


def test_a_constraint_that_does_not_bind_may_be_quadratic():
    w = cp.Variable(2, name="w")
    constraints = {"ball": cp.sum_squares(w) <= 50, "each": cp.square(w) <= np.array([1, 50])}
    assert_dual_of(cr.Formulation(cp.Minimize(cp.sum_squares(w - np.array([3, 2]))), constraints))


OTHER = {
    "second-order cone": lambda w, W, t: cp.SOC(t + 1, w),
    "cones by row": lambda w, W, t: cp.SOC(w + 1, W, axis=1),
    "exponential cone": lambda w, W, t: cp.ExpCone(w[:2], w[2:] + 1, W[0, :2] + 2),
    "power cone": lambda w, W, t: cp.PowCone3D(w[:2] + 1, w[2:] + 1, W[0, :2], [0.3, 0.6]),
    "general power cone": lambda w, W, t: cp.PowConeND(w + 1, t, np.array([0.1, 0.2, 0.3, 0.4])),
    "semidefinite": lambda w, W, t: W[:3] + np.eye(3) >> 0,
    "nonneg": lambda w, W, t: cp.NonNeg(w - t),
    "zero": lambda w, W, t: cp.Zero(cp.sum(W, axis=0) - 1),
    "infinite bounds": lambda w, W, t: w <= np.array([np.inf, -1, np.inf, 0]),
    "scalar sides": lambda w, W, t: t >= w,
}


@pytest.mark.parametrize("name", OTHER)
def test_the_multiplier_of_each_kind_of_constraint(name):
    random, *variables = point(2)
    objective = sum(cp.sum_squares(x - 3 * random.randn(*x.shape)) for x in variables)
    f = cr.Formulation(cp.Maximize(-objective), {"rule": OTHER[name](*variables)})
    assert_dual_of(f, 1e-5)


@pytest.mark.parametrize(
    "attributes",
    [
        {"nonneg": True},
        {"nonpos": True},
        {"bounds": [-0.5, np.inf]},
        {"symmetric": True},
        {"PSD": True},
        {"diag": True},
    ],
    ids=lambda attributes: next(iter(attributes)),
)
def test_a_variables_attributes_are_constraints(attributes):
    random, M = np.random.RandomState(3), cp.Variable((3, 3), name="M", **attributes)
    assert_dual_of(cr.Formulation(cp.Minimize(cp.sum_squares(random.randn(4, 3) @ M - random.randn(4, 3)))), 1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_the_duals_variables_are_the_multipliers_of_a_random_qp(seed):
    random = np.random.RandomState(seed)
    x, s = cp.Variable(5, name="x"), cp.Variable(3, name="s")
    curve = (
        cp.quad_form(x, (root := random.randn(7, 5)).T @ root) if seed % 2 else cp.sum_squares(2 * x - random.randn(5))
    )
    slack = cp.sum_squares(s) if seed % 3 else random.uniform(1, 2, 3) @ s
    constraints = {
        "soft": random.randn(3, 5) @ x <= random.randn(3) + s,
        "sign": s >= 0,
        "left": random.randn(5) @ x == 1,
        "right": cp.Constant(-1) == random.randn(5) @ x,
        "floor": x[:2] >= random.randn(2),
    }
    objective = curve + slack + random.randn(5) @ x + 7
    f = cr.Formulation(cp.Maximize(-objective) if seed % 4 == 3 else cp.Minimize(objective), constraints)
    answer = assert_dual_of(f)
    f.problem.solve(**ACCURATE)
    assert set(f.dual().variables) == {"soft", "left", "right", "floor"}
    for name in f.dual().variables:
        assert answer.variables[name] == pytest.approx(constraints[name].dual_value, abs=1e-5)
    assert answer.variables["x"] == pytest.approx(x.value, abs=1e-5)


RANDOM = np.random.RandomState(4)
X = RANDOM.normal(size=(25, 3))
Y = X @ [1, -2, 0] + RANDOM.normal(size=25)
WEIGHT = RANDOM.randint(0, 3, 25)


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", sorted(set(cr.formulations.__all__) - {"Formulation", "loss_dual"}))
def test_every_formulation_of_the_library_and_the_dual_of_its_dual(name, weight):
    f = getattr(cr.formulations, name)(X, Y, sample_weight=weight)
    assert_dual_of(f)
    assert f.dual().dual().problem.solve(**ACCURATE) == pytest.approx(f.problem.value, rel=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_derived_svr_dual_is_the_handwritten_one(kernel):
    derived = cr.formulations.svr_primal(X, Y, C=2, kernel=kernel).dual()
    ours, theirs = cr.solve(derived), cr.solve(cr.formulations.svr_dual(X, Y, C=2, kernel=kernel))
    assert list(derived.variables) == ["upper_tube", "lower_tube"]
    assert ours.variables["upper_tube"] == pytest.approx(theirs.variables["alpha"], abs=1e-7)
    assert ours.variables["lower_tube"] == pytest.approx(theirs.variables["alpha_star"], abs=1e-7)
    assert ours.variables["b"] == pytest.approx(theirs.multipliers["balance"], abs=1e-7)
    assert ours.variables["xi_plus"] == pytest.approx(theirs.multipliers["alpha_box"], abs=1e-7)


def test_a_dual_follows_its_parameters_even_to_zero():
    w, penalty, slope = cp.Variable(3, name="w"), cp.Parameter(nonneg=True), cp.Parameter()
    f = cr.Formulation(cp.Minimize(cp.sum_squares(Y - X @ w) + penalty * cp.norm1(w)), {"tilt": slope * w[0] <= 1})
    dual = f.dual()
    for penalty.value, slope.value in [(0, 0), (9, 3), (0.5, -1)]:
        answer = cr.solve(dual)
        assert -answer.value == pytest.approx(f.problem.solve(**ACCURATE), rel=1e-7)
        assert answer.variables["w"] == pytest.approx(w.value, abs=1e-5)


def test_the_primal_point_from_a_dual_is_optimal_where_its_formula_cancels():
    raw, w, b = X * [1, 1e3, 1e6] + [0, 0, 3e6], cp.Variable(3, name="w"), cp.Variable(name="b")
    f = cr.Formulation(cp.Minimize(cp.sum_squares(Y - raw @ w - b) + 0.01 * cp.sum_squares(w)))
    answer = cr.solve(f.dual())
    assert w.value is None
    assert f.load(answer.variables).problem.objective.value == pytest.approx(-answer.value, rel=1e-8)


@pytest.mark.parametrize("name", ["svr_primal", "lasso", "ridge", "quantile"])
def test_the_formulas_alone_give_the_primal_point(name):
    f = getattr(cr.formulations, name)(X, Y)
    optimum, dual = f.problem.solve(**ACCURATE), f.dual()
    cr.solve(dual)
    assert f.load(dual.derived.primal_values()).problem.objective.value == pytest.approx(optimum, rel=1e-7)


def test_a_slack_that_nothing_else_holds_is_zero():
    answer = cr.solve(cr.formulations.svr_primal(X, Y).without("lower_tube").dual())
    assert answer.variables["xi_minus"] == pytest.approx(0, abs=1e-9)
    assert answer.multipliers["xi_minus"] == pytest.approx(0, abs=1e-9)


def test_a_weight_that_is_zero_when_the_dual_is_derived():
    w, mask = cp.Variable(3, name="w"), cp.Parameter(25, nonneg=True, value=1.0 * (WEIGHT > 0))
    penalty = cp.Parameter(nonneg=True, value=0.0)
    assert_dual_of(cr.Formulation(cp.Minimize(mask @ cp.square(Y - X @ w) + penalty * cp.sum_squares(w))), 1e-5)


def test_a_weight_that_becomes_zero_is_named():
    w, penalty = cp.Variable(3, name="w"), cp.Parameter(nonneg=True, name="penalty")
    dual = cr.Formulation(cp.Minimize(cp.sum_squares(Y - X @ w) + penalty * cp.sum_squares(w))).dual()
    penalty.value = 0.0
    with pytest.raises(ValueError, match="divides by zero at this value of 'penalty'"):
        cr.solve(dual)


def test_a_power_of_zero_is_one():
    x = cp.Variable(2, name="x")
    assert cr.solve(cr.Formulation(cp.Maximize(cp.sum(x)), {"cap": x + cp.power(x, 0) <= 3})).value == pytest.approx(4)


def test_a_problem_that_holds_an_answer_can_be_solved_again():
    W = cp.Variable((2, 3), name="W")
    f = cr.Formulation(cp.Minimize(cp.sum_squares(W - 1)), {"c": cp.norm_inf(W, keepdims=True) <= 0.5})
    assert [cr.solve(f).value, cr.solve(f).value] == pytest.approx([1.5, 1.5])


def test_a_variable_that_is_nearly_zero_still_finds_its_subgradient():
    f = cr.formulations.lasso(X, Y, alpha=50).load({"w": np.full(3, 1e-15), "b": Y.mean()})
    assert f.kkt().table["residual"].max() < 1e-9


def test_a_matrix_is_not_loaded_the_wrong_way_round():
    with pytest.raises(ValueError, match=r"'W' has the shape \(3, 4\)"):
        cr.Formulation(cp.Minimize(cp.sum_squares(point(0)[2]))).load({"W": np.ones((3, 4))})


def test_arrays_that_only_look_alike_are_kept_apart():
    square, w = RANDOM.normal(size=(3, 3)), cp.Variable(3, name="w")
    constraints = {"one": square @ w >= 1, "other": square.T @ w <= -1, "copy": np.asfortranarray(square) @ w <= 9}
    soft = cp.sum_squares(w) + sum(cp.sum(cp.pos(each.expr)) for each in constraints.values())
    assert_dual_of(cr.Formulation(cp.Minimize(soft)))


def test_the_dual_of_an_infeasible_problem_is_unbounded_and_the_reverse():
    x = cp.Variable(2, name="x")
    with pytest.raises(cr.UnboundedError):
        cr.solve(cr.Formulation(cp.Minimize(cp.sum(x)), {"low": x >= 1, "high": cp.sum(x) <= 0}).dual())
    with pytest.raises(cr.InfeasibleError):
        cr.solve(cr.Formulation(cp.Minimize(cp.sum(x)), {"high": x <= 1}).dual())


def test_residuals_are_those_of_the_point_that_is_loaded():
    f = cr.formulations.svr_primal(X, Y, C=2)
    assert f.kkt().table["residual"].isna().all()
    answer = cr.solve(f)
    f.load(answer.variables | {"w": answer.variables["w"] + [0, 0.25, 0]}, answer.multipliers)
    residual = f.kkt().table["residual"]
    assert residual["stationarity", "w"] == pytest.approx(0.25)
    assert residual["primal feasibility", "upper_tube"] == pytest.approx(f.constraints["upper_tube"].expr.value.max())
    assert residual["complementary slackness", "upper_tube"] > 0.1
    assert residual["stationarity", "b"] < 1e-12


def test_no_subgradient_excuses_a_wrong_answer():
    f = cr.formulations.lasso(X, Y, alpha=0.3)
    answer = cr.solve(f)
    f.load(answer.variables | {"w": answer.variables["w"] * [0, 1, 1]})
    assert f.kkt().table["residual"].max() > 0.1


@pytest.mark.parametrize(
    "model",
    [
        cr.SVR(kernel="linear", constraints=cr.constraints.NonNegative()),
        cr.SVR(constraints=cr.constraints.Increasing(0, at=X[:5])),
        cr.Lasso(0.1, constraints=cr.constraints.SumTo(1)),
        cr.ElasticNet(0.1, constraints=cr.constraints.SumTo(1)),
        cr.Huber(constraints=cr.constraints.Bounds(-1, 1)),
        cr.Quantile([0.2, 0.8]),
        cr.ConvexRegressor(cp.norm_inf, cp.norm1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_fitted_models_dual_is_derived_from_its_primal(model):
    dual = model.fit(X[:12], Y[:12]).dual()
    assert dual.latex() == model.primal().dual().latex()
    assert dual.problem.value == pytest.approx(-model.certificate_.primal_objective, rel=1e-8)
    assert kkt_error(dual.problem) < 1e-5


def test_deriving_copies_no_data():
    X = RANDOM.normal(size=(100_000, 20))
    f = cr.formulations.svr_primal(X, X[:, 0])
    tracemalloc.start()
    f.dual().latex(), f.kkt().latex(), f.lagrangian().latex()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_what_cannot_be_derived_is_refused_by_name():
    x = cp.Variable(2, name="x")
    with pytest.raises(ValueError, match="'ring' is not convex"):
        cr.Formulation(cp.Minimize(cp.sum(x)), {"ring": cp.norm2(x) >= 1}).dual()
    with pytest.raises(ValueError, match="'z' is complex"):
        cr.Formulation(cp.Minimize(cp.abs(cp.Variable(name="z", complex=True)))).kkt()
