"""Calls each of the backend's functions beside NetworkX's own, and prints the names of those that agreed."""

import copy
import random
import sys
from collections import Counter

import networkx as nx
import pytest

rng, agreed = random.Random(0), set()


def scrambled(graph, weigh=rng.random):
    """With nodes of mixed types, and weights that leave no ties."""
    for *_, data in graph.edges(data=True):
        data["weight"] = weigh()
    return nx.relabel_nodes(graph, {node: [node, f"n{node}", (node, None)][node % 3] for node in graph})


def check(function, graph, *arguments, form=lambda answer: answer, close=False, **keywords):
    ours, theirs = (form(function(graph, *arguments, **keywords, backend=name)) for name in ("vertexflow", "networkx"))
    assert ours == (pytest.approx(theirs, abs=1e-7) if close else theirs), function.__name__
    agreed.add(function.__name__)


def sets(groups):
    return set(map(frozenset, groups))


def layers(groups):
    return list(map(set, groups))


plain, arrows = scrambled(nx.gnm_random_graph(40, 90, 1)), scrambled(nx.gnm_random_graph(40, 90, 2, directed=True))
multi = nx.MultiDiGraph(arrows)
multi.add_edges_from([(0, 0), *list(arrows.edges)[:9]])
acyclic, cliques = scrambled(nx.gn_graph(30, seed=1)), scrambled(nx.caveman_graph(4, 5), lambda: 1)

for graph in (plain, arrows, multi):
    check(nx.pagerank, graph, personalization={0: 1, "n1": 2, "stranger": 5}, tol=1e-10, max_iter=500, close=True)
    check(nx.hits, graph, form=lambda pair: [*pair[0].values(), *pair[1].values()], tol=1e-12, close=True)
    check(nx.betweenness_centrality, graph, close=True)
    check(nx.betweenness_centrality, graph, k=9, seed=1, normalized=False, close=True)
    check(nx.betweenness_centrality, graph, weight="weight", close=True)
    check(nx.closeness_centrality, graph, close=True)
    check(nx.closeness_centrality, graph, distance="weight", close=True)
    check(nx.dijkstra_path, graph, 0, list(nx.bfs_tree(graph, 0))[-1])
    check(nx.harmonic_centrality, graph, nbunch=[0, 3, "n4"], sources=[3, 6, 9], close=True)
    check(nx.single_source_shortest_path_length, graph, 0, cutoff=2)
    check(nx.single_source_shortest_path, graph, 0, form=lambda paths: {n: (p[0], len(p)) for n, p in paths.items()})
    check(nx.bfs_layers, graph, [0, 3], form=layers)
    for function in (nx.single_source_dijkstra_path, nx.single_source_dijkstra_path_length):
        check(function, graph, 0, cutoff=1.2)
    for function in (nx.multi_source_dijkstra_path, nx.multi_source_dijkstra_path_length):
        check(function, graph, {0, "n1"})
    check(nx.is_directed_acyclic_graph, graph)
for graph in (plain, arrows):
    check(nx.simple_cycles, graph, 4, form=lambda cycles: Counter(map(frozenset, cycles)))
    check(nx.katz_centrality, graph, weight="weight", tol=1e-10, close=True)
    check(nx.eigenvector_centrality, graph, weight="weight", tol=1e-10, max_iter=5000, close=True)

signed = scrambled(nx.gn_graph(30, seed=1).reverse(), lambda: rng.randint(-5, 5))
check(nx.single_source_bellman_ford_path_length, signed, 0)
check(nx.single_source_bellman_ford_path, signed, 0)
for graph in (signed, signed.to_undirected()):
    check(nx.negative_edge_cycle, graph)
check(nx.topological_generations, acyclic, form=layers)

for graph in (plain, cliques):
    check(nx.connected_components, graph, form=sets)
    for function in (nx.number_connected_components, nx.is_connected, nx.core_number, nx.triangles, nx.greedy_color):
        check(function, graph)
    for function in (nx.clustering, nx.average_clustering):
        check(function, graph, close=True)
for function in (nx.weakly_connected_components, nx.strongly_connected_components):
    check(function, multi, form=sets)
for kind in ("weakly", "strongly"):
    check(getattr(nx, f"number_{kind}_connected_components"), multi)
    check(getattr(nx, f"is_{kind}_connected"), multi)
check(nx.minimum_spanning_tree, plain, form=nx.to_dict_of_dicts)
check(nx.maximal_independent_set, cliques, form=len)
for name in ("label_propagation_communities", "asyn_lpa_communities", "louvain_communities"):
    check(getattr(nx.community, name), cliques, form=sets)
check(nx.community.asyn_lpa_communities, cliques, weight="weight", form=sets)
# NetworkX need not have a Leiden of its own.
assert sets(nx.community.leiden_communities(cliques, backend="vertexflow")) == sets(nx.connected_components(cliques))
agreed.add("leiden_communities")

for function, keywords in ((nx.pagerank, {"dangling": {0: 1}}), (nx.betweenness_centrality, {"endpoints": True})):
    with pytest.raises(NotImplementedError):
        function(plain, **keywords, backend="vertexflow")
with pytest.raises(NotImplementedError):
    nx.eigenvector_centrality(acyclic, backend="vertexflow")
twin = copy.deepcopy(plain)  # with the converted graph in its cache
twin.add_edge("far", "away")
check(nx.number_connected_components, twin)

assert "ray" not in sys.modules
print(*sorted(agreed))
