"""Seeded random multigraphs with loops and isolated vertices, in process and on actors."""

import math
import random

import networkx as nx
import numpy as np
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy, text_name
from vertexflow import programs

SHAPES = [(40, 110, True), (40, 110, False), (70, 80, True), (90, 60, False), (16, 150, True), (5, 0, True)]


@pytest.fixture(scope="module")
def loaded():
    return {}


@pytest.fixture
def pairs(here_and_on_actors, loaded):
    """Each graph with its twin. Loading on actors takes longer than a run does, so the tests share them."""
    workers = here_and_on_actors["workers"]
    if workers not in loaded:
        shapes = SHAPES[:3] + SHAPES[-1:] if workers else 3 * SHAPES
        twins = [messy(seed, *shape, name=text_name) for seed, shape in enumerate(shapes)]
        loaded[workers] = [(load(twin, **here_and_on_actors), twin) for twin in twins]
    return loaded[workers]


def simple(twin):
    plain = nx.Graph(twin)
    plain.remove_edges_from(list(nx.selfloop_edges(plain)))
    return plain


def named(groups):
    return {vertex: min(group) for group in groups for vertex in group}


def matrix_of(twin, weight):
    return nx.to_numpy_array(twin, sorted(twin), weight=weight)


def test_components(pairs):
    for graph, twin in pairs:
        assert column(programs.connected_components(graph)) == named(nx.connected_components(simple(twin)))
        strong = nx.strongly_connected_components(twin.to_directed())
        assert column(programs.strongly_connected_components(graph)) == named(strong)


def test_cores_triangles_and_clustering(pairs):
    for graph, twin in pairs:
        plain, arcs = simple(twin), twin.to_directed()
        assert column(programs.core_number(graph)) == nx.core_number(plain)
        assert column(programs.triangles(graph)) == nx.triangles(plain)
        for vertex, value in column(programs.clustering(graph)).items():
            around = list(plain[vertex])
            present = sum(arcs.has_edge(a, b) for a in around for b in around if a != b)
            assert value == pytest.approx(present / max(1, len(around) * (len(around) - 1)))


def test_searches_from_several_sources(pairs):
    sources = ["v0", "v21"]
    for graph, twin in pairs:
        depths = nx.multi_source_dijkstra_path_length(twin, sources, weight=lambda *_: 1)
        found = programs.bfs(graph, sources, parents=True, compile=True).to_pandas()
        assert found["depth"].dropna().to_dict() == depths
        for vertex, parent in found["parent"].dropna().items():
            assert twin.has_edge(parent, vertex) and depths[parent] + 1 == depths[vertex]

        distances = nx.multi_source_dijkstra_path_length(twin, sources)
        found = programs.shortest_paths(graph, sources, parents=True, compile=True).to_pandas()
        assert found["distance"].to_dict() == dict.fromkeys(twin, math.inf) | distances
        assert set(found["parent"].dropna().index) == set(distances) - set(sources)
        for vertex, parent in found["parent"].dropna().items():
            assert distances[vertex] - distances[parent] in [edge["weight"] for edge in twin[parent][vertex].values()]


def test_negative_weights_and_cycles(here_and_on_actors):
    twin, rng = messy(name=text_name), random.Random(0)
    heights = {vertex: rng.randrange(30) for vertex in twin}
    for tail, head, data in twin.edges(data=True):
        data["weight"] += heights[tail] - heights[head]  # which leaves each cycle's length as it was
    expected = dict.fromkeys(twin, math.inf) | nx.single_source_bellman_ford_path_length(twin, "v0")
    assert column(programs.shortest_paths(load(twin, **here_and_on_actors), "v0", compile=True)) == expected
    twin.add_edge("v0", "v0", weight=-1)
    with pytest.raises(vf.CycleError, match="negative cycle"):
        programs.shortest_paths(load(twin, **here_and_on_actors), "v0")


def test_betweenness_and_harmonic_closeness(pairs):
    for graph, twin in pairs:
        plain, some = nx.DiGraph(twin) if graph.directed else nx.Graph(twin), ["v7", "v14", "v0"]
        assert column(programs.betweenness_centrality(graph)) == pytest.approx(nx.betweenness_centrality(plain))
        assert column(programs.harmonic_centrality(graph)) == pytest.approx(nx.harmonic_centrality(plain))
        partial = nx.betweenness_centrality_subset(plain, some, list(plain))
        assert column(programs.betweenness_centrality(graph, some, normalized=False)) == pytest.approx(partial)
        partial = nx.harmonic_centrality(plain, sources=some)
        assert column(programs.harmonic_centrality(graph, some)) == pytest.approx(partial)


