"""Turns Python objects into Arrow values, and back.

Arrow's own inference cuts nanoseconds, makes a column of each key of a dict, and drops the time from a datetime that
follows a date. Here objects are first `simplified` to a few built-in types. Their `Shape` then picks an Arrow type
that loses nothing, and shapes can be merged, so that workers who each see some of the objects pick the same.
"""

import dataclasses
import datetime as dt
import enum
import itertools
import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.io.notation import Members, Pairs, json_text, scalar_text

TEXT = pa.large_string()
JSON = pa.json_(TEXT)  # for the items of a container where they have no type in common

_DEEPEST = 30  # levels of nesting that are kept, since readers of Parquet refuse much deeper schemas
EXACT_IN_A_FLOAT = 2**53  # a float64 holds every integer up to this
_DECIMAL128_DIGITS = 38
_DECIMAL256_DIGITS = 76
_INT64 = range(-(2**63) + 1, 2**63)  # without the lowest, which pandas takes for a missing time
_BUILT_IN = (bool, int, float, str, bytes)
_TEMPORAL = (dt.date, dt.time, dt.timedelta)
_GIVEN_AS_DICTS = {b"vertexflow": b"dict"}


def simplified(value: object, foreign: Callable[[object], object], ancestors: tuple[int, ...] = ()) -> object:
    """Returns the value as scalars, lists, tuples, `Pairs` and `Members`.

    `foreign` is asked for a stand-in for an object of any other class. Sets become sorted lists. `ancestors` has the
    `id` of each container around the value, by which one that holds itself is cut short.
    """
    if value is None or type(value) in _BUILT_IN:
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    if value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, (Decimal, UUID, *_TEMPORAL)):
        return value
    if isinstance(value, np.bool | np.integer | np.float32 | np.float16):
        return value.item()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if id(value) in ancestors or len(ancestors) > _DEEPEST:
        return repr(value)

    def inner(item: object) -> object:
        return simplified(item, foreign, (*ancestors, id(value)))

    if isinstance(value, Members):
        return Members({name: inner(item) for name, item in value.items()})
    if isinstance(value, Mapping):
        return Pairs((inner(key), inner(item)) for key, item in value.items())
    if isinstance(value, tuple):
        names = getattr(value, "_fields", None)
        return Members(zip(names, map(inner, value), strict=True)) if names else tuple(map(inner, value))
    if isinstance(value, Set):
        return _sorted([inner(item) for item in value])
    if isinstance(value, np.ndarray):
        return [inner(item) for item in value] if value.ndim else inner(value[()])
    if isinstance(value, list | deque | range):
        return [inner(item) for item in value]
    return inner(foreign(value))


