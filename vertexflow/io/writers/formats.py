"""Lists the formats that `write` makes. Each says how a worker writes its part, and how parts become one file."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from vertexflow.io.categories import decoded, is_ordered
from vertexflow.io.values import TEXT
from vertexflow.io.writers.text import csv_bytes, json_lines

_BATCH_ROWS = 1 << 16  # bounds the rows that are spelled as text at once, and those of a batch in an Arrow file
_ROW_GROUP_ROWS = 1 << 17  # in a part's Parquet file. Readers can split a file only between row groups.
_JOINED_ROWS = 1 << 20  # bounds the rows of Parquet that the driver holds while it joins parts
_JOINED_BYTES = 1 << 20  # bounds the bytes of text that it holds while it does so


class OutputFormat(NamedTuple):
    """How tables are written in one format."""

    write: Callable[[pa.Table, pa.NativeFile, bool], None]  # the last argument is true for the first part
    join: Callable[[fs.FileSystem, Sequence[str], pa.NativeFile], None]  # copies the parts at some paths into one
    is_text: bool  # whether a suffix such as `.gz` may follow


def _write_parquet(table: pa.Table, stream: pa.NativeFile, is_first: bool) -> None:
    pq.write_table(_for_parquet(table), stream, row_group_size=_ROW_GROUP_ROWS)


def _for_parquet(table: pa.Table) -> pa.Table:
    """Decodes the categories that are not text, because Parquet keeps the order of no others."""
    keeps_order = (pa.string(), TEXT)
    columns = [c if is_ordered(c.type) and c.type.value_type in keeps_order else decoded(c) for c in table.columns]
    return pa.table(columns, table.column_names, metadata=table.schema.metadata)


def _join_parquet(system: fs.FileSystem, parts: Sequence[str], stream: pa.NativeFile) -> None:
    schemas = [pq.read_schema(part, filesystem=system) for part in parts]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    with pq.ParquetWriter(stream, schema) as writer:
        for part in parts:
            with system.open_input_file(part) as source:
                for batch in pq.ParquetFile(source).iter_batches(_JOINED_ROWS):
                    writer.write_batch(batch.cast(schema))


def _write_arrow(table: pa.Table, stream: pa.NativeFile, is_first: bool) -> None:
    with pa.ipc.new_file(stream, table.schema) as writer:
        writer.write_table(table, _BATCH_ROWS)


def _join_arrow(system: fs.FileSystem, parts: Sequence[str], stream: pa.NativeFile) -> None:
    with ExitStack() as files:
        readers = [pa.ipc.open_file(files.enter_context(system.open_input_file(part))) for part in parts]
        with pa.ipc.new_file(stream, readers[0].schema) as writer:
            for reader in readers:
                for number in range(reader.num_record_batches):
                    writer.write_batch(reader.get_batch(number))


def _write_delimited(separator: str, table: pa.Table, stream: pa.NativeFile, is_first: bool) -> None:
    for number, batch in enumerate(_batches(table)):
        stream.write(csv_bytes(batch, header=is_first and number == 0, separator=separator))


def _write_json_lines(table: pa.Table, stream: pa.NativeFile, is_first: bool) -> None:
    for batch in _batches(table):
        stream.write(json_lines(batch))


def _batches(table: pa.Table) -> Iterator[pa.Table]:
    """Yields a table in slices. An empty one gives one slice, so that it still gets its header."""
    for start in range(0, max(len(table), 1), _BATCH_ROWS):
        yield table.slice(start, _BATCH_ROWS)


def _join_text(system: fs.FileSystem, parts: Sequence[str], stream: pa.NativeFile) -> None:
    for part in parts:
        with system.open_input_stream(part) as source:
            shutil.copyfileobj(source, stream, _JOINED_BYTES)


PARQUET = OutputFormat(_write_parquet, _join_parquet, is_text=False)
_ARROW = OutputFormat(_write_arrow, _join_arrow, is_text=False)
_JSON_LINES = OutputFormat(_write_json_lines, _join_text, is_text=True)
OUTPUT_FORMATS = {
    ".parquet": PARQUET,
    ".pq": PARQUET,
    ".arrow": _ARROW,
    ".feather": _ARROW,
    ".csv": OutputFormat(partial(_write_delimited, ","), _join_text, is_text=True),
    ".tsv": OutputFormat(partial(_write_delimited, "\t"), _join_text, is_text=True),
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
}
