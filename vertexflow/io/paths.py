"""Finding and opening files, local or remote."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Protocol

import pyarrow as pa
from pyarrow import fs

from vertexflow.errors import ClusterError, InputError
from vertexflow.io.listing import expand
from vertexflow.io.uris import hide_secrets, reported_as, shown
from vertexflow.io.uris import locate as locate

HEAD_BYTES = 1 << 18
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_SECOND = 10**9  # in nanoseconds


@dataclass(frozen=True)
class File:
    system: fs.FileSystem
    path: str
    size: int
    modified: int | None

    @property
    def codec(self) -> str | None:
        return CODECS.get(PurePosixPath(self.path).suffix.lower())

    @property
    def suffix(self) -> str:
        """What says the format: `.csv` for `edges.CSV.gz`."""
        name = PurePosixPath(self.path.lower())
        return (name.with_suffix("") if self.codec else name).suffix

    @contextmanager
    def open(self, seekable: bool = False) -> Iterator[pa.NativeFile]:
        """The bytes, decompressed. A failure to read them becomes an error that names the file."""
        with reported_as(InputError, f"Can't read {self.path}"), self.system.open_input_file(self.path) as raw:
            stream = pa.CompressedInputStream(raw, self.codec) if self.codec else raw
            yield pa.BufferReader(stream.read()) if seekable and self.codec else stream
        self.check()  # Workers open a file each for itself, so one that is replaced meanwhile would give a mix.

    def head(self, size: int = HEAD_BYTES) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(size))

    def sibling(self, suffix: str) -> "File | None":
        stem = self.path[: self.path.lower().rindex(self.suffix)]
        with reported_as(InputError, f"Can't read {stem + suffix}"):
            infos = self.system.get_file_info([stem + suffix + packing for packing in ("", *CODECS)])
        return next((_file(self.system, info) for info in infos if info.is_file), None)

    def check(self) -> None:
        """Raises if the file is not as it was when it was found."""
        with reported_as(InputError, f"Can't read {self.path}"):
            info = self.system.get_file_info(self.path)
        if not info.is_file or info.size != self.size or not _same_time(info.mtime_ns, self.modified):
            raise ClusterError(f"{self.path} has changed or gone since the graph was made from it")


def _same_time(first: int | None, second: int | None) -> bool:
    """Compares two times as finely as both are given: MinIO lists milliseconds, but gives seconds for one file."""
    if first is None or second is None:
        return True
    return first == second or (0 in (first % _SECOND, second % _SECOND) and first // _SECOND == second // _SECOND)


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def find_files(paths: Any) -> list[File]:
    """The files that a path, a folder, a glob or a list of those stands for."""
    listed = list(paths) if isinstance(paths, list | tuple) else [paths]
    if not listed or not all(is_path(path) and os.fspath(path) for path in listed):
        given = hide_secrets(repr(paths))
        raise InputError(f"Expected a path or a list of paths, not {given:.80}. For a table use from_edges")
    files = []
    for path in listed:
        with reported_as(InputError, f"Can't read {shown(path)}"):
            system, inner = locate(path)
            found = expand(system, inner)
        if not found:
            raise InputError(f"No such file, or no files in the folder: {shown(path)}")
        files += [_file(system, info) for info in found]
    return files


def _file(system: fs.FileSystem, info: fs.FileInfo) -> File:
    return File(system, info.path, info.size, info.mtime_ns)


class Reader(Protocol):
    """One file, whose head has been looked at."""

    @property
    def file(self) -> File: ...

    def empty(self) -> pa.Table: ...

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        """The rows for a range of the file's bytes. Ranges that cover the file give each row once."""


@dataclass(frozen=True)
class FileRows:
    readers: Sequence[Reader]

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        """Lays the files end to end, and cuts them into equal numbers of bytes."""
        total = sum(reader.file.size for reader in self.readers)
        ranges: list[list[tuple[Reader, int, int]]] = [[] for _ in range(count)]
        offset = 0
        for reader in self.readers:
            reader.file.check()
            for i in range(count):
                start = max(total * i // count - offset, 0)
                stop = min(total * (i + 1) // count - offset, reader.file.size)
                if start < stop:
                    ranges[i].append((reader, start, stop))
            offset += reader.file.size
        return [_Ranges(part, self.readers[0]) for part in ranges]


@dataclass(frozen=True)
class _Ranges:
    ranges: list[tuple[Reader, int, int]]
    first: Reader

    def __iter__(self) -> Iterator[pa.Table]:
        empty, found = self.first.empty(), False
        for reader, start, stop in self.ranges:
            for table in filter(len, reader.read(start, stop)):
                found = True
                yield table.select(empty.column_names)
        if not found:
            yield empty
