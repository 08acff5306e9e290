"""The figures that come with the public graphs."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from vertexflow import programs

pytestmark = pytest.mark.slow

# The largest weak and strong components, the triangles and the mean clustering.
FIGURES = {
    "wiki-Vote.txt.gz": (7066, 1300, 608_389, 0.1409),
    "email-Enron.txt.gz": (33_696, 33_696, 727_044, 0.4970),
    "ca-GrQc.txt": (4158, 4158, 48_260, 0.5296),
    "p2p-Gnutella31.txt": (62_561, 14_149, 2024, 0.0055),
    "soc-sign-bitcoinotc.csv": (5875, 4709, 33_493, 0.1775),
    "rome99.gr": (3353, 3353, 132, 0.0303),
    "ml-latest-small/ratings.csv": (9737, 1, 0, 0),
}


def values(result):
    return result.to_pandas().iloc[:, 0]


@pytest.mark.parametrize("name", FIGURES)
def test_components_triangles_and_clustering(shared_data, here_and_slowly_on_two, name):
    graph = vf.read(shared_data / "real" / name, bipartite=name.startswith("ml-"), **here_and_slowly_on_two)
    assert FIGURES[name] == (
        values(programs.connected_components(graph)).value_counts().max(),
        values(programs.strongly_connected_components(graph)).value_counts().max(),
        values(programs.triangles(graph)).sum() / 3,
        round(values(programs.clustering(graph.simple())).mean(), 4),
    )


def test_distances_in_rome(shared_data, here_and_slowly_on_two):
    distances = values(programs.shortest_paths(vf.read(shared_data / "real/rome99.gr", **here_and_slowly_on_two), 1))
    assert (distances.max(), distances.sum()) == (69_102, 116_006_476)


@pytest.fixture(scope="module")
def enron(shared_data):
    twin = nx.read_edgelist(shared_data / "real/email-Enron.txt.gz", nodetype=int)
    return twin, nx.community.modularity(twin, nx.community.louvain_communities(twin, seed=0))


def test_louvain_and_cores_on_enron(shared_data, here_and_slowly_on_two, enron):
    twin, theirs = enron
    graph = vf.read(shared_data / "real/email-Enron.txt.gz", directed=False, **here_and_slowly_on_two)
    result = programs.louvain(graph)
    ours = nx.community.modularity(twin, result.to_pandas().groupby("label").groups.values())
    assert result.aggregates["modularity"] == pytest.approx(ours) and ours >= theirs - 0.01
    assert values(programs.core_number(graph)).to_dict() == nx.core_number(twin)


def test_als_beats_each_films_mean(shared_data, here_and_slowly_on_two):
    ratings = pd.read_csv(shared_data / "real/ml-latest-small/ratings.csv").drop(columns="timestamp")
    held = ratings.sample(frac=0.1, random_state=0)
    known = ratings.drop(held.index)
    graph = vf.from_edges(known, source="userId", target="movieId", bipartite=True, **here_and_slowly_on_two)
    fit = programs.als(graph, weight="rating", compile=True).to_pandas()

    held = held[held.movieId.isin(known.movieId)]
    users, films = fit.loc[0].loc[held.userId], fit.loc[1].loc[held.movieId]
    ours = users.bias.to_numpy() + films.bias.to_numpy() + (np.stack(users.factors) * np.stack(films.factors)).sum(1)
    means = held.movieId.map(known.groupby("movieId").rating.mean())
    assert np.square(ours - held.rating).mean() < 0.85 * np.square(means - held.rating).mean()
