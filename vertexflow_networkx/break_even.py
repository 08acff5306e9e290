"""Tells whether the backend would answer a call sooner than NetworkX's own code.

The figures are rough CPU times on random graphs with five edges for each node. A call costs the backend 5 to 10 ms
however small the graph is. Converting costs 0.7 µs for each edge, or 2 with weights, and checking that a conversion
is still current costs 0.2, or 1.
"""

import math
from collections.abc import Mapping, Sequence, Sized
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import networkx as nx


class BreakEven(NamedTuple):
    """These are the numbers of edges from which the backend is the faster."""

    unconverted: float
    converted: float  # for a graph whose conversion is in NetworkX's cache


# NetworkX takes 0.2 to 0.6 µs for each edge, which is less than converting it.
TRAVERSAL = BreakEven(unconverted=math.inf, converted=100_000)
# It takes 1 to 3 µs, and more once the graph has outgrown the processor's cache.
FEW_PASSES = BreakEven(unconverted=100_000, converted=20_000)
# It takes 5 to 30 µs.
MANY_PASSES = BreakEven(unconverted=10_000, converted=2_000)
# It takes 0.15 to 0.5 µs for each edge and source, so here an edge counts once for each source.
SEARCH_FROM_EACH = BreakEven(unconverted=100_000, converted=30_000)
# Building the answer out of Python's objects takes the backend longer than the whole call takes NetworkX.
LARGE_ANSWER = BreakEven(unconverted=math.inf, converted=math.inf)

LEAST_SOURCES = 8  # NetworkX has searched from fewer before the graph is converted

BREAK_EVEN = {
    "asyn_lpa_communities": MANY_PASSES,
    "average_clustering": MANY_PASSES,
    "betweenness_centrality": SEARCH_FROM_EACH,
    "bfs_layers": TRAVERSAL,
    "closeness_centrality": SEARCH_FROM_EACH,
    "clustering": MANY_PASSES,
    "connected_components": TRAVERSAL,
    "core_number": FEW_PASSES,
    "dijkstra_path": TRAVERSAL,
    "eigenvector_centrality": MANY_PASSES,
    "greedy_color": TRAVERSAL,
    "harmonic_centrality": SEARCH_FROM_EACH,
    "hits": FEW_PASSES,
    "is_connected": TRAVERSAL,
    "is_directed_acyclic_graph": TRAVERSAL,
    "is_strongly_connected": TRAVERSAL,
    "is_weakly_connected": TRAVERSAL,
    "katz_centrality": MANY_PASSES,
    "label_propagation_communities": MANY_PASSES,
    "leiden_communities": MANY_PASSES,
    "louvain_communities": MANY_PASSES,
    "maximal_independent_set": FEW_PASSES,
    "minimum_spanning_tree": LARGE_ANSWER,
    "multi_source_dijkstra_path": FEW_PASSES,
    "multi_source_dijkstra_path_length": FEW_PASSES,
    "negative_edge_cycle": FEW_PASSES,
    "number_connected_components": TRAVERSAL,
    "number_strongly_connected_components": FEW_PASSES,
    "number_weakly_connected_components": TRAVERSAL,
    "pagerank": FEW_PASSES,
    "simple_cycles": MANY_PASSES,
    "single_source_bellman_ford_path": FEW_PASSES,
    "single_source_bellman_ford_path_length": FEW_PASSES,
    "single_source_dijkstra_path": FEW_PASSES,
    "single_source_dijkstra_path_length": FEW_PASSES,
    "single_source_shortest_path": LARGE_ANSWER,
    "single_source_shortest_path_length": TRAVERSAL,
    "strongly_connected_components": FEW_PASSES,
    "topological_generations": TRAVERSAL,
    "triangles": FEW_PASSES,
    "weakly_connected_components": TRAVERSAL,
}
"""Has every function that the backend offers."""


class Parameter(NamedTuple):
    """This is a parameter of one of NetworkX's functions, whose default is None."""

    name: str
    position: int

    def given(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> object:
        """Returns its value in a call."""
        return arguments[self.position] if self.position < len(arguments) else keywords.get(self.name)


GRAPH = Parameter("G", 0)
# With one of these NetworkX visits only a part of the graph, where the backend still reads all of it.
NARROWED_BY = {
    "average_clustering": Parameter("nodes", 1),
    "closeness_centrality": Parameter("u", 1),
    "clustering": Parameter("nodes", 1),
    "harmonic_centrality": Parameter("nbunch", 1),
    "multi_source_dijkstra_path": Parameter("cutoff", 2),
    "multi_source_dijkstra_path_length": Parameter("cutoff", 2),
    "single_source_dijkstra_path": Parameter("cutoff", 2),
    "single_source_dijkstra_path_length": Parameter("cutoff", 2),
    "single_source_shortest_path_length": Parameter("cutoff", 2),
    "triangles": Parameter("nodes", 1),
}
SOURCES = {
    "betweenness_centrality": Parameter("k", 1),
    "closeness_centrality": Parameter("u", 1),
    "harmonic_centrality": Parameter("sources", 3),
}


def should_run(name: str, arguments: Sequence[object], keywords: Mapping[str, object]) -> bool | str:
    """Returns True if the backend should take a call, and otherwise the reason why not, which NetworkX logs."""
    graph: nx.Graph = GRAPH.given(arguments, keywords)
    if getattr(graph, "__networkx_backend__", None) == "vertexflow":
        return True
    if name in NARROWED_BY and NARROWED_BY[name].given(arguments, keywords) is not None:
        return f"with {NARROWED_BY[name].name}, NetworkX visits only a part of the graph"
    least = BREAK_EVEN[name].converted if _is_cached(graph) else BREAK_EVEN[name].unconverted
    if least == math.inf:
        return "NetworkX is the faster at any size"
    if name in SOURCES:
        sources = _count_sources(graph, SOURCES[name].given(arguments, keywords))
        if sources < LEAST_SOURCES:
            return f"NetworkX is the faster from fewer than {LEAST_SOURCES} sources"
        least /= sources
    return _count_edges(graph) >= least or f"NetworkX is the faster below {math.ceil(least):,} edges"


def _is_cached(graph: "nx.Graph") -> bool:
    """Tells whether NetworkX keeps the backend's form of a graph from an earlier call."""
    cache = getattr(graph, "__networkx_cache__", None) or {}
    return bool(cache.get("backends", {}).get("vertexflow"))


def _count_sources(graph: "nx.Graph", given: object) -> int:
    """Returns how many sources an argument asks for. An iterator counts as one, since counting would use it up."""
    if given is None:
        return len(graph)
    if isinstance(given, Sized):
        return len(given)
    return given.__index__() if hasattr(given, "__index__") else 1


def _count_edges(graph: "nx.Graph") -> int:
    """Returns about how many pairs of nodes have an edge, in far less time than `number_of_edges` takes."""
    arcs = sum(len(neighbors) for _, neighbors in graph.adjacency())
    return arcs if graph.is_directed() else arcs // 2
