"""Moves work between workers during a run. Slots keep their numbers, and only the boundaries between them shift."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.columns.column import Column
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, concatenate
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.partitioning import capped_shares, memory_limits
from vertexflow.engine.partition.workload import work_by_row
from vertexflow.engine.results import ResultPart
from vertexflow.engine.worker import Job, all_gather, exchange


def rebalanced(partition: Partition, busy: Sequence[float]) -> Job[tuple[Partition, float]]:
    """A copy that gives each worker work in proportion to the speed that it showed, and this worker's share of it."""
    old, worker = partition.topology, partition.topology.worker
    works = yield from all_gather(worker, work_by_row(old).astype(np.int32))
    speeds = np.array([max(1, work.sum()) for work in works]) / np.asarray(busy)
    shares = capped_shares(speeds, (yield from memory_limits(worker, 2 * old.num_edges)))
    total = np.cumsum(np.concatenate(works), dtype=np.int64)
    starts = np.concatenate([[0], np.searchsorted(total, np.cumsum(shares)[:-1] * total[-1]), [old.size]])
    layout = replace(old.layout, starts=starts)

    new = replace(old, layout=layout, plans={}, into=None, in_columns={})
    new.pool = old.pool
    into = old.into if all((yield from all_gather(worker, old.into is not None))) else None
    spans = [slice(span.start - old.rows.start, span.stop - old.rows.start) for span in _overlaps(old.rows, layout)]
    sides = [(old.out, old.out_columns), *([(into, old.in_columns)] if into else [])]
    parcels = [
        (
            _part(partition.columns, span, peer != worker.index),
            [_share(*side, layout, peer, worker.index) for side in sides],
        )
        for peer, span in enumerate(spans)
    ]
    # One round for all of it, so that nobody waits while another joins up what it got.
    columns, shares_by_peer = zip(*(yield from exchange(parcels)), strict=True)
    outs, *intos = zip(*shares_by_peer, strict=True)
    new.out, new.out_columns = _joined(outs, old.out, layout.rows(worker.index), old.out_degrees)
    if into:
        new.into, new.in_columns = _joined(intos[0], into, new.out.rows, old.in_degrees)
    return Partition(new, concatenate(columns)), float(shares[worker.index])


def _overlaps(rows: range, layout: Layout) -> list[slice]:
    """For each worker, those of the rows that it owns in the layout."""
    bounds = np.clip(layout.starts, rows.start, rows.stop).tolist()
    return list(map(slice, bounds, bounds[1:]))


def _part(columns: Columns, span: slice, leaves: bool) -> Columns:
    """One that leaves is copied, as a pickled slice would take along all that it points into."""
    return {name: pa.concat_arrays([column[span]]) if leaves else column[span] for name, column in columns.items()}


def _share(arcs: Adjacency, columns: Columns, layout: Layout, peer: int, own: int) -> tuple[NDArray[Any], Columns]:
    rows = _overlaps(arcs.rows, layout)[peer]
    span = slice(int(arcs.offsets[rows.start]), int(arcs.offsets[rows.stop]))
    return arcs.neighbors[span], _part(columns, span, peer != own)


def _joined(
    shares: Sequence[tuple[NDArray[Any], Columns]], old: Adjacency, rows: range, degrees: NDArray[Any]
) -> tuple[Adjacency, Columns]:
    parts = [neighbors for neighbors, _ in shares if len(neighbors)]
    neighbors = parts[0] if len(parts) == 1 else np.concatenate([old.neighbors[:0], *parts])
    offsets = np.zeros_like(old.offsets)
    np.cumsum(degrees[rows.start : rows.stop], out=offsets[rows.start + 1 : rows.stop + 1])
    return Adjacency(offsets, neighbors, rows, flip=old.flip), concatenate([columns for _, columns in shares])


def brought_home(outcome: ResultPart, home: Partition) -> Job[ResultPart]:
    """The outcome on the graph's own layout, so that the moved copy can go. A mutated graph has to stay."""
    if outcome.gone is not None:
        return outcome
    spans = _overlaps(outcome.partition.topology.rows, home.topology.layout)
    fields = [column for column in outcome.fields.values() if isinstance(column, Column)]
    parts = [(span, [column.take(span) for column in fields]) for span in spans]
    for span, values in (yield from exchange(parts)):
        for column, own in zip(fields, values, strict=True):
            column.put(np.arange(span.start, span.stop), own)
    return replace(outcome, partition=home)
