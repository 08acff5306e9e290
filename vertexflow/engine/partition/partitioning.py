"""Shows a partitioner what it asks for, and checks its answers."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from vertexflow.engine.arrays import Degrees, Floats, Integers, Offsets, Ranks
from vertexflow.engine.directory.numbering import Numbering, hubs_first, number_vertices
from vertexflow.engine.directory.sharded import Admit, count_incoming, resharded, selections
from vertexflow.engine.directory.sorted_ids import Keep, in_memory
from vertexflow.engine.partition.edges import Columns, concatenate, take
from vertexflow.engine.partition.partition import Placement
from vertexflow.engine.worker import Job, Worker, all_gather, exchange, gather
from vertexflow.errors import InputError
from vertexflow.model.partitioner import Outline, Partitioner, ShardedPartitioner, Span

BYTES_PER_ARC = 32  # that a worker needs at the peak of a load, or with the plans of a run
_SPAN = 2**16  # vertices that a partitioner places at a time, so that its arrays stay small


class Sketch(NamedTuple):
    """This is what one worker brings of a graph, for a partitioner to see."""

    starts: Offsets  # of the shards of `degrees`
    degrees: Degrees  # its shard, by rank
    ends: tuple[Ranks, Ranks] | None = None  # of any of the edges, if the partitioner needs them
    ranks: Ranks = np.zeros(0, np.int32)  # of any vertices
    columns: Mapping[str, pa.Array] = {}  # of those vertices


def assign_owners(
    worker: Worker, placement: Placement, sketch: Sketch, keep: Keep = in_memory, admit: Admit | None = None
) -> Job[Numbering]:
    """Asks the partitioner for each vertex's owner, and returns the numbering that follows."""
    first, degrees = int(sketch.starts[worker.index]), sketch.degrees
    sums = yield from all_gather(worker, int(degrees.sum(dtype=np.int64)))
    shares = yield from starting_shares(worker, placement, sum(sums))
    if not placement.derived:
        check_columns(placement.partitioner, sketch.columns)
    parts = yield from choose_parts(worker, placement.partitioner, sketch, shares, sums)
    ranks: Ranks = np.arange(first, first + len(degrees), dtype=np.int32)
    if worker.peers:
        payloads = [(ranks[rows], degrees[rows]) for rows in selections(np.arange(worker.count + 1), parts)]
        if admit:
            yield from admit((yield from count_incoming([len(own) for own, _ in payloads])))
        received = yield from exchange([payload if len(payload[0]) else None for payload in payloads])
        ranks, degrees = map(np.concatenate, zip((ranks[:0], degrees[:0]), *filter(None, received), strict=True))
        del payloads, received
    del parts
    ranks = yield from hubs_first(worker, ranks, degrees, mean_degree=sum(sums) / max(1, int(sketch.starts[-1])))
    return (yield from number_vertices(worker, ranks, keep))


def choose_parts(
    worker: Worker, partitioner: Partitioner, sketch: Sketch, shares: Floats, degree_sums: Sequence[int]
) -> Job[Integers]:
    """Returns the part of each rank in the worker's shard. `degree_sums` has the sum of each shard's degrees.

    Unless the partitioner can place each shard alone, worker 0 decides for all, so it need not be deterministic.
    """
    first, count = int(sketch.starts[worker.index]), int(sketch.starts[-1])
    if places_spans(partitioner):
        parts, before = np.empty(len(sketch.degrees), np.int32), sum(degree_sums[: worker.index])
        for start in range(0, len(parts), _SPAN):
            span = Span(
                first=first + start,
                degrees=sketch.degrees[start : start + _SPAN],
                degrees_before=before,
                total_degree=sum(degree_sums),
                num_vertices=count,
                shares=shares,
            )
            place = functools.partial(partitioner.place_span, span)
            parts[start : start + _SPAN] = _checked_answer(partitioner, place, len(span.degrees), len(shares))
            before += int(span.degrees.sum(dtype=np.int64))
        return parts
    ends = (yield from gather_edges(worker, *sketch.ends)) if sketch.ends else None
    shown = {name: sketch.columns.get(name, pa.nulls(len(sketch.ranks), pa.int8())) for name in partitioner.columns}
    shown = yield from gather_columns(worker, count, sketch.ranks, shown)
    all_parts: Integers = np.zeros(0, np.int32)
    if shards := (yield from gather(worker, sketch.degrees)):
        all_parts = place_vertices(partitioner, Outline(np.concatenate(shards), shares, shown, ends))
    return (yield from resharded(all_parts, 0, sketch.starts))


def places_spans(partitioner: Partitioner) -> TypeGuard[ShardedPartitioner]:
    """Tells whether each worker can ask the partitioner about its own shard alone."""
    return isinstance(partitioner, ShardedPartitioner) and partitioner.places_spans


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


def check_columns(partitioner: Partitioner, columns: Mapping[str, pa.Array]) -> None:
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
    return _checked_answer(
        partitioner, lambda: partitioner.place_vertices(outline), outline.num_vertices, outline.parts
    )


def place_edges(
    partitioner: Partitioner, outline: Outline, homes: Integers, sources: Ranks, targets: Ranks
) -> Integers:
    """Returns the part that a partitioner which cuts vertices gives each edge."""
    place = functools.partial(partitioner.place_edges, outline, homes, sources, targets)
    return _checked_answer(partitioner, place, len(sources), outline.parts, of_edges=True)


def _checked_answer(
    partitioner: Partitioner, place: Callable[[], ArrayLike], count: int, parts: int, of_edges: bool = False
) -> Integers:
    """Returns what a partitioner answers for so many vertices or edges, or raises `InputError` if that is wrong."""
    name = type(partitioner).__name__
    if not count:
        return np.zeros(0, np.int32)
    try:
        answer = np.asarray(place())
    except Exception as error:
        raise InputError(f"the partitioner {name} raised {error!r}") from error
    if answer.shape != (count,) or not (answer.dtype.kind in "iu" and 0 <= answer.min() <= answer.max() < parts):
        method, each = ("place_edges", "edge") if of_edges else ("place_vertices", "vertex")
        raise InputError(f"{name}.{method} must give each {each} a part from 0 to {parts - 1}")
    return answer.astype(np.int32, copy=False)
