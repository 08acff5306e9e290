"""Searches breadth first, for a neighbourhood or, from both ends, for a shortest path.

A sparse step lists the vertices that it reaches. A dense one, which crosses nearly as many arcs as there are vertices,
marks them in a mask. So the work is always in proportion to the arcs crossed.
"""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import prefetch
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Integers, Mask, Offsets, Ranks, Slots
from vertexflow.engine.directory.searching import distinct
from vertexflow.engine.hidden_columns import DEPTH, ORDER
from vertexflow.engine.partition.adjacency import OPPOSITE
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.pickled import python_values
from vertexflow.engine.queries.conditions import Conditions, Where
from vertexflow.engine.queries.lookups import (
    RANK_BITS,
    RANK_MASK,
    Excerpt,
    Owned,
    arcs_along,
    excerpt_of,
    find_ranks,
    neighbor_keys,
    owned,
    prepare_arcs,
)
from vertexflow.engine.results import rows_of
from vertexflow.engine.worker import Job, Worker, all_gather, exchange

# A step is dense if it crosses more than `DENSE_ARCS` arcs, and more than one for every `DENSE_SHARE` slots.
DENSE_SHARE = 16
DENSE_ARCS = 4096
ARCS_PER_THREAD = 2**18  # the least work for which a dense step takes another lane, with a mask of its own

# Rows lie far apart, so `_mark` prefetches them. It needs a row's offset before it can ask for its arcs.
_OFFSETS_AHEAD = 12  # rows
_ARCS_AHEAD = 4  # rows
_MOST_PREFETCHED_ARCS = 256  # of each row
_ARCS_PER_CACHE_LINE = 16

_BITS_PER_SLOT = 32  # in a list of slots, which is sent unless a mask with a bit for each vertex is smaller

# Searches borrow these clean masks over a worker's own vertices. An interrupted search never gives its mask back.
_spare_masks: "weakref.WeakKeyDictionary[Topology, list[Mask]]" = weakref.WeakKeyDictionary()


class Neighborhood(NamedTuple):
    """Says which vertices a neighbourhood holds: the nearest `limit` that meet `where`, within `hops` of a source."""

    sources: Sequence[object]
    hops: int | None
    along: str
    where: Where
    limit: int | None


@Kernel
@engine_code
def _mark(offsets: Offsets, neighbors: Slots, frontier: Slots, reached: NDArray[np.uint32]) -> None:
    """Sets the bit in `reached` of each neighbour of the frontier."""
    last = len(frontier) - 1
    for index in range(len(frontier)):
        slot, coming = frontier[index], frontier[min(index + _ARCS_AHEAD, last)]
        prefetch(offsets, frontier[min(index + _OFFSETS_AHEAD, last)])
        stop = min(offsets[coming + 1], offsets[coming] + _MOST_PREFETCHED_ARCS)
        for position in range(offsets[coming], stop + _ARCS_PER_CACHE_LINE - 1, _ARCS_PER_CACHE_LINE):
            prefetch(neighbors, position)
        for position in range(offsets[slot], offsets[slot + 1]):
            neighbor = np.uint32(neighbors[np.uint64(position)])
            reached[np.uint32(neighbor >> 5)] |= 1 << (neighbor & 31)


@Kernel
@engine_code
def _keep_unseen(slots: Slots, seen: Mask) -> int:
    """Moves the slots that are new to the front, once each, and marks them as seen. Returns how many there are."""
    count = 0
    for index in range(len(slots)):
        slots[count] = slot = slots[index]
        count += not seen[slot]  # without a branch, which would be hard to predict
        seen[slot] = True
    return count


