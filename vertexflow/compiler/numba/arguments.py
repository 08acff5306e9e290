"""Finds the types of the arguments that Python passes to a kernel or a loop."""

import numpy as np
from numba import typeof
from numba.core import types
from numba.np.numpy_support import from_dtype

from vertexflow.compiler.frames import Frame
from vertexflow.compiler.numba.native_types import INT, Constant, FrameType, Pointer
from vertexflow.compiler.numba.rules import Type


def type_of_argument(value: object) -> Type:
    """Returns the type that a function is compiled for, if it is to take values like this one."""
    if isinstance(value, Frame):
        members = tuple((name, _type_of_member(member)) for name, member in value.members())
        return FrameType(type(value), members, value.grows)
    if isinstance(value, np.ndarray):  # one version serves read-only arrays too
        return types.Array(from_dtype(value.dtype), value.ndim, "C" if value.flags.c_contiguous else "A")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(type_of_argument, value)), type(value))
    return typeof(value)


def _type_of_member(member: object) -> Type | Constant:
    if isinstance(member, np.ndarray):
        return Pointer(from_dtype(member.dtype))
    if isinstance(member, Frame):
        return type_of_argument(member)
    return INT if type(member) is int else Constant(member)
