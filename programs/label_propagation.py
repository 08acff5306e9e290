"""Label propagation: each vertex takes the `label` that most of its neighbours have.

After Raghavan, Albert and Kumara, "Near linear time algorithm to detect community structures in large-scale
networks" (2007). With a number of iterations it is LDBC Graphalytics' CDLP.
"""

from typing import NamedTuple, Unpack

import vertexflow as vf

from .run_options import RunOptions

MOST_SUPERSTEPS = 1000  # This ends a run that never settles, unless the caller gives `max_supersteps`.


class Voter(vf.Vertex):
    label: vf.Id


class Neighbor(Voter):
    _moved: bool = False  # whether it has just taken another label


class Vote(NamedTuple):
    """Of votes that are equally common, the least wins."""

    is_change: bool
    label: vf.Id


class FixedRounds(vf.GAS[Neighbor, vf.Id]):
    """Moves all vertices at once, so many times. A vertex sleeps while its neighbours stay as they are."""

    iterations: int
    gather_edges = scatter_edges = "all"
    combine = vf.Commonest

    def gather(self, vertex: Neighbor, edge: vf.Edge, neighbor: Neighbor) -> vf.Id:
        return neighbor.label

    def apply(self, vertex: Neighbor, winner: vf.Id) -> None:
        vertex._moved = vertex.degree > 0 and winner != vertex.label and self.superstep < self.iterations
        if vertex._moved:
            vertex.label = winner

    def scatter(self, vertex: Neighbor, edge: vf.Edge, neighbor: Neighbor) -> bool:
        return vertex._moved and self.superstep + 1 < self.iterations


class UntilSettled(vf.GAS[Neighbor, Vote]):
    """Moves an outvoted vertex with a chance of a half, as neighbours could otherwise swap labels for ever."""

    gather_edges = scatter_edges = "all"
    combine = vf.Commonest

    def gather(self, vertex: Neighbor, edge: vf.Edge, neighbor: Neighbor) -> Vote:
        return Vote(neighbor.label != vertex.label, neighbor.label)

    def apply(self, vertex: Neighbor, winner: Vote) -> None:
        is_outvoted = vertex.degree > 0 and winner.is_change
        vertex._moved = is_outvoted and vertex.random() < 0.5
        if vertex._moved:
            vertex.label = winner.label
        elif is_outvoted:
            vertex.stay_active()

    def scatter(self, vertex: Neighbor, edge: vf.Edge, neighbor: Neighbor) -> bool:
        return vertex._moved


def label_propagation(graph: vf.Graph, iterations: int | None = None, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns a community `label` for each vertex, which is one of the graph's ids.

    Every edge votes at both ends, loops and repeats too, whatever its direction and weight. Ties go to the
    smallest label. With `iterations`, all vertices move at once that many times. Without, a random half moves
    in each superstep, until every vertex has one of its neighbours' commonest labels.

    >>> graph = vf.from_edges([(4, 9)], directed=False, workers=0)
    >>> label_propagation(graph).to_pandas()["label"].nunique()
    1
    """
    if options.get("mode") == "async":
        raise vf.ProgramError('mode="async" would make the labels depend on the partitions')
    if iterations is None:
        options.setdefault("max_supersteps", MOST_SUPERSTEPS)
        return graph.run(UntilSettled(), **options)
    if iterations < 0:
        raise vf.InputError(f"iterations must be 0 or more, not {iterations}")
    return graph.run(FixedRounds(iterations=iterations), **options)
