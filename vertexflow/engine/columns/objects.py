"""Converts between Arrow columns and the Python objects that users see.

`user_values` reads a column as objects. `in_arrow_types` and `in_agreed_type` turn objects into types that a file can
hold, and `as_declared` rebuilds them from those.
"""

import collections
import contextlib
import dataclasses
import datetime as dt
import enum
import functools
import operator
import re
import types
import typing
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.engine.pickled import Pickled, holds_pickles, python_values, whole
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.io.notation import Members
from vertexflow.io.values import Shape, decode, encode, is_marked_as_dicts, simplified, stand_in
from vertexflow.model.shapes import Tensor, shape_of

_DURATION = re.compile(r"(-?)P(?=.*\d)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?")
_ARRAYS = ("ndarray", "NDArray", "Array")  # as annotations are named
_ISO_EXAMPLES = {dt.datetime: "2024-01-31T09:30:00", dt.date: "2024-01-31", dt.time: "09:30:00", dt.timedelta: "P1DT2H"}


def user_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Returns a column's values. A program's records are tuples, and an input's structs and maps are dicts."""
    typ = column.type
    has_tuples = (pa.types.is_struct(typ) or pa.types.is_large_list(typ)) and not is_marked_as_dicts(typ)
    return python_values(column) if has_tuples or holds_pickles(typ) else decode(whole(column))


def declared_values(annotation: object, values: pa.Array, outside: bool) -> list[Any]:
    """Returns the objects in a column of the user's, which is `outside`, or in the pickles of a checkpoint."""
    if not outside and values.type == pa.large_binary():
        values = pa.ExtensionArray.from_storage(Pickled(), values)
    objects = user_values(values)
    are_right = holds_pickles(values.type) or set(map(type, objects)) <= {annotation, types.NoneType}
    return objects if are_right else [as_declared(annotation, value) for value in objects]


def in_arrow_types(table: pa.Table) -> pa.Table:
    """Replaces a table's columns of Python objects by Arrow values."""
    for position, field in enumerate(table.schema):
        if holds_pickles(field.type):
            values = _simplified(whole(table[position]))
            table = table.set_column(position, field.name, encode(values, Shape(values).column_type()))
    return table


def in_agreed_type(worker: Worker, objects: pa.Array) -> Job[pa.Array]:
    """Turns Python objects into Arrow values of one type on all workers, though each sees only some of them."""
    values, shape = _simplified(objects), Shape()
    for seen in (yield from all_gather(worker, Shape(values))):
        shape.merge(seen)
    return encode(values, shape.column_type())


def _simplified(objects: pa.Array) -> list[object]:
    """Returns the objects as the numbers, texts and containers that Arrow has types for."""
    values = python_values(objects)
    if pa.types.is_struct(objects.type):  # a record with an object among its members
        rows = zip(*map(_simplified, objects.flatten()), strict=True)
        records = (Members(zip(objects.type.names, row, strict=True)) for row in rows)
        return [record if value else value for value, record in zip(values, records, strict=True)]
    return [simplified(value, stand_in) for value in values]


