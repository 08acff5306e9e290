"""Arcs in compressed rows. An arc is an edge as one of its ends holds it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Namespace
from vertexflow.compiler.kernels import Kernel

OPPOSITE = {"out": "in", "in": "out", "all": "all"}
PIECE_WORK = 500_000  # at most, in arcs. A row counts 8, so a piece has fewer than 2**16 rows.
NO_ARCS = np.zeros(0, np.int64)


class _Rows:
    offsets: NDArray[Any]  # int64, by slot
    rows: range

    def degrees(self) -> NDArray[Any]:
        return np.diff(self.offsets[self.rows.start : self.rows.stop + 1])

    def cuts(self, threads: int) -> NDArray[Any]:
        """Slots that divide the rows into pieces of about equal work, the same number for each thread.

        Passes and folds all cut alike, so that a row mostly stays in the cache of one core.
        """
        work = np.arange(0, 8 * len(self.rows) + 8, 8)
        work += self.offsets[self.rows.start : self.rows.stop + 1]
        pieces = threads * max(32, -(-int(work[-1] - work[0]) // (PIECE_WORK * threads)))
        return self.rows.start + np.searchsorted(work, np.arange(pieces + 1) * int(work[-1]) // pieces)


class Adjacency(_Rows, Namespace[Any]):
    """The neighbours of slot s are `neighbors[offsets[s] : offsets[s + 1]]`, for `first <= s < stop`.

    Each position stands for an arc, by which its edge's columns are found: arc a is the worker's a-th
    out-arc, and ~a its a-th in-arc. `arcs` lists them, unless they are simply the positions, or their
    complements where `flip` is -1.
    """

    neighbors: NDArray[Any]  # int32 slots

    def __init__(
        self,
        offsets: NDArray[Any],
        neighbors: NDArray[Any],
        rows: range,
        arcs: NDArray[Any] = NO_ARCS,
        flip: int = 0,
        weights: NDArray[Any] | None = None,
    ) -> None:
        super().__init__(
            offsets=offsets,
            neighbors=neighbors,
            arcs=arcs,
            listed=int(len(arcs) > 0),
            flip=flip,
            weights=weights,
            count=len(neighbors),
        )
        self.rows = rows

    @engine_code
    def arc(self, position: int) -> int:
        return self.arcs[position] if self.listed else position ^ self.flip  # type: ignore[no-any-return]

    @engine_code
    def find(self, ranks: Any, slot: int, rank: int) -> int:
        """The first position in a row whose neighbour has at least this rank."""
        first, stop = self.offsets[slot], self.offsets[slot + 1]
        while first < stop:
            middle = (first + stop) >> 1
            if ranks[self.neighbors[middle]] < rank:
                first = middle + 1
            else:
                stop = middle
        return first  # type: ignore[no-any-return]

    def with_weights(self, weights: NDArray[Any] | None) -> "Adjacency":
        """The same arrays, and a weight at each position."""
        return Adjacency(self.offsets, self.neighbors, self.rows, self.arcs, self.flip, weights)

    def tails(self) -> NDArray[Any]:
        """The row of each position."""
        return np.repeat(np.arange(self.rows.start, self.rows.stop, dtype=np.int32), self.degrees())

    def arcs_at(self, positions: NDArray[Any]) -> NDArray[Any]:
        return self.arcs[positions] if self.listed else positions ^ self.flip  # type: ignore[no-any-return]

    def expand(self, slots: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """For every arc of these rows, in order: the row's index in `slots`, and the arc's position."""
        starts = self.offsets[slots]
        return spread_out(starts, self.offsets[slots + 1] - starts)

    def between(self, first: int, stop: int) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The neighbours of these rows, and their weights."""
        span = slice(self.offsets[first], self.offsets[stop])
        return self.neighbors[span], None if self.weights is None else self.weights[span]

    def transposed(self, with_arcs: bool) -> "Adjacency":
        """The same arcs in the rows of their other ends, which may be any slots."""
        offsets = np.zeros(len(self.offsets) + 1, np.int64)
        neighbors = np.empty_like(self.neighbors)
        positions = np.empty(len(neighbors) if with_arcs or self.weights is not None else 0, np.int64)
        _transpose(self.offsets, self.neighbors, self.rows.start, self.rows.stop, offsets, neighbors, positions)
        arcs = self.arcs_at(positions) if with_arcs else NO_ARCS
        weights = None if self.weights is None else self.weights[positions]
        return Adjacency(offsets[:-1], neighbors, range(len(self.offsets) - 1), arcs, 0, weights)


