"""Finds the type of an operation's result by having NumPy do it on samples, and makes rules that give that type."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types
from numba.np.numpy_support import from_dtype

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.listed import elementwise
from vertexflow.compiler.numba.listed.delegation import call_with, delegated
from vertexflow.compiler.numba.listed.operands import DTYPES, item_types_of
from vertexflow.compiler.numba.listed.table import Call, Maker
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, INT
from vertexflow.compiler.numba.rules import Rule, Type, returning, then
from vertexflow.compiler.numba.scalars import dtype_of, scalar_of

_SAMPLE_LENGTH = 3  # of each axis; `np.cross` takes no longer vector
_PYTHON_ONES = {BOOL: True, INT: 1, FLOAT: 1.0}
_WIDEST = {"f": np.float64, "u": np.uint64}  # by the kind of a dtype; for any other it is int64


def promoted(given: tuple[Type, ...]) -> Type:
    """Returns the type of item that NumPy brings these operands to."""
    return scalar_of(np.result_type(*map(_sample, given)))


def numpys_result(call: Call) -> Type:
    """Returns the type of what NumPy gives for such operands. Raises `Uncompilable` if it refuses them."""
    keywords = _keywords(call)
    samples = [0 if name == "axis" else _sample(typ) for name, typ in zip(keywords, call.given, strict=True)]
    try:
        with warnings.catch_warnings(action="ignore"):
            result = call_with(call.function, keywords, samples)
    except (TypeError, ValueError, IndexError) as error:
        raise Uncompilable(f"`{call.function.__name__}` does not compile here: {error}") from None
    return _type_of_result(call, result)


def by_numpy(call: Call) -> Rule:
    """Compiles an operation as a call of NumPy itself, which takes the GIL."""
    return delegated(call.function, call.given, _keywords(call), numpys_result(call))


def like_numpy(function: Callable[..., object]) -> Maker:
    """Returns a maker that compiles a function of `array_library`, and converts its result to the type of NumPy's.

    If the function's first parameter is named `dtype` or `zero`, the maker supplies it.
    """

    def make(call: Call) -> Rule:
        wanted = numpys_result(call)
        dtype = dtype_of(wanted)
        constants = {"dtype": dtype, "zero": _WIDEST.get(dtype.kind, np.int64)(0)}
        first_parameter = next(iter(inspect.signature(function).parameters))
        return _typed(call.python(function, first=constants.get(first_parameter)), wanted)

    return make


def _sample(typ: Type) -> Any:
    """Returns a value of a type, made of ones. A matrix is the identity, which linear algebra never refuses."""
    typ = types.unliteral(typ)
    if isinstance(typ, types.Array):
        if typ.ndim == 2:
            return np.eye(_SAMPLE_LENGTH, dtype=dtype_of(typ))
        return np.ones((_SAMPLE_LENGTH,) * typ.ndim, dtype_of(typ))
    if isinstance(typ, types.BaseTuple | types.List):
        return [_sample(item) for item in item_types_of(typ)]
    if typ == types.none:
        return None
    return _PYTHON_ONES[typ] if typ in _PYTHON_ONES else dtype_of(typ).type(1)


def _keywords(call: Call) -> list[str | None]:
    """Returns the keyword by which NumPy is given each operand, or None for one that goes by position."""
    return ["axis" if operand.kind == "axis" else operand.keyword for operand in call.operands]


def _type_of_result(call: Call, result: object) -> Type:
    if isinstance(result, tuple):
        return types.BaseTuple.from_types([_type_of_result(call, member) for member in result], type(result))
    if not isinstance(result, np.ndarray | np.generic):
        return call.compilation.type_of(result)
    if result.dtype not in DTYPES:
        raise Uncompilable(f"`{call.function.__name__}` gives {result.dtype} here, which does not compile")
    return types.Array(from_dtype(result.dtype), result.ndim, "C") if result.ndim else scalar_of(result.dtype)


def _typed(rule: Rule, wanted: Type) -> Rule:
    """Makes a rule return a scalar of the type `wanted`, or an array of its dtype."""
    if not isinstance(wanted, types.Array):
        return returning(wanted, rule)
    return rule if rule.result.dtype == wanted.dtype else then(rule, elementwise.cast(rule.result, wanted.dtype))
