"""Packs a value with a shape into 64-bit words, and reads it back. numba/packed_values.py does so in compiled code.

    Atom      a word; none for None; for text, its length in bytes and then its UTF-8
    Members   the members in turn
    Items     their count, and then each
    Entries   their count, and then each key and its value
    Tensor    the length of each dimension, and then the items
    Choice    the option's position and then the value, padded to the longest option if all have a fixed width

Bytes are padded with zeros to a whole word. Checkpoints hold these words, so their meaning must never change.
"""

import enum
import itertools
import math
import numbers
import struct
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from types import NoneType
from typing import Any, Protocol

import numpy as np

from vertexflow.compiler.failures import Uncompilable
from vertexflow.model.identity import Id
from vertexflow.model.shapes import (
    Atom,
    Choice,
    Entries,
    Items,
    Members,
    Shape,
    Tensor,
    make_record,
    member_names,
    members_of,
    users_classes,
)

WORD_BYTES = 8
MICROSECOND = timedelta(microseconds=1)
EPOCH = datetime(1970, 1, 1)

_WORD, _FLOAT = struct.Struct("=q"), struct.Struct("=d")
_UTC_NAMES = ("UTC", "Etc/UTC")


class Misfit(Uncompilable):
    """A value is not of its declared shape, so only the interpreter can hold it."""


class IdWords(Protocol):
    """This translates between a graph's ids and the words that a program holds for them."""

    def word_of(self, id: object) -> int | None: ...
    def id_of(self, word: int) -> object: ...


def fixed_width(shape: Shape) -> int | None:
    """Returns the number of words that every value of a shape takes, or None if that varies."""
    if isinstance(shape, Atom):
        return None if shape.cls is str else int(shape.cls is not NoneType)
    if not isinstance(shape, Members | Choice):
        return None
    parts = shape.members if isinstance(shape, Members) else shape.options
    widths = [width for part in parts if (width := fixed_width(part)) is not None]
    if len(widths) < len(parts):
        return None
    return sum(widths) if isinstance(shape, Members) else 1 + max(widths)


def layout_of(shape: Shape) -> str:
    """Returns a text that changes whenever the words of a shape would be read otherwise."""

    def describe(cls: Any) -> object:
        if issubclass(cls, enum.Enum):
            return {name: word_of_member(member) for name, member in cls.__members__.items()}
        return member_names(cls)

    def spell(part: Shape) -> str:
        if isinstance(part, Atom | Tensor):
            return str(part)
        inner = part.options if isinstance(part, Choice) else getattr(part, "members", None)
        inner = inner if inner is not None else [getattr(part, name) for name in part.__match_args__[1:]]
        return f"{getattr(part, 'cls', Choice).__name__}[{', '.join(map(spell, inner))}]"

    return f"{spell(shape)} {list(map(describe, users_classes(shape)))}"


# The word of an enum's member or of a time


def is_held_by_value(cls: type[enum.Enum]) -> bool:
    """Tells whether the word of a member is its value. In any other enum it is the member's position."""
    return issubclass(cls, enum.Flag | int) and all(abs(member.value) < 2**63 for member in cls.__members__.values())


def word_of_member(member: enum.Enum) -> int:
    """Returns the word that stands for a member of an enum."""
    cls = type(member)
    return int(member.value) if is_held_by_value(cls) else cls._member_names_.index(member.name)