class Subset(_Rows):
    """The positions of an adjacency whose marks have any of these bits. Counting them takes far less than a copy."""

    def __init__(self, source: Adjacency, marks: NDArray[Any], bits: int) -> None:
        self.source, self.marks, self._bits, self.rows = source, marks, bits, source.rows
        self.offsets = np.zeros(len(source.offsets), np.int64)
        _count_kept(source.offsets, self.rows.start, self.rows.stop, marks, bits, self.offsets)
        self.count = int(self.offsets[self.rows.stop])

    def between(self, first: int, stop: int) -> tuple[NDArray[Any], NDArray[Any] | None]:
        marks = self.marks[self.source.offsets[first] : self.source.offsets[stop]]

        def compressed(items: NDArray[Any]) -> NDArray[Any]:
            left = np.empty(self.offsets[stop] - self.offsets[first] + 1, items.dtype)
            _compress(items, marks, self._bits, left)
            return left[:-1]

        neighbors, weights = self.source.between(first, stop)
        return compressed(neighbors), None if weights is None else compressed(weights)

    def copied(self, with_arcs: bool) -> Adjacency:
        arcs = self.source.arcs_at(np.flatnonzero(self.marks & self._bits)) if with_arcs else NO_ARCS
        neighbors, weights = self.between(self.rows.start, self.rows.stop)
        return Adjacency(self.offsets, neighbors, self.rows, arcs, 0, weights)


def spread_out(starts: NDArray[Any], counts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For every position of these runs, in order: the run's index, and the position."""
    which = np.repeat(np.arange(len(starts)), counts)
    return which, np.arange(len(which)) + (starts - (np.cumsum(counts) - counts))[which]


@Kernel
@engine_code
def _count_kept(
    offsets: NDArray[Any], first: int, stop: int, marks: NDArray[Any], bits: int, counted: NDArray[Any]
) -> None:
    total = 0
    for row in range(first, stop):
        for position in range(offsets[row], offsets[row + 1]):
            total += marks[np.uint64(position)] & bits != 0
        counted[row + 1] = total


@Kernel
@engine_code
def _compress(items: NDArray[Any], marks: NDArray[Any], bits: int, left: NDArray[Any]) -> None:
    """Without a branch. `left` needs room for one more."""
    count = 0
    for position in range(len(marks)):
        left[np.uint64(count)] = items[position]
        count += marks[position] & bits != 0


@Kernel
@engine_code
def _transpose(
    offsets: NDArray[Any],
    neighbors: NDArray[Any],
    first: int,
    stop: int,
    starts: NDArray[Any],
    rows: NDArray[Any],
    positions: NDArray[Any],
) -> None:
    for neighbor in neighbors:
        starts[neighbor + 2] += 1
    for slot in range(2, len(starts)):
        starts[slot] += starts[slot - 1]
    for row in range(first, stop):
        for position in range(offsets[row], offsets[row + 1]):
            target = starts[neighbors[position] + 1]
            starts[neighbors[position] + 1] += 1
            rows[target] = row
            if len(positions):
                positions[target] = position


def merged(out: Adjacency, into: Adjacency, ranks: NDArray[Any], rows: range) -> Adjacency:
    """These rows' out-arcs and in-arcs together by neighbour id, the out-arcs first among equals."""
    offsets, span = np.zeros(len(out.offsets), np.int64), slice(rows.start, rows.stop + 1)
    offsets[span] = out.offsets[span] + into.offsets[span] - out.offsets[rows.start] - into.offsets[rows.start]
    neighbors, arcs = np.empty(offsets[rows.stop], np.int32), np.empty(offsets[rows.stop], np.int64)
    _merge(out.offsets, out.neighbors, into.offsets, into.neighbors, (rows.start, rows.stop), ranks, neighbors, arcs)
    return Adjacency(offsets, neighbors, rows, arcs)


@Kernel
@engine_code
def _merge(
    out_offsets: NDArray[Any],
    outs: NDArray[Any],
    in_offsets: NDArray[Any],
    ins: NDArray[Any],
    rows: tuple[int, int],
    ranks: NDArray[Any],
    neighbors: NDArray[Any],
    arcs: NDArray[Any],
) -> None:
    a, b = out_offsets[rows[0]], in_offsets[rows[0]]
    first = a + b
    for row in range(rows[0], rows[1]):
        a_stop, b_stop = out_offsets[row + 1], in_offsets[row + 1]
        while a < a_stop or b < b_stop:
            if b == b_stop or (a < a_stop and ranks[outs[a]] <= ranks[ins[b]]):
                neighbors[a + b - first], arcs[a + b - first] = outs[a], a
                a += 1
            else:
                neighbors[a + b - first], arcs[a + b - first] = ins[b], ~b
                b += 1
