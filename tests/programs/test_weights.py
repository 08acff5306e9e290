"""Weights at and beyond the ends of what a float holds."""

import math

import networkx as nx
import numpy as np
import pytest

import vertexflow as vf
from tests.graphs import column
from vertexflow import programs

NOT_NEGATIVE = ["pagerank", "hits", "eigenvector_centrality", "random_walks", "node2vec_walks", "louvain"]
REFUSED = [
    *((name, weight) for name in NOT_NEGATIVE for weight in (-1.0, -math.inf, math.inf, math.nan)),
    *(("katz_centrality", weight) for weight in (-math.inf, math.inf, math.nan)),
    ("spanning_forest", math.nan),
]


def triangle(*weights, **layout):
    edges = {"source": list("abc"), "target": list("bca"), "cost": weights}
    return vf.from_edges(edges, **layout or {"workers": 0})


@pytest.mark.parametrize(("name", "weight"), REFUSED)
def test_an_unusable_weight_is_named(name, weight):
    with pytest.raises(vf.InputError, match="from 'b' to 'c'"):
        getattr(programs, name)(triangle(1.0, weight, 2.0), weight="cost")


def test_a_weight_of_minus_infinity_has_no_shortest_path(here_and_on_actors):
    with pytest.raises(vf.InputError, match="from 'b' to 'c' has -inf"):
        programs.shortest_paths(triangle(1.0, -math.inf, math.inf, **here_and_on_actors), "a", "cost")


@pytest.mark.parametrize("rating", [-math.inf, math.inf, math.nan, 1e200])
def test_an_unusable_rating_is_named(here_and_on_actors, rating):
    graph = vf.from_edges([("ann", "tea", 5.0), ("bob", "gin", rating)], bipartite=True, **here_and_on_actors)
    with pytest.raises(vf.InputError, match=r"'bob'.* to .*'gin'"):
        programs.als(graph)


@pytest.mark.parametrize(("scale", "regularization"), [(1e12, 12.0), (1e90, 12.0), (1.0, 1e-300)])
def test_als_fits_ratings_that_dwarf_the_regularization(scale, regularization):
    ratings = [("ann", "tea", 5 * scale), ("bob", "tea", scale), ("ann", "gin", 2 * scale), ("eve", "gin", 4 * scale)]
    graph = vf.from_edges(ratings, bipartite=True, workers=0)
    fit = programs.als(graph, regularization=regularization).to_pandas()
    for user, item, rating in ratings:
        a, b = fit.loc[0, user], fit.loc[1, item]
        assert a.bias + b.bias + np.dot(a.factors, b.factors) == pytest.approx(rating)


@pytest.mark.parametrize("name", ["pagerank", "hits", "eigenvector_centrality"])
def test_the_scale_of_the_weights_changes_nothing_or_is_refused(name):
    function, weights = getattr(programs, name), np.array([1.0, 2.0, 1.5])
    expected = column(function(triangle(*weights), weight="cost"))
    for scale in (1e-250, 1e250):
        assert column(function(triangle(*weights * scale), weight="cost")) == pytest.approx(expected, abs=1e-6)
    for scale in (1e-320, 8e307):
        with pytest.raises(vf.InputError, match="divide them all by the largest"):
            function(triangle(*weights * scale), weight="cost")


def test_pagerank_refuses_a_vertex_whose_weights_it_cannot_divide_by():
    graph = triangle(1.0, 1e-320, 1.0)
    with pytest.raises(vf.InputError, match="drop the edges lighter than 1e-308"):
        programs.pagerank(graph, weight="cost")
    assert sum(
        column(programs.pagerank(graph.subgraph(edges="cost >= 1e-308"), weight="cost")).values()
    ) == pytest.approx(1)


@pytest.mark.parametrize(
    "weights",
    [(math.inf, -math.inf, 1.0), (2**60 + 2, 2**60 + 1, 2**60), (2**63 - 1, 2**63 - 2, 2**63 - 3), (-(2**63), 1, 0)],
)
def test_the_spanning_forest_orders_any_weights(weights):
    twin = nx.Graph()
    twin.add_weighted_edges_from(zip("abc", "bca", weights, strict=True))
    expected = sorted(weight for *_, weight in nx.minimum_spanning_tree(twin).edges(data="weight"))
    assert (
        sorted(programs.spanning_forest(triangle(*weights), "cost", compile=True).graph.edges()["weight"]) == expected
    )
