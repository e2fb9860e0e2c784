"""A model is a value: what is minimised, over which functions. It holds no data, and nothing that a solver did."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import losses
from .arrays import Array
from .kernels import KernelChoice
from .lazy import cached_property
from .losses import CvxpyLoss, Loss
from .parameters import POSITIVE, require
from .penalties import L1, L2, CvxpyPenalty, Penalty


@dataclass(frozen=True)
class Term:
    """The functions x ↦ w·φ(x), and the penalties on w. φ is a ``basis``, a ``kernel``'s map, or else x itself."""

    penalties: tuple[Penalty, ...] = ()
    basis: Any = None
    kernel: KernelChoice | None = None


class Textbook(NamedTuple):
    """The function of ``cr.formulations`` that states a model, and its arguments."""

    name: str
    parameters: Mapping[str, Any]
    dual: str = ""  # the function that states its dual, if that is written by hand


@dataclass(frozen=True)
class Model:
    """Minimise C·Σ weightᵢ·ℓ(yᵢ, f(xᵢ)) plus the penalties, where f is the term plus an intercept.

    There is one curve f for each loss. Several may not cross, and are listed from the lowest up. With ``nu``, the
    tube's half-width ε is a variable that costs ν·C·Σ weightᵢ for each unit. A tube that is wider on one side has its
    middle ``shift`` above f, and the loss is that of the residual from there.
    """

    term: Term
    losses: tuple[Loss, ...]
    C: float = 1.0
    intercept: bool = True
    constraints: Any = None
    nu: float | None = None
    textbook: Textbook | None = None
    mean_loss: bool = False  # whether C is to be divided by the total weight
    estimates_delta: bool = False  # whether Huber's δ is to come from the data
    shift: float = 0.0

    def on(self, basis: Any = None, kernel: KernelChoice | None = None, constraints: Any = None) -> "Model":
        """The same objective over these features, under these constraints."""
        return replace(self, term=Term(self.term.penalties, basis, kernel), constraints=constraints)

    def symmetric(self) -> "Model":
        """The model of the tube's middle, f + ``shift``, which has the same half-width on both sides."""
        if not self.shift:
            return self
        return replace(self, shift=0.0, textbook=self.textbook and svr(self.C, self.loss.epsilon).textbook)

    def summed(self, total_weight: float) -> "Model":
        """The same objective on rows of this weight, with a mean loss written as a sum."""
        return replace(self, C=self.C / total_weight, mean_loss=False) if self.mean_loss else self

    def total_loss(self, weight: Array, residual: Array, epsilon: float) -> float:
        """Σ weightᵢ·ℓ(rᵢ) over the curves. ``epsilon`` is the tube that was found, if that is a variable."""
        if self.nu is not None:
            return float(weight @ losses.epsilon_insensitive(epsilon)(residual) + self.nu * weight.sum() * epsilon)
        curves = residual.reshape(len(weight), -1).T
        return float(sum(weight @ loss.value(r, self.shift) for loss, r in zip(self.losses, curves, strict=True)))

    def objective(self, weight: Array, residual: Array, w: Array, epsilon: float = 0.0) -> float:
        """The objective of a function with these residuals."""
        return self.C * self.total_loss(weight, residual, epsilon) + sum(p.value(w) for p in self.term.penalties)

    @property
    def loss(self) -> Loss:
        """The loss of the first curve, which is usually the only one."""
        return self.losses[0]

    @property
    def tube_text(self) -> str:
        """``epsilon`` as the user gave it, for a message."""
        epsilon = self.loss.epsilon
        return f"epsilon=({epsilon + self.shift:g}, {epsilon - self.shift:g})" if self.shift else f"epsilon={epsilon:g}"

    @cached_property
    def lowerable(self) -> bool:
        """Whether the structured solvers take every part of the objective. If not, CVXPY states it all."""
        return not isinstance(self.loss, CvxpyLoss) and all(penalty.lowerable for penalty in self.term.penalties)

    @cached_property
    def l2(self) -> float:
        """The weight of ‖w‖²/2 in what the structured solvers take."""
        return float(sum(p.alpha for p in self.term.penalties if type(p) is L2)) * self.lowerable

    @cached_property
    def row_penalties(self) -> list[Penalty]:
        """The penalties that they take as further rows."""
        return [p for p in self.term.penalties if type(p) is not L2 and p.alpha and self.lowerable]

    @cached_property
    def l1(self) -> float:
        """The weight of ‖w‖₁, if that is all there is of those."""
        plain = all(type(p) is L1 and p.weights is None for p in self.row_penalties)
        return float(sum(p.alpha for p in self.row_penalties)) * plain

    @property
    def is_elastic_net(self) -> bool:
        """Whether ``l1`` and ``l2`` are the whole penalty."""
        return self.lowerable and bool(self.l1 or not self.row_penalties)

    @property
    def is_plain_box(self) -> bool:
        """Whether the dual is that of an SVR or of one penalised quantile: a box, and nothing else."""
        kinked = len(self.losses) == 1 and not self.loss.q and self.nu is None and np.isfinite(self.C)
        return bool(kinked and self.l2 and not self.row_penalties and not self.constraints)

    @property
    def unit(self) -> float:
        """Solvers divide the objective by this, so that w = Σβᵢφ(xᵢ) whenever ‖w‖² is the penalty.

        The derivative of the optimal objective in yᵢ is therefore unit·βᵢ.
        """
        return self.l2 or 1.0


