"""Supplies the rules that index, make and loop over the engine's objects: arrays in frames, columns and views.

Named tuples are made here too, as they are the records that columns hold.
"""

import operator
from types import FunctionType
from typing import NamedTuple, cast

from numba.core import cgutils, imputils, types, typing

from vertexflow.compiler import frames
from vertexflow.compiler.numba.column_access import Cell, is_column, value_type
from vertexflow.compiler.numba.compilation import Compilation, compilation_of
from vertexflow.compiler.numba.either import members_of
from vertexflow.compiler.numba.frame_access import Item
from vertexflow.compiler.numba.native_types import (
    I64,
    INT,
    CursorType,
    Pointer,
    SequenceType,
    ViewType,
    cast_members,
    pack,
    view_type,
)
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, converting, keep
from vertexflow.compiler.numba.scalars import is_whole, widened


def rule_for(unit: Compilation, function: object, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule | None:
    """Returns the rule for an operation on one of these objects, or None for any other."""
    if function is operator.getitem:
        return _get_item(unit, given[0], given[1])
    if function is operator.setitem:
        return set_item(unit, given[0], given[1], given[2])
    if (function is len or function is operator.contains) and given and isinstance(given[0], ViewType):
        method = getattr(given[0].cls, "__len__" if function is len else "__contains__", None)
        return unit.call(method, given) if method else None
    if isinstance(function, type) and issubclass(function, frames.View):
        typ = view_type(function, tuple(map(types.unliteral, given)))
        return Rule(typ, lambda c, builder, values: keep(c, builder, typ, pack(c, builder, typ, values)))
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
        return _named_tuple(unit, cast(type[NamedTuple], function), given, keywords)
    if function is getattr and isinstance(given[1], types.StringLiteral) and len(given) == 2:
        return unit.call(unit.written("x, name", f"x.{given[1].literal_value}"), given)
    return None


def _get_item(unit: Compilation, owner: Type, index: Type) -> Rule | None:
    """Returns the rule for `owner[index]`."""
    given = owner, index
    if isinstance(owner, SequenceType):
        if isinstance(index, types.Optional):
            return unit.call(unit.written("items, index", "items[present(index)]"), given)
        if not all(is_whole(member) and member != types.uint64 for member in members_of(index)):
            return None
        rule = unit.call(frames.item_of, (owner, INT))
    elif isinstance(owner, ViewType) and hasattr(owner.cls, "__getitem__"):
        return unit.call(owner.cls.__getitem__, given)
    elif isinstance(owner, Pointer):
        rule = Rule(widened(owner.item), lambda c, builder, values: Item(c, builder, owner, *values).load())
    elif is_column(owner):
        rule = Rule(value_type(unit, owner), lambda c, builder, values: Cell(c, builder, owner, *values).load())
    else:
        return None
    return converting(given, (owner, INT), rule)


def set_item(unit: Compilation, owner: Type, index: Type, value: Type) -> Rule | None:
    """Returns the rule for `owner[index] = value` if the owner is a column or an array in a frame."""
    given = owner, index, value
    if isinstance(owner, Pointer):
        rule = Rule(types.none, lambda c, builder, values: Item(c, builder, owner, *values[:2]).store(values[2], value))
        return converting(given, (owner, INT, value), rule)
    if is_column(owner):
        typ = value_type(unit, owner)
        rule = Rule(types.none, lambda c, builder, values: Cell(c, builder, owner, *values[:2]).store(values[2]))
        # Arrays that differ only in being writable have one form in the machine.
        alike = unit.context.get_value_type(value) == unit.context.get_value_type(typ)
        return converting(given, (owner, INT, value if alike else typ), rule)
    return None


def _named_tuple(unit: Compilation, cls: type[NamedTuple], given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
    """Makes a named tuple, by a function that takes the same arguments and returns a plain one."""
    fields = ", ".join(cls._fields)
    shared = unit.written(fields, f"({fields},)")  # by all classes with these fields, whose defaults may differ
    own = FunctionType(shared.__code__, shared.__globals__, argdefs=tuple(cls._field_defaults.values()))
    plain = unit.call(own, given, keywords)
    typ = types.BaseTuple.from_types([unit.stored(member) for member in plain.result], cls)

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        return cast_members(context, builder, plain.result, typ, plain.code(context, builder, values))

    return Rule(typ, code)


def _start_loop(context: Context, builder: Builder, signature: typing.Signature, values: list[Value]) -> Value:
    """Emits a cursor at the start of a sequence view."""
    (typ,) = signature.args
    count = compilation_of(context).call(typ.cls.__len__, (typ,)).code(context, builder, values)
    members = [keep(context, builder, typ, values[0]), count, cgutils.alloca_once_value(builder, I64(0))]
    return pack(context, builder, signature.return_type, members)


def _step_loop(
    context: Context, builder: Builder, signature: typing.Signature, values: list[Value], step: imputils._IternextResult
) -> None:
    """Emits a step of a cursor, and gives `step` the item, if there is one."""
    typ = signature.args[0].sequence
    items, count, cursor = (builder.extract_value(values[0], member) for member in range(3))
    position = builder.load(cursor)
    more = builder.icmp_signed("<", position, count)
    step.set_valid(more)
    builder.store(builder.add(position, I64(1), flags=["nsw"]), cursor)
    with builder.if_then(more):
        step.yield_(compilation_of(context).call(typ.cls._at, (typ, INT)).code(context, builder, [items, position]))


imputils.lower_builtin("getiter", SequenceType)(_start_loop)
imputils.lower_builtin("iternext", CursorType)(imputils.iternext_impl(imputils.RefType.NEW)(_step_loop))
