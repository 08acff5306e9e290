"""The topology of a partition is the arcs of the worker's own vertices, with their edges' columns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Degrees, Integers, Ranks
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.worker import Job

_SCRAMBLER = 0x9E3779B1  # odd, so that multiplying by it permutes the numbers of 32 bits


@dataclass(eq=False, kw_only=True)
class Topology:
    """An undirected graph has only `out`, with each edge at both of its ends. Each row is in order of neighbour id."""

    directed: bool
    num_edges: int  # of the whole graph
    out: Adjacency
    out_columns: Columns  # by position in `out`
    out_degrees: Degrees  # by slot, for the mirrors too
    in_degrees: Degrees
    weight_fault: str | None  # why `edge.weight` cannot be read
    finite_weights: bool  # whether there are weights, and none so large that adding it could make a float infinite
    order_by: list[str]  # the columns that order parallel arcs

    # `Partition` builds these when they are first needed.
    into: Adjacency | None = None
    in_columns: Columns = field(default_factory=dict)
    both: Adjacency | None = None

    def add_mirrors(self, layout: Layout) -> Job[None]:
        """Lengthens the degrees of the worker's own vertices by those of its mirrors, while the topology is built."""
        self.out_degrees = yield from layout.by_slot(self.out_degrees)
        self.in_degrees = (yield from layout.by_slot(self.in_degrees)) if self.directed else self.out_degrees

    @cached_property
    def degrees(self) -> Degrees:
        """The number of arcs of each slot, in both directions."""
        return self.out_degrees + self.in_degrees if self.directed else self.out_degrees

    @cached_property
    def highest_degree(self) -> int:
        return int(self.degrees.max(initial=0))

    def arrays(self) -> list[Array]:
        """Returns the arrays of all that has been built, other than columns."""
        arcs = [array for form in filter(None, (self.out, self.into, self.both)) for array in form.arrays()]
        return [*arcs, self.out_degrees, self.in_degrees, vars(self).get("degrees", self.out_degrees)]

    def degrees_along(self, direction: str) -> Degrees:
        """Returns the number of arcs that each slot has along "out", "in" or "all"."""
        if direction == "all":
            return self.degrees
        return self.out_degrees if direction == "out" else self.in_degrees


def degree_order_keys(degrees: Degrees, ranks: Ranks) -> Integers:
    """Returns a key for each of some vertices. Where hubs are buffered, an arc is folded at its end with the lower key.

    The keys are in order of degree. Ties are broken by a scrambled rank, so that no worker wins them all.
    """
    keys = np.empty(len(degrees), np.int64)
    _make_keys(degrees, ranks, keys)
    return keys


@Kernel
@engine_code
def _make_keys(degrees: Degrees, ranks: Ranks, keys: Integers) -> None:
    for index in range(len(keys)):
        keys[index] = degrees[index] << 32 | ranks[index] * _SCRAMBLER & 0xFFFFFFFF
