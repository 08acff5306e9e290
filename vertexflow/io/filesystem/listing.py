"""Finds the files that a path, a folder or a glob stands for on one file system."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pyarrow import fs

from vertexflow.io.filesystem.result_files import committed_files

_HIDDEN = (".", "_")  # Spark and Hadoop leave _SUCCESS and .crc files beside their parts


def expand(system: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    """Returns the files in the order of their paths. A name that exists is never taken for a glob."""
    info = system.get_file_info(path)
    if info.is_file and info.size != 0:
        return [info]
    if info.type == fs.FileType.Directory:
        return _matching(system, path, [])
    if not info.is_file and (wildcard := re.search(r"[^/]*[*?[]", path)):
        return _matching(system, path[: wildcard.start()].rstrip("/"), path[wildcard.start() :].split("/"))
    parent = posixpath.dirname(path)
    if parent and not isinstance(system, fs.LocalFileSystem):  # a write may be replacing it just now
        beside = system.get_file_info(fs.FileSelector(parent, allow_not_found=True))
        name = posixpath.basename(path)
        info = committed_files(each for each in beside if each.base_name.startswith((name, "."))).get(path, info)
    return [info] if info.is_file else []


def _matching(system: fs.FileSystem, root: str, pattern: Sequence[str]) -> list[fs.FileInfo]:
    """Returns the committed, visible files below `root` that match a glob, which is given level by level."""

    def steps(path: str) -> list[str]:
        return path.lstrip("/").removeprefix(root.lstrip("/")).lstrip("/").split("/")

    def is_visible(names: Sequence[str]) -> bool:
        return not any(name.startswith(_HIDDEN) for name in names)

    files = committed_files(info for info in _list(system, root or "/", pattern) if is_visible(steps(info.path)[:-1]))
    return [files[path] for path in sorted(files) if is_visible(steps(path)) and _matches(steps(path), pattern)]


def _list(system: fs.FileSystem, folder: str, pattern: Sequence[str]) -> list[fs.FileInfo]:
    """Lists a store in one recursive call, since no other shows the subfolders that have no marker object.

    A local disk is listed by level, so that `~/*.csv` does not walk a whole home, and nothing enters a hidden folder.
    """
    by_level = isinstance(system, fs.LocalFileSystem)
    infos: list[fs.FileInfo] = system.get_file_info(
        fs.FileSelector(folder, allow_not_found=True, recursive=not by_level)
    )
    if not by_level:
        return infos
    for info in list(infos):
        name = info.base_name
        if info.type == fs.FileType.Directory and not name.startswith(_HIDDEN) and _matches([name], pattern[:1]):
            infos += _list(system, info.path, pattern if "**" in pattern[:1] else pattern[1:])
    return infos


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Tells whether the pattern matches a file's path, or one of the folders that the file is in."""
    if not pattern or not names:
        return not pattern
    if pattern[0] == "**":
        return any(_matches(names[skipped:], pattern[1:]) for skipped in range(len(names)))
    return (names[0] == pattern[0] or fnmatchcase(names[0], pattern[0])) and _matches(names[1:], pattern[1:])
