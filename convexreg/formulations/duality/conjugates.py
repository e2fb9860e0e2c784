"""The conjugate of each convex atom. With a weight s ≥ 0, a convex function is the highest of its tangents::

    s·φ(z) = max over u of  ⟨u, z⟩ − (sφ)*(u)

So the atom gives way to one more dual variable u, the weight on its argument. The dual pays the ``cost`` (sφ)*(u), and
keeps u within the ``limits`` where that is finite.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from ...arrays import Array
from ..trees import core, identity, kind, number_in, shown_as, value_of
from .adjoints import gathered
from .linear import Factor, Linear, Map, Shape, Term

NewVariable = Callable[[Shape], cp.Variable]
INVERTIBLE = 1e-5  # the least reciprocal condition number of a matrix whose inverse keeps the certificate's digits
MAX_INVERSE = 2000  # rows up to which that inverse takes a fraction of a second


class Limit(NamedTuple):
    """A constraint of the dual. ``price`` is its multiplier, as an expression in the primal's variables."""

    constraint: cp.Constraint
    price: cp.Expression | None = None


class Conjugate:
    """One convex ``atom`` under a ``weight``. Unless a subclass says otherwise, u has the shape of its one argument."""

    smooth = False

    def __init__(self, atom: Any, weight: Linear, new: NewVariable) -> None:
        self.atom, self.weight, self.arguments = atom, weight, atom.args[:1]
        self.variables = [new(atom.args[0].shape)]

    @property
    def weights(self) -> list[Linear]:
        """The weight on each argument."""
        return [Linear.of(variable) for variable in self.variables]

    def cost(self, u: Linear) -> Linear:
        """(sφ)*(u), where u is the first variable or what stands for it."""
        return Linear(())

    def limits(self, u: Linear) -> dict[str, Limit]:
        """The constraints on u, by the endings of their names."""
        return {}

    def gradient(self) -> Array:
        """For a smooth atom, the first variable's value at the primal's point."""
        raise NotImplementedError

    def formula(self) -> Linear | None:
        """The same in the primal's symbols, if that is short enough to stand in the variable's place."""
        return None

    def argument(self, u: Array, multipliers: dict[str, Array]) -> Array:
        """If the variable ``can_go``: the argument at the optimum, from u and the multipliers of the limits."""
        raise NotImplementedError

    @property
    def can_go(self) -> bool:
        """Whether the dual's answer gives the argument even when u is no variable of its own."""
        return False

    def _squares(self, u: Linear) -> Linear:
        """Σ u²/4s."""
        factor, array = u.factored()
        if (s := self.weight.factor) is None:
            squares, s = cp.sum(cp.square(array) / self.weight.full()), Factor()
        else:
            squares = cp.sum_squares(array) if array.shape else cp.square(array)
        return Linear.of(squares) * (factor * factor * (s * Factor(4.0)).inverse)


def _within(u: Linear, bound: Linear) -> cp.Constraint:
    """|u| ≤ bound for each entry, which gives each its own multiplier."""
    factor, array = u.factored()
    array, limit = factor.times(array), bound.expression()
    constraint = cp.abs(array) <= limit
    return shown_as(constraint, cp.norm_inf(array) <= limit) if array.size > 1 and not limit.shape else constraint


class Square(Conjugate):
    """s·z² has the conjugate u²/4s, for a constant s."""

    smooth = True

    def cost(self, u: Linear) -> Linear:
        return self._squares(u)

    def gradient(self) -> Array:
        return 2 * value_of(self.weight.full()) * value_of(self.arguments[0])

    def formula(self) -> Linear:
        z, s = self.arguments[0], self.weight
        if s.factor is not None:
            return Linear.of(z) * (s.factor * Factor(2.0))
        factor, array = s.factored()
        return Linear.of(cp.multiply(array, z)) * (factor * Factor(2.0))

    def argument(self, u: Array, multipliers: dict[str, Array]) -> Array:
        return u / (2 * value_of(self.weight.full()))

    @property
    def can_go(self) -> bool:
        return True


