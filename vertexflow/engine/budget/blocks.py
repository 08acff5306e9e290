"""Implements the memory of a partition whose arcs lie on disk. partition/memory.py says what each method is for."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.arrays import Offsets, Slots
from vertexflow.engine.budget.budget import RESIDENT_BYTES, Budget, block_bounds
from vertexflow.engine.budget.limited import LimitedMemory
from vertexflow.engine.budget.rows import UnsortedRows, write_rows
from vertexflow.engine.budget.scratch import ArrayFile
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, EdgeList
from vertexflow.engine.partition.memory import NO_SLOTS, READS_NOTHING, Block, Item, Reads
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.worker import Job, Worker


class BudgetedMemory(LimitedMemory):
    """This memory hands out blocks of which the budget's room holds a few at a time."""

    on_disk = True

    def __init__(self, topology: Topology, budget: Budget) -> None:
        super().__init__(topology, budget)
        self._bounds_by_size: dict[int, Offsets] = {}

    def blocks(
        self,
        reads: Reads = READS_NOTHING,
        among: Slots | None = None,
        wanted: Callable[[Block], bool] | None = None,
        backward: bool = False,
    ) -> Iterator[Block]:
        bounds = self._bounds()
        if among is None:
            blocks = [Block(first, stop, NO_SLOTS) for first, stop in itertools.pairwise(bounds.tolist())]
        else:
            blocks = _blocks_holding(bounds, among)
        for block in reversed(blocks) if backward else blocks:
            if wanted is None or wanted(block):
                self._admit_block(block.first, block.stop, reads)
                yield block

    def cuts_by_block(self, arcs: Adjacency, lanes: int) -> Iterator[Offsets]:
        return (block.cuts(lanes) for block in self.blocks(Reads([arcs])))

    def _bounds(self) -> Offsets:
        """Returns the bounds of the blocks, which change only when a run changes the room."""
        arcs, topology = self.block_arcs, self._topology
        if arcs not in self._bounds_by_size:
            self._bounds_by_size = {arcs: block_bounds(topology.degrees[: len(topology.out.rows)], arcs)}
        return self._bounds_by_size[arcs]

    def _admit_block(self, first: int, stop: int, reads: Reads) -> None:
        if reads.row_bytes:
            self.admit((first, stop), reads.row_bytes * (stop - first))
        for arcs in reads.adjacencies:
            arc_bytes = arcs.neighbors.itemsize + (arcs.weights.itemsize if arcs.weighted else reads.weight_bytes)
            if arcs.lists_arcs:
                arc_bytes += arcs.arcs.itemsize
            size = arc_bytes * int(arcs.offsets[stop] - arcs.offsets[first]) + arcs.offsets.itemsize * (stop - first)
            self.admit((arcs.neighbors.ctypes.data, arc_bytes, first, stop), size)

    def require(self, size: int, what: str) -> None:
        self._budget.require(size + RESIDENT_BYTES * len(self._topology.out_degrees), what)

    def reserve(self, size: int, movable_size: int, what: str) -> bool:
        spare = self._budget.require(size, what)
        must_move = 2 * movable_size > spare
        if not must_move:
            spare -= movable_size
        # The allocator's slack, and pages that the system maps beside those asked for, take the other half.
        self._budget.room = spare // 2
        self._bounds()  # now, before the run's arrays add to the memory that this takes
        self._budget.take_bytes_read()
        return must_move

    def take_bytes_read(self) -> int:
        return self._budget.take_bytes_read()

    def empty(self, length: int, dtype: type[Item] | np.dtype[Item]) -> NDArray[Item]:
        return self._budget.zeros(length, dtype)

    def keep(self, array: NDArray[Item]) -> NDArray[Item]:
        return self._budget.keep(array)

    def in_place_of(self, untouched: NDArray[Item]) -> NDArray[Item]:
        if untouched.dtype.hasobject:
            return untouched
        return self._budget.zeros(untouched.size, untouched.dtype).reshape(untouched.shape)

    def concatenate(self, worker: Worker, make: Callable[[int], NDArray[Item]], count: int) -> NDArray[Item]:
        file = ArrayFile()
        for first in range(0, count, worker.threads):
            for part in worker.map(make, range(first, min(count, first + worker.threads))):
                file.append(part)
            self.release()
        joined = self._budget.map(file, part.dtype)
        self.tidy()
        return joined

    def join_rows(self, parts: Iterable[Adjacency]) -> Adjacency:
        return write_rows(self._budget, ((part, {}) for part in parts))[0]

    def build_in_arcs(
        self, worker: Worker, layout: Layout, parts: Iterator[EdgeList]
    ) -> Job[tuple[Adjacency, Columns]]:
        degrees = self._topology.in_degrees[: layout.own]
        unsorted = UnsortedRows(worker, self._budget, layout.starts, degrees, both_ends=False)
        yield from unsorted.fill(parts)
        return unsorted.sorted(layout)


def _blocks_holding(bounds: Offsets, slots: Slots) -> list[Block]:
    """Sorts the slots in place, and returns the blocks that have any of them."""
    slots.sort()
    ends = np.searchsorted(slots, bounds.astype(slots.dtype))
    return [
        Block(int(bounds[index]), int(bounds[index + 1]), slots[ends[index] : ends[index + 1]])
        for index in np.flatnonzero(np.diff(ends)).tolist()
    ]
