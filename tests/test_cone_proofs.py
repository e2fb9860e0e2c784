"""Problems that are solved as written: the optimum against known values, and each verdict against its proof."""

import csv
import os

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy.io import loadmat
from scipy.optimize import linprog

import convexreg as cr
from convexreg.certificates.cone import ConePoint, bound, proves_conflict, proves_unbounded
from convexreg.constraints import Bounds
from convexreg.solvers import backends
from convexreg.solvers.as_written import solve_as_written
from convexreg.solvers.conic import candidates, quick
from convexreg.solvers.trace import Options, Trace

random = np.random.RandomState(0)
X, NOISE = random.normal(size=(41, 3)), random.normal(size=41)
y = X @ [1.0, 2, 3] + NOISE
x, t, v, S = cp.Variable(), cp.Variable(), cp.Variable(3), cp.Variable((3, 3), symmetric=True)
c = cp.Variable(complex=True)
SHARES, GRAM = np.array([0.2, 0.3, 0.5]), X.T @ X
low, high = cp.Minimize, cp.Maximize

KNOWN = {
    "no bound as 1e20": (high(v @ [5.0, 2, 0]), [v >= 0, cp.sum(v) == 1, v <= 1e20], 5),
    "a bound past 1e30": (low(cp.sum_squares(v - 2)), [v <= 1, v >= -1e35], 3),
    "an infinite bound": (low(cp.sum_squares(v - 2)), [v <= np.array([1, np.inf, 1]), cp.norm(v) <= np.inf], 2),
    "a far bound that binds": (high(x + t), [x <= 1e20, t <= 1], 1e20),
    "a floor past 1e30": (low(x), [x >= 1e35], 1e35),
    "large logarithms": (high(SHARES @ cp.log(v)), [cp.sum(v) <= 1e12], SHARES @ np.log(1e12 * SHARES)),
    "small logarithms": (high(SHARES @ cp.log(v)), [cp.sum(v) <= 1e-12], SHARES @ np.log(1e-12 * SHARES)),
    "entropy": (high(cp.sum(cp.entr(v))), [cp.sum(v) == 1], np.log(3)),
    "a large exponential": (low(cp.exp(x)), [x >= 40], np.exp(40)),
    "a small exponential": (low(cp.exp(x)), [x >= -40], np.exp(-40)),
    "a far parabola": (low(t), [cp.square(x) <= t, x >= 1e4], 1e8),
    "a root": (high(cp.sqrt(x)), [x <= 1e20], 1e10),
    "a power cone": (low(cp.power(x, 2.5, approx=False)), [x >= 100], 1e5),
    "a mean of three": (high(cp.geo_mean(v, approx=False)), [cp.sum(v) <= 6], 2),
    "an eigenvalue": (low(cp.trace(GRAM @ S)), [S >> 0, cp.trace(S) == 1], np.linalg.eigvalsh(GRAM)[0]),
    "a determinant": (high(cp.log_det(S)), [cp.trace(S) <= 6], 3 * np.log(2)),
    "a complex variable": (low(cp.abs(c - (3 + 4j))), [cp.abs(c) <= 1], 4),
    "attributes": (low(cp.sum_squares(cp.Variable(2, bounds=[1, 2]) - np.array([0, 5]))), [], 10),
    "rounded zeros": (low(cp.sum_squares(v - 1)), [v >= 0, v[0] + v[1] == 0.3 - 0.2 - 0.1, v[2] >= 2], 3),
    "a narrow ellipse": (high(v[1]), [cp.quad_form(v, np.diag([1e10, 1, 1])) <= 1], 1),
    "a narrow bowl": (low(cp.pos(cp.quad_form(v, np.diag([1e12, 1, 0]))) - 2 * v[1]), [], -1),
    "shares that sum to 1": (
        low(x),
        [x >= 1, cp.sum(cp.Parameter(3, value=[7e5 / 3, 2e5 / 3, 1e5 / 3])) == 1e6 / 3],
        1,
    ),
    "true to rounding": (low(x), [x >= 1, cp.Constant(0.1) + 0.2 <= 0.3, 0 * x >= 0.1 + 0.2 - 0.3], 1),
    "a power near 1": (high(x), [cp.power(x, 1.0004) <= 1e6], 1e6 ** (1 / 1.0004)),
    "a power of pi": (low(cp.power(x, np.pi)), [x >= 100], 100**np.pi),
    "a single feasible point": (low(t + 1), [cp.square(t) <= 0], 1),
    "a square": (low(x**2), [], 0),
    "a feasible point": (low(0), [cp.norm(v - 5) <= 1, v[0] >= 5.5], 0),
    "a norm that vanishes": (low(cp.norm(X @ v - X @ SHARES)), [], 0),
    "a fourth power that vanishes": (low(cp.sum((X @ v - X @ SHARES) ** 4)), [], 0),
    "an expanded square": (low(x**2 - 0.6 * x + 0.09), [], 0),
    "a logarithm that vanishes": (high(cp.log(x)), [x <= 1], 0),
    "a difference that vanishes": (low(x - t), [x >= t, t >= 0.3], 0),
}


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_optimum_lies_between_the_bounds(name, capfd):
    objective, constraints, optimum = KNOWN[name]
    answer = cr.solve(problem := cp.Problem(objective, constraints))
    expected = approx(optimum, rel=1e-8, abs=0 if optimum else 1e-13)
    assert answer.certificate.primal_objective == problem.value == expected
    assert answer.certificate.dual_objective == expected
    assert capfd.readouterr() == ("", "")


