"""The validation graphs of LDBC Graphalytics."""

import math

import pytest

import vertexflow as vf
from tests.graphs import column
from vertexflow import programs

ALGORITHMS = {
    "BFS": lambda graph, given: programs.bfs(graph, int(given["bfs.source-vertex"])),
    "CDLP": lambda graph, given: programs.label_propagation(graph, int(given["cdlp.max-iterations"])),
    "LCC": lambda graph, given: programs.clustering(graph),
    "PR": lambda graph, given: programs.pagerank(
        graph, float(given["pr.damping-factor"]), int(given["pr.num-iterations"])
    ),
    "SSSP": lambda graph, given: programs.shortest_paths(graph, int(given["sssp.source-vertex"])),
    "WCC": lambda graph, given: programs.connected_components(graph),
}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("case", ["example-directed", "test-{}-directed", "test-{}-undirected"])
def test_the_published_output(shared_data, here_and_on_two, case, algorithm):
    name, folder = case.format(algorithm.lower()), shared_data / "graphalytics"
    lines = (folder / f"{name}.properties").read_text().splitlines()
    given = dict(line.removeprefix(f"graph.{name}.").split(" = ") for line in lines if " = " in line)
    graph = vf.read(folder / f"{name}.e", directed=given["directed"] == "true", **here_and_on_two)
    result = ALGORITHMS[algorithm](graph, given)

    words = (folder / f"{name}-{algorithm}").read_text().replace("9223372036854775807", "inf").split()
    expected = dict(zip(map(int, words[::2]), map(float, words[1::2]), strict=True))
    if algorithm == "WCC":
        expected = {id: min(other for other in expected if expected[other] == label) for id, label in expected.items()}
    actual = {id: math.inf if value is None else value for id, value in column(result).items()}
    assert actual == (pytest.approx(expected, rel=1e-4) if algorithm in ("PR", "SSSP", "LCC") else expected)
    assert result.compiled and result.converged
