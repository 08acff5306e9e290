"""Replaces a folder or a single file, so that readers find the old result or the new one, whole.

Both kinds of target name the files that the workers write (`parts`), an empty file by which those check that they see
the folder (`probe`), and the earlier file whose permissions the new ones get (`permissions_from`).
"""

import contextlib
import os
import posixpath
import re
from collections.abc import Sequence

from pyarrow import fs

from vertexflow.errors import StorageError
from vertexflow.io.filesystem import result_files
from vertexflow.io.filesystem.folders import Folder
from vertexflow.io.filesystem.generations import Generation, latest

OVERTAKEN = "a later write to the same path has taken its place"
_LARGEST_S3_COPY = 5 << 30  # AWS refuses to copy more in one request, which is how pyarrow moves a file


class FolderTarget:
    """A folder of parts, which stays in place while one generation of them follows another."""

    def __init__(self, folder: Folder, count: int) -> None:
        self.folder = folder
        self._count = count
        self._may_be_visible = False
        names = self._check()
        self._generation = Generation.after(names)
        self._final_names = result_files.part_names(self._generation, count)
        prefix = f"_vertexflow-{self._generation.tag}-"
        # Where renaming is free, the parts stay hidden from other programs too until all of them are whole.
        self.parts = [f"{prefix}part-{index}" for index in range(count)] if folder.local else self._final_names
        self.probe = f"{prefix}probe"  # also tells readers that the parts here count only with a manifest
        self.permissions_from = next((name for name in names if name.startswith("part-")), None)
        self._is_new = folder.local and not os.path.exists(folder.path)

    def _check(self) -> list[str]:
        """Returns the names in the folder, if all of them are from earlier writes."""
        names = self.folder.names()
        ours = [result_files.BOOKKEEPING, result_files.PART]
        if result_files.FINISHED in names:
            ours.append(result_files.UNTAGGED_PART)
        if not all(name == result_files.FINISHED or any(kind.fullmatch(name) for kind in ours) for name in names):
            raise StorageError("the folder holds files that are not an earlier result")
        return names

    def publish(self) -> None:
        """Commits the written parts, and deletes those of earlier writes. Raises if a later write has committed."""
        self._check()
        for staged, final in zip(self.parts, self._final_names, strict=True):
            if staged != final:
                self.folder.move(staged, final)
        self._may_be_visible = True
        self.folder.touch(result_files.manifest_name(self._generation, self._count))
        try:
            is_latest = self._finish()
        except StorageError:  # Other programs would read the old parts too, so this is worth a second try.
            try:
                is_latest = self._finish()
            except StorageError as error:
                raise StorageError(f"the result is there, but old parts may be too. Write it again: {error}") from None
        if not is_latest:
            self._may_be_visible = False
            raise StorageError(OVERTAKEN)
        _remove_staging_folders(self.folder.system, self.folder.path)

    def _finish(self) -> bool:
        """Deletes what earlier writes left. Returns False instead if a later one has committed."""
        names = self.folder.names()
        if Generation.of(latest(names, result_files.MANIFEST) or "") != self._generation:
            return False
        kinds = (result_files.PART, result_files.UNTAGGED_PART, result_files.BOOKKEEPING)
        self.folder.delete(name for kind in kinds for name in self._generation.earlier(names) if kind.fullmatch(name))
        self.folder.delete([self.probe])
        self.folder.touch(result_files.FINISHED)
        return True

    def discard(self) -> None:
        """Deletes this write's files, unless readers may be relying on them."""
        if self._may_be_visible:  # Even a commit that raised may have reached the store.
            return
        own = self._generation.own(self.folder.names())
        self.folder.delete(sorted(own, key=lambda name: name == self.probe))  # the probe hides the parts, so goes last
        if self._is_new:
            with contextlib.suppress(OSError):
                os.rmdir(self.folder.path)


class FileTarget:
    """A single file, which is staged under hidden names beside its path, and then moved there."""

    def __init__(self, folder: Folder, name: str, count: int, needs_joining: bool) -> None:
        self.folder = folder
        self.permissions_from = self._name = name
        self._generation = Generation.after(self._staged())
        prefix = f"{result_files.staging_prefix(name)}{self._generation.tag}-"
        self.probe, self._committed = f"{prefix}probe", f"{prefix}committed"
        self.whole = f"{prefix}whole" if folder.local else f"{prefix}whole-{name}"
        self.parts = [f"{prefix}part-{index}" for index in range(count)] if needs_joining else [self.whole]

    def _staged(self) -> list[str]:
        """Returns the staged files of all writes to this name."""
        return [name for name in self.folder.entries() if name.startswith(result_files.staging_prefix(self._name))]

    def publish(self) -> None:
        """Moves the staged file `whole` over the target, and deletes what this write and earlier ones staged."""
        if not self.folder.local:  # Readers then take the staged file for as long as the target is missing or empty.
            self.folder.touch(self._committed)
        try:
            self.folder.move(self.whole, self._name)
        except StorageError as error:
            if not self.folder.info(self.probe).is_file:
                raise StorageError(OVERTAKEN) from None
            if not self.folder.local and (self.folder.info(self.whole).size or 0) > _LARGEST_S3_COPY:
                raise StorageError(f"{error}. For more than 5 GiB, write a folder: end the path in /") from None
            raise
        with contextlib.suppress(StorageError):  # The next write deletes what is left.
            staged = self._staged()
            self._delete(self._generation.earlier(staged))
            self._delete(self._generation.own(staged))
        _remove_staging_folders(self.folder.system, f"{self.folder.path}/{self._name}")

    def discard(self) -> None:
        """Deletes this write's files, unless they stand in for a target that a failed move has removed."""
        own = self._generation.own(self._staged())
        if self._committed not in own or self.whole not in own or self.folder.info(self._name).size:
            self._delete(own)

    def _delete(self, names: Sequence[str]) -> None:
        """Deletes staged files, the marks of commits first, so that readers stop taking the rest for the target."""
        self.folder.delete(sorted(names, key=lambda name: not name.endswith("-committed")))


def _remove_staging_folders(system: fs.FileSystem, path: str) -> None:
    """Removes the hidden folders that killed writes of Vertexflow 0.1 left beside the target."""
    parent, name = posixpath.split(path)
    staging = re.compile(rf"\.{re.escape(name[:100])}\.[0-9a-f]{{12}}(\.old)?")
    if not parent:
        return
    with contextlib.suppress(OSError):
        for info in system.get_file_info(fs.FileSelector(parent)):
            if info.type == fs.FileType.Directory and staging.fullmatch(info.base_name):
                system.delete_dir(info.path)