class _Search:
    """Does one worker's part of a search. `levels` holds its own vertices at each depth, as slots or as a mask."""

    def __init__(self, partition: Partition, sources: Ranks, along: str) -> None:
        self.partition = partition
        self.along = along
        self._arcs = arcs_along(partition, along)
        spare = _spare_masks.setdefault(partition.topology, [])
        self._seen = spare.pop() if spare else np.zeros(partition.rows, np.bool_)
        self._masked = False  # whether a mask has gone into `_seen`
        self.levels: list[NDArray[Any]] = [distinct(owned(partition, sources).slots).astype(np.int64)]
        self._seen[self.levels[0]] = True

    def slots(self, depth: int = -1) -> Slots:
        """Returns the slots of a level, by default the latest."""
        if self.levels[depth].dtype == np.bool_:
            self.levels[depth] = np.flatnonzero(self.levels[depth])
        return self.levels[depth]

    def has_seen(self, slots: Slots) -> Mask:
        """Returns whether the search has reached each of these slots, which are the worker's own."""
        return self._seen[slots]

    def arcs_ahead(self) -> int:
        """Returns how many arcs the next step would cross on this worker."""
        return int(self.partition.topology.degrees_along(self.along).take(self.slots()).sum())

    def step(self, last: bool = False) -> Job[bool]:
        """Adds a level and returns True, unless no worker had an arc to cross. No step may follow the `last`."""
        count = self.arcs_ahead()
        dense = count > max(DENSE_ARCS, self.partition.size // DENSE_SHARE)
        # A payload is either the receiver's slots or a mask, and its dtype tells which.
        shares = self._masks(count) if dense else self._lists()
        received = yield from exchange([share if count else None for share in shares])
        parts = [part for part in received if part is not None]
        if not parts:
            return False
        listed = np.concatenate([np.zeros(0, np.int64), *(part for part in parts if part.dtype == np.int32)])
        masks = [part for part in parts if part.dtype != np.int32]
        if masks:
            self.levels.append(self._unseen_in_masks(masks, listed, last))
        else:
            self.levels.append(listed[: _keep_unseen(listed, self._seen)])
        return True

    def _unseen_in_masks(self, masks: list[NDArray[Any]], listed: Slots, last: bool) -> Mask:
        """Returns a mask of the new vertices among those received. The `last` level need not be marked as seen."""
        masks = [m if m.dtype == np.bool_ else np.unpackbits(m, count=len(self._seen)).view(np.bool_) for m in masks]
        level = masks[0]
        for mask in masks[1:]:
            level |= mask
        level[listed] = True
        if last and all(earlier.dtype != np.bool_ for earlier in self.levels):
            level[np.concatenate(self.levels)] = False
        else:
            np.greater(level, self._seen, out=level)  # reached and not seen, in one pass
            self._seen |= level
            self._masked = True
        return level

    def _lists(self) -> list[NDArray[Any]]:
        """Returns for each worker the slots of its vertices that a sparse step reaches from here."""
        reached = np.concatenate([arcs.neighbors[arcs.expand(self.slots())[1]] for arcs in self._arcs])
        if self.partition.worker.count == 1:
            return [reached]
        reached = distinct(reached)
        return [self._at_owner(owner, reached[rows]) for owner, rows in enumerate(self.partition.layout.split(reached))]

    def _at_owner(self, owner: int, slots: Slots) -> Slots:
        """Returns the slots that a worker has for some of its own vertices, given theirs here."""
        layout = self.partition.layout
        return layout.numbers(slots) - np.int32(layout.starts[owner])

    def _masks(self, count: int) -> list[NDArray[Any]]:
        """Returns each worker's vertices that a dense step reaches, as a mask or a list. Masks are sent packed."""
        worker = self.partition.worker
        slots, lanes = self.slots(), max(1, min(worker.threads, count // ARCS_PER_THREAD))
        shares = [slots[len(slots) * lane // lanes : len(slots) * (lane + 1) // lanes] for lane in range(lanes)]

        def mark(lane: int) -> NDArray[np.uint32]:
            reached = np.zeros(self.partition.size // 32 + 1, "<u4")  # a bit for each slot
            for arcs in self._arcs:
                _mark(arcs.offsets, arcs.neighbors, shares[lane], reached)
            return reached

        reached, *others = worker.parallel(mark, len(shares))
        for other in others:
            reached |= other
        by_slot = np.unpackbits(reached.view(np.uint8), bitorder="little").view(np.bool_)
        layout = self.partition.layout
        payloads: list[NDArray[Any]] = [NO_SLOTS] * worker.count
        payloads[worker.index] = by_slot[: layout.own]
        for peer, run in layout.runs.items():
            payloads[peer] = theirs = self._at_owner(peer, run.start + np.flatnonzero(by_slot[run.start : run.stop]))
            if _BITS_PER_SLOT * len(theirs) > (length := int(layout.starts[peer + 1] - layout.starts[peer])):
                mask = np.zeros(length, np.bool_)
                mask[theirs] = True
                payloads[peer] = np.packbits(mask)
        return payloads

    def close(self) -> None:
        """Clears the mask of the vertices seen, and leaves it for the next search."""
        for level in self.levels:
            if level.dtype != np.bool_:
                self._seen[level] = False
        if self._masked:
            self._seen[:] = False
        _spare_masks[self.partition.topology].append(self._seen)


def _nearest(partition: Partition, wanted: Neighborhood) -> Job[tuple[Integers, Slots]]:
    """Returns the worker's nearest `limit` vertices in a neighbourhood: sorted keys, and their slots.

    A key is `depth << RANK_BITS | rank`.
    """
    conditions, sources = Conditions(partition, wanted.where), find_ranks(partition, wanted.sources)
    yield from prepare_arcs(partition, wanted.along)
    search = _Search(partition, sources, wanted.along)
    keys: list[Integers] = []
    slots: list[Slots] = []
    while True:
        depth, level = len(keys), search.levels[-1]
        if level.dtype == np.bool_:
            found = np.flatnonzero(conditions.narrow(level))
        else:
            found = level[conditions.hold_for(level)]
        by_rank = np.sort(partition.layout.ranks[found].astype(np.int64) << RANK_BITS | found)
        keys.append(by_rank >> RANK_BITS | depth << RANK_BITS)
        slots.append(by_rank & RANK_MASK)
        if depth == wanted.hops:
            break
        if wanted.limit is not None:
            counts = yield from all_gather(partition.worker, sum(map(len, keys)))
            if sum(counts) >= wanted.limit:
                break
        if not (yield from search.step(last=depth + 1 == wanted.hops)):
            break
    search.close()
    return np.concatenate(keys)[: wanted.limit], np.concatenate(slots)[: wanted.limit]


def neighborhood(worker: Worker, key: int, wanted: Neighborhood) -> Job[Columns]:
    """Returns the rows of the worker's vertices in a neighbourhood, with their depths, to merge by depth and id."""
    partition: Partition = worker.held[key]
    keys, slots = yield from _nearest(partition, wanted)
    rows = rows_of(partition, slots)
    return {DEPTH: pa.array(keys >> RANK_BITS), **rows, ORDER: pa.array(keys)}


def ego(worker: Worker, key: int, wanted: Neighborhood) -> Job[Excerpt]:
    """Returns the worker's excerpt of the subgraph on the vertices in a neighbourhood."""
    partition: Partition = worker.held[key]
    parts = yield from all_gather(worker, (yield from _nearest(partition, wanted))[0])
    keys = np.sort(np.concatenate(parts))[: wanted.limit]
    return excerpt_of(partition, keys & RANK_MASK)


def path(worker: Worker, key: int, ends: Sequence[object], along: str) -> Job[list[object] | None]:
    """Returns the ids along a shortest path between two ends, or None if there is none.

    It searches from both ends, and always advances the one that has fewer arcs to cross.
    """
    partition: Partition = worker.held[key]
    source, target = find_ranks(partition, ends).reshape(2, 1)
    yield from partition.build_in_arcs()
    forward, backward = _Search(partition, source, along), _Search(partition, target, OPPOSITE[along])
    latest, ranks = forward, None
    while True:
        level = latest.slots()
        met = level[forward.has_seen(level) & backward.has_seen(level)]
        reports = yield from all_gather(worker, (len(met), forward.arcs_ahead(), backward.arcs_ahead()))
        meetings, ahead, behind = map(sum, zip(*reports, strict=True))
        if meetings:
            ranks = (yield from _trace(forward, met))[::-1] + (yield from _trace(backward, met))[1:]
        if meetings or not ahead or not behind:
            break
        latest = forward if ahead <= behind else backward
        yield from latest.step()
    forward.close()
    backward.close()
    return None if ranks is None else python_values(partition.ids.decode(np.array(ranks)))


def _trace(search: _Search, candidates: Slots) -> Job[list[int]]:
    """Returns the ranks along a path from one of these slots of the last level back to the source.

    It takes the smallest id at each step, so the path does not depend on the layout.
    """
    partition, layout = search.partition, search.partition.layout
    trail = []
    for depth in reversed(range(len(search.levels))):
        best = candidates[np.argsort(layout.ranks[candidates])[:1]]
        keys = neighbor_keys(partition, OPPOSITE[search.along], Owned(np.zeros(len(best), np.int64), best))
        offer = layout.ranks[best].tolist(), keys
        offers = yield from all_gather(partition.worker, offer)
        [rank], before = min((offer for offer in offers if offer[0]), key=lambda offer: offer[0])
        trail.append(rank)
        if depth:
            level = search.slots(depth - 1)
            candidates = level[np.isin(layout.ranks[level], before, assume_unique=True, kind="sort")]
    return trail
