"""Each model as an explicit CVXPY problem, with named variables and constraints. Nothing here solves."""

from .formulation import Formulation
from .general import convex_regression, loss_dual
from .robust import huber, quantile
from .squares import elastic_net, kernel_ridge, lasso, least_squares, ridge
from .svr import nu_svr_dual, nu_svr_primal, svr_dual, svr_primal

__all__ = [
    "Formulation",
    "convex_regression",
    "elastic_net",
    "huber",
    "kernel_ridge",
    "lasso",
    "least_squares",
    "loss_dual",
    "nu_svr_dual",
    "nu_svr_primal",
    "quantile",
    "ridge",
    "svr_dual",
    "svr_primal",
]
