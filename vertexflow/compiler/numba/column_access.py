"""Emits the loads and stores of the values in a `NativeColumn`, which describes how each kind is laid out."""

from typing import NamedTuple, TypeAlias, TypeGuard

import numpy as np
from numba.core import cgutils, types
from numba.np.arrayobj import _empty_nd_impl, populate_array
from numba.np.numpy_support import from_dtype

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.frames import NativeColumn
from vertexflow.compiler.numba.frame_access import Item, load_member
from vertexflow.compiler.numba.native_types import BOOL, I64, INT, OPAQUE, TEXT, Constant, FrameType, pack
from vertexflow.compiler.numba.rules import Builder, Context, Type, Value
from vertexflow.compiler.numba.scalars import widened
from vertexflow.model.kinds import Ident, Kind, Nullable, Record, Scalar, Text, Vector

ArrayParts: TypeAlias = cgutils.Structure  # an array in compiled code, with its members as attributes

_TEXT_WORDS = 2  # a row's hash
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


def lends_arrays(column: FrameType) -> bool:
    """Tells whether it is a column of arrays that it alone refers to, as `NativeColumn` describes."""
    return column.members.get("lends") == Constant(True)


def words_in_row(column: FrameType) -> int:
    """Returns how many items of a column's `data` make a row."""
    return {Text: _TEXT_WORDS, Vector: _VECTOR_WORDS}.get(type(settings_of(column).kind), 1)


def children_of(column: FrameType) -> list[str]:
    """Returns the names of the columns inside this one, such as one for each member of a record."""
    return [name for name, member in column.members.items() if isinstance(member, FrameType)]


def value_type(column: FrameType) -> Type:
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
            return types.Optional(value_type(column.members["inner"]))
        case Record(cls=cls):
            return types.BaseTuple.from_types([value_type(column.members[name]) for name in children_of(column)], cls)
        case Vector(item):
            item_type = id_type if isinstance(item, Ident) else from_dtype(np.dtype(item.dtype))
            return types.Array(item_type, 1, "C", readonly=not settings.writable)
    raise Uncompilable(
        f"{settings.label} holds a Python {settings.kind}, which does not compile: "
        "numbers, ids, str, vf.Array and named tuples of them do"
    )


class Cell:
    """Emits code for the value in one row of a column."""

    def __init__(self, context: Context, builder: Builder, column: FrameType, frame: Value, row: Value) -> None:
        self._context, self._builder = context, builder
        self._column, self._frame, self._row = column, frame, row
        self._kind = settings_of(column).kind
        self._type = value_type(column)

    def load(self) -> Value:
        """Returns the value, as a borrowed reference."""
        context, builder = self._context, self._builder
        match self._kind:
            case Text():
                return pack(context, builder, TEXT, [builder.load(word) for word in self._words(_TEXT_WORDS)])
            case Nullable():
                optional = context.make_helper(builder, self._type)
                optional.valid, optional.data = self._item("valid").load(), self._child("inner").load()
                return optional._getvalue()
            case Record():
                members = [self._child(name).load() for name in children_of(self._column)]
                return context.make_tuple(builder, self._type, members)
            case Vector():
                return self._array(with_owner=not lends_arrays(self._column))._getvalue()
        return self._item("data").load()

    def store(self, value: Value) -> None:
        """Stores a value of the column's own type. The column takes a reference to an array, and drops the old one."""
        context, builder = self._context, self._builder
        match self._kind:
            case Text():
                for position, word in enumerate(self._words(_TEXT_WORDS)):
                    builder.store(builder.extract_value(value, position), word)
            case Nullable():
                optional = context.make_helper(builder, self._type, value=value)
                self._item("valid").store(optional.valid, BOOL)
                with builder.if_then(optional.valid):
                    self._child("inner").store(optional.data)
            case Record():
                for position, name in enumerate(children_of(self._column)):
                    self._child(name).store(builder.extract_value(value, position))
            case Vector() if lends_arrays(self._column):
                self._copy_items(context.make_array(self._type)(context, builder, value))
            case Vector():
                context.nrt.incref(builder, self._type, value)
                self._adopt(context.make_array(self._type)(context, builder, value))
            case _:
                self._item("data").store(value, INT if self._type == OPAQUE else self._type)

    def _array(self, with_owner: bool) -> ArrayParts:
        """Returns this row's array. Without its owner, no reference to it is counted."""
        context, builder = self._context, self._builder
        owner, address, length = (builder.load(word) for word in self._words(_VECTOR_WORDS))
        array = context.make_array(self._type)(context, builder)
        size = I64(context.get_abi_sizeof(context.get_data_type(self._type.dtype)))
        meminfo = builder.inttoptr(owner, array.meminfo.type) if with_owner else None
        populate_array(array, builder.inttoptr(address, array.data.type), [length], [size], size, meminfo)
        return array

    def _adopt(self, array: ArrayParts) -> None:
        """Takes over a reference to an array, and drops that to the old one."""
        builder = self._builder
        self._context.nrt.decref(builder, self._type, self._array(with_owner=True)._getvalue())
        words = builder.ptrtoint(array.meminfo, I64), builder.ptrtoint(array.data, I64), array.nitems
        for word, address in zip(words, self._words(_VECTOR_WORDS), strict=True):
            builder.store(word, address)

    def _copy_items(self, source: ArrayParts) -> None:
        """Copies an array into the row's own, which is replaced if its length differs. The two may overlap."""
        builder, own = self._builder, self._array(with_owner=False)
        with builder.if_else(builder.icmp_signed("==", own.nitems, source.nitems), likely=True) as (fits, differs):
            with fits:
                cgutils.raw_memmove(builder, own.data, source.data, source.nitems, own.itemsize)
            with differs:
                new = _empty_nd_impl(self._context, builder, self._type, [source.nitems])
                cgutils.raw_memcpy(builder, new.data, source.data, source.nitems, own.itemsize)
                self._adopt(new)

    def _member(self, name: str) -> Value:
        return load_member(self._builder, self._column, self._frame, name)

    def _child(self, name: str) -> "Cell":
        """Returns the same row of a column inside this one."""
        return Cell(self._context, self._builder, self._column.members[name], self._member(name), self._row)

    def _item(self, name: str) -> Item:
        """Returns this row's item in an array that has one for each row."""
        return Item(self._context, self._builder, self._column.members[name], self._member(name), self._row)

    def _words(self, count: int) -> list[Value]:
        """Returns the addresses of this row's words, in a column whose `data` has `count` for each row."""
        data, first = self._member("data"), self._builder.mul(self._row, I64(count))
        return [self._builder.gep(data, [self._builder.add(first, I64(offset))]) for offset in range(count)]
