"""Implements the `peer.local` that a BSP program is given. model/peer.py documents each member."""

from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.arrays import Floats, Integers, Slots, VertexNumbers
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.memory import Reads
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.clock import Clock
from vertexflow.engine.run.draws import first_draws
from vertexflow.model.peer import Arcs, Local

Item = TypeVar("Item", bound=np.generic)


def read_only(array: NDArray[Item]) -> NDArray[Item]:
    """Returns a view of an array through which it can't be changed."""
    view = array.view()
    view.flags.writeable = False
    return view


def adjacency_along(partition: Partition, along: str) -> Adjacency:
    """Returns the worker's arcs along a direction that a program has named."""
    if along not in ("out", "in", "all"):
        raise ValueError('along is "out", "in" or "all"')
    return partition.adjacency(along)


def rows_of(partition: Partition, arcs: Adjacency, rows: slice, renamed: Integers | None = None) -> Arcs:
    """Returns some of the worker's rows. If `renamed` is given, they are copied with its item for each neighbour."""
    offsets = arcs.offsets[rows.start : rows.stop + 1]
    first = int(offsets[0])
    neighbors = arcs.neighbors[first : offsets[-1]]
    if renamed is not None:
        neighbors = partition.memory.empty(len(neighbors), np.int32)
        for block in partition.memory.blocks(Reads([arcs], weight_bytes=neighbors.itemsize)):
            start, stop = arcs.offsets[np.clip([block.first, block.stop], rows.start, rows.stop)].tolist()
            renamed.take(arcs.neighbors[start:stop], out=neighbors[start - first : stop - first], mode="clip")
    return Arcs(read_only(offsets - first if first else offsets), read_only(neighbors))


class WorkerLocal(Local):
    """These are the slots of peer `index`, where `starts` has each peer's first number.

    They are the worker's, unless a resumed run has given the worker several peers. Each then gets back the slots that
    it had, on which its state may depend.
    """

    def __init__(self, partition: Partition, clock: Clock, starts: NDArray[np.int64], index: int) -> None:
        self._clock = clock
        self._partition, worker_layout = partition, partition.layout
        self._rows = slice(int(starts[index]) - worker_layout.first, int(starts[index + 1]) - worker_layout.first)
        self._arcs: dict[str, Arcs] = {}
        self._at_worker: Slots | slice = slice(worker_layout.size)  # by slot: the worker's slot of the same vertex
        self._layout = worker_layout
        if self._rows != partition.own:
            self._at_worker = self._slots_at_worker()
        if not np.array_equal(starts, worker_layout.starts):
            slots = np.arange(worker_layout.size)[self._at_worker]
            mirrors = worker_layout.numbers(slots[self._rows.stop - self._rows.start :])
            self._layout = Layout(starts, index, mirrors, worker_layout.ranks[self._at_worker])
        self.own, self.size = self._layout.own, self._layout.size
        self.mirrors, self.ranks = read_only(self._layout.mirrors), read_only(self._layout.ranks)
        self.out_degrees = read_only(partition.topology.out_degrees[self._at_worker])
        self.in_degrees = read_only(partition.topology.in_degrees[self._at_worker])

    def _slots_at_worker(self) -> Slots:
        """Returns the worker's slots of the peer's own vertices, and then of its mirrors in order of number."""
        partition, rows = self._partition, self._rows
        is_mirror = np.zeros(partition.size, np.bool)
        for arcs in map(partition.adjacency, ("out", "in")):
            for block in partition.memory.blocks(Reads([arcs], weight_bytes=np.dtype(np.intp).itemsize)):
                start, stop = arcs.offsets[np.clip([block.first, block.stop], rows.start, rows.stop)]
                is_mirror[arcs.neighbors[start:stop]] = True
        is_mirror[rows] = False
        others = np.flatnonzero(is_mirror)
        return np.concatenate([np.arange(rows.start, rows.stop), others[np.argsort(partition.layout.numbers(others))]])

    @cached_property
    def ids(self) -> Integers:  # type: ignore[override]
        return read_only(self._partition.directory.program_ids(self._partition.size)[self._at_worker])

    def arcs(self, along: str = "out") -> Arcs:
        if along not in self._arcs:
            partition, renamed = self._partition, None
            if not isinstance(self._at_worker, slice):
                renamed = np.zeros(partition.size, np.int32)
                renamed[self._at_worker] = np.arange(self.size)
            self._arcs[along] = rows_of(partition, adjacency_along(partition, along), self._rows, renamed)
        return self._arcs[along]

    def numbers(self, slots: NDArray[np.integer]) -> VertexNumbers:
        return self._layout.numbers(_checked(slots, self.size, "a slot is none of this peer's"))

    def slots(self, numbers: NDArray[np.integer]) -> Slots:
        return self._layout.slots(_checked(numbers, int(self._layout.starts[-1]), "a number is no vertex's"))

    def ids_of(self, ranks: NDArray[np.integer]) -> Integers:
        ids = self._partition.ids
        return ids.as_held(_checked(ranks, ids.count, "a rank is no vertex's"))

    def random(self, ranks: NDArray[np.integer]) -> Floats:
        return first_draws(self._clock, _checked(ranks, self._partition.ids.count, "a rank is no vertex's"))


def _checked(indices: NDArray[np.integer], stop: int, complaint: str) -> NDArray[np.int32]:
    """Returns a copy in 32 bits, or raises `IndexError` unless all are from 0 up to `stop`."""
    indices = np.asarray(indices)
    if len(indices) and not 0 <= indices.min() <= indices.max() < stop:
        raise IndexError(complaint)
    return indices.astype(np.int32, casting="same_kind")
