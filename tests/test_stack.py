"""What the library relies on in CVXPY and OSQP. A failure here means that one of them has changed."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.solution import Solution
from numpy.testing import assert_allclose

import convexreg as cr

from . import oracles
from .cases import sample

X, y = sample()


def test_optimal_from_osqp_proves_nothing_in_small_units():
    formulation = cr.formulations.svr_primal(X, 1e-6 * y, C=1e-6, epsilon=1e-7)
    formulation.problem.solve(solver="OSQP", polishing=False)
    assert formulation.problem.status == "optimal"
    rough = formulation.variables["w"].value
    assert np.abs(rough - cr.solve(formulation).variables["w"]).max() > 1e-2 * 1e-6


def test_the_iteration_cap_is_a_status_with_values():
    formulation = cr.formulations.svr_primal(X, y)
    with pytest.warns(UserWarning, match="inaccurate"):
        formulation.problem.solve(solver="OSQP", max_iter=3, polishing=True)
    assert formulation.problem.status == "user_limit"
    assert np.isfinite(formulation.variables["w"].value).all()


def test_osqp_refuses_a_cone_and_clarabel_takes_it():
    w = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum(w)), [cp.norm(w) <= 1])
    assert not problem.is_qp()
    with pytest.raises(cp.SolverError):
        problem.solve(solver="OSQP")
    assert problem.solve(solver="CLARABEL") == pytest.approx(-np.sqrt(2))


def test_the_psd_test_is_absolute_and_psd_wrap_skips_it():
    K, beta = (
        np.diag([1e9, 1.0, -1e-7]) + 1e-9,
        cp.Variable(3),
    )  # semidefinite to the rounding of its largest entry
    assert not cp.quad_form(beta, K).is_convex()
    assert cp.quad_form(beta, cp.psd_wrap(K)).is_convex()


def test_attributes_of_a_variable_hide_their_multipliers():
    x = cp.Variable(bounds=[1, 2])
    problem = cp.Problem(cp.Minimize(x**2))
    assert problem.solve(solver="CLARABEL") == pytest.approx(1)
    assert problem.constraints == []


@pytest.mark.parametrize("solver", ["OSQP", "CLARABEL"])
def test_the_sign_of_a_multiplier_follows_its_spelling(solver):
    x, one = cp.Variable(), cp.Constant(1.0)
    for constraint, multiplier in ((x == one, -2), (one == x, 2), (x >= one, 2)):
        cp.Problem(cp.Minimize(x**2), [constraint]).solve(solver=solver)
        assert constraint.dual_value == pytest.approx(multiplier, abs=1e-4)
    assert (x >= one).args[0] is one


def test_the_multiplier_of_balance_is_the_intercept():
    dual = cr.formulations.svr_dual(X, y)
    oracles.optimum(dual.problem)
    primal = cr.formulations.svr_primal(X, y)
    oracles.optimum(primal.problem)
    assert dual.constraints["balance"].dual_value == pytest.approx(primal.variables["b"].value, abs=1e-6)


def test_unpack_loads_any_solution_and_checks_nothing():
    x = cp.Variable(2)
    floor = x >= 1
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x)), [floor])
    problem.unpack(Solution(cp.OPTIMAL, None, {x.id: np.array([0.0, 3.0])}, {floor.id: np.array([7.0, 8.0])}, {}))
    assert (problem.status, problem.value) == ("optimal", 9)
    assert_allclose(floor.dual_value, [7, 8])
    assert oracles.kkt_error(problem) > 1


def test_a_column_broadcasts_against_a_flat_expression():
    assert (np.ones((4, 1)) - cp.Variable(4)).shape == (4, 4)


def test_a_named_constant_prints_as_its_name():
    assert str(cp.Constant(np.eye(2), name="K") @ cp.Variable(2, name="beta")) == "K @ beta"


def test_osqp_prints_unasked_and_a_fit_does_not(capfd):
    cr.formulations.least_squares(X, y).problem.solve(solver="OSQP")
    x = cp.Variable()
    cp.Problem(cp.Minimize(x**2), [x <= 1]).solve(solver="OSQP", polishing=True, verbose=False)
    assert "Polishing not needed" in capfd.readouterr().out
    cr.solve(cp.Problem(cp.Minimize(x**2), [x <= 1]))
    assert capfd.readouterr() == ("", "")
