"""Checks a graph's weights, with errors that name the edge at fault."""

import sys
from typing import NamedTuple

import vertexflow as vf

LARGEST_FLOAT = sys.float_info.max
# Between these sizes, a weight times a score, and the sum of any number of those, keep a float's full precision.
SMALLEST_SCALE, LARGEST_SCALE = 1e-280, 1e280


class WeightedEdge(NamedTuple):
    weight: float
    source: vf.Id
    target: vf.Id


class WeightRange(vf.Pregel[vf.Vertex, bool]):
    """Finds the lightest edge and the heaviest. Ties go by id."""

    lightest = vf.Aggregator[WeightedEdge](vf.Min)
    heaviest = vf.Aggregator[WeightedEdge](vf.Max)

    def compute(self, vertex: vf.Vertex, messages: vf.Messages[bool]) -> None:
        if vertex.out_degree > 0:
            first = vertex.out_edges[0]
            lightest = heaviest = WeightedEdge(float(first.weight), vertex.id, first.neighbor)
            for edge in vertex.out_edges:
                weight = float(edge.weight)
                if weight < lightest.weight:
                    lightest = WeightedEdge(weight, vertex.id, edge.neighbor)
                elif weight > heaviest.weight:
                    heaviest = WeightedEdge(weight, vertex.id, edge.neighbor)
            self.lightest.add(lightest)
            self.heaviest.add(heaviest)
        vertex.vote_to_halt()


class NegativeWeight(vf.Pregel[vf.Vertex, bool]):
    """Finds out whether any weight is negative. For a column without a sign, the compiler leaves out the loop."""

    found = vf.Aggregator[bool](vf.Max)

    def compute(self, vertex: vf.Vertex, messages: vf.Messages[bool]) -> None:
        is_negative = False
        for edge in vertex.out_edges:
            is_negative |= edge.weight < 0
        self.found.add(is_negative)
        vertex.vote_to_halt()


def has_negative_weight(graph: vf.Graph) -> bool:
    """Tells whether any edge has a weight below 0."""
    return bool(graph.run(NegativeWeight(), progress=False).aggregates["found"])


def check_weights(graph: vf.Graph, requirement: str, least: float, most: float) -> tuple[float, float]:
    """Returns the lowest weight and the highest, which are 0 on a graph without edges.

    A weight below `least` or above `most` raises an `InputError` that states the requirement and names the edge.
    """
    if not graph.num_edges:
        return 0.0, 0.0
    found = graph.run(WeightRange(), progress=False).aggregates
    for weight, source, target in (found["lightest"], found["heaviest"]):
        if not least <= weight <= most:
            raise vf.InputError(f"{requirement}, but the edge from {source!r} to {target!r} has {weight:g}")
    return found["lightest"].weight, found["heaviest"].weight


def check_proportions(graph: vf.Graph, algorithm: str) -> tuple[float, float]:
    """Checks weights that an algorithm adds up and divides by. Returns the lowest and the highest."""
    requirement = f"{algorithm} needs weights that are finite and not negative"
    lowest, highest = check_weights(graph, requirement, 0.0, LARGEST_FLOAT)
    if highest and not SMALLEST_SCALE <= highest <= LARGEST_SCALE:
        raise vf.InputError(
            f"{algorithm} can't add up weights of this size exactly enough: divide them all by the largest, {highest:g}"
        )
    return lowest, highest
