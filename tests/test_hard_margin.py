"""Rows that all fit inside the tube, so that the objective is tiny beside C."""

import numpy as np
import pytest

import convexreg as cr


@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize("C", [1, 1e4])
@pytest.mark.parametrize("unit", [1, 1e3, 1e9], ids=["s", "ms", "ns"])
def test_a_line_over_timestamps_is_the_flattest_one_in_the_tube(n, C, unit):
    steps = np.arange(n)
    t, y = (1.7e9 + 60 * steps) * unit, 5 + 0.6 * steps
    model = cr.SVR(kernel="linear", C=C, epsilon=0.1).fit(t[:, None], y)
    slope = (np.ptp(y) - 0.2) / np.ptp(t)
    assert model.coef_[0, 0] == pytest.approx(slope, rel=1e-9, abs=0)
    assert model.certificate_.primal_objective == pytest.approx(slope**2 / 2, rel=1e-9, abs=0)
    assert model.certificate_.gap <= 1e-9
    assert model.support_.tolist() == [0, n - 1]
