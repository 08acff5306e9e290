"""Writes a table that is spread over the workers, so that readers see all of it or none."""

import os
import posixpath
import re
from contextlib import AbstractContextManager, suppress
from pathlib import PurePosixPath

import pyarrow as pa
from pyarrow import fs

from vertexflow.errors import StorageError
from vertexflow.io.filesystem.folders import Folder
from vertexflow.io.filesystem.uris import hide_secrets, locate, reported_as, shown, split_options
from vertexflow.io.paths import CODECS, is_path
from vertexflow.io.writers.formats import OUTPUT_FORMATS, PARQUET
from vertexflow.io.writers.targets import OVERTAKEN, FileTarget, FolderTarget


class Output:
    """One write to a file or a folder.

    The driver makes it and sends it to the workers, which each call `write_part`. Then the driver calls `commit`, or
    `abort` if one of them has failed.
    """

    def __init__(self, path: str | os.PathLike[str], parts: int) -> None:
        if not is_path(path):
            raise StorageError(f"Expected a path to write to, not {hide_secrets(repr(path)):.80}")
        self._name = shown(path)
        with self._errors():
            system, inner = locate(path)
            name = PurePosixPath(inner)
            is_folder = split_options(os.fspath(path))[0].endswith(("/", os.sep)) or not name.suffix
            self._codec = None if is_folder else CODECS.get(name.suffix.lower())
            suffix = (name.with_suffix("") if self._codec else name).suffix.lower()
            format = PARQUET if is_folder else OUTPUT_FORMATS.get(suffix)
            if format is None or (self._codec and not format.is_text):
                raise StorageError(f"end it in {', '.join(OUTPUT_FORMATS)}, or in / for a folder")
            self._format = format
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
        """Returns the target for a path, and refuses one at which something of another kind lies."""
        if isinstance(system, fs.LocalFileSystem) and os.path.islink(path):
            path = os.path.realpath(path)
        kind = system.get_file_info(path).type
        if kind not in (fs.FileType.NotFound, fs.FileType.Directory if is_folder else fs.FileType.File):
            other = {fs.FileType.File: "file", fs.FileType.Directory: "folder"}.get(kind, "device or a pipe")
            raise StorageError(f"a {other} has that name")
        if is_folder:
            return FolderTarget(Folder(system, path), parts)
        parent, name = posixpath.split(path)
        return FileTarget(
            Folder(system, parent.rstrip("/")), name, parts, needs_joining=parts > 1 or self._codec is not None
        )

    def write_part(self, index: int, table: pa.Table) -> None:
        """Writes one worker's rows, where readers don't see them yet."""
        with self._errors():
            if not self._folder.info(self._target.probe).is_file:
                raise StorageError(f"the workers don't all see its folder, or {OVERTAKEN}. Use shared storage")
            with self._folder.writing(self._target.parts[index], like=self._target.permissions_from) as stream:
                self._format.write(table, stream, index == 0)

    def commit(self) -> None:
        """Joins the parts if the target is a single file, and makes the result visible. A failure aborts the write."""
        target = self._target
        try:
            with self._errors():
                names = self._folder.entries()
                if not set(target.parts).issubset(names):
                    raise StorageError("a worker's part is missing" if target.probe in names else OVERTAKEN)
                if isinstance(target, FileTarget) and target.parts != [target.whole]:
                    with self._folder.writing(target.whole, like=target.permissions_from, codec=self._codec) as stream:
                        paths = [f"{self._folder.path}/{part}" for part in target.parts]
                        self._format.join(self._folder.system, paths, stream)
                target.publish()
        except BaseException:
            self.abort()
            raise

    def abort(self) -> None:
        """Deletes what has been written, as far as it can."""
        with suppress(StorageError):  # The next write deletes what is left.
            self._target.discard()

    def _errors(self) -> AbstractContextManager[None]:
        """Returns a context that raises a failure as a `StorageError` which names the path."""
        return reported_as(StorageError, f"Can't write {self._name}", StorageError, ValueError)


def path_beside(path: str, name: str) -> str:
    """Returns a path for another table in the same format: `out.csv.gz` gives `out-name.csv.gz`."""
    path, options = split_options(path)
    endings = rf"({'|'.join(map(re.escape, OUTPUT_FORMATS))})({'|'.join(map(re.escape, CODECS))})?"
    ending = re.search(rf"({endings}|/*)$", path, re.IGNORECASE)
    assert ending is not None
    return f"{path[: ending.start()]}-{name}{ending.group()}{options}"
