"""The adjoint of each affine atom: for z = A(x) and a weight v on z, the weight Aᵀv on x, so that ⟨v, z⟩ = ⟨Aᵀv, x⟩."""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Matrix
from ...solvers.backends import Compiled
from ..trees import Difference, core, difference, identity, kind, linear_map, summands
from .linear import Factor, Linear, Shape

Weighted = Iterator[tuple[cp.Expression, Linear]]


def adjoint(atom: Any, weight: Linear) -> Weighted:
    """Each argument of an affine atom, with its weight."""
    if found := difference(atom):
        return _difference(found, weight)
    if kind(atom) in ("conj", "real", "promote", "broadcast_to") or kind(atom).endswith("_wrap"):
        return iter([(atom.args[0], gathered(weight, atom.args[0].shape))])
    return ADJOINTS.get(kind(atom), _as_matrix)(atom, weight)


def gathered(weight: Linear, shape: Shape) -> Linear:
    """The adjoint of broadcasting: the sum over the entries that each one was copied to."""
    if shape == weight.shape:
        return weight
    if np.prod(shape) == 1:
        return weight.total().spread(shape)
    padded = (1,) * (len(weight.shape) - len(shape)) + shape
    axes = tuple(axis for axis, n in enumerate(padded) if n != weight.shape[axis])

    def summed(v: cp.Expression) -> cp.Expression:
        return _reshaped(cp.sum(v, axis=axes[0] if len(axes) == 1 else axes) if axes else v, shape)

    return weight.mapped(("gathered", shape), summed, shape)


def _reshaped(v: cp.Expression, shape: Shape, order: str = "F") -> cp.Expression:
    return v if v.shape == shape else cp.reshape(v, shape, order)


def _in_shape(weight: Linear, shape: Shape, order: str = "F") -> Linear:
    if shape == weight.shape or all(term.uniform for term in weight.terms):
        return Linear(shape, weight.terms)
    return weight.mapped(("reshape", shape, order), lambda v: _reshaped(v, shape, order), shape)


def _add(atom: Any, weight: Linear) -> Weighted:
    return ((term, gathered(weight, term.shape)) for term in summands(atom))


def _multiply(atom: Any, weight: Linear) -> Weighted:
    constant, other = atom.args if atom.args[0].is_constant() else atom.args[::-1]
    yield other, gathered(weight.times(constant), other.shape)


def _divide(atom: Any, weight: Linear) -> Weighted:
    top, bottom = atom.args
    share = weight * Factor.of(bottom).inverse if core(bottom).size == 1 else weight.times(1 / bottom)
    yield top, gathered(share, top.shape)


def _matrix_product(atom: Any, weight: Linear) -> Weighted:
    on_left = atom.args[0].is_constant()
    A, x = atom.args if on_left else atom.args[::-1]
    if A.ndim > 2 or x.ndim > 2:
        yield from _as_matrix(atom, weight)
    elif A.ndim < 2 and x.ndim < 2:
        yield x, weight.total().spread(x.shape).times(A)
    else:

        def product(v: cp.Expression) -> cp.Expression:
            if A.ndim == 1:
                return cp.outer(A, v) if on_left else cp.outer(v, A)
            return A.T @ v if on_left else A @ v if x.ndim == 1 else v @ A.T

        yield x, weight.mapped(("product", on_left, identity(A)), product, x.shape)


def _sum(atom: Any, weight: Linear) -> Weighted:
    shape = atom.args[0].shape
    if atom.size == 1:
        yield atom.args[0], weight.total().spread(shape)
    else:
        axes = np.ravel(atom.axis) % len(shape)
        yield atom.args[0], _in_shape(weight, tuple(1 if k in axes else n for k, n in enumerate(shape))).spread(shape)


def _transpose(atom: Any, weight: Linear) -> Weighted:
    x = atom.args[0]
    back = None if atom.axes is None else tuple(np.argsort(np.array(atom.axes) % x.ndim).tolist())
    yield x, weight.mapped(("transpose", back), lambda v: cp.transpose(v, back), x.shape)


