"""Implements the `peer` that a BSP program is given. model/peer.py documents each method."""

import itertools
import types
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from vertexflow.engine.arrays import Array, Degrees, Floats, Indices, Integers, Offsets
from vertexflow.engine.columns.by_kind import Numbers
from vertexflow.engine.directory.sharded import Sharded, holders_of, split
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import EdgeList
from vertexflow.engine.partition.memory import Reads
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.weights import column_fault, widened
from vertexflow.engine.pickled import whole
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.local import WorkerLocal, adjacency_along, read_only, rows_of
from vertexflow.engine.run.peer_memory import PeerMemory
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.peer import Arcs, Message, Peer

T = TypeVar("T")
Item = TypeVar("Item", bound=np.generic)

_ARCS_FOR_THREADS = 20_000  # fewer are swept sooner than a thread wakes
_COPYING_BYTES = 64  # for each arc, while an edge column is put in the order of the arcs


class SharedDegrees(NamedTuple):
    """These are the degrees of all vertices, by number."""

    out: Sharded[Degrees]
    into: Sharded[Degrees]


class _Fields(types.SimpleNamespace):
    def __setattr__(self, name: str, value: ArrayLike) -> None:
        """Writes into the field's array, and refuses what would lose a fraction."""
        np.copyto(getattr(self, name), value, casting="same_kind")


def _interleaved(of_out_arcs: pa.Array, of_in_arcs: pa.Array, arcs: Indices) -> pa.Array:
    """Returns a column's values for the arc numbers of some rows, whose arcs of either direction are one range."""
    is_in = arcs < 0
    outs, ins = arcs[~is_in], ~arcs[is_in]
    ranges = [
        whole(side[int(at[0]) if len(at) else 0 :][: len(at)]) for side, at in ((of_out_arcs, outs), (of_in_arcs, ins))
    ]
    order = np.empty(len(arcs), np.int64)
    order[~is_in], order[is_in] = np.arange(len(outs)), np.arange(len(outs), len(arcs))
    return pa.concat_arrays(ranges).take(order)


