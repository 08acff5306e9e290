"""Readers for files with a row for each edge or vertex, made to agree on their columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.advice import path_of, with_advice
from vertexflow.io.cells import column_type
from vertexflow.io.columnar import Columnar, clash, read_schema
from vertexflow.io.columns import TEXT, Roles, default_names, edge_roles, ids_from_text, vertex_roles, whole_numbers
from vertexflow.io.delimited import Delimited
from vertexflow.io.dialect import Dialect, apply_header_file, sniff_all
from vertexflow.io.hive import check_ends_are_named, with_folder_cells
from vertexflow.io.konect import HEADING, as_konect
from vertexflow.io.names import named
from vertexflow.io.paths import HEAD_BYTES, File
from vertexflow.io.samples import SAMPLE_ROWS, Rows, Sample, table_rows, text_rows
from vertexflow.io.source import EdgeOptions

TABULAR = ("delimited", "parquet", "arrow", "jsonl")


def tabular_readers(
    files: Sequence[File], format: str, options: EdgeOptions, vertices: bool = False, header_hint: bool | None = None
) -> Sequence[Delimited | Columnar]:
    """Returns a reader for each file. Where the files can be read in several ways, the error gives the calls."""
    attempt = partial(_readers, files, format, vertices=vertices, header_hint=header_hint)
    return with_advice(attempt, options, "read", path_of(files))


def _readers(
    files: Sequence[File], format: str, options: EdgeOptions, vertices: bool, header_hint: bool | None
) -> Sequence[Delimited | Columnar]:
    def roles(names: Sequence[str], sample: Sample | None) -> Roles:
        """Settled by the first file, so that a part with its columns in another order means the same."""
        if vertices:
            return vertex_roles(names, files[0].path)
        check_ends_are_named(files[0], sample.names if sample else names, options)
        return edge_roles(names, options, files[0].path, sample)

    if format not in TABULAR:
        raise InputError(f"{files[0].path} is {format}, but a list of vertices must be a table")
    if format == "delimited":
        files, options = apply_header_file(files, options)
        dialects = sniff_all(files, options, vertices, header_hint)
        dialects = list(map(with_folder_cells, dialects, files))
        _check_names(files, [dialect.names for dialect in dialects])
        names, found = dialects[0].names, roles(dialects[0].names, _text_sample(files, dialects))
        drafts = [Delimited(f, d, found.among(names, d.names), {}) for f, d in zip(files, dialects, strict=True)]
        if vertices:
            return _with_types(drafts, options)
        return _with_types([as_konect(draft, options) for draft in drafts], options)
    schemas = [read_schema(file, format) for file in files]
    _check_names(files, [schema.names for schema in schemas])
    names = schemas[0].names if options.columns else _index_first(schemas[0], levels=1 if vertices else 2)
    titles = default_names(len(names), options.columns or names, files[0].path, ())
    as_they_are = Roles({str(position): position for position in range(len(names))}, id_count=0)

    def first_rows() -> Rows:
        parts = (Columnar(f, format, s, as_they_are.among(names, s.names)) for f, s in zip(files, schemas, strict=True))
        return table_rows(table for part in parts for table in part.read(0, part.file.size))

    found = roles(titles, Sample(titles, first_rows))
    readers = [Columnar(f, format, s, found.among(names, s.names)) for f, s in zip(files, schemas, strict=True)]
    first = readers[0].empty().schema
    for reader in readers[1:]:
        for field in reader.empty().schema:
            if clash(field.type, expected := first.field(field.name).type):
                raise InputError(
                    f"The column {field.name!r} is {expected} in {files[0].path}, "
                    f"but {field.type} in {reader.file.path}"
                )
    return readers


def _text_sample(files: Sequence[File], dialects: Sequence[Dialect]) -> Sample | None:
    """Returns None for KONECT and Graphalytics, whose formats say that the ends come first."""
    first = dialects[0]
    if HEADING.match(first.preamble) or files[0].suffix == ".e":
        return None
    rows = [row for dialect in dialects if dialect.names == first.names for row in dialect.sample]
    are_all = sum(file.size for file in files) <= HEAD_BYTES and not any(file.codec for file in files)
    return Sample(first.titles or first.names, lambda: text_rows(rows, are_all))


def _index_first(schema: pa.Schema, levels: int) -> list[str]:
    """pandas stores an index last. One of so many named levels holds the ids, as it does in a DataFrame."""
    index = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if name in schema.names]
    if len(index) == len(named(index)) == levels:
        return [*index, *(name for name in schema.names if name not in index)]
    return list(schema.names)


def _check_names(files: Sequence[File], names: Sequence[Sequence[str]]) -> None:
    for file, found in zip(files, names, strict=True):
        if sorted(found) != sorted(names[0]):
            raise InputError(f"{files[0].path} has the columns {list(names[0])}, but {file.path} has {list(found)}")


def _with_types(readers: Sequence[Delimited], options: EdgeOptions) -> list[Delimited]:
    """The heads of all the files fix each column as number or text, so that no two blocks differ."""
    readers = [reader for reader in readers if reader.dialect.sample] or readers[:1]
    first = readers[0]
    if options.decimal not in (None, ".", ","):
        raise InputError(f'decimal= must be "." or ",", not {options.decimal!r}')
    values: dict[str, set[str]] = {name: set() for name in list(first.roles.positions)[first.roles.id_count :]}
    for reader in readers:
        for name in values.keys() & reader.roles.positions.keys():
            values[name].update(row[reader.roles.positions[name]] for row in reader.dialect.sample)
    types = {name: column_type(list(found)) for name, found in values.items()}
    if "weight" in types and first.roles.id_count == 2:
        types["weight"] = pa.int64()
    # Where commas part the fields, a quoted "3,10" is as likely a list, unless it is a weight.
    telling = [n for n in types if types[n] == pa.int64() and (n == "weight" or first.dialect.separator != ",")]
    commas = [value for name in telling for value in values[name] if "," in value]
    # 1,5 and 0,125 can only be fractions, while 1,250 could be a thousand and more.
    fractions = any(not re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", value) for value in commas)
    decimal = options.decimal or ("," if fractions else ".")
    for name, found in values.items():
        unread = types[name] == pa.int64() and any(("," if decimal == "." else ".") in value for value in found)
        if types[name] == pa.null() or (unread and name != "weight"):
            types[name] = TEXT
    ids = [
        row[end]
        for reader in readers
        for end in reader.roles.ids
        for row in reader.dialect.sample[:SAMPLE_ROWS]
        if row[end]
    ]
    numeric_ids = decimal == "." and whole_numbers(ids_from_text(pa.chunked_array([ids], TEXT))) is not None
    return [
        replace(
            reader, dialect=replace(reader.dialect, sample=()), types=types, decimal=decimal, numeric_ids=numeric_ids
        )
        for reader in readers
    ]
