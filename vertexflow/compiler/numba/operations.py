"""Gives operators and built-in functions on single values Python's meaning, in programs and in kernels."""

import math
import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numba.core import types

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import EitherType, is_always_number
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, INT, OPAQUE, SequenceType, ViewType
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    cast_rule,
    constant_rule,
    converting,
    fail_if,
    failing,
    taking,
)
from vertexflow.compiler.numba.scalars import NumpyScalar, convert_int, is_float, is_number, is_whole
from vertexflow.compiler.numba.value_types import nested_types
from vertexflow.model.identity import NOT_A_NUMBER

Function: TypeAlias = Callable[..., object]  # an operator or a built-in function

_NAMES = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")
_IN_PLACE: dict[Function, Function] = {
    getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__") for name in _NAMES
}
_BINARY = set(_IN_PLACE.values())
_BITWISE = {operator.and_, operator.or_, operator.xor}
_OVERFLOWING: dict[Function, str] = {operator.add: "sadd", operator.sub: "ssub", operator.mul: "smul"}  # LLVM's names
_UNARY: dict[Function, Function] = {
    operator.neg: library.negate,
    abs: library.magnitude,
    operator.invert: library.invert,
}
COMPARISONS: dict[Function, str] = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
_ROUNDING = {int, round, math.floor, math.ceil, math.trunc}
# The functions of `math` that raise for some floats, and those that do not.
PARTIAL = "sqrt log log2 log10 log1p exp exp2 expm1 sin cos tan asin acos sinh cosh acosh atanh"
TOTAL = "isnan isinf isfinite fabs atan tanh asinh erf erfc degrees radians"
_PARTIAL = {getattr(math, name) for name in [*PARTIAL.split(), "pow"]}
_TOTAL = {getattr(math, name) for name in [*TOTAL.split(), "copysign", "atan2"]}
_OVER_ITEMS: dict[Function, Function] = {any: library.any_of, all: library.all_of, sum: library.total}
_MOST_DIGITS = 15  # that `round` compiles for, as a float is sure to hold only so many


