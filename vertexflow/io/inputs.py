"""The parts that a path stands for, with their encoding and with the columns that their folders' names hold."""

import codecs
import posixpath
from dataclasses import replace
from typing import Any

from vertexflow.errors import InputError
from vertexflow.io.formats import is_binary
from vertexflow.io.hive import with_folder_values
from vertexflow.io.lakes import table_parts
from vertexflow.io.parts import Part
from vertexflow.io.paths import find_files, is_path, locate


def find_inputs(paths: Any, encoding: str | None = None) -> list[Part]:
    """Returns the files of a path, a folder, a glob, a Delta table or a list of those, without the empty ones."""
    parts: list[Part] = []
    folders = []
    is_list = isinstance(paths, list | tuple) and paths and all(map(is_path, paths))
    for path in paths if is_list else [paths]:
        files = find_files(path)
        named = locate(path)[1]
        # The deepest folder that the path spells out, without a wildcard.
        folders.append(posixpath.commonpath([named, *(posixpath.dirname(file.path) for file in files)]))
        parts += table_parts(files, folders[-1], named)
    parts = [part for part in parts if part.size] or parts[:1]  # Spark leaves empty parts
    parts = with_folder_values(parts, posixpath.commonpath([folder.lstrip("/") for folder in folders]))
    if _is_utf8(encoding) or is_binary(parts[0]):
        return parts
    return [replace(part, encoding=encoding) for part in parts]


def _is_utf8(encoding: str | None) -> bool:
    try:
        "".encode(encoding or "utf-8")  # which, unlike the look-up, refuses codecs that are not for text
        return codecs.lookup(encoding or "utf-8").name in ("utf-8", "utf-8-sig")
    except (LookupError, ValueError):
        raise InputError(f'encoding={encoding!r} is not the name of one, such as "utf-16" or "cp1252"') from None
