"""Finds the types of the constants and globals that compiled code reads, and emits their values."""

import datetime
import operator
import types as pytypes

import numpy as np
from llvmlite import ir as ll
from numba.core import cgutils, types
from numba.core.imputils import lower_constant

from vertexflow.compiler.advice import advice_for, name_of
from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.frames import View
from vertexflow.compiler.kernel_function import KernelFunction
from vertexflow.compiler.numba.body import Display, Nested, Obstacle
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.foreign_calls import FOREIGN
from vertexflow.compiler.numba.listed.function_operations import getter_function
from vertexflow.compiler.numba.listed.lookup import is_listed
from vertexflow.compiler.numba.native_types import I64, Routine
from vertexflow.compiler.numba.packed_values import Unpacker
from vertexflow.compiler.numba.rules import Builder, Context, Method, Type, Value
from vertexflow.compiler.numba.scalars import as_numpy
from vertexflow.compiler.numba.shaped_types import type_of_shape
from vertexflow.compiler.numba.value_types import WIDE, TimeType, ValueType
from vertexflow.compiler.numba.wide_ints import LargeInt, is_large
from vertexflow.compiler.origins import is_core, is_platform, is_platform_class
from vertexflow.compiler.packing import fixed_width, packer
from vertexflow.model.shapes import is_plain_tuple, shape_of_value

_BUILT_INS_WITH_RULES = (any, all, sorted, pow, repr, getattr)  # which Numba may not know
_PLAIN_CLASSES = {bool, int, float, str, type(None), type(...), range, slice, np.ndarray, np.memmap}
_PLAIN_CLASSES |= {pytypes.ModuleType, pytypes.CodeType}
_FOLDED_CLASSES = (np.iinfo, np.finfo, datetime.timezone)  # which are named only for constants, as in timezone.utc
_NUMBER_CLASSES = (np.generic, np.ndarray, bool, int, float, str, bytes, complex)  # which isinstance and dtypes name


def type_of_constant(unit: Compilation, value: object) -> Type:
    """Returns the type of a value that the code names. Raises `Uncompilable` if it has none."""
    cls = value if isinstance(value, type) else type(value)
    if issubclass(cls, tuple) and not is_plain_tuple(cls):
        raise Uncompilable(f"{cls.__name__} has operators of its own, which do not compile: make it a dataclass")
    is_view_class = isinstance(value, type) and issubclass(value, View)
    if is_view_class or isinstance(value, KernelFunction | Nested | Obstacle | Display):
        return Routine(value)
    if isinstance(value, pytypes.MethodDescriptorType) and is_listed(Method(value.__name__)):
        return Routine(Method(value.__name__))
    if type(value) is tuple and value and all(type(item) is str for item in value):
        return types.Tuple([types.literal(item) for item in value])
    if unit.dialect is Dialect.PROGRAM:
        return _type_in_program(unit, value)
    is_enum = hasattr(cls, "__members__")
    if isinstance(value, list | dict | set | frozenset | np.random.Generator) or is_enum or is_large(value):
        raise _refusal(value)
    try:
        return unit.context.typing_context.resolve_value_type(value)
    except ValueError:
        if isinstance(value, pytypes.FunctionType) or any(value is ours for ours in _BUILT_INS_WITH_RULES):
            return Routine(value)
        raise _refusal(value) from None


def _type_in_program(unit: Compilation, value: object) -> Type:
    """Types a constant of a program. Only plain classes compile: a subclass, such as a masked array, acts otherwise."""
    if isinstance(value, LargeInt) or is_large(value):
        return WIDE
    if isinstance(value, tuple):
        members = [types.literal(item) if type(item) is str else type_of_constant(unit, item) for item in value]
        return types.BaseTuple.from_types(members, type(value))
    if isinstance(value, operator.itemgetter | operator.attrgetter):
        arguments = value.__reduce__()[1]
        return Routine(getter_function(unit, type(value), tuple(arguments)))
    is_error_class = isinstance(value, type) and issubclass(value, BaseException)
    if not is_error_class and _is_routine(value):
        return Routine(value)
    if is_error_class or type(value) in _PLAIN_CLASSES or isinstance(value, np.number | np.bool | np.dtype):
        return _numbas_type(unit, value)
    if (shape := shape_of_value(value)) is None:
        raise _refusal(value)
    packer(shape)(value)  # which raises for a value that does not fit
    return type_of_shape(unit, shape, is_constant=True, widens=False)


