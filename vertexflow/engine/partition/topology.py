"""The topology of a partition is the arcs of the worker's own vertices, with their edges' columns."""

from dataclasses import dataclass, field
from functools import cached_property

from vertexflow.engine.arrays import Degrees
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns


@dataclass(eq=False, kw_only=True)
class Topology:
    """An undirected graph has only `out`, with each edge at both of its ends. Each row is in order of neighbour id."""

    directed: bool
    num_edges: int  # of the whole graph
    out: Adjacency
    out_columns: Columns  # by position in `out`
    out_degrees: Degrees  # by slot, for other workers' vertices too
    in_degrees: Degrees
    weight_fault: str | None  # why `edge.weight` cannot be read
    finite_weights: bool  # whether there are weights, and none so large that adding it could make a float infinite
    order_by: list[str]  # the columns that order parallel arcs

    # `Partition` builds these when they are first needed.
    into: Adjacency | None = None
    in_columns: Columns = field(default_factory=dict)
    both: Adjacency | None = None

    @cached_property
    def degrees(self) -> Degrees:
        """The number of arcs of each slot, in both directions."""
        return self.out_degrees + self.in_degrees if self.directed else self.out_degrees

    @cached_property
    def highest_degree(self) -> int:
        return int(self.degrees.max(initial=0))

    def degrees_along(self, direction: str) -> Degrees:
        """Returns the number of arcs that each slot has along "out", "in" or "all"."""
        if direction == "all":
            return self.degrees
        return self.out_degrees if direction == "out" else self.in_degrees
