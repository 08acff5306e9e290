"""Sorts a list of edges into a worker's rows of arcs.

A counting sort first puts a key for each arc in its row. The rows are then sorted in batches that fit the cache. A key
holds the neighbour's slot in its upper 32 bits. The lower 32 are the arc's origin: twice the index of its edge, plus 1
if the arc runs against the edge.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import prefetch
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Degrees, Indices, Offsets, Ranks, Slots
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList, concatenate, take
from vertexflow.engine.partition.parallel_edges import ParallelEdges
from vertexflow.engine.worker import Worker
from vertexflow.errors import InputError

MOST_EDGES = 2**31 - 1  # on one worker, as an origin has 32 bits

_Keys = NDArray[np.int64]
_BATCH = 2**15  # arcs and rows that are sorted at a time, which stay in the cache
_RANK_BITS = 31
_EDGES_FOR_THREADS = 50_000  # fewer are counted sooner than a thread wakes
_MOST_LANES = 8  # as each needs a cursor for every row
_FAR_AHEAD, _NEAR_AHEAD = 32, 16  # edges. A row's cursor is fetched first, and later what it points to.


class _SortedBatch(NamedTuple):
    degrees: Degrees
    neighbors: Slots
    columns: Columns


def build_rows(
    worker: Worker,
    layout: Layout,
    edges: EdgeList,
    both_ends: bool,
    duplicates: Duplicates = "keep",
    order_by: Sequence[str] | None = None,
    rows: range | None = None,
) -> tuple[Adjacency, Columns]:
    """Returns the worker's rows, or only `rows`, and their arcs' columns. This uses up `edges`, which join slots.

    Each edge makes an arc at its tail, and with `both_ends` at its head too. A row is in order of neighbour id, and its
    parallel arcs are in order of the columns `order_by`, by default all.
    """
    if len(edges.tails) > MOST_EDGES:
        raise InputError(
            f"one worker would hold {len(edges.tails):,} edges, over the limit of {MOST_EDGES:,}: use more workers"
        )
    rows = range(layout.own) if rows is None else rows
    if duplicates == "mirror" and not both_ends:
        duplicates = "keep"
    parallel_edges = ParallelEdges(edges.columns, duplicates, list(edges.columns) if order_by is None else order_by)
    starts, keys = _keys_by_row(worker, rows, edges, both_ends)
    edges.clear()

    def sort(bounds: tuple[int, int]) -> _SortedBatch:
        first, stop = bounds
        offsets = starts[first : stop + 1] - starts[first]
        return _sort_batch(keys[starts[first] : starts[stop]], offsets, layout.ranks, parallel_edges)

    batches = worker.map(sort, _batch_bounds(starts))
    keys, starts = keys[:0].copy(), starts[:0].copy()  # which frees them before the batches are joined
    offsets = np.zeros(rows.stop + 1, np.int64)
    stops = offsets[rows.start + 1 : rows.stop + 1]
    np.cumsum(np.concatenate([batch.degrees for batch in batches], out=stops), out=stops)
    adjacency = Adjacency(offsets, np.concatenate([batch.neighbors for batch in batches]), rows)
    return adjacency, concatenate([batch.columns for batch in batches])


def _batch_bounds(starts: Offsets) -> list[tuple[int, int]]:
    """Cuts the rows into batches of at most `_BATCH` rows and arcs, or of one row, so that sort keys fit 63 bits."""
    cuts = np.zeros(2 * (len(starts) + int(starts[-1])) // _BATCH + 3, np.int64)
    return list(itertools.pairwise(cuts[: _cut_batches(starts, cuts)].tolist()))


@Kernel
@engine_code
def _cut_batches(starts: Offsets, cuts: Indices) -> int:
    """Fills in the cuts that follow the first, which is 0, and returns how many there are in all."""
    count, first = 1, 0
    for row in range(len(starts) - 1):
        if row > first and starts[row + 1] - starts[first] + row + 1 - first > _BATCH:
            cuts[count] = first = row
            count += 1
    cuts[count] = len(starts) - 1
    return count + 1


def _sort_batch(keys: _Keys, offsets: Offsets, ranks: Ranks, parallel_edges: ParallelEdges) -> _SortedBatch:
    """Sorts the arcs of a batch of rows by neighbour id, and orders or merges those that are parallel."""
    position_bits = len(keys).bit_length()
    order, neighbors, origins = np.empty_like(keys), np.empty(len(keys), np.int32), np.empty_like(keys)
    _make_sort_keys(keys, offsets, ranks, position_bits, order)
    order.sort()
    has_parallel_arcs = _read_in_order(order, keys, position_bits, neighbors, origins)
    if not has_parallel_arcs or (parallel_edges.duplicates == "keep" and not parallel_edges.order_by):
        return _SortedBatch(np.diff(offsets).astype(np.int32), neighbors, take(parallel_edges.columns, origins >> 1))
    kept, columns = parallel_edges.resolve(order >> position_bits, origins)
    degrees = np.bincount(order[kept] >> (_RANK_BITS + position_bits), minlength=len(offsets) - 1)
    return _SortedBatch(degrees.astype(np.int32), neighbors[kept], columns)


def _keys_by_row(worker: Worker, rows: range, edges: EdgeList, both_ends: bool) -> tuple[Offsets, _Keys]:
    """Returns where each row starts, and the keys, which are in no order within a row."""
    tails, heads, count = edges.tails, edges.heads, len(edges.tails)
    lanes = min(worker.threads, _MOST_LANES) if count > _EDGES_FOR_THREADS else 1
    spans = [(count * lane // lanes, count * (lane + 1) // lanes) for lane in range(lanes)]
    cursors = np.zeros((lanes, len(rows)), np.int64)  # each lane fills its own part of every row
    worker.parallel(lambda lane: _count_arcs(tails, heads, spans[lane], both_ends, rows.start, cursors[lane]), lanes)
    starts = np.empty(len(rows) + 1, np.int64)
    _counts_to_cursors(cursors, starts)
    keys = np.empty(starts[-1], np.int64)

    def write(lane: int) -> None:
        _write_keys(tails, heads, spans[lane], both_ends, rows.start, cursors[lane], keys)

    worker.parallel(write, lanes)
    return starts, keys


@Kernel
@engine_code
def _count_arcs(tails: Slots, heads: Slots, span: tuple[int, int], both: bool, first: int, counts: Degrees) -> None:
    for edge in range(span[0], span[1]):
        tail, head = tails[edge] - first, heads[edge] - first
        if 0 <= tail < len(counts):
            counts[tail] += 1
        if both and head != tail and 0 <= head < len(counts):
            counts[head] += 1


@Kernel
@engine_code
def _counts_to_cursors(cursors: Indices, starts: Offsets) -> None:
    """Replaces each lane's count of a row's arcs by the position of the first, and notes where each row starts."""
    position = 0
    for row in range(len(starts) - 1):
        starts[row] = position
        for lane in range(len(cursors)):
            cursors[lane, row], position = position, position + cursors[lane, row]
    starts[-1] = position


@Kernel
@engine_code
def _write_keys(
    tails: Slots, heads: Slots, span: tuple[int, int], both: bool, first: int, cursors: Indices, keys: _Keys
) -> None:
    last_edge, last_row = span[1] - 1, len(cursors) - 1
    for edge in range(span[0], span[1]):
        for ends in (tails, heads):
            far, near = ends[min(edge + _FAR_AHEAD, last_edge)], ends[min(edge + _NEAR_AHEAD, last_edge)] - first
            prefetch(cursors, far - first)
            if 0 <= near <= last_row:
                prefetch(keys, cursors[near])
        tail, head = tails[edge] - first, heads[edge] - first
        if 0 <= tail < len(cursors):
            keys[cursors[tail]] = heads[edge] << 32 | edge << 1
            cursors[tail] += 1
        if both and head != tail and 0 <= head < len(cursors):
            keys[cursors[head]] = tails[edge] << 32 | edge << 1 | 1
            cursors[head] += 1


@Kernel
@engine_code
def _make_sort_keys(keys: _Keys, offsets: Offsets, ranks: Ranks, position_bits: int, order: _Keys) -> None:
    """Packs each arc's row, neighbour's rank and position into one word, so that one sort orders all the rows."""
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            order[position] = (row << _RANK_BITS | ranks[np.uint64(keys[position] >> 32)]) << position_bits | position


@Kernel
@engine_code
def _read_in_order(order: _Keys, keys: _Keys, position_bits: int, neighbors: Slots, origins: _Keys) -> bool:
    """Fills in `neighbors` and `origins`, and returns whether a row has the same neighbour twice."""
    repeats, before = False, -1
    for position in range(len(order)):
        key = keys[order[position] & ((1 << position_bits) - 1)]
        neighbors[position], origins[position] = key >> 32, key & 0xFFFFFFFF
        repeats |= order[position] >> position_bits == before
        before = order[position] >> position_bits
    return repeats
