"""Writes and reads archives: folders of Arrow files with a manifest that lists them.

An archive exists once its manifest does. On a local disk the manifest is renamed into place. On a store, which can't
rename, an empty file commits it, as `io/filesystem/generations.py` describes.

The manifest has a checksum of each file. It may also mark where each of a file's batches ends, with the checksum so
far, so that a range of the rows can be read and checked alone.
"""

import bisect
import contextlib
import itertools
import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, TypedDict

import pyarrow as pa

from vertexflow.errors import StorageError
from vertexflow.io.filesystem.folders import Folder
from vertexflow.io.filesystem.generations import TAG, Generation, latest

VERSIONS = {"graph": 2, "checkpoint": 1}  # of the format in which each kind of archive is written
MANIFEST = "vertexflow.json"
_OURS = re.compile(r"vf-[0-9a-f]{12}-[\w.-]+")  # wider than `TAG`, as the files of release 0.1 have no generation
_COMMITTED = re.compile(rf"vf-{TAG}-committed")  # stands for the manifest of the same generation
_PIECE_BYTES = 4 << 20  # bounds the memory that checking a file takes
_MAGIC_BYTES = 8  # that an Arrow file begins with. What follows them is an Arrow stream.


class Mark(NamedTuple):
    """Says what a file holds from its start to the end of a batch."""

    rows: int
    bytes: int
    crc32: int


class Entry(TypedDict):
    """What the manifest says of one table."""

    file: str
    bytes: int
    crc32: int
    marks: NotRequired[list[Mark]]  # The first batch is empty, and so ends the schema and the dictionaries.


Entries = dict[str, Entry]  # by the table's name


class Damaged(StorageError):
    """A file is missing, or is not as it was written."""


def our_files(names: Iterable[str]) -> list[str]:
    """Returns the names that drafts make, with the commits first: in that order they are safe to delete."""
    return sorted(filter(_OURS.fullmatch, names), key=lambda name: not _COMMITTED.fullmatch(name))


def manifest_among(names: Collection[str]) -> str | None:
    """Returns the name of the manifest that counts in a folder with these names, if it holds an archive."""
    if commit := latest(names, _COMMITTED):
        return commit.removesuffix("committed") + "manifest"
    return MANIFEST if MANIFEST in names else None


class _Checksummed:
    """A file object for Arrow to write through, which counts the bytes and keeps their CRC."""

    closed = False

    def __init__(self, stream: pa.NativeFile) -> None:
        self.stream = stream
        self.size = self.crc = 0

    def write(self, data: bytes | pa.Buffer) -> None:
        self.size += self.stream.write(data)
        self.crc = zlib.crc32(data, self.crc)


