"""The listed operations on ints that leave 64 bits on their way to a mask or a modulus, as those of a hash do."""

import operator
from collections.abc import Callable

from numba.core import cgutils, types

from vertexflow.compiler import library
from vertexflow.compiler.dialects import out_of_line
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed.delegation import delegated
from vertexflow.compiler.numba.listed.number_operations import EQUALITY, ORDER
from vertexflow.compiler.numba.listed.table import Call, Maker, again, by, each, listed, written
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, I64, INT
from vertexflow.compiler.numba.operations import COMPARISONS, out_of_place
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    cast_rule,
    converting,
    fail_if,
    identity,
    then,
)
from vertexflow.compiler.numba.value_types import WIDE, WIDE_BITS, WIDE_INT
from vertexflow.compiler.numba.wide_ints import fits, narrowed

_TOO_WIDE = f"the result does not fit {WIDE_BITS} bits: mask it sooner"
_BITWISE: dict[object, str] = {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}  # as LLVM names them
_MIRRORED = str.maketrans("<>", "><")


def widened(number: object) -> object:
    """Stands in the IR around an operand that a mask will follow. It makes an int a wide one, and leaves all else."""
    return number


def whole_part(number: float) -> int:
    """Returns the wide int that equals a float without a fraction. The compiler supplies it."""
    raise NotImplementedError


def rounded_quotient(a: int, b: int) -> float:
    """Returns `a / b`, for which compiled code asks the interpreter."""
    return a / b


def word_quotient(a: int, b: int) -> int:
    """Returns `a // b` of two wide ints that a uint64 could hold. The compiler supplies it."""
    raise NotImplementedError


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies the functions above."""
    if function is widened:
        return cast_rule(given[0], WIDE) if types.unliteral(given[0]) == INT else identity(given[0])
    if function is rounded_quotient:
        return delegated(function, given, [None, None], FLOAT)
    if function is word_quotient:
        return Rule(WIDE, lambda context, builder, values: _word_division(context, builder, *values))
    if function is whole_part:
        return Rule(WIDE, lambda context, builder, values: builder.fptosi(values[0], WIDE_INT))
    return None


def _emitted(emit: Callable[..., Value], result: Type = WIDE) -> Maker:
    """Returns a maker whose code is `emit(context, builder, function, *operands)`."""
    return lambda call: Rule(result, lambda c, builder, values: emit(c, builder, out_of_place(call.function), *values))


def _require_bits(context: Context, builder: Builder, bits: int, *values: Value) -> None:
    """Raises unless so many bits hold each value. LLVM drops the test for values that have just been masked."""
    for value in values:
        fail_if(context, builder, builder.not_(fits(builder, value, bits)), OverflowError, _TOO_WIDE)


def _sum(context: Context, builder: Builder, function: object, a: Value, b: Value) -> Value:
    _require_bits(context, builder, WIDE_BITS - 1, a, b)
    return builder.add(a, b) if function is operator.add else builder.sub(a, b)


def _product(context: Context, builder: Builder, function: object, a: Value, b: Value) -> Value:
    are_halves = builder.and_(fits(builder, a, WIDE_BITS // 2), fits(builder, b, WIDE_BITS // 2))
    with cgutils.if_unlikely(builder, builder.not_(are_halves)):
        bits = builder.add(_bit_length(context, builder, function, a), _bit_length(context, builder, function, b))
        fail_if(context, builder, builder.icmp_signed(">=", bits, I64(WIDE_BITS)), OverflowError, _TOO_WIDE)
    return builder.mul(a, b)


def _shift(context: Context, builder: Builder, function: object, a: Value, count: Value) -> Value:
    fail_if(context, builder, builder.icmp_signed("<", count, WIDE_INT(0)), ValueError, "negative shift count")
    most = WIDE_INT(WIDE_BITS - 1)
    count = builder.select(builder.icmp_signed(">", count, most), most, count)
    if function is operator.rshift:
        return builder.ashr(a, count)
    shifted = builder.shl(a, count)
    is_lost = builder.or_(
        builder.icmp_signed("!=", builder.ashr(shifted, count), a),
        builder.icmp_signed("==", shifted, WIDE_INT(1 << WIDE_BITS - 1)),
    )
    fail_if(context, builder, is_lost, OverflowError, _TOO_WIDE)
    return shifted


def _word_division(context: Context, builder: Builder, a: Value, b: Value) -> Value:
    quotient = builder.udiv(builder.trunc(a, I64), builder.trunc(b, I64))
    return builder.zext(quotient, WIDE_INT)


def floor_division(a: int, b: int) -> tuple[int, int]:
    """Returns `divmod(a, b)`. LLVM's own division of such ints would call a library that may not be loaded."""
    if b > 0 and b & (b - 1) == 0:
        return a >> b.bit_length() - 1, a & b - 1
    if a >> 64 == 0 and b >> 64 == 0 and b != 0:
        quotient = word_quotient(a, b)
        return quotient, a - quotient * b
    return _long_division(a, b)


@out_of_line
def _long_division(a: int, b: int) -> tuple[int, int]:
    if b == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    quotient, rest, divisor = a - a, abs(a), abs(b)
    for shift in range(rest.bit_length() - divisor.bit_length(), -1, -1):
        quotient += quotient
        if rest >= divisor << shift:
            quotient, rest = quotient + 1, rest - (divisor << shift)
    if (a < 0) != (b < 0):
        quotient, rest = (-quotient - 1, divisor - rest) if rest else (-quotient, rest)
    return quotient, rest if b > 0 else -rest