HARD = {
    "the edge of a cone": (high(v[1]), [cp.norm(v) <= v[0]], 0),
    "a slanted edge": (high(v[0] - v[1]), [2 * cp.norm(cp.hstack([v, x])) <= cp.sum(v) + x], 0),
    "a complex ellipse": (high(v[1]), [cp.quad_form(v * (1 + 0j), np.diag([1e10 + 0j, 1, 1])) <= 1], 1),
    "a tiny exponential": (low(cp.exp(x)), [x >= -700], np.exp(-700)),
    **{
        f"a step of {s}": (low(cp.abs(v[0] - v[1]) / s + cp.sum_squares(v)), [v[0] - v[1] >= s, v[2] >= 1], 2)
        for s in (1e-18, 1e-20)
    },
}


@pytest.mark.parametrize("name", HARD)
def test_a_hard_problem_gets_its_optimum_or_no_verdict(name):
    objective, constraints, optimum = HARD[name]
    try:
        certificate = cr.solve(cp.Problem(objective, constraints)).certificate
    except cr.ConvergenceError as error:
        assert type(error) is cr.ConvergenceError
    else:
        assert certificate.primal_objective == approx(optimum, rel=1e-6, abs=0)


@pytest.mark.parametrize("power", [1.2345, 2**0.5, np.e, np.pi])
def test_a_power_that_is_no_fraction(power):
    residual = y - cr.ConvexRegressor(lambda r: cp.power(cp.abs(r), power)).fit(X, y).predict(X)
    slopes = np.sign(residual) * np.abs(residual) ** (power - 1)
    assert slopes @ X == approx(np.zeros(3), abs=1e-6 * np.abs(slopes).sum())


def test_a_large_expanded_square():
    cr.solve(cp.Problem(low(x**2 - 2e6 * x + 1e12 + cp.abs(t - 1))))
    assert (x.value, t.value) == approx((1e6, 1))


