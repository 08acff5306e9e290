"""Lists of edges, and how they become a worker's sorted rows of arcs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import prefetch
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.reductions import Merge, is_merge, merge_groups
from vertexflow.engine.pickled import python_values, whole
from vertexflow.engine.worker import Job, Worker, exchange
from vertexflow.errors import InputError
from vertexflow.io.categories import is_ordered, recoded

MOST_EDGES = 2**31 - 1  # on one worker
_BLOCK = 2**15  # arcs and rows sorted at a time, which stay in the cache

# "mirror" is the default: on an undirected graph, `a b` and `b a` with equal columns are one edge.
Duplicates = Literal["mirror", "keep", "sum", "min", "max"]
Columns = dict[str, pa.Array]


@dataclass
class EdgeList:
    tails: NDArray[Any]  # int32 ranks or slots
    heads: NDArray[Any]
    columns: Columns

    def take(self, rows: NDArray[Any]) -> "EdgeList":
        return EdgeList(self.tails[rows], self.heads[rows], take(self.columns, rows))

    def clear(self) -> None:
        """Frees the arrays, though callers up the stack still hold the list."""
        self.tails, self.heads, self.columns = self.tails[:0].copy(), self.heads[:0].copy(), {}


def take(columns: Columns, rows: NDArray[Any]) -> Columns:
    return {name: column.take(rows) for name, column in columns.items()}


def concatenate(parts: Sequence[Columns]) -> Columns:
    return {name: _concatenated([part[name] for part in parts]) for name in parts[0]}


def _concatenated(pieces: Sequence[pa.Array]) -> pa.Array:
    if is_ordered(pieces[0].type):  # a piece that is all nulls may come without the categories
        categories = max((piece.dictionary for piece in pieces), key=len)
        pieces = [recoded(piece, categories) for piece in pieces]
    return whole(pa.chunked_array(pieces))


def join(lists: Sequence[EdgeList]) -> EdgeList:
    tails, heads = (np.concatenate([part.tails for part in lists]), np.concatenate([part.heads for part in lists]))
    return EdgeList(tails, heads, concatenate([part.columns for part in lists]))


def narrowed(weights: pa.Array) -> pa.Array:
    """The smallest type that holds these weights exactly."""
    if weights.null_count or not (pa.types.is_integer(weights.type) or pa.types.is_floating(weights.type)):
        return weights
    values = weights.to_numpy()
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        return pa.array(single if np.array_equal(single, values) else values)
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    fits = [
        dtype for dtype in (np.uint8, np.int32, np.int64) if np.iinfo(dtype).min <= low <= high <= np.iinfo(dtype).max
    ]
    return pa.array(values.astype(fits[0] if fits else np.float64, copy=False))


def widened(columns: Columns) -> Columns:
    """The columns as users see them."""
    weights = columns.get("weight")
    if weights is None or weights.type not in (pa.uint8(), pa.int32(), pa.float32()):
        return columns
    return {**columns, "weight": weights.cast(pa.float64() if weights.type == pa.float32() else pa.int64())}


def deal(layout: Layout, edges: EdgeList, both_ends: bool) -> list[NDArray[Any]]:
    """For each owner, the edges that it has the tail of, and with `both_ends` the head."""
    shares = layout.split(edges.tails)
    if both_ends:
        for peer, rows in enumerate(layout.split(edges.heads)):
            tails, own = edges.tails[rows], layout.rows(peer)
            shares[peer] = np.concatenate([shares[peer], rows[(tails < own.start) | (tails >= own.stop)]])
    return shares


def send_to_owners(worker: Worker, layout: Layout, edges: EdgeList, both_ends: bool) -> Job[EdgeList]:
    """Each edge goes to the owner of its tail, and with `both_ends` to the owner of its head too."""
    if worker.count == 1:
        return edges
    shares = deal(layout, edges, both_ends)
    parts = [edges.take(shares.pop(0)) for _ in range(worker.count)]
    edges.clear()
    return join((yield from exchange(parts)))


def build_rows(
    worker: Worker,
    layout: Layout,
    edges: EdgeList,
    both_ends: bool,
    duplicates: Duplicates = "keep",
    order_by: Sequence[str] | None = None,
    rows: range | None = None,
) -> tuple[Adjacency, Columns]:
    """The worker's rows from edges between slots, sorted by neighbour id and then by columns. Uses `edges` up."""
    if len(edges.tails) > MOST_EDGES:
        raise InputError(
            f"one worker would hold {len(edges.tails):,} edges, over the limit of {MOST_EDGES:,}: use more workers"
        )
    rows, columns = layout.rows(worker.index) if rows is None else rows, edges.columns
    starts, keys = _bucket(worker, layout, rows, edges, both_ends)
    edges.clear()
    # A block has at most 2**15 rows and 2**16 arcs, or else one row, so its sort keys fit 63 bits.
    hubs = np.flatnonzero(np.diff(starts) > _BLOCK)
    even = np.searchsorted(starts + np.arange(len(starts)), np.arange(0, starts[-1] + len(rows), _BLOCK))
    cuts = np.unique(np.concatenate([[0, len(rows)], even, hubs, hubs + 1])).tolist()
    settle = _Settler(columns, duplicates, both_ends, list(columns) if order_by is None else order_by)

    def sort_block(bounds: tuple[int, int]) -> tuple[NDArray[Any], NDArray[Any], Columns]:
        own = starts[bounds[0] : bounds[1] + 1] - starts[bounds[0]]
        block = keys[starts[bounds[0]] : starts[bounds[1]]]
        bits = len(block).bit_length()
        order, neighbors, sources = np.empty_like(block), np.empty(len(block), np.int32), np.empty_like(block)
        _sort_keys(block, own, bits, order)
        order.sort()
        if _unpack(order, block, bits, layout.slots, neighbors, sources):
            kept, values = settle(order >> bits, sources)
            return np.bincount(order[kept] >> (31 + bits), minlength=len(own) - 1), neighbors[kept], values
        return np.diff(own), neighbors, settle.unrepeated(sources >> 1)

    blocks = worker.map(sort_block, list(itertools.pairwise(cuts)) or [(0, 0)])
    keys = keys[:0].copy()
    offsets = np.zeros(len(layout.ranks) + 1, np.int64)
    np.cumsum(np.concatenate([block[0] for block in blocks]), out=offsets[rows.start + 1 : rows.stop + 1])
    adjacency = Adjacency(offsets, np.concatenate([block[1] for block in blocks]), rows)
    return adjacency, concatenate([block[2] for block in blocks])


