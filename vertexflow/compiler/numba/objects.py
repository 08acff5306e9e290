"""Attributes, items, construction and iteration for frames and views."""

import inspect
import operator
import types as pytypes
from typing import Any

from llvmlite import ir as ll
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin

from vertexflow.compiler import frames, intrinsics, library
from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba import broadcasts, cells, polling, rewrites
from vertexflow.compiler.numba.compilation import Compilation, compilation_of
from vertexflow.compiler.numba.either import members_of
from vertexflow.compiler.numba.native_types import (
    BOOL,
    FLOAT,
    I64,
    INT,
    Constant,
    CursorType,
    FrameType,
    Pointer,
    Routine,
    SequenceType,
    ViewType,
    pack,
    view_type,
)
from vertexflow.compiler.numba.rules import Rule, constant_rule, converting, fail_if, keep
from vertexflow.compiler.numba.scalars import is_whole, machine, widened
from vertexflow.model import combiners

_ABSENT = object()


def _bound(function: Any, owner: Any, position: int = 0) -> Rule:
    typ = Routine(function, owner)
    return Rule(typ, lambda c, b, values: keep(c, b, typ, pack(c, b, typ, [values[position]])))


def get_attribute(unit: Compilation, owner: Any, name: str) -> Rule | None:
    if isinstance(owner, types.Optional) and isinstance(owner.type, ViewType | types.BaseNamedTuple):
        return unit.call(unit.written("x", f"present(x).{name}"), (owner,))
    if isinstance(owner, types.List) and name == "sort" and unit.dialect is not Dialect.PROGRAM and owner.is_precise():
        return _bound(library.sort_in_place, owner)
    if isinstance(owner, types.Module):
        return unit.constant(getattr(owner.pymod, name)) if unit.dialect is Dialect.PROGRAM else None
    if isinstance(owner, types.BaseNamedTuple) and name in owner.fields:
        position = owner.fields.index(name)
        return Rule(
            owner[position], lambda c, b, values: keep(c, b, owner[position], b.extract_value(values[0], position))
        )
    if isinstance(owner, types.BaseNamedTuple):
        owner_class = owner.instance_class
    elif isinstance(owner, FrameType | ViewType):
        owner_class, member = owner.cls, owner.members.get(name)
        if isinstance(member, Constant):
            return unit.constant(member.value)
        if member is not None and isinstance(owner, FrameType):
            return Rule(member, lambda c, b, values: cells.load_member(b, owner, values[0], name))
        if member is not None:
            position = list(owner.members).index(name)
            return Rule(member, lambda c, b, values: keep(c, b, member, b.extract_value(values[0], position)))
    else:
        return None
    found = inspect.getattr_static(owner_class, name, _ABSENT)
    if issubclass(owner_class, frames.NativeColumn) and name == "check":
        return _bound(frames.NativeColumn.check, owner)
    if isinstance(found, property):
        return unit.call(found.fget, (owner,))
    if isinstance(found, pytypes.FunctionType) and not name.startswith("_replace"):
        return _bound(found, owner)
    if found is _ABSENT and issubclass(owner_class, frames.View) and not owner_class.stands_in:
        raise Uncompilable(owner_class.unknown(name), mistake=True)
    if found is _ABSENT or isinstance(found, classmethod | pytypes.FunctionType):
        owner_name = "a parameter's " if getattr(owner_class, "stands_in", False) else f"{owner_class.__name__}."
        raise Uncompilable(f"{owner_name}{name} does not compile")
    return unit.constant(found.__func__ if isinstance(found, staticmethod) else found, name)


