"""A second form of a large block's arcs, for pulls in which nearly everyone sends.

A pull reads its senders' values at random, so it runs at the speed of whichever cache holds them. Here the
senders are cut into segments that fit a core's own cache, and the receivers into bands. A tile has the arcs
of one segment and one band, with both ends as 16-bit offsets. Its arcs lie in runs of one receiver, sorted
by length so that the processor foresees where each ends. The segments follow Zhang et al., "Making Caches
Work for Graph Analytics" (2017).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.frames import Frame, prefetch
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.adjacency import Adjacency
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

    def __init__(self, worker: Worker, arcs: Adjacency) -> None:
        work = len(arcs.neighbors) + 8 * len(arcs.rows)
        bands = arcs.cuts(-(-work // (_BAND_WORK * worker.threads)) * worker.threads)
        segments = (len(arcs.offsets) >> _BITS) + 1
        senders = np.empty(len(arcs.neighbors), np.uint16)
        weights = (senders[:0],) * 2 if arcs.weights is None else (arcs.weights, np.empty_like(arcs.weights))
        firsts = np.empty((len(bands) - 1, segments + 1, 2), np.int64)

        def build(band: int) -> NDArray[Any]:
            offsets = arcs.offsets[bands[band] : bands[band + 1] + 1]
            pairs, runs = (np.empty(offsets[-1] - offsets[0], dtype) for dtype in (np.int64, np.uint32))
            starts, places = np.zeros(segments + 2, np.int64), np.zeros((2, _LONGEST_RUN + 2), np.int64)
            _by_segment(offsets, arcs.neighbors, starts, pairs)
            return runs[: _into_runs(pairs, starts, offsets[0], places, senders, runs, firsts[band], *weights)].copy()

        runs = worker.map(build, range(len(bands) - 1))
        firsts[:, :, 0] += np.cumsum([0, *map(len, runs[:-1])])[:, None]
        super().__init__(
            bands=bands,
            count=len(bands) - 1,
            segments=segments,
            firsts=firsts.ravel(),
            runs=np.concatenate(runs),
            neighbors=senders,
            weights=None if arcs.weights is None else weights[1],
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


def fold_tiles(courier: Any, tiles: Any, totals: Any, part: int, parts: int) -> None:
    """Combines into `totals`, whose rows must hold the identity or a total so far."""
    for segment in range(tiles.segments):
        for band in range(part, tiles.count, parts):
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
