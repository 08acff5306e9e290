"""Emits the loads and stores of the values in a `NativeColumn`, which describes how each kind is laid out."""

from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeGuard

import numpy as np
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import from_dtype

from vertexflow.compiler.advice import why_interpreted
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.frames import BYTE_ROW_WORDS, NativeColumn
from vertexflow.compiler.numba import texts
from vertexflow.compiler.numba.byte_rows import ByteRow
from vertexflow.compiler.numba.compilation import Compilation, compilation_of
from vertexflow.compiler.numba.frame_access import Item, load_member
from vertexflow.compiler.numba.native_types import BOOL, I64, INT, OPAQUE, TEXT, Constant, FrameType
from vertexflow.compiler.numba.packed_rows import PackedLayout, PackedRow
from vertexflow.compiler.numba.rules import Builder, Context, Type, Value, keep
from vertexflow.compiler.numba.scalars import widened
from vertexflow.compiler.packing import fixed_width
from vertexflow.model.kinds import Ident, Kind, Nullable, Packed, Record, Scalar, Text, Vector

ArrayParts: TypeAlias = cgutils.Structure  # an array in compiled code, with its members as attributes

_VECTOR_WORDS = 3  # the owner, the address and the length of a row's array


class Settings(NamedTuple):
    """These are the constant members that every `NativeColumn` has."""

    kind: Kind
    opaque: bool
    writable: bool
    label: str


def is_column(typ: Type) -> TypeGuard[FrameType]:
    return isinstance(typ, FrameType) and issubclass(typ.cls, NativeColumn)


def settings_of(column: FrameType) -> Settings:
    return Settings(**{name: column.members[name].value for name in Settings._fields})


def _has_flag(column: FrameType, name: str) -> bool:
    return column.members.get(name) == Constant(True)


def lends(column: FrameType) -> bool:
    """Tells whether what a load gives points into the row, as `NativeColumn` describes."""
    return _has_flag(column, "lends")


def holds_arrays_in_place(column: FrameType) -> bool:
    """Tells whether it is a column of arrays whose items lie in byte rows."""
    return _has_flag(column, "in_place")


def words_in_row(column: FrameType) -> int:
    """Returns how many items of a column's `data` make a row."""
    kind = settings_of(column).kind
    if isinstance(kind, Packed) and _has_flag(column, "is_fixed"):
        return fixed_width(kind.shape) or 0
    if isinstance(kind, Text | Packed) or holds_arrays_in_place(column):
        return BYTE_ROW_WORDS
    return _VECTOR_WORDS if isinstance(kind, Vector) else 1


def children_of(column: FrameType) -> list[str]:
    """Returns the names of the columns inside this one, such as one for each member of a record."""
    return [name for name, member in column.members.items() if isinstance(member, FrameType)]


def value_type(unit: Compilation, column: FrameType) -> Type:
    """Returns the type that a column's values are read as. Raises `Uncompilable` if they are Python objects."""
    settings = settings_of(column)
    id_type = OPAQUE if settings.opaque else INT
    match settings.kind:
        case Scalar(dtype):
            return widened(from_dtype(np.dtype(dtype)))
        case Ident():
            return id_type
        case Text():
            return TEXT
        case Nullable():
            return types.Optional(value_type(unit, column.members["inner"]))
        case Record(cls=cls):
            return types.BaseTuple.from_types(
                [value_type(unit, column.members[name]) for name in children_of(column)], cls
            )
        case Vector(item):
            item_type = id_type if isinstance(item, Ident) else from_dtype(np.dtype(item.dtype))
            return types.Array(item_type, 1, "C", readonly=not settings.writable)
        case Packed():
            return PackedLayout(unit, column).type
    raise Uncompilable(f"{settings.label} {why_interpreted(settings.kind)}")


