"""A program's parameters on a worker. They are data to the compiled code, so new values need no new code."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Namespace, SequenceView, View
from vertexflow.compiler.intrinsics import can_hold
from vertexflow.compiler.kernels import Loop
from vertexflow.compiler.library import chosen
from vertexflow.engine.columns.by_kind import make_column, single_value
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.columns.hash_table import HashTable, insert
from vertexflow.model.combiners import first
from vertexflow.model.kinds import FLOAT, Anything, Ident, Kind, Nullable, Record, Vector
from vertexflow.model.schema import Parameter


@engine_code
class Items(SequenceView):
    """A list, to compiled code."""

    __slots__ = __match_args__ = ("_holder",)
    _holder: Any
    stands_in = True

    def __len__(self) -> Any:
        return self._holder.count

    def _at(self, position: int) -> Any:
        return self._holder.items[position]


@engine_code
class Members(View):
    """A set, to compiled code. It has no order to loop in."""

    __slots__ = __match_args__ = ("_holder",)
    _holder: Any
    stands_in = True

    def __len__(self) -> Any:
        return self._holder.lookup.count

    def _row(self, key: Any) -> Any:
        """Returns 0 if the key is not there."""
        lookup = self._holder.lookup
        return lookup.row(key) if can_hold(lookup.keys, key) else 0

    def __contains__(self, key: Any) -> Any:
        return self._row(key) > 0


@engine_code
class Entries(Members):
    """A dict, to compiled code."""

    __slots__ = ()

    def keys(self) -> Any:
        return [self._holder.lookup.keys[row + 1] for row in range(len(self))]

    def values(self) -> Any:
        return [self._holder.lookup.values[row + 1] for row in range(len(self))]

    def items(self) -> Any:
        lookup = self._holder.lookup
        return [(lookup.keys[row + 1], lookup.values[row + 1]) for row in range(len(self))]

    def __getitem__(self, key: Any) -> Any:
        row = self._row(key)
        if not row:
            raise KeyError("the parameter has no such key")
        return self._holder.lookup.values[row]

    def get(self, key: Any, default: Any = None) -> Any:
        row = self._row(key)
        return chosen(row > 0, self._holder.lookup.values[row], default)


def reader(parameter: Parameter, name: str, compiled: bool) -> property:
    """For the program's view, whose lane has the parameter's holder under that name."""
    view = (
        (Members if parameter.members_only else Entries if parameter.key else Items)
        if compiled and parameter.many
        else None
    )

    @engine_code
    def one(self: Any) -> Any:
        return getattr(self._lane.parameters, name)[0]

    @engine_code
    def several(self: Any) -> Any:
        return view(getattr(self._lane.parameters, name))  # type: ignore[misc, call-arg]

    return property(several if view else one)


class Holder:
    """One parameter. The interpreter gets real lists and dicts, with ids as the program sees them."""

    def __init__(self, parameter: Parameter, codec: Codec, compiled: bool) -> None:
        self._parameter, self._codec, self._compiled = parameter, codec, compiled
        self._label = f"the parameter {parameter.name}"
        self.frame: Any
        if compiled and parameter.key:
            self.frame = Namespace(lookup=self._lookup({}))
        elif compiled and parameter.many:
            self.frame = Namespace(count=0, items=self._column(parameter.kind, [], "an item"))
        else:
            kind = Anything() if parameter.many else parameter.kind
            self.frame = single_value(kind, codec, self._label, writable=isinstance(kind, Anything))

    def set(self, value: Any) -> None:
        parameter, frame = self._parameter, self.frame
        if parameter.members_only and isinstance(value, Collection) and not isinstance(value, str):
            value = dict.fromkeys(value, True)
        if not parameter.many:
            self._require_ids(parameter.kind, value, self._label)
            frame[0] = frame.check(value)
        elif isinstance(value, str) or not hasattr(value, "items" if parameter.key else "__len__"):
            raise TypeError(f"{self._label} takes a {'dict' if parameter.key else 'list'}, not {type(value).__name__}")
        elif parameter.key and self._compiled:
            frame.lookup = self._lookup(dict(value.items()))
        elif parameter.key:
            keys, values = self._pairs(dict(value.items()))
            entries = {keys[row]: values[row] for row in range(len(value))}
            frame[0] = set(entries) if parameter.members_only else entries
        elif self._compiled:
            frame.count, frame.items = len(value), self._column(parameter.kind, list(value), "an item")
        else:
            items = self._column(parameter.kind, list(value), "an item")
            frame[0] = (tuple if isinstance(value, tuple) else list)(items[row] for row in range(len(value)))

    def _pairs(self, entries: Mapping[Any, Any]) -> tuple[Column, Column]:
        assert self._parameter.key
        keys = self._column(self._parameter.key, list(entries), "a key")
        return keys, self._column(self._parameter.kind, list(entries.values()), "a value")

    def _lookup(self, entries: Mapping[Any, Any]) -> HashTable:
        pairs = self._pairs(entries)
        keys, values = (make_column(part.kind, len(entries) + 1, self._codec, part.label) for part in pairs)
        lookup = HashTable(keys, values, len(entries), first)
        Loop(insert, lookup, *pairs, 0, compiled=True)(lookup, *pairs, len(entries))
        return lookup

    def _column(self, kind: Kind, values: Sequence[Any], part: str) -> Column:
        column = make_column(kind, len(values), self._codec, f"{part} of {self._label}")
        if len(values) > 100 and kind in (FLOAT, Ident()):
            with contextlib.suppress(TypeError, OverflowError, pa.ArrowException):  # which the slow way explains
                if not (array := pa.array(values)).null_count:
                    column.put(slice(0, len(values)), array, outside=True)
                    return column
        for row, value in enumerate(values):
            self._require_ids(kind, value, column.label)
            column[row] = column.check(value)
        return column

    def _require_ids(self, kind: Kind, value: Any, role: str) -> None:
        if kind == Ident():
            self._codec.ids.require(value, role)
        elif isinstance(kind, Nullable) and value is not None:
            self._require_ids(kind.inner, value, role)
        elif isinstance(kind, Record) and isinstance(value, tuple):
            for member, item in zip(kind.members, value, strict=False):
                self._require_ids(member, item, role)
        elif kind == Vector(Ident()):
            for item in value:
                self._require_ids(Ident(), item, f"an item of {role}")
