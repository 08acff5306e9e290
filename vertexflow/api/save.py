"""Saves a graph as an archive, and opens that archive again."""

import os

from vertexflow.api.handle import Handle
from vertexflow.engine.tables.saved_graphs import save_part
from vertexflow.errors import StorageError
from vertexflow.io.filesystem.folders import Folder
from vertexflow.storage.archive import Archive, Draft, manifest_among, our_files
from vertexflow.storage.lock import LOCK, locked


def save_graph(graph: Handle, path: str | os.PathLike[str]) -> None:
    """Has each worker write its partition to a draft, and commits that once all have."""
    folder = Folder.at(path)
    if _holds_something_else(folder):
        raise StorageError(f"{folder.path} holds something other than a saved graph: choose a new or empty folder")

    def attempt() -> None:
        draft = Draft.begin(folder)
        try:
            parts = graph.cluster.run(save_part, graph.resident.key, draft)
            confirm_lock()
            about, _ = parts[0]
            draft.commit("graph", about, {name: entry for _, tables in parts for name, entry in tables.items()})
        finally:
            draft.abandon()

    with locked(folder) as confirm_lock:
        graph.resident.use(attempt)


def _holds_something_else(folder: Folder) -> bool:
    """Tells whether the folder holds anything but a saved graph, or what an unfinished save left behind."""
    names = set(folder.names())
    if manifest_among(names):
        return Archive.open(folder).kind != "graph"
    return bool(names - {LOCK, *our_files(names)})


def open_saved(path: str | os.PathLike[str]) -> Archive:
    """Opens the archive of a saved graph, and refuses any other, such as a checkpoint."""
    archive = Archive.open(Folder.at(path))
    if archive.kind != "graph":
        raise StorageError(f"{archive.folder.path} holds a {archive.kind}, not a graph")
    return archive
