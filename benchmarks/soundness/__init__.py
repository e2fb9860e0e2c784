"""Seeded random problems, each judged by an oracle that shares no code with convexreg.

``python -m benchmarks soundness`` runs them. To debug one::

    from benchmarks.soundness.cases import draw
    case = draw(1234, seed=0)
    case.model(), case.X, case.y, case.weight      # a fit
    case.problem()                                 # what goes to cr.solve
"""
