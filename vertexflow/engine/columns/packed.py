"""Holds the containers, dataclasses, enums and times of a compiled run, as packed words.

They travel as lists of those words. The user gets them as pickles, just as from an interpreted run.
"""

import functools
import pickle
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import pack_row
from vertexflow.compiler.kernels import Loop
from vertexflow.compiler.packing import EPOCH, WORD_BYTES, Misfit, Reader, fixed_width, packer, unpacker, word_of_time
from vertexflow.engine.arrays import Indices, Offsets
from vertexflow.engine.columns.byte_rows import ByteRows, Words
from vertexflow.engine.columns.column import Codec, Column, Selection, indices
from vertexflow.engine.columns.objects import declared_values
from vertexflow.engine.pickled import pickled, wrap
from vertexflow.io.categories import decoded
from vertexflow.model.identity import Id
from vertexflow.model.kinds import Packed
from vertexflow.model.shapes import (
    NONE,
    Atom,
    Choice,
    Items,
    Shape,
    Tensor,
    empty,
    is_mutable,
    nested_shapes,
    users_classes,
)

WORD_LISTS = pa.large_list(pa.field("word", pa.int64()))


def packed_column(kind: Packed, size: int, codec: Codec, label: str, writable: bool) -> "PackedColumn":
    """Returns a column whose rows have a fixed width, unless the values vary in size or may be changed in place."""
    is_fixed = fixed_width(kind.shape) is not None and not (writable and is_mutable(kind.shape))
    return (FixedPacked if is_fixed else VariablePacked)(kind, size, codec, label, writable)


def unpacked(shape: Shape, lists: pa.Array, id_of: Callable[[int], object]) -> list[Any]:
    """Returns the values that lists of words hold."""
    reader, unpack = Reader(lists.flatten().to_numpy().tobytes()), unpacker(shape, id_of)
    return [unpack(reader) for _ in range(len(lists))]


class PackedColumn(Column):
    """Holds a packed value in each row. A subclass says where the words of a row lie."""

    kind: Packed
    is_constant: bool  # whether the containers that it hands out can't be changed
    is_fixed: bool

    def _describe(self, kind: Packed, codec: Codec) -> None:
        self._annotation, self._pack = kind.annotation, packer(kind.shape, codec)
        self.kind = replace(kind, annotation=None)  # which the key of the machine code need not cover
        self.opaque = codec.ids.opaque and Atom(Id) in nested_shapes(kind.shape)

    def _get_words(self, rows: Selection) -> tuple[Offsets, Words]:
        """Returns where the words of each of these rows start and end, and all of them laid end to end."""
        raise NotImplementedError

    def _set_words(self, rows: Selection, offsets: Offsets, words: Words) -> None:
        raise NotImplementedError

    def __getitem__(self, row: int) -> object:
        return unpacked(self.kind.shape, self.take(slice(row, row + 1)), self.codec.id_of)[0]

    def __setitem__(self, row: int, value: object) -> None:
        self._set_words(slice(row, row + 1), *self._packed([value]))

    def check(self, value: object) -> object:
        self._packed([value])
        return value

    def _packed(self, values: Iterable[object]) -> tuple[Offsets, Words]:
        try:
            parts = list(map(self._pack, values))
        except Misfit as misfit:
            raise Misfit(f"in {self.label}, {misfit.reason}") from None
        return np.cumsum([0, *map(len, parts)]) // WORD_BYTES, np.frombuffer(b"".join(parts), np.int64)

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        offsets, words = self._get_words(rows)
        lists = pa.LargeListArray.from_arrays(offsets, words, type=WORD_LISTS)
        if not outside:
            return lists
        shape, choices = self.kind.shape, None
        if fixed_width(shape) and len(lists):  # such values often repeat
            _, firsts, choices = np.unique(
                words.view(f"V{WORD_BYTES * offsets[1]}"), return_index=True, return_inverse=True
            )
            lists = lists.take(firsts)
        values = unpacked(shape, lists, functools.cache(self.codec.original_of))
        pickles = pickled(values) if users_classes(shape) else wrap(list(map(pickle.dumps, values)))
        return pickles if choices is None else pickles.take(choices)

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        if not outside and pa.types.is_large_list(values.type):
            offsets = np.append(0, np.cumsum(pc.list_value_length(values).to_numpy()))
            self._set_words(rows, offsets, values.flatten().to_numpy())
        elif outside and (found := _words_at_once(self.kind.shape, decoded(values))):
            self._set_words(rows, *found)
        elif outside and not (pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType)):
            coded = pc.dictionary_encode(decoded(values))  # so that each name or date is parsed once
            offsets, words = self._packed(declared_values(self._annotation, coded.dictionary, outside))
            self.put(rows, pa.LargeListArray.from_arrays(offsets, words).take(coded.indices))
        else:
            objects = declared_values(self._annotation, values, outside)
            start = empty(self.kind.shape)  # of a container without a default, for which version 0.1 stored None
            self._set_words(rows, *self._packed(start if value is None else value for value in objects))

    def read_only(self) -> Column:
        alias = super().read_only()
        alias.freeze()
        return alias

    def freeze(self) -> None:
        self.is_constant = True
        self.lend()


