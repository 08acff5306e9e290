"""Times queries against SciPy and a bare Ray call, and measures the distance oracle's accuracy and cost."""

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse.csgraph import shortest_path

import vertexflow as vf
from benchmarks.measure import public_graph, race, report, slowdown, speedup
from vertexflow import programs


def scipy_search(matrix, wanted, source, hops=3):
    """Returns the `wanted` vertices within `hops` of the source.

    This is less work than our query does, which also compares the names and returns whole rows.
    """
    seen = np.zeros(matrix.shape[0], bool)
    seen[source] = True
    frontier = [source]
    for _ in range(hops - 1):
        reached = matrix[frontier].indices
        frontier = np.unique(reached[~seen[reached]])
        seen[frontier] = True
    seen[matrix[frontier].indices] = True
    return np.flatnonzero(seen & wanted)


def queries(vertices=1_000_000, degree=130):
    """Times a 3-hop search for a name against SciPy, in process and on actors, and then a look-up."""
    random = np.random.default_rng(0)
    targets = random.integers(vertices, size=vertices * degree, dtype=np.int32)
    sources = np.repeat(np.arange(vertices, dtype=np.int32), degree)
    offsets = np.arange(vertices + 1, dtype=np.int32) * degree
    matrix = scipy.sparse.csr_array((np.ones(len(targets), bool), targets, offsets), shape=(vertices, vertices))
    names = np.array(["David", *(f"name {number}" for number in range(999))])[random.integers(1000, size=vertices)]
    people, wanted = pd.DataFrame({"id": np.arange(vertices), "name": names}), names == "David"
    edges = pd.DataFrame({"source": sources, "target": targets}, copy=False)

    def search(graph):
        # A new source each time, or the rows would all be in the cache.
        ours, theirs = iter(range(100)), iter(range(100))
        (seconds, found), (scipy_seconds, expected) = race(
            lambda: graph.neighborhood(next(ours), 3, {"name": "David"}),
            lambda: scipy_search(matrix, wanted, next(theirs)),
            rounds=51,
        )
        np.testing.assert_array_equal(np.sort(found.index), expected)
        return seconds, scipy_seconds

    with vf.from_edges(edges, vertices=people, workers=0) as graph:
        speedup("3-hop search for a name, in process, against SciPy", *search(graph), least=2)
    with vf.from_edges(edges, vertices=people, workers=2) as graph:
        slowdown("3-hop search for a name, on 2 actors, over SciPy", *search(graph), most=1.5)
        look_up(graph, names)


def look_up(graph, names):
    """Times `graph.vertex` against a call to a Ray actor that does nothing."""
    import ray

    class Echo:
        def answer(self, value):
            return value

    echo, ids = ray.remote(num_cpus=0)(Echo).remote(), iter(range(1001))
    (ours, row), (bare, _) = race(lambda: graph.vertex(next(ids)), lambda: ray.get(echo.answer.remote(0)), rounds=1001)
    ray.kill(echo)
    assert row == {"name": names[1000]}
    slowdown("a vertex look-up on 2 actors, over one Ray round trip", ours, bare, most=1.5)


def oracle(landmarks=32, sources=100):
    if path := public_graph("email-Enron.txt.gz"):
        compare_landmarks(path, "chunk", ["degree", "betweenness", "local_betweenness"], landmarks, sources)
        compare_landmarks(path, "hash", ["local_betweenness"], landmarks, sources)  # no other way sees the partitions


def compare_landmarks(path, partitioner, ways, landmarks, sources):
    """Reports the oracle's accuracy against exact distances, and its time to build, for each way to pick landmarks."""
    with vf.read(path, directed=False, workers=2, partitioner=partitioner) as graph:
        edges, count, random = graph.edges(), graph.num_vertices, np.random.default_rng(0)
        matrix = scipy.sparse.csr_array((np.ones(len(edges)), (edges["source"], edges["target"])), (count, count))
        starts, ends = random.choice(count, sources, replace=False), random.integers(count, size=(sources, 100))
        exact = np.take_along_axis(shortest_path(matrix, directed=False, unweighted=True, indices=starts), ends, 1)
        pairs, exact = (np.repeat(starts, 100), ends.ravel()), exact.ravel()
        joined = np.isfinite(exact) & (exact > 0)
        for by in ways:
            [(seconds, built)] = race(lambda by=by: programs.distance_oracle(graph, landmarks, by), rounds=3)
            lower, upper = built.bounds(*pairs)
            assert (lower <= exact).all() and (exact <= upper).all()
            truth, estimate = exact[joined], upper[joined]
            detail = f"{np.mean(truth == estimate):.1%} exact, lower bound {np.mean(lower[joined] / truth):.2f} of true"
            what = f"Enron, {landmarks} landmarks by {by}, {partitioner}"
            report(f"{what}: true / estimate", np.mean(truth / estimate), detail)
            report(f"{what}: seconds", seconds)


SUITES = {"queries": queries, "oracle": oracle}
