"""The `peer` that a BSP program is given. model/peer.py documents each method."""

import itertools
import types
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from vertexflow.engine.arrays import Array, Floats, Indices
from vertexflow.engine.columns.by_kind import Numbers
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import EdgeList
from vertexflow.engine.partition.memory import Reads
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.weights import column_fault, widened
from vertexflow.engine.run.context import RunContext
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.peer import Arcs, Message, Peer

T = TypeVar("T")
Item = TypeVar("Item", bound=np.generic)

_ARCS_FOR_THREADS = 20_000  # fewer are swept sooner than a thread wakes


def read_only(array: NDArray[Item]) -> NDArray[Item]:
    """Returns a view of an array through which it can't be changed."""
    view = array.view()
    view.flags.writeable = False
    return view


class _Fields(types.SimpleNamespace):
    def __setattr__(self, name: str, value: ArrayLike) -> None:
        """Writes into the field's array, and refuses what would lose a fraction."""
        np.copyto(getattr(self, name), value, casting="same_kind")


class WorkerPeer(Peer):
    """This is peer `index` of a layout of peers, whose rows lie within the partition's. Its numbers are slots."""

    def __init__(self, context: RunContext, partition: Partition, layout: Layout, index: int) -> None:
        self._partition, self._layout = partition, layout
        self._links, self._seed = context.links, context.spec.seed
        topology, rows = partition.topology, layout.rows(index)
        self.index, self.count, self.threads = index, len(layout.starts) - 1, partition.worker.threads
        self.start, self.stop, self.directed = rows.start, rows.stop, topology.directed
        self.ids = read_only(partition.directory.program_ids)
        self.ranks, self.numbers = read_only(partition.layout.ranks), read_only(partition.layout.slots)
        self.out_degrees, self.in_degrees = read_only(topology.out_degrees), read_only(topology.in_degrees)
        arrays = {}
        for name, column in context.fields.columns.items():
            if not isinstance(column, Numbers):
                raise ProgramError(f"a BSP program's fields are numbers or ids, and {name} is {column.kind}")
            arrays[name] = column.data[self.start : self.stop]
        self.fields = _Fields(**arrays)
        self.state = {}
        self.outgoing: list[list[tuple[Array, ...]]] = []  # by peer, the messages of this superstep
        self.incoming: list[Message] = []
        self.halted = False

    def arcs(self, along: str = "out") -> Arcs:
        if along not in ("out", "in", "all"):
            raise ValueError('along is "out", "in" or "all"')
        arcs = self._partition.adjacency(along)
        offsets = arcs.offsets[self.start : self.stop + 1]
        return Arcs(read_only(offsets - offsets[0] if offsets[0] else offsets), self._own_part(arcs, arcs.neighbors))

    def _own_part(self, arcs: Adjacency, by_position: NDArray[Item]) -> NDArray[Item]:
        return read_only(by_position[arcs.offsets[self.start] : arcs.offsets[self.stop]])

    def edge_column(self, name: str = "weight", along: str = "out", narrow: bool = False) -> Array:
        topology, arcs = self._partition.topology, self._partition.adjacency(along)
        if name == "weight" and topology.weight_fault:
            raise InputError(topology.weight_fault)
        if name == "weight" and not topology.out_columns:
            return self._own_part(arcs, np.ones(arcs.count, np.int64))
        if name not in topology.out_columns:
            known = ", ".join(topology.out_columns) or "none"
            raise InputError(f"the graph has no edge column {name!r}; it has: {known}")
        sides = [columns[name] for columns in (topology.out_columns, topology.in_columns) if columns]
        if not narrow:
            sides = [widened({name: side})[name] for side in sides]
        self._refuse_nulls(name, sides[0])
        if arcs.lists_arcs:
            values = pa.concat_arrays(sides).take(np.where(arcs.arcs < 0, ~arcs.arcs + len(sides[0]), arcs.arcs))
        else:
            values = sides[1] if arcs.flip else sides[0]
        return self._own_part(arcs, values.to_numpy(zero_copy_only=False))

    def _refuse_nulls(self, name: str, by_out_arc: pa.Array) -> None:
        if by_out_arc.null_count:
            partition, out = self._partition, self._partition.topology.out
            edges = EdgeList(out.tails(), out.neighbors, {})
            raise InputError(str(column_fault(name, by_out_arc, edges, partition.ids, partition.layout)))

    def random(self) -> Floats:
        draws = np.random.default_rng([self._seed % 2**64, self.superstep]).random(len(self.ranks))
        return draws.take(self.ranks)

    def number(self, id: object) -> int:
        rank = id.rank if hasattr(id, "rank") else self._partition.ids.require(id, "the id")
        return int(self.numbers[rank])

    def owners(self, numbers: NDArray[np.integer]) -> Indices:
        return np.searchsorted(self._layout.starts, numbers, side="right") - 1

    def send(self, peer: int, *arrays: ArrayLike) -> None:
        if not 0 <= peer < self.count:
            raise IndexError(f"there is no peer {peer}")
        self._enqueue(peer, tuple(np.array(array) for array in arrays))

    def send_to_all(self, *arrays: ArrayLike) -> None:
        copies = tuple(np.array(array) for array in arrays)
        for peer in range(self.count):
            self._enqueue(peer, copies)

    def send_to_others(self, *arrays: ArrayLike) -> None:
        copies = tuple(np.array(array) for array in arrays) if self.count > 1 else ()
        for peer in range(self.count):
            if peer != self.index:
                self._enqueue(peer, copies)

    def send_to_owners(self, numbers: NDArray[np.integer], *arrays: Array) -> None:
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < len(self.ids):
            raise IndexError("a number is no vertex's")
        for peer, rows in enumerate(self._layout.split(numbers)):
            if len(rows):
                self._enqueue(peer, tuple(array[rows] for array in (numbers, *arrays)))

    def _enqueue(self, peer: int, arrays: tuple[Array, ...]) -> None:
        self.outgoing[peer].append(arrays)
        if peer != self.index:
            self._links.count(max((array.size for array in arrays), default=0), *arrays)

    def vote_to_halt(self) -> None:
        self.halted = True

    def parallel(self, task: Callable[[int], T]) -> list[T]:
        return self._partition.worker.parallel(task)

    def sweep(self, task: Callable[[int, int, int], T]) -> list[T]:
        partition, out = self._partition, self._partition.topology.out
        if partition.memory.on_disk or self.threads == 1 or out.count < _ARCS_FOR_THREADS:
            spans = ((max(b.first, self.start), min(b.stop, self.stop)) for b in partition.memory.blocks(Reads([out])))
            return [task(0, first, stop) for first, stop in spans if first < stop] or [task(0, self.start, self.stop)]
        pieces = iter(list(itertools.pairwise(np.unique(partition.cuts.clip(self.start, self.stop)).tolist())))
        done = self.parallel(lambda thread: [(first, task(thread, first, stop)) for first, stop in pieces])
        return [result for _, result in sorted(itertools.chain(*done), key=lambda pair: pair[0])]
