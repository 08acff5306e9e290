"""Keeps a run's folder of checkpoints: whose they are, when to write the next, and which to go on from."""

import contextlib
import os
import pickle
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cloudpickle
import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.engine.tables.checkpoint_digest import Describe, digest_part
from vertexflow.engine.worker import Worker
from vertexflow.errors import RecoveryWarning, StorageError, warn
from vertexflow.io.filesystem.folders import Folder
from vertexflow.io.filesystem.generations import Generation
from vertexflow.model.stats import SuperstepStats
from vertexflow.runtime.aggregates import Totals
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.identity import Identity, describer_for
from vertexflow.runtime.resident import Resident
from vertexflow.runtime.saved_parts import write_graph
from vertexflow.storage.archive import Archive, Damaged, Draft, Entries, manifest_among, our_files, remove_archive
from vertexflow.storage.lock import locked

WORK_PER_WRITE = 30  # by default, a run works this many times as long as it writes
LEAST_SECONDS = 1.0  # between two checkpoints by default, so that a short run writes none
# Until a checkpoint has been timed, its cost is guessed: it writes each vertex, and the first also digests each edge.
_GUESSED_SECONDS_PER_VERTEX = 1e-7
_GUESSED_SECONDS_PER_EDGE = 2e-8
_PARTS_FOLDER = "graph-parts"  # has the graph itself while the run lasts
_FOLDER_NAME = re.compile(r"superstep-(\d{9})")


class DriverState(NamedTuple):
    """Holds the driver's part of a checkpoint."""

    stats: list[SuperstepStats]
    busy: list[Sequence[float]]  # the seconds at work, by superstep and worker
    totals: Totals
    master: dict[str, object] | None  # the attributes that `master` has set, if the program has one


class Checkpoints:
    """Writes and finds the checkpoints of one run. Each is an archive, named after the next superstep to run.

    `every` is the number of supersteps between two, or None to go by their cost. `confirm_lock` raises if this run no
    longer holds the folder. With the first checkpoint it saves the graph too, so that a loss costs only the lost part.
    """

    def __init__(
        self,
        folder: Folder,
        every: int | None,
        spec: RunSpec,
        graph: Resident[object],
        confirm_lock: Callable[[], None],
    ) -> None:
        self._folder, self._every, self._confirm_lock = folder, every, confirm_lock
        self._graph: Resident[object] | None = graph  # until it turns out that it cannot be saved
        self._saved: Resident[object] | None = None  # the graph whose parts are in the folder
        self._identity = Identity(spec)
        self._graph_identities: dict[Describe, dict[str, object]] = {}  # each is made when needed, from every edge
        self._draft: Draft | None = None  # the checkpoint that is being written
        self._draft_superstep = 0
        self._previous_superstep: int | None = None  # of the last checkpoint that was written or resumed from
        self._write_seconds: float | None = None  # how long the last one took
        self._since = time.monotonic()  # when the present stretch of working or writing began

    def candidates(self, cluster: Cluster, graph_key: int, limit: int | None) -> Iterator[Archive]:
        """Yields the checkpoints from before superstep `limit`, the latest first, until one of them serves.

        It raises if the folder is another run's, or if some worker cannot see it.
        """
        self.abandon()
        self._previous_superstep = None
        archives = self._open_all(cluster, graph_key)
        self._check_shared(cluster)
        self._identity.warn_if_incomplete()
        self._since = time.monotonic()
        for archive in archives:
            if limit is None or archive.about["superstep"] < limit:
                self._previous_superstep = archive.about["superstep"]
                yield archive
        self._previous_superstep = None

    def warn_of(self, damage: Damaged) -> None:
        """Says that a damaged checkpoint is passed over."""
        warn(f"{damage}; going back to the checkpoint before, or else to the start", RecoveryWarning)

    def is_due(self, superstep: int, *, vertices: int, edges: int, workers: int) -> bool:
        """Tells whether to write a checkpoint before this superstep."""
        if self._every:
            return superstep % self._every == 0
        cost = self._write_seconds
        if cost is None:
            cost = (_GUESSED_SECONDS_PER_VERTEX * vertices + _GUESSED_SECONDS_PER_EDGE * edges) / workers
        return time.monotonic() - self._since >= max(WORK_PER_WRITE * cost, LEAST_SECONDS)

    def begin(self, superstep: int, cluster: Cluster, graph_key: int) -> Draft:
        """Begins the checkpoint from which this superstep would run, and returns the draft that workers write to."""
        self._draft_superstep, self._since = superstep, time.monotonic()
        # The digest and the parts count in the first one's cost, so the next wait pays for them.
        self._identify_graph(cluster, graph_key, self._identity.about)
        self._save_parts(cluster)
        self._draft = Draft.begin(self._folder_of(superstep), within=self._folder)
        return self._draft

    def commit(self, parts: Sequence[Entries], state: DriverState) -> None:
        """Completes the checkpoint with each worker's tables, and removes all others but the one before."""
        draft, superstep = self._draft, self._draft_superstep
        assert draft
        tables = {name: entry for part in parts for name, entry in part.items()}
        tables |= _write_driver_state(draft, state)
        self._confirm_lock()
        graph = self._graph_identities[describer_for(self._identity.about)]  # which `begin` has made
        about = {**self._identity.about, **graph, "superstep": superstep, "workers": len(parts)}
        draft.commit("checkpoint", about, tables)
        self._draft = None
        for other in set(self._supersteps()) - {superstep, self._previous_superstep}:
            remove_archive(self._folder_of(other), before=draft.generation)
        now = time.monotonic()
        self._previous_superstep = superstep
        self._write_seconds = now - self._since
        self._since = now

    def abandon(self) -> None:
        """Gives up the checkpoint that is being written, if there is one."""
        if self._draft:
            self._draft.abandon()
            self._draft = None

    def close(self) -> None:
        """Gives up any unfinished checkpoint, and removes the graph's parts, even those that a lost driver has left."""
        self.abandon()
        if self._saved:
            self._saved.note_saved(None)
        with contextlib.suppress(StorageError):
            if _PARTS_FOLDER in self._folder.names():
                self._confirm_lock()
                parts = self._folder / _PARTS_FOLDER
                remove_archive(parts, before=Generation.after(parts.names()))

    def _save_parts(self, cluster: Cluster) -> None:
        """Saves the graph as the workers hold it, unless it is saved so already or a loss would cost little."""
        graph = self._graph.costly_to_lose() if self._graph else None
        if graph is None:
            return
        try:
            archive = graph.use(
                lambda: write_graph(cluster, graph.key, self._folder / _PARTS_FOLDER, self._confirm_lock)
            )
        except StorageError:  # it has Python objects, say, and so is replayed after a loss
            self._graph = None
        else:
            self._saved = graph
            graph.note_saved(archive)

    def _supersteps(self) -> list[int]:
        """Returns the supersteps that have a folder here, finished or not."""
        return [int(found[1]) for name in self._folder.names() if (found := _FOLDER_NAME.fullmatch(name))]

    def _folder_of(self, superstep: int) -> Folder:
        return self._folder / f"superstep-{superstep:09}"

    def _open_all(self, cluster: Cluster, graph_key: int) -> list[Archive]:
        """Returns the checkpoints that can be opened, the latest first. Raises if one is another run's."""
        archives = []
        for superstep in sorted(self._supersteps(), reverse=True):
            try:
                archives.append(Archive.open(self._folder_of(superstep)))
                self._check_is_ours(archives[-1].about, cluster, graph_key)
            except Damaged as damage:
                if manifest_among(self._folder_of(superstep).names()):  # without one it was never finished
                    self.warn_of(damage)
        return archives

    def _check_is_ours(self, about: Mapping[str, object], cluster: Cluster, graph_key: int) -> None:
        """Raises unless a checkpoint with this manifest is of the same program and graph."""
        whose = self._identity.difference(about)
        if not whose:
            graph = self._identify_graph(cluster, graph_key, about)
            if any(about.get(name, ours) != ours for name, ours in graph.items()):
                whose = "another graph"
        if whose:
            raise StorageError(
                f"{self._folder.path} holds the checkpoints of {whose}. Choose another folder, or remove it"
            )

    def _check_shared(self, cluster: Cluster) -> None:
        """Raises unless every worker sees the same folder as the driver."""
        probe = Draft.begin(self._folder)
        try:
            cluster.run(_check_sees, probe)
        finally:
            self._folder.delete(our_files(self._folder.names()))

    def _identify_graph(self, cluster: Cluster, graph_key: int, about: Mapping[str, object]) -> dict[str, object]:
        """Returns what a manifest records of the graph, by the same version of the digests as `about`."""
        describe = describer_for(about)
        if describe not in self._graph_identities:
            digest = sum(cluster.run(digest_part, graph_key, describe)) % 2**64
            directed = cluster.run(_is_directed, graph_key)[0]
            self._graph_identities[describe] = {"graph": f"{digest:016x}", "directed": directed}
        return self._graph_identities[describe]


