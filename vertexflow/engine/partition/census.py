"""Builds a partition from edges between slots. The workers sort their rows, and tell each other what they found."""

from typing import NamedTuple

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Degrees, Integers, Offsets, Slots
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList, send_to_owners
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.rows import build_rows
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.partition.weights import has_finite_weights, weight_fault
from vertexflow.engine.worker import Job, Worker, all_gather, exchange


def build_partition(
    worker: Worker,
    ids: Ids,
    layout: Layout,
    edges: EdgeList,
    directed: bool,
    placement: Placement,
    duplicates: Duplicates = "keep",
    order_by: list[str] | None = None,
) -> Job[Partition]:
    """Builds a partition in memory, without vertex columns. This uses `edges` up.

    Any worker may give any of the edges, but their columns must have the same types on all.
    """
    order_by = list(edges.columns) if order_by is None else order_by
    census = Census(ids, layout, directed)
    census.see_edges(edges, order_by)
    edges = yield from send_to_owners(worker, layout, edges, both_ends=not directed)
    out, columns = build_rows(worker, layout, edges, not directed, duplicates, order_by)
    census.see_rows(out, columns)
    topology = yield from census.topology(worker, out, columns, order_by)
    return Partition.of(worker, placement, ids, layout, topology)


class _Findings(NamedTuple):
    """A worker tells the others this about its rows."""

    out_degrees: Degrees
    loops: int
    weight_fault: str | None
    finite_weights: bool


class Census:
    """A census counts what the workers must tell each other about their rows, while those are built."""

    def __init__(self, ids: Ids, layout: Layout, directed: bool) -> None:
        self._ids, self._layout, self._directed = ids, layout, directed
        self._arrivals = np.zeros(ids.count if directed else 0, np.int32)  # by slot: this worker's arcs that end there
        self._loops = 0
        self._finite_weights = True
        self._weight_fault: str | None = None

    def see_edges(self, edges: EdgeList, names: list[str]) -> None:
        """Checks the weights of some edges. This must come before duplicates are merged, which could hide a NaN."""
        self._weight_fault = self._weight_fault or weight_fault(edges, self._ids, self._layout, names)

    def see_rows(self, out: Adjacency, columns: Columns) -> None:
        """Counts some finished rows."""
        if self._directed:
            tally(out.neighbors, self._arrivals)
        else:
            self._loops += _count_loops(out.offsets, out.neighbors, out.rows.start, out.rows.stop)
        self._finite_weights &= has_finite_weights(columns)

    def topology(self, worker: Worker, out: Adjacency, columns: Columns, order_by: list[str]) -> Job[Topology]:
        """Shares the counts between the workers, and returns the topology of all the rows that were seen."""
        own = _Findings(out.degrees().astype(np.int32), self._loops, self._weight_fault, self._finite_weights)
        findings = yield from all_gather(worker, own)
        out_degrees = np.concatenate([found.out_degrees for found in findings])
        in_degrees = (yield from sum_over_workers(worker, self._arrivals)) if self._directed else out_degrees
        arcs = int(out_degrees.sum(dtype=np.int64))
        # An undirected edge is two arcs, unless it is a loop.
        num_edges = arcs if self._directed else (arcs + sum(found.loops for found in findings)) // 2
        fault = min((found.weight_fault for found in findings if found.weight_fault), default=None)
        return Topology(
            directed=self._directed,
            num_edges=num_edges,
            out=out,
            out_columns=columns,
            out_degrees=out_degrees,
            in_degrees=in_degrees,
            weight_fault=fault,
            finite_weights=all(found.finite_weights for found in findings) and not fault and num_edges > 0,
            order_by=order_by,
        )


def sum_over_workers(worker: Worker, own: Integers) -> Job[Integers]:
    """Returns the elementwise sum of all workers' arrays.

    Each worker adds up one slice, so the traffic does not grow with the square of their number.
    """
    slices = yield from exchange(np.array_split(own, worker.count))
    return np.concatenate((yield from all_gather(worker, sum(slices[1:], slices[0]))))


@Kernel
@engine_code
def tally(indices: Integers, counts: Integers) -> None:
    """Adds 1 to `counts` at each of the indices."""
    for index in indices:
        counts[index] += 1


@Kernel
@engine_code
def _count_loops(offsets: Offsets, neighbors: Slots, first: int, stop: int) -> int:
    count = 0
    for row in range(first, stop):
        for neighbor in neighbors[offsets[row] : offsets[row + 1]]:
            count += neighbor == row
    return count
