"""How vertices and edges are shared out between workers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.errors import InputError


@dataclass(frozen=True)
class Outline:
    """What a partitioner sees of a graph. A vertex is its rank: its position among the sorted ids."""

    degrees: NDArray[Any]  # the rows of the input that each vertex is an end of
    shares: NDArray[Any]  # the fraction of the work that each part should get
    columns: Mapping[str, Any] = field(default_factory=dict)  # the partitioner's `columns`, as Arrow arrays by rank
    edges: tuple[NDArray[Any], NDArray[Any]] | None = None  # sources and targets, if it `needs_edges`

    @property
    def num_vertices(self) -> int:
        return len(self.degrees)

    @property
    def parts(self) -> int:
        return len(self.shares)

    def part_at(self, fractions: NDArray[Any]) -> NDArray[Any]:
        """The part that each number from 0 to 1 falls in, when the shares lie end to end."""
        return np.searchsorted(np.cumsum(self.shares)[:-1], fractions, side="right")

    def neighbors(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The offsets and neighbours of each vertex, in compressed rows, without directions, loops or repeats."""
        from scipy.sparse import csr_array  # slow to import

        if self.edges is None:
            raise InputError("a partitioner sees the edges only if it sets needs_edges = True")
        sources, targets = (ends[self.edges[0] != self.edges[1]] for ends in self.edges)
        forward = csr_array((np.ones(len(sources), bool), (sources, targets)), (self.num_vertices,) * 2)
        both = forward + forward.T
        return both.indptr.astype(np.int64), both.indices.astype(np.int32, copy=False)


class Partitioner(ABC):
    """Gives each vertex a home. One that also defines `place_edges` is a vertex cut."""

    needs_edges: bool = False  # whether it must see all edges at once, which then have to fit on one worker
    columns: Sequence[str] = ()  # the vertex columns that it reads

    @abstractmethod
    def place_vertices(self, graph: Outline) -> NDArray[Any]:
        """The part of each vertex, by rank."""

    def place_edges(
        self, graph: Outline, homes: NDArray[Any], sources: NDArray[Any], targets: NDArray[Any]
    ) -> NDArray[Any]:
        """The part of each edge, given that of each vertex. Without `needs_edges`, each worker asks about its own."""
        raise NotImplementedError

    @property
    def cuts_vertices(self) -> bool:
        return type(self).place_edges is not Partitioner.place_edges
