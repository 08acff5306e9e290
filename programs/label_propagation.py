"""Label propagation: each vertex takes the `label` that most of its neighbours have.

After Raghavan, Albert and Kumara, "Near linear time algorithm to detect community structures in large-scale
networks" (2007). With a number of iterations it is LDBC Graphalytics' CDLP.
"""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple, Unpack

import vertexflow as vf

from .label_ballots import NamedSeeds, NumberedSeeds, WeightedVoting
from .run_options import RunOptions
from .weights import check_proportions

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


def label_propagation(
    graph: vf.Graph,
    iterations: int | None = None,
    weight: str | None = None,
    seeds: Mapping[Any, int | str] | None = None,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns a community `label` for each vertex, which is one of the graph's ids.

    Every edge votes at both ends, loops and repeats too, whatever its direction, and with the column `weight` if one
    is named. Ties go to the smallest label. With `iterations`, all vertices move at once that many times. Without, a
    random half moves in each superstep, until every vertex has one of its neighbours' commonest labels.

    `seeds` gives some ids labels, all text or all integers, which they keep. Only those labels then spread, and a
    vertex that none reaches has a missing one.

    >>> graph = vf.from_edges([(4, 9)], directed=False, workers=0)
    >>> label_propagation(graph).to_pandas()["label"].nunique()
    1
    """
    if options.get("mode") == "async":
        raise vf.ProgramError('mode="async" would make the labels depend on the partitions')
    if iterations is None:
        options.setdefault("max_supersteps", MOST_SUPERSTEPS)
    elif iterations < 0:
        raise vf.InputError(f"iterations must be 0 or more, not {iterations}")
    if weight is not None:
        graph = graph.with_weight(weight)
        check_proportions(graph, "label_propagation")
    if seeds is not None:
        return graph.run(_seeded(dict(seeds.items()), iterations, weighted=weight is not None), **options)
    if weight is not None:
        return graph.run(WeightedVoting(iterations=iterations), **options)
    return graph.run(UntilSettled() if iterations is None else FixedRounds(iterations=iterations), **options)


def _seeded(seeds: dict[vf.Id, Any], iterations: int | None, weighted: bool) -> vf.Program:
    """Checks the labels of the seeds, and returns the program that spreads them."""
    are_text = all(isinstance(label, str) for label in seeds.values())
    if not seeds or not (are_text or all(isinstance(label, numbers.Integral) for label in seeds.values())):
        raise vf.InputError("seeds needs at least one label, and they must be all text or all integers")
    indices = {label: index for index, label in enumerate(sorted(set(seeds.values())))}
    choices = {id: indices[label] for id, label in seeds.items()}
    spread = NamedSeeds if are_text else NumberedSeeds
    return spread(iterations=iterations, seeds=choices, weighted=weighted, labels=list(indices))
