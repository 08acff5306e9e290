"""Leiden's communities are connected, and label propagation heeds weights and seeds."""

from collections import Counter

import networkx as nx
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy
from vertexflow import programs


def communities_of(result):
    return list(nx.utils.groups(column(result)).values())


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_leiden_reports_the_modularity_of_connected_communities(directed, weight, here_and_on_actors):
    twin = messy(1, vertices=200, edges=330, directed=directed)
    result = programs.leiden(load(twin, **here_and_on_actors), weight, resolution=1.2)
    undirected = nx.MultiGraph(list(twin.edges(data=True)))
    undirected.add_nodes_from(twin)
    communities = communities_of(result)
    assert all(nx.is_connected(undirected.subgraph(community)) for community in communities)
    assert set(column(result).values()) == set(map(min, communities))
    modularity = nx.community.modularity(undirected, communities, weight, 1.2)
    assert result.aggregates["modularity"] == pytest.approx(modularity)
    theirs = nx.community.louvain_communities(undirected, weight, 1.2, seed=0)
    assert modularity > nx.community.modularity(undirected, theirs, weight, 1.2) - 0.01


@pytest.mark.slow
def test_leiden_beats_louvain_on_enron(shared_data, here_and_on_actors):
    graph = vf.read(shared_data / "real" / "email-Enron.txt.gz", directed=False, **here_and_on_actors)
    result = programs.leiden(graph)
    assert result.aggregates["modularity"] >= programs.louvain(graph).aggregates["modularity"]
    twin = graph.to_networkx()
    assert all(nx.is_connected(twin.subgraph(community)) for community in communities_of(result))


def votes_at(twin, labels, vertex, weighted):
    votes = Counter()
    for a, b, weight in twin.edges(data="weight"):
        for own, other in ((a, b), (b, a)):
            if own == vertex and labels.get(other) is not None:
                votes[labels[other]] += weight if weighted else 1
    return votes


def test_weighted_votes_for_some_rounds(here_and_on_actors):
    twin = messy(2)
    labels = {vertex: vertex for vertex in twin}
    for _ in range(3):
        votes = {vertex: votes_at(twin, labels, vertex, weighted=True) for vertex in twin}
        labels = {v: min(own, key=lambda label: (-own[label], label), default=labels[v]) for v, own in votes.items()}
    assert column(programs.label_propagation(load(twin, **here_and_on_actors), 3, "weight")) == labels


@pytest.mark.parametrize(("weight", "names"), [(None, ("good", "bad")), ("weight", (7, -1))])
def test_seeds_keep_their_labels_and_the_others_settle(weight, names, here_and_on_actors):
    twin = messy(2)
    seeds = dict(zip(list(twin)[1:5], names * 2, strict=True))
    result = programs.label_propagation(load(twin, **here_and_on_actors), weight=weight, seeds=seeds)
    labels = result.to_pandas()["label"].dropna().to_dict()
    assert result.converged and labels.items() >= seeds.items()
    assert labels.keys() == {v for seed in seeds for v in nx.node_connected_component(twin.to_undirected(), seed)}
    for vertex in labels.keys() - seeds.keys():
        votes = votes_at(twin, labels, vertex, weighted=weight is not None)
        assert votes[labels[vertex]] == max(votes.values())
