"""A snapshot is a run's state between two supersteps. It is keyed by rank, so that any workers can take it up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Array, Slots
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.partition.edges import NO_ROWS, Columns, concatenate, rows_to_owners, take
from vertexflow.engine.run.protocol import Totals
from vertexflow.engine.worker import Job, Worker
from vertexflow.storage.archive import Archive

Snapshot = dict[str, Columns]
"""These are one worker's tables, by name. Checkpoints store them, so their names and columns must not change."""


@dataclass(frozen=True)
class Resumption:
    """A run goes on from this: a checkpoint with a snapshot from each of the workers that it had."""

    superstep: int  # the next to run
    totals: Totals
    parameters: dict[str, object]  # those that `master` has set
    archive: Archive

    def snapshots(self, worker: Worker) -> list[Snapshot]:
        """Reads this worker's share of them. One that gets none gets the first without its rows, for the types."""
        parts = range(worker.index, self.archive.about["workers"], worker.count)
        if not parts:
            return [{name: take(table, NO_ROWS) for name, table in self._read(0).items()}]
        return [self._read(part) for part in parts]

    def _read(self, part: int) -> Snapshot:
        suffix = f"-{part}"
        return {
            name.removesuffix(suffix): self.archive.read(name) for name in self.archive.tables if name.endswith(suffix)
        }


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
