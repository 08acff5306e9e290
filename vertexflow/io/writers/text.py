"""Spells tables as CSV and as JSON lines."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from vertexflow.io.categories import decoded
from vertexflow.io.columns import plain
from vertexflow.io.notation import Pairs, json_text, scalar_text
from vertexflow.io.values import TEXT, decode


def csv_text(table: pa.Table) -> str:
    """Returns a table as CSV, with a header."""
    return csv_bytes(table, header=True, separator=",").decode()


def defuse(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Puts an apostrophe before what a spreadsheet would run. The reader takes one off again."""
    return pc.replace_substring_regex(text, r"^('*[-=+@\t\r])", r"'\1")


def csv_bytes(table: pa.Table, header: bool, separator: str) -> bytes:
    """Returns a table as delimited text, in which nothing is left for a spreadsheet to run."""
    columns = [
        _cells(decoded(plain(column, name))) for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    names = defuse(pa.array(table.column_names, TEXT)).to_pylist()
    sink = pa.BufferOutputStream()
    plain_names = all(re.fullmatch(r"\w+", name) for name in names)
    if header and plain_names:  # pyarrow would quote them
        sink.write((separator.join(names) + "\n").encode())
    options = csv.WriteOptions(include_header=header and not plain_names, delimiter=separator)
    csv.write_csv(pa.table(columns, names), sink, options)
    return bytes(sink.getvalue())


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Spells out the values that Arrow's CSV writer refuses, or would write as bare numbers."""
    typ = column.type
    if pa.types.is_duration(typ):  # which needs no defusing, so a negative one stays readable
        return _spelled(column, scalar_text)
    if pa.types.is_nested(typ):
        column = _spelled(column, json_text)
    elif isinstance(typ, pa.BaseExtensionType):
        column = _spelled(column, lambda value: (json_text if isinstance(value, list | dict) else scalar_text)(value))
    elif pa.types.is_binary(typ) or pa.types.is_large_binary(typ) or pa.types.is_fixed_size_binary(typ):
        column = _spelled(column, scalar_text)
    return defuse(column) if column.type == TEXT else column


def _spelled(column: pa.ChunkedArray, spell: Callable[[object], str]) -> pa.Array:
    """Returns a column as text, with `spell` applied to each value that is not missing."""
    return pa.array([None if value is None else spell(value) for value in _values(column)], TEXT)


def _values(column: pa.ChunkedArray) -> list[object]:
    """Returns a column as Python objects, with maps as `Pairs`, since their keys may be of any type."""
    if column.type == pa.time64("ns"):  # Python's times of day have no nanoseconds
        column = column.cast(TEXT)
    return [value for chunk in column.chunks for value in decode(chunk, maps=Pairs)]


def json_lines(table: pa.Table) -> bytes:
    """Returns a table as one JSON object for each row."""
    rows = zip(*map(_values, table.columns), strict=True)
    return "".join(json_text(dict(zip(table.column_names, row, strict=True))) + "\n" for row in rows).encode()
