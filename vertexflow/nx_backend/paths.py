"""NetworkX's searches, shortest paths and topological layers."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import networkx as nx

from vertexflow.errors import CycleError
from vertexflow.result import Result

from .conversion import Converted, Node, Weight
from .library import programs

__all__ = [
    "bfs_layers",
    "dijkstra_path",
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


def _ids(G: Converted, sources: Iterable[Node], error: type[Exception] = nx.NodeNotFound) -> list[int]:
    """Returns the ids of the sources, and raises `error` for one that is not in the graph."""
    sources = list(sources)
    for source in sources:
        if source not in G.original:
            raise error(f"The node {source} is not in the graph.")
    return [G.ids[source] for source in sources]


def _bfs(G: Converted, source: Node, cutoff: float | None, parents: bool) -> Result:
    """Runs a breadth-first search from a node, to the depth `cutoff`."""
    depth = None if cutoff is None or cutoff >= len(G) else max(0, math.ceil(cutoff))
    return programs.bfs(G.graph(), _ids(G, [source]), depth, parents)


def _shortest_paths(
    G: Converted, sources: Iterable[Node], weight: Weight, parents: bool, allow_negative: bool = False
) -> Result:
    """Runs a weighted search from the sources, and raises NetworkX's error for a negative cycle."""
    if not (ids := _ids(G, sources)):
        raise ValueError("there must be at least one source")
    try:
        return programs.shortest_paths(G.graph(weight, allow_negative), ids, parents=parents)
    except CycleError as error:
        raise nx.NetworkXUnbounded("The source reaches a negative cycle.") from error


def _lengths(G: Converted, result: Result, weight: Weight = None, cutoff: float | None = None) -> dict[Node, float]:
    """Returns the distances of the nodes in reach, nearest first. They are ints if the weights are."""
    number = int if weight is None or G.weights(weight).dtype.kind == "i" else float
    limit = math.inf if cutoff is None else max(cutoff, 0)
    reached = [(node, far) for node, far in G.by_node(result).items() if far not in (None, math.inf) and far <= limit]
    return {node: number(far) for node, far in sorted(reached, key=lambda pair: pair[1])}


def _paths(G: Converted, result: Result, weight: Weight = None, cutoff: float | None = None) -> dict[Node, list[Node]]:
    """Returns a path to each node in reach, nearest first, by following the result's parents."""
    parents, lengths = G.by_node(result, "parent"), _lengths(G, result, weight, cutoff)
    paths: dict[Node, list[Node]] = {}
    for node in lengths:
        # Where weights are 0 or negative, a node may come before its ancestors, whose paths are then made with it.
        chain = [node]
        while chain[-1] not in paths and parents[chain[-1]] is not None:
            chain.append(G.nodes[parents[chain[-1]]])
        path = paths.setdefault(chain[-1], [chain[-1]])
        for step in reversed(chain[:-1]):
            path = paths[step] = [*path, step]
    return {node: paths[node] for node in lengths}


def single_source_shortest_path_length(G: Converted, source: Node, cutoff: float | None = None) -> dict[Node, float]:
    return _lengths(G, _bfs(G, source, cutoff, parents=False))


def single_source_shortest_path(G: Converted, source: Node, cutoff: float | None = None) -> dict[Node, list[Node]]:
    return _paths(G, _bfs(G, source, cutoff, parents=True))


def bfs_layers(G: Converted, sources: Any) -> Iterator[list[Node]]:
    if ids := _ids(G, [sources] if sources in G.original else sources, nx.NetworkXError):
        layers = G.groups(programs.bfs(G.graph(), ids))
        yield from (layers[depth] for depth in range(len(layers.keys() - {None})))


def multi_source_dijkstra_path_length(
    G: Converted, sources: Iterable[Node], cutoff: float | None = None, weight: Weight = "weight"
) -> dict[Node, float]:
    return _lengths(G, _shortest_paths(G, sources, weight, parents=False), weight, cutoff)


def multi_source_dijkstra_path(
    G: Converted, sources: Iterable[Node], cutoff: float | None = None, weight: Weight = "weight"
) -> dict[Node, list[Node]]:
    return _paths(G, _shortest_paths(G, sources, weight, parents=True), weight, cutoff)


def single_source_dijkstra_path_length(
    G: Converted, source: Node, cutoff: float | None = None, weight: Weight = "weight"
) -> dict[Node, float]:
    return multi_source_dijkstra_path_length(G, [source], cutoff, weight)


def single_source_dijkstra_path(
    G: Converted, source: Node, cutoff: float | None = None, weight: Weight = "weight"
) -> dict[Node, list[Node]]:
    return multi_source_dijkstra_path(G, [source], cutoff, weight)


def dijkstra_path(G: Converted, source: Node, target: Node, weight: Weight = "weight") -> list[Node]:
    [start], end = _ids(G, [source]), G.ids.get(target)
    ids = None if end is None else G.graph(weight).path(start, end, weight="weight")
    if ids is None:
        raise nx.NetworkXNoPath(f"There is no path from {source} to {target}.")
    return [G.nodes[id] for id in ids]


def single_source_bellman_ford_path_length(G: Converted, source: Node, weight: Weight = "weight") -> dict[Node, float]:
    return _lengths(G, _shortest_paths(G, [source], weight, parents=False, allow_negative=True), weight)


def single_source_bellman_ford_path(G: Converted, source: Node, weight: Weight = "weight") -> dict[Node, list[Node]]:
    return _paths(G, _shortest_paths(G, [source], weight, parents=True, allow_negative=True), weight)


def negative_edge_cycle(G: Converted, weight: Weight = "weight", heuristic: bool = True) -> bool:
    try:
        if G:
            _shortest_paths(G, G.nodes, weight, parents=False, allow_negative=True)
    except nx.NetworkXUnbounded:
        return True
    return False


def topological_generations(G: Converted) -> Iterator[list[Node]]:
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
