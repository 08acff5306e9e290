"""Defines the types of single numbers, with NumPy's told apart from Python's.

`1.0 / 0` raises and `True + True` is 2, where NumPy's scalars give `inf` and `True`. Numba has one type for both, so
here its int64, float64 and boolean stand for Python's numbers, and NumPy's three have types of their own. Numba's
other number types, such as int8, are always NumPy's.
"""

from collections.abc import Callable

import numpy as np
from numba.core import types
from numba.core.imputils import lower_cast, lower_constant
from numba.core.pythonapi import box
from numba.np.numpy_support import as_dtype, from_dtype

from vertexflow.compiler.numba.native_types import BOOL, FLOAT, I64, INT, BoxContext, box_as, pack, struct_model
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, fail_if


class NumpyScalar(types.Hashable):  # type: ignore[misc]
    """This is the type of an `np.bool`, `np.int64` or `np.float64`. It wraps Numba's type for the same bits."""

    def __init__(self, machine: Type) -> None:
        self.machine = machine
        super().__init__(f"numpy.{machine}")


struct_model(NumpyScalar, lambda typ: [("value", typ.machine)])
NUMPY_BOOL, NUMPY_INT, NUMPY_FLOAT = map(NumpyScalar, (BOOL, INT, FLOAT))
PYTHON_NUMBERS = (BOOL, INT, FLOAT)


def machine(typ: Type) -> Type:
    """Returns Numba's own type for a number. Any other type stays as it is, without a literal's value."""
    return typ.machine if isinstance(typ, NumpyScalar) else types.unliteral(typ)


def as_numpy(typ: Type) -> Type:
    """Returns the type of an item of an array whose dtype is `typ`."""
    return NumpyScalar(typ) if typ in PYTHON_NUMBERS else typ


def as_python(typ: Type) -> Type:
    """Returns the type of `number.item()`."""
    if machine(typ) == BOOL:
        return BOOL
    return INT if is_whole(typ) else FLOAT


def is_whole(typ: Type) -> bool:
    """Tells whether it is an int or a bool, Python's or NumPy's, of any width."""
    return isinstance(machine(typ), types.Integer | types.Boolean)


def is_float(typ: Type) -> bool:
    return isinstance(machine(typ), types.Float)


def is_number(typ: Type) -> bool:
    return is_whole(typ) or is_float(typ)


def is_python_number(typ: Type) -> bool:
    return types.unliteral(typ) in PYTHON_NUMBERS


def each_number(change: Callable[[Type], Type], typ: Type) -> Type:
    """Changes the type of a number, or of each one in a tuple."""
    if isinstance(typ, types.BaseTuple):
        members = [each_number(change, member) for member in typ]
        return types.BaseTuple.from_types(members, getattr(typ, "instance_class", None))
    return change(typ) if is_number(typ) else typ


def dtype_of(typ: Type) -> np.dtype[np.generic]:
    """Returns the dtype of an array, or of an array of this number."""
    dtype: np.dtype[np.generic] = as_dtype(typ.dtype if isinstance(typ, types.Array) else machine(typ))
    return dtype


def scalar_of(dtype: np.dtype[np.generic]) -> Type:
    """Returns the type of an item of an array with this dtype."""
    return as_numpy(from_dtype(dtype))


def widened(item: Type) -> Type:
    """Returns the type that a column's item is read as."""
    if item in (BOOL, types.uint64):
        return item
    return FLOAT if isinstance(item, types.Float) else INT


def convert_int(given: Type, wanted: Type, message: str) -> Rule:
    """Makes a rule that returns a whole number as the type `wanted`, and raises if that cannot hold it."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        source = types.uint64 if given == types.uint64 else INT
        value = context.cast(builder, values[0], given, source)
        narrowed = context.cast(builder, value, source, wanted)
        if source != machine(wanted):
            lost = builder.icmp_signed("!=", context.cast(builder, narrowed, wanted, source), value)
            if types.uint64 in (source, wanted):
                lost = builder.or_(lost, builder.icmp_signed("<", value, I64(0)))
            fail_if(context, builder, lost, OverflowError, message)
        return narrowed

    return Rule(wanted, code)


def _from_numpy(context: Context, builder: Builder, source: NumpyScalar, target: Type, value: Value) -> Value:
    return context.cast(builder, builder.extract_value(value, 0), source.machine, target)


def _to_numpy(context: Context, builder: Builder, source: Type, target: NumpyScalar, value: Value) -> Value:
    return pack(context, builder, target, [context.cast(builder, value, source, target.machine)])


for _other in (types.Number, types.Boolean, NumpyScalar):
    lower_cast(NumpyScalar, _other)(_from_numpy)
for _other in (types.Number, types.Boolean, types.IntegerLiteral, types.BooleanLiteral):
    lower_cast(_other, NumpyScalar)(_to_numpy)


def _constant(context: Context, builder: Builder, typ: NumpyScalar, value: np.generic) -> Value:
    return pack(context, builder, typ, [context.get_constant(typ.machine, value.item())])


def _box(typ: NumpyScalar, value: Value, boxer: BoxContext) -> Value:
    return box_as(dtype_of(typ).type, boxer.box(typ.machine, boxer.builder.extract_value(value, 0)), boxer)


lower_constant(NumpyScalar)(_constant)
box(NumpyScalar)(_box)