def stand_in(value: object) -> object:
    """Returns what a file holds for a user's object: an enum's name, a dataclass's fields, or else its text."""
    if isinstance(value, enum.Enum):
        return value.name or ""  # the empty flag has no name
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and dataclasses.fields(value):
        return Members({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    return str(value)


def _sorted(items: list[Any]) -> list[object]:
    """Sorts a set's items, by their text where they have no order, so that no process's hashes show."""
    with suppress(TypeError, ArithmeticError):
        return sorted(items)
    return sorted(items, key=json_text)


class Shape:
    """What some simplified values hold: their classes, the range of their scalars, and the shapes of their parts."""

    def __init__(self, values: Sequence[object] = ()) -> None:
        self.classes: set[type] = set()
        self.traits: set[str] = set()  # what limits the choice of a type
        self.zones: set[str | None] = set()  # None stands for datetimes without a zone
        self.members: set[tuple[str, ...]] = set()  # the names in records, and the positions in tuples
        self.whole_digits, self.scale = 1, 0  # the most digits before a number's point, and after it
        self.parts: defaultdict[str | tuple[str], Shape] = defaultdict(Shape)  # a member's name is in a tuple
        by_class: defaultdict[type, list[object]] = defaultdict(list)
        for value in values:
            if value is not None:
                by_class[type(value)].append(value)
        for cls, alike in by_class.items():
            self._add(cls, alike)

    def _add(self, cls: type, values: list[Any]) -> None:
        """Widens the shape to cover values that are all of the class `cls`."""
        cls = next((base for base in (dt.datetime, Decimal, UUID, *_TEMPORAL) if issubclass(cls, base)), cls)
        self.classes.add(cls)
        if cls is int:
            self._add_integers(min(values), max(values))
        elif cls is Decimal:
            self._add_decimals(values)
        elif cls is dt.datetime or cls is dt.timedelta:
            self._add_times(values)
        elif cls is dt.time and any(value.tzinfo for value in values):
            self.traits.add("needs text")
        elif cls is Pairs:
            self.parts["keys"].merge(Shape([key for pairs in values for key, _ in pairs]))
            self.parts["values"].merge(Shape([item for pairs in values for _, item in pairs]))
            if any(key is None for pairs in values for key, _ in pairs):
                self.traits.add("missing key")
        if cls is list or cls is tuple:
            self.parts["items"].merge(Shape([item for items in values for item in items]))
        if cls is Members or cls is tuple:
            records = [_as_members(value) for value in values]
            self.members.update(map(tuple, records))
            if len(self.members) == 1:  # otherwise they can't be a struct
                for name in records[0]:
                    self.parts[name,].merge(Shape([record[name] for record in records]))

    def _add_integers(self, lowest: int, highest: int) -> None:
        largest = max(-lowest, highest)
        self.whole_digits = max(self.whole_digits, Decimal(largest).adjusted() + 1)
        if largest > EXACT_IN_A_FLOAT:
            self.traits.add("beyond floats")
        if lowest < -(2**63) or highest >= 2**63:
            self.traits.add("beyond int64")
        if lowest < 0 or highest >= 2**64:
            self.traits.add("beyond uint64")

    def _add_decimals(self, values: list[Decimal]) -> None:
        for value in values:
            if isinstance(exponent := value.as_tuple().exponent, int):
                self.whole_digits = max(self.whole_digits, value.adjusted() + 1)
                self.scale = max(self.scale, -exponent)
            else:  # infinity or NaN
                self.traits.add("needs text")

    def _add_times(self, values: list[dt.datetime | dt.timedelta]) -> None:
        if any(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0) for value in values):
            self.traits.add("nanoseconds")
        for value in values:
            microseconds = _microseconds(value)
            if microseconds * 1000 not in _INT64:
                self.traits.add("beyond nanoseconds" if microseconds in _INT64 else "needs text")
        one_of_each_zone = {id(value.tzinfo): value for value in values if isinstance(value, dt.datetime)}
        self.zones.update(map(_zone_name, one_of_each_zone.values()))

    def merge(self, other: "Shape") -> None:
        """Widens this shape to cover the values of `other` too."""
        self.classes |= other.classes
        self.traits |= other.traits
        self.zones |= other.zones
        self.members |= other.members
        self.whole_digits, self.scale = max(self.whole_digits, other.whole_digits), max(self.scale, other.scale)
        for name, part in other.parts.items():
            self.parts[name].merge(part)

    def column_type(self) -> pa.DataType:
        """Returns the type for a column of such values. Scalars without a type in common become text."""
        typ = self._common_type()
        return TEXT if typ == JSON and not self.parts else typ

    def _common_type(self) -> pa.DataType:
        """Returns the type that holds all the values, which is `JSON` where no other does."""
        classes = self.classes
        if classes == {Pairs}:
            keys = self.parts["keys"]._common_type()
            if "missing key" in self.traits:
                keys = JSON
            elif keys == pa.null():  # all the dicts are empty
                keys = TEXT
            return pa.map_(keys, self.parts["values"]._common_type())
        if classes and classes <= {list, tuple}:
            items = self.parts["items"]._common_type()
            if items != JSON or list in classes or len(self.members) > 1:
                return pa.list_(items)
        if classes in ({Members}, {tuple}) and len(self.members) == 1:
            (names,) = self.members
            return pa.struct({name: self.parts[name,]._common_type() for name in names})
        return JSON if self.parts or self.members else self._scalar_type()

    def _scalar_type(self) -> pa.DataType:
        """Returns the type that holds values without parts and loses nothing of them."""
        classes, traits = self.classes, self.traits
        if not classes:
            return pa.null()
        if "needs text" in traits or {"nanoseconds", "beyond nanoseconds"} <= traits:
            return TEXT if len(classes) == 1 else JSON
        unit = "ns" if "nanoseconds" in traits else "us"
        if classes == {dt.datetime}:
            if len(self.zones) == 1:
                return pa.timestamp(unit, *self.zones)
            return TEXT if None in self.zones else pa.timestamp(unit, "UTC")
        if classes == {int} and not {"beyond int64", "beyond uint64"} <= traits:
            return pa.uint64() if "beyond int64" in traits else pa.int64()
        if classes == {int, float} and "beyond floats" not in traits:
            return pa.float64()
        if classes <= {int, Decimal}:
            digits = self.whole_digits + self.scale
            if digits <= _DECIMAL128_DIGITS:
                return pa.decimal128(digits, self.scale)
            return pa.decimal256(digits, self.scale) if digits <= _DECIMAL256_DIGITS else TEXT
        types = {
            bool: pa.bool_(),
            float: pa.float64(),
            str: pa.string(),
            bytes: pa.binary(),
            UUID: pa.uuid(),
            dt.date: pa.date32(),
            dt.time: pa.time64("us"),
            dt.timedelta: pa.duration(unit),
        }
        return types[next(iter(classes))] if len(classes) == 1 else JSON


def _as_members(record: Members | tuple[object, ...]) -> Mapping[str, object]:
    """Returns a record's members by name. Those of a tuple are named `_0`, `_1` and so on."""
    return record if isinstance(record, Members) else {f"_{position}": item for position, item in enumerate(record)}


def _microseconds(time: dt.datetime | dt.timedelta) -> int:
    """Counts the whole microseconds of a duration, or since 1970."""
    if isinstance(time, dt.datetime):
        time = dt.datetime.__sub__(time, dt.datetime(1970, 1, 1, tzinfo=time.tzinfo and dt.UTC))
    return (time.days * 86_400 + time.seconds) * 10**6 + time.microseconds


def _zone_name(time: dt.datetime) -> str | None:
    """Returns Arrow's name for the time's zone. A zone that Arrow can't name is replaced by UTC."""
    try:
        name: str | None = pa.scalar(time).type.tz
        return name
    except (pa.ArrowException, NotImplementedError):
        return "UTC"


def encode(values: Sequence[Any], typ: pa.DataType) -> pa.Array:
    """Builds an array from simplified values, in a type that their shape chose."""
    if typ == JSON:
        texts = pa.array([None if value is None else json_text(value) for value in values], TEXT)
        return pa.ExtensionArray.from_storage(JSON, texts)
    if typ == TEXT:
        return pa.array([None if value is None else scalar_text(value) for value in values], TEXT)
    if typ == pa.uuid():
        return pa.array([None if value is None else value.bytes for value in values], typ)
    if not pa.types.is_nested(typ):
        return pa.array(values, typ)
    missing = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(typ):
        records = [_as_members(value or ()) for value in values]
        members = [encode([record.get(field.name) for record in records], field.type) for field in typ]
        return pa.StructArray.from_arrays(members, fields=list(typ), mask=missing)
    offsets = pa.array(np.cumsum([0, *(len(value or ()) for value in values)]), pa.int32())
    items = [item for value in values for item in value or ()]
    if pa.types.is_list(typ):
        return pa.ListArray.from_arrays(offsets, encode(items, typ.value_type), typ, mask=missing)
    keys = encode([key for key, _ in items], typ.key_type)
    if keys.null_count:  # a map's keys can't be missing
        keys = pa.ExtensionArray.from_storage(JSON, keys.storage.fill_null("null"))
    return pa.MapArray.from_arrays(offsets, keys, encode([item for _, item in items], typ.item_type), mask=missing)


def _are_plain_times(times: NDArray[np.datetime64]) -> bool:
    """Tells whether NumPy turns each into a `datetime`. It can't with nanoseconds, or outside the years 1 to 9999."""
    is_beyond = (times < np.datetime64(dt.date.min)) | (times > np.datetime64(dt.date.max))
    return times.dtype != "datetime64[ns]" and not is_beyond.any()


def decode(array: pa.Array, maps: Callable[[Pairs], object] | None = None) -> list[Any]:
    """Returns an array's values as Python objects, with structs and maps as dicts and with JSON parsed.

    `maps` is called with each map's pairs, if it is given, and its result takes the place of the dict.
    """
    typ = array.type
    if isinstance(typ, pa.JsonType):
        return [None if text is None else json.loads(text) for text in array.storage.to_pylist()]
    if isinstance(typ, pa.ExtensionType) and typ.extension_name.startswith("pandas."):  # periods and intervals
        return [None if pd.isna(value) else value for value in array.to_pandas()]
    if pa.types.is_dictionary(typ):
        return decode(array.dictionary.take(array.indices), maps)
    if pa.types.is_timestamp(typ) and not typ.tz and _are_plain_times(times := array.to_numpy(zero_copy_only=False)):
        return list(times.tolist())  # ten times faster than Arrow's
    values: Sequence[object]
    if pa.types.is_struct(typ) and typ.num_fields:
        rows = zip(*(decode(member, maps) for member in array.flatten()), strict=True)
        values = [dict(zip(typ.names, row, strict=True)) for row in rows]
    elif pa.types.is_map(typ):
        entries, spans = _items(array)
        pairs = list(zip(*(decode(part, maps) for part in entries.flatten()), strict=True))
        values = [(maps or _as_dict)(Pairs(pairs[start:stop])) for start, stop in spans]
    elif pa.types.is_list(typ) or pa.types.is_large_list(typ):
        items, spans = _items(array)
        flat = decode(items, maps)
        values = [flat[start:stop] for start, stop in spans]
    else:
        return list(array.to_pylist())
    return [value if valid else None for value, valid in zip(values, array.is_valid().to_pylist(), strict=True)]


def _items(array: pa.Array) -> tuple[pa.Array, Iterable[tuple[int, int]]]:
    """Returns the items of all the lists or maps in an array, and where each row's start and stop among them."""
    bounds = array.offsets.to_numpy() if len(array) else np.zeros(1, int)
    return array.values[bounds[0] : bounds[-1]], itertools.pairwise((bounds - bounds[0]).tolist())


def _as_dict(pairs: Pairs) -> dict[object, object]:
    return {_hashable(key): item for key, item in pairs}


def _hashable(key: object) -> object:
    """Turns a key that was stored as a list or a struct into a tuple."""
    if isinstance(key, list | dict):
        return tuple(map(_hashable, key.values() if isinstance(key, dict) else key))
    return key


def marked_as_dicts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Marks an input's structs to come back as dicts. Those of a program's tuples, which look alike, don't."""
    typ = column.type
    if pa.types.is_struct(typ) and typ.num_fields:
        typ = pa.struct([field.with_metadata(_GIVEN_AS_DICTS) for field in typ])
    elif pa.types.is_large_list(typ) and _holds_dicts(typ):
        typ = pa.large_list(typ.value_field.with_metadata(_GIVEN_AS_DICTS))
    else:
        return column
    return pa.chunked_array([chunk.view(typ) for chunk in column.chunks], typ)


def _holds_dicts(typ: pa.DataType) -> bool:
    """Tells whether a type has a struct or a map at any depth."""
    members = (typ.field(position).type for position in range(typ.num_fields))
    return bool(pa.types.is_struct(typ)) or any(map(_holds_dicts, members))  # a map's entries are structs


def is_marked_as_dicts(typ: pa.DataType) -> bool:
    """Tells whether `marked_as_dicts` made this type."""
    return bool(typ.num_fields and typ.field(0).metadata == _GIVEN_AS_DICTS)
