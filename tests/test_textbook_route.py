"""What OSQP is given is the problem that the user reads, and ``solver_`` names it only if its answer was used."""

import cvxpy as cp
import numpy as np
import osqp
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import convexreg as cr
from convexreg.certificates.fenchel import certify
from convexreg.fitting import by_factor
from convexreg.solvers import driver, osqp_start

from . import oracles
from .cases import MODELS, each, fitted, sample, uneven_weights

X, y = sample(23)
N, D = X.shape
RBF = cr.kernels.RBF(gamma=0.3)
WITH_SOLVER = [model for model in MODELS if "solver" in model.get_params()]


@pytest.fixture
def received(monkeypatch):
    """The P and A of each problem that OSQP is set up with."""
    calls, setup = [], osqp.OSQP.setup

    def recording(self, P, q, A, *rest, **settings):
        calls.append((P.toarray(), A.toarray()))
        return setup(self, P, q, A, *rest, **settings)

    monkeypatch.setattr(osqp.OSQP, "setup", recording)
    return calls


def assert_same_but_for_units(received, problem):
    """A is the compiled one with its rows and columns scaled, and so is P."""
    data = problem.get_problem_data("OSQP")[0]
    for ours, theirs in zip(received, (sparse.triu(data["P"]), sparse.vstack([data["A"], data["F"]])), strict=True):
        theirs = theirs.toarray()
        assert ours.shape == theirs.shape
        assert np.array_equal(np.sign(ours), np.sign(theirs))
        rows, columns = theirs.nonzero()
        scales = np.hstack([np.eye(len(ours))[rows], np.eye(ours.shape[1])[columns]])
        ratios = np.log(ours[rows, columns] / theirs[rows, columns])
        assert_allclose(scales @ np.linalg.lstsq(scales, ratios)[0], ratios, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *[(name, {}) for name in ("least_squares", "ridge", "huber", "quantile", "nu_svr_primal", "nu_svr_dual")],
        ("elastic_net", {"alpha": 0.1}),
        ("kernel_ridge", {"kernel": RBF}),
        *[(name, {"kernel": kernel}) for name in ("svr_primal", "svr_dual") for kernel in ("linear", RBF)],
    ],
)
def test_solve_sends_the_problem_as_written(name, settings, received):
    formulation = getattr(cr.formulations, name)(X * [1, 10, 0.1], 1000 + 5 * y, **settings)
    assert cr.solve(formulation).solver == "osqp"
    assert_same_but_for_units(received[0], formulation.problem)


@pytest.mark.parametrize(
    ("model", "name", "settings"),
    [
        (cr.LeastSquares(fit_intercept=False), "least_squares", {"fit_intercept": False}),
        (cr.Lasso(0.1), "lasso", {"alpha": 0.1}),
        (cr.Huber(0.5), "huber", {"delta": 0.5}),
        (cr.Quantile([0.3, 0.6]), "quantile", {"quantile": [0.3, 0.6]}),
        (cr.KernelRidge(kernel=RBF), "kernel_ridge", {"kernel": RBF}),
        (cr.SVR(kernel="linear"), "svr_primal", {}),
        (cr.SVR(kernel=RBF), "svr_dual", {"kernel": RBF}),
        (cr.SVR(kernel=cr.kernels.Polynomial(2)), "svr_dual", {"kernel": cr.kernels.Polynomial(2)}),
        (cr.NuSVR(kernel=RBF), "nu_svr_dual", {"kernel": RBF}),
    ],
)
def test_an_estimator_sends_its_own_formulation(model, name, settings, received):
    centred = X - X.mean(axis=0)
    assert fitted(model, centred, y).solver_ == "osqp"
    assert len(received) == 1
    if isinstance(
        settings.get("kernel"), cr.kernels.Polynomial
    ):  # its features are centred, so only the size is the same
        assert received[0][1].shape == (10 + 1 + 4 * N, 10 + 2 * N)
    else:
        assert_same_but_for_units(received[0], getattr(cr.formulations, name)(centred, y, **settings).problem)


