"""Times users' Pregel programs against NetworKit and GraphBLAS, and measures what loading and compiling cost."""

import gc
import tempfile
import time
from unittest.mock import patch

import numpy as np

import vertexflow as vf
from benchmarks.measure import (
    CORES,
    in_new_process,
    memory,
    public_graph,
    race,
    report,
    reset_peak,
    rmat,
    rmat_file,
    slowdown,
    speedup,
)
from benchmarks.textbook import OrderedPaths, PageRank, Search, ShortestPaths
from vertexflow.engine.allocators import release_free_memory


def load_in_process(edges):
    return vf.from_edges(edges, directed=False, workers=0, threads=CORES)


def answer(result):
    """Returns a result's first column as an array, in order of id."""
    return result.to_pandas().iloc[:, 0].to_numpy()


def distances(search, unreachable):
    """Returns the distances that a NetworKit search found, with `unreachable` where there is no path."""
    found = np.array(search.getDistances())
    return np.where(found > 1e300, unreachable, found)  # NetworKit gives the largest float for no path


def against_peers():
    """Times loading, PageRank, BFS and shortest paths. NetworKit's BFS and Dijkstra use only one core."""
    from benchmarks import peers
    from benchmarks.peers import nk

    edges = rmat(20)
    arrays, source = peers.sorted_arrays(edges), int(edges.source[0])

    def load_and_plan():
        graph = load_in_process(edges)
        graph.run(PageRank(iterations=1))
        return graph

    load_and_plan()
    (ours, graph), (theirs, plain) = race(load_and_plan, lambda: peers.networkit_graph(*arrays[:2]), rounds=3)
    speedup("from_edges and the first plan, against NetworKit's build", ours, theirs, 2)
    weighted, matrix = peers.networkit_graph(*arrays), peers.graphblas_matrix(*arrays[:2])

    (ours, result), (theirs, ranking), (algebra, scores) = race(
        lambda: graph.run(PageRank()),
        lambda: peers.networkit_pagerank(plain),
        lambda: peers.graphblas_pagerank(matrix),
        rounds=9,
    )
    np.testing.assert_allclose(answer(result), scores.to_dense(), rtol=1e-9)
    np.testing.assert_allclose(answer(result), ranking.scores(), rtol=1e-9)
    speedup("PageRank against NetworKit", ours, theirs, 8)
    speedup("PageRank against GraphBLAS", ours, algebra, 2)

    def search(what, graph, program, peer, unreachable, judge, target):
        graph.run(program)
        (ours, result), (theirs, found) = race(lambda: graph.run(program), lambda: peer.run(), rounds=9)
        np.testing.assert_array_equal(answer(result), distances(found, unreachable))
        judge(what, ours, theirs, target)

    bfs, dijkstra = (
        nk.distance.BFS(plain, source, storePaths=False),
        nk.distance.Dijkstra(weighted, source, storePaths=False),
    )
    search("BFS against NetworKit", graph, Search(source=source), bfs, -1, speedup, 50)
    search("ShortestPaths against NetworKit", graph, OrderedPaths(source=source), dijkstra, np.inf, speedup, 8)

    single = vf.from_edges(rmat(20), directed=False, workers=0, threads=1)
    (two, _), (one, _), (their_two, _), (their_one, _) = race(
        lambda: graph.run(PageRank()),
        lambda: single.run(PageRank()),
        lambda: peers.graphblas_pagerank(matrix),
        lambda: peers.on_one_thread(lambda: peers.graphblas_pagerank(matrix)),
        rounds=15,
    )
    speedup("PageRank on 2 threads against 1", two, one, 1.8)
    speedup("the same for GraphBLAS", their_two, their_one)


