"""Writing a table that is spread over the workers, so that readers see all of it or none."""

import os
import posixpath
import re
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv, fs

from vertexflow.errors import StorageError
from vertexflow.io.categories import decoded, is_ordered
from vertexflow.io.columns import TEXT, plain
from vertexflow.io.encoding import decode
from vertexflow.io.folders import Folder
from vertexflow.io.notation import Pairs, json_text, scalar_text
from vertexflow.io.paths import CODECS, is_path
from vertexflow.io.targets import OVERTAKEN, FileTarget, FolderTarget
from vertexflow.io.uris import hide_secrets, locate, reported_as, shown, split_options

_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_BATCH_ROWS = 1 << 16


class Output:
    """Made on the driver. Each worker calls `write_part`, and then the driver `commit` or `abort`."""

    def __init__(self, path: str | os.PathLike[str], parts: int) -> None:
        if not is_path(path):
            raise StorageError(f"Expected a path to write to, not {hide_secrets(repr(path)):.80}")
        self._name = shown(path)
        with self._errors():
            system, inner = locate(path)
            place = PurePosixPath(inner)
            is_folder = split_options(os.fspath(path))[0].endswith(("/", os.sep)) or not place.suffix
            self._codec = None if is_folder else CODECS.get(place.suffix.lower())
            suffix = (place.with_suffix("") if self._codec else place).suffix.lower()
            self._format = "parquet" if is_folder else _FORMATS.get(suffix)
            if self._format is None or (self._codec and self._format in ("parquet", "arrow")):
                raise StorageError(f"end it in {', '.join(_FORMATS)}, or in / for a folder")
            self._target = self._choose_target(system, inner, is_folder, parts)
            self._folder = self._target.folder
            try:
                self._folder.create()
                self._folder.touch(self._target.probe)
            except StorageError:
                self.abort()
                raise

    def _choose_target(
        self, system: fs.FileSystem, path: str, is_folder: bool, parts: int
    ) -> FileTarget | FolderTarget:
        if isinstance(system, fs.LocalFileSystem) and os.path.islink(path):
            path = os.path.realpath(path)
        kind = system.get_file_info(path).type
        if kind not in (fs.FileType.NotFound, fs.FileType.Directory if is_folder else fs.FileType.File):
            other = {fs.FileType.File: "file", fs.FileType.Directory: "folder"}.get(kind, "device or a pipe")
            raise StorageError(f"a {other} has that name")
        if is_folder:
            return FolderTarget(Folder(system, path), parts)
        parent, name = posixpath.split(path)
        return FileTarget(Folder(system, parent.rstrip("/")), name, parts, parts > 1 or self._codec is not None)

    def write_part(self, index: int, table: pa.Table) -> None:
        with self._errors():
            if not self._folder.info(self._target.probe).is_file:
                raise StorageError(f"the workers don't all see its folder, or {OVERTAKEN}. Use shared storage")
            with self._folder.writing(self._target.parts[index], like=self._target.permissions_from) as stream:
                if self._format == "parquet":
                    pq.write_table(_for_parquet(table), stream, row_group_size=2 * _BATCH_ROWS)
                    return
                if self._format == "arrow":
                    with pa.ipc.new_file(stream, table.schema) as writer:
                        writer.write_table(table, _BATCH_ROWS)
                    return
                for start in range(0, max(len(table), 1), _BATCH_ROWS):
                    batch = table.slice(start, _BATCH_ROWS)
                    if self._format == "jsonl":
                        stream.write(_json_lines(batch))
                    else:
                        stream.write(_csv(batch, index == start == 0, "\t" if self._format == "tsv" else ","))

    def commit(self) -> None:
        target = self._target
        try:
            with self._errors():
                names = self._folder.entries()
                if not set(target.parts).issubset(names):
                    raise StorageError("a worker's part is missing" if target.probe in names else OVERTAKEN)
                if isinstance(target, FileTarget) and target.parts != [target.whole]:
                    with self._folder.writing(target.whole, like=target.permissions_from, codec=self._codec) as stream:
                        self._join([f"{self._folder.path}/{part}" for part in target.parts], stream)
                target.publish()
        except BaseException:
            self.abort()
            raise

    def abort(self) -> None:
        with suppress(StorageError):  # The next write deletes what is left.
            self._target.discard()

    def _join(self, parts: list[str], stream: pa.NativeFile) -> None:
        system = self._folder.system
        if self._format == "arrow":
            with ExitStack() as files:
                readers = [pa.ipc.open_file(files.enter_context(system.open_input_file(part))) for part in parts]
                with pa.ipc.new_file(stream, readers[0].schema) as writer:
                    for reader in readers:
                        for number in range(reader.num_record_batches):
                            writer.write_batch(reader.get_batch(number))
            return
        if self._format != "parquet":
            for part in parts:
                with system.open_input_stream(part) as source:
                    shutil.copyfileobj(source, stream, 1 << 20)
            return
        schemas = [pq.read_schema(part, filesystem=system) for part in parts]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        with pq.ParquetWriter(stream, schema) as writer:
            for part in parts:
                with system.open_input_file(part) as source:
                    for batch in pq.ParquetFile(source).iter_batches(1 << 20):
                        writer.write_batch(batch.cast(schema))

    def _errors(self) -> AbstractContextManager[None]:
        return reported_as(StorageError, f"Can't write {self._name}", StorageError, ValueError)


def path_beside(path: str, name: str) -> str:
    """Returns a path for another table in the same format: `out.csv.gz` gives `out-name.csv.gz`."""
    path, options = split_options(path)
    endings = rf"({'|'.join(map(re.escape, _FORMATS))})({'|'.join(map(re.escape, CODECS))})?"
    ending = re.search(rf"({endings}|/*)$", path, re.IGNORECASE)
    assert ending is not None
    return f"{path[: ending.start()]}-{name}{ending.group()}{options}"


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
    return pa.table(columns, table.column_names, metadata=table.schema.metadata)
