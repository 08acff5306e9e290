"""Holds a program's parameters on a worker. They are data to the compiled code, so new values need no new code."""

import contextlib
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import pyarrow as pa

from vertexflow.compiler.dialects import engine_code, program_code
from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.compiler.frames import Frame, Namespace, SequenceView, View
from vertexflow.compiler.intrinsics import can_hold
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.columns.by_kind import make_column, single_value
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.columns.copies import changeable_parts
from vertexflow.engine.columns.hash_table import HashTable, insert
from vertexflow.engine.run.fields import member
from vertexflow.engine.run.usage import users_code
from vertexflow.errors import ProgramError
from vertexflow.model.combiners import first
from vertexflow.model.hashing import stable_hash
from vertexflow.model.kinds import (
    BOOL,
    FLOAT,
    Anything,
    Ident,
    Kind,
    Nullable,
    Packed,
    Record,
    Vector,
    is_native,
    kind_of,
)
from vertexflow.model.schema import Parameter, Schema
from vertexflow.model.shapes import Atom, Entries, Items, Shape

_ITEMS_FOR_ARROW = 100  # a longer list is converted at once, which is quicker than item by item


class ListFrame(Frame):
    count: int
    items: Column
    is_tuple: bool


class DictFrame(Frame):
    table: HashTable


@engine_code
class ListView(SequenceView):
    """Compiled code gets this for a list or a tuple."""

    __slots__ = __match_args__ = ("_frame",)
    _frame: ListFrame
    stands_in = True
    can_be_listed = False

    def __len__(self) -> int:
        return self._frame.count

    def _at(self, position: int) -> object:
        return self._frame.items[position]

    @program_code
    def _as_container(self) -> Sequence[object]:
        """Returns a copy, for the operations that a view lacks."""
        if self._frame.is_tuple:
            return tuple(self)
        return list(self)


@program_code
class SetView(View):
    """Compiled code gets this for a set."""

    __slots__ = __match_args__ = ("_frame",)
    _frame: DictFrame
    stands_in = True

    def __len__(self) -> int:
        return self._frame.table.count

    def _row(self, key: object) -> int:
        """Returns the key's row, or 0 if it is not there."""
        table = self._frame.table
        return table.row(key) if can_hold(table.keys, key) else 0

    def __contains__(self, key: object) -> bool:
        return self._row(key) > 0

    def _as_container(self) -> Collection[object]:
        """Returns a copy, for the operations that a view lacks."""
        return {self._frame.table.keys[row + 1] for row in range(len(self))}


@program_code
class DictView(SetView):
    """Compiled code gets this for a dict."""

    __slots__ = ()

    def _as_container(self) -> Collection[object]:
        table = self._frame.table
        return {table.keys[row + 1]: table.values[row + 1] for row in range(len(self))}

    def __getitem__(self, key: object) -> object:
        row = self._row(key)
        if not row:
            raise KeyError("the parameter has no such key")
        return self._frame.table.values[row]

    def get(self, key: object, default: object = None) -> object:
        row = self._row(key)
        return self._frame.table.values[row] if row else default


def as_held(parameter: Parameter, compiled: bool) -> Parameter:
    """Describes how a run holds a parameter. Compiled code looks into any list, set or dict without unpacking it."""
    shape = parameter.kind.shape if compiled and isinstance(parameter.kind, Packed) and not parameter.many else None
    if isinstance(shape, Items) and shape.cls in (list, tuple):
        return Parameter(parameter.name, _kind_for(shape.item), many=True)
    if isinstance(shape, Items) and shape.cls is set:
        return Parameter(parameter.name, BOOL, many=True, key=_kind_for(shape.item), members_only=True)
    if isinstance(shape, Entries) and shape.cls is dict:
        return Parameter(parameter.name, _kind_for(shape.value), many=True, key=_kind_for(shape.key))
    return parameter


def _kind_for(shape: Shape) -> Kind:
    kind = kind_of(shape.cls) if isinstance(shape, Atom) else None
    return kind if kind and is_native(kind) else Packed(str(shape), shape=shape)


def view_for(parameter: Parameter) -> type[View]:
    """Returns the class that compiled code gets for a parameter of many values."""
    if parameter.members_only:
        return SetView
    return DictView if parameter.key else ListView


class Parameters:
    """`values` has the parameters as `master` has left them, and `frame` has them as a lane holds them."""

    def __init__(self, schema: Schema, values: Mapping[str, object], codec: Codec, compiled: bool) -> None:
        self._program_name, self._codec = schema.cls.__name__, codec
        self._constants: dict[str, dict[int, object]] = {}  # the codec's, by parameter
        if not compiled:
            codec.constants.update(changeable_parts(Fingerprint(*users_code(schema)).objects.values()))
        self._holders = {
            parameter.name: _Holder(as_held(parameter, compiled), codec, compiled) for parameter in schema.parameters
        }
        self.frame = Namespace[Frame](**{member(name): holder.frame for name, holder in self._holders.items()})
        self.values: dict[str, object] = {}
        self.update(values)

    def update(self, values: Mapping[str, object]) -> None:
        """Sets some of the parameters, or raises `ProgramError` if a value is of the wrong type."""
        self.values |= values
        try:
            for name, value in values.items():
                self._holders[name].set(value)
        except (TypeError, OverflowError) as error:
            raise ProgramError(f"{self._program_name}: {error}") from None
        for name in values:
            if not self._codec.compiled and isinstance(frame := self._holders[name].frame, Column):
                self._note_constants(name, changeable_parts([frame[0]]))

    def _note_constants(self, name: str, parts: dict[int, object]) -> None:
        """Replaces the containers of a parameter's old value by those of its new one among the codec's constants."""
        for number in self._constants.get(name, ()):
            self._codec.constants.pop(number, None)
        self._constants[name] = parts
        self._codec.constants.update(parts)

    def frames(self) -> dict[str, Frame]:
        """Returns the frame that holds each parameter."""
        return {name: holder.frame for name, holder in self._holders.items()}


