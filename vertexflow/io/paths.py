"""Finds and opens the files of an input, and deals their bytes out to the workers."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Protocol, TypeGuard

import pyarrow as pa
from pyarrow import fs

from vertexflow.errors import ClusterError, InputError
from vertexflow.io.filesystem.listing import expand
from vertexflow.io.filesystem.uris import hide_secrets, locate, reported_as, shown

HEAD_BYTES = 1 << 18  # how much of a file the driver looks at to tell its format and its columns
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_SECOND = 10**9  # in nanoseconds


@dataclass(frozen=True)
class File:
    """A file as it was when it was found. It is pickled to the workers, which each open it themselves."""

    system: fs.FileSystem
    path: str
    size: int
    modified: int | None  # in nanoseconds

    @property
    def codec(self) -> str | None:
        """Returns Arrow's name for the compression that the file's name shows, if it shows any."""
        return CODECS.get(PurePosixPath(self.path).suffix.lower())

    @property
    def suffix(self) -> str:
        """Returns the suffix that says the format: `.csv` for `edges.CSV.gz`."""
        name = PurePosixPath(self.path.lower())
        return (name.with_suffix("") if self.codec else name).suffix

    @contextmanager
    def open(self, seekable: bool = False) -> Iterator[pa.NativeFile]:
        """Opens the file's bytes, decompressed. A failure to read them becomes an error that names the file.

        A compressed file that must be `seekable` is read into memory.
        """
        with reported_as(InputError, f"Can't read {self.path}"), self.system.open_input_file(self.path) as raw:
            stream = pa.CompressedInputStream(raw, self.codec) if self.codec else raw
            yield pa.BufferReader(stream.read()) if seekable and self.codec else stream
        self.check()  # Workers open a file each for itself, so one that is replaced meanwhile would give a mix.

    def has_middle_in(self, start: int, stop: int) -> bool:
        """Tells whether a range holds the middle byte. What can't be split is read by the worker with that range."""
        return start <= self.size // 2 < stop

    def head(self, size: int = HEAD_BYTES) -> bytes:
        """Returns the first `size` bytes, decompressed."""
        with self.open() as stream:
            return bytes(stream.read(size))

    def sibling(self, suffix: str) -> "File | None":
        """Returns the file that has this one's name with another suffix, compressed or not, if there is one."""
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


def total_size(files: Iterable[File]) -> int:
    """Returns the bytes that the files take as they are stored."""
    return sum(file.size for file in files)


def _same_time(first: int | None, second: int | None) -> bool:
    """Compares two times as finely as both are given: MinIO lists milliseconds, but gives seconds for one file."""
    if first is None or second is None:
        return True
    return first == second or (0 in (first % _SECOND, second % _SECOND) and first // _SECOND == second // _SECOND)


def is_path(value: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


def are_paths(value: object) -> bool:
    """Tells whether this is a path or a list of paths, and not a table."""
    return is_path(value) or (isinstance(value, list) and bool(value) and all(map(is_path, value)))


def find_files(paths: object) -> list[File]:
    """Returns the files that a path, a folder, a glob or a list of those stands for."""
    listed = list(paths) if isinstance(paths, list | tuple) else [paths]
    usable = [path for path in listed if is_path(path) and os.fspath(path)]
    if not listed or len(usable) < len(listed):
        given = hide_secrets(repr(paths))
        raise InputError(f"Expected a path or a list of paths, not {given:.80}. For a table use from_edges")
    files = []
    for path in usable:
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
    """Reads one file, whose format and columns the driver has settled, on any worker."""

    @property
    def file(self) -> File: ...

    def empty(self) -> pa.Table:
        """Returns a table with the file's columns and no rows."""

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        """Yields the rows for a range of the file's bytes. Ranges that cover the file give each row once."""


@dataclass(frozen=True)
class FileRows:
    """A `RowSet` whose rows lie in files."""

    readers: Sequence[Reader]

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        """Lays the files end to end, and cuts them into equal numbers of bytes."""
        total = total_size(reader.file for reader in self.readers)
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
    """The ranges of bytes that one worker reads."""

    ranges: list[tuple[Reader, int, int]]  # each with its start and its stop
    first: Reader  # of the whole input, which settles the order of the columns

    def __iter__(self) -> Iterator[pa.Table]:
        empty, found = self.first.empty(), False
        for reader, start, stop in self.ranges:
            for table in filter(len, reader.read(start, stop)):
                found = True
                yield table.select(empty.column_names)
        if not found:
            yield empty
