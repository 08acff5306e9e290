"""Describes where a run can go on from: a checkpoint, or the barrier at which it stopped to leave a draining node."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from vertexflow.engine import classes
from vertexflow.engine.run.snapshots import Snapshot, checkpoint_readers
from vertexflow.engine.worker import Worker
from vertexflow.runtime.checkpoints import DriverState, read_driver_state
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.crew import Stored
from vertexflow.storage.archive import Archive


class RestartPoint(NamedTuple):
    """Has all that an attempt needs to go on from a barrier."""

    state: DriverState
    readers: list[Callable[[], Snapshot]]  # of the snapshot of each worker that the run had
    checkpoint: int | None  # the superstep of the last checkpoint that the run has gone on from


def from_checkpoint(archive: Archive) -> RestartPoint:
    """Returns the point at which a checkpoint was written."""
    return RestartPoint(read_driver_state(archive), checkpoint_readers(archive), archive.about["superstep"])


def put_aside(cluster: Cluster, key: int) -> list[Callable[[], Snapshot]]:
    """Stores the snapshots that the workers hold under `key` on their nodes, and returns their readers."""
    return [partial(_fetch, stored) for stored in cluster.store(_pickled_snapshot, key)]


def _pickled_snapshot(worker: Worker, key: int) -> bytes:
    return classes.dumps(worker.held.pop(key))


def _fetch(stored: Stored) -> Snapshot:
    snapshot: Snapshot = classes.loads(stored.fetch())
    return snapshot