def _penalised(l2: float, l1: float = 0.0) -> Term:
    return Term(tuple(penalty(float(alpha)) for penalty, alpha in ((L2, l2), (L1, l1)) if alpha))


def svr(C: float, epsilon: float | tuple[float, float]) -> Model:
    """‖w‖²/2 + C·Σ max(r − ε⁺, −r − ε⁻, 0), where ``epsilon`` is (ε⁺, ε⁻) or one number for both."""
    above, below = map(float, epsilon if isinstance(epsilon, tuple) else (epsilon, epsilon))
    shift = (above - below) / 2
    textbook = Textbook("svr_primal", {"C": C, "epsilon": epsilon}, "svr_dual")
    return Model(_penalised(1), (losses.epsilon_insensitive(below + shift),), float(C), textbook=textbook, shift=shift)


def nu_svr(C: float, nu: float) -> Model:
    """‖w‖²/2 + C·(ν·n·ε + Σ max(|r| − ε, 0))."""
    require("With a tube whose width is a variable, C", C, POSITIVE)
    return replace(svr(C, 0.0), nu=float(nu), textbook=Textbook("nu_svr_primal", {"C": C, "nu": nu}, "nu_svr_dual"))


def ridge(alpha: float, intercept: bool, textbook: Textbook | None = None) -> Model:
    """Σ r² + α‖w‖²."""
    return Model(_penalised(2 * alpha), (losses.squared(),), 2.0, intercept, textbook=textbook)


def elastic_net(alpha: float, l1_ratio: float, intercept: bool) -> Model:
    """Σ r²/2n + α·ρ·‖w‖₁ + α·(1 − ρ)·‖w‖²/2."""
    textbook = Textbook("elastic_net", {"alpha": alpha, "l1_ratio": l1_ratio, "fit_intercept": intercept})
    term = _penalised(alpha * (1 - l1_ratio), alpha * l1_ratio)
    return Model(term, (losses.squared(),), 1.0, intercept, textbook=textbook, mean_loss=True)


def huber(delta: float | None, alpha: float, intercept: bool) -> Model:
    """Σ huber(r) + α‖w‖²/2."""
    textbook = Textbook("huber", {"delta": delta, "alpha": alpha, "fit_intercept": intercept})
    loss = losses.huber(delta or 1.0)
    return Model(_penalised(alpha), (loss,), 1.0, intercept, textbook=textbook, estimates_delta=delta is None)


def quantile(levels: ArrayLike, alpha: float, intercept: bool) -> Model:
    """Σ pinball(r) + α‖w‖²/2, for each level."""
    textbook = Textbook("quantile", {"quantile": levels, "alpha": alpha, "fit_intercept": intercept})
    curves = tuple(losses.pinball(level) for level in np.sort(np.ravel(levels)))
    return Model(_penalised(alpha), curves, 1.0, intercept, textbook=textbook)


def general(loss: Any, penalty: Any, intercept: bool) -> Model:
    """Σ loss(r) + penalty(w), from the library's objects or from CVXPY functions. ``penalty`` may be a list."""
    given = penalty if isinstance(penalty, list | tuple) else [] if penalty is None else [penalty]
    penalties = tuple(p if isinstance(p, Penalty) else CvxpyPenalty(1.0, p) for p in given)
    return Model(Term(penalties), (loss if isinstance(loss, Loss) else CvxpyLoss(function=loss),), 1.0, intercept)
