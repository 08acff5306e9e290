"""Chooses the folders in which machine code is kept. Loading an entry runs it, so no other user may write there."""

import os
import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from vertexflow.errors import warn

_ROOT = 0  # who can change any file anyway, and so is trusted
_OWNER_ONLY = 0o700
# Windows has no such numbers. It keeps a user's home and temporary folders private by itself.
_USER = os.geteuid() if hasattr(os, "geteuid") else None

_reported: set[Path] = set()  # the folders that have been warned of


class CacheFolders(NamedTuple):
    """Says where entries are looked for, in order, and where new ones go, if anywhere."""

    readable: list[Path]
    writable: Path | None


def is_trusted(status: os.stat_result) -> bool:
    """Tells whether a file or a folder can be changed only by this user or by root."""
    return _USER is None or (status.st_uid in (_USER, _ROOT) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def cache_folders() -> CacheFolders:
    """Returns the user's cache folder, and one in the temporary folder too if the first can't be written.

    A read-only cache, as one that was filled when an image was built, is still read.
    """
    readable = []
    for locate in (_usual_folder, _temporary_folder):
        try:
            folder = locate()
            folder.mkdir(mode=_OWNER_ONLY, parents=True, exist_ok=True)
            status = folder.lstat()
        except (OSError, RuntimeError):  # the second is for a user without a home, or a loop of links
            continue
        if not (stat.S_ISDIR(status.st_mode) and is_trusted(status)):
            _report(folder)
            continue
        readable.append(folder)
        if os.access(folder, os.W_OK):
            return CacheFolders(readable, writable=folder)
    return CacheFolders(readable, writable=None)


def _usual_folder() -> Path:
    """Returns the folder that the environment names, or the one in the home folder. It may be reached by a link."""
    if named := os.environ.get("VERTEXFLOW_CACHE"):
        return Path(named).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vertexflow").resolve()


def _temporary_folder() -> Path:
    """Returns this user's folder among the temporary files. Anyone could have put a link there, so none is followed."""
    return Path(tempfile.gettempdir(), "vertexflow-cache" if _USER is None else f"vertexflow-cache-{_USER}")


def _report(folder: Path) -> None:
    """Warns, once, that a folder is passed over."""
    if folder not in _reported:
        _reported.add(folder)
        warn(
            f"machine code is not kept in {folder}, as another user could change it there. "
            "Set VERTEXFLOW_CACHE to a folder that only you can write to",
            RuntimeWarning,
        )
