"""Keeps arrays and objects in temporary files. Those have no name, so they cannot outlive the process."""

import contextlib
import mmap
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.errors import StorageError

T = TypeVar("T")
CHUNK_BYTES = 2**20  # that are held at a time while a file is filled or read back


@contextlib.contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"cannot keep the graph in {tempfile.gettempdir()}: {error}. TMPDIR chooses another folder"
        ) from None


class _TemporaryFile:
    def __init__(self) -> None:
        with _explaining_failure():
            self._file = tempfile.TemporaryFile(prefix="vertexflow-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)


class ArrayFile(_TemporaryFile):
    """This file is written from start to end, and then mapped into memory."""

    def append(self, data: NDArray[np.generic] | pa.Buffer) -> None:
        with _explaining_failure():
            self._file.write(data.data if isinstance(data, np.ndarray) else data)

    def chunks(self) -> Iterator[bytes]:
        """Reads back all that has been written."""
        self._file.seek(0)
        while chunk := self._file.read(CHUNK_BYTES):
            yield chunk

    def map(self) -> mmap.mmap | None:
        """Closes the file and maps it. Returns None if it is empty."""
        with _explaining_failure(), self._file:
            self._file.flush()
            return mmap.mmap(self._file.fileno(), 0) if os.fstat(self._file.fileno()).st_size else None


class PickleFile(_TemporaryFile, Generic[T]):
    """This file holds objects, which can be read back in any order."""

    def put(self, value: T) -> int:
        """Writes an object, and returns the offset to `get` it from."""
        offset = self._file.seek(0, os.SEEK_END)
        with _explaining_failure():
            pickle.dump(value, self._file, protocol=5)
            self._file.flush()
        return offset

    def get(self, offset: int) -> T:
        self._file.seek(offset)
        value: T = pickle.load(self._file)
        return value


class Spool(Generic[T]):
    """This is a list that is only appended to, and whose items may lie on disk."""

    def __init__(self, on_disk: bool) -> None:
        self._file = PickleFile[T]() if on_disk else None
        self._offsets: list[int] = []
        self._items: list[T] = []

    def append(self, item: T) -> None:
        if self._file:
            self._offsets.append(self._file.put(item))
        else:
            self._items.append(item)

    def __len__(self) -> int:
        return len(self._offsets) + len(self._items)

    def __getitem__(self, index: int) -> T:
        return self._file.get(self._offsets[index]) if self._file else self._items[index]

    def drain(self) -> Iterator[T]:
        """Yields the items in order, and lets go of them."""
        if self._file:
            yield from map(self._file.get, self._offsets)
        self._file, self._offsets = None, []
        self._items.reverse()
        while self._items:
            yield self._items.pop()
