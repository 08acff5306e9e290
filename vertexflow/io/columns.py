"""Converts an input's columns to the types that the loader takes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.categories import decoded, in_one_order
from vertexflow.io.values import TEXT, marked_as_dicts

TABLE_ROWS = 1 << 18  # bounds the rows that the loader gets at once from a table or a binary file


def plain(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Returns an input's column with categories as their values unless they are ordered, and all strings as `TEXT`."""
    typ = column.type
    if pa.types.is_decimal(typ) and typ.bit_width < 128:  # for which Arrow has few functions
        return column.cast(pa.decimal128(typ.precision, typ.scale))
    if not pa.types.is_dictionary(typ):
        is_text = pa.types.is_string(typ) or pa.types.is_string_view(typ)
        return column.cast(TEXT) if is_text else marked_as_dicts(column)
    chunks = [
        pa.DictionaryArray.from_arrays(
            chunk.indices, plain(pa.chunked_array([chunk.dictionary]), name).combine_chunks(), ordered=typ.ordered
        )
        for chunk in column.chunks or [column.combine_chunks()]
    ]
    column = pa.chunked_array(chunks)
    if typ.ordered and isinstance(typ.value_type, pa.BaseExtensionType):
        # Arrow can't send a dictionary of intervals or periods, but these have an order of their own.
        if not all(pd.Index(chunk.dictionary.to_pandas()).is_monotonic_increasing for chunk in chunks):
            raise InputError(f"The categories of {name!r} are not in their natural order: rename them to text")
        return decoded(column)
    return in_one_order(column, name) if typ.ordered else decoded(column)


def empty_table(names: Iterable[str]) -> pa.Table:
    """Returns a table with these columns, as integers, and no rows."""
    return pa.table({name: pa.array([], pa.int64()) for name in names})


def first_true(mask: pa.ChunkedArray) -> int:
    """Returns the position of the first true value, or -1 if there is none."""
    return int(pc.index(mask, True).as_py())


def ids_from_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns integers if every value prints back as it was written, and else the text as it is."""
    if all(_written_plainly(chunk) for chunk in column.chunks if len(chunk)):
        for typ in pa.int64(), pa.uint64():
            try:
                return column.cast(typ)
            except pa.ArrowInvalid:
                continue
    return column


def whole_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Returns the integers that text such as `2.0` and `1e+05` stands for, or None unless all of it is such text."""
    spelling = r"^(0|-?[1-9]\d{0,19})(\.\d{1,18})?([eE]\+?[01]?\d)?$"
    if column.type == TEXT and not pc.all(pc.match_substring_regex(column, spelling), min_count=0).as_py():
        return None
    try:
        return column.cast(pa.decimal256(60, 0)).cast(pa.int64()) if column.type == TEXT else column
    except pa.ArrowInvalid:
        return None


def _written_plainly(chunk: pa.Array) -> bool:
    """Tells whether text is free of what a cast to integers would forgive: `007`, `+7`, `-0` and `0x7`."""
    _, offsets, data = chunk.buffers()
    offsets = np.frombuffer(offsets, np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
    data = np.frombuffer(data, np.uint8)
    lengths = np.diff(offsets)
    if not lengths.all() or data[offsets[0] : offsets[-1]].max() > ord("9"):
        return False
    # Only a value that starts with a sign or a zero needs the slow pattern.
    odd = np.flatnonzero(data[offsets[:-1]] <= ord("0"))
    return bool(pc.all(pc.match_substring_regex(chunk.take(odd), r"^(0$|-[1-9])"), min_count=0).as_py())
