"""Defines all that the engine asks of a partition's memory, with or without a budget.

A loop over arcs goes through `Memory.blocks`. Without a budget it gets one block of all the rows, and the other methods
here do next to nothing. engine/budget/ has the subclass that keeps arcs on disk and hands them out a block at a time.
Code asks whether they are `on_disk` only to choose between two ways that give the same answer.
"""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.arrays import Offsets, Slots
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, EdgeList, send_to_owners
from vertexflow.engine.partition.rows import build_rows
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.worker import Job, Worker

Item = TypeVar("Item", bound=np.generic)

NO_SLOTS = np.zeros(0, np.int32)
_PIECES_PER_LANE = 16  # of a block, interleaved so that the lanes get about equal work


@dataclass(slots=True)
class Reads:
    """This says what a loop reads of each block, which a budget must make room for."""

    adjacencies: Sequence[Adjacency] = ()
    weight_bytes: int = 0  # for each arc of an adjacency that has no weights of its own
    row_bytes: int = 0  # for each vertex


READS_NOTHING = Reads()


@dataclass(slots=True)
class Block:
    """A block is a range of rows that a loop may read at once."""

    first: int
    stop: int
    slots: Slots  # those of the slots asked about that lie in it

    def cuts(self, lanes: int) -> Offsets:
        """Returns slots that cut it into pieces of equal length, to share between lanes."""
        pieces = _PIECES_PER_LANE * lanes
        return self.first + np.arange(pieces + 1) * (self.stop - self.first) // pieces


class Memory:
    """This is the memory of a partition without a budget."""

    has_budget = False
    on_disk = False  # whether the arcs lie on disk

    def __init__(self, topology: Topology) -> None:
        self._topology = topology

    def blocks(
        self,
        reads: Reads = READS_NOTHING,
        among: Slots | None = None,
        wanted: Callable[[Block], bool] | None = None,
        backward: bool = False,
    ) -> Iterable[Block]:
        """Yields the worker's rows in blocks, each of which may be read until the next is asked for.

        Blocks that have none of the slots `among`, or that are not `wanted`, may be left out. `among` may be sorted in
        place.
        """
        return (Block(0, len(self._topology.out.rows), NO_SLOTS if among is None else among),)

    def cuts_by_block(self, arcs: Adjacency, lanes: int) -> Iterator[Offsets]:
        """Goes through `blocks` to read these arcs, and yields the slots that cut each into pieces for the lanes."""
        return iter([arcs.cuts(lanes)])

    @property
    def block_arcs(self) -> int:
        """About how many arcs a block has at most."""
        return sys.maxsize

    def admit(self, key: Hashable, size: int) -> None:
        """Makes room for so many bytes that a loop is about to read outside `blocks`. `key` names them."""

    def require(self, size: int, what: str) -> None:
        """Raises `InputError` unless there is room for work that holds so many bytes at once."""

    def reserve(self, size: int, movable_size: int, what: str) -> bool:
        """Sets bytes aside for a run, or raises. Returns whether its movable arrays must go to disk to leave room."""
        return False

    def release(self) -> None:
        """Lets go of all that has been read from disk."""

    def tidy(self) -> None:
        """Does what `release` does, and also has the allocators give back what they hold for later."""

    def take_bytes_read(self) -> int:
        """Returns how many bytes have been read from disk since the last call."""
        return 0

    def empty(self, length: int, dtype: type[Item] | np.dtype[Item]) -> NDArray[Item]:
        """Returns a new array that is to be read and written a block at a time."""
        return np.empty(length, dtype)

    def zeros(self, length: int, dtype: type[Item] | np.dtype[Item]) -> NDArray[Item]:
        """Returns zeros for a program that will `admit` each part before it reads or writes that."""
        return np.zeros(length, dtype)

    def keep(self, array: NDArray[Item]) -> NDArray[Item]:
        """Returns the array, or a copy on disk, to keep for as long as the graph."""
        return array

    def in_place_of(self, untouched: NDArray[Item]) -> NDArray[Item]:
        """Returns an array that has not been written yet, or one like it on disk."""
        return untouched

    def concatenate(self, worker: Worker, make: Callable[[int], NDArray[Item]], count: int) -> NDArray[Item]:
        """Returns `make(0)` to `make(count - 1)` end to end. The worker's threads make them."""
        return np.concatenate(worker.map(make, range(count)))

    def join_rows(self, parts: Iterable[Adjacency]) -> Adjacency:
        """Returns one adjacency, given one for each block."""
        (only,) = parts
        return only

    def build_in_arcs(
        self, worker: Worker, layout: Layout, parts: Iterator[EdgeList]
    ) -> Job[tuple[Adjacency, Columns]]:
        """Returns the worker's rows of in-arcs and their columns, given its reversed out-arcs for each block.

        The ends of those arcs are numbers.
        """
        edges = yield from send_to_owners(worker, layout.starts, next(parts), both_ends=False)
        edges.recode(layout.turn_into_slots)
        return build_rows(worker, layout, edges, both_ends=False, order_by=self._topology.order_by)
