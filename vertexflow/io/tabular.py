"""Readers for files with a row for each edge or vertex, made to agree on their columns."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.columnar import Columnar, clash, read_schema
from vertexflow.io.columns import TEXT, Roles, default_names, edge_roles, spelling, vertex_roles
from vertexflow.io.delimited import Delimited
from vertexflow.io.dialect import column_type, sniff_all
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions

TABULAR = ("delimited", "parquet", "arrow", "jsonl")


def tabular_readers(
    files: Sequence[File], format: str, options: EdgeOptions, vertices: bool = False, header_hint: bool | None = None
) -> Sequence[Delimited | Columnar]:
    def roles(names: Sequence[str], file: File) -> Roles:
        return vertex_roles(names, file.path) if vertices else edge_roles(names, options, file.path)

    if format not in TABULAR:
        raise InputError(f"{files[0].path} is {format}, but a list of vertices must be a table")
    if format == "delimited":
        dialects = sniff_all(files, options, vertices, header_hint)
        _check_names(files, [dialect.names for dialect in dialects])
        drafts = [Delimited(f, each, roles(each.names, f), {}) for f, each in zip(files, dialects, strict=True)]
        return _with_types([draft if vertices else _with_direction(draft, options) for draft in drafts], options)
    readers = []
    for file in files:
        schema = read_schema(file, format)
        names = default_names(len(schema), options.columns or schema.names, file.path, ())
        readers.append(Columnar(file, format, schema, roles(names, file)))
    _check_names(files, [reader.schema.names for reader in readers])
    first = readers[0].empty().schema
    for reader in readers[1:]:
        for field in reader.empty().schema:
            if clash(field.type, expected := first.field(field.name).type):
                raise InputError(
                    f"The column {field.name!r} is {expected} in {files[0].path}, "
                    f"but {field.type} in {reader.file.path}"
                )
    return readers


def _check_names(files: Sequence[File], names: Sequence[Sequence[str]]) -> None:
    for file, found in zip(files, names, strict=True):
        if sorted(found) != sorted(names[0]):
            raise InputError(f"{files[0].path} has the columns {list(names[0])}, but {file.path} has {list(found)}")


def _with_direction(reader: Delimited, options: EdgeOptions) -> Delimited:
    """Gephi's `Type` column says how to read the edges, and is no column of theirs."""
    for name, position in reader.roles.positions.items():
        words = [row[position].lower() for row in reader.dialect.sample]
        if spelling(name) == "type" and words and set(words) <= {"directed", "undirected"}:
            kept = {other: at for other, at in reader.roles.positions.items() if other != name}
            direction = (position, words[0]) if options.directed is None else None
            return replace(reader, roles=Roles(kept, 2), direction=direction)
    return reader


def _with_types(readers: Sequence[Delimited], options: EdgeOptions) -> list[Delimited]:
    """The heads of all the files fix each column as number or text, so that no two blocks differ."""
    readers = [reader for reader in readers if reader.dialect.sample] or readers[:1]
    first = readers[0]
    if len({(reader.direction or (0, None))[1] for reader in readers}) > 1:
        raise InputError(f"The files beside {first.file.path} differ in their edges' Type. Pass directed=")
    if options.decimal not in (None, ".", ","):
        raise InputError(f'decimal= must be "." or ",", not {options.decimal!r}')
    values: dict[str, set[str]] = {name: set() for name in list(first.roles.positions)[first.roles.id_count :]}
    for reader in readers:
        for name in values.keys() & reader.roles.positions.keys():
            values[name].update(row[reader.roles.positions[name]] for row in reader.dialect.sample)
    types = {name: column_type(list(found)) for name, found in values.items()}
    if "weight" in types and first.roles.id_count == 2:
        types["weight"] = pa.int64()
    commas = [value for name in types if types[name] == pa.int64() for value in values[name] if "," in value]
    # 1,5 and 0,125 can only be fractions, while 1,250 could be a thousand and more.
    fractions = any(not re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", value) for value in commas)
    decimal = options.decimal or ("," if fractions else ".")
    for name, found in values.items():
        unread = types[name] == pa.int64() and any(("," if decimal == "." else ".") in value for value in found)
        if types[name] == pa.null() or (unread and name != "weight"):
            types[name] = TEXT
    return [
        replace(reader, dialect=replace(reader.dialect, sample=()), types=types, decimal=decimal) for reader in readers
    ]
