"""Fixes each column of some delimited files as numbers, truth values or text, so that no two segments differ."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.cells import column_type
from vertexflow.io.columns import ids_from_text, whole_numbers
from vertexflow.io.delimited.reader import DelimitedReader
from vertexflow.io.roles.samples import SAMPLE_ROWS
from vertexflow.io.source import EdgeOptions
from vertexflow.io.values import TEXT


def with_types(readers: Sequence[DelimitedReader], options: EdgeOptions) -> list[DelimitedReader]:
    """Returns readers with the types and the decimal mark that the heads of all the files show.

    They no longer carry their samples, and files without rows are left out.
    """
    readers = [reader for reader in readers if reader.dialect.sample] or readers[:1]
    first = readers[0]
    if options.decimal not in (None, ".", ","):
        raise InputError(f'decimal= must be "." or ",", not {options.decimal!r}')
    values = _sampled_values(readers)
    types = {name: column_type(list(found)) for name, found in values.items()}
    if "weight" in types and first.roles.id_count == 2:
        types["weight"] = pa.int64()
    numbers = {name: found for name, found in values.items() if types[name] == pa.int64()}
    decimal = options.decimal or _decimal_mark(numbers, first.dialect.separator)
    other_mark = "," if decimal == "." else "."
    for name in values:
        is_unreadable = name != "weight" and any(other_mark in value for value in numbers.get(name, ()))
        if types[name] == pa.null() or is_unreadable:
            types[name] = TEXT
    numeric_ids = decimal == "." and _has_whole_ids(readers)
    return [
        replace(
            reader, dialect=replace(reader.dialect, sample=()), types=types, decimal=decimal, numeric_ids=numeric_ids
        )
        for reader in readers
    ]


def _sampled_values(readers: Sequence[DelimitedReader]) -> dict[str, set[str]]:
    """Returns the distinct cells of each column after the ids, from the heads of all the files."""
    roles = readers[0].roles
    values: dict[str, set[str]] = {name: set() for name in list(roles.positions)[roles.id_count :]}
    for reader in readers:
        for name in values.keys() & reader.roles.positions.keys():
            values[name].update(row[reader.roles.positions[name]] for row in reader.dialect.sample)
    return values


def _decimal_mark(numbers: Mapping[str, set[str]], separator: str) -> str:
    """Returns the comma if a cell in the columns of `numbers` has one that can't group thousands, or else the point."""
    # Where commas part the cells, a quoted "3,10" is as likely a list, unless it is a weight.
    trusted_columns = [found for name, found in numbers.items() if name == "weight" or separator != ","]
    commas = [value for found in trusted_columns for value in found if "," in value]
    # 1,5 and 0,125 can only be fractions, while 1,250 could be a thousand and more.
    has_fractions = any(not re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", value) for value in commas)
    return "," if has_fractions else "."


def _has_whole_ids(readers: Sequence[DelimitedReader]) -> bool:
    """Tells whether the first ids of all the files are whole numbers, even if they are written as `2.0`."""
    ids = [
        row[end]
        for reader in readers
        for end in reader.roles.ids
        for row in reader.dialect.sample[:SAMPLE_ROWS]
        if row[end]
    ]
    return whole_numbers(ids_from_text(pa.chunked_array([ids], TEXT))) is not None
