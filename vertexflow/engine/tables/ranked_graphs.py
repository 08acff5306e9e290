"""Lays out a graph whose ids are sorted already, as those of a saved graph and of a copy are.

The usual loader does the work, with ranks for ids, so it keeps to a budget. The real ids are put in afterwards.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Offsets, Ranks
from vertexflow.engine.directory.directory import Directory
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.loading.load import InputSpec
from vertexflow.engine.partition.edges import Columns, EdgeList
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.tables.derive import loader_for
from vertexflow.engine.worker import Job, Worker


class EdgeTraits(NamedTuple):
    """Says what is known of all of a graph's edges. `Topology` explains the first three."""

    directed: bool
    weight_fault: str | None
    finite_weights: bool
    columns: Sequence[str]


@dataclass(frozen=True)
class RankedShare:
    """This is a `Share` of a graph whose ids are ranks. The workers between them give each edge and vertex once."""

    batches: Iterator[EdgeList]  # at least one, between ranks
    read_vertices: Callable[[], tuple[Ranks, Columns]]

    def edges(self) -> Iterator[pa.Table]:
        """Yields the edges with numbered columns, so that the loader does not narrow the weights again."""
        for edges in self.batches:
            names = map(str, range(len(edges.columns)))
            yield pa.table([edges.tails, edges.heads, *edges.columns.values()], ["source", "target", *names])

    def vertices(self) -> pa.Table:
        ranks, columns = self.read_vertices()
        return pa.table([ranks, *columns.values()], ["id", *columns])


def load_ranked(
    worker: Worker, share: RankedShare, name: str, traits: EdgeTraits, placement: Placement
) -> Job[Partition]:
    """Returns the worker's partition, whose ids are the ranks until `with_ids`. Errors call the graph `name`."""
    spec = InputSpec(name, traits.directed, types=None, labels=None, duplicates="keep")
    partition = yield from loader_for(placement)(worker, share, spec, placement)
    topology = partition.topology
    topology.out_columns = dict(zip(traits.columns, topology.out_columns.values(), strict=True))
    topology.order_by = list(traits.columns)
    topology.weight_fault, topology.finite_weights = traits.weight_fault, traits.finite_weights
    return partition


def with_ids(partition: Partition, ids: Ids) -> Job[Partition]:
    """Returns the partition with these ids, which may come in any shards."""
    memory = partition.memory
    texts = [side.shard.items for side in ids.sides if not pa.types.is_integer(side.type)]
    memory.require(2 * sum(shard.nbytes for shard in texts), "holding the ids")
    ids = yield from ids.resharded(partition.numbering.starts, memory.keep)
    memory.tidy()
    return replace(partition, directory=Directory(ids, partition.numbering, partition.layout, memory.keep))


def tails_of_arcs(offsets: Offsets, ranks: Ranks, start: int, stop: int) -> Ranks:
    """Returns the rank of the row of each arc from the position `start` to `stop`. Both arrays are by row."""
    first, last = np.searchsorted(offsets, [start, stop - 1], side="right") - 1
    bounds: Offsets = np.clip(offsets[first : last + 2], start, stop)
    return np.repeat(ranks[first : last + 1], np.diff(bounds)) if start < stop else ranks[:0].copy()


def as_edges(arcs: EdgeList, directed: bool) -> EdgeList:
    """Returns the edges of some arcs between ranks. An undirected edge is kept only at its end of lower rank."""
    return arcs if directed else arcs.take(np.flatnonzero(arcs.tails <= arcs.heads))
