"""Programs that pick vertices or edges, checked by what makes a pick right."""

import random

import networkx as nx
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy, text_name
from vertexflow import programs
from vertexflow.runtime import aggregates


@pytest.mark.parametrize("seed", range(3))
def test_the_independent_set_is_maximal(here_and_on_actors, seed):
    twin = messy(seed, name=text_name)
    result = programs.independent_set(load(twin, **here_and_on_actors), seed=seed, compile=True)
    chosen = {vertex for vertex, is_chosen in column(result).items() if is_chosen}
    assert all(a == b for a, b in twin.subgraph(chosen).edges())
    assert nx.is_dominating_set(twin.to_undirected(), chosen)


@pytest.mark.parametrize(("seed", "edges", "directed"), [(0, 110, True), (1, 30, True), (2, 200, False)])
def test_the_spanning_forest_is_as_light_as_kruskals(here_and_on_actors, seed, edges, directed):
    twin = messy(seed, edges=edges, directed=directed, name=text_name)
    result = programs.spanning_forest(load(twin, **here_and_on_actors), compile=True)
    kept = list(result.graph.edges().itertuples(index=False, name=None))
    expected = nx.minimum_spanning_tree(nx.MultiGraph(list(twin.edges(data=True))))
    assert all(weight in [data["weight"] for data in twin[a][b].values()] for a, b, weight in kept)
    assert (len(kept), sum(weight for *_, weight in kept)) == (expected.size(), expected.size("weight"))
    assert nx.is_forest(nx.MultiGraph([edge[:2] for edge in kept]))
    trees = column(result)
    assert all(trees[a] == trees[b] for a, b in twin.edges()) and len(set(trees.values())) == len(twin) - len(kept)


@pytest.mark.parametrize("directed", [True, False])
def test_the_matching_is_maximal(here_and_on_actors, directed):
    rng = random.Random(1)
    edges = [(rng.randrange(30), rng.randrange(25)) for _ in range(90)]
    graph = vf.from_edges(edges, bipartite=True, directed=directed, **here_and_on_actors)
    partners = programs.bipartite_matching(graph, compile=True).to_pandas()["partner"].dropna().to_dict()
    assert all(partners[partner] == vertex for vertex, partner in partners.items())
    twin = nx.Graph([((0, a), (1, b)) for a, b in edges])
    assert nx.is_maximal_matching(twin, {pair for pair in partners.items() if pair[0][0] == 0})


def test_a_matching_needs_two_sides():
    with pytest.raises(vf.InputError, match="bipartite=True"):
        programs.bipartite_matching(vf.from_edges([(1, 2)], workers=0))


def test_master_pays_nothing_for_the_keyed_aggregators_that_it_does_not_read(monkeypatch):
    converted, python_values = [], aggregates.python_values
    monkeypatch.setattr(aggregates, "python_values", lambda pairs: converted.extend(pairs) or python_values(pairs))
    forest = programs.spanning_forest(vf.from_networkx(nx.path_graph(500), workers=0))
    assert forest.graph.num_edges == 499 and forest.supersteps > 10 and not converted
