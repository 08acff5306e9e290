"""Saves a graph as an archive, and opens that archive again."""

import os

from vertexflow.api.handle import Handle
from vertexflow.errors import StorageError
from vertexflow.io.filesystem.folders import Folder
from vertexflow.runtime.saved_parts import write_graph
from vertexflow.storage.archive import Archive, manifest_among, our_files
from vertexflow.storage.lock import LOCK, locked


def save_graph(graph: Handle, path: str | os.PathLike[str]) -> None:
    """Writes the graph to a folder, from which a lost worker's part can then be read again."""
    folder = Folder.at(path)
    if _holds_something_else(folder):
        raise StorageError(f"{folder.path} holds something other than a saved graph: choose a new or empty folder")

    def attempt() -> None:
        graph.resident.note_saved(write_graph(graph.cluster, graph.resident.key, folder, confirm_lock))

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
