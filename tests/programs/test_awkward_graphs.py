"""Small inputs of the kinds that graph libraries get wrong."""

import inspect
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from tests.graphs import column
from vertexflow import programs


def here(edges, **options):
    return vf.from_edges(edges, workers=0, **options)


def test_components_are_named_by_their_smallest_id(layout):
    graph = vf.from_edges([("oak", "yew"), ("elm", "fir"), ("ash", "elm")], **layout)
    assert list(column(programs.connected_components(graph)).values()) == ["ash", "ash", "ash", "oak", "oak"]
    assert set(column(programs.connected_components(vf.from_edges([(3, 1), (3, 2)], **layout))).values()) == {1}


def test_a_long_path_takes_few_supersteps(here_and_on_actors):
    ids = np.random.default_rng(0).permutation(4096)
    result = programs.connected_components(vf.from_edges({"a": ids[:-1], "b": ids[1:]}, **here_and_on_actors))
    assert set(column(result).values()) == {0}
    assert result.supersteps <= (3 * np.log2(len(ids)) if here_and_on_actors["workers"] else 1)


def test_a_chain_of_small_cycles_takes_few_rounds():
    edges = [(i, i + 1) for i in range(9999)] + [(i + 1, i) for i in range(0, 9999, 2)]
    result = programs.strongly_connected_components(here(edges))
    assert column(result) == {i: i - i % 2 for i in range(10_000)} and result.supersteps < 100


def test_a_search_down_a_long_path_works_only_at_its_frontier():
    result = programs.bfs(here({"a": np.arange(99_999), "b": np.arange(1, 100_000)}), 0)
    assert result.top(1)["depth"].to_dict() == {99_999: 99_999} and result.stats["active"][1:].max() == 1


def test_labels_that_would_swap_settle(here_and_on_actors):
    graph = vf.from_edges([(4, 9)], directed=False, **here_and_on_actors)
    assert column(programs.label_propagation(graph, 3)) == {4: 9, 9: 4}
    assert column(programs.label_propagation(graph, 0)) == {4: 4, 9: 9}
    result = programs.label_propagation(graph)
    assert result.converged and len(set(column(result).values())) == 1


def test_a_hub_with_many_leaves(here_and_on_actors):
    graph = vf.from_edges([(0, leaf) for leaf in range(1, 50_001)] + [(7, 9)], directed=False, **here_and_on_actors)
    assert {id: count for id, count in column(programs.triangles(graph)).items() if count} == {0: 1, 7: 1, 9: 1}


def test_a_triangle_with_a_loop_and_a_repeat():
    graph = here(list(map(tuple, ["ab", "bc", "ca", "aa", "ab"])), directed=False)
    for function, value in ((programs.triangles, 1), (programs.clustering, 1), (programs.core_number, 2)):
        assert column(function(graph)) == dict.fromkeys("abc", value)


@pytest.mark.parametrize("weights", [(8, 3), (3, 8), (math.inf, 3)])
def test_the_lighter_of_parallel_edges_counts(weights):
    assert column(programs.shortest_paths(here([("m", "n", weight) for weight in weights]), "m"))["n"] == 3


def test_weights_of_zero_make_no_circle_of_parents_and_a_result_can_be_searched_again():
    graph = here([("a", "b", 1), ("b", "c", 0), ("c", "d", 0), ("d", "b", 0)], directed=False)
    result = programs.shortest_paths(graph, "d", parents=True)
    assert result.to_pandas()["parent"].dropna().to_dict() == {"a": "b", "b": "d", "c": "d"}
    again, fresh = (programs.shortest_paths(g, "a", parents=True).to_pandas() for g in (result.graph, graph))
    assert again.equals(fresh)


def test_weights_of_very_different_sizes(here_and_on_actors):
    edges = vf.datasets.grid_edges(12)
    edges["weight"] = 10 ** np.random.default_rng(0).uniform(-200, 200, len(edges))
    expected = nx.single_source_dijkstra_path_length(nx.from_pandas_edgelist(edges, edge_attr=True), 0)
    assert column(programs.shortest_paths(vf.from_edges(edges, directed=False, **here_and_on_actors), 0)) == expected


def test_label_propagation_is_never_asynchronous():
    with pytest.raises(vf.ProgramError, match="depend on the partitions"):
        programs.label_propagation(here([(1, 2)]), mode="async")


def test_more_shortest_paths_than_a_float_holds():
    diamonds = [edge for i in range(0, 3300, 3) for j in (1, 2) for edge in ((i, i + j), (i + j, i + 3))]
    scores = column(programs.betweenness_centrality(here(diamonds), [0], normalized=False))
    assert (scores[3], scores[1]) == pytest.approx((3297, 3298 / 2))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: programs.shortest_paths(here([("m", "n", math.nan)]), "m"), "from 'm' to 'n'"),
        (lambda: programs.shortest_paths(here([(1, 2, 1), (2, 1, -2)]), 1), "negative cycle"),
        (lambda: programs.shortest_paths(here([(1, 2)]), [1, 9]), "9"),
        (lambda: programs.bfs(here([(1, 2)]), []), "at least one source"),
        (lambda: programs.louvain(here([(1, 2, -1)]), "weight"), "not negative"),
        (lambda: programs.katz_centrality(here([(1, 1)]), alpha=9), "without bound"),
        (lambda: programs.harmonic_centrality(here([(1, 2)]), [1], samples=1), "either"),
        (lambda: programs.topological_layers(here([(1, 2)], directed=False)), "directed"),
        (lambda: programs.als(here([(1, 2)])), "bipartite"),
    ],
)
def test_a_question_without_an_answer_is_an_error(call, words):
    with pytest.raises(vf.InputError, match=words):
        call()


WHOLE_GRAPH = [
    name
    for name in programs.__all__
    if name not in ("als", "bipartite_matching", "distance_oracle")
    and "source" not in inspect.signature(getattr(programs, name)).parameters
]


@pytest.mark.parametrize("name", WHOLE_GRAPH)
def test_a_graph_without_edges_has_a_row_for_each_vertex(name):
    for ids in ([1, 2, 3], []):
        graph = here(pd.DataFrame({"source": [], "target": []}, dtype="int64"), vertices=np.array(ids, np.int64))
        result = getattr(programs, name)(graph, **{"max_length": 3} if name == "simple_cycles" else {})
        assert list(result.to_pandas().index) == ids and not result.to_pandas().isna().any(axis=None)
        assert result.converged


@pytest.mark.parametrize("tail", [5, 200])
def test_distances_on_a_hub_with_a_tail(tail):
    edges = [(0, -leaf, 2) for leaf in range(1, 1000)] + [(i, i + 1, 3) for i in range(tail)]
    distances = column(programs.shortest_paths(here(edges, directed=False), -1))
    assert (distances[-2], distances[tail]) == (4, 2 + 3 * tail)