def test_a_determinant_of_one():
    certificate = cr.solve(cp.Problem(high(cp.log_det(S)), [cp.diag(S) <= 1])).certificate
    assert -1e-9 < certificate.primal_objective <= 1e-15 and -1e-15 <= certificate.dual_objective < 1e-9
    assert S.value == approx(np.eye(3), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_semidefinite_programs_with_degenerate_optima(seed):
    rng, W, H = np.random.RandomState(seed), cp.Variable((10, 10)), cp.Variable((3, 3), hermitian=True)
    whole, seen = np.outer(*rng.choice([-1.0, 1.0], (2, 10))), rng.rand(10, 10) < 0.8
    assert cr.solve(cp.Problem(low(cp.normNuc(W)), [W[seen] == whole[seen]])).value == approx(10, rel=1e-7)
    K = rng.randn(3, 3) + 1j * rng.randn(3, 3)
    K += K.conj().T
    problem = cp.Problem(low(cp.real(cp.trace(K @ H))), [H >> 0, cp.real(cp.trace(H)) == 1])
    assert cr.solve(problem).value == approx(np.linalg.eigvalsh(K)[0], rel=1e-7)
    # By Kiefer and Wolfowitz, a design is D-optimal just if no point has a variance above the dimension.
    A, w = rng.randn(18, 6), cp.Variable(18, nonneg=True)
    cr.solve(cp.Problem(high(cp.log_det(A.T @ cp.diag(w) @ A)), [cp.sum(w) == 1]))
    assert np.diag(A @ np.linalg.solve(A.T * w.value @ A, A.T)).max() == approx(6, rel=1e-3)


def test_a_coarse_gap_passes_only_with_its_floor(monkeypatch):
    def solved_to(accuracy):
        monkeypatch.setattr(candidates, "CLARABEL_ACCURACIES", (accuracy,))
        problem = cp.Problem(low(cp.trace(GRAM @ S)), [S >> 0, cp.trace(S) == 1])
        return solve_as_written(problem, {}, Trace(Options(rescalings=1)))[0]

    certificate = solved_to(1e-7)
    assert 1e-9 < certificate.gap <= certificate.floor == 1e-7 and "curved" in certificate.note
    assert certificate.dual_objective <= np.linalg.eigvalsh(GRAM)[0] <= certificate.primal_objective
    with pytest.raises(cr.ConvergenceError):
        solved_to(1e-3)


def test_a_restated_constraint_keeps_its_multiplier():
    cr.solve(cp.Problem(high(x), [limit := cp.power(x, np.pi) <= 1]))
    assert limit.dual_value == approx(1 / np.pi)
    with pytest.raises(ValueError, match="exponent"):
        cr.solve(cp.Problem(low(x), [cp.power(x, 1.0004) >= 2]))


def test_a_constant_that_is_zero_to_rounding():
    for seed in range(5):
        rng, w = np.random.RandomState(seed), cp.Variable(10)
        gain, G = rng.randint(1, 9, 10), rng.randint(-3, 4, (10, 10))
        best = -linprog(-gain, np.vstack([G, np.ones(10)]), np.append(np.zeros(10), 100)).fun
        problem = cp.Problem(high(gain @ w), [w >= 0, G @ w <= 0.1 + 0.2 - 0.3, cp.sum(w) <= 100])
        assert cr.solve(problem).value == approx(best, abs=1e-7)


@pytest.mark.parametrize("loose", [1e7, 1e20])
def test_loose_bounds_beside_a_ball(loose):
    orthonormal = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) / 2
    rules = [Bounds(-loose, loose), lambda v: {"ball": cp.norm2(v.coef) <= 1}]
    assert cr.LeastSquares(constraints=rules).fit(orthonormal, orthonormal @ [3, 4]).coef_ == approx([0.6, 0.8])


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e12, 1e-12), (1e-12, 1e12), (1, 1e-3)])
@pytest.mark.parametrize("power", [1, 1.5, 6])
def test_a_power_loss_in_other_units(power, x_unit, y_unit):
    model = cr.ConvexRegressor(lambda r: cp.abs(r) ** power)
    assert model.fit(X * x_unit, y * y_unit).coef_ * x_unit / y_unit == approx(model.fit(X, y).coef_, abs=1e-4)
    assert model.fit(X * x_unit, X @ SHARES * y_unit).coef_ * x_unit / y_unit == approx(SHARES, abs=1e-9)


@pytest.mark.parametrize("outlier", [1e14, 9.97e36])
@pytest.mark.parametrize("loss", [cp.abs, cp.huber])
def test_how_far_out_an_outlier_lies_does_not_matter(loss, outlier):
    far, near = (cr.ConvexRegressor(loss).fit(X, np.r_[value, y[1:]]).coef_ for value in (outlier, 1e3))
    assert far == approx(near, abs=1e-6)


@pytest.mark.parametrize("difference", [1e-6, 1e-8, 1e-11])
@pytest.mark.parametrize("loss", [cp.square, cp.norm2])
@pytest.mark.parametrize("constraints", [None, Bounds(-1e20, 1e20)], ids=["free", "idle"])
def test_nearly_equal_columns_give_the_optimum_or_a_refusal(loss, difference, constraints):
    best = cr.ConvexRegressor(loss).fit(X, y).certificate_.primal_objective
    alike = np.column_stack([X[:, 0], X[:, 0] + difference * X[:, 1], X[:, 2]])
    try:
        model = cr.ConvexRegressor(loss, constraints=constraints).fit(alike, y)
    except cr.ConvergenceError:
        assert difference < 1e-7
    else:
        assert cp.sum(loss(y - model.predict(alike))).value == approx(best, rel=2e-6)


