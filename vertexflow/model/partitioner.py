"""The base class of partitioners, which share vertices and edges out between workers, and what they see."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.errors import InputError
from vertexflow.model.arrays import Floats, Integers


def _part_at(shares: Floats, fractions: NDArray[np.floating | np.integer]) -> Integers:
    return np.searchsorted(np.cumsum(shares)[:-1], fractions, side="right")


@dataclass(frozen=True)
class Outline:
    """What a partitioner sees of a graph. A vertex is known by its rank, which is its position among the sorted ids.

    A part is one worker's share of the graph, and parts are numbered from 0.

    Attributes:
        degrees: By rank, how many rows of the input each vertex is an end of.
        shares: By part, the fraction of the work that it should get.
        columns: The vertex columns that the partitioner names in its `columns`, as Arrow arrays by rank.
        edges: The ranks of all sources and of all targets, if the partitioner sets `needs_edges`.
    """

    degrees: Integers
    shares: Floats
    columns: Mapping[str, pa.Array] = field(default_factory=dict)
    edges: tuple[Integers, Integers] | None = None

    @property
    def num_vertices(self) -> int:
        return len(self.degrees)

    @property
    def parts(self) -> int:
        """The number of parts."""
        return len(self.shares)

    def part_at(self, fractions: NDArray[np.floating | np.integer]) -> Integers:
        """Returns the part that each number from 0 to 1 falls in, when the shares lie end to end."""
        return _part_at(self.shares, fractions)

    def neighbors(self) -> tuple[Integers, Integers]:
        """Returns `(offsets, neighbors)`, where vertex i has `neighbors[offsets[i] : offsets[i + 1]]`.

        Directions, loops and repeats are left out. The partitioner must set `needs_edges`.
        """
        from scipy.sparse import csr_array  # slow to import

        if self.edges is None:
            raise InputError("a partitioner sees the edges only if it sets needs_edges = True")
        sources, targets = self.edges
        is_no_loop = sources != targets
        sources, targets = sources[is_no_loop], targets[is_no_loop]
        forward = csr_array((np.ones(len(sources), bool), (sources, targets)), (self.num_vertices, self.num_vertices))
        both = forward + forward.T
        return both.indptr.astype(np.int64), both.indices.astype(np.int32, copy=False)


class Partitioner(ABC):
    """Gives each vertex a home, which is the part that owns it. One that also defines `place_edges` is a vertex cut.

    Attributes:
        needs_edges: Whether it must see all edges at once, which then have to fit on one worker.
        columns: The names of the vertex columns that it reads.
    """

    needs_edges: bool = False
    columns: Sequence[str] = ()

    @abstractmethod
    def place_vertices(self, graph: Outline) -> NDArray[np.integer]:
        """Returns the part of each vertex, by rank."""

    def place_edges(self, graph: Outline, homes: Integers, sources: Integers, targets: Integers) -> NDArray[np.integer]:
        """Returns the part of each edge, given the ranks of its ends and the `homes` that `place_vertices` chose.

        Without `needs_edges`, each worker calls this for its own edges only.
        """
        raise NotImplementedError

    @property
    def cuts_vertices(self) -> bool:
        """Whether this is a vertex cut, as its class defines `place_edges`."""
        return type(self).place_edges is not Partitioner.place_edges


@dataclass(frozen=True, kw_only=True)
class Span:
    """What a `ShardedPartitioner` sees of a graph at once: a run of vertices with consecutive ranks.

    Attributes:
        first: The rank of its first vertex.
        degrees: For each of its vertices, how many rows of the input it is an end of.
        degrees_before: The sum of the degrees of all lower ranks.
        total_degree: The sum of all the graph's degrees.
        num_vertices: The number of vertices in the whole graph.
        shares: By part, the fraction of the work that it should get.
    """

    first: int
    degrees: Integers
    degrees_before: int
    total_degree: int
    num_vertices: int
    shares: Floats

    @property
    def parts(self) -> int:
        """The number of parts."""
        return len(self.shares)

    def part_at(self, fractions: NDArray[np.floating | np.integer]) -> Integers:
        """Returns the part that each number from 0 to 1 falls in, when the shares lie end to end."""
        return _part_at(self.shares, fractions)


class ShardedPartitioner(Partitioner):
    """Places a span of the vertices at a time. Each worker calls it for its own spans, so none needs them all."""

    @abstractmethod
    def place_span(self, span: Span) -> NDArray[np.integer]:
        """Returns the part of each vertex of the span."""

    def place_vertices(self, graph: Outline) -> NDArray[np.integer]:
        """Places the whole graph as one span."""
        span = Span(
            first=0,
            degrees=graph.degrees,
            degrees_before=0,
            total_degree=int(graph.degrees.sum(dtype=np.int64)),
            num_vertices=graph.num_vertices,
            shares=graph.shares,
        )
        return self.place_span(span)

    @property
    def places_spans(self) -> bool:
        """Whether `place_span` decides. It doesn't in a subclass that has a `place_vertices` of its own."""
        return type(self).place_vertices is ShardedPartitioner.place_vertices