@dataclass(frozen=True)
class Draft:
    """An archive that is being written. Its files' names are new, so one already there stays whole meanwhile."""

    folder: Folder
    generation: Generation

    @staticmethod
    def begin(folder: Folder, within: Folder | None = None) -> "Draft":
        """Starts a draft that is later than all in its folder, or than all below the folder `within`."""
        draft = Draft(folder, Generation.after((within or folder).entries(recursive=within is not None)))
        folder.create()
        folder.touch(f"{draft.prefix}probe")
        return draft

    @property
    def prefix(self) -> str:
        """Returns what the names of all this draft's files start with."""
        return f"vf-{self.generation.tag}-"

    def check_shared(self) -> None:
        """Raises unless the calling worker sees the folder in which the driver began the draft."""
        if not self.folder.info(f"{self.prefix}probe").is_file:
            raise StorageError(
                f"{self.folder.path} is not shared by all nodes, or another run has written to it meanwhile: "
                "use a folder of its own on a network file system, or an s3:// or gs:// path"
            )

    def write(self, name: str, batches: Iterable[Mapping[str, pa.Array]], marked: bool = False) -> Entries:
        """Writes a table from at least one batch of columns, and returns its entry for `commit`."""
        file, records = f"{self.prefix}{name}.arrow", (pa.RecordBatch.from_pydict(dict(batch)) for batch in batches)
        with self.folder.writing(file, like=MANIFEST) as stream:  # with the permissions of an archive that it replaces
            sink, first = _Checksummed(stream), next(records)
            writer = pa.ipc.new_file(pa.PythonFile(sink, "w"), first.schema)
            empty = [first.take(pa.array([], pa.int32()))] if marked else []  # a slice would keep all offsets of text
            rows, marks = 0, []
            for batch in itertools.chain(empty, [first], records):
                writer.write_batch(batch)
                rows += len(batch)
                marks.append(Mark(rows, sink.size, sink.crc))
            writer.close()
        entry: Entry = {"file": file, "bytes": sink.size, "crc32": sink.crc}
        if marked:
            entry["marks"] = marks
        return {name: entry}

    def commit(self, kind: str, about: Mapping[str, object], tables: Entries) -> "Archive":
        """Returns this as the folder's archive, and deletes earlier ones. Raises if a later draft has overtaken it."""
        content = {"format": "vertexflow", "version": VERSIONS[kind], "kind": kind, "about": about, "tables": tables}
        text = json.dumps({**content, "crc32": _checksum(content)}, indent=1).encode() + b"\n"
        folder, manifest = self.folder, f"{self.prefix}manifest"
        with folder.writing(manifest, like=MANIFEST) as stream:
            stream.write(text)
        names = folder.names()
        self._check_not_overtaken(names, tables)
        if folder.local and not latest(names, _COMMITTED):  # A file lock keeps other writers out.
            folder.move(manifest, MANIFEST)
        else:
            folder.touch(f"{self.prefix}committed")
            names = folder.names()
            self._check_not_overtaken(names, tables)
            with folder.writing(MANIFEST) as stream:  # a copy, for programs that look for it by this name
                stream.write(text)
        with contextlib.suppress(StorageError):  # The next commit deletes what is left.
            folder.delete([*self.generation.earlier(our_files(names)), f"{self.prefix}probe"])
        return Archive(folder, VERSIONS[kind], kind, dict(about), tables)

    def _check_not_overtaken(self, names: Collection[str], tables: Entries) -> None:
        """Abandons the draft and raises, if a later one has committed or has deleted any of its files."""
        is_whole = {entry["file"] for entry in tables.values()}.issubset(names)
        if not is_whole or Generation.of(manifest_among(names) or "") > self.generation:
            self.folder.delete(self.generation.own(our_files(names)))
            raise StorageError(f"another run has written to {self.folder.path} meanwhile, and what it wrote stays")

    def abandon(self) -> None:
        """Deletes the draft's files, unless it has been committed."""
        with contextlib.suppress(StorageError):
            names = self.folder.names()
            if f"{self.prefix}committed" in names:
                return
            if self.prefix.encode() not in (self.folder.read(MANIFEST) or b""):
                self.folder.delete(self.generation.own(our_files(names)))


def _checksum(content: Mapping[str, object]) -> int:
    """Returns the CRC of a manifest's content, whatever the order of its keys."""
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


