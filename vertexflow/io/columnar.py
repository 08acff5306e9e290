"""Files whose columns have types: Parquet, Arrow and JSON lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from vertexflow.errors import InputError
from vertexflow.io.columns import TABLE_ROWS, TEXT, Roles
from vertexflow.io.parts import Part, folder_values
from vertexflow.io.paths import File
from vertexflow.io.text import blocks, decode, head_lines, line_at

_FROM_FOLDER = {b"vertexflow": b"folder"}  # marks a field that the file itself lacks


@dataclass(frozen=True)
class Columnar:
    file: File
    format: str
    schema: pa.Schema
    roles: Roles

    def empty(self) -> pa.Table:
        # Arrow's own `empty_table` fails on JSON within a map or a list.
        table = pa.table([pa.nulls(0, field.type) for field in self.schema], self.schema.names)
        return self.roles.apply(table, lambda row: self.file.path)

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        if self.format == "jsonl":
            for offset, block in blocks(self.file, start, stop):
                yield self._json(block, offset)
            return
        for first, batch in self._batches(start, stop):
            for offset in range(0, len(batch), TABLE_ROWS):
                yield self._table(batch.slice(offset, TABLE_ROWS), first + offset)

    def _table(self, batch: pa.RecordBatch, first: int) -> pa.Table:
        return self.roles.apply(self._complete(pa.table(batch)), lambda row: f"{self.file.path}, row {first + row + 1}")

    def _complete(self, table: pa.Table) -> pa.Table:
        """Puts the columns in the schema's order. Those that the file lacks come from its folders, or are missing."""
        if table.column_names == self.schema.names:  # which may then hold a name twice
            return table
        values = folder_values(self.file)
        columns = [
            table[field.name]
            if field.name in table.column_names
            else pa.repeat(values.get(field.name, pa.scalar(None, field.type)), len(table))
            for field in self.schema
        ]
        return pa.table(columns, self.schema.names)

    def _batches(self, start: int, stop: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Batches, each with the number of rows before it."""
        first = 0
        if self.format == "parquet":
            with self.file.open(seekable=True) as stream:
                parquet = pq.ParquetFile(stream)
                for group in range(parquet.num_row_groups):
                    rows = parquet.metadata.row_group(group).num_rows
                    if rows and start <= (first + rows // 2) * self.file.size // parquet.metadata.num_rows < stop:
                        for batch in parquet.iter_batches(TABLE_ROWS, [group]):
                            yield first, batch
                            first += len(batch)
                    else:
                        first += rows
        elif start <= self.file.size // 2 < stop:
            with self.file.open(seekable=True) as stream:
                for batch in _open_arrow(stream)[1]:
                    yield first, batch
                    first += len(batch)

    def _json(self, block: bytes, offset: int) -> pa.Table:
        def where(row: int) -> str:
            lines = [i for i, line in enumerate(block.splitlines()) if line.strip()]
            return f"{self.file.path}, line {line_at(self.file, offset) + lines[min(row, len(lines) - 1)]}"

        if not block.strip():
            return self.empty()
        # Left to itself pyarrow would read a string as a date, and a large integer as a float.
        fixed = pa.schema([field for field in self.schema if _is_pinned(field.type) and field.metadata != _FROM_FOLDER])
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(block),
                pyarrow.json.ReadOptions(block_size=len(block) + 1),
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
        return self.roles.apply(self._complete(table), where)


def _is_pinned(kind: pa.DataType) -> bool:
    members = [kind.field(i).type for i in range(kind.num_fields)]
    return kind in (TEXT, pa.string(), pa.uint64(), pa.bool_()) or any(map(_is_pinned, members))


def clash(one: pa.DataType, other: pa.DataType) -> bool:
    """Whether no type holds the values of both."""
    try:
        pa.unify_schemas([pa.schema({"x": one}), pa.schema({"x": other})], promote_options="permissive")
    except pa.ArrowException:
        return True
    return False


def read_schema(file: File, format: str) -> pa.Schema:
    """Returns the columns of a file, and then those of its folders' columns that it does not hold itself."""
    if isinstance(file, Part) and file.table_schema is not None:
        return file.table_schema
    if format == "jsonl":
        schema = _json_schema(file)
    else:
        with file.open(seekable=True) as stream:
            schema = pq.read_schema(stream) if format == "parquet" else _open_arrow(stream)[0]
    for name, value in folder_values(file).items():
        if name not in schema.names:
            schema = schema.append(pa.field(name, value.type, metadata=_FROM_FOLDER))
    return schema


def _open_arrow(stream: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if stream.read_at(6, 0) == b"ARROW1":
        reader = pa.ipc.open_file(stream)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    stream.seek(0)
    reader = pa.ipc.open_stream(stream)
    return reader.schema, iter(reader)


def _json_schema(file: File) -> pa.Schema:
    values: dict[str, list[object]] = {}
    for number, line in enumerate(decode(b"".join(head_lines(file)), file, 0).split("\n"), 1):
        try:
            for name, value in json.loads(line.strip() or "{}").items():
                values.setdefault(name, []).append(value)
        except (ValueError, AttributeError, RecursionError):
            raise InputError(f"{file.path}, line {number}: expected one JSON object on each line") from None
    fields = {}
    for name, column in values.items():
        large = any(isinstance(value, int) and value >= 2**63 for value in column)
        try:
            kind = pa.uint64() if large else pa.array(column).type
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"{file.path}: the field {name!r} must hold values of one type: {error}") from None
        fields[name] = TEXT if kind == pa.string() else kind
    return pa.schema(fields)
