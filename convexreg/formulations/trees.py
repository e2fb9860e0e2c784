"""Reading CVXPY's expression trees: what a node is, whether two are the same, and the pattern of ``diff``."""

import hashlib
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..arrays import Array, dense


def kind(expression: Any) -> str:
    """The atom's name, which CVXPY's versions spell with different capitals and endings."""
    return type(expression).__name__.lower().removesuffix("approx").removesuffix("atom")


def core(expression: Any) -> Any:
    """The expression without the wrappers that mathematics does not write."""
    while _is_wrapper(expression):
        expression = expression.args[0]
    return expression


def _is_wrapper(expression: Any) -> bool:
    name = kind(expression)
    if name == "reshape":
        return keeps_axes(expression) and is_row(expression) == is_row(expression.args[0])
    if name == "sum":
        return expression.args[0].size == 1
    if name in ("conj", "real"):
        return expression.args[0].is_real()
    if name == "broadcast_to":
        return expression.args[0].size == 1
    return name == "promote" or name.endswith("_wrap")


def keeps_axes(expression: Any) -> bool:
    """Whether it has its argument's axes, but for those of length one."""
    return [n for n in expression.shape if n > 1] == [n for n in expression.args[0].shape if n > 1]


def is_row(expression: Any) -> bool:
    """Whether it is a matrix of one row. Every other vector is a column."""
    return expression.ndim == 2 and expression.shape[0] == 1 < expression.shape[1]


def given_name(leaf: Any) -> str | None:
    """The label or the name that a leaf was given."""
    if leaf.label is not None:
        return leaf.label
    if isinstance(leaf, cp.Constant):
        return leaf._name  # name() would print the values of a constant that has none
    return None if leaf.name() in (f"var{leaf.id}", f"param{leaf.id}") else leaf.name()


def number_in(expression: Any) -> float | None:
    """The value of a scalar constant without a name, or None."""
    leaf = core(expression)
    return (
        float(leaf.value.sum()) if isinstance(leaf, cp.Constant) and leaf.size == 1 and not given_name(leaf) else None
    )


def value_of(expression: cp.Expression) -> Array:
    """The expression's present value, as a dense array of its own shape."""
    value = expression.value
    return np.reshape(dense(value) if hasattr(value, "toarray") else value, expression.shape)


def identity(expression: Any) -> Hashable:
    """What two expressions have in common if they are the same. Each use of an array makes a new constant of it."""
    if isinstance(expression, cp.Constant):
        if "_identity" not in vars(expression):
            value, digest = expression.value, hashlib.sha256()
            for part in (value.data, *value.tocoo().coords) if sparse.issparse(value) else (value,):
                digest.update(np.ravel(part, order="K").data)
            expression._identity = expression.shape, getattr(value, "strides", None), digest.digest()
        return given_name(expression), expression._identity
    if not expression.args:
        return expression.id
    if kind(expression) in (
        "promote",
        "broadcast_to",
        "reshape",
        "transpose",
        "negexpression",
        "addexpression",
        "multiply",
        "divexpression",
    ):
        return kind(expression), expression.shape, str(expression.get_data()), *map(identity, expression.args)
    return expression.id


def replaced(item: Any, leaves: Mapping[int, Any]) -> Any:
    """An expression or a constraint, with others in the place of the variables and parameters of these ids."""
    if isinstance(item, cp.Variable | cp.Parameter):
        return leaves.get(item.id, item)
    args = [replaced(arg, leaves) for arg in item.args]
    return item if all(new is old for new, old in zip(args, item.args, strict=True)) else item.copy(args)


def with_any_values(item: Any) -> Any:
    """The item with a number for each parameter that has no value yet, so that the rest of it can be checked."""
    unset = [parameter for parameter in item.parameters() if parameter.value is None]
    return replaced(item, {p.id: cp.Constant(p.project(np.ones(p.shape))) for p in unset}) if unset else item


def summands(expression: Any) -> list[Any]:
    """The terms of a sum, with the two halves of each ``cvxpy.diff`` as one."""
    terms: list[Any] = []
    for term in expression.args:
        if terms and _differenced(terms[-1], term):
            terms[-1] += term
        else:
            terms.append(term)
    return terms


def signed_terms(expression: Any, sign: int = 1) -> list[tuple[int, Any]]:
    """The terms of a sum, however it is bracketed, each with its sign. Zeros are left out."""
    expression = core(expression)
    if expression.args and expression.label is not None:
        return [(sign, expression)]
    if kind(expression) == "addexpression" and not difference(expression):
        return [term for argument in summands(expression) for term in signed_terms(argument, sign)]
    if kind(expression) == "negexpression":
        return signed_terms(expression.args[0], -sign)
    value = number_in(expression)
    if value is not None and value <= 0:
        return [(-sign, cp.Constant(-value))] if value else []
    return [(sign, expression)]


class Difference(NamedTuple):
    """``cvxpy.diff(of, order, axis)``, which CVXPY writes out as slices."""

    of: Any
    order: int
    axis: int


def difference(expression: Any) -> Difference | None:
    """The difference that this expression is, if it is one."""
    if kind(expression) != "addexpression" or len(expression.args) != 2:
        return None
    if (found := _differenced(*expression.args)) is None:
        return None
    inner = difference(found.of)
    return inner._replace(order=inner.order + 1) if inner and inner.axis == found.axis else found


def _differenced(later: Any, minus_earlier: Any) -> Difference | None:
    if (kind(later), kind(minus_earlier)) != ("index", "negexpression"):
        return None
    array, earlier = later.args[0], minus_earlier.args[0]
    if kind(earlier) != "index" or earlier.args[0] is not array or later.ndim != array.ndim or array.ndim > 2:
        return None
    whole = [slice(0, n, 1) for n in array.shape]
    for axis, n in enumerate(array.shape):
        keys = [(*whole[:axis], part, *whole[axis + 1 :]) for part in (slice(1, n, 1), slice(0, n - 1, 1))]
        if [later.key, earlier.key] == keys:
            return Difference(array, 1, axis)
    return None


def shown_as(item: Any, shorter: Any) -> Any:
    """A constraint or a constant that prints as something equal to it, which CVXPY would not take."""
    item.shown_as = shorter
    return item


def linear_map(matrix: Any, letter: str, argument: Any, image: Any) -> cp.Constant:
    """A matrix that prints as a letter, with the definition that it takes ``argument`` to ``image``."""
    constant = cp.Constant(matrix)
    constant.defined_by = letter, argument, image
    return constant