def _magnitude(context: Context, builder: Builder, function: object, a: Value) -> Value:
    return builder.select(builder.icmp_signed("<", a, WIDE_INT(0)), builder.neg(a), a)


def _bit_length(context: Context, builder: Builder, function: object, a: Value) -> Value:
    zeros = builder.ctlz(_magnitude(context, builder, function, a), cgutils.false_bit)
    return builder.sub(I64(WIDE_BITS), builder.trunc(zeros, I64))


def _bit_count(context: Context, builder: Builder, function: object, a: Value) -> Value:
    return builder.trunc(builder.ctpop(_magnitude(context, builder, function, a)), I64)


def _within_an_int(call: Call) -> Rule:
    """Compiles `wide & int` and `wide % int`, whose result is a plain int unless the mask may be negative."""
    rule = converting(call.given, (WIDE, WIDE), again(call.with_types(WIDE, WIDE)))
    is_masked = any(getattr(typ, "literal_value", -1) >= 0 for typ in call.given)
    return then(rule, narrowed(INT)) if is_masked or out_of_place(call.function) is operator.mod else rule


def _as_floats(call: Call) -> Rule:
    return call.prepared([cast_rule(typ, FLOAT) for typ in call.given], again)


def compare_with_float(function: Callable[[float, float], bool], wide: int, number: float) -> bool:
    """Compares exactly, even where the int has more digits than a float."""
    return function(wide, whole_part(number)) if float(wide) == number else function(float(wide), number)


def divide(a: int, b: int) -> float:
    """Returns `a / b`. Dividing floats gives just that if `b` is a power of two, or if they hold both exactly."""
    exact = library.EXACT_INTS
    if b != 0 and (b & (b - 1) == 0 or (abs(a) <= exact and abs(b) <= exact)):
        return float(a) / float(b)
    return rounded_quotient(a, b)


def modular_power(base: int, exponent: int, modulus: int) -> int:
    """Returns `pow(base, exponent, modulus)`, by squaring."""
    if exponent < 0:
        raise ValueError("a negative exponent with a modulus needs compile=False")
    power, base = 1 % modulus, base % modulus
    while exponent > 0:
        if exponent & 1:
            power = power * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return power


def _modular_power(call: Call) -> Rule:
    rule = converting(call.given, (WIDE,) * 3, call.compilation.call(modular_power, (WIDE,) * 3))
    return rule if call.given[-1] == WIDE else then(rule, narrowed(INT))


def _both_forms(spelling: str, signs: str) -> list[str]:
    """Spells each operator, and its form in place."""
    return each(spelling, f"{signs} {' '.join(f'{sign}=' for sign in signs.split())}")


OPERATIONS = [
    *listed(_within_an_int, _both_forms("wide {} counter", "& %"), _both_forms("counter {} wide", "&")),
    *listed(_emitted(_sum), _both_forms("exact {} exact", "+ -")),
    *listed(_emitted(_product), _both_forms("exact {} exact", "*")),
    *listed(_emitted(_shift), _both_forms("exact {} exact", "<< >>")),
    *listed(by(floor_division), "divmod(exact, exact)"),
    *listed(written("divmod(a, b)[0]"), _both_forms("exact {} exact", "//")),
    *listed(written("divmod(a, b)[1]"), _both_forms("exact {} exact", "%")),
    *listed(
        _emitted(lambda c, b, function, *both: getattr(b, _BITWISE[function])(*both)),
        _both_forms("exact {} exact", "& | ^"),
    ),
    *listed(
        _emitted(lambda c, builder, function, *both: builder.icmp_signed(COMPARISONS[function], *both), BOOL),
        each("exact {} exact", f"{ORDER} {EQUALITY}"),
    ),
    *listed(by(divide), _both_forms("exact {} exact", "/")),
    *listed(_as_floats, _both_forms("wide {} fraction", "+ - * /"), _both_forms("fraction {} wide", "+ - * /")),
    *listed(
        lambda call: call.python(compare_with_float, first=call.function),
        each("wide {} fraction", f"{ORDER} {EQUALITY}"),
    ),
    *listed(
        lambda call: call.written(f"b {COMPARISONS[call.function].translate(_MIRRORED)} a"),
        each("fraction {} wide", f"{ORDER} {EQUALITY}"),
    ),
    *listed(written("0 - a"), "-wide"),
    *listed(written("-1 - a"), "~wide"),
    *listed(written("a != 0"), "bool(wide)"),
    *listed(written("a"), "int(wide)", "+wide"),
    *listed(_emitted(_magnitude), "abs(wide)"),
    *listed(lambda call: narrowed(FLOAT), "float(wide)"),
    *listed(_emitted(_bit_length, INT), "exact.bit_length()"),
    *listed(_emitted(_bit_count, INT), "wide.bit_count()"),
    *listed(_modular_power, "pow(counter, counter, counter)", "pow(exact, exact, exact)"),
    *listed(written("hash(abs(a) % HASH_MODULUS * (1 if a > 0 else -1))"), "hash(wide)"),
]
