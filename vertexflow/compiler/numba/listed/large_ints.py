"""Constants from 2**63 to 2**64 - 1, such as a hash's multiplier, which compile only where they become a uint64."""

from dataclasses import dataclass

from numba.core import types
from numba.core.imputils import lower_constant

from vertexflow.compiler.numba.native_types import I64, primitive_model
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value


@dataclass(frozen=True)
class LargeInt:
    """Stands in the IR for such a constant, which Numba would take for a uint64."""

    value: int


class _LargeType(types.Type):  # type: ignore[misc]
    """The type of a `LargeInt`. Only entries with an operand of the kind `large` take it."""


LARGE = _LargeType("an int beyond 64-bit integers")
primitive_model(_LargeType, lambda typ: I64)


def is_large(value: object) -> bool:
    """Tells whether a value is an int that a uint64 can hold and an int64 cannot."""
    return type(value) is int and 2**63 <= value < 2**64


def as_uint64(typ: Type) -> Rule:
    """Makes a rule that reads a large constant as a uint64, which has the same bits."""
    return Rule(types.uint64, lambda context, builder, values: values[0])


@lower_constant(_LargeType)  # type: ignore[untyped-decorator]
def _constant(context: Context, builder: Builder, typ: Type, constant: LargeInt) -> Value:
    return I64(constant.value)
