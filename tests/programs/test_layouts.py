"""Every library function gives one answer on any layout, up to the rounding of float sums."""

import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from vertexflow import programs

ARGUMENTS = {
    "als": {"rank": 2, "iterations": 3},
    "betweenness_centrality": {"samples": 9},
    "bfs": {"source": ["v0", "v5"], "parents": True},
    "closeness_centrality": {"samples": 9, "weight": "weight"},
    "label_propagation": {"weight": "weight"},
    "leiden": {"weight": "weight"},
    "simple_cycles": {"max_length": 3},
    "distance_oracle": {"landmarks": 5, "by": "betweenness"},
    "eigenvector_centrality": {"weight": "weight"},
    "harmonic_centrality": {"samples": 9},
    "hits": {"weight": "weight"},
    "katz_centrality": {"alpha": 0.05, "weight": "weight"},
    "louvain": {"weight": "weight"},
    "node2vec_walks": {"p": 0.5, "q": 2, "weight": "weight"},
    "pagerank": {"weight": "weight"},
    "shortest_paths": {"source": ["v0", "v5"], "parents": True},
}


def edges_for(name):
    """Returns edges with a hub, loops, repeats and many equal weights, or a torus, whose scores all tie."""
    rng = np.random.default_rng(0)
    ends = rng.integers(60, size=(2, 240)) * (rng.random((2, 240)) > 0.1)
    if name == "distance_oracle":
        cells = np.arange(49).reshape(7, 7)
        ends = np.array([np.tile(cells.ravel(), 2), np.append(np.roll(cells, 1, 0), np.roll(cells, 1, 1))])
    elif name == "topological_layers":
        ends = np.sort(ends[:, ends[0] != ends[1]], axis=0)
    source, target = np.char.add("v", ends.astype(str))
    return pd.DataFrame({"source": source, "target": target, "weight": rng.integers(4, size=len(source)) / 10})


def tables_of(name, edges, layout):
    graph = vf.from_edges(edges, bipartite=name in ("als", "bipartite_matching"), duplicates="keep", **layout)
    result = getattr(programs, name)(graph, seed=5, **ARGUMENTS.get(name, {}))
    if name == "distance_oracle":
        return [pd.DataFrame({"landmark": result.landmarks})]
    rows = result.to_pandas()
    if name == "als":
        rows = rows.explode("factors").astype(float)
    return [rows, result.graph.edges(), *result.tables.values()]


@pytest.mark.slow
@pytest.mark.parametrize("name", programs.__all__)
def test_one_answer(warm, name):
    edges = edges_for(name)
    expected = tables_of(name, edges, {"workers": 0, "threads": 1})
    for seed, layout in enumerate(
        [
            {"workers": 0, "threads": 2, "memory": "64MB"},
            {"workers": 3, "threads": 1, "partitioner": "hash"},
            {"workers": 3, "threads": 1, "partitioner": "hdrf"},
        ]
    ):
        found = tables_of(name, edges.sample(frac=1, random_state=seed), layout)
        for ours, theirs in zip(found, expected, strict=True):
            pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9, atol=1e-12)
