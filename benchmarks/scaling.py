"""Counts what each worker holds and sends as the workers and the graph grow in step. Ideally neither grows."""

from unittest.mock import patch

import numpy as np
import pandas as pd

import vertexflow as vf
from benchmarks.measure import report
from benchmarks.textbook import PageRank
from vertexflow.api import load
from vertexflow.runtime.simulated import SimulatedCluster

VERTICES_PER_WORKER = 50_000
BAND_WIDTH = 4000
FEWEST_WORKERS, MOST_WORKERS = 4, 64


def band_edges(vertices):
    """Returns two edges from each vertex to ids a little above its own, as in records, roads or the web."""
    sources = np.repeat(np.arange(vertices), 2)
    steps = np.random.default_rng(0).integers(1, BAND_WIDTH, len(sources))
    return pd.DataFrame({"source": sources, "target": (sources + steps) % vertices})


def bytes_of_each(workers):
    """Returns the most bytes that any simulated worker holds, sends while loading, and sends during PageRank."""
    edges, cluster = band_edges(workers * VERTICES_PER_WORKER), SimulatedCluster(workers)
    with patch.object(load, "start_cluster", lambda *request: cluster), vf.from_edges(edges, workers=workers) as graph:
        loading = np.array(cluster.bytes_sent)
        scores = graph.run(PageRank(iterations=3)).to_pandas()
        running, held = np.array(cluster.bytes_sent) - loading, graph.layout.bytes
    np.testing.assert_allclose(scores, vf.from_edges(edges, workers=0).run(PageRank(iterations=3)).to_pandas())
    return {"held": held.max(), "sent in the load": loading.max(), "sent in PageRank": running.max()}


def scaling():
    """Compares the bytes of each of many workers with those of each of a few."""
    few, many = bytes_of_each(FEWEST_WORKERS), bytes_of_each(MOST_WORKERS)
    for what in few:
        detail = f"{many[what] / 1e6:.3g} MB against {few[what] / 1e6:.3g} MB"
        report(
            f"bytes {what}, each of {MOST_WORKERS} workers over {FEWEST_WORKERS}",
            many[what] / few[what],
            detail,
            most=1.2,
        )


SUITES = {"scaling": scaling}
