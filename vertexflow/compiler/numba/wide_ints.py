"""Compiles the integers that leave 64 bits on their way to a mask or a modulus, as those of a hash do."""

from dataclasses import dataclass

from numba.core import cgutils, types
from numba.core.imputils import lower_cast, lower_constant
from numba.core.pythonapi import box

from vertexflow.compiler import library
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, I64, INT, BoxContext, box_as
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, fail_if
from vertexflow.compiler.numba.value_types import WIDE_BITS, WIDE_INT, WideType

_WORDS = WIDE_BITS // 64


@dataclass(frozen=True)
class LargeInt:
    """Stands in the IR for a constant beyond 64 bits, which Numba would take for a uint64 or refuse."""

    value: int


def is_large(value: object) -> bool:
    """Tells whether a value is an int that only a wide one can hold."""
    return type(value) is int and not -(2**63) <= value < 2**63 and value.bit_length() < WIDE_BITS


def fits(builder: Builder, wide: Value, bits: int, signed: bool = True) -> Value:
    """Emits a test of whether an integer of so many bits can hold a wide one."""
    shifted = builder.add(wide, WIDE_INT(1 << bits - 1)) if signed else wide
    return builder.icmp_unsigned("<", shifted, WIDE_INT(1 << bits))


def narrowed(wanted: Type, message: str = library.OVERFLOW) -> Rule:
    """Makes a rule that returns a wide int as a float, or as an int or a uint64 if that can hold it."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        if wanted == FLOAT:
            return builder.sitofp(values[0], context.get_value_type(FLOAT))
        fail_if(context, builder, builder.not_(fits(builder, values[0], 64, wanted == INT)), OverflowError, message)
        return builder.trunc(values[0], I64)

    return Rule(wanted, code)


def _widen(context: Context, builder: Builder, source: Type, target: Type, value: Value) -> Value:
    plain = types.unliteral(source)
    extend = builder.zext if plain in (BOOL, types.uint64) else builder.sext
    return extend(context.cast(builder, value, source, plain), WIDE_INT)


def _constant(context: Context, builder: Builder, typ: Type, constant: LargeInt | int) -> Value:
    return WIDE_INT(constant.value if isinstance(constant, LargeInt) else constant)


def _from_words(words: tuple[int, ...]) -> int:
    return int.from_bytes(b"".join(word.to_bytes(8, signed=True) for word in words), signed=True)


def _box(typ: Type, value: Value, boxer: BoxContext) -> Value:
    builder = boxer.builder
    words = [builder.trunc(builder.lshr(value, WIDE_INT(64 * word)), I64) for word in reversed(range(_WORDS))]
    return box_as(_from_words, boxer.box(types.UniTuple(INT, _WORDS), cgutils.pack_array(builder, words)), boxer)


for _source in (types.Integer, types.Boolean, types.IntegerLiteral, types.BooleanLiteral):
    lower_cast(_source, WideType)(_widen)
lower_cast(WideType, types.Float)(lambda c, builder, source, target, value: narrowed(FLOAT).code(c, builder, [value]))
lower_constant(WideType)(_constant)
box(WideType)(_box)