@pytest.mark.parametrize("name", ["svr_primal", "svr_dual", "nu_svr_primal", "nu_svr_dual", "huber", "quantile"])
@pytest.mark.parametrize("kernel", [{}, {"kernel": RBF}], ids=["linear", "rbf"])
@pytest.mark.parametrize("weight", [None, uneven_weights(N)], ids=["plain", "weighted"])
def test_the_polish_starts_at_osqps_answer(name, kernel, weight, monkeypatch):
    """Given OSQP's best, the start alone is all but optimal. So no part of the answer is lost on the way back."""
    gaps, polish = [], driver.polish
    monkeypatch.setattr(osqp_start, "ATTEMPTS", ((1e-11, 100_000),))
    monkeypatch.setattr(
        driver, "polish", lambda w, s, *a: gaps.append(certify(w.problem, s, 1).gap) or polish(w, s, *a)
    )
    settings = {"alpha": 0.5} if name in ("huber", "quantile") else {}
    settings |= {} if name == "huber" else kernel
    cr.solve(getattr(cr.formulations, name)(X + 3, y + 1000, sample_weight=weight, **settings), solver="osqp")
    assert gaps[0] < 1e-6


@each(
    [
        *WITH_SOLVER,
        cr.Lasso(0.05, constraints=cr.constraints.SumTo(1)),
        cr.SVR(constraints=cr.constraints.Bounded(0, 2, at=X)),
    ]
)
def test_an_estimators_polish_starts_at_osqps_answer(model, monkeypatch):
    starts, polish, refine = [], driver.polish, by_factor.refine

    def polishing(work, start, *rest, **more):
        end = polish(work, start, *rest, **more)
        starts.append(np.abs(work.problem.residual(start) - work.problem.residual(end)).max())
        return end

    def refining(sums, inverse, ridge, w, tol):
        result = refine(sums, inverse, ridge, w, tol)
        starts.append(np.abs(w - result[0][1:]).max())
        return result

    monkeypatch.setattr(osqp_start, "ATTEMPTS", ((1e-11, 100_000),))
    monkeypatch.setattr(driver, "polish", polishing)
    monkeypatch.setattr(by_factor, "refine", refining)
    fitted(model, X, y, solver="osqp", **({"delta": 0.3} if isinstance(model, cr.Huber) else {}))
    assert starts[0] < 1e-5


@each(WITH_SOLVER)
def test_without_osqps_answer_no_fit_is_called_osqps(model, monkeypatch):
    monkeypatch.setattr(osqp_start, "call_osqp", lambda *arguments: None)
    fallback = fitted(model, X, y)
    assert fallback.solver_ == "structured"
    assert oracles.objective(fallback, X, y) == pytest.approx(oracles.by_hand(fallback, X, y), rel=1e-7)
    with pytest.raises(cr.ConvergenceError, match="OSQP returned no point"):
        fitted(model, X, y, solver="osqp")


def test_solver_chooses_the_route_of_a_formulation(received):
    small, large = (cr.formulations.svr_primal(*sample(n)) for n in (1000, 1001))
    assert (cr.solve(large).solver, cr.solve(small, solver="structured").solver) == ("structured", "structured")
    assert not received
    by_structure = small.problem.value
    assert (cr.solve(large, solver="osqp").solver, cr.solve(small).solver) == ("osqp", "osqp")
    assert small.problem.value == pytest.approx(by_structure, rel=1e-10)
    with pytest.raises(ValueError, match="only a formulation as the library made it"):
        cr.solve(small.subject_to(cap=small.variables["w"] <= 1), solver="structured")


def test_a_formulation_cannot_be_edited():
    formulation = cr.formulations.svr_primal(X, y)
    w = formulation.variables["w"]
    for name in ("problem", "constraints", "variables", "source"):
        with pytest.raises(AttributeError):
            setattr(formulation, name, None)
    with pytest.raises(TypeError):
        formulation.constraints["cap"] = w <= 0
    formulation.problem.constraints.append(w <= 0)  # CVXPY hands out a copy
    assert len(formulation.problem.constraints) == 4


def test_only_a_certified_point_is_called_optimal():
    formulation = cr.formulations.svr_primal(X, y)
    values = cr.solve(formulation).variables
    assert formulation.problem.status == "optimal"
    formulation.load(values | {"w": np.zeros(D)})
    assert formulation.problem.status == "user_limit"
    assert formulation.constraints["upper_tube"].dual_value is None
    with pytest.raises(ValueError, match="no value for.*'b'"):
        formulation.load({"w": np.zeros(D)})


def test_two_variables_of_one_name_are_refused():
    a, b = cp.Variable(name="w"), cp.Variable(name="w")
    with pytest.raises(ValueError, match="Two variables are named 'w'"):
        cr.solve(cp.Problem(cp.Minimize((a - 1) ** 2 + (b - 2) ** 2)))
