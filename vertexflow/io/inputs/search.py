"""Finds the parts that a path stands for, with the columns that their folders' names hold."""

import posixpath

from vertexflow.io.filesystem.uris import locate
from vertexflow.io.inputs.hive import with_folder_values
from vertexflow.io.inputs.lakes import table_parts
from vertexflow.io.inputs.parts import Part
from vertexflow.io.paths import find_files, is_path


def find_parts(paths: object) -> list[Part]:
    """Returns the files of a path, a folder, a glob, a Delta table or a list of those, without the empty ones."""
    parts: list[Part] = []
    folders = []
    listed = paths if isinstance(paths, list | tuple) and paths and all(map(is_path, paths)) else [paths]
    for path in listed:
        files = find_files(path)
        assert is_path(path)  # since `find_files` refuses anything else
        named = locate(path)[1]
        # The deepest folder that the path spells out, without a wildcard.
        folders.append(posixpath.commonpath([named, *(posixpath.dirname(file.path) for file in files)]))
        parts += table_parts(files, folders[-1], named)
    parts = [part for part in parts if part.size] or parts[:1]  # Spark leaves empty parts
    return with_folder_values(parts, posixpath.commonpath([folder.lstrip("/") for folder in folders]))
