"""Builds a partition from edges between numbers. The workers sort their rows, and tell each other what they found."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.allocators import release_after
from vertexflow.engine.arrays import Integers, Offsets, Slots
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.directory.sharded import add_at_holders
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList, send_to_owners
from vertexflow.engine.partition.mirrors import MirrorSurvey
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.rows import build_rows
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.partition.weights import has_finite_weights, weight_fault
from vertexflow.engine.worker import Job, Worker, all_gather


def build_partition(
    worker: Worker,
    ids: Ids,
    numbering: Numbering,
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
    census, survey = Census(ids, numbering, directed), MirrorSurvey(numbering, directed)
    census.see_edges(edges, order_by)
    edges = yield from send_to_owners(worker, numbering.starts, edges, both_ends=not directed)
    release_after(len(edges.tails))
    survey.see(edges.tails, edges.heads)
    layout = yield from survey.layout()
    del survey
    edges.recode(layout.turn_into_slots)
    release_after(len(layout.mirrors))
    out, columns = build_rows(worker, layout, edges, not directed, duplicates, order_by)
    release_after(len(layout.mirrors))
    census.see_rows(layout, out, columns)
    topology = yield from census.topology(worker, layout, out, columns, order_by)
    release_after(out.count)
    return Partition.of(worker, placement, ids, numbering, layout, topology)


def adopt_rows(ids: Ids, numbering: Numbering, placement: Placement, topology: Topology) -> Job[Partition]:
    """Builds a partition of rows that are sorted already, and have come from a file or from other workers.

    The topology has numbers for neighbours, and degrees for only the worker's own vertices. It is changed in place.
    """
    worker, out, survey = numbering.ranks.worker, topology.out, MirrorSurvey(numbering, topology.directed)
    if worker.peers:
        survey.see(out.tails() + np.int32(numbering.ranks.first), out.neighbors)
    layout = yield from survey.layout()
    for arcs in filter(None, (out, topology.into)):
        arcs.neighbors = layout.slots(arcs.neighbors)
    yield from topology.add_mirrors(layout)
    return Partition.of(worker, placement, ids, numbering, layout, topology)


class _Findings(NamedTuple):
    """A worker tells the others this about its rows."""

    arcs: int
    loops: int
    weight_fault: str | None
    finite_weights: bool


class Census:
    """A census counts what the workers must tell each other about their rows, while those are built."""

    def __init__(self, ids: Ids, numbering: Numbering, directed: bool) -> None:
        self._ids, self._numbering, self._directed = ids, numbering, directed
        # In a directed graph, this counts by slot the worker's arcs that end there.
        self._head_counts: NDArray[np.int32] | None = None
        self._loops = 0
        self._finite_weights = True
        self._weight_fault: str | None = None

    def see_edges(self, edges: EdgeList, names: list[str]) -> None:
        """Checks the weights of edges between numbers. It must come before merging them, which could hide a NaN."""
        self._weight_fault = self._weight_fault or weight_fault(edges, self._id_of, names, self._ids.have_named_types)

    def _id_of(self, number: int) -> object:
        return self._ids.original(int(self._numbering.ranks.take(np.array([number]))[0]))

    def see_rows(self, layout: Layout, out: Adjacency, columns: Columns) -> None:
        """Counts some finished rows."""
        if self._directed:
            if self._head_counts is None:
                self._head_counts = np.zeros(layout.size, np.int32)
            tally(out.neighbors, self._head_counts)
        else:
            self._loops += _count_loops(out.offsets, out.neighbors, out.rows.start, out.rows.stop)
        self._finite_weights &= has_finite_weights(columns)

    def topology(
        self, worker: Worker, layout: Layout, out: Adjacency, columns: Columns, order_by: list[str]
    ) -> Job[Topology]:
        """Shares the counts between the workers, and returns the topology of all the rows that were seen."""
        own = out.count, self._loops, self._weight_fault, self._finite_weights
        findings = [_Findings(*found) for found in (yield from all_gather(worker, own))]
        in_degrees = out_degrees = np.empty(layout.size, np.int32)
        np.subtract(out.offsets[1:], out.offsets[:-1], out=out_degrees[: layout.own], casting="unsafe")
        yield from layout.fill_mirrors(out_degrees)
        if self._head_counts is not None:
            in_degrees, at_mirrors = self._head_counts, self._head_counts[layout.own :].copy()
            yield from add_at_holders(worker, layout.starts, layout.mirrors, at_mirrors, in_degrees)
            yield from layout.fill_mirrors(in_degrees)
        arcs = sum(found.arcs for found in findings)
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
