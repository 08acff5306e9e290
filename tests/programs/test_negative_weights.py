"""Shortest paths where rounding could invent a negative cycle, or hide one."""

import math
import random
from fractions import Fraction

import networkx as nx
import pytest

import vertexflow as vf
from tests.graphs import column
from vertexflow import programs


def search(edges, source="s", **options):
    return programs.shortest_paths(vf.from_edges(edges, workers=0), source, **options)


def test_a_cycle_of_length_zero_is_not_negative(here_and_on_actors, compile):
    edges = [("s", "a", 0.3), ("a", "b", 2), ("b", "a", -2), ("b", "c", 1), ("s", "d", 1)]
    for rows in (edges[:3], edges):
        graph = vf.from_edges(rows, **here_and_on_actors)
        distances = programs.shortest_paths(graph, "s", compile=compile).to_pandas()
        assert list(distances) == ["distance"] and distances["distance"][["s", "a", "b"]].tolist() == [0, 0.3, 2.3]
    tree = programs.shortest_paths(graph, "s", parents=True, compile=compile).to_pandas()
    assert tree["parent"].dropna().to_dict() == {"a": "s", "b": "a", "c": "b", "d": "s"}
    assert tree["distance"].equals(distances["distance"])


@pytest.mark.parametrize("unit", ["1", "0.25", "0.1", "0.001", "1e-30", "1e30"])
@pytest.mark.parametrize("seed", range(5))
def test_many_cycles_of_length_zero_against_exact_fractions(seed, unit):
    rng = random.Random(seed)
    twin = nx.gnm_random_graph(40, 160, seed, directed=True)
    heights = [rng.randrange(1000) for _ in twin]
    for tail, head, data in twin.edges(data=True):
        data["weight"] = (rng.choice([0, 0, 7]) + heights[tail] - heights[head]) * Fraction(unit)
    edges = [(tail, head, float(weight)) for tail, head, weight in twin.edges(data="weight")]
    found = search(edges, 0, parents=True).to_pandas()

    exact = nx.single_source_bellman_ford_path_length(twin, 0)
    expected = {vertex: float(exact.get(vertex, math.inf)) for vertex in found.index}
    assert found["distance"].to_dict() == pytest.approx(expected, rel=0, abs=1e-10 * float(unit))
    tree = nx.DiGraph((parent, vertex) for vertex, parent in found["parent"].dropna().items())
    assert nx.is_arborescence(tree) and set(tree) == set(exact)
    tight = nx.DiGraph((a, b) for a, b, weight in twin.edges(exact, data="weight") if exact[a] + weight == exact[b])
    assert set(tree.edges) <= set(tight.edges)
    if unit in ("1", "0.25"):  # Sums of these are exact, so equal paths tie and the fewest edges win.
        assert nx.shortest_path_length(tree, 0) == nx.shortest_path_length(tight, 0)


@pytest.mark.parametrize(
    ("way_in", "there", "back"),
    [(1e17, 1, -2), (1e9, 1e-9, -2e-9), (0.3, 2, -2 - 1e-13), (0, 2**52, -(2**52) - 1), (1e-300, 1e-300, -2e-300)],
)
def test_a_slightly_negative_cycle_is_found(way_in, there, back):
    with pytest.raises(vf.CycleError):
        search([("s", "a", way_in), ("a", "b", there), ("b", "a", back)])


def test_a_source_may_be_nearer_to_another_and_an_infinite_edge_leads_nowhere():
    edges = [("s", "t", -1.0), ("t", "a", 0.0), ("a", "x", math.inf), ("x", "x", -1.0)]
    result = search(edges, ["s", "t"], parents=True)
    assert column(result) == {"s": 0, "t": -1, "a": -1, "x": math.inf}
    assert result.to_pandas()["parent"].dropna().to_dict() == {"t": "s", "a": "t"}