def set_attribute(unit: Compilation, owner: Any, name: str, given: Any) -> Rule | None:
    if isinstance(owner, FrameType):
        assert owner.is_counter(name), name

        def code(context: Any, builder: Any, values: list[Any]) -> None:
            address = cells.member_address(builder, owner, values[0], name)
            builder.store(context.cast(builder, values[1], given, INT), address)

        return Rule(types.none, code)
    if isinstance(owner, ViewType):
        found = inspect.getattr_static(owner.cls, name, None)
        if not (isinstance(found, property) and found.fset):
            raise Uncompilable(owner.cls.unknown(name), mistake=True)
        return unit.call(found.fset, (owner, given))
    return None


def _is_column(typ: Any) -> bool:
    return isinstance(typ, FrameType) and issubclass(typ.cls, frames.NativeColumn)


def _item_rule(unit: Compilation, given: tuple[Any, ...]) -> Rule | None:
    """`owner[index]`, or with a third type `owner[index] = value`."""
    owner, index, *stored = given
    if isinstance(owner, SequenceType) and not stored:
        if isinstance(index, types.Optional):
            return unit.call(unit.written("items, index", "items[present(index)]"), given)
        if not all(is_whole(member) and member != types.uint64 for member in members_of(index)):
            raise Uncompilable("edges and messages compile with an int as index: use list() to slice them")
        return converting(given, (owner, INT), unit.call(frames.item_of, (owner, INT)))
    if isinstance(owner, ViewType) and hasattr(owner.cls, "__getitem__") and not stored:
        return unit.call(owner.cls.__getitem__, given)
    if isinstance(owner, Pointer):
        if stored:
            rule = Rule(
                types.none,
                lambda c, b, values: cells.store_item(c, b, owner, values[0], values[1], values[2], stored[0]),
            )
        else:
            rule = Rule(widened(owner.item), lambda c, b, values: cells.load_item(c, b, owner, *values))
        return converting(given, (owner, INT, *stored), rule)
    if _is_column(owner):
        typ = cells.value_type(owner)
        if not stored:
            rule = Rule(typ, lambda c, b, values: keep(c, b, typ, cells.Place(c, b, owner, *values).load()))
            return converting(given, (owner, INT), rule)
        rule = Rule(types.none, lambda c, b, values: cells.Place(c, b, owner, *values[:2]).store(values[2]))
        # Arrays that differ only in being writable have one form in the machine.
        alike = unit.context.get_value_type(stored[0]) == unit.context.get_value_type(typ)
        return converting(given, (owner, INT, stored[0] if alike else typ), rule)
    return None


def rule_for(unit: Compilation, function: Any, given: tuple[Any, ...], keywords: dict[str, Any]) -> Rule | None:
    owner: Any = given[0] if given else None
    if function is operator.getitem or function is operator.setitem:
        return _item_rule(unit, given)
    if function in (len, operator.contains) and isinstance(owner, ViewType):
        method = getattr(owner.cls, f"__{function.__name__}__", None)
        return unit.call(method, given) if method else None
    if isinstance(function, type) and issubclass(function, frames.View):
        typ = view_type(function, tuple(map(types.unliteral, given)))
        return Rule(typ, lambda c, b, values: keep(c, b, typ, pack(c, b, typ, values)))
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
        return _named_tuple(unit, function, given, keywords)
    if function is getattr and isinstance(given[1], types.StringLiteral) and len(given) == 2:
        return unit.call(unit.written("x, name", f"x.{given[1].literal_value}"), given)
    if function is frames.NativeColumn.check:
        return cells.check_rule(unit, *given)
    if function is cells.new_array or function is cells.set_array_item:
        return cells.array_rule(unit, function, given)
    if function is intrinsics.no_array:
        typ = cells.value_type(owner)
        return Rule(typ, lambda context, builder, values: context.get_constant_null(typ))
    if function is intrinsics.prefetch or function is intrinsics.prefetch_to_write:
        hint = Rule(
            types.none, lambda c, b, values: cells.prefetch(c, b, owner, function is not intrinsics.prefetch, *values)
        )
        return converting(given, (owner, INT), hint)
    if function is intrinsics.compare_and_swap:
        return converting(
            given, (owner, INT, INT, INT), Rule(BOOL, lambda c, b, values: cells.replace(c, b, owner, *values))
        )
    if function is intrinsics.check_interrupts:
        return Rule(types.none, lambda context, builder, values: polling.check_interrupts(context, builder))
    if function is intrinsics.can_hold:
        return cells.key_rule(unit, *given)
    if function is intrinsics.rank_of:
        return Rule(INT, lambda context, builder, values: values[0])
    if function is intrinsics.digest:
        return cells.digest_rule(owner)
    if function is intrinsics.call_back:
        pointer = ll.FunctionType(I64, []).as_pointer()
        return Rule(INT, lambda c, builder, values: builder.call(builder.inttoptr(values[0], pointer), []))
    if function is broadcasts.offer:
        method = getattr(getattr(owner, "cls", None), f"_offer_{given[2].literal_value}", None)
        if method is None or (not _is_double(given[1]) and given[2].literal_value != "same"):
            return constant_rule(False)
        return unit.call(method, given[:2])
    if function is rewrites.bind:
        return _bound(given[0].function, given[1], position=1)
    if function is rewrites.check_assigned:
        message = given[1].literal_value
        return Rule(types.none, lambda c, b, values: fail_if(c, b, b.not_(values[0]), UnboundLocalError, message))
    if function is combiners.add:
        return _add(unit, given)
    if function is combiners.plain:
        wide = FLOAT if isinstance(owner, types.Float) else INT
        return converting(given, (wide,), Rule(wide, lambda context, builder, values: values[0]))
    return None


