"""The listed operations on single values: Python's numbers, NumPy's scalars, ids and None."""

import operator

import numpy as np
from numba.core import types

from vertexflow.compiler import library
from vertexflow.compiler.numba import operations
from vertexflow.compiler.numba.listed import array_library, elementwise, patterns
from vertexflow.compiler.numba.listed.operands import DTYPES
from vertexflow.compiler.numba.listed.table import Call, again, by, by_numba, each, listed, written
from vertexflow.compiler.numba.listed.ufuncs import UFUNCS, NoLoop, conversion, item_type, loop_for
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, I64, INT
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    cast_rule,
    constant_rule,
    converting,
    failing,
)
from vertexflow.compiler.numba.scalars import as_python, convert_int, machine, scalar_of
from vertexflow.compiler.numba.value_types import WIDE
from vertexflow.model.identity import NOT_A_NUMBER

ARITHMETIC = "+ - * / // % ** << >> & | ^"
UNSIGNED_ARITHMETIC = "+ - * // % & | ^"
ORDER = "< <= > >="
EQUALITY = "== !="


def as_in_kernel(call: Call) -> Rule:
    """Compiles an operation as in a kernel, where `operations.py` gives it Python's meaning."""
    rule = operations.rule_for(call.compilation, call.function, call.positional, call.keywords)
    return rule or call.compilation.numbas(operations.out_of_place(call.function), call.given)


def ufunc(call: Call) -> Rule:
    """Compiles a ufunc, or the operator that stands for it, for scalars and for arrays."""
    try:
        wanted, rule = loop_for(
            call.compilation, UFUNCS.get(call.function, call.function), list(map(item_type, call.given))
        )
    except NoLoop as refusal:
        return failing(call.given[0], TypeError, str(refusal))
    return elementwise.mapped(call.given, wanted, rule)


def _as_item(typ: Type) -> Rule:
    """Makes a rule that turns a NumPy scalar into Python's number, as its method `item` does."""
    return convert_int(typ, INT, library.OVERFLOW) if as_python(typ) == INT else cast_rule(typ, as_python(typ))


def _on_item(call: Call) -> Rule:
    """Applies a function to the Python number that a NumPy scalar stands for."""
    return call.prepared([_as_item(typ) for typ in call.given], again)


def _constructed(call: Call) -> Rule:
    """Compiles a call of one of NumPy's scalar types, such as `np.int8(x)`."""
    return conversion(call.given[0], scalar_of(np.dtype(call.function)))


def _bit_count(call: Call) -> Rule:
    """Compiles `bit_count`, which counts the ones of a number's absolute value."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        is_negative = builder.icmp_signed("<", values[0], I64(0))
        return builder.ctpop(builder.select(is_negative, builder.neg(values[0]), values[0]))

    return converting(call.given, (INT,), Rule(INT, code))


def _is_none(call: Call) -> Rule:
    """Compiles a comparison with None, whose outcome the types tell."""
    both = all(typ == types.none for typ in call.given)
    return constant_rule(both if call.function in (operator.is_, operator.eq) else not both)


def _is_flag(call: Call) -> Rule:
    """Compiles `x is True` and the like. No number is `True` or `False` but Python's own two bools."""
    if all(types.unliteral(typ) == BOOL for typ in call.given):
        return call.written("a == b" if call.function is operator.is_ else "a != b")
    return constant_rule(call.function is operator.is_not)


def _on_machine_types(call: Call) -> Rule:
    """Takes Numba's own code, after turning literals and NumPy's scalars into the types that it knows."""
    plain = call.with_types(*map(machine, call.given))
    return converting(call.given, plain.given, by_numba()(plain))


OPERATIONS = [
    # Python's numbers
    *listed(
        as_in_kernel,
        each("number {} number", f"{ARITHMETIC} {ORDER} {EQUALITY}"),
        each("number {}= number", ARITHMETIC),
        each("{}number", "- + ~"),
        each("{}(number)", "abs int float round math.floor math.ceil math.trunc"),
        each("{}(number, number)", "pow divmod"),
        "round(number, digits)",
        each("math.{}(real)", f"{operations.PARTIAL} {operations.TOTAL}"),
        each("math.{}(real, real)", "pow log copysign atan2"),
        "math.gcd(integer, integer)",
    ),
    *listed(by(library.hypotenuse), "math.hypot(real, real)"),
    *listed(_bit_count, "integer.bit_count()"),
    *listed(by(library.number_hash), "hash(integer)", python_accepts_none=True),
    # NumPy's scalars, alone or with Python's numbers
    *listed(
        ufunc,
        each("scalar {} scalar", f"{ARITHMETIC} {ORDER} {EQUALITY}"),
        each("scalar {}= scalar", ARITHMETIC),
        each("{}scalar", "- + ~"),
        "abs(scalar)",
        "pow(scalar, scalar)",
    ),
    *listed(by(library.divide_with_rest), "divmod(scalar, scalar)"),
    *listed(lambda call: cast_rule(call.given[0], FLOAT), "float(scalar)"),
    *listed(lambda call: cast_rule(call.given[0], WIDE), "int(unsigned_scalar)"),
    *listed(_on_item, "int(scalar)", each("{}(numpy_float)", "round math.floor math.ceil"), "round(integer)"),
    *listed(written("math.floor(float(a))"), "math.floor(whole)"),
    *listed(written("math.ceil(float(a))"), "math.ceil(whole)"),
    *listed(by(array_library.rounded), "round(numpy_float, digits)"),
    *listed(lambda call: _as_item(call.given[0]), "numpy_scalar.item()"),
    *listed(_constructed, [f"np.{dtype.name}(scalar)" for dtype in DTYPES]),
    *listed(again, "np.uint64(large)", each("unsigned {} large", f"{UNSIGNED_ARITHMETIC} {ORDER} {EQUALITY}")),
    *listed(again, each("large {} unsigned", "+ - * & | ^"), each("unsigned {}= large", UNSIGNED_ARITHMETIC)),
    # Truth, identity and type
    *listed(lambda call: cast_rule(call.given[0], BOOL), "bool(scalar)"),
    *listed(lambda call: constant_rule(False), "bool(none)"),
    *listed(as_in_kernel, "bool(view)"),
    *listed(by(library.falsehood), "not value"),
    *listed(_is_none, "value is none", "value is not none", "none is value", "none is not value"),
    *listed(_is_none, each("single {} none", EQUALITY), each("none {} single", EQUALITY)),
    *listed(_is_flag, "scalar is flag", "scalar is not flag"),
    *listed(patterns.is_instance, "isinstance(value, classes)"),
    # Ids
    *listed(as_in_kernel, each("id {} id", f"{ORDER} {EQUALITY}")),
    *listed(
        lambda call: failing(INT, TypeError, NOT_A_NUMBER),
        each("id {} number", ARITHMETIC),
        each("number {} id", ARITHMETIC),
    ),
    *listed(_on_machine_types, "print(*printable)"),
]