def as_declared(annotation: object, value: object) -> Any:
    """Rebuilds the enum, dataclass, decimal, time or container that a field declares from what a file holds for it.

    Raises `TypeError` for a value that stands for no such thing. Values of other annotations stay as they are.
    """
    cls, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if cls in (typing.Union, types.UnionType):
        choices = [argument for argument in arguments if argument is not types.NoneType]
        if len(choices) > 1 and value is not None and all(map(dataclasses.is_dataclass, choices)):
            raise TypeError(f"a file does not say which dataclass {value!r:.80} is: use `result.graph` instead")
        return as_declared(choices[0], value) if len(choices) == 1 else value
    if isinstance(value, list) and getattr(cls, "__name__", "") in _ARRAYS and (shape := shape_of(annotation)):
        return np.array(value, vars(shape)["dtype"] if arguments and shape != Tensor() else None)
    if value is None or not isinstance(cls, type):
        return value
    if issubclass(cls, enum.Enum):
        return _member(cls, value)
    if cls is Decimal and isinstance(value, int | float | str):
        try:
            return Decimal(str(value))
        except ArithmeticError:
            raise TypeError(f"{value!r} is not a decimal number") from None
    if issubclass(cls, dt.date | dt.time | dt.timedelta) and isinstance(value, str | int | float):
        return _parsed_time(cls, value)
    if dataclasses.is_dataclass(cls) or hasattr(cls, "_fields"):
        return _record(cls, value)
    if cls in (dict, collections.Counter, collections.OrderedDict) and isinstance(value, dict):
        keys = arguments[0] if arguments else object
        items = arguments[1] if len(arguments) > 1 else object
        return cls({as_declared(keys, key): as_declared(items, item) for key, item in value.items()})
    if cls is collections.defaultdict and isinstance(value, dict) and len(arguments) == 2:
        entries = {as_declared(arguments[0], key): as_declared(arguments[1], item) for key, item in value.items()}
        return collections.defaultdict(typing.get_origin(arguments[1]) or arguments[1], entries)
    if cls is tuple and arguments and Ellipsis not in arguments and isinstance(value, list | tuple | dict):
        members = list(value.values() if isinstance(value, dict) else value)
        if len(members) != len(arguments):
            raise TypeError(f"{value!r} does not have {len(arguments)} members")
        return tuple(map(as_declared, arguments, members))
    if cls in (list, set, frozenset, tuple, collections.deque) and isinstance(value, list | tuple):
        return cls(as_declared(arguments[0] if arguments else object, item) for item in value)
    return value


def _parsed_time(cls: type, value: str | float) -> object:
    """Parses ISO 8601 and nothing else, since 01/02/2024 is two different days and a number has no unit."""
    text = value.strip() if isinstance(value, str) else ""
    needs_pandas = cls in (pd.Timestamp, pd.Timedelta) or re.search(r"\.\d{7}", text)  # for nanoseconds
    with contextlib.suppress(ValueError):
        if issubclass(cls, dt.datetime):
            parsed = dt.datetime.fromisoformat(text)
            return pd.Timestamp(text) if needs_pandas else parsed
        if issubclass(cls, dt.date | dt.time):
            return cls.fromisoformat(text)
        if parts := _DURATION.fullmatch(text):
            days, hours, minutes, seconds = (Decimal(part or 0) for part in parts.groups()[1:])
            nanoseconds = int((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**9) * (-1 if parts[1] else 1)
            return pd.Timedelta(nanoseconds) if needs_pandas else dt.timedelta(microseconds=nanoseconds // 1000)
    example = next(text for kind, text in _ISO_EXAMPLES.items() if issubclass(cls, kind))
    raise TypeError(
        f"{value!r:.80} is not a {cls.__name__} in ISO 8601, such as {example}. Write it so, or convert the column "
        "first, as pandas.to_datetime does with format= or unit="
    )


def _member(cls: type[enum.Enum], value: object) -> enum.Enum:
    """Finds an enum's member by what files hold for it, which is its name unless it is itself a string or a number."""
    names = cls.__members__
    if isinstance(value, str) and issubclass(cls, enum.Flag) and {*value.split("|")} <= {*names, ""}:
        return functools.reduce(operator.or_, (cls[name] for name in value.split("|") if name), cls(0))
    is_own_text = issubclass(cls, str) and any(value == member for member in names.values())
    if isinstance(value, str) and value in names and not is_own_text:
        return names[value]
    try:
        return cls(value)
    except ValueError:
        raise TypeError(f"{value!r} is no name or value of {cls.__name__}") from None


def _record(cls: type, value: object) -> object:
    """Builds a dataclass or a named tuple from its members, which come by name or, in a dict's key, in order."""
    hints, derived = _member_types(cls)
    if isinstance(value, tuple):
        value = dict(zip(hints, value, strict=False))
    if not isinstance(value, dict):
        raise TypeError(f"{value!r} is not a record of the members of {cls.__name__}")
    members = {name: as_declared(hints.get(name), item) for name, item in value.items()}
    record = cls(**{name: item for name, item in members.items() if name not in derived})
    for name in derived & members.keys():
        object.__setattr__(record, name, members[name])  # which works on a frozen dataclass too
    return record


@functools.lru_cache(maxsize=64)
def _member_types(cls: type) -> tuple[dict[str, object], set[str]]:
    """Returns the annotations of a record's members, and the names of those that its constructor doesn't take."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return typing.get_type_hints(cls), {field.name for field in fields if not field.init}