def _is_double(typ: Any) -> bool:
    return all(machine(member) == FLOAT for member in members_of(typ))


def _named_tuple(unit: Compilation, cls: Any, given: tuple[Any, ...], keywords: dict[str, Any]) -> Rule:
    build = unit.written(", ".join(cls._fields), f"({', '.join(cls._fields)},)", tuple(cls._field_defaults.values()))
    rule = unit.call(build, given, keywords)
    members = [unit.stored(member) for member in rule.result]
    typ = types.BaseTuple.from_types(members, cls)

    def code(context: Any, builder: Any, values: list[Any]) -> Any:
        items = cgutils.unpack_tuple(builder, rule.code(context, builder, values))
        casts = zip(items, rule.result, members, strict=True)
        return context.make_tuple(builder, typ, [context.cast(builder, *cast) for cast in casts])

    return Rule(typ, code)


def _add(unit: Compilation, given: tuple[Any, ...]) -> Rule:
    if isinstance(given[0], types.BaseTuple):
        sums = ", ".join(f"add(a[{i}], b[{i}])" for i in range(len(given[0])))
        rule = unit.call(unit.written("add, a, b", f"({sums},)"), given, first=combiners.add)
    elif isinstance(given[0], types.Array):
        rule = unit.call(combiners.add_arrays, given)
    else:
        rule = unit.call(library.plus, given)
    return rule._replace(result=given[0])


unit_of: Any = compilation_of


@lower_builtin("getiter", SequenceType)  # type: ignore[untyped-decorator]
def _start(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
    (typ,) = signature.args
    count = compilation_of(context).call(typ.cls.__len__, (typ,)).code(context, builder, values)
    members = [values[0], count, cgutils.alloca_once_value(builder, I64(0))]
    return pack(context, builder, signature.return_type, members)


@lower_builtin("iternext", CursorType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.NEW)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, signature: Any, values: list[Any], result: Any) -> None:
    typ = signature.args[0].sequence
    items, count, cursor = (builder.extract_value(values[0], i) for i in range(3))
    position = builder.load(cursor)
    more = builder.icmp_signed("<", position, count)
    result.set_valid(more)
    builder.store(builder.add(position, I64(1), flags=["nsw"]), cursor)
    with builder.if_then(more):
        result.yield_(compilation_of(context).call(typ.cls._at, (typ, INT)).code(context, builder, [items, position]))
