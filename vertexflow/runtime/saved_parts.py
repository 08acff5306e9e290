"""Keeps track of a saved graph whose parts are the workers' own, so that after a loss only the lost part is read."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

from vertexflow.engine.partition.partition import Placement
from vertexflow.engine.tables.saved_graphs import layout_checksum, reopen_graph, save_part
from vertexflow.io.filesystem.folders import Folder
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.crew import Crew, new_key
from vertexflow.storage.archive import Archive, Draft


def write_graph(cluster: Cluster, key: int, folder: Folder, confirm_lock: Callable[[], None]) -> Archive:
    """Has each worker write its part of the graph under `key` to a draft, and commits that once all have."""
    draft = Draft.begin(folder)
    try:
        parts = cluster.run(save_part, key, draft)
        confirm_lock()
        about, _ = parts[0]
        return draft.commit("graph", about, {name: entry for _, tables in parts for name, entry in tables.items()})
    finally:
        draft.abandon()


@dataclass(frozen=True, eq=False)
class SavedParts:
    """Names an archive that has a graph exactly as its workers hold it, a part for each."""

    archive: Archive
    layout: list[int]  # each worker's `layout_checksum`
    key: int = field(default_factory=new_key)  # under which a survivor keeps its part until the graph is reopened
    kept_on: weakref.WeakSet[Crew] = field(default_factory=weakref.WeakSet)

    @staticmethod
    def of(cluster: Cluster, graph_key: int, archive: Archive) -> "SavedParts":
        """Returns the record of an archive that the workers have just written, or opened as it was saved."""
        return SavedParts(archive, cluster.run(layout_checksum, graph_key))

    def still_match(self, cluster: Cluster, graph_key: int) -> bool:
        """Tells whether new workers, which have laid the graph out for themselves, have these very parts."""
        return cluster.run(layout_checksum, graph_key) == self.layout

    def reopen(self, cluster: Cluster, graph_key: int, placement: Placement) -> None:
        """Makes the graph again. Only the workers that have not kept their parts read any."""
        cluster.run(reopen_graph, graph_key, self.key, self.archive, cluster.ship(placement))

    def drop(self) -> None:
        """Frees what survivors have kept. It is safe in a finaliser."""
        for crew in list(self.kept_on):
            crew.free(self.key)