def _is_routine(value: object) -> bool:
    """Tells whether a function or a class may compile, which for the platform's means that it is listed."""
    if is_listed(value) or isinstance(value, FOREIGN | datetime.timezone) or value is getattr:
        return True
    if isinstance(value, type):
        return (
            not is_platform_class(value)
            or issubclass(value, (*_NUMBER_CLASSES, *_FOLDED_CLASSES))
            or value.__module__.startswith(("collections.abc", "numbers"))
        )
    if isinstance(value, pytypes.MethodType) and isinstance(value.__self__, type):
        value = value.__func__
    return isinstance(value, pytypes.FunctionType) and (is_core(value.__module__) or not is_platform(value.__globals__))


def _numbas_type(unit: Compilation, value: object) -> Type:
    if type(value) is int and value.bit_length() > 64:
        raise Uncompilable(f"an int of {value.bit_length()} bits does not compile: use a float, or a smaller one")
    try:
        typ = unit.context.typing_context.resolve_value_type(value)
    except ValueError:
        raise _refusal(value) from None
    if isinstance(typ, types.Array):
        return typ.copy(readonly=True)
    return as_numpy(typ) if isinstance(value, np.generic) else typ


def _refusal(value: object) -> Uncompilable:
    if callable(value):
        return Uncompilable(f"`{name_of(value)}` does not compile: {advice_for(value)}")
    what = f"a global {type(value).__name__}"
    if isinstance(value, list | dict | set | frozenset | np.ndarray):
        return Uncompilable(f"{what} of such items does not compile: give it numbers, text or records, all of one type")
    return Uncompilable(f"{what} does not compile: {advice_for(value)}")


def _constant(context: Context, builder: Builder, typ: Type, value: object) -> Value:
    """Emits a constant as its words. One with a reference count is unpacked when it is first read, and is kept."""
    shape = shape_of_value(value)
    assert shape is not None
    data = packer(shape)(value)
    words = cgutils.global_constant(builder.module, ".packed", cgutils.make_bytearray(data))
    words.align = I64.width // 8
    if fixed_width(shape) is not None:
        return Unpacker(context, builder, words).unpack(typ, shape)
    kept, is_ready = (_variable(builder.module, each) for each in (context.get_value_type(typ), I64))
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load_atomic(is_ready, "acquire", words.align))):
        unpacked = Unpacker(context, builder, words, may_share=True, immortal=True).unpack(typ, shape)
        # Of several threads that come here at once, one stores its copy, and the others wait for that.
        claimed = builder.cmpxchg(_variable(builder.module, I64), I64(0), I64(1), "acq_rel", "acquire")
        with builder.if_then(builder.extract_value(claimed, 1)):
            builder.store(unpacked, kept)
            builder.store_atomic(I64(1), is_ready, "release", words.align)
        waiting, ready = builder.append_basic_block("waiting"), builder.append_basic_block("ready")
        builder.branch(waiting)
        builder.position_at_end(waiting)
        builder.cbranch(cgutils.is_null(builder, builder.load_atomic(is_ready, "acquire", words.align)), waiting, ready)
        builder.position_at_end(ready)
    return builder.load(kept)


def _variable(module: ll.Module, typ: ll.Type) -> ll.GlobalVariable:
    variable = cgutils.add_global_variable(module, typ, ".constant")
    variable.linkage, variable.initializer = "internal", typ(None)
    return variable


lower_constant(ValueType)(_constant)
lower_constant(TimeType)(_constant)
