import networkx as nx
import numpy as np
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy, text_name
from vertexflow import programs


@pytest.mark.parametrize(
    ("edges", "personalization", "scores"),
    [
        (["pq"], None, [0.350877, 0.649123]),
        (["ab", "bc", "cd", "dc"], None, [0.0375, 0.069375, 0.4625, 0.430625]),
        (["st", "uv", "vu"], {"s": 1}, [0.540541, 0.459459, 0, 0]),
    ],
)
def test_known_scores(edges, personalization, scores):
    result = programs.pagerank(vf.from_edges(list(map(tuple, edges)), workers=0), personalization=personalization)
    assert list(column(result).values()) == pytest.approx(scores, abs=1e-6)


def test_the_tolerance_means_the_same_among_two_million_isolated_vertices():
    top = programs.pagerank(vf.from_edges([(0, 1), (1, 2)], vertices=np.arange(2_000_003), workers=0)).top(4)
    assert list(top.index) == [2, 1, 0, 3]
    assert list(top["score"] / top["score"][0]) == pytest.approx([2.5725, 1.85, 1, 1])


@pytest.mark.parametrize("weight", [None, "weight"])
@pytest.mark.parametrize("personalization", [None, {"v0": 1, "v7": 3}])
def test_against_networkx(here_and_on_actors, weight, personalization):
    twin = messy(name=text_name)
    result = programs.pagerank(
        load(twin, **here_and_on_actors), weight=weight, personalization=personalization, compile=True
    )
    expected = nx.pagerank(twin, weight=weight, personalization=personalization, tol=1e-14, max_iter=1000)
    assert column(result) == pytest.approx(expected, rel=1e-5, abs=1e-10)
