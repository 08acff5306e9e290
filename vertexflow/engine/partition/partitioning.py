"""Shows a partitioner what it asks for, and checks its answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.directory.layout import Layout, arrange
from vertexflow.engine.partition.edges import Columns, EdgeList, concatenate, take
from vertexflow.engine.partition.partition import Placement
from vertexflow.engine.worker import Job, Worker, all_gather, gather
from vertexflow.errors import InputError
from vertexflow.model.partitioner import Outline, Partitioner

BYTES_PER_ARC = 32  # at the peak of a load, or with the plans of a run


def lay_out(
    worker: Worker, placement: Placement, degrees: NDArray[Any], edges: EdgeList, ranks: NDArray[Any], columns: Columns
) -> Job[Layout]:
    """From any worker's edges between ranks, and its vertex columns for `ranks`.

    One worker decides, so a partitioner need not be deterministic.
    """
    partitioner, layout = placement.partitioner, None
    shares = yield from starting_shares(worker, placement, int(degrees.sum(dtype=np.int64)))
    if not placement.derived:
        check_columns(partitioner, columns)
    ends = (yield from gather_edges(worker, edges.tails, edges.heads)) if partitioner.needs_edges else None
    shown = {name: columns.get(name, pa.nulls(len(ranks), pa.int8())) for name in partitioner.columns}
    shown = yield from gather_columns(worker, len(degrees), ranks, shown)
    if worker.index == 0:
        layout = arrange(place_vertices(partitioner, Outline(degrees, shares, shown, ends)), degrees, worker.count)
    return (yield from all_gather(worker, layout))[0]  # type: ignore[return-value]


def starting_shares(worker: Worker, placement: Placement, arcs: int) -> Job[NDArray[Any]]:
    """The capacities that were given, if they are for this many workers. Else by threads, as far as memory allows."""
    if placement.capacities and len(placement.capacities) == worker.count:
        return np.asarray(np.divide(placement.capacities, sum(placement.capacities)))
    threads = np.array((yield from all_gather(worker, worker.threads)), float)
    return capped_shares(threads, (yield from memory_limits(worker, arcs)))


def memory_limits(worker: Worker, arcs: int) -> Job[NDArray[Any]]:
    """The share of so many arcs that each worker has room for."""
    return np.array((yield from all_gather(worker, worker.node_memory / max(1, BYTES_PER_ARC * arcs))))


def capped_shares(speeds: NDArray[Any], limits: NDArray[Any]) -> NDArray[Any]:
    """In proportion to the speeds, but none above its limit. If the limits leave no way, all are passed alike."""
    if limits.sum() <= 1:
        return np.asarray(limits / limits.sum())
    shares, full = speeds / speeds.sum(), np.zeros(len(speeds), bool)
    while (shares > limits).any():
        full |= shares > limits
        shares = np.where(full, limits, speeds * (1 - limits[full].sum()) / speeds[~full].sum())
    return np.asarray(shares)


def check_columns(partitioner: Partitioner, columns: Columns) -> None:
    for name in partitioner.columns:
        if name not in columns:
            known = ", ".join(map(repr, columns)) or "none"
            raise InputError(f"the partitioner needs the vertex column {name!r}; the graph has: {known}")


def gather_edges(worker: Worker, tails: NDArray[Any], heads: NDArray[Any]) -> Job[tuple[NDArray[Any], NDArray[Any]]]:
    """All workers' edges in their order on worker 0, and none on the others."""
    parts = (yield from gather(worker, (tails, heads))) or [(tails[:0], heads[:0])]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def gather_columns(worker: Worker, size: int, ranks: NDArray[Any], columns: Columns) -> Job[Columns]:
    """By rank, on worker 0."""
    if not columns or not (parts := (yield from gather(worker, (ranks, columns)))):
        return {}
    rows, listed = np.full(size, -1), np.concatenate([part[0] for part in parts])
    rows[listed] = np.arange(len(listed))
    return take(concatenate([part[1] for part in parts]), pa.array(rows, mask=rows < 0))


def place_vertices(partitioner: Partitioner, outline: Outline) -> NDArray[Any]:
    return _ask(partitioner.place_vertices, "vertex", outline.num_vertices, outline)


def place_edges(
    partitioner: Partitioner, outline: Outline, homes: NDArray[Any], sources: NDArray[Any], targets: NDArray[Any]
) -> NDArray[Any]:
    return _ask(partitioner.place_edges, "edge", len(sources), outline, homes, sources, targets)


def _ask(method: Callable[..., Any], each: str, count: int, outline: Outline, *more: Any) -> NDArray[Any]:
    name = type(method.__self__).__name__  # type: ignore[attr-defined]
    if not count:
        return np.zeros(0, np.int32)
    try:
        parts = np.asarray(method(outline, *more))
    except Exception as error:
        raise InputError(f"the partitioner {name} raised {error!r}") from error
    if parts.shape != (count,) or not (parts.dtype.kind in "iu" and 0 <= parts.min() <= parts.max() < outline.parts):
        raise InputError(f"{name}.{method.__name__} must give each {each} a part from 0 to {outline.parts - 1}")
    return parts.astype(np.int32, copy=False)
