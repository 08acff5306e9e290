"""Supplies the rules that check whether a column can hold a value, and that convert the value to the column's kind."""

from collections.abc import Collection

from numba.core import types
from numba.np.arrayobj import _empty_nd_impl

from vertexflow.compiler import intrinsics, library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.frames import NativeColumn
from vertexflow.compiler.numba import packed_rows
from vertexflow.compiler.numba.column_access import Cell, children_of, holds_arrays_in_place, settings_of, value_type
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import EitherType, is_undecided
from vertexflow.compiler.numba.frame_access import load_member
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, INT, OPAQUE, TEXT, FrameType, SequenceType, describe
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
    identity,
    null_rule,
    returning,
    taking,
    then,
)
from vertexflow.compiler.numba.scalars import as_python, convert_int, is_number, is_whole, machine, widened
from vertexflow.compiler.numba.value_types import WIDE, EnumType, FrozenList, NamedId, Unknown, is_programs_own
from vertexflow.compiler.numba.wide_ints import narrowed
from vertexflow.compiler.packing import is_held_by_value
from vertexflow.model.kinds import Ident, Kind, Nullable, Packed, Record, Scalar, Vector


def rule_for(unit: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Returns the rule for a function whose first operand is a column, or None for any other function."""
    if function is NativeColumn.check:
        return _check(unit, *given)
    if function is intrinsics.can_hold:
        return _can_hold(unit, *given)
    if function is intrinsics.no_array:
        return null_rule(value_type(unit, given[0]))
    if function is intrinsics.array_in:
        column = given[0]
        assert holds_arrays_in_place(column)
        load = Rule(
            value_type(unit, column).copy(readonly=False), lambda c, b, values: Cell(c, b, column, *values).load()
        )
        return converting(given, (column, INT), load)
    if function is intrinsics.settle:
        return converting(given, (given[0], INT), _settle(given[0]))
    if function is intrinsics.pack_row:
        pack = Rule(types.none, lambda c, b, values: Cell(c, b, given[0], *values).packed_row().pack_if_kept())
        return converting(given, (given[0], INT), pack)
    if function is new_array:
        typ = value_type(unit, given[0])
        return Rule(typ, lambda c, builder, values: _empty_nd_impl(c, builder, typ, [values[1]])._getvalue())
    if function is set_array_item:
        return _set_array_item(unit, column=given[0], given=given[3])
    return None


def _settle(fields: FrameType) -> Rule:
    def code(context: Context, builder: Builder, values: list[Value]) -> None:
        for name in children_of(fields):
            column = load_member(builder, fields, values[0], name)
            Cell(context, builder, fields.members[name], column, values[1]).settle()

    return Rule(types.none, code)


def copy_to_array(column: NativeColumn, items: Collection[object]) -> object:
    """Returns a new array of these items, for a row of a column of vectors."""
    array = new_array(column, len(items))
    position = 0
    for item in items:
        set_array_item(column, array, position, item)
        position += 1  # noqa: SIM113
    return array


def new_array(column: NativeColumn, length: int) -> object:
    """Returns an unfilled array for a row of a column of vectors. The compiler supplies it."""


def set_array_item(column: NativeColumn, array: object, position: int, item: object) -> None:
    """Sets an item of a `new_array`, checked as a field of the item's kind is. The compiler supplies it."""


def _set_array_item(unit: Compilation, column: FrameType, given: Type) -> Rule:
    typ, settings = value_type(unit, column), settings_of(column)
    assert isinstance(settings.kind, Vector)
    kind, label = settings.kind.item, f"an item of {settings.label}"
    check = unit.by_type((given,), lambda decided: _check_scalar(kind, typ.dtype, decided[0], label))

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        _, array, position, item = values
        data = context.make_array(typ)(context, builder, array).data
        value = context.cast(builder, check.code(context, builder, [item]), check.result, typ.dtype)
        context.pack_value(builder, typ.dtype, value, builder.gep(data, [position]))
        return context.get_dummy_value()

    return Rule(types.none, code)


def _check(unit: Compilation, column: FrameType, given: Type) -> Rule:
    """Compiles `column.check(value)`. It takes apart values that may be None, records and vectors."""
    kind, wanted, operands = settings_of(column).kind, value_type(unit, column), (column, given)
    if isinstance(kind, Packed):
        return taking([1], packed_rows.check_rule(unit, column, given))
    if isinstance(given, EitherType):
        return unit.by_type(operands, lambda decided: _check(unit, *decided))
    if isinstance(kind, Nullable) and given != types.none:
        check = unit.written("column, x", "None if x is None else column.inner.check(present(x))")
        return returning(wanted, unit.call(check, operands))
    if isinstance(given, types.Optional):
        return unit.call(unit.written("column, x", "column.check(present(x))"), operands)
    if isinstance(kind, Record) and isinstance(given, types.BaseTuple) and len(given) == len(wanted):
        members = ", ".join(f"column.{child}.check(x[{i}])" for i, child in enumerate(children_of(column)))
        return unit.call(unit.written("column, x", f"({members},)"), operands)._replace(result=wanted)
    if isinstance(kind, Vector):
        if holds_arrays_in_place(column) and given in (wanted, wanted.copy(readonly=False)):
            # The array need not be copied here, as storing it does that.
            return identity(given, position=1)._replace(result=wanted)
        if isinstance(given, types.BaseTuple) and (uniform := unit.uniform(given)) is not None:
            return converting(operands, (column, uniform), unit.call(copy_to_array, (column, uniform)))
        is_vector = isinstance(given, types.Array) and given.ndim == 1
        if isinstance(given, types.List) and isinstance(given.dtype, Unknown):
            unit.items.resolve(given.dtype, wanted.dtype if wanted.dtype == OPAQUE else widened(wanted.dtype))
        if is_vector or isinstance(given, types.List | FrozenList | SequenceType | types.RangeType):
            return unit.call(copy_to_array, operands)
    return taking([1], _check_whole_value(unit, column, given))._replace(result=wanted)


def _check_whole_value(unit: Compilation, column: FrameType, given: Type) -> Rule:
    """Checks a value that is not to be taken apart. The rule's only operand is the value."""
    settings, wanted = settings_of(column), value_type(unit, column)
    kind, label = settings.kind, settings.label
    if isinstance(kind, Scalar | Ident):
        return _check_scalar(kind, OPAQUE if wanted == OPAQUE else column.members["data"].item, given, label)
    if isinstance(kind, Nullable) or (wanted == TEXT and unit.can_convert(given, TEXT)):
        return cast_rule(given, wanted)
    if wanted == TEXT and given == OPAQUE:
        raise Uncompilable(f"{label} is a str, and is given another vertex's id: declare it as vf.Id")
    if wanted == TEXT and isinstance(given, EnumType) and issubclass(given.cls, str):
        return unit.call(unit.written("x", "x.value"), (given,))
    is_mixed_vector = isinstance(kind, Vector) and isinstance(given, types.BaseTuple)
    if is_mixed_vector or (isinstance(kind, Record) and isinstance(given, FrozenList)):
        raise Uncompilable(f"{label} is {kind}, and is given {describe(given)}: declare the type that it has")
    return _wrong_type(kind, wanted, given, label)


def _check_scalar(kind: Kind, stored: Type, given: Type, label: str) -> Rule:
    """Checks a number or an id, and returns it as it will be read back after it has been held as `stored`."""
    wanted = stored if stored == OPAQUE else widened(stored)
    if stored in (OPAQUE, BOOL) and (OPAQUE if isinstance(given, NamedId) else machine(given)) == stored:
        return cast_rule(given, stored)
    if isinstance(given, EnumType) and issubclass(given.cls, int) and is_held_by_value(given.cls):
        return _check_scalar(kind, stored, INT, label)
    if given == WIDE and stored not in (OPAQUE, BOOL):
        narrow = FLOAT if isinstance(stored, types.Float) else types.uint64 if stored == types.uint64 else INT
        return then(narrowed(narrow, f"too large for {label}"), _check_scalar(kind, stored, narrow, label))
    if isinstance(stored, types.Float) and is_number(given):
        widen = Rule(FLOAT, lambda context, builder, values: context.cast(builder, values[0], stored, FLOAT))
        return converting((given,), (FLOAT,), converting((FLOAT,), (stored,), widen))
    if isinstance(stored, types.Integer) and is_whole(given):
        return returning(wanted, convert_int(given, stored, f"too large for {label}"))
    if stored == OPAQUE and _could_be_id(given):
        raise Uncompilable(f"{label} is given a value that is not typed vf.Id: make it a vf.Id parameter")
    return _wrong_type(kind, wanted, given, label)


def _could_be_id(typ: Type) -> bool:
    """Tells whether the interpreter might find such a value among the ids of a graph."""
    return (
        is_number(typ)
        or is_programs_own(typ)
        or isinstance(typ, types.StringLiteral | types.UnicodeType | types.BaseTuple)
    )


def _wrong_type(kind: Kind, wanted: Type, given: Type, label: str) -> Rule:
    return failing(wanted, TypeError, f"{label} takes {kind}, not {describe(given)}")


def _can_hold(unit: Compilation, column: FrameType, given: Type) -> Rule:
    """Compiles `can_hold(column, key)`. Keys of unrelated types are left to the interpreter."""
    settings, wanted, operands = settings_of(column), value_type(unit, column), (column, given)
    kind = settings.kind
    if is_undecided(given):
        return unit.by_type(operands, lambda decided: _can_hold(unit, *decided))
    if given == types.none:
        return constant_rule(isinstance(kind, Nullable))
    if isinstance(kind, Nullable):
        return unit.call(unit.written("column, x", "can_hold(column.inner, x)", namespace=intrinsics), operands)
    if isinstance(kind, Record) and isinstance(given, types.BaseTuple) and len(given) == len(wanted):
        tests = " and ".join(f"can_hold(column.{child}, x[{i}])" for i, child in enumerate(children_of(column)))
        return unit.call(unit.written("column, x", tests, namespace=intrinsics), operands)
    if unit.can_convert(given, wanted) and not isinstance(kind, Scalar | Record):
        return constant_rule(True)
    is_narrow = isinstance(kind, Scalar) and kind.dtype != str(wanted)
    if not is_narrow:
        fits_int = wanted == INT and is_whole(given) and given != types.uint64
        if fits_int or unit.stored(machine(given) if is_number(given) else given) == wanted:
            return constant_rule(True)
        if wanted == FLOAT and is_number(given):
            number = (as_python(given),)
            return taking([1], converting((given,), number, unit.call(library.is_a_float, number)))
    advice = "declare its keys as vf.Id" if given == OPAQUE else "keep them to one type"
    raise Uncompilable(f"{describe(given)} is looked for as {settings.label}, which is {kind}: {advice}")