class WorkerPeer(Peer):
    """This is peer `index`, where `starts` has each peer's first number. Its vertices are some of the partition's own.

    Each array over all vertices is fetched from the other workers when the program first reads it.
    """

    def __init__(
        self,
        context: RunContext,
        partition: Partition,
        memory: PeerMemory,
        degrees: SharedDegrees,
        starts: Offsets,
        index: int,
    ) -> None:
        self._partition, self._degrees, self._starts = partition, degrees, starts
        self._links, self._seed, self._clock = context.links, context.spec.seed, context.clock
        self._tables = context.outputs.tables
        self._memory, self.budget = memory, memory.budget
        self.index, self.count, self.threads = index, len(starts) - 1, partition.worker.threads
        self.start, self.stop = starts[index : index + 2].tolist()
        self.directed, self.num_vertices = partition.topology.directed, partition.ids.count
        self.rows = slice(self.start - partition.layout.first, self.stop - partition.layout.first)  # at the worker
        self._arcs: dict[str, Arcs] = {}
        arrays = {}
        for name, column in context.fields.columns.items():
            if not isinstance(column, Numbers):
                raise ProgramError(f"a BSP program's fields are numbers or ids, and {name} is {column.kind}")
            arrays[name] = column.data[self.rows]
        self.fields = _Fields(**arrays)
        self.state = {}
        self.outgoing: list[list[tuple[Array, ...]]] = []  # by peer, the messages of this superstep
        self.incoming: list[Message] = []
        self.halted = False

    @cached_property
    def local(self) -> WorkerLocal:  # type: ignore[override]
        return WorkerLocal(self._partition, self._clock, self._starts, self.index)

    @cached_property
    def ids(self) -> Integers:  # type: ignore[override]
        partition = self._partition
        if partition.worker.peers:
            return read_only(partition.ids.as_held(self.ranks))
        return read_only(partition.directory.program_ids(partition.size))

    @cached_property
    def ranks(self) -> Integers:  # type: ignore[override]
        return read_only(self._partition.numbering.ranks.whole())

    @cached_property
    def numbers(self) -> Integers:  # type: ignore[override]
        return read_only(self._partition.numbering.numbers.whole())

    @cached_property
    def out_degrees(self) -> Integers:  # type: ignore[override]
        return read_only(self._degrees.out.whole())

    @cached_property
    def in_degrees(self) -> Integers:  # type: ignore[override]
        return read_only(self._degrees.into.whole()) if self.directed else self.out_degrees

    def arcs(self, along: str = "out") -> Arcs:
        partition = self._partition
        arcs, key = adjacency_along(partition, along), along if self.directed else "out"
        if key not in self._arcs:
            numbers = partition.layout.numbers(np.arange(partition.size)) if partition.worker.peers else None
            self._arcs[key] = rows_of(partition, arcs, self.rows, numbers)
        return self._arcs[key]

    def edge_column(self, name: str = "weight", along: str = "out", narrow: bool = False) -> Array:
        topology, arcs = self._partition.topology, adjacency_along(self._partition, along)
        if name == "weight" and topology.weight_fault:
            raise InputError(topology.weight_fault)
        if name == "weight" and name not in topology.out_columns:
            return self._by_arc(arcs, lambda positions: np.ones(positions.stop - positions.start, np.int64))
        if name not in topology.out_columns:
            known = ", ".join(topology.out_columns) or "none"
            raise InputError(f"the graph has no edge column {name!r}; it has: {known}")
        self._refuse_nulls(name, topology.out_columns[name])
        stored = (topology.in_columns if arcs.flip else topology.out_columns)[name]

        def read(positions: slice) -> Array:
            if arcs.lists_arcs:
                values = _interleaved(stored, topology.in_columns[name], arcs.arcs[positions])
            else:
                values = whole(stored[positions])
            items: Array = (values if narrow else widened({name: values})[name]).to_numpy(zero_copy_only=False)
            return items

        is_as_stored = narrow and not arcs.lists_arcs and isinstance(stored, pa.NumericArray)
        return self._by_arc(arcs, read, copies=not is_as_stored)

    def _by_arc(self, arcs: Adjacency, read: Callable[[slice], Array], copies: bool = True) -> Array:
        """Returns what `read` gives for the positions of the peer's arcs. Under a budget, copies go to disk."""
        offsets = arcs.offsets[self.rows.start : self.rows.stop + 1]
        start, stop = int(offsets[0]), int(offsets[-1])
        dtype = read(slice(start, start)).dtype
        if self.budget is None or not copies or dtype.kind not in "biuf":
            return read_only(read(slice(start, stop)))
        values = self.zeros(stop - start, dtype)
        for rows in self.blocks(offsets, _COPYING_BYTES):
            first, last = offsets[list(rows)].tolist()
            values[first - start : last - start] = read(slice(first, last))
        return read_only(values)

    def _refuse_nulls(self, name: str, by_out_arc: pa.Array) -> None:
        if by_out_arc.null_count:
            partition, out = self._partition, self._partition.topology.out
            edges = EdgeList(out.tails(), out.neighbors, {})
            raise InputError(str(column_fault(name, by_out_arc, edges, partition.directory.id_at)))

    def random(self) -> Floats:
        draws = np.random.default_rng([self._seed % 2**64, self.superstep]).random(len(self.ranks))
        return draws.take(self.ranks)

    def number(self, id: object) -> int:
        rank = id.rank if hasattr(id, "rank") else self._partition.ids.require(id, "the id")
        return int(self._partition.numbering.numbers.take(np.array([rank]))[0])

    def owners(self, numbers: NDArray[np.integer]) -> Indices:
        return holders_of(self._starts, numbers)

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
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < self.num_vertices:
            raise IndexError("a number is no vertex's")
        for peer, rows in enumerate(split(self._starts, numbers)):
            if len(rows):
                self._enqueue(peer, tuple(array[rows] for array in (numbers, *arrays)))

    def _enqueue(self, peer: int, arrays: tuple[Array, ...]) -> None:
        self.outgoing[peer].append(arrays)
        if peer != self.index:
            self._links.count(max((array.size for array in arrays), default=0), *arrays)

    def add_rows(self, table: str, ranks: NDArray[np.integer], *columns: Array | Arcs) -> None:
        if table not in self._tables:
            raise KeyError(f"the program has no table {table!r}")
        arrays = [
            pa.LargeListArray.from_arrays(*each) if isinstance(each, Arcs) else pa.array(each) for each in columns
        ]
        self._tables[table].add_all(self.superstep, np.asarray(ranks, np.int64), arrays)

    def vote_to_halt(self) -> None:
        self.halted = True

    def parallel(self, task: Callable[[int], T]) -> list[T]:
        return self._partition.worker.parallel(task)

    def sweep(self, task: Callable[[int, int, int], T]) -> list[T]:
        partition, out = self._partition, self._partition.topology.out
        first_number = partition.layout.first
        if partition.memory.on_disk or self.threads == 1 or out.count < _ARCS_FOR_THREADS:
            blocks = partition.memory.blocks(Reads([out]))
            spans = ((max(first_number + b.first, self.start), min(first_number + b.stop, self.stop)) for b in blocks)
            return [task(0, first, stop) for first, stop in spans if first < stop] or [task(0, self.start, self.stop)]
        cuts = np.unique((first_number + partition.cuts).clip(self.start, self.stop))
        pieces = iter(list(itertools.pairwise(cuts.tolist())))
        done = self.parallel(lambda thread: [(first, task(thread, first, stop)) for first, stop in pieces])
        return [result for _, result in sorted(itertools.chain(*done), key=lambda pair: pair[0])]

    def reserve(self, size: int) -> None:
        if size < 0:
            raise ValueError("a size cannot be negative")
        self._memory.reserve(self.index, int(size))

    def zeros(self, length: int, dtype: type[Item] | np.dtype[Item]) -> NDArray[Item]:
        if length < 0 or np.dtype(dtype).kind not in "biuf":
            raise ValueError("zeros needs a length of 0 or more, and a type of numbers")
        return self._memory.memory.zeros(int(length), dtype)

    def blocks(self, offsets: NDArray[np.integer], arc_bytes: int = 4) -> Iterator[tuple[int, int]]:
        if not len(offsets) or arc_bytes < 1:
            raise ValueError("blocks needs one more offset than there are rows, and at least a byte for each arc")
        return self._memory.blocks(offsets, arc_bytes)

    def release(self) -> None:
        self._memory.memory.release()
