"""Finds the types of the constants and globals that compiled code reads."""

import enum
import random
import types as pytypes

import numpy as np
from numba.core import types

from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.frames import View
from vertexflow.compiler.kernel_function import KernelFunction
from vertexflow.compiler.numba.body import Nested
from vertexflow.compiler.numba.foreign_calls import FOREIGN
from vertexflow.compiler.numba.listed.large_ints import LARGE, LargeInt
from vertexflow.compiler.numba.listed.lookup import is_listed
from vertexflow.compiler.numba.native_types import Routine
from vertexflow.compiler.numba.rules import Context, Type
from vertexflow.compiler.numba.scalars import as_numpy
from vertexflow.model.kinds import is_plain_tuple

_BUILT_INS_WITH_RULES = (any, all, sorted, pow, repr, getattr)  # which Numba may not know
_PLAIN_CLASSES = {bool, int, float, str, type(None), type(...), range, slice, np.ndarray, np.memmap}
_PLAIN_CLASSES |= {pytypes.ModuleType, pytypes.CodeType}


def type_of_constant(context: Context, dialect: Dialect, value: object) -> Type:
    """Returns the type of a value that the code names. Raises `Uncompilable` if it has none."""
    _refuse_known_obstacles(value)
    if isinstance(value, KernelFunction | Nested) or (isinstance(value, type) and issubclass(value, View)):
        return Routine(value)
    if type(value) is tuple and value and all(isinstance(item, str) for item in value):
        return types.Tuple([types.literal(item) for item in value])
    if dialect is Dialect.PROGRAM:
        return _type_in_program(context, value)
    try:
        return context.typing_context.resolve_value_type(value)
    except ValueError:
        if isinstance(value, pytypes.FunctionType) or any(value is ours for ours in _BUILT_INS_WITH_RULES):
            return Routine(value)
        raise _refusal(value) from None


def _type_in_program(context: Context, value: object) -> Type:
    """Types a constant of a program. Only plain classes compile: a subclass, such as a masked array, acts otherwise."""
    if isinstance(value, LargeInt):
        return LARGE
    if isinstance(value, tuple):
        members = [
            types.literal(item) if type(item) is str else type_of_constant(context, Dialect.PROGRAM, item)
            for item in value
        ]
        return types.BaseTuple.from_types(members, type(value))
    is_error_class = isinstance(value, type) and issubclass(value, BaseException)
    if not is_error_class and (
        isinstance(value, type | pytypes.FunctionType | FOREIGN) or value is getattr or is_listed(value)
    ):
        return Routine(value)
    if not (is_error_class or type(value) in _PLAIN_CLASSES or isinstance(value, np.number | np.bool | np.dtype)):
        raise _refusal(value)
    try:
        typ = context.typing_context.resolve_value_type(value)
    except ValueError:
        raise _refusal(value) from None
    if isinstance(typ, types.Array):
        return typ.copy(readonly=True)
    return as_numpy(typ) if isinstance(value, np.generic) else typ


def _refusal(value: object) -> Uncompilable:
    name = getattr(value, "__qualname__", None) or (value.__name__ if isinstance(value, np.ufunc) else None)
    what = f"`{name}`" if name else f"a global {type(value).__name__}"
    return Uncompilable(f"{what} does not compile")


def _refuse_known_obstacles(value: object) -> None:
    """Raises for the values that users often try, with advice on what to write instead."""
    if isinstance(value, enum.Enum | enum.EnumType):
        raise Uncompilable("an enum does not compile: use plain ints")
    cls = value if isinstance(value, type) else type(value)
    if issubclass(cls, tuple) and not is_plain_tuple(cls):
        raise Uncompilable(f"{cls.__name__} has operators of its own, which do not compile")
    owner = getattr(value, "__self__", None)
    module = f"{getattr(value, '__module__', '')}."
    if isinstance(owner, random.Random | np.random.RandomState) or module.startswith(("random.", "numpy.random.")):
        raise Uncompilable("Python's and NumPy's random numbers do not compile: use vertex.random()")
    if isinstance(value, list | dict | set | np.random.Generator):
        raise Uncompilable(f"a global {type(value).__name__} does not compile: make it a tuple or a NumPy array")
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise Uncompilable(f"{value} does not fit a 64-bit integer")
    if isinstance(value, frozenset):
        raise Uncompilable("a constant set does not compile: write a tuple")
