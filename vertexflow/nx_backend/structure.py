"""NetworkX's components, cores, triangles, colourings, communities and spanning trees."""

import random
from collections.abc import Iterable, Iterator
from typing import Any

import networkx as nx

from .conversion import Converted, Node, Weight, decline, seed_from
from .library import programs

__all__ = [
    "asyn_lpa_communities",
    "average_clustering",
    "clustering",
    "connected_components",
    "core_number",
    "greedy_color",
    "is_connected",
    "is_strongly_connected",
    "is_weakly_connected",
    "label_propagation_communities",
    "leiden_communities",
    "louvain_communities",
    "maximal_independent_set",
    "minimum_spanning_tree",
    "number_connected_components",
    "number_strongly_connected_components",
    "number_weakly_connected_components",
    "simple_cycles",
    "strongly_connected_components",
    "triangles",
    "weakly_connected_components",
]


def connected_components(G: Converted) -> Iterator[set[Node]]:
    yield from G.sets(programs.connected_components(G.graph()))


def strongly_connected_components(G: Converted) -> Iterator[set[Node]]:
    yield from G.sets(programs.strongly_connected_components(G.graph()))


def number_connected_components(G: Converted) -> int:
    return len(list(connected_components(G)))


def number_strongly_connected_components(G: Converted) -> int:
    return len(list(strongly_connected_components(G)))


def _is_one_component(count: int) -> bool:
    """Tells whether a count of components is 1, and raises as NetworkX does if it is 0."""
    if count == 0:
        raise nx.NetworkXPointlessConcept("Connectivity is undefined without nodes.")
    return count == 1


def is_connected(G: Converted) -> bool:
    return _is_one_component(number_connected_components(G))


def is_strongly_connected(G: Converted) -> bool:
    return _is_one_component(number_strongly_connected_components(G))


weakly_connected_components = connected_components
number_weakly_connected_components = number_connected_components
is_weakly_connected = is_connected


def core_number(G: Converted) -> dict[Node, int]:
    if G.has_loops():
        raise nx.NetworkXNotImplemented("Input graph has self loops, for which NetworkX defines no core numbers.")
    decline(edges_in_both_directions=G.is_directed() and any(G.original.has_edge(b, a) for a, b in G.original.edges))
    return G.by_node(programs.core_number(G.graph()))


def _one_or_some(G: Converted, values: dict[Node, float], nodes: object) -> float | dict[Node, float]:
    """Returns the value of `nodes` if that is one node, and otherwise a dict for those that it picks."""
    return values[nodes] if nodes in G.original else G.picked(values, nodes)


def triangles(G: Converted, nodes: object = None) -> float | dict[Node, float]:
    decline(nodes_of_a_multigraph=G.is_multigraph() and nodes is not None)
    return _one_or_some(G, G.by_node(programs.triangles(G.graph())), nodes)


def clustering(G: Converted, nodes: object = None, weight: Weight = None) -> Any:
    decline(weight=weight is not None, directed_graphs=G.is_directed(), multigraphs=G.is_multigraph())
    return _one_or_some(G, G.by_node(programs.clustering(G.graph())), nodes)


def average_clustering(G: Converted, nodes: object = None, weight: Weight = None, count_zeros: bool = True) -> float:
    values: list[float] = [value for value in clustering(G, nodes, weight).values() if count_zeros or value]
    return sum(values) / len(values)


def greedy_color(G: Converted, strategy: object = "largest_first", interchange: bool = False) -> dict[Node, int]:
    known = strategy in ("largest_first", nx.coloring.strategy_largest_first)
    decline(that_strategy=not known, interchange=interchange, loops=G.has_loops(), directed_graphs=G.is_directed())
    return G.by_node(programs.greedy_color(G.graph(), shuffle=False))


def label_propagation_communities(G: Converted) -> Iterable[set[Node]]:
    decline(multigraphs=G.is_multigraph())
    communities = G.sets(programs.label_propagation(G.graph()))
    return dict(enumerate(communities)).values()  # NetworkX returns the values of a dict too.


def asyn_lpa_communities(G: Converted, weight: Weight = None, seed: random.Random | None = None) -> Iterator[set[Node]]:
    decline(directed_graphs=G.is_directed(), multigraphs=G.is_multigraph())
    column = None if weight is None else "weight"
    return iter(G.sets(programs.label_propagation(G.graph(weight), weight=column, seed=seed_from(seed))))


def louvain_communities(
    G: Converted,
    weight: Weight = "weight",
    resolution: float = 1,
    threshold: float = 1e-7,
    max_level: int | None = None,
    seed: random.Random | None = None,
) -> list[set[Node]]:
    decline(
        directed_graphs=G.is_directed(),
        max_level=max_level is not None,
        negative_numbers=min(resolution, threshold) < 0,
    )
    return G.sets(programs.louvain(G.graph(weight), "weight", resolution, threshold, seed=seed_from(seed)))


def leiden_communities(
    G: Converted,
    weight: Weight = "weight",
    resolution: float = 1,
    max_level: int | None = None,
    seed: random.Random | None = None,
) -> list[set[Node]]:
    decline(directed_graphs=G.is_directed(), max_level=max_level is not None, a_negative_resolution=resolution < 0)
    return G.sets(programs.leiden(G.graph(weight), "weight", resolution, seed=seed_from(seed)))


def simple_cycles(G: Converted, length_bound: int | None = None) -> Iterator[list[Node]]:
    decline(no_positive_length_bound=length_bound is None or length_bound < 1, multigraphs=G.is_multigraph())
    assert length_bound is not None
    cycles = programs.simple_cycles(G.graph(), length_bound).table("cycles").to_arrow()["vertices"]
    return ([G.nodes[id] for id in cycle] for cycle in cycles.to_pylist())


def maximal_independent_set(G: Converted, nodes: object = None, seed: random.Random | None = None) -> list[Node]:
    decline(nodes=nodes, loops=G.has_loops())
    return G.groups(programs.independent_set(G.graph(), seed=seed_from(seed))).get(True, [])


def minimum_spanning_tree(
    G: Converted, weight: Weight = "weight", algorithm: str = "kruskal", ignore_nan: bool = False
) -> nx.Graph:
    known = algorithm in ("kruskal", "prim", "boruvka", "borůvka")
    decline(that_algorithm=not known, directed_graphs=G.is_directed(), multigraphs=G.is_multigraph())
    edges = programs.spanning_forest(G.graph(weight, allow_negative=True)).graph.edges()
    ends = [(G.nodes[a], G.nodes[b]) for a, b in zip(edges["source"], edges["target"], strict=True)]
    forest = G.original.__class__()
    forest.graph.update(G.original.graph)
    forest.add_nodes_from(G.original.nodes(data=True))
    forest.add_edges_from((a, b, G.original[a][b]) for a, b in ends)
    return forest
