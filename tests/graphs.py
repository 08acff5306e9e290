"""Small graphs for tests, each with its NetworkX twin."""

import random

import networkx as nx
import pandas as pd

import vertexflow as vf


def messy(seed=0, vertices=40, edges=110, directed=True, name=lambda i: 3 * i - 20):
    """A multigraph with a hub, loops, parallel edges and isolated vertices."""
    rng = random.Random(seed)
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.add_nodes_from(map(name, range(vertices)))
    linked = max(1, vertices - 4)
    for _ in range(edges):
        ends = [name(rng.randrange(linked)), name(0 if rng.random() < 0.15 else rng.randrange(linked))]
        rng.shuffle(ends)
        for _ in range(1 + (rng.random() < 0.1)):
            graph.add_edge(*ends, weight=rng.randint(1, 9))
    return graph


def load(graph, **options):
    """Through `from_edges`, with the rows shuffled."""
    rows = [(*ends, data["weight"]) for *ends, data in graph.edges(data=True)]
    frame = pd.DataFrame(rows, columns=["source", "target", "weight"]).sample(frac=1)
    return vf.from_edges(frame, vertices=list(graph), directed=graph.is_directed(), duplicates="keep", **options)


def column(result, name=None):
    frame = result.to_pandas()
    return frame[name or frame.columns[0]].to_dict()


def text_name(i):
    return f"v{i * 7 % 101}"
