"""Reads JSON lines: one object for each edge or vertex. The head of a file settles its columns and their types."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.json

from vertexflow.errors import InputError
from vertexflow.io.formats.typed import FROM_FOLDER, TypedReader, clash
from vertexflow.io.inputs.text import decode_text, head_lines, line_at, segments
from vertexflow.io.paths import File
from vertexflow.io.values import TEXT


class JsonLinesReader(TypedReader):
    """Parses each segment of a file with pyarrow."""

    @staticmethod
    def stored_schema(file: File) -> pa.Schema:
        return _json_schema(file)

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        for offset, segment in segments(self.file, start, stop):
            yield self._parse(segment, offset)

    def _parse(self, segment: bytes, offset: int) -> pa.Table:
        def where(row: int) -> str:
            lines = [i for i, line in enumerate(segment.splitlines()) if line.strip()]
            return f"{self.file.path}, line {line_at(self.file, offset) + lines[min(row, len(lines) - 1)]}"

        if not segment.strip():
            return self.empty()
        fixed = pa.schema([field for field in self.schema if _is_pinned(field.type) and field.metadata != FROM_FOLDER])
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(segment),
                pyarrow.json.ReadOptions(block_size=len(segment) + 1),
                pyarrow.json.ParseOptions(explicit_schema=fixed),
            )
        except pa.ArrowInvalid as error:
            problem, _, row = str(error).rstrip(".").partition(" in row ")
            raise InputError(f"{where(int(row) if row.isdigit() else 0)}: {problem}") from None
        for field in table.schema:
            known = self.schema.field(field.name).type if field.name in self.schema.names else pa.null()
            if clash(field.type, known) or known == pa.null() != field.type:
                row = table[field.name].is_valid().index(True).as_py()
                raise InputError(f"{where(max(row, 0))}: the first lines have no {field.type} field {field.name!r}")
        return self.for_loader(table, where)


def _is_pinned(typ: pa.DataType) -> bool:
    """Tells whether pyarrow must be told a type. It would read a string as a date, and a large integer as a float."""
    members = [typ.field(i).type for i in range(typ.num_fields)]
    return typ in (TEXT, pa.string(), pa.uint64(), pa.bool_()) or any(map(_is_pinned, members))


def _json_schema(file: File) -> pa.Schema:
    """Infers the columns and their types from the head of a file."""
    values: dict[str, list[object]] = {}
    for number, line in enumerate(decode_text(b"".join(head_lines(file)), file, 0).split("\n"), 1):
        try:
            for name, value in json.loads(line.strip() or "{}").items():
                values.setdefault(name, []).append(value)
        except (ValueError, AttributeError, RecursionError):
            raise InputError(f"{file.path}, line {number}: expected one JSON object on each line") from None
    fields = {}
    for name, column in values.items():
        large = any(isinstance(value, int) and value >= 2**63 for value in column)
        try:
            typ = pa.uint64() if large else pa.array(column).type
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"{file.path}: the field {name!r} must hold values of one type: {error}") from None
        fields[name] = TEXT if typ == pa.string() else typ
    return pa.schema(fields)
