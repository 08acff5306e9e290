"""From edges between slots to a topology: the workers build their rows, and tell each other what they found."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList, build_rows, send_to_owners
from vertexflow.engine.partition.partition import Placement, Topology
from vertexflow.engine.worker import Job, Worker, all_gather, exchange


def build_topology(
    worker: Worker,
    ids: Ids,
    layout: Layout,
    edges: EdgeList,
    directed: bool,
    placement: Placement,
    duplicates: Duplicates = "keep",
    order_by: list[str] | None = None,
) -> Job[Topology]:
    """From any worker's edges between slots, with columns of the same types on all. Uses `edges` up."""
    order_by = list(edges.columns) if order_by is None else order_by
    census = Census(ids, layout, directed)
    census.see_edges(edges, order_by)
    edges = yield from send_to_owners(worker, layout, edges, both_ends=not directed)
    out, columns = build_rows(worker, layout, edges, not directed, duplicates, order_by)
    census.see_rows(out, columns)
    return (yield from census.topology(worker, placement, out, columns, order_by))


class Census:
    """What the workers must tell each other of their rows, gathered while those are built."""

    def __init__(self, ids: Ids, layout: Layout, directed: bool) -> None:
        self._ids, self._layout, self._directed = ids, layout, directed
        self._arrivals = np.zeros(ids.count if directed else 0, np.int32)
        self._loops, self._finite = 0, True
        self._fault: str | None = None

    def see_edges(self, edges: EdgeList, names: list[str]) -> None:
        """Before repeats are merged, which could hide a NaN."""
        self._fault = self._fault or _weight_fault(edges, self._ids, self._layout, names)

    def see_rows(self, out: Adjacency, columns: Columns) -> None:
        if self._directed:
            tally(out.neighbors, self._arrivals)
        else:
            self._loops += _loops(out.offsets, out.neighbors, out.rows.start, out.rows.stop)
        if "weight" not in columns:
            self._finite = False
        elif pa.types.is_floating(columns["weight"].type):
            ends = pc.min_max(columns["weight"]).as_py().values()
            self._finite &= not any(end and abs(end) > 1e290 for end in ends)

    def topology(
        self, worker: Worker, placement: Placement, out: Adjacency, columns: Columns, order_by: list[str]
    ) -> Job[Topology]:
        counted = yield from all_gather(
            worker, (out.degrees().astype(np.int32), self._loops, self._fault, self._finite)
        )
        degrees, loops, faults, finites = zip(*counted, strict=True)
        out_degrees = np.concatenate(degrees)
        in_degrees = (yield from sum_over_workers(worker, self._arrivals)) if self._directed else out_degrees
        arcs = int(out_degrees.sum(dtype=np.int64))
        num_edges = arcs if self._directed else (arcs + sum(loops)) // 2
        fault = min(filter(None, faults), default=None)
        graph = self._ids, self._layout, self._directed, placement, num_edges
        weights = fault, all(finites) and not fault and num_edges > 0
        return Topology(worker, *graph, out, columns, out_degrees, in_degrees, *weights, order_by)


@Kernel
@engine_code
def tally(slots: NDArray[Any], counts: NDArray[Any]) -> None:
    for slot in slots:
        counts[slot] += 1


def sum_over_workers(worker: Worker, own: NDArray[Any]) -> Job[NDArray[Any]]:
    """Each worker adds up one slice, so the traffic does not grow with the square of their number."""
    slices = yield from exchange(np.array_split(own, worker.count))
    return np.concatenate((yield from all_gather(worker, sum(slices[1:], slices[0]))))


@Kernel
@engine_code
def _loops(offsets: NDArray[Any], neighbors: NDArray[Any], first: int, stop: int) -> int:
    count = 0
    for row in range(first, stop):
        for neighbor in neighbors[offsets[row] : offsets[row + 1]]:
            count += neighbor == row
    return count


def _weight_fault(edges: EdgeList, ids: Ids, layout: Layout, names: list[str]) -> str | None:
    weights = edges.columns.get("weight")
    if weights is None:
        listed = ", ".join(repr(name) for name in names if not name.startswith("\0"))
        return (
            f"the graph has no column 'weight'; name one of its edge columns with weight=: {listed}" if listed else None
        )
    return column_fault("weight", weights, edges, ids, layout)


def column_fault(name: str, values: pa.Array, edges: EdgeList, ids: Ids, layout: Layout) -> str | None:
    """Why an edge column cannot serve as weights."""
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type) or values.type == pa.null()):
        return f"the edge column {name!r} holds {values.type}, not numbers"
    missing = values.is_null(nan_is_null=True)
    if not missing.true_count:
        return None
    row = missing.index(True).as_py()
    tail, head = (ids.original(int(layout.ranks[ends[row]])) for ends in (edges.tails, edges.heads))
    return f"the edge from {tail!r} to {head!r} has a missing or NaN {name}"
