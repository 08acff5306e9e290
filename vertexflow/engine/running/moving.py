"""Moves work between workers during a run. Slots keep their numbers, and only the boundaries between them shift."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.graph.adjacency import Adjacency
from vertexflow.engine.graph.edges import Columns, concatenate
from vertexflow.engine.graph.layout import Layout
from vertexflow.engine.graph.partition import Partition
from vertexflow.engine.graph.partitioning import capped_shares, memory_limits
from vertexflow.engine.graph.workload import work_by_row
from vertexflow.engine.values.outcome import Outcome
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
    new.spares = old.spares
    new.out, new.out_columns = yield from _shifted(layout, worker.index, old.out, old.out_columns, old.out_degrees)
    if all((yield from all_gather(worker, old.into is not None))) and old.into:
        new.into, new.in_columns = yield from _shifted(layout, worker.index, old.into, old.in_columns, old.in_degrees)
    spans = [slice(span.start - old.rows.start, span.stop - old.rows.start) for span in _overlaps(old.rows, layout)]
    columns = yield from _sent(partition.columns, spans, worker.index)
    return Partition(new, columns), float(shares[worker.index])


def _overlaps(rows: range, layout: Layout) -> list[slice]:
    """For each worker, those of the rows that it owns in the layout."""
    bounds = np.clip(layout.starts, rows.start, rows.stop).tolist()
    return list(map(slice, bounds, bounds[1:]))


def _sent(columns: Columns, spans: Sequence[slice], index: int) -> Job[Columns]:
    # Those that leave are copied, as a pickled slice would take along all that it points into.
    parts = [
        {name: column[span] if peer == index else pa.concat_arrays([column[span]]) for name, column in columns.items()}
        for peer, span in enumerate(spans)
    ]
    return concatenate((yield from exchange(parts)))


def _shifted(
    layout: Layout, index: int, arcs: Adjacency, columns: Columns, degrees: NDArray[Any]
) -> Job[tuple[Adjacency, Columns]]:
    spans = [
        slice(int(arcs.offsets[span.start]), int(arcs.offsets[span.stop])) for span in _overlaps(arcs.rows, layout)
    ]
    parts = [part for part in (yield from exchange([arcs.neighbors[span] for span in spans])) if len(part)]
    neighbors = parts[0] if len(parts) == 1 else np.concatenate([arcs.neighbors[:0], *parts])
    rows, offsets = layout.rows(index), np.zeros_like(arcs.offsets)
    np.cumsum(degrees[rows.start : rows.stop], out=offsets[rows.start + 1 : rows.stop + 1])
    return Adjacency(offsets, neighbors, rows, flip=arcs.flip), (yield from _sent(columns, spans, index))


def brought_home(outcome: Outcome, home: Partition) -> Job[Outcome]:
    """The outcome on the graph's own layout, so that the moved copy can go. A mutated graph has to stay."""
    if outcome.gone is not None:
        return outcome
    spans, fields = _overlaps(outcome.partition.topology.rows, home.topology.layout), outcome.fields.values()
    parts = [(span, [column.take(span) for column in fields]) for span in spans]
    for span, values in (yield from exchange(parts)):
        for column, own in zip(fields, values, strict=True):
            column.put(np.arange(span.start, span.stop), own)
    return replace(outcome, partition=home)
