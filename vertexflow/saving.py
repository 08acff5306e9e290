"""Saving a graph."""

import os

from vertexflow.engine.tables.saved import save_part
from vertexflow.errors import StorageError
from vertexflow.handle import Handle
from vertexflow.storage.archive import Archive, Draft, Folder, manifest_among, our_files
from vertexflow.storage.lock import LOCK, locked


class Saving(Handle):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a folder that `vf.load` opens on any number of workers.

        A graph saved there before is replaced, and stays whole until then. Any other content is refused.
        """
        folder = Folder.at(path)
        names = set(folder.names())
        if Archive.open(folder).kind != "graph" if manifest_among(names) else names - {LOCK, *our_files(names)}:
            raise StorageError(f"{folder.path} holds something other than a saved graph: choose a new or empty folder")

        def attempt() -> None:
            draft = Draft.begin(folder)
            try:
                parts = self._cluster.run(save_part, self._resident.key, draft)
                confirm()
                draft.commit(
                    "graph", parts[0][0], {name: entry for _, tables in parts for name, entry in tables.items()}
                )
            finally:
                draft.abandon()

        with locked(folder) as confirm:
            self._resident.use(attempt)


def open_saved(path: str | os.PathLike[str]) -> Archive:
    archive = Archive.open(Folder.at(path))
    if archive.kind != "graph":
        raise StorageError(f"{archive.folder.path} holds a {archive.kind}, not a graph")
    return archive
