"""Times Spark GraphX on the same work as ours, in local mode on loopback. It needs Java and the `spark` extra."""

import importlib.util
import os

import numpy as np

import vertexflow as vf
from benchmarks.measure import CORES, race, rmat, rmat_file, scratch, speedup
from benchmarks.pregel import answer
from benchmarks.textbook import PageRank, Search
from vertexflow import programs


def start_spark():
    """Returns a Spark context that runs on this machine's cores and listens only on loopback."""
    os.environ["SPARK_LOCAL_IP"] = os.environ["SPARK_LOCAL_HOSTNAME"] = "127.0.0.1"
    from pyspark import SparkConf, SparkContext

    settings = {
        "spark.driver.memory": "12g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.local.dir": str(scratch()),
    }
    return SparkContext(f"local[{CORES}]", "peer", conf=SparkConf().setAll(settings.items()))


def against_graphx(scale=20):
    """Times loading, PageRank, BFS and components. Our components are union-find, and GraphX's a vertex program."""
    if not importlib.util.find_spec("pyspark"):
        print("skipped: needs `pip install '.[spark]'` and Java")
        return
    import pyarrow as pa
    from pyarrow import csv

    edges, both_ways = rmat(scale), scratch() / "both-ways.txt"
    arcs = pa.table({"a": np.r_[edges.source, edges.target], "b": np.r_[edges.target, edges.source]})
    ordered = arcs.sort_by([("a", "ascending"), ("b", "ascending")])
    csv.write_csv(ordered, both_ways, csv.WriteOptions(include_header=False, delimiter=" "))
    path, source = rmat_file(scale, ".txt"), int(edges.source[0])
    with start_spark() as spark:
        java = spark._jvm
        graphx, tag = java.org.apache.spark.graphx, java.scala.reflect.ClassTag.Int()
        level = java.org.apache.spark.storage.StorageLevel.MEMORY_ONLY()

        def finished(graph):
            """Makes Spark, which is lazy, compute the graph. Returns it."""
            graph.vertices().count()
            return graph

        def values(graph, name):
            """Returns each vertex's value as text, in order of id."""
            graph.vertices().saveAsTextFile(str(folder := scratch() / name))
            rows = [
                line[1:-1].split(",", 1) for part in folder.glob("part-*") for line in part.read_text().splitlines()
            ]
            return [value for _, value in sorted(rows, key=lambda row: int(row[0]))]

        def contest(what, ours, theirs):
            """Times ours three times after a warm-up, and GraphX once without one. Returns both answers."""
            ours()
            [(seconds, result)], [(their_seconds, found)] = (
                race(ours, rounds=3),
                race(lambda: finished(theirs()), rounds=1),
            )
            speedup(f"{what} against GraphX", seconds, their_seconds)
            return result, found

        graph, theirs = contest(
            "loading text",
            lambda: vf.read(path, directed=False, workers=0, threads=CORES),
            lambda: graphx.GraphLoader.edgeListFile(spark._jsc.sc(), str(both_ways), False, CORES, level, level),
        )
        result, found = contest(
            "PageRank", lambda: graph.run(PageRank()), lambda: graphx.lib.PageRank.run(theirs, 20, 0.15, tag, tag)
        )
        np.testing.assert_allclose(answer(result) * graph.num_vertices, np.array(values(found, "ranks"), float), 1e-9)
        longs = spark._gateway.new_array(java.long, 1)  # a Python int would arrive as an Integer
        longs[0] = source
        landmarks = java.scala.Predef.wrapLongArray(longs).toSeq()
        result, found = contest(
            "BFS",
            lambda: graph.run(Search(source=source)),
            lambda: graphx.lib.ShortestPaths.run(theirs, landmarks, tag),
        )
        depths = [int(text[:-1].rpartition(" ")[2]) if ">" in text else -1 for text in values(found, "depths")]
        np.testing.assert_array_equal(answer(result), depths)
        result, found = contest(
            "connected components",
            lambda: programs.connected_components(graph),
            lambda: graphx.lib.ConnectedComponents.run(theirs, tag, tag),
        )
        np.testing.assert_array_equal(answer(result), np.array(values(found, "components"), int))


SUITES = {"graphx": against_graphx}