def _stack(atom: Any, weight: Linear) -> Weighted:
    """Each part takes its own slice of the weight."""
    axis = {"hstack": min(atom.ndim - 1, 1), "vstack": 0}.get(kind(atom), getattr(atom, "axis", None)) or 0
    start, across = 0, atom.size // atom.shape[axis]
    for part in atom.args:
        key = (slice(None),) * (axis % atom.ndim) + (slice(start, start := start + part.size // across),)

        def sliced(v: cp.Expression, key: tuple[slice, ...] = key, shape: Shape = part.shape) -> cp.Expression:
            return _reshaped(v[key], shape, "C")

        yield part, weight.mapped(("slice", str(key), part.shape), sliced, part.shape)


def _running_sum(atom: Any, weight: Linear) -> Weighted:
    if atom.args[0].ndim != 1:
        yield from _as_matrix(atom, weight)
    else:
        yield atom.args[0], weight.mapped("cumsum", lambda v: cp.cumsum(v[::-1])[::-1], atom.shape)


def _difference(found: Difference, weight: Linear) -> Weighted:
    x, order, axis = found
    z, D = cp.Variable(x.shape[axis], name="z"), sparse.eye_array(x.shape[axis], format="csr")
    for _ in range(order):
        D = D[1:] - D[:-1]
    D = linear_map(D, "D", z, cp.diff(z, order))
    yield x, weight.mapped(("diff", order, axis), lambda v: v @ D if axis else D.T @ v, x.shape)


def _as_matrix(atom: Any, weight: Linear) -> Weighted:
    """Any other linear atom, through its matrix E on the entries by columns."""
    x, *others = [arg for arg in atom.args if not arg.is_constant()]
    if others or any(arg.parameters() for arg in atom.args if arg is not x):
        raise ValueError(f"The adjoint of {kind(atom)} is derived only where its other arguments are plain numbers.")
    z = cp.Variable(x.shape, name="z")
    image = atom.copy([z if arg is x else arg for arg in atom.args]).set_label(None)
    E = linear_map(_matrix_of(image, z), "E", _reshaped(z, (z.size,)), _reshaped(image, (image.size,)))
    yield x, weight.mapped(identity(E), lambda v: _reshaped(E.T @ _reshaped(v, (v.size,)), x.shape), x.shape)


def _matrix_of(image: Any, z: cp.Variable) -> Matrix:
    if kind(image) in ("index", "special_index"):  # these only pick entries, and there may be thousands of them
        picked = np.ravel(image.numeric([np.arange(z.size).reshape(z.shape, order="F")]), order="F").astype(int)
        return sparse.csr_array((np.ones(image.size), (np.arange(image.size), picked)), (image.size, z.size))
    program = Compiled(cp.Problem(cp.Minimize(cp.sum(z)), [image <= 0]), quadratic=False).program
    if program.A.shape != (image.size, z.size):  # CVXPY has added variables of its own
        units = np.eye(z.size).reshape(-1, *z.shape[::-1])
        columns = [np.ravel(image.numeric([unit.T]), order="F") for unit in units]
        return sparse.csr_array(np.transpose(columns))
    return program.A


ADJOINTS: dict[str, Callable[[Any, Linear], Weighted]] = {
    "addexpression": _add,
    "negexpression": lambda atom, weight: iter([(atom.args[0], -weight)]),
    "multiply": _multiply,
    "divexpression": _divide,
    "mulexpression": _matrix_product,
    "sum": _sum,
    "cumsum": _running_sum,
    "transpose": _transpose,
    "reshape": lambda atom, weight: iter([(atom.args[0], _in_shape(weight, atom.args[0].shape, atom.order))]),
    **dict.fromkeys(["hstack", "vstack", "concatenate"], _stack),
}
