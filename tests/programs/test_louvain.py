"""Louvain's quality, and its one answer, both where a level is gathered and where it moves in batches."""

import math
import os
import signal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from vertexflow.programs.louvain import SMALL_LEVEL, Louvain

import vertexflow as vf
from tests.graphs import column, load, messy, text_name
from vertexflow import programs

both_ways = pytest.mark.parametrize("small_level", [SMALL_LEVEL, 0], ids=["gathered", "in-batches"])


def run(graph, small_level, resolution=1.0, **options):
    return graph.run(Louvain(weighted=True, resolution=resolution, tolerance=1e-5, small_level=small_level), **options)


def groups(result):
    return [set(ids) for ids in result.to_pandas().groupby("label").groups.values()]


def answer(result):
    return column(result), result.aggregates["modularity"]


def with_float_weights(directed=True):
    """Tenths make many sums that are equal, and that floats would round by their order."""
    twin = messy(3, 100, 400, directed, name=text_name)
    for *_, data in twin.edges(data=True):
        data["weight"] = data["weight"] % 4 / 10
    return twin


@both_ways
def test_pairs_merge_and_do_not_swap(here_and_on_two, small_level):
    for edges in ([(0, 1)], [(0, 2), (1, 3)], [(i, i + 200) for i in range(200)]):
        result = run(vf.from_edges(edges, directed=False, **here_and_on_two), small_level)
        assert groups(result) == [set(edge) for edge in edges]
        assert result.aggregates["modularity"] == pytest.approx(1 - 1 / len(edges))


@both_ways
@pytest.mark.parametrize(
    ("twin", "resolution"),
    [
        (nx.path_graph(4), 1),
        (nx.cycle_graph(100), 1),
        (nx.star_graph(200), 1),
        (nx.star_graph(200), 1.5),
        (nx.complete_graph(30), 1),
        (nx.complete_bipartite_graph(20, 20), 1),
        (nx.ring_of_cliques(30, 5), 1),
        (nx.convert_node_labels_to_integers(nx.grid_2d_graph(30, 30)), 1),
    ],
    ids=["path", "ring", "star", "star-1.5", "clique", "biclique", "cliques", "grid"],
)
def test_regular_graphs_score_as_in_networkx(twin, resolution, small_level):
    result = run(vf.from_edges(list(twin.edges), directed=False, workers=0), small_level, resolution)
    theirs = nx.community.louvain_communities(twin, resolution=resolution, seed=0)
    ours, theirs = (nx.community.modularity(twin, found, resolution=resolution) for found in (groups(result), theirs))
    assert result.aggregates["modularity"] == pytest.approx(ours, abs=1e-12) and ours > theirs - 0.01


@pytest.mark.parametrize("small_level", [SMALL_LEVEL, 500], ids=["gathered", "in-batches-first"])
@pytest.mark.parametrize("directed", [False, True])
def test_one_answer_on_any_layout(layout, small_level, directed):
    twin = with_float_weights(directed)
    expected, result = (run(load(twin, **options), small_level) for options in ({"workers": 0}, layout))
    assert answer(result) == answer(expected)
    plain = nx.MultiGraph(list(twin.edges(data=True)))
    plain.add_nodes_from(twin)
    assert result.aggregates["modularity"] == pytest.approx(nx.community.modularity(plain, groups(result)), abs=1e-12)


@pytest.mark.slow
def test_one_answer_on_a_graph_too_large_to_gather(warm):
    edges = vf.datasets.rmat_edges(14)
    edges["weight"] = np.random.default_rng(0).random(len(edges))
    assert 2 * len(edges) > SMALL_LEVEL
    first, *others = (
        answer(programs.louvain(vf.from_edges(edges.sample(frac=1), directed=False, **layout), "weight"))
        for layout in (
            {"workers": 0, "threads": 1},
            {"workers": 0, "threads": 3, "memory": "64MB"},
            {"workers": 3, "threads": 1, "partitioner": "fennel"},
            {"workers": 3, "threads": 1, "partitioner": "hdrf"},
        )
    )
    assert all(other == first for other in others)


@pytest.mark.slow
def test_one_answer_after_a_resume_a_lost_worker_and_a_resize(ray_cluster, tmp_path):
    twin = with_float_weights()
    expected = answer(run(load(twin, workers=0), 500))
    options = {"checkpoint": tmp_path, "checkpoint_every": 10}

    def interrupt(stats):
        if stats.superstep == 25:
            raise KeyboardInterrupt

    with load(twin, workers=2, threads=1) as graph:
        with pytest.raises(KeyboardInterrupt):
            run(graph, 500, on_superstep=interrupt, **options)
        resumed = run(load(twin, workers=0), 500, **options)
        assert resumed.resumed_from == 20 and answer(resumed) == expected

        result = run(graph, 500)
        os.kill(int(graph.layout["pid"][1]), signal.SIGKILL)
        with pytest.warns(vf.RecoveryWarning):
            assert answer(result) == expected
        graph.resize(3)
        assert answer(result) == expected


@pytest.mark.parametrize("scale", [2.0**-1070, 2.0**-30, 2.0**1019])
def test_the_scale_of_the_weights_changes_nothing(scale):
    edges = nx.to_pandas_edgelist(nx.karate_club_graph())
    expected, scaled = (
        answer(programs.louvain(vf.from_edges(rows, directed=False, workers=0), "weight"))
        for rows in (edges, edges.assign(weight=edges["weight"] * scale))
    )
    assert scaled == expected


def test_a_light_edge_still_joins_and_one_of_weight_zero_does_not():
    edges = pd.DataFrame({"source": [1, 3, 5], "target": [2, 4, 6], "weight": [1e300, 1e-300, 0]})
    assert groups(programs.louvain(vf.from_edges(edges, workers=0), "weight")) == [{1, 2}, {3, 4}, {5}, {6}]
    assert math.isclose(programs.louvain(vf.from_edges(edges[2:], workers=0), "weight").aggregates["modularity"], 0)
