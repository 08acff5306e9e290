"""A partition joins the parts of one worker's share of a graph."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Indices, Offsets, Ranks, Slots
from vertexflow.engine.directory.directory import Directory
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.partition.adjacency import Adjacency, merged
from vertexflow.engine.partition.array_pool import ArrayPool
from vertexflow.engine.partition.edges import Columns, EdgeList
from vertexflow.engine.partition.memory import Block, Memory, Reads
from vertexflow.engine.partition.plan_cache import PlanCache
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.model.partitioner import Partitioner

# A run has about so many arrays with an item for each vertex, and the pool keeps that many.
_ARRAYS_PER_RUN = 14
LISTING_BYTES = 64  # for each arc, while the edges are a list and a new graph is made of them


@dataclass(frozen=True)
class Placement:
    """These are the user's choices of how a graph is spread over its workers."""

    partitioner: Partitioner
    buffer_hubs: bool = True
    memory: int | None = None  # bytes for each worker
    capacities: tuple[float, ...] | None = None  # by worker, if the user gave them
    derived: bool = False  # a graph made from another may lack the columns that the partitioner reads


@dataclass(frozen=True, eq=False)
class Partition:
    """A partition is one worker's share of a graph. Graphs that differ only in `columns` share all the other parts."""

    worker: Worker
    placement: Placement
    directory: Directory
    topology: Topology
    memory: Memory
    pool: ArrayPool
    plans: PlanCache = field(default_factory=PlanCache)
    columns: Columns = field(default_factory=dict)  # a row for each of the worker's own vertices

    @staticmethod
    def of(
        worker: Worker,
        placement: Placement,
        ids: Ids,
        numbering: Numbering,
        layout: Layout,
        topology: Topology,
        memory: Memory | None = None,
    ) -> "Partition":
        """Returns a new partition without vertex columns. By default it has no budget."""
        memory = memory or Memory(topology)
        pooled = 0 if placement.memory else _ARRAYS_PER_RUN
        directory = Directory(ids, numbering, layout, memory.keep)
        return Partition(worker, placement, directory, topology, memory, ArrayPool(layout.own, layout.size, pooled))

    @property
    def ids(self) -> Ids:
        return self.directory.ids

    @property
    def layout(self) -> Layout:
        return self.directory.layout

    @property
    def numbering(self) -> Numbering:
        return self.directory.numbering

    @property
    def size(self) -> int:
        """The number of slots, for the worker's own vertices and its mirrors."""
        return self.directory.layout.size

    @property
    def rows(self) -> int:
        """The number of the worker's own vertices, which have the first slots."""
        return self.directory.layout.own

    @property
    def own(self) -> slice:
        """The slots of the worker's own vertices as a slice, to index arrays with."""
        return slice(0, self.directory.layout.own)

    def own_slots(self) -> Slots:
        """Returns the slots of the worker's own vertices as an array."""
        return np.arange(self.rows)

    @property
    def cuts(self) -> Offsets:
        """The slots that divide the worker's rows into pieces for its threads."""
        return self.topology.out.cuts(self.worker.threads)

    def adjacency(self, direction: str) -> Adjacency:
        """Returns the arcs along "out", "in" or "all". The last two need `build_in_arcs` first."""
        topology = self.topology
        if direction == "out" or not topology.directed:
            return topology.out
        assert topology.into is not None
        if direction == "in":
            return topology.into
        if topology.both is None:
            spans = (range(block.first, block.stop) for block in self.memory.blocks())
            parts = (merged(topology.out, topology.into, self.layout.ranks, rows) for rows in spans)
            topology.both = self.memory.join_rows(parts)
        return topology.both

    def all_have_in_arcs(self) -> Job[bool]:
        """Tells whether all workers have built their in-arcs. An interrupted run may have left only some with them."""
        return all((yield from all_gather(self.worker, self.topology.into is not None)))

    def build_in_arcs(self) -> Job[None]:
        """Gives the vertices of a directed graph their in-arcs, unless they have them."""
        topology = self.topology
        if not topology.directed or (yield from self.all_have_in_arcs()):
            return
        parts = map(self._reversed_arcs, self.memory.blocks(Reads([topology.out])))
        into, topology.in_columns = yield from self.memory.build_in_arcs(self.worker, self.layout, parts)
        into.flip = -1
        topology.into = into

    def _reversed_arcs(self, block: Block) -> EdgeList:
        out = self.topology.out
        offsets = out.offsets[block.first : block.stop + 1]
        positions = slice(offsets[0], offsets[-1])
        rows = np.repeat(np.arange(block.first, block.stop, dtype=np.int32), np.diff(offsets))
        columns = {name: whole(column[positions]) for name, column in self.topology.out_columns.items()}
        return EdgeList(self.layout.numbers(out.neighbors[positions]), self.layout.numbers(rows), columns)

    def own_edges(self) -> tuple[EdgeList, Indices]:
        """Returns the edges that this worker answers for, between slots, and their positions among its out-arcs.

        Those are the edges whose tail it owns. In an undirected graph the tail is the end with the lower id.
        """
        out, ranks = self.topology.out, self.layout.ranks
        self.memory.require(LISTING_BYTES * out.count, "listing, reshaping or mutating the edges")
        columns = {name: whole(column) for name, column in self.topology.out_columns.items()}
        edges = EdgeList(out.tails(), out.neighbors, columns)
        if self.topology.directed:
            return edges, np.arange(out.count)
        positions = np.flatnonzero(ranks[edges.tails] <= ranks[edges.heads])
        return edges.take(positions), positions

    def count_own_edges(self) -> int:
        """Returns how many edges `own_edges` would, without listing them."""
        out, ranks = self.topology.out, self.layout.ranks
        if self.topology.directed:
            return out.count
        blocks = self.memory.blocks(Reads([out]))
        return sum(_count_upward(out.offsets, out.neighbors, block.first, block.stop, ranks) for block in blocks)

    @property
    def nbytes(self) -> int:
        """The size of all that has been built, with shared arrays counted once."""
        topology = self.topology
        arrays: list[Array] = [*self.directory.arrays(), *topology.arrays(), *self.plans.arrays()]
        sizes = {array.ctypes.data: array.nbytes for array in arrays if array.size}
        shards = [side.shard.items for side in self.ids.sides]
        for column in (*topology.out_columns.values(), *topology.in_columns.values(), *shards):
            if isinstance(column, pa.ChunkedArray):
                sizes[id(column)] = column.nbytes
            else:
                sizes |= {buffer.address: buffer.size for buffer in column.buffers() if buffer}
        return sum(sizes.values()) + sum(int(column.nbytes) for column in self.columns.values())


@Kernel
@engine_code
def _count_upward(offsets: Offsets, neighbors: Slots, first: int, stop: int, ranks: Ranks) -> int:
    count = 0
    for row in range(first, stop):
        for neighbor in neighbors[offsets[row] : offsets[row + 1]]:
            count += ranks[row] <= ranks[neighbor]
    return count
