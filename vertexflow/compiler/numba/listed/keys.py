"""The keys of a program's dicts and sets.

Numba's dict compares keys by their bytes, which tells 0.0 from -0.0, NumPy's 1 from Python's, and tuples by their
padding. Any key but the plainest is therefore held in a `Key`, which hashes and compares by value.
"""

import operator
from collections.abc import Callable

from llvmlite import ir as ll
from numba.core import cgutils, types, typing
from numba.core.datamodel import DataModelManager, models
from numba.core.imputils import lower_cast
from numba.core.pythonapi import _BoxContext
from numba.extending import box, intrinsic, overload, overload_method, register_model

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.either import dispatch, is_always_number, members_of
from vertexflow.compiler.numba.listed.operands import memberwise
from vertexflow.compiler.numba.native_types import FLOAT, I64, INT, OPAQUE, TEXT, describe, pack
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, cast_rule, keep, preparing
from vertexflow.compiler.numba.scalars import dtype_of, is_float, is_number, is_whole


class Key(types.Hashable):  # type: ignore[misc]
    """The type of a key that is hashed and compared by the value of its `inner` type."""

    def __init__(self, inner: Type) -> None:
        self.inner = inner
        super().__init__(f"key({inner})")


@register_model(Key)
class _KeyModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, typ: Key) -> None:
        super().__init__(manager, typ, [("inner", typ.inner)])

    def contains_nrt_meminfo(self) -> bool:
        """Claims that the key holds references, as only then does Numba's dict call `==` for it."""
        return True


def _is_plain(typ: Type) -> bool:
    """Tells whether two such keys are equal just when their bytes are."""
    return all(map(_is_plain, typ)) if isinstance(typ, types.BaseTuple) else typ in (INT, OPAQUE, TEXT)


def wrapped(typ: Type) -> Type:
    """Returns the type in which a container holds such keys. Raises `Uncompilable` if no one type can compare them."""
    _by_value(typ)  # for its refusal
    return typ if _is_plain(typ) or typ == types.unicode_type else Key(typ)


def unwrapped(typ: Type) -> Type:
    """Returns the type of a key, or of a pair with one, as the program sees it."""
    if isinstance(typ, types.BaseAnonymousTuple):
        return types.Tuple([unwrapped(member) for member in typ])
    return typ.inner if isinstance(typ, Key) else typ


def _by_value(typ: Type) -> Type:
    """Returns a type of Numba's own in which such keys are equal just when they are in Python."""
    if isinstance(typ, types.BaseTuple):
        return types.Tuple([_by_value(member) for member in typ])
    members = members_of(typ)
    if not is_number(members[0]) or members == (types.uint64,):
        return members[0]
    if all(map(is_float, members)):
        return FLOAT
    if all(map(is_whole, members)) and types.uint64 not in members:
        return INT
    raise Uncompilable(f"the keys of a dict or a set are {describe(typ)}: keep them to one type")


def is_exact(given: Type, held: Type) -> bool:
    """Tells whether `nearest` keeps the value of every such key."""
    held = unwrapped(held)
    if isinstance(given, types.BaseTuple) and isinstance(held, types.BaseTuple):
        return all(map(is_exact, given, held))
    return isinstance(given, types.StringLiteral) or set(members_of(given)) <= set(members_of(held))


def nearest(given: Type, held: Type) -> Rule:
    """Makes a rule that converts a key to the container's type. If that changes its value, it is not in there."""
    if isinstance(held, Key):
        return preparing([nearest(given, held.inner)], cast_rule(held.inner, held))
    if isinstance(given, types.BaseTuple) and isinstance(held, types.BaseTuple) and len(given) == len(held):
        return memberwise([nearest(*pair) for pair in zip(given, held, strict=True)], held)
    if given == held or (isinstance(given, types.StringLiteral) and held in (TEXT, types.unicode_type)):
        return cast_rule(given, held)
    if not (is_always_number(given) and is_always_number(held)):
        raise Uncompilable(f"{describe(given)} is looked for among keys that are {describe(held)}")
    return _nearest_number(given, held)


def _nearest_number(given: Type, held: Type) -> Rule:
    """Makes a rule that converts a number to the widest of the types that the container's keys can have."""
    if set(members_of(given)) <= set(members_of(held)):
        return cast_rule(given, held)
    widest = max(members_of(held), key=lambda member: dtype_of(member).itemsize)
    if len(members_of(given)) > 1:
        return dispatch((given,), 0, lambda decided: nearest(decided[0], held), lambda *results: held)
    if widest == types.uint64 and is_float(given):
        raise Uncompilable("a float is looked for among keys that are uint64")

    def convert(context: Context, builder: Builder, values: list[Value]) -> Value:
        value, source = values[0], given
        if is_whole(widest) and is_float(given):  # a float that no integer can hold has no defined cast
            value, source = context.cast(builder, value, given, FLOAT), INT
            signature = ll.FunctionType(I64, [value.type])
            saturated = cgutils.get_or_insert_function(builder.module, signature, "llvm.fptosi.sat.i64.f64")
            value = builder.call(saturated, [value])
        return context.cast(builder, context.cast(builder, value, source, widest), widest, held)

    return Rule(held, convert)


@lower_cast(types.Any, Key)  # type: ignore[untyped-decorator]
def _wrap(context: Context, builder: Builder, source: Type, target: Key, value: Value) -> Value:
    return pack(context, builder, target, [context.cast(builder, value, source, target.inner)])


@lower_cast(Key, types.Any)  # type: ignore[untyped-decorator]
def _unwrap(context: Context, builder: Builder, source: Key, target: Type, value: Value) -> Value:
    return context.cast(builder, builder.extract_value(value, 0), source.inner, target)


@box(Key)  # type: ignore[untyped-decorator]
def _box(typ: Key, value: Value, boxer: _BoxContext) -> Value:
    return boxer.box(typ.inner, boxer.builder.extract_value(value, 0))


@intrinsic  # type: ignore[untyped-decorator]
def _value_of(typing_context: typing.Context, key: Key) -> tuple[typing.Signature, Callable[..., Value]]:
    """Returns, in compiled code, what a key holds as the type that `_by_value` names."""
    plain = _by_value(key.inner)

    def code(context: Context, builder: Builder, signature: typing.Signature, values: list[Value]) -> Value:
        return keep(context, builder, plain, context.cast(builder, values[0], key, plain))

    return plain(key), code


# Numba wants the same signature, annotations included, of an overload and of the function that it returns.
overload_method(Key, "__hash__")(lambda key: lambda key: hash(_value_of(key)))
overload(operator.eq)(
    lambda a, b: (lambda a, b: _value_of(a) == _value_of(b)) if isinstance(a, Key) and a == b else None
)
