"""Defines Numba types for a program's dicts, sets, records, enums, times and long integers.

Lists, tuples and text have Numba's own types. Its dict and set would not do: the dict can't hold a list or a set and
compares keys by their bytes, and the set's order depends on the process.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from llvmlite import ir as ll
from numba.core import cgutils, types
from numba.extending import register_model

from vertexflow.compiler.numba.native_types import (
    I64,
    INT,
    NumberedType,
    Routine,
    describe,
    primitive_model,
    struct_model,
)
from vertexflow.compiler.numba.rules import Type
from vertexflow.model.shapes import member_names

NO_VALUE = types.Tuple(())  # what a set holds beside each member
WIDE_BITS = 192  # enough for the product of two unsigned 64-bit numbers, and a sum of such


class ValueType(NumberedType):
    """These types exist only in programs."""

    cls: Any  # of the value in the interpreter

    @property
    def spelling(self) -> str:
        """Returns what a Python programmer would call this type."""
        return str(self.cls.__name__)


class Unknown(NumberedType):
    """This is the type of the items of an empty container, until something shows what it will hold."""

    spelling = "..."

    def __init__(self, site: object) -> None:
        super().__init__("unknown", site)


class FrozenList(ValueType):
    """This is a list that can't be changed: a tuple of any length, or a list that is a constant."""

    def __init__(self, cls: type, item: Type) -> None:
        self.cls, self.item = cls, item
        super().__init__("frozen", (cls, item), [item])

    @property
    def thawed(self) -> Type:
        """Returns the type of the list that has the same form in memory."""
        return types.List(self.item)

    @property
    def spelling(self) -> str:
        return f"{self.cls.__name__}[{describe(self.item)}{', ...' if self.cls is tuple else ''}]"


class TableType(ValueType):
    """A dict, a `Counter`, a `defaultdict`, a set or a frozenset is a list of entries, as hash_tables.py describes."""

    def __init__(
        self, cls: type, keys: Type, values: Type = NO_VALUE, factory: object = None, is_constant: bool = False
    ) -> None:
        self.cls, self.keys, self.values, self.factory = cls, keys, values, factory
        self.is_constant = is_constant and cls is not frozenset
        super().__init__("table", (cls, keys, values, factory, self.is_constant), [keys, values])

    @property
    def is_set(self) -> bool:
        return self.cls in (set, frozenset)

    @property
    def entries(self) -> Type:
        """Returns the type of the list that has the same form in memory."""
        return types.List(types.Tuple([self.keys, self.values, types.int32, types.int32]))

    def changed(self, **parts: Any) -> "TableType":
        """Returns this type with some other parts."""
        own = {name: getattr(self, name) for name in ("cls", "keys", "values", "factory", "is_constant")}
        return TableType(*(own | parts).values())

    @property
    def spelling(self) -> str:
        parts = [self.keys, self.values] if self.cls in (dict, defaultdict) else [self.keys]
        return f"{self.cls.__name__}[{', '.join(map(describe, parts))}]"


class TablePart(ValueType):
    """This is what a dict's method `keys`, `values` or `items` returns. Its value is the dict."""

    def __init__(self, table: TableType, part: str) -> None:
        self.table, self.part, self.cls = table, part, type(getattr({}, part)())
        super().__init__("part", (table, part), [table])


class RecordType(ValueType):
    """A dataclass is a struct of its members. If the program sets any, it `is_boxed`, and is the address of that."""

    def __init__(self, cls: type, parts: tuple[Type, ...], is_boxed: bool = False) -> None:
        self.cls, self.parts, self.is_boxed = cls, parts, is_boxed
        self.names = member_names(cls)
        super().__init__("record", (cls, parts, is_boxed), parts)

    @property
    def unboxed(self) -> "RecordType":
        return RecordType(self.cls, self.parts)


