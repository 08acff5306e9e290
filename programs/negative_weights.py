"""Bellman and Ford's shortest paths where weights may be negative, and rounding must not decide what is a cycle.

In floats, 0.3 + 2 - 2 is below 0.3, so a cycle of length 0 can look negative; and 1e17 + 1 - 2 is 1e17, so a negative
one can look harmless. Paths are therefore compared by an upper bound on their length, which is kept in two floats, as
in Dekker, "A floating-point technique for extending the available precision" (1971). The bound allows for each
weight's own rounding too, so that the cycle 0.3, -0.1, -0.2 has length 0, as it has in decimals.
"""

import math
from typing import NamedTuple, TypeVar

import vertexflow as vf

WEIGHT_ROUNDING = 2.0**-51  # the share by which a weight may be off: that of four roundings
EXACT_BELOW = 2.0**53  # Smaller whole numbers are taken to be exact.
FLOOR_MARGIN = 1.001  # far more than the rounding of a sum over all vertices


class Length(NamedTuple):
    """A path's length is at most `high + low`, of which `allowance` is for the rounding of its weights."""

    high: float
    low: float
    allowance: float


class Path(NamedTuple):
    """A path that a vertex offers to a neighbour. Under `vf.Min`, the one of least length arrives."""

    length: Length
    via: vf.Id  # the last vertex but one
    distance: float  # the plain sum of the weights


class Place(vf.Vertex):
    distance: float = math.inf
    _length: Length = Length(math.inf, 0.0, 0.0)


class PlaceWithParent(Place):
    parent: vf.Id | None = None


P = TypeVar("P", bound=Place)


def two_sum(a: float, b: float) -> tuple[float, float]:
    """Returns the rounded sum, and exactly what rounding took from it."""
    total = a + b
    part_of_b = total - a
    return total, (a - (total - part_of_b)) + (b - part_of_b)


def sum_rounded_up(a: float, b: float) -> float:
    """Returns a float that is not below the sum, and is the sum itself where a float can hold it."""
    total, lost = two_sum(a, b)
    return total + abs(total) * WEIGHT_ROUNDING if lost > 0 else total


def extended(length: Length, weight: float) -> Length:
    """Returns the length of a path with one more edge."""
    allowance = 0.0 if abs(weight) < EXACT_BELOW and weight % 1 == 0 else abs(weight) * WEIGHT_ROUNDING
    high, lost = two_sum(length.high, weight)
    high, low = two_sum(high, sum_rounded_up(sum_rounded_up(length.low, lost), allowance))
    return Length(high, low, length.allowance + allowance)


def is_shorter(length: Length, other: Length) -> bool:
    """Tells whether `length` is the shorter both with the allowances and without, so that of equals the first stays."""
    return (other.high - length.high) + (other.low - length.low) > max(0.0, other.allowance - length.allowance)


class SignedPaths(vf.Pregel[P, Path]):
    """Superstep k finds the shortest paths of k edges."""

    sources: dict[vf.Id, float]
    combine = vf.Min
    floor = vf.Aggregator[float](vf.Sum, persistent=True)  # no path without a cycle is shorter

    def init(self, vertex: P) -> None:
        self.floor.add(min(0.0, min((float(edge.weight) for edge in vertex.out_edges), default=0.0)))

    def compute(self, vertex: P, messages: vf.Messages[Path]) -> None:
        if self.superstep == 0 and vertex.id in self.sources:
            self.take(vertex, Length(0.0, 0.0, 0.0), 0.0)
        elif messages and is_shorter(messages[0].length, vertex._length):
            path = messages[0]
            if self.superstep >= self.num_vertices or path.distance < FLOOR_MARGIN * self.floor.value:
                raise vf.CycleError("the source reaches a negative cycle, so there are no shortest paths")
            self.note_parent(vertex, path.via)
            self.take(vertex, path.length, path.distance)
        vertex.vote_to_halt()

    def take(self, vertex: P, length: Length, distance: float) -> None:
        """Gives the vertex a shorter path, and offers it to the neighbours."""
        vertex._length, vertex.distance = length, distance
        for edge in vertex.out_edges:
            weight = float(edge.weight)
            if distance + weight < math.inf:
                edge.send(Path(extended(length, weight), vertex.id, distance + weight))

    def note_parent(self, vertex: P, parent: vf.Id) -> None:
        """Does nothing, unless the result has parents."""


class SignedDistances(SignedPaths[Place]):
    """Finds only the distances."""


class SignedTree(SignedPaths[PlaceWithParent]):
    """Finds the distances and the parents."""

    def note_parent(self, vertex: PlaceWithParent, parent: vf.Id) -> None:
        vertex.parent = parent
