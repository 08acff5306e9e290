"""NumPy's arithmetic on single items. NumPy itself is asked which types an operation works in."""

import operator
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir as ll
from numba.core import types, typing
from numba.np.numpy_support import from_dtype

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed import array_library
from vertexflow.compiler.numba.listed.operands import DTYPES
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, INT
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    cast_rule,
    converting,
    fail_if,
    returning,
)
from vertexflow.compiler.numba.scalars import (
    NUMPY_BOOL,
    as_numpy,
    convert_int,
    dtype_of,
    is_float,
    is_python_number,
    is_whole,
    machine,
)

_ARITHMETIC: dict[str, np.ufunc] = {  # by the name of the operator
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}
UFUNCS: dict[object, np.ufunc] = {  # the ufunc that each operator or built-in function stands for
    **{getattr(operator, f"__{name}__"): ufunc for name, ufunc in _ARITHMETIC.items()},
    **{getattr(operator, f"__i{name}__"): ufunc for name, ufunc in _ARITHMETIC.items()},
    **{operator.neg: np.negative, operator.pos: np.positive, operator.invert: np.invert, abs: np.absolute},
    **{operator.eq: np.equal, operator.ne: np.not_equal, operator.lt: np.less, operator.le: np.less_equal},
    **{operator.gt: np.greater, operator.ge: np.greater_equal, pow: np.power},
}
_COMPARISONS = {
    np.equal: "==",
    np.not_equal: "!=",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
}
# These are LLVM's instructions, which wrap round as NumPy does. Numba's code may assume that nothing overflows.
_WRAPPING = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.negative: "neg"}
_OWN_FOR_INTEGERS: dict[np.ufunc, Callable[..., object]] = {
    np.floor_divide: array_library.integer_quotient,
    np.remainder: array_library.integer_remainder,
    np.fmod: array_library.integer_fmod,
    np.power: array_library.integer_power,
    np.absolute: array_library.integer_magnitude,
    np.square: array_library.square,
}
_OWN_FOR_FLOATS: dict[np.ufunc, Callable[..., object]] = {
    np.floor_divide: array_library.floor_quotient,
    np.remainder: array_library.floor_remainder,
}
_WIDE = ll.IntType(128)  # holds every int64 and every uint64


class NoLoop(Exception):
    """NumPy raises a TypeError for these types."""


def item_type(typ: Type) -> Type:
    """Returns the type of an array's items as a program reads them, or the type itself of a single number."""
    return as_numpy(typ.dtype) if isinstance(typ, types.Array) else types.unliteral(typ)


def loop_for(compilation: Compilation, ufunc: np.ufunc, items: Sequence[Type]) -> tuple[list[Type], Rule]:
    """Returns the types that a ufunc converts such items to, and the rule that it then applies to them."""
    if ufunc in _COMPARISONS and all(map(is_whole, items)):
        return list(items), _exact_comparison(_COMPARISONS[ufunc], items)
    weak = {INT: int, FLOAT: float}  # Python's numbers give way to the other operand's type
    try:
        *inputs, output = ufunc.resolve_dtypes((*(weak.get(item) or dtype_of(item) for item in items), None))
    except TypeError as error:
        raise NoLoop(str(error)) from None
    if not all(dtype in DTYPES for dtype in (*inputs, output)):
        raise Uncompilable(f"`{ufunc.__name__}` gives {output} here, which does not compile: convert to float first")
    machines, result = [from_dtype(dtype) for dtype in inputs], from_dtype(output)
    wanted = [as_numpy(typ) for typ in machines]
    if own := (_OWN_FOR_FLOATS if output.kind == "f" else _OWN_FOR_INTEGERS).get(ufunc):
        return wanted, returning(as_numpy(result), compilation.call(own, tuple(wanted)))
    return wanted, converting(
        wanted, machines, returning(as_numpy(result), _machine_loop(compilation, ufunc, inputs, output))
    )


def _machine_loop(
    compilation: Compilation, ufunc: np.ufunc, inputs: Sequence[np.dtype[np.generic]], output: np.dtype[np.generic]
) -> Rule:
    """Returns a ufunc's rule for Numba's own types of number: Numba's code, unless that differs from NumPy's."""
    result = from_dtype(output)
    if ufunc in (np.left_shift, np.right_shift):
        return _shift(ufunc, result)
    if ufunc in _WRAPPING and output.kind in "iu":
        return Rule(result, lambda context, builder, values: getattr(builder, _WRAPPING[ufunc])(*values))
    code = compilation.context.get_ufunc_info(ufunc).get(f"{''.join(dtype.char for dtype in inputs)}->{output.char}")
    if code is None:
        raise Uncompilable(f"`{ufunc.__name__}` does not compile for {inputs[0]}")
    signature = typing.signature(result, *map(from_dtype, inputs))
    return Rule(result, lambda context, builder, values: code(context, builder, signature, values))


def _shift(ufunc: np.ufunc, typ: Type) -> Rule:
    """Makes a rule for a shift. A negative or too large count, undefined in LLVM, shifts all bits out as in NumPy."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        number, count = values
        within = builder.icmp_unsigned("<", count, count.type(typ.bitwidth))
        if ufunc is np.right_shift and typ.signed:
            return builder.ashr(number, builder.select(within, count, count.type(typ.bitwidth - 1)))
        shift = builder.shl if ufunc is np.left_shift else builder.lshr
        return builder.select(within, shift(number, count), number.type(0))

    return Rule(typ, code)


def _exact_comparison(sign: str, items: Sequence[Type]) -> Rule:
    """Makes a rule that compares two whole numbers by value, whatever their widths and signs."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        signed = [getattr(machine(item), "signed", False) for item in items]
        wide = [(builder.sext if s else builder.zext)(value, _WIDE) for s, value in zip(signed, values, strict=True)]
        return builder.icmp_signed(sign, *wide)

    return converting(items, [machine(item) for item in items], returning(NUMPY_BOOL, Rule(BOOL, code)))


def conversion(given: Type, wanted: Type, assigned: bool = False) -> Rule:
    """Makes a rule that converts a number as NumPy does when it casts, or when one is `assigned` to an item.

    NumPy leaves open what a float becomes if no such integer can hold it. Here that raises.
    """
    target = machine(wanted)
    if not isinstance(target, types.Integer) or types.unliteral(given) == wanted:
        return cast_rule(given, wanted)
    if is_float(given):
        return converting((given,), (FLOAT,), returning(wanted, _truncation(target)))
    if is_python_number(given) or (assigned and target.signed):
        return convert_int(given, wanted, f"the integer is out of bounds for {target}")
    return cast_rule(given, wanted)


def _truncation(target: Type) -> Rule:
    """Makes a rule that truncates a float to an integer of the type `target`, and raises if that cannot hold it."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        value, real = values[0], ll.DoubleType()
        fail_if(
            context, builder, builder.fcmp_unordered("uno", value, value), ValueError, "cannot convert NaN to integer"
        )
        # For int64, the integer below the least rounds to the least, which is itself within bounds.
        low = ">=" if float(target.minval - 1) == float(target.minval) else ">"
        above = builder.fcmp_ordered(low, value, real(float(target.minval - 1)))
        fits = builder.and_(above, builder.fcmp_ordered("<", value, real(float(target.maxval + 1))))
        fail_if(context, builder, builder.not_(fits), OverflowError, f"the float is out of bounds for {target}")
        return context.cast(builder, value, FLOAT, target)

    return Rule(target, code)