class EnumType(ValueType):
    """A member of an enum is the word that `packing.word_of_member` gives."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        super().__init__("enum", cls)


class NamedId(ValueType):
    """A text id of a vertex that has a slot is its rank, and the means to look up its text."""

    def __init__(self, texts: Type) -> None:
        self.texts, self.cls = texts, str
        super().__init__("named_id", texts)


class Stepped(types.SimpleIteratorType):  # type: ignore[misc]
    """This iterator calls `step(*state)` for each item, which returns a tuple of just that item, or None at the end."""

    spelling = "an iterator"

    def __init__(self, step: Routine, state: Type, item: Type) -> None:
        self.step, self.state = step, state
        super().__init__(f"stepped({step}, {state})", item)


class _Singular(types.Type):  # type: ignore[misc]
    def __init__(self, cls: type, spelling: str) -> None:
        self.cls, self.spelling = cls, spelling
        super().__init__(f"python_{cls.__name__}")


class TimeType(_Singular):
    """A datetime, a date or a timedelta is the word that `packing.word_of_time` gives."""


class WideType(_Singular):
    """An int that may leave 64 bits for a while, as in a hash, has `WIDE_BITS`."""


TIME_TYPES = {cls: TimeType(cls, cls.__name__) for cls in (datetime, date, timedelta)}
DATETIME, DATE, TIMEDELTA = TIME_TYPES.values()
WIDE = WideType(int, "an int beyond 64 bits")
WIDE_INT = ll.IntType(WIDE_BITS)
OWNER = types.MemInfoPointer(types.voidptr)  # the address of a block of memory with a reference count


def _members_of_record(typ: RecordType) -> list[tuple[str, Type]]:
    return [("box", OWNER)] if typ.is_boxed else [(f"m{position}", part) for position, part in enumerate(typ.parts)]


register_model(FrozenList)(lambda manager, typ: manager[typ.thawed])
register_model(TableType)(lambda manager, typ: manager[typ.entries])
register_model(TablePart)(lambda manager, typ: manager[typ.table])
struct_model(RecordType, _members_of_record)
struct_model(NamedId, lambda typ: [("rank", INT), ("texts", typ.texts), ("slot", INT)])
struct_model(Stepped, lambda typ: [("state", typ.state)])
primitive_model(Unknown, lambda typ: cgutils.int8_t)
primitive_model(EnumType, lambda typ: I64)
primitive_model(TimeType, lambda typ: I64)
primitive_model(WideType, lambda typ: WIDE_INT)


def is_table(typ: Type, *classes: type) -> bool:
    """Tells whether it is a dict or a set of one of these classes."""
    return isinstance(typ, TableType) and typ.cls in classes


def is_dict(typ: Type) -> bool:
    return is_table(typ, dict, defaultdict, Counter)


def is_constant(typ: Type) -> bool:
    """Tells whether it is a list, a dict or a set that the interpreter could change, and compiled code cannot."""
    return (isinstance(typ, FrozenList) and typ.cls is list) or (isinstance(typ, TableType) and typ.is_constant)


class _Structure(NamedTuple):
    parts: tuple[Type, ...]
    rebuild: Callable[..., Type]  # from other such parts


def _structure(typ: Type) -> _Structure:
    if isinstance(typ, types.List):
        return _Structure((typ.dtype,), types.List)
    if isinstance(typ, FrozenList):
        return _Structure((typ.item,), lambda item: FrozenList(typ.cls, item))
    if isinstance(typ, TableType) and typ.is_set:
        return _Structure((typ.keys,), lambda keys: typ.changed(keys=keys))
    if isinstance(typ, TableType):
        return _Structure((typ.keys, typ.values), lambda keys, values: typ.changed(keys=keys, values=values))
    if isinstance(typ, RecordType):
        return _Structure(typ.parts, lambda *parts: RecordType(typ.cls, parts, typ.is_boxed))
    if isinstance(typ, types.BaseTuple):
        cls = getattr(typ, "instance_class", None)
        return _Structure(tuple(typ), lambda *parts: types.BaseTuple.from_types(parts, cls))
    if isinstance(typ, types.Optional):
        return _Structure((typ.type,), types.Optional)
    return _Structure((), lambda: typ)


def parts_of(typ: Type) -> tuple[Type, ...]:
    """Returns the types directly inside a container, a tuple, a record or an optional value."""
    return _structure(typ).parts


def with_parts(typ: Type, parts: tuple[Type, ...] | list[Type]) -> Type:
    """Returns a type like this one, with other `parts_of`."""
    return _structure(typ).rebuild(*parts)


def is_container(typ: Type) -> bool:
    return isinstance(typ, types.List | FrozenList | TableType)


def has_identity(typ: Type) -> bool:
    """Tells whether a change to such a value would be seen through each reference to it."""
    if isinstance(typ, TableType):
        return typ.cls is not frozenset and not typ.is_constant
    return isinstance(typ, types.List) or (isinstance(typ, RecordType) and typ.is_boxed)


def nested_types(typ: Type) -> list[Type]:
    """Returns the type itself, and every type inside it, with each that an undecided value can have."""
    inner = parts_of(typ) or (typ.members if hasattr(typ, "storage") else ())
    return [typ, *(each for part in inner for each in nested_types(part))]


def can_change(typ: Type) -> bool:
    """Tells whether a value, or any part of it, can be changed in place."""
    return any(has_identity(part) or (isinstance(part, types.Array) and part.mutable) for part in nested_types(typ))


def is_programs_own(typ: Type) -> bool:
    """Tells whether a value has a part that Numba knows nothing of."""
    return any(isinstance(part, ValueType | _Singular) for part in nested_types(typ))
