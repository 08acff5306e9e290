"""Tiles are a second form of a large arc set, for pulls in which nearly everyone sends.

A pull reads its senders' values at random, so it runs at the speed of whichever cache holds them. Here the senders are
cut into segments that fit a core's own caches, and the receivers into bands. A tile has the arcs from one segment to
one band, with both ends as 16-bit offsets. Only the tiles that have arcs are kept. The segments follow Zhang et al.,
"Making Caches Work for Graph Analytics" (2017).

Within a tile, a chain is some arcs of one receiver. `SIMD_WIDTH` chains of one length are interleaved in a slice, and
are folded side by side, so that no step waits for the one before. The arcs that are left over follow as singles.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.intrinsics import SIMD_WIDTH
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Degrees, Flags, Indices, Mask, Offsets, Slots
from vertexflow.engine.partition.adjacency import Adjacency, MarkedArcs
from vertexflow.engine.partition.memory import Memory
from vertexflow.engine.worker import Worker

_Shorts = NDArray[np.uint16]

Schedule = NDArray[np.int32]
"""A schedule lists some bands' tiles twice, by segment: first with the bands in order, and then in reverse."""

# `Tiles.starts` says for each tile where these begin: the first two in `rows`, and the last in `senders`.
SLICES, SINGLES, ARCS = range(3)
STARTS_PER_TILE = 3

_CACHED_SLOTS = 2**17  # the values of so many fit the cache anyway
# With fewer, going through the vertices costs more than slices save on arcs within the cache.
_LEAST_ARCS_PER_VERTEX = 2
_LEAST_UNCACHED_SHARE = 1 / 4  # of the arcs. With more, a pull mostly waits for memory, however few arcs a vertex has.
_STRETCHES, _STRETCH_ARCS = 8, 4096  # that share is estimated from so many runs of rows, of about so many arcs

_GRAIN_BITS = 12  # segments are made of grains of 2**12 slots, whose values fit the first-level cache
_MOST_GRAINS = 16  # in a segment, so that an offset in it has 16 bits
_SAMPLE_STEP = 64  # one degree in so many tells well enough which grains have hubs
_LONGEST_CHAIN = 127  # arcs, which keeps the counting sort by length small
_ARCS_PER_BLOCK_ARC = 3  # an arc in a tile takes about a third of the room that a block allows for one


def tiles_pay(arcs: Adjacency | MarkedArcs, slots: int) -> bool:
    """Tells whether tiles would speed up a pull over these arcs, whose senders are among so many slots."""
    if min(slots, arcs.count) <= _CACHED_SLOTS:
        return False
    receivers = np.count_nonzero(_has_arcs(arcs))
    is_dense = arcs.count > _LEAST_ARCS_PER_VERTEX * (slots + int(receivers))
    return is_dense or _uncached_share(arcs) > _LEAST_UNCACHED_SHARE


