"""Times a superstep with next to nothing to compute, against a bare call of a Ray actor."""

import logging
import time

import numpy as np

import vertexflow as vf
from benchmarks.measure import in_new_process, report
from benchmarks.textbook import PageRank, ShortestPaths
from vertexflow.runtime.ray.head import keep_ray_private

SUPERSTEPS = 200  # in a run, and as many bare calls after it
TURNS = 7


def median_seconds():
    """Returns the seconds of each program's superstep on two Ray nodes, and those of a Ray round trip.

    Both run on a path. In a search, one vertex at a time sends one message. In PageRank, both workers send to each
    other and add to an aggregator.
    """
    keep_ray_private()
    import ray
    from ray.cluster_utils import Cluster

    class Idle:
        def nothing(self):
            pass

    def round_trip():
        began = time.perf_counter()
        ray.get(idle.nothing.remote())
        return time.perf_counter() - began

    path = [(vertex, vertex + 1, 1.0) for vertex in range(SUPERSTEPS)]
    programs = {"a search": ShortestPaths(source=0), "PageRank": PageRank(iterations=SUPERSTEPS)}
    expected = {name: vf.from_edges(path, workers=0).run(program).to_pandas() for name, program in programs.items()}
    supersteps, round_trips, cluster = {name: [] for name in programs}, [], Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, object_store_memory=2**28, no_monitor=True)
        ray.init(cluster.address, logging_level=logging.ERROR)
        idle = ray.remote(num_cpus=0)(Idle).remote()
        with vf.from_edges(path, workers=2, threads=1, partitioner="hash") as graph:
            assert graph.layout["node"].nunique() == 2
            for _ in range(TURNS):
                for name, program in programs.items():
                    result = graph.run(program)
                    np.testing.assert_allclose(result.to_pandas(), expected[name], rtol=1e-9)
                    supersteps[name] += list(result.stats["seconds"])
                round_trips += [round_trip() for _ in range(SUPERSTEPS)]
    finally:
        ray.shutdown()
        cluster.shutdown()
    return {name: float(np.median(seconds)) for name, seconds in supersteps.items()}, float(np.median(round_trips))


def small_superstep():
    """Reports the time of a small superstep on two Ray nodes, in Ray round trips. It starts a Ray of its own."""
    supersteps, round_trip = in_new_process(median_seconds)
    for name, seconds in supersteps.items():
        detail = f"{1e3 * seconds:.3g} ms against {1e3 * round_trip:.3g} ms"
        report(f"a small superstep of {name} on two nodes, in Ray round trips", seconds / round_trip, detail, most=1)
