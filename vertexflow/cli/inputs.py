"""Opens the graph that a subcommand's FILE names."""

import argparse

from vertexflow.cli.options import options_for
from vertexflow.errors import StorageError
from vertexflow.graph import Graph
from vertexflow.io.filesystem.folders import Folder
from vertexflow.loading import load, read
from vertexflow.storage.archive import manifest_among


def open_graph(arguments: argparse.Namespace) -> Graph:
    """Loads a saved graph, and reads anything else."""
    options = options_for("read", arguments)
    if manifest_among(names_in(arguments.file)):
        return load(arguments.file, **options)
    return read(arguments.file, **options)


def names_in(path: str) -> list[str]:
    """Returns the names in a folder, and none for what is no folder, such as a file or a glob."""
    try:
        return Folder.at(path).names()
    except StorageError:
        return []
