"""NetworkX's searches, shortest paths and topological layers."""

import math
from collections.abc import Iterator
from typing import Any

import networkx as nx

from vertexflow.errors import CycleError
from vertexflow.result import Result

from .conversion import Converted
from .library import programs

__all__ = [
    "bfs_layers",
    "is_directed_acyclic_graph",
    "multi_source_dijkstra_path",
    "multi_source_dijkstra_path_length",
    "negative_edge_cycle",
    "single_source_bellman_ford_path",
    "single_source_bellman_ford_path_length",
    "single_source_dijkstra_path",
    "single_source_dijkstra_path_length",
    "single_source_shortest_path",
    "single_source_shortest_path_length",
    "topological_generations",
]


def _ids(G: Converted, sources: Any, error: Any = nx.NodeNotFound) -> Any:
    sources = list(sources)
    for source in sources:
        if source not in G.original:
            raise error(f"The node {source} is not in the graph.")
    return [G.ids[source] for source in sources]


def _search(G: Converted, source: Any, cutoff: float | None, parents: bool) -> Result:
    depth = None if cutoff is None or cutoff >= len(G) else max(0, math.ceil(cutoff))
    return programs.bfs(G.graph(), _ids(G, [source]), depth, parents)


def _relax(G: Converted, sources: Any, weight: Any, parents: bool, negative: bool = False) -> Result:
    if not (ids := _ids(G, sources)):
        raise ValueError("there must be at least one source")
    try:
        return programs.shortest_paths(G.graph(weight, negative), ids, parents=parents)
    except CycleError as error:
        raise nx.NetworkXUnbounded("The source reaches a negative cycle.") from error


def _lengths(G: Converted, result: Result, weight: Any = None, cutoff: float | None = None) -> dict[Any, Any]:
    """Of the nodes in reach, nearest first, and as ints if the weights are."""
    number = int if weight is None or G.weights(weight).dtype.kind == "i" else float
    limit = math.inf if cutoff is None else max(cutoff, 0)
    reached = [(node, far) for node, far in G.by_node(result).items() if far not in (None, math.inf) and far <= limit]
    return {node: number(far) for node, far in sorted(reached, key=lambda pair: pair[1])}


def _paths(G: Converted, result: Result, weight: Any = None, cutoff: float | None = None) -> dict[Any, list[Any]]:
    parents, lengths = G.by_node(result, "parent"), _lengths(G, result, weight, cutoff)
    paths: dict[Any, list[Any]] = {}
    for node in lengths:
        chain = [node]  # more than its parent may be missing, where weights are 0 or negative
        while chain[-1] not in paths and parents[chain[-1]] is not None:
            chain.append(G.nodes[parents[chain[-1]]])
        path = paths.setdefault(chain[-1], [chain[-1]])
        for step in reversed(chain[:-1]):
            path = paths[step] = [*path, step]
    return {node: paths[node] for node in lengths}


def single_source_shortest_path_length(G: Converted, source: Any, cutoff: float | None = None) -> Any:
    return _lengths(G, _search(G, source, cutoff, False))


def single_source_shortest_path(G: Converted, source: Any, cutoff: float | None = None) -> Any:
    return _paths(G, _search(G, source, cutoff, True))


def bfs_layers(G: Converted, sources: Any) -> Iterator[list[Any]]:
    if ids := _ids(G, [sources] if sources in G.original else sources, nx.NetworkXError):
        layers = G.groups(programs.bfs(G.graph(), ids))
        yield from (layers[depth] for depth in range(len(layers.keys() - {None})))


def multi_source_dijkstra_path_length(G: Converted, sources: Any, cutoff: Any = None, weight: Any = "weight") -> Any:
    return _lengths(G, _relax(G, sources, weight, False), weight, cutoff)


def multi_source_dijkstra_path(G: Converted, sources: Any, cutoff: Any = None, weight: Any = "weight") -> Any:
    return _paths(G, _relax(G, sources, weight, True), weight, cutoff)


def single_source_dijkstra_path_length(G: Converted, source: Any, cutoff: Any = None, weight: Any = "weight") -> Any:
    return multi_source_dijkstra_path_length(G, [source], cutoff, weight)


def single_source_dijkstra_path(G: Converted, source: Any, cutoff: Any = None, weight: Any = "weight") -> Any:
    return multi_source_dijkstra_path(G, [source], cutoff, weight)


def single_source_bellman_ford_path_length(G: Converted, source: Any, weight: Any = "weight") -> Any:
    return _lengths(G, _relax(G, [source], weight, False, negative=True), weight)


def single_source_bellman_ford_path(G: Converted, source: Any, weight: Any = "weight") -> Any:
    return _paths(G, _relax(G, [source], weight, True, negative=True), weight)


def negative_edge_cycle(G: Converted, weight: Any = "weight", heuristic: bool = True) -> bool:
    try:
        if G:
            _relax(G, G.nodes, weight, False, negative=True)
    except nx.NetworkXUnbounded:
        return True
    return False


def topological_generations(G: Converted) -> Iterator[list[Any]]:
    if not G.is_directed():
        raise nx.NetworkXError("An undirected graph has no topological order.")
    try:
        layers = G.groups(programs.topological_layers(G.graph()))
    except CycleError as error:
        raise nx.NetworkXUnfeasible("The graph has a cycle.") from error
    yield from (layers[layer] for layer in range(len(layers)))


def is_directed_acyclic_graph(G: Converted) -> bool:
    try:
        return G.is_directed() and programs.topological_layers(G.graph()).converged
    except CycleError:
        return False
