"""Writing a table that is spread over the workers, so that readers see all of it or none."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv, fs

from vertexflow.errors import StorageError
from vertexflow.io.categories import decoded, is_ordered
from vertexflow.io.columns import TEXT, plain
from vertexflow.io.encoding import decode
from vertexflow.io.notation import Pairs, json_text, scalar_text
from vertexflow.io.paths import CODECS, is_path, locate

_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_MARKER = "_vertexflow"
_BATCH_ROWS = 1 << 16


class Output:
    """Made on the driver. Each worker calls `write_part`, and then the driver `commit` or `abort`."""

    def __init__(self, path: str | os.PathLike[str], parts: int) -> None:
        if not is_path(path):
            raise StorageError(f"Expected a path to write to, not {path!r:.80}")
        self.name, self.parts = os.fspath(path), parts
        with self._errors():
            self.system, self.path = locate(path)
            place = PurePosixPath(self.path)
            self.folder = self.name.endswith(("/", os.sep)) or not place.suffix
            self.codec = None if self.folder else CODECS.get(place.suffix.lower())
            suffix = (place.with_suffix("") if self.codec else place).suffix.lower()
            self.format = "parquet" if self.folder else _FORMATS.get(suffix)
            if self.format is None or (self.codec and self.format == "parquet"):
                raise StorageError(f"Can't write {self.name}: end it in {', '.join(_FORMATS)}, or in / for a folder")
            self._check_target()
            # Beside the target, so that it is renamed and not copied; hidden, so that readers pass over it.
            self.staging = str(place.with_name(f".{place.name[:100]}.{uuid.uuid4().hex[:12]}"))
            self.system.create_dir(self.staging)

    def write_part(self, index: int, table: pa.Table) -> None:
        with self._errors():
            if self.system.get_file_info(self.staging).type != fs.FileType.Directory:
                raise StorageError(f"Can't write {self.name}: the workers don't all see its folder. Use shared storage")
            with self.system.open_output_stream(self._part(index), compression=None) as stream:
                if self.format == "parquet":
                    pq.write_table(_for_parquet(table), stream, row_group_size=2 * _BATCH_ROWS)
                    return
                for start in range(0, max(len(table), 1), _BATCH_ROWS):
                    batch = table.slice(start, _BATCH_ROWS)
                    if self.format == "jsonl":
                        stream.write(_json_lines(batch))
                    else:
                        stream.write(_csv(batch, index == start == 0, "\t" if self.format == "tsv" else ","))

    def commit(self) -> None:
        try:
            with self._errors():
                parts = [self._part(index) for index in range(self.parts)]
                if not all(info.is_file for info in self.system.get_file_info(parts)):
                    raise StorageError(f"Can't write {self.name}: a worker's part is missing")
                self._check_target()
                if self.folder:
                    self._publish_folder(parts)
                else:
                    self.system.move(parts[0] if len(parts) == 1 and not self.codec else self._join(parts), self.path)
        finally:
            self.abort()

    def abort(self) -> None:
        with suppress(OSError):
            self.system.delete_dir(self.staging)

    def _part(self, index: int) -> str:
        return f"{self.staging}/part-{index:05}.{self.format}"

    def _check_target(self) -> None:
        kind = self.system.get_file_info(self.path).type
        if kind == (fs.FileType.File if self.folder else fs.FileType.Directory):
            raise StorageError(f"Can't write {self.name}: a {'file' if self.folder else 'folder'} has that name")
        if kind == fs.FileType.Directory:
            found = self.system.get_file_info(fs.FileSelector(self.path))
            ours = all(i.is_file and re.fullmatch(rf"{_MARKER}|part-\d+\.parquet", i.base_name) for i in found)
            if found and not (ours and any(info.base_name == _MARKER for info in found)):
                raise StorageError(f"Can't write {self.name}: the folder holds files that are not an earlier result")

    def _join(self, parts: list[str]) -> str:
        joined = f"{self.staging}/joined"
        with self.system.open_output_stream(joined, compression=self.codec) as stream:
            if self.format != "parquet":
                for part in parts:
                    with self.system.open_input_stream(part) as source:
                        shutil.copyfileobj(source, stream, 1 << 20)
                return joined
            schemas = [pq.read_schema(part, filesystem=self.system) for part in parts]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            with pq.ParquetWriter(stream, schema) as writer:
                for part in parts:
                    with self.system.open_input_file(part) as source:
                        for batch in pq.ParquetFile(source).iter_batches(1 << 20):
                            writer.write_batch(batch.cast(schema))
        return joined

    def _publish_folder(self, parts: list[str]) -> None:
        marker = f"{self.staging}/{_MARKER}"
        self.system.open_output_stream(marker).close()
        exists = self.system.get_file_info(self.path).type == fs.FileType.Directory
        if not isinstance(self.system, fs.LocalFileSystem):  # object stores can't rename a folder
            if exists:
                self.system.delete_dir_contents(self.path)
            self.system.create_dir(self.path)
            for part in [*parts, marker]:
                self.system.move(part, f"{self.path}/{PurePosixPath(part).name}")
            return
        old = self.staging + ".old"
        if exists:
            self.system.move(self.path, old)
        try:
            self.system.move(self.staging, self.path)
        except OSError:
            if exists:
                self.system.move(old, self.path)
            raise
        if exists:
            self.system.delete_dir(old)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            raise StorageError(f"Can't write {self.name}: {error}") from None


def path_beside(path: str, name: str) -> str:
    """Returns a path for another table in the same format: `out.csv.gz` gives `out-name.csv.gz`."""
    endings = rf"({'|'.join(map(re.escape, _FORMATS))})({'|'.join(map(re.escape, CODECS))})?"
    ending = re.search(rf"({endings}|/*)(\?[^/]*=.*)?$", path, re.IGNORECASE)  # a URI's options come last
    assert ending is not None
    return f"{path[: ending.start()]}-{name}{ending.group()}"


def csv_text(table: pa.Table) -> str:
    return _csv(table, header=True, separator=",").decode()


def defuse(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Puts an apostrophe before what a spreadsheet would run. The reader takes one off again."""
    return pc.replace_substring_regex(text, r"^('*[-=+@\t\r])", r"'\1")


def _csv(table: pa.Table, header: bool, separator: str) -> bytes:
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
    return pa.array([None if value is None else spell(value) for value in _values(column)], TEXT)


def _values(column: pa.ChunkedArray) -> list[object]:
    if column.type == pa.time64("ns"):  # Python's times of day have no nanoseconds
        column = column.cast(TEXT)
    return [value for chunk in column.chunks for value in decode(chunk, maps=Pairs)]


def _json_lines(table: pa.Table) -> bytes:
    rows = zip(*map(_values, table.columns), strict=True)
    return "".join(json_text(dict(zip(table.column_names, row, strict=True))) + "\n" for row in rows).encode()


def _for_parquet(table: pa.Table) -> pa.Table:
    """Decodes the categories that are not text, because Parquet keeps the order of no others."""
    keeps_order = (pa.string(), TEXT)
    columns = [c if is_ordered(c.type) and c.type.value_type in keeps_order else decoded(c) for c in table.columns]
    return pa.table(columns, table.column_names)
