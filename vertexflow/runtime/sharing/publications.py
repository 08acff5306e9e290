"""Defines the records that describe a published graph."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias, cast

from vertexflow.engine.partition.partition import Placement
from vertexflow.io.filesystem.folders import Folder
from vertexflow.io.filesystem.generations import Generation
from vertexflow.model.facts import Facts
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.shipping import Shipped
from vertexflow.storage.archive import remove_archive
from vertexflow.storage.lock import LOCK

Load: TypeAlias = Callable[[Cluster, int, Placement], Facts]
"""Loads a graph on a cluster under a key. It can be pickled."""


class Origin(NamedTuple):
    """Says how any process can load a graph again."""

    load: Load
    name: str  # of its files
    is_checked: bool  # whether those have checksums, so that a change in them shows


class Version(NamedTuple):
    """Says how to recover one version of a published graph."""

    origin: Origin
    pickled_placement: bytes  # which may have the user's partitioner, and so is opened only by workers
    has_budget: bool
    saved_in: Folder | None  # if it was saved in order to be published

    @property
    def placement(self) -> Placement:
        """The placement as an argument of a job, which opens it on each worker."""
        return cast(Placement, Shipped.of_pickle(self.pickled_placement))

    def discard(self) -> None:
        """Removes what was saved for it."""
        if self.saved_in:
            self.saved_in.delete({LOCK}.intersection(self.saved_in.names()))  # as the folder is never written again
            remove_archive(self.saved_in, before=Generation.after(self.saved_in.names()))


class Publication(NamedTuple):
    """Describes a published graph to users."""

    name: str
    vertices: int
    edges: int
    workers: int
    users: int  # the graphs of all processes that are on its workers, or on those of an earlier version
    recovers_from: str
