"""One worker's share of a graph."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency, merged
from vertexflow.engine.partition.array_pool import ArrayPool
from vertexflow.engine.partition.budget import Budget
from vertexflow.engine.partition.edges import Columns, EdgeList, build_rows, send_to_owners
from vertexflow.engine.partition.spilling import build_rows_on_disk, shelve_rows
from vertexflow.engine.partition.windows import Windows
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.model.partitioner import Partitioner


@dataclass(frozen=True)
class Placement:
    """How a graph is spread over its workers."""

    partitioner: Partitioner
    buffer_hubs: bool = True
    memory: int | None = None  # bytes for each worker
    capacities: tuple[float, ...] | None = None  # by worker, if the user gave them
    derived: bool = False  # a graph made from another may lack the columns that the partitioner reads


@dataclass(eq=False)
class Topology:
    """The arcs of one worker's vertices, and the few numbers that every worker keeps for every vertex."""

    worker: Worker
    ids: Ids
    layout: Layout
    directed: bool
    placement: Placement
    num_edges: int
    out: Adjacency
    out_columns: Columns
    out_degrees: NDArray[Any]  # int32, for all slots
    in_degrees: NDArray[Any]
    weight_fault: str | None  # why `edge.weight` cannot be read
    finite_weights: bool  # whether there are weights, and none so large that adding it could make a float infinite
    order_by: list[str]  # the columns that order parallel arcs
    into: Adjacency | None = None  # built on first use
    in_columns: Columns = field(default_factory=dict)
    plans: dict[Any, Any] = field(default_factory=dict)
    budget: Budget | None = None  # if the arcs are on disk

    @property
    def rows(self) -> range:
        return self.out.rows

    @property
    def size(self) -> int:
        return self.ids.count

    @cached_property
    def degrees(self) -> NDArray[Any]:
        return self.out_degrees + self.in_degrees if self.directed else self.out_degrees

    @cached_property
    def pool(self) -> ArrayPool:
        return ArrayPool(self.size, 0 if self.budget else 10 + 2 * self.worker.threads)

    @cached_property
    def lists(self) -> dict[Any, Any]:
        """For `Links`, from one run to the next."""
        return {}

    @cached_property
    def most_arcs(self) -> int:
        """The highest degree."""
        return int(self.degrees.max(initial=0))

    @cached_property
    def program_ids(self) -> NDArray[Any]:
        """By slot, what stands for each id inside a program."""
        ranks = self.layout.ranks
        ids = ranks.astype(np.int64) if self.ids.opaque else self.ids.sides[0].to_numpy()[ranks]
        return self.budget.keep(ids) if self.budget else ids

    @cached_property
    def cuts(self) -> NDArray[Any]:
        return self.out.cuts(self.worker.threads)

    @cached_property
    def _both(self) -> Adjacency:
        assert self.into is not None
        if not self.budget:
            return merged(self.out, self.into, self.layout.ranks, self.rows)
        parts = ((merged(self.out, self.into, self.layout.ranks, range(*span)), {}) for span in self.spans())  # type: ignore[var-annotated]
        return shelve_rows(self.budget, self.rows, self.size, parts)[0]

    def spans(self, *adjacencies: Adjacency) -> Iterator[tuple[int, int]]:
        """The own rows, for a loop that reads these arcs: all at once, or under a budget a window at a time."""
        if self.budget:
            return Windows(self.budget, self.rows, self.degrees).over(*adjacencies)
        return iter([(self.rows.start, self.rows.stop)])

    def require(self, size: int, what: str) -> None:
        """For work that holds that many bytes at once, whatever the budget."""
        if self.budget:
            self.budget.require(size + 32 * self.size, what)

    def adjacency(self, direction: str) -> Adjacency:
        """Any direction but "out" must come after `build_in_arcs`."""
        if direction == "out" or not self.directed:
            return self.out
        assert self.into is not None
        return self.into if direction == "in" else self._both

    def degrees_along(self, direction: str) -> NDArray[Any]:
        return self.degrees if direction == "all" else self.out_degrees if direction == "out" else self.in_degrees

    def build_in_arcs(self) -> Job[None]:
        # An interrupted run may have left only some of the workers with theirs.
        if not self.directed or all((yield from all_gather(self.worker, self.into is not None))):
            return
        batches = (self._reversed(*span) for span in self.spans(self.out))
        if self.budget:
            rest = self.in_degrees[self.rows.start : self.rows.stop], False, "keep", lambda arcs, columns: None
            into, self.in_columns = yield from build_rows_on_disk(self.worker, self.budget, self.layout, batches, *rest)  # type: ignore[arg-type]
        else:
            edges = yield from send_to_owners(self.worker, self.layout, next(batches), both_ends=False)
            into, self.in_columns = build_rows(self.worker, self.layout, edges, False, order_by=self.order_by)
        into.flip = -1
        self.into = into

    def _reversed(self, first: int, stop: int) -> EdgeList:
        offsets = self.out.offsets[first : stop + 1]
        arcs, heads = (
            slice(offsets[0], offsets[-1]),
            np.repeat(np.arange(first, stop, dtype=np.int32), np.diff(offsets)),
        )
        return EdgeList(self.out.neighbors[arcs], heads, {name: whole(c[arcs]) for name, c in self.out_columns.items()})

    def own_edges(self) -> tuple[EdgeList, NDArray[Any]]:
        """The edges that this worker answers for, between slots, and the position of each among its out-arcs."""
        self.require(64 * len(self.out.neighbors), "listing, reshaping or mutating the edges")
        columns = {name: whole(column) for name, column in self.out_columns.items()}
        edges, ranks = EdgeList(self.out.tails(), self.out.neighbors, columns), self.layout.ranks
        if self.directed:
            return edges, np.arange(len(edges.tails))
        positions = np.flatnonzero(ranks[edges.tails] <= ranks[edges.heads])
        return edges.take(positions), positions

    def count_own_edges(self) -> int:
        out = self.out
        return (
            len(out.neighbors)
            if self.directed
            else sum(_count_upward(out.offsets, out.neighbors, *span, self.layout.ranks) for span in self.spans(out))
        )

    def name_of(self, slot: int) -> Any:
        return self.ids.original(int(self.layout.ranks[slot]))

    @property
    def nbytes(self) -> int:
        held = [self.layout.ranks, self.layout.slots, self.out_degrees, self.in_degrees, self.out, self.into]
        held += [vars(self).get(name) for name in ("_both", "degrees", "program_ids")]
        held += [form for plan in self.plans.values() for form in plan.forms()]
        held += [member for form in held if isinstance(form, Frame) for _, member in form.members()]
        sizes = {array.ctypes.data: array.nbytes for array in held if isinstance(array, np.ndarray)}
        for column in (*self.out_columns.values(), *self.in_columns.values(), *self.ids.sides):
            if isinstance(column, pa.ChunkedArray):
                sizes[id(column)] = column.nbytes
                continue
            sizes.update({buffer.address: buffer.size for buffer in column.buffers() if buffer})
        return sum(sizes.values())


@dataclass(frozen=True)
class Partition:
    topology: Topology
    columns: Columns  # of the worker's own vertices, by slot

    @property
    def nbytes(self) -> int:
        return self.topology.nbytes + sum(column.nbytes for column in self.columns.values())


@Kernel
@engine_code
def _count_upward(offsets: NDArray[Any], neighbors: NDArray[Any], first: int, stop: int, ranks: NDArray[Any]) -> int:
    count = 0
    for row in range(first, stop):
        for neighbor in neighbors[offsets[row] : offsets[row + 1]]:
            count += ranks[row] <= ranks[neighbor]
    return count