@dataclass(frozen=True)
class Archive:
    """A committed archive. Its tables are checked against the manifest whenever they are read."""

    folder: Folder
    version: int
    kind: str  # tells a saved graph from a checkpoint
    about: dict[str, Any]  # the JSON that its writer added to the manifest
    tables: Entries

    @staticmethod
    def open(folder: Folder) -> "Archive":
        """Reads the latest manifest in a folder. Raises `Damaged` if there is none, or if it is not whole."""
        names = folder.names()
        while True:
            try:
                return Archive._from_manifest(folder, manifest_among(names))
            except Damaged:  # unless a writer has committed since the listing
                before, names = names, folder.names()
                if manifest_among(names) == manifest_among(before):
                    raise

    @staticmethod
    def _from_manifest(folder: Folder, manifest: str | None) -> "Archive":
        """Parses and checks the manifest of this name. None stands for a folder without any."""
        text = folder.read(manifest) if manifest else None
        if text is None:
            raise Damaged(f"{folder.path} has no {MANIFEST}: nothing was saved there, or the save did not finish")
        try:
            content = json.loads(text)
            if content.pop("crc32") == _checksum(content):
                version = content["version"]
                if version > VERSIONS.get(content["kind"], 0):
                    raise StorageError(f"{folder.path} has format version {version}, which needs a newer Vertexflow")
                if all(_OURS.fullmatch(entry["file"]) for entry in content["tables"].values()):
                    return Archive(folder, version, content["kind"], content["about"], content["tables"])
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise Damaged(f"{folder.path}/{manifest} is damaged")

    @contextlib.contextmanager
    def _opened(self, name: str) -> Iterator[pa.NativeFile]:
        """Opens a table's file, and raises `Damaged` if it is missing."""
        path = f"{self.folder.path}/{self.tables[name]['file']}"
        with self.folder.trying("read"):
            try:
                with self.folder.system.open_input_file(path) as file:
                    yield file
            except FileNotFoundError:
                raise Damaged(f"{path} is missing") from None

    def _check(self, name: str, pieces: Iterable[bytes | pa.Buffer]) -> None:
        """Raises `Damaged` unless a table's file, given in pieces, has the size and the CRC of its entry."""
        entry = self.tables[name]
        size = crc = 0
        for piece in pieces:
            size, crc = size + len(piece), zlib.crc32(piece, crc)
        if (size, crc) != (entry["bytes"], entry["crc32"]):
            raise self._not_as_listed(name)

    def _not_as_listed(self, name: str) -> Damaged:
        return Damaged(f"{self.folder.path}/{self.tables[name]['file']} is damaged: it is not what the manifest lists")

    def read(self, name: str) -> dict[str, pa.Array]:
        """Returns the columns of a whole table."""
        with self._opened(name) as file:
            content = file.read_buffer()
            self._check(name, [content])
            table = pa.ipc.open_file(content).read_all()
            table.validate(full=True)
        return {
            key: table[key].chunk(0) if table[key].num_chunks == 1 else table[key].combine_chunks()
            for key in table.column_names
        }

    def length(self, name: str) -> int:
        """Returns the number of rows in a table that has marks."""
        return Mark(*self.tables[name]["marks"][-1]).rows

    def batches(self, name: str, rows: range) -> Iterator[pa.RecordBatch]:
        """Yields some rows of a table in one or more batches. Nothing damaged is ever parsed."""
        read = self._marked_batches if "marks" in self.tables[name] else self._unmarked_batches
        with self._opened(name) as file:
            for first, batch in read(name, file, rows):
                batch.validate(full=True)
                yield batch[max(0, rows.start - first) : rows.stop - first]

    def _marked_batches(self, name: str, file: pa.NativeFile, rows: range) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yields each batch that has any of the rows, with the index of its first row. It reads no others."""

        def between(start: Mark, end: Mark) -> bytes:
            fits = 0 <= start.bytes <= end.bytes <= file.size()
            content: bytes = file.read_at(end.bytes - start.bytes, start.bytes) if fits else b""
            if not fits or zlib.crc32(content, start.crc32) != end.crc32:
                raise self._not_as_listed(name)
            return content

        marks = [Mark(*mark) for mark in self.tables[name]["marks"]]
        head = between(Mark(0, 0, 0), marks[0])[_MAGIC_BYTES:]
        if not rows:
            yield 0, pa.ipc.open_stream(head).read_next_batch()
        first = bisect.bisect_right(marks, rows.start, key=lambda mark: mark.rows) - 1
        for start, end in itertools.pairwise(marks[first:]):
            if start.rows >= rows.stop:
                break
            batches = list(pa.ipc.open_stream(head + between(start, end)))
            if list(map(len, batches)) != [0, end.rows - start.rows]:
                raise self._not_as_listed(name)
            yield start.rows, batches[1]

    def _unmarked_batches(self, name: str, file: pa.NativeFile, rows: range) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yields what `_marked_batches` would, after reading the whole file once to check it."""
        self._check(name, iter(lambda: file.read(_PIECE_BYTES), b""))
        reader, first = pa.ipc.open_file(file), 0
        for number in range(reader.num_record_batches):
            batch = reader.get_batch(number)
            if first + len(batch) >= rows.start:
                yield first, batch
            first += len(batch)
            if first >= rows.stop:
                break


def remove_archive(folder: Folder, before: Generation) -> None:
    """Removes an archive, unless it is later than `before`. Strangers' files stay.

    The manifest and the commits go first, so that what is left after a crash is no archive.
    """
    names = folder.names()
    ours = our_files(names)
    if before.earlier(ours) != ours:
        return
    folder.delete([MANIFEST, *ours] if MANIFEST in names else ours)
    if not folder.names():
        with contextlib.suppress(OSError):  # an object store may have no folder once it has no files
            folder.system.delete_dir(folder.path)