def _uncached_share(arcs: Adjacency | MarkedArcs) -> float:
    """Estimates the share of the arcs whose senders lie outside the cacheful of grains that nearby rows read most."""
    shares = []
    for position in (2 * np.arange(_STRETCHES) + 1) * (arcs.count - _STRETCH_ARCS) // (2 * _STRETCHES):
        first, stop = np.searchsorted(arcs.offsets, [position + 1, position + _STRETCH_ARCS]).tolist()
        senders, _ = arcs.between(first - 1, stop)
        _, reads = np.unique(senders[:: len(senders) // _STRETCH_ARCS] >> _GRAIN_BITS, return_counts=True)
        shares.append(np.sort(reads)[: -(_CACHED_SLOTS >> _GRAIN_BITS)].sum() / reads.sum())
    return float(np.mean(shares))


def _has_arcs(arcs: Adjacency | MarkedArcs) -> Mask:
    return arcs.offsets[1:] > arcs.offsets[:-1]


class _Band(NamedTuple):
    """This holds a band while it is built."""

    arcs: NDArray[np.int64]  # by segment, each as: position in the band << 32 | row << 16 | sender
    segment_starts: Offsets  # in `arcs`
    rows: _Shorts
    starts: Offsets  # as in `Tiles.starts`, for each segment that has arcs. `rows` is counted from the band's start.


class _BandIndex(NamedTuple):
    """This lists the tiles of a band that has been built."""

    segments: Indices
    starts: Offsets
    filled: int  # the length of its part of `Tiles.rows`


class Tiles(Frame):
    """The tiles lie band by band, and within a band in order of segment."""

    bands: Offsets  # the first slot of each band of receivers, and the end
    segments: Offsets  # likewise for the segments of senders
    first_tiles: Offsets  # likewise the first tile of each band
    tile_bands: Indices  # by tile
    tile_segments: Indices
    starts: Offsets  # `STARTS_PER_TILE` for each tile, and for the end
    rows: _Shorts  # for a slice its length and then its rows, and for a single its row. They count from the band.
    senders: _Shorts  # for each arc. They count from the segment.
    weights: Array  # for each arc, or empty
    has_arcs: Mask  # by receiver

    def __init__(self, worker: Worker, arcs: Adjacency | MarkedArcs, degrees: Degrees, memory: Memory) -> None:
        bands, segments = arcs.cuts(worker.threads), _segments(degrees)
        segment_of_grain = np.repeat(np.arange(len(segments) - 1), np.diff(segments) >> _GRAIN_BITS)
        senders = memory.empty(arcs.count, np.uint16)
        _, example = arcs.between(bands[0], bands[0])
        weights = senders[:0] if example is None else memory.empty(arcs.count, example.dtype)
        built: dict[int, _BandIndex] = {}

        def build_band(number: int) -> _Shorts:
            """Fills in the band's part of `senders` and `weights`, and returns its part of `rows`."""
            offsets = arcs.offsets[bands[number] : bands[number + 1] + 1]
            count, first = int(offsets[-1] - offsets[0]), int(offsets[0])
            segment_starts = np.zeros(len(segments) + 1, np.int64)
            starts = np.empty((len(segments) - 1, STARTS_PER_TILE), np.int64)
            band = _Band(np.empty(count, np.int64), segment_starts, np.empty(count, np.uint16), starts)
            neighbors, given = arcs.between(bands[number], bands[number + 1])
            _sort_by_segment(offsets - first, neighbors, segment_of_grain, segments, band)
            sizes = np.diff(segment_starts)
            scratch = np.empty((3, sizes.max() + 2 * _LONGEST_CHAIN + 4), np.int32)
            filled = _make_slices(band, scratch, first, senders, weights if given is None else given, weights)
            used = np.flatnonzero(sizes).astype(np.int32)
            built[number] = _BandIndex(used, starts[used], filled)
            return band.rows[:filled].copy()

        rows = memory.concatenate(worker, build_band, len(bands) - 1)
        indices = [built[number] for number in range(len(built))]
        for index, first_row in zip(indices, np.cumsum([0, *(index.filled for index in indices)]), strict=False):
            index.starts[:, [SLICES, SINGLES]] += first_row
        counts = [len(index.segments) for index in indices]
        super().__init__(
            bands=bands,
            segments=segments,
            first_tiles=np.cumsum([0, *counts]),
            tile_bands=np.repeat(np.arange(len(counts), dtype=np.int32), counts),
            tile_segments=np.concatenate([index.segments for index in indices]),
            starts=np.concatenate([*(index.starts.ravel() for index in indices), [len(rows), len(rows), arcs.count]]),
            rows=rows,
            senders=senders,
            weights=weights,
            has_arcs=_has_arcs(arcs),
        )

    def live_segments(self, channels: Flags | None) -> Mask:
        """Returns which segments have a sender. Without `channels`, all have."""
        if channels is None:
            return np.ones(len(self.segments) - 1, bool)
        return np.maximum.reduceat(channels, self.segments[:-1]) > 0

    def schedules(self, lanes: int, memory: Memory, live: Mask) -> Iterator[Schedule]:
        """Yields a schedule for each range of bands that takes a block's room, counting only `live` segments."""
        if not memory.on_disk:  # which spares each fold the counting and sorting
            yield self._whole_schedule
            return
        count = len(self.bands) - 1
        step = lanes * max(1, _ARCS_PER_BLOCK_ARC * memory.block_arcs * count // (len(self.senders) * lanes))
        arc_bytes = self.senders.itemsize + (self.weights.itemsize if len(self.weights) else 0)
        for band in range(0, count, step):
            first, stop = self.first_tiles[[band, min(count, band + step)]].tolist()
            starts = self.starts.reshape(-1, STARTS_PER_TILE)[first : stop + 1]
            lengths = np.diff(starts, axis=0)[live[self.tile_segments[first:stop]]].sum(axis=0)
            size = int(self.rows.itemsize * lengths[SLICES] + arc_bytes * lengths[ARCS])
            memory.admit((self.address, band, size), size)
            yield self._schedule(first, stop)

    @cached_property
    def _whole_schedule(self) -> Schedule:
        return self._schedule(0, len(self.tile_bands))

    def _schedule(self, first: int, stop: int) -> Schedule:
        segments = self.tile_segments[first:stop]
        from_the_front = first + np.argsort(segments, kind="stable")
        from_the_back = stop - 1 - np.argsort(segments[::-1], kind="stable")
        return np.concatenate([from_the_front, from_the_back]).astype(np.int32)


def _segments(degrees: Degrees) -> Offsets:
    """Returns the first slot of each segment, and the end.

    A grain of hubs that has two arcs for every vertex of the graph is read so often that it is a segment by itself.
    """
    grains = -(-len(degrees) >> _GRAIN_BITS)
    sampled = np.arange(_SAMPLE_STEP // 2, len(degrees), _SAMPLE_STEP)
    arcs = _SAMPLE_STEP * np.bincount(sampled >> _GRAIN_BITS, degrees[sampled], grains)
    is_hot = arcs > _LEAST_ARCS_PER_VERTEX * len(degrees)
    firsts = [0]
    for grain in range(1, grains):
        if is_hot[grain] or is_hot[grain - 1] or grain - firsts[-1] == _MOST_GRAINS:
            firsts.append(grain)
    return np.array([grain << _GRAIN_BITS for grain in (*firsts, grains)])


@Kernel
@engine_code
def _sort_by_segment(
    offsets: Offsets, neighbors: Slots, segment_of_grain: Indices, segments: Offsets, band: _Band
) -> None:
    """Fills in `band.arcs` by a counting sort.

    Segment s is counted in item s + 2 of `band.segment_starts`. Item s + 1 is then its cursor, and item s its start.
    """
    starts = band.segment_starts
    for position in range(len(neighbors)):
        starts[np.uint64(segment_of_grain[np.uint32(neighbors[np.uint64(position)]) >> _GRAIN_BITS] + 2)] += 1
    for index in range(2, len(starts)):
        starts[index] += starts[index - 1]
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            sender = np.uint32(neighbors[np.uint64(position)])
            segment = np.uint32(segment_of_grain[sender >> _GRAIN_BITS])
            target = starts[segment + 1]
            band.arcs[np.uint64(target)] = position << 32 | row << 16 | sender - segments[segment]
            starts[segment + 1] = target + 1


@Kernel
@engine_code
def _sort_chains(arcs: NDArray[np.int64], heads: Indices, order: Indices, cursors: Indices) -> int:
    """Cuts a tile's arcs into chains, lists those by length in `order`, and returns how many there are.

    Chain c has the arcs from `heads[c]` up to `heads[c + 1]`.
    """
    count, row, length = 0, -1, 0
    for position in range(len(arcs)):
        heads[np.uint64(count)] = position
        begins = (arcs[position] >> 16 & 0xFFFF != row) | (length == _LONGEST_CHAIN)
        count, row, length = count + begins, arcs[position] >> 16 & 0xFFFF, 1 if begins else length + 1
    heads[count] = len(arcs)
    cursors[: _LONGEST_CHAIN + 2] = 0
    for chain in range(count):
        cursors[heads[chain + 1] - heads[chain] + 1] += 1
    for length in range(_LONGEST_CHAIN):
        cursors[length + 1] += cursors[length]
    for chain in range(count):
        length = heads[chain + 1] - heads[chain]
        order[cursors[length]] = chain
        cursors[length] += 1
    return count


@Kernel
@engine_code
def _make_slices(band: _Band, scratch: Indices, position: int, senders: _Shorts, given: Array, weights: Array) -> int:
    """Writes a band's tiles, with their arcs from `position` on. Returns how many items of `band.rows` they fill.

    The longest chains that are left make a slice, cut to the length of the shortest among them.
    """
    heads, order, filled = scratch[0], scratch[1], 0
    for segment in range(len(band.starts)):
        arcs = band.arcs[band.segment_starts[segment] : band.segment_starts[segment + 1]]
        if not len(arcs):
            continue
        band.starts[segment, SLICES], band.starts[segment, ARCS] = filled, position
        chains = _sort_chains(arcs, heads, order, scratch[2])
        sliced, unsliced = scratch[2], chains  # by index in `order`: how many of the chain's arcs its slice took
        while unsliced >= SIMD_WIDTH:
            shortest = order[unsliced - SIMD_WIDTH]
            length = heads[shortest + 1] - heads[shortest]
            if length == 1:
                break
            unsliced -= SIMD_WIDTH
            band.rows[filled] = length
            for index in range(SIMD_WIDTH):
                head, sliced[unsliced + index] = heads[order[unsliced + index]], length
                band.rows[filled + 1 + index] = arcs[head] >> 16  # the cast to 16 bits keeps just the row
                for step in range(length):
                    target = position + SIMD_WIDTH * step + index
                    _write_arc(arcs[np.uint64(head + step)], target, senders, given, weights)
            filled, position = filled + 1 + SIMD_WIDTH, position + SIMD_WIDTH * length
        band.starts[segment, SINGLES] = filled
        for index in range(chains):
            skipped = sliced[index] if index >= unsliced else 0
            for left_over in range(heads[order[index]] + skipped, heads[order[index] + 1]):
                band.rows[filled] = arcs[left_over] >> 16
                _write_arc(arcs[left_over], position, senders, given, weights)
                filled, position = filled + 1, position + 1
    return filled


@Kernel
@engine_code
def _write_arc(arc: int, position: int, senders: _Shorts, given: Array, weights: Array) -> None:
    senders[np.uint64(position)] = arc  # the cast to 16 bits keeps just the sender
    if len(weights):
        weights[np.uint64(position)] = given[np.uint64(arc >> 32)]
