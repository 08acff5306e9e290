"""A snapshot is a run's state between two supersteps. It is keyed by rank, so that any workers can take it up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Array, Slots
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.partition.edges import NO_ROWS, Columns, concatenate, rows_to_owners, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.protocol import Totals
from vertexflow.engine.worker import Job, Worker
from vertexflow.storage.archive import Archive

Snapshot = dict[str, Columns]
"""These are one worker's tables, by name. Checkpoints store them, so their names and columns must not change."""


@dataclass(frozen=True)
class Resumption:
    """A run goes on from this: a snapshot from each of the workers that it had, in a checkpoint or put aside."""

    superstep: int  # the next to run
    totals: Totals
    parameters: dict[str, object]  # those that `master` has set
    readers: Sequence[Callable[[], Snapshot]]

    def snapshots(self, worker: Worker) -> list[Snapshot]:
        """Reads this worker's share of them. One that gets none gets the first without its rows, for the types."""
        own = self.readers[worker.index :: worker.count]
        if not own:
            return [{name: take(table, NO_ROWS) for name, table in self.readers[0]().items()}]
        return [read() for read in own]


def checkpoint_readers(archive: Archive) -> list[Callable[[], Snapshot]]:
    """Returns a function that reads each of the snapshots in a checkpoint."""
    return [partial(_read_tables, archive, f"-{part}") for part in range(archive.about["workers"])]


def _read_tables(archive: Archive, suffix: str) -> Snapshot:
    return {name.removesuffix(suffix): archive.read(name) for name in archive.tables if name.endswith(suffix)}


class Suspended(NamedTuple):
    """A run ends with this when other workers are to go on with it."""

    snapshot: Snapshot


class Growth(NamedTuple):
    """A run goes on with this graph once it has added vertices. The graph's edges carry their fields."""

    partition: Partition
    snapshot: Snapshot  # in its ranks, and without the edges


@dataclass(frozen=True)
class Handover:
    """A run goes on from this after a move. It is like a `Resumption`, but stays in the worker's memory."""

    superstep: int
    totals: Totals
    parameters: dict[str, object]
    snapshot: Snapshot
    busy: list[float]  # seconds per superstep, by worker

    def snapshots(self, worker: Worker) -> list[Snapshot]:
        return [self.snapshot]


def joined(snapshots: Sequence[Snapshot]) -> Snapshot:
    """Returns one snapshot with the rows of several."""
    return {name: concatenate([snapshot[name] for snapshot in snapshots]) for name in snapshots[0]}


def ranked(layout: Layout, slots: Slots | slice, **columns: Array | pa.Array) -> Columns:
    """Returns a table of these columns, whose rows belong to these slots, with their ranks as the column "rank"."""
    table = {"rank": layout.ranks[slots], **columns}
    return {name: pa.array(values) if isinstance(values, np.ndarray) else values for name, values in table.items()}


def to_owners(numbering: Numbering, table: Columns) -> Job[tuple[Slots, Columns]]:
    """Sends the rows of such a table to their owners. Returns the slots and rows that came, each vertex's in order."""
    columns = dict(table)
    return rows_to_owners(numbering, numbering.numbers.take(columns.pop("rank").to_numpy()), columns)
