"""`vertexflow convert` saves a graph, `info` describes one or a run's checkpoints, and `list` those published."""

import argparse
from collections.abc import Mapping
from typing import TextIO

import pandas as pd

from vertexflow.api import share
from vertexflow.cli.inputs import names_in, open_graph
from vertexflow.graph import Graph
from vertexflow.io.filesystem.folders import Folder
from vertexflow.runtime.sharing.publications import Publication
from vertexflow.storage.archive import Archive, manifest_among

# The entries of a manifest that are printed, where it has them.
_SHOWN = (
    "vertices",
    "edges",
    "directed",
    "bipartite",
    "types",
    "vertex_columns",
    "edge_columns",
    "program",
    "superstep",
)


def convert(arguments: argparse.Namespace, output: TextIO) -> None:
    """Saves the graph in a folder, and describes what was saved."""
    with open_graph(arguments) as graph:
        graph.save(arguments.folder)
    describe(argparse.Namespace(file=arguments.folder), output)


def describe(arguments: argparse.Namespace, output: TextIO) -> None:
    """Prints the facts of a saved graph or of each checkpoint, from the manifest alone. Any other input is loaded."""
    descriptions = [_describe_archive(Archive.open(folder)) for folder in _archive_folders(arguments.file)]
    if not descriptions:
        with open_graph(arguments) as graph:
            descriptions = [_describe_graph(graph)]
    for description in descriptions:
        _print(description, output)


def print_published(output: TextIO) -> None:
    """Prints a line for each graph that is published on the user's Ray cluster."""
    table = pd.DataFrame(share.publications(), columns=Publication._fields)
    print(table.to_string(index=False) if len(table) else "No graph is published.", file=output)


def _archive_folders(path: str) -> list[Folder]:
    """Returns the folder itself if it holds an archive, or else the finished checkpoints in it."""
    names = names_in(path)
    if manifest_among(names):
        return [Folder.at(path)]
    checkpoints = [Folder.at(path) / name for name in sorted(names) if name.startswith("superstep-")]
    return [folder for folder in checkpoints if manifest_among(folder.names())]


def _describe_archive(archive: Archive) -> dict[str, object]:
    facts = {key: archive.about[key] for key in _SHOWN if key in archive.about}
    if not facts.get("types"):
        facts.pop("types", None)
    return {
        "stored": f"{archive.kind}, format version {archive.version}",
        **facts,
        "bytes": sum(entry["bytes"] for entry in archive.tables.values()),
    }


def _describe_graph(graph: Graph) -> dict[str, object]:
    return {
        "vertices": graph.num_vertices,
        "edges": graph.num_edges,
        "directed": graph.directed,
        "bipartite": graph.bipartite,
        "vertex_columns": graph.vertex_columns,
        "edge_columns": graph.edge_columns,
    }


def _print(description: Mapping[str, object], output: TextIO) -> None:
    for key, value in description.items():
        if isinstance(value, list | tuple):
            value = ", ".join(value) or "none"
        print(f"{key.replace('_', ' '):16}{value}", file=output)