def word_of_time(time: date | timedelta) -> int:
    """Returns the word for a time: a timedelta's microseconds, or a date's ordinal.

    A datetime's word is twice its microseconds since 1970, plus 1 if it is in UTC.
    """
    if getattr(time, "nanosecond", 0) or getattr(time, "nanoseconds", 0):
        raise Misfit(f"{time} has nanoseconds, which do not compile: round it to microseconds")
    if isinstance(time, timedelta):
        return (time.days * 86_400 + time.seconds) * 10**6 + time.microseconds
    if not isinstance(time, datetime):
        return time.toordinal()
    if time.tzinfo and str(time.tzinfo) not in _UTC_NAMES:
        raise Misfit(f"the time zone {time.tzinfo} does not compile: convert the times to UTC")
    naive = datetime.combine(time.date(), time.time())
    return 2 * ((naive - EPOCH) // MICROSECOND) + bool(time.tzinfo)


def time_of(cls: type, word: int) -> date | timedelta:
    """Returns the datetime, the date or the timedelta that a word stands for."""
    if cls is not datetime:
        return date.fromordinal(word) if cls is date else word * MICROSECOND
    naive = EPOCH + (word >> 1) * MICROSECOND
    return naive.replace(tzinfo=UTC) if word & 1 else naive


# Packing

Pack = Callable[[Any], bytes]


def packer(shape: Shape, ids: IdWords | None = None) -> Pack:
    """Returns the function that packs values of a shape. It raises `Misfit` for any other value."""
    pack, fits = _unchecked_packer(shape, ids), _test_for(shape)

    def checked(value: object) -> bytes:
        try:
            if fits(value):
                return pack(value)
        except (struct.error, OverflowError):
            raise Misfit(f"{value!r:.60} does not fit 64 bits") from None
        raise Misfit(f"{value!r:.60} is no {shape}: declare the type that it has")

    return checked


def _test_for(shape: Shape) -> Callable[[Any], bool]:
    """Returns a test of whether a value is of a shape's class, which does not look at its parts."""
    match shape:
        case Atom(cls) if cls is float:
            return lambda value: type(value) is float or isinstance(value, numbers.Integral | np.floating)
        case Atom(cls) if cls is int:
            return lambda value: type(value) in (int, bool) or isinstance(value, np.integer)
        case Atom(cls) if cls is bool:
            return lambda value: isinstance(value, bool | np.bool)
        case Atom(cls) if cls in (str, datetime, timedelta):
            return lambda value: isinstance(value, cls) and not isinstance(value, enum.Enum) and value == value
        case Atom(cls) if cls is not Id:
            return lambda value: type(value) is cls
        case Members(cls, members):
            return lambda value: (
                type(value) is cls and len(getattr(value, "__dict__", ()) or members_of(value)) == len(members)
            )
        case Entries(cls) | Items(cls):
            factory = getattr(shape, "factory", None)
            return lambda value: type(value) is cls and getattr(value, "default_factory", None) is factory
        case Tensor(dtype, ndim):
            return lambda value: type(value) is np.ndarray and (value.dtype, value.ndim) == (dtype, ndim)
    return lambda value: True


def _unchecked_packer(shape: Shape, ids: IdWords | None) -> Pack:
    match shape:
        case Atom(cls):
            return _atom_packer(cls, ids)
        case Members(_, members):
            packs = [packer(member, ids) for member in members]
            return lambda value: b"".join(pack(part) for pack, part in zip(packs, members_of(value), strict=True))
        case Items(cls, item):
            pack = packer(item, ids)
            # A set's order depends on the process, so its members are sorted.
            ordered: Callable[[Any], Any] = _in_order if cls in (set, frozenset) else iter
            return lambda items: _WORD.pack(len(items)) + b"".join(ordered(map(pack, items)))
        case Entries(_, key, value):
            pack_key, pack = packer(key, ids), packer(value, ids)
            return lambda given: _WORD.pack(len(given)) + b"".join(pack_key(k) + pack(v) for k, v in given.items())
        case Tensor():
            return lambda array: b"".join(map(_WORD.pack, array.shape)) + _padded(array.tobytes())
    return _choice_packer(shape, ids)


def _in_order(packed: list[bytes]) -> list[bytes]:
    return sorted(packed, key=lambda words: memoryview(words).cast("q").tolist())


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % WORD_BYTES)


def _atom_packer(cls: type, ids: IdWords | None) -> Pack:
    def pack_text(text: str) -> bytes:
        data = text.encode(errors="surrogatepass")
        return _WORD.pack(len(data)) + _padded(data)

    def pack_id(id: object) -> bytes:
        word = ids.word_of(id) if ids else None
        if word is None:
            raise Misfit(f"{id!r:.60} is declared as vf.Id, and is none of this graph's")
        return _WORD.pack(word)

    if issubclass(cls, enum.Enum):
        return lambda member: _WORD.pack(word_of_member(member))
    if issubclass(cls, date | timedelta):
        return lambda time: _WORD.pack(word_of_time(time))
    packs: dict[type, Pack] = {str: pack_text, Id: pack_id, float: _FLOAT.pack, NoneType: lambda value: b""}
    return packs.get(cls, lambda number: _WORD.pack(int(number)))


