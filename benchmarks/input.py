"""Times the way from a text file to a graph that is ready to run."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

import vertexflow as vf
from benchmarks.measure import CORES, race, report, rmat, rmat_file, scratch, slowdown, speedup


def read(path):
    return vf.read(path, directed=False, workers=0, threads=CORES)


def names(ids):
    """Returns text ids that sort as these integers do."""
    return pc.binary_join_element_wise("user", pc.utf8_lpad(pa.array(ids).cast(pa.string()), 7, "0"), "")


def named_file(scale):
    """Writes R-MAT with text ids, and returns the file's path."""
    edges, path = rmat(scale), scratch() / f"named{scale}.txt"
    table = pa.table({"source": names(edges.source), "target": names(edges.target), "weight": edges.weight})
    csv.write_csv(table, path, csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none"))
    return path


def check(graph, scale):
    """Checks the graph's edge count and degrees against R-MAT's, and returns the degrees."""
    edges = rmat(scale)
    degrees = np.bincount(np.r_[edges.source, edges.target])
    assert graph.num_edges == len(edges)
    assert np.array_equal(graph.degrees().degree, degrees)
    return degrees


def reading(scale=20):
    """Times reading against NetworKit, with text ids against integers, and on a graph four times as large."""
    from benchmarks.peers import nk

    read(rmat_file(12, ".txt")), read(named_file(12))  # loads the kernels
    path, named = rmat_file(scale, ".txt"), named_file(scale)
    reader = nk.graphio.EdgeListReader(" ", 0, continuous=True, directed=False)
    contestants = lambda: read(path), lambda: read(named), lambda: reader.read(str(path))
    (ours, graph), (text, with_names), (theirs, peer) = race(*contestants, rounds=2)
    degrees = check(graph, scale)
    check(with_names, scale)
    assert with_names.vertices().index.tolist() == names(np.arange(len(degrees))).to_pylist()
    assert (peer.numberOfNodes(), peer.numberOfEdges()) == (graph.num_vertices, graph.num_edges)
    assert graph.to_scipy().sum() == 2 * peer.totalEdgeWeight() == 2 * rmat(scale).weight.sum()
    speedup(f"reading R-MAT {scale} from text against NetworKit", ours, theirs, least=1)
    slowdown("the same with string ids over integer ids", text, ours, most=3)
    del graph, with_names, peer

    large = rmat_file(scale + 2, ".txt")
    (small_seconds, _), (large_seconds, graph) = race(lambda: read(path), lambda: read(large), rounds=2)
    check(graph, scale + 2)
    small, big = 1e9 * small_seconds / len(rmat(scale)), 1e9 * large_seconds / graph.num_edges
    detail = f"{big:.0f} ns against {small:.0f} ns"
    report(f"time per edge, R-MAT {scale + 2} over R-MAT {scale}", big / small, detail, most=1.5)


SUITES = {"input": reading}