class Cell:
    """Emits code for the value in one row of a column."""

    def __init__(self, context: Context, builder: Builder, column: FrameType, frame: Value, row: Value) -> None:
        self._context, self._builder = context, builder
        self._column, self._frame, self._row = column, frame, row
        self._kind = settings_of(column).kind

    @cached_property
    def _type(self) -> Type:
        return value_type(compilation_of(self._context), self._column)

    def load(self) -> Value:
        """Returns a new reference to the value."""
        context, builder = self._context, self._builder
        match self._kind:
            case Text():
                row = self._byte_row()
                operands = [builder.ptrtoint(row.address, I64), row.size, cgutils.bool_t(lends(self._column))]
                return self._call(texts.read_utf8, (INT, INT, BOOL), operands)
            case Nullable():
                optional = context.make_helper(builder, self._type)
                optional.valid, optional.data = self._item("valid").load(), self._child("inner").load()
                return optional._getvalue()
            case Record():
                members = [self._child(name).load() for name in children_of(self._column)]
                return context.make_tuple(builder, self._type, members)
            case Vector() if holds_arrays_in_place(self._column):
                row = self._byte_row()
                return self._array(row.address, builder.udiv(row.size, self._item_size), owner=None)._getvalue()
            case Vector():
                return keep(context, builder, self._type, self._referred(with_owner=not lends(self._column)))
            case Packed():
                return self.packed_row().load()
        return self._item("data").load()

    def store(self, value: Value) -> None:
        """Stores a value of the column's own type."""
        context, builder = self._context, self._builder
        match self._kind:
            case Text():
                self._byte_row().replace(
                    self._call(texts.utf8_size, (TEXT,), [value]),
                    lambda to: self._call(texts.write_utf8, (TEXT, INT), [value, builder.ptrtoint(to, I64)]),
                )
            case Nullable():
                optional = context.make_helper(builder, self._type, value=value)
                self._item("valid").store(optional.valid, BOOL)
                with builder.if_then(optional.valid):
                    self._child("inner").store(optional.data)
            case Record():
                for position, name in enumerate(children_of(self._column)):
                    self._child(name).store(builder.extract_value(value, position))
            case Vector() if holds_arrays_in_place(self._column):
                array = context.make_array(self._type)(context, builder, value)
                self._byte_row().assign(array.data, builder.mul(array.nitems, self._item_size))
            case Vector():
                self._refer_to(keep(context, builder, self._type, value))
            case Packed():
                self.packed_row().store(value)
            case _:
                self._item("data").store(value, INT if self._type == OPAQUE else self._type)

    def settle(self) -> None:
        """Packs what a vertex has used of this field."""
        if isinstance(self._kind, Packed):
            self.packed_row().settle()
        for name in children_of(self._column):
            self._child(name).settle()

    def packed_row(self) -> PackedRow:
        return PackedRow(self._context, self._builder, self._column, self._words())

    def _byte_row(self) -> ByteRow:
        return ByteRow(self._context, self._builder, self._words())

    def _call(self, function: object, given: tuple[Type, ...], values: list[Value]) -> Value:
        return compilation_of(self._context).call(function, given).code(self._context, self._builder, values)

    @property
    def _item_size(self) -> Value:
        return I64(self._context.get_abi_sizeof(self._context.get_data_type(self._type.dtype)))

    def _array(self, address: Value, length: Value, owner: Value | None) -> ArrayParts:
        array, size = self._context.make_array(self._type)(self._context, self._builder), self._item_size
        populate_array(array, self._builder.bitcast(address, array.data.type), [length], [size], size, owner)
        return array

    def _referred(self, with_owner: bool) -> Value:
        """Returns the array that this row refers to. Without its owner, no reference to it is counted."""
        builder, words = self._builder, self._words()
        owner, address, length = (builder.load(builder.gep(words, [I64(word)])) for word in range(_VECTOR_WORDS))
        owner, address = (builder.inttoptr(word, cgutils.voidptr_t) for word in (owner, address))
        return self._array(address, length, owner if with_owner else None)._getvalue()

    def _refer_to(self, value: Value) -> None:
        """Takes over a reference to an array, and drops that to the old one."""
        builder, array = self._builder, self._context.make_array(self._type)(self._context, self._builder, value)
        self._context.nrt.decref(builder, self._type, self._referred(with_owner=True))
        words = builder.ptrtoint(array.meminfo, I64), builder.ptrtoint(array.data, I64), array.nitems
        for position, word in enumerate(words):
            builder.store(word, builder.gep(self._words(), [I64(position)]))

    def _member(self, name: str) -> Value:
        return load_member(self._builder, self._column, self._frame, name)

    def _child(self, name: str) -> "Cell":
        """Returns the same row of a column inside this one."""
        return Cell(self._context, self._builder, self._column.members[name], self._member(name), self._row)

    def _item(self, name: str) -> Item:
        """Returns this row's item in an array that has one for each row."""
        return Item(self._context, self._builder, self._column.members[name], self._member(name), self._row)

    def _words(self) -> Value:
        """Returns the address of this row's first word."""
        return self._builder.gep(self._member("data"), [self._builder.mul(self._row, I64(words_in_row(self._column)))])