@pytest.mark.parametrize("function", [programs.betweenness_centrality, programs.harmonic_centrality])
def test_samples_estimate_the_whole(here_and_on_actors, function):
    twin = messy(0, 300, 900, directed=False)
    here = load(twin, workers=0, threads=1)
    exact, estimate = column(function(here)), column(function(load(twin, **here_and_on_actors), samples=100, seed=3))
    assert estimate == pytest.approx(column(function(here, samples=100, seed=3))) and estimate != exact
    assert sum(abs(estimate[vertex] - exact[vertex]) for vertex in twin) < 0.3 * sum(exact.values())


@pytest.mark.parametrize("weight", [None, "weight"])
def test_spectral_centralities(pairs, weight):
    options = {"weight": weight, "compile": True}
    for graph, twin in pairs[:2]:
        matrix = matrix_of(twin, weight)
        values, vectors = np.linalg.eig(matrix.T)
        principal, alpha = abs(vectors[:, values.real.argmax()]), 0.5 / values.real.max()
        scores = programs.eigenvector_centrality(graph, **options).to_pandas()["score"]
        assert scores.to_numpy() == pytest.approx(principal, abs=1e-5)

        walks = np.linalg.solve(np.eye(len(twin)) - alpha * matrix.T, np.ones(len(twin)))
        scores = programs.katz_centrality(graph, alpha, **options).to_pandas()["score"]
        assert scores.to_numpy() == pytest.approx(walks / np.linalg.norm(walks))

    graph, twin = pairs[0]
    left, _, right = map(abs, np.linalg.svd(matrix_of(twin, weight)))
    expected = np.stack([left[:, 0] / left[:, 0].sum(), right[0] / right[0].sum()], axis=1)
    assert programs.hits(graph, **options).to_pandas().to_numpy() == pytest.approx(expected, abs=1e-6)


def test_colors(pairs):
    for graph, twin in pairs:
        colors, plain = column(programs.greedy_color(graph, compile=True)), simple(twin)
        for vertex, color in colors.items():
            around = {colors[neighbor] for neighbor in plain[vertex]}
            assert color not in around and around >= set(range(color))


def test_layers(here_and_on_actors):
    twin = messy()
    with pytest.raises(vf.CycleError, match="cycle"):
        programs.topological_layers(load(twin, **here_and_on_actors))
    twin.remove_edges_from([(a, b, key) for a, b, key in twin.edges if a >= b])
    expected = {vertex: i for i, layer in enumerate(nx.topological_generations(twin)) for vertex in layer}
    assert column(programs.topological_layers(load(twin, **here_and_on_actors), compile=True)) == expected


def test_every_vertex_ends_with_a_commonest_label(pairs):
    for graph, twin in pairs:
        result = programs.label_propagation(graph)
        labels, votes = column(result), {vertex: [] for vertex in twin}
        for tail, head in twin.edges():
            votes[head].append(labels[tail])
            votes[tail] += [labels[head]] * (graph.directed or tail != head)
        assert result.converged
        assert all(heard.count(labels[v]) == max(map(heard.count, heard), default=0) for v, heard in votes.items())


@pytest.mark.parametrize(("weight", "resolution"), [(None, 1), ("weight", 1.5)])
def test_louvain_reports_its_modularity_and_is_near_networkxs(pairs, weight, resolution):
    for graph, twin in pairs:
        result = programs.louvain(graph, weight, resolution)
        groups = [set(ids) for ids in result.to_pandas().groupby("label").groups.values()]
        assert column(result) == named(groups)
        if graph.num_edges:
            plain = nx.MultiGraph(list(twin.edges(data=True)))
            plain.add_nodes_from(twin)
            ours, theirs = (
                nx.community.modularity(plain, communities, weight, resolution)
                for communities in (groups, nx.community.louvain_communities(plain, weight, resolution, seed=0))
            )
            assert result.aggregates["modularity"] == pytest.approx(ours, abs=1e-9) and ours > theirs - 0.05