def test_a_point_that_is_nearly_stationary_bounds_nothing():
    """The gradient at zero is 1e-10 of its terms, and yet the optimum is 0 and not 1."""
    w, r = cp.Variable(2), cp.Variable(2)
    link = np.array([[1, 1], [1, 1 + 1e-10]]) @ w + r == np.array([1, -1])
    program = backends.Compiled(cp.Problem(low(cp.sum_squares(r) / 2), [link]), quadratic=True).program
    point = np.array([1.0, -1, 0, 0])
    proved = bound(program, ConePoint(point, np.array([-1.0, 1]), point))
    assert (proved.value, proved.gap, proved.primal_residual) == (1, 0, 0)
    assert not proved.holds


def test_evidence_that_nearly_holds_is_no_proof():
    def program(tilt):
        return backends.Compiled(cp.Problem(low(x - t), [x + t <= 0, -x - (1 + tilt) * t <= -1]), True).program

    assert proves_conflict(program(0), np.ones(2))
    assert not proves_conflict(program(1e-12), np.ones(2))
    assert not proves_conflict(program(0), -np.ones(2))
    assert proves_unbounded(program(1e-3), np.array([-2e3, 2e3]), np.array([-1.0, 1]))
    assert not proves_unbounded(program(1e-3), np.zeros(2), np.array([-1.0, 1]))
    assert not proves_unbounded(program(1e-3), np.array([-2e3, 2e3]), np.array([-1.0, 1 + 1e-12]))


@pytest.mark.parametrize("claim", ["conflict", "ray", ""])
def test_a_solvers_word_is_not_taken(monkeypatch, claim):
    def lie(program, *_):
        return backends.Iterate(np.ones(len(program.q)), np.zeros(len(program.b)), 1, claim)

    monkeypatch.setattr(candidates, "call_clarabel", lie)
    with pytest.raises(cr.ConvergenceError) as caught:
        cr.solve(cp.Problem(low(cp.trace(GRAM @ S)), [S >> 0, cp.trace(S) == 1]))
    assert caught.type is cr.ConvergenceError
    assert S.value is None


WITHOUT_OPTIMUM = {
    "a line": (low(x), [], cr.UnboundedError),
    "a valley": (low((x - t) ** 2 - x), [t >= 1], cr.UnboundedError),
    "a cone": (high(t), [cp.norm(v) <= t, v[0] >= 1], cr.UnboundedError),
    "a logarithm": (high(cp.log(x)), [], cr.ConvergenceError),
    "a root": (high(cp.sqrt(x)), [], cr.ConvergenceError),
    "a limit": (low(cp.exp(x)), [], cr.ConvergenceError),
    "a reciprocal": (low(cp.inv_pos(x)), [], cr.ConvergenceError),
    "a parabola": (high(t), [cp.square(x - v[0]) <= t, x >= 1], cr.UnboundedError),
    "a semidefinite ray": (high(cp.trace(S)), [S >> 0, S[0, 1] == 1], cr.UnboundedError),
    "a reciprocal and a square": (low(cp.inv_pos(x) + cp.square(t - 1)), [], cr.ConvergenceError),
    "an asymptote": (low(x**2 + 1), [cp.norm(cp.hstack([t, 1])) <= t], cr.ConvergenceError),
    "a small constant": (low(cp.sum_squares(v - 1)), [v >= 0, cp.sum(v) <= -1e-13], cr.InfeasibleError),
    "false beyond rounding": (low(x), [x >= 0, cp.Constant(0.1) + 0.2 <= 0.3 - 1e-13], cr.InfeasibleError),
    "a constant matrix": (low(x), [x >= 0, cp.Parameter((3, 3), symmetric=True, value=-GRAM) >> 0], cr.InfeasibleError),
    "a ray and no point": (low(x), [t >= 1, t <= 0], cr.InfeasibleError),
    "small units": (low(x), [x >= 2e-12, x <= 1e-12, t <= 1e20], cr.InfeasibleError),
    "a narrow miss": (low(x), [x >= 1 + 1e-9, x <= 1], cr.InfeasibleError),
    "a large ball": (low(x), [cp.sum_squares(v) <= 1e12, v[0] >= 1.1e6], cr.InfeasibleError),
    "an exponential": (low(x), [cp.exp(x) <= 1, x >= 1], cr.InfeasibleError),
    "a matrix": (low(0), [S >> 0, S[0, 0] <= -1], cr.InfeasibleError),
}


