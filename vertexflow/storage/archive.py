"""A folder of Arrow files and the manifest that lists them. It exists once its manifest does."""

import contextlib
import json
import os
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import fs

from vertexflow.errors import StorageError
from vertexflow.io.paths import locate

VERSION = 1
MANIFEST = "vertexflow.json"
_OURS = re.compile(r"vf-[0-9a-f]{12}-[\w.-]+")
_PIECE = 2**22

Entries = dict[str, dict[str, Any]]  # by a table's name: its file, bytes and crc32


class Damaged(StorageError):
    """A file is missing, or is not as it was written."""


@dataclass(frozen=True)
class Folder:
    system: fs.FileSystem
    path: str

    @staticmethod
    def at(path: str | os.PathLike[str]) -> "Folder":
        try:
            return Folder(*locate(path))
        except (OSError, TypeError, pa.ArrowException) as error:
            raise StorageError(f"cannot reach {path}: {error}") from None

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.system, f"{self.path}/{name}")

    @property
    def local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    @contextlib.contextmanager
    def trying(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise StorageError(f"cannot {verb} {self.path}: {error}") from None

    def names(self) -> list[str]:
        with self.trying("list"):
            return [
                info.base_name for info in self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
            ]

    def read(self, name: str) -> bytes | None:
        with (
            self.trying("read"),
            contextlib.suppress(FileNotFoundError),
            self.system.open_input_file(f"{self.path}/{name}") as file,
        ):
            return bytes(file.read())
        return None

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[pa.NativeFile]:
        with self.trying("write to"):
            with self.system.open_output_stream(f"{self.path}/{name}", compression=None) as stream:
                yield stream
            if self.local:  # so that no manifest can outlive, in a power cut, the files that it lists
                with open(f"{self.path}/{name}", "rb") as file:
                    os.fsync(file.fileno())

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with self.trying("delete from"), contextlib.suppress(FileNotFoundError):
                self.system.delete_file(f"{self.path}/{name}")

    def our_files(self) -> list[str]:
        return [name for name in self.names() if _OURS.fullmatch(name)]


class _Checksummed:
    """A file object for Arrow to write through."""

    closed = False

    def __init__(self, stream: pa.NativeFile) -> None:
        self.stream, self.size, self.crc = stream, 0, 0

    def write(self, data: Any) -> None:
        self.size, self.crc = self.size + self.stream.write(data), zlib.crc32(data, self.crc)


@dataclass(frozen=True)
class Draft:
    """An archive that is being written. Its files' names are new, so one already there stays whole meanwhile."""

    folder: Folder
    prefix: str

    @staticmethod
    def begin(folder: Folder) -> "Draft":
        draft = Draft(folder, f"vf-{uuid.uuid4().hex[:12]}-")
        with folder.trying("create"):
            folder.system.create_dir(folder.path)
        with folder.writing(f"{draft.prefix}probe"):
            pass
        return draft

    def check_shared(self) -> None:
        """For a worker to call."""
        if self.folder.read(f"{self.prefix}probe") is None:
            raise StorageError(
                f"{self.folder.path} is not shared by all nodes: use a network file system, or an s3:// or gs:// path"
            )

    def write(self, name: str, batches: Iterable[Mapping[str, pa.Array]]) -> Entries:
        """There is at least one batch."""
        file, writer = f"{self.prefix}{name}.arrow", None
        with self.folder.writing(file) as stream:
            sink = _Checksummed(stream)
            for columns in batches:
                batch = pa.RecordBatch.from_pydict(dict(columns))
                writer = writer or pa.ipc.new_file(pa.PythonFile(sink, "w"), batch.schema)
                writer.write_batch(batch)
            assert writer is not None
            writer.close()
        return {name: {"file": file, "bytes": sink.size, "crc32": sink.crc}}

    def commit(self, kind: str, about: Mapping[str, Any], tables: Entries) -> None:
        content = {"format": "vertexflow", "version": VERSION, "kind": kind, "about": about, "tables": tables}
        with self.folder.writing(f"{self.prefix}manifest") as stream:
            stream.write(json.dumps({**content, "crc32": _checksum(content)}, indent=1).encode() + b"\n")
        with self.folder.trying("write to"):
            self.folder.system.move(f"{self.folder.path}/{self.prefix}manifest", f"{self.folder.path}/{MANIFEST}")
        self.folder.delete(set(self.folder.our_files()) - {entry["file"] for entry in tables.values()})

    def abandon(self) -> None:
        """Does nothing once the draft has been committed."""
        with contextlib.suppress(StorageError):
            if self.prefix.encode() not in (self.folder.read(MANIFEST) or b""):
                self.folder.delete(name for name in self.folder.names() if name.startswith(self.prefix))


def _checksum(content: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


@dataclass(frozen=True)
class Archive:
    folder: Folder
    version: int
    kind: str
    about: dict[str, Any]
    tables: Entries

    @staticmethod
    def open(folder: Folder) -> "Archive":
        text = folder.read(MANIFEST)
        if text is None:
            raise Damaged(f"{folder.path} has no {MANIFEST}: nothing was saved there, or the save did not finish")
        try:
            content = json.loads(text)
            if content.pop("crc32") == _checksum(content):
                version = content["version"]
                if version > VERSION:
                    raise StorageError(f"{folder.path} has format version {version}, which needs a newer Vertexflow")
                if all(_OURS.fullmatch(entry["file"]) for entry in content["tables"].values()):
                    return Archive(folder, version, content["kind"], content["about"], content["tables"])
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise Damaged(f"{folder.path}/{MANIFEST} is damaged")

    @contextlib.contextmanager
    def _opened(self, name: str) -> Iterator[pa.NativeFile]:
        path = f"{self.folder.path}/{self.tables[name]['file']}"
        with self.folder.trying("read"):
            try:
                with self.folder.system.open_input_file(path) as file:
                    yield file
            except FileNotFoundError:
                raise Damaged(f"{path} is missing") from None

    def _check(self, name: str, pieces: Iterable[Any]) -> None:
        entry, size, crc = self.tables[name], 0, 0
        for piece in pieces:
            size, crc = size + len(piece), zlib.crc32(piece, crc)
        if (size, crc) != (entry["bytes"], entry["crc32"]):
            raise Damaged(f"{self.folder.path}/{entry['file']} is damaged: it is not what the manifest lists")

    def read(self, name: str) -> dict[str, pa.Array]:
        with self._opened(name) as file:
            content = file.read_buffer()
            self._check(name, [content])
            table = pa.ipc.open_file(content).read_all()
            table.validate(full=True)
        return {
            key: table[key].chunk(0) if table[key].num_chunks == 1 else table[key].combine_chunks()
            for key in table.column_names
        }

    def batches(self, name: str) -> Iterator[pa.RecordBatch]:
        """One at a time in memory. The file is read twice, so that nothing damaged is ever parsed."""
        with self._opened(name) as file:
            self._check(name, iter(lambda: file.read(_PIECE), b""))
            reader = pa.ipc.open_file(file)
            for number in range(reader.num_record_batches):
                batch = reader.get_batch(number)
                batch.validate(full=True)
                yield batch


def remove_archive(folder: Folder) -> None:
    """The manifest goes first, so that what is left after a crash is no archive. Strangers' files stay."""
    folder.delete([MANIFEST, *folder.our_files()])
    if not folder.names():
        with contextlib.suppress(OSError):  # an object store may have no folder once it has no files
            folder.system.delete_dir(folder.path)
