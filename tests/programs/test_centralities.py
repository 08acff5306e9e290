"""Estimates from samples, and iterations that must not claim a limit that they have not reached."""

import re

import networkx as nx
import numpy as np
import pytest

import vertexflow as vf
from tests.graphs import column
from vertexflow import programs


def here(edges, **options):
    return vf.from_edges(edges, workers=0, **options)


@pytest.mark.parametrize("samples", [1, 2, 5, 6, 99])
def test_any_sample_of_a_star_gives_its_hub_the_exact_score(here_and_on_actors, samples):
    star = vf.from_edges([(0, leaf) for leaf in range(1, 6)], directed=False, **here_and_on_actors)
    for seed in range(4):
        options = {"samples": samples, "seed": seed}
        assert list(column(programs.betweenness_centrality(star, **options)).values()) == pytest.approx([1] + [0] * 5)
        assert column(programs.betweenness_centrality(star, normalized=False, **options))[0] == pytest.approx(10)
        assert column(programs.harmonic_centrality(star, **options))[0] == pytest.approx(5)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("normalized", [False, True])
def test_sampled_betweenness_is_networkxs_for_one_of_the_samples(directed, normalized):
    twin = nx.gnm_random_graph(6, 11 if directed else 7, seed=2, directed=directed)
    theirs = [nx.betweenness_centrality(twin, 3, normalized, seed=seed) for seed in range(200)]
    graph = vf.from_networkx(twin, workers=0)
    for seed in range(5):
        ours = column(programs.betweenness_centrality(graph, samples=3, normalized=normalized, seed=seed))
        assert pytest.approx(ours) in theirs


def test_a_graph_without_a_cycle_has_no_eigenvector_centrality(here_and_on_actors):
    path = vf.from_edges([(1, 2), (2, 3)], **here_and_on_actors)
    with pytest.raises(vf.InputError, match="the graph has no cycle"):
        programs.eigenvector_centrality(path)
    assert programs.katz_centrality(path).converged and programs.pagerank(path).converged

    ring = vf.from_edges([(1, 2, 1), (2, 3, 1), (3, 1, 0)], **here_and_on_actors)
    assert list(column(programs.eigenvector_centrality(ring)).values()) == pytest.approx([3**-0.5] * 3)
    with pytest.raises(vf.InputError, match="no cycle of weights above 0"):
        programs.eigenvector_centrality(ring, weight="weight")


@pytest.mark.parametrize(
    ("function", "edges"),
    [
        (programs.eigenvector_centrality, [(1, 1, 1), (1, 2, 1), (2, 2, 1)]),  # The error falls as 1 over the steps.
        (programs.eigenvector_centrality, [(1, 2, 1e9), (2, 3, 1), (3, 2, 1)]),
        (programs.eigenvector_centrality, [(1, 1, 1), (2, 2, 1 + 1e-8)]),
        (programs.hits, [(1, 2, 1), (3, 4, 1 + 1e-9)]),
    ],
)
def test_an_iteration_that_only_crawls_has_not_converged(function, edges):
    with pytest.warns(vf.ConvergenceWarning):
        assert not function(here(edges), weight="weight").converged


@pytest.mark.parametrize("alpha", [1.0, 1.0001])
def test_katz_never_converges_on_a_sum_that_grows_slowly(alpha):
    with pytest.warns(vf.ConvergenceWarning):
        assert not programs.katz_centrality(here([(1, 2), (2, 1)]), alpha, tolerance=0.01, max_supersteps=500).converged


@pytest.mark.parametrize("weight", [None, "weight"])
def test_katz_names_an_alpha_that_works(here_and_on_actors, weight):
    twin = nx.les_miserables_graph()
    graph = vf.from_networkx(twin, **here_and_on_actors)
    with pytest.raises(vf.DivergenceError) as caught:
        programs.katz_centrality(graph, weight=weight)
    alpha = float(re.search(r"alpha=(\S+)", str(caught.value))[1])
    expected = nx.katz_centrality_numpy(twin, alpha, weight=weight)
    assert column(programs.katz_centrality(graph, alpha, weight=weight)) == pytest.approx(expected)


@pytest.mark.parametrize("beta", [1e-200, 1e200, -3.0])
def test_normalized_katz_scores_do_not_depend_on_the_size_of_beta(beta):
    scores = column(programs.katz_centrality(here([(1, 2), (2, 3)]), 0.5, beta))
    walks = np.array([1, 1.5, 1.75])
    assert list(scores.values()) == pytest.approx(np.sign(beta) * walks / np.linalg.norm(walks))