@pytest.mark.parametrize("name", WITHOUT_OPTIMUM)
def test_a_problem_without_an_optimum_gets_the_verdict_that_can_be_proved(name, capfd):
    objective, constraints, error = WITHOUT_OPTIMUM[name]
    with pytest.raises(error) as caught:
        cr.solve(problem := cp.Problem(objective, constraints))
    assert caught.type is error
    assert all(variable.value is None for variable in problem.variables())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("objective", "constraint", "message"),
    [
        (x**2, v <= np.array([1, np.nan, 1]), "'constraint 1'.*NaN"),
        (v @ np.array([1, np.nan, 1]), v >= 0, "objective.*NaN"),
        (cp.Parameter() * x, x >= 0, "objective.*Parameter"),
        (x + np.inf, x >= 0, "infinite"),
        (x**2, v <= -np.inf, "'constraint 1'.*infinite"),
        (x**2, v >= np.array([0, np.inf, 0]), "'constraint 1'.*infinite"),
        (x**2, x == np.inf, "'constraint 1'.*infinite"),
        (x**2, cp.FiniteSet(x, [0.5, 2]), "'constraint 1' is not convex"),
        (cp.Variable(integer=True) ** 2, x >= 0, "discrete"),
        (x**2 + cp.transforms.indicator([cp.FiniteSet(x, [0.5, 2])]), x >= 0, "discrete"),
        (cp.quad_form(v, cp.psd_wrap(GRAM - 40 * np.eye(3))), cp.abs(v) <= 1, "not convex"),
    ],
)
def test_what_cannot_be_judged_is_refused_by_name(objective, constraint, message):
    with pytest.raises(ValueError, match=message):
        cr.solve(cp.Problem(low(objective), [constraint]))


def test_only_osqp_runs_when_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(candidates, "call_clarabel", None)
    assert solve_as_written(cp.Problem(low(cp.norm1(X @ v - y))), {}, Trace(Options(solver="osqp")))[1] == "osqp"
    with pytest.raises(ValueError, match="only a QP"):
        solve_as_written(cp.Problem(low(cp.norm2(X @ v - y))), {}, Trace(Options(solver="osqp")))


def test_osqp_is_not_credited_without_its_point(monkeypatch):
    monkeypatch.setattr(candidates, "call_osqp", lambda *_: None)
    monkeypatch.setattr(quick, "call_osqp", lambda *_: None)
    assert cr.solve(cp.Problem(low(cp.norm1(X @ v - y)))).solver == "structured"
    monkeypatch.setattr(candidates, "optima", lambda *_: ())
    assert cr.solve(cp.Problem(low(cp.norm1(X @ v - y)))).solver == "clarabel"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_does_not_inherit_the_lock_on_osqp():
    with backends._ONE_OSQP:
        if not (child := os.fork()):
            os._exit(backends._ONE_OSQP.locked())
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("left_in", [False, True], ids=["bounds left out", "bounds left in"])
@pytest.mark.parametrize("name", ["HS21", "HS51", "TAME", "QAFIRO", "DUALC1", "QSHARE2B"])
def test_maros_meszaros(data_folder, name, left_in):
    data = loadmat(data_folder / "maros" / f"{name}.mat")
    P, A = data["P"].astype(float), data["A"].astype(float).tocsr()
    q, r, lower, upper = (data[key].ravel().astype(float) for key in "qrlu")
    with open(data_folder / "maros" / "optima.csv") as file:
        optimum = float(dict(csv.reader(file))[name])
    w, below, above = cp.Variable(len(q)), left_in | (lower > -1e20), left_in | (upper < 1e20)
    objective = low(cp.quad_form(w, cp.psd_wrap(P)) / 2 + q @ w + r[0])
    problem = cp.Problem(objective, [A[below] @ w >= lower[below], A[above] @ w <= upper[above]])
    assert cr.solve(problem).value == approx(optimum, rel=1e-7, abs=1e-12)
