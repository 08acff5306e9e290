"""Shows a partitioner what it asks for, and checks its answers."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from vertexflow.engine.arrays import Degrees, Floats, Integers, Ranks
from vertexflow.engine.directory.layout import Layout, arrange
from vertexflow.engine.partition.edges import Columns, EdgeList, concatenate, take
from vertexflow.engine.partition.partition import Placement
from vertexflow.engine.worker import Job, Worker, all_gather, gather
from vertexflow.errors import InputError
from vertexflow.model.partitioner import Outline, Partitioner

BYTES_PER_ARC = 32  # that a worker needs at the peak of a load, or with the plans of a run


def lay_out(
    worker: Worker, placement: Placement, degrees: Degrees, edges: EdgeList, ranks: Ranks, columns: Columns
) -> Job[Layout]:
    """Asks the partitioner for a layout. Each worker gives any edges between ranks, and vertex columns for `ranks`.

    Worker 0 decides for all, so a partitioner need not be deterministic.
    """
    partitioner = placement.partitioner
    shares = yield from starting_shares(worker, placement, int(degrees.sum(dtype=np.int64)))
    if not placement.derived:
        check_columns(partitioner, columns)
    ends = (yield from gather_edges(worker, edges.tails, edges.heads)) if partitioner.needs_edges else None
    shown = {name: columns.get(name, pa.nulls(len(ranks), pa.int8())) for name in partitioner.columns}
    shown = yield from gather_columns(worker, len(degrees), ranks, shown)
    decided = None
    if worker.index == 0:
        decided = arrange(place_vertices(partitioner, Outline(degrees, shares, shown, ends)), degrees, worker.count)
    layout = (yield from all_gather(worker, decided))[0]
    assert layout is not None
    return layout


def starting_shares(worker: Worker, placement: Placement, arcs: int) -> Job[Floats]:
    """Returns the share of a graph of so many arcs that each worker should get.

    The user's capacities decide, if they are for this many workers. Else threads do, as far as memory allows.
    """
    if placement.capacities and len(placement.capacities) == worker.count:
        return np.asarray(np.divide(placement.capacities, sum(placement.capacities)))
    threads = np.array((yield from all_gather(worker, worker.threads)), float)
    return capped_shares(threads, (yield from memory_limits(worker, arcs)))


def memory_limits(worker: Worker, arcs: int) -> Job[Floats]:
    """Returns the share of so many arcs that each worker has room for."""
    return np.array((yield from all_gather(worker, worker.node_memory / max(1, BYTES_PER_ARC * arcs))))


def capped_shares(speeds: Floats, limits: Floats) -> Floats:
    """Returns shares in proportion to the speeds, but none above its limit.

    If the limits add up to less than the whole, each is exceeded by the same factor.
    """
    if limits.sum() <= 1:
        return np.asarray(limits / limits.sum())
    shares, full = speeds / speeds.sum(), np.zeros(len(speeds), bool)
    while (shares > limits).any():
        full |= shares > limits
        shares = np.where(full, limits, speeds * (1 - limits[full].sum()) / speeds[~full].sum())
    return np.asarray(shares)


def check_columns(partitioner: Partitioner, columns: Columns) -> None:
    """Raises `InputError` unless the vertex columns include those that the partitioner reads."""
    for name in partitioner.columns:
        if name not in columns:
            known = ", ".join(map(repr, columns)) or "none"
            raise InputError(f"the partitioner needs the vertex column {name!r}; the graph has: {known}")


def gather_edges(worker: Worker, tails: Ranks, heads: Ranks) -> Job[tuple[Ranks, Ranks]]:
    """Returns all workers' edges on worker 0, in the workers' order, and none on the others."""
    parts = (yield from gather(worker, (tails, heads))) or [(tails[:0], heads[:0])]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def gather_columns(worker: Worker, size: int, ranks: Ranks, columns: Columns) -> Job[Columns]:
    """Returns all workers' vertex columns on worker 0, with a row for each rank, and nothing on the others."""
    if not columns or not (parts := (yield from gather(worker, (ranks, columns)))):
        return {}
    rows, listed = np.full(size, -1), np.concatenate([part[0] for part in parts])
    rows[listed] = np.arange(len(listed))
    return take(concatenate([part[1] for part in parts]), pa.array(rows, mask=rows < 0))


def place_vertices(partitioner: Partitioner, outline: Outline) -> Integers:
    """Returns the part that the partitioner gives each rank."""
    if not outline.num_vertices:
        return np.zeros(0, np.int32)
    parts = _ask(partitioner, lambda: partitioner.place_vertices(outline))
    return _checked(parts, outline.num_vertices, outline, f"{type(partitioner).__name__}.place_vertices", "vertex")


def place_edges(
    partitioner: Partitioner, outline: Outline, homes: Integers, sources: Ranks, targets: Ranks
) -> Integers:
    """Returns the part that a partitioner which cuts vertices gives each edge."""
    if not len(sources):
        return np.zeros(0, np.int32)
    parts = _ask(partitioner, lambda: partitioner.place_edges(outline, homes, sources, targets))
    return _checked(parts, len(sources), outline, f"{type(partitioner).__name__}.place_edges", "edge")


def _ask(partitioner: Partitioner, question: Callable[[], ArrayLike]) -> Integers:
    try:
        return np.asarray(question())
    except Exception as error:
        raise InputError(f"the partitioner {type(partitioner).__name__} raised {error!r}") from error


def _checked(parts: Integers, count: int, outline: Outline, method: str, each: str) -> Integers:
    if parts.shape != (count,) or not (parts.dtype.kind in "iu" and 0 <= parts.min() <= parts.max() < outline.parts):
        raise InputError(f"{method} must give each {each} a part from 0 to {outline.parts - 1}")
    return parts.astype(np.int32, copy=False)
