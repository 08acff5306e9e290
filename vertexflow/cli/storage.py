"""`vertexflow convert` and `vertexflow info`, and how every command opens its graph."""

import contextlib
from typing import Any, TextIO

from vertexflow.errors import StorageError
from vertexflow.graph import Graph
from vertexflow.loading import load, read
from vertexflow.storage.archive import Archive, Folder, manifest_among


def _names(path: str) -> list[str]:
    with contextlib.suppress(StorageError):  # a file or a glob
        return Folder.at(path).names()
    return []


def open_graph(arguments: dict[str, Any]) -> Graph:
    options = {key.removeprefix("read."): value for key, value in arguments.items() if key.startswith("read.")}
    return (load if manifest_among(_names(arguments["file"])) else read)(arguments["file"], **options)


def convert(arguments: dict[str, Any], output: TextIO) -> None:
    with open_graph(arguments) as graph:
        graph.save(arguments["folder"])
    describe({"file": arguments["folder"]}, output)


def describe(arguments: dict[str, Any], output: TextIO) -> None:
    """What is stored is described from its manifest alone."""
    names = _names(arguments["file"])
    checkpoints = [Folder.at(arguments["file"]) / name for name in sorted(names) if name.startswith("superstep-")]
    finished = [folder for folder in checkpoints if manifest_among(folder.names())]
    folders = [Folder.at(arguments["file"])] if manifest_among(names) else finished
    shown = ("vertices", "edges", "directed", "bipartite", "vertex_columns", "edge_columns", "program", "superstep")
    descriptions = [
        {
            "stored": f"{archive.kind}, format version {archive.version}",
            **{key: archive.about[key] for key in shown if key in archive.about},
            "bytes": sum(entry["bytes"] for entry in archive.tables.values()),
        }
        for archive in map(Archive.open, folders)
    ]
    if not descriptions:
        with open_graph(arguments) as graph:
            counts = {"vertices": graph.num_vertices, "edges": graph.num_edges}
            descriptions = [{**counts, **{key: getattr(graph, key) for key in shown[2:6]}}]
    for description in descriptions:
        for key, value in description.items():
            text = ", ".join(value) or "none" if isinstance(value, list | tuple) else value
            print(f"{key.replace('_', ' '):16}{text}", file=output)
