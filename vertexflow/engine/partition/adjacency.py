"""Holds arcs in compressed sparse rows. An arc is an edge as one of its ends holds it."""

import functools

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.kernels import Kernel, Loop
from vertexflow.engine.arrays import Array, Degrees, Flags, Indices, Integers, Offsets, Ranks, Slots

OPPOSITE = {"out": "in", "in": "out", "all": "all"}
VERTEX_WORK = 8  # visiting a vertex takes about as long as visiting this many arcs
NO_ARCS = np.zeros(0, np.int64)
NO_WEIGHTS = np.zeros(0, np.uint8)

# In arcs. A piece of this much work has fewer than 2**16 rows, so tiles can number its rows in 16 bits.
_MOST_PIECE_WORK = 500_000
_LEAST_PIECES_PER_THREAD = 32  # so that interleaving them evens out what the estimate of work misses
_SAMPLED_ROWS = 256  # in `Rows.sample`
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples modulo 1 spread evenly, and line up with no pattern in the rows


class Rows:
    """Row s of the slots in `rows` has the positions from `offsets[s]` up to `offsets[s + 1]`."""

    offsets: Offsets  # by slot, as far as the last row
    rows: range
    _cuts: Offsets | None = None

    def degrees(self) -> Degrees:
        """Returns the length of each row."""
        return np.diff(self.offsets[self.rows.start : self.rows.stop + 1])

    def cuts(self, threads: int) -> Offsets:
        """Returns the slots that divide the rows into pieces of about equal work, the same number for each thread.

        Passes and folds all cut alike, so that a row mostly stays in the cache of one core. They are worked out once,
        as a worker's number of threads never changes.
        """
        if self._cuts is None:
            self._cuts = self._even_cuts(threads)
        return self._cuts

    @functools.cached_property
    def sample(self) -> Slots:
        """A few of the rows, each drawn with a chance in proportion to its work. There must be a row."""
        first, stop = self.rows.start, self.rows.stop
        arcs, marks = self.offsets[stop] - self.offsets[first], np.arange(1, _SAMPLED_ROWS + 1) * _GOLDEN_RATIO % 1
        for_arcs = int(_SAMPLED_ROWS * arcs / (arcs + len(self.rows)))
        positions = (self.offsets[first] + marks[:for_arcs] * arcs).astype(np.int64)
        by_arcs = np.searchsorted(self.offsets[first : stop + 1], positions, side="right") - 1
        rows: Slots = first + np.concatenate([by_arcs, (marks[for_arcs:] * len(self.rows)).astype(np.int64)])
        return rows

    def _even_cuts(self, threads: int) -> Offsets:
        work = np.arange(0, VERTEX_WORK * (len(self.rows) + 1), VERTEX_WORK)
        work += self.offsets[self.rows.start : self.rows.stop + 1]
        needed = -(-int(work[-1] - work[0]) // (_MOST_PIECE_WORK * threads))
        pieces = threads * max(_LEAST_PIECES_PER_THREAD, needed)
        return self.rows.start + np.searchsorted(work, np.arange(pieces + 1) * int(work[-1]) // pieces)


class Adjacency(Rows, Frame):
    """The neighbours of slot s are `neighbors[offsets[s] : offsets[s + 1]]`.

    Each position also has an arc number, by which its edge's columns and fields are found. The number a stands for
    the worker's a-th out-arc, and ~a for its a-th in-arc.
    """

    offsets: Offsets
    neighbors: Slots
    count: int  # of positions
    arcs: Indices  # the arc numbers by position, if `lists_arcs`
    lists_arcs: int  # 0 or 1. It is no bool, which would be a constant, so that one compiled loop serves both.
    flip: int  # without a list, an arc number is `position ^ flip`: 0 for the out-arcs, and -1 for the in-arcs
    weights: Array  # by position, if `weighted`
    weighted: bool

    def __init__(
        self,
        offsets: Offsets,
        neighbors: Slots,
        rows: range,
        arcs: Indices = NO_ARCS,
        flip: int = 0,
        weights: Array | None = None,
    ) -> None:
        super().__init__(
            offsets=offsets,
            neighbors=neighbors,
            count=len(neighbors),
            arcs=arcs,
            lists_arcs=int(len(arcs) > 0),
            flip=flip,
            weights=NO_WEIGHTS if weights is None else weights,
            weighted=weights is not None,
        )
        self.rows = rows

    @engine_code
    def arc(self, position: int) -> int:
        """Returns the arc number at a position."""
        return self.arcs[position] if self.lists_arcs else position ^ self.flip

    @engine_code
    def find(self, ranks: Ranks, slot: int, rank: int) -> int:
        """Returns the first position in a row whose neighbour has at least this rank."""
        first: int = self.offsets[slot]
        stop = self.offsets[slot + 1]
        while first < stop:
            middle = (first + stop) >> 1
            if ranks[self.neighbors[middle]] < rank:
                first = middle + 1
            else:
                stop = middle
        return first

    @engine_code
    def has_repeats(self, slot: int) -> bool:
        """Tells whether a row has a loop or parallel arcs, which lie side by side."""
        first, stop, neighbors = self.offsets[slot], self.offsets[slot + 1], self.neighbors
        found = first < stop and neighbors[first] == slot
        for position in range(first + 1, stop):
            found |= (neighbors[position] == neighbors[position - 1]) | (neighbors[position] == slot)
        return bool(found)

    def find_all(self, ranks: Ranks, slots: Slots, neighbors: Slots) -> Indices:
        """Returns the position of the first arc from each of these slots to its neighbour, which must exist."""
        positions = np.empty(len(slots), np.int64)
        arrays = (np.ascontiguousarray(array, np.int32) for array in (ranks, slots, neighbors))
        _finder()(self, *arrays, positions)
        return positions

    def runs_to(self, ranks: Ranks, slots: Slots, wanted: Ranks) -> tuple[Indices, Indices]:
        """Returns where the arcs from each slot to the vertex of a wanted rank begin, or would, and their count."""
        firsts, counts = np.empty((2, len(slots)), np.int64)
        ranks, slots, wanted = (np.ascontiguousarray(array, np.int32) for array in (ranks, slots, wanted))
        _find_runs(self.offsets, self.neighbors, ranks, slots, wanted, firsts, counts)
        return firsts, counts

    def arcs_at(self, positions: Indices) -> Indices:
        """Returns the arc numbers at these positions."""
        return self.arcs[positions] if self.lists_arcs else positions ^ self.flip

    def with_weights(self, weights: Array | None) -> "Adjacency":
        """Returns an adjacency of the same arrays that has these weights, or none."""
        return Adjacency(self.offsets, self.neighbors, self.rows, self.arcs, self.flip, weights)

    def tails(self) -> Slots:
        """Returns the row that each position is in."""
        return np.repeat(np.arange(self.rows.start, self.rows.stop, dtype=np.int32), self.degrees())

    def rows_at(self, positions: Indices) -> Slots:
        """Returns the row that each of these positions is in."""
        offsets = self.offsets[self.rows.start : self.rows.stop + 1]
        return (np.searchsorted(offsets, positions, side="right") - 1 + self.rows.start).astype(np.int32)

    def expand(self, slots: Slots) -> tuple[Indices, Indices]:
        """Lists the arcs of these rows in order. Returns for each its row's index in `slots`, and its position."""
        starts = self.offsets[slots]
        return expand_ranges(starts, self.offsets[slots + 1] - starts)

    def between(self, first: int, stop: int) -> tuple[Slots, Array | None]:
        """Returns the neighbours of a range of rows, and their weights if there are any."""
        positions = slice(self.offsets[first], self.offsets[stop])
        return self.neighbors[positions], self.weights[positions] if self.weighted else None

    def transposed(self, slots: int, with_arcs: bool) -> "Adjacency":
        """Returns the same arcs in the rows of their other ends. Arc numbers are kept only if `with_arcs` is true.

        All the first `slots` slots have offsets, but the empty rows at either end are not among its `rows`.
        """
        offsets = np.zeros(slots + 2, np.int64)
        neighbors = np.empty_like(self.neighbors)
        positions = np.empty(len(neighbors) if with_arcs or self.weighted else 0, np.int64)
        _transpose(self.offsets, self.neighbors, self.rows.start, self.rows.stop, offsets, neighbors, positions)
        arcs = self.arcs_at(positions) if with_arcs else NO_ARCS
        weights = self.weights[positions] if self.weighted else None
        rows = range(int(self.neighbors.min()), int(self.neighbors.max()) + 1) if self.count else range(0)
        return Adjacency(offsets[:-1], neighbors, rows, arcs, weights=weights)


NO_ADJACENCY = Adjacency(np.zeros(1, np.int64), np.zeros(0, np.int32), range(0))
"""This has no rows. It gives a loop its type, or stands for an argument that the loop will not read."""


class MarkedArcs(Rows):
    """These are the arcs of an adjacency whose marks have any of some bits. They are counted, and copied on demand."""

    def __init__(self, source: Adjacency, marks: Flags, bits: int) -> None:
        self._source, self._bits = source, bits
        self.marks = marks  # by position in the source
        self.rows = source.rows
        self.offsets = np.zeros(len(source.offsets), np.int64)
        _count_marked(source.offsets, self.rows.start, self.rows.stop, marks, bits, self.offsets)
        self.count = int(self.offsets[self.rows.stop])

    def between(self, first: int, stop: int) -> tuple[Slots, Array | None]:
        """Returns the neighbours of a range of rows, and their weights if there are any."""
        marks = self.marks[self._source.offsets[first] : self._source.offsets[stop]]
        room = self.offsets[stop] - self.offsets[first] + 1
        all_neighbors, all_weights = self._source.between(first, stop)
        neighbors = np.empty(room, all_neighbors.dtype)
        _copy_marked(all_neighbors, marks, self._bits, neighbors)
        if all_weights is None:
            return neighbors[:-1], None
        weights = np.empty(room, all_weights.dtype)
        _copy_marked(all_weights, marks, self._bits, weights)
        return neighbors[:-1], weights[:-1]

    def copied(self, with_arcs: bool) -> Adjacency:
        """Returns the marked arcs as an adjacency of their own. Arc numbers are kept only if `with_arcs` is true."""
        arcs = self._source.arcs_at(np.flatnonzero(self.marks & self._bits)) if with_arcs else NO_ARCS
        neighbors, weights = self.between(self.rows.start, self.rows.stop)
        return Adjacency(self.offsets, neighbors, self.rows, arcs, weights=weights)


def expand_ranges(starts: Integers, counts: Integers) -> tuple[Indices, Indices]:
    """Lists the numbers in some ranges, in order. Returns for each the index of its range, and the number."""
    which = np.repeat(np.arange(len(starts)), counts)
    return which, np.arange(len(which)) + (starts - (np.cumsum(counts) - counts))[which]


def merged(out: Adjacency, into: Adjacency, ranks: Ranks, rows: range) -> Adjacency:
    """Returns the out-arcs and in-arcs of these rows together, by neighbour id. Among equals, out-arcs come first."""
    offsets, span = np.zeros(rows.stop + 1, np.int64), slice(rows.start, rows.stop + 1)
    offsets[span] = out.offsets[span] + into.offsets[span] - out.offsets[rows.start] - into.offsets[rows.start]
    neighbors, arcs = np.empty(offsets[rows.stop], np.int32), np.empty(offsets[rows.stop], np.int64)
    _merge(out.offsets, out.neighbors, into.offsets, into.neighbors, (rows.start, rows.stop), ranks, neighbors, arcs)
    return Adjacency(offsets, neighbors, rows, arcs)


@functools.cache
def _finder() -> Loop:
    slots = np.zeros(0, np.int32)
    return Loop(_find_all, NO_ADJACENCY, slots, slots, slots, NO_ARCS, compiled=True)


@engine_code
def _find_all(arcs: Adjacency, ranks: Ranks, slots: Slots, neighbors: Slots, positions: Indices) -> None:
    for index in range(len(slots)):
        positions[index] = arcs.find(ranks, slots[index], ranks[neighbors[index]])


@Kernel
@engine_code
def _find_runs(
    offsets: Offsets, neighbors: Slots, ranks: Ranks, slots: Slots, wanted: Ranks, firsts: Indices, counts: Indices
) -> None:
    for index in range(len(slots)):
        first, stop = offsets[slots[index]], offsets[slots[index] + 1]
        firsts[index] = first = _first_above(neighbors, ranks, first, stop, wanted[index] - 1)
        is_there = first < stop and ranks[neighbors[first]] == wanted[index]
        counts[index] = _first_above(neighbors, ranks, first, stop, wanted[index]) - first if is_there else 0


@engine_code
def _first_above(neighbors: Slots, ranks: Ranks, first: int, stop: int, rank: int) -> int:
    while first < stop:
        middle = (first + stop) >> 1
        if ranks[neighbors[middle]] <= rank:
            first = middle + 1
        else:
            stop = middle
    return first


# Here and in other hot loops, an index is made unsigned to spare Numba its test for a negative one.
@Kernel
@engine_code
def _count_marked(offsets: Offsets, first: int, stop: int, marks: Flags, bits: int, counted: Offsets) -> None:
    total = 0
    for row in range(first, stop):
        for position in range(offsets[row], offsets[row + 1]):
            total += marks[np.uint64(position)] & bits != 0
        counted[row + 1] = total


@Kernel
@engine_code
def _copy_marked(items: Array, marks: Flags, bits: int, kept: Array) -> None:
    """Writes every item, and moves on only after a marked one, which avoids a branch. `kept` needs one spare item."""
    count = 0
    for position in range(len(marks)):
        kept[np.uint64(count)] = items[position]
        count += marks[position] & bits != 0


@Kernel
@engine_code
def _transpose(
    offsets: Offsets, neighbors: Slots, first: int, stop: int, starts: Offsets, rows: Slots, positions: Indices
) -> None:
    """Does a counting sort. The counts go two items ahead, so that the cursors end up as the new offsets."""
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


@Kernel
@engine_code
def _merge(
    out_offsets: Offsets,
    outs: Slots,
    in_offsets: Offsets,
    ins: Slots,
    rows: tuple[int, int],
    ranks: Ranks,
    neighbors: Slots,
    arcs: Indices,
) -> None:
    out, into = out_offsets[rows[0]], in_offsets[rows[0]]
    skipped = out + into
    for row in range(rows[0], rows[1]):
        out_stop, in_stop = out_offsets[row + 1], in_offsets[row + 1]
        while out < out_stop or into < in_stop:
            position = out + into - skipped
            if into == in_stop or (out < out_stop and ranks[outs[out]] <= ranks[ins[into]]):
                neighbors[position], arcs[position] = outs[out], out
                out += 1
            else:
                neighbors[position], arcs[position] = ins[into], ~into
                into += 1