def rule_for(unit: Compilation, function: Function, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule | None:
    """Returns the rule for an operator or a built-in function, or None where Numba's own code is right."""
    plain = tuple(map(types.unliteral, given))
    if function is min or function is max:
        return _extreme(unit, function is min, given, keywords)
    if function is sorted and given:
        return _sorted(unit, given, keywords)
    if function in _OVER_ITEMS and given:
        return unit.call(_OVER_ITEMS[function], given, keywords)
    if not given or keywords:
        return None
    if function is library.for_array:
        return cast_rule(given[0], FLOAT if isinstance(plain[0], EitherType) else plain[0])
    if function in (np.array, np.asarray) and isinstance(getattr(given[0], "dtype", None), EitherType):
        return unit.call(library.list_for_array, given, first=function) if len(given) == 1 else None
    if function in (bool, operator.truth, operator.not_):
        return _truth(unit, function, given)
    _refuse_if_unlike_python(function, plain)
    if function in COMPARISONS:
        return _decided(unit, _compare, function, given)
    if function is operator.contains and isinstance(given[0], SequenceType | types.BaseTuple | types.List):
        return _contains(unit, given)
    if function is list and isinstance(given[0], SequenceType | types.IteratorType | types.RangeType):
        return unit.call(library.to_list, given)
    arithmetic = function in _BINARY or function in _IN_PLACE or function in _UNARY or function in _ROUNDING
    in_math = getattr(function, "__module__", None) == "math"
    if arithmetic or in_math or function in (float, pow, divmod, operator.pos):
        return _decided(unit, _arithmetic, function, given)
    return None


def _refuse_if_unlike_python(function: Function, plain: tuple[Type, ...]) -> None:
    """Raises for the operations that Numba would compile, but with another result than Python's."""
    if function in (operator.is_, operator.is_not) and all(map(is_always_number, plain)) and plain != (BOOL, BOOL):
        raise Uncompilable("`is` between numbers does not compile: use ==")
    if function in (str, repr, format, hash, print, id):
        allowed = (INT, types.unicode_type, FLOAT, BOOL) if function is print else (INT, types.unicode_type)
        if not all(typ in allowed for typ in plain):
            raise Uncompilable(f"{function.__name__}() of anything but an int does not compile")
    if function is isinstance and (isinstance(plain[0], EitherType) or plain[0] == OPAQUE):
        raise Uncompilable("isinstance() does not compile here")


def out_of_place(function: Function) -> Function:
    """Returns `+` for `+=` and so on, which are the same for numbers."""
    return _IN_PLACE.get(function, function)


def _decided(
    unit: Compilation, make: Callable[..., Rule | None], function: Function, given: tuple[Type, ...]
) -> Rule | None:
    """Calls `make` for each type of number that the operands can be."""
    if not any(isinstance(typ, EitherType) for typ in given):
        return make(unit, function, given)
    function = out_of_place(function)
    return unit.by_type(given, lambda decided: make(unit, function, decided) or unit.numbas(function, decided))


def _sorted(unit: Compilation, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
    """Compiles `sorted`. The key `library.same`, which is the default of `list.sort`, is dropped."""
    if "key" in keywords and getattr(keywords["key"], "function", None) is not library.same:
        return unit.call(library.in_order_by, given, keywords)
    others = {name: typ for name, typ in keywords.items() if name != "key"}
    positions = [0, *(1 + list(keywords).index(name) for name in others)]
    return taking(positions, unit.call(library.in_order, given, others))


def _extreme(unit: Compilation, least: bool, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
    """Compiles `min` if `least` is true, and else `max`."""
    if len(given) == 1:
        chosen = library.extreme_or if "default" in keywords else library.extreme
        return unit.call(chosen, given, keywords, first=operator.lt if least else operator.gt)
    pair = "smaller" if least else "larger"
    names = [f"x{i}" for i in range(len(given))]
    if keywords:
        text = f"{'min' if least else 'max'}(({', '.join(names)}), key=key)"
        return unit.call(unit.written(", ".join([*names, "key"]), text), given, keywords)
    text = names[0]
    for name in names[1:]:
        text = f"{pair}({text}, {name})"
    return unit.call(unit.written(", ".join(names), text), given)


def _truth(unit: Compilation, function: Function, given: tuple[Type, ...]) -> Rule | None:
    """Compiles `bool(x)`, `not x` or the test of a condition."""
    (typ,) = given
    if function is operator.not_:
        return None if is_number(typ) else unit.call(library.falsehood, given)
    if isinstance(typ, EitherType | NumpyScalar):
        return cast_rule(typ, BOOL)
    if typ == OPAQUE:
        return failing(BOOL, TypeError, NOT_A_NUMBER)
    if isinstance(typ, types.Optional):
        return unit.call(library.truth_if_present, given)
    if isinstance(typ, ViewType) and hasattr(typ.cls, "__len__"):
        return unit.call(library.not_empty, given)
    return constant_rule(True) if isinstance(typ, ViewType) else None


def _contains(unit: Compilation, given: tuple[Type, ...]) -> Rule:
    if isinstance(given[0], types.BaseTuple):
        tests = " or ".join(f"items[{i}] == wanted" for i in range(len(given[0]))) or "False"
        return unit.call(unit.written("items, wanted", tests), given)
    return unit.call(library.contains, given)


def _on_present_values(unit: Compilation, function: Function, given: tuple[Type, ...]) -> Rule:
    """Applies a function to values that may be None, and raises if one is."""
    names = [f"x{i}" for i in range(len(given))]
    text = f"function({', '.join(f'present({name})' for name in names)})"
    return unit.call(unit.written(", ".join(["function", *names]), text), given, first=function)


def _compare(unit: Compilation, function: Function, given: tuple[Type, ...]) -> Rule | None:
    a, b = plain = tuple(map(types.unliteral, given))
    symbol = COMPARISONS[function]
    equality = symbol in ("==", "!=")
    if all(isinstance(typ, types.StringLiteral) for typ in given):
        return constant_rule(bool(function(*(typ.literal_value for typ in given))))
    if any(isinstance(typ, types.Optional | types.NoneType) for typ in given):
        if not equality:
            return _on_present_values(unit, function, given)
        if types.none in given:
            return unit.call(unit.written("a, b", "a is b" if symbol == "==" else "a is not b"), given)
        return unit.call(library.equal_if_present if symbol == "==" else library.unequal, given)
    if a == b == OPAQUE:
        return Rule(BOOL, lambda context, builder, values: builder.icmp_signed(symbol, *values))
    if OPAQUE in plain:
        raise Uncompilable("an id that is no integer is compared with a value: make that a vf.Id parameter")
    if isinstance(a, types.BaseTuple) and isinstance(b, types.BaseTuple):
        text = str(function(len(a), len(b)))  # the first members that differ decide, and failing those the lengths
        for i in reversed(range(min(len(a), len(b)))):
            text = f"(a[{i}] {symbol} b[{i}] if a[{i}] != b[{i}] else {text})"
        return unit.call(unit.written("a, b", text), given)
    return _compare_numbers(unit, function, given) if is_number(a) and is_number(b) else None


def _compare_numbers(unit: Compilation, function: Function, given: tuple[Type, ...]) -> Rule | None:
    """Compares exactly, where Numba would first round an int to a float."""
    a, b = plain = tuple(map(types.unliteral, given))
    if types.uint64 in plain and a != b:
        raise Uncompilable("a uint64 is compared with another type: wrap that in np.uint64()")
    if types.float32 in plain and a != b:
        raise Uncompilable("an item of a float32 array is compared with another type: wrap it in float()")
    if all(isinstance(typ, types.Float) for typ in plain) or all(map(is_whole, plain)):
        return None
    if any(isinstance(typ, types.IntegerLiteral) and abs(typ.literal_value) < library.EXACT_INTS for typ in given):
        return converting(given, (FLOAT, FLOAT), unit.numbas(function, (FLOAT, FLOAT)))
    return unit.call(library.compare_either, given, first=function)


def _arithmetic(unit: Compilation, function: Function, given: tuple[Type, ...]) -> Rule | None:
    """Compiles an arithmetic operator, a conversion of a number, or a function of `math`."""
    plain = tuple(map(types.unliteral, given))
    if any(isinstance(typ, types.Optional) for typ in plain):
        return _on_present_values(unit, function, given)
    if OPAQUE in plain:
        return failing(INT, TypeError, NOT_A_NUMBER)
    if not all(map(is_number, plain)):
        lists = [typ.dtype for typ in plain if isinstance(typ, types.List)]
        if len(set(lists)) > 1:
            raise Uncompilable("lists of different types are joined")
        return None
    function = operator.pow if function is pow else out_of_place(function)
    if function is float:
        return cast_rule(given[0], FLOAT)
    if function is int and is_whole(plain[0]):
        return convert_int(given[0], INT, library.OVERFLOW)
    narrow = [typ for typ in plain if typ not in (INT, FLOAT, BOOL)]
    if narrow and function not in {*_PARTIAL, *_TOTAL, *_ROUNDING, math.gcd}:
        return _numpy_arithmetic(unit, function, given, narrow[0])
    if function in _TOTAL:
        floats = (FLOAT,) * len(given)
        return converting(given, floats, unit.numbas(function, floats))
    if function is math.gcd and len(given) == 2 and all(map(is_whole, plain)):
        return converting(given, (INT, INT), unit.call(library.common_divisor, (INT, INT)))
    if function is math.log and len(given) == 2:
        return unit.call(library.logarithm, given)
    if function in _PARTIAL:
        return unit.call(library.in_domain if len(given) == 1 else library.both_in_domain, given, first=function)
    if function is divmod:
        return unit.call(library.divide_with_rest, given)
    if function is round and len(given) == 2 and _is_digit_count(given[1]):
        return unit.call(library.round_to, given)
    if len(given) == 1:
        return _unary(unit, function, plain[0])
    if function in _BINARY and len(given) == 2:
        return _binary(unit, function, given)
    raise Uncompilable(f"{function.__name__}() with these arguments does not compile")


def _is_digit_count(typ: Type) -> bool:
    return isinstance(typ, types.IntegerLiteral) and 0 <= typ.literal_value <= _MOST_DIGITS


def _numpy_arithmetic(unit: Compilation, function: Function, given: tuple[Type, ...], typ: Type) -> Rule | None:
    """Compiles arithmetic on two uint64s, which wrap, or two float32s, which round, as in NumPy.

    Any other mix with one of NumPy's narrow types is refused, as it follows rules that Numba lacks.
    """
    literal = [t.literal_value for t in given if isinstance(t, types.IntegerLiteral)]
    alike = all(t == typ or isinstance(t, types.IntegerLiteral) for t in given)
    shifts = function in (operator.lshift, operator.rshift)
    if typ == types.uint64 and function in _BINARY - {operator.pow, operator.truediv} and alike:
        if min(literal, default=0) >= 0 and (not shifts or (literal and literal[-1] < 64)):
            return converting(given, (typ, typ), unit.numbas(function, (typ, typ)))
    elif typ == types.float32 and alike and function in _OVERFLOWING:
        return converting(given, (typ, typ), unit.numbas(function, (typ, typ)))
    wrapper = "float" if isinstance(typ, types.Float) else "int"
    raise Uncompilable(f"this arithmetic on a NumPy {typ} does not compile: wrap the value in {wrapper}()")


def _unary(unit: Compilation, function: Function, typ: Type) -> Rule | None:
    if function not in _ROUNDING and function not in _UNARY and function is not operator.pos:
        raise Uncompilable(f"math.{function.__name__}() does not compile")
    if is_whole(typ):
        return converting((typ,), (INT,), unit.call(_UNARY.get(function, library.same), (INT,)))
    if function in _ROUNDING:
        return converting((typ,), (FLOAT,), unit.call(library.to_int, (FLOAT,), first=function))
    return None


def _binary(unit: Compilation, function: Function, given: tuple[Type, ...]) -> Rule | None:
    """Compiles an operator on two of Python's numbers. It raises where an int would not fit 64 bits."""
    plain = tuple(map(types.unliteral, given))
    if FLOAT in plain:
        power = function is operator.pow
        floats = (FLOAT, FLOAT)
        rule = unit.call(library.float_power, floats) if power else unit.numbas(function, floats)
        return converting(given, floats, rule)
    if function in _BITWISE and plain == (BOOL, BOOL):
        return None
    ints = (INT, INT)
    if function in _OVERFLOWING:
        rule = Rule(INT, lambda context, builder, values: _checked(context, builder, function, values))
    elif function is operator.pow:
        natural = isinstance(given[1], types.IntegerLiteral) and given[1].literal_value >= 0
        rule = unit.call(library.whole_power if natural else library.int_power, ints)
    elif function is operator.truediv:
        rule = unit.call(library.divide, ints)
    elif function in _BITWISE or function is operator.mod:
        rule = unit.numbas(function, ints)
    else:
        shifts: dict[Function, Function] = {operator.lshift: library.shift_left, operator.rshift: library.shift_right}
        rule = unit.call(shifts.get(function, library.floor_divide), ints, first=function)
    return converting(given, ints, rule)


def _checked(context: Context, builder: Builder, function: Function, values: list[Value]) -> Value:
    """Emits a sum, a difference or a product of ints that raises on overflow."""
    outcome = getattr(builder, f"{_OVERFLOWING[function]}_with_overflow")(*values)
    fail_if(context, builder, builder.extract_value(outcome, 1), OverflowError, library.OVERFLOW)
    return builder.extract_value(outcome, 0)


def may_hold_nan(typ: Type) -> bool:
    """Tells whether a value of this type can be a float, or have one in it."""
    return any(map(is_float, nested_types(typ)))
