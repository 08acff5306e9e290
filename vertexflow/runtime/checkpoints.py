"""A run's folder of checkpoints: whose they are, when to write the next, and which to go on from."""

import contextlib
import pickle
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle
import pyarrow as pa

from vertexflow.engine.run.protocol import RunSpec
from vertexflow.engine.tables.digests import digest_part
from vertexflow.engine.worker import Worker
from vertexflow.errors import RecoveryWarning, StorageError, warn
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.identity import Identity
from vertexflow.storage.archive import (
    Archive,
    Damaged,
    Draft,
    Entries,
    Folder,
    manifest_among,
    our_files,
    remove_archive,
)
from vertexflow.storage.lock import locked

WORK_PER_WRITE = 30  # by default, a run works this many times as long as it writes
LEAST_SECONDS = 1.0
_NAME = re.compile(r"superstep-(\d{9})")


def _check_shared(worker: Worker, draft: Draft) -> None:
    draft.check_shared()


def _is_directed(worker: Worker, graph: int) -> bool:
    return bool(worker.held[graph].topology.directed)


class Checkpoints:
    def __init__(self, folder: Folder, every: int | None, spec: RunSpec, confirm: Callable[[], None]) -> None:
        self._folder, self._every, self._confirm = folder, every, confirm
        self._identity = Identity(spec)
        self._graph_identity: dict[str, Any] = {}
        self._previous: int | None = None
        self._cost: float | None = None
        self.draft: Draft | None = None

    def candidates(self, cluster: Cluster, graph: int, limit: int | None) -> Iterator[Archive]:
        """The checkpoints to try, the latest first. Refuses the folder if it is another run's, or not shared."""
        self.abandon()
        self._cluster, self._graph, self._previous = cluster, graph, None
        archives = []
        for superstep in sorted(self._supersteps(), reverse=True):
            try:
                archives.append(Archive.open(self._at(superstep)))
                self._compare(archives[-1].about)
            except Damaged as damage:
                if manifest_among(self._at(superstep).names()):  # else it was never finished
                    self.skip(damage)
        probe = Draft.begin(self._folder)
        try:
            cluster.run(_check_shared, probe)
        finally:
            self._folder.delete(our_files(self._folder.names()))
        self._identity.warn_if_incomplete()
        self._since = time.monotonic()
        for archive in archives:
            if limit is None or archive.about["superstep"] < limit:
                self._previous = archive.about["superstep"]
                yield archive
        self._previous = None

    def skip(self, damage: Damaged) -> None:
        warn(f"{damage}; going back to the checkpoint before, or else to the start", RecoveryWarning)

    def _supersteps(self) -> list[int]:
        return [int(found[1]) for name in self._folder.names() if (found := _NAME.fullmatch(name))]

    def _at(self, superstep: int) -> Folder:
        return self._folder / f"superstep-{superstep:09}"

    def _identify_graph(self) -> dict[str, Any]:
        if not self._graph_identity:
            digest = sum(self._cluster.run(digest_part, self._graph)) % 2**64
            self._graph_identity = {
                "graph": f"{digest:016x}",
                "directed": self._cluster.run(_is_directed, self._graph)[0],
            }
        return self._graph_identity

    def _compare(self, theirs: dict[str, Any]) -> None:
        """Raises unless a checkpoint with this manifest is of the same program and graph."""
        whose = self._identity.difference(theirs)
        if not whose and any(theirs.get(key, ours) != ours for key, ours in self._identify_graph().items()):
            whose = "another graph"
        if whose:
            raise StorageError(
                f"{self._folder.path} holds the checkpoints of {whose}. Choose another folder, or remove it"
            )

    def begin_if_due(self, superstep: int, vertices: int, edges: int) -> Draft | None:
        """`superstep` is the next to run."""
        if self._every:
            due = superstep % self._every == 0
        else:  # until it has been measured, a guess at what writing the vertices and digesting the edges cost
            cost = (1e-7 * vertices + 2e-8 * edges) / self._cluster.size if self._cost is None else self._cost
            due = time.monotonic() - self._since >= max(WORK_PER_WRITE * cost, LEAST_SECONDS)
        if due:
            self._superstep, self._since = superstep, time.monotonic()
            self._identify_graph()  # counted in the first one's cost, so the wait for the second pays for it
            self.draft = Draft.begin(self._at(superstep), within=self._folder)
        return self.draft

    def commit(self, parts: Sequence[Entries], driver: dict[str, Any]) -> None:
        """Then drops all but this checkpoint and the one before."""
        assert self.draft
        tables = {name: entry for part in parts for name, entry in part.items()}
        try:
            pickles = pa.array(map(cloudpickle.dumps, driver.values()), pa.large_binary())
        except Exception as error:
            raise StorageError(f"what master keeps cannot go in a checkpoint: {error}") from error
        tables |= self.draft.write("driver", [{"name": pa.array(list(driver)), "pickle": pickles}])
        self._confirm()
        about = {**self._identity.about, **self._graph_identity, "superstep": self._superstep, "workers": len(parts)}
        self.draft.commit("checkpoint", about, tables)
        generation, self.draft = self.draft.generation, None
        for superstep in set(self._supersteps()) - {self._superstep, self._previous}:
            remove_archive(self._at(superstep), before=generation)
        now = time.monotonic()
        self._previous, self._cost, self._since = self._superstep, now - self._since, now

    def abandon(self) -> None:
        if self.draft:
            self.draft.abandon()
            self.draft = None


def driver_state(archive: Archive) -> dict[str, Any]:
    table = archive.read("driver")
    return dict(zip(table["name"].to_pylist(), map(pickle.loads, table["pickle"].to_pylist()), strict=True))


@contextlib.contextmanager
def checkpoints_at(path: Any, every: int | None, spec: RunSpec) -> Iterator[Checkpoints | None]:
    if path is None:
        yield None
        return
    folder = Folder.at(path)
    if manifest_among(folder.names()):
        raise StorageError(f"{folder.path} is a saved graph or a single checkpoint: give a run its own folder")
    with locked(folder) as confirm:
        checkpoints = Checkpoints(folder, every, spec, confirm)
        try:
            yield checkpoints
        finally:
            checkpoints.abandon()
