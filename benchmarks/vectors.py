"""Times users' programs whose messages are arrays, against SciPy, which uses one core."""

import numpy as np
import pyarrow as pa
from scipy import sparse

import vertexflow as vf
from benchmarks.measure import CORES, public_graph, race, rmat, speedup
from benchmarks.pregel import answer, load_in_process
from benchmarks.sparse import matrix_of

WIDTH = 64


class Node(vf.Vertex):
    mean: vf.Array[float]
    _features: vf.Array[float] = vf.column("features")


class NeighborMean(vf.Pregel[Node, vf.Array[float]]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.broadcast(vertex._features)
        for total in messages:
            vertex.mean = total / vertex.in_degree
        vertex.vote_to_halt()


class Crossing(vf.Vertex):
    distances: vf.Array[float]


class ManyPaths(vf.Pregel[Crossing, vf.Array[float]]):
    sources: vf.Array[int]
    combine = vf.Min

    def init(self, vertex):
        vertex.distances = np.full(len(self.sources), np.inf)

    def compute(self, vertex, messages):
        best = messages[0] if messages else np.where(self.sources == vertex.id, 0.0, np.inf)
        if (best < vertex.distances).any():
            vertex.distances = np.minimum(vertex.distances, best)
            for edge in vertex.out_edges:
                edge.send(vertex.distances + edge.weight)
        vertex.vote_to_halt()


def means():
    graph = load_in_process(rmat(18))
    features = np.random.default_rng(0).random((graph.num_vertices, WIDTH))
    column = pa.FixedSizeListArray.from_arrays(features.ravel(), WIDTH)
    graph = graph.with_vertices(pa.table({"id": np.arange(graph.num_vertices), "features": column}))
    links = graph.to_scipy(weight=None).tocoo()
    inward = matrix_of(links.col, links.row, 1 / np.bincount(links.col)[links.col], graph.num_vertices)
    graph.run(NeighborMean())
    (ours, result), (scipys, expected) = race(lambda: graph.run(NeighborMean()), lambda: inward @ features)
    np.testing.assert_allclose(np.stack(answer(result)), expected)
    speedup(f"the mean of {WIDTH} floats on R-MAT 18, against SciPy", ours, scipys, 1)


def paths_from_many(path):
    graph = vf.read(path, workers=0, threads=CORES)
    roads = graph.edges().groupby(["source", "target"], as_index=False).weight.min()
    matrix = matrix_of(roads.source - 1, roads.target - 1, roads.weight, graph.num_vertices)  # its ids start from 1
    rows = np.random.default_rng(0).choice(graph.num_vertices, WIDTH, replace=False)
    program = ManyPaths(sources=rows + 1)
    graph.run(program)
    (ours, result), (scipys, expected) = race(
        lambda: graph.run(program), lambda: sparse.csgraph.dijkstra(matrix, indices=rows), rounds=15
    )
    np.testing.assert_array_equal(np.stack(answer(result)).T, expected)
    speedup(f"shortest paths from {WIDTH} sources on rome99, against SciPy", ours, scipys, 1)


def vectors():
    means()
    if path := public_graph("rome99.gr"):
        paths_from_many(path)


SUITES = {"vectors": vectors}