def _in_one_order(members: Set[Any]) -> list[object]:
    """Sorts a set's members, by their hashes unless they are plain, so that compiled code sees one order everywhere."""
    is_plain = set(map(type, members)) in ({int}, {float}, {str})
    return sorted(members) if is_plain else sorted(members, key=stable_hash)


class _Holder:
    """This holds one parameter. The interpreter gets real lists and dicts, with ids as the program sees them."""

    def __init__(self, parameter: Parameter, codec: Codec, compiled: bool) -> None:
        self._parameter, self._codec = parameter, codec
        self._label = f"the parameter {parameter.name}"
        self.frame: DictFrame | ListFrame | Column
        if compiled and parameter.key:
            self.frame = DictFrame(table=self._table({}))
        elif compiled and parameter.many:
            self.frame = ListFrame(count=0, items=self._column(parameter.kind, [], "an item"), is_tuple=False)
        else:
            kind = Anything() if parameter.many else parameter.kind
            self.frame = single_value(kind, codec, self._label, writable=not (compiled or is_native(kind)))
            self.frame.freeze()

    def set(self, value: Any) -> None:
        parameter = self._parameter
        if not parameter.many:
            assert isinstance(self.frame, Column)
            self._require_ids(parameter.kind, value, self._label)
            self.frame[0] = self.frame.check(value)
            self.frame.settle(0)
            return
        if parameter.members_only and isinstance(value, Collection) and not isinstance(value, str):
            value = dict.fromkeys(_in_one_order(value) if isinstance(value, Set) else value, True)
        if isinstance(value, str) or not hasattr(value, "items" if parameter.key else "__len__"):
            raise TypeError(f"{self._label} takes a {'dict' if parameter.key else 'list'}, not {type(value).__name__}")
        if parameter.key:
            self._set_entries(dict(value.items()))
        else:
            self._set_items(value if isinstance(value, tuple) else list(value))

    def _set_entries(self, entries: Mapping[object, object]) -> None:
        if isinstance(self.frame, DictFrame):
            self.frame.table = self._table(entries)
        elif isinstance(self.frame, Column):
            keys, values = self._columns(entries)
            checked = {keys[row]: values[row] for row in range(len(entries))}
            self.frame[0] = set(checked) if self._parameter.members_only else checked

    def _set_items(self, items: Sequence[object]) -> None:
        column = self._column(self._parameter.kind, items, "an item")
        if isinstance(self.frame, ListFrame):
            self.frame.count, self.frame.items, self.frame.is_tuple = len(items), column, isinstance(items, tuple)
        elif isinstance(self.frame, Column):
            checked = [column[row] for row in range(len(items))]
            self.frame[0] = tuple(checked) if isinstance(items, tuple) else checked

    def _columns(self, entries: Mapping[object, object]) -> tuple[Column, Column]:
        assert self._parameter.key
        keys = self._column(self._parameter.key, list(entries), "a key")
        return keys, self._column(self._parameter.kind, list(entries.values()), "a value")

    def _table(self, entries: Mapping[object, object]) -> HashTable:
        given = self._columns(entries)
        keys, values = (make_column(column.kind, len(entries) + 1, self._codec, column.label) for column in given)
        table = HashTable(keys, values, len(entries), first)
        Loop(insert, table, *given, 0, compiled=True)(table, *given, len(entries))
        keys.freeze()
        values.freeze()
        return table

    def _column(self, kind: Kind, values: Sequence[object], part: str) -> Column:
        """Returns the checked values. Errors call each one this `part` of the parameter."""
        column = make_column(kind, len(values), self._codec, f"{part} of {self._label}")
        column.freeze()
        if len(values) > _ITEMS_FOR_ARROW and kind in (FLOAT, Ident()):
            with contextlib.suppress(TypeError, OverflowError, pa.ArrowException):  # which the slow way explains
                if not (array := pa.array(values)).null_count:
                    column.put(slice(0, len(values)), array, outside=True)
                    return column
        for row, value in enumerate(values):
            self._require_ids(kind, value, column.label)
            column[row] = column.check(value)
        return column

    def _require_ids(self, kind: Kind, value: Any, role: str) -> None:
        """Raises `InputError` if a value holds an id that the graph lacks."""
        if kind == Ident():
            self._codec.ids.require(value, role)
        elif isinstance(kind, Nullable) and value is not None:
            self._require_ids(kind.inner, value, role)
        elif isinstance(kind, Record) and isinstance(value, tuple):
            for member_kind, item in zip(kind.members, value, strict=False):
                self._require_ids(member_kind, item, role)
        elif kind == Vector(Ident()):
            for item in value:
                self._require_ids(Ident(), item, f"an item of {role}")
