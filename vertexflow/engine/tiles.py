"""A second form of a large block's arcs, for pulls in which nearly everyone sends.

A pull reads its senders' values at random, so it runs at the speed of whichever cache holds them. Here the
senders are cut into segments that fit a core's own cache, and the receivers into bands. A tile has the arcs
of one segment and one band, with both ends as 16-bit offsets. Its arcs lie in runs of one receiver, sorted
by length so that the processor foresees where each ends. The segments follow Zhang et al., "Making Caches
Work for Graph Analytics" (2017).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.frames import Frame, prefetch
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.adjacency import Adjacency
from vertexflow.engine.budget import Budget, Shelf
from vertexflow.engine.windows import Windows
from vertexflow.engine.worker import Worker

_BITS = 16
_LONGEST_RUN = 253
_BAND_WORK = 2**18  # a row counts 8, so a band has fewer than 2**16


class Tiles(Frame):
    """`firsts[2 * (band * (segments + 1) + segment)]` is a tile's first run, and the next word its first arc."""

    @staticmethod
    def pay_for(arcs: Adjacency) -> bool:
        """Not for values that fit the cache anyway, nor for segments too many to share a receiver's arcs."""
        slots = len(arcs.offsets)
        return 2 << _BITS < slots <= 256 << _BITS and len(arcs.neighbors) > 6 * slots

    def __init__(self, worker: Worker, arcs: Adjacency, budget: Budget | None) -> None:
        work = len(arcs.neighbors) + 8 * len(arcs.rows)
        bands = arcs.cuts(-(-work // (_BAND_WORK * worker.threads)) * worker.threads)
        segments = (len(arcs.offsets) >> _BITS) + 1
        blank: Any = budget.zeros if budget else np.empty
        senders = blank(len(arcs.neighbors), np.uint16)
        weights = (
            (senders[:0],) * 2 if arcs.weights is None else (arcs.weights, blank(len(senders), arcs.weights.dtype))
        )
        firsts = np.empty((len(bands) - 1, segments + 1, 2), np.int64)

        def build(band: int) -> NDArray[Any]:
            offsets = arcs.offsets[bands[band] : bands[band + 1] + 1]
            pairs, runs = (np.empty(offsets[-1] - offsets[0], dtype) for dtype in (np.int64, np.uint32))
            starts, places = np.zeros(segments + 2, np.int64), np.zeros((2, _LONGEST_RUN + 2), np.int64)
            _by_segment(offsets, arcs.neighbors, starts, pairs)
            return runs[: _into_runs(pairs, starts, offsets[0], places, senders, runs, firsts[band], *weights)].copy()

        if budget:
            shelf = Shelf()
            for first in range(0, len(firsts), worker.threads):
                for built in worker.map(build, range(first, first + worker.threads)):
                    shelf.append(built)
                budget.release()
            runs = budget.map(shelf.file, np.uint32)
            budget.tidy()
        else:
            runs = np.concatenate(worker.map(build, range(len(firsts))))
        counts = firsts[:, -1, 0].copy()
        firsts[:, :, 0] += (np.cumsum(counts) - counts)[:, None]
        super().__init__(
            bands=bands,
            segments=segments,
            firsts=firsts.ravel(),
            runs=runs,
            neighbors=senders,
            weights=None if arcs.weights is None else weights[1],
        )

    def columns(self, lanes: int, windows: Windows | None, live: NDArray[Any]) -> Iterator[tuple[int, int]]:
        """Runs of bands: all at once, or under a budget as many as a window holds. Only `live` segments are read."""
        count = len(self.bands) - 1
        step = max(1, 3 * windows.arcs // (_BAND_WORK * lanes)) * lanes if windows else count
        for first in range(0, count, step):
            if windows:
                sizes = np.diff(self.firsts.reshape(count, -1, 2)[first : first + step], axis=1)[:, live].sum(
                    axis=(0, 1)
                )
                size = int(4 * sizes[0] + (2 + (0 if self.weights is None else self.weights.itemsize)) * sizes[1])
                windows.budget.admit((self.address, first, size), size)
            yield first, min(count, first + step)

    def live(self, channels: NDArray[Any] | None) -> NDArray[Any]:
        """Which segments have a sender."""
        starts = range(0, self.segments << _BITS, 1 << _BITS)
        return np.array(
            [channels is None or channels[start : start + (1 << _BITS)].max(initial=0) > 0 for start in starts]
        )


@Kernel
def _by_segment(offsets: NDArray[Any], neighbors: NDArray[Any], starts: NDArray[Any], pairs: NDArray[Any]) -> None:
    for position in range(offsets[0], offsets[len(offsets) - 1]):
        starts[(neighbors[position] >> _BITS) + 2] += 1
    for segment in range(2, len(starts)):
        starts[segment] += starts[segment - 1]
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            segment = (neighbors[position] >> _BITS) + 1
            pairs[starts[segment]] = (position - offsets[0]) << 32 | row << 16 | neighbors[position] & 0xFFFF
            starts[segment] += 1


@Kernel
def _into_runs(
    pairs: NDArray[Any],
    starts: NDArray[Any],
    base: int,
    places: NDArray[Any],
    senders: NDArray[Any],
    runs: NDArray[Any],
    firsts: NDArray[Any],
    given: NDArray[Any],
    weights: NDArray[Any],
) -> int:
    """A run is its row, and in its low byte its length. Returns how many there are."""
    count = 0
    for segment in range(len(firsts)):
        firsts[segment, 0], firsts[segment, 1] = count, base + starts[segment]
        for length in range(_LONGEST_RUN + 2):
            places[0, length] = 0
        for filling in range(2):  # first count the runs of each length, then put them in their places
            position, stop = starts[segment], starts[segment + 1]
            while position < stop:
                row, length = pairs[position] >> 16 & 0xFFFF, 1
                while (
                    length < _LONGEST_RUN
                    and position + length < stop
                    and pairs[position + length] >> 16 & 0xFFFF == row
                ):
                    length += 1
                if filling:
                    runs[places[0, length]] = row << 8 | length
                    for step in range(length):
                        senders[places[1, length] + step] = pairs[position + step]
                    for step in range(length if len(weights) else 0):
                        weights[places[1, length] + step] = given[base + (pairs[position + step] >> 32)]
                    places[1, length] += length
                places[0, length] += 1
                position += length
            arc = firsts[segment, 1]
            for length in range(1, 1 if filling else _LONGEST_RUN + 1):
                many = places[0, length]
                places[0, length], places[1, length] = count, arc
                count, arc = count + many, arc + many * length
    return count


def fold_tiles(courier: Any, tiles: Any, totals: Any, live: Any, first: int, stop_band: int, parts: int) -> None:
    """Combines into `totals`, whose rows must hold the identity or a total so far."""
    for segment in range(tiles.segments):
        for band in range(first, stop_band if live[segment] else 0, parts):
            tile, first_row = 2 * (band * (tiles.segments + 1) + segment), tiles.bands[band]
            position = tiles.firsts[tile + 1]
            for run in range(tiles.firsts[tile], tiles.firsts[tile + 2]):
                courier.slot = row = first_row + (tiles.runs[run] >> 8)
                stop = position + (tiles.runs[run] & 0xFF)
                prefetch(tiles.runs, run + 128)
                prefetch(tiles.neighbors, stop + 512)
                if courier.weighs:
                    prefetch(tiles.weights, stop + 512)
                totals[row] = courier.combine(totals[row], courier.fold(tiles, segment << _BITS, position, stop))
                position = stop