class BoundedSquare(Square):
    """The same where s may be zero, as a multiplier may. The cost is a further variable t with u² ≤ 4st."""

    def __init__(self, atom: Any, weight: Linear, new: NewVariable) -> None:
        super().__init__(atom, weight, new)
        self.height = new(weight.expression().shape)

    def cost(self, u: Linear) -> Linear:
        return Linear.of(self.height).total()

    def limits(self, u: Linear) -> dict[str, Limit]:
        s, t, array = self.weight.expression(), self.height, u.full()
        lengths = cp.reshape(array, (array.size // t.size, t.size), "F")
        cone = cp.SOC(cp.vec(s + t, "F"), cp.vstack([lengths, cp.reshape(s - t, (1, t.size), "F")]))
        squares = cp.square(array) if t.shape == array.shape else cp.sum_squares(array)
        return {"cone": Limit(shown_as(cone, squares <= 4 * cp.multiply(s, t)))}

    @property
    def can_go(self) -> bool:
        return False


class Quadratic(Conjugate):
    """s·zᵀPz. Its tangent at a point v has the slope 2sPv and costs s·vᵀPv. That needs no inverse: Dorn's dual."""

    smooth = True

    @property
    def weights(self) -> list[Linear]:
        P, v = core(self.atom.args[1]), self.variables[0]
        assert self.weight.factor is not None
        key = "product", True, identity(P)  # as that of the adjoint of P @ z, since P is symmetric
        return [Linear.of(v).mapped(key, lambda v: P @ v, v.shape) * (self.weight.factor * Factor(2.0))]

    def cost(self, u: Linear) -> Linear:
        factor, array = u.factored()
        assert self.weight.factor is not None
        return Linear.of(self.atom.copy([array, self.atom.args[1]])) * (self.weight.factor * factor * factor)

    def gradient(self) -> Array:
        return value_of(self.arguments[0])

    def formula(self) -> Linear:
        return Linear.of(self.arguments[0])

    def argument(self, u: Array, multipliers: dict[str, Array]) -> Array:
        return u

    @property
    def can_go(self) -> bool:
        return True

    def undone(self, step: Map, image: Linear) -> Linear | None:
        """A v with Pv = ``image``, if that is itself a product with P, as in the representer theorem."""
        if not all(term.maps and term.maps[-1].key == step.key for term in image.terms):
            return None
        return Linear(image.shape, tuple(Term(t.factor, t.leaf, t.maps[:-1], False) for t in image.terms))


class Definite(Conjugate):
    """The same for a well-conditioned P, as a textbook has it: the conjugate is uᵀP⁻¹u/4s."""

    smooth = True

    def __init__(self, atom: Any, weight: Linear, new: NewVariable, inverse: Array) -> None:
        super().__init__(atom, weight, new)
        assert weight.factor is not None
        self.P, self.twice = core(atom.args[1]), weight.factor * Factor(2.0)
        self.inverse = shown_as(cp.Constant(inverse), cp.power(self.P, -1))

    def cost(self, u: Linear) -> Linear:
        factor, array = u.factored()
        form = cp.quad_form(array, cp.psd_wrap(self.inverse))
        return Linear.of(form) * (factor * factor * (self.twice * Factor(2.0)).inverse)

    def gradient(self) -> Array:
        return value_of(self.formula().full())

    def formula(self) -> Linear:
        return Linear.of(self.P @ self.arguments[0]) * self.twice

    def argument(self, u: Array, multipliers: dict[str, Array]) -> Array:
        return self.inverse.value @ u / value_of((Linear.of() * self.twice).full())

    @property
    def can_go(self) -> bool:
        return True


class Huber(Conjugate):
    """CVXPY's huber is z² up to |z| = M. So its conjugate is that of the square, up to |u| = 2Ms."""

    smooth = True

    def cost(self, u: Linear) -> Linear:
        return self._squares(u)

    def limits(self, u: Linear) -> dict[str, Limit]:
        bound = self.weight * (Factor.of(self.atom.M) * Factor(2.0))
        return {"box": Limit(_within(u, bound), cp.pos(cp.abs(self.arguments[0]) - self.atom.M))}

    def gradient(self) -> Array:
        M = self.atom.M.value
        return 2 * value_of(self.weight.full()) * np.clip(value_of(self.arguments[0]), -M, M)


class Absolute(Conjugate):
    """s·|z| is the highest u·z with |u| ≤ s."""

    def limits(self, u: Linear) -> dict[str, Limit]:
        return {"box": Limit(_within(u, self.weight), self.atom)}

    def argument(self, u: Array, multipliers: dict[str, Array]) -> Array:
        return multipliers["box"] * np.sign(u)

    @property
    def can_go(self) -> bool:
        return _is_positive(self.weight)


class Maximum(Conjugate):
    """s·max(z₁, …, zₖ) is the highest Σuⱼzⱼ with u ≥ 0 and Σuⱼ = s. For ``pos``, that is the box 0 ≤ u ≤ s."""

    def __init__(self, atom: Any, weight: Linear, new: NewVariable) -> None:
        self.atom, self.weight, self.arguments = atom, weight, sorted(atom.args, key=lambda arg: arg.is_constant())
        self.variables = [new(atom.shape) for _ in self.arguments[1:]]

    @property
    def _shares(self) -> list[Linear]:
        shares = [Linear.of(variable) for variable in self.variables]
        return [*shares, self.weight - sum(shares[1:], shares[0])]

    @property
    def weights(self) -> list[Linear]:
        return [gathered(share, z.shape) for share, z in zip(self._shares, self.arguments, strict=True)]

    def limits(self, u: Linear) -> dict[str, Limit]:
        endings = ["nonneg", *(f"nonneg_{k}" for k in range(2, len(self.arguments))), "box"]
        parts = zip(endings, self._shares, self.arguments, strict=True)
        return {ending: Limit(nonnegative(share), self.atom - z) for ending, share, z in parts}


class Largest(Conjugate):
    """The same for the largest entry of an array."""

    def limits(self, u: Linear) -> dict[str, Limit]:
        total = cp.sum(u.full(), axis=self.atom.axis, keepdims=self.atom.keepdims)
        return {"nonneg": Limit(u.full() >= 0), "sum": Limit(total == self.weight.expression())}


class Norm(Conjugate):
    """s·‖z‖ is the highest ⟨u, z⟩ with u at most s in the dual norm: the 2-norm for itself, and the 1-norm for ∞."""

    def limits(self, u: Linear) -> dict[str, Limit]:
        factor, array = u.factored()
        axes = {"axis": self.atom.axis, "keepdims": self.atom.keepdims}
        norm = cp.pnorm(factor.times(array), 2, **axes) if kind(self.atom) == "pnorm" else cp.norm1(u.full(), **axes)
        return {"ball": Limit(norm <= self.weight.expression())}

    def argument(self, u: Array, multipliers: dict[str, Array]) -> Array:
        return multipliers["ball"] * u / value_of(self.weight.full())

    @property
    def can_go(self) -> bool:
        return kind(self.atom) == "pnorm" and self.atom.axis is None and _is_positive(self.weight)


class Exponential(Conjugate):
    """s·exp(z) has the conjugate u·log(u/s) − u."""

    smooth = True

    def cost(self, u: Linear) -> Linear:
        return Linear.of(cp.sum(cp.rel_entr(u.full(), self.weight.expression()))) - u.total()

    def gradient(self) -> Array:
        return value_of(self.weight.full()) * value_of(self.atom)


class Logistic(Conjugate):
    """s·log(1 + exp(z)) has the conjugate u·log(u/s) + (s − u)·log(1 − u/s), a negative entropy."""

    smooth = True

    def cost(self, u: Linear) -> Linear:
        s = self.weight.expression()
        return Linear.of(cp.sum(cp.rel_entr(u.full(), s) + cp.rel_entr((self.weight - u).full(), s)))

    def gradient(self) -> Array:
        return value_of(self.weight.full()) * expit(value_of(self.arguments[0]))


def nonnegative(array: Linear) -> cp.Constraint:
    """array ≥ 0, with the multipliers on one side and the constants on the other."""
    larger, smaller = array.sides()
    return cp.constraints.Inequality(smaller, larger)


def _is_positive(weight: Linear) -> bool:
    s = weight.full()
    return weight.is_constant and not s.parameters() and bool((value_of(s) > 0).all())


def _can_divide(weight: Linear) -> bool:
    """Whether it is a constant with no zero, as far as its parameters have values."""
    return weight.is_constant and (weight.full().value is None or bool(value_of(weight.full()).all()))


def simpler(atom: Any) -> cp.Expression | None:
    """The atom in terms of those that have a conjugate here, if it is not one of them."""
    z, axes = atom.args[0], {name: getattr(atom, name, None) for name in ("axis", "keepdims")}
    match kind(atom):
        case "quad_over_lin" if atom.args[1].is_constant():
            return cp.sum(cp.square(z), axis=axes["axis"], keepdims=bool(axes["keepdims"])) / atom.args[1]
        case "norm1":
            return cp.sum(cp.abs(z), **axes)
        case "minimum":
            return -cp.maximum(*(-arg for arg in atom.args))
        case "min":
            return -cp.max(-z, **axes)
        case "max" if kind(z) == "abs":
            return cp.norm_inf(z.args[0], **axes)
        case "power" if number_in(atom.p) == 1:
            return z
        case "power" if number_in(atom.p) == 2 and kind(z) == "pnorm" and z.p == 2 and z.axis is None:
            return cp.reshape(cp.sum_squares(z.args[0]), z.shape, "F")
    return None


def divides_by_weight(atom: Any) -> bool:
    """Whether the conjugate has no value where the weight is zero."""
    return kind(atom) in ("huber", "exp", "logistic") or kind(atom) == "power" and number_in(atom.p) == 2


def conjugate(atom: Any, weight: Linear, new: NewVariable, alone: bool) -> Conjugate | None:
    """The atom's conjugate, if it is known. A variable that is ``alone`` in a quadratic form can be solved for."""
    match kind(atom):
        case "power" if number_in(atom.p) == 2:
            return (Square if _can_divide(weight) else BoundedSquare)(atom, weight, new)
        case "quadform" if weight.factor is not None and atom.args[0].ndim == 1 and atom.args[1].is_constant():
            inverse = _inverse(atom) if alone and _can_divide(weight) else None
            return Quadratic(atom, weight, new) if inverse is None else Definite(atom, weight, new, inverse)
        case "huber" if _can_divide(weight):
            return Huber(atom, weight, new)
        case "pnorm" if atom.p != 2:
            return None
    known = {"abs": Absolute, "maximum": Maximum, "max": Largest, "pnorm": Norm, "norm_inf": Norm}
    found = (known | {"exp": Exponential, "logistic": Logistic}).get(kind(atom))
    return None if found is None else found(atom, weight, new)


def _inverse(form: Any) -> Array | None:
    P = form.args[1]
    if P.parameters() or not 0 < P.shape[0] <= MAX_INVERSE:
        return None
    matrix = value_of(P)
    factor, failed = lapack.dpotrf(matrix)
    if failed or lapack.dpocon(factor, np.abs(matrix).sum(axis=0).max())[0] < INVERTIBLE:
        return None
    upper = np.triu(lapack.dpotri(factor)[0])
    return upper + np.triu(upper, 1).T