@contextlib.contextmanager
def checkpoints_at(
    path: str | os.PathLike[str] | None, every: int | None, spec: RunSpec, graph: Resident[object]
) -> Iterator[Checkpoints | None]:
    """Locks a folder for the checkpoints of one run, and gives them. Without a path it gives None."""
    if path is None:
        yield None
        return
    folder = Folder.at(path)
    if manifest_among(folder.names()):
        raise StorageError(f"{folder.path} is a saved graph or a single checkpoint: give a run its own folder")
    with locked(folder) as confirm_lock:
        checkpoints = Checkpoints(folder, every, spec, graph, confirm_lock)
        try:
            yield checkpoints
        finally:
            checkpoints.close()


def _write_driver_state(draft: Draft, state: DriverState) -> Entries:
    """Writes a table with a name and a pickle for each field of the state, and returns its entry."""
    # The statistics go as plain tuples, so that no checkpoint names a class of ours.
    values = {
        "stats": list(map(tuple, state.stats)),
        "busy": state.busy,
        "totals": state.totals,
        "master": state.master,
    }
    try:
        pickles = pa.array([cloudpickle.dumps(classes.ByToken(value)) for value in values.values()], pa.large_binary())
    except Exception as error:
        raise StorageError(f"what master keeps cannot go in a checkpoint: {error}") from error
    return draft.write("driver", [{"name": pa.array(list(values)), "pickle": pickles}])


def read_driver_state(archive: Archive) -> DriverState:
    """Returns the driver's part of a checkpoint, with values of the classes that this process knows by their names."""
    table = archive.read("driver")
    stored = dict(zip(table["name"].to_pylist(), map(pickle.loads, table["pickle"].to_pylist()), strict=True))
    values = classes.with_known_classes(stored)
    return DriverState(
        stats=[SuperstepStats(*row) for row in values.get("stats", ())],
        busy=values.get("busy", []),
        totals=values.get("totals", {}),
        master=values.get("master"),
    )


def _check_sees(worker: Worker, draft: Draft) -> None:
    draft.check_shared()


def _is_directed(worker: Worker, graph_key: int) -> bool:
    return bool(worker.held[graph_key].topology.directed)