def _bucket(
    worker: Worker, layout: Layout, rows: range, edges: EdgeList, both_ends: bool
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's keys, unsorted. A key is the neighbour's rank, the edge's index, and whether it is reversed."""
    lanes = min(worker.threads, 8) if len(edges.tails) > 50_000 else 1
    spans = [(len(edges.tails) * lane // lanes, len(edges.tails) * (lane + 1) // lanes) for lane in range(lanes)]
    cursors = np.zeros((lanes, len(rows)), np.int64)  # each lane fills its own part of every row
    ends = edges.tails, edges.heads
    worker.parallel(lambda lane: _count(*ends, spans[lane], both_ends, rows.start, cursors[lane]), lanes)
    starts = np.append(0, np.cumsum(cursors.sum(axis=0)))
    cursors = np.cumsum(cursors, axis=0) - cursors + starts[:-1]
    keys = np.empty(starts[-1], np.int64)
    worker.parallel(
        lambda lane: _scatter(*ends, spans[lane], both_ends, rows.start, cursors[lane], layout.ranks, keys), lanes
    )
    return starts, keys


@Kernel
@engine_code
def _count(
    tails: NDArray[Any], heads: NDArray[Any], span: tuple[int, int], both: bool, first: int, counts: NDArray[Any]
) -> None:
    for edge in range(span[0], span[1]):
        tail, head = tails[edge] - first, heads[edge] - first
        if 0 <= tail < len(counts):
            counts[tail] += 1
        if both and head != tail and 0 <= head < len(counts):
            counts[head] += 1


@Kernel
@engine_code
def _scatter(
    tails: NDArray[Any],
    heads: NDArray[Any],
    span: tuple[int, int],
    both: bool,
    first: int,
    cursors: NDArray[Any],
    ranks: NDArray[Any],
    keys: NDArray[Any],
) -> None:
    last, rows = span[1] - 1, len(cursors) - 1
    for edge in range(span[0], span[1]):
        for ends in (tails, heads):
            far, near = ends[min(edge + 32, last)], ends[min(edge + 16, last)] - first
            prefetch(ranks, far)
            prefetch(cursors, far - first)
            if 0 <= near <= rows:
                prefetch(keys, cursors[near])
        tail, head = tails[edge] - first, heads[edge] - first
        if 0 <= tail < len(cursors):
            keys[cursors[tail]] = ranks[heads[edge]] << 32 | edge << 1
            cursors[tail] += 1
        if both and head != tail and 0 <= head < len(cursors):
            keys[cursors[head]] = ranks[tails[edge]] << 32 | edge << 1 | 1
            cursors[head] += 1


@Kernel
@engine_code
def _sort_keys(keys: NDArray[Any], starts: NDArray[Any], bits: int, order: NDArray[Any]) -> None:
    for row in range(len(starts) - 1):
        for position in range(starts[row], starts[row + 1]):
            order[position] = (row << 31 | keys[position] >> 32) << bits | position


@Kernel
@engine_code
def _unpack(
    order: NDArray[Any],
    keys: NDArray[Any],
    bits: int,
    slots: NDArray[Any],
    neighbors: NDArray[Any],
    sources: NDArray[Any],
) -> bool:
    """Returns whether a row has the same neighbour twice."""
    repeats, before = False, -1
    for position in range(len(order)):
        key = keys[order[position] & ((1 << bits) - 1)]
        neighbors[position], sources[position] = slots[key >> 32], key & 0xFFFFFFFF
        repeats |= order[position] >> bits == before
        before = order[position] >> bits
    return repeats


class _Settler:
    """Orders a block's parallel arcs by their columns, and merges those that `duplicates` says to."""

    def __init__(self, columns: Columns, duplicates: Duplicates, both_ends: bool, order_by: Sequence[str]) -> None:
        self.columns, self.order_by = columns, order_by
        self.duplicates = "keep" if duplicates == "mirror" and not both_ends else duplicates

    def unrepeated(self, rows: NDArray[Any]) -> Columns:
        return take(self.columns, rows)

    def __call__(self, pairs: NDArray[Any], sources: NDArray[Any]) -> tuple[NDArray[Any], Columns]:
        """`pairs` is equal for parallel arcs. Returns the positions that stay, and their columns."""
        runs = groups = _group_numbers(pairs)
        for name in self.order_by:
            groups = groups * (len(groups) + 1) + _value_order(self.columns[name].take(sources >> 1))
            order = np.argsort(groups, kind="stable")
            groups, sources = _group_numbers(groups[order]), sources[order]
        if is_merge(self.duplicates):
            firsts = np.flatnonzero(np.diff(runs, prepend=-1))
            return firsts, {name: self._merge(name, sources >> 1, runs, self.duplicates) for name in self.columns}
        kept = np.arange(len(pairs))
        if self.duplicates == "mirror":
            sizes, backward = np.bincount(groups), np.bincount(groups, sources & 1)
            turn = kept - (np.cumsum(sizes) - sizes)[groups]
            kept = kept[turn < np.maximum(backward, sizes - backward)[groups]]
        return kept, take(self.columns, sources[kept] >> 1)

    def _merge(self, name: str, rows: NDArray[np.int64], runs: NDArray[np.int64], how: Merge) -> pa.Array:
        try:
            return merge_groups(self.columns[name].take(rows), runs, how)
        except (OverflowError, TypeError) as error:
            raise InputError(f'duplicates="{how}" cannot merge the column {name!r}: {error}') from None


def _group_numbers(ordered: NDArray[Any]) -> NDArray[Any]:
    return np.cumsum(np.append(0, ordered[1:] != ordered[:-1]))


def _value_order(values: pa.Array) -> NDArray[Any]:
    """Equal numbers for equal values, in the values' order."""
    if is_ordered(values.type):
        values = values.indices
    elif values.type == pa.float16():
        values = values.cast(pa.float32())
    elif pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType) or values.type == pa.null():
        values = pa.array(map(repr, python_values(values)), pa.large_string())
    return pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int64)  # type: ignore[no-any-return]
