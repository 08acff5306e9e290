"""Offers the few operations that writers need on a folder, on any file system."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs

from vertexflow.errors import StorageError
from vertexflow.io.filesystem.uris import hide_secrets, locate, reported_as, shown
from vertexflow.system import copy_ownership, sync_file


@dataclass(frozen=True)
class Folder:
    """A folder, which need not exist yet. Every failure of its file system is raised as a `StorageError`."""

    system: fs.FileSystem
    path: str

    @staticmethod
    def at(path: str | os.PathLike[str]) -> "Folder":
        """Returns the folder that a user's path or URI names."""
        if not isinstance(path, str | os.PathLike):
            raise StorageError(f"cannot reach {hide_secrets(repr(path)):.80}: expected a path")
        with reported_as(StorageError, f"cannot reach {shown(path)}"):
            return Folder(*locate(path))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.system, f"{self.path}/{name}")

    @property
    def local(self) -> bool:
        """Tells whether the folder is on a mounted disk, where a rename is atomic and files can be locked."""
        return isinstance(self.system, fs.LocalFileSystem)

    def trying(self, verb: str) -> contextlib.AbstractContextManager[None]:
        """Returns a context that raises a failure as "cannot <verb> <path>"."""
        return reported_as(StorageError, f"cannot {verb} {self.path}")

    def create(self) -> None:
        """Creates the folder and its parents, unless they exist."""
        with self.trying("create"):
            self.system.create_dir(os.path.realpath(self.path) if self.local else self.path)

    def entries(self, recursive: bool = False) -> list[str]:
        """Returns the paths of the files and folders inside, relative to this one."""
        with self.trying("list"):
            selector = fs.FileSelector(self.path or "/", allow_not_found=True, recursive=recursive)
            paths = [info.path.strip("/") for info in self.system.get_file_info(selector)]
        return [path.removeprefix(self.path.strip("/")).lstrip("/") for path in paths]

    def names(self) -> list[str]:
        """Returns the names directly inside. Only a recursive listing shows a store's folders that have no marker."""
        return sorted({path.partition("/")[0] for path in self.entries(recursive=not self.local)} - {""})

    def info(self, name: str) -> fs.FileInfo:
        """Returns the type and the size of what has this name. A missing file is no error."""
        with self.trying("read"):
            return self.system.get_file_info(f"{self.path}/{name}")

    def read(self, name: str) -> bytes | None:
        """Returns a file's bytes, or None if it is missing."""
        with (
            self.trying("read"),
            contextlib.suppress(FileNotFoundError),
            self.system.open_input_file(f"{self.path}/{name}") as file,
        ):
            return bytes(file.read())
        return None

    @contextlib.contextmanager
    def writing(self, name: str, like: str | None = None, codec: str | None = None) -> Iterator[pa.NativeFile]:
        """Opens a file to write. On a local disk it gets the permissions of the file `like`, if that exists."""
        path = f"{self.path}/{name}"
        with self.trying("write to"):
            # A compressor that fails leaves its file open, which a store would publish whenever it is collected.
            with (
                self.system.open_output_stream(path, compression=None) as raw,
                pa.CompressedOutputStream(raw, codec) if codec else contextlib.nullcontext(raw) as stream,
            ):
                if self.local and like:
                    _copy_permissions(f"{self.path}/{like}", path)
                yield stream
            if self.local:  # so that no commit can outlive, in a power cut, the files that it stands for
                sync_file(path)

    def touch(self, name: str) -> None:
        """Creates an empty file."""
        with self.trying("write to"):
            self.system.open_output_stream(f"{self.path}/{name}", compression=None).close()

    def move(self, name: str, new_name: str) -> None:
        """Renames a file inside the folder, over any that has the new name. On a store this is not atomic."""
        with self.trying("write to"):
            try:
                self.system.move(f"{self.path}/{name}", f"{self.path}/{new_name}")
            except NotImplementedError:  # Azure without a hierarchical namespace
                self.system.copy_file(f"{self.path}/{name}", f"{self.path}/{new_name}")
                self.delete([name])

    def delete(self, names: Iterable[str]) -> None:
        """Deletes files in the order given, and stops at the first that can't be deleted."""
        for name in names:
            with self.trying("delete from"), contextlib.suppress(FileNotFoundError):
                self.system.delete_file(f"{self.path}/{name}")


def _copy_permissions(source: str, target: str) -> None:
    """Gives a file the owner and the mode of another, if that exists. Some mounts have no permissions at all."""
    with contextlib.suppress(FileNotFoundError):
        old = os.stat(source)
        copy_ownership(old, target)
        with contextlib.suppress(PermissionError):
            os.chmod(target, stat.S_IMODE(old.st_mode))