class FixedPacked(PackedColumn):
    """Each row has the same number of words."""

    data: Words

    def __init__(self, kind: Packed, size: int, codec: Codec, label: str, writable: bool) -> None:
        data = np.zeros((size, fixed_width(kind.shape) or 0), np.int64)
        super().__init__(kind, codec, label, writable, data=data, is_constant=False, is_fixed=True)
        self._describe(kind, codec)

    def _get_words(self, rows: Selection) -> tuple[Offsets, Words]:
        words = self.data.take(indices(rows), axis=0)
        return np.arange(len(words) + 1) * words.shape[1], words.ravel()

    def _set_words(self, rows: Selection, offsets: Offsets, words: Words) -> None:
        self.data[rows] = words.reshape(len(offsets) - 1, self.data.shape[1])


class VariablePacked(PackedColumn, ByteRows):
    """Each row is a run of bytes. A field's may instead hold a container in use, as `NativeColumn` describes."""

    keeps_containers: bool  # whether a large one may stay unpacked from one superstep to the next

    def __init__(self, kind: Packed, size: int, codec: Codec, label: str, writable: bool) -> None:
        super().__init__(
            kind,
            size,
            codec,
            label,
            writable,
            lends=False,
            is_constant=False,
            is_fixed=False,
            keeps_containers=writable,
        )
        self._describe(kind, codec)

    def _get_words(self, rows: Selection) -> tuple[Offsets, Words]:
        if self.keeps_containers and len(kept := indices(rows)[self.data[rows, 0] < 0]):
            Loop(_pack_rows, self, kept, compiled=True)(self, kept)
        offsets, flat = self.gather(rows)
        return offsets // WORD_BYTES, flat.view(np.int64)

    def _set_words(self, rows: Selection, offsets: Offsets, words: Words) -> None:
        self.scatter(rows, offsets, words)

    def finish(self) -> None:
        self._get_words(np.flatnonzero(self.data[:, 0] < 0))

    def read_only(self) -> Column:
        self.keeps_containers = False  # as other threads will read the rows
        return super().read_only()


@engine_code
def _pack_rows(column: Column, rows: Indices) -> None:
    for row in rows:
        pack_row(column, row)


def _words_at_once(shape: Shape, values: pa.Array) -> tuple[Offsets, Words] | None:
    """Packs a column of times, or of lists of numbers, without an object for each row. Returns None for any other."""
    if isinstance(shape, Choice) and len(shape.options) == 2 and NONE in shape.options:
        position = 1 - shape.options.index(NONE)
        if found := _words_at_once(shape.options[position], values):
            offsets, words = found
            return offsets + np.arange(len(offsets)), np.insert(words, offsets[:-1], position)
    if (times := _words_of_times(shape, values)) is not None:
        return np.arange(len(times) + 1), times
    is_floats = shape in (Tensor(), Items(list, Atom(float)), Items(tuple, Atom(float)))
    item = getattr(values.type, "value_type", None)
    if is_floats and item in (pa.float32(), pa.float64()) and not values.flatten().null_count:
        lengths = pc.list_value_length(values).to_numpy()
        offsets, flat = np.append(0, np.cumsum(lengths)), values.flatten().cast(pa.float64()).to_numpy()
        return offsets + np.arange(len(offsets)), np.insert(flat.view(np.int64), offsets[:-1], lengths)
    return None


def _words_of_times(shape: Shape, values: pa.Array) -> Words | None:
    typ, words = values.type, None
    try:
        if shape == Atom(datetime) and pa.types.is_timestamp(typ):
            is_in_utc = word_of_time(pa.scalar(0, typ).as_py())  # which raises for any other zone
            words = 2 * values.cast(pa.timestamp("us", typ.tz)).cast(pa.int64()).to_numpy() + is_in_utc
        elif shape == Atom(timedelta) and pa.types.is_duration(typ):
            words = values.cast(pa.duration("us")).cast(pa.int64()).to_numpy()
        elif shape == Atom(date) and typ == pa.date32():
            words = values.cast(pa.int32()).to_numpy().astype(np.int64) + EPOCH.toordinal()
    except pa.ArrowInvalid:
        raise Misfit("times with nanoseconds do not compile: round the column to microseconds") from None
    return words