def _choice_packer(shape: Choice, ids: IdWords | None) -> Pack:
    size = WORD_BYTES * (fixed_width(shape) or 0)
    packs = [packer(option, ids) for option in shape.options]
    classes = [getattr(option, "cls", np.ndarray) for option in shape.options]
    usual = next(position for position, cls in enumerate(classes) if cls is not NoneType)

    def pack(value: object) -> bytes:
        cls = type(value.item() if isinstance(value, np.number) else value)
        position = classes.index(cls) if cls in classes else usual
        return (_WORD.pack(position) + packs[position](value)).ljust(size, b"\0")

    return pack


# Unpacking


class Reader:
    """Reads values from words, one after another."""

    def __init__(self, words: bytes | memoryview) -> None:
        self.data = memoryview(words).cast("B")
        self.words, self.floats = self.data.cast("q"), self.data.cast("d")
        self.position = 0

    def word(self) -> int:
        self.position += 1
        return self.words[self.position - 1]

    def float(self) -> float:
        self.position += 1
        return self.floats[self.position - 1]

    def numbers(self, cls: type) -> list[Any]:
        """Reads a count, and then so many ints or floats at once."""
        start = self.position + 1
        self.position = start + self.words[start - 1]
        return (self.floats if cls is float else self.words)[start : self.position].tolist()

    def bytes(self, size: int) -> memoryview:
        start = WORD_BYTES * self.position
        self.position += -(-size // WORD_BYTES)
        return self.data[start : start + size]


Unpack = Callable[[Reader], Any]


def unpacker(shape: Shape, id_of: Callable[[int], object]) -> Unpack:
    """Returns the function that reads a value of a shape."""
    match shape:
        case Atom(cls):
            return _atom_unpacker(cls, id_of)
        case Members(cls, members):
            reads = [unpacker(member, id_of) for member in members]
            return lambda reader: make_record(cls, [read(reader) for read in reads])
        case Items(cls, Atom(item)) if item in (int, float):
            return lambda reader: cls(reader.numbers(item))
        case Items(cls, Atom(item)) if item is Id:
            return lambda reader: cls(map(id_of, reader.numbers(int)))
        case Items(cls, item_shape):
            read = unpacker(item_shape, id_of)
            return lambda reader: cls(map(read, itertools.repeat(reader, reader.word())))
        case Entries():
            return _entries_unpacker(shape, id_of)
        case Tensor(dtype, ndim):
            return lambda reader: _read_array(reader, np.dtype(dtype), ndim)
    return _choice_unpacker(shape, id_of)


def _atom_unpacker(cls: Any, id_of: Callable[[int], object]) -> Unpack:
    if issubclass(cls, enum.Enum):
        member = cls if is_held_by_value(cls) else list(cls).__getitem__
        return lambda reader: member(reader.word())
    if issubclass(cls, date | timedelta):
        return lambda reader: time_of(cls, reader.word())
    reads: dict[type, Unpack] = {
        NoneType: lambda reader: None,
        bool: lambda reader: bool(reader.word()),
        int: Reader.word,
        float: Reader.float,
        str: lambda reader: str(reader.bytes(reader.word()), errors="surrogatepass"),
        Id: lambda reader: id_of(reader.word()),
    }
    return reads[cls]


def _entries_unpacker(shape: Entries, id_of: Callable[[int], object]) -> Unpack:
    read_key, read = unpacker(shape.key, id_of), unpacker(shape.value, id_of)

    def unpack(reader: Reader) -> object:
        entries = {read_key(reader): read(reader) for _ in range(reader.word())}
        return defaultdict(shape.factory, entries) if shape.factory else shape.cls(entries)

    return unpack


def _read_array(reader: Reader, dtype: np.dtype[Any], ndim: int) -> object:
    lengths = [reader.word() for _ in range(ndim)]
    return np.frombuffer(reader.bytes(math.prod(lengths) * dtype.itemsize), dtype).reshape(lengths).copy()


def _choice_unpacker(shape: Choice, id_of: Callable[[int], object]) -> Unpack:
    width, reads = fixed_width(shape), [unpacker(option, id_of) for option in shape.options]

    def unpack(reader: Reader) -> object:
        start = reader.position
        value = reads[reader.word()](reader)
        if width:
            reader.position = start + width
        return value

    return unpack
