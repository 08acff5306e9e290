"""Reads Parquet and Arrow files."""

from abc import abstractmethod
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from vertexflow.io.columns import TABLE_ROWS
from vertexflow.io.formats.typed import TypedReader
from vertexflow.io.meter import note_read
from vertexflow.io.paths import File


class BatchReader(TypedReader):
    """Reads a file that is stored as record batches."""

    @abstractmethod
    def _batches(self, start: int, stop: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yields the batches for a range of the file's bytes, each after the number of rows before it."""

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        for first, batch in self._batches(start, stop):
            for offset in range(0, len(batch), TABLE_ROWS):
                yield self._table(batch.slice(offset, TABLE_ROWS), first + offset)

    def _table(self, batch: pa.RecordBatch, first: int) -> pa.Table:
        return self.for_loader(pa.table(batch), lambda row: f"{self.file.path}, row {first + row + 1}")


class ParquetReader(BatchReader):
    """Gives each row group to the range that holds its middle, reckoned as if all rows took equally many bytes."""

    @staticmethod
    def stored_schema(file: File) -> pa.Schema:
        with file.open(seekable=True) as stream:
            return pq.read_schema(stream)

    def _batches(self, start: int, stop: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        first = 0
        with self.file.open(seekable=True) as stream:
            parquet = pq.ParquetFile(stream)
            for group in range(parquet.num_row_groups):
                rows = parquet.metadata.row_group(group).num_rows
                if rows and start <= (first + rows // 2) * self.file.size // parquet.metadata.num_rows < stop:
                    for batch in parquet.iter_batches(TABLE_ROWS, [group]):
                        note_read(len(batch) * self.file.size // parquet.metadata.num_rows)
                        yield first, batch
                        first += len(batch)
                else:
                    first += rows


class ArrowReader(BatchReader):
    """Gives a whole Arrow file or stream to the range that holds its middle."""

    @staticmethod
    def stored_schema(file: File) -> pa.Schema:
        with file.open(seekable=True) as stream:
            return _open_arrow(stream)[0]

    def _batches(self, start: int, stop: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        if not self.file.has_middle_in(start, stop):
            return
        first = 0
        with self.file.open(seekable=True) as stream:
            for batch in _open_arrow(stream)[1]:
                note_read(batch.nbytes)
                yield first, batch
                first += len(batch)


def _open_arrow(stream: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Returns the schema and the batches of Arrow's file format or its stream format."""
    if stream.read_at(6, 0) == b"ARROW1":
        reader = pa.ipc.open_file(stream)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    stream.seek(0)
    reader = pa.ipc.open_stream(stream)
    return reader.schema, iter(reader)
