"""Finding and opening files, local or remote."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any, Protocol

import pyarrow as pa
from pyarrow import fs

from vertexflow.errors import ClusterError, InputError

HEAD_BYTES = 1 << 18
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def locate(path: str | os.PathLike[str]) -> tuple[fs.FileSystem, str]:
    """The file system and the absolute path on it: a worker has another working directory."""
    path = os.fspath(path)
    if re.match(r"\w\w+://", path):
        system, inner = fs.FileSystem.from_uri(path)
        return system, inner.rstrip("/")
    return fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")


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
        try:
            with self.system.open_input_file(self.path) as raw:
                stream = pa.CompressedInputStream(raw, self.codec) if self.codec else raw
                yield pa.BufferReader(stream.read()) if seekable and self.codec else stream
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Can't read {self.path}: {error}") from None

    def head(self, size: int = HEAD_BYTES) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(size))

    def sibling(self, suffix: str) -> "File | None":
        stem = self.path[: self.path.lower().rindex(self.suffix)]
        infos = self.system.get_file_info([stem + suffix + packing for packing in ("", *CODECS)])
        return next((_file(self.system, info) for info in infos if info.is_file), None)

    def check(self) -> None:
        info = self.system.get_file_info(self.path)
        if (info.size, info.mtime_ns) != (self.size, self.modified):
            raise ClusterError(f"{self.path} has changed or gone since the graph was made from it")


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def find_files(paths: Any) -> list[File]:
    """The files that a path, a folder, a glob or a list of those stands for."""
    listed = list(paths) if isinstance(paths, list | tuple) else [paths]
    if not listed or not all(is_path(path) and os.fspath(path) for path in listed):
        raise InputError(f"Expected a path or a list of paths, not {paths!r:.80}. For a table use from_edges")
    files = []
    for path in listed:
        try:
            system, inner = locate(path)
            found = _expand(system, inner)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Can't read {path}: {error}") from None
        if not found:
            raise InputError(f"No such file, or no files in the folder: {path}")
        files += [_file(system, info) for info in sorted(found, key=lambda info: info.path)]
    return files


def _file(system: fs.FileSystem, info: fs.FileInfo) -> File:
    return File(system, info.path, info.size, info.mtime_ns)


def _expand(system: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    def children(folder: str) -> list[fs.FileInfo]:
        # Spark and Hadoop leave _SUCCESS and .crc files beside their parts.
        infos = system.get_file_info(fs.FileSelector(folder or "/", allow_not_found=True))
        return [info for info in infos if not info.base_name.startswith((".", "_"))]

    def walk(info: fs.FileInfo, parts: list[str]) -> list[fs.FileInfo]:
        if info.type != fs.FileType.Directory:
            return [info] if info.is_file and not parts else []
        if parts[:1] == ["**"]:
            deeper = [child for child in children(info.path) if not child.is_file and parts[1:]]
            return walk(info, parts[1:]) + [found for child in deeper for found in walk(child, parts)]
        matches = [child for child in children(info.path) if not parts or fnmatchcase(child.base_name, parts[0])]
        return [found for child in matches for found in walk(child, parts[1:])]

    info = system.get_file_info(path)
    if info.type == fs.FileType.NotFound and (wildcard := re.search(r"[^/]*[*?[]", path)):
        root = path[: wildcard.start()].rstrip("/") or "/"
        return walk(system.get_file_info(root), path[wildcard.start() :].split("/"))
    return walk(info, [])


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
