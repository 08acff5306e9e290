"""A second form of a large block's arcs, for pulls in which nearly everyone sends.

A pull reads its senders' values at random, so it runs at the speed of whichever cache holds them. Here the
senders are cut into segments that fit a core's own caches, and the receivers into bands. A tile has the arcs
of one segment and one band, with both ends as 16-bit offsets. The segments follow Zhang et al., "Making Caches
Work for Graph Analytics" (2017).

A run is some arcs of one receiver. Eight runs of one length are interleaved in a slice, and are folded side by
side, so that no step waits for the one before. The arcs that are left over follow the slices, one by one.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Namespace
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.partition.adjacency import Adjacency, Subset
from vertexflow.engine.partition.budget import Budget, Shelf
from vertexflow.engine.partition.windows import Windows
from vertexflow.engine.worker import Worker

_GRAIN = 12  # bits: segments are made of stretches of this many slots, one of which fits the first-level cache
_MOST_GRAINS = 16
_LONGEST_RUN = 127


class _Band(NamedTuple):
    """A band while it is built."""

    arcs: NDArray[Any]  # by segment: position in the band << 32 | row << 16 | sender
    starts: NDArray[Any]  # of each segment's
    rows: NDArray[Any]
    firsts: NDArray[Any]


class Tiles(Namespace[Any]):
    """`firsts[band, segment]` has three positions: in `rows` of the slices and of the single arcs, and in `senders`.

    In `rows` a slice is its length and its eight rows, and a single arc is its row.
    """

    @staticmethod
    def pay_for(slots: int, arcs: int, receivers: int) -> bool:
        """Not for values that fit the cache anyway, nor for segments too many to share a receiver's arcs."""
        return 2**17 < slots <= 2**24 and arcs > 2 * (slots + receivers)

    def __init__(self, worker: Worker, arcs: Adjacency | Subset, degrees: NDArray[Any], budget: Budget | None) -> None:
        bands = arcs.cuts(worker.threads)
        segments = _segments(degrees)
        homes = np.repeat(np.arange(len(segments) - 1), np.diff(segments) >> _GRAIN)
        blank: Any = budget.zeros if budget else np.empty
        senders = blank(arcs.count, np.uint16)
        _, example = arcs.between(bands[0], bands[0])
        weights = senders[:0] if example is None else blank(arcs.count, example.dtype)
        firsts = np.empty((len(bands) - 1, len(segments), 3), np.int64)

        def build(number: int) -> NDArray[Any]:
            offsets = arcs.offsets[bands[number] : bands[number + 1] + 1]
            count, first = int(offsets[-1] - offsets[0]), int(offsets[0])
            starts = np.zeros(len(segments) + 1, np.int64)
            band = _Band(np.empty(count, np.int64), starts, np.empty(count, np.uint16), firsts[number])
            neighbors, given = arcs.between(bands[number], bands[number + 1])
            _by_segment(offsets - first, neighbors, homes, segments, band)
            spare = np.empty((3, np.diff(starts).max() + 2 * _LONGEST_RUN + 4), np.int32)
            given = weights if given is None else given
            return band.rows[: _into_slices(band, spare, first, senders, given, weights)].copy()

        if budget:
            shelf = Shelf()
            for first in range(0, len(firsts), worker.threads):
                for built in worker.map(build, range(first, first + worker.threads)):
                    shelf.append(built)
                budget.release()
            rows = budget.map(shelf.file, np.uint16)
            budget.tidy()
        else:
            rows = np.concatenate(worker.map(build, range(len(firsts))))
        counts = firsts[:, -1, 0].copy()
        firsts[:, :, :2] += (np.cumsum(counts) - counts)[:, None, None]
        super().__init__(
            bands=bands,
            segments=segments,
            stride=len(segments),
            firsts=firsts.ravel(),
            rows=rows,
            senders=senders,
            weights=None if example is None else weights,
            heard=arcs.offsets[1:] > arcs.offsets[:-1],  # by slot: whether it has an arc
        )

    def columns(self, lanes: int, windows: Windows | None, live: NDArray[Any]) -> Iterator[tuple[int, int]]:
        """Runs of bands: all at once, or under a budget as many as a window holds. Only `live` segments are read."""
        count = len(self.bands) - 1
        step = max(1, 3 * windows.arcs * count // (len(self.senders) * lanes)) * lanes if windows else count
        for first in range(0, count, step):
            if windows:
                firsts = self.firsts.reshape(count, -1, 3)[first : first + step]
                rows, _, arcs = np.diff(firsts, axis=1)[:, live].sum(axis=(0, 1))
                size = int(2 * rows + (2 + (0 if self.weights is None else self.weights.itemsize)) * arcs)
                windows.budget.admit((self.address, first, size), size)
            yield first, min(count, first + step)

    def live(self, channels: NDArray[Any] | None) -> NDArray[Any]:
        """Which segments have a sender. None stands for all."""
        if channels is None:
            return np.ones(self.stride - 1, bool)
        return np.maximum.reduceat(channels, self.segments[:-1]) > 0


def _segments(degrees: NDArray[Any]) -> NDArray[Any]:
    """Their first slots, and the end. A stretch of hubs with two arcs for every vertex is a segment by itself."""
    sample = degrees[32::64].astype(np.int64)
    hot = 64 * np.bincount(np.arange(len(sample)) >> _GRAIN - 6, sample, -(-len(degrees) >> _GRAIN)) > 2 * len(degrees)
    starts = [0]
    for grain in range(1, len(hot)):
        if hot[grain] or hot[grain - 1] or grain - starts[-1] == _MOST_GRAINS:
            starts.append(grain)
    return np.array([grain << _GRAIN for grain in (*starts, len(hot))])


@Kernel
@engine_code
def _by_segment(
    offsets: NDArray[Any], neighbors: NDArray[Any], homes: NDArray[Any], segments: NDArray[Any], band: _Band
) -> None:
    starts = band.starts
    for position in range(len(neighbors)):
        starts[np.uint64(homes[np.uint32(neighbors[np.uint64(position)]) >> _GRAIN] + 2)] += 1
    for segment in range(2, len(starts)):
        starts[segment] += starts[segment - 1]
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            sender = np.uint32(neighbors[np.uint64(position)])
            home = np.uint32(homes[sender >> _GRAIN])
            place = starts[home + 1]
            band.arcs[np.uint64(place)] = position << 32 | row << 16 | sender - segments[home]
            starts[home + 1] = place + 1


@Kernel
@engine_code
def _runs_by_length(arcs: NDArray[Any], heads: NDArray[Any], order: NDArray[Any], places: NDArray[Any]) -> int:
    """Run r has the arcs from `heads[r]` to `heads[r + 1]`. Lists them in `order`, and counts them."""
    count, row, length = 0, -1, 0
    for position in range(len(arcs)):
        heads[np.uint64(count)] = position
        fresh = (arcs[position] >> 16 & 0xFFFF != row) | (length == _LONGEST_RUN)
        count, row, length = count + fresh, arcs[position] >> 16 & 0xFFFF, 1 if fresh else length + 1
    heads[count] = len(arcs)
    places[: _LONGEST_RUN + 2] = 0
    for run in range(count):
        places[heads[run + 1] - heads[run] + 1] += 1
    for length in range(_LONGEST_RUN):
        places[length + 1] += places[length]
    for run in range(count):
        length = heads[run + 1] - heads[run]
        order[places[length]] = run
        places[length] += 1
    return count


@Kernel
@engine_code
def _into_slices(
    band: _Band, spare: NDArray[Any], place: int, senders: NDArray[Any], given: NDArray[Any], weights: NDArray[Any]
) -> int:
    """Returns how many items of the band's `rows` it has filled."""
    heads, order, filled = spare[0], spare[1], 0
    for segment in range(len(band.firsts) - 1):
        arcs = band.arcs[band.starts[segment] : band.starts[segment + 1]]
        band.firsts[segment, 0], band.firsts[segment, 2] = filled, place
        runs = _runs_by_length(arcs, heads, order, spare[2])
        lengths, unsliced = spare[2], runs  # by place in the order: how many of the run's arcs its slice took
        while unsliced >= 8:
            length = heads[order[unsliced - 8] + 1] - heads[order[unsliced - 8]]
            if length == 1:
                break
            unsliced -= 8
            band.rows[filled] = length
            for turn in range(8):
                head, lengths[unsliced + turn] = heads[order[unsliced + turn]], length
                band.rows[filled + 1 + turn] = arcs[head] >> 16
                for step in range(length):
                    _put(arcs[np.uint64(head + step)], place + 8 * step + turn, senders, given, weights)
            filled, place = filled + 9, place + 8 * length
        band.firsts[segment, 1] = filled
        for turn in range(runs):
            for position in range(
                heads[order[turn]] + (lengths[turn] if turn >= unsliced else 0), heads[order[turn] + 1]
            ):
                band.rows[filled] = arcs[position] >> 16
                _put(arcs[position], place, senders, given, weights)
                filled, place = filled + 1, place + 1
    last = len(band.firsts) - 1
    band.firsts[last, 0], band.firsts[last, 1], band.firsts[last, 2] = filled, filled, place
    return filled


@Kernel
@engine_code
def _put(arc: int, place: int, senders: NDArray[Any], given: NDArray[Any], weights: NDArray[Any]) -> None:
    senders[np.uint64(place)] = arc
    if len(weights):
        weights[np.uint64(place)] = given[np.uint64(arc >> 32)]
