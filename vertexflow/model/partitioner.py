"""How vertices are shared out between workers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Outline:
    """What a partitioner sees of a graph. A vertex is its rank: its position among the sorted ids."""

    degrees: NDArray[Any]  # the rows of the input that each vertex is an end of
    shares: NDArray[Any]  # the fraction of the work that each part should get

    @property
    def num_vertices(self) -> int:
        return len(self.degrees)

    @property
    def parts(self) -> int:
        return len(self.shares)


class Partitioner(ABC):
    @abstractmethod
    def place_vertices(self, graph: Outline) -> NDArray[Any]:
        """The part of each vertex, by rank."""
