"""What each partitioner would make of a graph, worked out on one worker without moving the graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel, working_clock
from vertexflow.engine.directory.layout import arrange, holding_keys
from vertexflow.engine.partition import partitioning
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.worker import Job, Worker
from vertexflow.model.partitioner import Outline, Partitioner


class Quality(NamedTuple):
    cuts: str
    edge_cut: float
    replication: float
    balance: float
    records: int
    seconds: float


def survey(worker: Worker, key: int, partitioners: Sequence[Partitioner], parts: int) -> Job[list[Quality]]:
    partition: Partition = worker.held[key]
    topology, ranks = partition.topology, partition.topology.layout.ranks
    for partitioner in partitioners:
        partitioning.check_columns(partitioner, partition.columns)
    edges, _ = topology.own_edges()
    ends = yield from partitioning.gather_edges(worker, ranks[edges.tails], ranks[edges.heads])
    wanted = {name: partition.columns[name] for partitioner in partitioners for name in partitioner.columns}
    own = ranks[topology.rows.start : topology.rows.stop]
    columns = yield from partitioning.gather_columns(worker, topology.size, own, wanted)
    if worker.index:
        return []
    degrees = sum(np.bincount(end, minlength=topology.size) for end in ends)
    outline = Outline(np.asarray(degrees, np.int32), np.full(parts, 1 / parts), columns)
    arcs = topology.degrees[topology.layout.slots]
    return [_judge(partitioner, outline, ends, arcs, topology.directed) for partitioner in partitioners]


def _judge(
    partitioner: Partitioner,
    outline: Outline,
    ends: tuple[NDArray[Any], NDArray[Any]],
    arcs: NDArray[Any],
    directed: bool,
) -> Quality:
    (sources, targets), began = ends, working_clock()
    outline = replace(outline, edges=ends if partitioner.needs_edges else None)
    homes = partitioning.place_vertices(partitioner, outline)
    if partitioner.cuts_vertices:
        places = partitioning.place_edges(partitioner, outline, homes, sources, targets)
        seconds, loads = working_clock() - began, np.bincount(places, minlength=1)
    else:
        seconds, loads = working_clock() - began, np.bincount(homes, outline.degrees, minlength=1)
        layout = arrange(homes, outline.degrees, outline.parts)
        keys = holding_keys(arcs[layout.ranks])[layout.slots]
        places = homes[np.where(keys[sources] < keys[targets], sources, targets)]
    roles = np.zeros((outline.num_vertices, outline.parts), np.uint8)
    cut = _mark_copies(sources, targets, homes, places, roles)
    mirrors = int(np.count_nonzero(roles))
    return Quality(
        "vertices" if partitioner.cuts_vertices else "edges",
        cut / max(1, len(sources)),
        1 + mirrors / max(1, outline.num_vertices),
        float(loads.max() * outline.parts / loads.sum()) if loads.any() else 1.0,
        mirrors + int(np.count_nonzero(roles == 3)) if directed else 2 * mirrors,
        seconds,
    )


@Kernel
@engine_code
def _mark_copies(
    sources: NDArray[Any], targets: NDArray[Any], homes: NDArray[Any], places: NDArray[Any], roles: NDArray[Any]
) -> int:
    """Away from its home, a vertex gets bit 1 where it sends and bit 2 where it receives. Returns the edges cut."""
    cut = 0
    for edge in range(len(places)):
        source, target, place = sources[edge], targets[edge], places[edge]
        roles[source, place] |= 1 * (homes[source] != place)
        roles[target, place] |= 2 * (homes[target] != place)
        cut += homes[source] != homes[target]
    return cut
