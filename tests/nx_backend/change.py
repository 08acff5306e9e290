"""Changes graphs in the ways that NetworkX's cache does not notice, and compares the backend's next answers."""

import copy
import random
from unittest import mock

import networkx as nx
import pytest

from vertexflow.nx_backend import conversion

nx.config.warnings_to_ignore.add("cache")
rng = random.Random(0)


def check(graph):
    for function, arguments in ((nx.single_source_dijkstra_path_length, [0]), (nx.pagerank, [0.85, None, 500, 1e-11])):
        ours, theirs = (function(graph, *arguments, backend=name) for name in ("vertexflow", "networkx"))
        assert ours == pytest.approx(theirs, abs=1e-7)


def some_edge(graph):
    return rng.choice([edge for edge in graph.edges if 0 in edge[:2]])


for kind in (nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph):
    graph = kind()
    graph.add_weighted_edges_from((a, b, rng.randint(1, 9)) for a in range(8) for b in range(8) if a != b)
    hidden = set()
    views = [graph.subgraph(range(7)), nx.subgraph_view(graph, filter_node=lambda node, out=hidden: node not in out)]
    views += [graph.reverse(copy=False)] if graph.is_directed() else [graph.to_directed(as_view=True)]
    changes = [
        lambda graph: None,
        lambda graph: graph.edges[some_edge(graph)].update(weight=0.25),
        lambda graph: graph.edges[some_edge(graph)].clear(),
        lambda graph: graph.remove_edge(*some_edge(graph)),
        lambda graph: graph.add_edge(0, 1, weight=2),  # in a multigraph, beside those that it has
        lambda graph, hidden=hidden: hidden.add(3),
        lambda graph: graph.remove_node(5),
        lambda graph: graph.add_node("new"),
    ]
    for change in changes:
        change(graph)
        for each in (graph, *views):
            check(each)
    twin = copy.deepcopy(graph)
    twin.edges[some_edge(twin)]["weight"] = 0.125
    check(twin)

path = nx.path_graph(3)
nx.set_edge_attributes(path, 1, "weight")
with mock.patch.object(conversion, "from_edges", wraps=conversion.from_edges) as loads:
    for _ in range(3):
        assert type(nx.single_source_dijkstra_path_length(path, 0, backend="vertexflow")[2]) is int
    assert loads.call_count == 1  # a graph that has not changed is not loaded again
path[0][1]["weight"] = 1.0
assert type(nx.single_source_dijkstra_path_length(path, 0, backend="vertexflow")[2]) is float
path[0][1]["weight"] = -1
for _ in range(2):
    with pytest.raises(NotImplementedError):
        nx.single_source_dijkstra_path_length(path, 0, backend="vertexflow")

components = nx.connected_components(path, backend="vertexflow")
path.remove_edge(0, 1)
assert list(components) == [{0}, {1, 2}]