def plain_pagerank(graph, damping=0.85, iterations=20):
    """Returns PageRank's scores from a plain Python loop, which takes NetworkX's fastest way to the neighbours."""
    count = len(graph)
    scores = dict.fromkeys(graph, 1 / count)
    for _ in range(iterations):
        inflow, stranded = dict.fromkeys(graph, 0.0), 0.0
        for vertex, neighbors in graph.adjacency():
            if neighbors:
                share = scores[vertex] / len(neighbors)
                for neighbor in neighbors:
                    inflow[neighbor] += share
            else:
                stranded += scores[vertex]
        scores = {vertex: (1 - damping) / count + damping * (inflow[vertex] + stranded / count) for vertex in graph}
    return scores


def interpreted():
    """Times PageRank without compiling, against a plain Python loop."""
    import networkx as nx

    if path := public_graph("email-Enron.txt.gz"):
        graph, plain = vf.read(path, directed=False, workers=0), nx.read_edgelist(path, nodetype=int)
        graph.run(PageRank(iterations=1), compile=False)
        (ours, result), (theirs, scores) = race(
            lambda: graph.run(PageRank(), compile=False), lambda: plain_pagerank(plain), rounds=9
        )
        np.testing.assert_allclose(answer(result), [scores[id] for id in sorted(scores)], rtol=1e-9)
        slowdown("interpreted PageRank on email-Enron, over plain Python", ours, theirs, 1)


def on_actors():
    """Times two actors against two threads, first with rounds over the transport and then with rounds through Ray."""
    from vertexflow.runtime.ray import ports

    path = rmat_file(22, ".parquet")
    local = vf.read(path, directed=False, workers=0, threads=CORES)
    local.run(PageRank(iterations=1))
    for what, way, target in (
        ("", ports.Way.UNIX_SOCKETS, 1.15),
        (" through Ray, as with closed ports,", ports.Way.RAY, None),
    ):
        with (
            patch.object(ports, "way_to_try", return_value=way),
            vf.read(path, directed=False, workers=2, threads=1) as spread,
        ):
            spread.run(PageRank(iterations=1))
            (actors, result), (threads, expected) = race(
                lambda: spread.run(PageRank()), lambda: local.run(PageRank()), rounds=9
            )
            np.testing.assert_allclose(answer(result), answer(expected), rtol=1e-9)
        slowdown(f"PageRank on R-MAT 22, 2 actors{what} over 2 threads", actors, threads, target)


def resident_bytes():
    """Returns the bytes that this process holds, once the allocators have given back what is free."""
    gc.collect()
    release_free_memory()
    return memory("VmRSS")


def bytes_per_arc(path):
    """Returns the bytes that a graph adds for each arc: at the peak of loading it, and after a run."""
    import pandas as pd

    load_in_process(vf.datasets.rmat_edges(18)).run(PageRank(iterations=1))
    edges = pd.read_parquet(path)
    before = resident_bytes()
    reset_peak()
    graph = load_in_process(edges)
    graph.run(PageRank(iterations=1))
    return [(size - before) / (2 * graph.num_edges) for size in (memory("VmHWM"), resident_bytes())]


def compile_seconds():
    """Returns the seconds of each program's first run on a tiny graph. The last only has new parameters."""
    graph = load_in_process(vf.datasets.rmat_edges(8))
    seconds = {}
    for program in (PageRank(), ShortestPaths(source=0), Search(source=0), PageRank(damping=0.5, iterations=3)):
        began = time.perf_counter()
        graph.run(program)
        seconds[repr(program)] = time.perf_counter() - began
    return seconds


def costs():
    """Reports the memory for each arc, and the time to compile from an empty cache."""
    peak, held = in_new_process(bytes_per_arc, str(rmat_file(22, ".parquet")))
    report("bytes held per arc, R-MAT 22 after PageRank", held, most=10)
    report("bytes per arc at the peak of loading it", peak, most=24)
    with tempfile.TemporaryDirectory() as empty:
        *first, again = in_new_process(compile_seconds, VERTEXFLOW_CACHE=empty).items()
    for name, seconds in first:
        report(f"seconds to compile {name}", seconds, most=2)
    report("seconds to run PageRank with new parameters", again[1], most=0.1)


SUITES = {"pregel": against_peers, "interpreted": interpreted, "actors": on_actors, "costs": costs}
