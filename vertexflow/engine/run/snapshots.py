"""A run's state between two supersteps, keyed by rank, so that any workers can take it up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.edges import Columns, concatenate, take
from vertexflow.engine.worker import Job, Worker, exchange
from vertexflow.storage.archive import Archive

Snapshot = dict[str, Columns]  # one worker's tables


@dataclass(frozen=True)
class Resumption:
    """Where a run goes on from: an archive with a snapshot from each of the workers that it had."""

    superstep: int  # the next to run
    totals: dict[str, list[Any]]
    parameters: dict[str, Any]
    archive: Archive

    def snapshots(self, worker: Worker) -> list[Snapshot]:
        """This worker's share of them. One that gets none gets the first without its rows, for the types."""
        own = range(worker.index, self.archive.about["workers"], worker.count)
        snapshots = [
            {
                name.removesuffix(f"-{part}"): self.archive.read(name)
                for name in self.archive.tables
                if name.endswith(f"-{part}")
            }
            for part in own or [0]
        ]
        return snapshots if own else [{name: take(table, np.zeros(0, int)) for name, table in snapshots[0].items()}]


@dataclass(frozen=True)
class Handover:
    """As a `Resumption`, but kept in memory while work moves between the workers."""

    superstep: int
    totals: dict[str, list[Any]]
    parameters: dict[str, Any]
    snapshot: Snapshot
    busy: list[float]  # seconds per superstep, by worker

    def snapshots(self, worker: Worker) -> list[Snapshot]:
        return [self.snapshot]


def joined(snapshots: Sequence[Snapshot]) -> Snapshot:
    return {name: concatenate([snapshot[name] for snapshot in snapshots]) for name in snapshots[0]}


def to_owners(layout: Layout, rows: Columns) -> Job[tuple[NDArray[Any], Columns]]:
    """Sends each row to the owner of its `rank`. Returns the slots and the rows that came, each vertex's in order."""
    slots = layout.slots[rows["rank"].to_numpy()]
    rows = concatenate((yield from exchange([take(rows, share) for share in layout.split(slots)])))
    return layout.slots[rows.pop("rank").to_numpy()], rows


def ranked(layout: Layout, slots: Any, **columns: Any) -> Columns:
    return {
        name: pa.array(c) if isinstance(c, np.ndarray) else c
        for name, c in {"rank": layout.ranks[slots], **columns}.items()
    }
