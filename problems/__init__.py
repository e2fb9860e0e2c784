"""Worked problems with known answers.

``python -m problems`` runs them all, and ``python -m problems.mixture`` runs one. Each module has ``data()``,
``model()`` (the unfitted estimator) and ``solve()`` (the fit, with computed beside known values).
"""
